//! The observations of a race, and the estimates that follow from them. The contests start in `race.rs`.
//!
//! A race depends only on its policy, its limits, the set of its observations and the order of its contests, so
//! `observe` and `note_contest` rebuild it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::allowance::Limits;
use super::cases::Cases;
use super::pool::Pool;
use super::record::Record;
use super::source::{Arm, TrialKey, TrialSource};
use super::verdict::VerdictPlan;
use crate::stats::detectable;

/// How many of the latest arms the noise is estimated from. Older arms are too unlike the current harness.
const POOLED_ARMS: usize = 12;
/// How many of the latest contests the next one learns from.
const REMEMBERED_CONTESTS: usize = 24;
/// A verdict needs six cases that the winner has fixed. A sample that is expected to hold this many has at least six
/// in four runs out of five.
const FIXES_FOR_POWER: f64 = 7.9;

/// The rules of the search and the verdict. A run keeps those that it was begun under.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    /// A triangular test in each contest, and a verdict of a fixed size.
    First,
    /// Contests that learn from the run and fit its caps, and a verdict in stages.
    #[default]
    Adaptive,
}

/// A finished contest.
#[derive(Clone, Copy, Debug)]
pub(super) struct PastContest {
    pub candidate: Arm,
    pub incumbent: Arm,
    pub was_kept: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub rules: Rules,
    /// Keep whatever scores strictly better, and do not race.
    pub is_greedy: bool,
    /// Gives every arm exactly this many full passes, and runs no extra ones to look for noise.
    pub repeats: Option<u32>,
    /// Sizes of fixed, nested screens. A candidate that is behind on one is dropped.
    pub stages: Vec<usize>,
    pub seed: u64,
    /// Whether a lower score is better. This only sets the sign of the figures in a decision's reason, since higher
    /// values are always better here.
    pub minimize: bool,
}

impl Policy {
    /// The number of passes, unless the race chooses it.
    pub(super) fn fixed_passes(&self) -> Option<u32> {
        self.repeats.map(|repeats| repeats.max(1)).or(self.is_greedy.then_some(1))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Noise {
    /// Whether any repeat has disagreed with another.
    pub noisy: bool,
    /// The standard deviation of one full evaluation's objective.
    pub sd: f64,
}

/// An arm's score so far. The winner's is too high on average, because it won by that score. The verdict's figures
/// have no such bias.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Estimate {
    /// The weighted mean of the case means seen.
    pub mean: f64,
    /// The standard error of `mean` that comes from noise. It is unknown until some trial has been repeated.
    pub se: Option<f64>,
    pub complete: bool,
}

#[derive(Clone, Debug)]
pub struct Race {
    pub(super) cases: Cases,
    pub(super) policy: Policy,
    pub(super) records: BTreeMap<Arm, Record>,
    /// How many trials the records hold.
    pub(super) observed: usize,
    /// Each finished contest's candidate and incumbent, in order.
    contests: Vec<(Arm, Arm)>,
    /// The first trials of the candidates whose contests were prepared together.
    pub(super) openings: BTreeMap<Arm, Vec<TrialKey>>,
    /// What the caps leave for the contest in progress and those after it.
    pub limits: Limits,
    /// The arms on which two repeats have disagreed.
    noisy_arms: BTreeSet<Arm>,
    /// The pool of the latest arms, kept until the next observation.
    latest: OnceLock<Pool>,
}

impl Race {
    /// `weights` sum to 1. Cases with the same number in `groups` are always asked for together.
    pub fn new(weights: Vec<f64>, groups: Vec<usize>, mut policy: Policy) -> Self {
        let cases = Cases::new(weights, &groups, policy.seed);
        policy.stages.retain(|size| *size > 0 && cases.screen(*size).len() < cases.groups.len());
        policy.stages.sort_unstable();
        Self {
            cases,
            policy,
            records: BTreeMap::new(),
            observed: 0,
            contests: Vec::new(),
            openings: BTreeMap::new(),
            limits: Limits::default(),
            noisy_arms: BTreeSet::new(),
            latest: OnceLock::new(),
        }
    }

    /// Replaces the groups, unless the policy names its own stages.
    pub fn regroup(&mut self, groups: &[usize]) {
        if self.policy.stages.is_empty() {
            self.cases = Cases::new(std::mem::take(&mut self.cases.weights), groups, self.policy.seed);
        }
    }

    /// Records a trial's value. A trial that is already known keeps the value it has.
    pub fn observe(&mut self, key: TrialKey, value: f64) {
        assert!(value.is_finite(), "{key:?} has no finite value");
        let record = self.records.entry(key.arm).or_default();
        self.observed += usize::from(record.get(key.case, key.repeat).is_none());
        if record.insert(key.case, key.repeat, value, self.cases.len()) {
            self.noisy_arms.insert(key.arm);
        }
        self.latest = OnceLock::new();
    }

    /// Records that a contest has ended, however it did. The incumbent of the next one shows who won.
    pub fn note_contest(&mut self, candidate: Arm, incumbent: Arm) {
        self.contests.push((candidate, incumbent));
        self.openings.remove(&candidate);
    }

    /// How many trials the race has seen.
    pub fn observed(&self) -> usize {
        self.observed
    }

    pub(super) fn trials_left(&self) -> usize {
        self.limits.last_trial.map_or(usize::MAX, |last| last.saturating_sub(self.observed))
    }

    /// The latest contests that led to this incumbent, the oldest first. A tree that was proposed several times counts
    /// once.
    pub(super) fn contests_before(&self, candidate: Arm, incumbent: Arm) -> Vec<PastContest> {
        let mut seen = BTreeSet::from([candidate]);
        let mut winner = incumbent;
        let mut found = Vec::new();
        for &(candidate, incumbent) in self.contests.iter().rev().take(REMEMBERED_CONTESTS) {
            let was_kept = candidate == winner;
            if !was_kept && incumbent != winner {
                break;
            }
            if seen.insert(candidate) || was_kept {
                found.push(PastContest { candidate, incumbent, was_kept });
            }
            winner = incumbent;
        }
        found.reverse();
        found
    }

    pub(super) fn challengers_of(&self, incumbent: Arm) -> usize {
        self.contests.iter().rev().take_while(|(_, other)| *other == incumbent).count()
    }

    /// How many contests have ended, and about how many trials they took.
    pub(super) fn spent_on_contests(&self, candidate: Arm) -> (usize, usize) {
        let others = self.record(candidate).count() + 2 * self.cases.len();
        (self.contests.len(), self.observed.saturating_sub(others))
    }

    pub fn noise(&self) -> Noise {
        let noisy = self.noisy();
        Noise { noisy, sd: if noisy { self.latest().sd(&self.cases.weights) } else { 0.0 } }
    }

    /// The arm's score, or `None` until a case that carries weight has been run.
    pub fn estimate(&self, arm: Arm) -> Option<Estimate> {
        let record = self.records.get(&arm)?;
        let pool = self.latest();
        let mut sum = 0.0;
        let mut seen = 0.0;
        let mut variance = 0.0;
        let mut cases = 0;
        for (case, weight) in self.cases.weights.iter().enumerate() {
            let cell = record.moments(case);
            if cell.count > 0 {
                sum += weight * cell.mean;
                seen += weight;
                variance += weight * weight * pool.noise[case] / f64::from(cell.count);
                cases += 1;
            }
        }
        let se = pool.repeated.then(|| if self.noisy() { variance.sqrt() / seen * pool.unit } else { 0.0 });
        (seen > 0.0).then(|| Estimate { mean: sum / seen, se, complete: cases == self.cases.len() })
    }

    pub fn case_means(&self, arm: Arm) -> Vec<Option<f64>> {
        let cells = (0..self.cases.len()).map(|case| self.record(arm).moments(case));
        cells.map(|cell| (cell.count > 0).then_some(cell.mean)).collect()
    }

    /// The smallest gain over `arm` that `plan` detects with 80% power, if its cases are like these. The cases of a
    /// cluster are taken to move together.
    ///
    /// Returns `None` if that is unknown: nothing was repeated, the clusters are too few for any gain to show, or the
    /// scores are neither noisy nor pass/fail, so that the answer depends on how evenly a gain is spread over the
    /// cases.
    pub fn detectable_gain(&self, arm: Arm, plan: &VerdictPlan) -> Option<f64> {
        let record = self.records.get(&arm)?;
        let weights = &self.cases.weights;
        let pool = Pool::new(&[record], weights);
        if !pool.repeated {
            return None;
        }
        let cases = plan.counted().count();
        let repeats = plan.most_repeats();
        let own_cases = || (0..weights.len()).filter(|case| weights[*case] > 0.0);
        let trials_per_case = f64::from(repeats) * cases as f64 / own_cases().count() as f64;
        let se = if self.noisy() { pool.sd(weights) * (2.0 / trials_per_case).sqrt() } else { 0.0 };
        if plan.is_fixed() {
            return Some(detectable(se, repeats as usize));
        }
        let clusters = plan.clusters().len();
        if clusters < 6 {
            return None;
        }
        let design_effect = plan.design_effect();
        // The pseudo-pair of the verdict's t test widens its standard error by about this factor.
        let through_noise = detectable(se * (design_effect * (1.0 + 4.0 / clusters as f64)).sqrt(), clusters);
        let mut values = own_cases().flat_map(|case| record.values(case));
        if values.all(|(_, value)| value == 0.0 || value.abs() == 1.0) {
            let fixes = (FIXES_FOR_POWER * design_effect / (cases as f64 * f64::from(repeats))).min(1.0);
            return Some(through_noise.max(fixes));
        }
        (through_noise > 0.0).then_some(through_noise)
    }

    pub(super) fn noisy(&self) -> bool {
        !self.noisy_arms.is_empty()
    }

    pub(super) fn record(&self, arm: Arm) -> &Record {
        static UNMEASURED: Record = Record::new();
        self.records.get(&arm).unwrap_or(&UNMEASURED)
    }

    /// The arms that the noise is estimated from: the latest ones up to `newest`, and the last one that showed noise,
    /// so that rare noise is not forgotten.
    pub(super) fn recent(&self, newest: Arm) -> BTreeSet<Arm> {
        let latest = self.records.range(..=newest).rev().take(POOLED_ARMS).map(|(arm, _)| *arm);
        latest.chain(self.noisy_arms.range(..=newest).next_back().copied()).collect()
    }

    fn latest(&self) -> &Pool {
        self.latest.get_or_init(|| {
            let mut arms = self.recent(Arm::MAX);
            if let Some((arm, _)) = self.records.iter().rev().find(|(_, record)| record.rounds() > 1) {
                arms.insert(*arm);
            }
            Pool::new(&arms.iter().map(|arm| self.record(*arm)).collect::<Vec<_>>(), &self.cases.weights)
        })
    }

    /// Runs these trials, and records their values.
    pub fn measure<S: TrialSource>(&mut self, keys: &[TrialKey], source: &mut S) -> Result<(), S::Error> {
        let values = source.measure(keys)?;
        assert_eq!(values.len(), keys.len(), "a trial source gives one value for each key");
        for (key, value) in keys.iter().zip(values) {
            self.observe(*key, value);
        }
        Ok(())
    }
}
