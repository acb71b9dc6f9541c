//! Before a run can be planned, the tasks that must be run to name their cases are run on the baseline.

use super::events::{Event, Observer};
use super::leaderboard::write_leaderboard;
use super::missing_paths::explain_missing_paths;
use super::resume::{LoadPlan, resume_on};
use super::reuse::reuse_listings;
use super::start::{Machine, Opened};
use super::state::{Run, with_run};
use super::stop::stop;
use super::warnings::config_warnings;
use super::{Ended, Plan, RunError};
use crate::store::{CandidateId, Leaderboard, Stage, StopReason};
use crate::strategy::TrialKey;
use crate::task::Listings;

/// A run whose plan has all its cases.
pub(super) struct Listed {
    pub opened: Opened,
    /// What casts doubt on the lists.
    pub warnings: Vec<String>,
}

/// Lists the missing cases, and opens the run again with them. The error is how the run has ended instead.
pub(super) fn list_cases(
    opened: Opened,
    load: LoadPlan,
    machine_for: &dyn Fn(&Plan) -> anyhow::Result<Machine>,
    observer: Observer,
) -> Result<Listed, Box<Ended>> {
    if !opened.plan.sets.has_unlisted() {
        return Ok(Listed { opened, warnings: Vec::new() });
    }
    let dir = opened.dir.clone();
    let ended = |error| Box::new(Ended { run: dir.clone(), error });
    let options = opened.config.overrides.clone();
    let is_resumed = opened.is_resumed;
    let listed = with_run(opened, observer, |run| match run_listings(run) {
        Ok(warnings) => Ok(Some(warnings)),
        Err(error) if let Some(cap) = error.cap() => stop(run, Ok(cap.stop_reason())).map(|()| None),
        Err(error) => {
            let error = explain_missing_paths(run, Err(error)).map(|()| StopReason::Error);
            stop(run, error).map(|()| None)
        }
    });
    let warnings = listed.map_err(|error| ended(Some(error)))?.ok_or_else(|| ended(None))?;
    let reopen = || {
        let mut opened = resume_on(load, options, dir.clone(), machine_for)?;
        let found = config_warnings(&opened.plan, &opened.plan.baseline()?);
        opened.warnings = found.iter().map(|it| it.problem.to_string()).chain(warnings.clone()).collect();
        opened.is_resumed = is_resumed;
        anyhow::Ok(opened)
    };
    Ok(Listed { opened: reopen().map_err(|error| ended(Some(error.into())))?, warnings })
}

fn run_listings(run: &mut Run) -> Result<Vec<String>, RunError> {
    run.board = Leaderboard::default();
    write_leaderboard(run)?;
    reuse_listings(run)?;
    let arm = run.runner.add(CandidateId::BASELINE, run.context.baseline)?;
    let mut warnings = Vec::new();
    for (split, set) in run.plan.sets.sets() {
        for (position, case) in set.cases.iter().enumerate().filter(|(_, case)| case.is_unlisted()) {
            let task = &case.task;
            if Listings::read(run.dir)?.get(&task.hash).is_some() {
                continue;
            }
            run.events.send(Event::Listing { task: &task.id })?;
            run.runner.prefetch(Stage::Probe(split), &[TrialKey { arm, case: position, repeat: 0 }])?;
            run.verify_scoring_files()?;
            let trials = Listings::trials(run.dir)?;
            let Some(trial) = trials.iter().rfind(|trial| trial.task_hash == task.hash) else { continue };
            if trial.score.is_none() {
                let problem = format!("gave no list of cases for `{}`: {}", task.id, trial.feedback);
                return Err(RunError::BrokenBaseline(problem));
            }
            warnings.extend(
                (!trial.feedback.is_empty()).then(|| format!("the task `{}` {}", task.id, trial.feedback)),
            );
        }
    }
    Ok(warnings)
}
