//! Walks through the history, and proves each change by what its tests do with and without it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use serde_json::{Value, json};

use super::change::Change;
use super::pull_request::{holds_others, is_pull_request, message_of};
use crate::config::Pattern;
use crate::input::has_ending;
use crate::process::{check_interrupt, in_parallel, locked};
use crate::results::TestStatus;
use crate::taskgen::collector::{Collector, Examined};
use crate::taskgen::head::Head;
use crate::taskgen::prover::{Check, Prover};
use crate::taskgen::reason::{NoTask, Reason, drop_if, failure_summary, finished_in_time};
use crate::taskgen::test_lists::TestLists;
use crate::testrun::{Runner, TESTS, TestFiles, TestRun};
use crate::workspace::{Logged, TreeId};

const INSTRUCTION: &str = "Make this change in the repository. Tests that you cannot see will check it.";
/// After so many changes in a row whose tests do not work, the older ones are unlikely to.
pub const MOST_BROKEN_IN_A_ROW: usize = 50;

/// What a pull request means for one of its commits.
#[derive(Clone)]
enum Membership {
    /// The pull request is the task.
    Absorbed,
    /// It was too much for one task, so its commits are tasks of this group.
    Group(String),
}

struct Miner<'a> {
    prover: &'a Prover<'a>,
    head: &'a Head,
    members: Mutex<HashMap<String, Membership>>,
    /// For each change that was begun, by its place in the log, whether its tests have turned out not to work.
    is_broken: Mutex<BTreeMap<usize, bool>>,
}

/// Examines the commits, which are in the order of the log, until the collector has enough. Returns false if it gave
/// up before that, because the tests no longer work.
pub fn mine_history(
    prover: &Prover,
    head: &Head,
    log: &[Logged],
    jobs: usize,
    collector: &Collector,
) -> Result<bool> {
    let miner = Miner { prover, head, members: Mutex::default(), is_broken: Mutex::default() };
    let commits: Vec<(usize, &Logged)> = log.iter().enumerate().collect();
    // This step is taken in order, so a pull request is seen before its commits.
    let screen = |(_, commit): &(usize, &Logged)| {
        check_interrupt()?;
        Ok((collector.wanted() > 0 && !miner.has_given_up()).then(|| miner.screen(commit)))
    };
    let results = in_parallel(&commits, jobs, screen, |&(place, commit), screened| {
        let Some(screened) = screened else { return Ok(None) };
        let subject = commit.message.trim().lines().next().unwrap_or_default().to_owned();
        let examined = Examined {
            id: id_of(commit),
            commit: commit.revision.id.clone(),
            subject,
            dropped: None,
            detail: None,
        };
        collector.examine(place, examined.clone(), |flaky| {
            let change = screened?;
            locked(&miner.is_broken).insert(place, false);
            let task = miner.prove(&examined, &change, flaky);
            let is_broken =
                matches!(task, Err(NoTask::Dropped(Reason::SetupFails | Reason::FailsOnCommit, _)));
            locked(&miner.is_broken).insert(place, is_broken);
            task
        })
    });
    results.into_iter().try_for_each(|result| result.map(drop))?;
    Ok(!miner.has_given_up())
}

fn id_of(commit: &Logged) -> String {
    format!("git-{}", &commit.revision.id[..10])
}

impl Miner<'_> {
    fn has_given_up(&self) -> bool {
        let changes: Vec<bool> = locked(&self.is_broken).values().copied().collect();
        changes.split(|is_broken| !is_broken).any(|row| row.len() >= MOST_BROKEN_IN_A_ROW)
    }

    fn screen(&self, commit: &Logged) -> Result<Change, NoTask> {
        let runner = self.head.check.plan.runner;
        let membership = locked(&self.members).get(&commit.revision.id).cloned();
        drop_if(matches!(membership, Some(Membership::Absorbed)), Reason::InPullRequest)?;
        if commit.parents.len() < 2 {
            return Change::of(self.prover, runner, commit, &commit.message);
        }
        drop_if(!is_pull_request(commit), Reason::Merge)?;
        let members = self.prover.history.merged_by(commit)?;
        drop_if(holds_others(&members), Reason::Merge)?;
        let change = Change::of(self.prover, runner, commit, &message_of(commit, &members));
        let membership = match &change {
            Err(NoTask::Dropped(Reason::TooLarge | Reason::ChangesHarness | Reason::NoParent, _)) => {
                Membership::Group(id_of(commit))
            }
            _ => Membership::Absorbed,
        };
        locked(&self.members)
            .extend(members.into_iter().map(|member| (member.revision.id, membership.clone())));
        change
    }

    fn prove(
        &self,
        examined: &Examined,
        change: &Change,
        flaky: &mut BTreeSet<String>,
    ) -> Result<Value, NoTask> {
        let objects = self.prover.objects();
        let [before, after] =
            [objects.with_submodules(change.before)?, objects.with_submodules(change.after)?];
        let check = self.check_for(change, [before, after])?;
        let changed: Vec<&Path> = change.paths.iter().map(PathBuf::as_path).collect();
        let check_files = self.prover.check_files(&check, &changed)?;
        let test_files = TestFiles { listed: Pattern::list(&check_files), runner: check.plan.runner };
        let unsolved = test_files.restore(objects, before, after)?;
        let group = match locked(&self.members).get(&examined.commit) {
            Some(Membership::Group(group)) => group.clone(),
            _ => examined.id.clone(),
        };
        let mut task = self.prover.task(
            &examined.id,
            &check,
            json!({
                "description": examined.subject,
                "group": group,
                "tags": {"source": "git"},
                "prompt": format!("{INSTRUCTION}\n\n{}", change.request),
                "commit": change.parent,
                "check_commit": examined.commit,
                "check_files": check_files,
            }),
        );
        let Some(runner) = check.plan.runner else {
            self.prove_by_exit_status(&check, after, unsolved)?;
            return Ok(task);
        };

        let with = self.run(&check, after)?;
        if !with.has_any_passed() {
            return Err(NoTask::Dropped(Reason::FailsOnCommit, Some(failure_summary(&with))));
        }
        let without = self.run(&check, unsolved)?;
        if TestLists::of(&[&with.report], &[&without.report]).fail_to_pass.is_empty() {
            return Err(self.why_nothing_is_fixed(change, &with));
        }
        let without_again = self.run(&check, unsolved)?;
        let with_again = self.run(&check, after)?;
        let lists =
            TestLists::of(&[&with.report, &with_again.report], &[&without.report, &without_again.report]);
        flaky.clone_from(&lists.flaky);
        if lists.fail_to_pass.is_empty() {
            // A test whose id holds the time only seemed to be new.
            let has_fixed_id =
                |id: &String| [&with, &with_again].iter().all(|run| run.report.status(id).is_some());
            drop_if(lists.flaky.iter().any(has_fixed_id), Reason::Flaky)?;
            return Err(self.why_nothing_is_fixed(change, &with));
        }
        lists.write_to(&mut task, runner, &without.report);
        Ok(task)
    }

    /// A test that fails on the commit, and not on the newest one, is likely to be the commit's own.
    fn why_nothing_is_fixed(&self, change: &Change, solved: &TestRun) -> NoTask {
        let is_new = |id: &&str| self.head.run.report.status(id) != Some(TestStatus::Failed);
        match solved.report.with_status(TestStatus::Failed).find(is_new) {
            Some(id) if change.paths.iter().any(|path| has_ending(path, &["po"])) => NoTask::Dropped(
                Reason::FailsOnCommit,
                Some(format!(
                    "{id} may need the changed translations; to use them, compile them in --test-command"
                )),
            ),
            Some(id) => {
                NoTask::Dropped(Reason::FailsOnCommit, Some(format!("{id} fails, and no test is fixed")))
            }
            None => NoTask::Dropped(Reason::PassesOnParent, None),
        }
    }

    fn check_for(&self, change: &Change, trees: [TreeId; 2]) -> Result<Check, NoTask> {
        let plan = self.head.plan_for(self.prover, trees[1])?;
        if !(self.head.is_narrow && plan.command.contains(TESTS)) {
            return Ok(Check { command: plan.whole_command(), plan, trees });
        }
        let runnable = change.tests.iter().filter(|path| self.prover.recipe.layout.is_runnable(path));
        let files: Vec<&str> = runnable.filter_map(|path| path.to_str()).collect();
        if files.is_empty() {
            let detail = format!("only helpers or data, which {TESTS} cannot name");
            return Err(NoTask::Dropped(Reason::NoTests, Some(detail)));
        }
        // A script of the user's takes files, whichever runner it calls.
        let command = match Runner::of_command(&plan.command) {
            Some(runner) => plan.command_for(runner.tests_in(&files).iter().map(String::as_str)),
            None => plan.command_for(files),
        };
        Ok(Check { command, plan, trees })
    }

    fn run(&self, check: &Check, tree: TreeId) -> Result<TestRun, NoTask> {
        finished_in_time(self.prover.run(check, &check.command, tree, self.prover.recipe.timeout)?)
    }

    /// The check must pass on `solved` and fail on `unsolved`, twice each.
    fn prove_by_exit_status(&self, check: &Check, solved: TreeId, unsolved: TreeId) -> Result<(), NoTask> {
        for (tree, must_pass, otherwise) in [
            (solved, true, Reason::FailsOnCommit),
            (unsolved, false, Reason::PassesOnParent),
            (solved, true, Reason::Flaky),
            (unsolved, false, Reason::Flaky),
        ] {
            let run = self.run(check, tree)?;
            if run.finished.succeeded() != must_pass {
                return Err(NoTask::Dropped(otherwise, must_pass.then(|| failure_summary(&run))));
            }
        }
        Ok(())
    }
}
