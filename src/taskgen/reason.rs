//! Why a commit or a mutation gives no task.

use serde::{Deserialize, Serialize};

use crate::env::SetupError;
use crate::process::{Ending, clip};
use crate::testrun::TestRun;

/// The reasons, in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    InPullRequest,
    Merge,
    NoParent,
    Elsewhere,
    NoTests,
    NoSource,
    ChangesHarness,
    NotDownloaded,
    TooLarge,
    NoMessage,
    SetupFails,
    FailsOnCommit,
    PassesOnParent,
    Unnoticed,
    BreaksBuild,
    Timeout,
    Flaky,
}

impl Reason {
    /// What is true of the commit or the mutation.
    pub fn text(self) -> &'static str {
        match self {
            Self::InPullRequest => "is part of a pull request, which counts as one change",
            Self::Merge => "is a merge, and no pull request",
            Self::SetupFails => "has dependencies that cannot be installed",
            Self::Unnoticed => "fails no test",
            Self::BreaksBuild => "keeps the tests from building or running",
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

    /// What the user can do if many are dropped for this reason.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::NoTests => "for another layout, use --test-glob",
            Self::ChangesHarness => "see `allowed_write_paths`",
            Self::NotDownloaded => "clone without --filter",
            Self::TooLarge => "see --max-lines",
            Self::SetupFails | Self::FailsOnCommit => "see --setup-command",
            Self::PassesOnParent => "if all do, the tests import an installed copy and not the checkout",
            Self::Timeout => "see --timeout",
            _ => return None,
        })
    }
}

/// Why an examination gave no task.
pub(super) enum NoTask {
    /// It is unfit for this reason, perhaps with a detail. Others are still examined.
    Dropped(Reason, Option<String>),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for NoTask {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<SetupError> for NoTask {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Command(finished) => {
                Self::Dropped(Reason::SetupFails, Some(last_lines(&finished.ending_text(), &finished.log())))
            }
            SetupError::Other(error) => Self::Failed(error),
        }
    }
}

pub(super) fn drop_if(found: bool, reason: Reason) -> Result<(), NoTask> {
    if found { Err(NoTask::Dropped(reason, None)) } else { Ok(()) }
}

pub(super) fn finished_in_time(run: TestRun) -> Result<TestRun, NoTask> {
    drop_if(run.finished.ending == Ending::TimedOut, Reason::Timeout).map(|()| run)
}

pub(super) fn failure_summary(run: &TestRun) -> String {
    last_lines(&run.finished.ending_text(), &run.log())
}

fn last_lines(ending: &str, log: &str) -> String {
    let log = console::strip_ansi_codes(log);
    let has_words = |line: &&str| line.contains(char::is_alphanumeric) && !line.starts_with("--- std");
    let mut lines: Vec<&str> = log.lines().map(str::trim).filter(has_words).collect();
    let last = lines.split_off(lines.len().saturating_sub(3)).join(" | ");
    format!("{ending}: {}", clip(&last, 400)).trim_end_matches(": ").to_owned()
}

#[cfg(test)]
mod tests {
    use super::last_lines;

    #[test]
    fn a_reason_has_no_colour_or_cursor_codes() {
        let log = "\x1b[1;31mFAILED\x1b[0m test_a\n\x1b[0m\n\x1b[2K1 failed\n";
        assert_eq!(last_lines("exited with 1", log), "exited with 1: FAILED test_a | 1 failed");
    }
}
