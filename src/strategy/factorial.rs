//! A two-level factorial design, in which every trial says something about every part of a file.
//!
//! Its rows are those of a Hadamard matrix with random columns and signs. Each row is run together with its
//! complement on the same cases and seed. In the difference of the two, the cases' difficulty and all interactions of
//! two parts cancel, and whole decks of rows leave each part's effect independent of the others'.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::VerdictStatus;
use crate::stats::{ALPHA, Moments, Paired, derive_seed, largest};

/// Up to this many parts, the design has every subset.
const MOST_FOR_ALL_SUBSETS: usize = 6;
/// Each of these gives a matrix with one row more than it has columns.
const PRIMES: [usize; 5] = [31, 43, 67, 103, 139];
/// The rows beyond the number of parts show whether the effects add up.
const SPARE_ROWS: usize = 8;
/// The most parts that a design can have.
pub const MOST_PARTS: usize = 128;
/// If the rows' means vary this many times as much as chance explains, the effects do not add up.
const LACK_OF_FIT: f64 = 1.6;
/// Unless a cap says otherwise, each unit runs this many pairs.
const PAIRS_PER_UNIT: usize = 7;
/// There are at most this many in all for each part, counting at least 12 parts.
const PAIRS_PER_PART: usize = 40;
/// With fewer clusters than this, the effects are those on these very cases, and each pair is one observation.
const FEWEST_CLUSTERS: usize = 12;

pub struct Design {
    /// Which parts each row keeps.
    pub rows: Vec<Vec<bool>>,
    /// For each unit, its cluster. A unit is a set of cases that always run together.
    cluster_of: Vec<usize>,
    seed: u64,
}

/// A row and its complement, run on one unit.
#[derive(Clone, Copy, Debug)]
pub struct Pairing {
    pub row: usize,
    pub unit: usize,
    /// It starts at 1, and no unit has one twice.
    pub repeat: u32,
}

/// What keeping a part changes, on average over the subsets of the others.
#[derive(Clone, Copy, Debug)]
pub struct PartEffect {
    pub delta: f64,
    /// The intervals of all parts hold together 95% of the time, and the p-values are corrected likewise.
    pub ci95: [f64; 2],
    pub p_value: f64,
    /// `Improved` if the figure is higher with the part.
    pub status: VerdictStatus,
}

/// Paley's Hadamard matrix. Unlike Sylvester's, it spreads an interaction of three parts thinly over all columns,
/// where that would put all of it on one innocent part.
fn paley_matrix(prime: usize) -> Vec<Vec<bool>> {
    let squares: BTreeSet<usize> = (0..prime).map(|root| root * root % prime).collect();
    let row = |shift: usize| (0..prime).map(|column| squares.contains(&((column + shift) % prime))).collect();
    (0..prime).map(row).chain([vec![false; prime]]).collect()
}

impl Design {
    /// A design for 1 to `MOST_PARTS` parts.
    pub fn new(parts: usize, cluster_of: Vec<usize>, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(derive_seed(seed, "design", 0));
        let matrix = match PRIMES.into_iter().find(|prime| *prime >= parts + SPARE_ROWS) {
            Some(prime) if parts > MOST_FOR_ALL_SUBSETS => paley_matrix(prime),
            _ => (0..1_usize << (parts - 1))
                .map(|row| (0..parts).map(|part| row >> part & 1 == 1).collect())
                .collect(),
        };
        let mut columns: Vec<usize> = (0..matrix[0].len()).collect();
        columns.shuffle(&mut rng);
        let columns: Vec<(usize, bool)> =
            columns[..parts].iter().map(|column| (*column, rng.random())).collect();
        let row = |row: &Vec<bool>| columns.iter().map(|(column, sign)| row[*column] == *sign).collect();
        Self { rows: matrix.iter().map(row).collect(), cluster_of, seed }
    }

    fn parts(&self) -> usize {
        self.rows[0].len()
    }

    /// The decks that it takes to give intervals at all.
    pub fn fewest_decks(&self) -> usize {
        (2 * self.parts()).max(16).div_ceil(self.rows.len())
    }

    pub fn usual_decks(&self) -> usize {
        let pairs = (PAIRS_PER_UNIT * self.cluster_of.len()).min(PAIRS_PER_PART * self.parts().max(12));
        (pairs / self.rows.len()).max(self.fewest_decks())
    }

    /// The pairs of a deck, which has every row once. The decks go through the units in turn, in a seeded order.
    pub fn deck(&self, number: usize) -> Vec<Pairing> {
        let shuffled = |count: usize, label, index: usize| {
            let mut order: Vec<usize> = (0..count).collect();
            order.shuffle(&mut ChaCha8Rng::seed_from_u64(derive_seed(self.seed, label, index as u64)));
            order
        };
        let units = shuffled(self.cluster_of.len(), "units", 0);
        let pair = |(row, at): (usize, usize)| Pairing {
            row,
            unit: units[at % units.len()],
            repeat: (1 + at / units.len()) as u32,
        };
        shuffled(self.rows.len(), "deck", number)
            .into_iter()
            .zip(number * self.rows.len()..)
            .map(pair)
            .collect()
    }

    /// The factor for the intervals if the effects do not add up. What interactions leave on each part does not shrink
    /// with more decks, but it is as large as what they leave between the rows.
    fn widening(&self, gaps: &[(Pairing, f64)], residuals: &[f64]) -> f64 {
        let rows = self.rows.len();
        if self.parts() <= MOST_FOR_ALL_SUBSETS || gaps.len() == rows {
            return 1.0;
        }
        let mut by_row = vec![Moments::default(); rows];
        gaps.iter().zip(residuals).for_each(|((pair, _), residual)| by_row[pair.row].add(*residual));
        let between: f64 = by_row.iter().map(|row| f64::from(row.count) * row.mean.powi(2)).sum();
        let within: f64 = by_row.iter().map(|row| row.squares).sum();
        let overall = (between + within) / (gaps.len() - self.parts()) as f64;
        let between = between / (rows - self.parts()) as f64;
        if between > LACK_OF_FIT * within / (gaps.len() - rows) as f64 {
            (between / overall).sqrt()
        } else {
            1.0
        }
    }

    /// Each part's effect. `gaps` has, for the pairs of whole decks, the row's figure less its complement's. If all are
    /// 0, a case that was not run is taken to differ by `unseen`.
    pub fn effects(&self, gaps: &[(Pairing, f64)], unseen: f64) -> Vec<PartEffect> {
        let count = gaps.len() as f64;
        let sign = |pair: &Pairing, part: usize| if self.rows[pair.row][part] { 1.0 } else { -1.0 };
        let effect = |part| gaps.iter().map(|(pair, gap)| sign(pair, part) * gap).sum::<f64>() / count;
        let effects: Vec<f64> = (0..self.parts()).map(effect).collect();
        let residual = |(pair, gap): &(Pairing, f64)| {
            gap - effects.iter().enumerate().map(|(part, effect)| sign(pair, part) * effect).sum::<f64>()
        };
        let residuals: Vec<f64> = gaps.iter().map(residual).collect();
        let mut clusters = BTreeMap::<usize, Vec<usize>>::new();
        for (at, (pair, _)) in gaps.iter().enumerate() {
            clusters.entry(self.cluster_of[pair.unit]).or_default().push(at);
        }
        if clusters.len() < FEWEST_CLUSTERS {
            clusters = (0..gaps.len()).map(|at| (at, vec![at])).collect();
        }
        // Each cluster's value has the effect as its mean and the cluster-robust variance.
        let scale = clusters.len() as f64 / count * (count / (count - self.parts() as f64)).sqrt();
        let scale = scale * self.widening(gaps, &residuals);
        let rounding = 1e-9 * largest(gaps.iter().map(|(_, gap)| *gap));
        let test = |(part, effect): (usize, &f64)| {
            let value = |pairs: &Vec<usize>| {
                let value = effect
                    + scale * pairs.iter().map(|at| sign(&gaps[*at].0, part) * residuals[*at]).sum::<f64>();
                if value.abs() > rounding { value } else { 0.0 }
            };
            let values: Vec<f64> = clusters.values().map(value).collect();
            let test = Paired::over_cases(&values, unseen).expect("a design has many pairs");
            let test = test.at_level(ALPHA / self.parts() as f64);
            let ci95 = test.ci95();
            let delta = if test.mean.abs() > rounding { test.mean } else { 0.0 };
            PartEffect {
                delta,
                ci95,
                p_value: test.p_value(),
                status: VerdictStatus::of(ci95, VerdictStatus::Inconclusive),
            }
        };
        effects.iter().enumerate().map(test).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_two_parts_are_independent_in_every_design() {
        for parts in [1, 2, 6, 7, 23, 24, 50, 90, MOST_PARTS] {
            let rows = Design::new(parts, vec![0], 0).rows;
            for (one, other) in (0..parts).flat_map(|one| (0..one).map(move |other| (one, other))) {
                assert_eq!(
                    2 * rows.iter().filter(|row| row[one] == row[other]).count(),
                    rows.len(),
                    "{parts}"
                );
            }
        }
    }

    #[test]
    fn three_parts_that_say_the_same_seldom_put_the_blame_on_a_fourth() {
        let is_wrong = |seed: &u64| {
            let design = Design::new(12, (0..60).collect(), *seed);
            let gap = |pair: Pairing| {
                let [row, complement] =
                    [true, false].map(|side| f64::from(design.rows[pair.row][..3].contains(&side)));
                (pair, row - complement)
            };
            let gaps: Vec<_> =
                (0..design.usual_decks()).flat_map(|deck| design.deck(deck)).map(gap).collect();
            design.effects(&gaps, 1.0)[3..].iter().any(|effect| effect.status != VerdictStatus::Inconclusive)
        };
        assert!((0..100).filter(is_wrong).count() <= 5);
    }
}
