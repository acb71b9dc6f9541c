//! Reads marks and issues from what a judge wrote, which is seldom only the JSON that was asked for.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value;

use super::Rubric;
use super::issue::Issue;
use crate::input::{as_text, fixed_regex};

const MOST_ISSUES: usize = 50;
/// Each opening brace costs a parse.
const MOST_BRACES: usize = 500;

/// What a judge has said so far.
#[derive(Debug, Default)]
pub struct Judgement {
    pub marks: IndexMap<String, f64>,
    pub issues: Vec<Issue>,
}

impl Judgement {
    /// Adds what can be read from a reply. A later mark replaces an earlier one.
    pub fn read(&mut self, rubric: &Rubric, reply: &str) {
        let reply = reply.rsplit("</think>").next().unwrap_or_default();
        // A reply that was cut off while the judge was thinking has only its drafts of marks.
        if reply.trim_start().starts_with("<think>") {
            return;
        }
        let objects = objects_in(reply);
        let has_marks = |object: &&Value| rubric.dimensions.keys().any(|name| field(object, name).is_some());
        let object = objects.iter().rfind(has_marks);
        for name in rubric.dimensions.keys() {
            let mark = match object {
                Some(object) => field(object, name).and_then(mark_of),
                None => mark_in_prose(reply, name),
            };
            self.marks.extend(mark.map(|mark| (name.clone(), mark)));
        }
        let listed = issues_in_prose(reply);
        let issues = match object.or(objects.last()).and_then(|object| field(object, "issues")) {
            Some(Value::Array(issues)) => issues.as_slice(),
            other => other.map_or(&listed[..], std::slice::from_ref),
        };
        for issue in issues.iter().take(MOST_ISSUES).filter_map(issue_of) {
            if !self.issues.contains(&issue) {
                self.issues.push(issue);
            }
        }
    }
}

/// The outermost JSON objects in a text.
fn objects_in(text: &str) -> Vec<Value> {
    static TRAILING_COMMA: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r",(\s*[\]}])"));
    // Judges leave trailing commas.
    let text = TRAILING_COMMA.replace_all(text, "$1");
    let mut objects = Vec::new();
    let mut end = 0;
    for (start, _) in text.match_indices('{').take(MOST_BRACES) {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
        if start >= end
            && let Some(Ok(object)) = values.next()
        {
            end = start + values.byte_offset();
            objects.push(object);
        }
    }
    objects
}

/// The field `name`, however it is capitalized, here or in an object within.
fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    if let Value::Array(items) = object {
        let is_named = |item: &&Value| {
            ["dimension", "name"].iter().any(|key| as_text(&item[key]).eq_ignore_ascii_case(name))
        };
        return items.iter().find(is_named);
    }
    let fields = object.as_object()?;
    let own = fields.iter().find(|(key, _)| key.trim().to_lowercase().replace([' ', '-'], "_") == name);
    own.map(|(_, value)| value).or_else(|| fields.values().find_map(|inner| field(inner, name)))
}

/// `8`, `"8"`, `"8/10"` or `{"score": 8}`. A mark outside 0 to 10 is none.
fn mark_of(value: &Value) -> Option<f64> {
    let text = as_text(field(value, "score").unwrap_or(value)).replace(' ', "").replace(',', ".");
    text.trim_end_matches("/10").parse().ok().filter(|mark| (0.0..=10.0).contains(mark))
}

/// The last `name: 8` of a text, which also finds the marks in JSON that is broken or cut short.
fn mark_in_prose(text: &str, name: &str) -> Option<f64> {
    let name = name.replace('_', "[ _-]");
    let pattern =
        format!(r#"(?i)\b{name}["'*]*\s*[:=][ "'*]*(\d+(?:[.,]\d+)?%?(?:(?: ?[-/] ?| out of )\d+)?)"#);
    let found = Regex::new(&pattern).ok()?.captures_iter(text).last()?;
    mark_of(&found[1].replace(" out of ", "/").into())
}

/// The items of a list under a line that says `Issues`.
fn issues_in_prose(text: &str) -> Vec<Value> {
    let is_heading =
        |line: &&str| line.trim_matches(|c: char| !c.is_alphanumeric()).eq_ignore_ascii_case("issues");
    let lines = text
        .lines()
        .map(str::trim)
        .skip_while(|line| !is_heading(line))
        .skip(1)
        .filter(|line| !line.is_empty());
    lines
        .map_while(|line| {
            line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['-', '*', '•', '.', ')'])
        })
        .map(|item| item.trim().into())
        .collect()
}

fn issue_of(value: &Value) -> Option<Issue> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| field(value, key));
    let text = as_text(first(&["text", "issue", "description", "message"]).unwrap_or(value));
    let label = first(&["class", "type", "category"]).map(as_text).unwrap_or_default();
    let is_nothing = matches!(text.trim().trim_end_matches('.').to_lowercase().as_str(), "" | "none");
    (!is_nothing).then(|| Issue::classed(&label, &text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str) -> (Vec<f64>, usize) {
        let dimensions = [("depth".to_owned(), 1.0), ("tone".to_owned(), 1.0)].into();
        let mut judgement = Judgement::default();
        judgement.read(&Rubric { dimensions, instructions: None, threshold: 8.0, count: None }, reply);
        (judgement.marks.into_values().collect(), judgement.issues.len())
    }

    #[test]
    fn marks_are_found_in_whatever_a_judge_wraps_them() {
        for (reply, issues) in [
            ("Sure {here}:\n```json\n{\"depth\": 7, \"tone\": 8.5, \"issues\": [\"a } b\"]}\n```\nBye {}", 1),
            (
                r#"{"scores": {"Depth": "7/10", "tone": {"score": 8.5}}, "issues": [{"type": "x", "issue": "y"}, "z"]}"#,
                2,
            ),
            (r#"<think>{"depth": 1}</think>{"depth": 7, "tone": 8.5, "issues": "None."}"#, 0),
            ("**Depth**: 7/10\n**Tone:** 8.5 out of 10", 0),
            ("Depth: 7, tone: 8,5", 0),
            ("Depth: 7\nTone: 8.5\n\n**Issues:**\n- thin\n2. dull\nBye", 2),
            (r#"{"depth": 7, "tone": 8.5, "issues": ["thin",],}"#, 1),
            (r#"{"scores": [{"dimension": "Depth", "score": 7}, {"name": "tone", "score": 8.5}]}"#, 0),
            (r#"{'depth': 7, 'tone': 8.5, 'issues': ['cut sh"#, 0),
        ] {
            assert_eq!(read(reply), (vec![7.0, 8.5], issues), "{reply}");
        }
    }

    #[test]
    fn what_is_no_mark_from_0_to_10_is_missing() {
        for reply in [
            r#"{"depth": 85, "tone": -1}"#,
            r#"{"depth": null, "tone": "NaN"}"#,
            "<think>Perhaps depth: 3 and tone: 4, but",
            "depth: 5%",
            "depth: 0-10, tone: 4/5",
            r#"{"depth": <0-10>, "tone": <0-10>}"#,
            "",
        ] {
            assert_eq!(read(reply), (vec![], 0), "{reply}");
        }
    }
}
