//! The end of a run: the baseline and the winner on fresh trials, on the test tasks if there are some.

use anyhow::{Context, Result};

use super::RunError;
use super::axes::cost_axes;
use super::driver::{StageTrials, full_pass};
use super::error::MeasureError;
use super::events::Event;
use super::frontier::frontier;
use super::leaderboard::write_leaderboard;
use super::record::rewrite;
use super::state::Run;
use super::test_looks::earlier_looks;
use super::verdict_anomalies::Examination;
use super::verdict_claims::{compared_metrics, enter};
use super::verdict_plan::{may_confirm, verdict_plan, verdict_stage, without_claim_from_one_case};
use super::verdict_sources::mutations_only;
use crate::store::{CandidateId, Manifest, Stage, Verdict, write_json};
use crate::strategy::{
    Arm, Conclusion, FRESH_REPEATS_FROM, Rules, TrialKey, VerdictPlan, VerdictStatus, compare, conclude,
};
use crate::trial::{BLOCKS, BatchError, Measured};

const BASELINE: Arm = 0;
/// The most members of the frontier that get a held-out score.
const MOST_FINALISTS: usize = 8;

/// Reaches the verdict on `best`, or records why there can be none.
pub(super) fn give_verdict(run: &mut Run, best: CandidateId) -> Result<(), RunError> {
    let _span = tracing::info_span!("verdict").entered();
    let stage = verdict_stage(run.plan);
    let set = run.plan.sets.for_verdict();
    let finalists = finalists(run, stage, best)?;
    if run.board.verdict.as_ref().is_some_and(|earlier| earlier.voided.is_some()) {
        measure_afresh(run, stage, &finalists)?;
    }
    if run.config.reduce.is_some() && is_baseline_from_earlier(run, stage, arm_of(run, best)?) {
        run.runner.set_aside(stage, BASELINE)?;
    }
    let unseen = finalists.iter().filter(|(_, arm)| run.runner.table(stage, *arm).0.is_empty());
    let candidates: Vec<CandidateId> = unseen.map(|(id, _)| *id).collect();
    if stage == Stage::Test && !candidates.is_empty() {
        run.events.send(Event::TestLook { candidates })?;
    }
    run.events.send(Event::Concluding { best })?;
    run.budget.hold_back(0.0);
    run.runner.trial_cap = run.config.max_trials;

    let winner = arm_of(run, best)?;
    let mut verdict = Verdict::without_figures(run.runner.split(stage), best, set.cases.len());
    verdict.groups = set.count_groups();
    let concluded = compare_with_baseline(run, stage, winner, &mut verdict);
    // The other finalists run the same cases as the winner, of which the verdict may have needed only some.
    let mut keys: Vec<_> =
        finalists.iter().flat_map(|&(_, arm)| full_pass(set, arm, FRESH_REPEATS_FROM)).collect();
    keys.retain(|key| run.runner.has(stage, TrialKey { arm: winner, ..*key }));
    let others = if concluded.is_ok() { run.runner.measure(stage, &keys) } else { Ok(()) };
    run.verify_scoring_files()?;
    // The other finalists are an extra, for which the cap need not have room.
    if others.as_ref().is_err_and(|error| error.cap().is_none()) {
        others?;
    }

    verdict.test_looks = earlier_looks(run.plan) + test_looks(run);
    verdict.solutions_readable = are_solutions_readable(run);
    verdict.baseline_broken = run.runner.table(stage, BASELINE).broken();
    verdict.best_broken = run.runner.table(stage, winner).broken();
    match concluded {
        Ok(conclusion) => enter(&mut verdict, conclusion, run),
        Err(MeasureError::Batch(error)) if let Some(cap) = error.cap() => verdict.note = Some(cap.note()),
        Err(MeasureError::Batch(error)) => return Err(error.into()),
        Err(MeasureError::NoScore(why)) => {
            let is_baselines = run.runner.table(stage, BASELINE).0.values().any(|trial| trial.value.is_err());
            let side = if is_baselines { "the baseline" } else { "the winner" };
            verdict.note = Some(format!("in two tries, {side} {why}"));
        }
    }
    verdict.mutations_only = mutations_only(set, verdict.delta, &verdict.sources, run.sign());
    if best == CandidateId::BASELINE {
        verdict.status = VerdictStatus::Unchanged;
    }
    if stage == Stage::Test {
        for (id, arm) in finalists {
            record_test_score(run, id, arm)?;
        }
    }
    run.events.send(Event::Verdict(&verdict))?;
    run.board.verdict = Some(verdict);
    Ok(())
}

/// Puts away the trials of a verdict that was voided, so that a resume does not come to the same end.
fn measure_afresh(run: &mut Run, stage: Stage, finalists: &[(CandidateId, Arm)]) -> Result<()> {
    for &(_, arm) in finalists {
        for stage in [stage, Stage::Verdict, Stage::Recheck] {
            run.runner.set_aside(stage, arm)?;
        }
    }
    run.board.verdict = None;
    write_leaderboard(run)
}

/// Whether an earlier verdict of the run has measured the baseline, and this winner not with it.
fn is_baseline_from_earlier(run: &Run, stage: Stage, winner: Arm) -> bool {
    let first_round = |arm| run.runner.table(stage, arm).0.values().map(|trial| trial.round).min();
    first_round(BASELINE).is_some_and(|round| round < first_round(winner).unwrap_or(run.runner.round))
}

/// The most repeats that still fit under `max_trials`. The search may have shown noise after it set their room aside.
fn repeats_that_fit(run: &Run, stage: Stage, arms: [Arm; 2]) -> Option<u32> {
    let cap = run.config.max_trials.filter(|_| run.config.repeats.is_none())?;
    // What this verdict itself has run must not count, or a resume would plan another.
    let is_earlier = |trial: &Measured| trial.round < run.runner.round;
    let is_verdicts = |stage| matches!(stage, Stage::Test | Stage::Verdict | Stage::Recheck);
    let used =
        run.runner.paid_trials().filter(|(stage, trial)| !is_verdicts(*stage) || is_earlier(trial)).count();
    let own = arms
        .iter()
        .flat_map(|arm| run.runner.table(stage, *arm).0.values())
        .filter(|trial| is_earlier(trial));
    u32::try_from(
        (cap + own.count()).saturating_sub(used + run.runner.set_aside_count)
            / (2 * run.runner.set(stage).cases.len()),
    )
    .ok()
}

fn arm_of(run: &Run, id: CandidateId) -> Result<Arm> {
    run.runner.arm_of(run.history[id.0].tree).context("a finalist has no trials")
}

/// The candidates that get fresh trials, each with its arm.
fn finalists(run: &Run, stage: Stage, best: CandidateId) -> Result<Vec<(CandidateId, Arm)>> {
    let best = &run.history[best.0];
    let mut ids = vec![CandidateId::BASELINE, best.candidate_id];
    // A trade-off is only a choice if its held-out score is known too.
    if stage == Stage::Test
        && run.plan.project.mode.has_search()
        && !cost_axes(run.config, &best.metrics).is_empty()
    {
        ids.extend(frontier(run).iter().map(|member| member.candidate_id).take(MOST_FINALISTS));
    }
    ids.sort();
    ids.dedup();
    ids.into_iter().map(|id| Ok((id, arm_of(run, id)?))).collect()
}

/// The conclusion, with no claim that its trials cannot bear. What is odd about them is noted in `verdict`.
fn compare_with_baseline(
    run: &mut Run,
    stage: Stage,
    winner: Arm,
    verdict: &mut Verdict,
) -> Result<Conclusion, MeasureError> {
    let arms = [BASELINE, winner];
    let is_apart = is_baseline_from_earlier(run, stage, winner);
    let mut plan = VerdictPlan { confirmed: fresh_pass_agrees(run, stage, arms)?, ..verdict_plan(run) };
    // A verdict that was concluded stands. Another plan would be a look at its trials that its 5% does not allow for.
    let earlier = run
        .board
        .verdict
        .as_ref()
        .filter(|earlier| earlier.delta.is_some() && run.record.rules != Rules::First);
    let fitted = plan.repeat_limit.into_iter().chain(repeats_that_fit(run, stage, arms)).min();
    plan.repeat_limit = earlier.and_then(|earlier| earlier.most_repeats).or(fitted);
    verdict.most_repeats = Some(plan.most_repeats());
    let sign = run.sign();
    let metrics = compared_metrics(run);
    let mut trials = StageTrials::new(&mut run.runner, stage, sign);
    trials.metrics = metrics;
    trials.is_staged = plan.has_stages();
    let mut conclusion =
        without_claim_from_one_case(run.plan, conclude(&plan, BASELINE, winner, &mut trials)?);
    for (metric, found) in trials.metrics.iter().zip(&mut conclusion.metrics) {
        if let Some(found) =
            found.as_mut().filter(|_| is_apart && ["seconds", "cost_usd"].contains(&&*metric.name))
        {
            found.withhold(
                "the baseline ran in an earlier verdict, and prices or speeds may have changed since",
            );
        }
    }
    let names = ["the baseline", "the winner"];
    let examination = Examination { stage, arms, names, schedule: trials.schedule };
    Ok(examination.review(run, conclusion, verdict)?)
}

/// Whether tasks that gave the search the same values twice give them a third time. Then an expensive
/// deterministic task need not run more often for the verdict.
fn fresh_pass_agrees(run: &mut Run, stage: Stage, arms: [Arm; 2]) -> Result<bool, BatchError> {
    let set = run.runner.set(stage);
    let searched = run.runner.deciding();
    let was_repeated = |&arm: &Arm| run.runner.table(searched, arm).count() >= 2 * set.cases.len();
    // Only a verdict on fixed tasks can stop after one pass.
    if stage != Stage::Verdict
        || !may_confirm(run)
        || !verdict_plan(run).may_be_exact()
        || !arms.iter().all(was_repeated)
    {
        return Ok(false);
    }
    let keys = arms.map(|arm| full_pass(set, arm, FRESH_REPEATS_FROM)).concat();
    run.runner.prefetch_in_turns(stage, &keys, BLOCKS)?;
    run.runner.measure(stage, &keys)?;
    Ok(arms.iter().all(|&arm| {
        let [fresh, known] =
            [stage, searched].map(|stage| run.runner.table(stage, arm).case_means(set.cases.len()));
        fresh
            .into_iter()
            .zip(known)
            .all(|(fresh, known)| fresh.zip(known).is_some_and(|(a, b)| compare(a, b).is_eq()))
    }))
}

/// How many different winners of this run have seen the test tasks.
fn test_looks(run: &Run) -> usize {
    let has_test_trials = |manifest: &Manifest| {
        run.runner.arm_of(manifest.tree).is_some_and(|arm| !run.runner.table(Stage::Test, arm).0.is_empty())
    };
    run.history
        .iter()
        .filter(|manifest| manifest.round > 0 && manifest.was_best() && has_test_trials(manifest))
        .count()
}

/// Whether a verdict's task was solved in a later commit of a repository that is not hidden from proposers.
fn are_solutions_readable(run: &Run) -> bool {
    let hidden =
        if run.context.launcher.has_sandbox() { run.plan.project.hidden_paths() } else { Vec::new() };
    let mut repositories = run.plan.sets.for_verdict().tasks().filter_map(|task| task.kind.repository());
    repositories.any(|repository| {
        (repository.solved.is_some() || repository.is_patched)
            && !hidden.iter().any(|folder| repository.folder.starts_with(folder))
    })
}

fn record_test_score(run: &mut Run, id: CandidateId, arm: Arm) -> Result<()> {
    let table = run.runner.table(Stage::Test, arm);
    if table.count() == 0 {
        return Ok(());
    }
    let set = run.runner.set(Stage::Test);
    let is_valid = table.0.values().all(|trial| trial.value.is_ok());
    let mut manifest = run.history[id.0].clone();
    manifest.test_valid = Some(is_valid);
    manifest.test_objective = table.objective(set).filter(|_| is_valid);
    manifest.test_metrics = table.metrics(set);
    let result = table.result(set, "test", manifest.test_objective);
    write_json(&run.dir.candidate(id).evaluation("test_result.json"), &result, false)?;
    rewrite(run, manifest)
}
