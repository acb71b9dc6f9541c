//! The block `backends.model`: the keys of `model`, and those that only a proposer has.

use std::path::PathBuf;

use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Config, ModelConfig};
use crate::input::{JsonPlace, Object, default_options, members_among, merge_json, to_object};

/// The keys beside those of `model`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Options {
    /// The most tokens of the prompt. Files and evidence are fitted to it.
    pub prompt_tokens: usize,
    /// How often the model is asked for one proposal, while its replies cannot be applied.
    pub attempts: u32,
    /// A template that replaces the built-in prompt of this backend.
    pub prompt_template: Option<PathBuf>,
    /// Seconds after which the model is not asked again for one proposal.
    pub proposal_timeout_seconds: Option<f64>,
}

impl Default for Options {
    fn default() -> Self {
        Self { prompt_tokens: 30_000, attempts: 3, prompt_template: None, proposal_timeout_seconds: None }
    }
}

fn model_keys(model: &ModelConfig) -> Object {
    let mut keys = to_object(model);
    keys.entry("headers").or_insert(json!({}));
    keys
}

pub(super) fn defaults() -> Object {
    model_keys(&ModelConfig::default()).into_iter().chain(default_options::<Options>()).collect()
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = ModelConfig::json_schema(generator).to_value();
    merge_json(&mut schema, Options::json_schema(generator).as_value());
    schema["description"] =
        "A model's API as the proposer. Without `base_url`, it is the provider of `model`.".into();
    Schema::try_from(schema).unwrap_or_default()
}

fn model_part(block: &Object) -> Value {
    members_among(block, &model_keys(&ModelConfig::default()))
}

pub(super) fn read(block: &Object, place: &JsonPlace) -> Result<Object> {
    let model: ModelConfig = place.parse(model_part(block))?;
    let options: Options = place.parse(members_among(block, &default_options::<Options>()))?;
    Ok(model_keys(&model).into_iter().chain(to_object(&options)).collect())
}

/// The model that a checked block names. The error begins with the key at fault.
pub(super) fn model_of(block: &Object, config: &Config) -> Result<ModelConfig, String> {
    let mut model: ModelConfig =
        serde_json::from_value(model_part(block)).map_err(|error| error.to_string())?;
    if model.base_url.is_empty() {
        let frozen = config.model.clone().ok_or(
            "base_url is missing; write \"backends\": {\"model\": {\"base_url\": \"https://api.openai.com/v1\", \
             \"name\": \"MODEL\", \"api_key_env\": \"OPENAI_API_KEY\"}}, or the same for your provider",
        )?;
        model = at_provider_of(model, frozen);
    }
    // A missing price matters only under a cap, and that is checked for all proposers alike.
    model.check("", false).map_err(|problem| problem.trim_start_matches("`.").replacen('`', "", 1))?;
    Ok(model)
}

/// `own` at the provider of the frozen model. That model's temperature and output limit suit trials, not proposals.
fn at_provider_of(own: ModelConfig, frozen: ModelConfig) -> ModelConfig {
    let is_same_model = own.name.is_empty() || own.name == frozen.name;
    ModelConfig {
        base_url: frozen.base_url,
        name: if is_same_model { frozen.name } else { own.name },
        api_key_env: own.api_key_env.or(frozen.api_key_env),
        headers: frozen.headers.into_iter().chain(own.headers).collect(),
        api: own.api.or(frozen.api),
        use_max_completion_tokens: own.use_max_completion_tokens.or(frozen.use_max_completion_tokens),
        usd_per_million: own.usd_per_million.or(frozen.usd_per_million.filter(|_| is_same_model)),
        ..own
    }
}
