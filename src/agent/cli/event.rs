//! The entries of `events.json`, each of bounded size.

use serde::Serialize;
use serde_json::{Value, json};

use crate::process::clip;

/// The most bytes of one text in an event.
const TEXT_LIMIT: usize = 8 * 1024;
/// The most bytes of a name, a path or a message.
pub const LABEL_LIMIT: usize = 1024;
const RAW_LIMIT: usize = 8 * 1024;
const FILE_LIMIT: usize = 64;

/// One thing that the agent did or said. Long texts keep their head and tail.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Event {
    /// The CLI's own time of the event, else the time when it was read.
    pub ts: String,
    /// The CLI's own event type, or `stdout` for a line that is no event.
    pub kind: String,
    pub text: Option<String>,
    pub command: Option<String>,
    pub output: Option<String>,
    pub file_changes: Vec<String>,
    pub tool_name: Option<String>,
    /// What a tool that runs no command was called with. `raw` has the same.
    #[serde(skip)]
    pub arguments: Option<String>,
    /// How a command ended, if its output does not say.
    #[serde(skip)]
    pub exit_status: Option<i64>,
    /// The line as it came, or `{"cut_bytes": N}` for a long one.
    pub raw: Value,
}

impl Event {
    pub fn text(text: &str) -> Event {
        Event { text: (!text.is_empty()).then(|| clip(text, TEXT_LIMIT).into_owned()), ..Event::default() }
    }

    pub fn tool(name: &str, command: Option<&str>, output: Option<&str>) -> Event {
        Event {
            tool_name: (!name.is_empty()).then(|| clip(name, LABEL_LIMIT).into_owned()),
            command: command.map(|command| clip(command, TEXT_LIMIT).into_owned()),
            output: output.map(|output| clip(output, TEXT_LIMIT).into_owned()),
            ..Event::default()
        }
    }

    /// Sets the fields that all events of one line share: the time, the type and the raw line.
    pub fn stamp(&mut self, kind: &str, line: &Value, bytes: usize) {
        self.ts = match line["timestamp"].as_str() {
            Some(time) => clip(time, 64).into_owned(),
            None => chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        };
        self.kind = clip(kind, LABEL_LIMIT).into_owned();
        self.file_changes.truncate(FILE_LIMIT);
        self.raw = if bytes <= RAW_LIMIT { line.clone() } else { json!({"cut_bytes": bytes}) };
    }
}

/// Lenient access to fields, since the CLIs change their events from version to version.
pub trait Fields {
    /// The string under `key`, or an empty one.
    fn text(&self, key: &str) -> &str;
    /// The count under `key`, or 0.
    fn count(&self, key: &str) -> u64;
    /// The array under `key`, or an empty one.
    fn list(&self, key: &str) -> &[Value];
    /// The text of `content`, which is a string or a list of blocks.
    fn content(&self) -> String;
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn count(&self, key: &str) -> u64 {
        self[key].as_u64().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn content(&self) -> String {
        match self["content"].as_str() {
            Some(text) => text.to_owned(),
            None => {
                let texts: Vec<_> = self.list("content").iter().filter_map(|b| b["text"].as_str()).collect();
                texts.join("\n")
            }
        }
    }
}
