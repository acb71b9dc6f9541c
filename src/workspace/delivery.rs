//! Brings a candidate's changes into the user's folder, which may have changed since the snapshot.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::objects::read_small;
use super::tree::{Entry, Kind};
use super::{Change, Objects, RelPath, TreeId};

/// A candidate's changes, merged with what a folder holds now. Making the plan only reads the folder.
pub struct ApplyPlan {
    pub(super) root: PathBuf,
    /// A temporary store that can also read the run's objects, so that none of the user's files is added to the run.
    pub(super) objects: Objects,
    pub(super) scratch: TempDir,
    /// Each path that the candidate changed: what the folder has, and what it is to have.
    pub(super) files: Vec<Change>,
    /// The paths among them whose content in the folder differs from both the baseline and the candidate.
    pub moved: Vec<RelPath>,
    pub conflicts: Vec<RelPath>,
}

impl ApplyPlan {
    /// Merges the change from `base` to `candidate`, two snapshots of `store`, with the folder `root`.
    pub fn new(store: &Objects, base: TreeId, candidate: TreeId, root: &Path) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder; check TMPDIR")?;
        let objects = Objects::borrowing(&scratch.path().join("store.git"), &[store.dir.join("objects")])?;

        let mut files = Vec::new();
        let mut moved = Vec::new();
        let mut sides = [const { Vec::new() }; 3];
        for Change { path, old, new } in store.changes(Some(base), candidate)? {
            let present = read_entry(&objects, root, path.as_path())?;
            let mut entries = [old, present, new];
            if present != old && present != new {
                moved.push(path.clone());
                if let [Some(old), Some(present), Some(new)] = entries {
                    entries = align_line_ends(&objects, [old, present, new])?.map(Some);
                }
            }
            for (side, entry) in sides.iter_mut().zip(entries) {
                side.push((path.clone(), entry));
            }
            files.push(Change { path, old: present, new: None });
        }
        let [base, ours, theirs] = sides.map(|edits| objects.edit_tree(None, edits));
        let merged = objects.merge(base?, ours?, theirs?)?;
        let results = objects.changes(None, merged.tree)?;
        let results: std::collections::BTreeMap<_, _> =
            results.iter().map(|file| (&file.path, file.new)).collect();
        for file in &mut files {
            file.new = results.get(&file.path).copied().flatten();
        }

        let mut plan =
            Self { root: root.to_owned(), objects, scratch, files, moved, conflicts: merged.conflicts };
        let blocked = plan.pending().filter(|file| file.new.is_some() && plan.is_blocked(file));
        let blocked: Vec<RelPath> = blocked.map(|file| file.path.clone()).collect();
        plan.conflicts.extend(blocked);
        plan.conflicts.sort();
        plan.conflicts.dedup();
        Ok(plan)
    }

    /// The changes that the folder lacks.
    pub fn pending(&self) -> impl Iterator<Item = &Change> {
        self.files.iter().filter(|file| file.old != file.new)
    }

    /// Whether the place of the file, or of a folder above it, is taken by something that this plan does not
    /// delete.
    fn is_blocked(&self, file: &Change) -> bool {
        let stays = |full: &Path| {
            !self.pending().any(|other| other.new.is_none() && self.root.join(other.path.as_path()) == full)
        };
        let full = self.root.join(file.path.as_path());
        match first_non_folder(&self.root, file.path.as_path()) {
            Some(above) => stays(&above),
            None if file.old.is_some() || full.symlink_metadata().is_err() => false,
            None => walkdir::WalkDir::new(&full)
                .into_iter()
                .any(|entry| !entry.is_ok_and(|entry| entry.file_type().is_dir() || !stays(entry.path()))),
        }
    }

    /// Writes the pending changes to the folder: all of them, or none.
    pub fn write(&self) -> Result<()> {
        // The files are staged on the folder's own file system, so that each step is a rename, which can be undone.
        let stage = tempfile::Builder::new()
            .prefix(".metaharness-apply-")
            .tempdir_in(&self.root)
            .with_context(|| format!("cannot write to {}; nothing was changed", self.root.display()))?;
        let mut moves_out = Vec::new();
        let mut moves_in = Vec::new();
        for (number, file) in self.pending().enumerate() {
            let full = self.root.join(file.path.as_path());
            let present = first_non_folder(&self.root, file.path.as_path())
                .map_or_else(|| full.symlink_metadata().ok(), |_| None);
            if let Some(entry) = file.new {
                let staged = stage.path().join(format!("new-{number}"));
                self.objects.write_file(entry, &staged)?;
                if let Some(stat) = present.as_ref().filter(|stat| stat.is_file() && entry.kind != Kind::Link)
                {
                    fs::set_permissions(
                        &staged,
                        fs::Permissions::from_mode(mode_for(entry.kind, stat.mode())),
                    )?;
                }
                moves_in.push((staged, full.clone()));
            }
            if present.is_some() {
                moves_out.push((full, stage.path().join(format!("old-{number}"))));
            }
        }
        // When a file replaces a folder, the files in the folder must be moved out before the folder itself.
        moves_out.sort_by(|a, b| b.0.cmp(&a.0));
        let mut done = Vec::new();
        for (from, to) in moves_out.iter().chain(&moves_in) {
            let Err(error) = rename(from, to, &mut done) else { continue };
            let name = if from.starts_with(stage.path()) { to } else { from }.display();
            let mut is_restored = true;
            for step in done.iter().rev() {
                if step.undo().is_err() {
                    is_restored = false;
                }
            }
            if is_restored {
                bail!("cannot replace {name}: {error}; nothing was changed");
            }
            bail!("cannot replace {name}: {error}; your earlier files are in {}", stage.keep().display());
        }
        // As git does, drop the folders that a deletion left empty.
        for file in self.pending().filter(|file| file.new.is_none()) {
            let folders =
                file.path.as_path().ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            for folder in folders {
                let _ = fs::remove_dir(self.root.join(folder));
            }
        }
        Ok(())
    }
}

/// Something that was done to the user's folder.
enum Step<'a> {
    Created(&'a Path),
    Renamed(&'a Path, &'a Path),
}

impl Step<'_> {
    fn undo(&self) -> io::Result<()> {
        match self {
            Self::Created(folder) => fs::remove_dir(folder),
            Self::Renamed(from, to) => fs::rename(to, from),
        }
    }
}

/// Renames a file into a folder that may not exist yet, and notes each step.
fn rename<'a>(from: &'a Path, to: &'a Path, done: &mut Vec<Step<'a>>) -> io::Result<()> {
    let missing: Vec<&Path> = to.ancestors().skip(1).take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)?;
        done.push(Step::Created(folder));
    }
    fs::rename(from, to)?;
    done.push(Step::Renamed(from, to));
    Ok(())
}

/// The user's permissions, changed only if the file becomes executable or stops being so.
fn mode_for(kind: Kind, mode: u32) -> u32 {
    0o777
        & match kind {
            _ if Kind::of(mode) == Some(kind) => mode,
            Kind::Executable => mode | (mode & 0o444) >> 2,
            _ => mode & !0o111,
        }
}

/// The topmost file or link that stands where `path` needs a folder.
fn first_non_folder(root: &Path, path: &Path) -> Option<PathBuf> {
    let above = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    above
        .map(|folder| root.join(folder))
        .filter(|full| full.symlink_metadata().is_ok_and(|stat| !stat.is_dir()))
        .last()
}

/// Stores the file or link at `path` as it is, secrets included. No link is followed.
fn read_entry(objects: &Objects, root: &Path, path: &Path) -> Result<Option<Entry>> {
    let full = root.join(path);
    let kind = full.symlink_metadata().ok().and_then(|stat| Kind::of(stat.mode()));
    let Some(kind) = kind else { return Ok(None) };
    if first_non_folder(root, path).is_some() {
        return Ok(None);
    }
    let bytes = read_small(&full, kind).with_context(|| format!("cannot read {}", full.display()))?;
    objects.with(|git| Ok(Some(Entry { kind, id: git.blob(&bytes)? })))
}

/// Gives the baseline's, the folder's and the candidate's version of a text the same line ends, so that a conversion
/// by git or an editor causes no conflict. If one side changed the line ends, its choice is used.
fn align_line_ends(objects: &Objects, entries: [Entry; 3]) -> Result<[Entry; 3]> {
    objects.with(|git| {
        let blobs = entries.iter().map(|entry| git.find_blob(entry.id)).collect::<Result<Vec<_>, _>>()?;
        let style = |blob: &git2::Blob| {
            let count = |end: &[u8]| memchr::memmem::find_iter(blob.content(), end).count();
            match count(b"\r\n") {
                _ if blob.is_binary() => None,
                0 => Some("\n"),
                both => (both == count(b"\n")).then_some("\r\n"),
            }
        };
        let [Some(base), Some(ours), Some(theirs)] = [0, 1, 2].map(|side| style(&blobs[side])) else {
            return Ok(entries);
        };
        let end = if ours == base { theirs } else { ours };
        let mut aligned = entries;
        for ((entry, blob), own) in aligned.iter_mut().zip(&blobs).zip([base, ours, theirs]) {
            let convert = |line: &[u8]| {
                line.strip_suffix(own.as_bytes())
                    .map_or(line.to_vec(), |text| [text, end.as_bytes()].concat())
            };
            let text: Vec<u8> =
                blob.content().split_inclusive(|&byte| byte == b'\n').flat_map(convert).collect();
            entry.id = git.blob(&text)?;
        }
        Ok(aligned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::{Baseline, Rules};

    #[test]
    fn a_write_that_fails_halfway_is_undone() {
        let folder = tempfile::tempdir().unwrap();
        let store = Objects::create(&folder.path().join("store")).unwrap();
        let snapshot = |name: &str, files: &[&str]| {
            let root = folder.path().join(name);
            for file in files.iter().map(|file| root.join(file)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, name).unwrap();
            }
            Baseline::scan(&root, Rules::default()).unwrap().snapshot(&store).unwrap().0
        };
        let base = snapshot("old", &["a", "b"]);
        let candidate = snapshot("new", &["a", "b/c/d", "z/last"]);
        let root = folder.path().join("old");
        let plan = ApplyPlan::new(&store, base, candidate, &root).unwrap();
        let before = snapshot("old", &["z"]);
        let error = plan.write().unwrap_err().to_string();
        assert!(error.contains("z/last") && error.ends_with("nothing was changed"), "{error}");
        assert_eq!(snapshot("old", &[]), before);
        assert_eq!(fs::read_dir(root).unwrap().count(), 3);
    }
}
