//! Another machine's files on this one.

use std::path::{Path, PathBuf};

use crate::config::Project;

/// A folder that stands for the root of another machine, so that paths keep their relations.
pub struct Mirror(pub PathBuf);

impl Mirror {
    /// Where the other machine's `path` is here.
    pub fn of(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Adds the place here of each path. The originals stay, since the machines may share a disk after all.
    pub fn extend(&self, paths: &mut Vec<PathBuf>) {
        paths.extend(paths.iter().map(|path| self.of(path)).collect::<Vec<_>>());
    }

    /// Points the other machine's project at its files here.
    pub fn relocate(&self, project: &mut Project) {
        for path in
            [&mut project.dir, &mut project.config_file, &mut project.baseline_dir, &mut project.runs_dir]
        {
            *path = self.of(path);
        }
    }
}
