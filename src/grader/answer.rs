//! What a grader is given, and what it gives back.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::budget::Halt;
use crate::config::{Direction, Split};
use crate::env::{Notice, RunContext, Variables, Workspace};
use crate::input::{Notation, as_text};
use crate::store::{Metrics, TrialStatus};

/// What one case holds. A task that is a single case has no id, and nothing else either.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaseData {
    pub id: Option<String>,
    pub input: Value,
    pub expected: Value,
    /// How its table writes numbers.
    #[serde(default)]
    pub notation: Notation,
}

/// A harness's answer to one case, and the means to grade it.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    pub case: &'a CaseData,
    pub output: &'a Value,
    pub context: &'a RunContext<'a>,
    /// The workspace in which the harness ran. A grader that is not slow is tried without one.
    pub workspace: Option<&'a Workspace<'a>>,
    pub split: Split,
    /// The id of the task, to which model calls are booked.
    pub task: &'a str,
    /// The task's time limit for one case.
    pub timeout: Duration,
    /// The variables that the task's programs are promised.
    pub trial_variables: &'a dyn Fn() -> Variables,
    /// The variables by which a cluster assigns GPUs.
    pub devices: &'a Variables,
    /// Adds lines to the trial's trace.
    pub trace: &'a dyn Fn(&str) -> Result<()>,
    /// The files of the project that the grader's program is made of.
    pub grader_files: &'a dyn Fn() -> Vec<PathBuf>,
    /// Books dollars that the grader has spent without a grade to show for them. `None` is an unknown amount.
    pub book_loss: &'a dyn Fn(Option<f64>) -> Result<(), Halt>,
}

impl Answer<'_> {
    pub fn workspace(&self) -> Result<&Workspace<'_>> {
        self.workspace.context("a grader that runs a program must say that it is slow")
    }

    pub fn text(&self) -> Cow<'_, str> {
        as_text(self.output)
    }

    pub fn expected_text(&self) -> Cow<'_, str> {
        as_text(&self.case.expected)
    }

    /// Whether the score is a loss, which has no pass mark.
    pub fn is_loss(&self) -> bool {
        self.context.project.config.direction == Direction::Minimize
    }

    /// Warns of the task. `what` completes the sentence "the task …", and is the same for all its cases.
    pub fn warn(&self, what: &str) {
        self.context.notify(Notice::Warning(format!("the task `{}` {what}", self.task)));
    }
}

/// A score, with its reason.
#[derive(Debug)]
pub struct Grade {
    pub status: TrialStatus,
    pub score: f64,
    pub feedback: String,
}

/// Why an answer has no score. It is never the same as a wrong answer.
#[derive(Debug, thiserror::Error)]
pub enum NoGrade {
    /// The grader's program crashed, ran out of time or printed no score.
    #[error("the grader gave no score; it {0}")]
    ProgramFailed(String),
    /// The grading model's replies lacked a part of the score.
    #[error("the judge gave no mark for {missing}; it last said: {last_reply}")]
    JudgeFailed { missing: String, last_reply: String },
}

/// What grading one answer came to.
#[derive(Debug)]
pub struct Grading {
    pub result: Result<Grade, NoGrade>,
    pub metrics: Metrics,
    /// The part of the metric `cost_usd` that the gateway has already booked.
    pub prepaid_usd: f64,
}

impl From<Result<Grade, NoGrade>> for Grading {
    fn from(result: Result<Grade, NoGrade>) -> Self {
        Self { result, metrics: Metrics::new(), prepaid_usd: 0.0 }
    }
}

impl Grade {
    /// A score of 1 or 0.
    pub fn pass_or_fail(passed: bool, feedback: impl Into<String>) -> Self {
        let status = if passed { TrialStatus::Passed } else { TrialStatus::Failed };
        Self { status, score: passed.into(), feedback: feedback.into() }
    }
}

impl Grading {
    /// A score of 1 or 0, with nothing to add.
    pub fn pass_or_fail(passed: bool) -> Self {
        Ok(Grade::pass_or_fail(passed, "")).into()
    }

    pub fn has_passed(&self) -> bool {
        self.result.as_ref().is_ok_and(|grade| grade.status == TrialStatus::Passed)
    }
}
