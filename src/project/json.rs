//! Parses users' JSON (comments and trailing commas allowed) with errors that give place and fix.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{invalid, suggest};

/// Parses one JSON document.
pub fn parse_document<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    parse_at(path, &strict(text), 0)
}

/// Parses a JSON array, or one value after another (JSON Lines).
pub fn parse_records<T: DeserializeOwned>(path: &Path, text: &str) -> Result<Vec<T>> {
    let text = strict(text);
    if text.trim_start().starts_with('[') {
        return parse_at(path, &text, 0);
    }
    let mut records = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(&text).into_iter::<T>();
    loop {
        let start = stream.byte_offset();
        match stream.next() {
            None => return Ok(records),
            Some(Ok(record)) => records.push(record),
            // Parsed again on the slow path, which knows the key at fault.
            Some(Err(error)) => {
                parse_at::<T>(path, &text[start..], text[..start].matches('\n').count())?;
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

fn parse_at<T: DeserializeOwned>(path: &Path, text: &str, lines_before: usize) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let explain = |error: &serde_json::Error, key: &str| {
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
        let key = if matches!(key, "." | "?") { String::new() } else { format!(" at `{key}`") };
        let (line, column) = (error.line() + lines_before, error.column());
        invalid!("{}:{line}:{column}{key}: {}", path.display(), with_fix(message, error))
    };
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| explain(error.inner(), &error.path().to_string()))?;
    parser.end().map_err(|error| explain(&error, "."))?;
    Ok(value)
}

fn with_fix(message: &str, error: &serde_json::Error) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let name = quoted.next().unwrap_or_default();
    if message.starts_with("unknown field") {
        format!("unknown key `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("unknown variant") {
        format!("unknown value `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("missing field") {
        format!("the key `{name}` is missing; add it")
    } else if message.starts_with("duplicate field") {
        format!("the key `{name}` appears twice; keep one")
    } else if error.is_data() {
        message.replace("f64", "a number").replace("usize", "a whole number").replace("u32", "a whole number")
    } else {
        format!("{message}; correct the JSON syntax there")
    }
}

/// Blanks out comments and trailing commas, so that positions in errors stay true.
fn strict(text: &str) -> Cow<'_, str> {
    if serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok()) {
        return Cow::Borrowed(text);
    }
    let mut bytes = text.as_bytes().to_vec();
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut comma, mut after_value) = (None, false);
    while let Ok(Some(token)) = scanner.scan() {
        let span = scanner.token_start()..scanner.token_end();
        if matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
            bytes[span].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            continue;
        }
        if let (Some(at), Token::CloseBrace | Token::CloseBracket) = (comma, &token) {
            bytes[at] = b' ';
        }
        comma = (after_value && token == Token::Comma).then_some(span.start);
        after_value = !matches!(token, Token::Comma | Token::OpenBrace | Token::OpenBracket);
    }
    Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())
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
    fn an_error_in_json_lines_names_the_line_and_the_nearest_key() {
        assert_eq!(parse_records::<Row>(Path::new("f"), "{\"weight\": 2}\n").unwrap()[0].weight, 2.0);
        let error = parse_records::<Row>(Path::new("f"), "{\"weight\": 1}\n\n{\"wieght\": 1}").unwrap_err();
        assert_eq!(error.to_string(), "f:3:9 at `wieght`: unknown key `wieght`; did you mean `weight`?");
    }
}
