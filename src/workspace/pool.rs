//! The pool of work slots of one process, outside the user's repository and the run folder.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::{Checkout, Objects, Purpose, Rules, TreeId, remove_all};

/// A folder of slots, removed when dropped. The next run removes one that a kill left behind.
pub struct CheckoutPool {
    dir: PathBuf,
    idle: Mutex<Vec<(Purpose, Checkout)>>,
    made: AtomicUsize,
    _lock: File,
}

/// A slot on loan.
pub struct Lease<'a> {
    yard: &'a CheckoutPool,
    role: Purpose,
    slot: Option<Checkout>,
}

impl CheckoutPool {
    /// The folder of all this user's yards: under `METAHARNESS_WORK_DIR`, or else the temp folder.
    pub fn root() -> PathBuf {
        let base = std::env::var_os("METAHARNESS_WORK_DIR").filter(|dir| !dir.is_empty());
        let base = base.map_or_else(std::env::temp_dir, PathBuf::from);
        let base = base.canonicalize().or_else(|_| std::path::absolute(&base)).unwrap_or(base);
        base.join(format!("metaharness-{}", rustix::process::geteuid().as_raw()))
    }

    /// Makes a yard, and removes those whose process has died.
    pub fn open() -> Result<Self> {
        let root = Self::root();
        let fix = "set METAHARNESS_WORK_DIR to a folder of your own";
        let failed = || format!("cannot make work slots in {}; {fix}", root.display());
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&root).with_context(failed)?;
        let stat = fs::symlink_metadata(&root).with_context(failed)?;
        if !stat.is_dir() || stat.uid() != rustix::process::geteuid().as_raw() {
            bail!("{} belongs to someone else; {fix}", root.display());
        }
        // Held until ours is locked, so that nobody takes it for abandoned.
        let door = File::open(&root).and_then(|door| door.lock().map(|()| door)).with_context(failed)?;
        let locked = |dir: &Path| File::open(dir).ok().filter(|file| file.try_lock().is_ok());
        let others = fs::read_dir(&root).with_context(failed)?.flatten().map(|entry| entry.path());
        let abandoned: Vec<(File, PathBuf)> = others.filter_map(|dir| Some((locked(&dir)?, dir))).collect();
        let dir = root.join(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        fs::create_dir(&dir).with_context(failed)?;
        let lock = locked(&dir).with_context(failed)?;
        drop(door);
        abandoned.iter().for_each(|(_, dir)| remove_yard(dir));
        Ok(Self { dir, idle: Mutex::default(), made: AtomicUsize::new(0), _lock: lock })
    }

    /// A new, empty folder in the yard.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join(format!("{name}-{}", self.made.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Turns a trial slot that is no longer needed into the folder `target`, holding `tree`. On a large
    /// tree that spares one checkout and one deletion. Returns false if it could not.
    pub fn give_away(&self, tree: TreeId, target: &Path) -> Result<bool> {
        self.take_idle(Purpose::Trial).map_or(Ok(false), |slot| slot.give_away(tree, target))
    }

    fn take_idle(&self, role: Purpose) -> Option<Checkout> {
        let mut idle = self.idle.lock().ok()?;
        let at = idle.iter().rposition(|(other, _)| *other == role)?;
        Some(idle.remove(at).1)
    }

    /// An idle slot, or a new one. It holds whatever it held last.
    pub fn lease(&self, role: Purpose, objects: &Arc<Objects>, rules: &Arc<Rules>) -> Result<Lease<'_>> {
        let slot = match self.take_idle(role) {
            Some(slot) => slot,
            None => Checkout::new(self.folder("slot")?, role, objects.clone(), rules.clone()),
        };
        Ok(Lease { yard: self, role, slot: Some(slot) })
    }
}

/// Deleting mostly waits for the disk, so it pays to use more threads than there are cores.
const REMOVERS: usize = 16;

/// Removes the folders near the top of each workspace in parallel, and then the rest.
fn remove_yard(dir: &Path) {
    for depth in [4, 3] {
        let folders = walkdir::WalkDir::new(dir).min_depth(depth).max_depth(depth).into_iter().flatten();
        let folders: Vec<PathBuf> =
            folders.filter(|entry| entry.file_type().is_dir()).map(|entry| entry.into_path()).collect();
        if folders.len() > 1
            && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(REMOVERS.min(folders.len())).build()
        {
            pool.install(|| folders.par_iter().for_each(|folder| drop(remove_all(folder))));
        }
    }
    if let Err(error) = remove_all(dir) {
        tracing::debug!("{error:#}");
    }
}

impl Drop for CheckoutPool {
    fn drop(&mut self) {
        remove_yard(&self.dir);
    }
}

impl Deref for Lease<'_> {
    type Target = Checkout;

    fn deref(&self) -> &Checkout {
        self.slot.as_ref().expect("a lease holds its slot until it is dropped")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Checkout {
        self.slot.as_mut().expect("a lease holds its slot until it is dropped")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let (Some(slot), Ok(mut idle)) = (self.slot.take(), self.yard.idle.lock()) {
            idle.push((self.role, slot));
        }
    }
}
