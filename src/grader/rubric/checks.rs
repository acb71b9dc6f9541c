//! The checks of a document that need no model.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::issue::{Class, Issue};
use crate::input::{fixed_regex, plural};

const NUMBERS: [&str; 12] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
/// The replacement character, NUL, and how common UTF-8 looks when read as Windows-1252.
const DEBRIS: [&str; 8] = ["\u{fffd}", "\0", "â€", "Ã©", "Ã¨", "Ã¶", "Ã¼", "ï»¿"];

/// How many level-2 headings are wanted: the `configured` count, or that of "exactly five items" in the task.
pub fn required_count(configured: Option<usize>, task: &str) -> Option<usize> {
    static PHRASE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"\bexactly\s+(\w+)\s+(?:item|section|heading)s?\b"));
    let stated = || {
        let task = task.to_lowercase();
        let number = &PHRASE.captures(&task)?[1];
        number.parse().ok().or_else(|| Some(NUMBERS.iter().position(|word| *word == number)? + 1))
    };
    configured.or_else(stated).filter(|&count| count > 0)
}

/// What is wrong with `document`, which is to have `count` level-2 headings.
pub fn check(document: &str, count: Option<usize>) -> Vec<Issue> {
    let mut headings = 0;
    let mut issues = Vec::new();
    let mut is_fenced = false;
    let mut code_end = 0;
    let mut found = |class, text: String| issues.push(Issue { class, text });
    let text = document.trim_start_matches('\u{feff}');
    for (event, range) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match event {
            Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }) => headings += 1,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                is_fenced = true;
                code_end = text[range.clone()].find('\n').map_or(range.end, |at| range.start + at);
            }
            Event::Text(_) if is_fenced => code_end = range.end,
            Event::End(TagEnd::CodeBlock) => {
                // A closing fence is part of the block but not of its text.
                let is_closed = text.get(code_end..range.end).is_some_and(|rest| rest.contains(['`', '~']));
                if std::mem::take(&mut is_fenced) && !is_closed {
                    let line = text[..range.start].matches('\n').count() + 1;
                    found(
                        Class::EncodingCorruption,
                        format!("the code fence on line {line} is never closed"),
                    );
                }
            }
            _ => {}
        }
    }
    if let Some(count) = count.filter(|&count| count != headings) {
        found(
            Class::CountViolation,
            format!("it needs exactly {}, and has {headings}", plural(count, "level-2 (`## `) heading")),
        );
    }
    if let Some(debris) = DEBRIS.iter().find(|debris| text.contains(**debris)) {
        found(Class::EncodingCorruption, format!("it holds debris of a wrong encoding: {debris:?}"));
    }
    if text.trim().is_empty() {
        found(Class::Placeholder, "it is empty".into());
    }
    issues
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classes(document: &str, count: Option<usize>) -> Vec<Class> {
        check(document, count).iter().map(|issue| issue.class).collect()
    }

    #[test]
    fn only_level_two_headings_outside_code_count() {
        let document = "---\ntitle: x\n---\n# T\r\n## A\r\n```sh\n## no\n```\n### no\n~~~\n## no\n```\n~~~\n\n    ## no\n\n##no\n## B\n```\n```";
        assert_eq!(classes(document, Some(2)), []);
        assert_eq!(classes(document, Some(5)), [Class::CountViolation]);
    }

    #[test]
    fn open_fences_debris_and_emptiness_are_found() {
        for document in ["a\n```py\nx = `1`\n", "a\n```", "````\n```\n", "itâ€™s", "a \u{fffd}"] {
            assert_eq!(classes(document, None), [Class::EncodingCorruption], "{document}");
        }
        assert_eq!(classes("- café\n  ```\n  x\n  ```\n> ```\n> y\n> ```", None), []);
        assert_eq!(classes(" \n", None), [Class::Placeholder]);
    }

    #[test]
    fn the_count_is_the_rubrics_or_else_the_tasks() {
        assert_eq!(required_count(None, "List Exactly five items."), Some(5));
        assert_eq!(required_count(None, "exactly 14 sections"), Some(14));
        assert_eq!(required_count(None, "exactly 100 words"), None);
        assert_eq!(
            (required_count(Some(3), "exactly five items"), required_count(Some(0), "exactly five items")),
            (Some(3), None)
        );
    }
}
