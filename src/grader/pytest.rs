//! The `pytest` grader: hidden tests against a harness's Python source, which runs as candidate code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::expected::listed;
use super::kind::Configurable;
use super::{Answer, Grade, Grader, Grading, Probe, Proof, ScoreRange, trace_line};
use crate::budget::Halt;
use crate::config::{Project, seconds};
use crate::env::{HOST, Input, InputSource, Program, Role, Use, Variables};
use crate::input::{Problem, as_text, invalid};
use crate::process::{DeadlineChange, Ending, Finished, check_interrupt, parse_json_line};
use crate::store::TrialStatus;
use crate::workspace::write_scratch;

const RUNNER: &str = include_str!("pytest_runner.py");
const FIX: &str = "Install it with `python3 -m pip install pytest`, or name an interpreter that has it: \"grader\": {\"type\": \"pytest\", \"python\": \".venv/bin/python\"}";

const TESTS_FIX: &str = "install what they import or correct them, or leave that case out with `cases`";
/// How often the tests run again after something has killed them.
const MOST_REPEATS: usize = 2;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The interpreter that has pytest. Default: `python3`.
    python: Option<String>,
    /// Seconds allowed for the tests of one case. Default: 30.
    timeout_seconds: Option<f64>,
}

/// An answer passes only if every hidden test is seen to pass.
pub struct Pytest {
    python: String,
    /// The interpreter, if `python` is a path to one in the project.
    in_project: Option<PathBuf>,
    timeout: Duration,
}

impl Configurable for Pytest {
    const NAME: &'static str = "pytest";
    type Options = Options;

    fn new(options: Options, project: &Project) -> Result<Self, String> {
        let timeout = seconds(options.timeout_seconds.unwrap_or(30.0))
            .map_err(|why| format!("the grader's `timeout_seconds` {why}"))?;
        let python = options.python.unwrap_or("python3".into());
        let is_relative_path = python.contains('/') && Path::new(&python).is_relative();
        let in_project = Some(project.dir.join(&python)).filter(|path| is_relative_path && path.exists());
        Ok(Self { python, in_project, timeout })
    }
}

impl Grader for Pytest {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        self.in_project
            .iter()
            .map(|python| Input { source: InputSource::Tool(python.clone()), used_as: Use::Scorer })
            .collect()
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn extra_column(&self) -> Option<&'static str> {
        Some("entry_point")
    }

    fn prepare_expected(&self, expected: &mut Value, entry_point: &Value) -> Result<(), String> {
        // MBPP has a list of assertions, all of which must hold.
        let source = listed(expected).map_or(as_text(expected).into_owned(), |lines| lines.join("\n"));
        *expected = as_test_module(&source, as_text(entry_point).trim())?.into();
        Ok(())
    }

    fn check_machine(&self, project: &Project) -> Result<()> {
        // `setup_command` may yet install it.
        if project.config.setup_command.is_some() {
            return Ok(());
        }
        let arguments = [self.interpreter(&project.dir), "-Bc".into(), "import pytest".into()];
        let problem = match HOST.ask(Program::new(arguments, Duration::from_secs(120)), &project.dir) {
            Ok(finished) if finished.succeeded() => return Ok(()),
            Ok(finished) => {
                finished.stderr.trim().lines().last().map_or(finished.ending_text(), str::to_owned)
            }
            Err(error) => format!("{error:#}"),
        };
        check_interrupt()?;
        Err(invalid!("the `pytest` grader needs pytest in `{}`: {problem}\n{FIX}", self.python))
    }

    /// The expected column holds tests and no solution, so only the empty answer has a known grade.
    fn prove(&self, probe: &Probe) -> Result<Proof, Halt> {
        let empty = Value::from("");
        let answer = Answer { output: &empty, ..probe.answer };
        let (results, finished) = self.run_tests(&answer, self.timeout.min(probe.answer.timeout))?;
        Ok(match results.fault_of_tests() {
            _ if finished.ending == Ending::TimedOut => Proof::SLOW,
            _ if !results.is_ready => Proof::Doubtful {
                problem: Problem::new(format!("cannot start pytest in `{}`", self.python), FIX),
                output: finished.explain(),
            },
            Some(fault) => {
                Proof::Broken(Problem::new(format!("cannot load the tests of a case: {fault}"), TESTS_FIX))
            }
            None if results.have_all_passed() => Proof::passes_empty(),
            None => Proof::Sound { passes_expected: false },
        })
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let (mut results, mut finished) = self.run_tests(answer, self.timeout)?;
        // A machine that is short of memory kills a process whatever it is doing. A solution's own end comes again.
        for _ in 0..MOST_REPEATS {
            if results.is_done || (results.is_ready && !matches!(finished.ending, Ending::Signalled(_))) {
                break;
            }
            (results, finished) = self.run_tests(answer, self.timeout)?;
        }
        if let Some(fault) = results.fault_of_tests() {
            let id = answer.case.id.as_deref().unwrap_or_default();
            let task = answer.task;
            let what = format!("the tests of the case `{id}` of the task `{task}` cannot be loaded: {fault}");
            return Err(anyhow!("{}", Problem::new(what, TESTS_FIX)).into());
        }
        if !results.is_ready {
            let python = &self.python;
            return Err(anyhow!(
                "the `pytest` grader needs pytest in `{python}`, which {}\n{FIX}",
                finished.explain()
            )
            .into());
        }
        let mut problems = Vec::from_iter(results.broken);
        if !results.is_done {
            problems.push(format!("the solution {} before the tests were over", finished.ending_text()));
        } else if results.tests.is_empty() && problems.is_empty() {
            problems.push("no test ran".into());
        }
        let mut trace = String::new();
        let mut passed = 0;
        for (name, result) in &results.tests {
            trace += &trace_line(
                "grader",
                json!({"event": "test", "name": name, "passed": *result == Some(Ok(()))}),
            );
            match result {
                Some(Ok(())) => passed += 1,
                Some(Err(message)) => problems.push(format!("{name} failed: {message}")),
                None => problems.push(format!("{name} did not finish")),
            }
        }
        (answer.trace)(&trace)?;
        let mut grade = Grade::pass_or_fail(problems.is_empty(), problems.join("\n"));
        if finished.ending == Ending::TimedOut {
            grade.status = TrialStatus::Timeout;
        }
        let mut grading = Grading::from(Ok(grade));
        grading.metrics.insert("tests_passed".into(), f64::from(passed));
        grading.metrics.insert("test_accuracy".into(), f64::from(passed) / results.tests.len().max(1) as f64);
        Ok(grading)
    }
}

impl Pytest {
    /// A name is looked up on `PATH`. A path is in the project, or else in the workspace, where `setup_command` may have made it.
    fn interpreter(&self, workspace: &Path) -> PathBuf {
        match &self.in_project {
            Some(python) => python.clone(),
            None if self.python.contains('/') => workspace.join(&self.python),
            None => self.python.clone().into(),
        }
    }

    fn run_tests(&self, answer: &Answer, timeout: Duration) -> Result<(Results, Finished)> {
        let workspace = answer.workspace()?;
        let folder = tempfile::tempdir_in(workspace.home()).context("cannot make a folder for the tests")?;
        write_scratch(&folder.path().join("solution.py"), format!("{}\n", answer.text()))?;
        // The runner's lines begin with this, so that nothing that the solution prints can pass for one.
        let mark = uuid::Uuid::new_v4().simple().to_string();
        let settings =
            Variables::default().with("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").with("PYTHONHASHSEED", "0");
        let program =
            Program::new([self.interpreter(workspace.path()), "-Bc".into(), RUNNER.into()], timeout)
                .in_folder(folder.path())
                .variables(answer.devices.clone())
                .variables(settings)
                .without("PYTEST_ADDOPTS")
                .without("PYTHONOPTIMIZE")
                .stdin(json!({"mark": mark, "tests": answer.expected_text()}).to_string());
        let mut results = Results::default();
        let finished = workspace.run_with(Role::Harness(answer.split), program, &mut |line: &[u8]| {
            let Some(event) = line.strip_prefix(mark.as_bytes()).and_then(parse_json_line) else {
                return DeadlineChange::Same;
            };
            let change = match event {
                Event::Ready { .. } => DeadlineChange::Renew,
                Event::Done => DeadlineChange::Done,
                _ => DeadlineChange::Same,
            };
            results.take(event);
            change
        })?;
        if !results.have_all_passed() {
            workspace.ensure_room()?;
        }
        Ok((results, finished))
    }
}

/// A line from the runner.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Ready { fault: Option<String> },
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
    /// What is wrong with the tests themselves, as far as their source shows.
    fault: Option<String>,
    broken: Option<String>,
    /// `None` for a test that has not ended.
    tests: IndexMap<String, Option<Result<(), String>>>,
}

impl Results {
    /// Why the tests could not be loaded, if the solution is not the cause.
    fn fault_of_tests(&self) -> Option<&str> {
        self.broken.as_ref().and(self.fault.as_deref())
    }

    fn have_all_passed(&self) -> bool {
        self.is_done && !self.tests.is_empty() && self.tests.values().all(|result| *result == Some(Ok(())))
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Ready { fault } => {
                self.is_ready = true;
                self.fault = fault;
            }
            Event::Collected { name } => {
                self.tests.insert(name, None);
            }
            Event::Broken { message } => self.broken = Some(message),
            // A subtest may have failed before its test is said to pass.
            Event::Passed { name } => {
                self.tests.entry(name).or_default().get_or_insert(Ok(()));
            }
            Event::Failed { name, message } => {
                self.tests.insert(name, Some(Err(message)));
            }
            Event::Done => self.is_done = true,
        }
    }
}

/// `source` as a module in which pytest finds a test. HumanEval's has only `check(candidate)`, and MBPP's only assertions.
fn as_test_module(source: &str, entry_point: &str) -> Result<String, String> {
    let has = |start: &str| source.lines().any(|line| line.starts_with(start));
    if source.lines().any(|line| line.trim_start().starts_with("def test")) {
        Ok(source.to_owned())
    } else if has("assert ") || has("assert(") || has("check(") {
        Ok(format!("{source}\n\ndef test_assertions():\n    pass\n"))
    } else if !has("def check(") {
        Err("the test source has no `def test_…`, `def check(candidate)` or `assert`; add one".into())
    } else if entry_point.is_empty() || !entry_point.chars().all(|c| c.is_alphanumeric() || c == '_') {
        Err("the test source defines `check`, so a column `entry_point` must name the function to check"
            .into())
    } else {
        Ok(format!("{source}\n\ndef test_check():\n    import solution\n    check(solution.{entry_point})\n"))
    }
}
