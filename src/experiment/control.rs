//! The equal-cost control, which samples the baseline until it has spent as much as an optimization did.

use std::collections::HashSet;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

use super::Experiment;
use super::folder::Cell;
use super::spec::MatchedCost;
use super::trials::{Scored, scored_trials, trials_in, verdict_trials};
use crate::store::{ProposalRecord, Stage, read_optional_json};

/// How many samples a control gets, and how that number was worked out.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Allowance {
    pub samples: u32,
    /// The optimized harness's cost divided by the cost of one pass of the baseline.
    pub cost_ratio: f64,
    /// The unit of cost. It is the first of `cost_usd`, `tokens` and `trials` that the runs report.
    pub unit: &'static str,
    /// Whether `max_samples` kept the control from spending as much.
    pub is_limited: bool,
    /// Whether part of the optimized harness's cost is unknown, so that the true ratio is higher.
    pub is_lower_bound: bool,
}

/// The part of these trials' cost that is known, with that of their preparations.
fn cost(trials: &[Scored], unit: &str) -> f64 {
    let own =
        trials.iter().map(|trial| if unit == "trials" { 1.0 } else { trial.figure(unit).unwrap_or(0.0) });
    let name = format!("prepare_{unit}");
    let preparations: IndexMap<_, _> =
        trials.iter().filter_map(|trial| Some(((&trial.task, trial.repeat), trial.figure(&name)?))).collect();
    own.chain(preparations.into_values()).sum()
}

fn cost_of_pass(trials: &[Scored], unit: &str) -> f64 {
    let passes: HashSet<u32> = trials.iter().map(|trial| trial.repeat).collect();
    cost(trials, unit) / passes.len().max(1) as f64
}

impl<'a> Experiment<'a> {
    /// The optimizing cell whose cost a control matches.
    pub(super) fn matched(&self, control: &Cell<'a>) -> Result<Cell<'a>> {
        let arms = &self.matrix.arms;
        let pair = arms.windows(2).find(|pair| std::ptr::eq(&pair[1], control.arm));
        self.cell(&pair.context("a control follows its arm")?[0], control.trial)
    }

    pub(super) fn allowance(&self, control: &Cell<'a>) -> Result<Allowance> {
        let cell = self.matched(control)?;
        let rule = self.matrix.spec.control.unwrap_or_default();
        let [baseline, winner] = verdict_trials(&cell)?
            .context("the optimizing run has no verdict, so there is no cost to match")?;
        let unit =
            ["cost_usd", "tokens"].into_iter().find(|unit| cost(&baseline, unit) > 0.0).unwrap_or("trials");
        let mut spent = cost_of_pass(&winner, unit);
        let priced: HashSet<&String> =
            baseline.iter().filter(|trial| trial.figure(unit).is_some()).map(|trial| &trial.name).collect();
        let mut is_lower_bound =
            winner.iter().any(|trial| priced.contains(&trial.name) && trial.figure(unit).is_none());
        if rule.cost == MatchedCost::Total {
            let (cost, is_complete) = search_cost(&cell, unit)?;
            spent += cost;
            is_lower_bound |= !is_complete;
        }
        let cost_ratio = crate::strategy::tidy(spent / cost_of_pass(&baseline, unit));
        let wanted = cost_ratio.round().max(1.0);
        let samples = wanted.min(rule.max_samples.into());
        Ok(Allowance {
            samples: samples as u32,
            cost_ratio,
            unit,
            is_limited: samples < wanted,
            is_lower_bound,
        })
    }
}

/// What the search is known to have cost in proposals, their tries and the trials that judged them, and whether that is all.
fn search_cost(cell: &Cell, unit: &str) -> Result<(f64, bool)> {
    let mut spent = 0.0;
    let mut is_complete =
        unit != "cost_usd" || cell.run.leaderboard()?.is_none_or(|board| board.unpriced_steps == 0);
    let mut trees = HashSet::new();
    for manifest in cell.run.manifests()? {
        let id = manifest.candidate_id;
        let proposal: ProposalRecord =
            read_optional_json(&cell.run.candidate(id).proposal("result.json"))?.unwrap_or_default();
        let tokens: u64 =
            ["input_tokens", "output_tokens"].iter().filter_map(|key| proposal.token_usage.get(*key)).sum();
        is_complete &= unit != "tokens" || tokens > 0 || !proposal.applied || proposal.cost_usd == Some(0.0);
        spent += match unit {
            "cost_usd" => proposal.cost_usd.unwrap_or(0.0),
            "tokens" => tokens as f64,
            _ => 0.0,
        };
        spent += match unit {
            "cost_usd" => manifest.try_usd.unwrap_or(0.0),
            _ => cost(&trials_in(cell, &cell.run.candidate(id).try_trials_file())?, unit),
        };
        // A candidate that repeats an earlier tree holds copies of trials that were paid for once.
        if manifest.trial_count > 0 && trees.insert(manifest.tree) {
            for stage in [Stage::Search, Stage::Selection] {
                spent += cost(&scored_trials(cell, id, stage)?, unit);
            }
        }
    }
    Ok((spent, is_complete))
}

/// Combines each case's samples into one trial in two ways: the best sample, which needs a verifier to find, and the
/// most common answer, which does not. Each trial costs as much as all the samples together. Only the cases of a data
/// set have answers to vote on.
pub(super) fn combine_samples(samples: Vec<Scored>, sign: f64) -> [Vec<Scored>; 2] {
    let mut cases: IndexMap<String, Vec<Scored>> = IndexMap::new();
    samples.into_iter().for_each(|sample| cases.entry(sample.name.clone()).or_default().push(sample));
    let mut best = Vec::new();
    let mut voted = Vec::new();
    for samples in cases.values() {
        let as_one = |chosen: &Scored| {
            let mut trial = Scored { repeat: 0, figures: Default::default(), ..chosen.clone() };
            for name in ["seconds", "tokens", "cost_usd"] {
                let sum = samples.iter().filter_map(|sample| sample.figure(name)).reduce(|a, b| a + b);
                trial.figures.extend(sum.map(|sum| (name.to_owned(), sum)));
            }
            trial
        };
        let rank = |sample: &Scored| sample.score.map_or(f64::NEG_INFINITY, |score| score * sign);
        // Reversed, so that the first sample wins a tie.
        let top =
            samples.iter().rev().max_by(|a, b| a.passed.cmp(&b.passed).then(rank(a).total_cmp(&rank(b))));
        best.extend(top.map(as_one));
        let votes = |sample: &&Scored| {
            samples.iter().filter(|other| other.answer.is_some() && other.answer == sample.answer).count()
        };
        voted.extend(samples.iter().rev().filter(|sample| sample.is_case).max_by_key(votes).map(as_one));
    }
    [best, voted]
}
