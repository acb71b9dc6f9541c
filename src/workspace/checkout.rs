//! A checkout is a reusable folder that holds one tree. It moves to another tree by changing only the files that
//! differ.
//!
//! Tools such as `make` compare modification times, so two rules hold after every move. The files that differ from
//! the base are newer than all others, as in a fresh checkout. And a file whose content has changed is newer than
//! all that was built before, in a cache or anywhere else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use git2::ObjectType;

use super::files::{first_non_folder, has_room, is_vacant, make_folders};
use super::generated::{Generated, files_read};
use super::objects::{LARGE, read_small};
use super::pack::object_id;
use super::scan::{Finding, KnownFile, Scan};
use super::state::StateCopy;
use super::times::{Time, clock_of, set_folder_times, set_time, step, wait_for};
use super::tree::{Edit, Entry, Kind};
use super::{Change, LiveView, Objects, Purpose, RelPath, Rules, Stamp, TreeId, remove_all};
use crate::process::secrets;

/// With fewer free bytes than this, a disk counts as full.
const LEAST_ROOM: u64 = 64 << 10;

/// A folder and what we know of its files.
pub struct Checkout {
    home: PathBuf,
    root: PathBuf,
    purpose: Purpose,
    objects: Arc<Objects>,
    rules: Arc<Rules>,
    tree: Option<TreeId>,
    /// The tree that the next ones are edits of. Without one, each tree is its own base.
    pub base: Option<TreeId>,
    known: BTreeMap<RelPath, KnownFile>,
    /// The base that `tree` was checked out over.
    last_base: Option<TreeId>,
    /// Its empty folders, and the folders above them.
    folders: BTreeSet<RelPath>,
    /// The files of a tree that programs have written to, which are likely to be built from others.
    outputs: BTreeSet<RelPath>,
    /// The file system's time when the workspace was last known to hold exactly `tree`.
    clock: Time,
    /// Whether a program may have written here since the last walk.
    used: bool,
    /// Whether `setup_command` has run here.
    pub is_set_up: bool,
    /// Stands for the dependencies that it is for, if it serves tasks that have a set-up of their own.
    pub(super) setup_key: Option<String>,
    pub generated: Option<Generated>,
    pub state: StateCopy,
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
            base: None,
            known,
            last_base: None,
            folders: BTreeSet::new(),
            outputs: BTreeSet::new(),
            clock: (0, 0),
            used: false,
            is_set_up: false,
            setup_key: None,
            generated: None,
            state: StateCopy::default(),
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
        if !self.used && self.tree == Some(tree) && self.last_base == self.base.or(self.tree) {
            return Ok(());
        }
        let began = clock_of(&self.home)?;
        let mut wanted: BTreeMap<RelPath, Option<Entry>> = BTreeMap::new();
        let mut touched = BTreeSet::new();
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {
                    touched.extend(self.update_stamp(path, stamp))
                }
                Finding::Touched(path, ..) | Finding::Missing(path) => {
                    let entry = self.known.get(&path).map(|known| known.entry);
                    touched.extend(entry.map(|_| path.clone()));
                    wanted.insert(path, entry);
                }
                other => self.remove_unstored(other)?,
            }
        }
        self.outputs.extend(touched.iter().cloned());
        wanted.extend(
            self.objects.changes(self.tree, tree)?.into_iter().map(|change| (change.path, change.new)),
        );
        self.settle(tree, wanted.into_iter().collect(), touched, began)
    }

    /// Makes it hold `tree` for a task's own set-up, with no build of another tree beside it.
    pub fn begin_setup(&mut self, tree: TreeId) -> Result<()> {
        self.generated = self.generated.take().map(Generated::without_builds);
        self.clear_caches()?;
        self.used = self.root.exists();
        self.base = None;
        self.checkout(tree)?;
        // New times let `end_setup` tell which files were read.
        let latest = self.set_times(tree, tree, self.known.keys().cloned().collect(), self.clock)?;
        self.clock = wait_for(&self.home, latest)?;
        Ok(())
    }

    /// Keeps from now on what the set-up has added to `tree`.
    pub fn end_setup(&mut self, tree: TreeId) -> Result<()> {
        let read = files_read(&self.root, self.known.keys());
        let earlier = self.generated.iter().flat_map(Generated::paths).map(RelPath::from);
        let caches = self.rules.caches_in(&self.root);
        let mut new: BTreeSet<RelPath> = earlier
            .chain(caches.iter().flat_map(|path| path.strip_prefix(&self.root)).map(RelPath::from))
            .collect();
        for finding in self.scan()? {
            if let Finding::Touched(path, ..) | Finding::Ignored(path) | Finding::NewFolder(path) = finding {
                new.extend(Some(path).filter(|path| {
                    !self.known.contains_key(path) && !self.rules.is_excluded(path.as_path())
                }));
            }
        }
        let made = clock_of(&self.home)?;
        wait_for(&self.home, step(made))?;
        self.generated = Some(Generated::new(&self.root, tree, new, read, made));
        Ok(())
    }

    /// Removes the cache paths that no set-up has made.
    pub fn clear_caches(&mut self) -> Result<()> {
        for path in self.rules.caches_in(&self.root) {
            let own = path.strip_prefix(&self.root)?;
            let is_generated =
                self.generated.iter().flat_map(Generated::paths).any(|kept| own.starts_with(kept));
            if !is_generated {
                remove_all(&path)?;
                self.used = true;
            }
        }
        Ok(())
    }

    /// Moves a clean checkout of `tree` to `target`. Returns false if that is on another file system.
    pub(super) fn move_to(mut self, tree: TreeId, target: &Path) -> Result<bool> {
        self.checkout(tree)?;
        Ok(fs::rename(&self.root, target).is_ok())
    }

    /// Stores the workspace as it is, and deletes the ignored and excluded files from it.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let began = clock_of(&self.home)?;
        let mut edits = Vec::new();
        let mut touched = BTreeSet::new();
        let mut unstored = Vec::new();
        let mut warnings = Vec::new();
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {
                    touched.extend(self.update_stamp(path, stamp))
                }
                Finding::Touched(path, ..) if self.has_new_secret_name(&path) => {
                    warnings.push(format!(
                        "{} has a secret from the environment in its name, and was left out of the snapshot",
                        secrets().redact_text(&path.to_string())
                    ));
                    edits.push((path, None));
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
                    let old = self.known.get(&path).map(|known| known.entry);
                    let change = Change { path, old, new: Some(Entry { kind, id }) };
                    warnings.extend(change.change_of_type().map(|what| format!("{} {what}", change.path)));
                    edits.push((change.path, change.new));
                }
                Finding::Missing(path) => edits.push((path, None)),
                other => {
                    let left_out = match &other {
                        Finding::Special(path) => Some(format!("{path} is a FIFO, socket or device")),
                        Finding::Installed(path) => {
                            Some(format!("{path} is a new environment or build folder"))
                        }
                        _ => None,
                    };
                    warnings.extend(left_out.map(|what| format!("{what}, and was left out of the snapshot")));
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
        self.settle(tree, edits, touched, began)?;
        Ok(Snapshot { tree, warnings })
    }

    /// What it holds now, to compare its files with later.
    pub fn live_view(&self) -> LiveView {
        let known =
            self.known.iter().map(|(path, file)| (path.clone(), KnownFile::new(file.entry, file.stamp)));
        LiveView {
            root: self.root.clone(),
            objects: self.objects.clone(),
            rules: self.rules.clone(),
            tree: self.tree,
            known: known.collect(),
            clock: self.clock,
        }
    }

    /// Whether a proposer has made a file with a secret in its name, which would be stored with the run.
    fn has_new_secret_name(&self, path: &RelPath) -> bool {
        self.purpose == Purpose::Proposer
            && !self.known.contains_key(path)
            && *secrets().redact(path.bytes()) != *path.bytes()
    }

    /// Lists everything that programs have changed since the tree was checked out, ignored files included. If two
    /// calls give equal lists, nothing changed between them.
    pub fn changed_paths(&mut self) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
        let mut changes = Vec::new();
        let mut has_new_times = false;
        for finding in self.scan()? {
            match finding {
                Finding::Touched(path, kind, stamp) if self.is_intact(&path, kind, stamp) => {
                    has_new_times |= self.known[&path].stamp.mtime != stamp.mtime
                }
                Finding::Touched(path, _, stamp) => changes.push((path.as_path().into(), Some(stamp))),
                Finding::Missing(path) | Finding::NewFolder(path) | Finding::Special(path) => {
                    changes.push((path.as_path().into(), None))
                }
                Finding::Ignored(path) | Finding::Installed(path) => {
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
        let removed =
            self.folders.iter().map(RelPath::as_path).filter(|folder| is_vacant(&self.root, folder));
        changes.extend(removed.map(|folder| (folder.into(), None)));
        changes.sort_by(|a, b| a.0.cmp(&b.0));
        self.used = has_new_times || !changes.is_empty();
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
        let is_for_proposer = self.purpose == Purpose::Proposer;
        let scan = Scan {
            root: &self.root,
            known: &self.known,
            rules: &self.rules,
            generated: self.generated.as_ref(),
            clock: self.clock,
            is_for_proposer,
            is_in_use: false,
        };
        let mut findings = scan.run()?;
        findings
            .retain(|finding| !matches!(finding, Finding::NewFolder(path) if self.folders.contains(path)));
        Ok(findings)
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

    /// Notes the stamp of a file whose content is intact. Returns its path if its modification time has changed.
    fn update_stamp(&mut self, path: RelPath, stamp: Stamp) -> Option<RelPath> {
        let old = std::mem::replace(&mut self.known.get_mut(&path)?.stamp, stamp);
        (old.mtime != stamp.mtime).then_some(path)
    }

    fn remove_unstored(&self, finding: Finding) -> Result<()> {
        match finding {
            Finding::Ignored(path) | Finding::Installed(path) | Finding::Special(path) => {
                remove_all(&self.root.join(path.as_path()))?
            }
            Finding::NewFolder(path) => {
                // This fails if a file or a cache is in the folder, which must then stay.
                let _ = fs::remove_dir(self.root.join(path.as_path()));
            }
            Finding::Touched(..) | Finding::Missing(_) => {}
        }
        Ok(())
    }

    /// Writes `edits`, after which the workspace holds exactly `tree`, and sets the modification times. The files in
    /// `renewed` need a new time even if they are not written. `began` is the clock after the last program ended.
    fn settle(
        &mut self,
        tree: TreeId,
        edits: Vec<Edit>,
        mut renewed: BTreeSet<RelPath>,
        began: Time,
    ) -> Result<()> {
        let base = self.base.unwrap_or(tree);
        let is_new_base = self.last_base != Some(base);
        if is_new_base {
            self.take_folders_of(base)?;
        }
        let is_fresh = self.known.is_empty() && fs::read_dir(&self.root)?.next().is_none();
        let mut shrunk = BTreeSet::new();
        for (path, entry) in edits.iter().filter(|_| !is_fresh) {
            if self.known.remove(path).is_some() && entry.is_none() {
                shrunk.extend(path.as_path().parent());
            }
            self.clear(path.as_path(), entry.is_none())?;
        }
        let files: Vec<(RelPath, Entry)> =
            edits.iter().filter_map(|(path, entry)| Some((path.clone(), (*entry)?))).collect();
        self.objects.write_files(&self.root, &files)?;
        make_folders(&self.root, &self.folders)?;
        renewed.extend(files.iter().map(|(path, _)| path.clone()));
        self.known
            .extend(files.into_iter().map(|(path, entry)| (path, KnownFile::new(entry, Stamp::default()))));
        if self.rules.has_caches() && !is_fresh {
            for path in &renewed {
                self.remove_bytecode(path.as_path())?;
            }
            renewed.extend(shrunk.into_iter().flat_map(|folder| self.files_near(folder)));
        }
        let is_dated = is_new_base || self.tree != Some(tree) || !renewed.is_empty();
        let latest = if is_dated { self.set_times(base, tree, renewed, began)? } else { began };
        self.clock = wait_for(&self.home, latest)?;
        self.tree = Some(tree);
        self.last_base = Some(base);
        self.used = false;
        Ok(())
    }

    /// Replaces the empty folders of the last base by those of `base`.
    fn take_folders_of(&mut self, base: TreeId) -> Result<()> {
        for folder in self.folders.iter().rev().map(RelPath::as_path) {
            if first_non_folder(&self.root, folder).is_none() {
                // This fails if the folder is not empty, and it must then stay.
                let _ = fs::remove_dir(self.root.join(folder));
            }
        }
        let empty = self.objects.empty_folders(base)?;
        let folders = empty.iter().flat_map(|folder| folder.as_path().ancestors());
        self.folders = folders.filter(|folder| !folder.as_os_str().is_empty()).map(RelPath::from).collect();
        Ok(())
    }

    /// Dates the `renewed` files after `time`, and the files that differ from `base` after those. Returns the latest
    /// time.
    fn set_times(
        &mut self,
        base: TreeId,
        tree: TreeId,
        mut renewed: BTreeSet<RelPath>,
        mut time: Time,
    ) -> Result<Time> {
        let edited: BTreeSet<RelPath> =
            self.objects.changes(Some(base), tree)?.into_iter().map(|change| change.path).collect();
        // In a fresh checkout, no source of the base is newer than what is built from it.
        if !renewed.is_subset(&edited) {
            renewed.extend(self.outputs.iter().cloned());
        }
        // The newest file or folder would show a solver where a fault has been put.
        if matches!(self.purpose, Purpose::Solver(_)) && self.setup_key.is_some() {
            renewed.extend(self.known.keys().cloned());
            set_folder_times(&self.root, self.known.keys(), time)?;
        }
        for mut paths in [Vec::from_iter(renewed.difference(&edited)), Vec::from_iter(&edited)] {
            paths.retain(|path| self.known.contains_key(path));
            if !paths.is_empty() {
                time = step(time);
            }
            for (path, stamp) in paths.iter().zip(set_time(&self.root, &paths, time)?) {
                if let Some(known) = self.known.get_mut(path) {
                    known.stamp = stamp;
                }
            }
        }
        Ok(time)
    }

    /// The files in `folder`, or else in the nearest folder above it that has some. A build over a wildcard does not
    /// notice that a source is gone, unless another one is new.
    fn files_near(&self, folder: &Path) -> Vec<RelPath> {
        let files_in = |folder: &Path| -> Vec<RelPath> {
            let start = RelPath::from(folder).join(b"");
            let paths = self.known.range(&start..).map(|(path, _)| path);
            let below = paths.take_while(|path| path.bytes().starts_with(start.bytes()));
            below.filter(|path| path.as_path().parent() == Some(folder)).cloned().collect()
        };
        folder.ancestors().map(files_in).find(|files| !files.is_empty()).unwrap_or_default()
    }

    /// Removes what Python has cached of a source file. It compares whole seconds, and would miss a quick change.
    fn remove_bytecode(&self, source: &Path) -> Result<()> {
        let name = source.file_name().and_then(|name| name.to_str()?.strip_suffix(".py"));
        let Some(start) = name.map(|name| format!("{name}.")) else { return Ok(()) };
        let cache = self.root.join(source).with_file_name("__pycache__");
        if cache.symlink_metadata().is_ok_and(|stat| stat.is_dir()) {
            for entry in fs::read_dir(&cache)? {
                let entry = entry?;
                let path = source.with_file_name("__pycache__").join(entry.file_name());
                if entry.file_name().to_string_lossy().starts_with(&start)
                    && !self.known.contains_key(&path.as_path().into())
                {
                    remove_all(&entry.path())?;
                }
            }
        }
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
}
