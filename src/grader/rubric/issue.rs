//! What is wrong with a document, and of which kind.

use serde::Serialize;

/// A failure class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Placeholder,
    CountViolation,
    EncodingCorruption,
    TaskDrift,
    Other,
}

/// Words by which an issue is classed when the judge names no class. The first match wins.
const SIGNS: [(Class, &[&str]); 4] = [
    (Class::EncodingCorruption, &["unclosed", "not closed", "encoding", "mojibake", "garbled", "corrupt"]),
    (
        Class::CountViolation,
        &[
            "number of sections",
            "number of items",
            "too many sections",
            "too few sections",
            "sections instead of",
            "items instead of",
            "count violation",
        ],
    ),
    (Class::TaskDrift, &["off topic", "unrelated", "irrelevant", "drift", "not address the task"]),
    (
        Class::Placeholder,
        &["placeholder", "generic", "concrete", "vague", "boilerplate", "todo", "lorem ipsum"],
    ),
];

impl Class {
    pub const ALL: [Self; 5] =
        [Self::Placeholder, Self::CountViolation, Self::EncodingCorruption, Self::TaskDrift, Self::Other];

    pub fn name(self) -> &'static str {
        match self {
            Self::Placeholder => "placeholder",
            Self::CountViolation => "count_violation",
            Self::EncodingCorruption => "encoding_corruption",
            Self::TaskDrift => "task_drift",
            Self::Other => "other",
        }
    }
}

/// One thing to mend.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Issue {
    pub class: Class,
    pub text: String,
}

impl Issue {
    /// An issue of the class called `label`, or else of the class that its words suggest.
    pub fn classed(label: &str, text: &str) -> Self {
        let plain = |text: &str| text.trim().to_lowercase().replace(['-', '_'], " ");
        let label = plain(label);
        let words = plain(text);
        let named = Class::ALL.into_iter().find(|class| plain(class.name()) == label);
        let suggested = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)));
        Self {
            class: named.or(suggested.map(|(class, _)| *class)).unwrap_or(Class::Other),
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_gets_the_judges_class_or_that_of_its_words() {
        for (label, text, class) in [
            ("", "Generic text with no concrete implementation", "placeholder"),
            ("", "Wrong number of sections", "count_violation"),
            ("", "An unclosed code fence", "encoding_corruption"),
            ("severe", "The end is off-topic", "task_drift"),
            ("", "The tone is stiff", "other"),
            ("Task Drift", "Generic talk of cooking", "task_drift"),
        ] {
            assert_eq!(Issue::classed(label, text).class.name(), class, "{text}");
        }
    }
}
