//! A project's baseline as a cell of an experiment changes it, with some files removed and others added or replaced.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::ignores::Surroundings;
use super::rules::LeftOut;
use super::tree::Kind;
use super::{Baseline, Rules};
use crate::config::{Cell, Pattern, Project};
use crate::input::{invalid, sha256};

impl Baseline {
    /// The files that a run of `project` starts from, less its `private` ones.
    pub fn of(project: &Project, private: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let root = &project.baseline_dir;
        let rules = Rules::of(project, private, &[])?;
        Self::scan_in(Surroundings::of(root, true)?, root, rules)?.varied(project.mode.cell())
    }

    /// Takes out the files and the empty folders that `is_removed` picks.
    fn remove(&mut self, is_removed: impl Fn(&Path) -> bool) {
        self.files.retain(|(path, ..)| !is_removed(path.as_path()));
        self.empty_folders.retain(|path| !is_removed(path.as_path()));
    }

    fn varied(self, cell: Option<&Cell>) -> Result<Self> {
        let Some(cell) = cell else { return Ok(self) };
        let root = &self.root.clone();
        let mut baseline = self;
        baseline.cell = Some(cell.clone());
        for private in cell.private.iter().filter_map(|path| path.strip_prefix(root).ok()) {
            baseline.remove(|path| path.starts_with(private));
        }
        for entry in &cell.remove {
            let pattern = Pattern::parse(entry).map_err(|why| invalid!("`remove` {why}"))?;
            if !baseline.paths().any(|path| pattern.covers(path)) {
                return Err(invalid!(
                    "`remove` has `{entry}`, which is not in {}; correct it",
                    root.display()
                ));
            }
            baseline.remove(|path| pattern.covers(path));
        }
        if let Some(folder) = &cell.overlay {
            let laid = Self::scan(folder, Rules::default())?.files;
            if laid.is_empty() {
                return Err(invalid!(
                    "`overlay` {} holds no files; add some, or remove it",
                    folder.display()
                ));
            }
            for (new, ..) in &laid {
                // A file may take the place of a folder, and the other way round.
                baseline.remove(|old| old.starts_with(new.as_path()) || new.as_path().starts_with(old));
                baseline.laid.insert(new.clone(), folder.join(new.as_path()));
            }
            baseline.files.extend(laid);
            baseline.files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(baseline)
    }

    /// Each file's SHA-256, with its kind if it is a link or a program.
    pub fn hashes(&self) -> Result<BTreeMap<String, String>> {
        // These go into an experiment's fingerprint, which must not depend on one user's global ignore file.
        if self.left_out.iter().any(|(_, why)| *why == LeftOut::IgnoredGlobally) {
            return Self::scan(&self.root, self.rules.without_ignore_files())?
                .varied(self.cell.as_ref())?
                .hashes();
        }
        let mut hashes = BTreeMap::new();
        for (path, kind, _) in &self.files {
            let full = self.source(path);
            let hash = match kind {
                Kind::Link => std::fs::read_link(&full).and_then(|to| sha256(to.as_os_str().as_bytes())),
                _ => std::fs::File::open(&full).and_then(sha256),
            };
            let hash = hash.with_context(|| format!("cannot read {}", full.display()))?;
            let note = match kind {
                Kind::File => "",
                Kind::Executable => " executable",
                Kind::Link => " link",
            };
            hashes.insert(path.to_string(), hash + note);
        }
        Ok(hashes)
    }
}
