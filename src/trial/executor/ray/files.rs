//! Which of the project's own files go to the workers, and the check that its commands will find theirs there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::options::RayOptions;
use crate::config::{Pattern, Project};
use crate::env::{Mirror, Use};
use crate::input::Problem;
use crate::task::InputFiles;
use crate::trial::executor::{ConnectError, Workload};
use crate::workspace::{Baseline, CheckoutPool, Rules};

/// The most bytes of the project's own files. Every worker keeps a copy.
const MOST_BYTES: u64 = 1 << 30;

/// The project's files that workers get.
pub struct WorkerFiles {
    pub files: BTreeSet<PathBuf>,
    pub layout: Layout,
}

/// What a worker needs to recreate the project folder, and a git tree of its files does not record.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// Folders that must exist, even if empty.
    folders: BTreeSet<PathBuf>,
    /// Symbolic links, and their fully resolved targets.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The paths that commands name, and that exist on the driver.
    named: BTreeSet<PathBuf>,
}

/// Whether a path in `command` is `folder` or lies below it.
fn names(command: &str, folder: &str) -> bool {
    let is_edge = |c: char| " \t\n\"'=:()<>;|&".contains(c);
    command.match_indices(folder).any(|(at, _)| {
        command[..at].chars().next_back().is_none_or(is_edge)
            && command[at + folder.len()..].chars().next().is_none_or(|c| c == '/' || is_edge(c))
    })
}

/// The paths in the project folder by which programs reach these inputs.
fn named_by(project: &Project, inputs: &[&InputFiles]) -> Result<BTreeSet<PathBuf>, Problem> {
    let dir = &project.dir;
    let mut commands = inputs.iter().filter_map(|found| found.command());
    if let Some(command) = commands.find(|command| names(command, &dir.to_string_lossy())) {
        return Err(Problem::new(
            format!("`{command}` names the project folder by its path, which workers do not have"),
            "write \"$METAHARNESS_PROJECT_DIR\" in its place",
        ));
    }
    let named: BTreeSet<PathBuf> =
        inputs.iter().flat_map(|found| &found.named).filter(|path| path.starts_with(dir)).cloned().collect();
    let is_environment = |folder: &&Path| folder.starts_with(dir) && folder.join("pyvenv.cfg").exists();
    match named.iter().find_map(|path| path.ancestors().find(is_environment)) {
        None => Ok(named),
        Some(folder) => Err(Problem::new(
            format!(
                "the tasks use the virtual environment {}, which works only on this machine",
                folder.display()
            ),
            "use a Python that the workers have, or make the environment in `cache_paths` with `setup_command`",
        )),
    }
}

/// The project's files that git does not ignore, without those that workers must not have or do not need.
fn unignored(workload: Workload, options: &RayOptions) -> Result<BTreeSet<PathBuf>> {
    let Workload { project, files, .. } = workload;
    let dir = &project.dir;
    // Hidden files are sent only if a grader may need them. Answer files stay, since answers are sent with their cases.
    let has_grader = files.inputs().any(|found| found.input.used_as == Use::Grader);
    let kept_back = [project.runs_dir.clone(), CheckoutPool::root()]
        .into_iter()
        .chain(files.answers.iter().cloned())
        .chain(project.private_paths())
        .chain(project.hidden_paths().into_iter().filter(|_| !has_grader));
    let inside = |path: PathBuf| Some(Pattern::literal(path.strip_prefix(dir).ok()?.to_str()?));
    let mut excluded: Vec<Pattern> = kept_back.filter_map(inside).collect();
    excluded.extend(Pattern::list(&options.exclude_paths));
    if project.baseline_dir == *dir {
        excluded
            .extend(Pattern::list(project.config.cache_paths.iter().chain(&project.config.exclude_paths)));
    }
    let found = Baseline::scan(dir, Rules::new(excluded, Vec::new(), &[])?)?;
    Ok(found.paths().map(|path| dir.join(path)).collect())
}

/// What `ray.include_paths` names.
fn included(dir: &Path, options: &RayOptions) -> Result<Vec<PathBuf>, Problem> {
    let mut files = Vec::new();
    for (entry, pattern) in options.include_paths.iter().zip(Pattern::list(&options.include_paths)) {
        let found = pattern.find(dir);
        if found.is_empty() {
            return Err(Problem::new(
                format!("`{entry}` in `ray.include_paths` matches nothing"),
                "correct it",
            ));
        }
        let walk = |path| walkdir::WalkDir::new(path).follow_root_links(false);
        let entries = found.into_iter().flat_map(walk).flatten();
        files.extend(entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()));
    }
    Ok(files)
}

fn check_size(dir: &Path, files: &BTreeSet<PathBuf>) -> Result<(), Problem> {
    let size = |file: &PathBuf| file.symlink_metadata().map_or(0, |stat| stat.len());
    let total: u64 = files.iter().map(size).sum();
    match files.iter().max_by_key(|file| size(file)).filter(|_| total > MOST_BYTES) {
        None => Ok(()),
        Some(largest) => Err(Problem::new(
            format!(
                "{}: {} MiB would go to each worker, and the limit is {}; the largest file is {}",
                dir.display(),
                total >> 20,
                MOST_BYTES >> 20,
                largest.display()
            ),
            "list what trials do not need in `ray.exclude_paths`, and put large data on the workers",
        )),
    }
}

impl WorkerFiles {
    /// Lists the files, and refuses a project that could not work on another machine.
    pub fn of(workload: Workload, options: &RayOptions) -> Result<Self, ConnectError> {
        let project = workload.project;
        let dir = &project.dir;
        let inputs = workload.files.inputs().chain(&workload.files.setup);
        let inputs: Vec<&InputFiles> = inputs.filter(|found| found.input.used_as != Use::Cases).collect();
        let mut named = named_by(project, &inputs)?;
        let mut files = unignored(workload, options)?;
        for found in inputs {
            let is_wanted = |file: &&PathBuf| match found.input.used_as {
                // Answers are not sent. A link to a file outside the project is sent only as a link.
                Use::Declared => file.starts_with(dir) && !workload.files.answers.contains(*file),
                // A script outside the project is named by its path, so workers must have their own.
                Use::Solver => file.starts_with(dir),
                _ => true,
            };
            files.extend(found.files.iter().filter(is_wanted).cloned());
        }
        files.extend(included(dir, options)?);
        named.retain(|path| files.contains(path) || !workload.files.answers.contains(path));
        let links_in_paths = named.iter().flat_map(|path| path.ancestors()).filter(|part| part.is_symlink());
        let link_location = |link: &Path| Some(link.parent()?.canonicalize().ok()?.join(link.file_name()?));
        files.extend(links_in_paths.filter_map(link_location).filter(|link| link.starts_with(dir)));
        let may_be_sent =
            |path: &PathBuf| !path.starts_with(&project.runs_dir) && !path.iter().any(|name| name == ".git");
        files.retain(may_be_sent);

        // A link to a folder is replaced by the files that are included through it.
        let parents: BTreeSet<PathBuf> =
            files.iter().flat_map(|file| file.ancestors().skip(1)).map(Into::into).collect();
        files.retain(|file| !parents.contains(file));
        let links = files.iter().filter(|file| file.is_symlink());
        let links: BTreeMap<_, _> =
            links.filter_map(|link| Some((link.clone(), link.canonicalize().ok()?))).collect();
        files.retain(|file| !links.contains_key(file));
        let folders =
            named.iter().filter_map(|path| path.canonicalize().ok()).chain(project.writable_paths());
        let folders = folders.filter(|path| path.is_dir() && path.starts_with(dir) && may_be_sent(path));
        let layout = Layout { folders: folders.chain([dir.clone()]).collect(), links, named };

        check_size(dir, &files)?;
        Ok(Self { files, layout })
    }
}

impl Layout {
    /// Adds the folders and links to the files in `mirror`. A link whose target is outside the driver's folder
    /// `project` keeps that target. It is an error if a command's file is missing, since that would otherwise count
    /// against every candidate.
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
