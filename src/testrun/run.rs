//! Runs a test command once, and reads each test's result.

use std::path::Path;

use anyhow::Result;

use super::Runner;
use crate::env::{Attempt, Program, Role, Variables, Workspace};
use crate::input::read_text;
use crate::process::{DeadlineChange, Ending, Finished};
use crate::results::{TestReport, TestStatus, read_cargo, read_go, read_jest, read_junit, read_pytest};
use crate::workspace::{TreeId, write_scratch};

const PYTEST_PLUGIN: &str = include_str!("pytest_results.py");
const PYTEST_PLUGIN_NAME: &str = "metaharness_results";
/// The most bytes of a report.
const LARGEST_REPORT: usize = 256 << 20;

/// One run of a test command.
pub struct TestRun {
    pub finished: Finished,
    /// It is empty if only the exit status is known.
    pub report: TestReport,
    /// Whether the runner left a report that cannot be read.
    pub is_report_unreadable: bool,
    runner: Option<Runner>,
}

impl TestRun {
    pub fn has_any_passed(&self) -> bool {
        self.report.with_status(TestStatus::Passed).next().is_some()
    }

    /// Whether the shell could not find or start a program.
    pub fn lacks_program(&self) -> bool {
        matches!(self.finished.ending, Ending::Exited(126 | 127))
    }

    /// What it printed, for a person to read.
    pub fn log(&self) -> String {
        let printed = if self.runner == Some(Runner::Go) { String::new() } else { self.finished.log() };
        // These runners were told to write their failures to a report.
        let is_silent = matches!(self.runner, Some(Runner::Go | Runner::Vitest | Runner::Junit));
        let failures = self.report.with_status(TestStatus::Failed).filter(|_| is_silent);
        let failures: String =
            failures.map(|id| format!("FAILED {id}\n{}\n", self.report.tests[id].message)).collect();
        format!("{printed}{failures}{}", self.report.log)
    }
}

/// Runs `command` on `tree`. `program_of` gives the program for a command line, and `what` names it in a message.
pub fn run_tests(
    workspace: &Workspace,
    tree: TreeId,
    (command, runner): (&str, Option<Runner>),
    what: &str,
    program_of: impl Fn(&str) -> Program,
) -> Result<TestRun> {
    workspace.retries().run(what, || {
        workspace.check_out(tree)?;
        let run = match runner {
            Some(runner) => run_reporting(workspace, runner, command, &program_of)?,
            None => {
                let finished = workspace.run(Role::Check, program_of(command))?;
                TestRun { finished, report: TestReport::default(), is_report_unreadable: false, runner }
            }
        };
        if !run.finished.succeeded() {
            workspace.ensure_room()?;
        }
        Ok(match run.finished.ending {
            Ending::TRY_AGAIN => Attempt::Again(run.finished.explain()),
            _ => Attempt::Done(run),
        })
    })
}

fn run_reporting(
    workspace: &Workspace,
    runner: Runner,
    command: &str,
    program_of: impl Fn(&str) -> Program,
) -> Result<TestRun> {
    let scratch = workspace.scratch()?;
    let mut file = scratch.join("results");
    let mut command = runner.reporting(command);
    let mut variables = Variables::default().with("METAHARNESS_RESULTS", &file);
    match runner {
        Runner::Pytest => {
            file.set_extension("jsonl");
            write_scratch(&scratch.join(format!("{PYTEST_PLUGIN_NAME}.py")), PYTEST_PLUGIN)?;
            variables = variables
                .with("METAHARNESS_PYTEST_RESULTS", &file)
                .with("PYTEST_PLUGINS", PYTEST_PLUGIN_NAME)
                .with("METAHARNESS_PYTEST_PATH", &scratch);
            // The command may set a path of its own, and the plugin must stay on that.
            command = format!(
                "export PYTHONPATH=\"$METAHARNESS_PYTEST_PATH${{PYTHONPATH:+:$PYTHONPATH}}\"; {}",
                command.replace("PYTHONPATH=", "PYTHONPATH=\"$METAHARNESS_PYTEST_PATH\":")
            );
        }
        Runner::Cargo => variables = variables.with("CARGO_TERM_COLOR", "never").with("RUST_BACKTRACE", "0"),
        // Outside CI these wait for changes, and write the snapshots that are missing.
        Runner::Vitest | Runner::Jest => variables = variables.with("CI", "true").with("NO_COLOR", "1"),
        Runner::Go | Runner::Junit => {}
    }
    let mut output = Vec::new();
    let finished = workspace.run_with(
        Role::Check,
        program_of(&command).variables(variables),
        &mut |line: &[u8]| {
            if matches!(runner, Runner::Cargo | Runner::Go) && output.len() < LARGEST_REPORT {
                output.extend([line, b"\n"].concat());
            }
            DeadlineChange::Same
        },
    )?;
    // Ids must be the same in every checkout.
    let top = workspace.path().display().to_string();
    let relative = |text: &str| text.replace(&format!("{top}/"), "").replace(&top, ".");
    let read = |file: &Path| anyhow::Ok(relative(&read_text(file, LARGEST_REPORT as u64)?));
    let report = match runner {
        Runner::Cargo => Ok(read_cargo(&String::from_utf8_lossy(&output))),
        Runner::Go => Ok(read_go(&relative(&String::from_utf8_lossy(&output)))),
        Runner::Junit => read_junit_files(workspace, &file, read),
        _ if !file.exists() => Ok(TestReport::default()),
        Runner::Pytest => read(&file).map(|text| read_pytest(&text)),
        Runner::Vitest | Runner::Jest => read(&file).and_then(|text| Ok(read_jest(&text)?)),
    };
    let is_report_unreadable = report.is_err();
    let report = report.unwrap_or_else(|error| TestReport {
        log: format!("The report of the tests cannot be read: {error:#}\n"),
        ..TestReport::default()
    });
    Ok(TestRun { finished, report, is_report_unreadable, runner: Some(runner) })
}

/// Reads the file or folder `asked_for`, or else the reports that the command has just written in the checkout.
fn read_junit_files(
    workspace: &Workspace,
    asked_for: &Path,
    read: impl Fn(&Path) -> Result<String>,
) -> Result<TestReport> {
    let mut files: Vec<_> = match asked_for.exists() {
        true => {
            walkdir::WalkDir::new(asked_for).into_iter().flatten().map(|entry| entry.into_path()).collect()
        }
        false => {
            workspace.touched_files()?.into_iter().map(|(path, _)| workspace.path().join(path)).collect()
        }
    };
    files.retain(|file| file.is_file() && (file == asked_for || file.extension() == Some("xml".as_ref())));
    files.sort();
    let mut report = TestReport::default();
    for file in files {
        let text = read(&file)?;
        if file == asked_for || text.contains("<testsuite") {
            read_junit(&text, &mut report)?;
        }
    }
    Ok(report)
}
