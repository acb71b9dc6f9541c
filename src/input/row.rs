//! A row of a table, whatever the format of its file.

use std::fmt;

use serde_json::Value;

/// The most rows that a table may have, and the most cases in a task set.
pub const MAX_ROWS: usize = 2_000_000;

/// Where a row stands in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// In CSV.
    Line(usize),
    /// In JSON or Parquet, counted from 1.
    Record(usize),
    /// Among the rows that are under a key, counted from 1.
    Row(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Record(number) => write!(formatter, "record {number}"),
            Self::Row(number) => write!(formatter, "row {number}"),
        }
    }
}

/// One record's cells, in the order in which the columns were asked for.
#[derive(Debug)]
pub struct Row {
    pub place: Place,
    /// CSV cells are always text. An absent optional column gives `null`.
    pub cells: Vec<Value>,
}
