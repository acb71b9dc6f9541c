//! What a task type may use while it reads a task, and what is worked out only once for all tasks.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::InputFiles;
use crate::config::Project;
use crate::env::{Input, Repository};
use crate::workspace::{History, Scope};

/// Reads the tasks of one project.
pub struct Loader<'a> {
    pub project: &'a Project,
    /// The write scope.
    pub scope: Arc<Scope>,
    /// On a worker, which has no repositories: what the next task's repository came to on the driver.
    pub shipped_repository: Option<Repository>,
    /// The id of the task that is being read.
    pub(super) task_id: String,
    /// Its `timeout_seconds`, if it states one.
    pub(super) timeout_seconds: Option<f64>,
    histories: Vec<History>,
    found: HashMap<Input, Arc<InputFiles>>,
}

impl<'a> Loader<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        let scope =
            Scope::new(&project.config.allowed_write_paths).map_err(|problem| project.invalid(problem))?;
        Ok(Self {
            project,
            scope: scope.into(),
            shipped_repository: None,
            task_id: String::new(),
            timeout_seconds: None,
            histories: Vec::new(),
            found: HashMap::new(),
        })
    }

    /// The repository that holds `folder`. The error completes a sentence about the folder.
    pub(super) fn history(&mut self, folder: &Path) -> Result<&History, String> {
        let resolved = folder.canonicalize().ok();
        let known = self.histories.iter().position(|known| resolved.as_ref() == Some(&known.folder));
        if known.is_none() {
            self.histories.push(History::open(folder)?);
        }
        Ok(&self.histories[known.unwrap_or(self.histories.len() - 1)])
    }

    pub(super) fn files_of(&mut self, input: Input) -> Arc<InputFiles> {
        let project = self.project;
        self.found
            .entry(input)
            .or_insert_with_key(|input| InputFiles::find(input.clone(), project).into())
            .clone()
    }
}
