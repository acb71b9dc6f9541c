//! Keeps an answer that was paid for until it has a trial, so that a resume does not pay for it again.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grading::grade;
use crate::budget::Halt;
use crate::grader::{CaseData, Grader};
use crate::input::sha256;
use crate::process::clip;
use crate::store::{read_optional_json, write_json};
use crate::task::harness::Used;
use crate::task::run::{LONGEST_TEXT, bounded};
use crate::task::{Scored, TaskRun};
use crate::workspace::remove_all;

/// A harness's answer, with all that its trial needs beside the grade.
#[derive(Serialize, Deserialize)]
pub(super) struct Ungraded {
    pub output: Value,
    /// The harness's own words for the proposer.
    pub feedback: String,
    pub used: Used,
    pub seconds: f64,
}

/// The folder for a batch's answers. It is beside the logs, since those are shown to proposers.
fn folder(run: &TaskRun) -> PathBuf {
    run.batch.logs.with_extension("ungraded")
}

fn file(run: &TaskRun, case: &CaseData) -> Result<PathBuf> {
    let trial = serde_json::to_vec(&(run.batch.tree, &run.task.hash, &case.id, run.batch.repeat))?;
    Ok(folder(run).join(format!("{}.json", sha256(trial.as_slice())?)))
}

/// Whether `grader` would grade the answers so far alike in a fresh checkout. A program of the user's may look at
/// files that the harness has left.
pub(super) fn can_be_graded_later(run: &TaskRun, grader: &dyn Grader) -> Result<bool> {
    if grader.inputs().is_empty() {
        return Ok(true);
    }
    let workspace = run.workspace()?;
    // A walk can fail because the harness is changing the files just then.
    let touched = workspace.touched_files().ok();
    // The harness may still be running, so the checkout must not pass for a clean one.
    workspace.path_to_edit();
    let is_cache = |path: &PathBuf| path.iter().any(|part| part == "__pycache__");
    Ok(touched.is_some_and(|touched| touched.iter().all(|(path, _)| is_cache(path))))
}

impl Ungraded {
    /// The answers that an earlier process left for these cases of `run`, by position.
    pub fn left_for(run: &TaskRun) -> Result<Vec<(usize, Self)>> {
        let mut left = Vec::new();
        if folder(run).exists() {
            for &(position, case) in &run.cases {
                // A power cut can leave half a file. That case is simply asked again.
                let kept = read_optional_json(&file(run, case)?).ok().flatten();
                left.extend(kept.map(|answer| (position, answer)));
            }
        }
        Ok(left)
    }

    /// Stores it. Its cost must have been booked.
    pub fn keep(&self, run: &TaskRun, case: &CaseData) -> Result<()> {
        write_json(&file(run, case)?, self, false)
    }

    /// Removes the stored answer of a case that now has a trial.
    pub fn forget(run: &TaskRun, case: &CaseData) -> Result<()> {
        remove_all(&file(run, case)?)
    }

    /// Makes its trial. Also returns whether the grade has cost anything.
    pub fn grade(
        self,
        run: &TaskRun,
        grader: &dyn Grader,
        position: usize,
        case: &CaseData,
    ) -> Result<(Scored, bool), Halt> {
        let mut scored = grade(run, grader, position, case, &self.output)?;
        let trial = &mut scored.trial;
        let was_paid = trial.metrics.get("cost_usd").is_some_and(|usd| *usd > 0.0);
        if !self.feedback.is_empty() {
            let both = format!("{}\nThe harness says: {}", trial.feedback, self.feedback);
            trial.feedback = clip(both.trim_start(), LONGEST_TEXT).into();
        }
        trial.output = bounded(&self.output);
        trial.seconds = self.seconds;
        scored.prepaid_usd += self.used.add_to(trial);
        Ok((scored, was_paid))
    }
}
