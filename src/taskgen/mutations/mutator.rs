//! Runs the tests on each mutation, and makes a task of those that they notice.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::symptom::prompt;
use super::targets::{Fault, Targets, group_of};
use crate::config::Pattern;
use crate::env::SetupError;
use crate::input::{invalid, sha256};
use crate::process::{check_interrupt, in_parallel, locked};
use crate::results::{TestReport, TestStatus};
use crate::taskgen::collector::{Collector, Examined};
use crate::taskgen::head::Head;
use crate::taskgen::prover::{Check, Prover};
use crate::taskgen::reason::{NoTask, Reason, drop_if, finished_in_time};
use crate::taskgen::test_lists::{TestLists, flaky_among};
use crate::testrun::{Runner, TESTS, TestFiles, TestRun};
use crate::workspace::TreeId;

/// How many mutations are chosen before their results count. It does not depend on a small `-j`, and so nor do the tasks.
const BATCH: usize = 16;
/// How often the unbroken code is tested again, to find flaky tests.
const MORE_RUNS: usize = 2;
/// So many runs show how long one takes.
const FEWEST_TIMES: usize = 6;

pub struct Mutator<'a> {
    prover: &'a Prover<'a>,
    head: &'a Head,
    commit: &'a str,
    runner: Runner,
    flaky: Mutex<BTreeSet<String>>,
    check_files: BTreeSet<String>,
    /// The seconds of each run of all tests on a mutation.
    times: Mutex<Vec<f64>>,
}

impl<'a> Mutator<'a> {
    /// `head` was proved on `commit`.
    pub fn new(prover: &'a Prover<'a>, head: &'a Head, commit: &'a str) -> Result<Self> {
        let check = &head.check;
        let runner = check.plan.runner.ok_or_else(|| {
            invalid!(
                "`{}` reports on no single test, so a mutation that fails a test cannot be told from one that does not \
                 build; have it write JUnit XML to $METAHARNESS_RESULTS",
                check.command
            )
        })?;
        let check_files = prover.check_files(check, &[])?;
        let mutator = Self {
            prover,
            head,
            commit,
            runner,
            flaky: Mutex::default(),
            check_files,
            times: Mutex::default(),
        };
        mutator.find_flaky()?;
        Ok(mutator)
    }

    /// Tests the unbroken code again.
    fn find_flaky(&self) -> Result<()> {
        let Head { check, run: first, .. } = self.head;
        for _ in 0..MORE_RUNS {
            let run = self
                .prover
                .run(check, &check.command, check.trees[0], self.prover.recipe.timeout)
                .map_err(stop)?;
            locked(&self.flaky).extend(flaky_among(&[&first.report, &run.report]));
        }
        Ok(())
    }

    /// Whether this test has always passed on the unbroken code.
    fn is_steady(&self, id: &str) -> bool {
        self.head.run.report.has_passed(id) && !locked(&self.flaky).contains(id)
    }

    /// Tries mutations in the files that `is_wanted` picks, until the collector has enough or none is left.
    pub fn mutate(
        &self,
        is_wanted: impl Fn(&Path) -> bool,
        seed: u64,
        jobs: usize,
        collector: &Collector,
    ) -> Result<()> {
        // A fault in a file that is restored would be mended with no work done.
        let restored = TestFiles { listed: Pattern::list(&self.check_files), runner: Some(self.runner) };
        let may_break = |path: &Path| is_wanted(path) && !restored.covers(path);
        let mut targets = Targets::find(self.prover, self.head, may_break, seed)?;
        if targets.function_count() == 0 {
            return Err(anyhow!(
                "no function to break was found in Python, Rust, Go, JavaScript or TypeScript, outside the tests, \
                 the examples and the write scope"
            ));
        }
        let mut tried = 0;
        while collector.wanted() > 0 {
            let batch: Vec<_> = (tried..).zip(targets.next(BATCH.max(2 * jobs))).collect();
            if batch.is_empty() {
                break;
            }
            tried += batch.len();
            let is_wanted = |_: &_| anyhow::Ok(check_interrupt().map(|()| collector.wanted() > 0)?);
            let results = in_parallel(&batch, jobs, is_wanted, |(place, (_, faults)), is_wanted| {
                if !is_wanted {
                    return Ok(None);
                }
                let examined = self.describe(faults)?;
                collector.examine(*place, examined.clone(), |flaky| {
                    let task = self.prove(&examined, faults);
                    flaky.clone_from(&locked(&self.flaky));
                    task
                })
            });
            for ((_, (target, faults)), dropped) in batch.iter().zip(results) {
                targets.learn(*target, faults, dropped?);
            }
        }
        Ok(())
    }

    fn describe(&self, faults: &[Fault]) -> Result<Examined> {
        let keys: String = faults.iter().map(|fault| fault.key.as_str()).collect();
        Ok(Examined {
            id: format!("mut-{}", &sha256(keys.as_bytes())?[..10]),
            commit: self.commit.to_owned(),
            subject: format!("{} in {}", kind_of(faults), group_of(faults.iter())),
            dropped: None,
            detail: None,
        })
    }

    fn prove(&self, examined: &Examined, faults: &[Fault]) -> Result<Value, NoTask> {
        let check = &self.head.check;
        // A fault that no test notices by itself could be left in, so each must be noticed alone.
        for alone in faults.chunks(1).filter(|_| faults.len() > 1) {
            self.noticed(self.broken(alone)?)?;
        }
        let broken = self.broken(faults)?;
        let first = self.noticed(broken)?.report;
        let mut lists = TestLists::of(&[&self.head.run.report], &[&first]);
        let mut failed = self.failed_in(&first);
        if let ([_], Some(id)) = (faults, failed.first()) {
            // Only the neighbours of one failed test run again, which is enough to show that the failure is no accident.
            let around = self.runner.tests_around(id).filter(|_| {
                Runner::of_command(&check.command).is_some() && check.plan.command.contains(TESTS)
            });
            let command = around.map_or(check.command.clone(), |around| check.plan.command_for([around]));
            let second = self.run(&command, broken)?.report;
            // Either the fault or the test is erratic, and only a flaky test matters to other tasks.
            if failed.iter().any(|id| second.has_passed(id)) {
                self.find_flaky()?;
            }
            drop_if(self.failed_in(&second).iter().all(|id| !failed.contains(id)), Reason::Flaky)?;
            lists.fail_to_pass.retain(|id| !second.has_passed(id));
            failed.retain(|id| !second.has_passed(id));
        }
        failed.retain(|id| self.is_steady(id));
        drop_if(failed.is_empty(), Reason::Flaky)?;
        lists.fail_to_pass.retain(|id| self.is_steady(id));
        lists.pass_to_pass.retain(|id| self.is_steady(id));
        self.prove_own_setup(broken, &lists)?;
        let patch = self.prover.objects().patch(check.trees[0], broken)?;
        let mut task = self.prover.task(
            &examined.id,
            check,
            json!({
                "description": examined.subject,
                "group": group_of(faults.iter()),
                "tags": {"source": "mutation", "mutation": kind_of(faults)},
                "prompt": prompt(faults, self.runner, &first, &failed),
                "commit": self.commit,
                "start_patch": String::from_utf8_lossy(&patch),
                "check_files": Some(&self.check_files).filter(|files| !files.is_empty()),
            }),
        );
        lists.write_to(&mut task, self.runner, &first);
        Ok(task)
    }

    /// A trial is set up on the broken code. If that builds the fault in, the true solution must pass even so.
    fn prove_own_setup(&self, broken: TreeId, lists: &TestLists) -> Result<(), NoTask> {
        let shared = &self.head.check;
        if !self.prover.builds_otherwise(shared, broken).map_err(stop)? {
            return Ok(());
        }
        let unbroken = shared.trees[0];
        let own =
            Check { plan: shared.plan.clone(), command: shared.command.clone(), trees: [broken, unbroken] };
        let solved = match self.prover.run(&own, &own.command, unbroken, self.timeout()) {
            Err(SetupError::Command(_)) => return drop_if(true, Reason::BreaksBuild),
            run => finished_in_time(run?)?.report,
        };
        match lists.fail_to_pass.iter().chain(&lists.pass_to_pass).find(|id| !solved.has_passed(id)) {
            None => Ok(()),
            Some(id) => Err(NoTask::Dropped(
                Reason::FailsOnCommit,
                Some(format!("{id} uses what the set-up has built; move that build into --test-command")),
            )),
        }
    }

    fn broken(&self, faults: &[Fault]) -> Result<TreeId> {
        faults.iter().try_fold(self.head.check.trees[0], |tree, fault| {
            self.prover.objects().with_text(
                tree,
                Path::new(&fault.path),
                &fault.mutation.apply(&fault.source),
            )
        })
    }

    /// The tests that failed, and that always pass on the unbroken code.
    fn failed_in<'r>(&self, report: &'r TestReport) -> Vec<&'r str> {
        report.with_status(TestStatus::Failed).filter(|id| self.is_steady(id)).collect()
    }

    /// A run of all tests on `broken`, if some test fails there.
    fn noticed(&self, broken: TreeId) -> Result<TestRun, NoTask> {
        let run = self.run(&self.head.check.command, broken)?;
        if run.has_any_passed() {
            locked(&self.times).push(run.finished.seconds);
        }
        if self.failed_in(&run.report).is_empty() {
            let mut steady =
                self.head.run.report.with_status(TestStatus::Passed).filter(|id| self.is_steady(id));
            let have_all_run = steady.all(|id| run.report.status(id).is_some());
            return Err(NoTask::Dropped(
                if have_all_run { Reason::Unnoticed } else { Reason::BreaksBuild },
                None,
            ));
        }
        Ok(run)
    }

    fn run(&self, command: &str, tree: TreeId) -> Result<TestRun, NoTask> {
        finished_in_time(self.prover.run(&self.head.check, command, tree, self.timeout()).map_err(stop)?)
    }

    /// A mutation may loop for ever, so it gets only a few times as long as others have needed.
    fn timeout(&self) -> Duration {
        let mut times = locked(&self.times);
        times.sort_by(f64::total_cmp);
        // The first run in a checkout builds everything, as the very first did.
        let usual =
            if times.len() < FEWEST_TIMES { self.head.run.finished.seconds } else { times[times.len() / 2] };
        Duration::from_secs_f64(4.0 * usual + 5.0).min(self.prover.recipe.timeout)
    }
}

fn kind_of(faults: &[Fault]) -> &'static str {
    match faults {
        [fault] => fault.mutation.kind.name(),
        _ => "several",
    }
}

/// The set-up has worked on this very commit, so a failure now is no reason to drop a mutation.
fn stop(error: SetupError) -> anyhow::Error {
    match error {
        SetupError::Command(finished) => {
            anyhow!("the set-up {}\nMend that, and add --resume.", finished.explain())
        }
        SetupError::Other(error) => error,
    }
}
