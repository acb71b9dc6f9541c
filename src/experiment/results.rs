//! The trials that an experiment compares, gathered from its runs: the rows of `results.csv`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::control::pool;
use super::folder::Cell;
use super::{CellOutcome, CellStatus, Kind};
use crate::config::{Direction, Split};
use crate::input::as_text;
use crate::stats::child_seed;
use crate::store::{CandidateId, Metrics, Stage, Trial, TrialStatus, read_journal};
use crate::strategy::{FRESH_REPEATS_FROM, tidy};

const COLUMNS: [&str; 10] =
    ["config", "task", "passed", "group", "repeat", "seconds", "tokens", "cost_usd", "seed", "tags"];
/// Columns that are there only if a trial has them.
const OPTIONAL: [&str; 7] =
    ["turns", "first_attempt_passed", "planned", "score", "minimize", "search", "task_score"];

/// A trial, without its texts.
#[derive(Clone)]
pub(super) struct Scored {
    pub task: String,
    /// The case's name.
    pub name: String,
    /// Whether it is a data set's.
    pub is_case: bool,
    pub repeat: u32,
    pub passed: bool,
    pub score: Option<f64>,
    /// What the harness answered, unless it broke down.
    pub answer: Option<String>,
    pub figures: Metrics,
}

impl Scored {
    fn of(trial: Trial, direction: Direction) -> Self {
        let (name, tokens, score) = (trial.name(), trial.tokens(), trial.counted_score(direction));
        let mut figures = trial.metrics;
        figures.entry("seconds".into()).or_insert(trial.seconds);
        figures.extend(tokens.map(|tokens| ("tokens".to_owned(), tokens)));
        let answered =
            trial.case.is_some() && matches!(trial.status, TrialStatus::Passed | TrialStatus::Failed);
        Self {
            name,
            is_case: trial.case.is_some(),
            task: trial.task,
            repeat: trial.repeat,
            passed: trial.status == TrialStatus::Passed,
            score,
            answer: answered.then(|| as_text(&trial.output).trim().to_owned()),
            figures,
        }
    }

    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures.get(name).copied()
    }
}

/// A candidate's trials by repeat and name. Of one that was run again after it gave no score, the last counts.
pub(super) fn scored_trials(cell: &Cell, id: CandidateId, stage: Stage) -> Result<Vec<Scored>> {
    let mut trials = BTreeMap::new();
    read_journal(&cell.run.candidate(id).trials_file(stage), |trial: Trial| {
        let trial = Scored::of(trial, cell.arm.project.config.direction);
        trials.insert((trial.repeat, trial.name.clone()), trial);
    })?;
    Ok(trials.into_values().collect())
}

/// The fresh trials of the baseline and of the winner, if the run has a verdict.
pub(super) fn verdict_trials(cell: &Cell) -> Result<Option<[Vec<Scored>; 2]>> {
    let Some(verdict) = cell.run.leaderboard()?.and_then(|board| board.verdict) else { return Ok(None) };
    let stage = if verdict.on == Split::Test { Stage::Test } else { Stage::Verdict };
    // Trials are kept with the first candidate that had the tree.
    let manifests = cell.run.manifests()?;
    let tree = manifests.get(verdict.best_candidate_id.0).and_then(|best| best.tree);
    let first = manifests.iter().find(|manifest| manifest.tree == tree && manifest.was_entered());
    let winner = first.map_or(verdict.best_candidate_id, |first| first.candidate_id);
    Ok(Some([scored_trials(cell, CandidateId::BASELINE, stage)?, scored_trials(cell, winner, stage)?]))
}

/// A cell's trials under the configs that they stand for.
fn configs(outcome: &CellOutcome, baseline: &str) -> Result<Vec<(String, Vec<Scored>)>> {
    let (cell, arm) = (&outcome.cell, outcome.cell.arm);
    let own = || scored_trials(cell, CandidateId::BASELINE, Stage::Search);
    Ok(match arm.kind {
        // Also those of a cell that failed: leaving them out would flatter the variant.
        Kind::Variant => vec![(arm.name.clone(), own()?)],
        _ if outcome.status != CellStatus::Finished => Vec::new(),
        Kind::Optimize => [baseline.to_owned(), arm.name.clone()]
            .into_iter()
            .zip(verdict_trials(cell)?.into_iter().flatten())
            .collect(),
        Kind::Control => {
            let names = ["best", "vote"].map(|way| format!("{} ({way})", arm.name));
            names.into_iter().zip(pool(own()?, arm.project.config.direction.sign())).collect()
        }
    })
}

/// The columns and rows of `results.csv`. A cell whose trials cannot be read is marked as failed.
pub fn results(outcomes: &mut [CellOutcome]) -> (Vec<&'static str>, Vec<Map<String, Value>>) {
    let is_taken = outcomes.iter().any(|outcome| outcome.cell.arm.name == "baseline");
    let (baseline, mut found) = (if is_taken { "unoptimized" } else { "baseline" }, Vec::new());
    for outcome in outcomes {
        match configs(outcome, baseline) {
            Ok(configs) => {
                found.extend(configs.into_iter().map(|(name, trials)| (outcome.cell.clone(), name, trials)))
            }
            Err(error) => (outcome.status, outcome.error) = (CellStatus::Failed, Some(format!("{error:#}"))),
        }
    }
    let pass = |trial: &Scored| u64::from(trial.repeat % FRESH_REPEATS_FROM);
    let passes = found.iter().flat_map(|(.., trials)| trials).map(pass).max().unwrap_or(0) + 1;
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    for (cell, config, trials) in &found {
        let (arm, seed) = (cell.arm, cell.run.config().ok().map(|config| config.seed));
        let tasks: HashMap<_, _> = match arm.kind {
            Kind::Optimize => arm.project.verdict_suite().tasks().map(|task| (&task.id, task)).collect(),
            _ => arm.project.search.tasks().map(|task| (&task.id, task)).collect(),
        };
        // The direction of an expression says nothing of which task score is better, so `stats` must not find them.
        let is_objective = arm.project.config.score.is_none();
        for trial in trials {
            let (task, repeat) =
                (tasks.get(&trial.task), u64::from(cell.trial - 1) * passes + pass(trial) + 1);
            // Tasks of weight 0 only prepare a checkout. Optimizing arms each measure the baseline, with one seed.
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
                "minimize": (is_objective && arm.project.config.direction == Direction::Minimize).then_some(true),
                "search": (arm.kind == Kind::Optimize && *config == arm.name).then_some(cell.trial),
            });
            rows.extend(row.as_object().cloned());
        }
    }
    let says_more = |column: &&str| {
        let repeats_passed = |row: &Map<_, _>| {
            column.ends_with("score")
                && row["minimize"].is_null()
                && row[*column] == f64::from(row["passed"] == true)
        };
        rows.iter().any(|row| !row[*column].is_null() && !repeats_passed(row))
    };
    (COLUMNS.into_iter().chain(OPTIONAL.into_iter().filter(says_more)).collect(), rows)
}
