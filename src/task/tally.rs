//! Adds up what a harness says that one case has cost, and books it before the case has a trial.

use std::collections::BTreeMap;

use anyhow::anyhow;

use super::TaskRun;
use crate::budget::{Halt, Loss, ReportedCost, SLACK};
use crate::env::Notice;

/// Where a cost was reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// A score line or an answer, which states the total so far.
    Result,
    /// Another line of the standard output, which may state a step's cost or the total so far.
    Output,
    /// A trace line, as it comes. It states a step's cost.
    Trace,
    /// The trace as it is in the end, since a harness may have written over it.
    FinalTrace,
}

/// The figures from one source under one name.
#[derive(Clone, Copy, Default)]
struct CostFigures {
    sum: f64,
    highest: f64,
}

/// A harness may report the same money in several ways, such as for each call and in total. So each way has
/// figures of its own, and the highest counts.
#[derive(Clone, Default)]
pub(super) struct Tally {
    by_source: BTreeMap<(Source, String), CostFigures>,
    /// What the case had cost in earlier processes, which died.
    earlier: f64,
    /// What the budget has been told of.
    booked: f64,
    /// The part of that which other tallies have taken over.
    given: f64,
    has_unknown: bool,
    /// Whether the process has ended, so that no total can follow.
    is_closed: bool,
}

impl Tally {
    /// Takes note of a cost. It fails if the run has a cap and its baseline reports something that is no amount.
    pub fn add(&mut self, run: &TaskRun, source: Source, cost: &ReportedCost) -> Result<(), Halt> {
        let cap = run.context.project.config.max_usd;
        let is_metered = run.context.models.frozen.is_some();
        if is_metered && cost.is_doubtful() {
            return Ok(());
        }
        if let Some(usd) = cost.usd(cap) {
            let figures = self.by_source.entry((source, cost.name.clone())).or_default();
            *figures = CostFigures { sum: figures.sum + usd, highest: figures.highest.max(usd) };
        }
        if is_metered {
            return Ok(());
        }
        self.has_unknown |= cost.usd(cap).is_none();
        let who = run.describe();
        if let Some(refusal) = cost.refusal(&who, cap).filter(|_| run.batch.round == 0) {
            return Err(anyhow!(refusal).into());
        }
        if let Some(warning) = cost.warning(&who, cap) {
            run.context.notify(Notice::Warning(warning));
        }
        Ok(())
    }

    /// Notes that the cost is unknown if the trace has `cost_usd` in both of its places, with sums that differ. They
    /// may then be parts that add up, and not two accounts of the same money.
    pub fn doubt_two_accounts(&mut self, run: &TaskRun) {
        let sum = |name: &str| Some(self.by_source.get(&(Source::Trace, name.to_owned()))?.sum);
        let sums = sum("cost_usd").zip(sum("metrics.cost_usd"));
        if run.context.models.frozen.is_none() && sums.is_some_and(|(one, other)| (one - other).abs() > SLACK)
        {
            self.has_unknown = true;
            run.context.notify(Notice::Warning(format!(
                "{} traces both `cost_usd` and `metrics.cost_usd`, with different sums, so the greater is counted and \
                 its spending is marked as unknown; use one of them",
                run.describe()
            )));
        }
    }

    /// Notes that some of the cost is unknown, unless the gateway has measured it.
    pub fn note_unknown(&mut self, run: &TaskRun) {
        self.has_unknown |= run.context.models.frozen.is_none();
    }

    fn has_total(&self) -> bool {
        self.by_source.keys().any(|(source, _)| *source == Source::Result)
    }

    /// The cost, if any has been reported.
    pub fn usd(&self) -> Option<f64> {
        let figure = |((source, _), figures): (&(Source, String), &CostFigures)| match source {
            Source::Trace | Source::FinalTrace => figures.sum,
            Source::Output if self.is_closed && !self.has_total() => figures.sum,
            Source::Output | Source::Result => figures.highest,
        };
        let booked = (self.booked > 0.0).then_some(self.booked);
        let usd =
            self.by_source.iter().map(figure).map(|usd| usd + self.earlier).chain(booked).reduce(f64::max)?;
        // Ten dimes make a dollar.
        Some(if usd < 1e3 { (usd * 1e12).round() / 1e12 } else { usd })
    }

    pub fn booked(&self) -> f64 {
        self.booked
    }

    fn owed(&self) -> f64 {
        (self.usd().unwrap_or(0.0) - self.booked).max(0.0)
    }

    /// Books what is owed. It fails if the cap then has no room for `needed_usd`.
    pub fn book(&mut self, run: &TaskRun, needed_usd: Option<f64>) -> Result<(), Halt> {
        let usd = self.owed();
        // The gateway books the calls that it sees, and whether it sees any is known only at the end.
        if run.context.models.frozen.is_some() || (usd <= SLACK && needed_usd.is_none_or(|usd| usd == 0.0)) {
            return Ok(());
        }
        self.booked += usd;
        run.report(Loss::Advance { task: run.task.id.clone(), usd, needed_usd })
    }

    /// Ends the case. If some of its cost could not be read, the run's spending is marked as unknown.
    pub fn close(&mut self, run: &TaskRun) -> Result<(), Halt> {
        self.is_closed = true;
        let is_unknown = std::mem::take(&mut self.has_unknown) && !self.has_total();
        if is_unknown { run.report(Loss::Unreadable) } else { Ok(()) }
    }

    /// Gets ready for another process to do the case's work from its start.
    pub fn start_again(&mut self) {
        *self = Self { earlier: self.booked, booked: self.booked, ..Self::default() };
    }

    /// Takes over from `shared` the booked money that named no case: all of it, or as much as its own total explains.
    pub fn take_over(&mut self, shared: &mut Self) {
        let left = shared.booked - shared.given;
        let usd = if self.has_total() { left.min(self.owed()) } else { left };
        shared.given += usd;
        self.booked += usd;
        self.has_unknown |= std::mem::take(&mut shared.has_unknown);
    }

    /// What remains once a trial has paid the rest, so that a line that comes late adds only what is new.
    pub fn paid_up(&self) -> Self {
        Self { booked: self.booked + self.owed(), ..self.clone() }
    }

    /// Takes `usd` that was booked elsewhere for the same work as its own.
    pub fn credit(&mut self, usd: f64) {
        self.booked += usd;
    }
}
