//! The patterns that users write: paths and globs, which cover all below them, and patterns for a number.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, RegexBuilder};

/// One checked entry.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    /// Checks an entry. The error says what is wrong with it and what to write.
    pub fn parse(entry: &str) -> Result<Self, String> {
        let text = relative_path(entry)?;
        if text == "*" {
            return Ok(Self::literal(""));
        }
        let glob = text
            .contains(['*', '?', '[', '{'])
            .then(|| GlobBuilder::new(&text).literal_separator(true).build())
            .transpose()
            .map_err(|error| format!("`{entry}` is not a valid glob: {}", error.kind()))?;
        Ok(Self { glob: glob.map(|glob| glob.compile_matcher()), text })
    }

    /// The entries of a list that has been checked.
    pub fn list(entries: impl IntoIterator<Item: AsRef<str>>) -> Vec<Self> {
        entries.into_iter().filter_map(|entry| Self::parse(entry.as_ref()).ok()).collect()
    }

    /// An entry for exactly this relative path, whatever characters it holds.
    pub fn literal(path: &str) -> Self {
        Self { text: path.to_owned(), glob: None }
    }

    /// The entry in its plain form; empty when it covers everything.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the entry names `path` or a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        // The literal reading always counts: `app/[id]` is a common folder name.
        path.starts_with(&self.text)
            || self.glob.as_ref().is_some_and(|glob| {
                path.ancestors().any(|part| !part.as_os_str().is_empty() && glob.is_match(part))
            })
    }

    /// The topmost files and folders under `root` that the entry names.
    pub fn find(&self, root: &Path) -> Vec<PathBuf> {
        if self.glob.is_none() {
            return Some(root.join(&self.text)).filter(|path| path.exists()).into_iter().collect();
        }
        let depth = if self.text.contains("**") { usize::MAX } else { self.text.split('/').count() };
        let mut walk = walkdir::WalkDir::new(root).min_depth(1).max_depth(depth).into_iter();
        let mut found = Vec::new();
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            if entry.path().strip_prefix(root).is_ok_and(|path| self.covers(path)) {
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                found.push(entry.into_path());
            }
        }
        found
    }
}

/// The plain form of a path that must stay inside a workspace; `.` gives the empty string.
pub fn relative_path(entry: &str) -> Result<String, String> {
    let text = entry.trim().replace('\\', "/");
    let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if text.is_empty() {
        Err("is empty; name a path, or write \"*\" for everything".into())
    } else if text.starts_with('/') || text.get(1..3) == Some(":/") {
        Err(format!("`{entry}` is absolute; write it as a relative path"))
    } else if parts.contains(&"..") {
        Err(format!("`{entry}` leaves the folder; write it without `..`"))
    } else {
        Ok(parts.join("/"))
    }
}

/// A regular expression whose group finds a number in a program's output. `name` is what errors call it.
pub fn number_pattern(pattern: &str, name: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
    let regex = built.map_err(|error| format!("correct {name}: {error}"))?;
    if regex.captures_len() < 2 {
        return Err(format!("{name} has no group; put parentheses around the number, as in `loss: (\\S+)`"));
    }
    Ok(regex)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_itself_and_what_is_below() {
        for (entry, path, covered) in [
            ("scripts/", "scripts/a/b.sh", true),
            ("scripts", "scripts2/a.sh", false),
            (".\\docs\\a.md", "docs/a.md", true),
            ("*.md", "A.md", true),
            ("*.md", "docs/A.md", false),
            ("**/*.md", "docs/A.md", true),
            ("skills/*", "skills/x/SKILL.md", true),
            ("app/[id]", "app/[id]/page.ts", true),
            ("*", "a/b", true),
            (".", "a/b", true),
        ] {
            assert_eq!(Pattern::parse(entry).unwrap().covers(Path::new(path)), covered, "{entry} {path}");
        }
    }
}
