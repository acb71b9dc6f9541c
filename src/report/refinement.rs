//! The rounds of `refine`: each version of the document, and how it was judged.

use anyhow::Result;
use serde::Serialize;

use super::rubric::RubricSummary;
use super::words::plural;
use super::{RunView, shorten};
use crate::store::{CandidateId, Manifest, Outcome, Stage};

/// One version of the document.
#[derive(Serialize)]
pub struct Round<'a> {
    pub round: u32,
    candidate_id: CandidateId,
    pub score: Option<f64>,
    pub passed: bool,
    issue_count: Option<u64>,
    rubric: Option<RubricSummary<'a>>,
    /// The marks and issues, or why there is no score.
    pub feedback: String,
}

impl<'a> Round<'a> {
    /// `threshold` is the score that passes.
    pub fn of(view: &RunView, manifest: &'a Manifest, threshold: f64) -> Result<Self> {
        let mut trial = None;
        // A version that equals an earlier one was not graded again, so the earlier one's trial is used.
        let first = view.manifests.iter().find(|other| other.tree == manifest.tree).unwrap_or(manifest);
        if manifest.outcome == Outcome::Baseline
            || (manifest.proposal_applied && manifest.outcome != Outcome::NoChange)
        {
            view.trials(first.candidate_id, Stage::Search, |read| trial = Some(read))?;
        }
        Ok(Self {
            round: manifest.round + 1,
            candidate_id: manifest.candidate_id,
            score: trial.as_ref().and_then(|trial| trial.score),
            passed: manifest.objective.is_some_and(|objective| objective >= threshold),
            issue_count: trial
                .as_ref()
                .and_then(|trial| trial.metrics.get("issues"))
                .map(|count| *count as u64),
            rubric: RubricSummary::of(manifest),
            feedback: trial.map_or_else(|| manifest.outcome_summary.clone(), |trial| trial.feedback),
        })
    }

    /// `PASS` or `FAIL`.
    pub fn result(&self) -> &'static str {
        if self.passed { "PASS" } else { "FAIL" }
    }

    /// The score as text. It is rounded down, so that a score under the threshold never looks as if it met it.
    fn mark(&self) -> String {
        self.score.map_or("no score".into(), |score| format!("{:.2}", (score * 100.0 + 1e-6).floor() / 100.0))
    }

    fn description(&self) -> String {
        let (Some(rubric), Some(issues)) = (&self.rubric, self.issue_count) else {
            return format!("{} ({})", self.mark(), shorten(&self.feedback, 200));
        };
        format!(
            "{}, {}, weakest dimension {}{}",
            self.mark(),
            plural(issues as usize, "issue"),
            rubric.weakest_dimension,
            if rubric.checks_passed < 1.0 { ", fails a model-free check" } else { "" }
        )
    }
}

/// A line for each round, then the result.
pub fn rounds_text(rounds: &[Round], best: &Round, threshold: f64) -> String {
    let mut text: String =
        rounds.iter().map(|round| format!("round {}: {}\n", round.round, round.description())).collect();
    let fails_check = best.rubric.as_ref().is_some_and(|rubric| rubric.checks_passed < 1.0);
    let check_note = if fails_check { ", and it fails a model-free check" } else { "" };
    text += &format!(
        "{}: the best is round {}, at {}; the threshold is {}{check_note}.\n",
        best.result(),
        best.round,
        best.mark(),
        threshold
    );
    if !best.passed {
        text.extend(best.feedback.lines().map(|line| format!("  {line}\n")));
    }
    text
}
