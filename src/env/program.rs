//! A description of a program to run, whatever environment runs it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Variables;

/// What to start.
#[derive(Clone, Debug)]
pub enum CommandLine {
    /// A line for the shell.
    Shell(String),
    /// A program and its arguments.
    Arguments(Vec<OsString>),
}

/// A program, with all that it is given.
#[derive(Clone, Debug)]
pub struct Program {
    pub command: CommandLine,
    pub timeout: Duration,
    /// Where it runs, if not in the workspace.
    pub folder: Option<PathBuf>,
    pub stdin: Vec<u8>,
    /// Variables that an experiment's variant may replace.
    pub defaults: Variables,
    pub variables: Variables,
    /// Variables of ours that it does not inherit.
    pub removed: Vec<String>,
    /// Files that it needs, although its role may not read the folder that they are in.
    pub readable: Vec<PathBuf>,
    /// Whether it needs longer than most to clean up after SIGTERM.
    pub is_slow_to_stop: bool,
}

impl Program {
    fn of(command: CommandLine, timeout: Duration) -> Self {
        Self {
            command,
            timeout,
            folder: None,
            stdin: Vec::new(),
            defaults: Variables::default(),
            variables: Variables::default(),
            removed: Vec::new(),
            readable: Vec::new(),
            is_slow_to_stop: false,
        }
    }

    pub fn new(arguments: impl IntoIterator<Item = impl Into<OsString>>, timeout: Duration) -> Self {
        Self::of(CommandLine::Arguments(arguments.into_iter().map(Into::into).collect()), timeout)
    }

    pub fn shell(command: &str, timeout: Duration) -> Self {
        Self::of(CommandLine::Shell(command.to_owned()), timeout)
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.folder = Some(folder.to_owned());
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    pub fn defaults(mut self, more: Variables) -> Self {
        self.defaults = self.defaults.and(more);
        self
    }

    pub fn variables(mut self, more: Variables) -> Self {
        self.variables = self.variables.and(more);
        self
    }

    pub fn without(mut self, variable: &str) -> Self {
        self.removed.push(variable.to_owned());
        self
    }

    pub fn reading(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        self.readable.extend(files);
        self
    }
}
