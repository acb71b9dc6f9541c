//! How a run's verdict will be reached: on which tasks, with how many repeats, and at what price.

use super::Plan;
use super::state::Run;
use super::verdict_sources::slices;
use crate::grader::ScoreRange;
use crate::store::Stage;
use crate::strategy::{Conclusion, Sampling, VerdictPlan, VerdictStatus};
use crate::task::Payment;

/// An agent's sessions are expensive, and tasks differ more than repeats do, so money is better spent on more tasks.
const SESSION_REPEATS: u32 = 2;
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

/// Whether the search saw noise. An ablation has no search: what a resume recalls there are the verdict's own trials.
pub(super) fn search_was_noisy(run: &Run) -> bool {
    !run.plan.project.mode.is_ablation() && run.driver.race.noise().noisy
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
    VerdictPlan {
        weights: set.weights(),
        cluster_of: set.cluster_of(),
        slices: slices(set).into_values().collect(),
        sampling: if is_fixed { Sampling::Fixed } else { Sampling::Cases },
        noisy,
        has_shared_luck: has_preparation(run.plan) && !is_preparation_steady(run),
        repeats: fixed_repeats(run.plan),
        confirmed: false,
        seed: run.config.seed,
    }
}

/// Withdraws a claim that rests on one sampled case or one group, which is a sample of one however often it is
/// repeated.
pub(super) fn without_claim_from_one_case(plan: &Plan, conclusion: Conclusion) -> Conclusion {
    let set = plan.sets.for_verdict();
    let is_sample = set.count_groups().is_some()
        || set.tasks().any(|task| task.weight > 0.0 && task.properties.is_sample);
    if !is_sample || conclusion.clusters > 1 || conclusion.status == VerdictStatus::Unchanged {
        return conclusion;
    }
    Conclusion {
        status: VerdictStatus::Inconclusive,
        ci95: None,
        p_value: None,
        more_cases: Some((FEWEST_CASES - 1) * conclusion.cases),
        more_clusters: Some(FEWEST_CASES - 1),
        more_repeats: None,
        ..conclusion
    }
}

/// How many passes over its tasks the verdict is expected to take.
pub(super) fn verdict_passes(run: &Run) -> f64 {
    let confirmed = verdict_stage(run.plan) == Stage::Verdict;
    2.0 * f64::from(VerdictPlan { confirmed, ..verdict_plan(run) }.first_repeats())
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
        weights: set.weights(),
        cluster_of: set.cluster_of(),
        slices: Vec::new(),
        sampling: Sampling::Cases,
        noisy: true,
        has_shared_luck: has_preparation(plan),
        repeats: fixed_repeats(plan),
        confirmed: false,
        seed: 0,
    };
    2 * verdict.weights.len() * verdict.first_repeats() as usize
}
