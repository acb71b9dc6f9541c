//! The `length` grader: for tests. An answer passes if it is at least as long as the expected one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::Configurable;
use super::{Answer, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Length {
    /// How many bytes it may fall short.
    slack: usize,
}

impl Configurable for Length {
    const NAME: &'static str = "length";
    type Options = Self;

    fn new(options: Self, _: &Project) -> Result<Self, String> {
        Ok(options)
    }
}

impl Grader for Length {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(answer.text().len() + self.slack >= answer.expected_text().len()))
    }
}
