//! Reads a file of results as text or as JSON.

use std::path::Path;

use serde_json::Value;

use crate::input::read_text;
use crate::process::parse_json_line;

/// The most that one file of results may hold.
pub(super) const MAX_RESULT_BYTES: u64 = 512 << 20;

/// A file's text. The error leaves out its path, which is a temporary one.
pub(super) fn text_of(file: &Path) -> Result<String, String> {
    read_text(file, MAX_RESULT_BYTES)
        .map_err(|error| error.to_string().replace(&format!("{}: ", file.display()), ""))
}

/// Parses a JSON object as other languages write it, with `NaN` for one.
pub(super) fn parse_object(json: &[u8]) -> Result<Value, String> {
    match serde_json::from_slice(json) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err("not a JSON object".into()),
        Err(error) => parse_json_line(json).map(Value::Object).ok_or_else(|| match error.is_eof() {
            true => format!("cut off: {error}"),
            false => format!("not valid JSON: {error}"),
        }),
    }
}
