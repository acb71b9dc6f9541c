//! Reads objects and lists as Python, JavaScript and Ruby print them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::input::fixed_regex;

const QUOTED: &str = r#""(?s:[^"\\]|\\.)*"|'(?s:[^'\\]|\\.)*'"#;

/// The items of a text such as `['a', "b"]`. NumPy leaves out the commas.
pub(super) fn quoted_items(text: &str) -> Option<Vec<String>> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| fixed_regex(&format!(r"^\s*(?:(?:{QUOTED})[,\s]*)+$")));
    static ITEM: LazyLock<Regex> = LazyLock::new(|| fixed_regex(QUOTED));
    let inside = text.trim().strip_prefix('[')?.strip_suffix(']')?;
    LIST.is_match(inside).then(|| ITEM.find_iter(inside).map(|item| unquote(item.as_str())).collect())
}

/// The length of the object with which `text` begins, and the object if it can be read. `None` if it never closes.
pub(super) fn leading_object(text: &str) -> Option<(usize, Option<Value>)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(&format!(r"{QUOTED}|:[a-z_]+ ?=>|=>|-?[A-Za-z_][A-Za-z0-9_.]*\(?|-?[0-9.][0-9.eE+-]*|\S"))
    });
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    if let Some(Ok(object)) = values.next() {
        return Some((values.byte_offset(), Some(object)));
    }
    let mut json = String::new();
    let mut depth = 0;
    // What each open parenthesis ends with: a tuple is a list, and a call such as `np.float64(0.5)` is its argument.
    let mut closers = Vec::new();
    for found in TOKEN.find_iter(text) {
        match found.as_str() {
            "(" => {
                closers.push("]");
                json.push('[');
            }
            ")" => json += closers.pop().unwrap_or(")"),
            call if call.ends_with('(') => closers.push(""),
            token => json += &as_json(token),
        }
        depth += i32::from(found.as_str() == "{") - i32::from(found.as_str() == "}");
        if depth == 0 {
            return Some((found.end(), serde_json_lenient::from_str(&json).ok()));
        }
    }
    None
}

fn as_json(token: &str) -> String {
    let value = match token {
        "{" | "}" | "[" | "]" | "," | ":" => return token.to_owned(),
        "=>" => return ":".to_owned(),
        "True" | "true" | "np.True_" => true.into(),
        "False" | "false" | "np.False_" => false.into(),
        "None" | "null" | "nil" | "undefined" => Value::Null,
        _ if token.len() > 1 && token.starts_with(['"', '\'']) => unquote(token).into(),
        _ if token.starts_with(':') => return format!("\"{}\":", token.trim_matches([':', ' ', '=', '>'])),
        _ => token.parse::<f64>().map_or(token.into(), Value::from),
    };
    // Two values in a row must not run together into one.
    format!("{value} ")
}

/// The text of a quoted string. An escape that is not known stays as it is, as in Python.
fn unquote(quoted: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r#"\\(?:[nrt'"\\]|x[0-9a-f]{2}|u[0-9a-f]{4})"#));
    let plain = |escape: &Captures| match &escape[0][1..] {
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "t" => "\t".to_owned(),
        code if code.len() > 1 => {
            let character = u32::from_str_radix(&code[1..], 16).ok().and_then(char::from_u32);
            character.map_or(escape[0].to_owned(), String::from)
        }
        other => other.to_owned(),
    };
    serde_json::from_str(quoted)
        .unwrap_or_else(|_| ESCAPE.replace_all(&quoted[1..quoted.len() - 1], plain).into_owned())
}
