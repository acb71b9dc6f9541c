//! All that a run's proposals and trials share: its snapshots, its models and the way to start programs.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::{Launcher, Notice, Repositories, RepositoryPaths, Retries, Source, Workspace};
use crate::budget::Budget;
use crate::config::{Config, ModelConfig, Project};
use crate::model::Gateway;
use crate::workspace::{Objects, Purpose, TreeId};

/// The gateways of a run.
#[derive(Default)]
pub struct Models {
    /// The model that harnesses call.
    pub frozen: Option<Gateway>,
    pub judge: Option<Gateway>,
    /// The model of a proposer that is asked directly.
    pub proposer: Option<Gateway>,
}

impl Models {
    /// Starts a gateway for each model that the config names, and one for the proposer's.
    pub fn start(config: &Config, proposer: Option<&ModelConfig>, budget: &Arc<Budget>) -> Result<Self> {
        let start = |model: Option<&ModelConfig>| {
            model.map(|model| Gateway::start(model, config.retry, budget.clone())).transpose()
        };
        Ok(Self {
            frozen: start(config.model.as_ref())?,
            judge: start(config.judge.as_ref())?,
            proposer: start(proposer)?,
        })
    }
}

/// The surroundings of a run's programs, on the machine that has the run or on a worker.
pub struct RunContext<'a> {
    pub project: &'a Project,
    pub launcher: Launcher<'a>,
    /// The candidates' trees.
    pub snapshots: Source,
    pub baseline: TreeId,
    pub models: Models,
    /// When `--max-time` is over. Nothing waits for a usage limit beyond it.
    pub deadline: Option<SystemTime>,
    repositories: Option<Repositories>,
}

impl<'a> RunContext<'a> {
    pub fn new(launcher: Launcher<'a>, snapshots: Source, baseline: TreeId, models: Models) -> Self {
        let project = launcher.project;
        let allowed =
            project.config.max_time_seconds.and_then(|limit| Duration::try_from_secs_f64(limit).ok());
        let deadline = allowed.and_then(|allowed| SystemTime::now().checked_add(allowed));
        Self { project, launcher, snapshots, baseline, models, deadline, repositories: None }
    }

    /// Opens the repositories that the tasks work on, if there are any. `store` is the run's snapshot store.
    pub fn with_repositories(mut self, paths: RepositoryPaths, store: &Path) -> Result<Self> {
        if !paths.is_empty() {
            let private = paths.private.iter().chain([&self.project.baseline_dir]).cloned().collect();
            self.launcher.policy.hide_repositories(self.project, private, &paths.readable_folders);
            self.repositories =
                Some(Repositories::open(self.launcher.pool, paths, store, &self.snapshots.rules)?);
        }
        Ok(self)
    }

    pub fn repositories(&self) -> Result<&Repositories> {
        self.repositories.as_ref().context("no task of this run has declared a repository")
    }

    /// The store of the candidates' trees.
    pub fn objects(&self) -> &Objects {
        &self.snapshots.objects
    }

    /// A workspace that holds a candidate's `tree`. `setup_command` has run on the baseline, so that no candidate
    /// decides what the cache paths hold.
    pub fn workspace(&self, purpose: Purpose, tree: TreeId) -> Result<Workspace<'_>> {
        let workspace = Workspace::open(&self.launcher, &self.snapshots, purpose, || Ok(self.baseline))?;
        workspace.check_out(tree)?;
        Ok(workspace)
    }

    pub fn retries(&self) -> Retries<'a> {
        self.launcher.retries()
    }

    pub fn notify(&self, notice: Notice) {
        (self.launcher.notify)(notice);
    }
}
