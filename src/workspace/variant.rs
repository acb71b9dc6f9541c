//! A project's baseline as a cell of an experiment changes it, with some files removed and others added or replaced.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::tree::Kind;
use super::{Baseline, Rules};
use crate::config::{Pattern, Project};
use crate::input::{invalid, sha256};

impl Baseline {
    /// The files that a run of `project` starts from, less its `private` ones.
    pub fn of(project: &Project, private: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut baseline = Self::scan(&project.baseline_dir, Rules::of(project, private, &[])?)?;
        let Some(cell) = project.mode.cell() else { return Ok(baseline) };
        let root = &project.baseline_dir;
        for private in cell.private.iter().filter_map(|path| path.strip_prefix(root).ok()) {
            baseline.files.retain(|(path, ..)| !path.as_path().starts_with(private));
        }
        for entry in &cell.remove {
            let pattern = Pattern::parse(entry).map_err(|why| invalid!("`remove` {why}"))?;
            if !baseline.paths().any(|path| pattern.covers(path)) {
                return Err(invalid!(
                    "`remove` has `{entry}`, which is not in {}; correct it",
                    root.display()
                ));
            }
            baseline.files.retain(|(path, ..)| !pattern.covers(path.as_path()));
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
                let in_the_way =
                    |old: &Path| old.starts_with(new.as_path()) || new.as_path().starts_with(old);
                baseline.files.retain(|(old, ..)| !in_the_way(old.as_path()));
                baseline.laid.insert(new.clone(), folder.join(new.as_path()));
            }
            baseline.files.extend(laid);
            baseline.files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(baseline)
    }

    /// Each file's SHA-256, with its kind if it is a link or a program.
    pub fn hashes(&self) -> Result<BTreeMap<String, String>> {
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
