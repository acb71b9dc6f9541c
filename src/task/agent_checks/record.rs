//! Adds the checks' results to a trial, and keeps its paid session when the judge cannot be asked yet.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checks::{AgentChecks, Work};
use crate::budget::{Halt, Loss, PartialCost};
use crate::env::Notice;
use crate::grader::Grade;
use crate::input::sha256;
use crate::process::clip;
use crate::store::{Trial, TrialStatus, read_optional_json, write_json};
use crate::strategy::{figure, tidy};
use crate::task::TaskRun;
use crate::task::run::LONGEST_TEXT;
use crate::workspace::remove_all;

/// The most bytes of one check's output in a trial's feedback.
const LONGEST_NOTE: usize = 2 << 10;

/// A trial whose commands have run. The rubrics need only its patch, so it can wait for them across a resume.
#[derive(Serialize, Deserialize)]
pub struct CheckedTrial {
    trial: Trial,
    patch: String,
    /// How many of the rubrics are done.
    judged: usize,
    /// The part of its `cost_usd` that has been booked.
    prepaid_usd: f64,
}

/// Where a trial waits for the judge. It is not among the logs, since those are shown to proposers.
fn waiting_file(run: &TaskRun) -> Result<PathBuf> {
    let key = serde_json::to_vec(&(run.batch.tree, &run.task.hash, run.batch.repeat))?;
    Ok(run.batch.logs.with_extension("unjudged").join(format!("{}.json", sha256(key.as_slice())?)))
}

/// The trial that an earlier process has left for the judge.
pub fn resume_trial(run: &TaskRun) -> Result<Option<CheckedTrial>> {
    let mut waiting: Option<CheckedTrial> = read_optional_json(&waiting_file(run)?)?;
    if let Some(waiting) = &mut waiting {
        waiting.trial.round = run.batch.round;
    }
    Ok(waiting)
}

impl CheckedTrial {
    /// A trial that has no work to check.
    pub fn without_work(checks: &AgentChecks, trial: Trial) -> Self {
        Self { trial, patch: String::new(), judged: checks.rubrics.len(), prepaid_usd: 0.0 }
    }

    /// Runs the commands on the solver's `work`, whose changes are `patch`.
    pub fn new<'a>(
        checks: &AgentChecks,
        run: &TaskRun,
        trial: Trial,
        patch: &[u8],
        work: impl FnOnce() -> Result<Work<'a>>,
    ) -> Result<Self, Halt> {
        let mut checked =
            Self { trial, patch: String::from_utf8_lossy(patch).into(), judged: 0, prepaid_usd: 0.0 };
        if checks.commands.is_empty() {
            return Ok(checked);
        }
        let work = work()?;
        for command in &checks.commands {
            match work.run(command, patch).map_err(Halt::from) {
                Ok((result, output)) => {
                    checked.add(run, &command.name, result.map_err(|why| format!("it {why}")), &output)?;
                }
                Err(Halt::Failed(error)) if !command.is_needed => {
                    checked.add(run, &command.name, Err(format!("{error:#}")), "")?;
                }
                Err(halt) => return Err(halt),
            }
        }
        Ok(checked)
    }

    /// Asks the judge, and saves the trial. `cost` is what the solver has cost in this process.
    pub fn finish(
        mut self,
        checks: &AgentChecks,
        run: &TaskRun,
        prompt: &str,
        cost: PartialCost,
    ) -> Result<(), Halt> {
        let file = waiting_file(run)?;
        if let Err(halt) = self.judge(checks, run, prompt) {
            run.report(Loss::Halted(cost))?;
            self.prepaid_usd = self.trial.metrics.get("cost_usd").copied().unwrap_or(0.0);
            write_json(&file, &self, false)?;
            return Err(halt);
        }
        self.trial.feedback = clip(self.trial.feedback.trim_start(), LONGEST_TEXT).into_owned();
        run.save_only(self.trial, self.prepaid_usd)?;
        Ok(remove_all(&file)?)
    }

    fn judge(&mut self, checks: &AgentChecks, run: &TaskRun, prompt: &str) -> Result<(), Halt> {
        let trace = |lines: &str| run.append(None, "trace.jsonl", lines);
        for rubric in checks.rubrics.iter().skip(self.judged) {
            let grading = rubric.check.grade(run.context, &run.task.id, prompt, &self.patch, &trace)?;
            let metrics = &mut self.trial.metrics;
            // Without the solver's part, the judge's cost would be taken for the whole trial's.
            let counted = grading.usd.filter(|_| metrics.contains_key("cost_usd"));
            self.prepaid_usd += counted.unwrap_or(0.0);
            let calls = Some(grading.calls as f64);
            for (name, more) in
                [("judge_calls", calls), ("judge_cost_usd", grading.usd), ("cost_usd", counted)]
            {
                if let Some(more) = more {
                    let sum = metrics.entry(name.into()).or_default();
                    *sum = tidy(*sum + more);
                }
            }
            self.add(run, &rubric.name, grading.result, "")?;
            self.judged += 1;
        }
        Ok(())
    }

    /// Records one check's result in the metrics, the log and the feedback.
    fn add(&mut self, run: &TaskRun, name: &str, result: Result<Grade, String>, output: &str) -> Result<()> {
        let (heading, details, has_passed) = match result {
            Ok(grade) => {
                self.trial.metrics.insert(name.into(), grade.score);
                let details = if output.is_empty() { grade.feedback } else { output.to_owned() };
                (format!("gave {}", figure(grade.score)), details, grade.status == TrialStatus::Passed)
            }
            Err(why) => {
                // The same words for every trial, so that the user hears them once.
                run.context.notify(Notice::Warning(format!(
                    "the agent check `{name}` could not measure some trials, which therefore lack that metric; \
                     their feedback and logs say why"
                )));
                ("could not measure".into(), why, false)
            }
        };
        let heading = format!("the agent check `{name}` {heading}");
        let details = details.trim_end();
        if !has_passed {
            self.trial.feedback += format!("\n{heading}\n{}", clip(details, LONGEST_NOTE)).trim_end();
        }
        run.log(None, &format!("{}\n", format!("=== {heading}\n{details}").trim_end()))
    }
}
