//! The paired permutation test, and Holm's correction for several tests.
//!
//! If two configurations are alike, each task's difference is as likely to have the other sign. Flipping whole
//! tasks keeps their repeats together, so repeats of one task never count as separate evidence.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

/// The most additions spent on the exact distribution of a sum of fractions.
const MOST_STEPS: f64 = 2e7;
/// The largest common denominator that is looked for.
const FINEST_GRID: u32 = 2520;
/// Up to this many differences, every assignment of signs can be listed.
const MOST_LISTED: usize = 20;
/// Above this many differences, the normal approximation of their sum is accurate enough.
const MOST_SAMPLED: usize = 1000;
const DRAWS: usize = 20_000;
/// Sums that are this close count as equal, since only rounding separates them.
const SLACK: f64 = 1e-9;

/// How a p-value was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Exact,
    Sampled,
    Normal,
}

/// The two-sided p-value of differences in pass rate, one per task.
pub fn sign_flip(differences: &[f64]) -> (f64, Method) {
    let mut sizes: Vec<f64> = differences.iter().map(|d| d.abs()).filter(|&size| size > SLACK).collect();
    // The sizes are sorted, so that the order of the rows cannot change a sampled p-value.
    sizes.sort_by(f64::total_cmp);
    let observed = differences.iter().sum::<f64>().abs() - SLACK;
    let (p, method) = if observed <= 0.0 {
        (1.0, Method::Exact)
    } else if let Some(p) = on_grid(&sizes, observed) {
        (p, Method::Exact)
    } else if sizes.len() <= MOST_LISTED {
        (listed(&sizes, 0.0, observed), Method::Exact)
    } else if sizes.len() <= MOST_SAMPLED {
        (sampled(&sizes, observed), Method::Sampled)
    } else {
        // Flipping the smallest difference moves the sum by twice its size: half of that corrects for continuity.
        let spread = sizes.iter().map(|size| size * size).sum::<f64>().sqrt();
        (2.0 * Normal::standard().sf((observed - sizes[0]) / spread), Method::Normal)
    };
    (p.min(1.0), method)
}

/// Pass rates are fractions, so their sums lie on a grid, whose distribution is built one task at a time.
fn on_grid(sizes: &[f64], observed: f64) -> Option<f64> {
    let fits = |grid: &f64| sizes.iter().all(|size| (size * grid - (size * grid).round()).abs() < SLACK);
    let grid = (1..=FINEST_GRID).map(f64::from).find(fits)?;
    let total = sizes.iter().sum::<f64>() * grid;
    if total * sizes.len() as f64 > MOST_STEPS {
        return None;
    }
    // The sum is as extreme as the observed one when the flipped differences add up to at most this.
    let most_flipped = ((total - observed * grid) / 2.0).floor() as usize;
    let mut chances = vec![0.0; most_flipped + 1];
    chances[0] = 1.0;
    for step in sizes.iter().map(|size| (size * grid).round() as usize) {
        for at in (0..chances.len()).rev() {
            chances[at] = (chances[at] + at.checked_sub(step).map_or(0.0, |from| chances[from])) / 2.0;
        }
    }
    Some(2.0 * chances.iter().sum::<f64>())
}

fn listed(sizes: &[f64], sum: f64, observed: f64) -> f64 {
    match sizes {
        [] => f64::from(sum.abs() >= observed),
        [size, rest @ ..] => listed(rest, sum + size, observed).midpoint(listed(rest, sum - size, observed)),
    }
}

/// The observed signs count as one draw, so the p-value is never 0 (Phipson and Smyth, 2010).
fn sampled(sizes: &[f64], observed: f64) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut flip = |sizes: &[f64]| {
        let signs: u64 = random.random();
        sizes
            .iter()
            .enumerate()
            .map(|(bit, &size)| if signs >> bit & 1 == 0 { size } else { -size })
            .sum::<f64>()
    };
    let extreme =
        (0..DRAWS).filter(|_| sizes.chunks(64).map(&mut flip).sum::<f64>().abs() >= observed).count();
    (extreme + 1) as f64 / (DRAWS + 1) as f64
}

/// Holm's step-down adjustment of a family of p-values, in their order.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut floor = 0.0_f64;
    for (rank, at) in order.into_iter().enumerate() {
        floor = floor.max(p_values[at] * (p_values.len() - rank) as f64);
        adjusted[at] = floor.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_trials_get_the_sign_test() {
        let differences = [[1.0; 9].as_slice(), &[-1.0], &[0.0; 30]].concat();
        assert_eq!(sign_flip(&differences), (22.0 / 1024.0, Method::Exact));
        assert_eq!(sign_flip(&[1.0, -1.0, 0.0]), (1.0, Method::Exact));
        assert_eq!(sign_flip(&[-1.0]), (1.0, Method::Exact));
    }

    #[test]
    fn the_grid_the_list_and_the_sample_agree() {
        let sizes = [0.2, 0.2, 1.0 / 3.0, 0.4, 0.5, 0.6, 2.0 / 3.0, 0.8, 1.0, 1.0];
        for observed in [0.1, 1.3, 2.9, 4.5, 5.7].map(|sum| sum - SLACK) {
            let exact = listed(&sizes, 0.0, observed);
            assert!((on_grid(&sizes, observed).unwrap() - exact).abs() < 1e-12, "{observed}");
            assert!((sampled(&sizes, observed) - exact).abs() < 0.01, "{observed}");
        }
    }

    #[test]
    fn holm_keeps_the_order_of_the_p_values() {
        assert_eq!(holm(&[0.25, 0.0625, 0.078125, 0.75]), [0.5, 0.25, 0.25, 0.75]);
    }
}
