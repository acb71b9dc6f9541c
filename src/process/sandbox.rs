//! Finds out whether this machine can run a program in a sandbox.

use std::path::Path;
use std::time::Duration;

use super::{Confinement, Job};

/// Tries a sandbox with every kind of wall in the empty folder `scratch`. The error says why there is none.
pub fn probe_sandbox(scratch: &Path) -> Result<(), String> {
    let file = scratch.join("file");
    let inner = scratch.join("outer/inner");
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
