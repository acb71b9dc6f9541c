//! Applies a reply's changes to a workspace: all of them, or none.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::reply::{Change, foreign_line};
use crate::agent::Editable;
use crate::config::relative_path;
use crate::workspace::{STATE_DIR, remove_all, write_scratch};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The new content of each file that changes. `None` deletes it.
pub(super) struct Edits(BTreeMap<String, Option<String>>);

impl Edits {
    /// Works out what `changes` make of the files in `root`. The error is a sentence for the model.
    pub fn plan(root: &Path, editable: &Editable, changes: Vec<(String, Change)>) -> Result<Self, String> {
        let mut files: BTreeMap<String, Option<String>> = BTreeMap::new();
        for (path, change) in changes {
            let path = checked_path(root, editable, &path)?;
            let before = files.remove(&path).unwrap_or_else(|| editable.shown.get(&path).map(|it| plain(it)));
            let after = match (change, before) {
                (Change::Write(text), Some(_)) if text.trim().is_empty() => {
                    return Err(format!("The block for {path} is empty."));
                }
                (Change::Write(text), before) => {
                    match foreign_line(&path, &text, &before.unwrap_or_default()) {
                        Some(line) => {
                            return Err(format!(
                                "The block for {path} has the line `{line}`, so it is not the whole file. Write every line of it."
                            ));
                        }
                        None => Some(text),
                    }
                }
                (Change::Delete, Some(_)) => None,
                (Change::Replace(parts), Some(text)) => Some(replaced(&path, text, parts)?),
                (_, None) => return Err(format!("There is no file {path}.")),
            };
            files.insert(path, after);
        }
        files.retain(|path, text| *text != editable.shown.get(path).map(|it| plain(it)));
        if files.is_empty() {
            return Err("The reply changes nothing. Make a real change.".into());
        }
        if let Some(path) =
            files.keys().find(|path| files.keys().any(|it| it.starts_with(&format!("{path}/"))))
        {
            return Err(format!("{path} cannot be both a file and a folder."));
        }
        for (path, text) in &mut files {
            let (Some(text), original) = (text, editable.shown.get(path)) else { continue };
            *text = in_form_of(original.map_or("", String::as_str), text);
            let most = editable.max_file_bytes.max(original.map_or(0, String::len));
            if text.len() > most {
                return Err(format!(
                    "{path} would have {} bytes, and may have {most}. Shorten it.",
                    text.len()
                ));
            }
        }
        Ok(Self(files))
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn apply(&self, root: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(path, text)| match text {
            Some(text) => write_scratch(&root.join(path), text),
            None => remove_all(&root.join(path)),
        })
    }
}

/// The plain form of a path that the model may write to.
fn checked_path(root: &Path, editable: &Editable, given: &str) -> Result<String, String> {
    let path = relative_path(given).map_err(|why| format!("The path {why}."))?;
    let is_reserved = path.split('/').any(|part| part == STATE_DIR || part.eq_ignore_ascii_case(".git"));
    let is_odd =
        path.is_empty() || path.contains(char::is_control) || path.split('/').any(|it| it.len() > 255);
    if is_reserved || is_odd || !editable.scope.allows(Path::new(&path)) {
        return Err(format!("You may not change {given}."));
    }
    let stat = |path: &Path| root.join(path).symlink_metadata().ok();
    // Our process is in no sandbox, so it must not write through a link.
    if Path::new(&path).ancestors().skip(1).filter_map(stat).any(|folder| !folder.is_dir()) {
        return Err(format!("{path} does not lie in a real folder."));
    }
    if stat(Path::new(&path)).is_some() && !editable.shown.contains_key(&path) {
        return Err(format!("You were not shown {path}, so you may not change it."));
    }
    Ok(path)
}

/// A file's text as a reply would give it.
fn plain(text: &str) -> String {
    text.trim_start_matches(BYTE_ORDER_MARK).lines().flat_map(|line| [line, "\n"]).collect()
}

/// `text` with the line ends and the byte order mark of `original`, so that the diff shows only the edit.
fn in_form_of(original: &str, text: &str) -> String {
    let mark = if original.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let is_crlf = 2 * original.matches("\r\n").count() > original.matches('\n').count();
    let usual = if is_crlf { "\r\n" } else { "\n" };
    let [old, new] =
        [original, text].map(|it| it.trim_start_matches(BYTE_ORDER_MARK).lines().collect::<Vec<_>>());
    let old_endings: Vec<_> = original
        .split_inclusive('\n')
        .map(|line| ["\r\n", "\n"].into_iter().find(|it| line.ends_with(it)))
        .collect();
    let mut endings = vec![usual; new.len()];
    for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
        if let DiffOp::Equal { old_index, new_index, len } = change {
            (0..len).for_each(|at| endings[new_index + at] = old_endings[old_index + at].unwrap_or(usual));
        }
    }
    if let Some(last) = endings.last_mut().filter(|_| old_endings.last() == Some(&None)) {
        *last = "";
    }
    [mark].into_iter().chain(new.into_iter().zip(endings).flat_map(|(line, ending)| [line, ending])).collect()
}

fn replaced(path: &str, mut text: String, parts: Vec<(String, String)>) -> Result<String, String> {
    for (old, new) in parts {
        let first_line = old.lines().next().unwrap_or_default();
        // Whole lines come first. In a long line of prose, a model may quote only a part.
        let is_line_start = |at: &usize| *at == 0 || text[..*at].ends_with('\n');
        let mut found: Vec<usize> =
            text.match_indices(&old).map(|(at, _)| at).filter(is_line_start).collect();
        let mut old = old.as_str();
        let mut new = new.as_str();
        if found.is_empty() {
            old = old.trim_end_matches('\n');
            new = new.trim_end_matches('\n');
            found = text.match_indices(old).map(|(at, _)| at).collect();
        }
        match found[..] {
            _ if old.trim().is_empty() => return Err(format!("A SEARCH part for {path} is empty.")),
            [at] => text.replace_range(at..at + old.len(), new),
            [] => {
                return Err(format!(
                    "{path} does not hold the SEARCH text that begins `{first_line}`. Copy it exactly."
                ));
            }
            _ => {
                return Err(format!(
                    "{path} holds the SEARCH text that begins `{first_line}` more than once. Quote more lines."
                ));
            }
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Scope;

    fn plan(original: &str, path: &str, change: Change) -> Result<Option<String>, String> {
        let root = tempfile::tempdir().unwrap();
        write_scratch(&root.path().join("in/a"), original).unwrap();
        write_scratch(&root.path().join("in/unshown"), "x").unwrap();
        std::os::unix::fs::symlink("..", root.path().join("in/link")).unwrap();
        let scope = Scope::new(&["in".into()]).unwrap();
        let shown = BTreeMap::from([("in/a".to_owned(), original.to_owned())]);
        let editable = Editable { scope: &scope, shown, only_file: None, max_file_bytes: 20 };
        Ok(Edits::plan(root.path(), &editable, vec![(path.into(), change)])?.0.into_values().next().unwrap())
    }

    fn swap(old: &str, new: &str) -> Change {
        Change::Replace(vec![(old.into(), new.into())])
    }

    #[test]
    fn a_replacement_must_match_once_and_keeps_the_files_form() {
        let edited = plan("\u{feff}ab\r\nb\r\n", "in/a", swap("b\n", "c\n"));
        assert_eq!(edited, Ok(Some("\u{feff}ab\r\nc\r\n".into())));
        assert_eq!(plan("one two three", "./in/a", swap("two\n", "2\n")), Ok(Some("one 2 three".into())));
        assert_eq!(plan("a\nb\r\nc\nd\n", "in/a", swap("d\n", "e\n")), Ok(Some("a\nb\r\nc\ne\n".into())));
        assert!(plan("b\nb\n", "in/a", swap("b\n", "c\n")).unwrap_err().contains("more than once"));
        assert!(plan("b\n", "in/a", swap("z\n", "c\n")).unwrap_err().contains("does not hold"));
        assert!(plan("b\r\n", "in/a", Change::Write("b\n".into())).unwrap_err().contains("changes nothing"));
    }

    #[test]
    fn only_shown_and_new_files_of_the_scope_are_written() {
        let write = |path| plan("a\n", path, Change::Write("new\n".into()));
        assert_eq!(write("in/deep/new"), Ok(Some("new\n".into())));
        for path in
            ["out", "in/../out", "/in/a", "in/link/out", "in/link", "in/unshown", "in/a/b", "in/.git/config"]
        {
            assert!(write(path).is_err(), "{path}");
        }
        assert!(plan("a\n", "in/a", Change::Write("x".repeat(21))).unwrap_err().contains("may have 20"));
    }
}
