//! Hands batches to the workers, as many at once as they and the cap have room for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use super::executor::Workers;
use super::recorder::{Recorder, Results};
use super::{BatchError, Measured, Objective, TrialTable};
use crate::budget::{Budget, CostThrottle, Halt, Purchase};
use crate::env::{Notice, RunContext};
use crate::process::in_parallel;
use crate::store::{Journal, Metrics, Stage};
use crate::strategy::TrialKey;
use crate::task::{BatchInfo, Payment, Task, TrialBatch};

/// A batch, with what it takes to pay for it and to record it.
pub(super) struct Request<'a> {
    pub batch: TrialBatch<'a>,
    /// How many trials are paid for.
    pub units: usize,
    /// Where its trials go, and those that are there already.
    pub file: PathBuf,
    pub known: Option<&'a TrialTable>,
    /// What each of its trials also reports.
    pub metrics: Option<&'a Metrics>,
}

pub(super) struct Dispatcher<'a> {
    pub context: &'a RunContext<'a>,
    pub workers: &'a dyn Workers,
    pub budget: &'a Budget,
    pub objective: &'a Objective,
    pub throttle: CostThrottle,
}

impl Dispatcher<'_> {
    /// Returns the trials that were saved, however the batches have ended.
    pub fn run(
        &self,
        stage: Stage,
        requests: &[Request],
    ) -> (Vec<(TrialKey, Measured)>, Result<(), BatchError>) {
        let results = Results {
            context: self.context,
            budget: self.budget,
            objective: self.objective,
            fresh: Mutex::default(),
            has_silent_trial: false.into(),
        };
        let ended = if requests.is_empty() { Ok(()) } else { self.run_into(&results, stage, requests) };
        (results.fresh.into_inner().unwrap_or_else(PoisonError::into_inner), ended)
    }

    fn run_into(&self, results: &Results, stage: Stage, requests: &[Request]) -> Result<(), BatchError> {
        self.context.notify(Notice::TrialsStarted(requests.iter().map(|it| it.batch.cases.len()).sum()));
        let mut journals = BTreeMap::new();
        for request in requests {
            if let Entry::Vacant(entry) = journals.entry(&request.file) {
                entry.insert(Journal::open(&request.file)?);
            }
        }
        let may_cost = |batch: &&TrialBatch| batch.first_task().properties.runs_program();
        let purchase = |batch: &TrialBatch| Purchase::from(batch.info.account(&batch.first_task().id));
        let reserve = |&Request { ref batch, units, .. }: &Request| {
            let on = purchase(batch);
            let permit = (!batch.info.is_preparation && self.needs_throttle(batch.first_task()))
                .then(|| self.throttle.wait_for_permit(self.budget, batch.info.candidate.0, &on, units));
            let mut reservation = self.budget.reserve(on, units)?;
            if may_cost(&batch) && self.has_paid_model() {
                reservation.write_down()?;
            }
            Ok((reservation, permit))
        };
        let purchases = requests.iter().map(|request| &request.batch).filter(may_cost).map(purchase);
        let unpriced_work = self.budget.begin_unpriced_work(purchases)?;
        let endings = in_parallel(
            requests,
            self.workers.width(),
            reserve,
            |request, (reservation, permit)| {
                let Request { batch, file, known, metrics, .. } = request;
                let BatchInfo { candidate, repeat, .. } = batch.info;
                let task = &batch.first_task().id;
                let _span = tracing::info_span!("batch", %candidate, stage = stage.name(), task, repeat, cases = batch.cases.len()).entered();
                let mut recorder =
                    Recorder::new(results, batch, *known, &journals[file], reservation.begin(), permit);
                recorder.metrics = *metrics;
                let ended = self.workers.run(batch, &mut recorder);
                recorder.finish(ended)
            },
        );
        let was_cut_short = |ended: &Result<(), BatchError>| {
            !matches!(ended, Ok(()) | Err(BatchError::Halt(Halt::OutOfMoney)))
        };
        let is_all_reported =
            !results.has_silent_trial.load(Ordering::Relaxed) && !endings.iter().any(was_cut_short);
        journals.values().try_for_each(Journal::sync)?;
        unpriced_work.map(|work| work.end(is_all_reported)).transpose()?;
        // A halt comes first. Of two candidates that lost their workers together, the newer is the likelier cause.
        let age = |error: &BatchError| match error {
            BatchError::Halt(_) => None,
            BatchError::Lost(lost) => Some(Reverse(lost.candidate)),
        };
        endings.into_iter().filter_map(Result::err).min_by_key(age).map_or(Ok(()), Err)
    }

    /// Whether the config names a model that has a price above 0.
    fn has_paid_model(&self) -> bool {
        let mut prices = self.context.project.config.models().filter_map(|(_, model)| model.usd_per_million);
        prices.any(|prices| prices.input > 0.0 || prices.output > 0.0)
    }

    /// Whether many of the task's batches could start at once and together overrun the cap.
    fn needs_throttle(&self, task: &Task) -> bool {
        // The gateway holds each call to the cap by itself.
        let is_metered = self.context.models.frozen.is_some() && task.properties.payment != Payment::Sessions;
        !is_metered && !self.workers.is_width_chosen()
    }
}
