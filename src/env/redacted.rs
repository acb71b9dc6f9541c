//! Snapshots hold a mark in place of each secret. Programs that are scored get the true files back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use crate::process::{locked, secrets};
use crate::workspace::write_scratch;

/// The paths, in a checkout, of the files from which a secret was removed.
#[derive(Default)]
pub struct RedactedFiles(Mutex<BTreeSet<PathBuf>>);

impl RedactedFiles {
    pub fn add(&self, paths: impl IntoIterator<Item = PathBuf>) {
        locked(&self.0).extend(paths);
    }

    pub fn is_empty(&self) -> bool {
        locked(&self.0).is_empty()
    }

    /// Puts the secrets back into those of the files that `root` holds, as far as this process has them.
    pub fn restore(&self, root: &Path) -> Result<()> {
        let root = root.canonicalize()?;
        let paths = locked(&self.0).clone();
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
