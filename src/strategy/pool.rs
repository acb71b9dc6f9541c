//! Pools the results of recent arms to estimate, for each case, its noise and how well it tells arms apart.

use super::record::Record;
use crate::stats::{Moments, in_unit, largest, unit_for};

/// A case's own variance is blended with the average case's, which counts as this many repeats.
const PRIOR_REPEATS: f64 = 2.0;
/// The same for its spread over all arms.
const PRIOR_VALUES: f64 = 4.0;
/// The weight of a case's room to improve, relative to its spread. It makes a case that always fails rank above one
/// that always passes.
const HEADROOM: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Pool {
    /// The variance of one trial, by case, in squares of `unit`.
    pub noise: Vec<f64>,
    /// The unit of all that the pool holds. It is 1 unless the scores are extreme.
    pub unit: f64,
    /// Whether any case was repeated. If none was, `noise` is all zeros and means nothing.
    pub repeated: bool,
    /// All values of a case, whichever arm gave them.
    overall: Vec<Moments>,
    best_mean: f64,
}

impl Pool {
    pub fn new(records: &[&Record], weights: &[f64]) -> Self {
        let repeated = records.iter().filter(|record| record.rounds() > 1);
        let unit = unit_for(largest(repeated.map(|record| record.largest)));
        let mut overall = vec![Moments::default(); weights.len()];
        let mut within = vec![(0.0, 0.0); weights.len()];
        for record in records {
            for (case, cell) in record.cells(weights.len(), unit).into_iter().enumerate() {
                let (squares, freedom) = &mut within[case];
                *squares += cell.squares;
                *freedom += f64::from(cell.count.saturating_sub(1));
                overall[case].merge(cell);
            }
        }
        // The cases are averaged with their weights in the objective, so that a case with little weight and large
        // scores does not dominate.
        let mut all_squares = 0.0;
        let mut all_freedom = 0.0;
        for ((squares, freedom), weight) in within.iter().zip(weights) {
            all_squares += weight * weight * squares;
            all_freedom += weight * weight * freedom;
        }
        let repeated = all_freedom > 0.0;
        let average = if repeated { all_squares / all_freedom } else { 0.0 };
        let blend =
            |(squares, freedom): &(f64, f64)| (squares + PRIOR_REPEATS * average) / (freedom + PRIOR_REPEATS);
        let counted = overall.iter().zip(weights).filter(|(case, weight)| case.count > 0 && **weight > 0.0);
        let best_mean = counted.map(|(case, _)| case.mean).reduce(f64::max).unwrap_or(0.0);
        Self { noise: within.iter().map(blend).collect(), unit, repeated, overall, best_mean }
    }

    /// The standard deviation of the objective over one full pass.
    pub fn sd(&self, weights: &[f64]) -> f64 {
        let variance: f64 =
            self.noise.iter().zip(weights).map(|(noise, weight)| weight * weight * noise).sum();
        variance.sqrt() * self.unit
    }

    /// The variance of a case over arms and repeats. Arms that ran it only once count here too.
    pub fn spread(&self, case: usize) -> f64 {
        self.overall[case].variance().unwrap_or(self.noise[case])
    }

    /// Each case's spread, blended with the average case's so that a few equal values do not make it 0.
    pub fn steadied_spreads(&self, weights: &[f64]) -> Vec<f64> {
        let average: f64 = weights.iter().enumerate().map(|(case, weight)| weight * self.spread(case)).sum();
        let blend = |case: &Moments| {
            (case.squares + PRIOR_VALUES * average) / (f64::from(case.count.saturating_sub(1)) + PRIOR_VALUES)
        };
        self.overall.iter().map(blend).collect()
    }

    /// How useful a case is in a screen. A case that every arm passes cannot show a gain.
    pub fn usefulness(&self, case: usize) -> f64 {
        self.spread(case) + HEADROOM * (self.best_mean - self.overall[case].mean).powi(2)
    }
}

/// The correlation, from 0 to nearly 1, between the incumbent's results and other arms' results at the same seed. The
/// estimate is lowered by its own uncertainty, since trusting a chance correlation makes a race overconfident. It is
/// `None` until enough noisy cases have been repeated on both sides.
pub fn seed_correlation(incumbent: &Record, others: &[&Record], weights: &[f64]) -> Option<f64> {
    let unit = unit_for(incumbent.largest);
    let mut gap_squares = 0.0;
    let mut total_squares = 0.0;
    let mut freedom = 0.0;
    for other in others.iter().filter(|other| other.rounds() > 1) {
        for (case, weight) in weights.iter().enumerate() {
            let mut ours = Moments::default();
            let mut theirs = Moments::default();
            let mut gaps = Moments::default();
            for (a, b) in other.pairs(incumbent, case) {
                let [a, b] = [a, b].map(|value| in_unit(value, unit));
                ours.add(weight * a);
                theirs.add(weight * b);
                gaps.add(weight * (a - b));
            }
            if ours.squares + theirs.squares > 0.0 {
                gap_squares += gaps.squares;
                total_squares += ours.squares + theirs.squares;
                freedom += f64::from(gaps.count - 1);
            }
        }
    }
    if freedom < 3.0 {
        return None;
    }
    let seen: f64 = 1.0 - gap_squares / total_squares;
    Some((seen - 2.0 * (1.0 - seen * seen) / freedom.sqrt()).clamp(0.0, 0.999))
}
