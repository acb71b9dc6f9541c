//! The factorial design of `prune` on 12 sections and 60 noisy cases. Two sections give 20 points, and one costs 15.

use rand::RngExt;
use rayon::prelude::*;

use crate::strategy::{Design, VerdictStatus};
use crate::world::{generator, normal};

const CASES: usize = 60;
const EFFECTS: [f64; 12] = [0.2, 0.2, -0.15, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];

/// A case's chance to pass, from its difficulty ~ N(0, 1) and the sum of the effects of the sections that are in.
type Chance = fn(f64, f64) -> f64;

pub const WORLDS: [(&str, Chance); 2] = [
    ("Effects add up, on cases near a coin flip", |difficulty, sum| 0.375 + 0.2 * difficulty.tanh() + sum),
    // The slope gives the effects their sizes on average.
    ("Effects shrink on easy and hard cases", |difficulty, sum| {
        1.0 / (1.0 + (1.5 * difficulty - 6.0 * (sum - 0.125)).exp())
    }),
];

/// All but `trials` are percentages of the runs.
pub struct Figures {
    pub trials: usize,
    pub named: f64,
    pub flagged: f64,
    pub covered: f64,
}

pub fn figures(chance: Chance, runs: u64) -> Figures {
    let run = |seed: u64| {
        let mut rng = generator(seed, 0);
        let difficulties: Vec<f64> = (0..CASES).map(|_| normal(&mut rng)).collect();
        let design = Design::new(EFFECTS.len(), (0..CASES).collect(), seed);
        let mut gaps = Vec::new();
        for pair in (0..design.usual_decks()).flat_map(|deck| design.deck(deck)) {
            let [row, complement] = [true, false].map(|side| {
                let sum = EFFECTS.iter().zip(&design.rows[pair.row]).filter(|(_, is_in)| **is_in == side);
                f64::from(
                    rng.random::<f64>()
                        < chance(difficulties[pair.unit], sum.map(|(effect, _)| effect).sum()),
                )
            });
            gaps.push((pair, row - complement));
        }
        let found = design.effects(&gaps, 1.0);
        let statuses: Vec<VerdictStatus> = found.iter().map(|effect| effect.status).collect();
        let is_named =
            statuses[..3] == [VerdictStatus::Improved, VerdictStatus::Improved, VerdictStatus::Regressed];
        let is_flagged = statuses[3..].iter().any(|status| *status != VerdictStatus::Inconclusive);
        let covers = |(part, ci95): (usize, [f64; 2])| {
            (ci95[0]..=ci95[1]).contains(&true_effect(chance, &difficulties, part))
        };
        (
            2 * gaps.len(),
            [is_named, is_flagged, found.iter().map(|effect| effect.ci95).enumerate().all(covers)],
        )
    };
    let results: Vec<_> = (0..runs).into_par_iter().map(run).collect();
    let [named, flagged, covered] = [0, 1, 2]
        .map(|at| 100.0 * results.iter().filter(|(_, found)| found[at]).count() as f64 / runs as f64);
    Figures { trials: results[0].0, named, flagged, covered }
}

/// A section's effect, averaged over the cases and the subsets of the three sections that matter.
fn true_effect(chance: Chance, difficulties: &[f64], part: usize) -> f64 {
    let mut total = 0.0;
    for subset in 0..8 {
        let others: f64 =
            (0..3).filter(|at| *at != part && subset >> at & 1 == 1).map(|at| EFFECTS[at]).sum();
        total += difficulties
            .iter()
            .map(|it| chance(*it, others + EFFECTS[part]) - chance(*it, others))
            .sum::<f64>();
    }
    total / (8 * difficulties.len()) as f64
}
