//! Dotted paths into nested records, and the paths that a record offers.

use serde_json::Value;

use super::columns::{dotted, find_column, no_column};

/// How many keys of an object are offered in a message.
const MOST_KEYS: usize = 30;

/// The members of an object, in which a key may be there twice.
pub(super) type Fields<'a> = Vec<(&'a str, &'a Value)>;

pub(super) fn fields_of(value: &Value) -> Option<Fields<'_>> {
    Some(value.as_object()?.iter().map(|(name, value)| (name.as_str(), value)).collect())
}

/// The position of the field with which `path` begins, and the rest of the path. A key may hold dots itself, so the
/// longest one wins.
pub(super) fn first_step<'p>(names: &[&str], path: &'p str) -> Result<Option<(usize, &'p str)>, String> {
    let splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
    for (key, rest) in [(path, "")].into_iter().chain(splits) {
        if let Some(at) = find_column(names, key)? {
            return Ok(Some((at, rest)));
        }
    }
    Ok(None)
}

pub(super) fn names_of<'a>(fields: &Fields<'a>) -> Vec<&'a str> {
    fields.iter().map(|(name, _)| *name).collect()
}

/// The value of the column `name`, which is a key or a path.
pub(super) fn column(fields: &Fields, name: &str) -> Result<Option<Value>, String> {
    match find_column(&names_of(fields), name)? {
        Some(at) => Ok(Some(fields[at].1.clone())),
        None => in_fields(fields, &dotted(name)),
    }
}

fn in_fields(fields: &Fields, path: &str) -> Result<Option<Value>, String> {
    first_step(&names_of(fields), path)?.map_or(Ok(None), |(at, rest)| in_value(fields[at].1, rest))
}

/// In a list, a number picks one item, and a key is looked up in every item.
fn in_value(value: &Value, path: &str) -> Result<Option<Value>, String> {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match (value, step.parse::<usize>()) {
        _ if path.is_empty() || value.is_null() => Ok(Some(value.clone())),
        (Value::Array(items), Ok(at)) => items.get(at).map_or(Ok(None), |item| in_value(item, rest)),
        (Value::Array(items), Err(_)) => items.iter().map(|item| in_value(item, path)).collect(),
        _ => fields_of(value).map_or(Ok(None), |fields| in_fields(&fields, path)),
    }
}

/// The fields of an object, or of the first item of a list of objects.
fn inner_fields(value: &Value) -> Option<Fields<'_>> {
    fields_of(value.as_array().map_or(Some(value), |items| items.first())?)
}

/// The keys of `fields`, and then the paths that go one step further.
pub(super) fn column_paths(fields: &Fields) -> Vec<String> {
    let below = fields.iter().take(MOST_KEYS).flat_map(|(name, value)| {
        let inner = inner_fields(value).unwrap_or_default();
        inner.into_iter().take(MOST_KEYS).map(move |(key, _)| format!("{name}.{key}"))
    });
    fields.iter().take(MOST_KEYS).map(|(name, _)| (*name).to_owned()).chain(below).collect()
}

/// The problem of a row that lacks the column `name`.
pub(super) fn lacks(fields: &Fields, name: &str) -> String {
    no_column(name, column_paths(fields).iter().map(String::as_str))
}

/// A list of objects inside a record, which could be a table's rows.
pub(super) struct RowList<'a> {
    pub path: String,
    /// Those of its first item.
    pub fields: Fields<'a>,
}

/// The lists of objects in `fields`, each before those inside it. Only the first item of a list is looked into.
pub(super) fn row_lists<'a>(fields: &Fields<'a>) -> Vec<RowList<'a>> {
    let mut lists = Vec::new();
    for &(name, value) in fields.iter().take(MOST_KEYS) {
        let Some(inner) = inner_fields(value) else { continue };
        let below = row_lists(&inner);
        if value.is_array() {
            lists.push(RowList { path: name.to_owned(), fields: inner });
        }
        lists.extend(below.into_iter().map(|list| RowList { path: format!("{name}.{}", list.path), ..list }));
    }
    lists
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_goes_through_objects_and_lists() {
        let record = json!({
            "a.b": "literal", "a": {"b": "nested", "c.d": 1, "Long Name": 2}, "x[0]": 3, "none": null, "empty": [],
            "answers": [{"text": "one"}, {"text": "two"}], "mixed": [{"text": 1}, {}],
        });
        let fields = fields_of(&record).unwrap();
        for (path, value) in [
            ("a.b", json!("literal")),
            ("a.c.d", json!(1)),
            ("A.long_name", json!(2)),
            ("x[0]", json!(3)),
            ("answers.text", json!(["one", "two"])),
            ("answers[*].text", json!(["one", "two"])),
            ("answers.1.text", json!("two")),
            ("answers[0].text", json!("one")),
            ("empty.text", json!([])),
            ("none.text", json!(null)),
        ] {
            assert_eq!(column(&fields, path), Ok(Some(value)), "{path}");
        }
        for path in ["a.z", "a.b.c", "answers.2.text", "mixed.text", "b"] {
            assert_eq!(column(&fields, path), Ok(None), "{path}");
        }
    }
}
