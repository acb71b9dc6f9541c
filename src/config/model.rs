//! The `model` and `judge` blocks of the config.

use std::collections::BTreeMap;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::seconds;

/// The headers that carry a key, which must not be stored with the config.
const KEY_HEADERS: [&str; 5] =
    ["authorization", "proxy-authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// The headers that decide how a request and its reply are read.
const FRAMING_HEADERS: [&str; 5] =
    ["content-type", "content-length", "content-encoding", "transfer-encoding", "accept-encoding"];
/// What OpenAI and Anthropic charge for writing to their caches, as a multiple of the price of input.
const CACHE_WRITE_FACTOR: f64 = 1.25;
/// The same for an entry that Anthropic keeps for an hour.
const LONG_CACHE_WRITE_FACTOR: f64 = 2.0;

/// A model behind an OpenAI-style or Anthropic-style API.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ModelConfig {
    /// The provider's address, with or without `/v1`. Required.
    pub base_url: String,
    /// The model that every call gets, whatever it asks for. Required.
    pub name: String,
    /// The name of the environment variable that holds the key. Leave it out for a server that needs none.
    pub api_key_env: Option<String>,
    /// Headers for every call, such as `anthropic-workspace-id`. They are stored with the run, so they hold no key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The temperature of every call. Without it, the provider's default. Many current models refuse any other.
    pub temperature: Option<f64>,
    /// Lets a harness choose another temperature.
    pub allow_temperature: bool,
    /// The most output tokens of one call. A harness may ask for fewer.
    pub max_tokens: Option<u64>,
    /// Whether Chat Completions get the limit as `max_completion_tokens`. Default: only OpenAI and Azure do.
    pub use_max_completion_tokens: Option<bool>,
    /// Prices. Without them the cost is unknown.
    pub usd_per_million: Option<Prices>,
    /// The most calls at the provider at once. Others wait.
    pub concurrency: usize,
    /// How often one call is repeated after a 408, 409, 429 or 5xx, a failed connection or an answer with no reply.
    pub retries: u32,
    /// Seconds allowed for one try of one call.
    pub timeout_seconds: f64,
    /// The API for the calls of a judge, a reviser or a proposer. Default: `messages` at Anthropic, else `chat`.
    pub api: Option<Api>,
}

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// OpenAI's Chat Completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            base_url: String::new(),
            name: String::new(),
            api_key_env: None,
            headers: BTreeMap::new(),
            temperature: None,
            allow_temperature: false,
            max_tokens: None,
            use_max_completion_tokens: None,
            usd_per_million: None,
            concurrency: 16,
            retries: 4,
            timeout_seconds: 600.0,
            api: None,
        }
    }
}

impl ModelConfig {
    /// Whether the provider's host is `domain` or lies below it.
    pub fn is_at(&self, domain: &str) -> bool {
        let url = Url::parse(&self.base_url).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// This block with the settings of `other` that change no answer, which a resume may therefore change.
    pub fn reached_as(self, other: &Self) -> Self {
        let Self { base_url, api_key_env, headers, concurrency, retries, timeout_seconds, .. } =
            other.clone();
        Self { base_url, api_key_env, headers, concurrency, retries, timeout_seconds, ..self }
    }

    /// The `headers`, ready to be sent. The error says what is wrong with one.
    pub fn header_map(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let header: HeaderName =
                name.parse().map_err(|_| format!("has `{name}`, which is no header's name"))?;
            if KEY_HEADERS.contains(&header.as_str()) {
                return Err(format!(
                    "has `{name}`, which would be stored; give the key through `api_key_env`"
                ));
            } else if FRAMING_HEADERS.contains(&header.as_str()) {
                return Err(format!("has `{name}`, which the gateway decides; leave it out"));
            }
            let value =
                value.parse().map_err(|_| format!("has a line break or an odd character in `{name}`"))?;
            headers.insert(header, value);
        }
        Ok(headers)
    }

    /// Checks the block called `key`. `capped` says whether there is a dollar cap.
    pub fn check(&self, key: &str, capped: bool) -> Result<(), String> {
        let url = Url::parse(&self.base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let is_variable = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        seconds(self.timeout_seconds).map_err(|why| format!("`{key}.timeout_seconds` {why}"))?;
        self.header_map().map_err(|why| format!("`{key}.headers` {why}"))?;
        let faults = [
            (url.is_none(), "base_url", "must be an address such as http://127.0.0.1:11434/v1"),
            (
                url.is_some_and(|url| url.password().is_some() || url.query().is_some()),
                "base_url",
                "holds a password or a query, which would be stored; give the key through `api_key_env`",
            ),
            (self.name.trim().is_empty(), "name", "is missing; name the model as its provider does"),
            (
                self.api_key_env.as_deref().is_some_and(|name| !is_variable(name)),
                "api_key_env",
                "must be the name of a variable, such as OPENAI_API_KEY, and not the key itself",
            ),
            (self.temperature.is_some_and(|value| value < 0.0), "temperature", "must be 0 or more"),
            (self.max_tokens == Some(0), "max_tokens", "must be at least 1"),
            (!(1..=4096).contains(&self.concurrency), "concurrency", "must be from 1 to 4096"),
            (
                self.usd_per_million.is_some_and(|prices| !prices.is_valid()),
                "usd_per_million",
                "must hold prices of 0 or more",
            ),
            (
                capped && self.usd_per_million.is_none(),
                "usd_per_million",
                "is missing, so --max-usd cannot hold; set it to {\"input\", \"cached_input\", \"output\"}, with zeros for a free model",
            ),
        ];
        let fault = faults.into_iter().find(|(found, ..)| *found);
        fault.map_or(Ok(()), |(_, name, problem)| Err(format!("`{key}.{name}` {problem}")))
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Input that was not read from the provider's cache.
    pub input: f64,
    /// Input read from the cache. Default: the price of `input`.
    #[serde(default)]
    pub cached_input: Option<f64>,
    /// Input written to the cache. Default: 1.25 times the price of `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// Output, reasoning included.
    pub output: f64,
}

impl Prices {
    /// The cost in dollars. `input` includes the `cached` tokens.
    pub fn cost(&self, input: u64, cached: u64, output: u64) -> f64 {
        let cached = cached.min(input);
        let millionths = (input - cached) as f64 * self.input
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + output as f64 * self.output;
        millionths / 1e6
    }

    /// What `written` tokens of the input cost beyond the price of input. `long` of them are cached for an hour.
    pub fn write_surcharge(&self, written: u64, long: u64) -> f64 {
        let price = self.cache_write.unwrap_or(self.input * CACHE_WRITE_FACTOR);
        let long_price = price.max(self.input * LONG_CACHE_WRITE_FACTOR);
        (written as f64 * (price - self.input) + long as f64 * (long_price - price)) / 1e6
    }

    /// Whether every price is a finite number that is not negative.
    pub fn is_valid(&self) -> bool {
        let prices = [Some(self.input), self.cached_input, self.cache_write, Some(self.output)];
        prices.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_are_charged_once() {
        let prices = Prices { input: 2.0, cached_input: Some(0.5), cache_write: None, output: 10.0 };
        assert_eq!(prices.cost(3_000_000, 2_000_000, 500_000), 2.0 + 1.0 + 5.0);
        assert_eq!(Prices { cached_input: None, ..prices }.cost(3_000_000, 2_000_000, 0), 6.0);
        assert_eq!(prices.cost(1_000_000, 9_000_000, 0), 0.5);
    }
}
