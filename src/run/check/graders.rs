//! Tries each grader on answers whose grade is known, for `check` and before a run pays for anything.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::Value;

use super::Level;
use super::findings::Findings;
use crate::budget::{Halt, Purchase};
use crate::config::Split;
use crate::env::{Use, Variables};
use crate::grader::{Answer, CaseData, Grader, Probe, Proof};
use crate::input::{Problem, some_of};
use crate::process::clip;
use crate::run::state::Run;
use crate::stats::child_seed;
use crate::task::{Case, Task};
use crate::workspace::Purpose;

/// About how long one grader may hold up the start of a run, and a check.
const TIME_IN_RUN: Duration = Duration::from_secs(3);
const TIME_IN_CHECK: Duration = Duration::from_secs(30);
/// All graders together get this many times as long.
const TIMES_IN_ALL: u32 = 5;

/// Stops a run whose grader is broken, and warns of one that may be.
pub(in crate::run) fn prove_graders(run: &Run) -> Result<(), Halt> {
    for (split, task, proof) in proofs(run, TIME_IN_RUN)? {
        match proof {
            Proof::Sound { .. } | Proof::Untried(_) => {}
            // A run's events are no place for a held-out case.
            Proof::Doubtful { problem, output } => {
                let output = if split == Split::Search { &output } else { "" };
                run.events.warn(named(split, task, problem, output).to_string())?;
            }
            Proof::Broken(problem) => {
                return Err(
                    anyhow!("{}\nNothing was scored with it.", named(split, task, problem, "")).into()
                );
            }
        }
    }
    Ok(())
}

/// Adds the rows about graders, and returns whether the baseline can be scored with them.
pub(super) fn check_graders(run: &Run, found: &mut Findings) -> Result<bool, Halt> {
    let proofs = match proofs(run, TIME_IN_CHECK) {
        Err(Halt::Failed(error)) => {
            found.fail("grader", format!("{error:#}"), "mend that, and check again");
            return Ok(false);
        }
        other => other?,
    };
    let mut can_score = true;
    let mut fine: Vec<(String, Vec<String>)> = Vec::new();
    for (split, task, proof) in proofs {
        let detail = match proof {
            Proof::Sound { passes_expected: true } => {
                "passes expected answers and fails an empty one".to_owned()
            }
            Proof::Sound { passes_expected: false } => "fails an empty answer".to_owned(),
            Proof::Untried(why) => format!("not proved, as {why}"),
            Proof::Doubtful { problem, output } => {
                found.flag(Level::Warn, "grader", named(split, task, problem, &output));
                continue;
            }
            Proof::Broken(problem) => {
                found.flag(Level::Fail, "grader", named(split, task, problem, ""));
                can_score = false;
                continue;
            }
        };
        let id = format!("`{}`", task.id);
        match fine.iter_mut().find(|(other, _)| *other == detail) {
            Some((_, ids)) if ids.contains(&id) => {}
            Some((_, ids)) => ids.push(id),
            None => fine.push((detail, vec![id])),
        }
    }
    for (detail, ids) in fine {
        found.ok("grader", format!("{}: {detail}", some_of(ids, 5)), None);
    }
    Ok(can_score)
}

fn named(split: Split, task: &Task, problem: Problem, output: &str) -> Problem {
    let output = if output.is_empty() { String::new() } else { format!(" ({})", clip(output, 2000)) };
    let what = format!("the grader of the {} task `{}` {}{output}", split.name(), task.id, problem.what);
    Problem { what, ..problem }
}

/// Tries the grader of each task in each split. A task that a split divides is left alone after its first fault.
fn proofs<'a>(run: &Run<'a>, time: Duration) -> Result<Vec<(Split, &'a Task, Proof)>, Halt> {
    let started = Instant::now();
    let plan = run.plan;
    let mut settled = HashSet::new();
    let mut proofs = Vec::new();
    for (split, set) in plan.sets.sets() {
        for cases in set.by_task() {
            let task = &*cases[0].task;
            let Some(grader) = task.kind.grader().filter(|_| !settled.contains(&task.hash)) else { continue };
            let proof = if grader.is_slow() && !plan.executor.runs_here() {
                Proof::Untried("it runs on other machines")
            } else if grader.is_slow() && started.elapsed() > time * TIMES_IN_ALL {
                Proof::Untried("the others took too long")
            } else {
                prove(run, split, cases, grader, time)?
            };
            if !matches!(proof, Proof::Sound { .. }) {
                settled.insert(&task.hash);
            }
            proofs.push((split, task, proof));
        }
    }
    Ok(proofs)
}

/// Tries one grader on the first, the middle and the last of its cases.
fn prove(
    run: &Run,
    split: Split,
    cases: &[Case],
    grader: &dyn Grader,
    time: Duration,
) -> Result<Proof, Halt> {
    let context = run.context;
    let task = &cases[0].task;
    let mut positions = vec![0, cases.len() / 2, cases.len() - 1];
    positions.dedup();
    let cases: Vec<&CaseData> = positions.into_iter().map(|at| &cases[at].data).collect();
    let workspace =
        grader.is_slow().then(|| context.workspace(Purpose::Trial, context.baseline)).transpose()?;
    let answer = Answer {
        case: cases[0],
        output: &Value::Null,
        context,
        workspace: workspace.as_ref(),
        split,
        task: &task.id,
        timeout: task.timeout.min(time),
        trial_variables: &|| Variables::for_task(&task.id).trial(0, child_seed(run.config.seed, "trial", 0)),
        devices: &Variables::default(),
        trace: &|_| Ok(()),
        grader_files: &|| task.files_for(&[Use::Grader]).cloned().collect(),
        // A grader whose cost cannot be read says so again in its first trial.
        book_loss: &|usd| usd.map_or(Ok(()), |usd| run.budget.lose(Purchase::Trials(task.id.clone()), usd)),
    };
    grader.prove(&Probe { cases: &cases, answer })
}
