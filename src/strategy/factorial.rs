//! A two-level factorial design, in which every trial says something about every part of a file.
//!
//! Its rows are those of a Hadamard matrix with random columns and signs. Each row is run together with its
//! complement on the same cases and seed. In the difference of the two, the cases' difficulty and all interactions of
//! two parts cancel, and whole decks of rows leave each part's effect independent of the others'.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::VerdictStatus;
use crate::stats::{ALPHA, Paired, derive_seed, largest};

/// Up to 32 parts, the design has at most 2 to this power rows. Fewer would let three parts pass for a fourth too often.
const USUAL_BITS: u32 = 5;
/// Unless a cap says otherwise, each unit runs this many pairs,
const PAIRS_PER_UNIT: usize = 7;
/// but there are at most this many in all for each part, counting at least 12 parts.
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

impl Design {
    /// A design for at least one part.
    pub fn new(parts: usize, cluster_of: Vec<usize>, seed: u64) -> Self {
        let bits = (parts as u32 - 1).min(USUAL_BITS).max(parts.next_power_of_two().ilog2());
        let mut rng = ChaCha8Rng::seed_from_u64(derive_seed(seed, "design", 0));
        let mut columns: Vec<usize> = (0..1 << bits).collect();
        columns.shuffle(&mut rng);
        // With these columns among them, all rows differ.
        columns.sort_by_key(|column| column.count_ones() > 1);
        columns.truncate(parts);
        columns.shuffle(&mut rng);
        let columns: Vec<(usize, bool)> = columns.into_iter().map(|column| (column, rng.random())).collect();
        let row = |row: usize| {
            columns
                .iter()
                .map(|(column, sign)| (row & column).count_ones().is_multiple_of(2) == *sign)
                .collect()
        };
        Self { rows: (0..1 << bits).map(row).collect(), cluster_of, seed }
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
