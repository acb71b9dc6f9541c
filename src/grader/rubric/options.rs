//! What the `rubric` grader asks of a document: its options, checked.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default dimensions: name, weight, and what the judge is told.
const DIMENSIONS: [(&str, f64, &str); 5] = [
    ("relevance", 0.20, "it does what the task asks, and nothing else"),
    ("completeness", 0.25, "no part of the task is left out"),
    ("depth", 0.30, "it explains how and why, so that a reader could act on it"),
    ("specificity", 0.15, "it has concrete names, numbers and examples in place of generalities"),
    ("structure", 0.10, "it is well ordered and easy to scan"),
];

/// Metrics are named `rubric_` and a dimension.
pub const DIMENSION_PREFIX: &str = "rubric_";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The weight of each dimension, by its name.
    #[schemars(with = "Option<std::collections::BTreeMap<String, f64>>")]
    pub dimensions: Option<IndexMap<String, f64>>,
    /// More words for the judge.
    pub instructions: Option<String>,
    /// The score from which a document passes. Default: 8.
    pub threshold: Option<f64>,
    /// How many level-2 headings there must be. Default: as the task's words say. 0 turns the check off.
    pub count: Option<usize>,
}

/// A checked rubric.
#[derive(Debug)]
pub struct Rubric {
    /// Weights by name. They need not add up to 1.
    pub dimensions: IndexMap<String, f64>,
    pub instructions: Option<String>,
    pub threshold: f64,
    /// How many level-2 headings there must be. `None` leaves it to the task's words, and 0 turns it off.
    pub count: Option<usize>,
}

impl Rubric {
    pub(super) fn from_options(options: Options) -> Result<Self, String> {
        let Options { dimensions, instructions, threshold, count } = options;
        let defaults = || DIMENSIONS.iter().map(|(name, weight, _)| ((*name).to_owned(), *weight)).collect();
        let dimensions = dimensions.unwrap_or_else(defaults);
        let threshold = threshold.unwrap_or(8.0);
        let is_plain =
            |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let total: f64 = dimensions.values().sum();
        if let Some(name) =
            dimensions.keys().find(|name| name.is_empty() || *name == "issues" || !is_plain(name))
        {
            Err(format!("rename the dimension `{name}`: use a-z, 0-9 and `_`, and not the name `issues`"))
        } else if dimensions.values().any(|&weight| weight < 0.0) || total <= 0.0 || total.is_infinite() {
            Err("`dimensions` needs weights of 0 or more, and one above 0, as in {\"clarity\": 1}".into())
        } else if !(0.0..=10.0).contains(&threshold) {
            Err("`threshold` must be from 0 to 10".into())
        } else {
            Ok(Self { dimensions, instructions, threshold, count })
        }
    }

    /// What a default dimension means.
    pub fn meaning(name: &str) -> Option<&'static str> {
        DIMENSIONS.iter().find(|(other, ..)| *other == name).map(|(.., meaning)| *meaning)
    }

    /// The weighted mean, to nine places so that a score on the threshold meets it. `None` if a dimension is missing.
    pub fn score(&self, marks: &IndexMap<String, f64>) -> Option<f64> {
        let weighted = self.dimensions.iter().map(|(name, weight)| Some(marks.get(name)? * weight));
        Some((weighted.sum::<Option<f64>>()? / self.dimensions.values().sum::<f64>() * 1e9).round() / 1e9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_weights_give_the_published_scores() {
        let rubric = Rubric::from_options(Options::default()).unwrap();
        let score =
            |marks: &[f64]| rubric.score(&rubric.dimensions.keys().cloned().zip(marks.to_vec()).collect());
        assert_eq!(score(&[9.0; 5]), Some(9.0));
        assert_eq!(score(&[9.0, 8.0, 5.0, 5.0, 9.0]), Some(6.95));
        assert_eq!(score(&[8.0; 5]), Some(rubric.threshold));
        assert_eq!(score(&[9.0; 4]), None);
    }
}
