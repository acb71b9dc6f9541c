//! The flags that override the config. A run stores them, so that a resume needs none.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Accept, Adhoc, Config, SelectionPolicy};
use crate::input::merge_json;

/// The flags of a run, by their names. Each is `None` or `false` unless it was given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub backend: Option<String>,
    pub budget: Option<u32>,
    pub seed: Option<u64>,
    pub jobs: Option<usize>,
    pub proposer_command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub proposal_timeout: Option<f64>,
    pub oss: bool,
    pub local_provider: Option<String>,
    pub hosted: bool,
    pub trace_evidence: Option<PathBuf>,
    pub try_trials: Option<usize>,
    pub max_file_bytes: Option<usize>,
    pub max_usd: Option<f64>,
    pub max_trials: Option<usize>,
    pub max_time: Option<f64>,
    pub reduce: Option<String>,
    pub margin: Option<f64>,
    pub fresh_baseline: bool,
    pub target: Option<f64>,
    pub patience: Option<u32>,
    pub repeats: Option<u32>,
    pub accept: Option<Accept>,
    pub stages: Option<Vec<usize>>,
    pub search_mode: Option<String>,
    pub proposal_batch_size: Option<i32>,
    pub selection_policy: Option<SelectionPolicy>,
    pub adhoc: Adhoc,
    pub placement: Placement,
}

/// The flags that say where trials run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub executor: Option<String>,
    pub ray_address: Option<String>,
    pub ray_cpus: Option<f64>,
    pub ray_gpus: Option<f64>,
}

fn set<T: Clone, S: From<T>>(setting: &mut S, flag: &Option<T>) {
    if let Some(value) = flag {
        *setting = value.clone().into();
    }
}

fn set_key(block: &mut Map<String, Value>, key: &str, flag: &Option<impl Serialize>) {
    if let Some(value) = flag {
        block.insert(key.into(), json!(value));
    }
}

impl Overrides {
    /// These flags, with those of an earlier start where none is given.
    pub(super) fn over(&self, earlier: &Self) -> Result<Self> {
        let mut earlier = earlier.clone();
        if self.backend.is_some() && self.backend != earlier.backend {
            earlier.model = None;
            earlier.effort = None;
        }
        if self.hosted || self.oss || self.local_provider.is_some() {
            earlier.hosted = false;
            earlier.oss = false;
            earlier.local_provider = None;
        }
        if self.proposer_command.is_some() {
            earlier.backend = None;
        }
        let adhoc = self.adhoc.resumed(&earlier.adhoc)?;
        let placement = self.placement.over(&earlier.placement);
        let mut merged = serde_json::to_value(earlier)?;
        for (key, value) in serde_json::to_value(self)?.as_object().into_iter().flatten() {
            if !matches!(value, Value::Null | Value::Bool(false)) {
                merged[key] = value.clone();
            }
        }
        Ok(Self { adhoc, placement, ..serde_json::from_value(merged)? })
    }

    /// Patches the config. The flags for the chosen agent's options are in [`Self::agent_patch`].
    pub(super) fn apply(&self, config: &mut Config) {
        if let Some(command) = &self.proposer_command {
            let block = config.backends.entry("command").or_insert(Value::Null);
            merge_json(block, &json!({"command": command}));
            config.default_backend = Some("command".into());
        }
        set(&mut config.default_backend, &self.backend);
        set(&mut config.default_budget, &self.budget);
        set(&mut config.seed, &self.seed);
        set(&mut config.jobs, &self.jobs);
        set(&mut config.try_trials, &self.try_trials);
        set(&mut config.max_file_bytes, &self.max_file_bytes);
        set(&mut config.max_usd, &self.max_usd);
        set(&mut config.max_time_seconds, &self.max_time);
        set(&mut config.max_trials, &self.max_trials);
        set(&mut config.reduce, &self.reduce);
        set(&mut config.margin, &self.margin);
        set(&mut config.target, &self.target);
        set(&mut config.patience, &self.patience);
        set(&mut config.repeats, &self.repeats);
        set(&mut config.accept, &self.accept);
        set(&mut config.stages, &self.stages);
        set(&mut config.search_mode, &self.search_mode);
        set(&mut config.proposal_batch_size, &self.proposal_batch_size);
        set(&mut config.selection_policy, &self.selection_policy);
        set(&mut config.executor, &self.placement.executor());
        set_key(&mut config.ray, "address", &self.placement.ray_address);
        set_key(&mut config.ray, "cpus", &self.placement.ray_cpus);
        set_key(&mut config.ray, "gpus", &self.placement.ray_gpus);
    }

    /// The keys that the flags replace in the chosen agent's block of `backends`. `--hosted` resets its model
    /// only if it `has_local_models`, and `--model` sets its `model_key`.
    pub fn agent_patch(&self, has_local_models: bool, model_key: &str) -> Map<String, Value> {
        let mut patch = Map::new();
        if self.hosted && has_local_models {
            patch.insert("use_oss".into(), false.into());
            patch.insert("local_provider".into(), Value::Null);
            patch.insert("model".into(), Value::Null);
        }
        if self.oss || self.local_provider.is_some() {
            patch.insert("use_oss".into(), true.into());
        }
        set_key(&mut patch, "local_provider", &self.local_provider);
        set_key(&mut patch, model_key, &self.model);
        set_key(&mut patch, "effort", &self.effort);
        set_key(&mut patch, "proposal_timeout_seconds", &self.proposal_timeout);
        patch
    }
}

impl Placement {
    fn executor(&self) -> Option<String> {
        self.executor.clone().or(self.ray_address.as_ref().map(|_| "ray".into()))
    }

    fn over(&self, earlier: &Self) -> Self {
        Self {
            executor: self.executor().or(earlier.executor.clone()),
            ray_address: self.ray_address.clone().or(earlier.ray_address.clone()),
            ray_cpus: self.ray_cpus.or(earlier.ray_cpus),
            ray_gpus: self.ray_gpus.or(earlier.ray_gpus),
        }
    }
}
