//! Watches the files that scores depend on while a run lasts. Stamps include the ctime, so an edit shows even after
//! it has been put back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Plan;
use super::file_watch::FileWatch;
use super::folder_watch::{FolderEvent, FolderWatch};
use super::hashes::{FileHashes, Hashes, Tampered, hash, name, written_by_tasks, written_by_tasks_file};
use crate::process::locked;
use crate::store::{RunDir, read_optional_json, write_json};
use crate::workspace::Stamp;

/// Up to this many files, it is cheap enough to look at each one after every trial.
const FEW_FILES: usize = 32;
/// Longer than a tick of the clock that stamps files, so that an edit after this wait gives another stamp.
const TICK: Duration = Duration::from_millis(20);
/// How long a file may differ before it counts as changed. An editor empties or removes it for a moment as it saves.
const PATIENCE: Duration = Duration::from_secs(1);

/// What counts as a change of a file.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// Other content stops the run, and a new stamp voids the trials that are under way.
    Strict,
    /// The same, but only a script's text points to the file, so it may yet turn out to be the script's output.
    Inferred,
    /// Only other content: trials do not read the file, or they touch it themselves.
    Content,
    /// Other content gives a warning, once: the file is probably a cache, a log or an output.
    Lenient,
    /// Nothing: it is an output.
    None,
}

impl Rule {
    /// The rule for a file that the tasks turn out to write.
    fn relaxed(self) -> Self {
        if matches!(self, Self::Inferred | Self::Lenient | Self::None) { Self::None } else { Self::Content }
    }
}

struct Watched {
    path: PathBuf,
    name: String,
    hash: String,
    stamp: Option<Stamp>,
    rule: Rule,
    /// When its stamp was last found to be new.
    moved_at: Moment,
}

/// A count of the times that some stamp was found to be new.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Moment(u64);

#[derive(Default)]
struct State {
    files: Vec<Watched>,
    file_watch: Option<FileWatch>,
    folder_watch: Option<FolderWatch>,
    /// The folders in which every file is watched, so that a new one would probably be read too.
    whole_folders: BTreeSet<PathBuf>,
    /// What has been made in those, and has not been warned of yet.
    added: BTreeSet<PathBuf>,
    now: Moment,
    /// The files that were found with other content. Only [`ScoringFiles::clear_restored`] clears this.
    changed: Hashes,
    /// Those of them that the tasks may have written themselves.
    doubtful: BTreeSet<String>,
    /// The leniently watched files that have changed, and have not been warned of yet.
    drifted: BTreeSet<String>,
}

/// What has happened to the files since some moment.
pub(super) struct Disturbance {
    /// The files that have a new stamp.
    pub moved: BTreeSet<String>,
    /// The files that have had other content.
    pub changed: Hashes,
    /// Whether all of `changed` may be outputs of the tasks.
    pub is_doubtful: bool,
}

/// The files that scores depend on, and the config.
pub(super) struct ScoringFiles {
    state: Mutex<State>,
    /// Lists the files that the tasks were found to write.
    record: PathBuf,
}

impl ScoringFiles {
    pub fn new(hashes: FileHashes, plan: &Plan, dir: &RunDir, has_sandbox: bool) -> Result<Self> {
        let project = &plan.project;
        let written = written_by_tasks(dir)?;
        let inferred = plan.files.hashed_by_inference(project);
        let changeable = plan.files.changeable(project, has_sandbox);
        let watch = |(path, stamp, hash): (PathBuf, _, _)| {
            let name = name(&project.dir, &path);
            let rule = match inferred.contains(&path) {
                _ if path == project.config_file => Rule::Content,
                true if changeable.contains(&path) => Rule::Lenient,
                true => Rule::Inferred,
                false => Rule::Strict,
            };
            let rule = if written.contains(&name) { rule.relaxed() } else { rule };
            Watched { path, name, hash, stamp, rule, moved_at: Moment::default() }
        };
        let mut state = State { files: hashes.into_entries().map(watch).collect(), ..State::default() };
        // Without a sandbox, a new file may be a task's own output.
        if has_sandbox {
            state.whole_folders = whole_folders(&state.files, &project.dir);
        }
        state.folder_watch = FolderWatch::new();
        state.watch_folders();
        state.watch_files();
        state.look_at_each();
        Ok(Self { state: state.into(), record: written_by_tasks_file(dir) })
    }

    /// Fails if a file has had other content at any look so far.
    pub fn verify(&self) -> Result<(), Tampered> {
        let mut state = locked(&self.state);
        state.look_at_each();
        if state.changed.is_empty() { Ok(()) } else { Err(Tampered(state.changed.clone())) }
    }

    /// The moment to give to [`Self::since`] when the work that starts now is done.
    pub fn now(&self) -> Moment {
        let mut state = locked(&self.state);
        state.look();
        state.now
    }

    /// `None` if the files have been as the run found them ever since `start`.
    pub fn since(&self, start: Moment) -> Option<Disturbance> {
        let mut state = locked(&self.state);
        state.look();
        if state.now == start && state.changed.is_empty() {
            return None;
        }
        let moved = state.files.iter().filter(|file| file.moved_at > start).map(|file| file.name.clone());
        let found = Disturbance {
            moved: moved.collect(),
            changed: state.changed.clone(),
            is_doubtful: state.changed.keys().all(|name| state.doubtful.contains(name)),
        };
        (!found.moved.is_empty() || !found.changed.is_empty()).then_some(found)
    }

    /// The likely outputs that have changed since the last call.
    pub fn take_drifted(&self) -> BTreeSet<String> {
        std::mem::take(&mut locked(&self.state).drifted)
    }

    /// The files that have joined the watched ones in a folder since the last call, but for those of editors.
    pub fn take_added(&self) -> Vec<PathBuf> {
        let State { files, added, .. } = &mut *locked(&self.state);
        let is_new = |path: &PathBuf| {
            path.exists() && !is_scratch(path) && !files.iter().any(|file| file.path.starts_with(path))
        };
        std::mem::take(added).into_iter().filter(is_new).collect()
    }

    /// Takes these files to be written by the tasks, in this run and its resumes.
    pub fn allow_writes(&self, names: &BTreeSet<String>) -> Result<()> {
        let State { files, changed, doubtful, .. } = &mut *locked(&self.state);
        for file in files.iter_mut().filter(|file| names.contains(&file.name)) {
            file.rule = file.rule.relaxed();
            file.moved_at = Moment::default();
            if doubtful.remove(&file.name) {
                changed.remove(&file.name);
            }
        }
        let earlier: BTreeSet<String> = read_optional_json(&self.record)?.unwrap_or_default();
        write_json(&self.record, &(&earlier | names), true)
    }

    /// Forgets the changes that have been put back. Returns whether none is left.
    pub fn clear_restored(&self) -> bool {
        let mut state = locked(&self.state);
        state.look_at_each();
        let State { files, changed, doubtful, .. } = &mut *state;
        for file in files.iter() {
            if changed.contains_key(&file.name) && hash(&file.path) == file.hash {
                changed.remove(&file.name);
                doubtful.remove(&file.name);
            }
        }
        changed.is_empty()
    }

    /// Counts these files as changed, whatever they hold now.
    pub fn mark_changed(&self, names: &BTreeSet<String>) {
        let State { files, changed, doubtful, .. } = &mut *locked(&self.state);
        let named = files.iter().filter(|file| names.contains(&file.name));
        changed.extend(named.map(|file| (file.name.clone(), file.hash.clone())));
        doubtful.clear();
    }
}

/// Whether a file or folder is named like those that editors and Python leave.
fn is_scratch(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '#']) || name.ends_with('~') || name == "__pycache__"
}

/// The folders below `root` that hold some of `files`, and no other file.
fn whole_folders(files: &[Watched], root: &Path) -> BTreeSet<PathBuf> {
    let inputs = files.iter().filter(|file| matches!(file.rule, Rule::Strict | Rule::Inferred));
    let paths: BTreeSet<&Path> = inputs.map(|file| &*file.path).collect();
    let folders: BTreeSet<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
    let is_whole = |folder: &&Path| {
        let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        entries.all(|path| paths.contains(&*path) || is_scratch(&path) || path.is_dir())
    };
    let below = folders.into_iter().filter(|folder| folder.starts_with(root) && *folder != root);
    below.filter(is_whole).map(Path::to_owned).collect()
}

impl State {
    fn watch_folders(&mut self) {
        let Some(watch) = &mut self.folder_watch else { return };
        let folders: BTreeSet<&Path> =
            self.files.iter().flat_map(|file| file.path.ancestors().skip(1)).collect();
        for folder in folders {
            watch.add(folder, self.whole_folders.contains(folder));
        }
    }

    /// Notes the new files, and forgets the stamps of those whose folder was moved.
    fn look_at_folders(&mut self) {
        for event in self.folder_watch.iter().flat_map(FolderWatch::take) {
            match event {
                FolderEvent::Added(path) => {
                    self.added.insert(path);
                }
                FolderEvent::Moved(folder) => {
                    for file in self.files.iter_mut().filter(|file| file.path.starts_with(&folder)) {
                        file.stamp = Some(Stamp::default());
                    }
                }
            }
        }
    }

    fn watch_files(&mut self) {
        // The old one goes first, since a user's watches are limited.
        self.file_watch = None;
        if self.files.len() > FEW_FILES {
            // A project that is run from flags has no config file.
            let present = self.files.iter().filter(|file| file.rule != Rule::Content || file.stamp.is_some());
            self.file_watch =
                FileWatch::on(present.filter(|file| file.rule != Rule::None).map(|file| &*file.path));
        }
    }

    fn look(&mut self) {
        match &self.file_watch {
            Some(file_watch) if !file_watch.has_events() => self.look_at_folders(),
            _ => self.look_at_each(),
        }
    }

    fn look_at_each(&mut self) {
        let has_events = self.file_watch.as_ref().is_some_and(FileWatch::has_events);
        if has_events {
            self.watch_files();
        }
        self.look_at_folders();
        for file in self.files.iter_mut().filter(|file| file.rule == Rule::Lenient) {
            let stamp = Stamp::of(&file.path);
            if std::mem::replace(&mut file.stamp, stamp) != stamp && hash(&file.path) != file.hash {
                file.rule = Rule::None;
                self.drifted.insert(file.name.clone());
            }
        }
        let has_moved = |file: &&mut Watched| {
            !matches!(file.rule, Rule::Lenient | Rule::None) && Stamp::of(&file.path) != file.stamp
        };
        let mut suspects: Vec<&mut Watched> = self.files.iter_mut().filter(has_moved).collect();
        if suspects.is_empty() {
            return;
        }
        self.now.0 += 1;
        for file in suspects.iter_mut().filter(|file| file.rule != Rule::Content) {
            file.moved_at = self.now;
        }
        let start = Instant::now();
        while !suspects.is_empty() && start.elapsed() < PATIENCE {
            for file in &mut suspects {
                file.stamp = Stamp::of(&file.path);
            }
            std::thread::sleep(TICK);
            suspects.retain(|file| hash(&file.path) != file.hash);
        }
        for file in suspects {
            let is_new = self.changed.insert(file.name.clone(), file.hash.clone()).is_none();
            if is_new && file.rule == Rule::Inferred {
                self.doubtful.insert(file.name.clone());
            }
        }
        // A folder may now be another one.
        self.watch_folders();
        // There is no watch if a file was missing just as it was set up.
        if has_events && self.file_watch.is_none() {
            self.watch_files();
            self.look_at_each();
        }
    }
}
