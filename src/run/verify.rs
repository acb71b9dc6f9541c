//! `metaharness verify`: the verdict on today's files against another version of them, as a run of two candidates.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::check::prove_verifiers;
use super::events::{Event, Observer};
use super::gates::validate;
use super::record::{commit_round, rewrite};
use super::state::Run;
use super::study::{resumed_mode, study};
use super::verdict::give_verdict;
use super::verdict_plan::{FEWEST_CASES, trials_of_verdict, verdict_stage};
use super::{Ended, Plan, RunChoice, RunError};
use crate::agent::instruction_place;
use crate::budget::Halt;
use crate::config::{Mode, Overrides, RunOptions};
use crate::input::{invalid, some_of};
use crate::store::{
    CandidateId, Manifest, Origin, Outcome, RunConfig, StopReason, Verdict, WarningKind, write_bytes,
    write_json,
};
use crate::strategy::VerdictStatus;
use crate::workspace::{OtherSide, Rules, TreeId};

const OTHER: CandidateId = CandidateId::BASELINE;
const TODAY: CandidateId = CandidateId(1);

/// Compares the project at `path` with the commit or folder `against`, which a resume need not name again. If it
/// `needs_claim` to fail a check, tasks that could never give one are refused.
pub fn verify(
    path: &Path,
    against: Option<String>,
    needs_claim: bool,
    overrides: Overrides,
    choice: &RunChoice,
    observer: Observer,
) -> Result<Ended> {
    let options = |against: &String| RunOptions {
        mode: Mode::Verify { against: against.clone() },
        overrides: overrides.clone(),
    };
    let against = match (resumed_mode(path, choice, "verify", "verification")?, against) {
        (Some(Mode::Verify { against: stored }), Some(given)) if given != stored => {
            return Err(invalid!("that run is against {stored}; leave out --against, or start a new run"));
        }
        (Some(Mode::Verify { against }), _) => against,
        (_, Some(against)) => {
            let plan = Plan::load(path, options(&against))?;
            OtherSide::find(&plan.project, &against)?;
            if needs_claim {
                must_have_enough_cases(&plan)?;
            }
            against
        }
        (_, None) => {
            return Err(invalid!("name what to compare with, as in --against main or --against DIR"));
        }
    };
    study(path, options(&against), choice, observer, |run| {
        // A suite's cases are known only now.
        if needs_claim {
            must_have_enough_cases(run.plan)?;
        }
        compare(run, &against)?;
        Ok(StopReason::Budget)
    })
}

fn must_have_enough_cases(plan: &Plan) -> Result<()> {
    let set = plan.sets.for_verdict();
    let count = set.count_groups().unwrap_or(set.cases.len());
    let is_sample = set.count_groups().is_some() || set.tasks().any(|task| task.properties.is_sample);
    if is_sample && count < FEWEST_CASES && !plan.sets.has_unlisted() {
        return Err(invalid!(
            "--fail-on regressed: could never fail, since it takes {FEWEST_CASES} independent cases to show a difference and there are {count}; add cases"
        ));
    }
    Ok(())
}

fn compare(run: &mut Run, against: &str) -> Result<(), RunError> {
    let today = run.context.baseline;
    let other = match run.record.against_tree {
        Some(tree) => tree,
        None => snapshot_other_side(run, against)?,
    };
    let objects = run.context.objects();
    let changes = objects.changes(Some(other), today)?;
    let paths = || changes.iter().map(|change| &change.path);
    let is_all_solved = run.plan.sets.for_verdict().tasks().all(|task| task.kind.solver().is_some());
    if changes.is_empty() || (is_all_solved && !paths().any(|path| run.plan.scope.allows(path.as_path()))) {
        let unused: Vec<_> = paths().filter(|path| instruction_place(path.as_path()).is_some()).collect();
        if !unused.is_empty() {
            let names = some_of(unused, 5);
            return Err(invalid!("the edit of {names} cannot be measured, since a solver gets only the files of the write scope; add it to `allowed_write_paths`").into());
        }
        let stage = verdict_stage(run.plan);
        let mut verdict = Verdict::without_figures(run.runner.split(stage), OTHER, 0);
        verdict.status = VerdictStatus::Unchanged;
        verdict.trials = Some(0);
        verdict.note = Some(format!(
            "both sides have the same files{}, so no trial was run",
            if changes.is_empty() { "" } else { " in the write scope" }
        ));
        run.events.send(Event::Verdict(&verdict))?;
        run.board.verdict = Some(verdict);
        return Ok(());
    }
    let outside = paths().filter(|path| !run.plan.scope.allows(path.as_path()));
    if let outside @ [_, ..] = &outside.collect::<Vec<_>>()[..] {
        let effect = match run.plan.solvers().is_empty() {
            true => "if a test or a scorer is among them, the sides were not scored alike",
            false => "a solver gets only the files in it, so these were not compared",
        };
        let message =
            format!("the sides also differ outside the write scope, in {}; {effect}", some_of(outside, 5));
        run.events.raise(WarningKind::Other, message)?;
    }

    if run.history.is_empty() {
        let both = Manifest { valid: true, round_size: 2, cost_usd: Some(0.0), ..Manifest::default() };
        let mut edited = Manifest {
            candidate_id: TODAY,
            parent_candidate_ids: vec![OTHER],
            tree: Some(today),
            proposal_applied: true,
            proposal_summary: "today's files".into(),
            changed_files: changes.iter().map(|change| change.path.to_string()).collect(),
            compared_with: Some(OTHER),
            outcome_summary: "decided by the verdict".into(),
            ..both.clone()
        };
        validate(run, &mut edited, today)?;
        if !edited.valid {
            return Err(anyhow!("today's version {}", edited.outcome_summary).into());
        }
        prove_verifiers(run)?;
        write_bytes(&run.dir.candidate(TODAY).proposal("workspace.diff"), &objects.patch(other, today)?)?;
        run.runner.add(OTHER, other)?;
        run.runner.add(TODAY, today)?;
        let earlier = Manifest {
            origin: Origin::Baseline,
            outcome: Outcome::Baseline,
            outcome_summary: format!("the files of {against}"),
            tree: Some(other),
            ..both
        };
        commit_round(run, vec![earlier, edited])?;
    }
    let needed = trials_of_verdict(run);
    if run.board.verdict.is_none() && run.config.max_trials.is_some_and(|cap| cap < needed) {
        run.events.warn(format!("--max-trials is too low: the verdict may need {needed} trials"))?;
        return Err(Halt::OutOfTrials.into());
    }
    give_verdict(run, TODAY)?;
    enter_scores(run)
}

/// Stores the other side's files, and notes them for a resume, since a branch may move.
fn snapshot_other_side(run: &Run, against: &str) -> Result<TreeId> {
    let project = &run.plan.project;
    let objects = run.context.objects();
    let today = run.context.baseline;
    let rules = Rules::of(project, &run.plan.left_out() | &run.plan.files.inferred.left_out, &[])?;
    let theirs = OtherSide::find(project, against)?.snapshot(&project.baseline_dir, rules, objects, today)?;
    // Both sides must be judged by the same tasks and scorers.
    let guarded = run.plan.files.guarded(project);
    let scoring: BTreeSet<&Path> =
        guarded.iter().filter_map(|file| file.strip_prefix(&project.baseline_dir).ok()).collect();
    let is_scoring =
        |path: &Path| scoring.contains(path) && (run.plan.scope.allows_all() || !run.plan.scope.allows(path));
    let tree = objects.overlay(theirs, today, is_scoring)?;
    let replaced = objects.changes(Some(theirs), tree)?;
    if !replaced.is_empty() {
        let names = some_of(replaced.iter().map(|change| &change.path), 5);
        run.events.raise(
            WarningKind::Other,
            format!("scores depend on {names}, so both sides use today's version"),
        )?;
    }
    if objects.paths(tree)?.is_empty() {
        return Err(invalid!(
            "--against {against}: has none of the harness's files; name a version that has them"
        ));
    }
    write_json(&run.dir.config_file(), &RunConfig { against_tree: Some(tree), ..run.dir.config()? }, true)?;
    Ok(tree)
}

/// Gives both manifests the verdict's scores, since no search has scored them.
fn enter_scores(run: &mut Run) -> Result<(), RunError> {
    let Some(verdict) = run.board.verdict.clone() else { return Ok(()) };
    for (id, score) in [(OTHER, verdict.baseline), (TODAY, verdict.best)] {
        let mut manifest = run.history[id.0].clone();
        manifest.objective = score;
        manifest.complete = score.is_some();
        let table = run.runner.table(verdict_stage(run.plan), id.0);
        manifest.trial_count = table.count();
        manifest.evaluation_summary = table.summary(run.plan.sets.for_verdict());
        if id == TODAY {
            manifest.delta = verdict.delta;
            manifest.outcome =
                if verdict.status == VerdictStatus::Improved { Outcome::Keep } else { Outcome::Discard };
        }
        rewrite(run, manifest)?;
    }
    Ok(())
}
