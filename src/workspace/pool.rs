//! The pool of one process's checkouts. It lies outside the user's repository and the run folder.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::{Checkout, Objects, Purpose, Rules, TreeId, remove_all};

/// The checkouts that are not in use.
type Idle = Arc<Mutex<Vec<(Purpose, Checkout)>>>;

/// A folder of checkouts, which is removed when this is dropped. If the process is killed, the next run removes it.
pub struct CheckoutPool {
    dir: PathBuf,
    idle: Idle,
    made: AtomicUsize,
    _lock: File,
}

/// A checkout that is in use. It returns to its pool when this is dropped.
pub struct PooledCheckout {
    idle: Idle,
    purpose: Purpose,
    checkout: Option<Checkout>,
}

impl CheckoutPool {
    /// The folder that holds all of this user's pools. It is under `METAHARNESS_WORK_DIR`, or else under the temp
    /// folder.
    pub fn root() -> PathBuf {
        let base = std::env::var_os("METAHARNESS_WORK_DIR").filter(|dir| !dir.is_empty());
        let base = base.map_or_else(std::env::temp_dir, PathBuf::from);
        let base = base.canonicalize().or_else(|_| std::path::absolute(&base)).unwrap_or(base);
        base.join(format!("metaharness-{}", rustix::process::geteuid().as_raw()))
    }

    /// The folder in which `check` leaves its trials for a later run. Like all of the root, the sandbox hides it.
    pub fn kept_checks() -> PathBuf {
        Self::root().join("checks")
    }

    /// Makes a pool, and removes the pools whose process has died.
    pub fn open() -> Result<Self> {
        let root = Self::root();
        let fix = "set METAHARNESS_WORK_DIR to a folder of your own";
        let failed = || format!("cannot make checkouts in {}; {fix}", root.display());
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&root).with_context(failed)?;
        let stat = fs::symlink_metadata(&root).with_context(failed)?;
        if !stat.is_dir() || stat.uid() != rustix::process::geteuid().as_raw() {
            bail!("{} belongs to someone else; {fix}", root.display());
        }
        // The root stays locked until our new folder is, so that no other process takes that folder for an abandoned
        // one.
        let root_lock = File::open(&root).with_context(failed)?;
        root_lock.lock().with_context(failed)?;
        let locked = |dir: &Path| File::open(dir).ok().filter(|file| file.try_lock().is_ok());
        let others = fs::read_dir(&root).with_context(failed)?.flatten().map(|entry| entry.path());
        let others = others.filter(|dir| *dir != Self::kept_checks());
        let abandoned: Vec<(File, PathBuf)> = others.filter_map(|dir| Some((locked(&dir)?, dir))).collect();
        let dir = root.join(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        fs::create_dir(&dir).with_context(failed)?;
        let lock = locked(&dir).with_context(failed)?;
        drop(root_lock);
        for (_, dir) in &abandoned {
            remove_pool(dir);
        }
        Ok(Self { dir, idle: Idle::default(), made: AtomicUsize::new(0), _lock: lock })
    }

    /// What tells it from the other pools under [`Self::root`].
    pub fn name(&self) -> String {
        self.dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether the process that had the pool with this name has ended.
    pub fn is_abandoned(name: &str) -> bool {
        match File::open(Self::root().join(name)) {
            Ok(folder) => folder.try_lock_shared().is_ok(),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }

    /// A new, empty folder in the pool.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join(format!("{name}-{}", self.made.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Moves a trial checkout that is no longer needed to the folder `target`, holding `tree`. For a large tree, that
    /// saves writing one copy and deleting another. Returns false if it could not.
    pub fn move_checkout_to(&self, tree: TreeId, target: &Path) -> Result<bool> {
        self.take_idle(Purpose::Trial).map_or(Ok(false), |checkout| checkout.move_to(tree, target))
    }

    fn take_idle(&self, purpose: Purpose) -> Option<Checkout> {
        let mut idle = self.idle.lock().ok()?;
        let at =
            idle.iter().rposition(|(other, checkout)| *other == purpose && checkout.setup_key.is_none())?;
        Some(idle.remove(at).1)
    }

    /// Takes an idle checkout, or makes a new one. An idle one still holds the files of its last use.
    pub fn acquire(
        &self,
        purpose: Purpose,
        objects: &Arc<Objects>,
        rules: &Arc<Rules>,
    ) -> Result<PooledCheckout> {
        let checkout = match self.take_idle(purpose) {
            Some(checkout) => checkout,
            None => Checkout::new(self.folder("checkout")?, purpose, objects.clone(), rules.clone()),
        };
        Ok(PooledCheckout { idle: self.idle.clone(), purpose, checkout: Some(checkout) })
    }

    /// The same for the dependencies that `key` stands for. If more than `most_kept` checkouts are idle with other
    /// dependencies, the one that has waited longest gives them up.
    pub fn acquire_for(
        &self,
        (key, most_kept): (&str, usize),
        purpose: Purpose,
        objects: &Arc<Objects>,
        rules: &Arc<Rules>,
    ) -> Result<PooledCheckout> {
        let taken = self.idle.lock().ok().and_then(|mut idle| {
            let keyed: Vec<usize> = (0..idle.len())
                .filter(|&at| idle[at].0 == purpose && idle[at].1.setup_key.is_some())
                .collect();
            let same = keyed.iter().rfind(|&&at| idle[at].1.setup_key.as_deref() == Some(key));
            let at = *same.or(keyed.first().filter(|_| keyed.len() > most_kept))?;
            Some(idle.remove(at).1)
        });
        let mut checkout = match taken {
            Some(checkout) => checkout,
            None => Checkout::new(self.folder("checkout")?, purpose, objects.clone(), rules.clone()),
        };
        if checkout.setup_key.replace(key.to_owned()).as_deref() != Some(key) {
            checkout.generated = None;
        }
        Ok(PooledCheckout { idle: self.idle.clone(), purpose, checkout: Some(checkout) })
    }
}

/// Deleting mostly waits for the disk, so it pays to use more threads than there are cores.
const REMOVAL_THREADS: usize = 16;

/// Removes the folders near the top of each workspace in parallel, and then the rest.
fn remove_pool(dir: &Path) {
    for depth in [4, 3] {
        let folders = walkdir::WalkDir::new(dir).min_depth(depth).max_depth(depth).into_iter().flatten();
        let folders: Vec<PathBuf> =
            folders.filter(|entry| entry.file_type().is_dir()).map(|entry| entry.into_path()).collect();
        if folders.len() > 1
            && let Ok(threads) =
                rayon::ThreadPoolBuilder::new().num_threads(REMOVAL_THREADS.min(folders.len())).build()
        {
            let remove = |folder: &PathBuf| {
                // What is left is removed below, where an error is logged.
                let _ = remove_all(folder);
            };
            threads.install(|| folders.par_iter().for_each(remove));
        }
    }
    if let Err(error) = remove_all(dir) {
        tracing::debug!("{error:#}");
    }
}

impl Drop for CheckoutPool {
    fn drop(&mut self) {
        remove_pool(&self.dir);
    }
}

impl Deref for PooledCheckout {
    type Target = Checkout;

    fn deref(&self) -> &Checkout {
        self.checkout.as_ref().expect("the checkout is there until this is dropped")
    }
}

impl DerefMut for PooledCheckout {
    fn deref_mut(&mut self) -> &mut Checkout {
        self.checkout.as_mut().expect("the checkout is there until this is dropped")
    }
}

impl Drop for PooledCheckout {
    fn drop(&mut self) {
        if let Some(checkout) = self.checkout.take()
            && let Ok(mut idle) = self.idle.lock()
        {
            idle.push((self.purpose, checkout));
        }
    }
}
