//! Removes from an old commit the instruction files that are no longer part of the harness.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agent::{Agent, instruction_place, main_instruction_files};
use crate::env::{Repository, RunContext};
use crate::workspace::TreeId;

/// `commit` without the instruction files that the baseline lacks. A solver would load them beside the candidate's, or
/// in their place. Files for which `is_test` holds are left alone.
pub(super) fn without_outdated_instructions(
    context: &RunContext,
    repository: &Repository,
    solver: &dyn Agent,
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
    // A baseline in a folder of its own does not show what the repository has today. So only the files that
    // would keep its own from being loaded are removed.
    let is_whole = repository.folder == context.project.baseline_dir;
    let choices = solver.instruction_choices();
    let has_main_file = main_instruction_files().any(|path| today.contains(&path));
    let is_replaced = |path: &Path| match choices.is_empty() {
        _ if is_whole => true,
        // Nothing is known of what this solver loads, so it keeps what the repository still has.
        true => has_main_file && repository.absent_instructions.iter().any(|absent| absent == path),
        false => today.iter().any(|own| may_hide(&choices, path, own)),
    };
    objects.without(commit, |path| {
        old.contains(path) && !today.contains(path) && is_replaced(path) && !is_test(path)
    })
}

/// Whether a solver with these `choices` might load `path` in the place of `own`.
fn may_hide(choices: &[Vec<String>], path: &Path, own: &Path) -> bool {
    let rank =
        |file: &Path| choices.iter().position(|group| group.iter().any(|name| file == Path::new(name)));
    rank(path).zip(rank(own)).is_some_and(|(theirs, ours)| theirs < ours)
}
