//! Which keys decide scores, and so are frozen when a run is resumed.

use serde_json::Value;

use super::{Config, ModelConfig};

/// The keys that choose the executor and hold its options. They say where trials run, and not what they measure.
pub const EXECUTOR_KEYS: [&str; 2] = ["executor", "ray"];

/// The other config keys that a resume may change, since no score or decision so far depends on them.
const FREE_KEYS: [&str; 22] = [
    "example_profile",
    "$schema",
    "objective",
    "constraints",
    "prompt_template",
    "try_trials",
    "runs_dir",
    "baseline_dir",
    "backends",
    "default_backend",
    "default_budget",
    "jobs",
    "max_usd",
    "max_trials",
    "max_time_seconds",
    "target",
    "patience",
    "retry",
    "sandbox",
    "keep_workspaces",
    "writable_paths",
    "command_timeout_seconds",
];

/// A frozen key with another value than the run began with.
pub struct FrozenChange {
    pub key: String,
    pub then: Value,
    pub now: Value,
}

/// Compares a run's stored config with today's. Values are compared after `redact`, as the stored ones have
/// been through it. The error means that the stored config is damaged.
pub fn first_frozen_change(
    stored: &Value,
    now: &Config,
    redact: impl Fn(&str) -> String,
) -> serde_json::Result<Option<FrozenChange>> {
    // Parsed again, so that keys added since then take their defaults.
    let mut then: Config = serde_json::from_value(stored.clone())?;
    for (then, now) in [(&mut then.model, &now.model), (&mut then.judge, &now.judge)] {
        *then = then.take().map(|then| now.iter().fold(then, ModelConfig::reached_as));
    }
    let then = serde_json::to_value(then)?;
    let now = serde_json::to_value(now)?;
    for (key, value) in now.as_object().into_iter().flatten() {
        let is_free = FREE_KEYS.contains(&key.as_str()) || EXECUTOR_KEYS.contains(&key.as_str());
        if !is_free && redact(&value.to_string()) != redact(&then[key].to_string()) {
            return Ok(Some(FrozenChange { key: key.clone(), then: then[key].clone(), now: value.clone() }));
        }
    }
    Ok(None)
}
