//! Finds a table's columns by name, whatever their case and padding.

use serde_json::Value;

use super::error::{excerpt, suggest};

/// Whether two names differ only in case, in padding, and in what stands between their words.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let letters = name.trim().trim_matches('"').chars().flat_map(char::to_lowercase);
        letters.map(|c| if c.is_whitespace() || c == '-' { '_' } else { c })
    }
    letters(a).eq(letters(b))
}

/// The names in the value of `key`, which is one column's name or a list of them.
pub fn column_names(key: &str, written: &Value) -> Result<Vec<String>, String> {
    let items = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
    let names: Option<Vec<String>> = items.iter().map(|item| Some(item.as_str()?.to_owned())).collect();
    let names = names.filter(|names| !names.is_empty()).ok_or_else(|| {
        format!("`{key}` is {}; write a column's name, or a list of names", excerpt(&written.to_string()))
    })?;
    match names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
        Some((_, name)) => Err(format!("`{key}` names `{name}` twice; keep one")),
        None => Ok(names),
    }
}

/// Whether the column `inner` is `outer`, or a path into it.
pub(super) fn holds_column(outer: &str, inner: &str) -> bool {
    same_name(outer, inner) || inner.match_indices(['.', '[']).any(|(at, _)| same_name(outer, &inner[..at]))
}

/// The same, but a path that goes through a list without picking an item holds the paths to each of them.
pub fn holds_path(outer: &str, inner: &str) -> bool {
    let [outer, inner] = [outer, inner].map(dotted);
    let is_index = |step: &&str| step.parse::<usize>().is_ok();
    let (mut outer, mut inner) = (outer.split('.').peekable(), inner.split('.').peekable());
    // A column's own name may be a number.
    if !outer.next().zip(inner.next()).is_some_and(|(one, other)| same_name(one, other)) {
        return false;
    }
    loop {
        match (outer.next_if(is_index), inner.next_if(is_index)) {
            (Some(one), Some(other)) if one != other => return false,
            (None, None) => match (outer.next(), inner.next()) {
                (None, _) => return true,
                (Some(one), Some(other)) if same_name(one, other) => {}
                _ => return false,
            },
            _ => {}
        }
    }
}

/// `path` with `a[0]` written as `a.0`, and without the `[]` and `[*]` of other tools' paths.
pub(super) fn dotted(path: &str) -> String {
    path.replace("[]", "").replace("[*]", "").replace('[', ".").replace(']', "")
}

/// The position of the column `wanted`; an exact match wins over a loose one.
pub(super) fn find_column(names: &[&str], wanted: &str) -> Result<Option<usize>, String> {
    let is_exact = names.contains(&wanted);
    let fits = |&at: &usize| if is_exact { names[at] == wanted } else { same_name(names[at], wanted) };
    let mut found = (0..names.len()).filter(fits);
    let first = found.next();
    if found.next().is_some() {
        return Err(format!("more than one column is named `{wanted}`; rename one"));
    }
    Ok(first)
}

/// The positions of the `required` columns, then of the `optional` ones.
pub(super) fn find_columns(
    names: &[&str],
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Option<usize>>, String> {
    let mut columns = Vec::new();
    for (position, wanted) in required.iter().chain(optional).enumerate() {
        let column = find_column(names, wanted)?;
        if column.is_none() && position < required.len() {
            return Err(no_column(wanted, names.iter().copied()));
        }
        columns.push(column);
    }
    Ok(columns)
}

/// The problem when `wanted` is none of the `names`.
pub(super) fn no_column<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<String> = names.take(30).map(excerpt).collect();
    let mut fix = match known.is_empty() {
        true => "add it".into(),
        false => suggest(wanted, known.iter().map(String::as_str)),
    };
    if fix.ends_with('?') && known.len() > 1 {
        fix += &format!(" The columns are `{}`", known.join("`, `"));
    }
    format!("no column `{wanted}`; {fix}")
}
