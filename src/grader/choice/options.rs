//! Finds the options of a multiple-choice question in its input.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::grader::expected::{as_structure, is_structure, listed};
use crate::grader::normalized::normalize;
use crate::input::{Object, as_text, fixed_regex};

/// There is a letter for each.
const MOST_OPTIONS: usize = 26;
const USUAL_KEYS: [&str; 3] = ["choices", "options", "endings"];

/// A question's options. If the input does not show them, any letter may be one.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Options {
    pub texts: Vec<String>,
    /// What the data calls them, if it has names for them. Letters in their order count too.
    labels: Vec<String>,
}

fn letter(at: usize) -> String {
    char::from(b'A' + at as u8).into()
}

impl Options {
    /// `keys` name the parts of the input that hold the options, if the user has named any.
    pub fn of(input: &Value, keys: &[String]) -> Result<Self, String> {
        let found = match keys {
            [] => Self::within(input).unwrap_or_default(),
            _ => {
                let part = |key: &String| {
                    input
                        .get(key)
                        .ok_or(format!("the grader's `choices` names `{key}`; list that in `input` too"))
                };
                let parts = keys.iter().map(part).collect::<Result<Vec<_>, _>>()?;
                let found = match parts[..] {
                    [only] => Self::listed_in(only).or_else(|| Self::within(only)),
                    _ => Self::unlabelled(parts.into_iter().map(|part| as_text(part).into_owned()).collect()),
                };
                found.ok_or(format!("`{}` has no two options; fill them in", keys.join("`, `")))?
            }
        };
        if found.texts.len() > MOST_OPTIONS {
            return Err(format!("it has more than {MOST_OPTIONS} options; use the `normalized` grader"));
        }
        Ok(found)
    }

    fn unlabelled(mut texts: Vec<String>) -> Option<Self> {
        // A table has as many columns as its longest question needs.
        while texts.pop_if(|text| text.trim().is_empty()).is_some() {}
        // Some data sets write `(A) ` before each text.
        let bare = |(at, text): (usize, &String)| {
            let (label, rest) = labelled_line(text)?;
            (label == at).then(|| rest.to_owned())
        };
        let bare: Option<Vec<String>> = texts.iter().enumerate().map(bare).collect();
        (texts.len() > 1).then(|| Self { texts: bare.unwrap_or(texts), labels: Vec::new() })
    }

    /// From a value that holds the options and nothing else.
    fn listed_in(value: &Value) -> Option<Self> {
        let texts = |items: &[Value]| items.iter().map(|item| as_text(item).into_owned()).collect::<Vec<_>>();
        let labelled = |labels: Vec<String>, texts: Vec<String>| {
            (labels.len() == texts.len() && texts.len() > 1).then_some(Self { texts, labels })
        };
        match value {
            Value::String(_) => Self::listed_in(&as_structure(value).or(listed(value).map(Value::from))?),
            Value::Array(items) if !items.iter().any(is_structure) => Self::unlabelled(texts(items)),
            Value::Array(items) => {
                let all = |key| items.iter().map(|item| Some(as_text(item.get(key)?).into_owned())).collect();
                let (labels, texts): (Option<Vec<String>>, Option<Vec<String>>) = (all("label"), all("text"));
                labels.map_or(Self::unlabelled(texts.clone()?), |labels| labelled(labels, texts?))
            }
            Value::Object(parts) => match (parts.get("label"), parts.get("text")) {
                (Some(Value::Array(labels)), Some(Value::Array(all))) => labelled(texts(labels), texts(all)),
                _ => Self::in_columns(parts),
            },
            _ => None,
        }
    }

    /// From keys such as `A`, `B` and `C`, or `option_a` and `option_b`, or `sol1` and `sol2`.
    fn in_columns(parts: &Object) -> Option<Self> {
        let value = |wanted: String| parts.iter().find(|(key, _)| key.to_lowercase() == wanted);
        let series = parts.keys().filter_map(|key| {
            let key = key.to_lowercase();
            let first = key.chars().last().filter(|last| "a01".contains(*last))?;
            let stem = &key[..key.len() - 1];
            // `sentence1` and `sentence2` are parts of the question.
            let is_option = ["op", "choice", "answer", "sol", "ending"].iter().any(|it| stem.contains(it));
            if !(stem.is_empty() || is_option) || (first == '1' && value(format!("{stem}0")).is_some()) {
                return None;
            }
            let name = |at: u8| match first.to_digit(10) {
                Some(first) => format!("{stem}{}", first + u32::from(at)),
                None => format!("{stem}{}", char::from(b'a' + at)),
            };
            let found = (0..MOST_OPTIONS as u8).map_while(|at| value(name(at)));
            Self::unlabelled(found.map(|(_, text)| as_text(text).into_owned()).collect())
        });
        only(series)
    }

    /// From a whole input.
    fn within(input: &Value) -> Option<Self> {
        match input {
            Value::String(text) => Self::in_lines(text),
            Value::Object(parts) => {
                let is_usual = |key: &str| USUAL_KEYS.iter().any(|usual| key.to_lowercase().contains(usual));
                let usual = parts.iter().filter(|(key, _)| is_usual(key));
                only(usual.filter_map(|(_, part)| Self::listed_in(part)))
                    .or_else(|| Self::listed_in(input))
                    .or_else(|| only(parts.values().filter_map(Self::within)))
                    .or_else(|| only(parts.values().filter_map(Self::listed_in)))
            }
            _ => None,
        }
    }

    /// The last run of lines from `(A)` on, since worked examples may come first. Else a list under `Options:`.
    fn in_lines(text: &str) -> Option<Self> {
        let mut texts = Vec::new();
        let mut run = Vec::new();
        for (at, option) in text.lines().filter_map(labelled_line) {
            if at == 0 {
                run.clear();
            }
            if at == run.len() {
                run.push(option.to_owned());
            }
            if run.len() > 1 {
                texts.clone_from(&run);
            }
        }
        if texts.is_empty() {
            let lines = text.rsplit_once("Options:\n")?.1.lines();
            texts = lines.map_while(|line| Some(line.strip_prefix("- ")?.trim().to_owned())).collect();
        }
        (texts.len() > 1).then_some(Self { texts, labels: Vec::new() })
    }

    /// The same options, with each text changed.
    pub fn with_texts(&self, change: fn(&str) -> String) -> Self {
        Self { texts: self.texts.iter().map(|text| change(text)).collect(), labels: self.labels.clone() }
    }

    pub fn are_known(&self) -> bool {
        !self.texts.is_empty()
    }

    pub fn count(&self) -> usize {
        if self.are_known() { self.texts.len() } else { MOST_OPTIONS }
    }

    pub fn label(&self, at: usize) -> String {
        self.labels.get(at).cloned().unwrap_or_else(|| letter(at))
    }

    /// The option that has this label or letter.
    pub fn by_label(&self, label: &str) -> Option<usize> {
        let own = self.labels.iter().position(|own| own.eq_ignore_ascii_case(label));
        own.or_else(|| (0..self.count()).find(|&at| letter(at).eq_ignore_ascii_case(label)))
    }

    /// The options that have this text. Case counts only if it tells them apart, as it does `Aa` and `AA`.
    pub fn by_text(&self, text: &str) -> Vec<usize> {
        let matching = |form: &dyn Fn(&str) -> String| -> Vec<usize> {
            let text = form(text);
            (0..self.texts.len()).filter(|&at| !text.is_empty() && form(&self.texts[at]) == text).collect()
        };
        let bare = |text: &str| text.trim().trim_end_matches(['.', '。']).to_owned();
        let exact = matching(&bare);
        if exact.is_empty() { matching(&|text| normalize(&bare(text))) } else { exact }
    }

    /// Whether two options are one answer. Published questions sometimes have an option twice.
    pub fn are_same(&self, a: usize, b: usize) -> bool {
        a == b || self.texts.get(a).is_some_and(|text| self.texts.get(b) == Some(text))
    }
}

/// The position that the letter of a line such as `(B) text`, `B. text` or `b) text` gives, and the text.
fn labelled_line(line: &str) -> Option<(usize, &str)> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"(?s)^\s*(?:\(?([A-Za-z])\)|([A-Z])[.:](?:\s|$))\s*(.*)"));
    let found = LINE.captures(line)?;
    let letter = found.get(1).or(found.get(2))?.as_str().as_bytes()[0].to_ascii_uppercase();
    Some((usize::from(letter - b'A'), found.get(3)?.as_str().trim_end()))
}

pub(super) fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn options_are_found_in_the_shapes_that_data_sets_have() {
        for input in [
            json!({"question": "?", "choices": ["red", "blue"], "tags": ["x", "y"]}),
            json!({"question": "?", "colours": "['red' 'blue']"}),
            json!({"options": ["(A)red", "(B) blue"]}),
            json!({"options": {"A": "red", "B": "blue"}}),
            json!({"choices": {"text": ["red", "blue"], "label": ["1", "2"]}}),
            json!({"question": {"stem": "?", "choices": [{"label": "A", "text": "red"}, {"label": "B", "text": "blue"}]}}),
            json!({"question": "?", "B": "blue", "A": "red", "C": ""}),
            json!({"sentence1": "x", "sentence2": "y", "ending0": "red", "ending1": "blue"}),
            json!("A. one\nB. two\nC. three\nAnswer: A\n\nWhich?\n(A) red\n(B) blue\nA: "),
            json!("Which?\nOptions:\n- red \n- blue"),
        ] {
            assert_eq!(Options::of(&input, &[]).unwrap().texts, ["red", "blue"], "{input}");
        }
        let unclear = json!({"x": ["a", "b"], "y": ["red", "blue"], "p": "red", "q": "blue"});
        assert!(!Options::of(&unclear, &[]).unwrap().are_known());
        for keys in [vec!["y".into()], vec!["p".into(), "q".into()]] {
            assert_eq!(Options::of(&unclear, &keys).unwrap().texts, ["red", "blue"]);
        }
        assert!(Options::of(&unclear, &["z".into()]).unwrap_err().contains("list that in `input`"));
    }
}
