//! Runs an `agent` task's check on some work, and says whether it passed.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};

use super::trees::Trees;
use crate::env::{Notice, Program, RunContext, Use, Variables};
use crate::input::{first_few, plural};
use crate::process::{Ending, clip};
use crate::results::TestStatus;
use crate::task::kind::Checked;
use crate::task::{TaskInfo, TaskRun};
use crate::testrun::{TestRun, run_tests};
use crate::workspace::{Purpose, TreeId};

/// How many of the tests that did not pass are named.
const MOST_NAMED: usize = 20;

/// The command that decides whether the work is done.
pub(super) struct Check {
    pub command: String,
    /// The tests that must run and pass. With none, the exit status decides.
    pub required: Vec<String>,
    /// Whether some work has failed one of them, and whether the true solution has been tried since.
    has_failed: AtomicBool,
    has_tried_solution: AtomicBool,
}

impl Check {
    pub fn new(command: String, required: Vec<String>) -> Self {
        Self { command, required, has_failed: false.into(), has_tried_solution: false.into() }
    }

    /// Restores the tests in `work`, and runs them.
    pub fn run(
        &self,
        trees: &Trees,
        context: &RunContext,
        task: &TaskInfo,
        work: TreeId,
        variables: &Variables,
    ) -> Result<Checked> {
        let tree = trees.with_tests(context, work)?;
        let readable = files_for_check(context, task)?;
        let workspace = trees.workspace(context, Purpose::Check)?;
        let what = format!("the check of `{}`", task.id);
        let run = run_tests(&workspace, tree, (&self.command, trees.test_files.runner), &what, |command| {
            Program::shell(command, task.timeout).variables(variables.clone()).reading(readable.clone())
        })?;
        Ok(self.judge(&run))
    }

    /// The same for a solver's work. If no test could run, the true solution shows whether the work is to blame.
    pub fn score(
        &self,
        trees: &Trees,
        context: &RunContext,
        task: &TaskInfo,
        work: TreeId,
        variables: &Variables,
    ) -> Result<Checked> {
        let checked = self.run(trees, context, task, work, variables)?;
        self.has_failed.fetch_or(checked.is_by_test && !checked.passed, Ordering::Relaxed);
        if !checked.has_run
            && let Some(solved) = trees.solution(context)?
            && let control = self.run(trees, context, task, solved, variables)?
            && !control.has_run
        {
            bail!(
                "the tests of `{}` cannot run even on its true solution: {}\n{}\nNothing was scored for it. Install \
                 what they need, see that `metaharness check --quick` passes, and continue with --resume.",
                task.id,
                control.ending,
                clip(control.output.trim_end(), 2000)
            );
        }
        Ok(checked)
    }

    /// Tests go bad as time passes, so the true solution is tried once after some work has failed.
    pub fn warn_if_solution_fails(&self, trees: &Trees, run: &TaskRun) -> Result<()> {
        let context = run.context;
        if self.has_failed.load(Ordering::Relaxed)
            && !self.has_tried_solution.swap(true, Ordering::Relaxed)
            && let Some(solved) = trees.solution(context)?
            && let control = self.run(trees, context, run.task, solved, &run.variables())?
            && !control.passed
        {
            // It names the test and not the task, so that a test which many tasks require is reported once.
            context.notify(Notice::Warning(format!(
                "a required test does not pass even on its task's true solution, so no work may score there ({}); \
                 `metaharness check` lists those tasks",
                control.output.lines().next().unwrap_or_default()
            )));
        }
        Ok(())
    }

    fn judge(&self, run: &TestRun) -> Checked {
        let ending = format!("the check {}", run.finished.ending_text());
        if self.required.is_empty() {
            return Checked {
                passed: run.finished.succeeded(),
                has_run: !run.lacks_program(),
                lacks_program: run.lacks_program(),
                is_report_unreadable: run.is_report_unreadable,
                is_by_test: false,
                ending,
                output: run.log(),
            };
        }
        let unmet: Vec<String> = (self.required.iter())
            .filter_map(|id| match run.report.status(id) {
                Some(TestStatus::Passed) => None,
                Some(TestStatus::Failed) => Some(format!("failed: {id}")),
                Some(TestStatus::Skipped) => Some(format!("skipped: {id}")),
                None => Some(format!("did not run: {id}")),
            })
            .collect();
        let count = self.required.len();
        Checked {
            passed: unmet.is_empty(),
            has_run: run.finished.ending == Ending::TimedOut || unmet.len() < count,
            lacks_program: run.lacks_program(),
            is_report_unreadable: run.is_report_unreadable,
            is_by_test: true,
            ending: format!(
                "{ending}, and {} of {} passed",
                count - unmet.len(),
                plural(count, "required test")
            ),
            output: first_few(unmet, MOST_NAMED).iter().map(|line| format!("{line}\n")).collect::<String>()
                + &run.log(),
        }
    }
}

/// The project's files that a check may read.
pub(super) fn files_for_check(context: &RunContext, task: &TaskInfo) -> Result<Vec<PathBuf>> {
    let declared = without_answers(context, task.files_for(&[Use::Declared]).cloned())?;
    Ok(task.files_for(&[Use::Scorer]).cloned().chain(declared).collect())
}

/// Those of `files` that hold no answers.
pub(super) fn without_answers(
    context: &RunContext,
    files: impl Iterator<Item = PathBuf>,
) -> Result<Vec<PathBuf>> {
    let private = &context.repositories()?.paths.private;
    Ok(files.filter(|file| !private.iter().any(|own| file.starts_with(own))).collect())
}
