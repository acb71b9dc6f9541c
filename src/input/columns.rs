//! Finds a table's columns by name, whatever their case and padding.

use super::error::{excerpt, suggest};

/// Whether two names differ only in case, in padding, and in what stands between their words.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let letters = name.trim().trim_matches('"').chars().flat_map(char::to_lowercase);
        letters.map(|c| if c.is_whitespace() || c == '-' { '_' } else { c })
    }
    letters(a).eq(letters(b))
}

/// The position of the column `wanted`; an exact match wins over a loose one.
fn find_column(names: &[&str], wanted: &str) -> Result<Option<usize>, String> {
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
            let known: Vec<String> = names.iter().take(30).map(|name| excerpt(name)).collect();
            let fix = match known.is_empty() {
                true => "add it".into(),
                false => suggest(wanted, known.iter().map(String::as_str)),
            };
            return Err(format!("no column `{wanted}`; {fix}"));
        }
        columns.push(column);
    }
    Ok(columns)
}
