//! Snapshots a plain folder as it is, with no ignore rules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::tree::{Entry, Kind};
use super::{Objects, Stamp, TreeId};

impl Objects {
    /// Stores the files and links under `root`, except `.git` and the relative paths that `leave_out` picks.
    pub fn import(&self, root: &Path, leave_out: impl Fn(&Path) -> bool) -> Result<TreeId> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            !entry.file_name().eq_ignore_ascii_case(".git")
                && entry.path().strip_prefix(root).is_ok_and(|path| !leave_out(path))
        };
        let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_wanted);
        let files: Result<Vec<_>, _> = entries.map(|entry| entry.map(walkdir::DirEntry::into_path)).collect();
        self.import_files(root, files.with_context(|| format!("cannot read {}", root.display()))?)
    }

    /// Stores those of `files` that are files or links, by their paths from `root`.
    pub fn import_files(&self, root: &Path, files: impl IntoIterator<Item = PathBuf>) -> Result<TreeId> {
        let mut edits = Vec::new();
        for file in files {
            let stat = file.symlink_metadata().with_context(|| format!("cannot read {}", file.display()))?;
            if let Some(kind) = Kind::of(Stamp::from(&stat).mode) {
                let (id, _) = self.put_file(&file, kind, stat.len())?;
                edits.push((file.strip_prefix(root)?.into(), Some(Entry { kind, id })));
            }
        }
        self.edit_tree(None, edits)
    }
}
