//! The record of a verdict.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CandidateId;
use crate::config::Split;
use crate::input::plural;
use crate::strategy::VerdictStatus;

/// Whether the winner is really better, from trials that took no part in choosing it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub status: VerdictStatus,
    /// The tasks that the verdict was measured on. `search` stands for any tasks that chose the winner.
    pub on: Split,
    /// The same, but with `selection` told from `search`.
    #[serde(default)]
    pub split: Option<Split>,
    pub baseline: Option<f64>,
    pub best: Option<f64>,
    /// `best` minus `baseline`, so a negative value is good when minimizing.
    pub delta: Option<f64>,
    pub ci95: Option<[f64; 2]>,
    pub p_value: Option<f64>,
    pub best_candidate_id: CandidateId,
    pub cases: usize,
    /// How many groups the cases form, if any task has a `group`. A case that has none is a group of its own.
    #[serde(default)]
    pub groups: Option<usize>,
    pub repeats: u32,
    /// The trials of both sides. It is `None` in the verdicts of earlier versions.
    #[serde(default)]
    pub trials: Option<usize>,
    /// The most repeats that it had planned. A resume under another cap keeps to that.
    #[serde(default)]
    pub most_repeats: Option<u32>,
    /// Whether it stopped before its last stage.
    #[serde(default)]
    pub stopped_early: bool,
    /// With `reduce`, `status` is about this goal. The other figures are still the score's.
    #[serde(default)]
    pub goal: Option<GoalRecord>,
    /// The figures of each metric, and of each data set or suite.
    #[serde(default)]
    pub metrics: BTreeMap<String, Claim>,
    #[serde(default)]
    pub tasks: BTreeMap<String, Claim>,
    /// How many more cases or repeats would settle an inconclusive verdict.
    pub more_cases: Option<usize>,
    pub more_repeats: Option<u32>,
    /// How many new groups `more_cases` must form.
    #[serde(default)]
    pub more_groups: Option<usize>,
    /// The figures by the tasks' `source` tag, if there are several sources. They never change `status`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, SourceFigures>,
    #[serde(default)]
    pub mutations_only: Option<MutationsOnly>,
    /// How many different winners of this run have seen the test tasks.
    pub test_looks: usize,
    /// Whether the tasks' solutions are in a repository that proposers could read.
    #[serde(default)]
    pub solutions_readable: bool,
    /// Why there are no figures, if there are none.
    pub note: Option<String>,
    /// Why its figures support no claim, if its trials did not look like a measurement.
    #[serde(default)]
    pub voided: Option<String>,
    /// What else was odd about its trials.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The trials of each side that did not end with an answer.
    #[serde(default)]
    pub baseline_broken: BrokenTrials,
    #[serde(default)]
    pub best_broken: BrokenTrials,
}

/// The goal of less of a metric, with a score that is worse by at most a margin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalRecord {
    pub metric: String,
    pub margin: f64,
    /// Whether the score is within the margin. It is `None` if neither was shown.
    pub within_margin: Option<bool>,
}

/// A verdict's figures on one metric or one data set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub baseline: f64,
    pub best: f64,
    pub delta: f64,
    pub ci95: Option<[f64; 2]>,
    pub p_value: Option<f64>,
    pub status: VerdictStatus,
    pub cases: usize,
    /// Why it is inconclusive although its interval leaves out zero.
    pub note: Option<String>,
}

/// A verdict's figures on the tasks of one source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SourceFigures {
    pub baseline: f64,
    pub best: f64,
    pub delta: f64,
    pub ci95: Option<[f64; 2]>,
    pub p_value: Option<f64>,
    pub cases: usize,
}

/// What part of a verdict comes wholly from injected faults.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MutationsOnly {
    Tasks,
    Gain,
}

/// How many trials did not end with an answer, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BrokenTrials {
    pub errors: usize,
    pub timeouts: usize,
}

impl BrokenTrials {
    /// Such as "2 errors and 1 timeout", if there are any.
    pub fn in_words(self) -> Option<String> {
        let counted = |(count, noun): (usize, &str)| (count > 0).then(|| plural(count, noun));
        let parts = [(self.errors, "error"), (self.timeouts, "timeout")].into_iter().filter_map(counted);
        parts.reduce(|errors, timeouts| format!("{errors} and {timeouts}"))
    }
}

impl Verdict {
    /// From this many `test_looks` on, the user is told to replace the test tasks.
    pub const WORN_OUT_LOOKS: usize = 5;

    /// An inconclusive verdict on `best`, whose figures the caller fills in.
    pub fn without_figures(split: Split, best: CandidateId, cases: usize) -> Self {
        Self {
            status: VerdictStatus::Inconclusive,
            on: if split == Split::Test { Split::Test } else { Split::Search },
            split: Some(split),
            baseline: None,
            best: None,
            delta: None,
            ci95: None,
            p_value: None,
            best_candidate_id: best,
            cases,
            groups: None,
            repeats: 0,
            trials: None,
            most_repeats: None,
            stopped_early: false,
            goal: None,
            metrics: BTreeMap::new(),
            tasks: BTreeMap::new(),
            more_cases: None,
            more_repeats: None,
            more_groups: None,
            sources: BTreeMap::new(),
            mutations_only: None,
            test_looks: 0,
            solutions_readable: false,
            note: None,
            voided: None,
            warnings: Vec::new(),
            baseline_broken: BrokenTrials::default(),
            best_broken: BrokenTrials::default(),
        }
    }
}
