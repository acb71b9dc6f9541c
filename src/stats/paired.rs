//! A t test of paired differences that does not overstate the evidence of few or coarse values.
//!
//! A plain t test calls three wins out of three certain, because they have no spread. This one adds a pseudo-pair of
//! one win and one loss to the spread, in the manner of Bonett and Price's interval for paired proportions. It then
//! follows the exact sign test closely. The estimate itself does not move.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::power::{ALPHA, POWER_MARGIN};
use super::{Moments, differ, in_unit, largest, unit_for};

/// The largest sample size that is ever recommended, since a larger one is of no practical use.
pub const LARGEST_SAMPLE: usize = 1_000_000;

/// The mean of at least two paired differences, with its uncertainty.
#[derive(Clone, Copy, Debug)]
pub struct Paired {
    pub mean: f64,
    /// The sample variance of one difference, in squares of a unit that keeps it finite.
    pub variance: f64,
    unit: f64,
    count: usize,
    /// What the pseudo-pair adds to the sum of squares.
    pseudo_squares: f64,
    /// The chance of a false claim that this test may take.
    level: f64,
}

impl Paired {
    /// Tests differences on a sample of cases. A case outside the sample may differ in the other direction by a
    /// typical amount, so the pseudo-pair has that size. `unseen` is its size when every difference is zero.
    pub fn over_cases(differences: &[f64], unseen: f64) -> Option<Self> {
        let size = Some(largest(differences.iter().copied())).filter(|size| *size > 0.0);
        let plain = Self::plain(differences, unit_for(size.unwrap_or(unseen)))?;
        let sizes: Moments = differences.iter().filter(|d| **d != 0.0).map(|d| d.abs()).collect();
        let typical = if sizes.count == 0 { unseen } else { sizes.mean };
        let [typical, mean] = [typical, plain.mean].map(|value| value / plain.unit);
        Some(Self { pseudo_squares: 2.0 * (typical.powi(2) + mean.powi(2)), ..plain })
    }

    /// Tests repeats of one measurement. Without ties this is the plain t test. Ties show that the values lie on a
    /// grid, and the pseudo-pair is then one step to either side of the mean.
    pub fn over_repeats(differences: &[f64]) -> Option<Self> {
        let plain = Self::plain(differences, unit_for(largest(differences.iter().copied())))?;
        let mut levels: Vec<f64> = differences.iter().map(|difference| difference / plain.unit).collect();
        levels.sort_by(f64::total_cmp);
        let size = largest(levels.iter().copied());
        // A difference has the rounding error of the two larger numbers that it came from, so ties are judged at that
        // larger scale.
        levels.dedup_by(|a, b| !differ(*a + 1e3 * size, *b + 1e3 * size));
        if levels.len() == differences.len() {
            return Some(plain);
        }
        let step = levels.windows(2).map(|pair| pair[1] - pair[0]).fold(size, f64::min);
        Some(Self { pseudo_squares: 2.0 * step.powi(2), ..plain })
    }

    fn plain(differences: &[f64], unit: f64) -> Option<Self> {
        let scaled = differences.iter().map(|difference| difference / unit);
        let variance = scaled.clone().collect::<Moments>().variance()?;
        let count = differences.len();
        Some(Self {
            mean: scaled.sum::<f64>() / count as f64 * unit,
            variance,
            unit,
            count,
            pseudo_squares: 0.0,
            level: ALPHA,
        })
    }

    /// The same test as one of several that share the 5%, of which it gets this much. Its interval is wider, and its
    /// p-value is scaled up, so that both can be read as usual.
    pub fn at_level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// The variance of these values, in the same unit as [`Self::variance`].
    pub fn variance_of(&self, values: impl Iterator<Item = f64>) -> Option<f64> {
        values.map(|value| in_unit(value, self.unit)).collect::<Moments>().variance()
    }

    /// The standard error of the mean.
    pub fn se(&self) -> f64 {
        self.se_with(self.count, self.variance)
    }

    fn se_with(&self, count: usize, variance: f64) -> f64 {
        ((variance + self.pseudo_squares / (count - 1) as f64) / count as f64).sqrt() * self.unit
    }

    /// The 95% interval. It leaves out zero exactly when the p-value is below 0.05.
    pub fn ci95(&self) -> [f64; 2] {
        let margin = critical(self.count, self.level) * self.se();
        [self.mean - margin, self.mean + margin]
    }

    /// The two-sided p-value against a true mean of zero.
    pub fn p_value(&self) -> f64 {
        let plain = if self.mean == 0.0 { 1.0 } else { two_sided(self.mean.abs() / self.se(), self.count) };
        (plain * (ALPHA / self.level)).min(1.0)
    }

    /// Whether `count` differences of this variance would show the observed mean with 80% power.
    pub fn would_settle(&self, count: usize, variance: f64) -> bool {
        self.mean != 0.0 && detectable(self.se_with(count, variance), count) <= self.mean.abs()
    }
}

/// The smallest true mean that a test of `count` differences (two or more) finds with 80% power.
pub fn detectable(se: f64, count: usize) -> f64 {
    (critical(count, ALPHA) + POWER_MARGIN) * se
}

/// The smallest sample size above `current` that is `enough`, which must stay true for larger sizes.
pub fn smallest_sufficient(current: usize, enough: impl Fn(usize) -> bool) -> Option<usize> {
    let mut low = current;
    let mut high = LARGEST_SAMPLE;
    if low >= high || !enough(high) {
        return None;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        if enough(middle) { high = middle } else { low = middle }
    }
    Some(high)
}

fn two_sided(t: f64, count: usize) -> f64 {
    StudentsT::new(0.0, 1.0, count as f64 - 1.0).map_or(1.0, |student| (2.0 * student.sf(t)).min(1.0))
}

/// The t at which `count` differences have this p-value, found from the p-value itself so that the two cannot disagree.
pub fn critical(count: usize, level: f64) -> f64 {
    let mut low = 1.9_f64;
    let mut high = 12.8 * (ALPHA / level);
    for _ in 0..52 {
        let middle = low.midpoint(high);
        if two_sided(middle, count) < level { high = middle } else { low = middle }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wins(won: usize, lost: usize, of: usize) -> Paired {
        let mut differences = vec![0.0; of];
        differences[..won].fill(1.0);
        differences[won..won + lost].fill(-1.0);
        Paired::over_cases(&differences, 1.0).unwrap()
    }

    #[test]
    fn repeats_without_ties_get_the_textbook_t_test() {
        // Mean 3 and standard error sqrt(0.5), on four degrees of freedom.
        let test = Paired::over_repeats(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert!((test.p_value() - 0.013_235_6).abs() < 1e-6);
        assert!((test.ci95()[0] - 1.036_757).abs() < 1e-5);
    }

    #[test]
    fn critical_values_match_the_tables() {
        for (count, expected) in [(2, 12.7062), (11, 2.2281), (100_000, 1.96), (LARGEST_SAMPLE, 1.96)] {
            assert!((critical(count, ALPHA) - expected).abs() < 1e-3, "{count}");
        }
    }

    #[test]
    fn six_wins_without_a_loss_are_needed_as_in_the_sign_test() {
        for of in [6, 10, 50, 1000] {
            assert!(wins(6, 0, of).p_value() < 0.05, "6 of {of}");
        }
        for of in [5, 10, 50, 1000] {
            assert!(wins(5, 0, of).p_value() > 0.05, "5 of {of}");
        }
        assert!(wins(3, 0, 3).p_value() > 0.2);
    }

    #[test]
    fn the_interval_and_the_p_value_always_agree() {
        for of in 2..25 {
            for won in 0..=of {
                for lost in 0..=(of - won).min(4) {
                    let test = wins(won, lost, of);
                    let [low, high] = test.ci95();
                    assert!(low < high);
                    assert_eq!(low > 0.0 || high < 0.0, test.p_value() < 0.05, "{won}, {lost} of {of}");
                }
            }
        }
    }

    #[test]
    fn identical_repeats_are_not_certainty() {
        assert!(Paired::over_repeats(&[1.0; 3]).unwrap().p_value() > 0.05);
        assert!(Paired::over_repeats(&[1.0; 10]).unwrap().p_value() < 0.05);
        assert!(Paired::over_repeats(&[1.0]).is_none());
    }
}
