//! The cases of the tasks that must be run to name them. A run finds them once, and keeps them as trials.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::config::Split;
use crate::grader::CaseData;
use crate::store::{CandidateId, RunDir, Stage, Trial, read_journal};

/// The cases by their task's hash.
#[derive(Default)]
pub struct Listings(HashMap<String, Vec<CaseData>>);

impl Listings {
    /// Those that a run has found so far.
    pub fn read(run: &RunDir) -> Result<Self> {
        let mut listings = Self::default();
        for trial in Self::trials(run)?.into_iter().filter(|trial| trial.score.is_some()) {
            let cases = serde_json::from_value(trial.output);
            let cases =
                cases.with_context(|| format!("the list of the cases of `{}` is damaged", trial.task))?;
            listings.0.entry(trial.task_hash).or_insert(cases);
        }
        Ok(listings)
    }

    /// The trials that have listed cases, or tried to, from the oldest to the newest.
    pub fn trials(run: &RunDir) -> Result<Vec<Trial>> {
        let mut trials = Vec::new();
        let file = run.candidate(CandidateId::BASELINE).trials_file(Stage::Probe(Split::Search));
        read_journal(&file, |trial: Trial| trials.extend(trial.case.is_none().then_some(trial)))?;
        Ok(trials)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, task_hash: &str) -> Option<&[CaseData]> {
        self.0.get(task_hash).map(Vec::as_slice)
    }
}
