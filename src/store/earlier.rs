//! `earlier.json`: all that a run has taken over with `--from`, so that it no longer needs the other run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CandidateId, Outcome};
use crate::workspace::TreeId;

/// What the runs before this one have left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Earlier {
    /// The run that `--from` named, and its winner.
    pub run: String,
    pub winner: CandidateId,
    /// The ideas that were kept on the way to that winner, the oldest first.
    pub ideas: Vec<String>,
    /// The folders of the runs before this one. They hold trials of held-out cases, so the sandbox hides them.
    pub folders: BTreeSet<PathBuf>,
    /// This run's baseline with the winner's edits. It is `None` if they change nothing, or no longer fit.
    pub tree: Option<TreeId>,
    /// How many winners the test cases of those runs have judged.
    pub test_looks: usize,
    /// Digests of the cases that have chosen winners, and of those that have judged them.
    pub searched: BTreeSet<String>,
    pub tested: BTreeSet<String>,
    /// The proposals, the oldest first.
    pub attempts: Vec<EarlierAttempt>,
}

impl Earlier {
    /// What the candidate with its `tree` is.
    pub fn summary(&self) -> String {
        let ideas: Vec<&str> = self.ideas.iter().map(|idea| idea.trim_end_matches('.')).collect();
        let ideas = if ideas.is_empty() { self.winner.to_string() } else { ideas.join("; ") };
        format!("the winner of {}: {ideas}", self.run)
    }
}

/// A proposal of an earlier run, as a proposer may see it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlierAttempt {
    pub run: String,
    pub candidate_id: CandidateId,
    pub outcome: Outcome,
    pub idea: String,
    pub reason: String,
    pub changed_files: Vec<String>,
    pub diff: String,
}
