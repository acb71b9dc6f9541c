//! The `normalized` grader: the same text, whatever its case, white space and Unicode form.

use unicode_normalization::UnicodeNormalization;

use super::expected::ListOptions;
use super::kind::Configurable;
use super::{Answer, CaseData, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::Problem;

pub struct Normalized(ListOptions);

impl Configurable for Normalized {
    const NAME: &'static str = "normalized";
    type Options = ListOptions;

    fn new(options: ListOptions, _: &Project) -> Result<Self, String> {
        Ok(Self(options))
    }
}

impl Grader for Normalized {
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
        Ok(Grading::pass_or_fail(self.0.accepts(answer, is_same, is_same)))
    }
}

pub(super) fn is_same(text: &str, expected: &str) -> bool {
    text == expected || normalize(text) == normalize(expected)
}

/// NFC, case folded, with white space collapsed.
pub(super) fn normalize(text: &str) -> String {
    let folded: String = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => caseless::default_case_fold_str(&text.nfd().collect::<String>()).nfc().collect(),
    };
    folded.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizing_folds_case_form_and_space_but_keeps_labels_apart() {
        assert_eq!(normalize(" Cafe\u{301}\t STRASSE\n"), normalize("café straße"));
        assert_ne!(normalize("007"), normalize("7"));
    }
}
