//! Reads the trials of a cell's run.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::folder::Cell;
use crate::config::{Direction, Split};
use crate::input::as_text;
use crate::store::{CandidateId, Metrics, Stage, Trial, TrialStatus, read_journal};

/// A trial, without its texts.
#[derive(Clone)]
pub(super) struct Scored {
    pub task: String,
    /// The case's name.
    pub name: String,
    /// Whether it is a case of a data set, and not a whole task.
    pub is_case: bool,
    pub repeat: u32,
    pub passed: bool,
    pub score: Option<f64>,
    /// What the harness answered, unless it failed to give an answer.
    pub answer: Option<String>,
    pub figures: Metrics,
}

impl Scored {
    fn of(trial: Trial, direction: Direction) -> Self {
        let name = trial.name();
        let tokens = trial.tokens();
        let score = trial.counted_score(direction);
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

/// A candidate's trials, sorted by repeat and name. If a trial gave no score and was run again, the last try counts.
pub(super) fn scored_trials(cell: &Cell, id: CandidateId, stage: Stage) -> Result<Vec<Scored>> {
    trials_in(cell, &cell.run.candidate(id).trials_file(stage))
}

/// The same for any file of trials.
pub(super) fn trials_in(cell: &Cell, file: &Path) -> Result<Vec<Scored>> {
    let mut trials = BTreeMap::new();
    read_journal(file, |trial: Trial| {
        let trial = Scored::of(trial, cell.arm.project().config.direction);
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
    let first = manifests.iter().find(|manifest| manifest.tree == tree && manifest.was_evaluated());
    let winner = first.map_or(verdict.best_candidate_id, |first| first.candidate_id);
    Ok(Some([scored_trials(cell, CandidateId::BASELINE, stage)?, scored_trials(cell, winner, stage)?]))
}
