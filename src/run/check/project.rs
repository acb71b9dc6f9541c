//! The rows that need no trial: the config, the programs, the sandbox and the write scope.

use std::path::Path;

use anyhow::Result;

use super::agent_checks::check_agent_checks;
use super::baseline::check_baseline;
use super::findings::Findings;
use super::graders::check_graders;
use super::model::check_models;
use super::readable::check_readable;
use super::solutions::check_solutions;
use super::solvers::{check_instructions, check_own_sandboxes, warn_of_price};
use super::verifiers::check_verifiers;
use super::{Finding, Level};
use crate::agent::Billing;
use crate::budget::Halt;
use crate::config::{KeepWorkspaces, Overrides, RunOptions, SandboxMode};
use crate::env::{SANDBOX_FIX, Sandbox};
use crate::input::{Problem, plural};
use crate::model::read_key;
use crate::run::events::Observer;
use crate::run::listing::{Listed, list_cases};
use crate::run::propose::must_fit_prompt;
use crate::run::resume::LoadPlan;
use crate::run::reuse::keep_check;
use crate::run::start::{Machine, Opened, create};
use crate::run::state::with_run;
use crate::run::warnings::{config_warnings, editable_scorers};
use crate::run::{Plan, RunError};
use crate::store::RunDir;
use crate::task::Proving;
use crate::trial::ConnectError;
use crate::workspace::{Baseline, CheckoutPool};

/// A run sits out an outage, but someone who checks is waiting to hear of it.
const MOST_TRIES: u32 = 3;

/// Checks the project at `path`. Unless `quick`, this scores the baseline, in a run of which only the trials are kept.
pub fn check(path: &Path, overrides: Overrides, quick: bool, observer: Observer) -> Result<Vec<Finding>> {
    let mut plan = Plan::load(path, RunOptions::optimize(overrides))?;
    let baseline = plan.baseline()?;
    let pool = CheckoutPool::open()?;
    // The run's folder must outlive the machine on which a suite's cases are listed.
    let folders = CheckoutPool::open()?;
    let scratch = pool.folder("probe")?;
    let mut found = Findings::default();
    check_config(&plan, &baseline, &mut found);
    check_proposer(&plan, &scratch, &mut found);
    let can_score = check_executor(&plan, &scratch, &mut found)?;
    let environment = (plan.choose_environment)(&plan.project.config, &pool)?;
    check_sandbox(&plan, environment.sandbox(), &mut found);
    if environment.sandbox() == Sandbox::On {
        check_readable(&plan, &baseline, &mut found);
    }
    let can_solve = check_own_sandboxes(&plan, &*environment, &scratch, &mut found)?;
    check_instructions(&plan, &baseline, &mut found);
    let rows_before_files = found.0.len();
    check_files(&plan, &baseline, &mut found);
    let has_verifiers = plan.sets.tasks().any(|task| task.kind.proving() != Proving::Never);
    let has_checks = plan.executor.runs_here() && (has_verifiers || !plan.solvers().is_empty());
    if (quick && !has_checks) || !can_score || !can_solve {
        return Ok(found.0);
    }

    adjust_for_check(&mut plan, quick);
    let dir = RunDir::at(folders.folder("check")?.join("run"));
    let mut opened = create(plan, Machine { pool, environment, cluster: None }, baseline, dir.clone(), None)?;
    if !quick && opened.plan.sets.has_unlisted() {
        let Some(listed) = list_for_check(path, opened, observer, &mut found)? else { return Ok(found.0) };
        // The rows about cases are written again, now that they are known.
        opened = listed.opened;
        let baseline = opened.plan.baseline()?;
        found.0.truncate(rows_before_files);
        check_config(&opened.plan, &baseline, &mut found);
        found.0.swap_remove(0);
        check_files(&opened.plan, &baseline, &mut found);
        for warning in listed.warnings {
            found.warn("cases", warning, "mend that, or name the cases with `list_command`");
        }
    }
    let scored = with_run(opened, observer, |run| {
        if let Err(error) = must_fit_prompt(run) {
            found.fail("backend", format!("{error:#}"), "mend that, or choose another --backend");
        }
        let is_sound = check_solutions(run, quick, &mut found)?
            && check_verifiers(run, quick, &mut found)?
            && check_agent_checks(run, &mut found)?;
        if is_sound && !quick {
            warn_of_price(run)?;
            if check_graders(run, &mut found)? {
                check_baseline(run, &mut found)?;
            }
            check_models(run, &mut found)?;
        }
        Ok(run.dir.config()?.sandbox)
    });
    // A cluster's workers may turn out to have less of a sandbox than this machine.
    let weakest = scored.map_err(RunError::into_error)?;
    let row = found.0.iter_mut().find(|row| row.check == "sandbox" && row.status == Level::Ok);
    if let Some(row) = row.filter(|_| weakest != Sandbox::On.to_string()) {
        row.status = Level::Warn;
        row.detail = weakest;
        row.fix = Some(SANDBOX_FIX.into());
    }
    // What a failed check has measured is about to be mended, perhaps in a way that no hash shows.
    if !quick && found.0.iter().all(|row| row.status != Level::Fail) {
        keep_check(&dir)?;
    }
    Ok(found.0)
}

fn adjust_for_check(plan: &mut Plan, quick: bool) {
    plan.project.overrides.fresh_baseline = true;
    let config = &mut plan.project.config;
    if quick {
        // No model is called, so no key is needed.
        config.model = None;
        config.judge = None;
    }
    config.keep_workspaces = KeepWorkspaces::Best;
    config.retry.attempts = config.retry.attempts.min(MOST_TRIES);
    // Nor does it wait for a usage limit to reset.
    config.max_time_seconds = Some(0.0);
}

/// Lists the cases of the suites. If that fails, there is a row that says why.
fn list_for_check(
    path: &Path,
    opened: Opened,
    observer: Observer,
    found: &mut Findings,
) -> Result<Option<Listed>> {
    let load: LoadPlan = &|options, listings| {
        let mut plan = Plan::load_listed(path, options, listings)?;
        adjust_for_check(&mut plan, false);
        Ok(plan)
    };
    // What else a machine may lack has rows of its own.
    let machine_for = |plan: &Plan| {
        let pool = CheckoutPool::open()?;
        let environment = (plan.choose_environment)(&plan.project.config, &pool)?;
        Ok(Machine { pool, environment, cluster: plan.connect()? })
    };
    let problem = match list_cases(opened, load, &machine_for, observer).map_err(|ended| ended.error) {
        Ok(listed) => return Ok(Some(listed)),
        Err(Some(error @ RunError::Halt(Halt::Interrupted))) => return Err(error.into_error()),
        Err(Some(RunError::BrokenBaseline(problem))) => problem,
        Err(Some(error)) => format!("{:#}", error.into_error()),
        Err(None) => {
            let fix = "raise --max-usd or --max-trials: a run must list them too";
            found.fail("baseline", "a cap was reached before the cases were listed", fix);
            return Ok(None);
        }
    };
    found.fail("baseline", problem, "make that command work in a clean copy of the baseline");
    Ok(None)
}

fn check_config(plan: &Plan, baseline: &Baseline, found: &mut Findings) {
    let sizes = plan.sets.sets().map(|(split, set)| format!("{} {}", set.cases.len(), split.name()));
    let cases = match plan.sets.has_unlisted() {
        true => "not known until the suite has run".to_owned(),
        false => sizes.collect::<Vec<_>>().join(", "),
    };
    found.ok(
        "config",
        format!("{} in the baseline; cases: {cases}", plural(baseline.paths().count(), "file")),
        None,
    );
}

fn check_proposer(plan: &Plan, scratch: &Path, found: &mut Findings) {
    for proposer in &plan.proposers {
        if proposer.billing() == Billing::NoModel {
            let detail = format!("{}, a stand-in that uses no model", proposer.name());
            found.warn("backend", detail, "pass --backend, or set `default_backend`");
        } else if let Some(direct) = proposer.direct() {
            let model = &direct.model;
            match read_key(model) {
                Ok(_) => found.ok("backend", format!("model: {} at {}", model.name, model.base_url), None),
                Err(why) => found.fail("backend", "the proposer has no key", &why),
            }
        } else {
            found.program("backend", "the", &**proposer, scratch);
        }
    }
}

/// Whether trials can run. Other machines look for their own solvers.
fn check_executor(plan: &Plan, scratch: &Path, found: &mut Findings) -> Result<bool> {
    let mut can_run = true;
    if plan.executor.runs_here() {
        for solver in plan.solvers() {
            can_run &= found.program("solver", "the solver's", solver, scratch);
        }
    }
    let problem = match plan.executor.connect(plan.workload()) {
        Ok(None) => return Ok(can_run),
        Ok(Some(cluster)) => {
            found.ok("cluster", cluster, None);
            return Ok(can_run);
        }
        Err(ConnectError::Unusable(problem)) => problem,
        Err(ConnectError::Halt(Halt::Failed(error))) => {
            Problem::new(format!("{error:#}"), "see docs/cluster.md")
        }
        Err(error) => return Err(error.into_error()),
    };
    found.flag(Level::Fail, "cluster", problem);
    Ok(false)
}

fn check_sandbox(plan: &Plan, sandbox: Sandbox, found: &mut Findings) {
    match sandbox {
        Sandbox::On => {
            found.ok("sandbox", "on: the project is read-only, and held-out files are hidden", None)
        }
        Sandbox::Off => found.warn(
            "sandbox",
            "off: proposers and candidates can read held-out files",
            "set \"sandbox\": \"auto\"",
        ),
        Sandbox::Unavailable(_) => {
            let level =
                if plan.project.config.sandbox == SandboxMode::Require { Level::Fail } else { Level::Warn };
            found.flag(level, "sandbox", Problem::new(sandbox.to_string(), SANDBOX_FIX));
        }
    }
}

/// The rows about what a proposer may change and see.
fn check_files(plan: &Plan, baseline: &Baseline, found: &mut Findings) {
    let warnings = config_warnings(plan, baseline);
    if plan.scope.patterns().next().is_none() {
        found.warn(
            "allowlist",
            "a proposer may change any file",
            "list what it should change in `allowed_write_paths`",
        );
    } else if warnings.iter().all(|warning| warning.topic != "allowlist") {
        let covered = baseline.paths().filter(|path| plan.scope.allows(path)).count();
        found.ok("allowlist", format!("covers {}", plural(covered, "file")), None);
    }
    for warning in warnings {
        found.flag(Level::Warn, warning.topic, warning.problem);
    }
    for (file, task) in editable_scorers(plan, baseline) {
        found.warn(
            "scorer",
            format!("task `{task}` is scored by {file}, which is in the write scope"),
            "unless that file is what you are optimizing, take it out of `allowed_write_paths`, or run it from $METAHARNESS_PROJECT_DIR",
        );
    }
    if plan.sets.test.is_none() && !plan.sets.has_unlisted() {
        let fix = match plan.project.config.auto_split {
            true if plan.sets.search.count_groups().is_some() => {
                "add tasks: `auto_split` holds out half once that half has six groups, if each `command` task is `isolated` or has weight 0"
            }
            true => {
                "add tasks: from 12 on, `auto_split` holds out half, if each `command` task is `isolated` or has weight 0"
            }
            false => "add `test_tasks_file` or `split` to metaharness.json",
        };
        found.warn("held-out cases", "none, so the verdict can only measure fit", fix);
    }
}
