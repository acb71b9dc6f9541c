//! The rows of `metaharness check` for `agent` tasks.

use std::path::Path;

use anyhow::Result;

use super::check::{Findings, Level};
use super::plan::Plan;
use super::run::Engine;
use crate::config::{Split, Task};
use crate::process::{Interrupted, in_parallel};

/// Whether each solver is installed. False if one is not.
pub(super) fn check_solvers(plan: &Plan, scratch: &Path, found: &mut Findings) -> bool {
    let mut all_there = true;
    for solver in plan.assignments.solvers() {
        all_there &= found.program("solver", solver.name(), solver.find_program(), scratch);
    }
    all_there
}

/// Says, while there is still time for Ctrl-C, that scoring the baseline is about to cost money.
pub(super) fn warn_of_price(engine: &Engine) -> Result<()> {
    let project = &engine.plan.project;
    let scored = project.suites().filter(|(split, _)| *split != Split::Test);
    match scored.flat_map(|(_, suite)| suite.tasks()).filter_map(Task::agent).count() {
        count @ 1.. if project.config.max_usd.is_none() => engine.herald.warn(format!(
            "scoring the baseline runs the agent on {count} tasks, as a rule twice each, with no dollar cap; \
             --max-usd sets one, and --quick leaves this out"
        )),
        _ => Ok(()),
    }
}

/// Runs each check with no work done, which calls no model: it must fail.
pub(super) fn check_tasks(engine: &Engine, found: &mut Findings) -> Result<()> {
    let Some(checkouts) = &engine.site.checkouts else { return Ok(()) };
    let tasks = engine.plan.project.tasks();
    let (site, tasks) = (engine.site, tasks.filter(|task| task.agent().is_some()).collect::<Vec<&Task>>());
    let passes = in_parallel(
        &tasks,
        engine.config().jobs,
        |_| Ok(()),
        |task, ()| checkouts.passes_untouched(site, task),
    );
    match passes.into_iter().collect::<Result<Vec<bool>>>() {
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => {
            found.flag(Level::Fail, "agent tasks", format!("{error:#}"), "mend that, and check again")
        }
        Ok(passes) => {
            let free: Vec<&str> = tasks
                .iter()
                .zip(passes)
                .filter(|(_, passes)| *passes)
                .map(|(task, _)| task.id.as_str())
                .collect();
            if free.is_empty() {
                found.ok(
                    "agent tasks",
                    format!("all {} checks fail until the work is done", tasks.len()),
                    None,
                );
            } else {
                found.flag(
                    Level::Warn,
                    "agent tasks",
                    format!(
                        "{} of {} checks pass with no work done: {}",
                        free.len(),
                        tasks.len(),
                        free.join(", ")
                    ),
                    "remove those tasks, or see that the tests import the checkout and not an installed copy",
                );
            }
        }
    }
    Ok(())
}
