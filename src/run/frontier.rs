//! The axes beside the score, and the Pareto frontier over them.

use std::cmp::Ordering;

use super::state::Run;
use crate::config::{Config, Direction, SelectionPolicy};
use crate::store::{Manifest, Metrics, Outcome};
use crate::strategy;

/// What `selection_policy: pareto` minimizes: the first of these that is reported.
pub const CONTEXT_METRICS: [&str; 4] = ["context_len", "context_chars", "context_cost", "prompt_len"];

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
pub(super) fn point(metrics: &Metrics, axes: &[(&str, Direction)]) -> Vec<Option<f64>> {
    axes.iter().map(|(name, way)| metrics.get(*name).map(|value| value * way.sign())).collect()
}
