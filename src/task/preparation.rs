//! A task's `prepare_command`, by which a harness learns before it answers.

use std::time::Duration;

use super::TaskRun;
use super::artifacts::make_empty;
use super::feedback::load_errors_in;
use super::harness::{Harness, broken_status};
use crate::budget::Halt;
use crate::config::seconds;
use crate::env::{Attempt, Input, Notice, Use};
use crate::grader::CaseData;
use crate::input::some_of;
use crate::process::{Ending, Finished};
use crate::store::{CandidateId, Metrics, Trial, TrialStatus};
use crate::workspace::TreeId;

const DEFAULT_TIMEOUT_SECONDS: f64 = 3600.0;
/// Every state stays in the run folder, and a cluster's workers get it in one piece.
const MOST_STATE_BYTES: u64 = 1 << 30;

pub struct Preparation {
    pub command: String,
    timeout: Duration,
}

impl Preparation {
    /// From the keys `prepare_command` and `prepare_timeout_seconds`.
    pub(super) fn new(command: &Option<String>, timeout: Option<f64>) -> Result<Option<Self>, String> {
        match command {
            None if timeout.is_some() => {
                Err("`prepare_timeout_seconds` has no `prepare_command`; add that, or remove it".into())
            }
            None => Ok(None),
            Some(command) if command.trim().is_empty() => {
                Err("`prepare_command` is empty; write a command, or remove the key".into())
            }
            Some(command) => {
                let timeout = seconds(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
                let timeout = timeout.map_err(|why| format!("`prepare_timeout_seconds` {why}"))?;
                Ok(Some(Self { command: command.clone(), timeout }))
            }
        }
    }

    pub(super) fn input(&self) -> Input {
        Input::command(&self.command, Use::Scorer)
    }

    /// Runs the command, and saves a trial that has its cost and either names the state or says why there is none.
    pub(super) fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let harness = Harness { timeout: self.timeout, ..Harness::new(run, &self.command) };
        let no_case = CaseData::default();
        let (finished, usage) = harness.run_case(&no_case, |program, watch| {
            make_empty(&run.workspace()?.state_dir())?;
            Ok(Attempt::of(watch.run_scorer(program, &mut |_| {})?))
        })?;
        let trial = match store_state(run, &finished)? {
            Ok(state) => {
                let mut trial: Trial = run.trial(&no_case, TrialStatus::Passed, None, "");
                trial.reading.state = Some(state);
                trial
            }
            Err(why) => {
                run.trial(&no_case, broken_status(&finished), None, &format!("`prepare_command` {why}"))
            }
        };
        harness.save(trial, Metrics::new(), &finished, &usage)
    }
}

/// The inner error says what the command did instead of leaving a state.
fn store_state(run: &TaskRun, finished: &Finished) -> anyhow::Result<Result<TreeId, String>> {
    if !finished.succeeded() {
        let mut why = finished.explain();
        if run.has_private_task_logs() && run.batch.candidate != CandidateId::BASELINE {
            why =
                format!("{}\n{}", finished.ending_text(), load_errors_in(&finished.stderr)).trim_end().into();
        }
        if finished.ending == Ending::TimedOut {
            why += "\nIts limit is `prepare_timeout_seconds`.";
        }
        return Ok(Err(why));
    }
    let stored = match run.context.objects().import_state(&run.workspace()?.state_dir(), MOST_STATE_BYTES)? {
        Ok(stored) => stored,
        Err(why) => return Ok(Err(format!("left a $METAHARNESS_STATE_DIR that {why}"))),
    };
    let warn = |what: String| run.context.notify(Notice::Warning(format!("{} {what}", run.describe())));
    if stored.is_empty {
        warn(
            "leaves nothing in $METAHARNESS_STATE_DIR, and no file that it writes elsewhere reaches a trial"
                .into(),
        );
    }
    if !stored.redacted.is_empty() {
        let files = some_of(stored.redacted.iter().map(|file| file.display()), 3);
        warn(format!(
            "leaves a key in {files}, which trials get with the key replaced; have the harness read it from the \
             environment"
        ));
    }
    Ok(Ok(stored.tree))
}
