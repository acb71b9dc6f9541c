//! `metaharness check`: what a run would meet, found out without calling the proposer.

mod baseline;
mod findings;
mod model;
mod project;
mod solvers;

pub use findings::{Finding, Level};
pub use project::check;
