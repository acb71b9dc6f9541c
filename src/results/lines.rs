//! Reads a suite's own results: a line of JSON for each case.

use serde_json::Value;

use super::cases::case_id;
use super::{CaseResult, CaseStatus, SuiteReport};
use crate::budget::{ReportedCost, parse_report};
use crate::input::{Object, as_text, excerpt, some_of};
use crate::store::metrics_of;

pub(super) fn read(text: &str) -> Result<SuiteReport, String> {
    let mut report = SuiteReport::default();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let fields = parse_report(line.as_bytes()).ok_or_else(|| {
            format!("line {number} is cut off, or is not one whole JSON object: {}", excerpt(line.trim()))
        })?;
        let (id, result) = case_of(fields).map_err(|problem| format!("line {number} {problem}"))?;
        if report.cases.insert(id.clone(), result).is_some() {
            return Err(format!(
                "line {number} repeats the id `{}`; write one line for each case",
                excerpt(&id)
            ));
        }
    }
    Ok(report)
}

fn case_of(mut fields: Object) -> Result<(String, CaseResult), String> {
    let keys = some_of(fields.keys().map(|key| format!("`{}`", excerpt(key))), 10);
    let costs = Vec::from_iter(ReportedCost::of(&fields));
    let mut field = |name: &str| fields.remove(name).unwrap_or_default();
    let id = case_id(&field("id"))
        .ok_or_else(|| format!("has no text or number as its `id`; its keys are {keys}"))?;
    let wrong =
        |key, value: Value, fix| format!("has {} as its `{key}`; write {fix}", excerpt(&value.to_string()));
    let passed = match field("passed") {
        Value::Bool(passed) => Some(passed),
        Value::Null => None,
        other => return Err(wrong("passed", other, "true or false")),
    };
    let score = match fields.remove("score") {
        Some(Value::Number(score)) => score.as_f64(),
        Some(other) => return Err(wrong("score", other, "a finite number")),
        None => passed.map(f64::from),
    };
    let score = score.ok_or_else(|| format!("has neither `score` nor `passed`; its keys are {keys}"))?;
    let mut field = |name: &str| fields.remove(name).unwrap_or_default();
    let result = CaseResult {
        status: if passed.unwrap_or(score >= 1.0) { CaseStatus::Passed } else { CaseStatus::Failed },
        score: Some(score),
        input: field("input"),
        expected: field("expected"),
        output: field("output"),
        feedback: as_text(&field("feedback")).into_owned(),
        metrics: metrics_of(&field("metrics")),
        seconds: field("seconds").as_f64().filter(|seconds| *seconds >= 0.0),
        costs,
        ..CaseResult::default()
    };
    Ok((id, result))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_or_a_flag_gives_the_result() {
        let report = read(
            "{\"id\": 7, \"passed\": true}\n\n{\"id\": \"b\", \"score\": 0.5, \"feedback\": \"half\", \"metrics\": {\"f1\": 2}}\n\
             {\"id\": \"c\", \"score\": 0.8, \"passed\": true}",
        )
        .unwrap();
        let rows: Vec<_> = report.cases.iter().map(|(id, it)| (id.as_str(), it.status, it.score)).collect();
        assert_eq!(
            rows,
            [
                ("7", CaseStatus::Passed, Some(1.0)),
                ("b", CaseStatus::Failed, Some(0.5)),
                ("c", CaseStatus::Passed, Some(0.8))
            ]
        );
        assert_eq!((&*report.cases["b"].feedback, report.cases["b"].metrics["f1"]), ("half", 2.0));
    }

    #[test]
    fn a_line_that_is_not_understood_is_named() {
        for (line, problem) in [
            (r#"{"id": "b", "sco"#, "line 2 is cut off"),
            (r#"{"id": "a", "score": 1}"#, "line 2 repeats the id `a`"),
            (r#"{"id": "b", "score": NaN}"#, "line 2 has null as its `score`"),
            (r#"{"id": "b", "score": "1"}"#, "line 2 has \"1\" as its `score`"),
            (r#"{"id": "b", "passed": "false"}"#, "write true or false"),
            (r#"{"id": "b", "ok": true}"#, "neither `score` nor `passed`; its keys are `id`, `ok`"),
            (r#"{"name": "b", "score": 1}"#, "as its `id`; its keys are `name`, `score`"),
        ] {
            let error = read(&format!("{{\"id\": \"a\", \"score\": 1}}\n{line}")).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }
}
