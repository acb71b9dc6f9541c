//! Where a job's trials run. The cache, the cap and every decision stay with the caller.

use anyhow::Result;

use super::tasks::{Sink, Work};
use crate::store::CandidateId;

/// Every try of a job lost its worker. The candidate may be the cause, as when it uses up a node's memory.
#[derive(Debug, thiserror::Error)]
#[error(
    "{task} lost {tries} workers in a row with {candidate}, and has no score.\nIf it uses up a node's memory, resume with more --ray-cpus, so that fewer trials share a node, or with --executor local."
)]
pub struct WorkersLost {
    pub candidate: CandidateId,
    /// In words.
    pub task: String,
    pub tries: u32,
}

/// Runs jobs. It is called from up to `width` threads at once.
pub trait Executor: Sync {
    /// How many jobs should be under way at once.
    fn width(&self) -> usize;

    /// Whether the user chose that number, and with it how many steps may be in flight when the cap is reached.
    fn is_width_chosen(&self) -> bool {
        true
    }

    /// Runs the job, giving `sink` each of its trials once.
    fn run(&self, work: &Work, sink: &mut Sink) -> Result<()>;
}

/// This machine, with this many jobs at once.
pub struct Local(pub usize);

impl Executor for Local {
    fn width(&self) -> usize {
        self.0
    }

    fn run(&self, work: &Work, sink: &mut Sink) -> Result<()> {
        work.run(sink)
    }
}
