//! Rows as TSV and as text.

use comfy_table::{Table, presets};
use serde_json::{Map, Value};

use super::inert::{for_spreadsheet, one_line};
use crate::strategy::figure;

/// One record of a report, with its keys in order.
pub type Row = Map<String, Value>;

/// `null` is empty, lists are joined by commas, and counts are `key:n` pairs.
fn flatten(value: &Value, float: fn(f64) -> String) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().map(float).unwrap_or_default(),
        Value::Array(items) => items.iter().map(|item| flatten(item, float)).collect::<Vec<_>>().join(","),
        Value::Object(counts) => {
            counts.iter().map(|(key, n)| format!("{key}:{}", flatten(n, float))).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}

/// A value for people to read, on one line.
pub fn cell(value: &Value) -> String {
    one_line(&flatten(value, figure)).into_owned()
}

/// A header and one line per row. Nothing is quoted.
pub fn tsv(columns: &[&str], rows: &[Row]) -> String {
    // Numbers get six decimals, or an exponent if six decimals would lose most of them.
    let float = |number: f64| {
        if number != 0.0 && number.abs() < 1e-5 { format!("{number:.6e}") } else { format!("{number:.6}") }
    };
    let line = |row: &Row| {
        let cells = columns.iter().map(|&column| {
            for_spreadsheet(&row.get(column).map(|value| flatten(value, float)).unwrap_or_default())
        });
        cells.collect::<Vec<_>>().join("\t") + "\n"
    };
    [columns.join("\t") + "\n"].into_iter().chain(rows.iter().map(line)).collect()
}

/// Aligned columns.
pub fn text_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// A table whose cells are already formatted for people to read.
#[derive(serde::Serialize)]
pub(super) struct DisplayTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl DisplayTable {
    /// Leaves out the columns that no record has.
    pub fn of(records: impl IntoIterator<Item = Vec<(String, Option<String>)>>) -> Self {
        let records: Vec<_> = records.into_iter().collect();
        let Some(first) = records.first() else { return Self { header: Vec::new(), rows: Vec::new() } };
        let shown: Vec<usize> =
            (0..first.len()).filter(|&at| records.iter().any(|row| row[at].1.is_some())).collect();
        let cells = |row: &Vec<(String, Option<String>)>| {
            shown.iter().map(|&at| one_line(row[at].1.as_deref().unwrap_or("")).into_owned()).collect()
        };
        Self {
            header: shown.iter().map(|&at| first[at].0.clone()).collect(),
            rows: records.iter().map(cells).collect(),
        }
    }

    pub fn text(self) -> String {
        text_table(&self.header.iter().map(String::as_str).collect::<Vec<_>>(), self.rows)
    }
}

pub(super) fn named<const N: usize>(cells: [(&str, Option<String>); N]) -> Vec<(String, Option<String>)> {
    cells.into_iter().map(|(name, cell)| (name.to_owned(), cell)).collect()
}
