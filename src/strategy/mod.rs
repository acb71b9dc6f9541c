//! Decides which candidates to keep, and whether the winner is really better. This module does no I/O.

mod boundary;
mod cases;
mod comparison;
mod expression;
mod frontier;
mod number;
mod observations;
mod pool;
mod race;
mod record;
mod source;
#[cfg(test)]
mod tests;
mod verdict;

pub use expression::Expression;
pub use frontier::{case_wins, dominates, draw_weighted, frontier, merge_promise};
pub use number::{compare, figure, signed, tidy};
pub use observations::{Noise, Policy, Race};
pub use race::PASSES_PER_CANDIDATE;
pub use source::{Arm, TrialKey, TrialSource};
pub use verdict::{Conclusion, FRESH_REPEATS_FROM, Sampling, VerdictPlan, VerdictStatus, conclude};
