//! JSON Schemas for editors, made from the types that read the files.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Config;
use super::task::TaskSpec;

/// Where `init` puts the config's schema.
pub const SCHEMA_FILE: &str = "metaharness.schema.json";

/// A kind of file that users write.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Schema {
    /// metaharness.json
    Config,
    /// A task file that is a JSON array
    Tasks,
}

impl Schema {
    /// The schema, in draft 7, the newest that editors support fully.
    pub fn to_json(self) -> Value {
        let generator = SchemaSettings::draft07().into_generator();
        let mut schema = match self {
            Self::Config => {
                let mut schema = generator.into_root_schema_for::<Config>();
                schema.insert("required".into(), json!(["objective"]));
                schema
            }
            Self::Tasks => generator.into_root_schema_for::<Vec<TaskSpec>>(),
        };
        // Visual Studio Code reads these.
        schema.insert("allowComments".into(), true.into());
        schema.insert("allowTrailingCommas".into(), true.into());
        schema.to_value()
    }
}
