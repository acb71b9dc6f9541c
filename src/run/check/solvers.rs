//! What `check` does for tasks that have a solver.

use anyhow::Result;

use super::findings::Findings;
use crate::budget::Halt;
use crate::config::Split;
use crate::process::in_parallel;
use crate::run::state::Run;
use crate::task::{Payment, Task};

/// Says, while there is still time for Ctrl-C, that scoring the baseline is about to cost money.
pub(super) fn warn_of_price(run: &Run) -> Result<()> {
    let scored =
        run.plan.sets.sets().filter(|(split, _)| *split != Split::Test).flat_map(|(_, set)| set.tasks());
    let count = scored.filter(|task| task.properties.payment == Payment::Sessions).count();
    if count == 0 || run.config.max_usd.is_some() {
        return Ok(());
    }
    run.events.warn(format!(
        "scoring the baseline runs the agent on {count} tasks, as a rule twice each, with no dollar cap; \
         --max-usd sets one, and --quick leaves this out"
    ))
}

/// Runs each check with no work done, which calls no model. It must fail.
pub(super) fn check_untouched(run: &Run, found: &mut Findings) -> Result<(), Halt> {
    let tasks: Vec<&Task> = run.plan.sets.tasks().filter(|task| task.kind.solver().is_some()).collect();
    if tasks.is_empty() {
        return Ok(());
    }
    let context = run.context;
    let results = in_parallel(
        &tasks,
        run.config.jobs,
        |_| Ok(()),
        |task, ()| Ok(task.kind.passes_untouched(context, task)?),
    );
    let passes: Vec<bool> = match results.into_iter().collect() {
        Ok(passes) => passes,
        Err(Halt::Failed(error)) => {
            found.fail("agent tasks", format!("{error:#}"), "mend that, and check again");
            return Ok(());
        }
        Err(halt) => return Err(halt),
    };
    let passing: Vec<&str> =
        tasks.iter().zip(passes).filter(|(_, passes)| *passes).map(|(task, _)| task.id.as_str()).collect();
    if passing.is_empty() {
        found.ok("agent tasks", format!("all {} checks fail until the work is done", tasks.len()), None);
    } else {
        found.warn(
            "agent tasks",
            format!(
                "{} of {} checks pass with no work done: {}",
                passing.len(),
                tasks.len(),
                passing.join(", ")
            ),
            "remove those tasks, or see that the tests import the checkout and not an installed copy",
        );
    }
    Ok(())
}
