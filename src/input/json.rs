//! Reads users' JSON with `serde_json_lenient`, which is `serde_json` with comments and trailing commas.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::de::{DeserializeOwned, Deserializer as _, Error as _, SeqAccess, Visitor};
use serde_json::Value;
use serde_json_lenient::{Deserializer, Error};

use super::error::invalid;
use super::json_error::{Position, syntax_problem, value_problem};
use super::json_limits::{FileLimits, KEYS_ARE_UNIQUE, Size, too_deep};
use super::json_place::{JsonFile, JsonPlace};
use super::text::{MAX_CONFIG_BYTES, line_at, read_text, unfence};

const TASK_FILE_LIMITS: FileLimits = FileLimits { records: 100_000, values: 2_000_000 };

/// Reads a file that holds one JSON value.
pub fn read_json(path: &Path) -> Result<(Value, JsonPlace)> {
    parse_document(path, read_text(path, MAX_CONFIG_BYTES)?)
}

/// Reads a task file: a JSON array, or one value after another (JSON Lines).
pub fn read_json_records(path: &Path) -> Result<Vec<(Value, JsonPlace)>> {
    parse_records(path, read_text(path, MAX_CONFIG_BYTES)?)
}

pub(super) fn parse_document(path: &Path, mut text: String) -> Result<(Value, JsonPlace)> {
    unfence(&mut text);
    let text = mend_comments(text);
    if Deserializer::from_str(&text).end().is_ok() {
        return Err(invalid!("{}: is empty; write a JSON object in it", path.display()));
    }
    parse_from::<Size<KEYS_ARE_UNIQUE>>(path, &text, 0)?;
    let value = parse_from(path, &text, 0)?;
    let document = 0..text.len();
    Ok((value, JsonPlace::new(Arc::new(JsonFile { path: path.to_owned(), text }), document)))
}

fn parse_records(path: &Path, mut text: String) -> Result<Vec<(Value, JsonPlace)>> {
    unfence(&mut text);
    let text = mend_comments(text);
    check_records::<KEYS_ARE_UNIQUE, true>(path, &text, TASK_FILE_LIMITS)?;
    let file = Arc::new(JsonFile { path: path.to_owned(), text });
    let mut records = Vec::new();
    each_record(path, &file.text, |value, span| {
        let place = match span {
            Some(span) => JsonPlace::new(file.clone(), span),
            None => JsonPlace::new(file.clone(), 0..file.text.len()).index(records.len()),
        };
        records.push((value, place));
        Ok(())
    })?;
    Ok(records)
}

/// The parser takes `/*/` for a whole comment. Where a comment opens so, this puts a space for the second slash.
pub(super) fn mend_comments(mut text: String) -> String {
    if !text.contains("/*/") {
        return text;
    }
    let mut scanner = Scanner::new(&text, &ScannerOptions::default());
    let mut slashes = Vec::new();
    while let Ok(Some(token)) = scanner.scan() {
        if matches!(token, Token::CommentBlock(body) if body.starts_with('/')) {
            slashes.push(scanner.token_start() + 2);
        }
    }
    for at in slashes {
        text.replace_range(at..=at, " ");
    }
    text
}

/// Checks the syntax and the limits of a file of records, and keeps none of them.
pub(super) fn check_records<const UNIQUE: bool, const ARE_ROWS: bool>(
    path: &Path,
    text: &str,
    limits: FileLimits,
) -> Result<()> {
    let mut records = 0;
    let mut values = 0;
    each_record(path, text, |size: Size<UNIQUE, ARE_ROWS>, span| {
        records += 1;
        values += size.values;
        let limit = if records > limits.records {
            format!("{} records", limits.records)
        } else if values > limits.values {
            format!("{} values", limits.values)
        } else {
            return Ok(());
        };
        let line = span.map(|span| format!(":{}", line_at(text.as_bytes(), span.end))).unwrap_or_default();
        Err(invalid!("{}{line}: more than the limit of {limit}; use a part of the file", path.display()))
    })
}

/// Hands over the records of an array or of JSON Lines one by one, so that the caller keeps only what it needs.
/// A record of JSON Lines comes with its span in `text`.
pub(super) fn each_record<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    mut each: impl FnMut(T, Option<Range<usize>>) -> Result<()>,
) -> Result<()> {
    if is_array(text) {
        return each_element(path, text, |record| each(record, None));
    }
    let mut stream = Deserializer::from_str(text).into_iter::<T>();
    loop {
        let start = stream.byte_offset();
        match stream.next() {
            None => return Ok(()),
            Some(Ok(record)) => each(record, Some(start..stream.byte_offset()))?,
            Some(Err(error)) => {
                // Tracking the keys is slow, so only a record with an error is parsed again to find them.
                parse_from::<T>(path, text, start)?;
                return Err(invalid!("{}: {error}", path.display()));
            }
        }
    }
}

fn is_array(text: &str) -> bool {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    loop {
        match scanner.scan() {
            Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
            first => return matches!(first, Ok(Some(Token::OpenBracket))),
        }
    }
}

fn each_element<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    mut each: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    let accept = |element| {
        outcome = each(element);
        outcome.is_ok()
    };
    let mut parser = Deserializer::from_str(text);
    let mut track = serde_path_to_error::Track::new();
    let parsed = serde_path_to_error::Deserializer::new(&mut parser, &mut track)
        .deserialize_seq(Elements { accept, element: PhantomData });
    outcome?;
    parsed
        .and_then(|()| parser.end())
        .map_err(|error| explain(path, text, 0, &error, &track.path().to_string()))
}

/// Visits an array's elements for as long as `accept` returns true.
struct Elements<T, F> {
    accept: F,
    element: PhantomData<T>,
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> bool> Visitor<'de> for Elements<T, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            if !(self.accept)(element) {
                return Err(A::Error::custom("an element was refused"));
            }
        }
        Ok(())
    }
}

/// Parses all of `text` from the offset `start` as one value.
fn parse_from<T: DeserializeOwned>(path: &Path, text: &str, start: usize) -> Result<T> {
    let mut parser = Deserializer::from_str(&text[start..]);
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| explain(path, text, start, error.inner(), &error.path().to_string()))?;
    parser.end().map_err(|error| explain(path, text, start, &error, ""))?;
    Ok(value)
}

/// Rewords the error of a parser that began at the offset `start`.
fn explain(path: &Path, text: &str, start: usize, error: &Error, keys: &str) -> anyhow::Error {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let lines_before = error.line().saturating_sub(1);
    let line = text[start..].split('\n').nth(lines_before).unwrap_or_default();
    let there = line.as_bytes().get(error.column().saturating_sub(1)..).unwrap_or_default();
    let problem = match message {
        "recursion limit exceeded" => too_deep(),
        _ if error.is_data() => value_problem(message),
        _ => syntax_problem(message, there),
    };
    let line = line_at(text.as_bytes(), start) + lines_before;
    // `serde_path_to_error` writes these when it knows no key.
    let keys = if matches!(keys, "." | "?") { "" } else { keys };
    Position { file: path, line, column: error.column() }.error(keys, &problem)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::error::Invalid;
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Row {
        weight: f64,
    }

    fn document(text: &str) -> Result<(Value, JsonPlace)> {
        parse_document(Path::new("f"), text.into())
    }

    fn weights(text: &str) -> Result<Vec<f64>> {
        let records = parse_records(Path::new("f"), text.into())?.into_iter();
        records.map(|(value, place)| Ok(place.parse::<Row>(value)?.weight)).collect()
    }

    #[test]
    fn comments_and_trailing_commas_are_allowed_but_not_inside_strings() {
        let text = "{ // é\n \"a\": [1, /* x */], \"b\": \"// ,]\", }";
        assert_eq!(document(text).unwrap().0, json!({"a": [1], "b": "// ,]"}));
        for text in
            ["/* [ */ {\"weight\": 1,} // a\n{\"weight\": 2} //", "// {\n[{\"weight\": 1}, {\"weight\": 2},]"]
        {
            assert_eq!(weights(text).unwrap(), [1.0, 2.0]);
        }
    }

    #[test]
    fn values_keep_the_form_from_which_task_hashes_are_computed() {
        let text =
            r#"{"z": [1, 1.0, -0, 1e2, 18446744073709551616, 0.30000000000000004], "a": "\ud83d\ude00"}"#;
        let expected = serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(document(text).unwrap().0.to_string(), expected.to_string());
    }

    #[test]
    fn looser_syntax_is_refused() {
        let structure =
            ["{'a': 1}", "{a: 1}", "[1 2]", "[,]", "{,}", "[1,,]", "{} {}", "{} /* open", "/ {}", ""];
        let values = ["[NaN]", "[0x1]", "[+1]", "[.5]", "[\"a\nb\"]", r#"["\x41"]"#, r#"["\v"]"#];
        for text in structure.into_iter().chain(values) {
            assert!(document(text).is_err(), "{text}");
        }
        assert!(weights("{\"weight\": 1} /* open\n{\"weight\": 2}").is_err());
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
            (r#"{"weight": 1, "weight": 2}"#, "f:1:22: the key `weight` appears twice"),
            ("// nothing", "is empty"),
        ] {
            let error = document(text).and_then(|(value, place)| place.parse::<Row>(value)).unwrap_err();
            assert!(error.to_string().contains(fix), "{text}: {error}");
        }
    }

    #[test]
    fn an_error_in_a_record_names_the_line_and_the_nearest_key() {
        let unknown = "unknown key `wieght`; did you mean `weight`?";
        for (text, message) in [
            ("{\"weight\": 1}\n\n{\"wieght\": 1}", format!("f:3:2 at `wieght`: {unknown}")),
            ("[{\"weight\": 1}, /*\né */ {\"wieght\": 1}]", format!("f:2:7 at `[1].wieght`: {unknown}")),
            ("{\"weight\": 1}\n// none\n {}", "f:3:2: the key `weight` is missing; add it".into()),
            (
                "{}\n{\"a\": {\"b\": 1, \"b\": 2}}",
                "f:2:18 at `a`: the key `b` appears twice; keep one".into(),
            ),
        ] {
            assert_eq!(weights(text).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn a_place_that_is_not_in_the_text_points_at_the_value_around_it() {
        let (_, top) = document("{\n  \"a\": {\"b\": [0,\n 1]}}").unwrap();
        let error = top.key("a").key("b").index(1).error("no");
        assert!(error.is::<Invalid>());
        assert_eq!(error.to_string(), "f:3:2 at `a.b[1]`: no");
        let added = json!({"weight": true});
        let wrong = "at `a.weight`: invalid type: boolean `true`, expected a number";
        assert_eq!(
            top.key("a").parse::<Row>(added.clone()).unwrap_err().to_string(),
            format!("f:2:3 {wrong}")
        );
        assert_eq!(JsonPlace::default().key("a").parse::<Row>(added).unwrap_err().to_string(), wrong);
    }

    #[test]
    fn limits_are_exact_and_the_same_for_an_array_and_for_lines() {
        let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        for is_array in [false, true] {
            let fault = |records: &[&str], values: usize| {
                let text = if is_array { format!("[{}]", records.join(",")) } else { records.join("\n") };
                let checked = check_records::<KEYS_ARE_UNIQUE, true>(
                    Path::new("f"),
                    &text,
                    FileLimits { records: 2, values },
                );
                checked.err().map(|error| error.to_string())
            };
            assert_eq!(fault(&[&nested(64)], 99), None);
            assert!(fault(&[&nested(65)], 99).unwrap().contains("64 levels"));
            assert_eq!(fault(&[r#"{"a": [1, "{[,"]}"#, "/* { */ {}"], 3), None);
            assert!(fault(&["{}", "{}", "{}"], 99).unwrap().contains("2 records"));
            assert!(fault(&[r#"{"a": [1, 2, 3]}"#], 3).unwrap().contains("3 values"));
        }
    }
}
