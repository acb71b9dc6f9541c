//! The config's `agent_checks`: commands and rubrics that each make a metric of a solver's work.

mod checks;
mod record;

pub use checks::{AgentChecks, CommandFailure, Work};
pub(super) use record::{CheckedTrial, resume_trial};
