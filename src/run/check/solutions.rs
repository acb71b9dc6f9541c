//! Runs each task's check with no work done, when it must fail, and on its true solution, when it must pass.

use std::time::{Duration, Instant};

use super::findings::{Findings, Level};
use crate::budget::Halt;
use crate::input::{Problem, plural, some_of};
use crate::process::{clip, in_parallel};
use crate::run::state::Run;
use crate::stats::derive_seed;
use crate::task::{Checked, Task};

const ROW: &str = "agent tasks";
/// A quick check starts no further task after this long, once it has tried a few.
const QUICK_TIME: Duration = Duration::from_secs(60);
const FEWEST_TRIED: usize = 8;

struct Tried<'a> {
    id: &'a str,
    untouched: Option<Checked>,
    solved: Option<Checked>,
}

/// This calls no model. Returns whether a solver could score at all.
pub(super) fn check_solutions(run: &Run, is_quick: bool, found: &mut Findings) -> Result<bool, Halt> {
    let mut tasks: Vec<&Task> = run.plan.sets.tasks().filter(|task| task.kind.solver().is_some()).collect();
    if tasks.is_empty() {
        return Ok(true);
    }
    if is_quick && tasks.len() > FEWEST_TRIED {
        // A sample should reach every source and every age.
        tasks.sort_by_cached_key(|task| derive_seed(run.config.seed, &task.id, 2));
    }
    let tasks: Vec<(usize, &Task)> = tasks.into_iter().enumerate().collect();
    let context = run.context;
    let started = Instant::now();
    let is_wanted =
        |(place, _): &(usize, _)| Ok(!is_quick || *place < FEWEST_TRIED || started.elapsed() < QUICK_TIME);
    let results = in_parallel(&tasks, run.config.jobs, is_wanted, |(_, task), is_wanted| {
        if !is_wanted {
            return Ok(None);
        }
        let untouched = task.kind.check_untouched(context, task)?;
        Ok(Some(Tried { id: &task.id, untouched, solved: task.kind.check_solved(context, task)? }))
    });
    let tried: Vec<Tried> = match results.into_iter().filter_map(Result::transpose).collect() {
        Ok(tried) => tried,
        Err(Halt::Failed(error)) => {
            found.fail(ROW, format!("{error:#}"), "mend that, and check again");
            return Ok(false);
        }
        Err(halt) => return Err(halt),
    };
    let can_score = check_solved(&tried, found);
    check_untouched(&tried, tasks.len(), found);
    Ok(can_score)
}

fn last_words(checked: &Checked) -> String {
    format!("{}: {}", checked.ending, clip(checked.output.trim(), 600))
}

fn check_solved(tried: &[Tried], found: &mut Findings) -> bool {
    let failed: Vec<(&str, &Checked)> = tried
        .iter()
        .filter_map(|task| Some((task.id, task.solved.as_ref().filter(|it| !it.passed)?)))
        .collect();
    let Some((_, worst)) = failed.iter().min_by_key(|(_, checked)| checked.has_run) else { return true };
    // A `check_commit` that was written by hand may hold only the tests, so an exit status alone proves little.
    let is_certain = !worst.has_run || failed.iter().any(|(_, checked)| checked.is_by_test);
    let problem = Problem::new(
        format!(
            "{} of {} {} `check_commit` or true solution: {}; {}",
            failed.len(),
            plural(tried.len(), "check"),
            if failed.len() == 1 { "fails even on its" } else { "fail even on their" },
            some_of(failed.iter().map(|(id, _)| id), 10),
            last_words(worst)
        ),
        "correct `check`, install what it needs with `setup_command`, or remove those tasks, since no solver may be able to pass",
    );
    found.flag(if is_certain { Level::Fail } else { Level::Warn }, ROW, problem);
    !is_certain
}

/// `count` is the number of all tasks.
fn check_untouched(tried: &[Tried], count: usize, found: &mut Findings) {
    let untouched = || tried.iter().filter_map(|task| Some((task, task.untouched.as_ref()?)));
    let passing: Vec<&str> =
        untouched().filter(|(_, checked)| checked.passed).map(|(task, _)| task.id).collect();
    let lost = untouched().find(|(task, checked)| task.solved.is_none() && !checked.has_run);
    let solved = tried.iter().filter(|task| task.solved.as_ref().is_some_and(|it| it.passed)).count();
    if let Some((task, checked)) = lost {
        found.warn(
            ROW,
            format!(
                "the tests of `{}` cannot run, and it has no solution to try them on; {}",
                task.id,
                last_words(checked)
            ),
            "unless the solver is to write what is missing, install it with `setup_command`",
        );
    }
    if !passing.is_empty() {
        found.warn(
            ROW,
            format!(
                "{} of {} {} with no work done: {}",
                passing.len(),
                plural(tried.len(), "check"),
                if passing.len() == 1 { "passes" } else { "pass" },
                passing.join(", ")
            ),
            "remove those tasks, or see that the tests import the checkout and not an installed copy",
        );
    } else if found.0.iter().all(|row| row.check != ROW) {
        let all_fail = match tried.len() {
            1 => "the one check fails".to_owned(),
            checks => format!("all {checks} checks fail"),
        };
        let solved = match solved {
            0 => String::new(),
            1 => ", and 1 passes on its true solution".to_owned(),
            _ => format!(", and {solved} pass on their true solution"),
        };
        let sample =
            if tried.len() < count { format!(" (a sample of the {count} tasks)") } else { String::new() };
        found.ok(ROW, format!("{all_fail} until the work is done{solved}{sample}"), None);
    }
}
