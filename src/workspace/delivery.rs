//! Brings a candidate's changes into the user's folder, which may have changed since the snapshot.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::files::first_non_folder;
use super::objects::read_small;
use super::tree::{Entry, Kind};
use super::{Change, Objects, RelPath, TreeId, copy_over, remove_all};

/// The start of the name of the folder in which files wait for their move. Nothing is lost if it is removed.
const STAGE: &str = ".metaharness-staging-";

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
    /// Merges the change from `base` to `candidate`, two snapshots of `store`, with the folder `root`. `secrets`
    /// are the variables whose values were removed from `base`.
    pub fn new(
        store: &Objects,
        base: TreeId,
        candidate: TreeId,
        root: &Path,
        secrets: &std::collections::BTreeSet<String>,
    ) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder; check TMPDIR")?;
        let objects = Objects::borrowing(&scratch.path().join("store.git"), &[store.dir.join("objects")])?;

        let mut files = Vec::new();
        let mut moved = Vec::new();
        let mut sides = [const { Vec::new() }; 3];
        let mut wanted = Vec::new();
        for change in store.changes(Some(base), candidate)? {
            let present = read_entry(&objects, root, change.path.as_path())?;
            let Change { path, old, new } = objects.with_secrets(change, present, secrets)?;
            wanted.push(new);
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
        for (file, wanted) in files.iter_mut().zip(wanted) {
            file.new = results.get(&file.path).copied().flatten();
            let has_conflict = merged.conflicts.contains(&file.path);
            objects.refuse_marks(&file.path, file.old, if has_conflict { wanted } else { file.new })?;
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

    /// What a pending change does to a link, in words that follow its path. Other names for the same file are
    /// easily forgotten, and keep their old text.
    pub fn note_on(&self, file: &Change) -> Option<String> {
        let full = self.root.join(file.path.as_path());
        let path = file.path.as_path();
        let becomes_folder =
            || self.pending().any(|other| other.new.is_some() && other.path.as_path().starts_with(path));
        let old = file.old?;
        if old.kind != Kind::Link {
            // The backups of a killed process are hard links too.
            let is_shared = file.new.is_some()
                && full.symlink_metadata().is_ok_and(|stat| stat.nlink() > 1)
                && self.stages().is_ok_and(|left| left.is_empty());
            let parted = is_shared.then_some("had other hard links, which keep the old content");
            return file.change_of_type().or(parted).map(str::to_owned);
        }
        let target = full.read_link().ok()?;
        let target = target.display();
        match file.new.map(|entry| entry.kind) {
            Some(Kind::Link) => Some(format!("was a link to {target} and now leads elsewhere")),
            Some(_) => Some(format!(
                "was a link to {target} and is now a file of its own, so an edit to one no longer reaches the other"
            )),
            None => {
                becomes_folder().then(|| format!("was a link to {target} and is now a folder of its own"))
            }
        }
    }

    /// Writes the pending changes to the folder. After an error, none is made. After a kill, each file is either old
    /// or new, and the next call makes the rest.
    pub fn write(&self) -> Result<()> {
        let unwritable = || format!("cannot write to {}; nothing was changed", self.root.display());
        if self.pending().next().is_none() && self.stages()?.is_empty() {
            return Ok(());
        }
        // With the folder locked, any stage in it was left by a killed process.
        let lock = fs::File::open(&self.root).with_context(unwritable)?;
        let abandoned =
            if lock.lock().is_ok() { self.stages().with_context(unwritable)? } else { Vec::new() };
        abandoned.iter().try_for_each(|stage| remove_all(stage)).with_context(unwritable)?;
        if self.pending().next().is_some() {
            // The files are staged on the folder's own file system, so that each step is a rename.
            self.move_files(
                tempfile::Builder::new().prefix(STAGE).tempdir_in(&self.root).with_context(unwritable)?,
            )?;
        }
        // As git does, drop the folders that a deletion left empty.
        for file in self
            .files
            .iter()
            .filter(|file| file.new.is_none() && (file.old.is_some() || !abandoned.is_empty()))
        {
            let path = file.path.as_path();
            if first_non_folder(&self.root, path).is_none() {
                for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
                    let _ = fs::remove_dir(self.root.join(folder));
                }
            }
        }
        Ok(())
    }

    fn stages(&self) -> io::Result<Vec<PathBuf>> {
        let entries: Vec<fs::DirEntry> = fs::read_dir(&self.root)?.collect::<Result<_, _>>()?;
        let stages = entries.iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGE));
        Ok(stages.map(fs::DirEntry::path).collect())
    }

    /// Writes the new files to `stage`, and lists the moves that bring them to their places.
    fn prepare(&self, stage: &Path) -> Result<Vec<Move>> {
        // If a kill leaves the stage behind, neither git nor a snapshot takes it up.
        fs::write(stage.join(".gitignore"), "*\n")?;
        let mut moves_out = Vec::new();
        let mut moves_in = Vec::new();
        for (number, file) in self.pending().enumerate() {
            let full = self.root.join(file.path.as_path());
            let [old, new] = ["old", "new"].map(|side| stage.join(format!("{side}-{number}")));
            let present = first_non_folder(&self.root, file.path.as_path())
                .map_or_else(|| full.symlink_metadata().ok(), |_| None);
            let replaced = present.as_ref().filter(|stat| file.new.is_some() && !stat.is_dir());
            if replaced.is_some() {
                // A file that is replaced never leaves its place, so its backup is a second name or a copy.
                fs::hard_link(&full, &old).or_else(|_| copy_over(&full, &old))?;
            } else if present.is_some() {
                moves_out.push(Move { from: full.clone(), to: old.clone(), backup: None });
            }
            if let Some(entry) = file.new {
                self.objects.write_file(entry, &new)?;
                if let Some(stat) = replaced.filter(|stat| stat.is_file() && entry.kind != Kind::Link) {
                    fs::set_permissions(&new, fs::Permissions::from_mode(mode_for(entry.kind, stat.mode())))?;
                }
                moves_in.push(Move { from: new, to: full, backup: replaced.map(|_| old) });
            }
        }
        // When a file replaces a folder, the files in the folder must be moved out before the folder itself.
        moves_out.sort_by(|a, b| b.from.cmp(&a.from));
        moves_out.extend(moves_in);
        Ok(moves_out)
    }

    fn move_files(&self, stage: TempDir) -> Result<()> {
        let moves = self.prepare(stage.path()).context("nothing was changed")?;
        let mut done = Vec::new();
        for next in &moves {
            let Err(error) = next.make(&mut done) else { continue };
            let name = if next.from.starts_with(stage.path()) { &next.to } else { &next.from }.display();
            let mut is_restored = true;
            for step in done.iter().rev() {
                if step.undo().is_err() {
                    is_restored = false;
                }
            }
            if is_restored {
                bail!("cannot replace {name}: {error}; nothing was changed");
            }
            // Under its own name, the next call would remove it.
            let stage = stage.keep();
            let saved = self.root.join(format!(".metaharness-saved-{}", uuid::Uuid::new_v4().simple()));
            let place = if fs::rename(&stage, &saved).is_ok() { saved } else { stage };
            bail!("cannot replace {name}: {error}; your earlier files are in {}", place.display());
        }
        Ok(())
    }
}

/// A rename into or out of the user's folder.
struct Move {
    from: PathBuf,
    to: PathBuf,
    /// Where the file that it replaces is kept.
    backup: Option<PathBuf>,
}

/// Something that was done to the user's folder.
enum Step<'a> {
    Created(&'a Path),
    Moved(&'a Move),
}

impl Step<'_> {
    fn undo(&self) -> io::Result<()> {
        match self {
            Self::Created(folder) => fs::remove_dir(folder),
            Self::Moved(Move { to, backup: Some(backup), .. }) => fs::rename(backup, to),
            Self::Moved(Move { from, to, backup: None }) => fs::rename(to, from),
        }
    }
}

impl Move {
    /// Renames the file into a folder that may not exist yet, and notes each step.
    fn make<'a>(&'a self, done: &mut Vec<Step<'a>>) -> io::Result<()> {
        let missing: Vec<&Path> = self.to.ancestors().skip(1).take_while(|folder| !folder.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            done.push(Step::Created(folder));
        }
        fs::rename(&self.from, &self.to)?;
        done.push(Step::Moved(self));
        Ok(())
    }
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

/// Stores the file or link at `path` as it is, secrets included. No link is followed.
fn read_entry(objects: &Objects, root: &Path, path: &Path) -> Result<Option<Entry>> {
    let full = root.join(path);
    if first_non_folder(root, path).is_some() {
        return Ok(None);
    }
    let stat = match full.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        stat => stat.with_context(|| format!("cannot read {}", full.display()))?,
    };
    let Some(kind) = Kind::of(stat.mode()) else { return Ok(None) };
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
        let plan = ApplyPlan::new(&store, base, candidate, &root, &Default::default()).unwrap();
        let before = snapshot("old", &["z"]);
        let error = plan.write().unwrap_err().to_string();
        assert!(error.contains("z/last") && error.ends_with("nothing was changed"), "{error}");
        assert_eq!(snapshot("old", &[]), before);
        assert_eq!(fs::read_dir(root).unwrap().count(), 3);
    }
}
