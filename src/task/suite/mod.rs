//! The `suite` task: one command runs many cases, and writes a result for each.

mod costs;
mod kind;
mod list;
mod process;
mod trials;

pub(super) use kind::Suite;
