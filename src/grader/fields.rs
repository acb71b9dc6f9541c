//! The `fields` grader: the answer is a JSON object with each of the expected fields.

use serde_json::Value;

use super::kind::{Configurable, NoOptions};
use super::normalized::normalize;
use super::{Answer, Grade, Grader, Grading, ScoreRange};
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
        if as_object(expected).is_none_or(|fields| fields.is_empty()) {
            return Err("the `fields` grader needs a JSON object with at least one field".into());
        }
        Ok(())
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let fields = compare(answer.output, &answer.case.expected).unwrap_or_default();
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

/// Each expected field's name, and whether the output's JSON object has it after normalizing.
/// `None` if the output is no object.
fn compare(output: &Value, expected: &Value) -> Option<Vec<(String, bool)>> {
    let given = as_object(output)?;
    let same = |given: &Value, wanted: &Value| match (given.as_f64(), wanted.as_f64()) {
        (Some(a), Some(b)) if given.is_f64() || wanted.is_f64() => a == b,
        _ => normalize(&as_text(given)) == normalize(&as_text(wanted)),
    };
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
}
