//! The optimization loop, sole owner of a run's state.
//!
//! A round's result follows from the finished rounds, its stored proposals and its trials. So a resume
//! simply runs the unfinished round again, and finds in the run folder whatever was already paid for.

mod ablate;
mod check;
mod check_agents;
mod contest;
mod events;
mod gates;
mod lineage;
mod open;
mod plan;
mod record;
mod refine;
mod round;
mod run;
mod seal;
mod verdict;
mod vet;

pub use ablate::{Ablation, Effect, ablate};
pub use check::{Finding, Level, check};
pub use events::Event;
pub use lineage::CONTEXT_METRICS;
pub use open::RunChoice;
pub use refine::Refinement;
pub use run::{Ended, optimize};
pub use vet::{most_verdict_trials, must_be_cappable, vet};
