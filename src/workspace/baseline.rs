//! Finds the baseline's files and makes the first snapshot. The user's folder is only read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use flate2::Compression;
use git2::ObjectType;
use rayon::prelude::*;

use super::ignores::{Surroundings, read_ignore_file};
use super::objects::{LARGE, read_small};
use super::pack::Pack;
use super::rules::LeftOut;
use super::tree::{Entry, Kind};
use super::{IgnoreFile, Objects, RelPath, Rules, Stamp, TreeId};
use crate::config::{Cell, Mode, Pattern, Project, SCHEMA_FILE, resolve};
use crate::input::{Problem, invalid, some_of};
use crate::process::{check_interrupt, secrets};

/// Above this many bytes, compressing would take longer than all the rest of the snapshot.
const COMPRESS_UP_TO: u64 = 32 << 20;
/// What editors and desktops leave. Nobody needs to hear that it is left out.
const EDITOR_LITTER: [&str; 6] = [".idea", ".vscode", ".swp", ".swo", "~", "Thumbs.db"];
/// Where `init --skill` writes. That skill is for the user's own agent, so no proposer or solver gets it.
const OWN_SKILLS: [&str; 2] = [".agents/skills/metaharness", ".claude/skills/metaharness"];
/// The words that tell it from a skill of the same name that the user wrote.
const OWN_SKILL_MARK: &str = "Written by `metaharness init --skill`";

/// The baseline as it is on disk.
pub struct Baseline {
    pub(super) root: PathBuf,
    pub(super) files: Vec<(RelPath, Kind, u64)>,
    pub(super) empty_folders: Vec<RelPath>,
    /// What the folder has beside those. A folder stands for all that is below it.
    pub(super) left_out: Vec<(RelPath, LeftOut)>,
    /// The cell of an experiment that has changed it.
    pub(super) cell: Option<Cell>,
    /// The sources of the files that do not come from `root`.
    pub(super) laid: BTreeMap<RelPath, PathBuf>,
    pub rules: Rules,
    /// FIFOs, sockets and devices, which cannot be stored.
    pub special: Vec<RelPath>,
    problems: Vec<Problem>,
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
        let config = &project.config;
        let mut rules =
            Self::new(Pattern::list(&config.exclude_paths), Pattern::list(&config.cache_paths), files)?;
        let studied = match &project.mode {
            Mode::Cell(cell) => &cell.remove,
            mode => mode.studied_files(),
        };
        let scope = config.allowed_write_paths.iter().map(|entry| &entry.path);
        rules.named = Pattern::list(scope.chain(&config.required_files).chain(studied));
        let folders = OWN_SKILLS.map(|folder| resolve(&project.baseline_dir.join(folder)));
        // One of the two may be a link to the other.
        let named =
            OWN_SKILLS.iter().zip(&folders).filter(|(folder, _)| rules.leads_to_named(Path::new(folder)));
        let named: Vec<_> = named.map(|(_, resolved)| resolved).collect();
        let has_mark = |folder: &&PathBuf| {
            std::fs::read_to_string(folder.join("SKILL.md")).is_ok_and(|text| text.contains(OWN_SKILL_MARK))
        };
        let private =
            private.chain(folders.iter().filter(has_mark).filter(|folder| !named.contains(folder)).cloned());
        rules.private = private.filter_map(inside).filter(|pattern| !pattern.text().is_empty()).collect();
        Ok(rules)
    }
}

fn cannot_read(path: &Path, error: std::io::Error) -> anyhow::Error {
    invalid!("{}: cannot be read: {error}; allow it, or add it to `exclude_paths`", path.display())
}

impl Baseline {
    /// Lists the files under `root` that the repository does not ignore and `rules` does not exclude.
    pub fn scan(root: &Path, rules: Rules) -> Result<Self> {
        Self::scan_in(Surroundings::of(root, false)?, root, rules)
    }

    pub(super) fn scan_in(surroundings: Surroundings, root: &Path, mut rules: Rules) -> Result<Self> {
        let Surroundings { files, tracked, problems } = surroundings;
        for file in files {
            rules.add(file)?;
        }
        let mut baseline = Self {
            root: root.to_owned(),
            files: Vec::new(),
            empty_folders: Vec::new(),
            left_out: Vec::new(),
            cell: None,
            laid: BTreeMap::new(),
            rules,
            special: Vec::new(),
            problems,
        };
        baseline.scan_folder(Path::new(""), &tracked, None)?;
        baseline.files.sort_by(|a, b| a.0.cmp(&b.0));
        baseline.left_out.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(baseline)
    }

    /// `inherited` is why the folder is ignored, if it is only entered for the files that git tracks in it.
    fn scan_folder(
        &mut self,
        folder: &Path,
        tracked: &BTreeSet<PathBuf>,
        inherited: Option<LeftOut>,
    ) -> Result<()> {
        let full = self.root.join(folder);
        let place = [folder, Path::new("")];
        if let Some(file) = read_ignore_file(&full.join(".gitignore"), place, &mut self.problems) {
            self.rules.add(file)?;
        }
        let unreadable = |error| cannot_read(&full, error);
        let kept_before = self.files.len() + self.empty_folders.len();
        let mut is_empty = true;
        for entry in std::fs::read_dir(&full).map_err(unreadable)? {
            is_empty = false;
            let entry = entry.map_err(unreadable)?;
            let path = folder.join(entry.file_name());
            let stat = entry.metadata().map_err(unreadable)?;
            let ignored = inherited.or_else(|| self.rules.why_ignored(&path, stat.is_dir()));
            let is_tracked =
                || tracked.range(path.clone()..).next().is_some_and(|next| next.starts_with(&path));
            if let Some(why) = self.rules.why_excluded(&path).or(ignored.filter(|_| !is_tracked())) {
                self.left_out.push((path.as_path().into(), why));
                continue;
            }
            match Kind::of(Stamp::from(&stat).mode) {
                Some(kind) => self.files.push((path.as_path().into(), kind, stat.len())),
                None if stat.is_dir() => self.scan_folder(&path, tracked, ignored)?,
                None => self.special.push(path.as_path().into()),
            }
        }
        // A folder of ignored files is not kept as an empty one, which `[ -d data ] || download` would take for full.
        if !folder.as_os_str().is_empty() && kept_before == self.files.len() + self.empty_folders.len() {
            match inherited {
                None if is_empty => self.empty_folders.push(folder.into()),
                why => self.left_out.push((folder.into(), why.unwrap_or(LeftOut::Emptied))),
            }
        }
        Ok(())
    }

    /// What the user may not expect of the snapshot.
    pub fn warnings(&self) -> Vec<Problem> {
        let left_out = |wanted: LeftOut| {
            self.left_out.iter().filter(move |(_, why)| *why == wanted).map(|(path, _)| path.to_string())
        };
        let mut warnings = self.problems.clone();
        let personal: Vec<String> = left_out(LeftOut::IgnoredGlobally)
            .filter(|path| !EDITOR_LITTER.iter().any(|ending| path.ends_with(ending)))
            .collect();
        if !personal.is_empty() {
            warnings.push(Problem::new(
                format!("git's global ignore file keeps {} out of the snapshot", some_of(&personal, 5)),
                "`git add -f` what the tasks need, and list the rest in .gitignore or `exclude_paths`",
            ));
        }
        let paths = self.files.iter().map(|(path, ..)| path).chain(&self.empty_folders);
        let telling: Vec<_> = paths.filter(|path| *secrets().redact(path.bytes()) != *path.bytes()).collect();
        if !telling.is_empty() {
            warnings.push(Problem::new(
                format!(
                    "{} has a secret from the environment in its name, which a run stores as it is",
                    secrets().redact_text(&some_of(telling, 5))
                ),
                "rename it, or list it in `exclude_paths`",
            ));
        }
        if self.files.is_empty() && left_out(LeftOut::Ignored).next().is_some() {
            warnings.push(Problem::new(
                format!(
                    "the snapshot has no files, because git ignores {}",
                    some_of(left_out(LeftOut::Ignored), 5)
                ),
                "stop ignoring the harness, or `git add -f` it",
            ));
        }
        warnings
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
        let mut edits: Vec<_> = self.files.par_iter().map(store).collect::<Result<_>>()?;
        edits.extend(self.empty_folders.iter().map(|folder| (folder.join(b""), None)));
        let tree = objects.build_tree(None, edits, &|bytes| pack.add(ObjectType::Tree, bytes))?;
        pack.finish().with_context(|| format!("cannot write to {}", objects.dir.display()))?;
        Ok((tree, redacted.into_inner().unwrap_or_default()))
    }
}
