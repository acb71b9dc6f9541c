//! Gets a round's proposals made, in parallel, or finds them in the run folder after a resume.

use anyhow::anyhow;

use super::axes::cost_axes;
use super::limits::price_after_proposals;
use super::state::Run;
use super::tries::Tries;
use super::verdict_plan::price_of_verdict;
use crate::budget::{Halt, Purchase};
use crate::process::in_parallel;
use crate::proposer::{Proposer, Request, SearchState, must_fit};
use crate::store::{Manifest, ProposalRecord, Stage, read_optional_json};
use crate::workspace::{has_room, remove_all};

/// No proposal is paid for with fewer bytes than this to store it in.
const ROOM_FOR_A_PROPOSAL: u64 = 256 << 10;

/// Fails if a proposer that reads only its prompt could not be shown the baseline's files.
pub(super) fn must_fit_prompt(run: &Run) -> anyhow::Result<()> {
    let Run { plan, dir, context, .. } = *run;
    let mut direct = plan.proposers.iter().filter_map(|proposer| proposer.direct());
    direct.try_for_each(|direct| must_fit(context, dir, &plan.scope, &plan.briefing, direct.prompt_tokens))
}

/// The proposals for `requests`, or for as many of the first ones as the cap allows.
pub(super) fn propose(run: &Run, requests: &[Request]) -> Result<Vec<ProposalRecord>, Halt> {
    let Run { plan, dir, budget, context, .. } = *run;
    let table =
        |manifest: &Manifest| Some(run.runner.table(Stage::Search, run.runner.arm_of(manifest.tree)?));
    let state = &SearchState {
        history: &run.history,
        set: &plan.sets.search,
        tables: run.history.iter().map(table).collect(),
        axes: cost_axes(run.config, &run.history.best().metrics),
        frontier: run.board.frontier_candidate_ids.clone(),
    };
    let scope = &plan.scope;
    let proposer = Proposer {
        context,
        run: dir,
        budget,
        agents: &plan.proposers,
        tries: &Tries {
            parts: run.parts,
            dir,
            scope,
            state,
            round: run.runner.round,
            used: Default::default(),
        },
        briefing: &plan.briefing,
        scope,
        withheld: &run.record.withheld,
        state,
        required_text: plan.sets.search.tasks().filter_map(|task| task.kind.required_text()).collect(),
    };
    let prices: Vec<f64> = (1..=requests.len()).map(|count| price_after_proposals(run, count)).collect();
    let reserve = |request: &Request| {
        budget.hold_back(prices[request.id.0 - requests[0].id.0]);
        let stored: Option<ProposalRecord> =
            read_optional_json(&dir.candidate(request.id).proposal("result.json"))?;
        if stored.is_some() || request.is_free() {
            return Ok((stored, None));
        }
        if !has_room(dir.path(), ROOM_FOR_A_PROPOSAL) {
            let place = dir.path().display();
            return Err(anyhow!(
                "the disk of {place} is too full to store another proposal; free some space"
            )
            .into());
        }
        Ok((None, Some(budget.reserve(Purchase::Proposal, 1)?)))
    };
    let results = in_parallel(requests, run.config.jobs, reserve, |request, (stored, reserved)| {
        if let Some(stored) = stored {
            return Ok(stored);
        }
        let _span = tracing::info_span!("candidate", id = %request.id, step = "propose").entered();
        let proposal = proposer.propose(request, reserved);
        // Without a sandbox, a proposer could write its own results here, and they would be taken for a cache.
        for name in ["evaluation", "validation", "manifest.json"] {
            remove_all(&dir.candidate(request.id).path().join(name))?;
        }
        proposal
    });
    budget.hold_back(price_of_verdict(run));
    let mut proposals = Vec::new();
    let mut is_cut_short = false;
    for result in results {
        match result {
            Ok(proposal) if !is_cut_short => proposals.push(proposal),
            Ok(_) => {}
            Err(Halt::OutOfMoney) if !proposals.is_empty() => is_cut_short = true,
            Err(halt) => return Err(halt),
        }
    }
    Ok(proposals)
}

/// Says, the first time that it happens, that a proposal has no cost for the cap to count.
pub(super) fn warn_if_unpriced(run: &Run, proposals: &[ProposalRecord]) -> anyhow::Result<()> {
    let is_unpriced = |proposal: &ProposalRecord| proposal.applied && proposal.cost_usd.is_none();
    let was_unpriced = |manifest: &Manifest| manifest.proposal_applied && manifest.cost_usd.is_none();
    if run.config.max_usd.is_some()
        && proposals.iter().any(is_unpriced)
        && !run.history.iter().any(was_unpriced)
    {
        run.events.warn(
            "the proposer reported no cost, so --max-usd cannot count its calls; bound the run with --budget"
                .into(),
        )?;
    }
    Ok(())
}

/// The manifests of a round, with all that is known before the gates.
pub(super) fn draft_manifests(
    round: u32,
    requests: &[Request],
    proposals: &[ProposalRecord],
) -> Vec<Manifest> {
    let round_size = proposals.len();
    let draft = |(request, proposal): (&Request, &ProposalRecord)| Manifest {
        candidate_id: request.id,
        parent_candidate_ids: proposal.parent_candidate_ids.clone(),
        proposal_applied: proposal.applied,
        origin: proposal.origin,
        round,
        round_size,
        tree: proposal.tree,
        changed_files: proposal.changed_files.clone(),
        proposal_summary: proposal.summary.clone(),
        token_input: proposal.token_usage.get("input_tokens").copied(),
        token_output: proposal.token_usage.get("output_tokens").copied(),
        cost_usd: proposal.cost_usd,
        proposer: proposal.proposer.clone(),
        try_trials: proposal.try_trials,
        try_usd: proposal.try_usd,
        tool_call_count: proposal.tool_call_count,
        warnings: proposal.warnings.clone(),
        ..Manifest::default()
    };
    requests.iter().zip(proposals).map(draft).collect()
}
