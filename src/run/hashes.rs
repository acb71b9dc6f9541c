//! Notices when a file that scores depend on has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::input::{sha256, some_of};
use crate::store::{RunDir, read_optional_json};
use crate::workspace::Stamp;

/// Hashes by path. A file that is absent, or no regular file, has the empty hash.
pub type Hashes = BTreeMap<String, String>;

/// The files that have changed, with the hashes that they should have.
#[derive(Debug)]
pub struct Tampered(pub Hashes);

/// The warning for files that scripts mention and that have changed, but are probably no input.
pub(super) fn drift_warning<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    format!(
        "{} changed, and is assumed not to affect scores; if it does, list it in the task's `files` and start a new run",
        some_of(names, 5)
    )
}

/// Some of the paths, for a message.
pub(super) fn list(files: &Hashes) -> String {
    some_of(files.keys(), 5)
}

pub(super) fn hash(path: &Path) -> String {
    path.is_file().then(|| std::fs::File::open(path).and_then(sha256).ok()).flatten().unwrap_or_default()
}

/// Those of `hashes`, with paths relative to `root`, that no longer hold.
pub(super) fn changed(root: &Path, hashes: &Hashes) -> Hashes {
    hashes
        .iter()
        .filter(|(path, known)| hash(&root.join(path)) != **known)
        .map(|(path, known)| (path.clone(), known.clone()))
        .collect()
}

/// Files and their hashes. A file is read again only when its stamp, which includes ctime, has changed.
#[derive(Default)]
pub(super) struct FileHashes(BTreeMap<PathBuf, (Option<Stamp>, String)>);

impl FileHashes {
    /// Accepts these files, and only these, as they are now.
    pub fn renew(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        let mut old = std::mem::take(&mut self.0);
        let record = |path: PathBuf| {
            let now = Stamp::of(&path);
            let entry =
                old.remove(&path).filter(|(then, _)| *then == now).unwrap_or_else(|| (now, hash(&path)));
            (path, entry)
        };
        self.0 = files.into_iter().map(record).collect();
    }

    /// Accepts one more file as it is now.
    pub fn add(&mut self, path: PathBuf) {
        let entry = (Stamp::of(&path), hash(&path));
        self.0.insert(path, entry);
    }

    /// Every file's hash, by its path from `root`.
    pub fn hashes(&self, root: &Path) -> Hashes {
        self.0.iter().map(|(path, (_, hash))| (name(root, path), hash.clone())).collect()
    }

    /// Each file with its stamp and its hash.
    pub fn into_entries(self) -> impl Iterator<Item = (PathBuf, Option<Stamp>, String)> {
        self.0.into_iter().map(|(path, (stamp, hash))| (path, stamp, hash))
    }

    /// Fails if a known file has changed, or if `present` holds one that was not known.
    pub fn verify(&self, root: &Path, present: &[PathBuf]) -> Result<(), Tampered> {
        let altered =
            self.0.iter().filter(|(path, (then, known))| Stamp::of(path) != *then && hash(path) != *known);
        let added = present
            .iter()
            .filter(|path| !self.0.contains_key(*path))
            .map(|path| (name(root, path), String::new()));
        let found: Hashes =
            altered.map(|(path, (_, known))| (name(root, path), known.clone())).chain(added).collect();
        if found.is_empty() { Ok(()) } else { Err(Tampered(found)) }
    }
}

/// The key under which a file's hash is stored.
pub(super) fn name(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}

pub(super) fn written_by_tasks_file(dir: &RunDir) -> PathBuf {
    dir.path().join("written_by_tasks.json")
}

/// The files that the tasks of this run were found to write.
pub(super) fn written_by_tasks(dir: &RunDir) -> Result<BTreeSet<String>> {
    Ok(read_optional_json(&written_by_tasks_file(dir))?.unwrap_or_default())
}
