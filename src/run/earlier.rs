//! `--from`: takes over an earlier run's winner, its attempts, and what its cases have been used for.

use anyhow::{Context, Result};

use super::axes::cost_axes;
use super::test_looks::Digests;
use crate::config::{Config, Mode};
use crate::input::{invalid, some_of};
use crate::proposer::attempts_of;
use crate::store::{CandidateId, Earlier, Manifest, Origin, RunDir, Stage, Trial, read_journal};
use crate::workspace::{Objects, TreeId};

/// How many attempts a chain of runs remembers.
const MOST_ATTEMPTS: usize = 500;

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
            cases.extend(Digests::of(&trial.task, trial.case.as_deref(), &trial.input).all());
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
