//! Which candidates to keep, and whether the winner is really better. Pure: no I/O.

mod boundary;
mod cases;
mod comparison;
mod expression;
mod frontier;
mod judge;
mod lab;
mod number;
mod pool;
mod race;
mod record;
#[cfg(test)]
mod tests;
mod verdict;

pub use expression::Expression;
pub use frontier::{case_wins, dominates, draw_weighted, frontier, merge_promise};
pub use judge::{Judge, Noise, Policy};
pub use lab::{Arm, Lab, Probe};
pub use number::{compare, figure, signed, tidy};
pub use race::PASSES_PER_CANDIDATE;
pub use verdict::{Conclusion, FRESH_REPEATS_FROM, Sampling, VerdictPlan, VerdictStatus, conclude};
