//! What the loop asks a proposer for.

use crate::store::CandidateId;
use crate::workspace::TreeId;

/// A candidate to make.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: CandidateId,
    /// Diffs and the write scope are checked against the first parent.
    pub parents: Vec<CandidateId>,
    /// For a merge: the merged tree, with markers in the files of `conflicts`.
    pub merged: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// Which of the run's proposer calls this is, from 1.
    pub number: usize,
    pub batch_size: usize,
    pub batch_position: usize,
}

impl Request {
    /// Whether it is a merge without conflicts, which needs no proposer.
    pub fn is_free(&self) -> bool {
        self.merged.is_some() && self.conflicts.is_empty()
    }
}
