//! Finds the other places in a project that hold its answers: earlier runs, report pages, clones and plain copies.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::access::{Files, is_tool_folder};
use crate::config::Project;
use crate::input::sha256;

/// The search ends after this many entries, so that a huge folder of data does not hold up a run.
const MOST_ENTRIES: usize = 300_000;
/// Two smaller files may be equal by chance, unless their names are too.
const SHORTEST_COPY: u64 = 32;

/// Where answers can be read beside the files that the tasks name.
#[derive(Default)]
pub(super) struct Copies {
    /// Run folders, report pages, and a clone's history and held-out files.
    pub derived: Files,
    /// Other files with the content of a held-out one.
    pub plain: Files,
}

fn hash_of(file: &Path) -> Option<String> {
    File::open(file).and_then(sha256).ok()
}

fn is_run(folder: &Path) -> bool {
    folder.join("run_config.json").is_file() && folder.join("candidates").is_dir()
}

fn is_bare_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

fn is_report(file: &Path) -> bool {
    let mut head = Vec::new();
    file.extension().is_some_and(|ending| ending == "html" || ending == "htm")
        && File::open(file).and_then(|file| file.take(2048).read_to_end(&mut head)).is_ok()
        && String::from_utf8_lossy(&head).contains(" · metaharness</title>")
}

impl Copies {
    /// `originals` are the held-out files, `answers` those that no harness may read, and `is_known` tells the
    /// files that the tasks use.
    pub fn find(
        project: &Project,
        originals: &Files,
        answers: &Files,
        is_known: impl Fn(&Path) -> bool,
    ) -> Self {
        let mut by_size: HashMap<u64, Vec<&Path>> = HashMap::new();
        for (file, stat) in originals.iter().filter_map(|file| Some((file, file.metadata().ok()?))) {
            by_size.entry(stat.len()).or_default().push(file);
        }
        let mut hashes: HashMap<PathBuf, Option<String>> = HashMap::new();
        let mut hash = |file: &Path| hashes.entry(file.to_owned()).or_insert_with(|| hash_of(file)).clone();
        let mut copies = Self::default();
        let mut roots = vec![&project.dir, &project.baseline_dir];
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(&**outer));
        // Breadth first, so that what is cut off lies deep.
        let mut folders: std::collections::VecDeque<PathBuf> = roots.into_iter().cloned().collect();
        let mut count = 0;
        while let Some(folder) = folders.pop_front().filter(|_| count < MOST_ENTRIES) {
            for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES / 10) {
                count += 1;
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                if entry.file_name() == ".git" {
                    copies.add_clone(project, originals, answers, &folder);
                } else if kind.is_dir() && path != project.runs_dir && !is_tool_folder(&path) {
                    let is_in_use = project.baseline_dir.starts_with(&path) || project.dir.starts_with(&path);
                    if !is_in_use && (is_run(&path) || is_bare_repository(&path)) {
                        copies.derived.insert(path);
                    } else {
                        folders.push_back(path);
                    }
                } else if !kind.is_file() || is_known(&path) {
                    continue;
                } else if is_report(&path) {
                    copies.derived.insert(path);
                } else if let Some(size) =
                    entry.metadata().ok().map(|stat| stat.len()).filter(|&size| size > 0)
                {
                    let is_same = |original: &&Path| {
                        (size >= SHORTEST_COPY || original.file_name() == path.file_name())
                            && hash(&path).is_some_and(|own| Some(own) == hash(original))
                    };
                    if by_size.get(&size).into_iter().flatten().any(is_same) {
                        copies.plain.insert(path);
                    }
                }
            }
        }
        copies.plain.retain(|file| !copies.derived.contains(file));
        copies.derived.retain(|path| !is_known(path));
        copies
    }

    /// Adds the repository at `root`, if it is a clone of the project. Its files may be of another commit.
    fn add_clone(&mut self, project: &Project, originals: &Files, answers: &Files, root: &Path) {
        if project.dir.starts_with(root) {
            return;
        }
        // The project may be a subfolder of the repository that was cloned.
        for top in project.dir.ancestors() {
            let counterpart = |file: &PathBuf| {
                Some(root.join(file.strip_prefix(top).ok()?))
                    .filter(|file| file.is_file() && !file.is_symlink())
            };
            // Another project's repository may have an `evaluate.py` too, so a script's name alone shows nothing.
            let is_copied = |file: &PathBuf| {
                let is_filled = file.metadata().is_ok_and(|stat| stat.len() > 0);
                is_filled
                    && counterpart(file)
                        .and_then(|other| hash_of(&other))
                        .is_some_and(|it| Some(it) == hash_of(file))
            };
            let has_held_out =
                || answers.iter().any(|file| counterpart(file).is_some()) || originals.iter().any(is_copied);
            if counterpart(&project.config_file).is_some() || (root != project.baseline_dir && has_held_out())
            {
                self.derived
                    .extend(originals.union(answers).filter_map(counterpart).chain([root.join(".git")]));
            }
        }
    }
}
