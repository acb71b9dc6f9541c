//! Reads named columns from a table: CSV as spreadsheets save it, TSV, JSON or JSON Lines.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::columns::find_columns;
use super::json::each_record;
use super::strict::Limits;
use super::text::{MAX_DATA_BYTES, read_text, unfence};
use super::{delimited, invalid};

/// The most rows that a table may have, and the most cases in a suite.
pub const MAX_ROWS: usize = 2_000_000;
const JSON_LIMITS: Limits = Limits { records: MAX_ROWS, values: 50_000_000 };

/// Where a row stands in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// In CSV.
    Line(usize),
    /// In JSON, counted from 1.
    Record(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Record(number) => write!(formatter, "record {number}"),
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

/// Reads the `required` columns, then the `optional` ones. Names match whatever their case and padding.
pub fn read_table(path: &Path, required: &[&str], optional: &[&str]) -> Result<Vec<Row>> {
    parse_table(path, read_text(path, MAX_DATA_BYTES)?, required, optional)
}

pub(super) fn parse_table(
    path: &Path,
    mut text: String,
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Row>> {
    unfence(&mut text);
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_json = match name.trim_end_matches(".gz").rsplit('.').next() {
        Some("json" | "jsonl" | "ndjson") => true,
        Some("csv" | "tsv") => false,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    let rows = match is_json {
        true => from_json(path, text, required, optional)?,
        false => delimited::rows(&text, required, optional),
    };
    match rows {
        Ok(rows) if rows.is_empty() => Err(invalid!("{}: has no rows; add at least one", path.display())),
        rows => rows.map_err(|problem| invalid!("{}: {problem}", path.display())),
    }
}

/// The outer error is in the JSON itself, and the inner one in the table that it holds.
fn from_json(
    path: &Path,
    text: String,
    required: &[&str],
    optional: &[&str],
) -> Result<Result<Vec<Row>, String>> {
    let (mut rows, mut fault) = (Vec::new(), None);
    each_record(path, text, JSON_LIMITS, |Members(members)| {
        if fault.is_some() {
            return;
        }
        let place = Place::Record(rows.len() + 1);
        let names: Vec<&str> = members.iter().map(|(name, _)| name.as_str()).collect();
        let cell = |column: &Option<usize>| column.map_or(Value::Null, |at| members[at].1.clone());
        match find_columns(&names, required, optional) {
            Ok(columns) => rows.push(Row { place, cells: columns.iter().map(cell).collect() }),
            Err(why) => fault = Some(format!("{place}: {why}")),
        }
    })?;
    if matches!(&rows[..], [only] if are_whole_columns(&only.cells[..required.len()])) {
        let fix = "write an object for each row, as pandas does with `orient=\"records\"`";
        fault = fault.or(Some(format!("holds whole columns in one object; {fix}")));
    }
    Ok(fault.map_or(Ok(rows), Err))
}

/// Whether these are lists of one length, or objects keyed by row number: a table that would pass for one row.
fn are_whole_columns(cells: &[Value]) -> bool {
    let height = |cell: &Value| match cell {
        Value::Array(items) if cells.len() > 1 => items.len(),
        Value::Object(items) if items.keys().all(|key| key.parse::<u64>().is_ok()) => items.len(),
        _ => 0,
    };
    cells.iter().all(|cell| height(cell) > 1 && height(cell) == height(&cells[0]))
}

/// An object's members. A map would hide that a key is there twice.
struct Members(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object for each row")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cells(text: &str) -> Result<Value, String> {
        let rows = parse_table(Path::new("f"), text.into(), &["text", "label"], &[]);
        Ok(rows.map_err(|error| error.to_string())?.into_iter().map(|row| json!(row.cells)).collect())
    }

    #[test]
    fn untidy_tables_read_as_the_clean_one() {
        for text in [
            "text,label\n\"a, b\",007\n",
            "text;label\na, b;007\n",
            "sep=;\ntext;label\na, b;007",
            "Export of May\t\n\n Text \tLABEL\n\t\na, b\t007\n\n",
            "id,label,text,\n1,007,\"a, b\",\n,,,\n",
            "text,label\n\"a, b\",007,,\n",
            "label, text\n007, \"a, b\"\n",
            "\"label\" , \"text\"\n007     , \"a, b\" \n",
            "text,label\n\"a, b\",007\nText,Label\n",
            "```csv\ntext,label\n\"a, b\",007\n```\n",
            "```json\n[{\"Text\": \"a, b\", \"label\": \"007\", \"x\": 1, \"x\": 2},]\n```",
        ] {
            assert_eq!(cells(text), Ok(json!([["a, b", "007"]])), "{text:?}");
        }
    }

    #[test]
    fn spaces_and_quotes_that_are_part_of_the_text_stay() {
        assert_eq!(cells("text,label\n a ,5\" nail\n"), Ok(json!([[" a ", "5\" nail"]])));
        assert_eq!(
            cells("text\tlabel\n\"Well\t1\n\"No,\" she said\t2\n"),
            Ok(json!([["\"Well", "1"], ["\"No,\" she said", "2"]]))
        );
        assert_eq!(cells("label,text\ntotal,a\ntotal,b\n"), Ok(json!([["a", "total"], ["b", "total"]])));
    }

    #[test]
    fn ambiguous_tables_are_refused_with_the_cause() {
        for (text, cause) in [
            ("text,label\nok,1\n\na, b,2\n", "line 4: 3 cells"),
            ("text,label,note\nok,1,\na, b,2,\n", "line 3: 4 cells"),
            ("text,label\nalone\n", "line 2: 1 cells"),
            ("text,label\na,\"1\nb,2\n", "line 2: a quote is never closed"),
            ("text,label\n\"a,1\n\"b\",2\n", "line 2: text follows"),
            ("text,label\n\"say \\\"hi\\\"\",1\n", "line 2: text follows"),
            ("text,label\na,1\nlabel,text\n2,b\n", "line 3: a second header"),
            ("text,label\na,1\nb,2\nTotal:,3\n", "line 4: looks like a row of totals"),
            ("\"text\"\t\"label\"\n\"a\"\t\"1\n", "line 2: a quote is never closed"),
            ("text,lable\na,1\n", "did you mean `lable`?"),
            ("text,Label,LABEL\na,1,2\n", "more than one column"),
            (r#"{"text": "a", "label": 1, "label": 2}"#, "record 1: more than one column"),
            (r#"{"text": ["a", "b"], "label": [1, 2]}"#, "whole columns"),
            (r#"{"text": {"0": "a", "1": "b"}, "label": {"0": 1, "1": 2}}"#, "whole columns"),
            (r#"[["text", "label"]]"#, "an object for each row"),
        ] {
            let error = cells(text).unwrap_err();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
