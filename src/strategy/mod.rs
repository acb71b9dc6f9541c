//! Decides which candidates to keep, and whether the winner is really better. This module does no I/O.

mod boundary;
mod cases;
mod comparison;
mod expression;
mod frontier;
mod hill_climb;
mod kind;
mod number;
mod observations;
mod pareto;
mod pool;
mod race;
mod record;
mod registry;
mod source;
#[cfg(test)]
mod tests;
mod verdict;

pub use expression::Expression;
#[cfg(test)]
pub use kind::Parents;
pub use kind::{Contender, Standings, Strategy};
pub use number::{compare, figure, signed, tidy, with_decimals};
pub use observations::{Noise, Policy, Race};
pub use pareto::{dominates, frontier};
#[cfg(test)]
pub use race::Step;
pub use race::{Decision, PASSES_PER_CANDIDATE};
pub use registry::STRATEGIES;
pub use source::{Arm, TrialKey, TrialSource};
pub use verdict::{Conclusion, FRESH_REPEATS_FROM, Sampling, VerdictPlan, VerdictStatus, conclude};
