//! Runs a command in the candidate's workspace, with a trace file and a way to the frozen model, and meters it.

use anyhow::Result;

use super::TaskRun;
use super::run::LONGEST_TEXT;
use super::trace::{TraceFile, TrialUsage};
use crate::budget::{Halt, Loss, outage_of};
use crate::env::{Attempt, Notice, Program, Role, Variables};
use crate::grader::{CaseData, ScoreLine, metrics_of};
use crate::model::{CallRecords, GatewayToken};
use crate::process::{Ending, Finished, Listener, clip};
use crate::store::{Metrics, Trial, TrialStatus};

/// A task's command in the candidate's workspace.
#[derive(Clone, Copy)]
pub(super) struct Harness<'a, 'b> {
    pub run: &'a TaskRun<'a, 'b>,
    pub command: &'a str,
}

impl Harness<'_, '_> {
    pub fn trace_file(&self) -> Result<TraceFile> {
        TraceFile::new(self.run.workspace()?.home())
    }

    /// A token for the frozen model, if there is one.
    pub fn token(&self, trace: &TraceFile) -> Option<GatewayToken> {
        let gateway = self.run.context.models.frozen.as_ref()?;
        Some(gateway.issue_token(&self.run.task.id, Some(trace.file.clone())))
    }

    /// The command, with its variables.
    pub fn program(&self, trace: &TraceFile, token: Option<&GatewayToken>) -> Program {
        let mut variables: Variables = self.run.variables().trace_file(trace.path());
        if let Some((gateway, token)) = self.run.context.models.frozen.as_ref().zip(token) {
            variables = variables.gateway(gateway, token);
        }
        Program::shell(self.command, self.run.task.timeout).variables(variables)
    }

    /// Runs the program once.
    pub fn execute(&self, program: Program, listener: &mut dyn Listener) -> Result<Finished> {
        self.run.workspace()?.run_with(Role::Harness(self.run.batch.split), program, listener)
    }

    /// Has `attempt` run the program for one case, again after each outage, until the result is the candidate's own.
    pub fn run_case(
        &self,
        case: &CaseData,
        mut attempt: impl FnMut(Program) -> Result<Attempt<Finished>, Halt>,
    ) -> Result<(Finished, TrialUsage), Halt> {
        let run = self.run;
        let workspace = run.workspace()?;
        run.context.retries().run(&run.describe(), || {
            if !run.task.shares_checkout {
                workspace.check_out(run.batch.tree)?;
            }
            let mut trace = self.trace_file()?;
            let token = self.token(&trace);
            let attempted = attempt(self.program(&trace, token.as_ref()))?;
            let mut usage = TrialUsage { lines: trace.read(true)?, ..TrialUsage::default() };
            usage.close(token)?;
            let outage = match &attempted {
                Attempt::Done(finished) => self.delay_of(&usage.records, finished),
                Attempt::Again(problem) => Some(problem.clone()),
            };
            let outage = self.save_trace(case, &usage, outage)?;
            let result = outage.map_or(attempted, Attempt::Again);
            if !matches!(&result, Attempt::Done(finished) if finished.succeeded()) {
                workspace.ensure_room()?;
            }
            Ok(match result {
                Attempt::Done(finished) => Attempt::Done((finished, usage)),
                Attempt::Again(problem) => Attempt::Again(problem),
            })
        })
    }

    /// A program's end, which counts unless it asks for another try. Such a try is never a trial, so what it says
    /// it cost is booked here.
    pub fn attempt(&self, finished: Finished) -> Result<Attempt<Finished>, Halt> {
        let is_metered = self.run.context.models.frozen.is_some();
        if finished.ending == Ending::TRY_AGAIN
            && !is_metered
            && let Some(usd) =
                ScoreLine::read(&finished.stdout).and_then(|mut line| line.metrics.remove("cost_usd"))
        {
            self.run.report(Loss::Repeated { task: self.run.task.id.clone(), usd })?;
        }
        Ok(Attempt::of(finished))
    }

    /// The outage to blame for a timeout. Time that went on waiting for the provider was not the harness's.
    pub fn delay_of(&self, records: &CallRecords, finished: &Finished) -> Option<String> {
        let delay: f64 = records.calls.iter().filter(|call| call.retries > 0).map(|call| call.seconds).sum();
        // One brief 429 must not excuse a harness that never stops.
        (finished.ending == Ending::TimedOut && delay > self.run.task.timeout.as_secs_f64() / 10.0)
            .then(|| "the harness timed out after the model's server had turned calls away".into())
    }

    /// Saves a try's trace. Returns the outage that voids the try: one that its calls met, or else `outage`.
    pub fn save_trace(
        &self,
        case: &CaseData,
        usage: &TrialUsage,
        outage: Option<String>,
    ) -> Result<Option<String>, Halt> {
        for warning in &usage.records.warnings {
            self.run.context.notify(Notice::Warning(warning.clone()));
        }
        let outage = outage_of(&usage.records).map(|own| own.or(outage));
        // A try that was not scored is kept apart, so that a trace adds up to its trial's metrics.
        let ending = if matches!(outage, Ok(None)) { "trace.jsonl" } else { "unscored.jsonl" };
        self.run.append(case.id.as_deref(), ending, &usage.to_trace()?)?;
        outage
    }

    /// Adds to a graded trial what the harness `reported` and what the gateway measured, which has the last word.
    /// Returns the cost that the gateway has already booked.
    pub fn add_metrics(&self, trial: &mut Trial, reported: Metrics, usage: &TrialUsage) -> f64 {
        let traced = usage.lines.iter().filter_map(|line| line.fields.get("metrics"));
        let mut own: Metrics = traced.flat_map(metrics_of).chain(reported).collect();
        if let Some(gateway) = &self.run.context.models.frozen {
            own.remove("cost_usd");
            if gateway.model().usd_per_million.is_some() {
                own.insert("cost_usd".into(), usage.records.usd());
            }
            trial.metrics.extend(usage.counts());
        }
        for (name, value) in own {
            // A grader's cost adds to the harness's. For any other metric, the grader's value stands.
            let more = if name == "cost_usd" { value } else { 0.0 };
            trial.metrics.entry(name).and_modify(|graders| *graders += more).or_insert(value);
        }
        usage.records.usd()
    }

    /// Completes and saves the trial of a task that is this one command.
    pub fn save(
        &self,
        mut trial: Trial,
        reported: Metrics,
        finished: &Finished,
        usage: &TrialUsage,
    ) -> Result<(), Halt> {
        let prepaid_usd = self.add_metrics(&mut trial, reported, usage);
        self.run.log(None, &finished.log())?;
        trial.input = self.command.into();
        trial.output = clip(&finished.stdout, LONGEST_TEXT).into();
        trial.seconds = finished.seconds;
        self.run.save_only(trial, prepaid_usd)
    }
}

/// The status of a trial whose process did not end well.
pub(super) fn broken_status(finished: &Finished) -> TrialStatus {
    if finished.ending == Ending::TimedOut { TrialStatus::Timeout } else { TrialStatus::Error }
}
