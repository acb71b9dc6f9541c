//! The Pareto frontier over the score and the other axes.

use std::cmp::Ordering;

use super::axes::cost_axes;
use super::state::Run;
use crate::config::Direction;
use crate::store::{Manifest, Metrics, Outcome};
use crate::strategy;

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
