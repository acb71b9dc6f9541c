//! `agent` tasks: a coding agent, the solver, works on an old commit under a candidate's harness files.

mod assignment;
mod checkouts;
mod solver;

mod trial;
mod workshop;

pub use assignment::Assignments;
pub use checkouts::Checkouts;
pub(super) use trial::{Unscored, run};
pub use workshop::Workshop;
