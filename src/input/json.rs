//! Parses users' JSON (comments and trailing commas allowed) with errors that give place and fix.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use anyhow::Result;
use serde::de::{DeserializeOwned, Deserializer, SeqAccess, Visitor};

use super::strict::{Limits, make_strict};
use super::text::{excerpt, line_at, unfence};
use super::{invalid, suggest};

/// A task file's limits.
const TASKS: Limits = Limits { records: 100_000, values: 2_000_000 };

/// Parses one JSON document.
pub fn parse_document<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let text = strict(path, text.to_owned(), None)?;
    if text.trim_ascii().is_empty() {
        return Err(invalid!("{}: is empty; write a JSON object in it", path.display()));
    }
    parse_at(path, &text, 0)
}

/// Parses a task file: a JSON array, or one value after another (JSON Lines).
pub fn parse_records<T: DeserializeOwned>(path: &Path, text: &str) -> Result<Vec<T>> {
    let mut records = Vec::new();
    each_record(path, text.to_owned(), TASKS, |record| records.push(record))?;
    Ok(records)
}

/// Hands over the records of an array or of JSON Lines one by one, so that the caller holds only what it needs.
pub(super) fn each_record<T: DeserializeOwned>(
    path: &Path,
    text: String,
    limits: Limits,
    mut each: impl FnMut(T),
) -> Result<()> {
    let text = strict(path, text, Some(limits))?;
    if text.trim_ascii_start().starts_with(b"[") {
        let (mut parser, mut track) =
            (serde_json::Deserializer::from_slice(&text), serde_path_to_error::Track::new());
        return serde_path_to_error::Deserializer::new(&mut parser, &mut track)
            .deserialize_seq(Elements(each, PhantomData))
            .and_then(|()| parser.end())
            .map_err(|error| explain(path, &text, 0, &error, &track.path().to_string()));
    }
    let mut stream = serde_json::Deserializer::from_slice(&text).into_iter::<T>();
    loop {
        let start = stream.byte_offset();
        match stream.next() {
            None => return Ok(()),
            Some(Ok(record)) => each(record),
            // Parsed again on the slow path, which knows the key at fault.
            Some(Err(error)) => {
                parse_at::<T>(path, &text[start..], line_at(&text, start) - 1)?;
                return Err(invalid!("{}: {error}", path.display()));
            }
        }
    }
}

/// Reads a value that was put together from several places, and so has no line to point at.
pub fn parse_value<T: DeserializeOwned>(value: serde_json::Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        invalid!("at `{}`: {}", error.path(), with_fix(&error.inner().to_string(), error.inner()))
    })
}

fn parse_at<T: DeserializeOwned>(path: &Path, text: &[u8], lines_before: usize) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| explain(path, text, lines_before, error.inner(), &error.path().to_string()))?;
    parser.end().map_err(|error| explain(path, text, lines_before, &error, "."))?;
    Ok(value)
}

fn strict(path: &Path, mut text: String, limits: Option<Limits>) -> Result<Vec<u8>> {
    unfence(&mut text);
    let mut bytes = text.into_bytes();
    make_strict(&mut bytes, limits)
        .map_err(|(at, problem)| invalid!("{}:{}: {problem}", path.display(), line_at(&bytes, at)))?;
    Ok(bytes)
}

struct Elements<T, F>(F, PhantomData<T>);

impl<'de, T: DeserializeOwned, F: FnMut(T)> Visitor<'de> for Elements<T, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            self.0(element);
        }
        Ok(())
    }
}

fn explain(
    path: &Path,
    text: &[u8],
    lines_before: usize,
    error: &serde_json::Error,
    key: &str,
) -> anyhow::Error {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let key = if matches!(key, "." | "?") { String::new() } else { format!(" at `{}`", excerpt(key)) };
    let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let there = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let problem = match syntax_slip(message, there).filter(|_| error.is_syntax()) {
        Some(fix) => format!("not JSON syntax; {fix}"),
        None => with_fix(message, error),
    };
    invalid!("{}:{}:{}{key}: {problem}", path.display(), error.line() + lines_before, error.column())
}

/// The fix for what Python, word processors and Windows paths bring into JSON. `there` is the text at the error.
fn syntax_slip(message: &str, there: &[u8]) -> Option<&'static str> {
    let starts = |words: &[&str]| words.iter().any(|word| there.starts_with(word.as_bytes()));
    Some(match message {
        "invalid escape" => "double each backslash, as in \"\\\\d+\"",
        _ if message.starts_with("control character") => "close the string, or write \\n and \\t inside it",
        _ if starts(&["NaN", "Infinity"]) => "it has no NaN or Infinity, so write a number or null",
        _ if starts(&["True", "TRUE", "False", "FALSE", "None"]) => "write true, false or null",
        _ if starts(&["'", "“", "”", "„", "‘"]) => "write straight double quotes",
        _ if starts(&["\u{a0}", "\u{200b}"]) => "delete the invisible character there",
        _ if starts(&["#"]) => "start a comment with //",
        _ => return None,
    })
}

fn with_fix(message: &str, error: &serde_json::Error) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let name = &excerpt(quoted.next().unwrap_or_default());
    if message.starts_with("unknown field") {
        format!("unknown key `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("unknown variant") {
        format!("unknown value `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("missing field") {
        format!("the key `{name}` is missing; add it")
    } else if message.starts_with("duplicate field") {
        format!("the key `{name}` appears twice; keep one")
    } else if !error.is_data() {
        format!("{message}; correct the JSON syntax there")
    } else if let Some((found, wanted)) = message.rsplit_once(", expected ") {
        let (wanted, is_bare) = match wanted {
            "f64" => ("a number", true),
            "usize" | "u16" | "u32" | "u64" | "i32" | "i64" => ("a whole number", true),
            "a boolean" => ("true or false", true),
            _ if wanted.starts_with("struct ") => ("an object", false),
            _ => (wanted, false),
        };
        let fix = if is_bare && found.starts_with("invalid type: string") { ", without quotes" } else { "" };
        format!("{}, expected {wanted}{fix}", excerpt(found))
    } else {
        message.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Row {
        weight: f64,
    }

    #[test]
    fn comments_and_trailing_commas_are_allowed_but_not_inside_strings() {
        let text = "{ // é\n \"a\": [1, /* x */], \"b\": \"// ,]\", }";
        assert_eq!(parse_document::<Value>(Path::new("f"), text).unwrap(), json!({"a": [1], "b": "// ,]"}));
    }

    #[test]
    fn looser_syntax_is_refused() {
        for text in ["{'a': 1}", "{a: 1}", "[1 2]", "[,]", "[NaN]", "{} {}", ""] {
            assert!(parse_document::<Value>(Path::new("f"), text).is_err(), "{text}");
        }
    }

    #[test]
    fn common_slips_get_their_own_fix() {
        for (text, fix) in [
            (r#"{"weight": NaN}"#, "no NaN"),
            (r#"{"weight": -Infinity}"#, "no NaN"),
            (r#"{"weight": None}"#, "true, false or null"),
            ("{“weight”: 1}", "straight double quotes"),
            ("{\u{a0}\"weight\": 1}", "invisible"),
            (r#"{"C:\data": 1}"#, "double each backslash"),
            (r#"{"weight": "2"}"#, "expected a number, without quotes"),
            ("// nothing", "is empty"),
        ] {
            let error = parse_document::<Row>(Path::new("f"), text).unwrap_err().to_string();
            assert!(error.contains(fix), "{text}: {error}");
        }
    }

    #[test]
    fn an_error_in_json_lines_names_the_line_and_the_nearest_key() {
        assert_eq!(parse_records::<Row>(Path::new("f"), "{\"weight\": 2}\n").unwrap()[0].weight, 2.0);
        let error = parse_records::<Row>(Path::new("f"), "{\"weight\": 1}\n\n{\"wieght\": 1}").unwrap_err();
        assert_eq!(error.to_string(), "f:3:9 at `wieght`: unknown key `wieght`; did you mean `weight`?");
    }
}
