//! One trial of an `agent` task: the solver's attempts, the check of each, the logs and the cost.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::check::{Check, files_for_check, without_answers};
use super::doubt::{doubt_about, warnings_about};
use super::trees::Trees;
use crate::agent::{Agent, Conclusion, Outcome, Session, SessionOwner, Status, run_sessions};
use crate::budget::{Charge, Halt, Loss, PartialCost};
use crate::env::{Notice, Role, RunContext, Use, Variables, Workspace};
use crate::process::clip;
use crate::store::{Metrics, Trial, TrialStatus};
use crate::strategy::tidy;
use crate::task::agent_checks::{AgentChecks, CheckedTrial, Work, resume_trial};
use crate::task::artifacts::{artifacts_dir, make_empty};
use crate::task::kind::Checked;
use crate::task::run::bounded;
use crate::task::{TaskInfo, TaskRun};
use crate::workspace::{Purpose, TreeId};

/// The most bytes of a check's output that a later attempt, or a trial's feedback, holds.
const LONGEST_FAILURE: usize = 8 << 10;
/// The most bytes of the solver's diff in a log.
const LONGEST_DIFF: usize = 256 << 10;
const MISSING_PROGRAM: &str = "the `check` of an agent task could not find or run a program, which counts against \
     the candidate; unless the solver is to write that program, install it, for example with `setup_command`";
const UNREADABLE_REPORT: &str = "the `check` of an agent task left a report of its tests that cannot be read, which \
     counts against the candidate; unless the solver's work broke it, correct `check` or `runner` and start a new run";

/// Who is to do what, and how it is checked.
pub(super) struct Assignment {
    pub solver: Arc<dyn Agent>,
    pub prompt: String,
    pub check: Check,
    pub attempts: u32,
    pub trees: Trees,
    pub agent_checks: AgentChecks,
}

/// What a trial's sessions have used, those that were retried included.
#[derive(Default)]
struct Totals {
    metrics: Metrics,
    /// Sessions that may have cost something and have not said how much.
    unpriced_sessions: u32,
}

impl Totals {
    fn add(&mut self, outcome: &Outcome) {
        let usage = outcome.usage;
        let tokens = [usage.input_tokens, usage.output_tokens].into_iter().flatten().reduce(|a, b| a + b);
        let figures = [
            ("turns", usage.turns),
            ("input_tokens", usage.input_tokens),
            ("output_tokens", usage.output_tokens),
            ("tokens", tokens),
            ("cost_usd", usage.cost_usd),
        ];
        for (name, figure) in figures {
            if let Some(figure) = figure {
                *self.metrics.entry(name.into()).or_default() += figure;
            }
        }
    }

    fn cost(&self) -> PartialCost {
        PartialCost {
            usd: self.metrics.get("cost_usd").copied().unwrap_or(0.0),
            is_complete: self.unpriced_sessions == 0,
        }
    }

    fn to_metrics(&self) -> Metrics {
        let mut metrics: Metrics =
            self.metrics.iter().map(|(name, sum)| (name.clone(), tidy(*sum))).collect();
        // The $0 of a refused session must not be taken for the cost of the one that did the work.
        if self.unpriced_sessions > 0 && metrics.get("cost_usd") == Some(&0.0) {
            metrics.remove("cost_usd");
        }
        metrics
    }
}

/// Runs the trial and saves it. If it halts, what it has cost so far is still reported.
pub(super) fn run_trial(assignment: &Assignment, run: &TaskRun) -> Result<(), Halt> {
    let mut totals = Totals::default();
    match resume_trial(run)?.map_or_else(|| make_attempts(assignment, run, &mut totals), Ok) {
        Ok(trial) => trial.finish(&assignment.agent_checks, run, &assignment.prompt, totals.cost()),
        Err(halt) => run.report(Loss::Halted(totals.cost())).and(Err(halt)),
    }?;
    // The trial is saved, and a fault of the machine will show in the next one.
    assignment.check.warn_if_solution_fails(&assignment.trees, run).ok();
    Ok(())
}

fn make_attempts(assignment: &Assignment, run: &TaskRun, totals: &mut Totals) -> Result<CheckedTrial, Halt> {
    let context = run.context;
    let start = assignment.trees.start(context, run.batch.tree)?;
    let checks = &assignment.agent_checks;
    let work = |tree| work_to_check(assignment, context, run.task, [start, tree], run.variables());
    checks.must_start(|| work(start))?;
    let workspace = assignment.trees.workspace(context, Purpose::Solver)?;
    make_empty(&artifacts_dir(&workspace))?;
    let mut attempt = SolverAttempt { run, workspace: &workspace, start, tree: start, number: 0, totals };
    let mut prompt = assignment.prompt.clone();
    let mut seconds = 0.0;
    let mut planned = None;
    let mut skills = Some(BTreeSet::new());
    loop {
        attempt.number += 1;
        attempt.log("prompt", &format!("{}\n", prompt.trim_end()))?;
        let outcome = match attempt.measure(assignment, &prompt)? {
            Measured::Work(outcome) => *outcome,
            Measured::Nothing(why) => {
                let trial = Trial {
                    input: bounded(&assignment.prompt.as_str().into()),
                    metrics: attempt.totals.to_metrics(),
                    seconds,
                    ..run.trial(run.only_case(), TrialStatus::Error, None, &why)
                };
                return Ok(CheckedTrial::without_work(checks, trial));
            }
        };
        seconds += outcome.seconds;
        planned = planned.or(outcome.planned);
        skills = skills.zip(outcome.skills.as_ref()).map(|(earlier, more)| &earlier | more);
        let diff = context.repositories()?.source.objects.patch(start, attempt.tree)?;
        attempt.log("changes", &clip(&String::from_utf8_lossy(&diff), LONGEST_DIFF))?;

        let (status, feedback) = if outcome.status == Status::TimedOut {
            (TrialStatus::Timeout, format!("the solver {}", outcome.ending_text()))
        } else {
            let Checked { passed, has_run, lacks_program, is_report_unreadable, ending, output, .. } =
                assignment.check.score(
                    &assignment.trees,
                    context,
                    run.task,
                    attempt.tree,
                    &run.variables(),
                )?;
            if !has_run && lacks_program {
                context.notify(Notice::Warning(MISSING_PROGRAM.into()));
            }
            if !has_run && is_report_unreadable {
                context.notify(Notice::Warning(UNREADABLE_REPORT.into()));
            }
            attempt.log(&ending, &output)?;
            let failure = format!("{ending}\n{}", clip(&output, LONGEST_FAILURE));
            prompt = format!(
                "{}\n\nAn earlier attempt at this is in the working tree, and {failure}\nCorrect the work.",
                assignment.prompt
            );
            match &outcome.status {
                _ if passed => (TrialStatus::Passed, String::new()),
                Status::Failed(why) => (TrialStatus::Error, format!("the solver failed: {why}\n{failure}")),
                _ => (TrialStatus::Failed, failure),
            }
        };
        let passed = status == TrialStatus::Passed;
        if passed || status == TrialStatus::Timeout || attempt.number >= assignment.attempts {
            let mut metrics = attempt.totals.to_metrics();
            metrics.extend([
                ("attempts".into(), attempt.number.into()),
                ("first_attempt_passed".into(), (passed && attempt.number == 1).into()),
                ("planned".into(), (planned == Some(true)).into()),
            ]);
            metrics.extend(skills.as_ref().map(|names| ("skills_loaded".into(), names.len() as f64)));
            let mut trial = Trial {
                input: bounded(&assignment.prompt.as_str().into()),
                output: bounded(&outcome.final_text.into()),
                metrics,
                skills,
                seconds,
                ..run.trial(run.only_case(), status, Some(passed.into()), &feedback)
            };
            attempt.keep_artifacts(&mut trial)?;
            return CheckedTrial::new(checks, run, trial, &diff, || work(attempt.tree));
        }
    }
}

/// What `agent_checks` run on: the `tree` that the solver has made of `start`, with its own tests.
pub(super) fn work_to_check<'a>(
    assignment: &Assignment,
    context: &'a RunContext<'a>,
    task: &'a TaskInfo,
    [start, tree]: [TreeId; 2],
    variables: Variables,
) -> Result<Work<'a>> {
    let readable = files_for_check(context, task)?;
    let workspace = assignment.trees.workspace(context, Purpose::Check)?;
    Ok(Work { task, workspace, start, tree, variables, readable })
}

/// What an attempt has shown.
enum Measured {
    Work(Box<Outcome>),
    /// The solver works with the baseline's files, and not with the candidate's.
    Nothing(String),
}

/// One attempt of the solver.
struct SolverAttempt<'a, 'b> {
    run: &'a TaskRun<'a, 'b>,
    workspace: &'a Workspace<'a>,
    /// The commit with the harness files, which is the workspace's only commit.
    start: TreeId,
    /// What the attempt begins with: `start`, or the work of the attempt before.
    tree: TreeId,
    number: u32,
    totals: &'a mut Totals,
}

impl SolverAttempt<'_, '_> {
    fn log(&self, heading: &str, text: &str) -> Result<()> {
        self.run.log(None, &format!("=== attempt {}: {heading}\n{text}", self.number))
    }

    /// The file with the solver's events in this attempt.
    fn stream_file(&self, attempt: u32) -> PathBuf {
        self.run.log_file(None, &format!("attempt{attempt}.jsonl"))
    }

    /// Keeps what the solver has left in all attempts so far, and names its events and transcripts as the trace.
    fn keep_artifacts(&self, trial: &mut Trial) -> Result<()> {
        self.run.keep_artifacts(trial, &artifacts_dir(self.workspace))?;
        let streams = (1..=self.number).map(|attempt| self.stream_file(attempt));
        let traces = streams.flat_map(|stream| [stream.clone(), Session::transcript_of(&stream)]);
        trial.artifacts.extend(
            traces
                .filter(|file| file.exists())
                .filter_map(|file| Some(file.file_name()?.to_str()?.to_owned())),
        );
        Ok(())
    }

    /// Runs the solver until a session can be scored, and keeps its work in `tree`.
    ///
    /// A session that is in doubt is run once more. In between, a session with the baseline's files shows whether the
    /// candidate's are the cause: a broken settings file would otherwise stop the run, and every resume of it.
    fn measure(&mut self, assignment: &Assignment, prompt: &str) -> Result<Measured, Halt> {
        let context = self.run.context;
        let solver = &*assignment.solver;
        let doubt = match self.solve_for_score(solver, prompt)? {
            Ok(outcome) => return Ok(Measured::Work(outcome.into())),
            Err(doubt) => doubt,
        };
        context.notify(Notice::Retrying { what: self.what(solver), problem: doubt, wait: Duration::ZERO });
        let baseline = assignment.trees.start(context, context.baseline)?;
        if self.start != baseline {
            self.log("a session with the baseline's files, for comparison", "")?;
            let mut control = SolverAttempt { start: baseline, tree: baseline, totals: self.totals, ..*self };
            if let Err(doubt) = control.solve_for_score(solver, &assignment.prompt)? {
                return Err(self.halt_in_doubt(solver, &doubt));
            }
            make_empty(&artifacts_dir(self.workspace))?;
        }
        match self.solve_for_score(solver, prompt)? {
            Ok(outcome) => Ok(Measured::Work(outcome.into())),
            Err(doubt) if self.start == baseline => Err(self.halt_in_doubt(solver, &doubt)),
            Err(doubt) => Ok(Measured::Nothing(format!(
                "the solver works with the baseline's files, but with these it twice {doubt}"
            ))),
        }
    }

    /// Runs one session, outages aside. Unless it is in doubt, its work becomes `tree`.
    fn solve_for_score(&mut self, solver: &dyn Agent, prompt: &str) -> Result<Result<Outcome, String>, Halt> {
        let outcome = self.solve(solver, prompt)?;
        let work = self.workspace.snapshot()?.tree;
        let has_edited = work != self.tree;
        if let Some(doubt) = doubt_about(&outcome, has_edited) {
            return Ok(Err(doubt));
        }
        for warning in warnings_about(solver.name(), &outcome, has_edited) {
            self.run.context.notify(Notice::Warning(warning));
        }
        self.tree = work;
        Ok(Ok(outcome))
    }

    fn what(&self, solver: &dyn Agent) -> String {
        format!("{} on {}", solver.name(), self.run.describe())
    }

    fn halt_in_doubt(&self, solver: &dyn Agent, doubt: &str) -> Halt {
        let remedy = "see that the solver works when you run it yourself, then continue with --resume";
        self.halt(&format!("{} {doubt}\n{remedy}", self.what(solver)))
    }

    fn halt(&self, problem: &str) -> Halt {
        let log = self.run.log_file(None, "log");
        anyhow!("{problem}\nNothing was scored for it. See {}.", log.display()).into()
    }

    fn solve(&mut self, solver: &dyn Agent, prompt: &str) -> Result<Outcome, Halt> {
        let run = self.run;
        let own_files =
            run.task.files_for(&[Use::Solver]).cloned().chain(solver.find_program().ok().flatten());
        let session = Session {
            context: run.context,
            workspace: self.workspace,
            role: Role::Solver,
            prompt,
            timeout: run.task.timeout,
            max_usd: None,
            variables: run.variables().attempt(self.number).artifacts(&artifacts_dir(self.workspace)),
            readable: &without_answers(run.context, own_files)?,
            stream_file: &self.stream_file(self.number),
            folder: None,
            number: self.number as usize,
            required_text: &[],
            editable: None,
        };
        let what = self.what(solver);
        let problem = match run_sessions(solver, &what, session, self)? {
            Conclusion::Counts(outcome) => return Ok(outcome),
            Conclusion::Silent(_, why) => format!("{what} ran out of time twice: {why}"),
            Conclusion::Fatal { problem, remedy } => format!("{what}: {problem}\n{remedy}"),
        };
        Err(self.halt(&problem))
    }
}

impl SessionOwner for SolverAttempt<'_, '_> {
    /// There is no dollar limit, since a trial that the cap cut short would be scored as the harness's failure.
    fn begin(&mut self) -> Result<Option<f64>, Halt> {
        self.workspace.check_out_over(self.tree, self.start)?;
        // It counts as unpriced until it reports back, in case it never does.
        self.totals.unpriced_sessions += 1;
        Ok(None)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        if outcome.charge() != Charge::Unknown {
            self.totals.unpriced_sessions -= 1;
        }
        self.totals.add(outcome);
        let errors = outcome.finished.as_ref().map_or("", |finished| &finished.stderr);
        let warnings: String =
            outcome.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        let said = format!("{}\n{warnings}{}", outcome.final_text.trim_end(), clip(errors, LONGEST_FAILURE));
        Ok(self.log(&format!("the solver {}", outcome.ending_text()), &format!("{}\n", said.trim()))?)
    }
}
