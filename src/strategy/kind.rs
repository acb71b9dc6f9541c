//! The `Strategy` trait: what to try next, and how to compare it with the best so far.
//!
//! A strategy is a pure function of what it is shown. That is what lets a resume replay an unfinished round.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::step::Step;
use super::{Arm, Race};

/// How a search moves.
pub trait Strategy: Send + Sync {
    /// How many candidates a round proposes.
    fn batch_size(&self) -> usize;

    /// What the next round builds on.
    fn next_parents(&self, standings: &Standings) -> Parents;

    /// What to measure next in a contest, or its decision.
    fn next_step(&self, race: &Race, challenger: Arm, incumbent: Arm) -> Step {
        race.step(challenger, incumbent)
    }
}

/// The search so far. Candidates are given by their numbers.
pub struct Standings<'a> {
    pub best: usize,
    /// The number that the round's first candidate will get.
    pub next_candidate: usize,
    /// Works out the distinct, fully scored candidates: the best first, and then by age. On a long run that takes time.
    pub contenders: &'a dyn Fn() -> Vec<Contender>,
}

/// A candidate that could be a parent.
pub struct Contender {
    pub candidate: usize,
    /// Its mean on each case, turned so that higher is better.
    pub case_means: Vec<f64>,
    pub is_on_frontier: bool,
}

/// A strategy's plan for a round.
pub struct Parents {
    /// The parent of each of the round's candidates.
    pub for_proposals: Vec<usize>,
    /// The candidates that are worth merging into the best, the most promising first.
    pub merge_partners: Vec<usize>,
}

/// One strategy. Its fields are the top-level keys of the config that it reads.
pub struct StrategyKind {
    pub name: &'static str,
    pub build: fn(&Value) -> serde_json::Result<Box<dyn Strategy>>,
}

impl StrategyKind {
    pub(super) const fn of<S: Strategy + DeserializeOwned + 'static>(name: &'static str) -> Self {
        Self { name, build: |config| Ok(Box::new(S::deserialize(config)?)) }
    }
}
