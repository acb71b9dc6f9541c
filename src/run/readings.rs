//! Compares how a candidate's score was read with how the baseline's was. An edit can change that in place of the result.

use anyhow::Result;

use super::state::Run;
use crate::store::{Manifest, Outcome, Reading, WarningKind};
use crate::strategy::Arm;

/// How the counted trials of one case were read.
fn readings<'a>(run: &'a Run, arm: Arm, case: usize) -> impl Iterator<Item = &'a Reading> {
    run.runner.table(run.runner.deciding(), arm).of_case(case).map(|trial| &trial.reading)
}

/// Warns of each candidate whose score may not mean what the baseline's does, and says so in its outcome.
pub(super) fn compare_readings(run: &Run, manifests: &mut [Manifest]) -> Result<()> {
    let Some(baseline) = run.runner.arm_of(run.history[0].tree) else { return Ok(()) };
    let cases = 0..run.runner.set(run.runner.deciding()).cases.len();
    let most_lines = |arm, case| readings(run, arm, case).filter_map(|it| it.score_lines).max();
    let failure = |arm, case| readings(run, arm, case).find_map(|it| it.failed_stage.as_deref());
    for manifest in manifests.iter_mut().filter(|manifest| manifest.valid && manifest.compared_with.is_some())
    {
        let Some(arm) = run.runner.arm_of(manifest.tree) else { continue };
        let id = manifest.candidate_id;
        let parent =
            run.runner.arm_of(run.history[manifest.parent_candidate_ids[0].0].tree).unwrap_or(baseline);
        // What a candidate has only inherited matters again when it wins.
        let is_kept = manifest.outcome == Outcome::Keep;
        let more_lines = cases.clone().find_map(|case| {
            let (new, old) = most_lines(arm, case).zip(most_lines(baseline, case))?;
            (new > old && (is_kept || Some(new) > most_lines(parent, case))).then_some((new, old))
        });
        if let Some((new, old)) = more_lines {
            manifest.outcome_summary += "; it prints more score lines than the baseline";
            let warning = format!(
                "{id} prints more matches of the score line than the baseline ({new} against {old}), and the last is \
                 its score. That is sound if it runs more epochs or steps, but not if the edit prints a score of its \
                 own; see `metaharness diff`"
            );
            // The verdict may rest on a kept candidate, so that warning is repeated below it.
            if is_kept { run.events.raise(WarningKind::Other, warning) } else { run.events.warn(warning) }?;
        }
        if is_kept && cases.clone().any(|case| readings(run, arm, case).any(|it| it.is_timeout_score)) {
            manifest.outcome_summary += "; it runs out of time";
            let warning =
                format!("{id} is kept although it runs out of time, which counts as `timeout_score`");
            run.events.raise(WarningKind::Other, warning)?;
        }
        let new_failure =
            cases.clone().find_map(|case| failure(arm, case).filter(|_| failure(baseline, case).is_none()));
        if let Some(stage) = new_failure.filter(|_| is_kept) {
            // A proposer reads the outcome, so that does not quote a command, which may be held out.
            manifest.outcome_summary += "; a stage of a pipeline fails for it and not for the baseline";
            run.events.warn(format!(
                "{id} is kept, but {stage}, which it does not for the baseline, so the score may come from a run that \
                 died; start the command with `set -o pipefail;` to make that a crash"
            ))?;
        }
    }
    Ok(())
}
