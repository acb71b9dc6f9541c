//! Applies a patch to a tree, without a checkout.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use git2::{Diff, DiffLine, Patch};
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
        let mut seen = HashSet::new();
        for (at, delta) in diff.deltas().enumerate() {
            let Some(file) = Patch::from_diff(&diff, at)? else { continue };
            // A second diff of one file is not about the tree's text.
            let path = delta.old_file().path().filter(|path| seen.insert(*path));
            let text = path.map(|path| self.file_in(tree, path)).transpose()?.flatten();
            headers.extend(true_headers(&file, &text.unwrap_or_default())?);
        }
        let mut headers = headers.into_iter();
        let header = |own: &Captures| headers.next().flatten().unwrap_or_else(|| own[0].to_owned());
        Ok(HUNK_HEADER.replace_all(patch, header).into_owned())
    }
}

/// For each hunk whose old lines are in `text`, the header that says where.
fn true_headers(file: &Patch, text: &[u8]) -> Result<Vec<Option<String>>> {
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let mut headers = Vec::new();
    // Where each earlier hunk was found, and how many lines it adds.
    let mut placed: Vec<(i64, i64)> = Vec::new();
    for at in 0..file.num_hunks() {
        let (hunk, count) = file.hunk(at)?;
        let own = (0..count).map(|line| file.line_in_hunk(at, line)).collect::<Result<Vec<_>, _>>()?;
        let [old_count, new_count] = [hunk.old_lines(), hunk.new_lines()].map(i64::from);
        headers.push(find_hunk(&own, hunk.old_start().into(), &lines).map(|start| {
            let added: i64 = placed.iter().filter(|(other, _)| *other < start).map(|(_, added)| added).sum();
            placed.push((start, new_count - old_count));
            format!("@@ -{start},{old_count} +{},{new_count} @@", start + added)
        }));
    }
    Ok(headers)
}

/// The line at which git would put a hunk: the nearest to the `stated` one, and the later of two that are as near.
fn find_hunk(hunk: &[DiffLine], stated: i64, lines: &[&[u8]]) -> Option<i64> {
    fn bare(line: &[u8]) -> &[u8] {
        line.strip_suffix(b"\n").unwrap_or(line)
    }
    let hunk: Vec<&DiffLine> = hunk.iter().filter(|line| " +-".contains(line.origin())).collect();
    // Without context there is nothing to tell the place by.
    hunk.iter().find(|line| line.origin() == ' ')?;
    let old: Vec<&[u8]> =
        hunk.iter().filter(|line| line.origin() != '+').map(|line| bare(line.content())).collect();
    let is_at_end = hunk.last()?.origin() != ' ';
    let last = lines.len().checked_sub(old.len())? as i64 + 1;
    let places = (1..).zip(lines.windows(old.len())).filter(|(start, here)| {
        (stated > 1 || *start == 1)
            && (!is_at_end || *start == last)
            && here.iter().map(|line| bare(line)).eq(old.iter().copied())
    });
    places.map(|(start, _)| start).min_by_key(|start| ((start - stated).abs(), -start))
}
