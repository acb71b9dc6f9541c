//! How far a candidate is ahead of the incumbent on what has been measured, and how surely.

use super::pool::Pool;
use super::record::Record;
use crate::stats::{Moments, differ, in_unit};

/// A lead that is smaller than this share of the differences that it sums is only a rounding error.
const CANCELLATION: f64 = 1e-10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    /// The weighted mean difference on the cases that both arms have run.
    pub delta: f64,
    /// The standard error of `delta` that comes from noise.
    pub se: f64,
    /// The standard error that the cases which were not run add to it.
    pub unseen_se: f64,
    /// The lead in standard errors, with each case weighted by how often it was run. Unlike `delta`, it is not
    /// diluted by the cases that were not worth repeating. It is zero when no noise has been seen.
    pub z: f64,
    /// The precision behind `z`. A full pass against an incumbent that is known exactly gives 1.
    pub information: f64,
    /// Whether the candidate is ahead on the shared seeds alone.
    pub ahead_in_pairs: bool,
    /// The pairs of trials whose values differ.
    pub discordant: usize,
    /// The candidate's trials that the incumbent has run too.
    pub pairs: usize,
    pub cases: usize,
}

impl Comparison {
    /// `pool` has each case's variance, and `correlation` the share of it that follows the seed.
    pub fn new(
        candidate: &Record,
        incumbent: &Record,
        weights: &[f64],
        pool: &Pool,
        correlation: f64,
    ) -> Self {
        let mut lead = Self::default();
        // The weight of the cases that both arms have run.
        let mut seen = 0.0;
        // The sum of the differences without their signs.
        let mut size = 0.0;
        let mut variance = 0.0;
        // The variance of one full pass.
        let mut whole = 0.0;
        // The lead on the shared seeds alone.
        let mut paired = 0.0;
        let mut scores = Moments::default();
        let mut score_variance = 0.0;
        for (case, &weight) in weights.iter().enumerate() {
            let noise = weight * weight * pool.noise[case];
            whole += noise;
            let ours = candidate.moments(case);
            if ours.count == 0 {
                continue;
            }
            let theirs = incumbent.moments(case);
            let shared: Moments = candidate.pairs(incumbent, case).map(|(_, value)| value).collect();
            lead.pairs += shared.count as usize;
            lead.cases += 1;
            if weight == 0.0 || theirs.count == 0 {
                continue;
            }
            // This is a control variate: the less the seed matters, the more the incumbent's results at other seeds
            // count.
            let follow = if shared.count == ours.count { correlation } else { 0.0 };
            let reference = theirs.mean + follow * (shared.mean - theirs.mean);
            let spread = (1.0 - follow * follow) / f64::from(ours.count)
                + (1.0 - follow).powi(2) / f64::from(theirs.count);
            let share = if differ(ours.mean, reference) { weight * (ours.mean - reference) } else { 0.0 };
            lead.discordant += candidate.pairs(incumbent, case).filter(|(a, b)| differ(*a, *b)).count();
            paired += weight * (ours.mean - shared.mean);
            lead.delta += share;
            size += share.abs();
            seen += weight;
            variance += noise * spread;
            // The cases are weighted as Mantel and Haenszel weight strata.
            scores.add(in_unit(share, pool.unit) / spread);
            score_variance += noise / spread;
        }
        if seen == 0.0 {
            return lead;
        }
        lead.delta = if lead.delta.abs() > CANCELLATION * size { lead.delta / seen } else { 0.0 };
        lead.ahead_in_pairs = paired > CANCELLATION * size;
        lead.se = variance.sqrt() / seen * pool.unit;
        if score_variance > 0.0 {
            let count = f64::from(scores.count);
            // The cases that have not been run may differ from these, even if the trials have little noise.
            let unseen =
                (1.0 - seen).max(0.0) * (scores.squares + scores.mean.powi(2) - score_variance).max(0.0);
            let total = score_variance + unseen;
            lead.unseen_se = lead.se * (unseen / score_variance).sqrt();
            lead.z = count * scores.mean / total.sqrt();
            lead.information = (1.0 - correlation) * score_variance / whole * (score_variance / total);
        }
        lead
    }
}
