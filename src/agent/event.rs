//! The entries of `events.json`, and reading a line of output within bounds.

use serde::Serialize;
use serde_json::{Value, json};

/// The most bytes of one text in an event.
const TEXT_LIMIT: usize = 8 * 1024;
/// The most bytes of a name, a path or a message.
pub(super) const LABEL_LIMIT: usize = 1024;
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
    /// The line as it came, or `{"cut_bytes": N}` for a long one.
    pub raw: Value,
}

impl Event {
    pub(super) fn text(text: &str) -> Event {
        Event { text: (!text.is_empty()).then(|| clip(text, TEXT_LIMIT)), ..Event::default() }
    }

    pub(super) fn tool(name: &str, command: Option<&str>, output: Option<&str>) -> Event {
        Event {
            tool_name: (!name.is_empty()).then(|| clip(name, LABEL_LIMIT)),
            command: command.map(|command| clip(command, TEXT_LIMIT)),
            output: output.map(|output| clip(output, TEXT_LIMIT)),
            ..Event::default()
        }
    }

    /// Fills in what comes from the line as a whole.
    pub(super) fn stamp(&mut self, kind: &str, line: &Value, bytes: usize) {
        self.ts = match line["timestamp"].as_str() {
            Some(time) => clip(time, 64),
            None => chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        };
        self.kind = clip(kind, LABEL_LIMIT);
        self.file_changes.truncate(FILE_LIMIT);
        self.raw = if bytes <= RAW_LIMIT { line.clone() } else { json!({"cut_bytes": bytes}) };
    }
}

/// At most about `limit` bytes of `text`: its head and tail, with the cut marked.
pub(super) fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}[... {} bytes cut ...]{}", &text[..head], tail - head, &text[tail..])
}

/// The line as a JSON object, if it is one.
pub(super) fn parse(line: &str) -> Option<Value> {
    if !line.starts_with('{') {
        return None;
    }
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&mend_surrogates(line))).ok()
}

/// JavaScript writes half a surrogate pair when it cuts a string there, and serde refuses that.
fn mend_surrogates(line: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(line.len());
    let mut rest = line;
    while let Some(start) = rest.find('\\') {
        mended.push_str(&rest[..start]);
        rest = &rest[start..];
        let (keep, length) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (true, 12),
            (Some(0xD800..=0xDFFF), _) => (false, 6),
            _ => (true, if rest.starts_with("\\\\") { 2 } else { 1 }),
        };
        mended.push_str(if keep { &rest[..length] } else { "\u{FFFD}" });
        rest = &rest[length..];
    }
    mended + rest
}

/// Lenient access to fields, since the CLIs change their events from version to version.
pub(super) trait Fields {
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
