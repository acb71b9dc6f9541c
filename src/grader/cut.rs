//! Cuts the answer out of a longer text, for `expected_pattern` and `output_pattern`.

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{Answer, CaseData, ExpectedColumn, Grade, Grader, Grading, Probe, Proof, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::{Notation, Problem, excerpt};
use crate::store::TrialStatus;

/// A regular expression that finds an answer.
pub struct AnswerPattern(Regex);

impl AnswerPattern {
    /// `key` names it in the error.
    pub fn new(pattern: &str, key: &str) -> Result<Self, String> {
        if pattern.is_empty() {
            return Err(format!("`{key}` is empty; write a pattern such as \"#### (.+)\", or remove it"));
        }
        let built = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        built.map(Self).map_err(|error| format!("correct `{key}`: {error}"))
    }

    /// The first group that took part in the last match, or else all of that match. A blank is no match.
    pub fn find<'t>(&self, text: &'t str) -> Option<&'t str> {
        let answers = self.0.captures_iter(text).filter_map(|found| {
            let group = found.iter().skip(1).flatten().next().or(found.get(0))?;
            Some(group.as_str().trim()).filter(|answer| !answer.is_empty())
        });
        answers.last()
    }

    /// A grader that hands `grader` only the part of each output that this pattern finds.
    pub fn before(self, grader: Box<dyn Grader>) -> Box<dyn Grader> {
        Box::new(CutOutput { pattern: self, grader })
    }
}

struct CutOutput {
    pattern: AnswerPattern,
    grader: Box<dyn Grader>,
}

impl CutOutput {
    fn without_answer(&self, answer: &Answer) -> Result<Grading, Halt> {
        // A score expression may need the grader's metrics, which a quick one gives for nothing.
        let grading = match self.grader.is_slow() {
            true => Grading::pass_or_fail(false),
            false => self.grader.grade(&Answer { output: &"".into(), ..*answer })?,
        };
        // As a loss, the 0 of a plain failure would be an excellent result.
        let status = if answer.is_loss() { TrialStatus::Error } else { TrialStatus::Failed };
        let feedback = format!("the output has no answer that the pattern `{}` finds", self.pattern.0);
        Ok(Grading { result: Ok(Grade { status, score: 0.0, feedback }), ..grading })
    }
}

impl Grader for CutOutput {
    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let text = answer.text();
        let Some(part) = self.pattern.find(&text) else { return self.without_answer(answer) };
        let mut grading = self.grader.grade(&Answer { output: &part.into(), ..*answer })?;
        if let Some(grade) = grading.result.as_mut().ok().filter(|it| it.status == TrialStatus::Failed) {
            let both = format!("the pattern took `{}` as the answer\n{}", excerpt(part), grade.feedback);
            grade.feedback = both.trim_end().into();
        }
        Ok(grading)
    }

    /// A known answer has no text around it, so it is tried without the pattern.
    fn prove(&self, probe: &Probe) -> Result<Proof, Halt> {
        self.grader.prove(probe)
    }

    fn score_range(&self) -> ScoreRange {
        self.grader.score_range()
    }

    fn inputs(&self) -> Vec<Input> {
        self.grader.inputs()
    }

    fn is_slow(&self) -> bool {
        self.grader.is_slow()
    }

    fn needs_expected(&self) -> bool {
        self.grader.needs_expected()
    }

    fn extra_column(&self) -> Option<&'static str> {
        self.grader.extra_column()
    }

    fn settle_expected(&self, column: &mut ExpectedColumn) -> Result<Notation, (usize, String)> {
        self.grader.settle_expected(column)
    }

    fn prepare_expected(&self, expected: &mut Value, extra: &Value) -> Result<(), String> {
        self.grader.prepare_expected(expected, extra)
    }

    fn warnings(&self, cases: &[&CaseData]) -> Vec<Problem> {
        self.grader.warnings(cases)
    }

    fn check_machine(&self, project: &Project) -> Result<()> {
        self.grader.check_machine(project)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_match_gives_its_group_or_all_of_itself() {
        for (pattern, text, found) in [
            ("####(.*)", "#### 3\r\nno, 9 * 2\r\n#### 18 \r\n", Some("18")),
            (r"\d+", "3 or 18.", Some("18")),
            (r"^A: (\w+)$|is (\w+)", "A: no\nit is yes", Some("yes")),
            ("(?s)(.*)", "a\nb", Some("a\nb")),
            ("####(.*)", "18\n#### ", None),
        ] {
            assert_eq!(AnswerPattern::new(pattern, "key").unwrap().find(text), found, "{pattern}");
        }
    }
}
