//! The rows that follow from scoring the baseline: its score, the noise, and what a run would take.

use std::time::{Duration, Instant};

use super::findings::{Finding, Findings, Level};
use crate::budget::Halt;
use crate::config::Direction;
use crate::grader::ScoreRange;
use crate::input::{Problem, plural};
use crate::run::RunError;
use crate::run::axes::cost_axes;
use crate::run::baseline::{score_baseline, unreported_axes};
use crate::run::saving::must_report_goal;
use crate::run::state::Run;
use crate::run::verdict_plan::{FEWEST_CASES, verdict_passes, verdict_plan};
use crate::store::{Stage, TrialStatus};
use crate::strategy::{Sampling, compare, figure, usual_passes};

/// Without noise a candidate takes one pass, and one that is kept takes two.
const PASSES_WITHOUT_NOISE: f64 = 1.3;

pub(super) fn check_baseline(run: &mut Run, found: &mut Findings) -> Result<(), RunError> {
    let started = Instant::now();
    match score_baseline(run) {
        Ok(()) => {
            let seconds = started.elapsed().as_secs_f64();
            let stage = run.runner.deciding();
            let passes = run.runner.table(stage, 0).count() as f64 / run.runner.set(stage).cases.len() as f64;
            check_score(run, found);
            if let Err(problem) = must_report_goal(run) {
                found.0.push(Finding::of(Level::Fail, "reduce", problem));
            }
            check_noise(run, passes, found);
            estimate(run, passes, seconds, found);
            for warning in run.events.warnings() {
                found.warn(
                    "trials",
                    warning.message,
                    "look into this before you rely on the scores or the costs",
                );
            }
        }
        Err(interrupt @ RunError::Halt(Halt::Interrupted)) => return Err(interrupt),
        Err(RunError::BrokenBaseline(problem)) => {
            found.fail("baseline", problem, "make that command work in a clean copy of the baseline");
        }
        Err(error @ RunError::Halt(Halt::OutOfMoney)) => found.fail(
            "baseline",
            match run.budget.spent().usd {
                Some(usd) => format!("{}, after ${usd:.2}", error.into_error()),
                None => format!("{}, after steps of unknown cost", error.into_error()),
            },
            "raise --max-usd or use fewer tasks: a run must score the baseline too",
        ),
        Err(error @ RunError::Halt(Halt::OutOfTrials)) => found.fail(
            "baseline",
            error.into_error().to_string(),
            "raise --max-trials or use fewer tasks: a run must score the baseline too",
        ),
        Err(error) => {
            found.fail("baseline", format!("{:#}", error.into_error()), "mend that, and check again")
        }
    }
    Ok(())
}

/// Whether 1 is the best objective.
fn has_ceiling(run: &Run) -> bool {
    run.config.score.is_none()
        && run.config.direction == Direction::Maximize
        && run.runner.set(run.runner.deciding()).tasks().all(|task| task.properties.is_out_of_one())
}

/// The most that a candidate could gain on the baseline, if that is known. A loss or a time that was never below 0 is
/// taken to end there.
fn room_to_gain(run: &Run) -> Option<f64> {
    let score = run.history[0].objective?;
    let mut trials = run.runner.table(run.runner.deciding(), 0).0.values();
    let has_floor = run.config.direction == Direction::Minimize
        && trials.all(|trial| trial.value.as_ref().is_ok_and(|value| *value >= 0.0));
    if has_ceiling(run) && score <= 1.0 { Some(1.0 - score) } else { has_floor.then_some(score) }
}

fn check_score(run: &Run, found: &mut Findings) {
    let config = run.config;
    let stage = run.runner.deciding();
    let set = run.runner.set(stage);
    let table = run.runner.table(stage, 0);
    let baseline = &run.history[0];
    let score = baseline.objective.unwrap_or_default();
    let can_save = config.reduce.is_some() || !cost_axes(config, &baseline.metrics).is_empty();
    if has_ceiling(run) && score == 1.0 && !can_save {
        found.fail(
            "baseline",
            "already perfect, so no candidate can beat it",
            "add tasks that it fails, or a cost in `score` or `pareto`",
        );
    } else if table.0.values().all(|trial| matches!(trial.status, TrialStatus::Error | TrialStatus::Timeout))
    {
        found.fail(
            "baseline",
            format!(
                "the harness crashes or times out on every case, with {}",
                table.broken().in_words().unwrap_or_default()
            ),
            "run the task's command in a clean copy of the baseline",
        );
    } else {
        found.ok("baseline", format!("scores {}: {}", figure(score), table.summary(set)), Some(score));
    }
    for name in unreported_axes(run) {
        found.warn(
            "pareto",
            format!("no task reports the metric `{name}`"),
            "correct the name, or report it under \"metrics\"",
        );
    }
}

/// `passes` is how often the baseline has run.
fn check_noise(run: &Run, passes: f64, found: &mut Findings) {
    let noise = run.driver.race.noise();
    let was_repeated = passes >= 2.0;
    let detail = match noise.noisy {
        true => format!("one evaluation's score varies by about {} (standard deviation)", figure(noise.sd)),
        false if !was_repeated => "not measured, as the baseline ran only once".into(),
        false => "none seen: the repeats of the baseline agree".into(),
    };
    found.ok("noise", detail, was_repeated.then_some(noise.sd));

    // The test tasks are not run. What the search tasks show is scaled to their number.
    let plan = verdict_plan(run);
    let groups = run.plan.sets.for_verdict().count_groups();
    let independent = groups.unwrap_or(plan.weights.len());
    let cases = match groups {
        Some(groups) => format!("{} in {}", plural(plan.weights.len(), "case"), plural(groups, "group")),
        None => plural(independent, "case"),
    };
    let row = "detectable gain";
    let detectable = run.driver.race.detectable_gain(0, &plan);
    // Whatever the noise, a verdict on a sample of passes and failures needs several cases that are fixed.
    let is_pass_rate = plan.sampling == Sampling::Cases
        && has_ceiling(run)
        && run.plan.sets.for_verdict().tasks().all(|task| task.properties.score == ScoreRange::PassOrFail);
    let fewest_fixes = FEWEST_CASES as f64 / independent as f64;
    let needed = detectable.or((is_pass_rate && independent >= FEWEST_CASES).then_some(fewest_fixes));
    let is_too_small = |room: &f64| *room == 0.0 || needed.is_some_and(|gain| compare(gain, *room).is_gt());
    // A run with a goal needs no gain in the score.
    if let Some(room) = room_to_gain(run).filter(is_too_small).filter(|_| run.config.reduce.is_none()) {
        let detail = match needed.filter(|_| room > 0.0) {
            Some(gain) => format!(
                "about {} on {cases}, but the baseline has room for only {}",
                figure(gain),
                figure(room)
            ),
            None => "none: the baseline has no room to gain".into(),
        };
        let problem = Problem::new(detail, "add cases, above all ones that the baseline fails");
        return found.0.push(Finding { value: detectable, ..Finding::of(Level::Warn, row, problem) });
    }
    match detectable {
        Some(0.0) => found.ok(row, "any, as the tasks are fixed and show no noise", Some(0.0)),
        Some(gain) => {
            found.ok(row, format!("about {} or more, with 80% power on {cases}", figure(gain)), Some(gain))
        }
        None if independent < FEWEST_CASES && (was_repeated || groups.is_some()) => {
            found.warn(
                row,
                format!(
                    "none: {cases} {} too few for a verdict",
                    if plan.weights.len() == 1 { "is" } else { "are" }
                ),
                if groups.is_some() {
                    "use at least 6 groups, and better 30"
                } else {
                    "use at least 6, and better 30"
                },
            );
        }
        None => found.ok(row, "cannot be told from the baseline alone", None),
    }
}

/// The baseline's `passes` took these `seconds`.
fn estimate(run: &Run, passes: f64, seconds: f64, found: &mut Findings) {
    let config = run.config;
    let stage = run.runner.deciding();
    let pass_seconds = seconds / passes.max(1.0);
    let detail = format!("{} s for one evaluation with -j {}", figure(pass_seconds), run.runner.width());
    found.ok("time", detail, Some(pass_seconds));

    let proposals = config.default_budget as usize * run.plan.strategy.batch_size();
    let raced = if run.driver.race.noise().noisy {
        usual_passes(run.runner.set(stage).cases.len())
    } else {
        PASSES_WITHOUT_NOISE
    };
    // When selection tasks decide, the search tasks take one more pass.
    let per_candidate = config.repeats.map_or(raced, f64::from) + f64::from(stage != Stage::Search);
    let verdict_cases = run.plan.sets.for_verdict().cases.len() as f64;
    let all_passes = passes
        + proposals as f64 * per_candidate
        + verdict_passes(run) * verdict_cases / run.runner.set(stage).cases.len() as f64;
    let cap = config.max_trials.map_or(f64::INFINITY, |cap| cap as f64);
    let all_passes = all_passes.min(cap / run.runner.set(stage).cases.len() as f64);
    let trials_usd = run.budget.spent().usd.unwrap_or(0.0) / passes.max(1.0) * all_passes;
    let time = humantime::format_duration(Duration::from_secs((all_passes * pass_seconds).ceil() as u64));
    let money = match (trials_usd > 0.0, run.budget.spent().unpriced_steps > 0) {
        (true, false) => format!(" and ${trials_usd:.2}"),
        (true, true) => format!(" and more than ${trials_usd:.2}"),
        (false, true) => " and an unknown sum".into(),
        (false, false) => String::new(),
    };
    let detail = format!(
        "about {time}{money} for the trials of {} and the verdict; the proposer's own time and cost are unknown until it has run",
        plural(proposals, "proposal")
    );
    found.ok("estimate", detail, Some(all_passes * pass_seconds));
}
