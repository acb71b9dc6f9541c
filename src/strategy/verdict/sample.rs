//! The trials that a verdict has run so far, and how they are asked for.

use std::ops::Range;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::plan::VerdictPlan;
use super::significance::Table;
use crate::strategy::source::{Arm, TrialKey, TrialSource};

/// One arm's trials. A trial that was not run, or that lacks the figure, is NaN.
#[derive(Clone)]
pub(super) struct Side {
    pub arm: Arm,
    pub scores: Table,
    pub metrics: Vec<Table>,
    /// 1 for a trial that earned some score, and otherwise 0.
    pub answers: Table,
}

/// The trials of both arms, or of the baseline alone.
pub(super) struct Sample {
    pub sides: Vec<Side>,
    /// The cases that have been run, in order.
    pub cases: Vec<usize>,
}

impl Sample {
    pub fn new(plan: &VerdictPlan, arms: &[Arm]) -> Self {
        let side = |&arm| Side {
            arm,
            scores: Table::default(),
            metrics: vec![Table::default(); plan.metrics.len()],
            answers: Table::default(),
        };
        Self { sides: arms.iter().map(side).collect(), cases: Vec::new() }
    }

    pub fn repeats(&self) -> u32 {
        self.sides[0].scores.0.len() as u32
    }

    /// Runs these cases at these repeats in one batch. The arms take turns, so that a drift over time affects both alike.
    pub fn measure<S: TrialSource>(
        &mut self,
        plan: &VerdictPlan,
        cases: &[usize],
        repeats: Range<u32>,
        source: &mut S,
    ) -> Result<(), S::Error> {
        let start = u64::from(repeats.start) + if repeats.start == 0 { self.cases.len() as u64 } else { 0 };
        let mut rng = ChaCha8Rng::seed_from_u64(plan.seed.wrapping_add(start));
        let mut places = Vec::new();
        let mut keys = Vec::new();
        for row in repeats.clone() {
            let mut order: Vec<usize> = (0..self.sides.len()).collect();
            order.shuffle(&mut rng);
            for side in order {
                let arm = self.sides[side].arm;
                places.extend(cases.iter().map(|_| (side, row as usize)));
                keys.extend(cases.iter().map(|&case| TrialKey {
                    arm,
                    case,
                    repeat: plan.first_repeat + row,
                }));
            }
        }
        let values = source.measure_in_turns(&keys)?;
        assert_eq!(values.len(), keys.len(), "a trial source gives one value for each key");
        for Side { scores, metrics, answers, .. } in &mut self.sides {
            for table in metrics.iter_mut().chain([scores, answers]) {
                table.0.resize(repeats.end as usize, vec![f64::NAN; plan.weights.len()]);
            }
        }
        for ((key, value), (side, row)) in keys.into_iter().zip(values).zip(places) {
            let side = &mut self.sides[side];
            let details = source.details(key);
            side.scores.0[row][key.case] = value;
            side.answers.0[row][key.case] = f64::from(details.is_answer);
            for (table, value) in side.metrics.iter_mut().zip(details.metrics) {
                table.0[row][key.case] = value.unwrap_or(f64::NAN);
            }
        }
        self.cases.extend(cases);
        self.cases.sort_unstable();
        self.cases.dedup();
        Ok(())
    }

    /// Whether an arm has disagreed with itself, in its score or in the metric of the goal.
    pub fn is_noisy(&self, plan: &VerdictPlan) -> bool {
        let is_noisy = |side: &Side| {
            side.scores.noisy(plan) || plan.goal.is_some_and(|goal| side.metrics[goal.metric].noisy(plan))
        };
        self.sides.iter().any(is_noisy)
    }
}
