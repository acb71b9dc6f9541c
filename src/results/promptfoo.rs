//! Reads the JSON that `promptfoo eval --output` writes. A case is a test, averaged over its prompts and providers.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::cases::case_id;
use super::{CaseResult, CaseStatus, SuiteReport};
use crate::budget::ReportedCost;
use crate::input::as_text;
use crate::store::metrics_of;

/// The `failureReason` of a test that gave no answer to check.
const ERROR: u64 = 2;

pub(super) fn read(output: &Value) -> Result<SuiteReport, String> {
    let rows = output["results"]["results"].as_array();
    let mut rows: Vec<&Value> =
        rows.ok_or("not promptfoo's output, since it has no list at `results.results`")?.iter().collect();
    // They are written as they finish.
    rows.sort_by_key(|row| ["testIdx", "promptIdx"].map(|key| row[key].as_u64()));
    let mut ids = HashMap::new();
    let mut counts = HashMap::<Option<String>, usize>::new();
    let mut results = Vec::new();
    for row in &rows {
        let test = &row["testCase"];
        // `--repeat` gives each run of a test an index of its own, so a test is known by what it says.
        let key = json!([test["description"], test["vars"], test["assert"]]).to_string();
        let id = ids.entry(key).or_insert_with(|| {
            let description = case_id(&test["description"]);
            let count = counts.entry(description.clone()).or_default();
            *count += 1;
            match description {
                Some(description) if *count == 1 => description,
                Some(description) => format!("{description} #{count}"),
                None => format!("test-{count}"),
            }
        });
        results.push((id.clone(), result_of(row)?));
    }
    let mut report = SuiteReport::of(results);
    let is_unchecked = |row: &&Value| row["testCase"]["assert"].as_array().is_none_or(Vec::is_empty);
    if !rows.is_empty() && rows.iter().all(is_unchecked) {
        report.warnings.push("has no assertions, so every answer passes; add `assert` to its tests".into());
    }
    if rows.iter().any(|row| row["response"]["cached"] == true) {
        report
            .warnings
            .push("got answers from promptfoo's cache, which hides noise and cost; add --no-cache".into());
    }
    Ok(report)
}

/// Whether a model that grades an assertion has failed. Sets of assertions nest.
fn has_grader_error(grading: &Value) -> bool {
    grading["metadata"]["graderError"] == true
        || grading["componentResults"].as_array().into_iter().flatten().any(has_grader_error)
}

fn result_of(row: &Value) -> Result<CaseResult, String> {
    let has_passed = row["success"].as_bool().ok_or("a result has no `success`")?;
    let grading = &row["gradingResult"];
    let status = match has_passed {
        _ if has_grader_error(grading) => CaseStatus::Ungraded,
        true => CaseStatus::Passed,
        false if row["failureReason"] == ERROR => CaseStatus::Crashed,
        false => CaseStatus::Failed,
    };
    let score = row["score"].as_f64().filter(|_| status != CaseStatus::Ungraded);
    let reason = if row["error"].is_string() { &row["error"] } else { &grading["reason"] };
    let mut metrics = metrics_of(&row["namedScores"]);
    for (name, key) in [("input_tokens", "prompt"), ("output_tokens", "completion"), ("tokens", "total")] {
        metrics.extend(row["response"]["tokenUsage"][key].as_f64().map(|count| (name.to_owned(), count)));
    }
    // promptfoo writes 0 for a model whose price it does not know.
    let usd = row["cost"].as_f64().filter(|usd| *usd > 0.0);
    Ok(CaseResult {
        status,
        score,
        input: row["testCase"]["vars"].clone(),
        expected: row["testCase"]["assert"].clone(),
        output: row["response"]["output"].clone(),
        feedback: match (score, status) {
            (None, CaseStatus::Passed | CaseStatus::Failed | CaseStatus::Crashed) => {
                "its `score` is no number".into()
            }
            (_, CaseStatus::Passed) => String::new(),
            _ => as_text(reason).into_owned(),
        },
        log: format!("{}\n", as_text(&row["prompt"]["raw"])),
        metrics,
        costs: usd.map(|usd| ReportedCost::dollars("cost", usd)).into_iter().collect(),
        has_unpriced_part: false,
        seconds: row["latencyMs"].as_f64().map(|milliseconds| milliseconds / 1e3),
        is_parent: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(index: u64, description: Option<&str>, question: &str, score: f64) -> Value {
        let test =
            json!({"description": description, "vars": {"q": question}, "assert": [{"type": "equals"}]});
        json!({"testIdx": index, "testCase": test, "success": score == 1.0, "score": score})
    }

    #[test]
    fn ids_do_not_depend_on_the_order_of_finishing_or_on_repeats() {
        let rows = [
            row(4, None, "d", 1.0),
            row(2, Some("sum"), "b", 0.0),
            row(3, None, "c", 0.0),
            row(1, Some("sum"), "a", 0.0),
            row(0, Some("sum"), "a", 1.0),
        ];
        let report = read(&json!({"results": {"results": rows}})).unwrap();
        let scores: Vec<_> = report.cases.iter().map(|(id, it)| (id.as_str(), it.score.unwrap())).collect();
        assert_eq!(scores, [("sum", 0.5), ("sum #2", 0.0), ("test-1", 0.0), ("test-2", 1.0)]);
    }

    #[test]
    fn a_grader_that_failed_gives_no_score() {
        let mut row = row(0, None, "a", 0.0);
        row["gradingResult"] = json!({"componentResults": [{"metadata": {"graderError": true}}]});
        let result = result_of(&row).unwrap();
        assert_eq!((result.status, result.score), (CaseStatus::Ungraded, None));
    }
}
