//! Describes a candidate that is being applied, for a warning and for the message of its commit.

use super::{RunView, one_line, shorten, verdict_lines};
use crate::input::some_of;
use crate::process::secrets;
use crate::store::{CandidateId, Manifest, Origin};
use crate::workspace::RelPath;

/// The verdict on the candidate, or why there is none: a headline, then any figures.
pub fn candidate_verdict_lines(view: &RunView, candidate: &Manifest) -> Vec<String> {
    match &view.board.verdict {
        Some(verdict) if verdict.best_candidate_id != candidate.candidate_id => vec![format!(
            "Verdict: none. Its outcome was `{}`, and the run's verdict is about {}.",
            candidate.outcome.name(),
            verdict.best_candidate_id
        )],
        _ => verdict_lines(view),
    }
}

/// The message of the commit that applies a candidate. `merged` are the files that have changed since the run began.
pub fn commit_message(view: &RunView, candidate: &Manifest, merged: &[RelPath]) -> String {
    let id = candidate.candidate_id;
    let mut lines = candidate_verdict_lines(view, candidate);
    if !merged.is_empty() {
        lines.push(format!("Merged with later changes to {}; the merge was not scored.", some_of(merged, 8)));
    }
    let mut ideas = Vec::new();
    let mut step = Some(candidate);
    while let Some(manifest) = step.filter(|manifest| manifest.candidate_id != CandidateId::BASELINE) {
        if let Some(earlier) =
            view.dir.earlier().ok().flatten().filter(|_| manifest.origin == Origin::Earlier)
        {
            ideas.extend(
                earlier.ideas.iter().rev().map(|idea| format!("- an earlier run: {}\n", shorten(idea, 200))),
            );
        } else if !manifest.idea().is_empty() {
            ideas.push(format!("- {}: {}\n", manifest.candidate_id, shorten(manifest.idea(), 200)));
        }
        let parent = manifest.parent_candidate_ids.first().filter(|parent| **parent < manifest.candidate_id);
        step = parent.and_then(|parent| view.candidate(&parent.to_string()).ok());
    }
    ideas.reverse();
    let ideas = if ideas.is_empty() {
        String::new()
    } else {
        format!("In the proposer's words:\n{}\n", ideas.concat())
    };
    let text = format!(
        "Apply metaharness candidate {id}\n\n{}\n\n{ideas}Metaharness-Run: {}\nMetaharness-Candidate: {id}\n",
        lines.join("\n"),
        one_line(&view.dir.id())
    );
    secrets().redact_text(&text).into_owned()
}
