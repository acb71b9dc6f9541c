//! Which of the project's own files go to the workers, and the proof that its commands will find theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{Grader, Mirror, Pattern, Project, RunsIn, Task, named_paths};
use crate::input::invalid;
use crate::workspace::{Baseline, CheckoutPool, Rules};

/// The most bytes of the project's own files. Every worker keeps a copy.
const MOST_BYTES: u64 = 1 << 30;

/// The project's files that workers get.
pub struct Luggage {
    pub files: BTreeSet<PathBuf>,
    pub layout: Layout,
}

/// What a tree of the files does not say.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// Folders that must exist, even if empty.
    folders: BTreeSet<PathBuf>,
    /// Links, and where they lead in the end.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The paths that commands name, and that exist on the driver.
    named: BTreeSet<PathBuf>,
}

/// The commands that run on workers.
fn commands(project: &Project) -> Vec<(&str, RunsIn)> {
    let config = &project.config;
    let solvers = project.tasks().filter_map(Task::agent).map(|task| {
        let is_shared =
            task.backend.as_ref().or(config.default_backend.as_ref()).is_some_and(|it| it == "command");
        task.command.as_deref().or(config.backends.command.command.as_deref().filter(|_| is_shared))
    });
    let own = project.tasks().map(Task::command).chain(solvers).chain([config.setup_command.as_deref()]);
    let graders = project.tasks().filter_map(|task| match &task.dataset()?.grader {
        Grader::Command(command) => Some((command.as_str(), RunsIn::Project)),
        _ => None,
    });
    own.flatten().map(|command| (command, RunsIn::Checkout)).chain(graders).collect()
}

/// Whether a path in `command` is `folder` or lies below it.
fn names(command: &str, folder: &str) -> bool {
    let is_edge = |c: char| " \t\n\"'=:()<>;|&".contains(c);
    command.match_indices(folder).any(|(at, _)| {
        command[..at].chars().next_back().is_none_or(is_edge)
            && command[at + folder.len()..].chars().next().is_none_or(|c| c == '/' || is_edge(c))
    })
}

/// The paths from the project folder that the commands name.
fn named_by(project: &Project, commands: &[(&str, RunsIn)]) -> Result<BTreeSet<PathBuf>> {
    let (dir, mut named) = (&project.dir, BTreeSet::new());
    for &(command, runs_in) in commands {
        if names(command, &dir.to_string_lossy()) {
            return Err(invalid!(
                "`{command}` names the project folder by its path, which workers do not have; write \"$METAHARNESS_PROJECT_DIR\" in its place"
            ));
        }
        named.extend(named_paths(command, dir, runs_in).into_iter().filter(|path| path.starts_with(dir)));
    }
    named.extend(project.tasks().filter_map(|task| match &task.dataset()?.grader {
        Grader::Pytest { python, .. } if python.contains('/') && Path::new(python).is_relative() => {
            Some(dir.join(python)).filter(|python| python.exists())
        }
        _ => None,
    }));
    let is_environment = |folder: &&Path| folder.starts_with(dir) && folder.join("pyvenv.cfg").exists();
    match named.iter().find_map(|path| path.ancestors().find(is_environment)) {
        None => Ok(named),
        Some(folder) => Err(invalid!(
            "the tasks use the virtual environment {}, which works only on this machine; use a Python that the workers have, or make the environment in `cache_paths` with `setup_command`",
            folder.display()
        )),
    }
}

/// What git does not ignore in the project folder, less what workers are not to have or do not need.
fn listed(project: &Project, has_grader: bool) -> Result<BTreeSet<PathBuf>> {
    let (config, dir) = (&project.config, &project.dir);
    // Only a grader may read what is hidden, and answers travel with their cases.
    let kept_back = [project.runs_dir.clone(), CheckoutPool::root()]
        .into_iter()
        .chain(project.answer_files())
        .chain(project.private_paths())
        .chain(project.hidden_paths().into_iter().filter(|_| !has_grader));
    let inside = |path: PathBuf| Some(Pattern::literal(path.strip_prefix(dir).ok()?.to_str()?));
    let mut excluded: Vec<Pattern> = kept_back.filter_map(inside).collect();
    excluded.extend(Pattern::list(&config.ray.exclude_paths));
    if project.baseline_dir == *dir {
        excluded.extend(Pattern::list(config.cache_paths.iter().chain(&config.exclude_paths)));
    }
    let found = Baseline::scan(dir, Rules::new(excluded, Vec::new(), &[])?)?;
    Ok(found.paths().map(|path| dir.join(path)).collect())
}

impl Luggage {
    /// Lists them, and refuses a project that could not work away from this machine.
    pub fn of(project: &Project) -> Result<Self> {
        let (ray, dir, commands) = (&project.config.ray, &project.dir, commands(project));
        let named = named_by(project, &commands)?;
        let mut files = listed(project, commands.iter().any(|(_, runs_in)| *runs_in == RunsIn::Project))?;
        files.extend(project.suites().flat_map(|(_, suite)| project.scorer_files(suite)));
        files.extend(commands.iter().flat_map(|(command, _)| project.files_used_by(Some(command))));
        files.extend(project.tasks().filter_map(Task::agent).flat_map(|task| task.hidden_files()));
        for (entry, pattern) in ray.include_paths.iter().zip(Pattern::list(&ray.include_paths)) {
            let found = pattern.find(dir);
            if found.is_empty() {
                return Err(invalid!("`{entry}` in `ray.include_paths` matches nothing; correct it"));
            }
            let walk = |path| walkdir::WalkDir::new(path).follow_root_links(false);
            let entries = found.into_iter().flat_map(walk).flatten();
            files.extend(entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()));
        }
        let on_the_way = named.iter().flat_map(|path| path.ancestors()).filter(|part| part.is_symlink());
        let where_it_is = |link: &Path| Some(link.parent()?.canonicalize().ok()?.join(link.file_name()?));
        files.extend(on_the_way.filter_map(where_it_is).filter(|link| link.starts_with(dir)));
        let may_go =
            |path: &PathBuf| !path.starts_with(&project.runs_dir) && !path.iter().any(|name| name == ".git");
        files.retain(may_go);

        // A link to a folder gives way to the files that are included through it.
        let parents: BTreeSet<PathBuf> =
            files.iter().flat_map(|file| file.ancestors().skip(1)).map(Into::into).collect();
        files.retain(|file| !parents.contains(file));
        let links = files.iter().filter(|file| file.is_symlink());
        let links: BTreeMap<_, _> =
            links.filter_map(|link| Some((link.clone(), link.canonicalize().ok()?))).collect();
        files.retain(|file| !links.contains_key(file));
        let folders =
            named.iter().filter_map(|path| path.canonicalize().ok()).chain(project.writable_paths());
        let folders = folders.filter(|path| path.is_dir() && path.starts_with(dir) && may_go(path));
        let layout = Layout { folders: folders.chain([dir.clone()]).collect(), links, named };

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
        Ok(Self { files, layout })
    }
}

impl Layout {
    /// Completes the files in `mirror`. A link that leaves the driver's folder `project` leads to the same path here.
    /// A command's missing file is an error, since it would otherwise count against every candidate.
    pub fn restore(&self, project: &Path, mirror: &Mirror) -> Result<()> {
        let failed = |path: &Path| format!("cannot create {}", mirror.of(path).display());
        for folder in
            self.folders.iter().map(PathBuf::as_path).chain(self.links.keys().flat_map(|it| it.parent()))
        {
            std::fs::create_dir_all(mirror.of(folder)).with_context(|| failed(folder))?;
        }
        for (link, target) in &self.links {
            let target = if target.starts_with(project) { mirror.of(target) } else { target.clone() };
            std::os::unix::fs::symlink(target, mirror.of(link)).with_context(|| failed(link))?;
        }
        if let Some(path) = self.named.iter().find(|path| !mirror.of(path).exists()) {
            bail!(
                "a command names {}, which is not among the project's files that can be sent; move it into the project folder, or put it on the workers and name it by its path there",
                path.display()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn a_folder_is_named_only_as_a_path_or_the_start_of_one() {
        for command in ["/app/score.sh", "python '/app/score.py'", "cd \"/app\" && make", "cd /app"] {
            assert!(names(command, "/app"), "{command}");
        }
        assert!(!names("python src/app/main.py /apple/x /app.py", "/app"));
    }
}
