//! What a run sends to the cluster, each thing once: its setup, the project's files and the snapshots.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, bail};

use super::Bridge;
use super::bridge::locked;
use super::wire::{SETUP_ENDING, Setup};
use crate::eval::tasks::Work;
use crate::eval::{Assignments, Site, Walls};
use crate::project::{Grader, Pattern, Portable, Project, Task, invalid, sha256};
use crate::store::write_json;
use crate::workspace::{Baseline, Holdings, Objects, Rules, TreeId, Yard, remove_all};

/// The most bytes of the project's own files. Every worker keeps a copy.
const MOST_BYTES: u64 = 1 << 30;

/// The project's files that workers get.
pub struct Cargo(BTreeSet<PathBuf>);

impl Cargo {
    /// Lists them, and refuses a project that could not work away from this machine.
    pub fn of(project: &Project) -> Result<Self> {
        let (config, dir) = (&project.config, &project.dir);
        let tasks = || project.suites().flat_map(|(_, suite)| suite.tasks());
        let solvers = tasks().filter_map(Task::agent).map(|task| {
            task.command.as_deref().or(config.backends.command.command.as_deref().filter(|_| {
                task.backend
                    .as_ref()
                    .or(config.default_backend.as_ref())
                    .is_some_and(|name| name == "command")
            }))
        });
        let others: Vec<&str> = solvers.chain([config.setup_command.as_deref()]).flatten().collect();
        let graders: Vec<&str> = tasks()
            .filter_map(|task| match &task.dataset()?.grader {
                Grader::Command(command) => Some(command.as_str()),
                _ => None,
            })
            .collect();
        let own_path = format!("{}/", dir.display());
        let mut commands = tasks().filter_map(Task::command).chain(others.clone()).chain(graders.clone());
        if let Some(command) = commands.find(|command| own_path.len() > 2 && names(command, &own_path)) {
            return Err(invalid!(
                "`{command}` names the project folder by its path, which workers do not have; write \"$METAHARNESS_PROJECT_DIR\" in its place"
            ));
        }

        let parse = |entries: &[String]| -> Vec<Pattern> {
            entries.iter().filter_map(|entry| Pattern::parse(entry).ok()).collect()
        };
        // Only a grader may read what is hidden, and answers travel with their cases.
        let hidden = project.hidden_paths();
        let kept_back = [project.runs_dir.clone(), Yard::root()]
            .into_iter()
            .chain(project.answer_files())
            .chain(project.private_paths())
            .chain(hidden.iter().filter(|_| graders.is_empty()).cloned());
        let inside = |path: PathBuf| Some(Pattern::literal(path.strip_prefix(dir).ok()?.to_str()?));
        let mut excluded: Vec<Pattern> = kept_back.filter_map(inside).collect();
        excluded.extend(parse(&config.ray.exclude_paths));
        if project.baseline_dir == *dir {
            excluded.extend(parse(&config.cache_paths).into_iter().chain(parse(&config.exclude_paths)));
        }
        let listed = Baseline::scan(dir, Rules::new(excluded, Vec::new(), &[])?)?;
        let mut files: BTreeSet<PathBuf> = listed.paths().map(|path| dir.join(path)).collect();
        files.extend(project.suites().flat_map(|(_, suite)| project.scorer_files(suite)));
        files.extend(others.iter().flat_map(|command| project.files_used_by(Some(command))));
        files.extend(tasks().filter_map(Task::agent).flat_map(|task| task.hidden_files()));
        for (entry, pattern) in config.ray.include_paths.iter().zip(parse(&config.ray.include_paths)) {
            let found = pattern.find(dir);
            if found.is_empty() {
                return Err(invalid!("`{entry}` in `ray.include_paths` matches nothing; correct it"));
            }
            let entries = found.into_iter().flat_map(walkdir::WalkDir::new).flatten();
            files.extend(entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()));
        }
        files.retain(|file| !file.starts_with(&project.runs_dir) && !file.iter().any(|name| name == ".git"));

        let size = |file: &PathBuf| file.symlink_metadata().map_or(0, |stat| stat.len());
        let total: u64 = files.iter().map(size).sum();
        if let Some(largest) = files.iter().max_by_key(|file| size(file)).filter(|_| total > MOST_BYTES) {
            return Err(invalid!(
                "{}: {} MiB would go to each worker, and the limit is {}; the largest file is {}. List what trials do not need in `ray.exclude_paths`, and put large data on the workers",
                dir.display(),
                total >> 20,
                MOST_BYTES >> 20,
                largest.display()
            ));
        }
        Ok(Self(files))
    }
}

/// Whether a path in `command` starts with `folder`.
fn names(command: &str, folder: &str) -> bool {
    let is_start =
        |at: usize| command[..at].chars().next_back().is_none_or(|c| " \t\n\"'=:(<>;|&".contains(c));
    command.match_indices(folder).any(|(at, _)| is_start(at))
}

/// What has been sent for one run.
pub(super) struct Shipment {
    /// Reads the run's store and the repositories of `agent` tasks.
    objects: Objects,
    /// Holds packs on their way out.
    outbox: Objects,
    /// The files that every job needs, and the objects in them.
    base: (Vec<String>, Holdings),
    /// The commits of each `agent` task, by its hash.
    commits: HashMap<String, Vec<TreeId>>,
    by_tree: Mutex<HashMap<TreeId, Vec<String>>>,
}

impl Shipment {
    /// Sends what every job needs. `store` is the run's snapshot store.
    pub fn start(
        bridge: &Bridge,
        site: &Site,
        cargo: &Cargo,
        assignments: &Assignments,
        store: &Path,
    ) -> Result<Self> {
        let (project, outbox) = (site.project, Objects::borrowing(&site.yard.folder("outbox")?, &[])?);
        let objects = Objects::borrowing(&site.yard.folder("cargo")?, &assignments.object_dirs(store)?)?;
        let assignments = assignments.detached(&objects)?;
        let files = objects.import_files(Path::new("/"), cargo.0.iter().cloned())?;
        // Apart, so that an experiment's runs send what they have in common only once.
        let (packs, known) = objects.pack_tree(site.baseline, &Holdings::default(), &outbox)?;
        let (more, _) = objects.pack_tree(files, &known, &outbox)?;
        let mut names = put(bridge, [packs, more].concat())?;
        let commits = assignments.commits();
        let setup = Setup {
            project: Portable::of(project),
            ignore_files: site.rules.files().to_vec(),
            baseline: site.baseline,
            files,
            scorers: project.scoring_files().intersection(&cargo.0).cloned().collect(),
            walls: Walls::of(project),
            assignments,
        };
        let file = outbox.pack_folder().join(sha256(serde_json::to_vec(&setup)?.as_slice())? + SETUP_ENDING);
        write_json(&file, &setup, false)?;
        names.extend(put(bridge, vec![file])?);
        Ok(Self { objects, outbox, base: (names, known), commits, by_tree: Mutex::default() })
    }

    /// The files that a worker needs for this job, sent if they were not yet. A snapshot goes as its
    /// difference from the baseline.
    pub fn files_for(&self, bridge: &Bridge, work: &Work) -> Result<Vec<String>> {
        let commits = self.commits.get(&work.suite.cases[work.cases[0]].task.hash);
        let (mut names, mut by_tree) = (self.base.0.clone(), locked(&self.by_tree));
        for &tree in commits.into_iter().flatten().chain([&work.tree]) {
            if let std::collections::hash_map::Entry::Vacant(entry) = by_tree.entry(tree) {
                let (packs, _) = self.objects.pack_tree(tree, &self.base.1, &self.outbox)?;
                entry.insert(put(bridge, packs)?);
            }
            names.extend_from_slice(&by_tree[&tree]);
        }
        Ok(names)
    }
}

/// Sends the files and deletes them. Returns their names.
fn put(bridge: &Bridge, files: Vec<PathBuf>) -> Result<Vec<String>> {
    let put = |file: PathBuf| {
        let Some(name) = file.file_name().and_then(|name| name.to_str()) else { bail!("a pack has no name") };
        bridge.put(name, &file)?;
        remove_all(&file).map(|()| name.to_owned())
    };
    files.into_iter().map(put).collect()
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn a_folder_is_named_only_at_the_start_of_a_path() {
        assert!(names("/app/score.sh", "/app/") && names("python '/app/score.py'", "/app/"));
        assert!(!names("python src/app/main.py /apple/x", "/app/"));
    }
}
