//! The paths that a sandbox restricts, and how they reach the supervisor as arguments.

use std::ffi::OsString;
use std::path::PathBuf;

/// The paths that a program may not write or read. The rest of the machine stays as the user has it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct SandboxPaths {
    pub read_only: Vec<PathBuf>,
    /// Files and folders that cannot be read. Paths that do not exist are skipped.
    pub hidden: Vec<PathBuf>,
    /// Folders that stay as they are, even below a read-only or hidden one.
    pub writable: Vec<PathBuf>,
    /// Files and folders that can be read although they are below a hidden one. A hidden path inside them stays
    /// hidden.
    pub shown: Vec<PathBuf>,
}

impl SandboxPaths {
    pub(super) fn to_arguments(&self) -> Vec<OsString> {
        let lists = [
            ("--read-only", &self.read_only),
            ("--hide", &self.hidden),
            ("--keep", &self.writable),
            ("--show", &self.shown),
        ];
        lists
            .into_iter()
            .flat_map(|(flag, paths)| paths.iter().flat_map(move |path| [flag.into(), path.into()]))
            .collect()
    }

    pub(super) fn from_arguments(arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let arguments: Vec<OsString> = arguments.collect();
        let mut sandbox_paths = Self::default();
        for [flag, path] in arguments.as_chunks().0 {
            match flag.to_str() {
                Some("--read-only") => sandbox_paths.read_only.push(path.into()),
                Some("--hide") => sandbox_paths.hidden.push(path.into()),
                Some("--show") => sandbox_paths.shown.push(path.into()),
                _ => sandbox_paths.writable.push(path.into()),
            }
        }
        (!arguments.is_empty()).then_some(sandbox_paths)
    }
}
