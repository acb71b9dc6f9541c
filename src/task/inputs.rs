//! Finds the files behind a declared input.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::references::{RunsIn, named_paths, scripts_outside, with_neighbours};
use crate::config::{Pattern, Project, resolve};
use crate::env::{Input, InputSource, Use};

/// An input, with its files as they are now.
#[derive(Debug)]
pub struct InputFiles {
    pub input: Input,
    /// The files, with links resolved.
    pub files: BTreeSet<PathBuf>,
    /// The paths by which programs reach them, as they are written. Workers must have these.
    pub named: Vec<PathBuf>,
}

impl InputFiles {
    pub fn find(input: Input, project: &Project) -> Self {
        let dir = &project.dir;
        let (named, files) = match &input.source {
            InputSource::Path(path) if path.is_dir() => (Vec::new(), files_below(&resolve(path)).collect()),
            InputSource::Path(path) => (Vec::new(), BTreeSet::from([resolve(path)])),
            InputSource::Script(path) => {
                let named = vec![path.clone()];
                let files = with_neighbours(&named, dir, &project.runs_dir);
                (named, files)
            }
            InputSource::Tool(path) => (vec![path.clone()], BTreeSet::new()),
            InputSource::Hidden(_) => Default::default(),
            InputSource::Glob(entry) => {
                let mut found: Vec<PathBuf> =
                    Pattern::list([entry]).iter().flat_map(|it| it.find(dir)).collect();
                found.retain(|path| can_be_declared(path, project));
                // Tools such as DVC and git-annex fill a data folder with links to their store.
                let walk = |path| WalkDir::new(path).follow_links(true).into_iter().flatten();
                let entries: Vec<DirEntry> = found
                    .iter()
                    .flat_map(walk)
                    .filter(|entry| can_be_declared(entry.path(), project))
                    .collect();
                let files = entries
                    .iter()
                    .filter(|entry| entry.file_type().is_file())
                    .map(|entry| resolve(entry.path()));
                let files = files.filter(|file| !file.starts_with(&project.runs_dir)).collect();
                found.extend(entries.into_iter().filter(DirEntry::path_is_symlink).map(DirEntry::into_path));
                (found, files)
            }
            InputSource::Command(command) => {
                let runs_in = if input.used_as == Use::Grader { RunsIn::Project } else { RunsIn::Checkout };
                let named = named_paths(command, dir, runs_in);
                let mut files = with_neighbours(&named, dir, &project.runs_dir);
                if input.used_as == Use::Solver {
                    files.extend(scripts_outside(command, &named, dir));
                }
                (named, files)
            }
        };
        Self { input, files, named }
    }

    /// The folder, if the input is one that is hidden as a whole.
    pub fn hidden_folder(&self) -> Option<&PathBuf> {
        match &self.input.source {
            InputSource::Hidden(folder) => Some(folder),
            _ => None,
        }
    }

    /// The command, if the input is one.
    pub fn command(&self) -> Option<&str> {
        match &self.input.source {
            InputSource::Command(command) => Some(command),
            _ => None,
        }
    }
}

/// The file `path`, or all files in that folder.
fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(path).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path())
}

/// A broad glob must not take in what changes by itself during a run.
fn can_be_declared(path: &Path, project: &Project) -> bool {
    let is_tool_state = |name: &std::ffi::OsStr| name == ".git" || name == "__pycache__";
    !path.starts_with(&project.runs_dir)
        && !path.strip_prefix(&project.dir).unwrap_or(path).iter().any(is_tool_state)
}
