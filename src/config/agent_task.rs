//! What an `agent` task says, and which of a repository's files are code.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Pattern;

/// A job for a coding agent on one commit, and the check that decides it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentTask {
    /// The solver. Default: the run's backend.
    pub backend: Option<String>,
    pub model: Option<String>,
    /// For the `command` backend, in place of `backends.command.command`.
    pub command: Option<String>,
    pub prompt: String,
    /// Absolute.
    pub repo: PathBuf,
    pub commit: String,
    pub check: String,
    pub check_files: Vec<Pattern>,
    pub check_source: CheckSource,
    /// Each attempt after the first is shown why the last one failed.
    pub attempts: u32,
}

/// Where `check_files` are restored from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CheckSource {
    /// The commit that the solver works on.
    Start,
    Commit(String),
    /// An absolute folder, for tests that are in no commit.
    Folder(PathBuf),
}

impl AgentTask {
    /// Whether `path` is restored before the check.
    pub fn restores(&self, path: &Path) -> bool {
        self.check_files.iter().any(|pattern| pattern.covers(path))
    }

    /// The files of `check_dir`.
    pub fn hidden_files(&self) -> Vec<PathBuf> {
        let CheckSource::Folder(folder) = &self.check_source else { return Vec::new() };
        let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
    }
}

/// Whether a change to this file can be part of a solution: it is no prose and no lock file.
pub fn is_code(path: &Path) -> bool {
    const ENDINGS: [&str; 7] = ["md", "mdc", "markdown", "rst", "txt", "adoc", "lock"];
    const NAMES: [&str; 8] = [
        "readme",
        "license",
        "changelog",
        "authors",
        ".gitignore",
        "package-lock.json",
        "pnpm-lock.yaml",
        "go.sum",
    ];
    let among = |part: Option<&std::ffi::OsStr>, known: &[&str]| {
        part.is_some_and(|part| known.iter().any(|name| part.eq_ignore_ascii_case(name)))
    };
    path.ends_with("CMakeLists.txt")
        || !(among(path.extension(), &ENDINGS) || among(path.file_name(), &NAMES))
}
