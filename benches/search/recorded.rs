//! The recorded trials of real agents on Terminal-Bench, from the folder that `METAHARNESS_DATA` names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct RecordedTrial {
    config: String,
    task: String,
    pub passed: f64,
}

/// The trials by agent and task.
pub struct Recorded(Vec<Vec<Vec<RecordedTrial>>>);

impl Recorded {
    /// `None` if the variable is not set.
    pub fn load() -> Option<Self> {
        let file = PathBuf::from(std::env::var_os("METAHARNESS_DATA")?).join("terminal-bench/trials.csv");
        let mut reader =
            csv::Reader::from_path(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let mut agents = BTreeMap::<String, BTreeMap<String, Vec<RecordedTrial>>>::new();
        for trial in reader.deserialize::<RecordedTrial>() {
            let trial = trial.expect("a row of the recorded trials");
            agents
                .entry(trial.config.clone())
                .or_default()
                .entry(trial.task.clone())
                .or_default()
                .push(trial);
        }
        Some(Self(agents.into_values().map(|tasks| tasks.into_values().collect()).collect()))
    }

    pub fn agents(&self) -> usize {
        self.0.len()
    }

    pub fn tasks(&self) -> usize {
        self.0[0].len()
    }

    pub fn trials(&self, agent: usize, task: usize) -> &[RecordedTrial] {
        &self.0[agent][task]
    }

    pub fn pass_rates(&self, agent: usize) -> Vec<f64> {
        let rate = |trials: &Vec<RecordedTrial>| {
            trials.iter().map(|it| it.passed).sum::<f64>() / trials.len() as f64
        };
        self.0[agent].iter().map(rate).collect()
    }

    pub fn score(&self, agent: usize) -> f64 {
        self.pass_rates(agent).iter().sum::<f64>() / self.tasks() as f64
    }

    pub fn weakest(&self) -> usize {
        (0..self.agents()).min_by(|a, b| self.score(*a).total_cmp(&self.score(*b))).expect("there are agents")
    }
}
