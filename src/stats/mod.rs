//! Intervals, tests and estimators. Pure: no I/O.

mod moments;
mod paired;

pub use moments::{Moments, differ};
pub use paired::{Paired, detectable, smallest_sufficient};
