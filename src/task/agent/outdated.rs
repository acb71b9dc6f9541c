//! Removes from an old commit the instruction files that are no longer part of the harness.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agent::{instruction_place, is_main_instruction_file};
use crate::env::{Repository, RunContext};
use crate::workspace::TreeId;

/// `commit` without the instruction files that the baseline lacks. A solver would load them beside the candidate's, or
/// in their place. Files for which `is_test` holds are left alone.
pub(super) fn without_outdated_instructions(
    context: &RunContext,
    repository: &Repository,
    commit: TreeId,
    is_test: impl Fn(&Path) -> bool,
) -> Result<TreeId> {
    let objects = &context.repositories()?.source.objects;
    let instructions_of = |tree| -> Result<HashSet<PathBuf>> {
        let paths = objects.paths(tree)?;
        Ok(paths
            .iter()
            .map(|path| path.as_path())
            .filter(|path| instruction_place(path).is_some())
            .map(PathBuf::from)
            .collect())
    };
    let old = instructions_of(commit)?;
    if old.is_empty() {
        return Ok(commit);
    }
    let today = instructions_of(context.baseline)?;
    // A baseline in a folder of its own does not show what the repository has today. It only replaces the main file.
    let is_whole = repository.folder == context.project.baseline_dir;
    let has_main = today.iter().any(|path| is_main_instruction_file(path));
    let is_replaced = |path: &Path| is_whole || (has_main && is_main_instruction_file(path));
    objects.without(commit, |path| {
        old.contains(path) && !today.contains(path) && is_replaced(path) && !is_test(path)
    })
}
