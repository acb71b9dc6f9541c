//! Something that is wrong, with what the user can do about it.

use std::fmt;

/// A fault and its fix, kept apart so that `check` can show each in its own column.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub what: String,
    pub fix: String,
}

impl Problem {
    pub fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { what: what.into(), fix: fix.into() }
    }
}

/// A fix that is a sentence of its own gets a line of its own.
impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.fix.starts_with(char::is_uppercase) { "\n" } else { "; " };
        write!(formatter, "{}{separator}{}", self.what, self.fix)
    }
}
