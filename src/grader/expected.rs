//! Expected answers that are more than one text: a list of right answers, or a JSON structure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::literal::quoted_items;
use super::{Answer, CaseData};
use crate::input::{Problem, as_text};

/// The options of a grader that compares texts.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListOptions {
    /// Whether an expected list is one answer. Default: each of its items is a right answer too.
    pub whole_list: Option<bool>,
}

/// The right answers that `expected` lists: it is a JSON list of plain values, or a cell such as `['a', 'b']`.
pub(super) fn listed(expected: &Value) -> Option<Vec<String>> {
    let mut items = match expected {
        Value::Array(items) if !items.iter().any(is_structure) => {
            items.iter().map(|item| as_text(item).into_owned()).collect()
        }
        Value::String(text) => quoted_items(text).filter(|_| text.chars().any(char::is_alphanumeric))?,
        _ => return None,
    };
    // Every answer contains a blank.
    items.retain(|item| !item.trim().is_empty());
    Some(items).filter(|items| !items.is_empty())
}

pub(super) fn is_structure(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

/// A list or an object, or a string that holds one.
pub(super) fn as_structure(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => serde_json::from_str(text).ok().filter(is_structure),
        _ => is_structure(value).then(|| value.clone()),
    }
}

/// Whether two values are the same but for the order of keys and the way in which numbers are written.
/// `same_plain` compares all other plain values.
pub(super) fn same_structure(
    given: &Value,
    wanted: &Value,
    same_plain: &dyn Fn(&Value, &Value) -> bool,
) -> bool {
    let same = |given, wanted| same_structure(given, wanted, same_plain);
    match (given, wanted) {
        (Value::Object(given), Value::Object(wanted)) => {
            given.len() == wanted.len()
                && wanted.iter().all(|(key, wanted)| given.get(key).is_some_and(|given| same(given, wanted)))
        }
        (Value::Array(given), Value::Array(wanted)) => {
            given.len() == wanted.len() && given.iter().zip(wanted).all(|(given, wanted)| same(given, wanted))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => same_plain(given, wanted),
    }
}

impl ListOptions {
    /// The data cannot show whether a list is one answer or several, so the user is asked to say.
    pub(super) fn warning(&self, cases: &[&CaseData]) -> Option<Problem> {
        (self.whole_list.is_none() && cases.iter().any(|case| listed(&case.expected).is_some())).then(|| {
            Problem::new(
                "has expected answers that are lists, and any one item of a list passes",
                "give its grader \"whole_list\": false if that is meant, or \"whole_list\": true if only the \
                 whole list is right",
            )
        })
    }

    /// Whether the answer `matches` the expected text or one that is listed, or is the expected structure, whose
    /// strings are compared by `is_same`.
    pub(super) fn accepts(
        &self,
        answer: &Answer,
        matches: impl Fn(&str, &str) -> bool,
        is_same: impl Fn(&str, &str) -> bool,
    ) -> bool {
        let text = answer.text();
        let expected = &answer.case.expected;
        let items = listed(expected).filter(|_| self.whole_list != Some(true));
        let same_plain = |given: &Value, wanted: &Value| {
            given.as_str().zip(wanted.as_str()).map_or(given == wanted, |(a, b)| is_same(a, b))
        };
        let is_same_structure = |given: Value| same_structure(&given, expected, &same_plain);
        matches(&text, &answer.expected_text())
            || (is_structure(expected) && as_structure(answer.output).is_some_and(is_same_structure))
            || items
                .is_some_and(|items| !is_list(answer.output) && items.iter().any(|item| matches(&text, item)))
    }
}

fn is_list(output: &Value) -> bool {
    listed(output).is_some() || as_structure(output).is_some_and(|output| output.is_array())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_of_plain_values_or_a_cell_of_quoted_texts_lists_answers() {
        for expected in [json!(["O'Hare", "7", ""]), json!(["O'Hare", 7, null]), json!(r#" ["O'Hare", '7']"#)]
        {
            assert_eq!(listed(&expected).unwrap(), ["O'Hare", "7"], "{expected}");
        }
        assert_eq!(listed(&json!(r"['a\'b' '\d']")).unwrap(), ["a'b", r"\d"]);
        assert_eq!(listed(&json!(r"['5\xa0km', 'a\u200bb']")).unwrap(), ["5\u{a0}km", "a\u{200b}b"]);
        for expected in [json!([]), json!([[1], [2]]), json!("[1, 2]"), json!("[a-z]"), json!(r#"['"']"#)] {
            assert_eq!(listed(&expected), None, "{expected}");
        }
    }
}
