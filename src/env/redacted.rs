//! Snapshots hold a mark in place of each secret. Programs that are scored get the true files back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use crate::process::{locked, secrets};
use crate::workspace::{Objects, TreeId, write_scratch};

/// The files from which a secret was removed.
#[derive(Default)]
pub struct RedactedFiles {
    /// Their paths in a checkout.
    paths: Mutex<BTreeSet<PathBuf>>,
    /// The variables whose values the baseline holds. A proposer may move or copy their marks.
    pub variables: BTreeSet<String>,
}

impl RedactedFiles {
    /// `redactions` has the variables of each file of the baseline.
    pub fn of(redactions: &BTreeMap<PathBuf, BTreeSet<String>>) -> Self {
        let paths = Mutex::new(redactions.keys().cloned().collect());
        Self { paths, variables: redactions.values().flatten().cloned().collect() }
    }

    /// Adds the files into which the edit from `base` to `tree` has copied a mark of the baseline.
    pub fn add_copies(&self, objects: &Objects, base: TreeId, tree: TreeId) -> Result<()> {
        let added = objects.added_secrets(base, tree)?.into_iter();
        let copies = added.filter(|(_, variable)| self.variables.contains(variable));
        self.add(copies.map(|(path, _)| path.as_path().to_owned()));
        Ok(())
    }

    pub fn add(&self, paths: impl IntoIterator<Item = PathBuf>) {
        locked(&self.paths).extend(paths);
    }

    pub fn is_empty(&self) -> bool {
        locked(&self.paths).is_empty()
    }

    /// Puts the secrets back into those of the files that `root` holds, as far as this process has them.
    pub fn restore(&self, root: &Path) -> Result<()> {
        let root = root.canonicalize()?;
        let paths = locked(&self.paths).clone();
        for file in paths.iter().map(|path| root.join(path)) {
            // A candidate may have put a link in its place, or in that of a folder above it.
            if file.is_file() && file.canonicalize()? == file {
                let stored = std::fs::read(&file)?;
                let true_content = secrets().restore(&stored);
                if true_content != stored {
                    // Its age stays, for tools such as `make`.
                    let modified = file.metadata()?.modified()?;
                    write_scratch(&file, true_content)?;
                    std::fs::File::open(&file)?.set_modified(modified)?;
                }
            }
        }
        Ok(())
    }
}
