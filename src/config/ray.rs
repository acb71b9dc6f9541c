//! Where trials run: the `executor` key, the `ray` block, and their flags.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, ExecutorKind, Pattern};

/// How trials run on a Ray cluster.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RayConfig {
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

impl Default for RayConfig {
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

impl RayConfig {
    /// What one trial takes, by Ray's names.
    pub fn demand(&self) -> impl Iterator<Item = (&str, f64)> {
        let own = self.resources.iter().map(|(name, amount)| (name.as_str(), *amount));
        [("CPU", self.cpus), ("GPU", self.gpus)].into_iter().chain(own).filter(|(_, amount)| *amount > 0.0)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        // Ray counts in ten-thousandths, and takes fractions only of one unit.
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

impl Config {
    /// Whether trials run on other machines.
    pub fn uses_cluster(&self) -> bool {
        self.executor == ExecutorKind::Ray
    }

    /// Where Ray looks for the cluster's token. Whoever has that can read the held-out cases in Ray's store.
    pub(super) fn token_files(&self) -> impl Iterator<Item = String> {
        let named = std::env::var("RAY_AUTH_TOKEN_PATH").ok().and_then(|path| std::path::absolute(path).ok());
        let files = named.map(|path| path.to_string_lossy().into_owned()).into_iter();
        files.chain(["~/.ray/auth_token".into()]).filter(|_| self.uses_cluster())
    }
}

/// The flags for these keys. Each is `None` unless given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Placement {
    /// Where trials run [default: local]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    executor: Option<ExecutorKind>,
    /// The Ray cluster, as HOST:PORT; implies --executor ray [default: $RAY_ADDRESS]
    #[arg(long, value_name = "ADDRESS", help_heading = "Cluster")]
    ray_address: Option<String>,
    /// The CPUs that one trial takes on the cluster [default: 1]
    #[arg(long, value_name = "N", help_heading = "Cluster")]
    ray_cpus: Option<f64>,
    /// The GPUs that one trial takes on the cluster, such as 1 or 0.25 [default: 0]
    #[arg(long, value_name = "N", help_heading = "Cluster")]
    ray_gpus: Option<f64>,
}

impl Placement {
    fn executor(&self) -> Option<ExecutorKind> {
        self.executor.or(self.ray_address.as_ref().map(|_| ExecutorKind::Ray))
    }

    /// These flags, with those of an earlier start where none is given.
    pub(super) fn over(&self, earlier: &Self) -> Self {
        Self {
            executor: self.executor().or(earlier.executor),
            ray_address: self.ray_address.clone().or(earlier.ray_address.clone()),
            ray_cpus: self.ray_cpus.or(earlier.ray_cpus),
            ray_gpus: self.ray_gpus.or(earlier.ray_gpus),
        }
    }

    pub(super) fn apply(&self, config: &mut Config) {
        config.executor = self.executor().unwrap_or(config.executor);
        let ray = &mut config.ray;
        ray.address = self.ray_address.clone().or(ray.address.take());
        (ray.cpus, ray.gpus) = (self.ray_cpus.unwrap_or(ray.cpus), self.ray_gpus.unwrap_or(ray.gpus));
    }
}
