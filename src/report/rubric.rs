//! Sums up a candidate's rubric marks over all its documents.

use indexmap::IndexMap;
use serde::Serialize;

use super::RunView;
use crate::grader::DIMENSION_PREFIX;
use crate::store::{Manifest, Outcome};
use crate::strategy::figure;

/// Means over the documents of the tasks that decide keeps.
#[derive(Serialize)]
pub struct RubricSummary<'a> {
    /// 0.7 × the mean score + 3 × the share that passed the model-free checks.
    pub composite: f64,
    pub checks_passed: f64,
    pub dimensions: IndexMap<&'a str, f64>,
    /// The dimension with the lowest mean. A tie goes to the first in the alphabet.
    pub weakest_dimension: &'a str,
    /// The mean number of issues in a document, by class.
    pub issues: IndexMap<&'a str, f64>,
}

impl<'a> RubricSummary<'a> {
    /// Returns `None` for a candidate that no rubric has graded.
    pub fn of(manifest: &'a Manifest) -> Option<Self> {
        let named = |prefix: &str| -> IndexMap<&'a str, f64> {
            manifest
                .metrics
                .iter()
                .filter_map(|(name, mean)| Some((name.strip_prefix(prefix)?, *mean)))
                .collect()
        };
        let dimensions = named(DIMENSION_PREFIX);
        Some(Self {
            composite: *manifest.metrics.get("composite")?,
            checks_passed: *manifest.metrics.get("checks_passed")?,
            weakest_dimension: dimensions.iter().min_by(|a, b| a.1.total_cmp(b.1)).map(|(name, _)| *name)?,
            dimensions,
            issues: named("issues_"),
        })
    }
}

/// A line each for the baseline and the winner, if a rubric graded them.
pub(super) fn rubric_lines(run: &RunView) -> Vec<String> {
    let line = |manifest: &Manifest| {
        let summary = RubricSummary::of(manifest)?;
        let means: Vec<String> =
            summary.dimensions.iter().map(|(name, mean)| format!("{name} {}", figure(*mean))).collect();
        Some(format!(
            "Rubric of {} in the search: composite {}, weakest dimension {} ({}).",
            manifest.candidate_id,
            figure(summary.composite),
            summary.weakest_dimension,
            means.join(", ")
        ))
    };
    let winner = run.best().filter(|best| best.outcome == Outcome::Keep);
    run.baseline().into_iter().chain(winner).filter_map(line).collect()
}
