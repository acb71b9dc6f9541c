//! The traits that each coding-agent CLI implements: how to start it, and how to read its events.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Call, Cause, CliInfo, CommonOptions, Event, Launch, Transcript};
use crate::agent::instructions::{HarnessFiles, Loading};
use crate::input::{Object, Problem};

/// A CLI's own options, and its command line.
pub trait Cli: Send + Sync + 'static {
    const INFO: &'static CliInfo;
    /// What it remembers between the lines of its output.
    type Stream: Stream + Default + 'static;

    /// The program, if the config names one.
    fn binary(&self) -> Option<&str>;

    /// Refuses options that it cannot honour. The error begins with the key at fault.
    fn check(&self, common: &CommonOptions) -> Result<(), String>;

    /// Adds its arguments and variables.
    fn launch(&self, call: &Call, launch: &mut Launch) -> Result<()>;

    /// How it finds its instructions when it is started by `launch`. Its settings among `files` may change that.
    fn loading(&self, common: &CommonOptions, files: &HarnessFiles) -> Loading;

    /// The files and folders of the user's own instructions that it loads, if they exist.
    fn personal_places(&self, common: &CommonOptions) -> Vec<PathBuf>;

    /// The ways in which it would use the `studied` ones among `files` only in part.
    fn caveats(&self, _common: &CommonOptions, _files: &HarnessFiles, _studied: &[&Path]) -> Vec<Problem> {
        Vec::new()
    }

    /// The arguments with which it runs an empty command in its own sandbox, if it needs one to work.
    fn sandbox_probe(&self, _common: &CommonOptions) -> Option<&'static [&'static str]> {
        None
    }

    /// The provider of its model, if the config chooses one. Scores depend on it.
    fn provider(&self) -> Option<&str> {
        None
    }

    /// The most model calls in one session, if there is a limit.
    fn max_turns(&self) -> Option<u32> {
        None
    }

    /// Adds what the model's server reports, such as its version, to `facts`.
    fn probe_server(&self, _common: &CommonOptions, _facts: &mut Object) -> Result<()> {
        Ok(())
    }
}

/// Reads the output of one session.
pub trait Stream {
    /// The events for a line, or `None` if its type is unknown.
    fn read(&mut self, transcript: &mut Transcript, line: &Value) -> Option<Vec<Event>>;

    /// A short form of a line that is not worth parsing whole.
    fn abridge(&self, _line: &str) -> Option<Value> {
        None
    }

    /// Records problems that the CLI reports only on standard error.
    fn read_stderr(&self, _transcript: &mut Transcript, _stderr: &str) {}

    /// What an exit status means when no event explains it.
    fn cause_of_exit(&self, _status: i32) -> Cause {
        Cause::Attempt
    }

    /// The HTTP status of the provider's refusal, if its exit status tells that.
    fn http_status_of_exit(&self, _status: i32) -> Option<u64> {
        None
    }

    /// Whether an exit with status 0 shows success even without a final event.
    fn is_exit_status_reliable(&self) -> bool {
        false
    }
}
