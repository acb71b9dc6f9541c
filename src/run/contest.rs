//! Decides a round: each candidate that passes the gates meets the best so far, and the last winner is kept.

use anyhow::{Context, anyhow};

use super::RunError;
use super::error::{MeasureError, NoScore};
use super::events::Event;
use super::gates::gate;
use super::limits::RoundLimits;
use super::readings::compare_readings;
use super::saving::{contest_for_goal, wins_tie};
use super::state::Run;
use super::unused_skills::note_unused_skills;
use crate::budget::Cap;
use crate::store::{CandidateId, Manifest, Origin, Outcome, ProposalRecord};
use crate::strategy::{Arm, compare, tidy};
use crate::trial::{BatchError, TrialTable};

/// When in this many rounds in a row every challenger loses its workers, the executor is the likelier cause.
const MOST_ROUNDS_LOST: u32 = 3;

/// A candidate that has trials.
#[derive(Clone, Copy)]
struct Entrant {
    id: CandidateId,
    arm: Arm,
}

/// Gives each manifest its outcome. Candidates are taken in the order of their ids. If a cap is reached after
/// some were judged, it is returned, only those are left in `manifests`, and the others wait for a resume.
pub(super) fn decide_round(
    run: &mut Run,
    manifests: &mut Vec<Manifest>,
    proposals: &[ProposalRecord],
) -> Result<Option<Cap>, RunError> {
    let mut challengers = Vec::new();
    for (at, (manifest, proposal)) in manifests.iter_mut().zip(proposals).enumerate() {
        let id = manifest.candidate_id;
        let _span = tracing::info_span!("candidate", %id, step = "gates").entered();
        run.events.send(Event::Scoring { candidate: id })?;
        gate(run, manifest, proposal)?;
        if let Some(tree) = manifest.tree.filter(|_| manifest.valid && manifest.outcome != Outcome::NoChange)
        {
            challengers.push((at, run.runner.add(id, tree)?));
        }
    }
    let best = run.history.best();
    let mut leader = Entrant {
        id: best.candidate_id,
        arm: run.runner.arm_of(best.tree).context("the best has no trials")?,
    };
    let arms: Vec<Arm> = challengers.iter().map(|(_, arm)| *arm).collect();
    let limits = RoundLimits::of(run, arms.len());
    if arms.len() > 1 && run.config.reduce.is_none() {
        match run.driver.prefetch(&mut run.runner, &arms, leader.arm) {
            // One candidate can take its siblings' workers down too, so only its own contest shows which it was.
            Ok(()) | Err(BatchError::Lost(_)) => {}
            // What has been run may be enough for the first contests.
            Err(error) if error.cap().is_some() => {}
            Err(halt) => return Err(halt.into()),
        }
    }

    let mut reached = None;
    let mut kept: Option<usize> = None;
    let mut lost = Vec::new();
    for (position, (at, arm)) in challengers.into_iter().enumerate() {
        let manifest = &mut manifests[at];
        let _span = tracing::info_span!("candidate", id = %manifest.candidate_id, step = "contest").entered();
        manifest.compared_with = Some(leader.id);
        run.driver.race.limits = limits.for_contest(position);
        let result = contest(run, manifest, arm, leader);
        if arm != leader.arm {
            run.driver.race.note_contest(arm, leader.arm);
        }
        match result {
            Ok(false) => {}
            Ok(true) => {
                manifest.outcome = Outcome::Keep;
                leader = Entrant { id: manifest.candidate_id, arm };
                if let Some(beaten) = kept.replace(at).map(|beaten| &mut manifests[beaten]) {
                    beaten.outcome = Outcome::Discard;
                    beaten.outcome_summary += &format!("; then {} of the same round beat it", leader.id);
                }
            }
            Err(MeasureError::NoScore(no_score)) => void(manifest, &no_score),
            // A challenger that loses worker after worker has crashed, as it would on this machine. If that stopped
            // the run, every resume would stop there too.
            Err(MeasureError::Batch(BatchError::Lost(batch))) if batch.candidate.0 == arm => {
                void(manifest, &NoScore { reason: batch.reason, outcome: Outcome::Crash });
                lost.push(batch.advice);
            }
            Err(MeasureError::Batch(error)) if error.cap().is_some() && arm != arms[0] => {
                reached = error.cap();
                manifests.truncate(at);
                manifests.iter_mut().for_each(|manifest| manifest.round_size = at);
                break;
            }
            Err(MeasureError::Batch(error)) => return Err(error.into()),
        }
    }
    compare_readings(run, manifests)?;
    for manifest in manifests.iter_mut().filter(|manifest| manifest.valid && manifest.compared_with.is_some())
    {
        note_unused_skills(run, manifest)?;
    }
    if lost.len() < arms.len() {
        run.rounds_lost = 0;
    } else if let Some(advice) = lost.first() {
        run.rounds_lost += 1;
        if run.rounds_lost >= MOST_ROUNDS_LOST {
            return Err(anyhow!(
                "in {MOST_ROUNDS_LOST} rounds in a row, every candidate lost its workers.\n{advice}"
            )
            .into());
        }
    }
    Ok(reached)
}

/// Makes a missing score the candidate's outcome.
pub(super) fn void(manifest: &mut Manifest, no_score: &NoScore) {
    manifest.valid = false;
    manifest.outcome = no_score.outcome;
    manifest.outcome_summary = no_score.to_string();
}

/// Whether the candidate with this `arm` beats the leader. Its manifest gets the reason.
fn contest(run: &mut Run, manifest: &mut Manifest, arm: Arm, leader: Entrant) -> Result<bool, MeasureError> {
    let rival = leader.id;
    if arm == leader.arm {
        manifest.outcome_summary = format!("has the same files as {rival}");
        return Ok(false);
    }
    if manifest.origin == Origin::Earlier && run.config.reduce.is_none() {
        return holds_its_place(run, manifest, arm, leader.arm);
    }
    let decision = match run.config.reduce.as_deref().zip(run.config.margin) {
        Some((metric, margin)) => contest_for_goal(run, metric, margin, arm, leader.arm)?,
        None => run.driver.contest(&mut run.runner, &*run.plan.strategy, arm, leader.arm)?,
    };
    manifest.delta = decision.delta.map(|delta| tidy(delta * run.sign()));
    manifest.outcome_summary = decision.reason;
    let may_tie = !decision.keep && run.config.reduce.is_none();
    let saving = if may_tie { wins_tie(run, arm, leader.arm)? } else { None };
    if !decision.keep && saving.is_none() {
        return Ok(false);
    }
    if gains_by_failing(run, arm, leader.arm) {
        manifest.outcome_summary =
            format!("is ahead of {rival} only because more of its trials crash or fail, and so cost nothing");
        return Ok(false);
    }
    if let Some((score, saving)) = saving {
        manifest.outcome_summary = format!("scores {score} {rival} and wins the tie: {saving}");
    }
    Ok(true)
}

/// Whether the search starts at an earlier run's winner. It has won its contest there, so it need only not be behind.
fn holds_its_place(
    run: &mut Run,
    manifest: &mut Manifest,
    arm: Arm,
    baseline: Arm,
) -> Result<bool, MeasureError> {
    run.driver.measure_baseline(&mut run.runner, arm)?;
    let [new, old] = [arm, baseline].map(|arm| run.driver.race.estimate(arm));
    let (new, old) =
        new.zip(old).context("a measured candidate has no estimate").map_err(BatchError::from)?;
    let noise = 2.0 * new.se.unwrap_or(0.0).hypot(old.se.unwrap_or(0.0));
    let holds = compare(new.mean + noise, old.mean).is_ge() && !gains_by_failing(run, arm, baseline);
    manifest.delta = Some(tidy((new.mean - old.mean) * run.sign()));
    manifest.outcome_summary = match holds {
        true => "is not behind today's baseline, so the search starts here".into(),
        false => "is behind today's baseline, so the search starts at that".into(),
    };
    Ok(holds)
}

/// Where cost counts or lower is better, a harness that gives up looks good. That is no gain.
fn gains_by_failing(run: &Run, arm: Arm, incumbent: Arm) -> bool {
    let is_minimizing = run.sign() < 0.0;
    if !is_minimizing && run.config.score.is_none() {
        return false;
    }
    let stage = run.runner.deciding();
    let set = run.runner.set(stage);
    let [new, old] = [arm, incumbent].map(|arm| run.runner.table(stage, arm));
    let score = |table: &TrialTable| table.metrics(set).get("score").copied();
    new.share_broken(set, is_minimizing) > old.share_broken(set, is_minimizing) + 1e-9
        && (is_minimizing || score(new) <= score(old))
}
