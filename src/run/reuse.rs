//! Copies into a new run the baseline's trials that `check` or `ablate` has paid for under the same conditions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::events::Event;
use super::state::Run;
use crate::budget::Purchase;
use crate::config::{Mode, Split};
use crate::store::{CandidateId, Journal, RunDir, Stage, Trial, TrialStatus, read_journal};
use crate::strategy::FRESH_REPEATS_FROM;
use crate::task::log_prefix;
use crate::workspace::{CheckoutPool, copy_over, remove_all};

/// No hash shows a change to the model behind a name, or to a package, so trials are only reused while they are new.
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

fn is_recent(run: &RunDir) -> bool {
    let started =
        run.config().ok().and_then(|config| chrono::DateTime::parse_from_rfc3339(&config.started_at).ok());
    started
        .and_then(|time| (chrono::Utc::now() - time.to_utc()).to_std().ok())
        .is_some_and(|age| age < LONGEST_USE)
}

/// Keeps the trials of a finished `check`, and removes those that are too old to be used.
pub(super) fn keep_check(run: &RunDir) -> Result<()> {
    let checks = CheckoutPool::kept_checks();
    let Some(conditions) = run.config()?.conditions else { return Ok(()) };
    let kept = checks.join(conditions);
    for old in RunDir::list(&checks).into_iter().filter(|old| old.path() == kept || !is_recent(old)) {
        remove_all(old.path())?;
    }
    remove_all(&run.store_dir())?;
    remove_all(&run.candidate(CandidateId::BASELINE).workspace())?;
    std::fs::create_dir_all(&checks)?;
    // If another check of the same project has just done this, its trials serve as well.
    std::fs::rename(run.path(), &kept).or_else(|error| if kept.exists() { Ok(()) } else { Err(error.into()) })
}

fn may_reuse(run: &Run) -> bool {
    let project = &run.plan.project;
    matches!(project.mode, Mode::Optimize | Mode::Prune(_)) && !project.overrides.fresh_baseline
}

/// The runs whose trials this one may use, each with what it is called. A check comes first.
fn reusable_runs(run: &Run) -> Vec<(RunDir, String)> {
    let project = &run.plan.project;
    let Some(conditions) = run.record.conditions.as_ref().filter(|_| may_reuse(run)) else {
        return Vec::new();
    };
    let is_ablation = |other: &RunDir| {
        let is_sound = other
            .leaderboard()
            .ok()
            .flatten()
            .and_then(|board| board.verdict)
            .is_some_and(|it| it.voided.is_none());
        is_sound
            && other
                .config()
                .is_ok_and(|it| it.overrides.mode.is_ablation() && it.conditions.as_ref() == Some(conditions))
    };
    let check = (RunDir::at(CheckoutPool::kept_checks().join(conditions)), "`check`".to_owned());
    let ablations =
        RunDir::list(&project.runs_dir).into_iter().rev().filter(is_ablation).map(|it| (it.clone(), it.id()));
    [check].into_iter().chain(ablations).filter(|(other, _)| is_recent(other)).collect()
}

fn baseline_trials(run: &RunDir, stage: Stage) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    read_journal(&run.candidate(CandidateId::BASELINE).trials_file(stage), |trial| trials.push(trial))?;
    Ok(trials)
}

/// Copies the runs that have listed the cases of suites, or measured their start.
pub(super) fn reuse_listings(run: &Run) -> Result<()> {
    let stage = Stage::Probe(Split::Search);
    let Some((source_run, _)) = reusable_runs(run).into_iter().next() else { return Ok(()) };
    if !baseline_trials(run.dir, stage)?.is_empty() {
        return Ok(());
    }
    let mut trials = baseline_trials(&source_run, stage).unwrap_or_default();
    trials.retain(|trial| trial.score.is_some());
    save(run, &source_run, [stage, stage], trials, false)
}

/// Copies the trials that the baseline's contests and the proposer need. The verdict's are always fresh.
pub(super) fn reuse_baseline(run: &Run) -> Result<()> {
    let source_runs = reusable_runs(run);
    let is_own = |check: &RunDir| {
        is_recent(check) && check.config().is_ok_and(|it| it.project_dir == run.record.project_dir)
    };
    if source_runs.is_empty()
        && may_reuse(run)
        && RunDir::list(&CheckoutPool::kept_checks()).iter().any(is_own)
    {
        run.events.send(Event::NotReused)?;
    }
    for (source_run, name) in source_runs {
        let is_ablation = source_run.config()?.overrides.mode.is_ablation();
        let mut count = 0;
        for (split, set) in run.plan.sets.sets().filter(|(split, _)| *split != Split::Test) {
            let stage = Stage::of(split);
            let from = if is_ablation { Stage::Search } else { stage };
            let key = |trial: &Trial| (trial.task_hash.clone(), trial.case.clone(), trial.repeat);
            let mut known: HashSet<_> = baseline_trials(run.dir, stage)?.iter().map(key).collect();
            let wanted: HashSet<_> = set.cases.iter().map(|case| (&case.task.hash, &case.data.id)).collect();
            // A damaged source run only means that the trials are run again.
            let mut trials = baseline_trials(&source_run, from).unwrap_or_default();
            // A log that belongs to no case may tell of any that the source run has run, and some may be held out here.
            let takes_all = trials.iter().all(|trial| wanted.contains(&(&trial.task_hash, &trial.case)));
            // A crash may have been mended since, by something that no hash shows.
            trials.retain(|trial| {
                matches!(trial.status, TrialStatus::Passed | TrialStatus::Failed)
                    && trial.repeat < FRESH_REPEATS_FROM
                    && wanted.contains(&(&trial.task_hash, &trial.case))
                    && known.insert(key(trial))
            });
            count += trials.len();
            save(run, &source_run, [from, stage], trials, takes_all)?;
        }
        if count > 0 {
            run.events.send(Event::Reused { trials: count, from: &name })?;
        }
    }
    Ok(())
}

/// Stores trials of the source run's first stage under this run's second, with their prices and their logs. If it
/// `takes_all`, the stage's other logs come too.
fn save(
    run: &Run,
    source_run: &RunDir,
    [from, to]: [Stage; 2],
    mut trials: Vec<Trial>,
    takes_all: bool,
) -> Result<()> {
    if trials.is_empty() {
        return Ok(());
    }
    let folder = run.dir.candidate(CandidateId::BASELINE);
    let logs = folder.logs_dir(to);
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let own: BTreeSet<String> =
        trials.iter().map(|it| log_prefix(&it.task, it.case.as_deref(), it.repeat)).collect();
    for log in
        std::fs::read_dir(source_run.candidate(CandidateId::BASELINE).logs_dir(from)).into_iter().flatten()
    {
        let log = log?.path();
        let name = name(&log);
        if takes_all || own.range(..=name.clone()).next_back().is_some_and(|prefix| name.starts_with(prefix))
        {
            std::fs::create_dir_all(&logs)?;
            copy_over(&log, &logs.join(name))?;
        }
    }
    let mut prices = BTreeMap::<String, (u64, f64)>::new();
    for trial in &mut trials {
        trial.round = 0;
        trial.reading.is_reused = true;
        for path in &mut trial.artifacts {
            *path = format!("{}/{}", name(&logs), path.split_once('/').map_or("", |(_, rest)| rest));
        }
        if let Some(usd) = trial.metrics.get("cost_usd").filter(|_| !matches!(to, Stage::Probe(_))) {
            let (units, total) = prices.entry(trial.task.clone()).or_default();
            *units += 1;
            *total += usd;
        }
    }
    for (task, (units, usd)) in prices {
        run.budget.note_reused(Purchase::Trials(task), units, usd)?;
    }
    Journal::open(&folder.trials_file(to))?.append(&trials)
}
