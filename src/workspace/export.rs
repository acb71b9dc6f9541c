//! Writes a snapshot's files into a folder, and says beforehand how large they are.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use git2::{ErrorCode, Oid};
use rayon::prelude::*;

use super::files::make_folders;
use super::times::{clock_of, set_time, step};
use super::tree::{Entry, Kind};
use super::{Objects, RelPath, TreeId};

impl Objects {
    /// The content of one file of a snapshot, if it has that file.
    pub fn file_in(&self, tree: TreeId, path: &Path) -> Result<Option<Vec<u8>>> {
        self.with(|git| match git.find_tree(tree.0)?.get_path(path) {
            Ok(entry) => Ok(entry.to_object(git)?.as_blob().map(|blob| blob.content().to_vec())),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        })
    }

    /// Writes a snapshot's files into `folder`, which holds none of them yet.
    pub fn export(&self, tree: TreeId, folder: &Path) -> Result<()> {
        let files: Vec<_> = self
            .changes(None, tree)?
            .into_iter()
            .filter_map(|change| Some((change.path, change.new?)))
            .collect();
        self.write_files(folder, &files)?;
        make_folders(folder, &self.empty_folders(tree)?)
    }

    /// The same, but as in a checkout, the files that differ from `base` are newer than the others.
    pub fn export_over(&self, base: TreeId, tree: TreeId, folder: &Path) -> Result<()> {
        self.export(tree, folder)?;
        let now = clock_of(folder)?;
        for (old, time) in [(None, now), (Some(base), step(now))] {
            let changes = self.changes(old, tree)?;
            let files = changes.iter().filter(|change| change.new.is_some()).map(|change| &change.path);
            set_time(folder, &Vec::from_iter(files), time)?;
        }
        Ok(())
    }

    /// Creates files and their folders, in parallel. Nothing may be in their way.
    pub(super) fn write_files(&self, root: &Path, files: &[(RelPath, Entry)]) -> Result<()> {
        let folders = files.iter().flat_map(|(path, _)| path.as_path().parent());
        // All folders are created first, so that no file is written through a link that this snapshot holds.
        for folder in folders.chain([Path::new("")]).collect::<BTreeSet<_>>() {
            let folder = root.join(folder);
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let write = |(path, entry): &(RelPath, Entry)| self.write_file(*entry, &root.join(path.as_path()));
        files.par_iter().with_min_len(32).try_for_each(write)
    }

    /// Whether a snapshot has at most this many files and bytes.
    pub fn fits(&self, tree: TreeId, files: usize, bytes: usize) -> Result<bool> {
        let changes = self.changes(None, tree)?;
        let ids = changes.iter().filter_map(|change| change.new).map(|entry| entry.id);
        Ok(changes.len() <= files && ids.map(|id| self.size_of(id)).sum::<Result<usize>>()? <= bytes)
    }

    /// The files of `new` that `old` does not have in that form, each with its size. Links are left out.
    pub fn file_sizes(&self, old: Option<TreeId>, new: TreeId) -> Result<Vec<(RelPath, usize)>> {
        let files = self.changes(old, new)?.into_iter().filter_map(|change| Some((change.path, change.new?)));
        let plain = files.filter(|(_, entry)| entry.kind != Kind::Link);
        plain.map(|(path, entry)| Ok((path, self.size_of(entry.id)?))).collect()
    }

    pub(super) fn size_of(&self, blob: Oid) -> Result<usize> {
        self.with(|git| Ok(git.odb()?.read_header(blob)?.0))
    }
}
