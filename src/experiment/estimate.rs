//! What a matrix would cost, from the prices that earlier runs of its arms have shown. Nothing is run.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;

use super::folder::Cell;
use super::trials::scored_trials;
use super::{Arm, Kind, Matrix};
use crate::config::Mode;
use crate::run::Plan;
use crate::store::{CandidateId, ProposalRecord, RunDir, Stage, read_optional_json};
use crate::strategy::{tidy, usual_passes};

/// How many passes the baseline gets, so that noise can be detected.
const BASELINE_PASSES: f64 = 2.0;

/// The estimate for all cells of one arm together.
#[derive(Debug, Serialize)]
pub struct Estimate {
    pub group: String,
    pub config: String,
    pub cells: u32,
    /// `None` while no run has listed the cases of a suite.
    pub trials: Option<u64>,
    pub proposals: u64,
    /// `None` unless a trial, and a proposal if it makes any, has reported a cost.
    pub usd: Option<f64>,
    /// The time that it would take with one job.
    pub seconds: Option<f64>,
    /// How many earlier trials the figures rest on.
    pub trials_seen: usize,
}

/// The cost of each earlier trial and proposal, as `[dollars, seconds]`. The dollars are `None` if not reported.
#[derive(Default)]
struct Prices {
    trials: Vec<[Option<f64>; 2]>,
    proposals: Vec<[Option<f64>; 2]>,
}

fn mean(steps: &[[Option<f64>; 2]], at: usize) -> Option<f64> {
    let known: Vec<f64> = steps.iter().filter_map(|step| step[at]).collect();
    (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
}

impl Prices {
    fn of(arm: &Arm, runs: &[RunDir]) -> Self {
        let mut prices = Self::default();
        for run in runs {
            let cell = Cell { arm, trial: 1, run: run.clone() };
            let trials = scored_trials(&cell, CandidateId::BASELINE, Stage::Search).unwrap_or_default();
            prices
                .trials
                .extend(trials.iter().map(|trial| ["cost_usd", "seconds"].map(|name| trial.figure(name))));
            let read =
                |id| read_optional_json::<ProposalRecord>(&run.candidate(id).proposal("result.json")).ok()?;
            let made = run.candidate_ids().into_iter().filter_map(read).filter(|proposal| proposal.applied);
            prices.proposals.extend(made.map(|proposal| [proposal.cost_usd, Some(proposal.seconds)]));
        }
        prices
    }

    fn total(&self, at: usize, trials: u64, proposals: u64) -> Option<f64> {
        let proposing = if proposals > 0 { mean(&self.proposals, at)? * proposals as f64 } else { 0.0 };
        Some(tidy(mean(&self.trials, at)? * trials as f64 + proposing))
    }
}

/// The number of trials and proposals in one cell. It assumes noisy tasks, since noise is not known before the run.
fn work(matrix: &Matrix, arm: &Arm, plan: &Plan) -> (u64, u64) {
    let sets = &plan.sets;
    let config = &arm.project().config;
    let cases = sets.search.cases.len() as u64;
    match arm.kind {
        Kind::Variant => (cases * u64::from(config.repeats.unwrap_or(1)), 0),
        Kind::Control => (cases * u64::from(matrix.spec.control.unwrap_or_default().max_samples), 0),
        Kind::Optimize => {
            let proposals = u64::from(config.default_budget) * arm.plan.strategy.batch_size() as u64;
            let deciding = sets.selection.as_ref().unwrap_or(&sets.search).cases.len();
            let passes = config
                .repeats
                .map_or(BASELINE_PASSES + usual_passes(deciding) * proposals as f64, |repeats| {
                    f64::from(repeats) * (proposals + 1) as f64
                });
            let traced = if sets.selection.is_some() { cases * (proposals + 1) } else { 0 };
            let verdict = crate::run::most_verdict_trials(plan) as u64;
            let trials = (passes * deciding as f64).ceil() as u64 + traced + verdict;
            (trials.min(config.max_trials.map_or(u64::MAX, |cap| cap as u64)), proposals)
        }
    }
}

/// Each arm's expected work and cost.
pub fn estimate(matrix: &Matrix) -> Result<Vec<Estimate>> {
    let mut earlier: HashMap<(String, bool), Vec<RunDir>> = HashMap::new();
    let folders: std::collections::BTreeSet<_> =
        matrix.arms.iter().map(|arm| &arm.project().runs_dir).collect();
    for run in folders.into_iter().flat_map(|folder| RunDir::list(folder)) {
        if let Ok(Mode::Cell(cell)) = run.config().map(|config| config.overrides.mode) {
            earlier.entry((cell.fingerprint, cell.pilot)).or_default().push(run);
        }
    }
    let cells = matrix.spec.trials();
    let mut estimates = Vec::new();
    for (at, arm) in matrix.arms.iter().enumerate() {
        // A control runs the baseline of the arm before it, so it has that arm's prices.
        let priced = &matrix.arms[at - usize::from(arm.kind == Kind::Control)];
        // Whole runs are a better guide than a pilot's one case.
        let digest = priced.fingerprint.digest()?;
        let seen = [false, true].into_iter().filter_map(|pilot| earlier.get(&(digest.clone(), pilot)));
        let is_enough = |prices: &Prices| {
            !prices.trials.is_empty()
                && (priced.project().config.default_budget == 0 || !prices.proposals.is_empty())
        };
        let listed =
            seen.clone().flatten().find_map(|run| arm.plan.with_cases_of(run).transpose()).transpose()?;
        let plan = listed.as_ref().unwrap_or(&arm.plan);
        let prices = seen.map(|runs| Prices::of(priced, runs)).find(is_enough).unwrap_or_default();
        let (trials, proposals) = work(matrix, arm, plan);
        let trials = (!plan.sets.has_unlisted()).then_some(trials * u64::from(cells));
        let proposals = proposals * u64::from(cells);
        estimates.push(Estimate {
            group: arm.group.clone(),
            config: arm.name.clone(),
            usd: trials.and_then(|trials| prices.total(0, trials, proposals)),
            seconds: trials.and_then(|trials| prices.total(1, trials, proposals)),
            trials_seen: prices.trials.len(),
            cells,
            trials,
            proposals,
        });
    }
    Ok(estimates)
}
