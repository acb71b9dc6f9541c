//! The error for bad usage or configuration, which is exit status 2, and words that messages share.

/// A mistake in what the user gave us, found before anything is spent.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Builds an [`Invalid`] as an `anyhow::Error`, with `format!` syntax.
macro_rules! invalid {
    ($($arg:tt)*) => { anyhow::Error::new($crate::input::Invalid(format!($($arg)*))) };
}
pub(crate) use invalid;

/// Such as "1 file" or "2 files".
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The problem when `bytes` of memory cannot be had. A plain allocation would abort instead.
pub(super) fn out_of_memory(bytes: usize) -> String {
    format!("needs {} MiB of memory, more than there is; use a part of it", bytes >> 20)
}

/// As much of a user's text as a message should quote.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The fix for an unknown name: the nearest known one, or else all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let lower = name.to_lowercase();
    let nearest = known
        .iter()
        .map(|other| (strsim::jaro_winkler(&lower, &other.to_lowercase()), other))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, other)) if likeness >= 0.8 => format!("did you mean `{other}`?"),
        Some(_) => format!("use one of `{}`", known.join("`, `")),
        None => "remove it".to_owned(),
    }
}

/// The first `most` of `items`, and then "and 3 more" if there are more.
pub fn first_few(items: impl IntoIterator<Item: ToString>, most: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let mut named: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    let more = items.count();
    if more > 0 {
        named.push(format!("and {more} more"));
    }
    named
}

/// [`first_few`] on one line: "a, b and 3 more".
pub fn some_of(items: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let named = first_few(items, most);
    match named.split_at_checked(most) {
        Some((named, [more])) => format!("{} {more}", named.join(", ")),
        _ => named.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::some_of;

    #[test]
    fn a_long_list_is_cut_and_the_rest_counted() {
        assert_eq!(
            [0, 1, 2, 3, 5].map(|count| some_of(0..count, 2)),
            ["", "0", "0, 1", "0, 1 and 1 more", "0, 1 and 3 more"]
        );
    }
}
