//! Tests the difference between two arms' tables.

use super::conclusion::{Conclusion, VerdictStatus};
use super::plan::VerdictPlan;
use crate::stats::{Moments, Paired, differ, net, smallest_sufficient};

/// How a difference is tested.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub is_fixed: bool,
    pub noisy: bool,
    /// The chance of a false claim that this test may take, of the verdict's 5%.
    pub level: f64,
}

/// One arm's values: a row for each repeat, a column for each case.
#[derive(Clone, Default)]
pub(super) struct Table(pub Vec<Vec<f64>>);

impl Table {
    pub fn case(&self, case: usize) -> Moments {
        self.0.iter().map(|pass| pass[case]).collect()
    }

    pub fn select(&self, cases: &[usize]) -> Self {
        Self(self.0.iter().map(|pass| cases.iter().map(|case| pass[*case]).collect()).collect())
    }

    pub fn mean(&self, plan: &VerdictPlan) -> f64 {
        let weighted: f64 = plan.counted().map(|case| plan.weights[case] * self.case(case).mean).sum();
        weighted / plan.weights.iter().sum::<f64>()
    }

    pub fn noisy(&self, plan: &VerdictPlan) -> bool {
        plan.counted().any(|case| self.0.iter().any(|pass| differ(pass[case], self.0[0][case])))
    }
}

/// The conclusion from the tables of both arms, or of the baseline alone.
pub(super) fn compare(plan: &VerdictPlan, tables: &[Table], method: Method) -> Conclusion {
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
        trials: tables.len() * tables[0].0.len() * plan.weights.len(),
        stopped_early: false,
        slices: Vec::new(),
        data_sets: Vec::new(),
        metrics: Vec::new(),
        margin_status: None,
        withheld: None,
    };
    let [old, new] = tables else { return unchanged };
    let measured = Conclusion { best: new.mean(plan), ..unchanged };
    let Method { is_fixed, noisy, level } = method;
    match (is_fixed, noisy) {
        (true, false) => exact(measured),
        (true, true) => over_repeats(plan, old, new, level, measured),
        (false, true) if plan.has_shared_luck => weaker(
            over_clusters(plan, old, new, level, measured.clone()),
            over_repeats(plan, old, new, level, measured),
        ),
        (false, _) => over_clusters(plan, old, new, level, measured),
    }
}

/// What two tests of the same difference both support.
fn weaker(over_cases: Conclusion, over_repeats: Conclusion) -> Conclusion {
    let (Some(one), Some(other)) = (over_cases.ci95, over_repeats.ci95) else { return over_cases };
    let ci95 = [one[0].min(other[0]), one[1].max(other[1])];
    Conclusion {
        status: VerdictStatus::of(ci95, VerdictStatus::Inconclusive),
        ci95: Some(ci95),
        p_value: over_cases.p_value.into_iter().chain(over_repeats.p_value).reduce(f64::max),
        more_repeats: over_cases.more_repeats.max(over_repeats.more_repeats),
        ..over_cases
    }
}

pub(super) fn gap(old: f64, new: f64) -> f64 {
    if differ(old, new) { new - old } else { 0.0 }
}

fn exact(measured: Conclusion) -> Conclusion {
    let delta = gap(measured.baseline, measured.best);
    let ci95 = [delta, delta];
    Conclusion {
        status: VerdictStatus::of(ci95, VerdictStatus::Unchanged),
        delta,
        ci95: Some(ci95),
        ..measured
    }
}

fn over_repeats(
    plan: &VerdictPlan,
    old: &Table,
    new: &Table,
    level: f64,
    measured: Conclusion,
) -> Conclusion {
    let total = |pass: &[f64]| plan.counted().map(|case| plan.weights[case] * pass[case]).sum::<f64>();
    let differences: Vec<f64> =
        old.0.iter().zip(&new.0).map(|(old, new)| gap(total(old), total(new))).collect();
    let Some(test) = Paired::over_repeats(&differences).map(|test| test.at_level(level)) else {
        return untested(measured);
    };
    let mut conclusion = tested(&test, measured);
    if conclusion.status == VerdictStatus::Inconclusive {
        let more = more(differences.len(), |repeats| test.would_settle(repeats, test.variance));
        conclusion.more_repeats = more.map(|more| more as u32);
    }
    conclusion
}

/// Tests each cluster's share of the difference. A t test of independent terms stays valid at the 5% level when their
/// variances differ (Bakirov and Székely), so unequal weights and unequal clusters only reduce its power.
fn over_clusters(
    plan: &VerdictPlan,
    old: &Table,
    new: &Table,
    level: f64,
    measured: Conclusion,
) -> Conclusion {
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
    let Some(test) = Paired::over_cases(&shares, unseen).map(|test| test.at_level(level)) else {
        return untested(measured);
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

/// The conclusion from a single cluster or a single pass, which has no spread.
fn untested(measured: Conclusion) -> Conclusion {
    let delta = gap(measured.baseline, measured.best);
    Conclusion { status: VerdictStatus::Inconclusive, delta, ..measured }
}

fn more(current: usize, enough: impl Fn(usize) -> bool) -> Option<usize> {
    smallest_sufficient(current, enough).map(|total| total - current)
}

fn tested(test: &Paired, measured: Conclusion) -> Conclusion {
    let ci95 = test.ci95();
    let status = VerdictStatus::of(ci95, VerdictStatus::Inconclusive);
    Conclusion { status, delta: test.mean, ci95: Some(ci95), p_value: Some(test.p_value()), ..measured }
}
