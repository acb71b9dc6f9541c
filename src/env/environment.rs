//! The `Environment` trait: what differs between the places in which programs can run.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::Program;
use crate::config::SandboxMode;
use crate::input::Problem;
use crate::process::{DeadlineChange, Finished, Listener, SandboxPaths, clip};
use crate::workspace::{Checkout, Snapshot, TreeId};

/// The largest file of a checkout that is read whole.
const LARGEST_FILE: u64 = 64 << 20;

/// The remedy for a machine that has no sandbox.
pub const SANDBOX_FIX: &str = "allow unprivileged user namespaces, on Ubuntu with \
     `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0` (see docs/sandbox.md), \
     or set \"sandbox\": \"off\"";

/// A place in which programs run. The default methods suit one that shares a checkout's folder with this machine.
pub trait Environment: Send + Sync {
    /// Whether it enforces the limits that [`Self::run`] is given.
    fn sandbox(&self) -> Sandbox;

    /// Runs `program` in `folder` to its end, and gives each line of its standard output to `listener`.
    fn run(
        &self,
        program: Program,
        folder: &Path,
        limits: Option<SandboxPaths>,
        listener: &mut dyn Listener,
    ) -> Result<Finished>;

    /// Makes the checkout hold exactly `tree`, and the cache paths.
    fn check_out(&self, checkout: &mut Checkout, tree: TreeId) -> Result<()> {
        checkout.checkout(tree)
    }

    /// Reads a file of the checkout. The error completes the sentence "the file …".
    fn read_file(&self, checkout: &Checkout, path: &str) -> Result<Vec<u8>, String> {
        read_inside(checkout.path(), path)
    }

    /// Stores the checkout as programs have left it.
    fn snapshot(&self, checkout: &mut Checkout) -> Result<Snapshot> {
        checkout.snapshot()
    }
}

impl dyn Environment + '_ {
    /// Runs a program of ours or an installed tool, which needs no limits.
    pub fn ask(&self, program: Program, folder: &Path) -> Result<Finished> {
        self.run(program, folder, None, &mut |_: &[u8]| DeadlineChange::Same)
    }

    /// The first line that `tool` prints when it is given `argument` in the empty folder `scratch`.
    pub fn tool_version(&self, tool: &Path, argument: &str, scratch: &Path) -> Option<String> {
        let finished =
            self.ask(Program::new([tool, Path::new(argument)], Duration::from_secs(20)), scratch).ok()?;
        let line =
            finished.stdout.lines().chain(finished.stderr.lines()).find(|line| !line.trim().is_empty())?;
        finished.succeeded().then(|| clip(line.trim(), 200).into_owned())
    }
}

/// Whether programs are confined.
#[derive(Clone, Debug, PartialEq)]
pub enum Sandbox {
    On,
    Off,
    /// It is wanted, but the machine cannot provide it, for this reason.
    Unavailable(String),
}

impl Sandbox {
    /// Fails if the config requires a sandbox and there is none.
    pub fn must_meet(&self, mode: SandboxMode) -> Result<(), Problem> {
        match (self, mode) {
            (Self::Unavailable(why), SandboxMode::Require) => Err(Problem::new(
                format!("`sandbox` is `require`, but there is none here: {why}"),
                SANDBOX_FIX,
            )),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Sandbox {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::On => write!(formatter, "on"),
            Self::Off => write!(formatter, "off"),
            Self::Unavailable(why) => write!(formatter, "unavailable: {why}"),
        }
    }
}

/// Reads a file below `root`, following links only while they stay below it.
fn read_inside(root: &Path, path: &str) -> Result<Vec<u8>, String> {
    let file = root.join(path).canonicalize().map_err(|_| "does not exist")?;
    match file.metadata() {
        _ if !file.starts_with(root) => Err("is a link that leaves the workspace".into()),
        Ok(stat) if stat.is_file() && stat.len() <= LARGEST_FILE => {
            std::fs::read(file).map_err(|error| format!("cannot be read: {error}"))
        }
        _ => Err(format!("is not a regular file of at most {} MiB", LARGEST_FILE >> 20)),
    }
}
