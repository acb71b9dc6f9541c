//! What a task's solution and its hidden tests change, file by file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use similar::{ChangeTag, TextDiff};

use crate::syntax::{Language, Vocabulary, split_inline_tests, vocabulary};
use crate::task::is_code;
use crate::taskgen::Layout;
use crate::testrun::{Runner, TestFiles};
use crate::workspace::{Objects, TreeId};

/// The change to one file.
pub(super) struct Edit {
    pub path: PathBuf,
    /// Whether the file did not exist before. An empty one did.
    pub is_new_file: bool,
    pub old: String,
    pub new: String,
    pub diff: String,
    /// The lines that it adds, trimmed, with their numbers in `new`, counted from 0.
    pub added: Vec<(usize, String)>,
    /// The lines of `new` at which it adds or removes something.
    pub touched: Vec<usize>,
}

impl Edit {
    fn of(path: &Path, old: Option<String>, new: String) -> Option<Self> {
        let is_new_file = old.is_none();
        let old = old.unwrap_or_default();
        if old.trim_end() == new.trim_end() {
            return None;
        }
        let lines = TextDiff::from_lines(&old, &new);
        let mut added = Vec::new();
        let mut touched = Vec::new();
        for step in lines.ops().iter().filter(|step| step.tag() != similar::DiffTag::Equal) {
            // What is only removed lay between two lines, and belongs with the first.
            touched.push(step.new_range().end.saturating_sub(1));
            let inserted = lines.iter_changes(step).filter(|line| line.tag() == ChangeTag::Insert);
            added.extend(
                inserted.filter_map(|line| Some((line.new_index()?, line.value().trim().to_owned()))),
            );
        }
        let name = path.display();
        let diff = lines.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string();
        Some(Self { path: path.to_owned(), is_new_file, old, new, diff, added, touched })
    }

    /// `None` if its language cannot be parsed.
    pub fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        Language::of(&self.path).map(|language| vocabulary(language, &self.new))
    }

    pub fn added_lines(&self) -> impl Iterator<Item = &str> {
        self.added.iter().map(|(_, line)| line.as_str())
    }
}

#[derive(Default)]
pub(super) struct Edits {
    /// What the solver cannot see of the tests.
    pub tests: Vec<Edit>,
    /// Without prose and lock files.
    pub solution: Vec<Edit>,
}

impl Edits {
    /// `with_tests` has the tests, and `solved` the solution if one is known.
    pub fn between(
        objects: &Objects,
        test_files: &TestFiles,
        [start, with_tests]: [TreeId; 2],
        solved: Option<TreeId>,
    ) -> Result<Self> {
        let layout = Layout(Vec::new());
        let listed = TestFiles { runner: None, ..test_files.clone() };
        let is_test = |path: &Path| {
            listed.covers(path) || (test_files.covers(path) && layout.test_root_of(path).is_some())
        };
        let has_inline_tests = |path: &Path| {
            test_files.runner == Some(Runner::Cargo) && Language::of(path) == Some(Language::Rust)
        };
        let mut edits = Self::default();
        let mut paths: Vec<PathBuf> = Vec::new();
        for tree in [with_tests].into_iter().chain(solved.filter(|solved| *solved != with_tests)) {
            paths.extend(objects.changes(Some(start), tree)?.iter().map(|it| it.path.as_path().to_owned()));
        }
        paths.sort();
        paths.dedup();
        for path in &paths {
            let text = |tree| anyhow::Ok(objects.text(tree, path)?.unwrap_or_default());
            let mut old = objects.text(start, path)?;
            if is_test(path) {
                edits.tests.extend(Edit::of(path, old, text(with_tests)?));
                continue;
            }
            let mut new = text(solved.unwrap_or(start))?;
            if has_inline_tests(path) && text(with_tests)?.contains("test]") {
                let (code, tests) = split_inline_tests(old.as_deref().unwrap_or_default());
                edits.tests.extend(Edit::of(path, Some(tests), split_inline_tests(&text(with_tests)?).1));
                old = old.and(Some(code));
                new = split_inline_tests(&new).0;
            }
            if is_code(path) && !test_files.covers(path) {
                edits.solution.extend(Edit::of(path, old, new));
            }
        }
        Ok(edits)
    }
}

/// The edits as one patch.
pub(super) fn patch_of(edits: &[Edit]) -> String {
    edits.iter().map(|edit| edit.diff.as_str()).collect()
}
