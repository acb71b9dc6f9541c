//! The `TaskType` trait, and the entry by which the registry knows each type.

use std::path::PathBuf;

use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{CaseProof, CommandFailure, Loader, Preparation, Properties, Proving, TaskInfo, TaskRun};
use crate::agent::{Agent, RequiredText};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::{Input, Repository, RunContext};
use crate::grader::{CaseData, Grader};
use crate::input::{JsonPlace, Object, default_options, to_object};

/// The part of a task that depends on its `type`.
pub trait TaskType: Send + Sync {
    fn properties(&self) -> Properties;

    /// The project's files that its scores depend on. These alone are hashed, hidden and shipped for it.
    fn inputs(&self) -> Vec<Input>;

    /// Runs the cases of `run`, and saves each trial as soon as it has it.
    fn run(&self, run: &TaskRun) -> Result<(), Halt>;

    /// Its cases, of which `seed` draws any sample. By default the task is a single case.
    fn cases(&self, _task: &TaskInfo, _seed: u64) -> Result<Vec<CaseData>> {
        Ok(vec![CaseData::default()])
    }

    /// Whether only running it shows its cases. Until then it is a single case with no id, whose trial has the list
    /// as its `output`. Its other trials say which run of its command gave them, so its start can be measured.
    fn lists_cases(&self) -> bool {
        false
    }

    /// The places beside its inputs through which a proposer could read its cases.
    fn hidden_from_proposers(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What must run before its cases, once for each tree and repeat.
    fn preparation(&self) -> Option<&Preparation> {
        None
    }

    /// What a case asks, if asking the same in a search case and a held-out case would be a leak.
    fn question(&self, _case: &CaseData) -> Option<String> {
        None
    }

    /// The repository whose commits it works on.
    fn repository(&self) -> Option<&Repository> {
        None
    }

    /// What grades its answers, if its command does not give the score itself.
    fn grader(&self) -> Option<&dyn Grader> {
        None
    }

    /// The agent that does its work.
    fn solver(&self) -> Option<&dyn Agent> {
        None
    }

    /// What its scores depend on beside its keys and its files, in words. A resume may not change it.
    fn identity(&self) -> Option<String> {
        None
    }

    /// Text that it says outright a file must hold, which the stand-in proposer adds.
    fn required_text(&self) -> Option<RequiredText<'_>> {
        None
    }

    /// Refuses a machine that lacks what it needs, beside its solver, before anything is spent.
    fn check_machine(&self, _project: &Project) -> Result<()> {
        Ok(())
    }

    /// What its check makes of the baseline when its solver has done nothing. This calls no model.
    fn check_untouched(&self, _context: &RunContext, _task: &TaskInfo) -> Result<Option<Checked>> {
        Ok(None)
    }

    /// What its check makes of its known solution, if it has one. This calls no model.
    fn check_solved(&self, _context: &RunContext, _task: &TaskInfo) -> Result<Option<Checked>> {
        Ok(None)
    }

    /// When [`Self::prove_cases`] is called.
    fn proving(&self) -> Proving {
        Proving::Never
    }

    /// Scores each of these cases on its known solution, and on no work at all. This calls no model.
    fn prove_cases(
        &self,
        _context: &RunContext,
        _task: &TaskInfo,
        _cases: &[&CaseData],
    ) -> Result<Vec<CaseProof>> {
        Ok(Vec::new())
    }

    /// The commands of `agent_checks` that measure nothing when its solver has done nothing. This calls no model.
    fn try_agent_checks(&self, _context: &RunContext, _task: &TaskInfo) -> Result<Vec<CommandFailure>> {
        Ok(Vec::new())
    }
}

/// What the check of a solver's work has shown.
pub struct Checked {
    pub passed: bool,
    /// Whether the tests could run at all.
    pub has_run: bool,
    /// Whether the shell could not find or start a program.
    pub lacks_program: bool,
    /// Whether the test runner left a report that cannot be read.
    pub is_report_unreadable: bool,
    /// Whether named tests decided, and not an exit status.
    pub is_by_test: bool,
    /// How it ended, as a sentence about "the check".
    pub ending: String,
    pub output: String,
}

/// Why a task cannot be read.
pub enum TaskFault {
    /// What is wrong and the fix. The caller adds which task it is.
    Problem(String),
    /// An error that names its own place.
    Located(anyhow::Error),
}

impl<S: Into<String>> From<S> for TaskFault {
    fn from(problem: S) -> Self {
        Self::Problem(problem.into())
    }
}

/// A type that a task file can name.
pub(super) trait Configurable: TaskType + Sized + 'static {
    const NAME: &'static str;
    /// Its own keys. Those that were given are part of the task's hash, so one that may be left out is an `Option`.
    type Options: Default + Serialize + DeserializeOwned + JsonSchema;

    /// Checks the options. It may rewrite one that has several spellings into the form that is hashed.
    fn new(options: &mut Self::Options, place: &JsonPlace, loader: &mut Loader) -> Result<Self, TaskFault>;
}

/// Makes a task from its own keys. Also returns them in the form that is hashed.
type Build = fn(Object, &JsonPlace, &mut Loader) -> Result<(Box<dyn TaskType>, Object), TaskFault>;

/// One type of task.
pub(super) struct TaskKind {
    pub name: &'static str,
    pub defaults: fn() -> Object,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub build: Build,
}

impl TaskKind {
    pub const fn of<T: Configurable>() -> Self {
        Self {
            name: T::NAME,
            defaults: default_options::<T::Options>,
            schema: T::Options::json_schema,
            build: |keys, place, loader| {
                let mut options: T::Options = place.parse(keys.into()).map_err(TaskFault::Located)?;
                let task = T::new(&mut options, place, loader)?;
                Ok((Box::new(task), to_object(&options)))
            },
        }
    }
}

/// The text of a key that must be given and not blank.
pub(super) fn required(key: &str, value: &Option<String>) -> Result<String, String> {
    let text = value.clone().filter(|text| !text.trim().is_empty());
    text.ok_or(format!("the key `{key}` is missing; add it"))
}
