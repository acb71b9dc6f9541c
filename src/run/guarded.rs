//! Lets a trial through only if the files that scores depend on were left alone while it ran. Otherwise it is run
//! again, or the run stops. So a trial file never holds a score from a changed scorer, whenever the run is killed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::guard::{Disturbance, Moment, ScoringFiles};
use super::hashes::{drift_warning, name};
use super::{Plan, RunError};
use crate::budget::{CostReporter, Halt, Loss, SLACK};
use crate::env::{Notice, RunContext};
use crate::input::some_of;
use crate::process::locked;
use crate::store::{CandidateId, RunDir};
use crate::task::{Payment, Scored, TrialBatch, TrialSink};
use crate::trial::{BatchError, Workers};

/// After this many void tries in a row, a file that was touched in each of the baseline's is the task's own doing.
const TRIES_TO_TRUST: u32 = 3;
/// After this many, the run stops.
const MOST_TRIES: u32 = 6;
/// How long free trials go on while a file has other content, so that a passing edit does not end the run.
const GRACE: Duration = Duration::from_secs(60);

/// An executor's workers, with the check around them.
pub(super) struct GuardedWorkers<'a> {
    workers: Box<dyn Workers + 'a>,
    files: &'a ScoringFiles,
    context: &'a RunContext<'a>,
    /// Since when batches are being put off.
    put_off: Mutex<Option<Instant>>,
}

impl<'a> GuardedWorkers<'a> {
    pub fn start(
        plan: &'a Plan,
        context: &'a RunContext<'a>,
        dir: &RunDir,
        files: &'a ScoringFiles,
    ) -> Result<Self> {
        let start = files.now();
        let workers = plan.executor.start(plan.workload(), context, &dir.store_dir())?;
        // Other machines keep the copy that they were sent just now.
        if let Some(found) = files.since(start).filter(|_| !plan.executor.runs_here()) {
            let names = some_of(&found.moved | &found.changed.into_keys().collect(), 5);
            bail!("{names} changed while the project was sent to the workers; restore it, and resume");
        }
        Ok(Self { workers, files, context, put_off: Mutex::default() })
    }

    /// Whether the tasks themselves, and no candidate, may be what touches a file.
    fn may_be_own_doing(&self, batch: &TrialBatch) -> bool {
        batch.info.candidate == CandidateId::BASELINE && !self.context.launcher.has_sandbox()
    }

    /// Leaves a batch for later if a changed file may yet be put back. Only a sandbox shows that no candidate did it.
    fn may_put_off(&self) -> bool {
        self.context.launcher.has_sandbox()
            && locked(&self.put_off).get_or_insert_with(Instant::now).elapsed() < GRACE
    }

    fn stop(&self, names: &BTreeSet<String>) -> BatchError {
        self.files.mark_changed(names);
        let error = self.files.verify().err().map(|tampered| RunError::from(tampered).into_error());
        Halt::Failed(error.unwrap_or_else(|| anyhow!("{} keeps changing", some_of(names, 5)))).into()
    }

    fn warn(&self, names: &BTreeSet<String>, what: &str) {
        self.context.notify(Notice::Warning(format!("{} {what}", some_of(names, 5))));
    }
}

impl Workers for GuardedWorkers<'_> {
    fn width(&self) -> usize {
        self.workers.width()
    }

    fn is_width_chosen(&self) -> bool {
        self.workers.is_width_chosen()
    }

    fn has_put_off(&self) -> Result<bool, BatchError> {
        match locked(&self.put_off).take() {
            None => Ok(false),
            Some(_) if self.files.clear_restored() => Ok(true),
            Some(_) => Err(self.stop(&BTreeSet::new())),
        }
    }

    fn run(&self, batch: &TrialBatch, sink: &mut dyn TrialSink) -> Result<(), BatchError> {
        let mut guarded = GuardedSink {
            sink,
            files: self.files,
            batch,
            start: self.files.now(),
            left: batch.cases.len(),
            saved: HashSet::new(),
            needed_again: HashSet::new(),
            found: None,
            has_lost_money: false,
        };
        let mut result = self.workers.run(batch, &mut guarded);
        // The void tries in a row, and the files that were touched in each of them.
        let mut tries = 0;
        let mut always_touched = BTreeSet::new();
        let mut saved_before = 0;
        loop {
            let drifted = self.files.take_drifted();
            if !drifted.is_empty() {
                self.context.notify(Notice::Warning(drift_warning(&drifted)));
                // An experiment then does not compare them either.
                if !self.context.launcher.has_sandbox() {
                    self.files.allow_writes(&drifted)?;
                }
            }
            let added = self.files.take_added();
            if !added.is_empty() {
                let names = added.iter().map(|path| name(&self.context.project.dir, path)).collect();
                self.warn(&names, "was added beside files that scores depend on; if a task reads it, earlier and later trials cannot be compared, so start a new run");
            }
            let is_complete = guarded.saved.len() == batch.cases.len();
            let found = match &result {
                _ if is_complete => None,
                Ok(()) => guarded.found.take(),
                // A scorer that was being written may have failed in any way.
                Err(BatchError::Halt(Halt::Failed(_))) => {
                    guarded.found.take().or_else(|| self.files.since(guarded.start))
                }
                Err(_) => None,
            };
            let Some(Disturbance { moved, changed, is_doubtful }) = found else { return result };
            let changed: BTreeSet<String> = changed.into_keys().collect();
            let may_be_output = is_doubtful && self.may_be_own_doing(batch) && changed.is_subset(&moved);
            if !changed.is_empty() && !may_be_output {
                if is_doubtful && !self.context.launcher.has_sandbox() {
                    self.warn(&changed, "is mentioned by a task's script; if that writes it, move it to a folder in `writable_paths`");
                }
                if guarded.has_lost_money || !self.may_put_off() {
                    return Err(self.stop(&changed));
                }
                self.warn(&changed, "has changed, so no trial counts until it is put back");
                return Ok(());
            }
            if guarded.saved.len() > std::mem::replace(&mut saved_before, guarded.saved.len()) {
                tries = 0;
            }
            always_touched = if tries == 0 { moved.clone() } else { &always_touched & &moved };
            tries += 1;
            if tries >= TRIES_TO_TRUST && self.may_be_own_doing(batch) && !always_touched.is_empty() {
                self.files.allow_writes(&always_touched)?;
                self.warn(&always_touched, "is written by every trial of the baseline, so an edit to it may go unnoticed; if it is an output, move it to `writable_paths`");
                tries = 0;
            } else if tries >= MOST_TRIES {
                return Err(self.stop(&moved));
            } else if changed.is_empty() {
                self.warn(
                    &moved,
                    "was touched during the run, so the trials that were under way are run again",
                );
            }

            let is_wanted = |at: &usize| !guarded.saved.contains(at) || guarded.needed_again.contains(at);
            let cases = batch.cases.iter().filter(|(at, _)| is_wanted(at)).copied().collect();
            let rest = TrialBatch { info: batch.info.clone(), cases };
            guarded.start = self.files.now();
            guarded.left = rest.cases.len();
            result = self.workers.run(&rest, &mut guarded);
        }
    }
}

/// Stands between a batch and its sink.
struct GuardedSink<'a> {
    sink: &'a mut dyn TrialSink,
    files: &'a ScoringFiles,
    batch: &'a TrialBatch<'a>,
    /// When the current try began, and how many trials it has yet to give.
    start: Moment,
    left: usize,
    /// The cases whose trials were let through.
    saved: HashSet<usize>,
    /// Those among them that leave files in a shared checkout, which a new try must make again.
    needed_again: HashSet<usize>,
    /// Why the current try is void.
    found: Option<Disturbance>,
    /// Whether a void trial may have cost anything.
    has_lost_money: bool,
}

impl GuardedSink<'_> {
    /// Books what a trial that is not kept has cost, beyond what the gateway has booked.
    fn write_off(&mut self, scored: &Scored) -> Result<(), Halt> {
        let task = scored.trial.task.clone();
        let is_session = self.batch.first_task().properties.payment == Payment::Sessions;
        let used = [scored.trial.metrics.get("cost_usd").copied(), scored.trial.tokens()];
        self.has_lost_money |= is_session || used.into_iter().any(|amount| amount > Some(0.0));
        match scored.trial.metrics.get("cost_usd").map(|usd| usd - scored.prepaid_usd) {
            Some(usd) if usd > SLACK => self.sink.report(Loss::Repeated { task, usd }),
            None if is_session => self.sink.report(Loss::CutOff { task, is_surely_paid: true }),
            _ => Ok(()),
        }
    }
}

impl TrialSink for GuardedSink<'_> {
    fn save(&mut self, trials: Vec<Scored>) -> Result<(), Halt> {
        self.left = self.left.saturating_sub(trials.len());
        let was_void = self.found.is_some();
        self.found = self.files.since(self.start).or(self.found.take());
        let (kept, void): (Vec<_>, Vec<_>) =
            trials.into_iter().partition(|it| self.found.is_none() && !self.saved.contains(&it.position));
        // Each is booked even if the cap is reached at the first.
        let booked: Vec<_> = void.iter().map(|scored| self.write_off(scored)).collect();
        for Scored { position, trial, .. } in &kept {
            self.saved.insert(*position);
            self.needed_again.extend(trial.changed_checkout.then_some(position));
        }
        if !kept.is_empty() {
            self.sink.save(kept)?;
        }
        booked.into_iter().collect::<Result<(), _>>()?;
        if self.found.is_none() || self.left == 0 {
            return Ok(());
        }
        // The rest of the batch would be void too. A harness that pays for itself may be cut off in a paid case.
        let pays_itself = |it: &&Scored| it.trial.metrics.get("cost_usd") > Some(&(it.prepaid_usd + SLACK));
        if let Some(paid) = void.iter().find(pays_itself).filter(|_| !was_void) {
            self.sink.report(Loss::CutOff { task: paid.trial.task.clone(), is_surely_paid: false })?;
        }
        Err(anyhow!("a file that scores depend on was touched during a trial").into())
    }
}

impl CostReporter for GuardedSink<'_> {
    fn report(&mut self, loss: Loss) -> Result<(), Halt> {
        self.sink.report(loss)
    }
}
