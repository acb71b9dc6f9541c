//! Remembers where a JSON value came from, so that a later error about it can name the line.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::error::{excerpt, invalid};
use super::json_error::{Position, value_problem};
use super::text::line_at;

#[derive(Debug)]
pub(super) struct JsonFile {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone, Debug)]
enum Step {
    Key(String),
    Index(usize),
}

/// Where a JSON value stands in a user's file. The default is the outermost value of no file.
#[derive(Clone, Debug, Default)]
pub struct JsonPlace {
    file: Option<Arc<JsonFile>>,
    /// The text of the outermost value. In JSON Lines that is one record.
    document: Range<usize>,
    /// The way from the outermost value to this one.
    steps: Vec<Step>,
}

/// Deserializes a value that was put together from several places, and so has no line to point at.
pub fn parse_value<T: DeserializeOwned>(value: Value) -> Result<T> {
    JsonPlace::default().parse(value)
}

impl JsonPlace {
    pub(super) fn new(file: Arc<JsonFile>, document: Range<usize>) -> Self {
        Self { file: Some(file), document, steps: Vec::new() }
    }

    /// A member of this object.
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    /// An element of this array, counted from 0.
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        let mut inner = self.clone();
        inner.steps.push(step);
        inner
    }

    /// Deserializes `value`, which is the value at this place, perhaps with members removed, added or replaced.
    pub fn parse<T: DeserializeOwned>(&self, value: Value) -> Result<T> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let mut place = self.clone();
            for segment in error.path() {
                place = match segment {
                    Segment::Seq { index } => place.index(*index),
                    Segment::Map { key } | Segment::Enum { variant: key } => place.key(key),
                    Segment::Unknown => break,
                };
            }
            place.error(&value_problem(&error.inner().to_string()))
        })
    }

    /// An [`Invalid`](super::error::Invalid) about the value at this place.
    pub fn error(&self, problem: &str) -> anyhow::Error {
        let keys = self.keys();
        let Some(file) = &self.file else {
            return match keys.is_empty() {
                true => invalid!("{problem}"),
                false => invalid!("at `{}`: {problem}", excerpt(&keys)),
            };
        };
        let offset = self.document.start + self.offset_in(&file.text[self.document.clone()]);
        let line = line_at(file.text.as_bytes(), offset);
        let column = file.text[..offset].chars().rev().take_while(|&c| c != '\n').count() + 1;
        Position { file: &file.path, line, column }.error(&keys, problem)
    }

    /// The steps as messages show them, such as `a.b[2].c`.
    fn keys(&self) -> String {
        let mut keys = String::new();
        for step in &self.steps {
            match step {
                Step::Index(index) => keys += &format!("[{index}]"),
                Step::Key(key) if keys.is_empty() => keys += key,
                Step::Key(key) => keys += &format!(".{key}"),
            }
        }
        keys
    }

    /// Where this value or its key begins. If `document` lacks it, the nearest value around it stands in.
    fn offset_in(&self, document: &str) -> usize {
        let parsed = parse_to_ast(document, &CollectOptions::default(), &ParseOptions::default());
        let Some(outermost) = parsed.ok().and_then(|parsed| parsed.value) else { return 0 };
        let mut value = &outermost;
        let mut offset = value.start();
        for step in &self.steps {
            match step {
                Step::Key(key) => {
                    let Some(member) = value.as_object().and_then(|object| object.get(key)) else { break };
                    value = &member.value;
                    offset = member.start();
                }
                Step::Index(index) => {
                    let Some(element) = value.as_array().and_then(|array| array.elements.get(*index)) else {
                        break;
                    };
                    value = element;
                    offset = element.start();
                }
            }
        }
        offset
    }
}
