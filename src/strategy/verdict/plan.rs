//! What a verdict compares, and the most trials that it may take.

use std::collections::BTreeMap;

/// The verdict numbers its repeats from here, so it shares no seed with the search.
pub const FRESH_REPEATS_FROM: u32 = 1_000_000;
/// On noisy tasks each arm gets about this many trials, in at most `MOST_REPEATS` passes.
const TRIALS_PER_ARM: usize = 240;
const MOST_REPEATS: usize = 10;
/// With fewer repeats than this, a test over repeats has too little power.
const FEWEST_NOISY_REPEATS: usize = 5;
/// How many passes must agree before a difference counts as exact. With two, a coin flip would look like an exact
/// gain once in 16 verdicts. With three, it does once in 64.
pub(super) const PASSES_FOR_EXACT: u32 = 3;

/// What the verdict generalizes over.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Sampling {
    /// The cases are a sample of others like them. A case's repeats are one cluster.
    Cases,
    /// Only these very tasks matter, so only the repeats are a sample.
    Fixed,
}

/// Where a verdict on a sample of cases may stop early.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Staging {
    Never,
    AfterPasses,
    /// Also within the first pass, if all cases weigh the same.
    AfterCases,
}

/// A metric that is compared beside the score. A trial source gives its values by its position in the plan.
#[derive(Clone, Copy, Debug)]
pub enum MetricKind {
    /// A trial can save on it by giving up.
    Cost,
    /// A cost that the machine's load affects. If `is_shared`, it does so for many cases at once.
    WallTime {
        is_shared: bool,
    },
    Mark,
    /// A mark if its values lie between 0 and 1. Otherwise it is not known which way is better.
    Check,
}

/// The aim of a better metric with a score that is worse by at most `margin`.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// Its position in the plan's metrics.
    pub metric: usize,
    pub margin: f64,
}

#[derive(Clone, Debug)]
pub struct VerdictPlan {
    /// One for each case, summing to 1.
    pub weights: Vec<f64>,
    /// One for each case. Cases with the same number are a cluster, which counts as one observation.
    pub cluster_of: Vec<usize>,
    /// Sets of cases with a weight that also get figures of their own.
    pub slices: Vec<Vec<usize>>,
    /// The same, for sets that also get a status.
    pub data_sets: Vec<Vec<usize>>,
    pub metrics: Vec<MetricKind>,
    pub goal: Option<Goal>,
    pub staging: Staging,
    /// Whether one process answers many cases, so that the sides can only take turns in blocks.
    pub runs_in_blocks: bool,
    /// The number of its first repeat.
    pub first_repeat: u32,
    /// A single cluster is always treated as `Fixed`.
    pub sampling: Sampling,
    /// Whether the search saw noise. This only sets the number of trials, and the verdict is valid either way.
    pub noisy: bool,
    /// Whether all cases of a pass may depend on one random draw, as they do on a training. If the repeats then
    /// differ, a claim must also hold over them.
    pub has_shared_luck: bool,
    /// Overrides the number of repeats. A test over repeats takes at least three.
    pub repeats: Option<u32>,
    /// Lowers the number of repeats that it would choose, to fit a cap.
    pub repeat_limit: Option<u32>,
    /// Whether one fresh pass has already given both arms the values that two passes of the search gave.
    pub confirmed: bool,
    /// Decides which arm goes first in each repeat.
    pub seed: u64,
}

impl VerdictPlan {
    /// A plan of a fixed size for a noisy sample of cases that are independent of each other.
    pub fn new(weights: Vec<f64>) -> Self {
        Self {
            cluster_of: (0..weights.len()).collect(),
            weights,
            slices: Vec::new(),
            data_sets: Vec::new(),
            metrics: Vec::new(),
            goal: None,
            staging: Staging::Never,
            runs_in_blocks: false,
            first_repeat: FRESH_REPEATS_FROM,
            sampling: Sampling::Cases,
            noisy: true,
            has_shared_luck: false,
            repeats: None,
            repeat_limit: None,
            confirmed: false,
            seed: 0,
        }
    }

    /// The cases that carry weight.
    pub(in crate::strategy) fn counted(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|case| self.weights[*case] > 0.0)
    }

    /// The same cases, cluster by cluster.
    pub(in crate::strategy) fn clusters(&self) -> Vec<Vec<usize>> {
        let mut clusters = BTreeMap::<usize, Vec<usize>>::new();
        for case in self.counted() {
            clusters.entry(self.cluster_of[case]).or_default().push(case);
        }
        clusters.into_values().collect()
    }

    /// The factor by which the variance of a score grows if the cases of each cluster move together.
    pub(in crate::strategy) fn design_effect(&self) -> f64 {
        let weight = |cluster: &Vec<usize>| cluster.iter().map(|case| self.weights[*case]).sum::<f64>();
        let together: f64 = self.clusters().iter().map(|cluster| weight(cluster).powi(2)).sum();
        together / self.counted().map(|case| self.weights[case].powi(2)).sum::<f64>()
    }

    pub(in crate::strategy) fn is_fixed(&self) -> bool {
        self.sampling == Sampling::Fixed || self.clusters().len() < 2
    }

    /// The plan for these cases alone.
    pub(super) fn select(&self, cases: &[usize]) -> Self {
        let total: f64 = cases.iter().map(|case| self.weights[*case]).sum();
        Self {
            weights: cases.iter().map(|case| self.weights[*case] / total).collect(),
            cluster_of: cases.iter().map(|case| self.cluster_of[*case]).collect(),
            slices: Vec::new(),
            data_sets: Vec::new(),
            metrics: Vec::new(),
            ..*self
        }
    }

    /// The most passes that each arm gets.
    pub fn most_repeats(&self) -> u32 {
        let fewest = if self.is_fixed() || self.has_shared_luck { PASSES_FOR_EXACT } else { 1 };
        self.wanted_repeats().min(self.repeat_limit.map_or(u32::MAX, |limit| limit.max(fewest)))
    }

    fn wanted_repeats(&self) -> u32 {
        let scaled = TRIALS_PER_ARM.div_ceil(self.weights.len().max(1)).min(MOST_REPEATS);
        match (self.repeats, self.is_fixed() || (self.has_shared_luck && self.repeats != Some(1))) {
            (Some(repeats), true) => repeats.max(PASSES_FOR_EXACT),
            (Some(repeats), false) => repeats.max(1),
            (None, true) => scaled.max(FEWEST_NOISY_REPEATS) as u32,
            (None, false) if self.noisy => scaled as u32,
            (None, false) => 1,
        }
    }

    /// Whether passes that agree may end the verdict early.
    pub fn may_be_exact(&self) -> bool {
        self.is_fixed() && !self.noisy && self.repeats.is_none()
    }

    /// The repeats to start with. The rest follow only if an arm disagrees with itself.
    pub fn first_repeats(&self) -> u32 {
        match (self.may_be_exact(), self.confirmed) {
            (true, true) => 1,
            (true, false) => PASSES_FOR_EXACT,
            (false, _) if self.has_shared_luck && !self.noisy && !self.is_fixed() => {
                self.repeats.unwrap_or(2).max(1)
            }
            (false, _) => self.most_repeats(),
        }
    }
}
