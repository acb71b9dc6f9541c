//! Matrices of runs. Each cell is an ordinary run, so the run folders hold all results and the state of a resume.

mod control;
mod estimate;
mod fingerprint;
mod folder;
mod freeze;
mod matrix;
mod outcome;
mod results;
mod runner;
mod spec;
mod trials;

pub use estimate::{Estimate, estimate};
pub use folder::Experiment;
pub use freeze::freeze;
pub use matrix::{Arm, Kind, Matrix};
pub use outcome::{CellOutcome, CellStatus};
pub use results::results;
pub use runner::Step;
pub use spec::{Changes, Spec};
