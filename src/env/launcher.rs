//! The one way to start a program of a run: it gets its role's variables, keys and limits here.

use std::path::Path;

use anyhow::Result;

use super::pipeline::PipelineWatch;
use super::{
    Environment, Notice, Notify, Program, RedactedFiles, Retries, Role, Sandbox, SandboxPolicy, Variables,
};
use crate::config::Project;
use crate::process::{Finished, Listener, variables_holding};
use crate::workspace::CheckoutPool;

/// Starts a project's programs.
pub struct Launcher<'a> {
    pub project: &'a Project,
    pub pool: &'a CheckoutPool,
    pub environment: &'a dyn Environment,
    pub policy: SandboxPolicy,
    pub redacted: RedactedFiles,
    pub notify: Notify<'a>,
}

impl<'a> Launcher<'a> {
    pub fn retries(&self) -> Retries<'a> {
        Retries { retry: self.project.config.retry, notify: self.notify }
    }

    pub fn has_sandbox(&self) -> bool {
        self.environment.sandbox() == Sandbox::On
    }

    /// The variables that an experiment's variant gives to programs in `role`.
    fn variant_variables(&self, role: Role) -> impl Iterator<Item = (&'a String, &'a String)> {
        let cell = self.project.mode.cell().filter(|_| role.is_measured());
        cell.into_iter().flat_map(|cell| &cell.env)
    }

    /// Runs `program` in `folder`. `home` is the folder of its checkout, which it may write to.
    pub(super) fn run(
        &self,
        role: Role,
        mut program: Program,
        folder: &Path,
        home: &Path,
        listener: &mut dyn Listener,
    ) -> Result<Finished> {
        let project = self.project;
        program.variables = Variables::from_iter(self.variant_variables(role))
            .and(Variables::for_project(&project.dir, home))
            .and(program.variables);
        program.removed.extend(project.credentials.variables.iter().cloned());
        if !role.keeps_model_keys() {
            let keys = project.config.models().filter_map(|(_, model)| model.api_key_env.as_deref());
            program.removed.extend(keys.flat_map(variables_holding));
        }
        let limits = self.has_sandbox().then(|| self.policy.limits(role, home, &program.readable));
        let watch = PipelineWatch::attach(&mut program, home)?;
        let mut finished = self.environment.run(program, folder, limits, listener)?;
        if let Some(watch) = watch.filter(|_| finished.succeeded()) {
            finished.failed_stage = watch.failed_stage(&finished.stderr)?;
        }
        if let Some(stage) = &finished.failed_stage {
            (self.notify)(Notice::Warning(format!(
                "{stage}, and only the last stage decides the command's status; start the command with \
                 `set -o pipefail;` to make that a failure, or write `{{ STAGE || true; }}` if it is expected"
            )));
        }
        Ok(finished)
    }
}
