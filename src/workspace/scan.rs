//! Finds, from file metadata alone, what in a checkout may have changed since it was last seen.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::files::unlock;
use super::generated::Generated;
use super::tree::{Entry, Kind};
use super::{RelPath, Rules, STATE_DIR, Stamp};

/// A file of the checkout's tree, as it was last seen.
pub(super) struct KnownFile {
    pub entry: Entry,
    pub stamp: Stamp,
    seen: AtomicBool,
}

impl KnownFile {
    pub fn new(entry: Entry, stamp: Stamp) -> Self {
        Self { entry, stamp, seen: AtomicBool::new(false) }
    }
}

/// One thing that the walk found.
pub(super) enum Finding {
    /// A file or link that is new, or may have changed.
    Touched(RelPath, Kind, Stamp),
    Missing(RelPath),
    /// A path that is ignored or excluded. It stands for everything below it too.
    Ignored(RelPath),
    /// A new folder of installed packages or build output.
    Installed(RelPath),
    /// A FIFO, socket or device.
    Special(RelPath),
    /// A folder that holds no known file. It is listed after its content.
    NewFolder(RelPath),
}

/// A folder to walk through, and what it is compared with.
pub(super) struct Scan<'a> {
    pub root: &'a Path,
    pub known: &'a BTreeMap<RelPath, KnownFile>,
    pub rules: &'a Rules,
    pub generated: Option<&'a Generated>,
    /// The file system's clock at the end of the last walk or checkout.
    pub clock: (i64, i64),
    /// Whether a proposer works here. Its state folder stays, and an environment that it installs is litter.
    pub is_for_proposer: bool,
    /// Whether a program is still at work here, so that no mode may be changed.
    pub is_in_use: bool,
}

/// Whether a package manager or a build tool made this folder.
fn is_installed(folder: &Path) -> bool {
    const NAMES: [&str; 6] = ["node_modules", "bower_components", "__pypackages__", ".tox", ".nox", ".eggs"];
    const MARKS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];
    NAMES.iter().any(|name| folder.ends_with(name))
        || folder.extension().is_some_and(|ending| ending == "egg-info")
        || MARKS.iter().any(|mark| folder.join(mark).exists())
}

impl Scan<'_> {
    pub fn run(&self) -> Result<Vec<Finding>> {
        if !self.is_in_use {
            unlock(self.root).with_context(|| format!("cannot open {}", self.root.display()))?;
        }
        let found = self.folder(&RelPath::default(), false);
        let mut missing = Vec::new();
        for (path, known) in self.known {
            // The flag is cleared for the next scan, even if this one failed.
            let was_seen = known.seen.swap(false, Ordering::Relaxed);
            if !was_seen {
                missing.push(Finding::Missing(path.clone()));
            }
        }
        Ok(missing.into_iter().chain(found?).collect())
    }

    fn holds_known(&self, folder: &RelPath) -> bool {
        let start = folder.join(b"");
        self.known.range(&start..).next().is_some_and(|(path, _)| path.bytes().starts_with(start.bytes()))
    }

    fn is_litter(&self, folder: &Path) -> bool {
        self.is_for_proposer
            && is_installed(&self.root.join(folder))
            && !self.rules.leads_to_named(folder)
            && !self.rules.leads_to_cache(folder)
    }

    fn folder(&self, folder: &RelPath, inside_ignored: bool) -> Result<Vec<Finding>> {
        let full = self.root.join(folder.as_path());
        let unreadable = || format!("cannot read {}", full.display());
        let mut found = Vec::new();
        let mut subfolders = Vec::new();
        for entry in fs::read_dir(&full).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            let stat = entry.metadata().with_context(unreadable)?;
            let path = folder.join(entry.file_name().as_bytes());
            let stamp = Stamp::from(&stat);
            if let (Some(kind), Some(known)) = (Kind::of(stamp.mode), self.known.get(&path)) {
                known.seen.store(true, Ordering::Relaxed);
                // An edit in the same clock tick as the last scan could leave the stamp unchanged, so such a recent
                // file is always reported.
                if known.stamp != stamp || stamp.ctime >= self.clock {
                    found.push(Finding::Touched(path, kind, stamp));
                }
                continue;
            }
            let plain = path.as_path();
            if self.rules.is_cached(plain)
                || self.generated.is_some_and(|generated| generated.has(&path))
                || (self.is_for_proposer && stat.is_dir() && plain == Path::new(STATE_DIR))
            {
                continue;
            }
            let ignored = inside_ignored
                || self.rules.is_excluded(plain)
                || self.rules.is_ignored(plain, stat.is_dir());
            let holds_known = stat.is_dir() && self.holds_known(&path);
            let holds_kept = || {
                self.rules.leads_to_cache(plain)
                    || self.generated.is_some_and(|generated| generated.has_any_in(plain))
            };
            if ignored && !holds_known && !(stat.is_dir() && holds_kept()) {
                found.push(Finding::Ignored(path));
            } else if stat.is_dir() && !holds_known && self.is_litter(plain) {
                found.push(Finding::Installed(path));
            } else if stat.is_dir() {
                if stamp.mode & 0o700 != 0o700 && !self.is_in_use {
                    unlock(&entry.path()).with_context(unreadable)?;
                }
                subfolders.push((path, ignored, holds_known));
            } else {
                found.push(
                    Kind::of(stamp.mode)
                        .map_or(Finding::Special(path.clone()), |kind| Finding::Touched(path, kind, stamp)),
                );
            }
        }
        let descend = |(path, ignored, holds_known): (RelPath, bool, bool)| {
            let mut found = self.folder(&path, ignored)?;
            if !holds_known {
                found.push(Finding::NewFolder(path));
            }
            Ok(found)
        };
        let below: Vec<Vec<Finding>> = subfolders.into_par_iter().map(descend).collect::<Result<_>>()?;
        found.extend(below.into_iter().flatten());
        Ok(found)
    }
}
