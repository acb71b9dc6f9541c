//! The verdict: the baseline against the winner, on fresh trials whose number is fixed before any is compared.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::source::{Arm, TrialKey, TrialSource};
use crate::stats::{Moments, Paired, differ, net, smallest_sufficient};

/// The verdict numbers its repeats from here, so it shares no seed with the search.
pub const FRESH_REPEATS_FROM: u32 = 1_000_000;
/// On noisy tasks each arm gets about this many trials, in at most `MOST_REPEATS` passes.
const TRIALS_PER_ARM: usize = 240;
const MOST_REPEATS: usize = 10;
/// With fewer repeats than this, a test over repeats has too little power.
const FEWEST_NOISY_REPEATS: usize = 5;
/// How many passes must agree before a difference counts as exact. With two, a coin flip would look like an exact
/// gain once in 16 verdicts. With three, it does once in 64.
const PASSES_FOR_EXACT: u32 = 3;

/// What the verdict generalizes over.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Sampling {
    /// The cases are a sample of others like them. A case's repeats are one cluster.
    Cases,
    /// Only these very tasks matter, so only the repeats are a sample.
    Fixed,
}

#[derive(Clone, Debug)]
pub struct VerdictPlan {
    /// One for each case, summing to 1.
    pub weights: Vec<f64>,
    /// One for each case. Cases with the same number are a cluster, which counts as one observation.
    pub cluster_of: Vec<usize>,
    /// Sets of cases with a weight that also get figures of their own.
    pub slices: Vec<Vec<usize>>,
    /// A single cluster is always treated as `Fixed`.
    pub sampling: Sampling,
    /// Whether the search saw noise. This only sets the number of trials, and the verdict is valid either way.
    pub noisy: bool,
    /// Whether all cases of a pass may depend on one random draw, as they do on a training. If the repeats then
    /// differ, a claim must also hold over them.
    pub has_shared_luck: bool,
    /// Overrides the number of repeats. A test over repeats takes at least three.
    pub repeats: Option<u32>,
    /// Whether one fresh pass has already given both arms the values that two passes of the search gave.
    pub confirmed: bool,
    /// Decides which arm goes first in each repeat.
    pub seed: u64,
}

impl VerdictPlan {
    /// The cases that carry weight.
    pub(super) fn counted(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|case| self.weights[*case] > 0.0)
    }

    /// The same cases, cluster by cluster.
    pub(super) fn clusters(&self) -> Vec<Vec<usize>> {
        let mut clusters = BTreeMap::<usize, Vec<usize>>::new();
        for case in self.counted() {
            clusters.entry(self.cluster_of[case]).or_default().push(case);
        }
        clusters.into_values().collect()
    }

    /// The factor by which the variance of a score grows if the cases of each cluster move together.
    pub(super) fn design_effect(&self) -> f64 {
        let weight = |cluster: &Vec<usize>| cluster.iter().map(|case| self.weights[*case]).sum::<f64>();
        let together: f64 = self.clusters().iter().map(|cluster| weight(cluster).powi(2)).sum();
        together / self.counted().map(|case| self.weights[case].powi(2)).sum::<f64>()
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.sampling == Sampling::Fixed || self.clusters().len() < 2
    }

    /// The plan for these cases alone.
    fn select(&self, cases: &[usize]) -> Self {
        let total: f64 = cases.iter().map(|case| self.weights[*case]).sum();
        Self {
            weights: cases.iter().map(|case| self.weights[*case] / total).collect(),
            cluster_of: cases.iter().map(|case| self.cluster_of[*case]).collect(),
            slices: Vec::new(),
            ..*self
        }
    }

    pub(super) fn most_repeats(&self) -> u32 {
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

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VerdictStatus {
    Improved,
    Inconclusive,
    Regressed,
    /// The winner is the baseline, or their difference is exactly zero on fixed tasks without noise.
    Unchanged,
}

/// The result of a verdict. In all its figures higher is better, as in the values of a trial source.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub status: VerdictStatus,
    pub baseline: f64,
    pub best: f64,
    pub delta: f64,
    /// The 95% interval of `delta`. Its width is zero when the difference is exact, and it is `None` when the winner
    /// is the baseline.
    pub ci95: Option<[f64; 2]>,
    /// The two-sided p-value. It is `None` when nothing was left to chance.
    pub p_value: Option<f64>,
    /// The cases that carry weight.
    pub cases: usize,
    /// The clusters that those cases form.
    pub clusters: usize,
    pub repeats: u32,
    /// For an inconclusive verdict, how many more cases a new one would need to show this difference with 80% power.
    pub more_cases: Option<usize>,
    /// The new clusters, of today's sizes, that those cases must form.
    pub more_clusters: Option<usize>,
    /// The same for more repeats. It is `None` when repeats cannot help, because the cases disagree with each other.
    pub more_repeats: Option<u32>,
    /// The same for each of the plan's slices. They have no say in `status`.
    pub slices: Vec<Conclusion>,
}

/// One arm's values: a row for each repeat, a column for each case.
#[derive(Clone, Default)]
struct Table(Vec<Vec<f64>>);

impl Table {
    fn case(&self, case: usize) -> Moments {
        self.0.iter().map(|pass| pass[case]).collect()
    }

    fn select(&self, cases: &[usize]) -> Self {
        Self(self.0.iter().map(|pass| cases.iter().map(|case| pass[*case]).collect()).collect())
    }

    fn mean(&self, plan: &VerdictPlan) -> f64 {
        let weighted: f64 = plan.counted().map(|case| plan.weights[case] * self.case(case).mean).sum();
        weighted / plan.weights.iter().sum::<f64>()
    }

    fn noisy(&self, plan: &VerdictPlan) -> bool {
        plan.counted().any(|case| self.0.iter().any(|pass| differ(pass[case], self.0[0][case])))
    }
}

/// Measures both arms afresh and says whether `best` is better than `baseline`.
pub fn conclude<S: TrialSource>(
    plan: &VerdictPlan,
    baseline: Arm,
    best: Arm,
    source: &mut S,
) -> Result<Conclusion, S::Error> {
    let arms = if baseline == best { &[baseline][..] } else { &[baseline, best] };
    let mut tables = vec![Table::default(); arms.len()];
    let repeats = plan.first_repeats();
    measure(plan, arms, 0..repeats, &mut tables, source)?;
    let noisy = tables.iter().any(|table| table.noisy(plan));
    if noisy && repeats < plan.most_repeats() {
        measure(plan, arms, repeats..plan.most_repeats(), &mut tables, source)?;
    }
    let is_fixed = plan.is_fixed();
    let slice = |cases: &Vec<usize>| {
        let tables: Vec<Table> = tables.iter().map(|table| table.select(cases)).collect();
        compare(&plan.select(cases), &tables, is_fixed, noisy)
    };
    Ok(Conclusion {
        slices: plan.slices.iter().map(slice).collect(),
        ..compare(plan, &tables, is_fixed, noisy)
    })
}

/// The conclusion from the tables of both arms, or of the baseline alone.
fn compare(plan: &VerdictPlan, tables: &[Table], is_fixed: bool, noisy: bool) -> Conclusion {
    let score = tables[0].mean(plan);
    let unchanged = Conclusion {
        status: VerdictStatus::Unchanged,
        baseline: score,
        best: score,
        delta: 0.0,
        ci95: None,
        p_value: None,
        cases: plan.counted().count(),
        clusters: plan.clusters().len(),
        repeats: tables[0].0.len() as u32,
        more_cases: None,
        more_clusters: None,
        more_repeats: None,
        slices: Vec::new(),
    };
    let [old, new] = tables else { return unchanged };
    let measured = Conclusion { best: new.mean(plan), ..unchanged };
    match (is_fixed, noisy) {
        (true, false) => exact(measured),
        (true, true) => over_repeats(plan, old, new, measured),
        (false, true) if plan.has_shared_luck => {
            weaker(over_clusters(plan, old, new, measured.clone()), over_repeats(plan, old, new, measured))
        }
        (false, _) => over_clusters(plan, old, new, measured),
    }
}

/// What two tests of the same difference both support.
fn weaker(over_cases: Conclusion, over_repeats: Conclusion) -> Conclusion {
    let (Some(one), Some(other)) = (over_cases.ci95, over_repeats.ci95) else { return over_cases };
    let ci95 = [one[0].min(other[0]), one[1].max(other[1])];
    Conclusion {
        status: status(ci95, VerdictStatus::Inconclusive),
        ci95: Some(ci95),
        p_value: over_cases.p_value.into_iter().chain(over_repeats.p_value).reduce(f64::max),
        more_repeats: over_cases.more_repeats.max(over_repeats.more_repeats),
        ..over_cases
    }
}

/// Adds repeats to each arm's table in one batch. The arms take turns, so that a drift over time affects both alike.
fn measure<S: TrialSource>(
    plan: &VerdictPlan,
    arms: &[Arm],
    repeats: Range<u32>,
    tables: &mut [Table],
    source: &mut S,
) -> Result<(), S::Error> {
    let cases = plan.weights.len();
    let mut rng = ChaCha8Rng::seed_from_u64(plan.seed.wrapping_add(repeats.start.into()));
    let mut sides = Vec::new();
    let mut keys = Vec::new();
    for repeat in repeats.map(|repeat| FRESH_REPEATS_FROM + repeat) {
        let mut order: Vec<usize> = (0..arms.len()).collect();
        order.shuffle(&mut rng);
        for side in order {
            sides.push(side);
            keys.extend((0..cases).map(|case| TrialKey { arm: arms[side], case, repeat }));
        }
    }
    let values = source.measure_in_turns(&keys)?;
    assert_eq!(values.len(), keys.len(), "a trial source gives one value for each key");
    for (side, pass) in sides.into_iter().zip(values.chunks(cases.max(1))) {
        tables[side].0.push(pass.to_vec());
    }
    Ok(())
}

fn gap(old: f64, new: f64) -> f64 {
    if differ(old, new) { new - old } else { 0.0 }
}

fn exact(measured: Conclusion) -> Conclusion {
    let delta = gap(measured.baseline, measured.best);
    let ci95 = [delta, delta];
    Conclusion { status: status(ci95, VerdictStatus::Unchanged), delta, ci95: Some(ci95), ..measured }
}

fn over_repeats(plan: &VerdictPlan, old: &Table, new: &Table, measured: Conclusion) -> Conclusion {
    let total = |pass: &[f64]| plan.counted().map(|case| plan.weights[case] * pass[case]).sum::<f64>();
    let differences: Vec<f64> =
        old.0.iter().zip(&new.0).map(|(old, new)| gap(total(old), total(new))).collect();
    let test = Paired::over_repeats(&differences).expect("fixed tasks are run at least three times");
    let mut conclusion = tested(&test, measured);
    if conclusion.status == VerdictStatus::Inconclusive {
        let more = more(differences.len(), |repeats| test.would_settle(repeats, test.variance));
        conclusion.more_repeats = more.map(|more| more as u32);
    }
    conclusion
}

/// Tests each cluster's share of the difference. A t test of independent terms stays valid at the 5% level when their
/// variances differ (Bakirov and Székely), so unequal weights and unequal clusters only reduce its power.
fn over_clusters(plan: &VerdictPlan, old: &Table, new: &Table, measured: Conclusion) -> Conclusion {
    let clusters = plan.clusters();
    let count = clusters.len();
    let repeats = measured.repeats as usize;
    // The shares are scaled so that their mean is the weighted mean over the cases.
    let share = |cluster: &[usize], before: &[f64], after: &[f64]| {
        net(cluster.iter().map(|&case| plan.weights[case] * count as f64 * gap(before[case], after[case])))
    };
    let [before, after]: [Vec<f64>; 2] =
        [old, new].map(|table| (0..plan.weights.len()).map(|case| table.case(case).mean).collect());
    let shares: Vec<f64> = clusters.iter().map(|cluster| share(cluster, &before, &after)).collect();

    let lowest = plan.counted().map(|case| before[case]).fold(f64::INFINITY, f64::min);
    let highest = plan.counted().map(|case| before[case]).fold(f64::NEG_INFINITY, f64::max);
    // When every case ties, a case outside the sample could still differ, by the range of the scores or by a whole
    // pass or fail.
    let unseen = [highest - lowest, highest.abs(), 1.0].into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
    let Some(test) = Paired::over_cases(&shares, unseen) else {
        // A slice may hold a single cluster, which has no spread.
        let delta = gap(measured.baseline, measured.best);
        return Conclusion { status: VerdictStatus::Inconclusive, delta, ..measured };
    };
    let mut conclusion = tested(&test, measured);
    if conclusion.status == VerdictStatus::Inconclusive {
        conclusion.more_clusters = more(count, |count| test.would_settle(count, test.variance));
        conclusion.more_cases =
            conclusion.more_clusters.map(|more| (more * conclusion.cases).div_ceil(count));
        let mut within = 0.0;
        for cluster in &clusters {
            let gaps = old.0.iter().zip(&new.0).map(|(old, new)| share(cluster, old, new));
            within += test.variance_of(gaps).unwrap_or(0.0) / count as f64;
        }
        let within = (within / repeats as f64).min(test.variance);
        let variance = |total: usize| test.variance - within * (1.0 - repeats as f64 / total as f64);
        let more = more(repeats, |total| test.would_settle(count, variance(total)));
        conclusion.more_repeats = more.map(|more| more as u32);
    }
    conclusion
}

fn more(current: usize, enough: impl Fn(usize) -> bool) -> Option<usize> {
    smallest_sufficient(current, enough).map(|total| total - current)
}

fn tested(test: &Paired, measured: Conclusion) -> Conclusion {
    let ci95 = test.ci95();
    let status = status(ci95, VerdictStatus::Inconclusive);
    Conclusion { status, delta: test.mean, ci95: Some(ci95), p_value: Some(test.p_value()), ..measured }
}

fn status([low, high]: [f64; 2], otherwise: VerdictStatus) -> VerdictStatus {
    if low > 0.0 {
        VerdictStatus::Improved
    } else if high < 0.0 {
        VerdictStatus::Regressed
    } else {
        otherwise
    }
}
