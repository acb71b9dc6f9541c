//! The `regex` grader: the expected answer is a pattern that matches somewhere in the answer.

use serde_json::Value;

use super::expected::{is_structure, listed};
use super::kind::{Configurable, NoOptions};
use super::{Answer, CaseData, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::as_text;

pub struct Regex;

impl Configurable for Regex {
    const NAME: &'static str = "regex";
    type Options = NoOptions;

    fn new(_: NoOptions, _: &Project) -> Result<Self, String> {
        Ok(Self)
    }
}

impl Grader for Regex {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn prepare_expected(&self, expected: &mut Value, _: &Value) -> Result<(), String> {
        if is_structure(expected) && listed(expected).is_none() {
            return Err("the `regex` grader needs a pattern, or a list of patterns".into());
        }
        let check = |pattern: &String| regex::Regex::new(pattern).map(drop);
        patterns(expected).iter().try_for_each(check).map_err(|error| format!("correct the pattern: {error}"))
    }

    fn own_answers(&self, _: &CaseData) -> Vec<Value> {
        Vec::new()
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let text = answer.text();
        for pattern in patterns(&answer.case.expected) {
            if regex::Regex::new(&pattern)?.is_match(&text) {
                return Ok(Grading::pass_or_fail(true));
            }
        }
        Ok(Grading::pass_or_fail(false))
    }
}

fn patterns(expected: &Value) -> Vec<String> {
    // `['a-z']` is a class of characters.
    let is_class =
        |items: &[String]| expected.is_string() && matches!(items, [one] if one.contains(['-', '\\']));
    listed(expected).filter(|items| !is_class(items)).unwrap_or_else(|| vec![as_text(expected).into_owned()])
}
