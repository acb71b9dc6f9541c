//! How many trials a proposal may take, and so how much score one trial must be expected to buy.

use statrs::distribution::{Continuous, ContinuousCDF, Normal as Gaussian};

use super::lineage::Normal;

/// The passes that a candidate takes on 30 to 60 cases.
const USUAL_PASSES: f64 = 2.35;
/// Trials that were saved or overspent are made up for over this many contests.
const CATCH_UP: f64 = 5.0;
/// A contest that can stop at any step spends far less than one of a fixed size would at the same price, so the price
/// is lowered to this share. `cargo bench --bench search` shows the effect of changing it.
const STEPWISE_DISCOUNT: f64 = 0.42;
/// The same when a cap comes before the last proposal.
const SCARCE_DISCOUNT: f64 = 0.5;

/// What the run's caps leave for the contests still to come, the next one included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The proposals that the run's budget still allows.
    pub proposals: usize,
    /// The number of observations at which the race must end.
    pub last_trial: Option<usize>,
    /// The trials that the money left would buy, if none of it went to proposals.
    pub affordable: Option<f64>,
    /// What a proposal costs, in trials.
    pub proposal_price: f64,
}

/// The passes over this many noisy cases that a candidate takes on average, if no cap says otherwise.
pub fn usual_passes(cases: usize) -> f64 {
    match cases {
        ..30 => 1.4 * USUAL_PASSES,
        30..=60 => USUAL_PASSES,
        _ => (USUAL_PASSES * (60.0 / cases as f64).powf(0.4)).max(0.75),
    }
}

/// The mean of the larger of 0 and a normal number.
pub fn expected_gain(mean: f64, sd: f64) -> f64 {
    if sd <= 0.0 {
        return mean.max(0.0);
    }
    let gaussian = Gaussian::standard();
    sd * gaussian.pdf(mean / sd) + mean * gaussian.cdf(mean / sd)
}

/// What judging a typical edit on a fixed number of trials would give.
pub struct Outlook {
    pub edit: Normal,
    /// The variance of a lead that is measured with one trial.
    pub trial_variance: f64,
    pub cases: usize,
}

impl Outlook {
    /// The spread of what would be believed of an edit after these trials.
    fn learned(&self, trials: f64) -> f64 {
        self.edit.variance / (self.edit.variance + self.trial_variance / trials).sqrt()
    }

    fn gain(&self, trials: f64) -> f64 {
        expected_gain(self.edit.mean, self.learned(trials))
    }

    /// The same trials, and those that complete the pass of an edit that is kept.
    fn cost(&self, trials: f64) -> f64 {
        let kept = Gaussian::standard().cdf(self.edit.mean / self.learned(trials));
        trials + kept * (self.cases as f64 - trials).max(0.0)
    }

    /// The gain that one more trial for each proposal would add.
    fn marginal(&self, trials: f64) -> f64 {
        let slope =
            |factor: f64| (self.gain(trials * factor) - self.gain(trials)) / (trials * (factor - 1.0));
        [1.25, 2.0, 4.0].map(slope).into_iter().fold(0.0, f64::max)
    }

    /// The most gain for each trial that further proposals at this price can give, and the trials that each takes.
    fn best_rate(&self, proposal_price: f64) -> (f64, f64) {
        let rate = |step: i32| {
            let trials = (self.cases as f64 * 1.5_f64.powi(step)).max(1.0);
            (self.gain(trials) / (self.cost(trials) + proposal_price), self.cost(trials))
        };
        (-5..=5).map(rate).fold((0.0, self.cases as f64), |best, it| if it.0 > best.0 { it } else { best })
    }

    /// The gain that a trial must be expected to give. `spent` is the number of finished contests and their trials,
    /// and `observed` counts the trials of the whole race.
    pub fn price_of_trial(&self, limits: &Limits, spent: (usize, usize), observed: usize) -> f64 {
        let usual = usual_passes(self.cases) * self.cases as f64;
        let (contests, trials) = spent;
        // Contests that ran over are made up for by the next ones, and the reverse.
        let owed = (usual * contests as f64 - trials as f64) / CATCH_UP;
        let mut wanted = (usual + owed).clamp(usual / 3.0, usual * 3.0);
        let (rate, efficient) = self.best_rate(limits.proposal_price);
        if limits.proposal_price > 0.0 {
            wanted = wanted.max(efficient);
        }
        let proposals = limits.proposals.max(1) as f64;
        let mut scarce: f64 = 0.0;
        if let Some(last) = limits.last_trial {
            let each = last.saturating_sub(observed) as f64 / proposals;
            wanted = each.min(wanted.max(2.0 * usual));
            let (rate, efficient) = self.best_rate(0.0);
            scarce = if each < efficient { rate } else { 0.0 };
        }
        if let Some(affordable) = limits.affordable {
            let each = affordable / proposals - limits.proposal_price;
            wanted = wanted.min(each.max(efficient));
            scarce = scarce.max(if each < efficient { rate } else { 0.0 });
        }
        // When a cap comes before the last proposal, a trial is worth what it would gain on a new one.
        if scarce > 0.0 {
            SCARCE_DISCOUNT * scarce
        } else {
            STEPWISE_DISCOUNT * self.marginal(wanted.max(1.0))
        }
    }
}
