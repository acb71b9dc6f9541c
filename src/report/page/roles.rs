//! What the page calls a run and its candidates. Only a search has proposers and a winner.

use crate::config::{Mode, Split};
use crate::report::candidate::Candidate;
use crate::report::mark::Mark;
use crate::report::{RunView, shorten};
use crate::store::{CandidateId, Manifest, Origin, Outcome};

pub fn kind(mode: &Mode) -> &'static str {
    match mode {
        Mode::Verify { .. } => "Verification",
        Mode::Ablate { .. } => "Ablation",
        Mode::Prune(_) => "Pruning",
        Mode::Optimize | Mode::Refine(_) | Mode::Cell(_) => "Run",
    }
}

/// Whether all its trials are of held-out cases, so that the page has none to show.
pub fn is_verified_on_held_out(run: &RunView) -> bool {
    let split = run.board.verdict.as_ref().and_then(|verdict| verdict.split);
    matches!(run.config.overrides.mode, Mode::Verify { .. })
        && matches!(split, Some(Split::Selection | Split::Test))
}

/// The candidate that is set against the baseline: the best, or the second of two given versions.
pub fn featured(run: &RunView) -> Option<CandidateId> {
    let manifest = if run.config.overrides.mode.has_winner() { run.best() } else { run.manifests.last() };
    manifest.map(|manifest| manifest.candidate_id)
}

/// What the baseline and the featured candidate are called above a column.
pub fn sides(run: &RunView) -> [String; 2] {
    match &run.config.overrides.mode {
        Mode::Verify { against } => [shorten(against, 24), "Today".into()],
        Mode::Ablate { .. } => ["With".into(), "Without".into()],
        Mode::Prune(_) => ["Whole file".into(), "Shorter file".into()],
        _ => {
            let judged = run.board.verdict.as_ref().map(|verdict| verdict.best_candidate_id);
            ["Baseline".into(), judged.or(featured(run)).unwrap_or_default().to_string()]
        }
    }
}

/// The words beside a candidate's id.
pub fn standing(run: &RunView, manifest: &Manifest) -> String {
    let is_baseline = manifest.candidate_id == CandidateId::BASELINE;
    let is_featured = Some(manifest.candidate_id) == featured(run);
    let outcome = manifest.outcome.name();
    match &run.config.overrides.mode {
        Mode::Verify { against } if is_baseline => against.clone(),
        Mode::Verify { .. } => "today's version".into(),
        Mode::Ablate { .. } if is_baseline => "with the files".into(),
        Mode::Ablate { .. } => "without the files".into(),
        Mode::Prune(_) if is_baseline => "whole file".into(),
        Mode::Prune(_) if is_featured => "shorter file".into(),
        Mode::Prune(_) if manifest.outcome == Outcome::Discard => "subset".into(),
        _ if is_featured => format!("{outcome}, best"),
        _ if manifest.origin == Origin::Earlier => format!("{outcome}, inherited"),
        _ => outcome.into(),
    }
}

/// Its symbol in the list. Of two given versions, neither is discarded.
pub fn mark(run: &RunView, candidate: &Candidate) -> Mark {
    let is_side = !run.config.overrides.mode.has_winner() && candidate.mark != Mark::Baseline;
    if is_side { Mark::Keep } else { candidate.mark }
}

/// Whether a proposer of this run made it.
pub fn is_proposed(run: &RunView, manifest: &Manifest) -> bool {
    run.config.overrides.mode.has_search()
        && manifest.origin == Origin::Proposer
        && manifest.candidate_id != CandidateId::BASELINE
}

/// The backend that made it. Older manifests do not say, but their runs had only one.
pub fn proposer<'a>(run: &'a RunView, manifest: &'a Manifest) -> Option<&'a str> {
    let only = Some(run.config.proposer.as_str()).filter(|name| !name.contains(','));
    manifest.proposer.as_deref().or(only).filter(|_| is_proposed(run, manifest))
}
