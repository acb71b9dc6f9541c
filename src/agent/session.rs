//! What an agent is given for one session.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::env::{Program, Role, RunContext, Variables, Workspace};
use crate::process::{Finished, Listener};
use crate::workspace::Scope;

/// One piece of work for an agent, in a workspace.
#[derive(Clone)]
pub struct Session<'a> {
    pub context: &'a RunContext<'a>,
    pub workspace: &'a Workspace<'a>,
    /// Whether the agent works as a proposer or as a solver.
    pub role: Role,
    pub prompt: &'a str,
    pub timeout: Duration,
    /// What is left to spend, for an agent that takes a limit of its own.
    pub max_usd: Option<f64>,
    pub variables: Variables,
    /// The files that the agent needs to run, which the sandbox might otherwise hide from its role.
    pub readable: &'a [PathBuf],
    /// Where an agent CLI's events are appended as they come.
    pub stream_file: &'a Path,
    /// A folder for the agent's other records, if they are wanted.
    pub folder: Option<&'a Path>,
    /// Which of the run's proposals, or of the trial's attempts, this is. It counts from 1.
    pub number: usize,
    /// The phrases that the search tasks explicitly require in files.
    pub required_text: &'a [RequiredText<'a>],
    /// What an agent with no tools may edit.
    pub editable: Option<&'a Editable<'a>>,
}

/// The files that a reply may change.
pub struct Editable<'a> {
    pub scope: &'a Scope,
    /// The files of the scope that the prompt holds, each with its text.
    pub shown: BTreeMap<String, String>,
    /// The one file of the scope, if it has no other.
    pub only_file: Option<String>,
    /// No file may grow beyond this.
    pub max_file_bytes: usize,
}

/// Phrases that a file must hold.
#[derive(Clone, Copy)]
pub struct RequiredText<'a> {
    pub path: &'a str,
    pub phrases: &'a [String],
}

impl<'a> RequiredText<'a> {
    /// The phrases that the file lacks. The error completes the sentence "the file …".
    pub fn missing_in(&self, workspace: &Workspace) -> Result<Vec<&'a String>, String> {
        let text = String::from_utf8_lossy(&workspace.read_file(self.path)?).replace("\r\n", "\n");
        Ok(self.phrases.iter().filter(|phrase| !text.contains(&phrase.replace("\r\n", "\n"))).collect())
    }
}

impl Session<'_> {
    /// The name of a proposer's `stream_file`.
    pub const STREAM_FILE: &'static str = "stdout.jsonl";
    /// The file of `folder` in which an agent lists its events, as a JSON array.
    pub const EVENTS_FILE: &'static str = "events.json";

    /// The readable transcript that lies beside a `stream_file`.
    pub fn transcript_of(stream_file: &Path) -> PathBuf {
        stream_file.with_extension("transcript.txt")
    }

    /// Runs the agent's program in the workspace. `model` is the one that it was asked to use.
    pub fn run(
        &self,
        program: Program,
        model: Option<&str>,
        listener: &mut dyn Listener,
    ) -> Result<Finished> {
        let program = program
            .defaults(Variables::default().model(model.unwrap_or_default()))
            .variables(self.variables.clone())
            .reading(self.readable.iter().cloned());
        self.workspace.run_with(self.role, program, listener)
    }
}
