//! The `Agent` trait, and the entry by which the registry knows each kind of agent.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{HarnessFiles, Loaded, Outcome, Session};
use crate::budget::Halt;
use crate::config::{ModelConfig, Project};
use crate::env::{HOST, Program};
use crate::input::{JsonPlace, Object, Problem, default_options, members_among, to_object};

/// Something that edits a workspace when it is given a prompt.
pub trait Agent: Send + Sync {
    /// Its name in `backends`.
    fn name(&self) -> &'static str;

    /// The model that it was asked to use.
    fn model(&self) -> Option<&str>;

    /// Its settings that scores depend on, in words. A run stores them, and a resume may not change a solver's.
    fn identity(&self) -> Vec<String>;

    /// The files of a workspace that it may load as its main instructions, the usual one first.
    fn instruction_files(&self) -> &'static [&'static str];

    fn billing(&self) -> Billing;

    /// Works in the session's workspace, once. A failure of the agent is an outcome, and not an error.
    fn run(&self, session: &Session) -> Result<Outcome, Halt>;

    /// Its model, if it is only that. It then has no tools, and can read nothing but its prompt.
    fn direct(&self) -> Option<&Direct> {
        None
    }

    /// The user's command that it runs, which may name files of the project.
    fn command(&self) -> Option<&str> {
        None
    }

    /// The files or folders that it needs to run, apart from those that its command names.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The installed program that it runs, if it runs one.
    fn find_program(&self) -> Result<Option<PathBuf>, Problem> {
        Ok(None)
    }

    /// Adds its program's version and settings to `facts`, without calling a model.
    fn probe(&self, _facts: &mut Object) -> Result<()> {
        bail!("`{}` is not an agent CLI", self.name())
    }

    /// Its main instruction files in groups, of which it loads only the first that a workspace has. It is empty if
    /// they are not known.
    fn instruction_choices(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// What it would load of these files, if that is known.
    fn loads(&self, _files: &HarnessFiles) -> Option<Loaded> {
        None
    }

    /// The ways in which it would use the `studied` ones among `files` only in part.
    fn caveats(&self, _files: &HarnessFiles, _studied: &[&Path]) -> Vec<Problem> {
        Vec::new()
    }

    /// The user's own instruction files, outside any workspace, that it also loads.
    fn personal_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// How to try its own sandbox, if it needs one to work.
    fn sandbox_probe(&self) -> Option<SandboxProbe> {
        None
    }

    /// Warnings to show before it makes proposals.
    fn warnings(&self, _project: &Project) -> Vec<String> {
        Vec::new()
    }
}

/// A model that is asked through its API, with no program in between.
pub struct Direct {
    pub model: ModelConfig,
    /// The most tokens of its prompt.
    pub prompt_tokens: usize,
    /// The user's own template of that prompt, by its path in the project.
    pub template: Option<PathBuf>,
}

/// A program that calls no model, and succeeds if an agent's own sandbox can start.
pub struct SandboxProbe {
    pub program: Program,
    pub remedy: &'static str,
}

/// How an agent's cost becomes known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Billing {
    /// It is a stand-in that uses no model.
    NoModel,
    /// It reports its cost, or may do so.
    Reported,
    /// It reports only tokens, and the config has no prices for them, so a dollar cap cannot be enforced.
    NeedsPrices,
}

/// An agent that the config can name.
pub(super) trait Configurable: Agent + Sized + 'static {
    const NAME: &'static str;
    /// Whether it can be the solver of `agent` tasks.
    const CAN_SOLVE: bool;
    /// The block of `backends` that takes `--model` and `--proposal-timeout` when it is the proposer.
    const FLAGS_BLOCK: &'static str = Self::NAME;
    /// The keys of its block.
    type Options: Default + Serialize + DeserializeOwned + JsonSchema;

    /// Makes the agent. An error message begins with the key that is wrong.
    fn new(options: Self::Options, project_dir: &Path) -> Result<Self, String>;
}

/// Makes an agent from its block of `backends`. The error begins with the key at fault.
type Build = fn(&Object, &Project) -> Result<Box<dyn Agent>, String>;

/// One kind of agent.
pub struct AgentKind {
    pub name: &'static str,
    /// For a coding-agent CLI, which `init` looks for and `smoke` takes.
    pub cli: Option<CliFacts>,
    pub(super) can_solve: bool,
    pub(super) flags_block: &'static str,
    /// The key that `--model` sets.
    pub(super) model_key: &'static str,
    /// Its keys, each with its default.
    pub defaults: fn() -> Object,
    /// The JSON Schema of its block.
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    /// Checks the types of its own keys in a block, and adds the defaults.
    pub(super) read_options: fn(&Object, &JsonPlace) -> Result<Object>,
    pub(super) build: Build,
}

/// What is known of a coding-agent CLI without its options.
#[derive(Clone, Copy)]
pub struct CliFacts {
    /// The instruction file that it loads first.
    pub instruction_file: &'static str,
    /// The folder in which a new skill for it belongs.
    pub skills_folder: &'static str,
    /// Whether it says what it cost, so that a dollar cap needs no prices in the config.
    pub reports_cost: bool,
    /// What to do in place of setting a key that only other CLIs have.
    pub(super) alternatives: &'static [(&'static str, &'static str)],
}

impl AgentKind {
    pub(super) const fn of<A: Configurable>() -> Self {
        Self {
            name: A::NAME,
            cli: None,
            can_solve: A::CAN_SOLVE,
            flags_block: A::FLAGS_BLOCK,
            model_key: "model",
            defaults: default_options::<A::Options>,
            schema: A::Options::json_schema,
            read_options: read_options::<A::Options>,
            build: |block, project| Ok(Box::new(A::new(typed_options(block)?, &project.dir)?)),
        }
    }

    /// Whether its block has this key.
    pub fn takes(&self, key: &str) -> bool {
        (self.defaults)().contains_key(key)
    }
}

pub(super) fn read_options<T: Default + Serialize + DeserializeOwned>(
    block: &Object,
    place: &JsonPlace,
) -> Result<Object> {
    let options: T = place.parse(members_among(block, &default_options::<T>()))?;
    Ok(to_object(&options))
}

/// The keys of `T` in a block that [`read_options`] has checked.
pub(super) fn typed_options<T: Default + Serialize + DeserializeOwned>(block: &Object) -> Result<T, String> {
    let own: Value = members_among(block, &default_options::<T>());
    serde_json::from_value(own).map_err(|error| error.to_string())
}

/// The output of `program --version`. `scratch` is an empty folder to run it in.
pub fn version_of(program: &Path, scratch: &Path) -> Result<String, Problem> {
    HOST.tool_version(program, "--version", scratch).ok_or_else(|| {
        Problem::new(
            format!("`{} --version` fails", program.display()),
            "run it to see why, or install it again",
        )
    })
}
