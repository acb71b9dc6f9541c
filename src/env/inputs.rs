//! How a task declares the files that its scores depend on. What is hashed, hidden and shipped follows from these.

use std::path::PathBuf;

/// Some of a task's files, and who uses them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub source: InputSource,
    pub used_as: Use,
}

/// Where the files are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InputSource {
    /// This file, or all files in this folder.
    Path(PathBuf),
    /// The project's files that this entry of `files` matches.
    Glob(String),
    /// The project's files that this command names, and those that its scripts name in turn.
    Command(String),
    /// This script of the project, and the files that it names in turn.
    Script(PathBuf),
    /// An installed tool in the project folder. Workers must have it, but it is not hashed or hidden.
    Tool(PathBuf),
    /// A folder that no proposer or candidate may look into. This alone neither hashes nor ships its files.
    Hidden(PathBuf),
}

/// What the files are used for, which decides who may read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// A table of cases. Only metaharness reads it, and workers get just the cases that they run.
    Cases,
    /// Tests or solutions that only metaharness reads, and copies to where they are needed.
    HiddenTests,
    /// What runs in the workspace to produce a score. Proposers may read it unless only held-out tasks need it.
    Scorer,
    /// What a grader runs, in the project folder. The candidate may not read it.
    Grader,
    /// What a solver is made of. It holds no answers, so it is hidden from nobody.
    Solver,
    /// What the task's `files` key names. Proposers may not read it if the task is held out.
    Declared,
}

impl Input {
    pub fn command(command: &str, used_as: Use) -> Self {
        Self { source: InputSource::Command(command.to_owned()), used_as }
    }

    pub fn script(path: PathBuf, used_as: Use) -> Self {
        Self { source: InputSource::Script(path), used_as }
    }

    pub fn path(path: PathBuf, used_as: Use) -> Self {
        Self { source: InputSource::Path(path), used_as }
    }
}
