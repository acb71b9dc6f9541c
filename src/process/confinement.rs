//! The paths that a sandbox restricts, and how they reach the supervisor as arguments.

use std::ffi::OsString;
use std::path::PathBuf;

/// What a program may not do. The rest of the machine stays as the user has it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Confinement {
    pub read_only: Vec<PathBuf>,
    /// Files and folders that cannot be read. Paths that do not exist are passed over.
    pub hidden: Vec<PathBuf>,
    /// Folders that stay as they are, even below a read-only or hidden one.
    pub writable: Vec<PathBuf>,
    /// Files and folders that can be read, although they are below a hidden one. What is hidden in them stays so.
    pub shown: Vec<PathBuf>,
}

impl Confinement {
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
        let (arguments, mut walls): (Vec<OsString>, _) = (arguments.collect(), Self::default());
        for [flag, path] in arguments.as_chunks().0 {
            match flag.to_str() {
                Some("--read-only") => walls.read_only.push(path.into()),
                Some("--hide") => walls.hidden.push(path.into()),
                Some("--show") => walls.shown.push(path.into()),
                _ => walls.writable.push(path.into()),
            }
        }
        (!arguments.is_empty()).then_some(walls)
    }
}
