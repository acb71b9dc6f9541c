//! What a harness has learned before it answers: a folder that is stored as a tree, and copied for each of its processes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::times::{clock_of, step, wait_for};
use super::tree::{Entry, Kind};
use super::{Objects, RelPath, Stamp, TreeId, remove_all};

/// A state folder beside a workspace.
#[derive(Default)]
pub struct StateCopy {
    /// The tree that was last written to it, and the stamps that it then had.
    written: Option<(TreeId, Vec<(PathBuf, Stamp)>)>,
}

/// A state folder in the store.
pub struct StoredState {
    pub tree: TreeId,
    pub is_empty: bool,
    /// The files from which a secret was removed.
    pub redacted: Vec<PathBuf>,
}

/// All that `folder` holds, and first the folder itself.
fn stamps(folder: &Path) -> Result<Vec<(PathBuf, Stamp)>> {
    let stamp = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
        let entry = entry?;
        Ok((entry.path().to_owned(), Stamp::from(&entry.path().symlink_metadata()?)))
    };
    let entries = WalkDir::new(folder).follow_root_links(false).sort_by_file_name().into_iter();
    entries.map(stamp).collect::<Result<_>>().with_context(|| format!("cannot read {}", folder.display()))
}

impl StateCopy {
    /// Makes `folder` hold exactly `tree`. A state may be large, so it is written again only if it was touched.
    pub fn restore(&mut self, objects: &Objects, tree: TreeId, folder: &Path) -> Result<()> {
        if self.written.is_some() && self.written == stamps(folder).ok().map(|now| (tree, now)) {
            return Ok(());
        }
        self.written = None;
        remove_all(folder)?;
        objects.export(tree, folder)?;
        // A write in the same tick of the clock would leave a stamp as it is.
        let home = folder.parent().unwrap_or(folder);
        let later = step(clock_of(home)?);
        if wait_for(home, later)? >= later {
            self.written = Some((tree, stamps(folder)?));
        }
        Ok(())
    }
}

impl Objects {
    /// Stores the files, links and folders in `folder`. The inner error completes "the state folder …".
    pub fn import_state(&self, folder: &Path, most_bytes: u64) -> Result<Result<StoredState, String>> {
        if !folder.symlink_metadata().is_ok_and(|stat| stat.is_dir()) {
            return Ok(Err("has been removed, or replaced by a file or a link".into()));
        }
        let found = match stamps(folder) {
            Ok(found) => found,
            Err(error) => return Ok(Err(format!("cannot be read: {}", error.root_cause()))),
        };
        let bytes: u64 = found.iter().map(|(_, stamp)| stamp.size).sum();
        if bytes > most_bytes {
            return Ok(Err(format!("holds {} MiB, and the limit is {}", bytes >> 20, most_bytes >> 20)));
        }
        let mut edits = Vec::new();
        let mut redacted = Vec::new();
        for (at, (file, stamp)) in found.iter().enumerate().skip(1) {
            let path = file.strip_prefix(folder)?;
            if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git")) {
                return Ok(Err(format!("holds {}, and a git repository cannot be stored", path.display())));
            }
            let holds_more = found.get(at + 1).is_some_and(|(next, _)| next.starts_with(file));
            if let Some(kind) = Kind::of(stamp.mode) {
                let (id, had_secret) = self.put_file(file, kind, stamp.size)?;
                redacted.extend(had_secret.then(|| path.to_owned()));
                edits.push((path.into(), Some(Entry { kind, id })));
            } else if file.is_dir() && !holds_more {
                edits.push((RelPath::from(path).join(b""), None));
            }
        }
        Ok(Ok(StoredState { is_empty: edits.is_empty(), tree: self.edit_tree(None, edits)?, redacted }))
    }
}
