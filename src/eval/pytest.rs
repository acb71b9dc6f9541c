//! The `pytest` grader: hidden tests against a harness's Python source, which runs as candidate code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::Actor;
use super::meter::trace_line;
use super::tasks::Work;
use crate::config::{Case, Grader, Project};
use crate::input::{as_text, invalid};
use crate::process::{Ending, Job, Pace, parse_json_line};
use crate::store::{Trial, TrialStatus};
use crate::workspace::{Checkout, write_scratch};

const RUNNER: &str = include_str!("pytest_runner.py");
const FIX: &str = "Install it with `python3 -m pip install pytest`, or name an interpreter that has it: \"grader\": {\"type\": \"pytest\", \"python\": \".venv/bin/python\"}";

/// A line from the runner.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Ready,
    Collected { name: String },
    Broken { message: String },
    Passed { name: String },
    Failed { name: String, message: String },
    Done,
}

/// What the runner has said so far.
#[derive(Default)]
struct Results {
    is_ready: bool,
    is_done: bool,
    broken: Option<String>,
    /// `None` for a test that has not ended.
    tests: IndexMap<String, Option<Result<(), String>>>,
}

impl Results {
    fn take(&mut self, event: Event) {
        match event {
            Event::Ready => self.is_ready = true,
            Event::Collected { name } => drop(self.tests.insert(name, None)),
            Event::Broken { message } => self.broken = Some(message),
            // A subtest may have failed before its test is said to pass.
            Event::Passed { name } => drop(self.tests.entry(name).or_default().get_or_insert(Ok(()))),
            Event::Failed { name, message } => drop(self.tests.insert(name, Some(Err(message)))),
            Event::Done => self.is_done = true,
        }
    }
}

/// A name is looked up on `PATH`. A path is in the project, or else in the checkout, where `setup_command` may have made it.
fn interpreter(python: &str, project: &Path, checkout: &Path) -> PathBuf {
    match python.contains('/') {
        false => python.into(),
        true if project.join(python).exists() => project.join(python),
        true => checkout.join(python),
    }
}

/// Refuses a project whose graders lack pytest, before anything is spent.
pub fn require_pytest(project: &Project) -> Result<()> {
    let datasets = project.tasks().filter_map(|task| task.dataset());
    let pythons: BTreeSet<&String> = datasets
        .filter_map(
            |dataset| if let Grader::Pytest { python, .. } = &dataset.grader { Some(python) } else { None },
        )
        .collect();
    // `setup_command` may yet install it.
    for python in pythons.into_iter().filter(|_| project.config.setup_command.is_none()) {
        let argv = [interpreter(python, &project.dir, &project.dir), "-Bc".into(), "import pytest".into()];
        let problem = match Job::new(argv, &project.dir, Duration::from_secs(120)).run() {
            Ok(finished) if finished.succeeded() => continue,
            Ok(finished) => {
                finished.stderr.trim().lines().last().map_or(finished.ending_text(), str::to_owned)
            }
            Err(error) => format!("{error:#}"),
        };
        crate::process::check_interrupt()?;
        return Err(invalid!("the `pytest` grader needs pytest in `{python}`: {problem}\n{FIX}"));
    }
    Ok(())
}

/// Passes only if every hidden test is seen to pass.
pub(super) fn grade(
    work: &Work,
    case: &Case,
    source: &str,
    python: &str,
    timeout: Duration,
    slot: &Checkout,
) -> Result<Trial> {
    let folder = tempfile::tempdir_in(slot.home()).context("cannot make a folder for the tests")?;
    write_scratch(&folder.path().join("solution.py"), format!("{source}\n"))?;
    let mark = uuid::Uuid::new_v4().simple().to_string();
    let argv = [interpreter(python, &work.site.project.dir, slot.path()), "-Bc".into(), RUNNER.into()];
    let job = work
        .site
        .prepare(
            work.with_devices(Job::new(argv, folder.path(), timeout)),
            Actor::Candidate(work.split),
            slot,
        )
        .env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        .env("PYTHONHASHSEED", "0")
        .without_env("PYTEST_ADDOPTS")
        .without_env("PYTHONOPTIMIZE")
        .stdin(json!({"mark": mark, "tests": as_text(&case.expected)}).to_string());
    let mut results = Results::default();
    let finished = job.run_with(&mut |line: &[u8]| {
        let Some(event) = line.strip_prefix(mark.as_bytes()).and_then(parse_json_line) else {
            return Pace::Same;
        };
        let pace = match event {
            Event::Ready => Pace::Renew,
            Event::Done => Pace::Done,
            _ => Pace::Same,
        };
        results.take(event);
        pace
    })?;
    if !results.is_ready {
        bail!("the `pytest` grader needs pytest in `{python}`, which {}\n{FIX}", finished.explain());
    }

    let (mut problems, mut trace) = (Vec::from_iter(results.broken), String::new());
    if !results.is_done {
        problems.push(format!("the solution {} before the tests were over", finished.ending_text()));
    } else if results.tests.is_empty() && problems.is_empty() {
        problems.push("no test ran".into());
    }
    for (name, result) in &results.tests {
        trace +=
            &trace_line("grader", json!({"event": "test", "name": name, "passed": *result == Some(Ok(()))}));
        match result {
            Some(Ok(())) => {}
            Some(Err(message)) => problems.push(format!("{name} failed: {message}")),
            None => problems.push(format!("{name} did not finish")),
        }
    }
    work.add_to_trace(case, "trace.jsonl", &trace)?;
    let mut trial = work.pass_or_fail(case, problems.is_empty(), &problems.join("\n"));
    if finished.ending == Ending::TimedOut {
        trial.status = TrialStatus::Timeout;
    }
    let (passed, total) =
        (results.tests.values().filter(|result| **result == Some(Ok(()))).count(), results.tests.len());
    trial.metrics.extend([
        ("tests_passed".into(), passed as f64),
        ("test_accuracy".into(), passed as f64 / total.max(1) as f64),
    ]);
    Ok(trial)
}
