//! Runs a verdict's trials, in stages or all at once, and draws its conclusion.

use super::analysis::Analysis;
use super::conclusion::{Conclusion, VerdictStatus};
use super::metrics::compare_metric;
use super::plan::{Goal, VerdictPlan};
use super::sample::Sample;
use super::significance::{Method, Table};
use super::stages::{Look, Stages};
use crate::stats::ALPHA;
use crate::strategy::source::{Arm, TrialSource};

/// Measures both arms afresh and says whether `best` is better than `baseline`.
pub fn conclude<S: TrialSource>(
    plan: &VerdictPlan,
    baseline: Arm,
    best: Arm,
    source: &mut S,
) -> Result<Conclusion, S::Error> {
    let arms = if baseline == best { &[baseline][..] } else { &[baseline, best] };
    let mut sample = Sample::new(plan, arms);
    let all: Vec<usize> = (0..plan.weights.len()).collect();
    let mut analysis = Analysis::at_level(ALPHA);
    match Stages::new(plan) {
        // A lone arm has no claim to settle, so one pass gives its score.
        Some(_) if baseline == best => sample.measure(plan, &all, 0..1, source)?,
        Some(stages) => analysis = run_in_stages(plan, &stages, &mut sample, source)?,
        None => {
            let first = plan.first_repeats();
            sample.measure(plan, &all, 0..first, source)?;
            if sample.is_noisy(plan) && first < plan.most_repeats() {
                sample.measure(plan, &all, first..plan.most_repeats(), source)?;
            }
        }
    }
    Ok(analyse(plan, &sample, &analysis))
}

fn run_in_stages<S: TrialSource>(
    plan: &VerdictPlan,
    stages: &Stages,
    sample: &mut Sample,
    source: &mut S,
) -> Result<Analysis, S::Error> {
    let last = stages.looks.len() - 1;
    let all: Vec<usize> = (0..plan.weights.len()).collect();
    for (at, look) in stages.looks.iter().enumerate() {
        let mut cases = if look.clusters < stages.clusters.len() {
            stages.clusters[..look.clusters].concat()
        } else {
            all.clone()
        };
        cases.retain(|case| sample.cases.binary_search(case).is_err());
        cases.sort_unstable();
        if !cases.is_empty() {
            sample.measure(plan, &cases, 0..1, source)?;
        }
        if look.repeats > sample.repeats() {
            sample.measure(plan, &all, sample.repeats()..look.repeats, source)?;
        }
        // Repeats that agree would go on agreeing, so these are the figures of the last look.
        let is_final = at == last || (look.repeats > 1 && !sample.is_noisy(plan));
        if is_final || stages.stops(sample, at) {
            let Look { level, other_level, .. } = stages.looks[if is_final { last } else { at }];
            return Ok(Analysis {
                level,
                other_level,
                correction: stages.correction(sample, at),
                stopped_early: !is_final,
            });
        }
    }
    unreachable!("the last look is final")
}

fn analyse(plan: &VerdictPlan, sample: &Sample, analysis: &Analysis) -> Conclusion {
    let scores: Vec<&Table> = sample.sides.iter().map(|side| &side.scores).collect();
    let noisy = scores.iter().any(|table| table.noisy(plan));
    let method = Method { is_fixed: plan.is_fixed(), noisy, level: analysis.level };
    let was_run = |case: &usize| sample.cases.binary_search(case).is_ok();
    let part = |cases: &Vec<usize>, method| {
        analysis.compare(plan, &scores, &cases.iter().copied().filter(was_run).collect::<Vec<_>>(), method)
    };
    let mut conclusion = part(&sample.cases, method).expect("some case carries weight");
    conclusion.stopped_early = analysis.stopped_early;
    // The cases that it did not come to are there already.
    let beyond = |more: Option<usize>, unrun: usize| more?.checked_sub(unrun).filter(|more| *more > 0);
    conclusion.more_cases = beyond(conclusion.more_cases, plan.counted().count() - conclusion.cases);
    conclusion.more_clusters = beyond(conclusion.more_clusters, plan.clusters().len() - conclusion.clusters);
    conclusion.slices = plan.slices.iter().map(|cases| part(cases, method)).collect();
    if sample.sides.len() < 2 {
        return conclusion;
    }

    // The goal's metric, and a data set that is the whole verdict, are its main claim. The others share a second 5%.
    let is_goal = |at: usize| plan.goal.is_some_and(|goal| goal.metric == at);
    let is_whole = |cases: &Vec<usize>| cases.len() == plan.counted().count();
    let is_reported =
        |at: &usize| sample.sides[0].metrics[*at].0.iter().flatten().any(|value| !value.is_nan());
    let claims = (0..plan.metrics.len()).filter(|at| !is_goal(*at)).filter(is_reported).count()
        + plan.data_sets.iter().filter(|cases| !is_whole(cases)).count();
    let corrected = Method { level: analysis.other_level / claims.max(1) as f64, ..method };
    let method_for = |is_main| if is_main { method } else { corrected };
    conclusion.data_sets =
        plan.data_sets.iter().map(|cases| part(cases, method_for(is_whole(cases)))).collect();
    if let Some(goal) = plan.goal {
        conclusion.margin_status = Some(margin_status(&conclusion, goal));
    }
    let is_worse = conclusion.margin_status.unwrap_or(conclusion.status) == VerdictStatus::Regressed;
    let metric = |at| compare_metric(plan, sample, analysis, at, method_for(is_goal(at)), is_worse);
    conclusion.metrics = (0..plan.metrics.len()).map(metric).collect();
    if let Some(goal) = plan.goal {
        judge_goal(&mut conclusion, goal);
    }
    conclusion
}

fn margin_status(score: &Conclusion, goal: Goal) -> VerdictStatus {
    let is_within = |delta: f64| crate::strategy::number::compare(delta, -goal.margin).is_ge();
    match score.ci95 {
        Some([low, _]) if is_within(low) => VerdictStatus::Improved,
        Some([_, high]) if !is_within(high) => VerdictStatus::Regressed,
        _ => VerdictStatus::Inconclusive,
    }
}

/// A goal is met only if both of its parts are shown, so neither needs a correction for the other.
fn judge_goal(conclusion: &mut Conclusion, goal: Goal) {
    use VerdictStatus::{Improved, Inconclusive, Regressed, Unchanged};
    let metric = conclusion.metrics[goal.metric].as_ref().map_or(Inconclusive, |metric| metric.status);
    conclusion.status = match (metric, conclusion.margin_status) {
        (Regressed, _) | (_, Some(Regressed)) => Regressed,
        (Improved, Some(Improved)) => Improved,
        (Unchanged, Some(Improved)) => Unchanged,
        _ => Inconclusive,
    };
    // These are about showing a change in the score.
    conclusion.more_cases = None;
    conclusion.more_clusters = None;
    conclusion.more_repeats = None;
}
