//! Builds the two trees of an `agent` trial: the one that the solver starts from, and the one that is checked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::outdated::without_outdated_instructions;
use super::versions::{Patches, Versions};
use crate::agent::Agent;
use crate::env::{Repository, RunContext, SetupError, Workspace};
use crate::testrun::{TestFiles, open_workspace};
use crate::workspace::{Objects, Purpose, Scope, TreeId};

/// What a task's trees are made from.
pub(super) struct Trees {
    pub repository: Repository,
    pub patches: Patches,
    pub test_files: TestFiles,
    /// The task's own `setup_command`.
    pub setup: Option<String>,
    /// The task, for a message.
    pub name: String,
    /// The write scope, which says which files are the harness.
    pub scope: Arc<Scope>,
    /// Decides which of the commit's instruction files are in the harness's way.
    pub solver: Arc<dyn Agent>,
}

fn paths_of(objects: &Objects, trees: &[TreeId]) -> Result<HashSet<PathBuf>> {
    let mut paths = HashSet::new();
    for &tree in trees {
        paths.extend(objects.paths(tree)?.iter().map(|path| path.as_path().to_owned()));
    }
    Ok(paths)
}

impl Trees {
    fn is_test(&self, path: &Path) -> bool {
        self.test_files.covers(path)
    }

    pub fn versions(&self, context: &RunContext) -> Result<Versions> {
        let objects = &context.repositories()?.source.objects;
        let versions = self.patches.versions(objects, self.repository.start, self.repository.solved);
        versions.with_context(|| self.name.clone())
    }

    /// The true solution, if it is known. A `check_commit` that only adds the tests is none.
    pub fn solution(&self, context: &RunContext) -> Result<Option<TreeId>> {
        let Versions { start, solved: Some(solved), .. } = self.versions(context)? else { return Ok(None) };
        Ok((self.with_tests(context, start)? != self.with_tests(context, solved)?).then_some(solved))
    }

    /// What the solver starts from: the task's commit, with the harness files exactly as `candidate` has them.
    pub fn start(&self, context: &RunContext, candidate: TreeId) -> Result<TreeId> {
        let repositories = context.repositories()?;
        let objects = &repositories.source.objects;
        let folder = &self.repository.folder;
        // A user who hides the whole repository hides it from proposers. The solver still gets its commit.
        let inside = repositories.paths.private.iter().filter(|path| *path != folder);
        let private: Vec<&Path> = inside.filter_map(|path| path.strip_prefix(folder).ok()).collect();
        let commit = self.versions(context)?.start;
        let commit = objects.without(commit, |path| private.iter().any(|own| path.starts_with(own)))?;
        let commit =
            without_outdated_instructions(context, &self.repository, &*self.solver, commit, |path| {
                self.is_test(path)
            })?;
        // Without a write scope, the harness is every file that the baseline or the candidate has.
        let listed =
            self.scope.allows_all().then(|| paths_of(objects, &[context.baseline, candidate])).transpose()?;
        let is_harness =
            |path: &Path| listed.as_ref().map_or_else(|| self.scope.allows(path), |all| all.contains(path));
        objects.overlay(commit, candidate, |path| is_harness(path) && !self.is_test(path))
    }

    /// The solver's `work`, with the tests restored.
    pub fn with_tests(&self, context: &RunContext, work: TreeId) -> Result<TreeId> {
        let repositories = context.repositories()?;
        let objects = &repositories.source.objects;
        let mut tests = self.versions(context)?.tests;
        if let Some(hidden) = repositories.tests_of(&self.repository) {
            let listed = paths_of(objects, &[hidden])?;
            tests = objects.overlay(tests, hidden, |path| listed.contains(path))?;
        }
        self.test_files.restore(objects, work, tests)
    }

    /// A workspace for the solver or for the check. They never share one, so no cache carries the tests to a
    /// solver, or a solver's changes to the tools into a check.
    pub fn workspace<'a>(
        &self,
        context: &'a RunContext,
        purpose: fn(usize) -> Purpose,
    ) -> Result<Workspace<'a>> {
        let repositories = context.repositories()?;
        let purpose = purpose(repositories.number_of(&self.repository));
        let versions = self.versions(context)?;
        let shared = context.project.config.setup_command.as_deref();
        // The config's set-up runs on today's files, which hold the original of what a patch has broken. And a runner
        // needs a build cache of its own, even where there is nothing to set up.
        let is_set_up_per_task = self.setup.is_some()
            || self.patches.start.is_some()
            || (shared.is_none() && self.test_files.runner.is_some());
        if is_set_up_per_task {
            let command = self.setup.as_deref().or(shared).filter(|command| !command.trim().is_empty());
            let trees = [self.start(context, context.baseline)?, versions.tests];
            let opened = open_workspace(
                &context.launcher,
                &repositories.source,
                purpose,
                (command, self.test_files.runner),
                trees,
            );
            return opened.map_err(|error| match error {
                SetupError::Other(error) => error,
                SetupError::Command(finished) => anyhow!(
                    "the `setup_command` of {} {}\nMake it pass in a clean checkout of that task's commit.",
                    self.name,
                    finished.explain()
                ),
            });
        }
        let workspace = Workspace::open(&context.launcher, &repositories.source, purpose, || {
            match self.repository.folder == context.project.baseline_dir {
                true => Ok(context.baseline),
                false => self.start(context, context.baseline),
            }
        })?;
        Ok(workspace.over(versions.start))
    }
}
