//! The options of the coding-agent backends: `backends.codex`, `.gemini`, `.pi` and `.claude`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How to run a coding-agent CLI. What is left out comes from the CLI's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentOptions {
    /// The Codex program. Default: `codex`.
    pub codex_binary: Option<String>,
    /// The Gemini CLI program. Default: `gemini`.
    pub gemini_binary: Option<String>,
    /// The Pi program. Default: `pi`.
    pub pi_binary: Option<String>,
    /// The Claude Code program. Default: `claude`.
    pub claude_binary: Option<String>,
    /// The model, as the CLI names it.
    pub model: Option<String>,
    /// Reasoning effort, such as `low` or `high`. Gemini 2.5 takes a number of thinking tokens.
    pub effort: Option<String>,
    /// More arguments for the CLI.
    pub extra_args: Vec<String>,
    /// More environment variables for the CLI. They are stored with the run: keep keys out of them.
    pub env: BTreeMap<String, String>,
    /// The longest that one proposal may take.
    pub proposal_timeout_seconds: Option<f64>,
    /// Prices, for a CLI that reports no cost. They replace the CLI's figure if it has one.
    pub usd_per_million: Option<Prices>,
    /// Folders outside the workspace that the agent may write to.
    pub extra_writable_dirs: Vec<PathBuf>,
    /// Claude and Gemini: the most model calls in one attempt.
    pub max_turns: Option<u32>,
    /// Claude and Gemini: how often the CLI repeats a failed request before the attempt is given up. Default: 2.
    pub request_retries: Option<u32>,
    /// Codex: use a local model server.
    pub use_oss: bool,
    /// Codex: which local server, `ollama` or `lmstudio`. Implies `use_oss`.
    pub local_provider: Option<String>,
    /// Codex: its own sandbox, `workspace-write` (default) or `danger-full-access`.
    pub sandbox_mode: Option<String>,
    /// Codex: when to ask for approval. Default: `never`, as nobody is there to answer.
    pub approval_policy: Option<String>,
    /// Codex: let commands in its sandbox use the network, loopback included.
    pub network_access: bool,
    /// Gemini: only `stream-json`, the default, can be read.
    pub output_format: Option<String>,
    /// Gemini: its own container sandbox.
    pub sandbox: Option<GeminiSandbox>,
    /// Gemini: `yolo` (default), or `auto_edit` for edits without a shell.
    pub approval_mode: Option<String>,
    /// Pi: the provider, built in or from its `models.json`.
    pub provider: Option<String>,
    /// Claude: its permission mode. Default: `acceptEdits`, with commands and all workspace files approved.
    pub permission_mode: Option<String>,
}

impl AgentOptions {
    /// These options with absolute paths. The CLI runs in a work slot, not in the project folder.
    pub fn anchored(mut self, project_dir: &Path) -> Self {
        let binaries =
            [&mut self.codex_binary, &mut self.gemini_binary, &mut self.pi_binary, &mut self.claude_binary];
        for binary in binaries.into_iter().flatten().filter(|binary| binary.contains('/')) {
            *binary = project_dir.join(&*binary).to_string_lossy().into_owned();
        }
        self.extra_writable_dirs.iter_mut().for_each(|folder| *folder = project_dir.join(&*folder));
        self
    }
}

/// Gemini's own sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a sandbox command such as \"docker\"")]
pub enum GeminiSandbox {
    /// On or off.
    Enabled(bool),
    /// The command that provides it, such as `docker` or `podman`.
    Command(String),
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

    /// Whether every price is a finite number that is not negative.
    pub fn is_valid(&self) -> bool {
        [self.input, self.cached_input.unwrap_or(0.0), self.output].iter().all(|p| p.is_finite() && *p >= 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_are_charged_once() {
        let prices = Prices { input: 2.0, cached_input: Some(0.5), output: 10.0 };
        assert_eq!(prices.cost(3_000_000, 2_000_000, 500_000), 2.0 + 1.0 + 5.0);
        assert_eq!(Prices { cached_input: None, ..prices }.cost(3_000_000, 2_000_000, 0), 6.0);
        assert_eq!(prices.cost(1_000_000, 9_000_000, 0), 0.5);
    }

    #[test]
    fn options_take_nulls_and_refuse_unknown_keys() {
        let text = r#"{"model": null, "sandbox": true, "use_oss": false, "proposal_timeout_seconds": 60}"#;
        let options: AgentOptions = serde_json::from_str(text).unwrap();
        assert_eq!(options.sandbox, Some(GeminiSandbox::Enabled(true)));
        assert_eq!(options.proposal_timeout_seconds, Some(60.0));
        assert!(serde_json::from_str::<AgentOptions>(r#"{"modle": "x"}"#).is_err());
    }
}
