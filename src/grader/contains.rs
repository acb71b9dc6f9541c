//! The `contains` grader: the expected text is somewhere in the answer, after both are normalized.

use super::kind::{Configurable, NoOptions};
use super::normalized::normalize;
use super::{Answer, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;

pub struct Contains;

impl Configurable for Contains {
    const NAME: &'static str = "contains";
    type Options = NoOptions;

    fn new(_: NoOptions, _: &Project) -> Result<Self, String> {
        Ok(Self)
    }
}

impl Grader for Contains {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(normalize(&answer.text()).contains(&normalize(&answer.expected_text()))))
    }
}
