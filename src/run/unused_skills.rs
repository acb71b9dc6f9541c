//! Notices the skills of a candidate that no solver has loaded, and that therefore changed no score.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::state::Run;
use crate::agent::{SKILL_FILE, skill_name};
use crate::input::some_of;
use crate::store::{Manifest, Origin, Stage};
use crate::workspace::TreeId;

/// Warns of such skills, and adds them to the candidate's outcome, which proposers read.
pub(super) fn note_unused_skills(run: &Run, manifest: &mut Manifest) -> Result<()> {
    let (Some(tree), Some(arm)) = (manifest.tree, run.runner.arm_of(manifest.tree)) else { return Ok(()) };
    let mut stages = vec![Stage::Search, run.runner.deciding()];
    stages.dedup();
    let mut sessions = Vec::new();
    for stage in stages {
        let cases = run.runner.set(stage).cases.iter().enumerate();
        for (case, _) in cases.filter(|(_, case)| case.task.kind.solver().is_some()) {
            sessions.extend(run.runner.table(stage, arm).of_case(case).map(|trial| trial.skills.as_ref()));
        }
    }
    // A session that does not show its skills may have loaded any.
    let sessions: Option<Vec<_>> = sessions.into_iter().collect();
    let Some(sessions) = sessions.filter(|sessions| !sessions.is_empty()) else { return Ok(()) };
    let is_loaded = |name: &str| sessions.iter().any(|skills| skills.contains(name));

    let mut unused = BTreeSet::new();
    for file in possible_skills(run, manifest, tree)? {
        let Some(folder) = file.parent().and_then(Path::file_name) else { continue };
        let Some(text) = run.context.objects().file_in(tree, &file)? else { continue };
        let folder = folder.to_string_lossy();
        let text = String::from_utf8_lossy(&text);
        if !is_loaded(&folder) && !text.lines().find_map(skill_name).is_some_and(is_loaded) {
            unused.insert(format!("`{folder}`"));
        }
    }
    if unused.is_empty() {
        return Ok(());
    }
    let noun = if unused.len() == 1 { "skill" } else { "skills" };
    let fact = format!("the solver never loaded its {noun} {}", some_of(&unused, 5));
    manifest.outcome_summary += &format!("; {fact}");
    run.events.warn(format!(
        "in the trials of {}, {fact}; a skill is more often loaded if its `description` says when to use it, or \
         the main instructions name it",
        manifest.candidate_id
    ))
}

/// Where the main files may be of the skills that the candidate has changed, or of all editable ones for the baseline.
fn possible_skills(run: &Run, manifest: &Manifest, tree: TreeId) -> Result<BTreeSet<PathBuf>> {
    if manifest.origin != Origin::Baseline {
        let folders = manifest.changed_files.iter().flat_map(|file| Path::new(file).ancestors().skip(1));
        return Ok(folders.map(|folder| folder.join(SKILL_FILE)).collect());
    }
    let paths = run.context.objects().paths(tree)?;
    let paths = paths.iter().map(|path| path.as_path());
    Ok(paths
        .filter(|path| path.ends_with(SKILL_FILE) && run.plan.scope.allows(path))
        .map(Path::to_owned)
        .collect())
}
