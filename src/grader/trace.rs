//! The lines of a trial's trace, to which the harness, the gateway and the grader all add.

use anyhow::Result;
use serde_json::{Map, Value};

use crate::model::Call;

/// A line of a trace. A `source` among the fields is dropped, so that no harness can pose as the gateway.
pub fn trace_line(source: &str, fields: Value) -> String {
    let mut line = Map::from_iter([("source".to_owned(), source.into())]);
    if let Value::Object(fields) = fields {
        line.extend(fields.into_iter().filter(|(key, _)| key != "source"));
    }
    format!("{}\n", Value::Object(line))
}

/// A model call as a line of a trace.
pub fn call_line(source: &str, call: &Call) -> Result<String> {
    let mut fields = Map::from_iter([("event".to_owned(), "model_call".into())]);
    if let Value::Object(call) = serde_json::to_value(call)? {
        fields.extend(call);
    }
    Ok(trace_line(source, fields.into()))
}
