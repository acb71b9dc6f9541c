//! Explains a failure of the baseline that names a path which the original has and the copy lacks.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::budget::Halt;
use crate::config::Split;
use crate::env::{Notice, Use};
use crate::input::{Problem, some_of};
use crate::run::RunError;
use crate::run::hashes::name;
use crate::run::state::Run;
use crate::store::{CandidateId, Stage, Trial, TrialStatus, read_journal};
use crate::workspace::Failure;

/// How many different failures are looked through.
const MOST_FAILURES: usize = 200;

/// Adds the explanations to the error of a baseline that has no score, and otherwise warns with them.
pub(super) fn explain_missing_paths(run: &Run, scored: Result<(), RunError>) -> Result<(), RunError> {
    let stopped_with = match &scored {
        Ok(()) => None,
        Err(RunError::BrokenBaseline(problem)) => Some(problem.clone()),
        Err(RunError::Halt(Halt::Failed(error))) => Some(format!("{error:#}")),
        Err(_) => return scored,
    };
    // A failure to explain must not take the place of the failure itself.
    let problems = find(run, stopped_with).unwrap_or_else(|error| {
        tracing::debug!("{error:#}");
        Vec::new()
    });
    if let Err(RunError::BrokenBaseline(problem)) = scored {
        let notes: String = problems.iter().map(|note| format!("\nNote that {note}")).collect();
        return Err(RunError::BrokenBaseline(problem + &notes));
    }
    for problem in problems {
        run.context.notify(Notice::Warning(problem.to_string()));
    }
    scored
}

fn find(run: &Run, stopped_with: Option<String>) -> Result<Vec<Problem>> {
    let mut failures = BTreeSet::from_iter(stopped_with.map(|text| Failure { text, is_crash: true }));
    for stage in [Stage::Search, Stage::Selection] {
        read_journal(&run.dir.candidate(CandidateId::BASELINE).trials_file(stage), |trial: Trial| {
            let is_crash = trial.status == TrialStatus::Error;
            // The feedback on a data set's wrong answer is about that answer.
            let is_failed_task = trial.status == TrialStatus::Failed && trial.case.is_none();
            if failures.len() < MOST_FAILURES && (is_crash || is_failed_task) {
                failures.extend(silent_commands(run, stage, &trial));
                failures.insert(Failure { text: trial.feedback, is_crash });
            }
        })?;
    }
    if failures.is_empty() {
        return Ok(Vec::new());
    }
    let mut problems = run.plan.baseline()?.explain_missing(&failures, &run.plan.project.dir)?;
    problems.extend(hidden_by_inference(run, &failures));
    Ok(problems)
}

/// The files that the failures name, and that the sandbox hides only because of a script's text.
fn hidden_by_inference(run: &Run, failures: &BTreeSet<Failure>) -> Option<Problem> {
    let hidden = run.plan.files.inferred.hidden_from_harness.get(&Split::Search)?;
    let is_named = |name: &String| failures.iter().any(|failure| failure.text.contains(name));
    let names: Vec<String> =
        hidden.iter().map(|file| name(&run.plan.project.dir, file)).filter(is_named).collect();
    (run.context.launcher.has_sandbox() && !names.is_empty()).then(|| {
        Problem::new(
            format!(
                "{} is hidden from the search tasks, since it seems to belong to a held-out task or a grader",
                some_of(&names, 5)
            ),
            "if it holds no answers, list it in the search task's `files`",
        )
    })
}

/// The commands of a trial that failed without a word, as `test -f data/train.csv` does.
fn silent_commands(run: &Run, stage: Stage, trial: &Trial) -> Vec<Failure> {
    let status = trial.feedback.strip_prefix("exited with status ");
    if status.is_none_or(|status| status.parse::<i32>().is_err()) {
        return Vec::new();
    }
    let tasks = run.runner.set(stage).tasks().filter(|task| task.id == trial.task);
    let commands = tasks.flat_map(|task| task.inputs_for(&[Use::Scorer])).filter_map(|input| input.command());
    commands.map(|command| Failure { text: command.to_owned(), is_crash: true }).collect()
}
