//! Decides which candidates to keep, and whether the winner is really better. This module does no I/O.

mod adaptive;
mod allowance;
mod boundary;
mod cases;
mod comparison;
mod contest;
mod edits;
mod expression;
mod factorial;
mod frontier;
mod hill_climb;
mod kind;
mod lineage;
mod number;
mod observations;
mod pareto;
mod pool;
mod proposers;
mod race;
mod record;
mod registry;
mod saving;
mod source;
mod step;
#[cfg(test)]
mod tests;
mod verdict;

pub use allowance::{Limits, usual_passes};
pub use expression::Expression;
pub use factorial::{Design, MOST_PARTS, Pairing, PartEffect};
#[cfg(test)]
pub use kind::Parents;
pub use kind::{Contender, Standings, Strategy};
pub use number::{compare, figure, signed, tidy, with_decimals};
pub use observations::{Noise, Policy, Race, Rules};
pub use pareto::{dominates, frontier};
pub use proposers::{PastProposal, choose_proposers};
pub use registry::STRATEGIES;
pub use saving::{Check, Need};
pub use source::{Arm, TrialDetails, TrialKey, TrialSource};
pub use step::Decision;
#[cfg(test)]
pub use step::Step;
pub use verdict::{
    Conclusion, FRESH_REPEATS_FROM, Goal, MetricKind, SHORTEST_TIME, Sampling, Staging, TIME_MARGIN,
    VerdictPlan, VerdictStatus, conclude, is_one_sided, is_saved_on_answers,
};
