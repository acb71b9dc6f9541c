//! Round 0: validates and measures the baseline.

use super::RunError;
use super::axes::cost_axes;
use super::contest::void;
use super::error::MeasureError;
use super::events::Event;
use super::gates::validate;
use super::missing_paths::explain_missing_paths;
use super::record::commit_round;
use super::reuse::reuse_baseline;
use super::state::Run;
use super::unused_skills::note_unused_skills;
use crate::store::{CandidateId, Manifest, Origin, Outcome};

/// Scores and commits the baseline. One that cannot be scored is committed too, and stops the run.
pub(super) fn score_baseline(run: &mut Run) -> Result<(), RunError> {
    let scored = measure_and_commit(run);
    explain_missing_paths(run, scored)
}

fn measure_and_commit(run: &mut Run) -> Result<(), RunError> {
    let id = CandidateId::BASELINE;
    let _round = tracing::info_span!("round", number = 0).entered();
    let _candidate = tracing::info_span!("candidate", %id, step = "baseline").entered();
    let tree = run.context.baseline;
    run.events.send(Event::Scoring { candidate: id })?;
    let mut manifest = Manifest {
        origin: Origin::Baseline,
        tree: Some(tree),
        round_size: 1,
        cost_usd: Some(0.0),
        ..Manifest::default()
    };
    validate(run, &mut manifest, tree)?;
    if manifest.valid {
        reuse_baseline(run)?;
        let arm = run.runner.add(id, tree)?;
        match run.driver.measure_baseline(&mut run.runner, arm) {
            Ok(()) => {
                manifest.outcome_summary = "the starting point".into();
                note_unused_skills(run, &mut manifest)?;
            }
            Err(MeasureError::NoScore(no_score)) => void(&mut manifest, &no_score),
            Err(MeasureError::Batch(error)) => return Err(error.into()),
        }
    }
    manifest.outcome = Outcome::Baseline;
    run.verify_scoring_files()?;
    commit_round(run, vec![manifest])?;

    let baseline = &run.history[0];
    if !baseline.valid {
        return Err(RunError::BrokenBaseline(baseline.outcome_summary.clone()));
    }
    for name in unreported_axes(run) {
        run.events.warn(format!("`pareto` names `{name}`, which no task of the baseline reports; correct it, or report it under \"metrics\""))?;
    }
    Ok(())
}

/// The axes of `pareto` for which the baseline has no metric.
pub(super) fn unreported_axes<'a>(run: &Run<'a>) -> Vec<&'a str> {
    let metrics = &run.history[0].metrics;
    cost_axes(run.config, metrics)
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| !metrics.contains_key(*name))
        .collect()
}
