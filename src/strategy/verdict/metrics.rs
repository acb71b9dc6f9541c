//! Compares the arms on a metric beside the score, which some trials may lack.

use super::analysis::Analysis;
use super::conclusion::{Conclusion, VerdictStatus};
use super::plan::{MetricKind, VerdictPlan};
use super::sample::Sample;
use super::significance::{Method, Table};
use crate::stats::Moments;

/// The largest share of the pairs that may have a metric on one side only.
const MOST_ONE_SIDED: f64 = 0.1;
/// Wall time varies from run to run. A difference in a figure that one process decides must be at least this share.
pub const TIME_MARGIN: f64 = 0.2;
/// Any difference in wall time must be at least this many seconds.
pub const SHORTEST_TIME: f64 = 0.05;
/// A saving counts if the trials with an answer show at least this part of it.
const LEAST_SAVED_ON_ANSWERS: f64 = 1.0 / 3.0;

/// Whether so many pairs of trials have a metric on one side only that the `whole` ones may not be typical.
pub fn is_one_sided(one_sided: usize, whole: usize) -> bool {
    one_sided as f64 > MOST_ONE_SIDED * (whole + one_sided) as f64
}

/// Whether a saving is more than the fruit of giving up. Each pair has the old cost and the new one, and says whether
/// the new trial earned any score. Costs may have either sign, but not both.
pub fn is_saved_on_answers(pairs: &[([f64; 2], bool)]) -> bool {
    let saving = |is_wanted: fn(bool) -> bool| {
        let wanted = || pairs.iter().filter(move |(_, is_answer)| is_wanted(*is_answer));
        let [old, new] = [0, 1].map(|side| wanted().map(|(costs, _)| costs[side].abs()).sum::<f64>());
        1.0 - new / old
    };
    pairs.iter().all(|(_, is_answer)| *is_answer)
        || saving(|is_answer| is_answer) >= LEAST_SAVED_ON_ANSWERS * saving(|_| true)
}

/// The conclusion on the plan's metric at this position, from the pairs of trials that both report it. `is_worse` says
/// that the winner has failed on the score.
pub(super) fn compare_metric(
    plan: &VerdictPlan,
    sample: &Sample,
    analysis: &Analysis,
    at: usize,
    method: Method,
    is_worse: bool,
) -> Option<Conclusion> {
    let mut tables = [0, 1].map(|side| sample.sides[side].metrics[at].clone());
    let rows = 0..tables[0].0.len();
    let mut cases = Vec::new();
    let mut pairs = Vec::new();
    let mut one_sided = 0;
    for &case in sample.cases.iter().filter(|case| plan.weights[**case] > 0.0) {
        let reported = |row: &usize| tables.iter().filter(|table| !table.0[*row][case].is_nan()).count();
        one_sided += rows.clone().filter(|row| reported(row) == 1).count();
        let (whole, broken): (Vec<usize>, Vec<usize>) = rows.clone().partition(|row| reported(row) == 2);
        // A test over repeats needs every repeat of a case.
        if whole.is_empty() || (!broken.is_empty() && (method.is_fixed || plan.has_shared_luck)) {
            one_sided += whole.len();
            continue;
        }
        cases.push(case);
        for &row in &whole {
            pairs.push((
                tables.each_ref().map(|table| table.0[row][case]),
                sample.sides[1].answers.0[row][case] > 0.0,
            ));
        }
        for table in &mut tables {
            let known: Moments = whole.iter().map(|row| table.0[*row][case]).collect();
            broken.iter().for_each(|row| table.0[*row][case] = known.mean);
        }
    }
    // A single pass does not show that a metric is free of noise.
    let selected = plan.select(&cases);
    let noisy = rows.len() < 2 || tables.iter().any(|table: &Table| table.select(&cases).noisy(&selected));
    let mut conclusion = analysis.compare(plan, &tables.each_ref(), &cases, Method { noisy, ..method })?;
    let kind = plan.metrics[at];
    let is_too_short = |is_shared| {
        let least = if is_shared { TIME_MARGIN * conclusion.baseline.abs() } else { 0.0 };
        conclusion.delta.abs() < least.max(SHORTEST_TIME)
    };
    let is_out_of_one = pairs.iter().flat_map(|(values, _)| values).all(|value| (0.0..=1.0).contains(value));
    let is_gain = conclusion.status == VerdictStatus::Improved;
    let is_saving = is_gain && matches!(kind, MetricKind::Cost | MetricKind::WallTime { .. });
    // Weights say what matters to the score, but every trial is paid for alike.
    let [old, new] = [0, 1].map(|side| sample.sides[side].metrics[at].0.iter().flatten());
    let total_gain: f64 = old.zip(new).map(|(old, new)| new - old).filter(|gain| !gain.is_nan()).sum();
    let doubts = [
        (is_one_sided(one_sided, pairs.len()), "many trials report it on one side only"),
        (
            matches!(kind, MetricKind::WallTime { is_shared } if is_too_short(is_shared)),
            "the machine's load could explain so small a difference",
        ),
        (
            matches!(kind, MetricKind::Check) && !is_out_of_one,
            "it differs, but `pareto` does not say which way is better",
        ),
        (is_saving && is_worse, "the score is worse, and giving up is no saving"),
        (is_gain && is_worse, "the score is worse, and giving up can pass a check"),
        (is_saving && total_gain <= 0.0, "it is lower only by the tasks' weights, and not in all"),
        (
            is_saving && !is_saved_on_answers(&pairs),
            "it is saved on trials that fail, and giving up is no saving",
        ),
    ];
    if let Some((_, why)) = doubts.into_iter().find(|(applies, _)| *applies) {
        conclusion.withhold(why);
    }
    Some(conclusion)
}
