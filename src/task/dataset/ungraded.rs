//! Keeps an answer that was paid for until it has a trial, so that a resume does not pay for it again.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grading::grade;
use crate::budget::Halt;
use crate::env::Use;
use crate::grader::{CaseData, Grader};
use crate::input::sha256;
use crate::process::clip;
use crate::store::{read_optional_json, write_json};
use crate::task::harness::Used;
use crate::task::run::{LONGEST_TEXT, bounded};
use crate::task::{Scored, TaskRun};
use crate::workspace::remove_all;

/// How far the clock that stamps files may lag, in seconds.
const CLOCK_TICK: f64 = 0.01;

/// A harness's answer, with all that its trial needs beside the grade.
#[derive(Serialize, Deserialize)]
pub(super) struct Ungraded {
    pub output: Value,
    /// The harness's own words for the proposer.
    pub feedback: String,
    pub used: Used,
    pub seconds: f64,
}

/// Where the answers of one task's harness are kept.
pub(super) struct AnswerStore<'a, 'b> {
    run: &'a TaskRun<'a, 'b>,
    grader: &'a dyn Grader,
    /// It is not among the logs, since those are shown to proposers.
    folder: PathBuf,
    /// When the harness was started, in seconds since 1970.
    started: f64,
}

impl<'a, 'b> AnswerStore<'a, 'b> {
    /// Open it before the harness starts.
    pub fn open(run: &'a TaskRun<'a, 'b>, grader: &'a dyn Grader) -> Self {
        let started = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        Self { run, grader, folder: run.batch.logs.with_extension("ungraded"), started }
    }

    /// Whether the project's files that the harness runs have been left alone since `time`.
    fn is_untouched_since(&self, time: f64) -> bool {
        let is_older =
            |stat: Metadata| stat.ctime() as f64 + stat.ctime_nsec() as f64 / 1e9 < time - CLOCK_TICK;
        self.run.task.files_for(&[Use::Scorer, Use::Declared]).all(|file| file.metadata().is_ok_and(is_older))
    }

    fn file(&self, case: &CaseData) -> Result<PathBuf> {
        let TaskRun { batch, task, .. } = self.run;
        let trial = serde_json::to_vec(&(batch.tree, &task.hash, &case.id, batch.repeat))?;
        Ok(self.folder.join(format!("{}.json", sha256(trial.as_slice())?)))
    }

    /// Whether the answers so far would be graded alike in a fresh checkout. A program of the user's may look at
    /// files that the harness has left.
    fn can_be_graded_later(&self) -> Result<bool> {
        if self.grader.inputs().is_empty() {
            return Ok(true);
        }
        let workspace = self.run.workspace()?;
        // A walk can fail because the harness is changing the files just then.
        let touched = workspace.touched_files().ok();
        // The harness may still be running, so the checkout must not pass for a clean one.
        workspace.path_to_edit();
        let is_cache = |path: &PathBuf| path.iter().any(|part| part == "__pycache__");
        Ok(touched.is_some_and(|touched| touched.iter().all(|(path, _)| is_cache(path))))
    }

    /// Stores those of `answers` that were paid for, if the grader is slow. Their costs must have been booked.
    pub fn keep<'c>(&self, answers: impl Iterator<Item = (&'c CaseData, &'c Ungraded)>) -> Result<()> {
        let mut paid = answers.filter(|(_, answer)| answer.used.was_paid()).peekable();
        if self.grader.is_slow() && paid.peek().is_some() && self.can_be_graded_later()? {
            paid.try_for_each(|(case, answer)| {
                write_json(&self.file(case)?, &(self.started, answer), false)
            })?;
        }
        Ok(())
    }

    /// Whether it may hold anything. Most runs never store an answer.
    fn is_in_use(&self) -> bool {
        self.grader.is_slow() && self.folder.exists()
    }

    /// The answer that an earlier process left for this case. A power cut can leave half a file, which counts as none.
    pub fn find(&self, case: &CaseData) -> Option<Ungraded> {
        let (started, answer) =
            self.is_in_use().then(|| read_optional_json(&self.file(case).ok()?).ok()?)??;
        // It may have come from an edit that has since been put back.
        self.is_untouched_since(started).then_some(answer)
    }

    /// Removes the answer of a case if its trial was `saved`, which it is even when that reaches the cap.
    pub fn release(&self, case: &CaseData, saved: Result<(), Halt>) -> Result<(), Halt> {
        if matches!(saved, Ok(()) | Err(Halt::OutOfMoney)) && self.is_in_use() {
            remove_all(&self.file(case)?)?;
        }
        saved
    }
}

impl Ungraded {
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
