//! A project: its folders and its checked config.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Config, Mode, Overrides, Pattern, RunOptions, Split, resolve};
use crate::input::{JsonPlace, invalid};

/// A project's settings. Its paths are absolute, with links resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    pub dir: PathBuf,
    pub config_file: PathBuf,
    pub baseline_dir: PathBuf,
    pub runs_dir: PathBuf,
    /// With the overrides applied.
    pub config: Config,
    pub overrides: Overrides,
    pub mode: Mode,
    #[serde(skip)]
    pub credentials: Credentials,
    #[serde(skip)]
    pub(super) place: JsonPlace,
}

/// What lets this machine use the executor. No program that a run starts may have it.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Written as entries of `hidden_paths` are.
    pub files: Vec<String>,
    pub variables: Vec<String>,
}

impl Project {
    /// A folder and its config, for a command that runs programs but starts no run.
    pub fn without_run(dir: &Path, config: Config) -> Self {
        Self { dir: dir.to_owned(), config, ..Self::default() }
    }

    /// The mode and flags that it was loaded with.
    pub fn options(&self) -> RunOptions {
        RunOptions { mode: self.mode.clone(), overrides: self.overrides.clone() }
    }

    /// Where a top-level key stands in the config file, for errors. A key that an experiment replaces is in no file.
    pub fn place_of(&self, key: &str) -> JsonPlace {
        match self.mode.cell() {
            Some(cell) if cell.config.contains_key(key) => {
                JsonPlace::default().key("project_overrides").key(key)
            }
            _ => self.place.key(key),
        }
    }

    /// The error for a mistake in the config, which may have no file.
    pub fn invalid(&self, problem: impl std::fmt::Display) -> anyhow::Error {
        match self.config_file.exists() {
            true => invalid!("{}: {problem}", self.config_file.display()),
            false => invalid!("{problem}"),
        }
    }

    /// The file that holds a split's tasks, if it has one of its own.
    pub fn tasks_file(&self, split: Split) -> Option<PathBuf> {
        let file = match split {
            Split::Search if self.overrides.adhoc.is_given() => None,
            Split::Search => Some(&self.config.tasks_file),
            Split::Selection => self.config.selection_tasks_file.as_ref(),
            Split::Test => self.config.test_tasks_file.as_ref(),
        };
        file.map(|file| self.dir.join(file))
    }

    /// What `writable_paths` names.
    pub fn writable_paths(&self) -> Vec<PathBuf> {
        self.config.writable_paths.iter().map(|path| resolve(&self.dir.join(path))).collect()
    }

    /// What one entry of `hidden_paths` names: a glob in the project, or any path, `~/` included.
    pub fn find_hidden(&self, entry: &str) -> Vec<PathBuf> {
        let paths = match (entry.strip_prefix("~/").zip(std::env::home_dir()), Pattern::parse(entry)) {
            (Some((rest, home)), _) => vec![home.join(rest)],
            (None, Ok(pattern)) => pattern.find(&self.dir),
            (None, Err(_)) => vec![self.dir.join(entry)],
        };
        paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// What `hidden_paths` names, and the executor's credentials.
    pub fn hidden_paths(&self) -> Vec<PathBuf> {
        let entries = self.config.hidden_paths.iter().chain(&self.credentials.files);
        entries.flat_map(|entry| self.find_hidden(entry)).collect()
    }

    /// What an experiment keeps from harnesses and proposers.
    pub fn private_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.mode.cell().into_iter().flat_map(|cell| &cell.private).filter(|path| path.exists()).cloned()
    }
}
