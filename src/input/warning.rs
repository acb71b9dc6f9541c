//! Warnings about files that were read, but perhaps not as their author meant.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError};

static LISTENER: OnceLock<fn(&str)> = OnceLock::new();
static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Sets who hears warnings. Only the first call counts.
pub fn on_warning(hear: fn(&str)) {
    LISTENER.get_or_init(|| hear);
}

/// Gives each distinct warning once, since a command may read one file many times.
pub(super) fn warn(message: &str) {
    let Some(hear) = LISTENER.get() else { return };
    let is_new = GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned());
    if is_new {
        hear(message);
    }
}
