//! Which of a project's files hold answers, produce scores, or are to be hidden.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::references::{RunsIn, is_script, referenced_files};
use super::{Grader, Pattern, Project, Split, Suite, Task, resolve};

impl Project {
    /// The task files and their data sets: all that holds expected answers.
    pub fn answer_files(&self) -> BTreeSet<PathBuf> {
        let config = &self.config;
        let task_files = [
            (!self.overrides.adhoc.is_given()).then_some(&config.tasks_file),
            config.selection_tasks_file.as_ref(),
            config.test_tasks_file.as_ref(),
        ];
        let data = self.tasks().filter_map(|task| Some(&task.dataset()?.path));
        let agent_tasks = self.tasks().filter_map(Task::agent);
        let files = task_files.into_iter().flatten().chain(data).map(|path| resolve(&self.dir.join(path)));
        files.chain(agent_tasks.flat_map(|task| task.hidden_files())).collect()
    }

    /// The project's files that a command in a checkout names.
    pub fn files_used_by(&self, command: Option<&str>) -> BTreeSet<PathBuf> {
        referenced_files(command.unwrap_or_default(), &self.dir, RunsIn::Checkout, &self.runs_dir)
    }

    /// The project's files that a task's grader names.
    fn grader_files(&self, task: &Task) -> BTreeSet<PathBuf> {
        match task.dataset().map(|dataset| &dataset.grader) {
            Some(Grader::Command(command)) => {
                referenced_files(command, &self.dir, RunsIn::Project, &self.runs_dir)
            }
            _ => BTreeSet::new(),
        }
    }

    /// The project's files that a suite's commands and graders name.
    pub fn scorer_files(&self, suite: &Suite) -> BTreeSet<PathBuf> {
        suite
            .tasks()
            .flat_map(|task| [self.files_used_by(task.command()), self.grader_files(task)])
            .flatten()
            .collect()
    }

    /// The files on which only the test tasks' scores depend.
    pub fn test_only_files(&self) -> BTreeSet<PathBuf> {
        let files_of = |suite: &Suite| {
            let data = suite.tasks().filter_map(|task| Some(resolve(&task.dataset()?.path)));
            self.scorer_files(suite).into_iter().chain(data).collect::<Vec<_>>()
        };
        let others: BTreeSet<PathBuf> = self
            .suites()
            .filter(|(split, _)| *split != Split::Test)
            .flat_map(|(_, suite)| files_of(suite))
            .collect();
        let task_file = self.config.test_tasks_file.as_ref().map(|file| resolve(&self.dir.join(file)));
        self.test.iter().flat_map(files_of).chain(task_file).filter(|file| !others.contains(file)).collect()
    }

    /// The files that held-out tasks use and a proposer must not see: all that only they use, and any data.
    pub fn held_out_files(&self) -> BTreeSet<PathBuf> {
        let searched = self.scorer_files(&self.search);
        let held_out = self
            .suites()
            .filter(|(split, _)| *split != Split::Search)
            .flat_map(|(_, suite)| self.scorer_files(suite));
        held_out.filter(|file| !searched.contains(file) || !is_script(file)).collect()
    }

    /// Every file on which a score depends, but the config.
    pub fn scoring_files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.answer_files();
        files.extend(self.suites().flat_map(|(_, suite)| self.scorer_files(suite)));
        files.extend(self.files_used_by(self.config.validate_command.as_deref()));
        let outputs: Vec<PathBuf> = self.writable_paths();
        files.retain(|file| {
            *file != self.config_file && !outputs.iter().any(|folder| file.starts_with(folder))
        });
        files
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

    /// What `hidden_paths` names, and a cluster's token.
    pub fn hidden_paths(&self) -> Vec<PathBuf> {
        let entries = self.config.hidden_paths.iter().cloned().chain(self.config.token_files());
        entries.flat_map(|entry| self.find_hidden(&entry)).collect()
    }
}
