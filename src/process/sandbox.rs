//! Finds out whether this machine can run a program in a sandbox.

use std::path::Path;
use std::time::Duration;

use super::{Job, SandboxPaths};

/// Tries a sandbox with a read-only, a hidden and a writable path in the empty folder `scratch`. The error says why
/// this machine has no sandbox.
pub fn probe_sandbox(scratch: &Path) -> Result<(), String> {
    let file = scratch.join("file");
    let inner = scratch.join("outer/inner");
    std::fs::create_dir_all(&inner)
        .and_then(|()| std::fs::write(&file, ""))
        .map_err(|error| error.to_string())?;
    let sandbox_paths = SandboxPaths {
        read_only: vec![scratch.into()],
        hidden: vec![file, scratch.join("outer")],
        writable: vec![inner.clone()],
        ..SandboxPaths::default()
    };
    let job = Job::new(["/bin/sh", "-c", "echo > here"], &inner, Duration::from_secs(60))
        .confined(Some(sandbox_paths));
    match job.run() {
        Ok(finished) if finished.succeeded() => Ok(()),
        Ok(finished) => Err(format!("a test command {}", finished.explain())),
        Err(error) => Err(format!("{error:#}").replace("cannot start /bin/sh: ", "")),
    }
}
