//! `manifest.json`: all that a ledger says of a candidate. Writing it commits the candidate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CandidateId, Metrics};
use crate::workspace::TreeId;

/// What became of a candidate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Baseline,
    Keep,
    #[default]
    Discard,
    Crash,
    Timeout,
    NoChange,
    ScopeViolation,
    ClassViolation,
    LeakageViolation,
    /// The candidate was scored in a round that did not end. Only runs of the Python metaharness have this.
    Unknown,
}

impl Outcome {
    /// Every outcome but the baseline's, in the order of reports.
    pub const OF_PROPOSALS: [Self; 8] = [
        Self::Keep,
        Self::Discard,
        Self::Crash,
        Self::Timeout,
        Self::NoChange,
        Self::ScopeViolation,
        Self::ClassViolation,
        Self::LeakageViolation,
    ];

    /// The name in files and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Keep => "keep",
            Self::Discard => "discard",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::NoChange => "no-change",
            Self::ScopeViolation => "scope-violation",
            Self::ClassViolation => "class-violation",
            Self::LeakageViolation => "leakage-violation",
            Self::Unknown => "unknown",
        }
    }
}

/// Where a candidate's files came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Baseline,
    #[default]
    Proposer,
    /// A clean merge of two parents, which cost no proposer call.
    Merge,
    /// The winner of the run that `--from` named.
    Earlier,
}

/// A candidate's record. The keys are described in `docs/run-folder.md`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub candidate_id: CandidateId,
    pub parent_candidate_ids: Vec<CandidateId>,
    /// The score that decides: on the selection tasks if there are some, else on the search tasks.
    pub objective: Option<f64>,
    pub search_objective: Option<f64>,
    pub test_objective: Option<f64>,
    pub search_metrics: Metrics,
    pub test_metrics: Metrics,
    pub valid: bool,
    pub test_valid: Option<bool>,
    pub proposal_applied: bool,
    pub outcome: Outcome,
    /// The reason for the outcome, in words and figures.
    pub outcome_summary: String,
    pub scope_violation_paths: Vec<String>,
    pub class_violation_classes: Vec<String>,
    pub leakage_violation_tokens: Vec<String>,
    pub frontier_rank: Option<usize>,
    pub change_manifest_valid: bool,
    pub change_manifest_change_count: usize,
    pub change_manifest_components: Vec<String>,
    pub change_attribution_summary: String,
    pub change_attribution_verdict_counts: BTreeMap<String, usize>,
    /// Where `workspace/` was written. Readers ignore it and look in the run folder, since that may have moved.
    pub workspace_dir: Option<String>,
    pub updated_at: String,

    /// When the outcome was decided. Unlike `updated_at`, it never changes.
    pub decided_at: String,
    pub origin: Origin,
    pub round: u32,
    /// How many candidates the round has. It is finished when all have a manifest.
    pub round_size: usize,
    pub tree: Option<TreeId>,
    pub commit: Option<String>,
    /// The metrics that go with `objective`.
    pub metrics: Metrics,
    /// Whether every case was run.
    pub complete: bool,
    pub standard_error: Option<f64>,
    pub trial_count: usize,
    /// The candidate that it had to beat, and the paired difference from it.
    pub compared_with: Option<CandidateId>,
    pub delta: Option<f64>,
    pub changed_files: Vec<String>,
    pub hypothesis: String,
    pub predicted_fixes: Vec<String>,
    /// Search cases that the parent failed and this passed, and the reverse: the first hundred of each.
    pub fixed: Vec<String>,
    pub broken: Vec<String>,
    pub fixed_count: usize,
    pub broken_count: usize,
    pub proposal_summary: String,
    pub validation_summary: String,
    pub evaluation_summary: String,
    pub token_input: Option<u64>,
    pub token_output: Option<u64>,
    /// The proposal's cost; `None` when unknown.
    pub cost_usd: Option<f64>,
    /// The backend that made it. Older runs do not say.
    pub proposer: Option<String>,
    /// The trials that its proposer ran with `metaharness try`, and their cost if that is known and above 0.
    pub try_trials: usize,
    pub try_usd: Option<f64>,
    pub tool_call_count: u32,
    pub warnings: Vec<String>,
}

impl Manifest {
    /// Whether it was the best of its run at some time.
    pub fn was_best(&self) -> bool {
        matches!(self.outcome, Outcome::Baseline | Outcome::Keep)
    }

    /// Whether trials were started for it, even if none finished. When several candidates have the same tree, its
    /// trials are stored with the first one for which this is true.
    pub fn was_evaluated(&self) -> bool {
        self.trial_count > 0 || self.compared_with.is_some()
    }

    /// The metrics that go with its score. Manifests from earlier versions have only the search's metrics.
    pub fn deciding_metrics(&self) -> &Metrics {
        if self.metrics.is_empty() { &self.search_metrics } else { &self.metrics }
    }

    /// What its proposal cost, with the trials that its proposer tried.
    pub fn proposing_usd(&self) -> Option<f64> {
        Some(self.cost_usd? + self.try_usd.unwrap_or(0.0))
    }

    /// What was tried, in the proposer's words.
    pub fn idea(&self) -> &str {
        if self.hypothesis.is_empty() { &self.proposal_summary } else { &self.hypothesis }
    }
}
