//! The formats in which a suite can write its results, and the reading of the file or folder that holds them.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::text::{parse_object, text_of};
use super::{SuiteReport, inspect, lines, promptfoo, tests_as_cases};
use crate::input::has_ending;

/// The format of a suite's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ResultFormat {
    /// A line of JSON for each case, with `id` and `score` or `passed`.
    #[default]
    Jsonl,
    /// JUnit XML.
    Junit,
    /// The output of `go test -json`.
    GoTest,
    /// Inspect's logs.
    Inspect,
    /// promptfoo's JSON output.
    Promptfoo,
}

impl ResultFormat {
    pub const NAMES: [&str; 5] = ["jsonl", "junit", "go-test", "inspect", "promptfoo"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// A name for the results. Some tools choose their format by its ending.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Jsonl | Self::GoTest => "results.jsonl",
            Self::Junit => "results.xml",
            Self::Inspect => "results",
            Self::Promptfoo => "results.json",
        }
    }

    /// How a command writes them.
    pub fn example(self) -> &'static str {
        match self {
            Self::Jsonl => r#"a line such as {"id": "a", "score": 1} for each case"#,
            Self::Junit => "`pytest --junitxml=$METAHARNESS_RESULTS`",
            Self::GoTest => "`go test -json -count=1 ./... > $METAHARNESS_RESULTS`",
            Self::Inspect => "`inspect eval task.py --log-dir $METAHARNESS_RESULTS`",
            Self::Promptfoo => "`promptfoo eval --output $METAHARNESS_RESULTS`",
        }
    }

    /// Whether its cases are tests, which pass or fail.
    pub fn has_tests(self) -> bool {
        matches!(self, Self::Junit | Self::GoTest)
    }

    /// Reads the results at `path`. `None` means that nothing was written. `scorer` picks one of Inspect's scorers.
    /// A command that `was_ended` may have been in the middle of a line.
    pub fn read(
        self,
        path: &Path,
        scorer: Option<&str>,
        was_ended: bool,
    ) -> Result<Option<SuiteReport>, String> {
        let files = self.files_at(path);
        let Some(first) = files.first() else { return Ok(None) };
        let report = match self {
            Self::Jsonl => text_of(first).and_then(|text| match lines::read(&text) {
                Err(_) if was_ended => lines::read(text.rsplit_once('\n').unwrap_or_default().0),
                read => read,
            }),
            Self::Junit => tests_as_cases::from_junit(&files),
            Self::GoTest => text_of(first).and_then(|text| tests_as_cases::from_go(&text)),
            Self::Inspect => inspect::read(&files, scorer),
            Self::Promptfoo => {
                text_of(first).and_then(|text| promptfoo::read(&parse_object(text.as_bytes())?))
            }
        };
        report.map(Some)
    }

    /// The file `path`, or the files of this format in that folder. A link could lead to what the suite may not read.
    fn files_at(self, path: &Path) -> Vec<PathBuf> {
        let endings: &[&str] = match self {
            Self::Junit => &["xml"],
            Self::Inspect => &["eval", "json"],
            Self::Jsonl | Self::GoTest | Self::Promptfoo => &[],
        };
        let entries = WalkDir::new(path).follow_root_links(false).sort_by_file_name().into_iter().flatten();
        entries
            .filter(|entry| entry.file_type().is_file())
            .filter(|entry| match entry.depth() {
                0 => entry.metadata().is_ok_and(|it| it.len() > 0),
                _ => has_ending(entry.path(), endings),
            })
            .map(walkdir::DirEntry::into_path)
            .collect()
    }
}
