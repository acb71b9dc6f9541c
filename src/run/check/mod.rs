//! `metaharness check`: what a run would meet, found out without calling the proposer.

mod agent_checks;
mod baseline;
mod findings;
mod graders;
mod model;
mod project;
mod readable;
mod solutions;
mod solvers;
mod verifiers;

pub use findings::{Finding, Level};
pub(super) use graders::prove_graders;
pub use project::check;
pub(super) use verifiers::prove_verifiers;
