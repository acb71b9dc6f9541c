//! The flags that make the task of a run without a config a data set.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// `--dataset`, and the flags that are named after the keys of a `dataset` task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AdhocDataset {
    pub dataset: Option<String>,
    pub rows: Option<String>,
    pub header: Vec<String>,
    pub input: Vec<String>,
    pub expected: Option<String>,
    pub expected_pattern: Option<String>,
    pub output_pattern: Option<String>,
    pub grader: Option<String>,
    pub sample: Option<usize>,
}

impl AdhocDataset {
    /// The objective, if there is a data set.
    pub(super) fn objective(&self, command: &str) -> Option<String> {
        self.dataset
            .as_ref()
            .map(|_| format!("Make `{command}` answer more of the data set's cases correctly."))
    }

    /// The keys of the task, if there is a data set.
    pub(super) fn task_keys(&self) -> Option<Value> {
        let input = match &self.input[..] {
            [] => Value::Null,
            [only] => json!(only),
            several => json!(several),
        };
        // An object with options is JSON. Anything else is a name or a command line.
        let object =
            self.grader.as_ref().and_then(|text| serde_json::from_str(text).ok().filter(Value::is_object));
        Some(json!({
            "type": "dataset",
            "path": self.dataset.as_ref()?,
            "rows": self.rows,
            "header": Some(&self.header).filter(|names| !names.is_empty()),
            "input": input,
            "expected": self.expected,
            "expected_pattern": self.expected_pattern,
            "output_pattern": self.output_pattern,
            "grader": object.unwrap_or(json!(self.grader)),
            "sample": self.sample,
        }))
    }
}
