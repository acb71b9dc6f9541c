//! The run folder's other records. A change to any of them must keep older folders readable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CandidateId, Metrics, Origin};
use crate::config::{Direction, RunOptions, Split};
use crate::strategy::{Noise, VerdictStatus};
use crate::workspace::{IgnoreFile, TreeId};

/// The format of the run folders that this version writes.
pub const FORMAT_VERSION: u32 = 1;

/// The current time, in the form that records use.
pub fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, false)
}

/// `run_config.json`: what a run was started with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunConfig {
    pub format_version: u32,
    pub metaharness_version: String,
    pub objective: String,
    pub constraints: Vec<String>,
    pub budget: u32,
    pub proposer: String,
    pub baseline: PathBuf,
    pub allowed_write_paths: Vec<String>,
    pub write_scope_mode: Value,
    pub write_scope_entries: Value,
    pub leakage_gate: bool,
    pub leakage_tokens: Vec<String>,
    pub trace_evidence_path: Option<PathBuf>,
    pub search_mode: Value,
    pub proposal_batch_size: usize,
    pub selection_policy: Value,
    pub started_at: String,

    pub benchmark_name: String,
    pub project_dir: PathBuf,
    pub seed: u64,
    pub direction: Direction,
    pub model: Option<String>,
    pub use_oss: Option<bool>,
    pub local_provider: Option<String>,
    pub proposal_timeout_seconds: Option<f64>,
    /// `on`, `off`, or `unavailable: ` and the reason.
    pub sandbox: String,
    pub baseline_tree: Option<TreeId>,
    /// The whole config, with defaults and flags applied.
    pub config: Value,
    /// The mode and the flags.
    pub overrides: RunOptions,
    /// SHA-256 of every file on which a score depends, by its path in the project.
    pub file_hashes: BTreeMap<String, String>,
    /// The baseline's files whose trials get a secret back that the snapshot lacks, each with its variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub redactions: BTreeMap<PathBuf, std::collections::BTreeSet<String>>,
    pub ignore_files: Vec<IgnoreFile>,
    /// The solver and the commits of each `agent` task.
    pub agent_tasks: BTreeMap<String, String>,
    /// SHA-256 of the user's own instruction files that the solvers loaded at the start. Older runs lack it.
    pub personal_instructions: Option<BTreeMap<PathBuf, String>>,
    /// What the proposer is told of the files that the solvers do not load.
    pub solver_notes: Vec<String>,
    /// Whether any task has a `group`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_groups: bool,
    /// The baseline's files that are in every snapshot, but in no proposer's workspace.
    #[serde(skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    pub withheld: std::collections::BTreeSet<PathBuf>,
}

impl RunConfig {
    /// Whether the Python metaharness wrote it, which gives its formats no version.
    pub fn is_from_python(&self) -> bool {
        self.format_version == 0
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    #[default]
    Running,
    Finished,
    Interrupted,
    Failed,
}

/// Why the search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    Budget,
    MaxUsd,
    MaxTime,
    Target,
    Patience,
    /// Five proposals in a row changed nothing.
    NoChanges,
    /// Five proposals left the write scope, and none between them could be scored.
    ScopeViolations,
    ProposerFailing,
    BrokenBaseline,
    Tampering,
    Interrupted,
    Error,
}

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
        let counted = |(count, noun): (usize, &str)| match count {
            0 => None,
            1 => Some(format!("1 {noun}")),
            _ => Some(format!("{count} {noun}s")),
        };
        let parts = [(self.errors, "error"), (self.timeouts, "timeout")].into_iter().filter_map(counted);
        parts.reduce(|errors, timeouts| format!("{errors} and {timeouts}"))
    }
}

/// Something in a run's trials that casts doubt on its scores or costs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunWarning {
    pub kind: WarningKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    /// Errors or timeouts in a streak, on one side only, or on every case.
    Errors,
    IdenticalOutputs,
    NoCost,
    /// Anything that running work warned of.
    #[serde(other)]
    Other,
}

impl Verdict {
    /// The `note` of a verdict that the dollar cap cut short.
    pub const CAPPED: &str = "--max-usd was reached first; resume with a higher cap";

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

/// `indexes/leaderboard.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Leaderboard {
    pub best_candidate_id: Option<CandidateId>,
    pub best_objective: Option<f64>,
    pub candidates: Vec<CandidateId>,
    pub frontier_candidate_ids: Vec<CandidateId>,
    pub completed_at: Option<String>,
    pub status: RunStatus,
    pub stop_reason: Option<StopReason>,
    /// The error, for a failed run.
    pub error: Option<String>,
    /// The sum of the known costs, or `None` if no step's cost is known.
    pub spent_usd: Option<f64>,
    /// Steps whose cost is unknown, and so missing from `spent_usd`.
    pub unpriced_steps: u64,
    pub noise: Option<Noise>,
    pub verdict: Option<Verdict>,
    pub warnings: Vec<RunWarning>,
}

/// How a proposer ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProposalStatus {
    #[default]
    Done,
    Failed,
    Timeout,
}

/// `proposal/result.json`. Once it is written, the proposal is never paid for again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProposalRecord {
    pub applied: bool,
    pub summary: String,
    pub final_text: String,
    pub changed_files: Vec<String>,
    /// A copy of `events.json`, unless that is large.
    pub events: Vec<Value>,
    /// Relative to this file.
    pub raw_stdout_path: Option<String>,
    pub raw_stderr_path: Option<String>,
    pub token_usage: BTreeMap<String, u64>,
    pub cost_usd: Option<f64>,
    pub files_read: Map<String, Value>,
    pub files_written: Map<String, Value>,
    pub tool_call_count: u32,
    pub metadata: Map<String, Value>,

    pub status: ProposalStatus,
    /// Why it failed.
    pub error: Option<String>,
    pub origin: Origin,
    pub parent_candidate_ids: Vec<CandidateId>,
    pub tree: Option<TreeId>,
    pub warnings: Vec<String>,
    pub seconds: f64,
}

/// `validation/result.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Validation {
    pub ok: bool,
    pub summary: String,
    pub metrics: Metrics,
    pub metadata: Map<String, Value>,
}
