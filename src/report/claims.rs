//! What a verdict says of its goal, its metrics and its data sets.

use super::one_line;
use super::words::{NO_CLEAR_DIFFERENCE, chance, plural};
use crate::store::{Claim, GoalRecord, Verdict};
use crate::strategy::{VerdictStatus, figure, signed};

/// The most data sets that get a line.
const MOST_LINES: usize = 8;

/// What the winner has done about its goal, as the middle of a sentence.
pub(super) fn goal_headline(verdict: &Verdict, goal: &GoalRecord, baseline: &str) -> String {
    let metric = one_line(&goal.metric);
    let saving = match verdict.metrics.get(&goal.metric).map(|claim| claim.status) {
        Some(VerdictStatus::Improved) => format!("takes less {metric} than {baseline}"),
        Some(VerdictStatus::Regressed) => format!("takes more {metric} than {baseline}"),
        Some(VerdictStatus::Unchanged) => format!("takes as much {metric} as {baseline}"),
        Some(VerdictStatus::Inconclusive) => format!("was not shown to save {metric} over {baseline}"),
        None => format!("cannot be compared with {baseline} on {metric}, which the trials do not report"),
    };
    let score = match goal.within_margin {
        Some(true) => "scores at most",
        Some(false) => "scores more than",
        None => "was not shown to score at most",
    };
    format!("{saving}, and {score} {} worse,", figure(goal.margin))
}

/// The data sets that say more than the verdict does: all of them, unless one is the whole verdict.
pub(super) fn data_sets(verdict: &Verdict) -> impl Iterator<Item = (&String, &Claim)> {
    verdict.tasks.iter().filter(|(_, claim)| claim.cases < verdict.cases)
}

pub(super) fn interval(ci95: Option<[f64; 2]>) -> String {
    ci95.map_or("-".into(), |[low, high]| format!("{} to {}", signed(low), signed(high)))
}

/// The difference, with its share of the baseline's figure.
pub(super) fn change(claim: &Claim) -> String {
    let share = 100.0 * claim.delta / claim.baseline.abs();
    let share =
        if share.is_finite() && share.abs() >= 0.5 { format!(" ({share:+.0}%)") } else { String::new() };
    format!("{}{share}", signed(claim.delta))
}

pub(super) fn finding(claim: &Claim) -> String {
    match (&claim.note, claim.status) {
        (Some(why), _) => format!("no claim, as {why}"),
        (None, VerdictStatus::Inconclusive) if claim.ci95.is_none() => "not tested".into(),
        (None, VerdictStatus::Inconclusive) => NO_CLEAR_DIFFERENCE.into(),
        (None, status) => status.name().into(),
    }
}

/// A line for each data set and each metric. Wall time is left out while it shows nothing.
pub(super) fn claim_lines(verdict: &Verdict) -> Vec<String> {
    let line = |label: String, change: String, claim: &Claim| {
        let test = claim.p_value.map(|p| format!(", 95% interval {}, {}", interval(claim.ci95), chance(p)));
        let scores = format!("{} → {}", figure(claim.baseline), figure(claim.best));
        format!("{label}: {}; {scores}: {change}{}.", finding(claim), test.unwrap_or_default())
    };
    let of_data_set =
        |(id, claim): (&String, &Claim)| line(format!("Task {}", one_line(id)), signed(claim.delta), claim);
    let mut lines: Vec<String> = data_sets(verdict).take(MOST_LINES).map(of_data_set).collect();
    if let more @ 1.. = data_sets(verdict).count() - lines.len() {
        lines.push(format!("`--json` has {}.", plural(more, "more task")));
    }
    let is_goal = |name: &str| verdict.goal.as_ref().is_some_and(|goal| goal.metric == name);
    for (name, claim) in &verdict.metrics {
        if name != "seconds" || claim.status != VerdictStatus::Inconclusive || is_goal(name) {
            lines.push(line(format!("Metric {}", one_line(name)), change(claim), claim));
        }
    }
    lines
}
