//! JSON Schemas for editors, made from the types that read the files and from the registries.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::agent::{AGENTS, block_schema};
use crate::config::Config;
use crate::input::{Object, merge_json};
use crate::strategy::STRATEGIES;
use crate::task;
use crate::trial::EXECUTORS;

/// The schema of `metaharness.json`.
pub fn config_schema() -> Value {
    root_schema::<ConfigFile>()
}

/// The schema of a task file that is a JSON array.
pub fn tasks_schema() -> Value {
    root_schema::<Vec<Task>>()
}

/// The schema of `T` in draft 7, which is the newest draft that editors support fully.
fn root_schema<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<T>();
    // Visual Studio Code reads these.
    schema.insert("allowComments".into(), true.into());
    schema.insert("allowTrailingCommas".into(), true.into());
    schema.to_value()
}

/// `Config`, with the keys that the registries define.
struct ConfigFile;

impl JsonSchema for ConfigFile {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        Config::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let agents: Object =
            AGENTS.iter().map(|kind| (kind.name.to_owned(), block_schema(kind, generator))).collect();
        let mut keys = json!({
            "backends": {"properties": agents, "additionalProperties": false},
            "executor": {"enum": EXECUTORS.iter().map(|kind| kind.name).collect::<Vec<_>>()},
            "search_mode": {"enum": STRATEGIES.iter().map(|kind| kind.name).collect::<Vec<_>>()},
        });
        for kind in EXECUTORS {
            if let Some(schema) = kind.schema {
                keys[kind.name] = schema(generator).to_value();
            }
        }
        let mut schema = Config::json_schema(generator).to_value();
        merge_json(&mut schema, &json!({"properties": keys, "required": ["objective"]}));
        Schema::try_from(schema).unwrap_or_default()
    }
}

struct Task;

impl JsonSchema for Task {
    /// Schemas that refer to this one know it by this name.
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "TaskSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Schema::try_from(task::schema(generator)).unwrap_or_default()
    }
}
