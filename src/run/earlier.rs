//! `--from`: takes over an earlier run's winner, its attempts, and what its cases have been used for.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::frontier::cost_axes;
use super::state::Run;
use crate::config::{Config, Mode, case_name};
use crate::input::{as_text, invalid, sha256, some_of};
use crate::proposer::attempts_of;
use crate::store::{
    CandidateId, Earlier, Manifest, Origin, RunDir, Stage, Trial, Verdict, WarningKind, read_journal,
};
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
    let mut earlier = Earlier { run: run.clone(), ..from.earlier()?.unwrap_or_default() };
    // A run that was stopped before it had scored the winner that it took over hands that on.
    let inherited = earlier.tree.filter(|_| manifests.len() == 1);
    if inherited.is_none() {
        earlier.winner = winner.candidate_id;
        earlier.ideas = ideas_of(winner, &manifests, &earlier.ideas);
    }
    earlier.folders.retain(|folder| folder.exists());
    earlier.folders.insert(from.path().to_owned());
    if let Some(note) = from.steering()?.last() {
        warnings.push(format!("the notes that steered {run}, such as {note:?}, are not carried over; give them again with `metaharness steer`"));
    }

    let [base, best] = [config.baseline_tree, inherited.or(winner.tree)]
        .map(|tree| tree.context("the earlier run has no snapshot"));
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

    let then: Config = serde_json::from_value(config.config)
        .with_context(|| format!("{} is damaged", from.config_file().display()))?;
    let axes: Vec<&str> = cost_axes(&then, &winner.metrics).into_iter().map(|(name, _)| name).collect();
    earlier.attempts.extend(attempts_of(from, &manifests, &axes)?);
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

/// The ideas on the way from the baseline to `winner`. `inherited` are those of the run before its own.
fn ideas_of(winner: &Manifest, manifests: &[Manifest], inherited: &[String]) -> Vec<String> {
    let parent_of = |it: &&Manifest| {
        manifests.get(it.parent_candidate_ids.first().filter(|id| **id < it.candidate_id)?.0)
    };
    let lineage: Vec<&Manifest> = std::iter::successors(Some(winner), parent_of).collect();
    let ideas = lineage.into_iter().rev().flat_map(|manifest| match manifest.origin {
        Origin::Earlier => inherited.to_vec(),
        _ => vec![manifest.idea().to_owned()],
    });
    ideas.filter(|idea| !idea.is_empty()).collect()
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
