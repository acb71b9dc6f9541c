//! The options that every coding-agent CLI takes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Prices;

/// How to run a coding-agent CLI. What is left out comes from the CLI's own settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommonOptions {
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
}

impl CommonOptions {
    /// A path from the environment that the CLI would get.
    pub fn env_path(&self, name: &str) -> Option<PathBuf> {
        let value = self.env.get(name).map(OsString::from).or_else(|| std::env::var_os(name));
        value.filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// The home folder that the CLI would get.
    pub fn home(&self) -> Option<PathBuf> {
        self.env_path("HOME").or_else(std::env::home_dir)
    }

    /// `path` in that folder.
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.home()?.join(path))
    }

    /// Whether `extra_args` has any of these words.
    pub fn passes_any(&self, words: &[&str]) -> bool {
        self.extra_args.iter().any(|argument| words.contains(&argument.as_str()))
    }

    /// Checks the options. An error message begins with the key that is wrong.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.usd_per_million.is_some_and(|prices| !prices.is_valid()) {
            return Err("usd_per_million must hold prices of 0 or more".into());
        }
        match self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(name) => {
                Err(format!("env has {name:?}, which cannot name a variable: write \"NAME\": \"value\""))
            }
            None => Ok(()),
        }
    }
}

/// An option's value, where an empty string counts as none.
pub fn given(option: &Option<String>) -> Option<&str> {
    option.as_deref().filter(|value| !value.is_empty())
}
