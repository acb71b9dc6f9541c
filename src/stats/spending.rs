//! Shares a test's 5% of false claims among several looks at growing data, by the error spending of Lan and DeMets.

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// The points at which the density of the running sum is followed from one look to the next.
const GRID: usize = 60;

/// The two-sided level at which to test at each look. `shares` are the rising shares of the data that the looks
/// have, and `spent` gives the chance of a false claim that is allowed up to such a share.
pub fn levels_of_looks(shares: &[f64], spent: impl Fn(f64) -> f64) -> Vec<f64> {
    let normal = Normal::standard();
    // Where the sum can be after the last look without a claim, and with what chance.
    let mut open = vec![(0.0, 1.0)];
    let mut last = 0.0;
    let mut levels = Vec::new();
    for &share in shares {
        let step = (share - last).sqrt();
        let allowed = spent(share) - spent(last);
        let claimed = |limit: f64| -> f64 {
            open.iter().map(|(sum, chance)| 2.0 * chance * normal.sf((limit - sum) / step)).sum()
        };
        let mut low = 0.0_f64;
        let mut limit = 8.0;
        for _ in 0..24 {
            let middle = low.midpoint(limit);
            if claimed(middle) > allowed { low = middle } else { limit = middle }
        }
        levels.push(if last == 0.0 { allowed } else { 2.0 * normal.sf(limit / share.sqrt()) });
        let width = 2.0 * limit / GRID as f64;
        let point = |at: usize| {
            let next = width * (at as f64 + 0.5) - limit;
            let density: f64 =
                open.iter().map(|(sum, chance)| chance * normal.pdf((next - sum) / step) / step).sum();
            (next, density * width)
        };
        open = (0..GRID).map(point).collect();
        last = share;
    }
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_even_looks_get_the_published_boundaries_of_pococks_spending() {
        let spent = |share: f64| 0.05 * (1.0 + (std::f64::consts::E - 1.0) * share).ln();
        let levels = levels_of_looks(&[0.2, 0.4, 0.6, 0.8, 1.0], spent);
        for (level, expected) in levels.into_iter().zip([2.438, 2.427, 2.410, 2.397, 2.386]) {
            let z = Normal::standard().inverse_cdf(1.0 - level / 2.0);
            assert!((z - expected).abs() < 0.003, "{z}, not {expected}");
        }
    }

    #[test]
    fn a_single_look_gets_all() {
        assert_eq!(levels_of_looks(&[1.0], |share| 0.05 * share), [0.05]);
    }
}
