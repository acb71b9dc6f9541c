//! The `local` executor: trials run on this machine, `jobs` at a time.

use std::path::Path;

use anyhow::Result;

use super::kind::ExecutorKind;
use super::{BatchError, Executor, Workers, Workload};
use crate::env::RunContext;
use crate::task::{TrialBatch, TrialSink};

pub(super) const KIND: ExecutorKind =
    ExecutorKind { name: "local", schema: None, configure: |_| Ok(Box::new(Local)) };

struct Local;

impl Executor for Local {
    fn runs_here(&self) -> bool {
        true
    }

    fn start<'a>(
        &'a self,
        _: Workload<'a>,
        context: &'a RunContext<'a>,
        _: &Path,
    ) -> Result<Box<dyn Workers + 'a>> {
        Ok(Box::new(Threads { context }))
    }
}

struct Threads<'a> {
    context: &'a RunContext<'a>,
}

impl Workers for Threads<'_> {
    fn width(&self) -> usize {
        self.context.project.config.jobs
    }

    fn run(&self, batch: &TrialBatch, sink: &mut dyn TrialSink) -> Result<(), BatchError> {
        Ok(batch.run(self.context, sink)?)
    }
}
