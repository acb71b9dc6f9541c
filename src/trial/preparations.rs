//! The states that a run's `prepare_command`s have left. Each serves all stages of its tree and repeat.

use std::collections::HashMap;

use anyhow::Result;

use crate::config::Split;
use crate::store::{CandidateId, Metrics, RunDir, Trial, read_journal};
use crate::strategy::{Arm, FRESH_REPEATS_FROM};
use crate::task::{BatchInfo, Task, TaskSets};
use crate::workspace::TreeId;

/// One run of a `prepare_command`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PreparationKey<'a> {
    pub arm: Arm,
    pub repeat: u32,
    /// The first task with that id and command, and its split. The command sees no more than that split's trials do.
    pub task_hash: &'a str,
    pub split: Split,
}

/// What such a run has left.
#[derive(Clone)]
pub(super) struct Prepared {
    pub state: TreeId,
    /// What it took, as the trials that use it report that.
    pub metrics: Metrics,
}

impl Prepared {
    pub fn new(state: TreeId, seconds: f64, own: &Metrics) -> Self {
        let mut metrics: Metrics =
            own.iter().map(|(name, value)| (format!("prepare_{name}"), *value)).collect();
        metrics.entry("prepare_seconds".into()).or_insert(seconds);
        Self { state, metrics }
    }
}

/// Those that have succeeded. One that has failed runs again whenever its trials do.
pub(super) struct Preparations<'a> {
    sets: &'a TaskSets,
    /// By id and command: the split and hash of the first such task.
    first_tasks: HashMap<(String, String), (Split, &'a str)>,
    done: HashMap<PreparationKey<'a>, Prepared>,
}

impl<'a> Preparations<'a> {
    pub fn new(sets: &'a TaskSets) -> Self {
        let mut first_tasks = HashMap::new();
        for (split, set) in sets.sets() {
            for (task, preparation) in set.tasks().filter_map(|task| Some((task, task.kind.preparation()?))) {
                let name = (task.id.clone(), preparation.command.clone());
                first_tasks.entry(name).or_insert((split, task.hash.as_str()));
            }
        }
        Self { sets, first_tasks, done: HashMap::new() }
    }

    /// The preparation that a batch of `task` needs, if it needs one.
    pub fn key(&self, task: &Task, batch: &BatchInfo) -> Option<PreparationKey<'a>> {
        let command = &task.kind.preparation()?.command;
        let &(split, task_hash) = self.first_tasks.get(&(task.id.clone(), command.clone()))?;
        Some(PreparationKey { arm: batch.candidate.0, repeat: batch.repeat, task_hash, split })
    }

    /// Loads those that a candidate's folder holds.
    pub fn read(&mut self, run: &RunDir, id: CandidateId) -> Result<()> {
        for (split, set) in self.sets.sets() {
            let tasks: Vec<&Task> = set.tasks().filter(|task| task.kind.preparation().is_some()).collect();
            if tasks.is_empty() {
                continue;
            }
            read_journal(&run.candidate(id).preparations_file(split), |trial: Trial| {
                let task = tasks.iter().find(|task| task.hash == trial.task_hash);
                if let Some((task, state)) = task.zip(trial.reading.state) {
                    let key =
                        PreparationKey { arm: id.0, repeat: trial.repeat, task_hash: &task.hash, split };
                    self.insert(key, Prepared::new(state, trial.seconds, &trial.metrics));
                }
            })?;
        }
        Ok(())
    }

    pub fn get(&self, key: &PreparationKey<'a>) -> Option<&Prepared> {
        self.done.get(key)
    }

    pub fn insert(&mut self, key: PreparationKey<'a>, prepared: Prepared) {
        self.done.insert(key, prepared);
    }

    /// Whether the search has prepared an arm more than once, and always got the same state.
    pub fn is_steady(&self, arm: Arm) -> bool {
        let mut first = HashMap::new();
        let own = self.done.iter().filter(|(key, _)| key.arm == arm && key.repeat < FRESH_REPEATS_FROM);
        let agrees = own.clone().all(|(key, it)| *first.entry(key.task_hash).or_insert(it.state) == it.state);
        agrees && own.count() > first.len()
    }

    /// Forgets an arm's states of the verdict's repeats.
    pub fn forget_fresh(&mut self, arm: Arm) {
        self.done.retain(|key, _| key.arm != arm || key.repeat < FRESH_REPEATS_FROM);
    }
}
