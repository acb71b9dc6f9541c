//! Finds the baseline's files and makes the first snapshot. The user's folder is only read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use flate2::Compression;
use git2::{ObjectType, Repository};
use rayon::prelude::*;

use super::objects::{LARGE, discover, read_small};
use super::pack::Pack;
use super::tree::{Entry, Kind};
use super::{IgnoreFile, Objects, RelPath, Rules, Stamp, TreeId};
use crate::config::{Pattern, Project, SCHEMA_FILE};
use crate::input::invalid;
use crate::process::{check_interrupt, secrets};

/// Above this many bytes, compressing would take longer than all the rest of the snapshot.
const COMPRESS_UP_TO: u64 = 32 << 20;

/// The baseline as it is on disk.
pub struct Baseline {
    root: PathBuf,
    pub(super) files: Vec<(RelPath, Kind, u64)>,
    /// The sources of the files that do not come from `root`.
    pub(super) laid: BTreeMap<RelPath, PathBuf>,
    pub rules: Rules,
    /// FIFOs, sockets and devices, which cannot be stored.
    pub special: Vec<RelPath>,
}

/// The git repository whose working tree holds `folder`.
pub fn enclosing_repository(folder: &Path) -> Option<Repository> {
    discover(folder).filter(|git| git.workdir().is_some_and(|root| folder.starts_with(root)))
}

impl Rules {
    /// A project's rules. `private` are its files that no snapshot may hold, and `files` the baseline's ignore files.
    pub fn of(
        project: &Project,
        private: impl IntoIterator<Item = PathBuf>,
        files: &[IgnoreFile],
    ) -> Result<Self> {
        let own = [
            project.runs_dir.clone(),
            project.config_file.clone(),
            project.dir.join(SCHEMA_FILE),
            super::CheckoutPool::root(),
        ];
        let private = private.into_iter().chain(own).chain(project.hidden_paths());
        let inside = |path: PathBuf| {
            Some(Pattern::literal(&path.strip_prefix(&project.baseline_dir).ok()?.to_string_lossy()))
        };
        let private = private.filter_map(inside).filter(|pattern| !pattern.text().is_empty());
        let excluded = Pattern::list(&project.config.exclude_paths).into_iter().chain(private).collect();
        Self::new(excluded, Pattern::list(&project.config.cache_paths), files)
    }
}

fn cannot_read(path: &Path, error: std::io::Error) -> anyhow::Error {
    invalid!("{}: cannot be read: {error}; allow it, or add it to `exclude_paths`", path.display())
}

fn read_ignore_file(file: &Path, folder: &Path, prefix: &Path) -> Option<IgnoreFile> {
    let text =
        file.symlink_metadata().ok().filter(|stat| stat.is_file()).and_then(|_| std::fs::read(file).ok())?;
    let [folder, prefix] = [folder, prefix].map(|path| path.to_string_lossy().into_owned());
    Some(IgnoreFile { folder, prefix, text: String::from_utf8_lossy(&text).into_owned() })
}

/// The ignore files above `root` in its repository, and the files below it that git tracks.
fn repository_facts(root: &Path) -> Option<(Vec<IgnoreFile>, BTreeSet<PathBuf>)> {
    let git = enclosing_repository(root)?;
    let top = git.workdir()?;
    let prefix = root.strip_prefix(top).ok()?;
    let tracked = |entry: git2::IndexEntry| {
        Some(RelPath::new(&entry.path).as_path().strip_prefix(prefix).ok()?.to_owned())
    };
    let tracked: BTreeSet<PathBuf> =
        git.index().map(|index| index.iter().filter_map(tracked).collect()).unwrap_or_default();
    // If a repository ignores the whole baseline, as one in a home folder may do with `*`, its ignore files do not
    // apply.
    if !prefix.as_os_str().is_empty() && git.is_path_ignored(prefix).unwrap_or(false) {
        return Some((Vec::new(), tracked));
    }
    let mut above: Vec<_> = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
    above.reverse();
    let sources = above.into_iter().map(|folder| (folder.join(".gitignore"), folder));
    let sources = [(git.commondir().join("info/exclude"), top)].into_iter().chain(sources);
    let read = |(file, folder): (PathBuf, &Path)| {
        read_ignore_file(&file, Path::new(""), root.strip_prefix(folder).ok()?)
    };
    Some((sources.filter_map(read).collect(), tracked))
}

impl Baseline {
    /// Lists the files under `root` that git does not ignore and `rules` does not exclude.
    pub fn scan(root: &Path, mut rules: Rules) -> Result<Self> {
        let (above, tracked) = repository_facts(root).unwrap_or_default();
        for file in above {
            rules.add(file)?;
        }
        let mut baseline = Self {
            root: root.to_owned(),
            files: Vec::new(),
            laid: BTreeMap::new(),
            rules,
            special: Vec::new(),
        };
        baseline.scan_folder(Path::new(""), &tracked, false)?;
        baseline.files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(baseline)
    }

    fn scan_folder(
        &mut self,
        folder: &Path,
        tracked: &BTreeSet<PathBuf>,
        inside_ignored: bool,
    ) -> Result<()> {
        let full = self.root.join(folder);
        if let Some(file) = read_ignore_file(&full.join(".gitignore"), folder, Path::new("")) {
            self.rules.add(file)?;
        }
        let unreadable = |error| cannot_read(&full, error);
        for entry in std::fs::read_dir(&full).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = folder.join(entry.file_name());
            let stat = entry.metadata().map_err(unreadable)?;
            let ignored = inside_ignored || self.rules.is_ignored(&path, stat.is_dir());
            let is_tracked =
                || tracked.range(path.clone()..).next().is_some_and(|next| next.starts_with(&path));
            if self.rules.is_excluded(&path) || (ignored && !is_tracked()) {
                continue;
            }
            match Kind::of(Stamp::from(&stat).mode) {
                Some(kind) => self.files.push((path.as_path().into(), kind, stat.len())),
                None if stat.is_dir() => self.scan_folder(&path, tracked, ignored)?,
                None => self.special.push(path.as_path().into()),
            }
        }
        Ok(())
    }

    /// The files, by path.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, ..)| path.as_path())
    }

    /// Where a file is on disk.
    pub(super) fn source(&self, path: &RelPath) -> PathBuf {
        self.laid.get(path).cloned().unwrap_or_else(|| self.root.join(path.as_path()))
    }

    /// Stores the files. Also returns those from which a secret was removed.
    pub fn snapshot(&self, objects: &Objects) -> Result<(TreeId, Vec<RelPath>)> {
        let packed: u64 = self.files.iter().map(|file| file.2).filter(|&size| size <= LARGE).sum();
        let pack = Pack::start(
            &objects.dir,
            if packed > COMPRESS_UP_TO { Compression::none() } else { Compression::fast() },
        )?;
        let redacted = Mutex::new(Vec::new());
        let store = |(path, kind, size): &(RelPath, Kind, u64)| {
            check_interrupt()?;
            let full = self.source(path);
            let (id, held_secret) = if *size > LARGE {
                objects.put_file(&full, *kind, *size)?
            } else {
                let bytes = read_small(&full, *kind).map_err(|error| cannot_read(&full, error))?;
                let clean = secrets().redact(&bytes);
                (pack.add(ObjectType::Blob, &clean)?, *clean != *bytes)
            };
            if held_secret && let Ok(mut redacted) = redacted.lock() {
                redacted.push(path.clone());
            }
            Ok((path.clone(), Some(Entry { kind: *kind, id })))
        };
        let edits = self.files.par_iter().map(store).collect::<Result<_>>()?;
        let tree = objects.build_tree(None, edits, &|bytes| pack.add(ObjectType::Tree, bytes))?;
        pack.finish().with_context(|| format!("cannot write to {}", objects.dir.display()))?;
        Ok((tree, redacted.into_inner().unwrap_or_default()))
    }
}
