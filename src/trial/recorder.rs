//! Takes one running batch's results: it pays for them, and appends them to the candidate's trial file.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{BatchError, Measured, Objective, TrialTable};
use crate::budget::{Budget, CostReporter, Halt, Loss, Purchase, Reservation, SLACK, ThrottlePermit};
use crate::env::{Notice, RunContext};
use crate::process::locked;
use crate::store::{Journal, Metrics, TrialStatus};
use crate::strategy::TrialKey;
use crate::task::{Payment, Scored, Task, TrialBatch, TrialSink};

/// Where the results of all batches of one request go.
pub(super) struct Results<'a> {
    pub context: &'a RunContext<'a>,
    pub budget: &'a Budget,
    pub objective: &'a Objective,
    /// The trials that have been saved. Its lock also keeps the lines of a trial file whole.
    pub fresh: Mutex<Vec<(TrialKey, Measured)>>,
    /// Whether a trial broke off without a cost, which it may have run up before it could report it.
    pub has_silent_trial: AtomicBool,
}

/// Whether all that a batch has cost is known.
#[derive(PartialEq)]
enum Accounting {
    Complete,
    /// Something was spent, and nobody has said how much.
    Incomplete,
}

/// The sink of one batch.
pub(super) struct Recorder<'a> {
    results: &'a Results<'a>,
    batch: &'a TrialBatch<'a>,
    /// The candidate's trials from before this request, and their file.
    known: Option<&'a TrialTable>,
    journal: &'a Journal,
    reservation: Reservation<'a>,
    permit: Option<ThrottlePermit<'a>>,
    cases_left: usize,
    accounting: Accounting,
    /// Whether the batch said what it had cost before it halted.
    has_reported_halt: bool,
    /// Whether it halted in the middle of a case that may have been paid for.
    has_unanswered_case: bool,
    /// What each of its trials also reports.
    pub metrics: Option<&'a Metrics>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        results: &'a Results<'a>,
        batch: &'a TrialBatch<'a>,
        known: Option<&'a TrialTable>,
        journal: &'a Journal,
        reservation: Reservation<'a>,
        permit: Option<ThrottlePermit<'a>>,
    ) -> Self {
        let cases_left = batch.cases.len();
        let accounting = Accounting::Complete;
        Self {
            results,
            batch,
            known,
            journal,
            reservation,
            permit,
            cases_left,
            accounting,
            has_reported_halt: false,
            has_unanswered_case: false,
            metrics: None,
        }
    }

    /// Closes the batch's account, now that it has ended with `result`.
    pub fn finish(mut self, result: Result<(), BatchError>) -> Result<(), BatchError> {
        // When the gateway stops a trial at the cap, it has booked all that the trial cost. A harness may not have.
        let is_at_cap = matches!(result, Err(BatchError::Halt(Halt::OutOfMoney)));
        if is_at_cap && self.has_unanswered_case {
            self.accounting = Accounting::Incomplete;
        }
        if self.has_reported_halt || result.is_ok() || is_at_cap {
            match self.accounting {
                Accounting::Complete => self.reservation.close(0, 0.0)?,
                Accounting::Incomplete => self.reservation.close_unpriced()?,
            }
        }
        result
    }
}

impl TrialSink for Recorder<'_> {
    fn save(&mut self, mut trials: Vec<Scored>) -> Result<(), Halt> {
        let Results { context, budget, objective, fresh, has_silent_trial } = self.results;
        let batch = self.batch;
        let case_at = |position: usize| {
            let found = batch.cases.binary_search_by_key(&position, |(at, _)| *at);
            batch.cases[found.expect("a batch saves only its own cases")].1
        };
        let is_paid = |task: &Task| budget.is_paid(&batch.info.account(&task.id).into());
        let cost = |scored: &Scored| scored.trial.metrics.get("cost_usd").copied();
        for Scored { position, trial, .. } in trials.iter().filter(|scored| cost(scored).is_none()) {
            let task = &case_at(*position).task;
            // The gateway books its own calls, with or without a price.
            let reports_own_cost = context.models.frozen.is_none();
            let is_silent =
                reports_own_cost && matches!(trial.status, TrialStatus::Error | TrialStatus::Timeout);
            has_silent_trial.fetch_or(is_silent, Ordering::Relaxed);
            let is_unmetered = reports_own_cost || trial.metrics.get("model_calls") == Some(&0.0);
            let has_used_model = is_unmetered
                && (trial.tokens() > Some(0.0) || trial.metrics.contains_key("damaged_trajectories"));
            if task.properties.payment == Payment::Sessions || has_used_model || (is_silent && is_paid(task))
            {
                self.accounting = Accounting::Incomplete;
            }
        }
        self.cases_left = self.cases_left.saturating_sub(trials.len());
        context.notify(Notice::TrialsDone(trials.len()));
        let usd: f64 = trials.iter().filter_map(cost).sum();
        let prepaid = trials.iter().fold(0.0, |sum, scored| sum + scored.prepaid_usd);
        // A suite has booked all the cases that it ran, and a price is that of one of them.
        let suite = trials.first().and_then(|scored| scored.trial.reading.suite);
        self.reservation.is_one_step = suite.is_some();
        let units = match suite {
            // A run of unknown cost must not lower a known price.
            Some(_)
                if self.accounting == Accounting::Incomplete && usd == 0.0 && is_paid(batch.first_task()) =>
            {
                0
            }
            Some(run) => run.cases,
            None => trials.len(),
        };
        let scale = if units == 0 { 1.0 } else { units as f64 / trials.len() as f64 };
        self.reservation.pay(units, usd * scale, prepaid * scale)?;
        if let Some(permit) = &mut self.permit {
            permit.finish(trials.len(), usd);
        }

        // A task that was run again only for the files it leaves keeps its first result.
        let repeat = self.batch.info.repeat;
        trials.retain(|scored| {
            !self.known.is_some_and(|known| known.0.contains_key(&(scored.position, repeat)))
        });
        batch.info.complete_artifacts(&mut trials);
        for Scored { trial, .. } in &mut trials {
            trial.metrics.extend(self.metrics.cloned().unwrap_or_default());
        }
        let mut fresh = locked(fresh);
        self.journal.append(trials.iter().map(|scored| &scored.trial))?;
        for Scored { position, trial, .. } in trials {
            let key = TrialKey { arm: self.batch.info.candidate.0, case: position, repeat };
            fresh.push((key, Measured::of(objective.value(case_at(position), &trial), trial)));
        }
        if self.cases_left > 0 { self.reservation.may_go_on() } else { Ok(()) }
    }
}

impl CostReporter for Recorder<'_> {
    fn report(&mut self, loss: Loss) -> Result<(), Halt> {
        let budget = self.results.budget;
        let purchase = |task: String| Purchase::from(self.batch.info.account(&task));
        match loss {
            Loss::Advance { task, usd, needed_usd } => match budget.lose(purchase(task), usd) {
                Ok(()) | Err(Halt::OutOfMoney) => match budget.left().zip(needed_usd) {
                    Some((left, needed)) if needed > left + SLACK => Err(Halt::OutOfMoney),
                    _ => Ok(()),
                },
                failure => failure,
            },
            Loss::Unreadable => {
                self.accounting = Accounting::Incomplete;
                Ok(())
            }
            Loss::Unanswered => {
                self.has_unanswered_case = true;
                Ok(())
            }
            Loss::Repeated { task, usd } => budget.lose(purchase(task), usd),
            Loss::CutOff { task, is_surely_paid } => budget.write_off(purchase(task), is_surely_paid),
            Loss::Halted(cost) => {
                self.has_reported_halt = true;
                if !cost.is_complete {
                    self.accounting = Accounting::Incomplete;
                }
                Ok(self.reservation.pay(0, cost.usd, 0.0)?)
            }
        }
    }
}
