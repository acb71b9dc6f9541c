//! Rebuilds the run's indexes, the leaderboard and the frontier, from its manifests.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::axes::cost_axes;
use super::frontier::frontier;
use super::state::Run;
use crate::store::{CandidateId, Manifest, RunStatus, write_json};

/// Writing a longer frontier after every round would make a run's cost quadratic, so it waits for the end.
const LONGEST_LIVE_FRONTIER: usize = 16;

pub(super) fn write_leaderboard(run: &mut Run) -> Result<()> {
    // An earlier verdict stands for as long as its winner does. A comparison has no winner.
    let best = run.history.iter().rfind(|manifest| manifest.was_best()).map(|best| best.candidate_id);
    if run.plan.project.mode.has_winner() {
        run.board.verdict.take_if(|verdict| Some(verdict.best_candidate_id) != best);
    }
    let spent = run.budget.spent();
    run.board.spent_usd = spent.usd;
    run.board.unpriced_steps = spent.unpriced_steps;
    run.board.warnings = run.events.warnings();
    let has_ended = run.board.status != RunStatus::Running;
    if !run.history.is_empty() {
        let front = frontier(run);
        if has_ended || front.len() <= LONGEST_LIVE_FRONTIER {
            write_frontier(run, &front)?;
        }
        run.board.frontier_candidate_ids = ids(&front);
        let best = run.history.best();
        run.board.best_candidate_id = Some(best.candidate_id);
        run.board.best_objective = best.objective;
        run.board.candidates = run.history.iter().map(|manifest| manifest.candidate_id).collect();
        run.board.noise = Some(run.driver.race.noise());
    }
    write_json(&run.dir.leaderboard_file(), &run.board, has_ended)
}

fn ids(manifests: &[&Manifest]) -> Vec<CandidateId> {
    manifests.iter().map(|manifest| manifest.candidate_id).collect()
}

fn write_frontier(run: &Run, front: &[&Manifest]) -> Result<()> {
    let axes = cost_axes(run.config, &run.history.best().metrics);
    let row = |(member, rank): (&&Manifest, usize)| {
        json!({
            "candidate_id": member.candidate_id, "frontier_rank": rank, "search_objective": member.search_objective,
            "test_objective": member.test_objective, "search_metrics": member.search_metrics,
            "test_metrics": member.test_metrics, "objective": member.objective,
            "secondary_cost": axes.first().and_then(|(name, _)| member.metrics.get(*name)),
        })
    };
    let rows: Vec<_> = front.iter().zip(1..).map(row).collect();
    let axes: IndexMap<_, _> = [("objective", run.config.direction)].into_iter().chain(axes).collect();
    let file = json!({"schema_version": "metaharness.frontier.v1", "candidate_ids": ids(front), "candidates": rows, "axes": axes});
    write_json(&run.dir.frontier_file(), &file, false)
}
