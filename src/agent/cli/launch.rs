//! A command line ready to run, and what it is built from.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::CommonOptions;
use crate::config::resolve;
use crate::env::Program;

/// Two retries get through a brief outage without losing the agent's work. Longer ones are left to the run's own
/// retries.
const DEFAULT_REQUEST_RETRIES: u32 = 2;

/// What to run in the workspace. `env` is added to the user's environment; `stdin` must be closed once written.
#[derive(Clone, Debug)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    pub stdin: String,
    fixed: Vec<&'static str>,
}

impl Launch {
    pub fn new(binary: &str, prompt: &str) -> Launch {
        // A leading slash would run one of the CLI's own commands instead of asking the model.
        let stdin =
            if prompt.trim_start().starts_with('/') { format!("Task:\n{prompt}") } else { prompt.to_owned() };
        Launch { argv: vec![binary.into()], env: Vec::new(), stdin, fixed: Vec::new() }
    }

    pub(super) fn into_program(self, timeout: Duration) -> Program {
        Program::new(self.argv, timeout).stdin(self.stdin).variables(self.env.into_iter().collect())
    }

    /// Adds the user's `extra_args` and `env`. They come last, so that they override our own.
    pub(super) fn add_own_options(&mut self, options: &CommonOptions) {
        self.args(&options.extra_args);
        for (name, value) in &options.env {
            if !self.fixed.contains(&name.as_str()) {
                self.set(name, value);
            }
        }
    }

    /// Sets a variable that the user's `env` does not replace.
    pub fn set_fixed(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.set(name, value);
        self.fixed.push(name);
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    }

    /// Adds `name value` if there is a value.
    pub fn flag(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.args([name.as_ref(), value.as_ref()]);
        }
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.retain(|(earlier, _)| earlier != name);
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
    }
}

/// One session's inputs.
pub struct Call<'a> {
    pub options: &'a CommonOptions,
    /// The working folder, as an absolute path. Empty folders may be made in it.
    pub workspace: &'a Path,
    /// A private folder outside it that the CLI can write to.
    pub scratch: &'a Path,
    /// What is left to spend.
    pub max_usd: Option<f64>,
}

impl Call<'_> {
    /// How often the CLI repeats a failed request, given what the config says.
    pub fn request_retries(&self, configured: Option<u32>) -> u32 {
        configured.unwrap_or(DEFAULT_REQUEST_RETRIES)
    }

    /// The folders around the workspace, with links resolved as the CLI will see them.
    pub fn enclosing_folders(&self) -> Vec<PathBuf> {
        resolve(self.workspace).ancestors().skip(1).map(Path::to_owned).collect()
    }

    pub fn scratch_folder(&self, name: &str) -> anyhow::Result<PathBuf> {
        let folder = self.scratch.join(name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Makes an empty folder in the workspace unless the name is taken. Returns it unless it is a file or a link.
    pub fn workspace_folder(&self, name: &str) -> anyhow::Result<Option<PathBuf>> {
        let folder = self.workspace.join(name);
        if let Ok(metadata) = folder.symlink_metadata() {
            return Ok(metadata.is_dir().then_some(folder));
        }
        fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Some(folder))
    }
}
