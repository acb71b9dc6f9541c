//! The `regex` grader: the expected answer is a pattern that matches somewhere in the answer.

use serde_json::Value;

use super::kind::{Configurable, NoOptions};
use super::{Answer, Grader, Grading, ScoreRange};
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
        regex::Regex::new(&as_text(expected))
            .map(drop)
            .map_err(|error| format!("correct the pattern: {error}"))
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(regex::Regex::new(&answer.expected_text())?.is_match(&answer.text())))
    }
}
