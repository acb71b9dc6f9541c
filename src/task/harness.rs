//! Runs a command in the candidate's workspace, with a trace file and a way to the frozen model, and meters it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::TaskRun;
use super::artifacts::{ARTIFACTS, Kept, add_totals, artifacts_dir, case_folder, cost_in, make_empty};
use super::run::LONGEST_TEXT;
use super::tally::Source;
use super::trace::{TraceFile, TrialUsage};
use super::watch::Watch;
use crate::budget::{Halt, ReportedCost, outage_of};
use crate::env::{Attempt, Notice, Program, Role, Variables};
use crate::grader::CaseData;
use crate::model::{CallRecords, GatewayToken};
use crate::process::{Ending, Finished, Listener, clip};
use crate::store::{Metrics, Trial, TrialStatus, metrics_of};

/// What a harness has used for one case, in the form in which a trial takes it.
#[derive(Serialize, Deserialize)]
pub(super) struct Used {
    /// The harness's own metrics, and the cost.
    own: Metrics,
    /// The gateway's counts, which have the last word.
    counts: Metrics,
    /// The part of the cost that has been booked.
    prepaid_usd: f64,
    #[serde(default)]
    artifacts: Kept,
}

impl Used {
    /// Adds the `totals` of trajectories.
    fn add_totals(&mut self, run: &TaskRun, totals: &Metrics) {
        let mut all = std::mem::take(&mut self.own);
        all.extend(self.counts.clone());
        add_totals(run, &mut all, totals);
        self.counts.retain(|name, count| all.get(name) == Some(count));
        self.own = all;
    }

    /// Keeps the files that the harness has left in `folder` for this case.
    pub fn keep_artifacts(&mut self, run: &TaskRun, case: &CaseData, folder: &Path) -> Result<()> {
        let kept = Kept::of_case(run, case.id.as_deref(), folder)?;
        self.add_totals(run, &kept.totals);
        self.artifacts = kept;
        Ok(())
    }

    /// Whether asking again would cost something.
    pub fn was_paid(&self) -> bool {
        self.prepaid_usd > 0.0
            || self.own.get("cost_usd") > Some(&0.0)
            || self.counts.get("model_calls").is_some_and(|calls| *calls > 0.0)
    }

    /// Adds it to a graded trial. Returns the cost that has already been booked.
    pub fn add_to(self, trial: &mut Trial) -> f64 {
        self.artifacts.name_in(trial);
        trial.metrics.extend(self.counts);
        for (name, value) in self.own {
            // A grader's cost adds to the harness's. For any other metric, the grader's value stands.
            let more = if name == "cost_usd" { value } else { 0.0 };
            trial.metrics.entry(name).and_modify(|graders| *graders += more).or_insert(value);
        }
        self.prepaid_usd
    }
}

/// A task's command in the candidate's workspace.
#[derive(Clone, Copy)]
pub(super) struct Harness<'a, 'b> {
    pub run: &'a TaskRun<'a, 'b>,
    pub command: &'a str,
    pub timeout: Duration,
}

impl<'a, 'b> Harness<'a, 'b> {
    /// With the task's own timeout.
    pub fn new(run: &'a TaskRun<'a, 'b>, command: &'a str) -> Self {
        Self { run, command, timeout: run.task.timeout }
    }

    /// The folder behind `METAHARNESS_ARTIFACTS`.
    pub fn artifacts_dir(&self) -> Result<PathBuf> {
        Ok(artifacts_dir(self.run.workspace()?))
    }

    /// False only if the folder for artifacts is known to be empty.
    pub fn may_have_artifacts(&self) -> bool {
        let entries = self.artifacts_dir().ok().and_then(|folder| folder.read_dir().ok());
        entries.is_none_or(|mut entries| entries.next().is_some())
    }

    /// Where a program that runs many cases has left the files of the case `id`, if it has left any.
    pub fn artifacts_of(&self, id: &str) -> Result<Option<PathBuf>> {
        Ok(case_folder(&self.artifacts_dir()?, id))
    }

    /// A new trace file for the next process, which also starts with no artifacts and with the state as it was prepared.
    pub fn trace_file(&self) -> Result<TraceFile> {
        let workspace = self.run.workspace()?;
        make_empty(&self.artifacts_dir()?)?;
        if let Some(state) = self.run.batch.state {
            workspace.restore_state(state)?;
        }
        TraceFile::new(workspace.home())
    }

    /// A token for the frozen model, if there is one.
    pub fn token(&self, trace: &TraceFile) -> Option<GatewayToken> {
        let gateway = self.run.context.models.frozen.as_ref()?;
        Some(gateway.issue_token(self.run.batch.account(&self.run.task.id), Some(trace.file.clone())))
    }

    /// The command, with its variables.
    pub fn program(&self, trace: &TraceFile, token: Option<&GatewayToken>) -> Result<Program> {
        let artifacts = trace.path().with_file_name(ARTIFACTS);
        let mut variables: Variables = self.run.variables().trace_file(trace.path()).artifacts(&artifacts);
        if let Some((gateway, token)) = self.run.context.models.frozen.as_ref().zip(token) {
            variables = variables.gateway(gateway, token);
        }
        if self.run.batch.is_preparation || self.run.batch.state.is_some() {
            variables = variables.state_dir(&self.run.workspace()?.state_dir());
        }
        Ok(Program::shell(self.command, self.timeout).variables(variables))
    }

    /// Runs the program once.
    pub fn execute(&self, program: Program, listener: &mut dyn Listener) -> Result<Finished> {
        self.run.workspace()?.run_with(Role::Harness(self.run.batch.split), program, listener)
    }

    /// Has `attempt` run the program for one case, again after each outage, until the result is the candidate's own.
    pub fn run_case(
        &self,
        case: &CaseData,
        mut attempt: impl FnMut(Program, &mut Watch) -> Result<Attempt<Finished>, Halt>,
    ) -> Result<(Finished, TrialUsage), Halt> {
        let run = self.run;
        let workspace = run.workspace()?;
        run.context.retries().run(&run.describe(), || {
            if !run.task.shares_checkout {
                workspace.check_out(run.batch.tree)?;
            }
            let trace = self.trace_file()?;
            let token = self.token(&trace);
            let program = self.program(&trace, token.as_ref())?;
            let mut watch = Watch::new(run, trace, token.as_ref());
            let attempted = attempt(program, &mut watch);
            let usage = watch.finish();
            let attempted = attempted?;
            let mut usage = usage?;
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
                Attempt::Again(problem) => {
                    if let Some(usd) = cost_in(&self.artifacts_dir()?) {
                        usage.tally.add(run, Source::FinalTrace, &ReportedCost::dollars(ARTIFACTS, usd))?;
                    }
                    // Another try must fit under the cap.
                    usage.tally.book(run, usage.tally.usd())?;
                    Attempt::Again(problem)
                }
            })
        })
    }

    /// The outage to blame for a timeout. Time that went on waiting for the provider was not the harness's.
    pub fn delay_of(&self, records: &CallRecords, finished: &Finished) -> Option<String> {
        let delay: f64 = records.calls.iter().filter(|call| call.retries > 0).map(|call| call.seconds).sum();
        // One brief 429 must not excuse a harness that never stops.
        (finished.ending == Ending::TimedOut && delay > self.timeout.as_secs_f64() / 10.0)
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

    /// Joins what the harness has traced and `reported` with what the gateway has measured.
    pub fn used(&self, reported: Metrics, usage: &TrialUsage) -> Used {
        let mut own = Metrics::new();
        // The steps of a trajectory add up.
        let other_lines = usage.lines.iter().filter(|line| line.trajectory.is_none());
        let traced = other_lines.filter_map(|line| line.fields.get("metrics"));
        for (name, value) in traced.flat_map(metrics_of) {
            let is_repeated = own.insert(name.clone(), value).is_some();
            if is_repeated && !name.contains("cost") && !reported.contains_key(&name) {
                self.run.context.notify(Notice::Warning(format!(
                    "{} traces the metric `{name}` more than once in a trial, and only the last counts; \
                     trace the total if they should add up",
                    self.run.describe()
                )));
            }
        }
        own.extend(reported);
        own.remove("cost_usd");
        let gateway = self.run.context.models.frozen.as_ref();
        let measured = gateway.filter(|it| it.model().usd_per_million.is_some()).map(|_| usage.records.usd());
        // A harness that never called the gateway has paid someone else.
        let usd = if usage.records.calls.is_empty() { usage.tally.usd().or(measured) } else { measured };
        own.extend(usd.map(|usd| ("cost_usd".to_owned(), usd)));
        let counts = gateway.map(|_| usage.counts()).unwrap_or_default();
        let prepaid_usd = usage.records.usd() + usage.tally.booked();
        let mut used = Used { own, counts, prepaid_usd, artifacts: Kept::default() };
        used.add_totals(self.run, &usage.trajectory_totals());
        used
    }

    /// Adds what the harness has used to a graded trial. Returns the cost that has already been booked.
    pub fn add_metrics(&self, trial: &mut Trial, reported: Metrics, usage: &TrialUsage) -> f64 {
        self.used(reported, usage).add_to(trial)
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
        self.run.keep_artifacts(&mut trial, &self.artifacts_dir()?)?;
        trial.input = self.command.into();
        trial.output = clip(&finished.stdout, LONGEST_TEXT).into();
        trial.seconds = finished.seconds;
        trial.reading.failed_stage = finished.failed_stage.clone();
        self.run.save_only(trial, prepaid_usd)
    }
}

/// The status of a trial whose process did not end well.
pub(super) fn broken_status(finished: &Finished) -> TrialStatus {
    if finished.ending == Ending::TimedOut { TrialStatus::Timeout } else { TrialStatus::Error }
}
