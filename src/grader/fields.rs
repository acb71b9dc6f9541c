//! The `fields` grader: the answer is a JSON object with each of the expected fields.

use serde_json::Value;

use super::expected::{as_structure, same_structure};
use super::kind::{Configurable, NoOptions};
use super::normalized::is_same;
use super::{Answer, CaseData, Grade, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::{as_object, as_text};

pub struct Fields;

impl Configurable for Fields {
    const NAME: &'static str = "fields";
    type Options = NoOptions;

    fn new(_: NoOptions, _: &Project) -> Result<Self, String> {
        Ok(Self)
    }
}

impl Grader for Fields {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn prepare_expected(&self, expected: &mut Value, _: &Value) -> Result<(), String> {
        let objects = alternatives(expected);
        if objects.is_empty() || objects.iter().any(|it| as_object(it).is_none_or(|fields| fields.is_empty()))
        {
            return Err("the `fields` grader needs a JSON object with at least one field".into());
        }
        Ok(())
    }

    fn own_answers(&self, case: &CaseData) -> Vec<Value> {
        alternatives(&case.expected)
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let objects = alternatives(&answer.case.expected);
        let compared = objects.iter().filter_map(|expected| compare(answer.output, expected));
        let nearest = compared.min_by_key(|fields| fields.iter().filter(|(_, is_right)| !is_right).count());
        let fields = nearest.unwrap_or_default();
        let wrong: Vec<&str> =
            fields.iter().filter(|(_, is_right)| !is_right).map(|(name, _)| name.as_str()).collect();
        let grade = if fields.is_empty() {
            Grade::pass_or_fail(false, "the output is not a JSON object")
        } else if wrong.is_empty() {
            Grade::pass_or_fail(true, "")
        } else {
            Grade::pass_or_fail(false, format!("wrong fields: {}", wrong.join(", ")))
        };
        let mut grading = Grading::from(Ok(grade));
        let accuracy = (fields.len() - wrong.len()) as f64 / fields.len().max(1) as f64;
        grading.metrics.insert("field_accuracy".into(), accuracy);
        Ok(grading)
    }
}

/// The expected object, or each of a list of them.
fn alternatives(expected: &Value) -> Vec<Value> {
    match as_structure(expected) {
        Some(Value::Array(objects)) => objects,
        other => Vec::from_iter(other),
    }
}

/// Each expected field's name, and whether the output's JSON object has it after normalizing.
/// `None` if the output is no object.
fn compare(output: &Value, expected: &Value) -> Option<Vec<(String, bool)>> {
    let given = as_object(output)?;
    let same_text = |given: &Value, wanted: &Value| is_same(&as_text(given), &as_text(wanted));
    let same =
        |given: &Value, wanted: &Value| same_structure(given, wanted, &same_text) || same_text(given, wanted);
    let check = |(name, wanted): (String, Value)| {
        let matches = given.get(&name).is_some_and(|given| same(given, &wanted));
        (name, matches)
    };
    Some(as_object(expected)?.into_iter().map(check).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_compared_one_by_one() {
        let graded =
            compare(&json!(r#"{"a": " X ", "b": 2.0, "extra": 0}"#), &json!({"a": "x", "b": 2, "c": ""}));
        assert_eq!(graded.unwrap(), [("a".into(), true), ("b".into(), true), ("c".into(), false)]);
        assert_eq!(compare(&json!("no object"), &json!({"a": 1})), None);
    }

    #[test]
    fn nested_values_are_compared_as_structures() {
        let expected = json!({"order": {"id": 1, "items": [{"name": "Tea", "count": 2.0}, "cup"]}});
        for (order, is_right) in [
            (json!({"items": [{"count": 2, "name": " tea"}, "CUP"], "id": 1.0}), true),
            (json!({"items": ["cup", {"count": 2, "name": "tea"}], "id": 1}), false),
            (json!({"items": [{"count": 3, "name": "tea"}, "cup"], "id": 1}), false),
            (json!({"items": [{"count": 2, "name": "tea"}, "cup"], "id": 1, "more": 0}), false),
            (json!({"items": [{"count": 2, "name": "tea"}], "id": 1}), false),
        ] {
            assert_eq!(compare(&json!({"order": order}), &expected).unwrap()[0].1, is_right, "{order}");
        }
    }
}
