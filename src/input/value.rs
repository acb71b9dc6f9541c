//! JSON values as text, objects and numbers.

use serde_json::{Map, Value};

/// A string as it is, `null` as nothing, and anything else as JSON.
pub fn as_text(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// An object, or a string that holds one.
pub fn as_object(value: &Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(fields) => Some(fields.clone()),
        Value::String(text) => serde_json::from_str(text).ok(),
        _ => None,
    }
}

/// A finite number. A decimal comma is read as a point, unless it could separate thousands.
pub fn parse_number(text: &str) -> Option<f64> {
    let text = text.trim().replace('\u{2212}', "-");
    let text = match text.split_once(',') {
        Some((whole, rest)) if rest.len() != 3 || whole.trim_start_matches('-') == "0" => {
            format!("{whole}.{rest}")
        }
        _ => text,
    };
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Lays `patch` over `value`, object by object.
pub fn merge_json(value: &mut Value, patch: &Value) {
    match (value, patch) {
        (Value::Object(keys), Value::Object(patch)) => {
            for (key, patch) in patch {
                merge_json(keys.entry(key).or_insert(Value::Null), patch);
            }
        }
        (value, patch) => *value = patch.clone(),
    }
}
