//! Reads named columns from a table: CSV as spreadsheets save it, TSV, JSON or JSON Lines, and Parquet.

use std::fmt;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use encoding_rs::Encoding;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::error::{excerpt, invalid};
use super::json::{check_records, each_record, mend_comments};
use super::json_limits::{FileLimits, KEYS_ARE_UNIQUE, KEYS_MAY_REPEAT, MOST_VALUES_IN_TABLE};
use super::records::{Collector, Layout};
use super::row::{MAX_ROWS, Row};
use super::text::{MAX_DATA_BYTES, read_encoded, unfence};
use super::{delimited, parquet};

const JSON_LIMITS: FileLimits = FileLimits { records: MAX_ROWS, values: MOST_VALUES_IN_TABLE };
const HEADER_REMEDY: &str =
    "If the file has no header, list the names of its columns in the task's `header`.";
const ENCODING_REMEDY: &str = "save it as UTF-8 (a `dataset` task can name its `encoding` instead)";

/// What the user says about a table's file. What is not stated is found from the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableFormat {
    encoding: Option<&'static Encoding>,
    delimiter: Option<u8>,
    layout: Layout,
    /// The names of the columns of a CSV file that has no header.
    header: Option<Vec<String>>,
}

impl TableFormat {
    /// From the `encoding` key, which is any WHATWG label, and the `delimiter` key.
    pub fn new(encoding: Option<&str>, delimiter: Option<&str>) -> Result<Self, String> {
        Ok(Self {
            encoding: encoding.map(parse_encoding).transpose()?,
            delimiter: delimiter.map(parse_delimiter).transpose()?,
            ..Self::default()
        })
    }

    /// Adds the keys `rows` and `header` of a data set. Messages then offer them.
    pub fn shaped(self, rows: Option<String>, header: Option<Vec<String>>) -> Result<Self, String> {
        if rows.as_ref().is_some_and(|path| path.trim().is_empty()) {
            return Err("`rows` is empty; name the key that holds the rows, or remove it".into());
        }
        Ok(Self { layout: rows.map_or(Layout::Unstated, Layout::Under), header, ..self })
    }

    fn refuse_header(&self, path: &Path) -> Result<()> {
        match self.header {
            Some(_) => Err(invalid!("{}: names its own columns; remove `header`", path.display())),
            None => Ok(()),
        }
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        format!(
            "`encoding` is {:?}, which is not known; write a name such as \"utf-8\", \"windows-1250\" or \"shift_jis\"",
            excerpt(label)
        )
    })
}

fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" => Ok(b'\t'),
        [byte] if !b"\"\r\n\0".contains(byte) => Ok(*byte),
        _ => Err(format!(
            "`delimiter` is {:?}; write \"tab\", or one ASCII character that is not a quote or a line end",
            excerpt(text)
        )),
    }
}

/// Reads the `required` columns, then the `optional` ones. Names match whatever their case and padding.
pub fn read_table(
    path: &Path,
    format: &TableFormat,
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Row>> {
    TableFile::open(path, format)?.rows(required, optional)
}

/// A table's file, whose rows can be gone through several times without being held.
pub struct TableFile<'a> {
    path: &'a Path,
    format: &'a TableFormat,
    content: Content,
}

enum Content {
    Parquet(File),
    Json(String),
    Delimited(String),
}

impl<'a> TableFile<'a> {
    pub fn open(path: &'a Path, format: &'a TableFormat) -> Result<Self> {
        if let Some(file) = parquet::open(path) {
            return Ok(Self { path, format, content: Content::Parquet(file) });
        }
        let text = read_encoded(path, MAX_DATA_BYTES, format.encoding, ENCODING_REMEDY)?;
        Ok(Self::of_text(path, text, format))
    }

    pub(super) fn of_text(path: &'a Path, mut text: String, format: &'a TableFormat) -> Self {
        unfence(&mut text);
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_json = match name.trim_end_matches(".gz").rsplit('.').next() {
            Some("json" | "jsonl" | "ndjson") => true,
            Some("csv" | "tsv") => false,
            _ => format.delimiter.is_none() && text.trim_start().starts_with(['{', '[']),
        };
        let content = if is_json { Content::Json(mend_comments(text)) } else { Content::Delimited(text) };
        Self { path, format, content }
    }

    pub(super) fn rows(&self, required: &[&str], optional: &[&str]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each_row(required, optional, |row| rows.push(row))?;
        Ok(rows)
    }

    /// Gives `take` the rows that [`read_table`] would return. If it fails, `take` may have had some of them.
    pub fn each_row(&self, required: &[&str], optional: &[&str], mut take: impl FnMut(Row)) -> Result<()> {
        let Self { path, format, .. } = *self;
        let mut has_rows = false;
        let take = &mut |row| {
            has_rows = true;
            take(row);
        };
        let read = match (&self.content, &format.layout, &format.header) {
            (Content::Parquet(file), layout, _) => {
                format.refuse_header(path)?;
                parquet::rows(file.try_clone()?, layout, required, optional, take)
            }
            (Content::Json(text), layout, _) => {
                format.refuse_header(path)?;
                Ok(json_rows(path, text, layout, required, optional, take)?)
            }
            (Content::Delimited(_), Layout::Under(_), _) => {
                Err("is read as CSV, which has no rows under a key; remove `rows`".into())
            }
            (Content::Delimited(text), _, Some(names)) => {
                delimited::rows_without_header(path, text, format.delimiter, names, required, optional, take)
            }
            (Content::Delimited(text), layout, None) => {
                delimited::rows(path, text, format.delimiter, required, optional, take).map_err(|problem| {
                    let may_lack_header = *layout == Layout::Unstated && problem.contains("; use one of");
                    if may_lack_header { format!("{problem}\n{HEADER_REMEDY}") } else { problem }
                })
            }
        };
        read.map_err(|problem| invalid!("{}: {problem}", path.display()))?;
        if !has_rows {
            return Err(invalid!("{}: has no rows; add at least one", path.display()));
        }
        Ok(())
    }
}

fn json_rows(
    path: &Path,
    text: &str,
    layout: &Layout,
    required: &[&str],
    optional: &[&str],
    take: &mut dyn FnMut(Row),
) -> Result<()> {
    let is_nested = matches!(layout, Layout::Under(_));
    if is_nested {
        // Only the keys of a record itself are seen twice when it is read.
        check_records::<KEYS_ARE_UNIQUE, false>(path, text, JSON_LIMITS)?;
    } else if let Err(error) = check_records::<KEYS_MAY_REPEAT, true>(path, text, JSON_LIMITS) {
        let may_hold_rows = *layout == Layout::Unstated && error.to_string().ends_with("shorten it");
        return Err(if may_hold_rows {
            invalid!("{error}, or name its list of rows in `rows`")
        } else {
            error
        });
    }
    let mut collector = Collector::new(layout, required, optional);
    let mut count = 0;
    let mut has_whole_columns = false;
    each_record(path, text, |Members(members), _| {
        let fields = members.iter().map(|(name, value)| (name.as_str(), value)).collect();
        collector.add(&fields).map_err(|problem| invalid!("{}: {problem}", path.display()))?;
        for row in collector.rows.drain(..) {
            count += 1;
            has_whole_columns = count == 1 && are_whole_columns(&row.cells[..required.len()]);
            take(row);
        }
        Ok(())
    })?;
    if !is_nested && has_whole_columns {
        let fix = "write an object for each row, as pandas does with `orient=\"records\"`";
        return Err(invalid!("{}: holds whole columns in one object; {fix}", path.display()));
    }
    Ok(())
}

/// Whether the cells are lists of one length, or objects keyed by row number. Then they are a whole table.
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
        let rows = TableFile::of_text(Path::new("f"), text.into(), &TableFormat::default())
            .rows(&["text", "label"], &[]);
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
        assert_eq!(
            cells("text, label\n5\" nail , \" a, \"\"b\"\"\"\n"),
            Ok(json!([["5\" nail", " a, \"b\""]]))
        );
    }

    #[test]
    fn a_last_row_is_data_whatever_its_first_word() {
        assert_eq!(
            cells("text,label\nkind,nett\nmean,gemein\n"),
            Ok(json!([["kind", "nett"], ["mean", "gemein"]]))
        );
    }

    #[test]
    fn a_stated_delimiter_is_the_only_one_tried() {
        let format = TableFormat::new(None, Some(":")).unwrap();
        let read = |text: &str| TableFile::of_text(Path::new("f"), text.into(), &format).rows(&["text"], &[]);
        for text in ["text:label\na;b,c:1\n", "sep=;\ntext\na;b,c\n", "[id]:text\n1:a;b,c\n"] {
            assert_eq!(read(text).unwrap()[0].cells, ["a;b,c"], "{text:?}");
        }
        assert!(read("text,label\na,1\n").unwrap_err().to_string().contains("no column `text`"));
    }

    #[test]
    fn a_stated_header_makes_the_first_row_data() {
        let format = TableFormat::default().shaped(None, Some(vec!["text".into(), "label".into()])).unwrap();
        let read = |text: &str| {
            TableFile::of_text(Path::new("f"), text.into(), &format).rows(&["label", "text"], &[])
        };
        for text in ["\"a, b\",1\n", "Text;Label\na, b;1\n", "sep=|\na, b|1", "Text\tLabel\na, b\t1\n"] {
            let cells: Vec<_> = read(text).unwrap().into_iter().map(|row| row.cells).collect();
            assert_eq!(cells, [["1", "a, b"]], "{text:?}");
        }
        assert!(read("a,1\nb,2,3\n").unwrap_err().to_string().contains("line 2: 3 cells"));
        assert!(read("a, b;1\n").unwrap_err().to_string().contains("name one as `delimiter`"));
        assert!(read("Text,Gold\na,1\n").unwrap_err().to_string().contains("the file's own header"));
        assert!(read("{}").unwrap_err().to_string().contains("remove `header`"));
    }

    #[test]
    fn the_format_keys_are_checked() {
        let format = TableFormat::new(Some("CP1250"), Some("tab")).unwrap();
        let (encoding, delimiter) = (Some(encoding_rs::WINDOWS_1250), Some(b'\t'));
        assert_eq!(format, TableFormat { encoding, delimiter, ..Default::default() });
        for label in ["", "polish", "iso-2022-kr"] {
            assert!(TableFormat::new(Some(label), None).unwrap_err().starts_with("`encoding` is"), "{label}");
        }
        for text in ["", ";;", "§", "\"", "\n"] {
            assert!(TableFormat::new(None, Some(text)).unwrap_err().starts_with("`delimiter` is"), "{text}");
        }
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
            ("text, label\n\"a\" \"b\", 1\n", "line 2: text follows"),
            ("text, label\n\na, \"1\nb, 2\n", "line 3: a quote is never closed"),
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
