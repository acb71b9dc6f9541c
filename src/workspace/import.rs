//! Snapshots a plain folder as it is, with no ignore rules.

use std::path::Path;

use anyhow::{Context, Result};

use super::tree::{Entry, Kind};
use super::{Objects, Stamp, TreeId};

impl Objects {
    /// Stores the files and links under `root`, less `.git` and the relative paths that `leave_out` names.
    pub fn import(&self, root: &Path, leave_out: impl Fn(&Path) -> bool) -> Result<TreeId> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            !entry.file_name().eq_ignore_ascii_case(".git")
                && entry.path().strip_prefix(root).is_ok_and(|path| !leave_out(path))
        };
        let (mut edits, unreadable) = (Vec::new(), || format!("cannot read {}", root.display()));
        for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_wanted) {
            let entry = entry.with_context(unreadable)?;
            let stat = entry.path().symlink_metadata().with_context(unreadable)?;
            if let Some(kind) = Kind::of(Stamp::from(&stat).mode) {
                let (id, _) = self.put_file(entry.path(), kind, stat.len())?;
                edits.push((entry.path().strip_prefix(root)?.into(), Some(Entry { kind, id })));
            }
        }
        self.edit_tree(None, edits)
    }
}
