//! The `contains` grader: the expected text is somewhere in the answer, after both are normalized.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::expected::{ListOptions, listed};
use super::kind::Configurable;
use super::normalized::{is_same, normalize};
use super::words::{has_whole, is_spaced_letter};
use super::{Answer, CaseData, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::{Problem, as_text};

/// With more distinct answers than this they are no labels, of which one could be given for another.
const MOST_LABELS: usize = 200;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Contains {
    /// Whether the expected text must not be a piece of a longer word or number. Default: if it is one or two letters.
    whole_words: Option<bool>,
    /// Whether an expected list is one answer. Default: each of its items is a right answer too.
    whole_list: Option<bool>,
}

impl Configurable for Contains {
    const NAME: &'static str = "contains";
    type Options = Self;

    fn new(options: Self, _: &Project) -> Result<Self, String> {
        Ok(options)
    }
}

impl Grader for Contains {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn warnings(&self, cases: &[&CaseData]) -> Vec<Problem> {
        self.lists().warning(cases).into_iter().chain(self.warning_of_pieces(cases)).collect()
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(self.lists().accepts(answer, |text, part| self.holds(text, part), is_same)))
    }
}

impl Contains {
    fn lists(&self) -> ListOptions {
        ListOptions { whole_list: self.whole_list }
    }

    fn warning_of_pieces(&self, cases: &[&CaseData]) -> Option<Problem> {
        if self.whole_words.is_some() {
            return None;
        }
        let texts = |case: &&CaseData| listed(&case.expected).unwrap_or(vec![as_text(&case.expected).into()]);
        let answers: BTreeSet<String> = cases.iter().flat_map(texts).map(|text| normalize(&text)).collect();
        let is_inside_another = |part: &String| {
            answers.iter().any(|other| other.contains(part.as_str()) && !has_whole(other, part))
        };
        let what = if answers.iter().any(|answer| is_short(answer)) {
            "has short expected answers, which `contains` can find by chance, as `yes` in \"eyes\" or `4` in \"42\""
        } else if answers.len() <= MOST_LABELS && answers.iter().any(is_inside_another) {
            "has an expected answer that `contains` finds inside another, as `valid` in \"invalid\""
        } else {
            return None;
        };
        let fix =
            "set \"grader\": {\"type\": \"contains\", \"whole_words\": true}, or use the `normalized` grader";
        Some(Problem::new(what, fix))
    }

    fn holds(&self, text: &str, part: &str) -> bool {
        let text = normalize(text);
        let part = normalize(part);
        // Nearly every sentence has a `b` or a `no` inside some word.
        let is_letter_or_two = part.chars().count() <= 2 && part.chars().all(char::is_lowercase);
        text.contains(&part) && (!self.whole_words.unwrap_or(is_letter_or_two) || has_whole(&text, &part))
    }
}

fn is_short(answer: &str) -> bool {
    answer.chars().count() <= 3
        && answer.chars().all(|c| is_spaced_letter(c) || c.is_ascii_digit() || c == '.')
}
