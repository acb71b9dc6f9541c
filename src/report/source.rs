//! What a user means by a path: a run, an experiment, or a table of trials.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::RunView;
use crate::config::runs_dir_of;
use crate::input::invalid;
use crate::store::RunDir;

/// The file that makes a folder an experiment.
pub(super) const EXPERIMENT_FILE: &str = "experiment.json";
/// An experiment's table of trials.
pub(super) const RESULTS_FILE: &str = "results.csv";

/// Something to report on.
pub enum Source {
    Run(Box<RunView>),
    /// The experiment's folder.
    Experiment(PathBuf),
    Table(PathBuf),
}

impl Source {
    /// Finds what `path` names. Without a path, that is the newest run.
    pub fn find(path: Option<&Path>) -> Result<Self> {
        let run = || Ok(Self::Run(Box::new(RunView::find(path)?)));
        let Some(path) = path else { return run() };
        let named = runs_dir_of(Path::new(".")).join(path);
        let folder = if path.ends_with(EXPERIMENT_FILE) { path.parent().unwrap_or(path) } else { path };
        // A project's own description of an experiment may also be called `experiment.json`.
        let is_config = |folder: &Path| {
            folder.join(crate::config::CONFIG_FILE).exists() && !folder.join(RESULTS_FILE).exists()
        };
        let is_experiment = |folder: &&Path| folder.join(EXPERIMENT_FILE).is_file() && !is_config(folder);
        match [folder, &named].into_iter().find(is_experiment) {
            Some(folder) => Ok(Self::Experiment(folder.join(".").canonicalize()?)),
            None if path.is_dir() || (!path.exists() && named.is_dir()) => run(),
            None if path.exists() => Ok(Self::Table(path.into())),
            None if path.extension().is_some() => {
                Err(invalid!("{}: no such file, run or experiment; check the path", path.display()))
            }
            None => run(),
        }
    }

    /// The same source as it is now.
    pub fn reopen(&self) -> Result<Self> {
        Ok(match self {
            Self::Run(run) => Self::Run(Box::new(RunView::open(RunDir::at(run.dir.path()))?)),
            Self::Experiment(folder) => Self::Experiment(folder.clone()),
            Self::Table(file) => Self::Table(file.clone()),
        })
    }

    /// A value that changes whenever the report would, and is much cheaper to compute.
    pub fn stamp(&self) -> impl PartialEq + use<> {
        let (files, is_live) = match self {
            Self::Run(run) => (vec![run.dir.events_file(), run.dir.leaderboard_file()], run.dir.is_live()),
            Self::Experiment(folder) => (vec![folder.join(EXPERIMENT_FILE), folder.join(RESULTS_FILE)], true),
            Self::Table(file) => (vec![file.clone()], true),
        };
        let state = |file: PathBuf| file.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        (files.into_iter().map(state).collect::<Vec<_>>(), is_live)
    }
}
