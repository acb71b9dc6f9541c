//! What an experiment changes about a project for one of its runs. The run stores it with its overrides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Config, Project, Suite};
use crate::input::merge_json;
use crate::stats::child_seed;

/// How a cell of an experiment differs from a plain run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CellSetup {
    /// Tells this experiment's runs from those of another with the same name.
    pub experiment: String,
    /// The digest of all that the cell depends on. Runs that share it have the same prices.
    pub fingerprint: String,
    /// Counted from 1. It alone decides the seed, so that trials pair up across the matrix.
    pub trial: u32,
    /// Config keys to replace. Objects are merged key by key.
    pub config: Map<String, Value>,
    /// Variables for the candidate's commands.
    pub env: BTreeMap<String, String>,
    /// A folder whose files are laid over the baseline.
    pub overlay: Option<PathBuf>,
    /// Paths or globs to take out of the baseline.
    pub remove: Vec<String>,
    /// Files and folders that are in no snapshot, and that the sandbox hides.
    pub private: BTreeSet<PathBuf>,
    /// Whether the baseline is only scored, on the tasks that a verdict would use.
    pub fixed: bool,
    /// Whether one search case stands in for all tasks.
    pub pilot: bool,
}

impl CellSetup {
    /// Whether the run ends with a verdict.
    pub fn has_verdict(&self) -> bool {
        !self.fixed && !self.pilot
    }

    pub(super) fn patch(&self, config: &Config) -> Result<Config> {
        let mut value = serde_json::to_value(config)?;
        merge_json(&mut value, &Value::Object(self.config.clone()));
        // It is never serialized, and a plugin's name must not come to mean a backend of ours.
        Ok(Config { backend_plugins: config.backend_plugins.clone(), ..crate::input::parse_value(value)? })
    }
}

impl Project {
    /// The setup of the cell that this project was loaded for.
    pub fn cell(&self) -> Option<&CellSetup> {
        self.overrides.cell.as_ref()
    }

    /// The tasks that a verdict uses.
    pub fn verdict_suite(&self) -> &Suite {
        self.test.as_ref().or(self.selection.as_ref()).unwrap_or(&self.search)
    }

    /// What the experiment keeps from harnesses and proposers.
    pub fn private_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.cell().into_iter().flat_map(|cell| &cell.private).filter(|path| path.exists()).cloned()
    }

    /// Narrows a loaded project to its cell. Samples and splits are drawn by now, so all trials share them.
    pub(super) fn for_cell(mut self) -> Self {
        let Some(mut cell) = self.overrides.cell.take() else { return self };
        self.config.seed = child_seed(self.config.seed, "experiment", cell.trial.into());
        if cell.fixed {
            // It guards against proposals, and a variant may be about doing without one of these files.
            self.config.required_files.clear();
            self.config.repeats.get_or_insert(1);
            // Its tasks may be the held-out ones, which no resume may show to a proposer.
            self.config.default_budget = 0;
        }
        if !cell.has_verdict() {
            // The answers of the suites that are set aside stay hidden.
            let tasks = self.tasks();
            let data = tasks.filter_map(|task| task.dataset()?.path.canonicalize().ok());
            cell.private.extend(data);
            let held_out = self.test.take().or(self.selection.take());
            if cell.pilot {
                // Tasks of weight 0 prepare the checkout for those after them.
                let first = self.search.cases.iter().position(|case| case.task.weight > 0.0);
                self.search.cases.truncate(first.map_or(0, |at| at + 1));
                self.config.repeats = Some(1);
            } else if let Some(suite) = held_out {
                self.search = suite;
            }
        }
        self.overrides.cell = Some(cell);
        self
    }
}
