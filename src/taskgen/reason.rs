//! Why a commit gives no task.

use serde::Serialize;

/// The reasons, in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Merge,
    NoParent,
    Elsewhere,
    NoTests,
    NoSource,
    ChangesHarness,
    NotDownloaded,
    TooLarge,
    NoMessage,
    FailsOnCommit,
    PassesOnParent,
    Timeout,
    Flaky,
}

impl Reason {
    /// What is true of the commit.
    pub fn text(self) -> &'static str {
        match self {
            Self::Merge => "is a merge",
            Self::NoParent => "has no parent to start from",
            Self::Elsewhere => "changes nothing in this folder",
            Self::NoTests => "changes no test file",
            Self::NoSource => "changes no source file",
            Self::ChangesHarness => "changes code that is in the write scope",
            Self::NotDownloaded => "has files that this partial clone lacks",
            Self::TooLarge => "is too large",
            Self::NoMessage => "has too short a message to be a prompt",
            Self::FailsOnCommit => "fails its own tests",
            Self::PassesOnParent => "has tests that already pass on its parent",
            Self::Timeout => "has tests that time out",
            Self::Flaky => "has tests whose result changes from run to run",
        }
    }

    /// What the user can do if many commits are dropped for this reason.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::NoTests => {
                "for another layout, use --test-glob; tests inside source files cannot be hidden"
            }
            Self::ChangesHarness => "see `allowed_write_paths`",
            Self::NotDownloaded => "clone without --filter",
            Self::TooLarge => "see --max-lines",
            Self::FailsOnCommit => {
                "install dependencies with `setup_command`, or run only the changed tests with {tests}"
            }
            Self::PassesOnParent => "if all do, the tests import an installed copy and not the checkout",
            Self::Timeout => "see --timeout",
            _ => return None,
        })
    }
}
