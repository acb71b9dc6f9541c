//! Builds the two trees of an `agent` trial: the one that the solver starts from, and the one that is checked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::outdated::without_outdated_instructions;
use crate::agent::Agent;
use crate::config::Pattern;
use crate::env::{Repository, RunContext, Workspace};
use crate::workspace::{Objects, Purpose, Scope, TreeId};

/// What a task's trees are made from.
pub(super) struct Trees {
    pub repository: Repository,
    pub check_files: Vec<Pattern>,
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
        self.check_files.iter().any(|pattern| pattern.covers(path))
    }

    /// What the solver starts from: the task's commit, with the harness files exactly as `candidate` has them.
    pub fn start(&self, context: &RunContext, candidate: TreeId) -> Result<TreeId> {
        let repositories = context.repositories()?;
        let objects = &repositories.source.objects;
        let folder = &self.repository.folder;
        // A user who hides the whole repository hides it from proposers. The solver still gets its commit.
        let inside = repositories.paths.private.iter().filter(|path| *path != folder);
        let private: Vec<&Path> = inside.filter_map(|path| path.strip_prefix(folder).ok()).collect();
        let commit = objects.with_submodules(self.repository.start)?;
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

    /// The solver's `work`, with `check_files` restored.
    pub fn with_tests(&self, context: &RunContext, work: TreeId) -> Result<TreeId> {
        let repositories = context.repositories()?;
        let objects = &repositories.source.objects;
        let mut tests = objects.with_submodules(self.repository.solved.unwrap_or(self.repository.start))?;
        if let Some(hidden) = repositories.tests_of(&self.repository) {
            let listed = paths_of(objects, &[hidden])?;
            tests = objects.overlay(tests, hidden, |path| listed.contains(path))?;
        }
        objects.overlay(work, tests, |path| self.is_test(path))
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
        let start = repositories.source.objects.with_submodules(self.repository.start)?;
        let workspace = Workspace::open(&context.launcher, &repositories.source, purpose, || {
            match self.repository.folder == context.project.baseline_dir {
                true => Ok(context.baseline),
                false => self.start(context, context.baseline),
            }
        })?;
        Ok(workspace.over(start))
    }
}
