//! Asks the Ollama server that Codex would use for its version and its models.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::cli::CommonOptions;

/// An Ollama server's address, version and models.
pub struct Ollama {
    pub base_url: String,
    pub version: String,
    pub models: Vec<String>,
}

impl Ollama {
    /// Finds the server as Codex does, by `CODEX_OSS_BASE_URL` or `CODEX_OSS_PORT`.
    pub fn probe(options: &CommonOptions) -> Result<Self> {
        let variable = |name: &str| {
            options
                .env
                .get(name)
                .cloned()
                .or_else(|| std::env::var(name).ok())
                .filter(|text| !text.is_empty())
        };
        let base_url = match variable("CODEX_OSS_BASE_URL") {
            Some(url) => url.trim_end_matches('/').trim_end_matches("/v1").to_owned(),
            None => format!("http://127.0.0.1:{}", variable("CODEX_OSS_PORT").unwrap_or("11434".into())),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
        let ask = |path: &str| {
            let answer: Result<Value> = runtime.block_on(async {
                let response = client.get(format!("{base_url}{path}")).send().await?.error_for_status()?;
                Ok(serde_json::from_slice(&response.bytes().await?)?)
            });
            answer.with_context(|| {
                format!("no Ollama answers at {base_url}; start it with `ollama serve`, or pass --hosted")
            })
        };
        let version = ask("/api/version")?;
        let tags = ask("/api/tags")?;
        let models =
            tags["models"].as_array().into_iter().flatten().filter_map(|model| model["name"].as_str());
        Ok(Self {
            version: version["version"].as_str().unwrap_or_default().to_owned(),
            models: models.map(str::to_owned).collect(),
            base_url,
        })
    }

    /// Whether it has the model. A name without a tag means `latest`.
    pub fn has(&self, model: &str) -> bool {
        self.models.iter().any(|name| name == model || name.strip_suffix(":latest") == Some(model))
    }
}
