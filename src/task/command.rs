//! The `command` task: a command must end with the expected exit status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::harness::Harness;
use super::kind::{Configurable, TaskFault, required};
use super::{Loader, Payment, Properties, Start, TaskRun, TaskType};
use crate::budget::Halt;
use crate::env::{Attempt, Input, Use};
use crate::grader::{ScoreLine, ScoreRange};
use crate::input::JsonPlace;
use crate::process::Ending;
use crate::store::TrialStatus;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Runs in the workspace.
    command: Option<String>,
    /// The exit status that passes. Default: 0.
    expect_exit_code: Option<i32>,
}

pub struct Command {
    command: String,
    expected_status: i32,
}

impl Configurable for Command {
    const NAME: &'static str = "command";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, _: &mut Loader) -> Result<Self, TaskFault> {
        Ok(Self {
            command: required("command", &options.command)?,
            expected_status: options.expect_exit_code.unwrap_or(0),
        })
    }
}

impl TaskType for Command {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: false,
            score: ScoreRange::PassOrFail,
            payment: Payment::Metered,
            start: Start::SharedCheckout,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::command(&self.command, Use::Scorer)]
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let harness = Harness::new(run, &self.command);
        let case = run.only_case();
        let wanted = Ending::Exited(self.expected_status);
        let (finished, usage) = harness.run_case(case, |program, watch| {
            let finished = watch.run_scorer(program, &mut |_| {})?;
            // A task may expect the very status that otherwise asks for another try.
            Ok(if finished.ending == wanted { Attempt::Done(finished) } else { Attempt::of(finished) })
        })?;
        let mut trial = match finished.ending {
            ending if ending == wanted => run.pass_or_fail(case, true, ""),
            Ending::TimedOut => run.trial(case, TrialStatus::Timeout, Some(0.0), &finished.explain()),
            _ => run.pass_or_fail(case, false, &finished.explain()),
        };
        if let Ending::Exited(status) = finished.ending {
            trial.returncode = Some(status);
        }
        trial.expected = self.expected_status.into();
        let reported = ScoreLine::read(&finished.stdout).unwrap_or_default().metrics;
        harness.save(trial, reported, &finished, &usage)
    }
}
