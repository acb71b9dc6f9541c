//! Reads named columns from a table: CSV as spreadsheets save it, TSV, JSON or JSON Lines.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::json::parse_records;
use super::text::{MAX_DATA_BYTES, read_text};
use super::{invalid, suggest};

/// The most rows that a table may have.
pub const MAX_ROWS: usize = 2_000_000;
/// How many title rows may stand above the header.
const HEADER_WITHIN: usize = 30;

/// One record's cells, in the order in which the columns were asked for.
#[derive(Debug)]
pub struct Row {
    /// The line of a CSV file, or the record's number in JSON.
    pub place: usize,
    /// CSV cells are always text. An absent optional column gives `null`.
    pub cells: Vec<Value>,
}

/// Reads the `required` columns, then the `optional` ones. Names match whatever their case and padding.
pub fn read_table(path: &Path, required: &[&str], optional: &[&str]) -> Result<Vec<Row>> {
    let text = read_text(path, MAX_DATA_BYTES)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_json = match name.trim_end_matches(".gz").rsplit('.').next() {
        Some("json" | "jsonl" | "ndjson") => true,
        Some("csv" | "tsv") => false,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    let rows = if is_json {
        from_json(parse_records(path, &text)?, required, optional)
    } else {
        from_csv(&text, required, optional)
    };
    match rows {
        Ok(rows) if rows.is_empty() => Err(invalid!("{}: has no rows; add at least one", path.display())),
        Ok(rows) if rows.len() > MAX_ROWS => {
            Err(invalid!("{}: more than the limit of {MAX_ROWS} rows; use a part of it", path.display()))
        }
        rows => rows.map_err(|problem| invalid!("{}: {problem}", path.display())),
    }
}

/// The position of the column `wanted`; an exact match wins over a loose one.
fn find_column(names: &[&str], wanted: &str) -> Result<Option<usize>, String> {
    let loose = |name: &str| name.trim().to_lowercase().replace([' ', '-'], "_");
    let positions = |same: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&at| same(names[at])).collect();
    let mut found: Vec<usize> = positions(&|name| name == wanted);
    if found.is_empty() {
        found = positions(&|name| loose(name) == loose(wanted));
    }
    match found[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(format!("more than one column is named `{wanted}`; rename one")),
    }
}

fn find_columns(names: &[&str], required: &[&str], optional: &[&str]) -> Result<Vec<Option<usize>>, String> {
    let mut columns = Vec::new();
    for (position, wanted) in required.iter().chain(optional).enumerate() {
        let column = find_column(names, wanted)?;
        if column.is_none() && position < required.len() {
            return Err(format!("no column `{wanted}`; {}", suggest(wanted, names.iter().copied().take(30))));
        }
        columns.push(column);
    }
    Ok(columns)
}

fn from_json(
    records: Vec<Map<String, Value>>,
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Row>, String> {
    let row = |(record, place): (Map<String, Value>, usize)| {
        let names: Vec<&str> = record.keys().map(String::as_str).collect();
        let columns =
            find_columns(&names, required, optional).map_err(|why| format!("record {place}: {why}"))?;
        let cells = columns.iter().map(|column| column.map_or(Value::Null, |at| record[names[at]].clone()));
        Ok(Row { place, cells: cells.collect() })
    };
    records.into_iter().zip(1..).map(row).collect()
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
}

fn is_blank(record: &csv::StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

/// Finds the delimiter and the header's row together: the pair under which most wanted names appear.
fn sniff(text: &str, wanted: &[&str]) -> (u8, usize) {
    let first = text.lines().next().unwrap_or_default().trim_matches('"').as_bytes();
    let (delimiters, skip) = match first {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..] => (vec![*delimiter], 1),
        _ => (b",\t;|".to_vec(), 0),
    };
    let mut best = ((0, 0), delimiters[0], skip);
    for delimiter in delimiters {
        let records = reader(text, delimiter).into_records().map_while(Result::ok).enumerate().skip(skip);
        for (nth, (row, record)) in
            records.filter(|(_, record)| !is_blank(record)).take(HEADER_WITHIN).enumerate()
        {
            let names: Vec<&str> = record.iter().collect();
            let hits = wanted.iter().filter(|name| find_column(&names, name) != Ok(None)).count();
            // With no hit at all, the widest first row makes the best error message.
            let fit = (hits, if hits > 0 || nth == 0 { names.len() } else { 0 });
            if fit.0 > best.0.0 || (fit > best.0 && delimiter != best.1) || best.0 == (0, 0) {
                best = (fit, delimiter, row);
            }
        }
    }
    (best.1, best.2)
}

fn from_csv(text: &str, required: &[&str], optional: &[&str]) -> Result<Vec<Row>, String> {
    let (delimiter, header_row) = sniff(text, required);
    let mut records = reader(text, delimiter).into_records().skip(header_row);
    let Some(Ok(header)) = records.next() else { return Ok(Vec::new()) };
    let names: Vec<&str> = header.iter().collect();
    let columns = find_columns(&names, required, optional).map_err(|why| format!("header: {why}"))?;
    let needed = columns[..required.len()].iter().flatten().max().map_or(0, |last| last + 1);
    let (mut rows, mut last_start) = (Vec::new(), 0);
    for record in records {
        let record = record.map_err(|error| error.to_string())?;
        let (place, start) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
        // The reader's position is that of the line ends before the record.
        let place =
            place + text[start..].bytes().take_while(|b| b"\r\n".contains(b)).filter(|&b| b == b'\n').count();
        last_start = start;
        if is_blank(&record) || record == header {
            continue;
        }
        if record.len() < needed || record.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
            return Err(format!(
                "line {place}: {} cells under a header of {}; complete or remove the row, and put quotes \
                 around text that holds {:?}",
                record.len(),
                names.len(),
                char::from(delimiter)
            ));
        }
        let cell = |at: &Option<usize>| at.and_then(|at| record.get(at)).map(unix_line_ends).into();
        rows.push(Row { place, cells: columns.iter().map(cell).collect() });
        if rows.len() > MAX_ROWS {
            return Ok(rows);
        }
    }
    // A quote that never closes swallows every later row without an error from the reader.
    if let Some(row) = rows.last()
        && reader(&format!("{}\nend\n", &text[last_start..]), delimiter).records().count() < 2
    {
        return Err(format!("line {}: a quote is never closed; close it, or double it", row.place));
    }
    Ok(rows)
}

fn unix_line_ends(cell: &str) -> String {
    if cell.contains('\r') { cell.replace("\r\n", "\n").replace('\r', "\n") } else { cell.to_owned() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cells(text: &str) -> Result<Value, String> {
        Ok(from_csv(text, &["text", "label"], &[])?.into_iter().map(|row| json!(row.cells)).collect())
    }

    #[test]
    fn untidy_tables_read_as_the_clean_one() {
        for text in [
            "text,label\n\"a, b\",007\n",
            "text;label\r\na, b;007\r\n",
            "sep=;\ntext;label\na, b;007",
            "Export of May\t\n\n Text \tLABEL\n\t\na, b\t007\n\n",
            "id,label,text,\n1,007,\"a, b\",\n,,,\n",
        ] {
            assert_eq!(cells(text), Ok(json!([["a, b", "007"]])), "{text:?}");
        }
    }

    #[test]
    fn ambiguous_tables_are_refused_with_the_cause() {
        for (text, cause) in [
            ("text,label\r\nok,1\r\n\r\na, b,2\r\n", "line 4: 3 cells"),
            ("text,label\nalone\n", "line 2: 1 cells"),
            ("text,label\na,\"1\nb,2\n", "line 2: a quote is never closed"),
            ("text,lable\na,1\n", "did you mean `lable`?"),
            ("text,Label,LABEL\na,1,2\n", "more than one column"),
        ] {
            let error = cells(text).unwrap_err();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
