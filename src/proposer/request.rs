//! What the loop asks a proposer for.

use crate::store::CandidateId;
use crate::workspace::TreeId;

/// A candidate to make.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: CandidateId,
    /// Diffs and the write scope are checked against the first parent.
    pub parents: Vec<CandidateId>,
    /// For a merge: the merged tree, with markers in the files of `conflicts`. With a single parent, it is the winner
    /// of the run that `--from` named.
    pub merged: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// Which of the run's proposer calls this is, from 1.
    pub number: usize,
    pub batch_size: usize,
    pub batch_position: usize,
    /// The position of its proposer among the run's.
    pub proposer: usize,
    /// The most trials that its proposer may run with `metaharness try`, and under a cap the most that they may cost.
    pub try_trials: usize,
    pub try_usd: Option<f64>,
}

impl Request {
    /// Whether its tree is known already, so that it needs no proposer.
    pub fn is_free(&self) -> bool {
        self.merged.is_some() && self.conflicts.is_empty()
    }
}
