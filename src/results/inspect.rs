//! Reads Inspect's logs, in its `eval` and `json` formats. A case is a sample, and its epochs are averaged.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;
use zip::ZipArchive;

use super::cases::case_id;
use super::text::{MAX_RESULT_BYTES, parse_object, text_of};
use super::{CaseResult, CaseStatus, SuiteReport};
use crate::budget::ReportedCost;
use crate::input::{as_text, excerpt, has_ending, some_of};

/// The files that `inspect eval-set` writes beside the logs.
const INDEX_FILES: [&str; 3] = ["logs.json", "listing.json", "eval-set.json"];

pub(super) fn read(files: &[PathBuf], scorer: Option<&str>) -> Result<SuiteReport, String> {
    // The names begin with the time, so the log of a retry replaces that of the try before it.
    let mut logs = IndexMap::new();
    for file in files.iter().filter(|file| !INDEX_FILES.iter().any(|name| file.ends_with(name))) {
        let log = read_log(file)?;
        if !log["eval"].is_object() {
            return Err("not a log of Inspect's, since it has no `eval`".into());
        }
        logs.insert([&log["eval"]["task"], &log["eval"]["task_id"]].map(Value::to_string), log);
    }
    let has_several_tasks = logs.keys().map(|[task, _]| task).collect::<HashSet<_>>().len() > 1;
    let mut results = Vec::new();
    let mut warnings = Vec::new();
    for log in logs.values() {
        must_be_complete(log)?;
        let name = scorer_of(log, scorer, &mut warnings)?;
        let reducer = as_text(&log["eval"]["config"]["epochs_reducer"][0]);
        if !["", "mean"].contains(&&*reducer) && log["eval"]["config"]["epochs"].as_u64() > Some(1) {
            warnings
                .push(format!("reduces its epochs by `{}`, but their mean is the score", excerpt(&reducer)));
        }
        for sample in items(&log["samples"]) {
            let id = case_id(&sample["id"]).ok_or("a sample has no `id`")?;
            let id = if has_several_tasks { format!("{}:{id}", as_text(&log["eval"]["task"])) } else { id };
            results.push((id, result_of(sample, &name)));
        }
    }
    Ok(SuiteReport { warnings, ..SuiteReport::of(results) })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read_log(file: &Path) -> Result<Value, String> {
    let damaged = |error: &dyn std::fmt::Display| format!("a log is cut off or damaged: {error}");
    let mut archive = match ZipArchive::new(File::open(file).map_err(|error| damaged(&error))?) {
        Ok(archive) => archive,
        Err(error) if has_ending(file, &["eval"]) => return Err(damaged(&error)),
        Err(_) => return parse_object(text_of(file)?.as_bytes()),
    };
    let mut header = None;
    let mut samples = Vec::new();
    for at in 0..archive.len() {
        let entry = archive.by_index(at).map_err(|error| damaged(&error))?;
        let is_header = entry.name_raw() == b"header.json";
        let is_sample = entry.name_raw().starts_with(b"samples/") && entry.is_file();
        if !is_header && !is_sample {
            continue;
        }
        let mut bytes = Vec::new();
        entry.take(MAX_RESULT_BYTES).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        let mut object = parse_object(&bytes).map_err(|error| damaged(&error))?;
        if is_header {
            header = Some(object);
        } else {
            // They repeat the messages many times over.
            object["events"] = Value::Null;
            samples.push(object);
        }
    }
    let mut log = header.ok_or("a log has no header, so its evaluation did not end")?;
    log["samples"] = samples.into();
    Ok(log)
}

fn must_be_complete(log: &Value) -> Result<(), String> {
    match as_text(&log["status"]).as_ref() {
        "success" if items(&log["samples"]).next().is_none() => {
            Err("a log holds no samples; leave out --no-log-samples".into())
        }
        "success" => Ok(()),
        "error" => Err(format!(
            "the evaluation broke off; with --no-fail-on-error, a sample that raises an error fails alone\n{}",
            as_text(&log["error"]["message"])
        )),
        status => Err(format!("the evaluation did not end: its status is `{}`", excerpt(status))),
    }
}

/// The scorer whose value is the score: the wanted one, or else the task's headline, or else its first.
fn scorer_of(log: &Value, wanted: Option<&str>, warnings: &mut Vec<String>) -> Result<String, String> {
    let mut known = IndexMap::new();
    for (name, score) in items(&log["samples"]).filter_map(|it| it["scores"].as_object()).flatten() {
        known.extend(values_of(name, score));
    }
    let names = some_of(known.keys().map(|name| format!("`{name}`")), 10);
    let headline = as_text(&log["results"]["headline"]["scorer"]);
    let name = match (wanted, known.first()) {
        (Some(wanted), Some(_)) if !known.contains_key(wanted) => {
            return Err(format!("no scorer is named `{wanted}`; set `scorer` to one of {names}"));
        }
        (Some(wanted), _) => return Ok(wanted.to_owned()),
        (None, Some(_)) if known.contains_key(&*headline) => headline.into_owned(),
        (None, Some((first, _))) => first.clone(),
        (None, None) => String::new(),
    };
    if known.len() > 1 {
        warnings.push(format!("has the scorers {names}, of which `{name}` counts; set `scorer` to choose"));
    }
    Ok(name)
}

/// A scorer's value under its name, or each of several under `scorer.key`.
fn values_of<'a>(name: &str, score: &'a Value) -> Vec<(String, (&'a Value, &'a Value))> {
    match &score["value"] {
        Value::Object(values) => {
            values.iter().map(|(key, it)| (format!("{name}.{key}"), (it, score))).collect()
        }
        value => vec![(name.to_owned(), (value, score))],
    }
}

/// As Inspect's metrics read a value, except that an unknown one is no zero.
fn number_of(value: &Value) -> Option<f64> {
    let Value::String(text) = value else { return value.as_f64().or(value.as_bool().map(f64::from)) };
    match (text.as_str(), text.to_lowercase().as_str()) {
        ("C", _) | (_, "yes" | "true") => Some(1.0),
        ("P", _) => Some(0.5),
        ("I" | "N", _) | (_, "no" | "false") => Some(0.0),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

fn result_of(sample: &Value, scorer: &str) -> CaseResult {
    let scores = sample["scores"].as_object().into_iter().flatten();
    let values: IndexMap<_, _> = scores.flat_map(|(name, score)| values_of(name, score)).collect();
    let mut result = CaseResult {
        input: if sample["input"].is_array() {
            conversation(&sample["input"]).into()
        } else {
            sample["input"].clone()
        },
        expected: sample["target"].clone(),
        output: sample["output"]["completion"].clone(),
        log: conversation(&sample["messages"]),
        seconds: sample["total_time"].as_f64(),
        ..CaseResult::default()
    };
    for (name, (value, _)) in values.iter().filter(|(name, _)| *name != scorer) {
        result.metrics.extend(number_of(value).map(|number| (name.clone(), number)));
    }
    let usages: Vec<&Value> =
        sample["model_usage"].as_object().into_iter().flat_map(|models| models.values()).collect();
    for (name, key) in
        [("input_tokens", "input_tokens"), ("output_tokens", "output_tokens"), ("tokens", "total_tokens")]
    {
        // A count that one model lacks leaves the sum unknown.
        let count: Option<f64> = usages.iter().map(|usage| usage[key].as_f64()).sum();
        result.metrics.extend(count.filter(|_| !usages.is_empty()).map(|count| (name.to_owned(), count)));
    }
    for usage in usages {
        match usage["total_cost"].as_f64() {
            Some(usd) => result.costs.push(ReportedCost::dollars("total_cost", usd)),
            None => result.has_unpriced_part |= usage["total_tokens"].as_u64() != Some(0),
        }
    }
    let error = &sample["error"];
    match values.get(scorer) {
        Some((value, score)) => {
            result.score = number_of(value);
            if result.score >= Some(1.0) {
                result.status = CaseStatus::Passed;
            }
            result.feedback = match result.score {
                Some(_) => as_text(&score["explanation"]).into_owned(),
                None => {
                    format!("the scorer `{scorer}` gave {}, which is no score", excerpt(&value.to_string()))
                }
            };
        }
        None if error.is_object() => {
            result.feedback = format!("{}\n{}", as_text(&error["message"]), as_text(&error["traceback"]));
            // An error in a scorer says nothing of the answer.
            let was_scoring =
                result.feedback.contains("inspect_ai/scorer/") || result.feedback.contains(", in score\n");
            result.status = if was_scoring { CaseStatus::Ungraded } else { CaseStatus::Crashed };
            result.score = (!was_scoring).then_some(0.0);
        }
        None => result.feedback = "no scorer gave it a score".into(),
    }
    result
}

/// Messages as text, each after its role.
fn conversation(messages: &Value) -> String {
    let mut text = String::new();
    for message in items(messages) {
        let parts = items(&message["content"]).filter_map(|part| part["text"].as_str());
        let content: Vec<&str> = message["content"].as_str().into_iter().chain(parts).collect();
        text += &format!("{}: {}\n", as_text(&message["role"]), content.join("\n"));
        for call in items(&message["tool_calls"]) {
            text += &format!("  calls {}({})\n", as_text(&call["function"]), call["arguments"]);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_value_that_inspect_knows_is_a_score() {
        let numbers =
            [json!("C"), json!("P"), json!("I"), json!("N"), json!("Yes"), json!(false), json!("0.25")];
        assert_eq!(numbers.map(|it| number_of(&it).unwrap()), [1.0, 0.5, 0.0, 0.0, 1.0, 0.0, 0.25]);
        for value in [json!("A"), json!("nan"), json!(null), json!([1]), json!("")] {
            assert_eq!(number_of(&value), None, "{value}");
        }
    }

    #[test]
    fn a_crash_scores_nought_but_a_broken_scorer_gives_no_score() {
        let raised = |traceback: &str| {
            let result =
                result_of(&json!({"error": {"message": "KeyError", "traceback": traceback}}), "match");
            (result.status, result.score)
        };
        assert_eq!(raised("File \"task.py\", line 9, in solve\n"), (CaseStatus::Crashed, Some(0.0)));
        assert_eq!(raised("File \"task.py\", line 9, in score\n"), (CaseStatus::Ungraded, None));
    }

    #[test]
    fn a_model_without_a_price_or_a_count_is_not_taken_for_zero() {
        let priced = json!({"input_tokens": 8, "total_tokens": 10, "total_cost": 1});
        let result = result_of(&json!({"model_usage": {"a": priced, "b": {"total_tokens": 90}}}), "match");
        assert!(result.lacks_price());
        assert_eq!(result.costs, [ReportedCost::dollars("total_cost", 1.0)]);
        assert_eq!(json!(result.metrics), json!({"tokens": 100.0}));
        assert!(!result_of(&json!({"model_usage": {"a": priced}}), "match").lacks_price());
        assert!(result_of(&json!({}), "match").metrics.is_empty());
    }

    #[test]
    fn one_of_several_scorers_counts_and_the_others_are_metrics() {
        let sample = json!({"scores": {"match": {"value": "C"}, "style": {"value": {"short": 0.5}}}});
        let log = json!({"samples": [sample]});
        let mut warnings = Vec::new();
        assert_eq!(scorer_of(&log, None, &mut warnings).unwrap(), "match");
        assert!(warnings[0].contains("`match`, `style.short`"), "{warnings:?}");
        assert!(scorer_of(&log, Some("style"), &mut warnings).unwrap_err().contains("`style.short`"));
        let result = result_of(&sample, "style.short");
        assert_eq!((result.score, result.metrics["match"]), (Some(0.5), 1.0));
    }
}
