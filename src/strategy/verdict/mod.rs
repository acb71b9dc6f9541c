//! The verdict: the baseline against the winner, on fresh trials.

mod analysis;
mod conclude;
mod conclusion;
mod metrics;
mod plan;
mod sample;
mod significance;
mod stages;

pub use conclude::conclude;
pub use conclusion::{Conclusion, VerdictStatus};
pub use metrics::{SHORTEST_TIME, TIME_MARGIN, is_one_sided, is_saved_on_answers};
pub use plan::{FRESH_REPEATS_FROM, Goal, MetricKind, Sampling, Staging, VerdictPlan};
