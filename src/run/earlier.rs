//! `--from`: takes over an earlier run's winner, its attempts, and what its cases have been used for.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::state::Run;
use crate::config::{Mode, case_name};
use crate::input::{as_text, invalid, sha256, some_of};
use crate::proposer::attempts_of;
use crate::store::{CandidateId, Earlier, RunDir, Stage, Trial, Verdict, WarningKind, read_journal};
use crate::task::{Case, TaskSet, TaskSets, bounded};
use crate::workspace::{Objects, TreeId};

/// How many attempts a chain of runs remembers.
const MOST_ATTEMPTS: usize = 500;

/// Stands for a case in any run. A row is known by its input, since its number changes when its file does.
fn digest(task: &str, case: Option<&str>, input: &Value) -> String {
    let text = match as_text(input) {
        text if case.is_some() && !input.is_null() && !text.is_empty() => text.into_owned(),
        _ => case_name(task, case),
    };
    sha256(text.as_bytes()).unwrap_or_default().chars().take(16).collect()
}

fn digest_of(case: &Case) -> String {
    digest(&case.task.id, case.data.id.as_deref(), &bounded(&case.data.input))
}

/// Reads what `from` has to hand on, and stores its winner's edits over today's `baseline` in `objects`.
pub(super) fn take_over(
    from: &RunDir,
    objects: &Objects,
    baseline: TreeId,
    warnings: &mut Vec<String>,
) -> Result<Earlier> {
    let run = from.id();
    let config = from.config()?;
    let is_search = !config.is_from_python()
        && matches!(config.overrides.mode, Mode::Optimize | Mode::Cell(_) | Mode::Prune(_));
    let manifests = if is_search { from.manifests()? } else { Vec::new() };
    let winner =
        manifests.iter().rfind(|manifest| manifest.was_best() && manifest.valid).ok_or_else(|| {
            invalid!("--from {run}: it is no search of this program with a scored baseline; name another run")
        })?;
    let mut earlier =
        Earlier { run: run.clone(), winner: winner.candidate_id, ..from.earlier()?.unwrap_or_default() };

    let [base, best] =
        [config.baseline_tree, winner.tree].map(|tree| tree.context("the earlier run has no snapshot"));
    let merged = objects.merge_from(&from.objects(), base?, baseline, best?)?;
    earlier.tree = Some(merged.tree).filter(|tree| merged.conflicts.is_empty() && *tree != baseline);
    if !merged.conflicts.is_empty() {
        warnings.push(format!(
            "the winner of {run} conflicts with what has changed since in {}, so the search starts at today's baseline, with only that run's history",
            some_of(&merged.conflicts, 5)
        ));
    }
    if let Some(tree) = earlier.tree {
        // The branch keeps it from `git gc`.
        objects.commit("earlier", tree, &[])?;
    }

    earlier.attempts.extend(attempts_of(from, &manifests)?);
    earlier.attempts.drain(..earlier.attempts.len().saturating_sub(MOST_ATTEMPTS));
    let judged =
        manifests.iter().filter(|it| it.round > 0 && it.was_best() && it.test_valid.is_some()).count();
    let verdict = from.leaderboard()?.and_then(|board| board.verdict);
    earlier.test_looks = verdict.map_or(earlier.test_looks + judged, |verdict| verdict.test_looks);
    // The baseline runs every case that any candidate does.
    for stage in [Stage::Search, Stage::Selection, Stage::Test] {
        let cases = if stage == Stage::Test { &mut earlier.tested } else { &mut earlier.searched };
        read_journal(&from.candidate(CandidateId::BASELINE).trials_file(stage), |trial: Trial| {
            cases.insert(digest(&trial.task, trial.case.as_deref(), &trial.input));
        })?;
    }
    Ok(earlier)
}

/// Fails if the earlier runs have searched on cases that are held out today. Their winner is fitted to those.
pub(super) fn must_keep_tests_held_out(earlier: &Earlier, sets: &TaskSets) -> Result<()> {
    let Some(test) = sets.test.as_ref().filter(|_| !sets.has_unlisted()) else { return Ok(()) };
    // A case that stands in two of today's splits is the data's own doing.
    let others = [&sets.search].into_iter().chain(&sets.selection).flat_map(|set: &TaskSet| &set.cases);
    let searched_today: BTreeSet<String> = others.map(digest_of).collect();
    let is_spoiled = |digest: String| earlier.searched.contains(&digest) && !searched_today.contains(&digest);
    let spoiled: Vec<String> =
        test.cases.iter().filter(|case| is_spoiled(digest_of(case))).map(Case::name).collect();
    if spoiled.is_empty() {
        return Ok(());
    }
    Err(invalid!(
        "--from {}: {} of today's test cases were search cases there ({}), so no verdict on them would be honest; \
         use that run's --seed and split, keep the test cases in a `test_tasks_file`, or start without --from",
        earlier.run,
        spoiled.len(),
        some_of(&spoiled, 3)
    ))
}

/// How many winners of earlier runs today's test cases have judged. With new cases, the count starts again.
pub(super) fn earlier_looks(run: &Run) -> usize {
    let earlier = run.plan.briefing.earlier.as_ref().zip(run.plan.sets.test.as_ref());
    let is_used = |(earlier, test): &(&Earlier, &TaskSet)| {
        test.cases.iter().any(|case| earlier.tested.contains(&digest_of(case)))
    };
    earlier.filter(is_used).map_or(0, |(earlier, _)| earlier.test_looks)
}

/// Says, before anything is spent, that the test cases are wearing out.
pub(super) fn warn_of_looks(run: &Run) -> Result<()> {
    match earlier_looks(run) {
        looks if looks + 1 >= Verdict::WORN_OUT_LOOKS => run.events.raise(
            WarningKind::Other,
            format!("the test tasks have already judged {looks} winners of earlier runs, and each look makes a false `improved` likelier; replace them with new ones"),
        ),
        _ => Ok(()),
    }
}
