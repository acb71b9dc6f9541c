//! Trying a grader on answers whose grade is known, before any candidate depends on it.

use serde_json::Value;

use super::{Answer, CaseData, Grading};
use crate::budget::Halt;
use crate::input::Problem;

/// What a grader is tried on.
pub struct Probe<'a> {
    /// A few cases. There is at least one.
    pub cases: &'a [&'a CaseData],
    /// The means to grade, on the baseline. Its case is the first, and its time limit is for all the cases together.
    pub answer: Answer<'a>,
}

/// What trying a grader has shown. Each problem completes the sentence "the grader …".
#[derive(Debug)]
pub enum Proof {
    /// It fails an empty answer. It also passes the expected ones, if those are answers.
    Sound { passes_expected: bool },
    /// It was not tried, for this reason.
    Untried(&'static str),
    /// It may still be right, since the expected column need not hold answers.
    Doubtful {
        problem: Problem,
        /// What it printed, which may quote the case.
        output: String,
    },
    /// It can grade no answer.
    Broken(Problem),
}

impl Proof {
    pub(super) const SLOW: Self = Self::Untried("it is too slow");

    pub(super) fn passes_empty() -> Self {
        let problem = Problem::new("passes an empty answer", "make it fail an answer that is wrong");
        Self::Doubtful { problem, output: String::new() }
    }

    pub(super) fn fails_expected(grading: Grading) -> Self {
        let problem = Problem::new(
            "fails a case's own expected answer",
            "mend it, unless `expected` is not itself an answer",
        );
        Self::Doubtful {
            problem,
            output: grading.result.map_or_else(|why| why.to_string(), |it| it.feedback),
        }
    }
}

impl Probe<'_> {
    /// For a grader that cannot break: one of each case's `own_answers` must pass, and an empty answer must not.
    pub(super) fn try_known_answers(
        &self,
        own_answers: &dyn Fn(&CaseData) -> Vec<Value>,
        grade: &dyn Fn(&Answer) -> Result<Grading, Halt>,
    ) -> Result<Proof, Halt> {
        let mut passes_expected = false;
        for &case in self.cases {
            let grade = |output: &Value| grade(&Answer { case, output, ..self.answer });
            if grade(&"".into())?.has_passed() {
                return Ok(Proof::passes_empty());
            }
            let mut failed = None;
            for output in &own_answers(case) {
                failed = Some(grade(output)?).filter(|grading| !grading.has_passed());
                if failed.is_none() {
                    passes_expected = true;
                    break;
                }
            }
            if let Some(grading) = failed {
                return Ok(Proof::fails_expected(grading));
            }
        }
        Ok(Proof::Sound { passes_expected })
    }
}
