//! The `exact` grader: the same text, but for line ends at the end.

use super::expected::ListOptions;
use super::kind::Configurable;
use super::{Answer, CaseData, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::Problem;

pub struct Exact(ListOptions);

impl Configurable for Exact {
    const NAME: &'static str = "exact";
    type Options = ListOptions;

    fn new(options: ListOptions, _: &Project) -> Result<Self, String> {
        Ok(Self(options))
    }
}

impl Grader for Exact {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn warnings(&self, cases: &[&CaseData]) -> Vec<Problem> {
        Vec::from_iter(self.0.warning(cases))
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(self.0.accepts(answer, is_same, |a, b| a == b)))
    }
}

fn is_same(output: &str, expected: &str) -> bool {
    output.trim_end_matches(['\r', '\n']) == expected.trim_end_matches(['\r', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_line_ends_at_the_end_may_differ() {
        assert!(is_same("a b\r\n", "a b") && !is_same("a b ", "a b"));
    }
}
