//! Why paid work stopped before it had a result.

use anyhow::anyhow;

use crate::model::{CallRecords, Fault};
use crate::process::Interrupted;
use crate::store::StopReason;

/// Why work stopped. It is deliberately no `std::error::Error`, so `?` cannot turn it into an error of unknown kind.
#[derive(Debug)]
pub enum Halt {
    /// Ctrl-C, or another signal.
    Interrupted,
    /// The next step does not fit under the cap.
    OutOfMoney,
    /// The next trials do not fit under the cap on trials.
    OutOfTrials,
    /// Something that the user must mend.
    Failed(anyhow::Error),
}

/// A limit that a resume can raise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cap {
    Usd,
    Trials,
}

impl Cap {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Usd => "--max-usd",
            Self::Trials => "--max-trials",
        }
    }

    pub fn halt(self) -> Halt {
        match self {
            Self::Usd => Halt::OutOfMoney,
            Self::Trials => Halt::OutOfTrials,
        }
    }

    pub fn stop_reason(self) -> StopReason {
        match self {
            Self::Usd => StopReason::MaxUsd,
            Self::Trials => StopReason::MaxTrials,
        }
    }

    /// The `note` of a verdict that it has cut short.
    pub fn note(self) -> String {
        format!("{} was reached first; resume with a higher cap", self.flag())
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        let error = error.into();
        // A signal can end any wait, however deep in the modules below this one.
        if error.is::<Interrupted>() { Self::Interrupted } else { Self::Failed(error) }
    }
}

impl Halt {
    /// The error to show, once nothing depends on its kind any more.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Interrupted => Interrupted.into(),
            Self::OutOfMoney => anyhow!("the next step does not fit under --max-usd"),
            Self::OutOfTrials => anyhow!("the next step does not fit under --max-trials"),
            Self::Failed(error) => error,
        }
    }

    /// The cap that was reached, if that is why.
    pub fn cap(&self) -> Option<Cap> {
        match self {
            Self::OutOfMoney => Some(Cap::Usd),
            Self::OutOfTrials => Some(Cap::Trials),
            Self::Interrupted | Self::Failed(_) => None,
        }
    }
}

/// The outage that some model calls met, if they met one. A fault that no retry mends halts the work.
pub fn outage_of(records: &CallRecords) -> Result<Option<String>, Halt> {
    match &records.fault {
        None => Ok(None),
        Some(Fault::Outage(problem)) => Ok(Some(problem.clone())),
        Some(Fault::OutOfMoney) => Err(Halt::OutOfMoney),
        Some(Fault::Fatal(problem)) => Err(anyhow!("{problem}").into()),
    }
}
