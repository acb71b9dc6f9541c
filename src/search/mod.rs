//! Which candidates to keep, and whether the winner is really better. Pure: no I/O.

mod boundary;
mod cases;
mod comparison;
mod judge;
mod lab;
mod pool;
mod race;
mod record;
#[cfg(test)]
mod tests;
mod verdict;

pub use judge::{Accept, Estimate, Judge, Noise, Policy};
pub use lab::{Arm, Lab, Probe};
pub use race::Decision;
pub use verdict::{Conclusion, FRESH_REPEATS_FROM, Sampling, VerdictPlan, VerdictStatus, conclude};
