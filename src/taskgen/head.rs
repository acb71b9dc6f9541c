//! Finds a way to set up and test the newest commit, and proves it, before any time is spent on others.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::prover::{Check, Prover};
use crate::env::SetupError;
use crate::input::{invalid, some_of};
use crate::process::Ending;
use crate::results::TestStatus;
use crate::testrun::{Ecosystem, Listing, Runner, TESTS, TestPlan, TestRun};
use crate::workspace::TreeId;

/// If all tests take less than this, they all run, even where the user's `{tests}` would allow fewer.
const QUICK_SUITE: Duration = Duration::from_secs(60);

/// The way that works on the newest commit.
pub struct Head {
    pub(super) check: Check,
    pub(super) run: TestRun,
    ecosystem: Ecosystem,
    /// Whether a commit's check runs only the tests that it changes.
    pub(super) is_narrow: bool,
    pub warnings: Vec<String>,
}

impl Head {
    /// Tries each way in turn on `tree`, and tells `say` of it. With `needs_all_tests`, a slow suite is not narrowed.
    pub fn prove(prover: &Prover, tree: TreeId, needs_all_tests: bool, say: &dyn Fn(&str)) -> Result<Self> {
        if prover.history.lacks_files(tree) {
            return Err(invalid!(
                "this partial clone lacks files of the newest commit; clone without --filter"
            ));
        }
        let tree = prover.objects().with_submodules(tree)?;
        let files = prover.listing(tree)?;
        let ecosystem = Ecosystem::of(&files);
        let mut first_failure = None;
        for plan in plans(prover, &ecosystem, &files) {
            let setup = plan.setup.as_ref().map(|setup| format!("\n  set-up: {setup}")).unwrap_or_default();
            say(&format!(
                "Trying the tests on the newest commit.{setup}\n  tests:  {}",
                plan.whole_command()
            ));
            match Self::attempt(prover, &ecosystem, plan, &files, tree, needs_all_tests)? {
                Ok(mut head) => {
                    if let Some((problem, _)) = first_failure {
                        head.warnings.push(format!("the first way was given up, since {problem}"));
                    }
                    head.warn_of_results();
                    return Ok(head);
                }
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        let Some((problem, log)) = first_failure else {
            return Err(invalid!(
                "no way to run this repository's tests was found; give it with --test-command"
            ));
        };
        bail!(
            "no task can be made, since on the newest commit {problem}\n{log}\
             Make that work in a clean checkout, or give other commands with --setup-command and --test-command."
        )
    }

    /// The inner error is what went wrong, and the full log.
    fn attempt(
        prover: &Prover,
        ecosystem: &Ecosystem,
        plan: TestPlan,
        files: &Listing,
        tree: TreeId,
        needs_all_tests: bool,
    ) -> Result<Result<Self, (String, String)>> {
        let recipe = prover.recipe;
        let may_narrow = plan.command.contains(TESTS) && !needs_all_tests;
        let guesses = [ecosystem.runner_behind_script(), Some(Runner::Junit)];
        let runners = plan.runner.map_or(guesses.into_iter().flatten().collect(), |runner| vec![runner]);
        let is_test = |path: &&str| {
            recipe.layout.test_root_of(Path::new(path)).is_some()
                && recipe.layout.is_runnable(Path::new(path))
        };
        let mut last = None;
        for runner in runners {
            let words = plan.runner.and_then(Runner::all_tests);
            let command = match words {
                Some(_) => plan.whole_command(),
                None => plan.command_for(files.paths.iter().map(String::as_str).filter(is_test)),
            };
            let is_asked_to_narrow = may_narrow && recipe.test_command.is_some();
            let timeout = if is_asked_to_narrow { QUICK_SUITE.min(recipe.timeout) } else { recipe.timeout };
            let check =
                Check { plan: TestPlan { runner: Some(runner), ..plan.clone() }, command, trees: [tree; 2] };
            let run = match prover.run(&check, &check.command, tree, timeout) {
                Ok(run) => run,
                Err(SetupError::Other(error)) => return Err(error),
                Err(SetupError::Command(finished)) => {
                    let setup = plan.setup.unwrap_or_default();
                    return Ok(Err((
                        format!("the set-up `{setup}` {}", finished.ending_text()),
                        finished.log(),
                    )));
                }
            };
            let has_timed_out = run.finished.ending == Ending::TimedOut;
            let is_narrow = may_narrow && (has_timed_out || words.is_none());
            let is_known = !run.report.tests.is_empty() || has_timed_out || run.lacks_program();
            last = Some(Self { check, run, ecosystem: ecosystem.clone(), is_narrow, warnings: Vec::new() });
            if is_known {
                break;
            }
        }
        let mut head = last.expect("there is always a runner to try");
        if plan.runner.is_none() && head.run.report.tests.is_empty() {
            head.check.plan.runner = None;
        }
        let has_timed_out = head.run.finished.ending == Ending::TimedOut;
        let works = match head.check.plan.runner {
            _ if has_timed_out => head.is_narrow,
            Some(_) => head.run.has_any_passed(),
            // Other tests may fail, if each commit runs only its own.
            None => head.run.finished.succeeded() || (head.is_narrow && !head.run.lacks_program()),
        };
        if works {
            return Ok(Ok(head));
        }
        let more = match head.check.plan.runner {
            _ if has_timed_out => " (see --timeout)",
            Some(_) => ", and no test passed",
            None => "",
        };
        Ok(Err((
            format!("`{}` {}{more}", head.check.command, head.run.finished.ending_text()),
            head.run.log(),
        )))
    }

    fn warn_of_results(&mut self) {
        let failed: Vec<&str> = self.run.report.with_status(TestStatus::Failed).collect();
        if self.check.plan.runner.is_none() {
            self.warnings.push(
                "the command reports on no single test, so its exit status decides; if it can, have it write JUnit XML \
                 to $METAHARNESS_RESULTS"
                    .into(),
            );
        } else if self.run.finished.ending == Ending::TimedOut {
            let warning = "the whole suite takes too long, so each task is checked only by the tests that its commit changes";
            self.warnings.push(warning.into());
        } else if !failed.is_empty() {
            self.warnings.push(format!("these tests fail on the newest commit: {}", some_of(failed, 5)));
        } else if !self.run.finished.succeeded() {
            self.warnings.push(format!(
                "the command {}, although no test failed; some tests may not load, and no task will use those",
                self.run.finished.ending_text()
            ));
        }
    }

    /// What the tests did, as a sentence.
    pub fn summary(&self) -> String {
        let count = |status| self.run.report.with_status(status).count();
        let counts = match self.run.report.tests.is_empty() {
            true => format!("The command {}", self.run.finished.ending_text()),
            false => format!(
                "{} passed, {} failed and {} skipped",
                count(TestStatus::Passed),
                count(TestStatus::Failed),
                count(TestStatus::Skipped)
            ),
        };
        format!("{counts}, in {:.1} s.", self.run.finished.seconds)
    }

    pub(super) fn ecosystem(&self) -> &Ecosystem {
        &self.ecosystem
    }

    /// The same way, for the dependency files and the runner of another commit.
    pub(super) fn plan_for(&self, prover: &Prover, tree: TreeId) -> Result<TestPlan> {
        let own = &self.check.plan;
        let plans = plans(prover, &self.ecosystem, &prover.listing(tree)?);
        let mut plan =
            plans.iter().find(|plan| plan.name == own.name).or(plans.first()).unwrap_or(own).clone();
        if plan.command == own.command {
            plan.runner = plan.runner.or(own.runner);
        }
        Ok(plan)
    }
}

/// The ways that were detected, with the user's own commands in place of theirs.
pub(super) fn plans(prover: &Prover, ecosystem: &Ecosystem, files: &Listing) -> Vec<TestPlan> {
    let recipe = prover.recipe;
    let mut detected = ecosystem.plans(files);
    if detected.is_empty() && recipe.test_command.is_some() {
        detected.push(TestPlan { name: "bare", setup: None, command: String::new(), runner: None });
    }
    let mut plans: Vec<TestPlan> = Vec::new();
    for mut plan in detected {
        plan.setup = recipe.setup_command.clone().or(plan.setup);
        if let Some(command) = &recipe.test_command {
            plan.command.clone_from(command);
            plan.runner = Ecosystem::runner_named(command, files);
        }
        if !plans.iter().any(|other| other.setup == plan.setup && other.command == plan.command) {
            plans.push(plan);
        }
    }
    plans
}
