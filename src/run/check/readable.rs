//! The row that says what the sandbox does not hide.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::findings::Findings;
use crate::input::some_of;
use crate::run::Plan;
use crate::run::hashes::name;
use crate::task::is_tool_folder;
use crate::workspace::Baseline;

/// How many of a folder's files are counted.
const MOST_COUNTED: usize = 10_000;
const MOST_NAMED: usize = 30;

/// Lists what a proposer can read, since only the user knows whether it holds answers.
pub(super) fn check_readable(plan: &Plan, baseline: &Baseline, found: &mut Findings) {
    if plan.sets.sets().count() == 1 {
        return;
    }
    let readable = readable_beside_workspace(plan, baseline);
    // A baseline that holds the tasks may also hold answers that no script was seen to read.
    let own = match plan.project.dir.starts_with(&plan.project.baseline_dir) {
        true => format!("the baseline ({})", some_of(outline(baseline), MOST_NAMED)),
        false => "the baseline".to_owned(),
    };
    let detail = match readable.is_empty() {
        true => format!("a proposer can read {own}, and nothing else in the project"),
        false => format!(
            "a proposer can read {own}, and {}; put any that holds answers in `hidden_paths`",
            some_of(&readable, MOST_NAMED)
        ),
    };
    found.ok("readable", detail, None);
}

/// The baseline's files or, if they are too many to name, what it has at its top.
fn outline(baseline: &Baseline) -> BTreeSet<String> {
    let is_small = baseline.paths().count() <= MOST_NAMED;
    let paths = baseline.paths().map(|path| path.to_string_lossy());
    let shorten = |path: &str| match path.split_once('/') {
        Some((folder, _)) if !is_small => format!("{folder}/"),
        _ => path.to_owned(),
    };
    paths.map(|path| shorten(&path)).collect()
}

/// What the sandbox leaves readable to a proposer in the project folder, beside the files of its workspace. A folder
/// with nothing hidden in it is named as a whole.
fn readable_beside_workspace(plan: &Plan, baseline: &Baseline) -> Vec<String> {
    let project = &plan.project;
    let mut hidden: BTreeSet<PathBuf> =
        plan.files.hidden_from_proposer(project, &plan.proposer_scripts()).into_iter().collect();
    hidden.insert(project.runs_dir.clone());
    hidden.extend(baseline.paths().map(|path| project.baseline_dir.join(path)));
    let mut found = Vec::new();
    let mut walk = walkdir::WalkDir::new(&project.dir).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let path = entry.path();
        let is_shown =
            !hidden.contains(path) && !path.canonicalize().is_ok_and(|real| hidden.contains(&real));
        if !entry.file_type().is_dir() {
            found.extend(is_shown.then(|| name(&project.dir, path)));
            continue;
        }
        let holds_hidden = hidden.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path));
        if is_shown && holds_hidden {
            continue;
        }
        walk.skip_current_dir();
        if is_shown && (path.ends_with(".git") || !is_tool_folder(path)) {
            let files =
                walkdir::WalkDir::new(path).into_iter().flatten().filter(|it| !it.file_type().is_dir());
            let size = match files.take(MOST_COUNTED).count() {
                0 => continue,
                1 => "1 file".to_owned(),
                MOST_COUNTED => "many files".to_owned(),
                count => format!("{count} files"),
            };
            found.push(format!("{}/ ({size})", name(&project.dir, path)));
        }
    }
    found
}
