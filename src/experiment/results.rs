//! The trials that an experiment compares, gathered from its runs: the rows of `results.csv`.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::control::combine_samples;
use super::trials::{Scored, scored_trials, verdict_trials};
use super::{CellOutcome, CellStatus, Kind};
use crate::config::Direction;
use crate::stats::child_seed;
use crate::store::{CandidateId, Stage};
use crate::strategy::{FRESH_REPEATS_FROM, tidy};

const COLUMNS: [&str; 10] =
    ["config", "task", "passed", "group", "repeat", "seconds", "tokens", "cost_usd", "seed", "tags"];
/// Columns that are there only if a trial has them.
const OPTIONAL: [&str; 7] =
    ["turns", "first_attempt_passed", "planned", "score", "minimize", "search", "task_score"];

/// A cell's trials, grouped by the `config` that they have in the results.
fn configs(outcome: &CellOutcome, baseline: &str) -> Result<Vec<(String, Vec<Scored>)>> {
    let cell = &outcome.cell;
    let arm = outcome.cell.arm;
    let own = || scored_trials(cell, CandidateId::BASELINE, Stage::Search);
    Ok(match arm.kind {
        // A failed cell's trials are included, because leaving them out would make the variant look better.
        Kind::Variant => vec![(arm.name.clone(), own()?)],
        _ if outcome.status != CellStatus::Finished => Vec::new(),
        Kind::Optimize => [baseline.to_owned(), arm.name.clone()]
            .into_iter()
            .zip(verdict_trials(cell)?.into_iter().flatten())
            .collect(),
        Kind::Control => {
            let names = ["best", "vote"].map(|way| format!("{} ({way})", arm.name));
            names.into_iter().zip(combine_samples(own()?, arm.project().config.direction.sign())).collect()
        }
    })
}

/// The columns and rows of `results.csv`. A cell whose trials cannot be read is marked as failed.
pub fn results(outcomes: &mut [CellOutcome]) -> (Vec<&'static str>, Vec<Map<String, Value>>) {
    let is_taken = outcomes.iter().any(|outcome| outcome.cell.arm.name == "baseline");
    let baseline = if is_taken { "unoptimized" } else { "baseline" };
    let mut found = Vec::new();
    for outcome in outcomes {
        match configs(outcome, baseline) {
            Ok(configs) => {
                found.extend(configs.into_iter().map(|(name, trials)| (outcome.cell.clone(), name, trials)))
            }
            Err(error) => {
                outcome.status = CellStatus::Failed;
                outcome.error = Some(format!("{error:#}"));
            }
        }
    }
    let pass = |trial: &Scored| u64::from(trial.repeat % FRESH_REPEATS_FROM);
    let passes = found.iter().flat_map(|(.., trials)| trials).map(pass).max().unwrap_or(0) + 1;
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    for (cell, config, trials) in &found {
        let arm = cell.arm;
        let seed = cell.run.config().ok().map(|config| config.seed);
        let tasks: HashMap<_, _> = match arm.kind {
            Kind::Optimize => arm.plan.sets.for_verdict().tasks().map(|task| (&task.id, task)).collect(),
            _ => arm.plan.sets.search.tasks().map(|task| (&task.id, task)).collect(),
        };
        // With a `score` expression, the direction does not say which task score is better. Task scores then go in
        // `task_score`, a column that `stats` does not compare.
        let is_objective = arm.project().config.score.is_none();
        for trial in trials {
            let task = tasks.get(&trial.task);
            let repeat = u64::from(cell.trial - 1) * passes + pass(trial) + 1;
            // Skip tasks of weight 0, which only prepare a checkout. Also skip duplicates, which arise because every
            // optimizing arm measures the baseline with the same seed.
            if task.is_some_and(|task| task.weight == 0.0)
                || !seen.insert((&arm.group, config, &trial.name, repeat))
            {
                continue;
            }
            let flag = |name| trial.figure(name).map(|value| value != 0.0);
            let row = json!({
                "config": config, "task": trial.name, "passed": trial.passed, "group": arm.group, "repeat": repeat,
                "seconds": trial.figure("seconds").map(tidy), "tokens": trial.figure("tokens"),
                "cost_usd": trial.figure("cost_usd").map(tidy),
                "seed": seed.map(|seed| child_seed(seed, "trial", trial.repeat.into())),
                "tags": task.map(|task| task.tags.join(";")), "turns": trial.figure("turns"),
                "first_attempt_passed": flag("first_attempt_passed"), "planned": flag("planned"),
                "score": trial.score.filter(|_| is_objective), "task_score": trial.score.filter(|_| !is_objective),
                "minimize": (is_objective && arm.project().config.direction == Direction::Minimize).then_some(true),
                "search": (arm.kind == Kind::Optimize && *config == arm.name).then_some(cell.trial),
            });
            rows.extend(row.as_object().cloned());
        }
    }
    let is_informative = |column: &&str| {
        let repeats_passed = |row: &Map<_, _>| {
            column.ends_with("score")
                && row["minimize"].is_null()
                && row[*column] == f64::from(row["passed"] == true)
        };
        rows.iter().any(|row| !row[*column].is_null() && !repeats_passed(row))
    };
    (COLUMNS.into_iter().chain(OPTIONAL.into_iter().filter(is_informative)).collect(), rows)
}
