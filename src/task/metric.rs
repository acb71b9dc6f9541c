//! The `metric` task: a command prints a number, which is the score.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::harness::{Harness, broken_status};
use super::kind::{Configurable, TaskFault, required};
use super::pattern::{NumberPattern, Seen};
use super::{Loader, Payment, Properties, Start, TaskRun, TaskType};
use crate::budget::Halt;
use crate::env::{Attempt, Input, Notice, Use};
use crate::grader::{ScoreLine, ScoreRange};
use crate::input::JsonPlace;
use crate::process::Ending;
use crate::store::{Metrics, TrialStatus};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Runs in the workspace.
    command: Option<String>,
    /// A regular expression whose group finds the number. Without it, the last line must hold the score.
    pattern: Option<String>,
    /// The score of a run that exceeds `timeout_seconds`. Without it, such a candidate has no score.
    timeout_score: Option<f64>,
}

pub struct Metric {
    command: String,
    pattern: Option<NumberPattern>,
    timeout_score: Option<f64>,
}

impl Configurable for Metric {
    const NAME: &'static str = "metric";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, _: &mut Loader) -> Result<Self, TaskFault> {
        Ok(Self {
            command: required("command", &options.command)?,
            pattern: options.pattern.as_deref().map(NumberPattern::new).transpose()?,
            timeout_score: options.timeout_score,
        })
    }
}

impl TaskType for Metric {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: false,
            score: ScoreRange::Measurement,
            payment: Payment::Metered,
            start: Start::PerCase,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::command(&self.command, Use::Scorer)]
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let harness = Harness::new(run, &self.command);
        let case = run.only_case();
        let mut seen = Seen::default();
        let mut score_lines = 0;
        let (finished, usage) = harness.run_case(case, |program, watch| {
            seen = Seen::default();
            score_lines = 0;
            let finished = watch.run_scorer(program, &mut |line| {
                let line = String::from_utf8_lossy(line);
                match &self.pattern {
                    Some(pattern) => pattern.follow(&mut seen, &line),
                    None => {
                        score_lines +=
                            usize::from(ScoreLine::read(&line).is_some_and(|it| it.score.is_some()))
                    }
                }
            })?;
            Ok(Attempt::of(finished))
        })?;
        if let Some(score) = self.timeout_score.filter(|_| finished.ending == Ending::TimedOut) {
            let feedback = format!("an overrun counts as {score}: it {}", finished.explain());
            let mut trial = run.trial(case, TrialStatus::Timeout, Some(score), &feedback);
            trial.reading.is_timeout_score = true;
            return harness.save(trial, Metrics::new(), &finished, &usage);
        }
        let line = ScoreLine::read(&finished.stdout).unwrap_or_default();
        let score = match &self.pattern {
            _ if !finished.succeeded() => Err(finished.explain()),
            None => line.score.ok_or("its last line has no finite score, as in {\"score\": 0.8}".to_owned()),
            Some(pattern) => {
                score_lines = pattern.count(&finished, &seen);
                let found = pattern.read(&finished, &seen);
                if let Some(warning) = found.warning {
                    run.context.notify(Notice::Warning(format!("in {}, {warning}", run.describe())));
                }
                found.score
            }
        };
        let mut trial = match score {
            Ok(score) => run.trial(case, TrialStatus::Passed, Some(score), &line.feedback),
            Err(why) => {
                let stage =
                    finished.failed_stage.as_ref().map(|stage| format!("; {stage}")).unwrap_or_default();
                run.trial(case, broken_status(&finished), None, &format!("{why}{stage}"))
            }
        };
        trial.reading.score_lines = trial.score.map(|_| score_lines);
        harness.save(trial, line.metrics, &finished, &usage)
    }
}
