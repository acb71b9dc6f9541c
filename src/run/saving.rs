//! Candidates that win by being cheaper: for the goal of `reduce`, and in a tie on the score.

use super::axes::cost_axes;
use super::driver::gather_evidence;
use super::error::MeasureError;
use super::frontier::point;
use super::state::Run;
use crate::config::{Direction, SelectionPolicy};
use crate::input::{Problem, suggest};
use crate::store::Metrics;
use crate::strategy::{
    Arm, Decision, Policy, Race, SHORTEST_TIME, TIME_MARGIN, TrialKey, compare, dominates, figure,
    is_one_sided, is_saved_on_answers, signed,
};
use crate::trial::TrialRunner;

const BASELINE: Arm = 0;
/// On noisy tasks, scores count as tied if they differ by less than this many standard deviations of one pass.
const TIE: f64 = 0.7;
/// Such a tie is won only by being better on an axis of the frontier by at least this share.
const WORTHWHILE: f64 = 0.1;

/// Fails if the scored baseline shows that the goal cannot be measured.
pub(super) fn must_report_goal(run: &Run) -> Result<(), Problem> {
    let Some((name, margin)) = run.config.reduce.as_deref().zip(run.config.margin) else { return Ok(()) };
    let stage = run.runner.deciding();
    if run.runner.table(stage, BASELINE).0.values().all(|trial| trial.figure(name).is_none()) {
        let reported = run.history[0].metrics.keys().map(String::as_str);
        let reported = reported.filter(|name| *name != "score" && !name.starts_with("weight_"));
        return Err(Problem::new(
            format!("`reduce` (--reduce) names `{name}`, which no trial of the baseline reports"),
            format!("{}, or report it under \"metrics\"", suggest(name, reported)),
        ));
    }
    let is_out_of_one = run.config.score.is_none()
        && run.runner.set(stage).tasks().all(|task| task.properties.is_out_of_one());
    if is_out_of_one && margin >= 1.0 && run.history[0].objective <= Some(1.0) {
        return Err(Problem::new(
            format!("`margin` (--margin) is {}, which allows any score from 0 to 1", figure(margin)),
            format!("for {} points, write {}", figure(margin), figure(margin / 100.0)),
        ));
    }
    Ok(())
}

/// The counted trials of these arms as a race of their costs, negated.
fn costs(runner: &TrialRunner, metric: &str, arms: [Arm; 2]) -> Race {
    let stage = runner.deciding();
    let weights = runner.set(stage).weights();
    let groups = (0..weights.len()).collect();
    let mut race = Race::new(weights, groups, Policy::default());
    for arm in arms {
        for (&(case, repeat), trial) in runner.table(stage, arm).0.iter().filter(|(_, trial)| trial.counted) {
            if let Some(cost) = trial.figure(metric) {
                race.observe(TrialKey { arm, case, repeat }, -cost);
            }
        }
    }
    race
}

/// Why the candidate's saving on this metric does not count, if it does not.
fn doubt_of_saving(run: &Run, metric: &str, arm: Arm, incumbent: Arm) -> Option<&'static str> {
    let [new, old] = [arm, incumbent].map(|arm| &run.runner.table(run.runner.deciding(), arm).0);
    let mut pairs = Vec::new();
    let mut one_sided = 0;
    for (key, new) in new.iter().filter(|(_, trial)| trial.counted) {
        match old.get(key).filter(|trial| trial.counted).map(|old| [old.figure(metric), new.figure(metric)]) {
            Some([Some(before), Some(after)]) => pairs.push(([before, after], new.is_answer())),
            Some([Some(_), None]) => one_sided += 1,
            _ => {}
        }
    }
    if is_one_sided(one_sided, pairs.len()) {
        Some("many of its trials do not report what they took")
    } else if pairs.iter().map(|([before, after], _)| before - after).sum::<f64>() <= 0.0 {
        Some("cheaper only by the tasks' weights, and not in all")
    } else {
        (!is_saved_on_answers(&pairs)).then_some("cheaper mostly where it fails, and giving up is no saving")
    }
}

/// The contest of a run with a goal. The candidate must be cheaper than the incumbent, and within the margin of the
/// baseline, so that small losses do not add up.
pub(super) fn contest_for_goal(
    run: &mut Run,
    metric: &str,
    margin: f64,
    arm: Arm,
    incumbent: Arm,
) -> Result<Decision, MeasureError> {
    gather_evidence(&mut run.runner, arm)?;
    // A process's start is part of the time of its cases, and a small batch has fewer to spread it over.
    let mut tasks = run.runner.set(run.runner.deciding()).tasks();
    let has_screen = metric != "seconds" || !tasks.any(|task| task.properties.start.is_shared_by_cases());
    let saving = run.driver.check(&mut run.runner, incumbent, |race, runner| {
        race.check_saving(&costs(runner, metric, [arm, incumbent]), arm, incumbent, has_screen)
    })?;
    let mut figures = format!("{metric} {} against the incumbent", signed(-saving.delta));
    let (keep, why) = if !saving.is_passed {
        (false, "not shown to be cheaper")
    } else if let Some(doubt) = doubt_of_saving(run, metric, arm, incumbent) {
        (false, doubt)
    } else {
        let score =
            run.driver.check(&mut run.runner, BASELINE, |race, _| race.check_score(arm, BASELINE, margin))?;
        figures += &format!(", and score {} against the baseline", signed(score.delta * run.sign()));
        (
            score.is_passed,
            if score.is_passed {
                "cheaper, and within the margin"
            } else {
                "cheaper, but not within the margin"
            },
        )
    };
    let delta = run.driver.race.lead(arm, incumbent).delta;
    Ok(Decision { keep, reason: format!("{why}: {figures}"), delta: Some(delta) })
}

/// How `arm` compares in its score and how it is cheaper than `incumbent`, if it is and their scores tie.
pub(super) fn wins_tie(
    run: &mut Run,
    arm: Arm,
    incumbent: Arm,
) -> Result<Option<(&'static str, String)>, MeasureError> {
    if run.config.pareto.is_empty() && run.config.selection_policy == SelectionPolicy::Single {
        return Ok(None);
    }
    let is_level = |run: &Run| {
        let [new, old] = [arm, incumbent].map(|arm| run.driver.race.estimate(arm).filter(|it| it.complete));
        new.zip(old).is_some_and(|(new, old)| compare(new.mean, old.mean).is_ge())
    };
    if is_level(run) {
        return Ok(advantage(run, arm, incumbent, 0.0).map(|saving| ("the same as", saving)));
    }
    // With noise, a candidate that is just as good is behind half of the time.
    if !run.driver.race.is_adaptive() || advantage(run, arm, incumbent, WORTHWHILE).is_none() {
        return Ok(None);
    }
    let margin = TIE * run.driver.race.noise().sd;
    let score =
        run.driver.check(&mut run.runner, incumbent, |race, _| race.check_score(arm, incumbent, margin))?;
    let saving = advantage(run, arm, incumbent, WORTHWHILE).filter(|_| score.is_passed);
    Ok(saving.map(|saving| ("within the noise of", saving)))
}

/// The figures of the frontier's axes, if `arm` is worse on none of them, and better on one by more than this share.
fn advantage(run: &Run, arm: Arm, incumbent: Arm, least: f64) -> Option<String> {
    let stage = run.runner.deciding();
    let [new, old]: [Metrics; 2] =
        [arm, incumbent].map(|arm| run.runner.table(stage, arm).metrics(run.runner.set(stage)));
    let both = |name: &str| new.get(name).zip(old.get(name));
    let is_noise = |name: &str| {
        name == "seconds"
            && both(name).is_some_and(|(new, old)| (new - old).abs() < (TIME_MARGIN * old).max(SHORTEST_TIME))
    };
    let axes: Vec<_> = cost_axes(run.config, &new).into_iter().filter(|(name, _)| !is_noise(name)).collect();
    let is_worthwhile = |(name, way): &(&str, Direction)| {
        both(name).is_some_and(|(new, old)| (new - old) * way.sign() >= least * old.abs())
            && (*way == Direction::Maximize || doubt_of_saving(run, name, arm, incumbent).is_none())
    };
    let figures =
        |(name, _): &(&str, Direction)| both(name).map(|(new, old)| format!("{name} {new} against {old}"));
    (dominates(&point(&new, &axes), &point(&old, &axes)) && (least == 0.0 || axes.iter().any(is_worthwhile)))
        .then(|| axes.iter().filter_map(figures).collect::<Vec<_>>().join(", "))
}
