//! What `check` does for tasks that have a solver.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::findings::Findings;
use crate::agent::{Agent, SandboxProbe};
use crate::config::Split;
use crate::env::{Environment, Sandbox};
use crate::input::{plural, some_of};
use crate::process::{DeadlineChange, SandboxPaths};
use crate::run::Plan;
use crate::run::solver_warnings::StudiedHarness;
use crate::run::state::Run;
use crate::task::Payment;
use crate::workspace::Baseline;

/// What the tools behind a sandbox say when the machine will not let it start.
const SANDBOX_WORDS: [&str; 5] = ["bwrap", "bubblewrap", "namespace", "landlock", "seccomp"];

/// Says which instructions each solver will load. What it will not load is among the config's warnings.
pub(super) fn check_instructions(plan: &Plan, baseline: &Baseline, found: &mut Findings) {
    let harness = LazyCell::new(|| StudiedHarness::of(plan, baseline));
    let mut details = BTreeSet::new();
    for solver in plan.solvers() {
        let Some(loaded) = solver.loads(&harness.files).filter(|_| harness.unread_by(solver).is_empty())
        else {
            continue;
        };
        let places = match loaded.places.is_empty() {
            true => "no file of the baseline".to_owned(),
            false => some_of(loaded.places.iter().map(|place| place.display()), 8),
        };
        let personal = match solver.personal_files() {
            files if files.is_empty() => String::new(),
            files => format!("; also your own {}", some_of(files.iter().map(|file| file.display()), 3)),
        };
        details.insert(format!("{} loads {places}{personal}", solver.name()));
    }
    for detail in details {
        found.ok("instructions", detail, None);
    }
}

/// Starts the sandbox of each agent that has one of its own, as a session would. Returns whether the solvers can work.
pub(super) fn check_own_sandboxes(
    plan: &Plan,
    environment: &dyn Environment,
    scratch: &Path,
    found: &mut Findings,
) -> Result<bool> {
    let solvers = if plan.executor.runs_here() { plan.solvers() } else { Vec::new() };
    let agents: Vec<(&dyn Agent, bool)> = solvers
        .into_iter()
        .map(|solver| (solver, true))
        .chain(plan.proposers.iter().map(|it| (&**it, false)))
        .collect();
    let mut tried = BTreeSet::new();
    let mut can_solve = true;
    for (agent, is_solver) in agents {
        let name = agent.name();
        // A missing program has a row already.
        let probe = agent.sandbox_probe().filter(|_| agent.find_program().is_ok() && tried.insert(name));
        let Some(SandboxProbe { program, remedy }) = probe else { continue };
        let limits = (environment.sandbox() == Sandbox::On).then(SandboxPaths::default);
        let finished = environment.run(program, scratch, limits, &mut |_: &[u8]| DeadlineChange::Same)?;
        let said = finished.explain();
        if finished.succeeded() {
            found.ok("agent's sandbox", format!("{name}: its own sandbox starts"), None);
        } else if SANDBOX_WORDS.iter().any(|word| said.to_lowercase().contains(word)) {
            found.fail(
                "agent's sandbox",
                format!("{name} can run no command, as its own sandbox {said}"),
                remedy,
            );
            can_solve &= !is_solver;
        } else {
            let detail = format!("{name}'s own sandbox could not be tried: the attempt {said}");
            found.warn("agent's sandbox", detail, &format!("update {name}, or try a run with --budget 1"));
        }
    }
    Ok(can_solve)
}

/// Says, while there is still time for Ctrl-C, that scoring the baseline is about to cost money.
pub(super) fn warn_of_price(run: &Run) -> Result<()> {
    let scored =
        run.plan.sets.sets().filter(|(split, _)| *split != Split::Test).flat_map(|(_, set)| set.tasks());
    let count = scored.filter(|task| task.properties.payment == Payment::Sessions).count();
    if count == 0 || run.config.max_usd.is_some() {
        return Ok(());
    }
    run.events.warn(format!(
        "scoring the baseline runs the agent on {}, as a rule twice each, with no dollar cap; \
         --max-usd sets one, and --quick leaves this out",
        plural(count, "task")
    ))
}
