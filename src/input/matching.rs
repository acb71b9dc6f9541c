//! Matches texts and file names against patterns that are written in the source.

use std::path::Path;

use regex::Regex;

/// A regular expression that is known to be valid.
pub fn fixed_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Whether the file's extension is one of `endings`.
pub fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}
