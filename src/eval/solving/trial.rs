//! One trial of an `agent` task: attempts, retries after the provider's errors, logs and the bill.

use anyhow::{Context, Result, bail};

use super::Checkouts;
use super::solver::{Call, Outcome};
use crate::agent::Status;
use crate::config::{AgentTask, Case};
use crate::eval::Attempt;
use crate::eval::tasks::{Work, bounded};
use crate::process::{Ending, Job, clip};
use crate::store::{Metrics, Trial, TrialStatus};
use crate::strategy::tidy;
use crate::workspace::{Checkout, Purpose, TreeId};

/// The most bytes of a check's output that a later attempt, or a trial's feedback, holds.
const LONGEST_FAILURE: usize = 8 << 10;
/// The most bytes of the solver's diff in a log.
const LONGEST_DIFF: usize = 256 << 10;

/// A trial that stopped the run. What it had cost by then must still be paid.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
pub struct Unscored {
    pub error: anyhow::Error,
    pub usd: f64,
    /// Whether `usd` is all that it cost.
    pub is_priced: bool,
}

struct Solving<'a> {
    work: &'a Work<'a>,
    checkouts: &'a Checkouts<'a>,
    case: &'a Case,
    spec: &'a AgentTask,
    /// Of all calls, those that were retried included.
    usage: Metrics,
    /// Calls that may have cost something and have not said how much.
    unpriced_calls: u32,
}

/// Runs the trial. Every error is an [`Unscored`].
pub fn run(work: &Work, case: &Case, spec: &AgentTask) -> Result<Trial> {
    let checkouts = work.site.checkouts.as_ref().context("the run has no `agent` tasks")?;
    let mut solving = Solving { work, checkouts, case, spec, usage: Metrics::new(), unpriced_calls: 0 };
    solving.attempts().map_err(|error| {
        let usd = solving.usage.get("cost_usd").copied().unwrap_or(0.0);
        Unscored { error, usd, is_priced: solving.unpriced_calls == 0 }.into()
    })
}

impl Solving<'_> {
    fn attempts(&mut self) -> Result<Trial> {
        let (work, checkouts, case, spec) = (self.work, self.checkouts, self.case, self.spec);
        let (site, task) = (work.site, &*case.task);
        let start = checkouts.start(task, spec, work.tree)?;
        let mut slot = checkouts.lease(site, task, spec, Purpose::Solver)?;
        let (mut tree, mut prompt, mut seconds, mut planned) = (start, spec.prompt.clone(), 0.0, None);
        let mut number = 0;
        loop {
            number += 1;
            work.log(&task.id, &format!("=== attempt {number}: prompt\n{}\n", prompt.trim_end()))?;
            let outcome = self.attempt(number, &prompt, (tree, start), &mut slot)?;
            (seconds, planned) = (seconds + outcome.finished.seconds, planned.or(outcome.planned));
            tree = slot.snapshot()?.tree;
            let diff = checkouts.workshop.objects.patch(start, tree)?;
            let diff = String::from_utf8_lossy(&diff);
            work.log(&task.id, &format!("=== attempt {number}: changes\n{}", clip(&diff, LONGEST_DIFF)))?;
            let (status, feedback) = if outcome.status == Status::TimedOut {
                (TrialStatus::Timeout, format!("the solver {}", outcome.finished.ending_text()))
            } else {
                let checked =
                    checkouts.check(site, (task, spec), tree, &|job| work.with_variables(job, task))?;
                let (ending, output) = (checked.ending_text(), checked.log());
                work.log(&task.id, &format!("=== attempt {number}: the check {ending}\n{output}"))?;
                let failure = format!("the check {ending}\n{}", clip(&output, LONGEST_FAILURE));
                prompt = format!(
                    "{}\n\nAn earlier attempt at this is in the working tree, and {failure}\nCorrect the work.",
                    spec.prompt
                );
                match &outcome.status {
                    _ if checked.succeeded() => (TrialStatus::Passed, String::new()),
                    Status::Failed(why) => {
                        (TrialStatus::Error, format!("the solver failed: {why}\n{failure}"))
                    }
                    _ => (TrialStatus::Failed, failure),
                }
            };
            let passed = status == TrialStatus::Passed;
            if passed || status == TrialStatus::Timeout || number >= spec.attempts {
                let mut metrics: Metrics =
                    self.usage.iter().map(|(name, sum)| (name.clone(), tidy(*sum))).collect();
                // A refusal's $0 must not stand for the cost of the call that did the work.
                if self.unpriced_calls > 0 && metrics.get("cost_usd") == Some(&0.0) {
                    metrics.remove("cost_usd");
                }
                metrics.extend([
                    ("attempts".into(), number.into()),
                    ("first_attempt_passed".into(), (passed && number == 1).into()),
                    ("planned".into(), (planned == Some(true)).into()),
                ]);
                return Ok(Trial {
                    input: bounded(&spec.prompt.as_str().into()),
                    output: bounded(&outcome.final_text.into()),
                    metrics,
                    seconds,
                    ..work.trial(case, status, Some(passed.into()), &feedback)
                });
            }
        }
    }

    /// Calls the solver on `tree`, from the beginning again after each error of the provider's.
    fn attempt(
        &mut self,
        number: u32,
        prompt: &str,
        (tree, start): (TreeId, TreeId),
        slot: &mut Checkout,
    ) -> Result<Outcome> {
        let (work, checkouts, task) = (self.work, self.checkouts, &*self.case.task);
        let (solver, needed) = (checkouts.assignments.solver(task), checkouts.solver_files(work.site, task));
        let prepare = |job: Job, slot: &Checkout| {
            let job = checkouts.workshop.prepare(job, slot, &needed);
            work.with_variables(job, task).env("METAHARNESS_ATTEMPT", number.to_string())
        };
        let transcript = work.log_file(&task.id, &format!("attempt{number}.jsonl"));
        let call = Call { prompt, timeout: task.timeout, transcript: &transcript, prepare: &prepare };
        let (what, mut silences) = (format!("{} on {}", solver.name(), work.describe(task)), 0);
        work.site.with_retries(&what, || {
            checkouts.workshop.check_out(slot, tree, start)?;
            self.unpriced_calls += 1;
            let outcome = solver.call(&call, slot)?;
            let is_refusal = outcome.status.is_refusal();
            let was_turned_away = is_refusal && outcome.usage.values().all(|used| *used == 0.0);
            self.unpriced_calls -= u32::from(was_turned_away || outcome.usage.contains_key("cost_usd"));
            outcome
                .usage
                .iter()
                .for_each(|(name, used)| *self.usage.entry(name.clone()).or_default() += used);
            let (ending, errors) = (outcome.finished.ending_text(), &outcome.finished.stderr);
            let said = format!("{}\n{}", outcome.final_text.trim_end(), clip(errors, LONGEST_FAILURE));
            work.log(&task.id, &format!("=== attempt {number}: the solver {ending}\n{}\n", said.trim()))?;
            silences += u32::from(outcome.finished.ending == Ending::TimedOut);
            let log = work.log_file(&task.id, "log");
            match &outcome.status {
                // Each silent try takes the whole timeout, so it is not repeated as often as a quick refusal.
                Status::Transient(why) if silences > 1 => {
                    bail!(
                        "{what} ran out of time twice: {why}\nNothing was scored for it. See {}.",
                        log.display()
                    )
                }
                Status::Transient(why) => Ok(Attempt::Again(why.clone())),
                Status::Fatal { problem, remedy } => {
                    bail!("{what}: {problem}\n{remedy}\nNothing was scored for it. See {}.", log.display())
                }
                _ => Ok(Attempt::Done(outcome)),
            }
        })
    }
}
