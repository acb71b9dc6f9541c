//! Turns a harness's request into one for the frozen model.

use axum::body::Bytes;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::config::{Api, ModelConfig};

/// The number of output tokens that money is set aside for when neither the config nor the request has a limit.
const UNLIMITED_OUTPUT: u64 = 32_768;
/// The output limit of a tiny request. OpenAI's reasoning models answer a much lower one with an error.
const TINY_OUTPUT: u64 = 256;
/// The smallest thinking budget that Anthropic takes.
const LEAST_THINKING: u64 = 1024;
pub const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];
/// The names of the output limit.
pub const LIMIT_KEYS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// The request headers that are forwarded to the provider.
pub const FORWARDED_HEADERS: [&str; 6] = [
    "anthropic-version",
    "anthropic-beta",
    "anthropic-workspace-id",
    "openai-beta",
    "openai-organization",
    "openai-project",
];

/// A path that the gateway serves.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub api: Api,
    /// Whether it only counts a request's tokens, which is free.
    pub counts_tokens: bool,
}

impl From<Api> for Endpoint {
    fn from(api: Api) -> Self {
        Self { api, counts_tokens: false }
    }
}

impl Endpoint {
    pub fn at(path: &str) -> Option<Self> {
        let mut all =
            [false, true].into_iter().flat_map(|counts_tokens| APIS.map(|api| Self { api, counts_tokens }));
        all.find(|endpoint| endpoint.path() == path)
    }

    /// The path below `/v1`.
    pub fn path(self) -> &'static str {
        match (self.api, self.counts_tokens) {
            (Api::Chat, _) => "/chat/completions",
            (Api::Responses, false) => "/responses",
            (Api::Responses, true) => "/responses/input_tokens",
            (Api::Messages, false) => "/messages",
            (Api::Messages, true) => "/messages/count_tokens",
        }
    }
}

/// An API, and whether the reply is streamed. A provider may serve one route and not another.
pub type Route = (Api, bool);

/// A request as the provider gets it.
#[derive(Clone)]
pub struct FrozenRequest {
    pub endpoint: Endpoint,
    pub body: Value,
    /// The body as it is sent.
    pub bytes: Bytes,
    pub headers: HeaderMap,
    /// Whether the stream's usage chunk is there only because we asked for it.
    pub hides_usage: bool,
    pub most_output: u64,
    /// Whether the temperature is the config's.
    pub forces_temperature: bool,
    /// The output limit, if it is the config's.
    pub forced_limit: Option<u64>,
    /// The output limit that the caller asked for.
    asked_limit: Option<u64>,
}

impl FrozenRequest {
    pub fn route(&self) -> Route {
        (self.endpoint.api, streams(&self.body))
    }

    /// Whether the body has `key` as the caller wrote it.
    pub fn is_callers_key(&self, key: &str) -> bool {
        let is_ours = ["model", "stream", "stream_options"].contains(&key)
            || LIMIT_KEYS.contains(&key)
            || (key == "temperature" && self.forces_temperature);
        !is_ours && self.body.get(key).is_some()
    }

    /// Whether it asks for a reply, and sending it again has no effect but its cost.
    pub fn may_be_replayed(&self) -> bool {
        let mut tools = self.body["tools"].as_array().into_iter().flatten();
        !self.endpoint.counts_tokens
            && ["conversation", "mcp_servers"].iter().all(|key| self.body[key].is_null())
            && tools.all(|tool| matches!(tool["type"].as_str(), None | Some("function" | "custom")))
    }

    pub fn without_temperature(&self) -> Self {
        let mut body = self.body.clone();
        if let Some(keys) = body.as_object_mut() {
            keys.shift_remove("temperature");
        }
        Self { bytes: body.to_string().into(), body, forces_temperature: false, ..self.clone() }
    }

    /// This request with less thinking, if its thinking budget fits in the caller's output limit but not in the config's.
    pub fn with_thinking_fitted(&self) -> Option<Self> {
        let limit = self.forced_limit?;
        let wanted = self.body["thinking"]["budget_tokens"].as_u64()?;
        if wanted < limit || self.asked_limit.is_some_and(|asked| wanted >= asked) {
            return None;
        }
        let mut body = self.body.clone();
        if limit > LEAST_THINKING {
            let share = self.asked_limit.map_or(0.5, |asked| wanted as f64 / asked as f64);
            let budget = ((limit as f64 * share) as u64).clamp(LEAST_THINKING, limit - 1);
            body["thinking"]["budget_tokens"] = budget.into();
        } else {
            body["thinking"] = json!({"type": "disabled"});
        }
        Some(Self { bytes: body.to_string().into(), body, ..self.clone() })
    }

    /// A tiny request that shares with this one all that the account and the config decide, and nothing else.
    pub fn tiny_twin(&self, model: &ModelConfig) -> Self {
        let has_limit = LIMIT_KEYS.iter().any(|key| self.body.get(key).is_some());
        let mut headers = self.headers.clone();
        for name in ["anthropic-version", "anthropic-beta", "openai-beta"] {
            headers.remove(name);
        }
        tiny_request(model, self.route(), self.forced_limit.or(has_limit.then_some(TINY_OUTPUT)), &headers)
    }
}

fn streams(body: &Value) -> bool {
    !matches!(body["stream"], Value::Null | Value::Bool(false))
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
    endpoint: Endpoint,
    body: Map<String, Value>,
    headers: &HeaderMap,
) -> Result<FrozenRequest, &'static str> {
    if body.get("background").is_some_and(|value| value == true) {
        return Err("a background response cannot be metered; leave out `background`");
    }
    Ok(with_settings(model, endpoint, body, headers))
}

fn with_settings(
    model: &ModelConfig,
    endpoint: Endpoint,
    mut body: Map<String, Value>,
    headers: &HeaderMap,
) -> FrozenRequest {
    body.insert("model".into(), model.name.as_str().into());
    // With these keys a router would fall back on other models.
    for key in ["models", "fallbacks"] {
        body.shift_remove(key);
    }
    let samples = !endpoint.counts_tokens;
    let chosen = body.shift_remove("temperature").filter(|value| model.allow_temperature && !value.is_null());
    let forced_temperature = model.temperature.filter(|_| samples && chosen.is_none());
    if let Some(temperature) = chosen.or(forced_temperature.map(Value::from)) {
        body.insert("temperature".into(), temperature);
    }

    let asked =
        LIMIT_KEYS.map(|key| body.shift_remove(key).and_then(|value| value.as_u64()).filter(|&n| n > 0));
    let asked = asked.into_iter().flatten().min();
    let forced_limit = model.max_tokens.filter(|&most| samples && asked.is_none_or(|asked| most <= asked));
    let limit = forced_limit.or(asked);
    let is_openai = || model.is_at("openai.com") || model.is_at("azure.com");
    let key = match endpoint.api {
        Api::Chat if model.use_max_completion_tokens.unwrap_or_else(is_openai) => "max_completion_tokens",
        Api::Chat | Api::Messages => "max_tokens",
        Api::Responses => "max_output_tokens",
    };
    if let Some(limit) = limit {
        body.insert(key.into(), limit.into());
    }

    let mut body = Value::Object(body);
    let hides_usage =
        endpoint.api == Api::Chat && streams(&body) && body["stream_options"]["include_usage"] != true;
    if hides_usage {
        let mut options = body["stream_options"].as_object().cloned().unwrap_or_default();
        options.insert("include_usage".into(), true.into());
        body["stream_options"] = options.into();
    }
    let forwarded = headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str()));
    FrozenRequest {
        endpoint,
        bytes: body.to_string().into(),
        headers: forwarded.map(|(name, value)| (name.clone(), value.clone())).collect(),
        hides_usage,
        most_output: limit.unwrap_or(UNLIMITED_OUTPUT).saturating_mul(body["n"].as_u64().unwrap_or(1).max(1)),
        body,
        forces_temperature: forced_temperature.is_some(),
        forced_limit,
        asked_limit: asked,
    }
}

/// The API of our own calls.
pub fn own_api(model: &ModelConfig) -> Api {
    model.api.unwrap_or(if model.is_at("anthropic.com") { Api::Messages } else { Api::Chat })
}

fn body_of(api: Api, turns: &[(&str, String)]) -> Map<String, Value> {
    let turns = turns.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
    Map::from_iter([(if api == Api::Responses { "input" } else { "messages" }.into(), turns)])
}

/// Builds a request of our own. Each turn is a role and a text.
pub fn conversation(model: &ModelConfig, turns: &[(&str, String)]) -> (Api, Map<String, Value>) {
    let api = own_api(model);
    let mut body = body_of(api, turns);
    if api == Api::Messages {
        // The Messages API requires a limit.
        body.insert("max_tokens".into(), model.max_tokens.unwrap_or(8192).into());
    }
    (api, body)
}

/// A request that any working model answers in a few tokens. Without a `limit` it has the config's.
pub fn tiny_request(
    model: &ModelConfig,
    (api, streams): Route,
    limit: Option<u64>,
    headers: &HeaderMap,
) -> FrozenRequest {
    let mut body = body_of(api, &[("user", "Reply with the one word OK.".into())]);
    if let Some(limit) = limit.or(model.max_tokens).or((api == Api::Messages).then_some(TINY_OUTPUT)) {
        body.insert("max_tokens".into(), limit.into());
    }
    if streams {
        body.insert("stream".into(), true.into());
    }
    with_settings(model, api.into(), body, headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frozen(model: &ModelConfig, api: Api, body: Value) -> Value {
        freeze(model, api.into(), body.as_object().unwrap().clone(), &HeaderMap::new()).unwrap().body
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
    fn a_thinking_budget_shrinks_with_the_limit() {
        let thinking = |most: u64, asked: u64, budget: u64| {
            let model = ModelConfig { max_tokens: Some(most), ..Default::default() };
            let body = json!({"max_tokens": asked, "thinking": {"type": "enabled", "budget_tokens": budget}});
            let request =
                freeze(&model, Api::Messages.into(), body.as_object().unwrap().clone(), &HeaderMap::new())
                    .unwrap();
            request.with_thinking_fitted().unwrap_or(request).body["thinking"].clone()
        };
        assert_eq!(thinking(4000, 16_000, 12_000)["budget_tokens"], 3000);
        assert_eq!(thinking(1500, 16_000, 2000)["budget_tokens"], 1024);
        assert_eq!(thinking(4000, 16_000, 2000)["budget_tokens"], 2000);
        assert_eq!(thinking(1024, 16_000, 2000), json!({"type": "disabled"}));
        // This one would not have fitted without the config either.
        assert_eq!(thinking(4000, 8000, 9000)["budget_tokens"], 9000);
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
