//! Where a job's trials run. The cache, the cap and every decision stay with the caller.

use anyhow::Result;

use super::tasks::{Sink, Work};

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
