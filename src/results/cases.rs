//! What one run of a suite says about each of its cases, whichever format it was written in.

use indexmap::IndexMap;
use serde_json::Value;

use crate::budget::ReportedCost;
use crate::store::Metrics;

/// How a case ended. Of several results for one case, the last kind in this list decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CaseStatus {
    Passed,
    Skipped,
    #[default]
    Failed,
    /// What is being tested broke off.
    Crashed,
    /// Its grader failed, so it has no score.
    Ungraded,
}

#[derive(Clone, Debug, Default)]
pub struct CaseResult {
    pub status: CaseStatus,
    /// `None` if the suite gave it no number.
    pub score: Option<f64>,
    pub input: Value,
    pub expected: Value,
    pub output: Value,
    pub feedback: String,
    /// What it printed, or its conversation.
    pub log: String,
    pub metrics: Metrics,
    pub costs: Vec<ReportedCost>,
    /// Whether `costs` leaves out a model or a run of the case that has used tokens.
    pub has_unpriced_part: bool,
    pub seconds: Option<f64>,
    /// Whether it only sums up other cases, as a Go test does its subtests.
    pub is_parent: bool,
}

impl CaseResult {
    /// Whether it has used tokens for which it states no cost.
    pub fn lacks_price(&self) -> bool {
        let is_used = |name: &str| self.metrics.get(name).is_some_and(|count| *count > 0.0);
        let has_tokens = ["tokens", "input_tokens", "output_tokens"].into_iter().any(is_used);
        self.has_unpriced_part || (has_tokens && self.costs.is_empty())
    }

    /// One result for several runs of a case: the mean score, the summed usage, and the texts of the worst.
    pub(super) fn merge(results: Vec<Self>) -> Option<Self> {
        let mut merged = results.iter().rev().max_by_key(|it| (it.score.is_none(), it.status))?.clone();
        let count = results.len() as f64;
        merged.score = results.iter().map(|it| it.score).sum::<Option<f64>>().map(|sum| sum / count);
        merged.seconds = results.iter().map(|it| it.seconds).sum();
        merged.costs = results.iter().flat_map(|it| it.costs.clone()).collect();
        merged.has_unpriced_part = results.iter().any(Self::lacks_price);
        merged.metrics.clear();
        for (name, &value) in results.iter().flat_map(|it| &it.metrics) {
            // A run that lacks a metric says nothing of it, and must not count as 0.
            let runs = results.iter().filter(|it| it.metrics.contains_key(name)).count() as f64;
            let share = if name.ends_with("tokens") { value } else { value / runs };
            *merged.metrics.entry(name.clone()).or_default() += share;
        }
        Some(merged)
    }
}

#[derive(Debug, Default)]
pub struct SuiteReport {
    /// By id, in the order in which they were reported.
    pub cases: IndexMap<String, CaseResult>,
    /// Why tests could not be loaded or built.
    pub load_errors: String,
    /// Whether the runner ended before it had tried all tests.
    pub has_broken_off: bool,
    /// What casts doubt on the results. Each follows the name of the task.
    pub warnings: Vec<String>,
}

impl SuiteReport {
    /// A report of these results, of which several may be about one case.
    pub(super) fn of(results: impl IntoIterator<Item = (String, CaseResult)>) -> Self {
        let mut by_id = IndexMap::<String, Vec<CaseResult>>::new();
        for (id, result) in results {
            by_id.entry(id).or_default().push(result);
        }
        let merged = by_id.into_iter().filter_map(|(id, results)| Some((id, CaseResult::merge(results)?)));
        Self { cases: merged.collect(), ..Self::default() }
    }

    /// The cases that really ran.
    pub fn ran(&self) -> impl Iterator<Item = (&String, &CaseResult)> {
        self.cases.iter().filter(|(_, result)| result.status != CaseStatus::Skipped && !result.is_parent)
    }
}

/// An id as a line of text can hold it. A number names the same case as its digits in quotes do.
pub(super) fn case_id(id: &Value) -> Option<String> {
    let text = match id {
        Value::String(text) => text.trim().replace(char::is_control, " "),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(status: CaseStatus, score: Option<f64>, feedback: &str) -> (String, CaseResult) {
        let metrics = [("tokens".into(), 10.0), ("f1".into(), 0.5)].into();
        ("a".into(), CaseResult { status, score, feedback: feedback.into(), metrics, ..Default::default() })
    }

    #[test]
    fn several_runs_of_a_case_give_their_mean_unless_one_has_no_score() {
        let runs =
            [result(CaseStatus::Passed, Some(1.0), "right"), result(CaseStatus::Failed, Some(0.0), "wrong")];
        let merged = &SuiteReport::of(runs.clone()).cases["a"];
        assert_eq!(
            (merged.status, merged.score, &*merged.feedback),
            (CaseStatus::Failed, Some(0.5), "wrong")
        );
        assert_eq!((merged.metrics["tokens"], merged.metrics["f1"]), (20.0, 0.5));

        let report = SuiteReport::of(runs.into_iter().chain([result(CaseStatus::Failed, None, "NaN")]));
        assert_eq!((report.cases["a"].score, &*report.cases["a"].feedback), (None, "NaN"));
    }

    #[test]
    fn a_run_without_a_price_is_not_hidden_by_one_that_has_a_price() {
        let unpriced = result(CaseStatus::Passed, Some(1.0), "");
        let mut priced = unpriced.clone();
        priced.1.costs.push(ReportedCost::dollars("cost", 1.0));
        assert!(!SuiteReport::of([priced.clone(), priced.clone()]).cases["a"].lacks_price());
        assert!(SuiteReport::of([priced, unpriced]).cases["a"].lacks_price());
    }

    #[test]
    fn a_metric_is_averaged_over_the_runs_that_have_it() {
        let runs = [result(CaseStatus::Passed, Some(1.0), ""), ("a".into(), CaseResult::default())];
        assert_eq!(SuiteReport::of(runs).cases["a"].metrics["f1"], 0.5);
    }
}
