//! Estimates from counts of passes.

use super::power::Z95;

/// Wilson's 95% score interval for `passed` of `n` independent trials, where `n` is at least 1.
pub fn wilson95(passed: usize, n: usize) -> [f64; 2] {
    let hits = passed as f64;
    let size = n as f64;
    let z2 = Z95 * Z95;
    let centre = (hits + z2 / 2.0) / (size + z2);
    let margin = Z95 * (hits * (size - hits) / size + z2 / 4.0).sqrt() / (size + z2);
    [if passed == 0 { 0.0 } else { centre - margin }, if passed == n { 1.0 } else { centre + margin }]
}

/// The chance that `k` of a task's `n` trials hold a pass: 1 − C(n − passed, k) / C(n, k), as in Chen et al.
/// (2021). There is no unbiased estimate from fewer than `k` trials.
pub fn pass_at(k: usize, passed: usize, n: usize) -> Option<f64> {
    let miss = |drawn: usize| (n - passed).saturating_sub(drawn) as f64 / (n - drawn) as f64;
    (k <= n).then(|| 1.0 - (0..k).map(miss).product::<f64>())
}

/// How many of `n` trials passed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub passed: usize,
    pub n: usize,
}

impl Tally {
    pub fn add(&mut self, passed: bool) {
        self.passed += usize::from(passed);
        self.n += 1;
    }

    /// The share that passed, if there are trials.
    pub fn rate(self) -> Option<f64> {
        (self.n > 0).then(|| self.passed as f64 / self.n as f64)
    }
}

impl FromIterator<bool> for Tally {
    fn from_iter<I: IntoIterator<Item = bool>>(trials: I) -> Self {
        let mut tally = Self::default();
        for passed in trials {
            tally.add(passed);
        }
        tally
    }
}
