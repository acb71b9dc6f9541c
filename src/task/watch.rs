//! Watches the process of one case, and books each cost that it reports at once, so that no kill can hide it.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::TaskRun;
use super::tally::{Source, Tally};
use super::trace::{TraceFile, TrialUsage};
use crate::budget::{Halt, ReportedCost, parse_report};
use crate::env::{Program, Role};
use crate::model::GatewayToken;
use crate::process::{DeadlineChange, Finished, Listener, working_time};

/// How long a process may go on after a fault has voided its try. Some, such as Inspect, would retry for ever.
const TIME_AFTER_FAULT: Duration = Duration::from_secs(5);

/// Takes each line of a standard output.
type EachLine<'a> = &'a mut dyn FnMut(&[u8]);

/// One try of one case.
pub(super) struct Watch<'a, 'b> {
    run: &'a TaskRun<'a, 'b>,
    trace: TraceFile,
    token: Option<&'a GatewayToken>,
    /// When that was first seen to have a fault.
    fault_seen: Option<Instant>,
    tally: Tally,
    /// Whether the trace file has held a whole trajectory. Agents write theirs again after each step, so what then
    /// follows is the end of a newer one.
    has_trajectory: bool,
    /// What ends the batch.
    halt: Option<Halt>,
}

/// A watch while its process runs.
struct Following<'w, 'a, 'b> {
    watch: &'w mut Watch<'a, 'b>,
    /// Takes the lines of an output that may report costs.
    each_line: Option<EachLine<'w>>,
}

impl<'a, 'b> Watch<'a, 'b> {
    pub fn new(run: &'a TaskRun<'a, 'b>, trace: TraceFile, token: Option<&'a GatewayToken>) -> Self {
        Self {
            run,
            trace,
            token,
            fault_seen: None,
            tally: Tally::default(),
            has_trajectory: false,
            halt: None,
        }
    }

    /// Runs a program whose standard output is its answer.
    pub fn run_harness(&mut self, program: Program) -> Result<Finished> {
        Following { watch: self, each_line: None }.run(program)
    }

    /// Runs a program that may print score lines, and gives each line of its standard output to `each_line`.
    pub fn run_scorer(&mut self, program: Program, each_line: EachLine) -> Result<Finished> {
        Following { watch: self, each_line: Some(each_line) }.run(program)
    }

    fn note(&mut self, result: Result<(), Halt>) {
        self.halt = self.halt.take().or(result.err());
    }

    /// Takes note of a cost, which is booked by the end of the try.
    pub fn add(&mut self, source: Source, cost: Option<ReportedCost>) {
        if let Some(cost) = cost {
            let added = self.tally.add(self.run, source, &cost);
            self.note(added);
        }
    }

    fn book_new_lines(&mut self, to_end: bool) -> Result<()> {
        let lines = if self.has_trajectory { Vec::new() } else { self.trace.read(to_end)? };
        for line in lines {
            self.has_trajectory |= line.trajectory.is_some() && line.fields.contains_key("totals");
            self.add(Source::Trace, line.cost);
        }
        let booked = self.tally.book(self.run, None);
        self.note(booked);
        Ok(())
    }

    /// Books the rest, however the process has ended, and returns all that it reported.
    pub fn finish(mut self) -> Result<TrialUsage, Halt> {
        self.book_new_lines(true)?;
        self.trace.rewind()?;
        let mut usage = TrialUsage::default();
        for line in self.trace.read(true)? {
            self.add(Source::FinalTrace, line.cost.clone());
            usage.add_line(line);
        }
        usage.tally = self.tally;
        usage.doubt_steps(self.run);
        let closed = usage.tally.close(self.run);
        let booked = usage.tally.book(self.run, None);
        self.halt.map_or(closed.and(booked), Err)?;
        Ok(usage)
    }
}

impl Following<'_, '_, '_> {
    fn run(mut self, program: Program) -> Result<Finished> {
        let run = self.watch.run;
        run.workspace()?.run_with(Role::Harness(run.batch.split), program, &mut self)
    }
}

impl Listener for Following<'_, '_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        let Some(each_line) = &mut self.each_line else { return Ok(DeadlineChange::Same) };
        each_line(line);
        // A progress bar may have left its text on the same line.
        let last = line.trim_ascii_end().rsplit(|&byte| byte == b'\r').next().unwrap_or_default();
        if let Some(fields) = parse_report(last) {
            let is_result = fields.contains_key("score") || fields.contains_key("metrics");
            // In a log, `cost` is more likely to be what a training minimizes.
            let cost =
                ReportedCost::of(&fields).filter(|it| is_result || fields.len() == 1 || !it.is_doubtful());
            self.watch.add(if is_result { Source::Result } else { Source::Output }, cost);
        } else {
            let is_result = memchr::memmem::find(last, b"'score':").is_some();
            self.watch.add(Source::Output, ReportedCost::in_text(last, is_result));
        }
        Ok(DeadlineChange::Same)
    }

    fn tick(&mut self) -> Result<DeadlineChange> {
        self.watch.book_new_lines(false)?;
        let has_fault = self.watch.token.is_some_and(GatewayToken::has_fault);
        let is_void = has_fault
            && working_time() > *self.watch.fault_seen.get_or_insert_with(working_time) + TIME_AFTER_FAULT;
        Ok(if self.watch.halt.is_some() || is_void { DeadlineChange::Stop } else { DeadlineChange::Same })
    }
}
