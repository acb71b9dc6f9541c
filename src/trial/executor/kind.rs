//! The `Executor` trait. An executor only runs batches: the cache, the cap and every decision stay with the caller.

use std::path::Path;

use anyhow::Result;
use schemars::{Schema, SchemaGenerator};

use crate::budget::{Cap, Halt};
use crate::config::{Credentials, Project};
use crate::env::RunContext;
use crate::input::{Problem, invalid};
use crate::store::CandidateId;
use crate::task::{ProjectFiles, TaskSets, TrialBatch, TrialSink};

/// What an executor will be asked to run.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub project: &'a Project,
    pub sets: &'a TaskSets,
    pub files: &'a ProjectFiles,
}

/// A place for trials, as the config describes it.
pub trait Executor: Send + Sync {
    /// Whether trials run on this machine, which must then have their programs.
    fn runs_here(&self) -> bool;

    /// Gets ready to run the batches of one run. `store` is the run's snapshot store.
    fn start<'a>(
        &'a self,
        workload: Workload<'a>,
        context: &'a RunContext<'a>,
        store: &Path,
    ) -> Result<Box<dyn Workers + 'a>>;

    /// Makes sure that it can run the workload, before a run exists. Returns where trials will run, if not here.
    fn connect(&self, _workload: Workload) -> Result<Option<String>, ConnectError> {
        Ok(None)
    }

    /// What lets this machine use it.
    fn credentials(&self) -> Credentials {
        Credentials::default()
    }

    /// What in the config will not work with it as the user may expect.
    fn warnings(&self, _project: &Project) -> Vec<Problem> {
        Vec::new()
    }
}

/// An executor at work for one run. It is called from up to `width` threads at once.
pub trait Workers: Sync {
    /// How many batches should be under way at once.
    fn width(&self) -> usize;

    /// Whether the user chose that number, and with it how many steps may be in flight when the cap is reached.
    fn is_width_chosen(&self) -> bool {
        true
    }

    /// Runs the batch, and gives `sink` each of its trials once.
    fn run(&self, batch: &TrialBatch, sink: &mut dyn TrialSink) -> Result<(), BatchError>;

    /// Whether some batches were put off, and their trials should be asked for again now that all have ended.
    fn has_put_off(&self) -> Result<bool, BatchError> {
        Ok(false)
    }
}

/// Why a batch did not finish.
#[derive(Debug)]
pub enum BatchError {
    Halt(Halt),
    Lost(LostBatch),
}

impl BatchError {
    /// The cap that was reached, if that is why.
    pub fn cap(&self) -> Option<Cap> {
        match self {
            Self::Halt(halt) => halt.cap(),
            Self::Lost(_) => None,
        }
    }
}

impl<E: Into<Halt>> From<E> for BatchError {
    fn from(error: E) -> Self {
        Self::Halt(error.into())
    }
}

/// Every try of a batch lost its worker. The candidate may be the cause, as when it uses up a machine's memory.
#[derive(Debug)]
pub struct LostBatch {
    pub candidate: CandidateId,
    /// The error of a run that stops for it.
    pub message: String,
    /// What happened, to follow "gave no score" in the outcome of a candidate that is blamed for it.
    pub reason: String,
    /// What to do when it keeps happening to every candidate.
    pub advice: &'static str,
}

/// Why an executor cannot be used.
pub enum ConnectError {
    /// The user can mend it.
    Unusable(Problem),
    Halt(Halt),
}

impl From<Problem> for ConnectError {
    fn from(problem: Problem) -> Self {
        Self::Unusable(problem)
    }
}

impl From<anyhow::Error> for ConnectError {
    fn from(error: anyhow::Error) -> Self {
        Self::Halt(error.into())
    }
}

impl ConnectError {
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Unusable(problem) => invalid!("{problem}"),
            Self::Halt(halt) => halt.into_error(),
        }
    }
}

/// One kind of executor.
pub struct ExecutorKind {
    pub name: &'static str,
    /// The JSON Schema of the config's block with its name, if it has options.
    pub schema: Option<fn(&mut SchemaGenerator) -> Schema>,
    /// Checks that block, and adds its defaults to the config.
    pub(super) configure: fn(&mut Project) -> Result<Box<dyn Executor>>,
}
