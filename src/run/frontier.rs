//! The axes beside the score, the Pareto frontier over them, and the ties that they break.

use std::cmp::Ordering;

use super::state::Run;
use crate::config::{Config, Direction, SelectionPolicy};
use crate::store::{Manifest, Metrics, Outcome};
use crate::strategy::{self, Arm, compare, dominates};

/// What `selection_policy: pareto` minimizes: the first of these that is reported.
pub const CONTEXT_METRICS: [&str; 4] = ["context_len", "context_chars", "context_cost", "prompt_len"];
/// Wall time varies from run to run, so it wins a tie only by this share.
const TIME_MARGIN: f64 = 0.2;

/// The frontier's axes beside the objective itself.
pub(super) fn cost_axes<'a>(config: &'a Config, metrics: &Metrics) -> Vec<(&'a str, Direction)> {
    // With no expression, `score` is the objective.
    let is_objective = |name: &str| name == "objective" || (name == "score" && config.score.is_none());
    let named =
        config.pareto.iter().filter(|(name, _)| !is_objective(name)).map(|(name, way)| (name.as_str(), *way));
    let implied = config.pareto.is_empty() && config.selection_policy == SelectionPolicy::Pareto;
    named
        .chain(
            CONTEXT_METRICS
                .into_iter()
                .find(|name| implied && metrics.contains_key(*name))
                .map(|name| (name, Direction::Minimize)),
        )
        .collect()
}

/// How `arm` is cheaper than `incumbent`, if it is, when both have the same score on all cases.
pub(super) fn wins_tie(run: &Run, arm: Arm, incumbent: Arm) -> Option<String> {
    if run.config.pareto.is_empty() && run.config.selection_policy == SelectionPolicy::Single {
        return None;
    }
    let [new, old] =
        [arm, incumbent].map(|arm| run.driver.race.estimate(arm).filter(|estimate| estimate.complete));
    if compare(new?.mean, old?.mean).is_lt() {
        return None;
    }
    let stage = run.runner.deciding();
    let [new, old] = [arm, incumbent].map(|arm| run.runner.table(stage, arm).metrics(run.runner.set(stage)));
    let is_noise = |name: &str| {
        name == "seconds"
            && new
                .get(name)
                .zip(old.get(name))
                .is_some_and(|(new, old)| (new - old).abs() < (TIME_MARGIN * old).max(0.05))
    };
    let axes: Vec<_> = cost_axes(run.config, &new).into_iter().filter(|(name, _)| !is_noise(name)).collect();
    let figures = |(name, _): &(&str, Direction)| {
        Some(format!("{name} {} against {}", new.get(*name)?, old.get(*name)?))
    };
    dominates(&point(&new, &axes), &point(&old, &axes))
        .then(|| axes.iter().filter_map(figures).collect::<Vec<_>>().join(", "))
}

/// The distinct, fully scored candidates: the best first, then by age.
pub(super) fn contenders<'a>(run: &'a Run) -> Vec<&'a Manifest> {
    let best = run.history.best();
    let is_scored = |manifest: &&Manifest| {
        manifest.complete && manifest.objective.is_some() && manifest.outcome != Outcome::NoChange
    };
    let is_first = |manifest: &&Manifest| {
        manifest.tree != best.tree && run.runner.arm_of(manifest.tree) == Some(manifest.candidate_id.0)
    };
    [best].into_iter().chain(run.history.iter().filter(is_first)).filter(is_scored).collect()
}

/// The best, and the candidates that no other beats on every axis, by objective.
pub(super) fn frontier<'a>(run: &'a Run) -> Vec<&'a Manifest> {
    let contenders = contenders(run);
    let sign = run.sign();
    let axes = cost_axes(run.config, &run.history.best().metrics);
    let objective = |manifest: &Manifest| manifest.objective.map(|score| score * sign);
    let points: Vec<_> = contenders
        .iter()
        .map(|manifest| [vec![objective(manifest)], point(&manifest.metrics, &axes)].concat())
        .collect();
    let mut others: Vec<&Manifest> =
        strategy::frontier(&points).into_iter().filter(|&at| at > 0).map(|at| contenders[at]).collect();
    others.sort_by(|a, b| objective(b).partial_cmp(&objective(a)).unwrap_or(Ordering::Equal));
    contenders.into_iter().take(1).chain(others).collect()
}

/// The metrics on these axes, turned so that higher is better.
fn point(metrics: &Metrics, axes: &[(&str, Direction)]) -> Vec<Option<f64>> {
    axes.iter().map(|(name, way)| metrics.get(*name).map(|value| value * way.sign())).collect()
}
