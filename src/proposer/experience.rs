//! The experience folder, which gives a proposer the raw records of all earlier work on the search tasks. It has no
//! trials of held-out tasks.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::Request;
use crate::config::Direction;
use crate::store::{CandidateId, Manifest, Outcome, PRIVATE_MARK, RunDir, Stage, write_json};
use crate::workspace::{copy_over, remove_all, write_scratch};

/// The part of a manifest that a proposer may see. Keys are listed, so that a new one is hidden by default.
#[derive(Serialize)]
pub(super) struct Visible<'a> {
    pub candidate_id: CandidateId,
    parent_candidate_ids: &'a [CandidateId],
    pub outcome: Outcome,
    objective: Option<f64>,
    search_objective: Option<f64>,
    complete: bool,
    summary: &'a str,
    hypothesis: &'a str,
    pub reason: &'a str,
    changed_files: &'a [String],
    fixed_count: usize,
    broken_count: usize,
}

/// Whether the candidate's texts and files are hidden from proposers. The token that it leaked may be a held-out id,
/// and anything that it wrote may repeat that.
fn is_withheld(manifest: &Manifest) -> bool {
    !manifest.leakage_violation_tokens.is_empty()
}

impl<'a> Visible<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let shown = |text: &'a str| if is_withheld(manifest) { "" } else { text };
        Self {
            candidate_id: manifest.candidate_id,
            parent_candidate_ids: &manifest.parent_candidate_ids,
            outcome: manifest.outcome,
            objective: manifest.objective,
            search_objective: manifest.search_objective,
            complete: manifest.complete,
            summary: shown(&manifest.proposal_summary),
            hypothesis: shown(&manifest.hypothesis),
            reason: if is_withheld(manifest) {
                "it added a task id or a forbidden token"
            } else {
                &manifest.outcome_summary
            },
            changed_files: if is_withheld(manifest) { &[] } else { &manifest.changed_files },
            fixed_count: manifest.fixed_count,
            broken_count: manifest.broken_count,
        }
    }

    pub fn idea(&self) -> &str {
        if self.hypothesis.is_empty() { self.summary } else { self.hypothesis }
    }
}

#[derive(Serialize)]
struct Index<'a> {
    parent_id: CandidateId,
    best_id: Option<CandidateId>,
    direction: Direction,
    candidates: Vec<Visible<'a>>,
}

/// Brings a checkout's experience folder up to date. What is there already is not copied again.
pub(super) fn refresh(
    folder: &Path,
    run: &RunDir,
    history: &[Manifest],
    request: &Request,
    direction: Direction,
) -> Result<()> {
    let candidates = folder.join("candidates");
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.path() != candidates || !entry.file_type()?.is_dir() {
            remove_all(&entry.path())?;
        }
    }
    let present: HashSet<_> = std::fs::read_dir(&candidates)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    let is_present =
        |manifest: &Manifest| present.contains(std::ffi::OsStr::new(&manifest.candidate_id.to_string()));
    let missing: Vec<&Manifest> = history.iter().filter(|manifest| !is_present(manifest)).collect();
    // A contest also adds trials to the incumbent, so that is copied again.
    let incumbents = missing.iter().filter_map(|manifest| manifest.compared_with);
    for id in missing.iter().map(|manifest| manifest.candidate_id).chain(incumbents).collect::<HashSet<_>>() {
        history
            .get(id.0)
            .map_or(Ok(()), |manifest| copy_candidate(run, manifest, &candidates.join(id.to_string())))?;
    }
    let parent_id = request.parents[0];
    copy_candidate(run, &history[parent_id.0], &folder.join("parent"))?;
    let best_id = history.iter().rfind(|manifest| manifest.was_best()).map(|manifest| manifest.candidate_id);
    write_json(
        &folder.join("index.json"),
        &Index { parent_id, best_id, direction, candidates: history.iter().map(Visible::of).collect() },
        false,
    )
}

/// Copies a candidate's records. Links would let a proposer write to the run folder.
fn copy_candidate(run: &RunDir, manifest: &Manifest, to: &Path) -> Result<()> {
    remove_all(to)?;
    write_json(&to.join("manifest.json"), &Visible::of(manifest), false)?;
    let from = run.candidate(manifest.candidate_id);
    let sources = [
        (from.proposal("workspace.diff"), "workspace.diff"),
        (from.proposal("change_manifest.json"), "change_manifest.json"),
        (from.proposal("change_attribution.json"), "change_attribution.json"),
        (from.validation_file(), "validation.json"),
        (from.trials_file(Stage::Search), "trials.jsonl"),
    ];
    for (source, name) in sources.iter().filter(|(source, _)| !is_withheld(manifest) && source.exists()) {
        copy_over(source, &to.join(name))?;
    }
    let logs = std::fs::read_dir(from.logs_dir(Stage::Search)).into_iter().flatten().flatten();
    for log in logs.filter(|_| !is_withheld(manifest)) {
        if !log.file_name().to_string_lossy().contains(&format!(".{PRIVATE_MARK}")) {
            std::fs::create_dir_all(to.join("logs"))?;
            copy_over(&log.path(), &to.join("logs").join(log.file_name()))?;
        }
    }
    // Scripts can rely on these two, even for the baseline or a candidate that was never scored.
    for path in
        ["workspace.diff", "trials.jsonl"].map(|name| to.join(name)).iter().filter(|path| !path.exists())
    {
        write_scratch(path, "")?;
    }
    Ok(())
}
