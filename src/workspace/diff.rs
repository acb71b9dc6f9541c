//! Patches between snapshots, in the form that `git apply` takes.

use anyhow::Result;
use git2::{Diff, DiffFormat, DiffOptions, Repository};

use super::{Change, Objects, RelPath, TreeId};

/// A patch holds both versions of a file in memory, so larger ones are only named.
const LARGEST_IN_PATCH: usize = 64 << 20;

impl Objects {
    /// The patch from `old` to `new`, binary files and modes included.
    pub fn patch(&self, old: TreeId, new: TreeId) -> Result<Vec<u8>> {
        let mut patch = Vec::new();
        let too_large = self.with_diff(old, new, true, |diff| {
            diff.print(DiffFormat::Patch, |delta, _, line| {
                match line.origin() {
                    'F' => patch.extend(fix_header(line.content(), &delta)),
                    // libgit2 says that a binary file differs when only its mode does, which git refuses.
                    'B' if delta.old_file().id() == delta.new_file().id() => {}
                    origin @ ('+' | '-' | ' ') => patch.extend([&[origin as u8], line.content()].concat()),
                    _ => patch.extend(line.content()),
                }
                true
            })
        })?;
        let note = |path: &RelPath| {
            format!("# {:?} is too large for a patch; use `metaharness checkout`\n", path.as_path())
        };
        Ok([too_large.iter().map(note).collect::<String>().into_bytes(), patch].concat())
    }

    /// Calls `each` with the path, number and text of every line that `new` adds.
    pub(super) fn added_lines(
        &self,
        old: TreeId,
        new: TreeId,
        mut each: impl FnMut(RelPath, u32, &[u8]),
    ) -> Result<()> {
        self.with_diff(old, new, false, |diff| {
            diff.print(DiffFormat::Patch, |delta, _, line| {
                if let ('+', Some(path), Some(number)) =
                    (line.origin(), delta.new_file().path_bytes(), line.new_lineno())
                {
                    each(RelPath::new(path), number, line.content());
                }
                true
            })
        })?;
        Ok(())
    }

    /// Calls `work` with the diff, if it is not empty. Returns the paths that were left out for their size.
    fn with_diff(
        &self,
        old: TreeId,
        new: TreeId,
        binary: bool,
        work: impl FnOnce(&Diff) -> Result<(), git2::Error>,
    ) -> Result<Vec<RelPath>> {
        let mut options = DiffOptions::new();
        let mut too_large = Vec::new();
        let mut any = false;
        options.show_binary(binary).force_text(!binary).id_abbrev(40).disable_pathspec_match(true);
        for Change { path, old, new } in self.changes(Some(old), new)? {
            let sizes: Vec<usize> =
                old.iter().chain(&new).map(|entry| self.size_of(entry.id)).collect::<Result<_>>()?;
            if sizes.iter().any(|&size| size > LARGEST_IN_PATCH) {
                too_large.push(path);
            } else {
                options.pathspec(path.bytes());
                any = true;
            }
        }
        let diff = |git: &Repository| {
            Ok(work(&git.diff_tree_to_tree(
                Some(&git.find_tree(old.0)?),
                Some(&git.find_tree(new.0)?),
                Some(&mut options),
            )?)?)
        };
        if any {
            self.with(diff)?;
        }
        Ok(too_large)
    }
}

/// Puts a tab after a file name that holds a space, as git does, so that it is clear where the name ends.
fn fix_header(header: &[u8], delta: &git2::DiffDelta) -> Vec<u8> {
    let spaced = delta.new_file().path_bytes().is_some_and(|path| path.contains(&b' '));
    let fix = |line: &[u8]| match line.strip_suffix(b"\n") {
        Some(text) if spaced && (text.starts_with(b"--- a/") || text.starts_with(b"+++ b/")) => {
            [text, b"\t\n"].concat()
        }
        _ => line.to_vec(),
    };
    header.split_inclusive(|&byte| byte == b'\n').flat_map(fix).collect()
}
