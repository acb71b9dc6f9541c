//! Intervals, tests and estimators. This module does no I/O, and uses no other module of the crate.

mod analysis;
mod clustering;
mod moments;
mod paired;
mod pareto;
mod permutation;
mod power;
mod rates;
mod scores;
mod seed;
mod spending;
#[cfg(test)]
mod studies;
mod summary;
mod trials;

pub use analysis::{Analysis, Comparison, Options, analyze};
pub use clustering::{chance_of_excess, chance_of_streak, chance_of_top_share, longest_streak};
pub use moments::{Moments, ROUNDING_TOLERANCE, differ, in_unit, largest, median, net, unit_for};
pub use paired::{LARGEST_SAMPLE, Paired, critical, detectable, smallest_sufficient};
pub use pareto::{Cost, NOISE_SHARE};
pub use power::{ALPHA, Z95};
pub use rates::wilson95;
pub use scores::{FEWEST_REPEATS, FEWEST_TASKS, Over, ScoreComparison, Scores};
pub use seed::{child_seed, derive_seed};
pub use spending::levels_of_looks;
pub use summary::Summary;
pub use trials::{Observation, TrialRow, Trials};
