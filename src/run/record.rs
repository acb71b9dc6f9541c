//! Writes what was decided about each candidate. Its manifest comes last, and makes the rest count.

use anyhow::Result;
use serde_json::json;

use super::RunError;
use super::events::Event;
use super::frontier::frontier;
use super::hashes::{Tampered, list};
use super::leaderboard::write_leaderboard;
use super::search_anomalies::Trials;
use super::state::{Run, is_small};
use crate::config::KeepWorkspaces;
use crate::grader::ScoreRange;
use crate::proposer::Claims;
use crate::store::{
    CandidateId, Manifest, Outcome, RunStatus, Stage, Validation, now, read_optional_json, write_json,
};
use crate::strategy::{Arm, compare, tidy};
use crate::workspace::{STATE_DIR, copy_over, remove_all};

/// How many fixed and broken cases a manifest names. `change_attribution.json` has them all.
const MOST_NAMED: usize = 100;

/// Completes and commits a round's manifests.
pub(super) fn commit_round(run: &mut Run, mut manifests: Vec<Manifest>) -> Result<(), RunError> {
    let was_noisy = run.board.noise.is_some_and(|noise| noise.noisy);
    run.driver.close_round(&mut run.runner)?;
    // The incumbent may have been measured again.
    if let Some(mut best) = (!run.history.is_empty()).then(|| run.history.best().clone())
        && run.runner.arm_of(best.tree).is_some_and(|arm| count_trials(run, arm) != best.trial_count)
    {
        enter_scores(run, &mut best)?;
        rewrite(run, best)?;
    }
    for manifest in &mut manifests {
        if manifest.compared_with.is_some() || manifest.outcome == Outcome::Baseline {
            enter_scores(run, manifest)?;
        }
    }
    commit(run, manifests)?;
    if run
        .watch
        .look(&Trials { runner: &run.runner, history: &run.history, config: run.config }, run.events)?
    {
        write_leaderboard(run)?;
    }
    run.runner.round += 1;
    if let Some(noise) = run.board.noise.filter(|noise| noise.noisy && !was_noisy) {
        run.events.send(Event::NoiseFound(noise))?;
    }
    Ok(())
}

/// Commits, unscored, the candidates of a round in which something was tampered with.
pub(super) fn commit_suspects(
    run: &mut Run,
    mut manifests: Vec<Manifest>,
    Tampered(files): &Tampered,
) -> Result<()> {
    for manifest in &mut manifests {
        manifest.outcome = Outcome::ScopeViolation;
        manifest.outcome_summary = format!("{} changed during its round", list(files));
        manifest.scope_violation_paths = files.keys().cloned().collect();
    }
    commit(run, manifests)
}

fn commit(run: &mut Run, manifests: Vec<Manifest>) -> Result<()> {
    for mut manifest in manifests {
        let id = manifest.candidate_id;
        let folder = run.dir.candidate(id);
        let parents: Vec<String> = manifest.parent_candidate_ids.iter().map(ToString::to_string).collect();
        manifest.commit = manifest
            .tree
            .map(|tree| run.context.objects().commit(&id.to_string(), tree, &parents))
            .transpose()?;
        enter_claims(run, &mut manifest)?;
        if !folder.validation_file().exists() {
            let summary = format!("not run: {}", manifest.outcome.name());
            write_json(
                &folder.validation_file(),
                &Validation { ok: manifest.valid, summary, ..Validation::default() },
                false,
            )?;
        }
        if !folder.evaluation("result.json").exists() {
            let result = json!({"objective": manifest.objective, "summary": "not run", "metrics": manifest.search_metrics, "metadata": {"stage": "search"}});
            write_json(&folder.evaluation("result.json"), &result, false)?;
        }
        if keeps_workspace(run, &manifest)? {
            write_workspace(run, &mut manifest)?;
        }
        manifest.decided_at = now();
        manifest.updated_at = now();
        write_json(&folder.manifest_file(), &manifest, true)?;
        run.events.send(Event::Decided {
            candidate: id,
            outcome: manifest.outcome,
            objective: manifest.objective,
            manifest: &manifest,
        })?;
        run.history.put(manifest);
    }
    write_leaderboard(run)
}

/// Replaces a committed manifest.
pub(super) fn rewrite(run: &mut Run, mut manifest: Manifest) -> Result<()> {
    let id = manifest.candidate_id;
    manifest.updated_at = now();
    write_json(&run.dir.candidate(id).manifest_file(), &manifest, true)?;
    run.history.put(manifest);
    Ok(())
}

fn count_trials(run: &Run, arm: Arm) -> usize {
    [Stage::Search, Stage::Selection].iter().map(|&stage| run.runner.table(stage, arm).count()).sum()
}

/// Puts the candidate's totals into its manifest and its `evaluation/` folder.
fn enter_scores(run: &Run, manifest: &mut Manifest) -> Result<()> {
    let Some(arm) = run.runner.arm_of(manifest.tree) else { return Ok(()) };
    let folder = run.dir.candidate(manifest.candidate_id);
    let search = &run.plan.sets.search;
    let deciding = run.runner.deciding();
    let searched = run.runner.table(Stage::Search, arm);
    let decided = run.runner.table(deciding, arm);
    let estimate = run.driver.race.estimate(arm).filter(|_| manifest.valid);
    manifest.objective = estimate.map(|estimate| tidy(estimate.mean * run.sign()));
    manifest.standard_error = estimate.and_then(|estimate| estimate.se).map(tidy);
    manifest.complete = estimate.is_some_and(|estimate| estimate.complete);
    manifest.trial_count = count_trials(run, arm);
    manifest.evaluation_summary = searched.summary(search);
    if manifest.valid {
        manifest.search_metrics = searched.metrics(search);
        if deciding == Stage::Search {
            manifest.search_objective = manifest.objective;
            manifest.metrics = manifest.search_metrics.clone();
        } else {
            manifest.search_objective = searched.objective(search);
            manifest.metrics = decided.metrics(run.runner.set(deciding));
        }
    }
    let result = searched.result(search, "search", manifest.search_objective);
    for name in ["result.json", "search_result.json"] {
        write_json(&folder.evaluation(name), &result, false)?;
    }
    if deciding == Stage::Selection {
        let result = decided.result(run.runner.set(deciding), "selection", manifest.objective);
        write_json(&folder.evaluation("selection_result.json"), &result, false)?;
    }
    // A repeated tree's trials are kept with the first candidate that had it.
    let original = run.dir.candidate(CandidateId(arm)).trials_file(Stage::Search);
    if arm != manifest.candidate_id.0 && original.exists() {
        copy_over(&original, &folder.trials_file(Stage::Search))?;
    }
    Ok(())
}

/// Sets what the proposer predicted beside the search cases that were really fixed and broken.
fn enter_claims(run: &Run, manifest: &mut Manifest) -> Result<()> {
    let folder = run.dir.candidate(manifest.candidate_id);
    let set = &run.plan.sets.search;
    let claims: Claims =
        read_optional_json(&folder.proposal("change_manifest.json")).ok().flatten().unwrap_or_default();
    claims.record_in(manifest);
    let parent = manifest
        .parent_candidate_ids
        .first()
        .and_then(|parent| run.runner.arm_of(run.history[parent.0].tree));
    let scored = manifest.valid && manifest.compared_with.is_some();
    let Some((parent, arm)) = parent.zip(run.runner.arm_of(manifest.tree)).filter(|_| scored) else {
        return Ok(());
    };
    let [before, after] =
        [parent, arm].map(|arm| run.runner.table(Stage::Search, arm).case_means(set.cases.len()));
    let mut fixed = Vec::new();
    let mut broken = Vec::new();
    for (case, (before, after)) in set.cases.iter().zip(before.into_iter().zip(after)) {
        let Some((before, after)) = before.zip(after) else { continue };
        // A number counts whenever it moves. A pass rate must move by more than half, which noise seldom does.
        let is_number = case.task.properties.score == ScoreRange::Measurement;
        if compare(before, after).is_ne() && (is_number || (after - before).abs() > 0.5) {
            let list = if (after - before) * run.sign() > 0.0 { &mut fixed } else { &mut broken };
            list.push(case.name());
        }
    }
    write_json(
        &folder.proposal("change_attribution.json"),
        &claims.attribute(&fixed, &broken, manifest),
        false,
    )?;
    manifest.fixed_count = fixed.len();
    manifest.broken_count = broken.len();
    manifest.fixed = fixed.into_iter().take(MOST_NAMED).collect();
    manifest.broken = broken.into_iter().take(MOST_NAMED).collect();
    Ok(())
}

fn keeps_workspace(run: &Run, manifest: &Manifest) -> Result<bool> {
    Ok(match (run.config.keep_workspaces, manifest.tree) {
        (KeepWorkspaces::All, _) => true,
        (KeepWorkspaces::Auto, Some(tree)) => run.has_small_baseline && is_small(run.context, tree)?,
        _ => false,
    })
}

fn write_workspace(run: &Run, manifest: &mut Manifest) -> Result<()> {
    let Some(tree) = manifest.tree else { return Ok(()) };
    let folder = run.dir.candidate(manifest.candidate_id);
    remove_all(&folder.workspace())?;
    let has_spare_checkout = run.board.status != RunStatus::Running && run.config.cache_paths.is_empty();
    if !(has_spare_checkout && run.context.launcher.pool.move_checkout_to(tree, &folder.workspace())?) {
        run.context.objects().export(tree, &folder.workspace())?;
    }
    let prompt = std::fs::read_to_string(folder.proposal("prompt.txt"))
        .unwrap_or_else(|_| format!("{}\n", run.config.objective));
    let parent = manifest.parent_candidate_ids.first().map(|parent| &run.history[parent.0]);
    run.plan.briefing.write_stored(&folder.workspace().join(STATE_DIR), &prompt, parent)?;
    manifest.workspace_dir = Some(folder.workspace().to_string_lossy().into_owned());
    Ok(())
}

/// What is only settled at the end: the best's workspace, and the frontier's ranks.
pub(super) fn write_final_records(run: &mut Run) -> Result<()> {
    if run.history.is_empty() {
        return Ok(());
    }
    let front: Vec<CandidateId> = frontier(run).iter().map(|member| member.candidate_id).collect();
    let best = run.history.best().candidate_id;
    for at in 0..run.history.len() {
        let mut manifest = run.history[at].clone();
        let id = manifest.candidate_id;
        manifest.frontier_rank = front.iter().position(|member| *member == id).map(|rank| rank + 1);
        if id == best && manifest.workspace_dir.is_none() {
            write_workspace(run, &mut manifest)?;
        } else if id != best
            && manifest.was_best()
            && manifest.workspace_dir.is_some()
            && !keeps_workspace(run, &manifest)?
        {
            remove_all(&run.dir.candidate(id).workspace())?;
            manifest.workspace_dir = None;
        }
        if (manifest.frontier_rank, &manifest.workspace_dir)
            != (run.history[at].frontier_rank, &run.history[at].workspace_dir)
        {
            rewrite(run, manifest)?;
        }
    }
    Ok(())
}
