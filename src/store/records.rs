//! The run folder's other records. A change to any of them must keep older folders readable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CandidateId, Metrics, Origin, Verdict};
use crate::config::{Direction, RunOptions};
use crate::strategy::{Noise, Rules};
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
    /// For `verify`, the snapshot of what the baseline is compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_tree: Option<TreeId>,
    /// A run that does not name its rules was begun under the first.
    #[serde(default = "first_rules")]
    pub rules: Rules,
    /// A digest of all that the baseline's trials depend on, beside their tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<String>,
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

fn first_rules() -> Rules {
    Rules::First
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
    MaxTrials,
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
    /// As in the manifest.
    pub proposer: Option<String>,
    pub try_trials: usize,
    pub try_usd: Option<f64>,
}

/// A line of `proposal/tries.jsonl`: what one use of `metaharness try` took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TryRecord {
    pub trials: usize,
    pub usd: f64,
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
