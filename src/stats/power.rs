//! The effects that a two-sided test at the 5% level can detect, by the normal approximation.

use statrs::distribution::{ContinuousCDF, Normal};

/// The significance level of every test.
pub const ALPHA: f64 = 0.05;
/// The standard normal's 97.5th percentile.
pub const Z95: f64 = 1.959_963_984_540_054;
/// The standard normal's 80th percentile: the margin that gives a test 80% power.
pub const POWER_MARGIN: f64 = 0.841_621_233_572_914;
/// A comparison with less power than this is weak.
pub const ENOUGH_POWER: f64 = 0.8;

/// The chance of finding a true `effect` with an estimate whose standard error is `se`.
pub fn power(effect: f64, se: f64) -> f64 {
    let normal = Normal::standard();
    normal.cdf(effect / se - Z95) + normal.cdf(-effect / se - Z95)
}

/// The smallest true effect that is found with 80% power.
pub fn detectable_effect(se: f64) -> f64 {
    (Z95 + POWER_MARGIN) * se
}

/// The independent trials that each side needs to tell two pass rates apart with 80% power (Fleiss's formula,
/// without a continuity correction).
pub fn unpaired_trials(a: f64, b: f64) -> usize {
    let spread = |rate: f64| rate * (1.0 - rate);
    let margin = Z95 * (2.0 * spread(a.midpoint(b))).sqrt() + POWER_MARGIN * (spread(a) + spread(b)).sqrt();
    (margin / (a - b)).powi(2).ceil() as usize
}
