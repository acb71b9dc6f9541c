//! Estimates the score of each recent arm from whichever cases it ran, with each case's history pooled over the lineage.
//!
//! An arm's mean on a case is modelled as that of the incumbent it met, plus a shift that all cases share in proportion
//! to their variance, plus a change of that case alone. A Kalman filter follows each case's mean from one incumbent to
//! the next. The size of the single changes is learned, so that broad edits are judged on the most variable cases and
//! local ones on all. Scores are in standard deviations of one trial.

use super::pool::Pool;
use super::record::Record;
use crate::stats::{Moments, in_unit};

/// A case's variance is judged this much by all its values, whichever arm gave them, and the rest by repeats of one arm.
const SPREAD_SHARE: f64 = 0.7;
/// The part of a shift that even a case without variance gets, relative to an average case.
const EVEN_RESPONSE: f64 = 0.3;
/// Before its first trial, a case's mean is this many times as uncertain as the cases' results vary.
const VAGUENESS: f64 = 2.0;
/// The variance of a single case's change that is assumed at first.
const USUAL_CHANGE: f64 = 0.1;
/// That assumption counts as this many cases.
const USUAL_CHANGE_CASES: f64 = 60.0;
/// The least that it is ever taken to be, so that no case is wholly left out.
const LEAST_CHANGE: f64 = 0.02;
/// Scores are cut off at this many standard deviations, so that their squares stay finite.
const LARGEST: f64 = 1e15;

/// An estimate and the variance of its error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Normal {
    pub mean: f64,
    pub variance: f64,
}

/// What is known of each case, apart from its mean.
pub struct CaseModel<'a> {
    pub weights: &'a [f64],
    /// The variance of one trial.
    noise: Vec<f64>,
    /// The case's share of a shift. The weighted mean is 1.
    response: Vec<f64>,
    unit: f64,
    sd: f64,
}

impl<'a> CaseModel<'a> {
    /// `None` if no case that carries weight has shown noise.
    pub fn new(pool: &Pool, weights: &'a [f64]) -> Option<Self> {
        let mean =
            |values: &[f64]| values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f64>();
        let average = Some(mean(&pool.noise)).filter(|average| average.is_normal())?;
        let spreads = pool.steadied_spreads(weights);
        let spread = mean(&spreads);
        let relative = |(own, overall): (&f64, &f64)| {
            let overall = if spread.is_normal() { overall / spread } else { 1.0 };
            (1.0 - SPREAD_SHARE) * own / average + SPREAD_SHARE * overall
        };
        let noise: Vec<f64> = pool.noise.iter().zip(&spreads).map(relative).collect();
        let response = noise.iter().map(|noise| (noise + EVEN_RESPONSE) / (1.0 + EVEN_RESPONSE)).collect();
        Some(Self { weights, noise, response, unit: pool.unit, sd: average.sqrt() })
    }

    /// A score in the model's unit.
    pub fn scaled(&self, score: f64) -> f64 {
        (in_unit(score, self.unit) / self.sd).clamp(-LARGEST, LARGEST)
    }

    /// The reverse.
    pub fn unscaled(&self, value: f64) -> f64 {
        value * self.sd * self.unit
    }

    /// The variance of the score of one full pass.
    pub fn pass_variance(&self) -> f64 {
        self.noise.iter().zip(self.weights).map(|(noise, weight)| weight * weight * noise).sum()
    }

    /// An arm's mean on each case. A case that it has not run has an infinite variance.
    fn means(&self, record: &Record) -> Vec<Normal> {
        let mean = |(cell, noise): (Moments, &f64)| Normal {
            mean: (cell.mean / self.sd).clamp(-LARGEST, LARGEST),
            variance: noise / f64::from(cell.count),
        };
        record.cells(self.noise.len(), self.unit).into_iter().zip(&self.noise).map(mean).collect()
    }
}

/// An arm's trials, set against the history of each case.
pub struct Fit {
    /// The arm's score.
    pub level: Normal,
    shift: Normal,
    /// For each case, the variance of the arm's own change that its trials leave open.
    open: Vec<f64>,
    /// For each case, how far its mean still rests on the shift.
    reliance: Vec<f64>,
    /// The same for the score.
    total_reliance: f64,
}

impl Fit {
    /// By how much one more trial of the case would reduce the variance of `level`.
    pub fn gain_from(&self, case: usize, model: &CaseModel) -> f64 {
        let shared = self.shift.variance * self.reliance[case];
        let covariance = self.total_reliance * shared + model.weights[case] * self.open[case];
        covariance.powi(2) / (model.noise[case] + self.open[case] + shared * self.reliance[case])
    }
}

/// The current incumbent's mean on each case.
pub struct Lineage<'a> {
    model: &'a CaseModel<'a>,
    means: Vec<Normal>,
    /// The squared changes of single cases, less their noise, and how many were seen.
    change_squares: f64,
    changes: f64,
}

impl<'a> Lineage<'a> {
    /// Starts at an arm that has run every case, and returns its fit too.
    pub fn start(model: &'a CaseModel<'a>, record: &Record) -> (Self, Fit) {
        let own = model.means(record);
        let counted = || own.iter().zip(model.weights).filter(|(case, _)| case.variance.is_finite());
        let centre: f64 = counted().map(|(case, weight)| weight * case.mean).sum();
        let between: f64 = counted().map(|(case, weight)| weight * (case.mean - centre).powi(2)).sum();
        let vague = Normal { mean: centre, variance: VAGUENESS * (between + 1.0) };
        let mut lineage = Self {
            model,
            means: vec![vague; own.len()],
            change_squares: USUAL_CHANGE * USUAL_CHANGE_CASES,
            changes: USUAL_CHANGE_CASES,
        };
        let fit = lineage.fit(&own);
        lineage.replace_incumbent(&own, &fit);
        (lineage, fit)
    }

    /// Enters the next challenger, unless it has no trial that carries weight.
    pub fn enter(&mut self, record: &Record, was_kept: bool) -> Option<Fit> {
        let own = self.model.means(record);
        let is_run = |(case, weight): (&Normal, &f64)| case.variance.is_finite() && *weight > 0.0;
        own.iter().zip(self.model.weights).any(is_run).then_some(())?;
        self.learn_changes(&own);
        let fit = self.fit(&own);
        if was_kept {
            self.replace_incumbent(&own, &fit);
        } else {
            let change = self.change_variance();
            for ((known, own), response) in self.means.iter_mut().zip(&own).zip(&self.model.response) {
                let gain = known.variance / (known.variance + change + own.variance);
                known.mean += gain * (own.mean - known.mean - response * fit.shift.mean);
                known.variance *= 1.0 - gain;
            }
        }
        Some(fit)
    }

    /// The fit of a challenger that has run nothing. It only serves to choose its first cases.
    pub fn untried(&self) -> Fit {
        let open = self.means.iter().map(|known| known.variance + self.change_variance()).collect();
        let shift = Normal { mean: 0.0, variance: self.model.pass_variance() };
        Fit { level: shift, shift, open, reliance: self.model.response.clone(), total_reliance: 1.0 }
    }

    /// The variance of the change that an edit makes to one case alone.
    pub fn change_variance(&self) -> f64 {
        (self.change_squares / self.changes).clamp(LEAST_CHANGE, 1e4)
    }

    fn learn_changes(&mut self, own: &[Normal]) {
        let shift = self.fit(own).shift;
        let mut squares = 0.0;
        let mut count = 0.0;
        for (case, (known, own)) in self.means.iter().zip(own).enumerate() {
            if own.variance.is_finite() && self.model.weights[case] > 0.0 {
                let response = self.model.response[case];
                let expected = known.variance + own.variance - response.powi(2) * shift.variance;
                squares += (own.mean - known.mean - response * shift.mean).powi(2) - expected;
                count += 1.0;
            }
        }
        self.change_squares += squares;
        self.changes += count;
    }

    fn fit(&self, own: &[Normal]) -> Fit {
        let CaseModel { weights, response, .. } = self.model;
        let change = self.change_variance();
        let mut precision = 0.0;
        let mut evidence = 0.0;
        let mut level = Normal::default();
        let mut total_reliance = 0.0;
        let mut open = Vec::with_capacity(own.len());
        let mut reliance = Vec::with_capacity(own.len());
        for (case, (known, own)) in self.means.iter().zip(own).enumerate() {
            let unknown = known.variance + change;
            let trust = if weights[case] > 0.0 { (unknown + own.variance).recip() } else { 0.0 };
            let gap = own.mean - known.mean;
            let rest = 1.0 - unknown * trust;
            precision += response[case].powi(2) * trust;
            evidence += response[case] * gap * trust;
            level.mean += weights[case] * (known.mean + unknown * trust * gap);
            level.variance += weights[case].powi(2) * unknown * rest;
            total_reliance += weights[case] * response[case] * rest;
            open.push(unknown * rest);
            reliance.push(response[case] * rest);
        }
        let shift = Normal { mean: evidence / precision, variance: precision.recip() };
        level.mean += total_reliance * shift.mean;
        level.variance += total_reliance.powi(2) * shift.variance;
        Fit { level, shift, open, reliance, total_reliance }
    }

    fn replace_incumbent(&mut self, own: &[Normal], fit: &Fit) {
        let change = self.change_variance();
        for ((known, own), response) in self.means.iter_mut().zip(own).zip(&self.model.response) {
            let unknown = known.variance + change;
            let gain = unknown / (unknown + own.variance);
            let expected = known.mean + response * fit.shift.mean;
            *known =
                Normal { mean: expected + gain * (own.mean - expected), variance: unknown * (1.0 - gain) };
        }
    }
}
