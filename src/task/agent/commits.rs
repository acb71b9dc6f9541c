//! Finds an `agent` task's commits, and refuses a task that could not run or whose solution would be given away.

use std::path::{Path, PathBuf};

use crate::agent::main_instruction_files;
use crate::config::{Pattern, Project};
use crate::env::Repository;
use crate::task::Loader;
use crate::testrun::TestFiles;
use crate::workspace::{History, Scope, TreeId};

/// What a task says of its repository.
pub(super) struct Wanted<'a> {
    pub repo: PathBuf,
    pub commit: &'a str,
    pub check_commit: Option<&'a str>,
    pub tests_folder: Option<PathBuf>,
    pub test_files: &'a TestFiles,
    /// The paths that its patches touch.
    pub patched: Vec<PathBuf>,
    pub has_start_patch: bool,
}

/// The repository, and its commits' ids as text for the task's identity. The error says what to change.
pub(super) fn find(wanted: Wanted, loader: &mut Loader) -> Result<(Repository, String), String> {
    let project = loader.project;
    let scope = loader.scope.clone();
    let history =
        loader.history(&wanted.repo).map_err(|why| format!("`repo` {} {why}", wanted.repo.display()))?;
    let (mut ids, start) = find_commit(history, "commit", wanted.commit)?;
    let mut solved = None;
    if let Some(name) = wanted.check_commit {
        let (id, tree) = find_commit(history, "check_commit", name)?;
        ids += &format!(", checked from {id}");
        solved = Some(tree);
    }
    let repository = Repository {
        folder: history.folder.clone(),
        object_dirs: history.object_dirs(),
        readable_folders: history.readable_folders(),
        start,
        solved,
        is_patched: wanted.has_start_patch,
        tests_folder: wanted.tests_folder,
        absent_instructions: main_instruction_files()
            .filter(|path| !history.folder.join(path).exists())
            .collect(),
    };
    check_files_exist(history, &repository, &wanted.test_files.listed, &wanted.patched)?;
    check_solution_is_hidden(project, &scope, history, &repository, wanted.test_files, wanted.patched)?;
    Ok((repository, ids))
}

fn find_commit(history: &History, key: &str, name: &str) -> Result<(String, TreeId), String> {
    let revision = history.find(name).map_err(|why| format!("`{key}` {name} {why}"))?;
    match revision.tree {
        None => {
            Err(format!("`{key}` {name} has no folder {}; correct it or `repo`", history.folder.display()))
        }
        Some(tree) if history.lacks_files(tree) => {
            Err(format!("`{key}` {name} has files that this partial clone lacks; clone without --filter"))
        }
        Some(tree) => Ok((revision.id, tree)),
    }
}

fn check_files_exist(
    history: &History,
    repository: &Repository,
    check_files: &[Pattern],
    patched: &[PathBuf],
) -> Result<(), String> {
    let mut paths = patched.to_vec();
    // A file that only the first commit has is one that the check must find deleted.
    for tree in repository.trees() {
        let listed = history.objects().paths(tree).map_err(|error| format!("{error:#}"))?;
        paths.extend(listed.iter().map(|path| path.as_path().to_owned()));
    }
    if let Some(folder) = &repository.tests_folder {
        let files =
            walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        paths.extend(files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned())));
    }
    match check_files.iter().find(|pattern| !paths.iter().any(|path| pattern.covers(path))) {
        None => Ok(()),
        Some(pattern) => Err(format!(
            "`{}` in `check_files` matches no file; correct it, or say with `check_commit` or `check_dir` where it is",
            pattern.text()
        )),
    }
}

fn check_solution_is_hidden(
    project: &Project,
    scope: &Scope,
    history: &History,
    repository: &Repository,
    test_files: &TestFiles,
    mut changed: Vec<PathBuf>,
) -> Result<(), String> {
    let baseline = &project.baseline_dir;
    if scope.allows_all() && history.folder.starts_with(baseline) {
        return Err(format!(
            "the write scope is the whole repository, so today's source, solution and all, would be laid over its commit; \
             list only the harness files, such as AGENTS.md, in `allowed_write_paths` of {}",
            project.config_file.display()
        ));
    }
    if let Some(solved) = repository.solved {
        let changes = history
            .objects()
            .changes(Some(repository.start), solved)
            .map_err(|error| format!("{error:#}"))?;
        changed.extend(changes.iter().map(|change| change.path.as_path().to_owned()));
    }
    let shown = |path: &&PathBuf| {
        is_code(path) && !test_files.covers(path) && scope.allows(path) && baseline.join(path).exists()
    };
    match changed.iter().find(shown) {
        None => Ok(()),
        Some(path) => Err(format!(
            "its solution changes {}, which is laid over the commit as a harness file; \
             take that file out of `allowed_write_paths`, or remove the task",
            path.display()
        )),
    }
}

/// Whether a change to this file can be part of a solution: it is no prose and no lock file.
pub fn is_code(path: &Path) -> bool {
    const ENDINGS: [&str; 7] = ["md", "mdc", "markdown", "rst", "txt", "adoc", "lock"];
    const NAMES: [&str; 8] = [
        "readme",
        "license",
        "changelog",
        "authors",
        ".gitignore",
        "package-lock.json",
        "pnpm-lock.yaml",
        "go.sum",
    ];
    let among = |part: Option<&std::ffi::OsStr>, known: &[&str]| {
        part.is_some_and(|part| known.iter().any(|name| part.eq_ignore_ascii_case(name)))
    };
    path.ends_with("CMakeLists.txt")
        || !(among(path.extension(), &ENDINGS) || among(path.file_name(), &NAMES))
}
