//! `metaharness check`: what a run would meet, found out without calling the proposer.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use super::check_agents::{check_solvers, check_tasks, warn_of_price};
use super::events::Observer;
use super::open::create;
use super::plan::{Plan, SANDBOX_FIX, Sandbox};
use super::run::{BrokenBaseline, Engine, with_engine};
use crate::config::{Direction, KeepWorkspaces, Overrides, Project, SandboxMode, Task};
use crate::eval::{Berth, OutOfMoney};
use crate::process::Interrupted;
use crate::proposer::{Backend, agent_version};
use crate::store::{RunDir, Stage};
use crate::strategy::{PASSES_PER_CANDIDATE, figure};
use crate::workspace::{Baseline, CheckoutPool};

/// How a row turned out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

/// One row of the check.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Level,
    pub detail: String,
    /// Every row that is not `ok` has one.
    pub fix: Option<String>,
    /// The figure that the row is about, if it has one.
    pub value: Option<f64>,
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub fn ok(&mut self, check: &'static str, detail: String, value: Option<f64>) {
        self.0.push(Finding { check, status: Level::Ok, detail, fix: None, value });
    }

    pub fn flag(&mut self, status: Level, check: &'static str, detail: String, fix: &str) {
        self.0.push(Finding { check, status, detail, fix: Some(fix.to_owned()), value: None });
    }

    /// The row for a backend's program, which is `None` if it is the user's command. False if it cannot run.
    pub fn program(
        &mut self,
        check: &'static str,
        name: &str,
        program: Result<Option<PathBuf>, String>,
        scratch: &Path,
    ) -> bool {
        let described = program.and_then(|program| match program {
            None => Ok("your own program".to_owned()),
            Some(program) => Ok(format!("{}, at {}", agent_version(&program, scratch)?, program.display())),
        });
        match &described {
            Ok(detail) => self.ok(check, format!("{name}: {detail}"), None),
            Err(message) => {
                let (problem, fix) = message.split_once("; ").unwrap_or((message, "install it"));
                self.flag(Level::Fail, check, problem.into(), fix);
            }
        }
        described.is_ok()
    }
}

/// Checks the project at `path`. Unless `quick`, this scores the baseline, in a run that is thrown away.
pub fn check(path: &Path, overrides: Overrides, quick: bool, observer: Observer) -> Result<Vec<Finding>> {
    let mut plan = Plan::new(Project::load(path, overrides)?)?;
    let baseline = Baseline::of(&plan.project)?;
    let (yard, mut found) = (CheckoutPool::open()?, Findings::default());
    let sizes: Vec<String> = plan
        .project
        .suites()
        .map(|(split, suite)| format!("{} {}", suite.cases.len(), split.name()))
        .collect();
    found.ok(
        "config",
        format!("{} files in the baseline; cases: {}", baseline.paths().count(), sizes.join(", ")),
        None,
    );
    check_backend(&plan, &yard.folder("probe")?, &mut found);
    let can_score = match plan.project.config.uses_cluster() {
        true => check_cluster(&mut plan, &mut found)?,
        false => check_solvers(&plan, &yard.folder("probe")?, &mut found),
    };
    let sandbox = plan.probe_sandbox(&yard)?;
    match &sandbox {
        Sandbox::On => {
            found.ok("sandbox", "on: the project is read-only, and held-out files are hidden".into(), None)
        }
        Sandbox::Off => found.flag(
            Level::Warn,
            "sandbox",
            "off: proposers and candidates can read held-out files".into(),
            "set \"sandbox\": \"auto\"",
        ),
        Sandbox::Unavailable(_) => {
            let level =
                if plan.project.config.sandbox == SandboxMode::Require { Level::Fail } else { Level::Warn };
            found.flag(level, "sandbox", sandbox.to_string(), SANDBOX_FIX);
        }
    }
    let doubts = plan.doubts(&baseline);
    if plan.scope.patterns().next().is_none() {
        found.flag(
            Level::Warn,
            "allowlist",
            "a proposer may change any file".into(),
            "list what it should change in `allowed_write_paths`",
        );
    } else if doubts.iter().all(|doubt| doubt.topic != "allowlist") {
        found.ok(
            "allowlist",
            format!("covers {} files", baseline.paths().filter(|path| plan.scope.allows(path)).count()),
            None,
        );
    }
    doubts.into_iter().for_each(|doubt| found.flag(Level::Warn, doubt.topic, doubt.problem, doubt.fix));
    for (file, task) in plan.editable_scorers(&baseline) {
        let fix = "unless that file is what you are optimizing, take it out of `allowed_write_paths`, or run it from $METAHARNESS_PROJECT_DIR";
        found.flag(
            Level::Warn,
            "scorer",
            format!("task `{task}` is scored by {file}, which is in the write scope"),
            fix,
        );
    }
    if plan.project.test.is_none() {
        found.flag(
            Level::Warn,
            "held-out cases",
            "none, so the verdict can only measure fit".into(),
            match plan.project.config.auto_split {
                true => "add tasks: from 12 on, `auto_split` holds out half, if each `command` task is `isolated` or has weight 0",
                false => "add `test_tasks_file` or `split`",
            },
        );
    }
    if !quick && can_score {
        plan.project.config.keep_workspaces = KeepWorkspaces::Best;
        // A run sits out an outage; whoever checks is waiting to hear of it.
        plan.project.config.retry.attempts = plan.project.config.retry.attempts.min(3);
        let run = RunDir::at(yard.folder("check")?.join("run"));
        with_engine(create(plan, baseline, run, yard, sandbox)?, observer, |engine| {
            warn_of_price(engine)?;
            check_tasks(engine, &mut found)?;
            check_baseline(engine, &mut found)?;
            // A cluster's workers may turn out to have less than this machine.
            let weakest = engine.run.config()?.sandbox;
            let row = found.0.iter_mut().find(|row| row.check == "sandbox" && row.status == Level::Ok);
            if let Some(row) = row.filter(|_| weakest != Sandbox::On.to_string()) {
                (row.status, row.detail, row.fix) = (Level::Warn, weakest, Some(SANDBOX_FIX.into()));
            }
            Ok(())
        })?;
    }
    Ok(found.0)
}

/// Whether the cluster can be used. Its workers look for their own solvers.
fn check_cluster(plan: &mut Plan, found: &mut Findings) -> Result<bool> {
    match Berth::of(&plan.project) {
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => {
            let message = format!("{error:#}");
            let parts = message.rsplit_once('\n').or(message.split_once("; "));
            let (problem, fix) = parts.unwrap_or((&message, "see docs/cluster.md"));
            found.flag(Level::Fail, "cluster", problem.into(), fix);
        }
        Ok(berth) => plan.berth = berth,
    }
    Ok(plan
        .berth
        .as_ref()
        .inspect(|berth| found.ok("cluster", berth.describe(&plan.project), None))
        .is_some())
}

fn check_backend(plan: &Plan, scratch: &Path, found: &mut Findings) {
    if matches!(plan.backend, Backend::Fake { .. }) {
        let detail = "fake, a stand-in that uses no model".into();
        found.flag(Level::Warn, "backend", detail, "pass --backend, or set `default_backend`");
    } else {
        let program = plan.backend.find_program().map_err(|error| error.to_string());
        found.program("backend", plan.backend.name(), program, scratch);
    }
}

fn check_baseline(engine: &mut Engine, found: &mut Findings) -> Result<()> {
    let started = Instant::now();
    match engine.score_baseline() {
        Ok(()) => {}
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => {
            let (detail, fix) = match error.downcast_ref::<BrokenBaseline>() {
                Some(broken) => (broken.0.clone(), "make that command work in a clean copy of the baseline"),
                None if error.is::<OutOfMoney>() => (
                    format!("{error}, after ${:.2}", engine.wallet.spent().usd.unwrap_or_default()),
                    "raise --max-usd or use fewer tasks: a run must score the baseline too",
                ),
                None => (format!("{error:#}"), "mend that, and check again"),
            };
            found.flag(Level::Fail, "baseline", detail, fix);
            return Ok(());
        }
    }
    let (seconds, config, stage) =
        (started.elapsed().as_secs_f64(), engine.config(), engine.bench.deciding());
    let (suite, sheet, manifest) = (engine.bench.suite(stage).1, engine.bench.sheet(stage, 0), engine.best());
    let score = manifest.objective.unwrap_or_default();
    let has_ceiling = config.score.is_none()
        && config.direction == Direction::Maximize
        && suite.tasks().all(Task::is_marked_out_of_one);
    let broke = |trial: &crate::eval::Measured| {
        matches!(trial.status, crate::store::TrialStatus::Error | crate::store::TrialStatus::Timeout)
    };
    if has_ceiling && score == 1.0 && engine.cost_axes(&manifest.metrics).is_empty() {
        found.flag(
            Level::Fail,
            "baseline",
            "already perfect, so no candidate can beat it".into(),
            "add tasks that it fails, or a cost in `score` or `pareto`",
        );
    } else if sheet.0.values().all(broke) {
        found.flag(
            Level::Fail,
            "baseline",
            "the harness crashes or times out on every case".into(),
            "run the task's command in a clean copy of the baseline",
        );
    } else {
        found.ok("baseline", format!("scores {}: {}", figure(score), sheet.summary(suite)), Some(score));
    }
    for (name, _) in engine
        .cost_axes(&manifest.metrics)
        .into_iter()
        .filter(|(name, _)| !manifest.metrics.contains_key(*name))
    {
        found.flag(
            Level::Warn,
            "pareto",
            format!("no task reports the metric `{name}`"),
            "correct the name, or report it under \"metrics\"",
        );
    }

    let (noise, plan, passes) = (
        engine.referee.judge.noise(),
        engine.verdict_plan(),
        sheet.count() as f64 / suite.cases.len() as f64,
    );
    let detail = match noise.noisy {
        true => format!("one evaluation's score varies by about {} (standard deviation)", figure(noise.sd)),
        false if passes < 2.0 => "not measured, as the baseline ran only once".into(),
        false => "none seen: the repeats of the baseline agree".into(),
    };
    found.ok("noise", detail, (passes >= 2.0).then_some(noise.sd));
    // The test tasks are not looked at: their number scales what the search tasks show.
    match engine.referee.judge.detectable_gain(0, &plan) {
        Some(0.0) => {
            found.ok("detectable gain", "any, as the tasks are fixed and show no noise".into(), Some(0.0))
        }
        Some(gain) => found.ok(
            "detectable gain",
            format!("about {} or more, with 80% power on {} cases", figure(gain), plan.weights.len()),
            Some(gain),
        ),
        None if plan.weights.len() < 6 && passes >= 2.0 => {
            found.flag(
                Level::Warn,
                "detectable gain",
                format!("none: {} cases are too few for a verdict", plan.weights.len()),
                "use at least 6, and better 30",
            );
        }
        None => found.ok("detectable gain", "cannot be told from the baseline alone".into(), None),
    }

    let pass_seconds = seconds / passes.max(1.0);
    let proposals = config.default_budget as usize * config.batch_size();
    // Without noise a candidate takes one pass, and a keep is run twice.
    let per_candidate =
        config.repeats.map_or(if noise.noisy { PASSES_PER_CANDIDATE } else { 1.3 }, f64::from)
            + f64::from(stage != Stage::Search);
    let all_passes = passes
        + proposals as f64 * per_candidate
        + engine.verdict_passes() * plan.weights.len() as f64 / suite.cases.len() as f64;
    found.ok(
        "time",
        format!("{} s for one evaluation with -j {}", figure(pass_seconds), engine.bench.width()),
        Some(pass_seconds),
    );
    let trials_usd = engine.wallet.spent().usd.unwrap_or(0.0) / passes.max(1.0) * all_passes;
    let time =
        humantime::format_duration(std::time::Duration::from_secs((all_passes * pass_seconds).ceil() as u64));
    let money = if trials_usd > 0.0 { format!(" and ${trials_usd:.2}") } else { String::new() };
    let detail = format!(
        "about {time}{money} for the trials of {proposals} proposals and the verdict; the proposer's own time and cost are unknown until it has run"
    );
    found.ok("estimate", detail, Some(all_passes * pass_seconds));
    Ok(())
}
