//! Runs the subsets of a factorial design, and works out each part's effects from their trials.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::anyhow;

use crate::budget::{Cap, Halt};
use crate::input::plural;
use crate::run::RunError;
use crate::run::driver::groups_of;
use crate::run::error::MeasureError;
use crate::run::limits::{evidence_trials, trials_left};
use crate::run::state::Run;
use crate::run::verdict_plan::price_of_verdict;
use crate::store::StopReason;
use crate::strategy::{Arm, Design, Pairing, PartEffect, TrialKey, TrialSource};
use crate::trial::Measured;

/// If more than this share of the pairs lack a figure, the rest may not be typical.
const MOST_MISSING: f64 = 0.1;
/// A generous `max_trials` buys at most this many times the usual trials.
const MOST_STRETCH: usize = 4;

pub(super) struct Subsets {
    pub design: Design,
    /// The cases that always run together.
    units: Vec<Vec<usize>>,
    /// For each row of the design, its arm and that of its complement.
    pub arms: Vec<[Arm; 2]>,
    pairs: Vec<Pairing>,
}

impl Subsets {
    pub fn new(run: &mut Run, parts: usize) -> Result<Self, RunError> {
        let stage = run.runner.deciding();
        let set = run.runner.set(stage);
        let mut whole = run.runner.slow_starters(stage, true)?;
        // A preparation is paid for once for each subset and repeat, however few cases follow it.
        whole.extend(
            set.tasks().filter(|task| task.kind.preparation().is_some()).map(|task| task.hash.as_str()),
        );
        let mut units = BTreeMap::<usize, Vec<usize>>::new();
        for (case, first) in groups_of(set, &whole).into_iter().enumerate() {
            units.entry(first).or_default().push(case);
        }
        let has_weight = |unit: &Vec<usize>| unit.iter().any(|case| set.cases[*case].task.weight > 0.0);
        let units: Vec<Vec<usize>> = units.into_values().filter(has_weight).collect();
        let cluster_of = set.cluster_of();
        let design =
            Design::new(parts, units.iter().map(|unit| cluster_of[unit[0]]).collect(), run.config.seed);
        Ok(Self { design, units, arms: Vec::new(), pairs: Vec::new() })
    }

    fn keys(&self, pairs: &[Pairing]) -> Vec<TrialKey> {
        let mut keys = Vec::new();
        for &Pairing { row, unit, repeat } in pairs {
            for arm in self.arms[row] {
                keys.extend(self.units[unit].iter().map(|&case| TrialKey { arm, case, repeat }));
            }
        }
        keys
    }

    pub fn trials(&self) -> usize {
        self.keys(&self.pairs).len()
    }

    fn trials_of(&self, decks: usize) -> usize {
        (0..decks).map(|deck| self.keys(&self.design.deck(deck)).len()).sum()
    }

    pub fn usual_trials(&self) -> usize {
        self.trials_of(self.design.usual_decks())
    }

    /// Runs whole decks for as long as the caps leave room for the shorter file's pass and the verdict.
    pub fn run(&mut self, run: &mut Run) -> Result<StopReason, RunError> {
        let started = Instant::now();
        let stage = run.runner.deciding();
        let last_pass = run.runner.set(stage).cases.len() + evidence_trials(run);
        let left = trials_left(run).map(|left| left.saturating_sub(last_pass));
        let fewest = self.design.fewest_decks();
        let needed = self.trials_of(fewest);
        if let Some(left) = left.filter(|left| *left < needed) {
            run.events.warn(format!(
                "--max-trials leaves {} for the subsets, which need at least {needed}",
                plural(left, "trial")
            ))?;
            return Err(Halt::OutOfTrials.into());
        }
        let decks = self.design.usual_decks() * if left.is_some() { MOST_STRETCH } else { 1 };
        for number in 0..decks {
            let deck = self.design.deck(number);
            let keys = self.keys(&deck);
            if left.is_some_and(|left| self.trials() + keys.len() > left) {
                return Ok(StopReason::MaxTrials);
            }
            let is_late =
                run.config.max_time_seconds.is_some_and(|limit| started.elapsed().as_secs_f64() >= limit);
            if is_late && number >= fewest && !keys.iter().all(|key| run.runner.has(stage, *key)) {
                return Ok(StopReason::MaxTime);
            }
            run.budget.hold_back(price_of_verdict(run) + run.runner.price_of_pass(stage));
            let measured = run.driver.trials(&mut run.runner, None).1.measure(&keys);
            run.verify_scoring_files()?;
            match measured {
                Ok(_) | Err(MeasureError::NoScore(_)) => self.pairs.extend(deck),
                Err(MeasureError::Batch(error)) if error.cap() == Some(Cap::Usd) && number >= fewest => {
                    return Ok(StopReason::MaxUsd);
                }
                Err(MeasureError::Batch(error)) => {
                    if error.cap() == Some(Cap::Usd) {
                        let pass = run.runner.price_of_pass(stage);
                        let price = |trials| {
                            pass * trials as f64 / run.runner.set(stage).cases.len() as f64
                                + pass
                                + price_of_verdict(run)
                        };
                        let [least, usual] = [needed, self.usual_trials()].map(price);
                        run.events.warn(format!("beside the baseline, the subsets and the verdict need at least ${least:.2}, and usually get ${usual:.2}"))?;
                    }
                    return Err(error.into());
                }
            }
            if self.gaps(run, score).is_none() && number + 1 >= fewest {
                let trials =
                    keys.iter().map(|key| &run.runner.table(stage, key.arm).0[&(key.case, key.repeat)]);
                let why = trials.filter_map(|trial| trial.value.as_ref().err()).next().map_or("", |why| why);
                return Err(anyhow!(
                    "many subsets gave no score ({why}); if the harness cannot run without some part, start a new run with --pin"
                )
                .into());
            }
        }
        Ok(StopReason::Budget)
    }

    /// Each pair's difference in a figure, and the figure's usual size. It is `None` if many pairs lack the figure.
    fn gaps(
        &self,
        run: &Run,
        figure: impl Fn(&Measured) -> Option<f64>,
    ) -> Option<(Vec<(Pairing, f64)>, f64)> {
        let stage = run.runner.deciding();
        let weights = run.runner.set(stage).weights();
        let totals = |pair: &Pairing| {
            let total = |arm: Arm| -> Option<f64> {
                let counted = self.units[pair.unit].iter().filter(|case| weights[**case] > 0.0);
                let table = &run.runner.table(stage, arm).0;
                counted
                    .map(|&case| {
                        Some(weights[case] * self.units.len() as f64 * figure(&table[&(case, pair.repeat)])?)
                    })
                    .sum()
            };
            let [row, complement] = self.arms[pair.row].map(total);
            row.zip(complement)
        };
        let totals: Vec<_> = self.pairs.iter().map(totals).collect();
        let share = totals.iter().flatten().count() as f64 / totals.len() as f64;
        // A pair without the figure counts as no difference, and the others make up for it.
        let gaps =
            totals.iter().map(|totals| totals.map_or(0.0, |(row, complement)| (row - complement) / share));
        let size = totals.iter().flatten().map(|(row, _)| row.abs()).fold(0.0, f64::max);
        (share >= 1.0 - MOST_MISSING).then(|| (self.pairs.iter().copied().zip(gaps).collect(), size))
    }

    /// Each part's effect on a figure of the trials, unless many lack it.
    pub fn effects(&self, run: &Run, figure: impl Fn(&Measured) -> Option<f64>) -> Option<Vec<PartEffect>> {
        let (gaps, size) = self.gaps(run, figure)?;
        Some(self.design.effects(&gaps, if size > 0.0 { size } else { 1.0 }))
    }
}

/// A trial's objective, with its true sign.
pub(super) fn score(trial: &Measured) -> Option<f64> {
    trial.value.as_ref().ok().copied()
}
