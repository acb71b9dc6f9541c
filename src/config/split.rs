//! The three uses of tasks, and the names by which cases are divided among them.

use serde::{Deserialize, Serialize};

/// What a set of tasks is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The proposer reads these trials.
    Search,
    /// These decide keeps.
    Selection,
    /// These decide the verdict.
    Test,
}

impl Split {
    /// The name in messages and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Selection => "selection",
            Self::Test => "test",
        }
    }
}

/// A case's name in messages and reports. Splits are drawn by it, so it may never change.
pub fn case_name(task: &str, case: Option<&str>) -> String {
    case.map_or_else(|| task.to_owned(), |case| format!("{task}/{case}"))
}
