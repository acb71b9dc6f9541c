//! Runs the trials that a proposer asks for with `metaharness try`. They are paid for like any other, but they have
//! a runner, a folder and seeds of their own, so that they can reach no decision.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use indexmap::IndexSet;

use super::gates::{oversized, run_validation};
use super::limits::{spare_trials, spare_usd};
use super::state::Run;
use crate::budget::{Halt, SLACK};
use crate::env::{Notice, RunContext};
use crate::input::{plural, some_of, suggest};
use crate::process::{clip, locked};
use crate::proposer::{Request, SearchState, TriedCase, TryReply, TryRequest, TryResult, TryRunner};
use crate::stats::child_seed;
use crate::store::{
    CandidateDir, CandidateId, Journal, RunDir, Stage, Trial, TrialStatus, TryRecord, is_private_log,
    read_journal,
};
use crate::strategy::{FRESH_REPEATS_FROM, TrialKey, tidy};
use crate::task::{Case, Payment, Start, TaskSet};
use crate::trial::{BatchError, Measured, RunnerParts, TrialTable};
use crate::workspace::{Scope, TreeId, copy_over, remove_all};

/// The default of `try_trials`, and the same where every trial is an agent's session.
const USUAL_TRIALS: usize = 20;
const USUAL_SESSIONS: usize = 4;
/// Under a dollar cap, the rest is left for proposals and contests that cost more than those before them.
const SHARE_OF_SPARE_USD: f64 = 0.25;
/// How many cases a try runs unless it says.
const USUAL_CASES: usize = 6;
/// The repeats of tries lie between those of the search and of the verdict. A proposer that could try a deciding
/// trial's seed would fit its edit to that trial's luck.
const FIRST_REPEAT: u32 = FRESH_REPEATS_FROM / 2;
const NO_MONEY: &str = "the run has no money to spare for so many trials";
const LONGEST_LOG: usize = 256 << 10;

/// The trials and the dollars that each of a round's `requests` may use for tries.
pub(super) fn try_allowance(run: &Run, requests: &[Request]) -> Result<(usize, Option<f64>)> {
    let set = &run.plan.sets.search;
    let has_sessions = set.tasks().any(|task| task.properties.payment == Payment::Sessions);
    let most = if has_sessions { USUAL_SESSIONS } else { USUAL_TRIALS };
    // The tasks that share a checkout can only run together.
    let shared = set.cases.iter().filter(|case| case.task.shares_checkout).count();
    let allowed = run.config.try_trials.unwrap_or(most.min(2 * set.cases.len()).max(2 * shared));

    // What was tried before a resume is lost to the proposer, but it counts against the run's cap.
    let mut lost = 0;
    for request in requests {
        read_journal(&run.dir.candidate(request.id).tries_file(), |it: TryRecord| lost += it.trials)?;
    }
    let spare = spare_trials(run, requests.len()).map(|spare| spare.saturating_sub(lost) / requests.len());
    let usd = spare_usd(run, requests.len()).map(|usd| usd * SHARE_OF_SPARE_USD / requests.len() as f64);
    let price = run.runner.price_of_pass(Stage::Search) / set.cases.len() as f64;
    let affordable = usd.filter(|_| price > 0.0).map(|usd| (usd / price) as usize);
    Ok((spare.into_iter().chain(affordable).fold(allowed, usize::min), usd))
}

/// The tries of one round's proposals.
pub(super) struct Tries<'a> {
    pub parts: RunnerParts<'a>,
    pub dir: &'a RunDir,
    pub scope: &'a Scope,
    pub state: &'a SearchState<'a>,
    pub round: u32,
    /// What each proposal has used of its allowance. A try holds the lock, so that no more than `jobs` trials run.
    pub used: Mutex<HashMap<CandidateId, TryRecord>>,
}

impl TryRunner for Tries<'_> {
    fn run(&self, proposal: &Request, tree: TreeId, wanted: &TryRequest, is_over: &AtomicBool) -> TryReply {
        let mut used = locked(&self.used);
        self.try_cases(proposal, tree, wanted, used.entry(proposal.id).or_default(), is_over).unwrap_or_else(
            |error| {
                // The details are for the user, and may name what a proposer must not know.
                self.context().notify(Notice::Warning(format!("`try` failed for a proposer: {error:#}")));
                Err("the trials could not be run, through no fault of the edit; go on without them".into())
            },
        )
    }
}

impl Tries<'_> {
    fn context(&self) -> &RunContext<'_> {
        self.parts.context
    }

    fn try_cases(
        &self,
        proposal: &Request,
        tree: TreeId,
        wanted: &TryRequest,
        used: &mut TryRecord,
        is_over: &AtomicBool,
    ) -> Result<TryReply> {
        let folder = self.dir.candidate(proposal.id);
        let mut number = 1;
        read_journal(&folder.tries_file(), |_: TryRecord| number += 1)?;
        let left = proposal.try_trials.saturating_sub(used.trials);
        let cases = match self.choose(proposal, wanted, left, number) {
            Ok(cases) => cases,
            Err(why) => return Ok(Err(why)),
        };
        let scratch = RunDir::at(folder.proposal("try_running"));
        remove_all(scratch.path())?;
        let mut runner = self.parts.runner(&scratch, self.round);
        let price = runner.price_of(Stage::Search, |case| cases.contains(&case));
        if price > 0.0 && proposal.try_usd.is_some_and(|most| used.usd + price > most + SLACK) {
            return Ok(Err(NO_MONEY.into()));
        }
        if let Some(why) = self.objection(proposal, tree)? {
            return Ok(Err(format!("no case was run, since this edit would be rejected: {why}")));
        }

        runner.trial_cap = Some(left);
        let arm = runner.add(proposal.id, tree)?;
        let paid_before = self.parts.budget.spent_on_trials();
        let mut ended = Ok(());
        let mut has_crashed = false;
        // A typing error should not use up the proposal's trials, so a case that used to run goes first by itself.
        let first = self.first_case(proposal, &cases);
        let is_apart = |case: &usize| self.state.set.cases[*case].task.properties.start == Start::PerCase;
        let step = if cases.iter().all(is_apart) { runner.width() } else { cases.len() };
        for (at, part) in [first.as_slice()].into_iter().chain(cases.chunks(step.max(1))).enumerate() {
            if ended.is_err() || has_crashed || is_over.load(Ordering::Relaxed) {
                break;
            }
            let key = |&case: &usize| TrialKey { arm, case, repeat: FIRST_REPEAT + number };
            ended = runner.measure(Stage::Search, &part.iter().map(key).collect::<Vec<_>>());
            has_crashed = at == 0 && runner.table(Stage::Search, arm).broken().errors > 0;
        }
        // The books also have its preparations, and the cases that a suite has run unasked.
        let usd = tidy(self.parts.budget.spent_on_trials() - paid_before);
        let record = TryRecord { trials: runner.paid_trials().count(), usd };
        used.trials += record.trials;
        used.usd += record.usd;
        Journal::open(&folder.tries_file())?.append([&record])?;
        let (trials, logs) = keep_records(&scratch.candidate(proposal.id), &folder)?;
        remove_all(scratch.path())?;

        let note = match ended {
            Ok(()) => has_crashed.then(|| "the first one crashed, which it did not with the parent".into()),
            Err(BatchError::Halt(Halt::OutOfMoney)) => Some(NO_MONEY.into()),
            Err(BatchError::Halt(Halt::OutOfTrials)) => Some(format!(
                "these tasks only run together, and that takes more than the {} left",
                plural(left, "trial")
            )),
            Err(BatchError::Halt(Halt::Interrupted)) => Some("the run was interrupted".into()),
            Err(BatchError::Halt(Halt::Failed(error))) => return Err(error),
            Err(BatchError::Lost(lost)) => return Err(anyhow!(lost.message)),
        };
        if let Some(why) = note.clone().filter(|_| trials.is_empty()) {
            return Ok(Err(why));
        }
        let trials_left = left.saturating_sub(trials.len());
        let trials = self.beside_parent(proposal.parents[0], trials, runner.table(Stage::Search, arm));
        Ok(Ok(TryResult { number: number as usize, trials, trials_left, note, logs }))
    }

    /// The cases to run. Unless they are named, those that the parent failed and passed take turns.
    fn choose(
        &self,
        proposal: &Request,
        wanted: &TryRequest,
        left: usize,
        number: u32,
    ) -> Result<Vec<usize>, String> {
        let set = self.state.set;
        let most = proposal.try_trials;
        if left == 0 {
            let used = match most {
                1 => "the one trial of this proposal is used".to_owned(),
                _ => format!("all {most} trials of this proposal are used"),
            };
            return Err(format!("{used}; finish your edit without more"));
        }
        let label = format!("try {number}");
        let seed = child_seed(self.context().project.config.seed, &label, proposal.id.0 as u64);
        let [failed, passed] =
            [false, true].map(|passed| self.state.spread(proposal.parents[0], passed, seed));
        let turns = (0..set.cases.len()).flat_map(|at| [failed.get(at), passed.get(at)]).flatten().copied();
        let order: IndexSet<usize> = turns.chain(0..set.cases.len()).collect();
        let (named, tasks) = named_cases(set, &wanted.names)?;
        let usual =
            if wanted.names.is_empty() || !tasks.is_empty() { USUAL_CASES.min(left.div_ceil(2)) } else { 0 };
        let count = wanted.count.unwrap_or(usual).max(named.len());
        let is_wanted = |case: &usize| wanted.names.is_empty() || tasks.contains(&&*set.cases[*case].task.id);
        let cases: IndexSet<usize> = named.into_iter().chain(order.into_iter().filter(is_wanted)).collect();
        match count.min(cases.len()) {
            count if count > left => Err(format!(
                "that takes {count} trials, and {left} of this proposal's {most} {} left; ask for fewer",
                if left == 1 { "is" } else { "are" }
            )),
            count => Ok(cases.into_iter().take(count).collect()),
        }
    }

    /// The case to run before the others, if there are enough of them and it costs little to start twice.
    fn first_case(&self, proposal: &Request, cases: &[usize]) -> Option<usize> {
        let is_suited = |case: &usize| {
            let task = &self.state.set.cases[*case].task;
            let has_run =
                self.state.trials(proposal.parents[0], *case).any(|it| it.status != TrialStatus::Error);
            has_run && !task.shares_checkout && task.properties.start != Start::PerPass
        };
        cases.iter().copied().find(is_suited).filter(|_| cases.len() > 2)
    }

    /// Why a gate would reject the tree. The leakage gate is left out, since its answer would tell held-out ids.
    fn objection(&self, proposal: &Request, tree: TreeId) -> Result<Option<String>> {
        let context = self.context();
        let parent = self.state.history[proposal.parents[0].0].tree;
        let changes = context.objects().changes(parent, tree)?;
        let outside: Vec<_> =
            changes.iter().map(|it| &it.path).filter(|it| !self.scope.allows(it.as_path())).collect();
        if !outside.is_empty() {
            return Ok(Some(format!(
                "it changes {}, outside the paths that you may change",
                some_of(outside, 5)
            )));
        }
        if let Some(why) = oversized(context, parent, tree)? {
            return Ok(Some(why));
        }
        let validation = run_validation(context, tree)?;
        Ok((!validation.ok).then_some(validation.summary))
    }

    /// The trials in the order of their cases, each with the parent's result.
    fn beside_parent(&self, parent: CandidateId, trials: Vec<Trial>, table: &TrialTable) -> Vec<TriedCase> {
        let state = self.state;
        let names = state.goal_metrics(&self.context().project.config);
        let metrics = |value: &dyn Fn(&str) -> Option<f64>| {
            names.iter().filter_map(|&name| Some((name.into(), value(name)?))).collect()
        };
        let mut by_name: BTreeMap<String, Trial> =
            trials.into_iter().map(|trial| (trial.name(), trial)).collect();
        let tried = |(at, case): (usize, &Case)| {
            let trial = by_name.remove(&case.name())?;
            let measured = table.0.get(&(at, trial.repeat));
            let before = || state.trials(parent, at);
            Some(TriedCase {
                trial,
                metrics: metrics(&|name| measured?.figure(name)),
                parent_score: state.case_mean(parent, at, |it| it.score),
                parent_metrics: metrics(&|name| state.case_mean(parent, at, |it| it.figure(name))),
                parent_passed: before().next().map(|_| before().all(Measured::has_passed)),
            })
        };
        state.set.cases.iter().enumerate().filter_map(tried).collect()
    }
}

/// The single cases among `names`, and the tasks of several cases.
fn named_cases<'a>(set: &TaskSet, names: &'a [String]) -> Result<(IndexSet<usize>, Vec<&'a str>), String> {
    let known: Vec<String> = set.cases.iter().map(|case| case.name()).collect();
    let mut cases = IndexSet::new();
    let mut tasks = Vec::new();
    for name in names {
        match known.iter().position(|known| known == name) {
            Some(case) => _ = cases.insert(case),
            None if set.tasks().any(|task| task.id == *name) => tasks.push(name.as_str()),
            None => {
                let fix = suggest(name, known.iter().take(20).map(String::as_str));
                return Err(format!("`{name}` is no search case; {fix}"));
            }
        }
    }
    Ok((cases, tasks))
}

/// Moves the records of a try to its proposal's folder. Returns its trials, and the logs that a proposer may read.
fn keep_records(from: &CandidateDir, to: &CandidateDir) -> Result<(Vec<Trial>, BTreeMap<String, String>)> {
    let mut trials = Vec::new();
    read_journal(&from.trials_file(Stage::Search), |trial: Trial| trials.push(trial))?;
    Journal::open(&to.try_trials_file())?.append(&trials)?;
    let folder = from.logs_dir(Stage::Search);
    let mut logs = BTreeMap::new();
    for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_file() && !is_private_log(&name) {
            logs.insert(name, text_of(&entry.path())?);
        }
    }
    if folder.exists() {
        copy_over(&folder, &to.proposal("logs"))?;
    }
    Ok((trials, logs))
}

fn text_of(log: &Path) -> Result<String> {
    Ok(clip(&String::from_utf8_lossy(&std::fs::read(log)?), LONGEST_LOG).into_owned())
}
