//! Runs programs on this machine, in a user and a mount namespace that enforce their limits.

use std::path::Path;

use anyhow::Result;

use super::host::job_for;
use super::{Environment, Program, Sandbox};
use crate::process::{Finished, Listener, SandboxPaths};

pub(super) struct Namespace;

impl Environment for Namespace {
    fn sandbox(&self) -> Sandbox {
        Sandbox::On
    }

    fn run(
        &self,
        program: Program,
        folder: &Path,
        limits: Option<SandboxPaths>,
        listener: &mut dyn Listener,
    ) -> Result<Finished> {
        job_for(program, folder).confined(limits).run_with(listener)
    }
}
