//! Rewords the errors of the JSON parser and of serde, so that each gives the place and the fix.

use std::path::Path;

use super::error::{excerpt, invalid, suggest};

/// Where an error is. Lines and columns count from 1.
pub(super) struct Position<'a> {
    pub file: &'a Path,
    pub line: usize,
    pub column: usize,
}

impl Position<'_> {
    /// `keys` is the path to the value at fault, such as `a.b[2]`. It is empty for the outermost value.
    pub fn error(&self, keys: &str, problem: &str) -> anyhow::Error {
        let keys = if keys.is_empty() { String::new() } else { format!(" at `{}`", excerpt(keys)) };
        invalid!("{}:{}:{}{keys}: {problem}", self.file.display(), self.line, self.column)
    }
}

/// The fix for the syntax error `message`. `there` is the text from the error on.
/// The special cases are what Python, word processors and Windows paths bring into JSON.
pub(super) fn syntax_problem(message: &str, there: &[u8]) -> String {
    let starts = |words: &[&str]| words.iter().any(|word| there.starts_with(word.as_bytes()));
    let fix = match message {
        "invalid escape" => "double each backslash, as in \"\\\\d+\"",
        _ if message.starts_with("control character") => "close the string, or write \\n and \\t inside it",
        _ if starts(&["NaN", "Infinity"]) => "it has no NaN or Infinity, so write a number or null",
        _ if starts(&["True", "TRUE", "False", "FALSE", "None"]) => "write true, false or null",
        _ if starts(&["'", "“", "”", "„", "‘"]) => "write straight double quotes",
        _ if starts(&["\u{a0}", "\u{200b}"]) => "delete the invisible character there",
        _ if starts(&["#"]) => "start a comment with //",
        _ => return format!("{message}; correct the JSON syntax there"),
    };
    format!("not JSON syntax; {fix}")
}

/// The fix for a value that is valid JSON but not what was wanted. `message` is serde's.
pub(super) fn value_problem(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let name = &excerpt(quoted.next().unwrap_or_default());
    if message.starts_with("unknown field") {
        format!("unknown key `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("unknown variant") {
        format!("unknown value `{name}`; {}", suggest(name, quoted))
    } else if message.starts_with("missing field") {
        format!("the key `{name}` is missing; add it")
    } else if let Some((found, wanted)) = message.rsplit_once(", expected ") {
        let unquoted = match wanted {
            "f64" => Some("a number"),
            "usize" | "u16" | "u32" | "u64" | "i32" | "i64" => Some("a whole number"),
            "a boolean" => Some("true or false"),
            _ => None,
        };
        let is_quoted = unquoted.is_some() && found.starts_with("invalid type: string");
        let fix = if is_quoted { ", without quotes" } else { "" };
        let wanted = unquoted.unwrap_or(if wanted.starts_with("struct ") || wanted == "a map" {
            "an object"
        } else {
            wanted
        });
        format!("{}, expected {wanted}{fix}", excerpt(found))
    } else {
        message.to_owned()
    }
}
