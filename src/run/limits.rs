//! Fits the search to `max_trials` and `max_usd`.
//!
//! All figures for decisions come from the finished rounds, and not from the books. Those also hold what a kill has lost, so a
//! resumed run would decide otherwise.

use super::state::Run;
use super::verdict_plan::{has_paid_trials, price_of_verdict, trials_of_verdict};
use crate::budget::{Halt, Purchase};
use crate::stats::Moments;
use crate::store::Stage;
use crate::strategy::{Limits, tidy};
use crate::trial::Measured;

/// The passes that a long contest on noisy tasks takes.
const LONG_CONTEST: f64 = 4.4;

/// The trials that were paid for before the round in progress.
fn earlier_trials<'a>(run: &'a Run) -> impl Iterator<Item = &'a Measured> {
    let is_earlier = |(stage, trial): &(Stage, &Measured)| {
        trial.round < run.runner.round || !matches!(stage, Stage::Search | Stage::Selection)
    };
    run.runner.paid_trials().filter(is_earlier).map(|(_, trial)| trial)
}

/// The trials that `max_trials` still allows before the verdict.
pub(super) fn trials_left(run: &Run) -> Option<usize> {
    Some(run.config.max_trials?.saturating_sub(
        earlier_trials(run).count()
            + run.runner.set_aside_count
            + run.runner.unscored_count
            + trials_of_verdict(run),
    ))
}

/// The search trials that a candidate runs only for the proposer to learn from.
pub(super) fn evidence_trials(run: &Run) -> usize {
    if run.runner.deciding() == Stage::Search { 0 } else { run.plan.sets.search.cases.len() }
}

/// The fewest trials with which a candidate can be kept.
fn contest_trials(run: &Run) -> usize {
    let passes = run.driver.race.fewest_passes() as usize;
    passes * run.runner.set(run.runner.deciding()).cases.len()
}

/// What must be left of `max_trials` for a proposal to be worth making.
pub(super) fn trials_after_proposal(run: &Run) -> usize {
    contest_trials(run) + evidence_trials(run) + trials_of_verdict(run)
}

/// What `max_trials` leaves beyond the least that this many candidates need.
pub(super) fn spare_trials(run: &Run, candidates: usize) -> Option<usize> {
    Some(trials_left(run)?.saturating_sub(candidates * (contest_trials(run) + evidence_trials(run))))
}

/// What must be left of the cap after a proposal: it is only worth its price if it can be scored, and the winner judged.
pub(super) fn price_after_proposal(run: &Run) -> f64 {
    price_of_verdict(run) + run.runner.price_of_pass(run.runner.deciding())
}

/// The same for a round of `count` proposals. Each of several is given room for a whole contest, since the first
/// ones would otherwise use up what was kept for the last.
pub(super) fn price_after_proposals(run: &Run, count: usize) -> f64 {
    if count <= 1 {
        return price_after_proposal(run);
    }
    let deciding = run.runner.deciding();
    let usual = if run.driver.race.noise().noisy { LONG_CONTEST } else { 2.0 };
    let passes = run.config.repeats.map_or(usual, f64::from);
    let evidence = if deciding == Stage::Search { 0.0 } else { run.runner.price_of_pass(Stage::Search) };
    price_of_verdict(run) + count as f64 * (passes * run.runner.price_of_pass(deciding) + evidence)
}

/// What `max_usd` leaves beyond a round of this many proposals.
pub(super) fn spare_usd(run: &Run, proposals: usize) -> Option<f64> {
    let needed = price_after_proposals(run, proposals) + run.budget.quote(&Purchase::Proposal, proposals);
    Some(run.config.max_usd? - run.budget.charged() - needed)
}

/// Keeps the verdict's trials out of the search's reach. Returns how many candidates the rest has room for.
pub(super) fn hold_back_trials(run: &mut Run) -> Result<usize, Halt> {
    let Some(left) = trials_left(run) else { return Ok(usize::MAX) };
    run.runner.trial_cap = run.config.max_trials.map(|cap| cap.saturating_sub(trials_of_verdict(run)));
    Some(left / (contest_trials(run) + evidence_trials(run)))
        .filter(|room| *room > 0)
        .ok_or(Halt::OutOfTrials)
}

/// What the caps leave for the contests of a round, and those after it.
pub(super) struct RoundLimits {
    first: Limits,
    contests: usize,
    contest_trials: usize,
}

impl RoundLimits {
    pub fn of(run: &Run, contests: usize) -> Self {
        let later_rounds = run.config.default_budget.saturating_sub(run.history.rounds_used() + 1);
        let evidence = evidence_trials(run);
        let mut first = Limits {
            proposals: contests + later_rounds as usize * run.plan.strategy.batch_size(),
            last_trial: trials_left(run)
                .map(|left| run.driver.race.observed() + left.saturating_sub(contests * evidence)),
            ..Limits::default()
        };
        if has_paid_trials(run) {
            let proposals: Moments =
                run.history.proposals().filter_map(|it| it.proposing_usd().or(it.try_usd)).collect();
            let baseline = run.runner.table(run.runner.deciding(), 0).0.values();
            let reused =
                baseline.filter(|trial| trial.reading.is_reused).filter_map(|trial| trial.figure("cost_usd"));
            let mut paid: Vec<f64> =
                earlier_trials(run).filter_map(|trial| trial.figure("cost_usd")).collect();
            // The sum must not depend on the order in which they come.
            paid.sort_by(f64::total_cmp);
            let spent = paid.iter().sum::<f64>() + proposals.mean * f64::from(proposals.count);
            let price = tidy(paid.into_iter().chain(reused).collect::<Moments>().mean);
            if price > 0.0 {
                first.proposal_price = proposals.mean / price + evidence as f64;
                first.affordable =
                    run.config.max_usd.map(|cap| (cap - spent) / price - trials_of_verdict(run) as f64);
            }
        }
        Self { first, contests, contest_trials: contest_trials(run) }
    }

    /// The limits of the round's contest at this position. Each later one keeps room to be judged.
    pub fn for_contest(&self, position: usize) -> Limits {
        let reserved = (self.contests - 1 - position) * self.contest_trials;
        Limits { last_trial: self.first.last_trial.map(|last| last.saturating_sub(reserved)), ..self.first }
    }
}
