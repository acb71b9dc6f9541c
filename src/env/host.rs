//! Runs programs directly on this machine, with no sandbox.

use std::path::Path;

use anyhow::Result;

use super::program::CommandLine;
use super::{Environment, Program, Sandbox};
use crate::process::{Finished, Job, Listener, SandboxPaths};

/// This machine. It holds why there is no sandbox.
pub(super) struct Host(pub Sandbox);

/// This machine, for short questions to installed tools before a run has an environment of its own.
pub static HOST: &dyn Environment = &Host(Sandbox::Off);

impl Environment for Host {
    fn sandbox(&self) -> Sandbox {
        self.0.clone()
    }

    fn run(
        &self,
        program: Program,
        folder: &Path,
        _: Option<SandboxPaths>,
        listener: &mut dyn Listener,
    ) -> Result<Finished> {
        job_for(program, folder).run_with(listener)
    }
}

pub(super) fn job_for(program: Program, folder: &Path) -> Job {
    let mut job = match program.command {
        CommandLine::Shell(command) => Job::shell(&command, folder, program.timeout),
        CommandLine::Arguments(arguments) => Job::new(arguments, folder, program.timeout),
    };
    for name in program.removed {
        job = job.without_env(name);
    }
    for (name, value) in program.defaults.and(program.variables).0 {
        job = job.env(name, value);
    }
    job.stdin(program.stdin).slow_to_stop(program.is_slow_to_stop)
}
