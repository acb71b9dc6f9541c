//! Writes a snapshot's files into a folder, and says beforehand how large they are.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use git2::Oid;
use rayon::prelude::*;

use super::tree::Entry;
use super::{Objects, RelPath, Stamp, TreeId};

impl Objects {
    /// Writes a snapshot's files into `folder`, which holds none of them yet.
    pub fn export(&self, tree: TreeId, folder: &Path) -> Result<()> {
        let files: Vec<_> = self
            .changes(None, tree)?
            .into_iter()
            .filter_map(|change| Some((change.path, change.new?)))
            .collect();
        self.write_files(folder, &files).map(drop)
    }

    /// Creates files and their folders, in parallel. Nothing may be in their way.
    pub(super) fn write_files(&self, root: &Path, files: &[(RelPath, Entry)]) -> Result<Vec<Stamp>> {
        let folders = files.iter().flat_map(|(path, _)| path.as_path().parent());
        // All folders are created first, so that no file is written through a link that this snapshot holds.
        for folder in folders.chain([Path::new("")]).collect::<BTreeSet<_>>() {
            let folder = root.join(folder);
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let write = |(path, entry): &(RelPath, Entry)| {
            Ok((&self.write_file(*entry, &root.join(path.as_path()))?).into())
        };
        files.par_iter().with_min_len(32).map(write).collect()
    }

    /// Whether a snapshot has at most this many files and bytes.
    pub fn fits(&self, tree: TreeId, files: usize, bytes: usize) -> Result<bool> {
        let changes = self.changes(None, tree)?;
        let ids = changes.iter().filter_map(|change| change.new).map(|entry| entry.id);
        Ok(changes.len() <= files && ids.map(|id| self.size_of(id)).sum::<Result<usize>>()? <= bytes)
    }

    pub(super) fn size_of(&self, blob: Oid) -> Result<usize> {
        self.with(|git| Ok(git.odb()?.read_header(blob)?.0))
    }
}
