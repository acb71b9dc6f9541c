//! Turns a harness's request into one for the frozen model.

use serde_json::{Map, Value, json};

use crate::config::{Api, ModelConfig};

/// The number of output tokens that money is set aside for when neither the config nor the request has a limit.
const UNLIMITED_OUTPUT: u64 = 32_768;

/// A request as the provider gets it.
pub struct FrozenRequest {
    pub api: Api,
    pub body: Value,
    /// Whether the stream's usage chunk is there only because we asked for it.
    pub hides_usage: bool,
    pub most_output: u64,
}

/// The API's path below `/v1`.
pub fn path_of(api: Api) -> &'static str {
    match api {
        Api::Chat => "/chat/completions",
        Api::Responses => "/responses",
        Api::Messages => "/messages",
    }
}

/// `base_url` up to its version. An address that names none gets `/v1`.
pub fn versioned(base_url: &str) -> String {
    let base = base_url.trim().trim_end_matches('/');
    let is_version =
        |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    if base.split('/').skip(3).any(is_version) { base.to_owned() } else { format!("{base}/v1") }
}

/// Applies the model's name, temperature and output limit. The error says why the request is refused.
pub fn freeze(
    model: &ModelConfig,
    api: Api,
    mut body: Map<String, Value>,
) -> Result<FrozenRequest, &'static str> {
    if body.get("background").is_some_and(|value| value == true) {
        return Err("a background response cannot be metered; leave out `background`");
    }
    body.insert("model".into(), model.name.as_str().into());
    // With these keys a router would fall back on other models.
    for key in ["models", "fallbacks"] {
        body.shift_remove(key);
    }
    let chosen = body.shift_remove("temperature").filter(|value| model.allow_temperature && !value.is_null());
    if let Some(temperature) = chosen.or(model.temperature.map(Value::from)) {
        body.insert("temperature".into(), temperature);
    }

    let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    let asked = limits.map(|key| body.shift_remove(key).and_then(|value| value.as_u64()).filter(|&n| n > 0));
    let limit = asked.into_iter().chain([model.max_tokens]).flatten().min();
    let is_openai = || model.is_at("openai.com") || model.is_at("azure.com");
    let key = match api {
        Api::Chat if model.use_max_completion_tokens.unwrap_or_else(is_openai) => "max_completion_tokens",
        Api::Chat | Api::Messages => "max_tokens",
        Api::Responses => "max_output_tokens",
    };
    if let Some(limit) = limit {
        body.insert(key.into(), limit.into());
    }

    let mut body = Value::Object(body);
    let streams = !matches!(body["stream"], Value::Null | Value::Bool(false));
    let hides_usage = api == Api::Chat && streams && body["stream_options"]["include_usage"] != true;
    if hides_usage {
        let mut options = body["stream_options"].as_object().cloned().unwrap_or_default();
        options.insert("include_usage".into(), true.into());
        body["stream_options"] = options.into();
    }
    let most_output =
        limit.unwrap_or(UNLIMITED_OUTPUT).saturating_mul(body["n"].as_u64().unwrap_or(1).max(1));
    Ok(FrozenRequest { api, body, hides_usage, most_output })
}

/// Builds a request of our own. Each turn is a role and a text.
pub fn conversation(model: &ModelConfig, turns: &[(&str, String)]) -> (Api, Map<String, Value>) {
    let api = model.api.unwrap_or(if model.is_at("anthropic.com") { Api::Messages } else { Api::Chat });
    let turns = turns.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
    let mut body = Map::from_iter([(if api == Api::Responses { "input" } else { "messages" }.into(), turns)]);
    if api == Api::Messages {
        // The Messages API requires a limit.
        body.insert("max_tokens".into(), model.max_tokens.unwrap_or(8192).into());
    }
    (api, body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frozen(model: &ModelConfig, api: Api, body: Value) -> Value {
        freeze(model, api, body.as_object().unwrap().clone()).unwrap().body
    }

    #[test]
    fn an_address_gets_one_version() {
        for (given, wanted) in [
            ("http://h:1", "http://h:1/v1"),
            ("http://h:1/v1/", "http://h:1/v1"),
            ("http://v2.example/api", "http://v2.example/api/v1"),
            ("http://h/v1beta/openai/", "http://h/v1beta/openai"),
        ] {
            assert_eq!(versioned(given), wanted);
        }
    }

    #[test]
    fn name_temperature_and_limit_are_the_configs() {
        let mut model = ModelConfig {
            name: "m".into(),
            temperature: Some(0.0),
            max_tokens: Some(2048),
            ..Default::default()
        };
        let greedy =
            json!({"model": "big", "models": ["big"], "temperature": 0.7, "max_completion_tokens": 9999});
        let wanted = json!({"model": "m", "temperature": 0.0, "max_tokens": 2048});
        assert_eq!(frozen(&model, Api::Chat, greedy.clone()), wanted);
        assert_eq!(frozen(&model, Api::Chat, json!({"max_tokens": -1})), wanted);
        assert_eq!(frozen(&model, Api::Messages, json!({"max_tokens": 5}))["max_tokens"], 5);
        assert_eq!(frozen(&model, Api::Responses, json!({}))["max_output_tokens"], 2048);
        model.allow_temperature = true;
        model.base_url = "https://api.openai.com".into();
        assert_eq!(
            frozen(&model, Api::Chat, greedy),
            json!({"model": "m", "temperature": 0.7, "max_completion_tokens": 2048})
        );
        assert_eq!(frozen(&model, Api::Chat, json!({}))["temperature"], 0.0);
    }
}
