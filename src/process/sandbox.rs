//! The sandbox: a user and a mount namespace in which some paths are read-only and some are hidden.
//!
//! Landlock would also do, but it forbids the mounts that Codex's own sandbox makes inside ours.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Job;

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

/// Tries a sandbox with every kind of wall in the empty folder `scratch`. The error says why there is none.
pub fn probe_sandbox(scratch: &Path) -> Result<(), String> {
    let (file, inner) = (scratch.join("file"), scratch.join("outer/inner"));
    std::fs::create_dir_all(&inner)
        .and_then(|()| std::fs::write(&file, ""))
        .map_err(|error| error.to_string())?;
    let walls = Confinement {
        read_only: vec![scratch.into()],
        hidden: vec![file, scratch.join("outer")],
        writable: vec![inner.clone()],
        ..Confinement::default()
    };
    let job =
        Job::new(["/bin/sh", "-c", "echo > here"], &inner, Duration::from_secs(60)).confined(Some(walls));
    match job.run() {
        Ok(finished) if finished.succeeded() => Ok(()),
        Ok(finished) => Err(format!("a test command {}", finished.explain())),
        Err(error) => Err(format!("{error:#}").replace("cannot start /bin/sh: ", "")),
    }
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

    /// Confines this process, which must have one thread, and all that it starts.
    pub(super) fn enter(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return super::namespace::enter(self);
        #[cfg(not(target_os = "linux"))]
        Err(io::Error::other("the sandbox needs Linux"))
    }
}
