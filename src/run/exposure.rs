//! Warns of held-out data that stays in the baseline.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Plan;
use crate::input::{Problem, some_of};
use crate::workspace::Baseline;

/// The files of the baseline that may hold held-out answers.
pub(super) fn exposed_files(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let project = &plan.project;
    let inferred = &plan.files.inferred;
    if !inferred.exposed.iter().chain(&inferred.copies).any(|file| file.starts_with(&project.baseline_dir)) {
        return Vec::new();
    }
    // Those that the tasks name outright have a warning of their own, and a suite's are withheld.
    let named = &plan.files.held_out() | &plan.files.withheld;
    let kept = |files: &BTreeSet<PathBuf>| {
        let is_among =
            |file: &PathBuf| file.ancestors().any(|path| files.contains(path)) && !named.contains(file);
        let found = baseline.paths().filter(|path| is_among(&project.baseline_dir.join(path)));
        Some(some_of(found.map(Path::display), 5)).filter(|names| !names.is_empty())
    };
    let used = kept(&inferred.exposed).map(|names| {
        Problem::new(
            format!(
                "held-out tasks may use {names}, which stays in the baseline, so the proposer can read it"
            ),
            "if it holds answers, read it through $METAHARNESS_PROJECT_DIR and list it in the task's `files`",
        )
    });
    let copied = kept(&inferred.copies).map(|names| {
        Problem::new(
            format!("{names} in the baseline holds a copy of held-out data, so the proposer can read it"),
            "remove it, or add it to `hidden_paths`",
        )
    });
    used.into_iter().chain(copied).collect()
}
