//! A batch: some cases of one tree at one repeat, which run together on one machine.

use std::sync::Arc;

use super::run::BatchState;
use super::{BatchInfo, Case, Task, TaskRun, TrialSink};
use crate::budget::Halt;
use crate::env::RunContext;

/// Either cases of one task, or the tasks that share a checkout.
pub struct TrialBatch<'a> {
    pub info: BatchInfo,
    /// Each case with its position in the task set, in that order. There is at least one.
    pub cases: Vec<(usize, &'a Case)>,
}

impl TrialBatch<'_> {
    /// The task of its first case, to which its cost is booked.
    pub fn first_task(&self) -> &Task {
        &self.cases[0].1.task
    }

    /// Runs it on this machine.
    pub fn run(&self, context: &RunContext, sink: &mut dyn TrialSink) -> Result<(), Halt> {
        let state = BatchState::new(context, sink);
        let mut tasks = self.cases.chunk_by(|a, b| Arc::ptr_eq(&a.1.task, &b.1.task)).peekable();
        while let Some(cases) = tasks.next() {
            let task = &cases[0].1.task;
            let cases = cases.iter().map(|(position, case)| (*position, &case.data)).collect();
            let run = TaskRun::new(&state, &self.info, task, cases, tasks.peek().is_some());
            // Such a task's held-out cases are in the checkout.
            if task.kind.lists_cases() {
                run.keep_task_logs_private();
            }
            match task.kind.preparation().filter(|_| self.info.is_preparation) {
                Some(preparation) => preparation.run(&run)?,
                None => task.kind.run(&run)?,
            }
        }
        Ok(())
    }
}
