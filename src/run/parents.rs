//! Plans a round: asks the strategy for parents, makes the first merge that it suggests and git can use, and shares
//! the proposals among the proposers.

use anyhow::{Context, Result};

use super::frontier::{contenders, frontier};
use super::state::Run;
use super::tries::try_allowance;
use crate::agent::Billing;
use crate::proposer::Request;
use crate::stats::{Moments, derive_seed};
use crate::store::{CandidateId, Manifest, Origin, Outcome};
use crate::strategy::{Contender, PastProposal, Standings, choose_proposers};

/// The next round's candidates. There are none when nothing is left to do.
pub(super) fn plan_round(run: &Run, may_propose: bool) -> Result<Vec<Request>> {
    let first = run.history.len();
    if let Some(tree) =
        run.plan.briefing.earlier.as_ref().and_then(|earlier| earlier.tree).filter(|_| first == 1)
    {
        let parents = vec![CandidateId::BASELINE];
        return Ok(vec![Request {
            id: CandidateId(first),
            parents,
            merged: Some(tree),
            ..Request::default()
        }]);
    }
    let standings = Standings {
        best: run.history.best().candidate_id.0,
        next_candidate: first,
        contenders: &|| describe_contenders(run),
    };
    let parents = run.plan.strategy.next_parents(&standings);
    let mut requests = Vec::from_iter(plan_merge(run, &parents.merge_partners, may_propose)?);
    if !may_propose || requests.first().is_some_and(Request::is_free) {
        return Ok(requests);
    }
    // A merge that needs the proposer takes the place of the first proposal.
    for (position, &parent) in parents.for_proposals.iter().enumerate().skip(requests.len()) {
        requests.push(Request {
            id: CandidateId(first + position),
            parents: vec![CandidateId(parent)],
            ..Request::default()
        });
    }
    let earlier_proposals = run.history.proposals().count();
    for (position, request) in requests.iter_mut().enumerate() {
        request.number = earlier_proposals + position + 1;
        request.batch_size = parents.for_proposals.len();
        request.batch_position = position + 1;
    }
    Ok(requests)
}

/// Gives each of a round's requests its proposer, and the trials that it may try.
pub(super) fn assign_proposers(run: &Run, requests: &mut [Request]) -> Result<()> {
    let proposers = &run.plan.proposers;
    let seed = derive_seed(run.config.seed, "proposers", run.history.len() as u64);
    let chosen = match proposers.len() {
        1 => vec![0; requests.len()],
        count => choose_proposers(count, &past_proposals(run), requests.len(), seed),
    };
    let (try_trials, try_usd) = try_allowance(run, requests)?;
    for (request, proposer) in requests.iter_mut().zip(chosen) {
        let can_try =
            proposers[proposer].direct().is_none() && proposers[proposer].billing() != Billing::NoModel;
        request.proposer = proposer;
        request.try_trials = if can_try { try_trials } else { 0 };
        request.try_usd = try_usd;
    }
    Ok(())
}

fn past_proposals(run: &Run) -> Vec<PastProposal> {
    // A winner goes on collecting trials, so each candidate is charged the average and not its own.
    let trials = |it: &Manifest| it.metrics.get("cost_usd").map_or(0.0, |usd| usd * it.trial_count as f64);
    let contests: Moments = run.history.proposals().map(trials).collect();
    let describe = |manifest: &Manifest| {
        Some(PastProposal {
            proposer: run
                .plan
                .proposers
                .iter()
                .position(|it| Some(it.name()) == manifest.proposer.as_deref())?,
            is_kept: manifest.outcome == Outcome::Keep,
            is_fruitless: manifest.compared_with.is_none(),
            usd: manifest.proposing_usd().map(|usd| usd + contests.mean),
        })
    };
    run.history.proposals().filter_map(describe).collect()
}

fn describe_contenders(run: &Run) -> Vec<Contender> {
    let front = frontier(run);
    let describe = |manifest: &Manifest| {
        let means = run.runner.arm_of(manifest.tree).map(|arm| run.driver.race.case_means(arm));
        Contender {
            candidate: manifest.candidate_id.0,
            case_means: means.into_iter().flatten().map(|mean| mean.unwrap_or(f64::NEG_INFINITY)).collect(),
            is_on_frontier: front.iter().any(|member| member.candidate_id == manifest.candidate_id),
        }
    };
    contenders(run).into_iter().map(describe).collect()
}

/// The first untried merge of a partner into the best. Merges and proposals take turns.
fn plan_merge(run: &Run, partners: &[usize], may_propose: bool) -> Result<Option<Request>> {
    let history = &run.history;
    if partners.is_empty() || history.last().is_some_and(|last| last.origin == Origin::Merge) {
        return Ok(None);
    }
    let best = history.best().candidate_id;
    let ours = history.ancestry(best);
    let tree_of = |id: CandidateId| history[id.0].tree.context("a candidate has no snapshot");
    for other in partners.iter().copied().map(CandidateId) {
        let parents = vec![best, other];
        let theirs = history.ancestry(other);
        let was_tried = history.iter().any(|tried| tried.parent_candidate_ids == parents);
        if ours.contains(&other) || theirs.contains(&best) || was_tried {
            continue;
        }
        let base = ours.intersection(&theirs).max().copied().unwrap_or(CandidateId::BASELINE);
        let merged = run.context.objects().merge(tree_of(base)?, tree_of(best)?, tree_of(other)?)?;
        let is_useful = if merged.conflicts.is_empty() {
            run.runner.arm_of(Some(merged.tree)).is_none()
        } else {
            may_propose
        };
        if is_useful {
            let conflicts = merged.conflicts.iter().map(ToString::to_string).collect();
            let id = CandidateId(history.len());
            return Ok(Some(Request {
                id,
                parents,
                merged: Some(merged.tree),
                conflicts,
                ..Request::default()
            }));
        }
    }
    Ok(None)
}
