//! A command line ready to run, and what it is built from.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use crate::config::{AgentOptions, resolve};
use crate::process::Job;

/// Enough to ride out a blip without losing the agent's work; longer waits are the engine's.
const DEFAULT_REQUEST_RETRIES: u32 = 2;

/// What to run in the workspace. `env` is added to the user's environment; `stdin` must be closed once written.
#[derive(Clone, Debug)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    pub stdin: String,
}

impl Launch {
    pub(super) fn new(binary: &str, prompt: &str) -> Launch {
        // A leading slash would run one of the CLI's own commands instead of asking the model.
        let stdin =
            if prompt.trim_start().starts_with('/') { format!("Task:\n{prompt}") } else { prompt.to_owned() };
        Launch { argv: vec![binary.into()], env: Vec::new(), stdin }
    }

    /// The job that runs it in `workspace`.
    pub fn into_job(self, workspace: &Path, timeout: Duration) -> Job {
        let job = Job::new(self.argv, workspace, timeout).stdin(self.stdin);
        self.env.iter().fold(job, |job, (name, value)| job.env(name, value))
    }

    pub(super) fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    }

    /// Adds `name value` if there is a value.
    pub(super) fn flag(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.args([name.as_ref(), value.as_ref()]);
        }
    }

    pub(super) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.retain(|(earlier, _)| earlier != name);
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
    }
}

/// One attempt's inputs.
pub(super) struct Call<'a> {
    pub options: &'a AgentOptions,
    pub workspace: &'a Path,
    pub scratch: &'a Path,
    pub max_usd: Option<f64>,
}

impl Call<'_> {
    pub fn request_retries(&self) -> u32 {
        self.options.request_retries.unwrap_or(DEFAULT_REQUEST_RETRIES)
    }

    /// A path from the environment that the CLI would get.
    pub fn env_path(&self, name: &str) -> Option<PathBuf> {
        let value = self.options.env.get(name).map(OsString::from).or_else(|| std::env::var_os(name));
        value.filter(|value| !value.is_empty()).map(PathBuf::from)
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

/// An option's value, where an empty string counts as none.
pub(super) fn given(option: &Option<String>) -> Option<&str> {
    option.as_deref().filter(|value| !value.is_empty())
}
