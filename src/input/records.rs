//! Makes a table's rows of records, which JSON and Parquet files have in common.

use serde::Deserialize;
use serde_json::Value;

use super::columns::dotted;
use super::error::{excerpt, some_of};
use super::json_limits::{KEYS_MAY_REPEAT, MOST_VALUES_IN_TABLE, Size};
use super::nested::{
    Fields, RowList, column, column_paths, fields_of, first_step, lacks, names_of, row_lists,
};
use super::row::{MAX_ROWS, Place, Row};
use super::text::MAX_DATA_BYTES;

/// Where a file's rows are.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Layout {
    /// Each record is a row, and the user has no way to say otherwise.
    #[default]
    Flat,
    /// Each record is a row, since the task has no `rows`.
    Unstated,
    /// The path that `rows` gives.
    Under(String),
}

/// Collects the wanted cells of each row.
pub(super) struct Collector<'a> {
    layout: &'a Layout,
    required: &'a [&'a str],
    optional: &'a [&'a str],
    records: usize,
    /// For each wanted column, whether the first row itself has it.
    is_own: Vec<bool>,
    /// The size of the cells so far. They can be much larger than the file, since rows may share a value.
    bytes: usize,
    values: usize,
    /// How many rows there have been, and those that the caller has not taken away yet.
    count: usize,
    pub rows: Vec<Row>,
}

impl<'a> Collector<'a> {
    pub fn new(layout: &'a Layout, required: &'a [&'a str], optional: &'a [&'a str]) -> Self {
        Self {
            layout,
            required,
            optional,
            records: 0,
            is_own: Vec::new(),
            bytes: 0,
            values: 0,
            count: 0,
            rows: Vec::new(),
        }
    }

    /// Adds the rows of one record. The error begins with the place.
    pub fn add(&mut self, record: &Fields) -> Result<(), String> {
        self.records += 1;
        let Layout::Under(path) = self.layout else { return self.add_row(record, &[]) };
        self.descend(record, &[], &dotted(path))?.ok_or_else(|| {
            let paths: Vec<String> =
                row_lists(record).iter().map(|list| format!("`{}`", excerpt(&list.path))).collect();
            let fix = match (paths.is_empty(), self.count) {
                (true, 0) => format!("remove `rows` if its columns are {}", quoted(record)),
                (false, 0) => format!("it has such lists under {}", some_of(paths, 10)),
                (_, rows) => format!("that is after row {rows}, so complete or remove that part"),
            };
            format!("record {}: `rows` finds no list of objects under `{path}`; {fix}", self.records)
        })
    }

    /// Follows `path` from `fields`, which the objects of `outer` enclose. Returns `None` if it leads to no list.
    fn descend(&mut self, fields: &Fields, outer: &[&Fields], path: &str) -> Result<Option<()>, String> {
        let Some((at, rest)) = first_step(&names_of(fields), path)? else { return Ok(None) };
        // A row may use what stands beside its list, but not the list, which holds every answer.
        let mut beside = fields.clone();
        let (_, value) = beside.remove(at);
        let outer = [&[&beside], outer].concat();
        self.enter(value, &outer, rest, false)
    }

    fn enter(
        &mut self,
        value: &Value,
        outer: &[&Fields],
        rest: &str,
        is_item: bool,
    ) -> Result<Option<()>, String> {
        match (value, fields_of(value)) {
            (Value::Array(items), _) => {
                let (step, after) = rest.split_once('.').unwrap_or((rest, ""));
                if let Ok(at) = step.parse::<usize>() {
                    return items.get(at).map_or(Ok(None), |item| self.enter(item, outer, after, true));
                }
                items.iter().map(|item| self.enter(item, outer, rest, true)).collect()
            }
            (_, Some(fields)) if !rest.is_empty() => self.descend(&fields, outer, rest),
            (_, Some(fields)) if is_item => self.add_row(&fields, outer).map(Some),
            _ => Ok(None),
        }
    }

    fn add_row(&mut self, fields: &Fields, outer: &[&Fields]) -> Result<(), String> {
        let number = self.count + 1;
        let place = if outer.is_empty() { Place::Record(number) } else { Place::Row(number) };
        let cells = self.cells(fields, outer).map_err(|problem| format!("{place}: {problem}"))?;
        self.count = number;
        self.rows.push(Row { place, cells });
        Ok(())
    }

    fn cells(&mut self, fields: &Fields, outer: &[&Fields]) -> Result<Vec<Value>, String> {
        let mut cells = Vec::new();
        for (at, name) in self.required.iter().chain(self.optional).enumerate() {
            // A column of the first row's own is never filled in from around a later one.
            if self.count == 0 {
                self.is_own.push(column(fields, name)?.is_some());
            }
            let around = if self.is_own[at] { &[] } else { outer };
            let mut scopes = [fields].into_iter().chain(around.iter().copied());
            let cell = match scopes.find_map(|scope| column(scope, name).transpose()).transpose()? {
                None if at < self.required.len() => return Err(self.explain(fields, around, name)),
                cell => cell.unwrap_or_default(),
            };
            let size = Size::<KEYS_MAY_REPEAT>::deserialize(&cell).map_err(|error| error.to_string())?;
            self.bytes += size.bytes;
            self.values += size.values;
            cells.push(cell);
        }
        let limit = if self.count == MAX_ROWS {
            format!("{MAX_ROWS} rows")
        } else if self.values > MOST_VALUES_IN_TABLE {
            format!("{MOST_VALUES_IN_TABLE} values")
        } else if self.bytes as u64 > MAX_DATA_BYTES {
            format!("{} MiB in the columns that are used", MAX_DATA_BYTES >> 20)
        } else {
            return Ok(cells);
        };
        Err(format!("more than the limit of {limit}; use a part of the file"))
    }

    /// Says which keys would fit, when a row lacks the column `name`.
    fn explain(&self, fields: &Fields, outer: &[&Fields], name: &str) -> String {
        let visible = [&[fields], outer].concat().into_iter().flatten().copied().collect();
        let problem = lacks(&visible, name);
        let above = match self.layout {
            Layout::Unstated if self.count == 0 => String::new(),
            Layout::Under(path) if self.count == 0 => format!("{path}."),
            _ => return problem,
        };
        let mut lists = row_lists(fields);
        let hits = |list: &RowList| {
            self.required.iter().filter(|name| matches!(column(&list.fields, name), Ok(Some(_)))).count()
        };
        let most_hits = lists.iter().map(hits).max();
        lists.retain(|list| Some(hits(list)) == most_hits);
        let offer = |list: &RowList| {
            format!(
                "\n  \"rows\": \"{above}{}\" has the columns {}",
                excerpt(&list.path),
                quoted(&list.fields)
            )
        };
        match lists.iter().take(6).map(offer).collect::<String>() {
            offers if offers.is_empty() => problem,
            offers => format!("{problem}\nIf the rows are under a key, name it in the task:{offers}"),
        }
    }
}

fn quoted(fields: &Fields) -> String {
    some_of(column_paths(fields).iter().map(|path| format!("`{}`", excerpt(path))), 20)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(record: &Value, layout: Layout, required: &[&str]) -> Result<Value, String> {
        let mut collector = Collector::new(&layout, required, &[]);
        collector.add(&fields_of(record).unwrap())?;
        Ok(collector.rows.into_iter().map(|row| json!(row.cells)).collect())
    }

    fn under(path: &str) -> Layout {
        Layout::Under(path.into())
    }

    fn articles() -> Value {
        json!({"id": "file", "data": [{"title": "T", "paragraphs": [
            {"context": "c1", "qas": [{"id": 1, "answers": [{"text": "a"}]}, {"id": 2, "answers": []}]},
            {"context": "c2", "qas": []},
            {"context": "c3", "qas": [{"id": 3, "answers": [{"text": "b"}, {"text": "c"}]}]},
        ]}]})
    }

    #[test]
    fn a_row_has_the_keys_of_the_objects_around_it_but_not_its_own_list() {
        let path = "data.paragraphs.qas";
        assert_eq!(
            read(&articles(), under(path), &["id", "title", "context", "answers.text"]),
            Ok(json!([[1, "T", "c1", ["a"]], [2, "T", "c1", []], [3, "T", "c3", ["b", "c"]]]))
        );
        assert_eq!(read(&articles(), under("data[0].paragraphs.2.qas"), &["id"]), Ok(json!([[3]])));
        assert!(read(&articles(), under(path), &["qas"]).unwrap_err().starts_with("row 1: no column `qas`"));
    }

    #[test]
    fn a_file_that_does_not_fit_gets_the_keys_that_would() {
        let offer = "\"rows\": \"data.paragraphs.qas\" has the columns `id`, `answers`, `answers.text`";
        for layout in [Layout::Unstated, under("data")] {
            let error = read(&articles(), layout, &["answers"]).unwrap_err();
            assert!(error.ends_with(&format!("name it in the task:\n  {offer}")), "{error}");
        }
        assert!(!read(&articles(), Layout::Flat, &["answers"]).unwrap_err().contains("rows"));
        for (record, path, end) in [
            (
                articles(),
                "examples",
                "such lists under `data`, `data.paragraphs`, `data.paragraphs.qas`, `data.paragraphs.qas.answers`",
            ),
            (json!({"a": {"b": 1}}), "a", "remove `rows` if its columns are `a`, `a.b`"),
            (json!({"a": [{"b": 1}, 7]}), "a", "that is after row 1, so complete or remove that part"),
        ] {
            let error = read(&record, under(path), &["b"]).unwrap_err();
            assert!(error.ends_with(end), "{error}");
        }
    }

    #[test]
    fn a_value_that_rows_share_counts_once_for_each() {
        let layout = under("qas");
        let mut collector = Collector::new(&layout, &["context"], &[]);
        collector.bytes = MAX_DATA_BYTES as usize - 10;
        let record = json!({"context": "12345", "qas": [{}, {}, {}]});
        let error = collector.add(&fields_of(&record).unwrap()).unwrap_err();
        assert!(error.starts_with("row 3: more than the limit of 512 MiB"), "{error}");
    }
}
