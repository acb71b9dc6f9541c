//! What stays out of snapshots. The rules are fixed from the baseline, so no proposer can change them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::config::Pattern;

/// The workspace folder for the proposer's instructions and experience.
pub const STATE_DIR: &str = ".metaharness";
/// Tool caches, which stay out of snapshots whether or not the baseline ignores them.
const TOOL_CACHES: [&str; 5] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];

/// The text of an ignore file that applies to the baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IgnoreFile {
    /// The folder of the baseline from which it applies.
    pub folder: String,
    /// For an ignore file above the baseline, the path from its folder down to the baseline.
    pub prefix: String,
    pub text: String,
}

/// Decides whether a path that is in no snapshot yet belongs in one.
#[derive(Default)]
pub struct Rules {
    excluded: Vec<Pattern>,
    cached: Vec<Pattern>,
    /// The ignore files of each folder. A later one overrides an earlier one.
    ignores: HashMap<PathBuf, Vec<(PathBuf, Gitignore)>>,
    files: Vec<IgnoreFile>,
}

impl Rules {
    /// Neither `excluded` nor `cached` paths enter a snapshot. The former are deleted from a checkout, and the latter
    /// stay there.
    pub fn new(excluded: Vec<Pattern>, cached: Vec<Pattern>, files: &[IgnoreFile]) -> Result<Self> {
        let mut rules = Self { excluded, cached, ..Self::default() };
        for file in files {
            rules.add(file.clone())?;
        }
        Ok(rules)
    }

    /// The same ignore files and cache paths, with nothing excluded beside them.
    pub fn without_exclusions(&self) -> Result<Self> {
        Self::new(Vec::new(), self.cached.clone(), &self.files)
    }

    pub(super) fn add(&mut self, file: IgnoreFile) -> Result<()> {
        let mut builder = GitignoreBuilder::new(".");
        for line in file.text.trim_start_matches('\u{feff}').lines() {
            // Git skips a malformed line too.
            let _ = builder.add_line(None, line);
        }
        self.ignores
            .entry(file.folder.clone().into())
            .or_default()
            .push((file.prefix.clone().into(), builder.build()?));
        self.files.push(file);
        Ok(())
    }

    /// The ignore files, for the run to store.
    pub fn files(&self) -> &[IgnoreFile] {
        &self.files
    }

    pub(super) fn is_cached(&self, path: &Path) -> bool {
        self.cached.iter().any(|pattern| pattern.covers(path))
    }

    /// Whether a cache path is named below this folder, as `target/debug` is below an ignored `target`.
    pub(super) fn leads_to_cache(&self, folder: &Path) -> bool {
        self.cached.iter().any(|pattern| Path::new(pattern.text()).starts_with(folder))
    }

    /// Whether the path is left out even if git tracks it.
    pub(super) fn is_excluded(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
            || path == Path::new(STATE_DIR)
            || self.is_cached(path)
            || self.excluded.iter().any(|pattern| pattern.covers(path))
    }

    /// Whether the ignore files match this very path. The caller must check the folders above it.
    pub(super) fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        for folder in path.ancestors().skip(1) {
            let below = path.strip_prefix(folder).unwrap_or(path);
            for (prefix, ignore) in self.ignores.get(folder).into_iter().flatten().rev() {
                let found = ignore.matched(prefix.join(below), is_dir);
                if !found.is_none() {
                    return found.is_ignore();
                }
            }
        }
        path.file_name().is_some_and(|name| TOOL_CACHES.iter().any(|cache| name == *cache))
    }

    /// Whether a new file at `path` would be dropped.
    pub fn drops(&self, path: &Path) -> bool {
        let mut parts = path.ancestors().filter(|part| !part.as_os_str().is_empty());
        parts.any(|part| self.is_excluded(part) || self.is_ignored(part, part != path))
    }
}
