//! `pruning.json`: what each part of the file does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::StopReason;
use crate::strategy::{PartEffect, VerdictStatus, tidy};

#[derive(Serialize, Deserialize)]
pub struct PruningResult {
    pub file: String,
    /// `section` or `rule`.
    pub by: String,
    /// The trials of the subsets, and how many different ones there were.
    pub trials: usize,
    pub subsets: usize,
    /// The trials that the subsets get without a cap, and what ended them.
    pub usual_trials: usize,
    pub stop_reason: StopReason,
    pub bytes_before: usize,
    pub bytes_after: usize,
    pub sections: Vec<PrunedPart>,
}

#[derive(Serialize, Deserialize)]
pub struct PrunedPart {
    /// Counted from 1, as `line` is.
    pub number: usize,
    pub title: String,
    pub line: usize,
    pub bytes: usize,
    pub status: PartStatus,
    /// Whether the shorter file has it.
    pub kept: bool,
    /// It is `None` for a pinned part, which every subset has.
    pub score: Option<Change>,
    /// Per trial, of the costs that the trials report.
    pub costs: BTreeMap<String, Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartStatus {
    Helps,
    Hurts,
    NoEffectShown,
    Pinned,
}

/// A figure with the part, less the same without it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Change {
    pub delta: f64,
    pub ci95: [f64; 2],
    pub p_value: f64,
}

impl From<PartEffect> for Change {
    fn from(effect: PartEffect) -> Self {
        Self { delta: tidy(effect.delta), ci95: effect.ci95.map(tidy), p_value: effect.p_value }
    }
}

impl PartStatus {
    /// The status of a part with this effect on the score, whose gains have this `sign`.
    pub(super) fn of(effect: &PartEffect, sign: f64) -> Self {
        match effect.status {
            VerdictStatus::Inconclusive | VerdictStatus::Unchanged => Self::NoEffectShown,
            _ if effect.delta * sign > 0.0 => Self::Helps,
            _ => Self::Hurts,
        }
    }
}
