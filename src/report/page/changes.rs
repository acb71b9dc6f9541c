//! The cases that each candidate fixed and broke, where its manifest does not name them all.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::report::RunView;
use crate::report::candidate::{Candidate, CaseResults, shown_stage};
use crate::stats::differ;
use crate::store::{Manifest, Stage};

/// The run's manifests, each with its whole lists of fixed and broken cases. A stored list ends at a hundred names,
/// and `verify` stores none.
pub fn with_changes(run: &RunView) -> Vec<Manifest> {
    let is_verdict = shown_stage(run) == Stage::Verdict;
    let sign = run.config.direction.sign();
    // A damaged file gets its warning when the page reads it for its trials.
    let cases_of = |manifest| Candidate::read(run, manifest, false, &mut Vec::new()).0.cases;
    let mut parents = HashMap::new();
    let mut manifests = run.manifests.clone();
    for (manifest, stored) in manifests.iter_mut().zip(&run.manifests) {
        let is_cut = stored.fixed.len() < stored.fixed_count || stored.broken.len() < stored.broken_count;
        if !is_cut && !is_verdict {
            continue;
        }
        let is_parent = |other: &&Manifest| stored.parent_candidate_ids.first() == Some(&other.candidate_id);
        let Some(parent) = run.manifests.iter().find(is_parent) else { continue };
        let before = parents.entry(parent.candidate_id).or_insert_with(|| cases_of(parent));
        let [fixed, broken] = compare(before, &cases_of(stored), sign);
        if is_verdict {
            manifest.fixed_count = fixed.len();
            manifest.broken_count = broken.len();
        }
        // A parent may have had more trials since, and the page must agree with the ledger.
        if fixed.len() == manifest.fixed_count && broken.len() == manifest.broken_count {
            manifest.fixed = fixed;
            manifest.broken = broken;
        }
    }
    manifests
}

/// The fixed and the broken cases. As in a search, a measurement counts whenever it moves, and any other score must
/// move by more than half.
fn compare(
    before: &IndexMap<String, CaseResults>,
    after: &IndexMap<String, CaseResults>,
    sign: f64,
) -> [Vec<String>; 2] {
    // Trials do not record their task's type. Only a measurement always passes and is a whole task or is minimized.
    let is_number = |case: &CaseResults| case.passed == case.trials && (case.is_task || sign < 0.0);
    let mut fixed = Vec::new();
    let mut broken = Vec::new();
    for (name, after) in after.iter().filter(|(_, case)| case.score.count > 0) {
        let Some(before) = before.get(name).filter(|case| case.score.count > 0) else { continue };
        let gain = sign * (after.score.mean - before.score.mean);
        if differ(before.score.mean, after.score.mean)
            && (gain.abs() > 0.5 || (is_number(before) && is_number(after)))
        {
            let list = if gain > 0.0 { &mut fixed } else { &mut broken };
            list.push(name.clone());
        }
    }
    [fixed, broken]
}
