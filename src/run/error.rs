//! The ways in which a run, or the measuring of a candidate, can end early.

use anyhow::anyhow;

use super::hashes::{Tampered, list};
use crate::budget::{Cap, Halt};
use crate::store::Outcome;
use crate::trial::BatchError;

/// Why a run stopped before its end.
#[derive(Debug)]
pub enum RunError {
    Halt(Halt),
    /// Files that scores depend on have changed.
    Tampered(Tampered),
    /// The baseline cannot be scored. The text completes the sentence "the baseline …".
    BrokenBaseline(String),
}

impl RunError {
    /// The cap that was reached, if that is why.
    pub fn cap(&self) -> Option<Cap> {
        match self {
            Self::Halt(halt) => halt.cap(),
            _ => None,
        }
    }

    /// The error to show.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Halt(halt) => halt.into_error(),
            Self::Tampered(Tampered(files)) => anyhow!(
                "{} changed during the run, so this round's scores cannot be trusted and none was recorded",
                list(&files)
            ),
            Self::BrokenBaseline(problem) => anyhow!(
                "the baseline {problem}\nNo proposal was made. Mend the baseline or the task and start a new run; `metaharness check` tries both."
            ),
        }
    }
}

impl<E: Into<BatchError>> From<E> for RunError {
    fn from(error: E) -> Self {
        match error.into() {
            BatchError::Halt(halt) => Self::Halt(halt),
            BatchError::Lost(lost) => Self::Halt(Halt::Failed(anyhow!(lost.message))),
        }
    }
}

impl From<Tampered> for RunError {
    fn from(tampered: Tampered) -> Self {
        Self::Tampered(tampered)
    }
}

/// A candidate has no score, by its own fault.
#[derive(Debug)]
pub(super) struct NoScore {
    /// Where and why, to follow "gave no score".
    pub reason: String,
    pub outcome: Outcome,
}

impl std::fmt::Display for NoScore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "gave no score {}", self.reason)
    }
}

/// Why trials that the search asked for gave it no values.
#[derive(Debug)]
pub(super) enum MeasureError {
    NoScore(NoScore),
    Batch(BatchError),
}

impl From<BatchError> for MeasureError {
    fn from(error: BatchError) -> Self {
        Self::Batch(error)
    }
}
