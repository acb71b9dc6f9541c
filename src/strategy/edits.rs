//! Learns from a run's contests what this proposer's edits are usually worth, and applies that to the latest one.
//!
//! An edit's effect is taken to be normal, around a mean that drifts as the run goes on. A Kalman filter follows that
//! mean and the incumbent's score, once for each of several assumptions, and the results are averaged by how well each
//! explains the run.

use super::lineage::Normal;

/// The spreads that are tried, in standard deviations of one full pass.
const SPREADS: [f64; 6] = [0.35, 0.7, 1.4, 2.8, 5.6, 11.2];
/// The one that is thought likeliest before any contest.
const LIKELIEST_SPREAD: f64 = 1.2;
/// How fast that belief falls with the squared logarithm of the ratio.
const TRUST_IN_LIKELIEST: f64 = 0.7;
/// What is assumed of the mean effect before any contest: its size and its uncertainty in spreads, and how likely that
/// is. Most proposers help a little, so the first close contests end in a keep. Some mostly do harm.
const FIRST_MEANS: [(f64, f64, f64); 2] = [(0.35, 0.3, 0.88), (-1.0, 0.6, 0.12)];
/// How far that mean moves from one proposal to the next, in spreads.
const DRIFT: f64 = 0.05;
/// A score this many standard deviations from the expected one is an outlier.
const OUTLIER: f64 = 2.5;

/// A challenger's measured score, and whether it became the incumbent.
#[derive(Clone, Copy)]
pub struct Challenger {
    pub level: Normal,
    pub was_kept: bool,
}

/// What is believed of the latest challenger.
#[derive(Clone, Copy, Debug, Default)]
pub struct Belief {
    /// Its true lead over the incumbent.
    pub lead: Normal,
    /// What was expected of it before it ran.
    pub prior: Normal,
    /// The variance of its own score, and of the incumbent's.
    pub variances: [f64; 2],
    /// The covariance of each of those scores with the lead.
    pub covariances: [f64; 2],
}

const INCUMBENT: usize = 0;
const USUAL_EDIT: usize = 1;
const CHALLENGER: usize = 2;

struct Filter {
    spread: f64,
    means: [f64; 3],
    covariance: [[f64; 3]; 3],
    log_likelihood: f64,
}

impl Filter {
    fn new(spread: f64, (mean, sd): (f64, f64), first: Normal) -> Self {
        let mut covariance = [[0.0; 3]; 3];
        covariance[INCUMBENT][INCUMBENT] = first.variance;
        covariance[USUAL_EDIT][USUAL_EDIT] = (sd * spread).powi(2);
        Self { spread, means: [first.mean, mean * spread, 0.0], covariance, log_likelihood: 0.0 }
    }

    /// Makes the challenger a new edit of the incumbent.
    fn propose(&mut self) {
        let matrix = &mut self.covariance;
        matrix[USUAL_EDIT][USUAL_EDIT] += (DRIFT * self.spread).powi(2);
        self.means[CHALLENGER] = self.means[INCUMBENT] + self.means[USUAL_EDIT];
        for other in [INCUMBENT, USUAL_EDIT] {
            matrix[other][CHALLENGER] = matrix[other][INCUMBENT] + matrix[other][USUAL_EDIT];
            matrix[CHALLENGER][other] = matrix[other][CHALLENGER];
        }
        matrix[CHALLENGER][CHALLENGER] =
            matrix[CHALLENGER][INCUMBENT] + matrix[CHALLENGER][USUAL_EDIT] + self.spread.powi(2);
    }

    fn observe(&mut self, level: Normal) {
        let surprise = level.mean - self.means[CHALLENGER];
        let expected = self.covariance[CHALLENGER][CHALLENGER] + level.variance;
        // An edit that breaks everything says little about the others, so it gets a wider spread of its own.
        let total = expected.max((surprise / OUTLIER).powi(2));
        self.covariance[CHALLENGER][CHALLENGER] += total - expected;
        self.log_likelihood -= 0.5 * (total.ln() + surprise.powi(2) / total) + (total / expected).ln();
        let shared = self.covariance[CHALLENGER];
        for row in 0..3 {
            self.means[row] += shared[row] / total * surprise;
            for column in 0..2 {
                self.covariance[row][column] -= shared[row] / total * shared[column];
            }
            // This form keeps its digits when the challenger's variance dwarfs that of its trials.
            self.covariance[row][CHALLENGER] = shared[row] / total * level.variance;
        }
        self.covariance[CHALLENGER] = [0, 1, 2].map(|row| self.covariance[row][CHALLENGER]);
    }

    /// Makes the challenger the incumbent. If scores are `relative` to the incumbent's, its own is 0 by definition.
    fn keep(&mut self, relative: bool) {
        let known = |value: f64| if relative { 0.0 } else { value };
        self.means[INCUMBENT] = known(self.means[CHALLENGER]);
        self.covariance[INCUMBENT][INCUMBENT] = known(self.covariance[CHALLENGER][CHALLENGER]);
        self.covariance[INCUMBENT][USUAL_EDIT] = known(self.covariance[CHALLENGER][USUAL_EDIT]);
        self.covariance[USUAL_EDIT][INCUMBENT] = self.covariance[INCUMBENT][USUAL_EDIT];
    }

    fn belief(&self, prior: Normal) -> Belief {
        let matrix = &self.covariance;
        let covariances = [CHALLENGER, INCUMBENT].map(|arm| matrix[arm][CHALLENGER] - matrix[arm][INCUMBENT]);
        let lead = Normal {
            mean: self.means[CHALLENGER] - self.means[INCUMBENT],
            variance: covariances[0] - covariances[1],
        };
        Belief { lead, prior, variances: [CHALLENGER, INCUMBENT].map(|arm| matrix[arm][arm]), covariances }
    }
}

/// The belief about a challenger with the score `latest`, after the `earlier` ones. `first` is the score of the
/// incumbent that the earliest met. Without it, each score is a lead over the incumbent of its time.
pub fn believe(
    first: Option<Normal>,
    earlier: &[Challenger],
    latest: Option<Normal>,
    pass_sd: f64,
) -> Belief {
    let follow = |(spread, (mean, sd, chance)): (f64, (f64, f64, f64))| {
        let mut filter = Filter::new(spread * pass_sd, (mean, sd), first.unwrap_or_default());
        filter.log_likelihood = chance.ln() - TRUST_IN_LIKELIEST * (spread / LIKELIEST_SPREAD).ln().powi(2);
        for challenger in earlier {
            filter.propose();
            filter.observe(challenger.level);
            if challenger.was_kept {
                filter.keep(first.is_none());
            }
        }
        filter.propose();
        let prior = filter.belief(Normal::default()).lead;
        latest.inspect(|level| filter.observe(*level));
        (filter.log_likelihood, filter.belief(prior))
    };
    let assumptions = SPREADS.into_iter().flat_map(|spread| FIRST_MEANS.map(|mean| (spread, mean)));
    let beliefs: Vec<(f64, Belief)> = assumptions.map(follow).collect();
    let most = beliefs.iter().map(|(likelihood, _)| *likelihood).fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<f64> = beliefs.iter().map(|(likelihood, _)| (likelihood - most).exp()).collect();
    let mean = |figure: &dyn Fn(&Belief) -> f64| {
        let weighted = beliefs.iter().zip(&weights).map(|((_, belief), weight)| weight * figure(belief));
        weighted.sum::<f64>() / weights.iter().sum::<f64>()
    };
    let normal = |of: fn(&Belief) -> Normal| Normal {
        mean: mean(&|belief| of(belief).mean),
        variance: mean(&|belief| of(belief).variance),
    };
    Belief {
        lead: normal(|belief| belief.lead),
        prior: normal(|belief| belief.prior),
        variances: [0, 1].map(|arm| mean(&|belief| belief.variances[arm])),
        covariances: [0, 1].map(|arm| mean(&|belief| belief.covariances[arm])),
    }
}
