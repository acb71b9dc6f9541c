//! The trial, the one unit of measurement: a line of `trials.jsonl`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Direction, Split, case_name};
use crate::process::clip;
use crate::workspace::TreeId;

/// Finite numbers by name.
pub type Metrics = BTreeMap<String, f64>;

/// The numbers in a JSON object. `true` and `false` count as 1 and 0, and the rest is passed over.
pub fn metrics_of(object: &Value) -> Metrics {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let fields = object.as_object().into_iter().flatten().take(200);
    fields.filter_map(|(name, value)| Some((clip(name, 200).into_owned(), number(value)?))).collect()
}

/// Why trials were run. Each stage has its own files, so that only the search's reach a proposer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Search,
    Selection,
    Test,
    /// Fresh trials for the verdict of a project that has no test tasks.
    Verdict,
    /// A second look at the verdict's tasks, to check its claim. These trials enter no score.
    Recheck,
    /// Runs of the baseline that list a task's cases, or show how long it takes to start. They enter no score.
    Probe(Split),
}

impl Stage {
    /// The stages that measure candidates.
    pub const ALL: [Self; 5] = [Self::Search, Self::Selection, Self::Test, Self::Verdict, Self::Recheck];

    /// The stage that a split is named for.
    pub fn of(split: Split) -> Self {
        match split {
            Split::Search => Self::Search,
            Split::Selection => Self::Selection,
            Split::Test => Self::Test,
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Selection => "selection",
            Self::Test => "test",
            Self::Verdict => "verdict",
            Self::Recheck => "recheck",
            Self::Probe(_) => "probe",
        }
    }

    /// What its files' names start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Search => "",
            Self::Selection => "selection_",
            Self::Test => "test_",
            Self::Verdict => "verdict_",
            Self::Recheck => "recheck_",
            Self::Probe(_) => "probe_",
        }
    }
}

/// How a trial ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrialStatus {
    Passed,
    Failed,
    Timeout,
    /// The harness crashed or gave no answer, or there is no number.
    #[default]
    Error,
}

/// How a command's result was read, so that a candidate's can be compared with the baseline's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// How many scores a `metric` task printed, of which the last counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score_lines: Option<usize>,
    /// How a stage of a pipeline failed, although the command succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_stage: Option<String>,
    /// Whether the score is the one that the task states for an overrun.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_timeout_score: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<SuiteRun>,
    /// What a `prepare_command` has left, as a tree in the run's store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<TreeId>,
    /// Whether `check` or `ablate` has run it, and this run only copied it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reused: bool,
}

/// The run of a suite's command that gave a trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SuiteRun {
    pub seconds: f64,
    /// How many cases it was asked for, and how many it ran.
    pub asked: usize,
    pub cases: usize,
}

impl Reading {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One tree on one case at one repeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub task: String,
    pub case: Option<String>,
    pub repeat: u32,
    pub status: TrialStatus,
    /// `None` when there is no number, which is never the same as 0.
    pub score: Option<f64>,
    pub input: Value,
    pub expected: Value,
    pub output: Value,
    pub feedback: String,
    pub metrics: Metrics,
    /// The skills that a solver has loaded, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skills: Option<BTreeSet<String>>,
    /// The files that it has left, and its trace, by their paths from the folder of `trials.jsonl`. Until the trial is
    /// saved, they are paths from the logs folder.
    #[serde(default)]
    pub artifacts: Vec<String>,
    /// The files that were not kept, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts_left_out: Vec<String>,
    pub seconds: f64,
    /// The round in which it was run and paid for. A resume needs this to replay an unfinished round with only the
    /// trials of earlier rounds.
    pub round: u32,
    /// The hash of the task's content.
    pub task_hash: String,
    /// The exit status of a `command` task that exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returncode: Option<i32>,
    /// Whether later tasks in a shared checkout saw files that this one left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changed_checkout: bool,
    /// The address of the cluster's node that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    #[serde(default, skip_serializing_if = "Reading::is_empty")]
    pub reading: Reading,
}

impl Trial {
    /// `task`, or `task/case`.
    pub fn name(&self) -> String {
        case_name(&self.task, self.case.as_deref())
    }

    /// The score that counts. When lower is better, a crash or a timeout has none, because its 0 would look like an
    /// excellent result.
    pub fn counted_score(&self, direction: Direction) -> Option<f64> {
        self.score.filter(|_| !(self.broke_off() && direction == Direction::Minimize))
    }

    /// Whether it crashed, or timed out in a task that states no score for that.
    pub fn broke_off(&self) -> bool {
        matches!(self.status, TrialStatus::Error | TrialStatus::Timeout) && !self.reading.is_timeout_score
    }

    /// The metric `tokens`, or else the sum of its parts.
    pub fn tokens(&self) -> Option<f64> {
        let metric = |name| self.metrics.get(name).copied();
        metric("tokens")
            .or_else(|| ["input_tokens", "output_tokens"].into_iter().filter_map(metric).reduce(|a, b| a + b))
    }
}
