//! What a verdict compares beside the score, and how its conclusion becomes its record.

use indexmap::IndexMap;

use super::axes::cost_axes;
use super::driver::Metric;
use super::state::Run;
use super::verdict_sources::slices;
use crate::config::{Direction, TextOr};
use crate::grader::ScoreRange;
use crate::store::{Claim, GoalRecord, SourceFigures, Verdict};
use crate::strategy::{Conclusion, MetricKind, VerdictStatus, tidy};
use crate::task::TaskSet;

/// What a trial may cost.
pub(super) const COSTS: [&str; 4] = ["cost_usd", "tokens", "turns", "seconds"];

/// The costs, the agent checks, the axes of the frontier and the metric of the goal.
pub(super) fn compared_metrics(run: &Run) -> Vec<Metric> {
    let config = run.config;
    let reported = run.history.first().map(|baseline| baseline.metrics.clone()).unwrap_or_default();
    let mut kinds: IndexMap<&str, MetricKind> = COSTS.map(|name| (name, MetricKind::Cost)).into();
    // Only the trials of a task with a preparation report it.
    kinds.insert("prepare_cost_usd", MetricKind::Cost);
    for (name, check) in &config.agent_checks {
        kinds.insert(
            name,
            if matches!(check, TextOr::Text(_)) { MetricKind::Check } else { MetricKind::Mark },
        );
    }
    for (name, direction) in cost_axes(config, &reported).into_iter().filter(|(name, _)| *name != "score") {
        kinds
            .insert(name, if direction == Direction::Minimize { MetricKind::Cost } else { MetricKind::Mark });
    }
    kinds.extend(config.reduce.as_deref().map(|name| (name, MetricKind::Cost)));
    if matches!(kinds["seconds"], MetricKind::Cost) && !reports_own_time(run) {
        let is_shared =
            run.plan.sets.for_verdict().tasks().any(|task| task.properties.start.is_shared_by_cases());
        kinds["seconds"] = MetricKind::WallTime { is_shared };
    }
    let metric = |(name, kind): (&str, MetricKind)| {
        let sign = if matches!(kind, MetricKind::Mark | MetricKind::Check) { 1.0 } else { -1.0 };
        Metric { name: name.to_owned(), sign, kind }
    };
    kinds.into_iter().map(metric).collect()
}

/// Whether the harness reports `seconds` itself, in place of the wall time.
fn reports_own_time(run: &Run) -> bool {
    let baseline = run.history.first().and_then(|baseline| run.runner.arm_of(baseline.tree));
    let first = baseline.and_then(|arm| run.runner.table(run.runner.deciding(), arm).0.values().next());
    first.is_some_and(|trial| trial.metrics.contains_key("seconds"))
}

/// The id and the cases of each task that has a weight and several cases.
pub(super) fn data_sets(set: &TaskSet) -> Vec<(&str, Vec<usize>)> {
    let mut tasks = IndexMap::<&str, Vec<usize>>::new();
    for (at, case) in set.cases.iter().enumerate() {
        if case.task.weight > 0.0 && case.data.id.is_some() {
            tasks.entry(&case.task.id).or_default().push(at);
        }
    }
    tasks.into_iter().collect()
}

/// A conclusion's figures with their true sign.
fn claim(conclusion: &Conclusion, sign: f64) -> Claim {
    let true_value = |value: f64| tidy(value * sign);
    Claim {
        baseline: true_value(conclusion.baseline),
        best: true_value(conclusion.best),
        delta: true_value(conclusion.delta),
        ci95: conclusion
            .ci95
            .map(|[low, high]| if sign > 0.0 { [low, high] } else { [high, low] }.map(true_value)),
        p_value: conclusion.p_value,
        status: conclusion.status,
        cases: conclusion.cases,
        note: conclusion.withheld.map(str::to_owned),
    }
}

/// Enters the conclusion in the verdict.
pub(super) fn enter(verdict: &mut Verdict, conclusion: Conclusion, run: &Run) {
    let set = run.plan.sets.for_verdict();
    let score = claim(&conclusion, run.sign());
    verdict.status = score.status;
    verdict.baseline = Some(score.baseline);
    verdict.best = Some(score.best);
    verdict.delta = Some(score.delta);
    verdict.ci95 = score.ci95;
    verdict.p_value = score.p_value;
    verdict.cases = score.cases;
    verdict.repeats = conclusion.repeats;
    verdict.trials = Some(conclusion.trials);
    verdict.stopped_early = conclusion.stopped_early;
    verdict.more_cases = conclusion.more_cases;
    verdict.more_repeats = conclusion.more_repeats;
    verdict.more_groups = verdict.groups.and(conclusion.more_clusters);
    verdict.groups = verdict.groups.map(|_| conclusion.clusters);
    for (source, slice) in slices(set).into_keys().zip(&conclusion.slices) {
        let Some(Claim { baseline, best, delta, ci95, p_value, cases, .. }) =
            slice.as_ref().map(|it| claim(it, run.sign()))
        else {
            continue;
        };
        verdict
            .sources
            .insert(source.to_owned(), SourceFigures { baseline, best, delta, ci95, p_value, cases });
    }
    for ((id, _), found) in data_sets(set).into_iter().zip(&conclusion.data_sets) {
        verdict.tasks.extend(found.as_ref().map(|found| (id.to_owned(), claim(found, run.sign()))));
    }
    for (metric, found) in compared_metrics(run).into_iter().zip(&conclusion.metrics) {
        verdict.metrics.extend(found.as_ref().map(|found| (metric.name, claim(found, metric.sign))));
    }
    // With few cases, the t interval reaches past what two pass rates can differ by.
    if run.config.score.is_none() && set.tasks().all(|task| task.properties.score == ScoreRange::PassOrFail) {
        let of_sources = verdict.sources.values_mut().map(|figures| &mut figures.ci95);
        let of_tasks = verdict.tasks.values_mut().map(|claim| &mut claim.ci95);
        for ends in of_sources.chain(of_tasks).chain([&mut verdict.ci95]).flatten() {
            *ends = ends.map(|end| end.clamp(-1.0, 1.0));
        }
    }
    let within_margin = match conclusion.margin_status {
        Some(VerdictStatus::Improved) => Some(true),
        Some(VerdictStatus::Regressed) => Some(false),
        _ => None,
    };
    let goal = run.config.reduce.clone().zip(run.config.margin);
    verdict.goal = goal.map(|(metric, margin)| GoalRecord { metric, margin, within_margin });
}
