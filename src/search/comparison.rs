//! How far a candidate is ahead of the incumbent on what has been measured, and how surely.

use super::record::Record;
use crate::stats::{Moments, Paired, differ};

/// A lead below this share of the differences that it sums is rounding.
const CANCELLATION: f64 = 1e-10;

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The weighted mean difference on the cases that both arms have run.
    pub delta: f64,
    /// Its standard error as an estimate of the difference on all cases.
    pub se: f64,
    /// The candidate's trials that the incumbent has run too.
    pub pairs: usize,
    pub cases: usize,
}

impl Comparison {
    /// `noise` is each case's variance, and `correlation` the share of it that follows the seed.
    pub fn new(
        candidate: &Record,
        incumbent: &Record,
        weights: &[f64],
        noise: &[f64],
        correlation: f64,
    ) -> Self {
        let (mut seen, mut variance, mut pairs, mut cases) = (0.0, 0.0, 0, 0);
        let mut shares = Vec::new();
        for (case, &weight) in weights.iter().enumerate() {
            let ours = candidate.moments(case);
            let theirs = incumbent.moments(case);
            if ours.count == 0 || theirs.count == 0 {
                continue;
            }
            let shared: Moments = candidate.pairs(incumbent, case).map(|(_, value)| value).collect();
            pairs += shared.count as usize;
            cases += 1;
            if weight == 0.0 {
                continue;
            }
            // The incumbent's other seeds help as far as seeds do not matter: a control variate.
            let follow = if shared.count == ours.count { correlation } else { 0.0 };
            let bar = theirs.mean + follow * (shared.mean - theirs.mean);
            let spread = (1.0 - follow * follow) / f64::from(ours.count)
                + (1.0 - follow).powi(2) / f64::from(theirs.count);
            shares.push(if differ(ours.mean, bar) { weight * (ours.mean - bar) } else { 0.0 });
            variance += weight * weight * noise[case] * spread;
            seen += weight;
        }
        if shares.is_empty() {
            return Self { delta: 0.0, se: f64::INFINITY, pairs, cases };
        }
        let sum: f64 = shares.iter().sum();
        let size: f64 = shares.iter().map(|share| share.abs()).sum();
        let delta = if sum.abs() > CANCELLATION * size { sum / seen } else { 0.0 };
        let mut se = variance.sqrt() / seen;
        if cases < weights.len() {
            // The cases not yet run may differ from these, however quiet the trials are.
            let between = Paired::over_cases(&shares, 0.0).map_or(f64::INFINITY, |test| test.se());
            se = se.max(between * shares.len() as f64 / seen * (1.0 - seen).max(f64::EPSILON).sqrt());
        }
        Self { delta, se, pairs, cases }
    }
}
