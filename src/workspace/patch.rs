//! Applies a patch to a tree, without a checkout.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use git2::{Diff, Patch};
use regex::{Captures, Regex};

use super::{Objects, TreeId};
use crate::input::fixed_regex;

static HUNK_HEADER: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(?m)^@@ -\d+(,\d+)? \+\d+(,\d+)? @@"));

/// The paths that a patch in git's form touches. The error says why it is no such patch.
pub fn paths_in_patch(patch: &str) -> Result<Vec<PathBuf>, String> {
    let diff = Diff::from_buffer(patch.as_bytes()).map_err(|error| error.message().to_owned())?;
    let sides = diff.deltas().flat_map(|delta| [delta.old_file().path(), delta.new_file().path()]);
    let mut paths: Vec<PathBuf> = sides.flatten().map(Path::to_owned).collect();
    paths.dedup();
    if paths.is_empty() { Err("it changes no file".into()) } else { Ok(paths) }
}

impl Objects {
    /// `tree` with a patch in git's form applied. The inner error says why it does not apply.
    pub fn patched(&self, tree: TreeId, patch: &str) -> Result<Result<TreeId, String>> {
        let patch = self.with_true_line_numbers(tree, patch)?;
        self.with(|git| {
            let tree = git.find_tree(tree.0)?;
            match Diff::from_buffer(patch.as_bytes()).and_then(|diff| git.apply_to_tree(&tree, &diff, None)) {
                Ok(mut index) => Ok(Ok(TreeId(index.write_tree_to(git)?))),
                Err(error) => Ok(Err(error.message().to_owned())),
            }
        })
    }

    /// A pull request's patch may be of an older commit than its base. `git apply` finds lines that have moved, and
    /// libgit2 does not.
    fn with_true_line_numbers(&self, tree: TreeId, patch: &str) -> Result<String> {
        let Ok(diff) = Diff::from_buffer(patch.as_bytes()) else { return Ok(patch.to_owned()) };
        let mut headers = Vec::new();
        for (at, delta) in diff.deltas().enumerate() {
            let Some(file) = Patch::from_diff(&diff, at)? else { continue };
            let text = delta.old_file().path().map(|path| self.text(tree, path)).transpose()?;
            headers.extend(moved_headers(&file, &text.flatten().unwrap_or_default())?);
        }
        let mut headers = headers.into_iter();
        let header = |own: &Captures| headers.next().flatten().unwrap_or_else(|| own[0].to_owned());
        Ok(HUNK_HEADER.replace_all(patch, header).into_owned())
    }
}

/// For each hunk, the header for the nearest place where `text` has its old lines, if that is not where it says.
fn moved_headers(file: &Patch, text: &str) -> Result<Vec<Option<String>>> {
    let lines: Vec<&[u8]> = text.split_inclusive('\n').map(str::as_bytes).collect();
    let mut headers = Vec::new();
    // How far the hunk before has moved. The next one is likely to have moved with it.
    let mut offset = 0;
    for at in 0..file.num_hunks() {
        let (hunk, count) = file.hunk(at)?;
        let own = (0..count).map(|line| file.line_in_hunk(at, line)).collect::<Result<Vec<_>, _>>()?;
        let old: Vec<&[u8]> = own
            .iter()
            .filter(|line| [' ', '-'].contains(&line.origin()))
            .map(|line| line.content())
            .collect();
        let [old_start, new_start] = [hunk.old_start(), hunk.new_start()].map(i64::from);
        let places = (1..).zip(lines.windows(old.len().max(1))).filter(|(_, here)| *here == old);
        let offsets = places.map(|(start, _)| start - old_start);
        offset = offsets.min_by_key(|own| (own - offset).abs()).unwrap_or(offset);
        headers.push((offset != 0).then(|| {
            let [old_start, new_start] = [old_start + offset, new_start + offset];
            format!("@@ -{old_start},{} +{new_start},{} @@", hunk.old_lines(), hunk.new_lines())
        }));
    }
    Ok(headers)
}
