//! The config's `ray` block, and the credentials of a cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Credentials, Pattern};

/// How trials run on a Ray cluster.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RayOptions {
    /// The cluster's address. Default: `RAY_ADDRESS`, or else the cluster that this machine is part of.
    pub address: Option<String>,
    /// The CPUs that one trial takes.
    pub cpus: f64,
    /// The GPUs that one trial takes.
    pub gpus: f64,
    /// The cluster's own resources that one trial takes.
    pub resources: BTreeMap<String, f64>,
    /// How long to wait while no node can run a trial. Default: not at all at the start, and 300 later.
    pub wait_seconds: Option<f64>,
    /// The Python on this machine that has Ray. Default: the one beside `ray` on the path, or else `python3`.
    pub python: Option<String>,
    /// The same version of metaharness, as installed on the workers. Default: this binary is sent to them.
    pub binary: Option<String>,
    /// Environment variables to copy from this machine to the workers.
    pub pass_env: Vec<String>,
    /// Files of the project folder to send to workers, although git ignores them or they hold answers.
    pub include_paths: Vec<String>,
    /// Files of the project folder that workers do not need.
    pub exclude_paths: Vec<String>,
}

impl Default for RayOptions {
    fn default() -> Self {
        Self {
            address: None,
            cpus: 1.0,
            gpus: 0.0,
            resources: BTreeMap::new(),
            wait_seconds: None,
            python: None,
            binary: None,
            pass_env: Vec::new(),
            include_paths: Vec::new(),
            exclude_paths: Vec::new(),
        }
    }
}

impl RayOptions {
    /// What one trial takes, by Ray's names.
    pub fn demand(&self) -> impl Iterator<Item = (&str, f64)> {
        let own = self.resources.iter().map(|(name, amount)| (name.as_str(), *amount));
        [("CPU", self.cpus), ("GPU", self.gpus)].into_iter().chain(own).filter(|(_, amount)| *amount > 0.0)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        // Ray counts resources in ten-thousandths, and accepts a fraction only below 1.
        let is_amount =
            |amount: f64| (1e-4..=1.0).contains(&amount) || (amount > 1.0 && amount.fract() == 0.0);
        let rule = "a whole number, or a fraction from 0.0001 to 1";
        if !is_amount(self.cpus) {
            return Err(format!("`ray.cpus` (--ray-cpus) must be {rule}"));
        }
        if self.gpus != 0.0 && !is_amount(self.gpus) {
            return Err(format!("`ray.gpus` (--ray-gpus) must be 0, {rule}"));
        }
        for (name, amount) in &self.resources {
            if ["CPU", "GPU", "memory", "object_store_memory", ""].contains(&name.as_str()) {
                return Err(format!(
                    "`ray.resources` is for the cluster's own resources; remove `{name}`, and use `ray.cpus` or `ray.gpus`"
                ));
            } else if !is_amount(*amount) {
                return Err(format!("`ray.resources.{name}` must be {rule}"));
            }
        }
        if self.wait_seconds.is_some_and(|seconds| seconds < 0.0) {
            return Err("`ray.wait_seconds` must be 0 or more".into());
        }
        for (key, text) in [("address", &self.address), ("python", &self.python), ("binary", &self.binary)] {
            if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
                return Err(format!("`ray.{key}` is empty; fill it in, or remove it"));
            }
        }
        for (key, entries) in [("include_paths", &self.include_paths), ("exclude_paths", &self.exclude_paths)]
        {
            for (at, entry) in entries.iter().enumerate() {
                Pattern::parse(entry).map_err(|why| format!("`ray.{key}[{at}]` {why}"))?;
            }
        }
        Ok(())
    }
}

/// Where Ray looks for the cluster's token. It must stay hidden, because it gives access to the held-out cases in Ray's
/// object store.
pub fn credentials() -> Credentials {
    let named = std::env::var("RAY_AUTH_TOKEN_PATH").ok().and_then(|path| std::path::absolute(path).ok());
    let named = named.map(|path| path.to_string_lossy().into_owned());
    Credentials {
        files: named.into_iter().chain(["~/.ray/auth_token".into()]).collect(),
        variables: vec!["RAY_AUTH_TOKEN".into()],
    }
}
