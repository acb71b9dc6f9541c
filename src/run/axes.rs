//! The axes on which candidates are compared beside their score.

use crate::config::{Config, Direction, SelectionPolicy};
use crate::store::Metrics;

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
