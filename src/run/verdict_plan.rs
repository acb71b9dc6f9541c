//! How a run's verdict will be reached: on which tasks, with how many repeats, and at what price.

use super::Plan;
use super::state::Run;
use super::verdict_claims::{compared_metrics, data_sets};
use super::verdict_sources::slices;
use crate::grader::ScoreRange;
use crate::store::Stage;
use crate::strategy::{
    Conclusion, FRESH_REPEATS_FROM, Goal, Rules, Sampling, Staging, VerdictPlan, VerdictStatus,
};
use crate::task::Payment;

/// An agent's sessions are expensive, and tasks differ more than repeats do, so money is better spent on more tasks.
const SESSION_REPEATS: u32 = 2;
/// After a search, the verdict gets at most one in this many of `max_trials`, or else a single repeat.
const VERDICT_SHARE_DIVISOR: usize = 3;
/// The verdict on a pruned file is only a check of what many more trials have shown.
const PRUNING_VERDICT_TRIALS: usize = 240;
/// With fewer cases than this, no test over cases can show a gain.
pub(super) const FEWEST_CASES: usize = 6;

/// The verdict's repeats, unless it is to choose them by the noise.
fn fixed_repeats(plan: &Plan) -> Option<u32> {
    let has_sessions =
        plan.sets.for_verdict().tasks().any(|task| task.properties.payment == Payment::Sessions);
    plan.project.config.repeats.or(has_sessions.then_some(SESSION_REPEATS))
}

/// Whether a task of the verdict learns before it answers.
fn has_preparation(plan: &Plan) -> bool {
    plan.sets.for_verdict().tasks().any(|task| task.kind.preparation().is_some())
}

/// Whether it is known that one preparation of each side scores as any other would.
fn is_preparation_steady(run: &Run) -> bool {
    let best = run.history.iter().rfind(|manifest| manifest.was_best());
    let best = best.and_then(|manifest| run.runner.arm_of(manifest.tree)).unwrap_or(0);
    // Its time and cost vary even if its state does not.
    let is_scored = run.config.score.as_ref().is_some_and(|score| score.contains("prepare_"));
    !is_scored && [0, best].into_iter().all(|arm| run.runner.has_steady_preparation(arm))
}

pub(super) fn verdict_stage(plan: &Plan) -> Stage {
    if plan.sets.test.is_some() { Stage::Test } else { Stage::Verdict }
}

/// Whether the search saw noise. In a run without one, what a resume recalls may be the verdict's own trials.
pub(super) fn search_was_noisy(run: &Run) -> bool {
    run.plan.project.mode.has_search() && run.driver.race.noise().noisy
}

pub(super) fn verdict_plan(run: &Run) -> VerdictPlan {
    let set = run.plan.sets.for_verdict();
    let noisy = search_was_noisy(run);
    let are_few_measurements = set.cases.len() < FEWEST_CASES
        && set.tasks().all(|task| task.properties.score == ScoreRange::Measurement);
    // Whether a fixed list of checks passes is a fact. Held-out tasks and samples stand for others like them.
    let is_checklist = verdict_stage(run.plan) == Stage::Verdict
        && !noisy
        && set.tasks().all(|task| !task.properties.is_sample);
    // Groups say which tasks are independent evidence, so grouped tasks are a sample.
    let is_fixed = (are_few_measurements || is_checklist) && set.count_groups().is_none();
    let mode = &run.plan.project.mode;
    let has_shared_luck = has_preparation(run.plan) && !is_preparation_steady(run);
    // With no search to show it, noise is assumed. The stages end as soon as two passes agree.
    let is_noise_unknown = !mode.has_search() && !mode.is_ablation() && !is_fixed && !has_shared_luck;
    let metrics = compared_metrics(run);
    let goal = |(name, margin)| Some(Goal { metric: metrics.iter().position(|it| it.name == name)?, margin });
    let is_reused = mode.is_ablation() && run.record.rules == Rules::Adaptive;
    VerdictPlan {
        cluster_of: set.cluster_of(),
        slices: slices(set).into_values().collect(),
        data_sets: data_sets(set).into_iter().map(|(_, cases)| cases).collect(),
        goal: run.config.reduce.as_deref().zip(run.config.margin).and_then(goal),
        metrics: metrics.iter().map(|metric| metric.kind).collect(),
        staging: staging(run, noisy || is_noise_unknown),
        runs_in_blocks: set.tasks().any(|task| task.properties.start.is_shared_by_cases()),
        // An ablation has no search to stay clear of. With the search's seeds, a later one can use its trials.
        first_repeat: if is_reused { 0 } else { FRESH_REPEATS_FROM },
        sampling: if is_fixed { Sampling::Fixed } else { Sampling::Cases },
        noisy: noisy || is_noise_unknown,
        has_shared_luck,
        repeats: fixed_repeats(run.plan),
        repeat_limit: repeat_limit(run.plan),
        seed: run.config.seed,
        ..VerdictPlan::new(set.weights())
    }
}

/// Where the verdict may stop early. Tasks that are steady and free all run, which gives their whole score. So do
/// those of an ablation or an experiment, which are run for their figures as much as for a claim.
fn staging(run: &Run, noisy: bool) -> Staging {
    let mode = &run.plan.project.mode;
    let set = run.plan.sets.for_verdict();
    let is_paid =
        set.tasks().any(|task| task.properties.payment == Payment::Sessions) || has_paid_trials(run);
    let has_fixed_size = run.record.rules == Rules::First
        || run.config.repeats.is_some()
        || mode.is_ablation()
        || mode.cell().is_some();
    if has_fixed_size || !(noisy || is_paid) {
        Staging::Never
    } else if set.tasks().any(|task| task.shares_checkout || task.kind.lists_cases()) {
        Staging::AfterPasses
    } else {
        Staging::AfterCases
    }
}

/// Whether the baseline's first pass has cost money.
pub(super) fn has_paid_trials(run: &Run) -> bool {
    let Some(arm) = run.history.first().and_then(|baseline| run.runner.arm_of(baseline.tree)) else {
        return false;
    };
    let mut trials = run.runner.table(run.runner.deciding(), arm).0.iter();
    trials.any(|((_, repeat), trial)| *repeat == 0 && trial.figure("cost_usd") > Some(0.0))
}

/// The most repeats that fit the verdict's share of `max_trials`.
fn repeat_limit(plan: &Plan) -> Option<u32> {
    let mode = &plan.project.mode;
    let pair_of_passes = 2 * plan.sets.for_verdict().cases.len();
    let share = if mode.has_winner() { VERDICT_SHARE_DIVISOR } else { 1 };
    let under_cap = plan.project.config.max_trials.map(|cap| cap / share);
    let for_pruning = (mode.has_winner() && !mode.has_search()).then_some(PRUNING_VERDICT_TRIALS);
    let trials = under_cap.into_iter().chain(for_pruning).min()?;
    u32::try_from(trials / pair_of_passes).ok().filter(|_| plan.project.config.repeats.is_none())
}

/// Withdraws a claim that rests on one sampled case or one group, which is a sample of one however often it is
/// repeated.
pub(super) fn without_claim_from_one_case(plan: &Plan, mut conclusion: Conclusion) -> Conclusion {
    let set = plan.sets.for_verdict();
    let is_sample = set.count_groups().is_some()
        || set.tasks().any(|task| task.weight > 0.0 && task.properties.is_sample);
    if !is_sample || conclusion.clusters > 1 || conclusion.status == VerdictStatus::Unchanged {
        return conclusion;
    }
    conclusion.withdraw();
    Conclusion {
        more_cases: Some((FEWEST_CASES - 1) * conclusion.cases),
        more_clusters: Some(FEWEST_CASES - 1),
        more_repeats: None,
        ..conclusion
    }
}

/// Whether the search's passes may count among the three that show a difference to be exact. They say nothing of the
/// metric of a goal.
pub(super) fn may_confirm(run: &Run) -> bool {
    run.plan.project.mode.has_search() && run.config.reduce.is_none()
}

/// The most trials that the verdict takes, as far as the search has shown.
pub(super) fn trials_of_verdict(run: &Run) -> usize {
    let plan = verdict_plan(run);
    // A training that turns out random takes more passes than it starts with, however low the limit.
    let fewest =
        if plan.has_shared_luck { VerdictPlan { repeat_limit: Some(0), ..plan }.most_repeats() } else { 0 };
    let passes = (verdict_passes(run) as usize).max(2 * fewest as usize);
    usize::from(run.plan.project.mode.has_verdict()) * passes * run.plan.sets.for_verdict().cases.len()
}

/// How many passes over its tasks the verdict is expected to take.
pub(super) fn verdict_passes(run: &Run) -> f64 {
    let confirmed = verdict_stage(run.plan) == Stage::Verdict && may_confirm(run);
    let plan = VerdictPlan { confirmed, ..verdict_plan(run) };
    // The metric of a goal is seldom free of noise, even where the score is.
    2.0 * f64::from(if plan.goal.is_some() { plan.most_repeats() } else { plan.first_repeats() })
}

/// What the verdict is expected to cost, if there is a cap to hold it back from.
pub(super) fn price_of_verdict(run: &Run) -> f64 {
    if run.config.max_usd.is_none() || !run.plan.project.mode.has_verdict() {
        return 0.0;
    }
    run.runner.price_of_pass(verdict_stage(run.plan)) * verdict_passes(run)
}

/// How many trials the verdict takes if the tasks turn out noisy.
pub fn most_verdict_trials(plan: &Plan) -> usize {
    let set = plan.sets.for_verdict();
    let verdict = VerdictPlan {
        cluster_of: set.cluster_of(),
        has_shared_luck: has_preparation(plan),
        repeats: fixed_repeats(plan),
        repeat_limit: repeat_limit(plan),
        ..VerdictPlan::new(set.weights())
    };
    2 * verdict.weights.len() * verdict.first_repeats() as usize
}
