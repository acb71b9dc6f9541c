//! A checkout is a reusable folder that holds one tree. It moves to another tree by changing only the files that
//! differ.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use git2::ObjectType;

use super::files::has_room;
use super::objects::{LARGE, read_small};
use super::pack::object_id;
use super::scan::{Finding, KnownFile, Scan};
use super::tree::{Edit, Entry, Kind};
use super::{Objects, RelPath, Rules, Stamp, TreeId, remove_all};

/// With fewer free bytes than this, a disk counts as full.
const LEAST_ROOM: u64 = 64 << 10;

/// What a checkout is used for. Proposers and trials never share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Proposer,
    Trial,
    /// The solver of `agent` tasks on the repository with this number.
    Solver(usize),
    /// The checks of the `agent` tasks on the repository with this number.
    Check(usize),
}

/// A folder and what we know of its files.
pub struct Checkout {
    home: PathBuf,
    root: PathBuf,
    purpose: Purpose,
    objects: Arc<Objects>,
    rules: Arc<Rules>,
    tree: Option<TreeId>,
    known: BTreeMap<RelPath, KnownFile>,
    /// The file system's time when the workspace was last known to hold exactly `tree`.
    clock: (i64, i64),
    /// Whether a program may have written here since the last walk.
    used: bool,
    /// Whether `setup_command` has run here.
    pub is_set_up: bool,
}

/// The stored content of a checkout.
pub struct Snapshot {
    pub tree: TreeId,
    /// A message for each file that could not be stored as it was.
    pub warnings: Vec<String>,
}

impl Checkout {
    pub(super) fn new(home: PathBuf, purpose: Purpose, objects: Arc<Objects>, rules: Arc<Rules>) -> Self {
        let root = home.join("workspace");
        let known = BTreeMap::new();
        Self {
            home,
            root,
            purpose,
            objects,
            rules,
            tree: None,
            known,
            clock: (0, 0),
            used: false,
            is_set_up: false,
        }
    }

    /// The checkout's own folder, which holds the workspace and scratch space.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The workspace, for reading.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The workspace, for a program that may write to it.
    pub fn path_to_use(&mut self) -> PathBuf {
        self.used = true;
        self.root.clone()
    }

    /// Fails if the checkout's disk is full. A program that failed on a full disk has shown nothing about a
    /// candidate.
    pub fn ensure_room(&self) -> Result<()> {
        if !has_room(&self.home, LEAST_ROOM) {
            bail!(
                "the disk of {} is full; free some space, or point METAHARNESS_WORK_DIR at a larger one",
                self.home.display()
            );
        }
        Ok(())
    }

    /// An empty folder beside the workspace.
    pub fn scratch(&self) -> Result<PathBuf> {
        let folder = self.home.join("scratch");
        remove_all(&folder)?;
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Makes the workspace hold exactly `tree`. Only the cache paths are kept beside it.
    pub fn checkout(&mut self, tree: TreeId) -> Result<()> {
        if !self.used && self.tree == Some(tree) {
            return Ok(());
        }
        let mut wanted: BTreeMap<RelPath, Option<Entry>> = BTreeMap::new();
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {
                    self.update_stamp(&path, stamp)
                }
                Finding::Touched(path, ..) | Finding::Missing(path) => {
                    wanted.insert(path.clone(), self.known.get(&path).map(|known| known.entry));
                }
                other => self.remove_unstored(other)?,
            }
        }
        wanted.extend(
            self.objects.changes(self.tree, tree)?.into_iter().map(|change| (change.path, change.new)),
        );
        self.write(wanted.into_iter().collect())?;
        self.mark_clean(tree)
    }

    /// Moves a clean checkout of `tree` to `target`. Returns false if that is on another file system.
    pub(super) fn move_to(mut self, tree: TreeId, target: &Path) -> Result<bool> {
        self.checkout(tree)?;
        Ok(fs::rename(&self.root, target).is_ok())
    }

    /// Stores the workspace as it is, and deletes the ignored and excluded files from it.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut edits = Vec::new();
        let mut unstored = Vec::new();
        let mut warnings = Vec::new();
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {
                    self.update_stamp(&path, stamp)
                }
                Finding::Touched(path, kind, stamp) => {
                    let full = self.root.join(path.as_path());
                    if kind != Kind::Link && stamp.mode & 0o400 == 0 {
                        fs::set_permissions(&full, fs::Permissions::from_mode(stamp.mode | 0o400))?;
                    }
                    let (id, held_secret) = self.objects.put_file(&full, kind, stamp.size)?;
                    if held_secret {
                        warnings.push(format!("a secret from the environment was removed from {path}"));
                    }
                    edits.push((path, Some(Entry { kind, id })));
                }
                Finding::Missing(path) => edits.push((path, None)),
                other => {
                    if let Finding::Special(path) = &other {
                        warnings.push(format!(
                            "{path} is a FIFO, socket or device, and was left out of the snapshot"
                        ));
                    }
                    unstored.push(other);
                }
            }
        }
        for finding in unstored {
            self.remove_unstored(finding)?;
        }
        let tree = self.objects.edit_tree(self.tree, edits.clone())?;
        // The edited files are written again from the store, so that no unusual mode, hard link or secret stays in
        // the checkout.
        self.write(edits)?;
        self.mark_clean(tree)?;
        Ok(Snapshot { tree, warnings })
    }

    /// Lists everything that programs have changed since the tree was checked out, ignored files included. If two
    /// calls give equal lists, nothing changed between them.
    pub fn changed_paths(&mut self) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
        let mut changes = Vec::new();
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {}
                Finding::Touched(path, _, stamp) => changes.push((path.as_path().into(), Some(stamp))),
                Finding::Missing(path) | Finding::NewFolder(path) | Finding::Special(path) => {
                    changes.push((path.as_path().into(), None))
                }
                Finding::Ignored(path) => {
                    let below = walkdir::WalkDir::new(self.root.join(path.as_path()))
                        .follow_root_links(false)
                        .into_iter()
                        .flatten();
                    for entry in below {
                        let stamp = fs::symlink_metadata(entry.path()).ok().as_ref().map(Stamp::from);
                        changes.push((entry.into_path(), stamp));
                    }
                }
            }
        }
        changes.sort_by(|a, b| a.0.cmp(&b.0));
        self.used = !changes.is_empty();
        Ok(changes)
    }

    fn scan(&mut self) -> Result<Vec<Finding>> {
        // A program may have removed the workspace, or put a link in its place.
        if !fs::symlink_metadata(&self.root).is_ok_and(|stat| stat.is_dir()) {
            remove_all(&self.root)?;
            fs::create_dir_all(&self.root)
                .with_context(|| format!("cannot create {}", self.root.display()))?;
            self.used = true;
        }
        if self.used { self.walk() } else { Ok(Vec::new()) }
    }

    fn walk(&self) -> Result<Vec<Finding>> {
        let keep_state_dir = self.purpose == Purpose::Proposer;
        Scan { root: &self.root, known: &self.known, rules: &self.rules, clock: self.clock, keep_state_dir }
            .run()
    }

    fn is_intact(&self, path: &RelPath, kind: Kind, stamp: Stamp) -> bool {
        let Some(known) = self.known.get(path) else { return false };
        let full = self.root.join(path.as_path());
        let id = || match stamp.size > LARGE {
            true => git2::Oid::hash_file(ObjectType::Blob, &full).ok(),
            false => object_id(ObjectType::Blob, &read_small(&full, kind).ok()?).ok(),
        };
        known.stamp.mode == stamp.mode && known.stamp.size == stamp.size && id() == Some(known.entry.id)
    }

    fn update_stamp(&mut self, path: &RelPath, stamp: Stamp) {
        if let Some(known) = self.known.get_mut(path) {
            known.stamp = stamp;
        }
    }

    fn remove_unstored(&self, finding: Finding) -> Result<()> {
        match finding {
            Finding::Ignored(path) | Finding::Special(path) => remove_all(&self.root.join(path.as_path()))?,
            Finding::NewFolder(path) => {
                // This fails if a file or a cache is in the folder, which must then stay.
                let _ = fs::remove_dir(self.root.join(path.as_path()));
            }
            Finding::Touched(..) | Finding::Missing(_) => {}
        }
        Ok(())
    }

    fn write(&mut self, edits: Vec<Edit>) -> Result<()> {
        let is_fresh = self.known.is_empty() && fs::read_dir(&self.root)?.next().is_none();
        if !is_fresh {
            for (path, entry) in &edits {
                self.known.remove(path);
                self.clear(path.as_path(), entry.is_none())?;
            }
        }
        let files: Vec<(RelPath, Entry)> =
            edits.into_iter().filter_map(|(path, entry)| Some((path, entry?))).collect();
        let stamps = self.objects.write_files(&self.root, &files)?;
        self.known.extend(
            files.into_iter().zip(stamps).map(|((path, entry), stamp)| (path, KnownFile::new(entry, stamp))),
        );
        Ok(())
    }

    /// Removes what is at `path`, and never follows a link above it. With `prune`, the folders that this leaves empty
    /// are removed too.
    fn clear(&self, path: &Path, prune: bool) -> Result<()> {
        let mut full = self.root.clone();
        for name in path.parent().into_iter().flatten() {
            full.push(name);
            if !fs::symlink_metadata(&full).is_ok_and(|stat| stat.is_dir()) {
                return Ok(());
            }
        }
        remove_all(&self.root.join(path))?;
        while prune && full != self.root && fs::remove_dir(&full).is_ok() {
            full.pop();
        }
        Ok(())
    }

    /// Records that the workspace now holds exactly `tree`.
    fn mark_clean(&mut self, tree: TreeId) -> Result<()> {
        // The time is read from the file system, whose clock may be coarser than ours.
        let clock = tempfile::tempfile_in(&self.home).and_then(|file| file.metadata());
        self.clock =
            Stamp::from(&clock.with_context(|| format!("cannot write in {}", self.home.display()))?).ctime;
        self.tree = Some(tree);
        self.used = false;
        Ok(())
    }
}
