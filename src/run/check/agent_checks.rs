//! The rows that say whether the commands of `agent_checks` can measure anything.

use super::findings::Findings;
use crate::budget::Halt;
use crate::config::TextOr;
use crate::grader::Unmeasured;
use crate::run::state::Run;
use crate::task::CommandFailure;

const ROW: &str = "agent checks";

/// Runs each command on the first agent task, with no work done. This calls no model. Returns whether
/// the baseline is worth paying for.
pub(super) fn check_agent_checks(run: &Run, found: &mut Findings) -> Result<bool, Halt> {
    let checks = run.config.agent_checks.iter();
    let names: Vec<&str> =
        checks.filter(|(_, check)| matches!(check, TextOr::Text(_))).map(|(name, _)| name.as_str()).collect();
    // A cluster's workers may have programs that this machine lacks.
    let task = run.plan.sets.tasks().find(|task| task.kind.solver().is_some());
    let Some(task) = task.filter(|_| !names.is_empty() && run.plan.executor.runs_here()) else {
        return Ok(true);
    };
    let failures = match task.kind.try_agent_checks(run.context, task).map_err(Halt::from) {
        Ok(failures) => failures,
        Err(Halt::Failed(error)) => {
            found.fail(ROW, format!("{error:#}"), "mend that, and check again");
            return Ok(false);
        }
        Err(halt) => return Err(halt),
    };
    if failures.is_empty() {
        found.ok(ROW, format!("each command gives a result: {}", names.join(", ")), None);
    }
    let can_start = failures.iter().all(|failure| matches!(failure.why, Unmeasured::Other(_)));
    for CommandFailure { name, why } in failures {
        let detail = format!("with no work done on `{}`, `{name}` {why}", task.id);
        match why {
            Unmeasured::NoProgram(_) => found.fail(
                ROW,
                detail,
                "install the program, or correct the command; name a script as \"$METAHARNESS_PROJECT_DIR/NAME\"",
            ),
            Unmeasured::Other(_) => found.warn(ROW, detail, "make it give a result for an empty patch too"),
        }
    }
    Ok(can_start)
}
