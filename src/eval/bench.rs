//! Runs batches of trials in parallel, and never one twice: the trial files are the cache.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use indexmap::IndexMap;

use super::pacer::Pacer;
use super::sheet::{Measured, Sheet};
use super::solving::Unscored;
use super::tasks::Work;
use super::{Executor, Note, Objective, OutOfMoney, Purchase, Site, Wallet, WorkersLost};
use crate::config::{Split, Suite};
use crate::process::{in_parallel, locked};
use crate::store::{CandidateId, Journal, RunDir, Stage, Trial, read_journal, write_bytes};
use crate::strategy::{Arm, TrialKey};
use crate::workspace::TreeId;

/// A run's trials. An arm is a distinct tree, numbered as the first candidate that had it.
pub struct Bench<'a> {
    site: &'a Site<'a>,
    executor: &'a dyn Executor,
    run: &'a RunDir,
    wallet: &'a Wallet,
    pacer: Pacer,
    objective: Objective,
    arms: HashMap<TreeId, Arm>,
    trees: HashMap<Arm, TreeId>,
    sheets: HashMap<(Stage, Arm), Sheet>,
    /// The round that new trials are booked to.
    pub round: u32,
    /// How many rounds were finished when this process took over. Their trials count without being asked for.
    finished_rounds: u32,
}

impl<'a> Bench<'a> {
    pub fn new(
        site: &'a Site<'a>,
        executor: &'a dyn Executor,
        run: &'a RunDir,
        wallet: &'a Wallet,
        objective: Objective,
        finished_rounds: u32,
    ) -> Self {
        let (pacer, arms, trees, sheets) = Default::default();
        Self {
            site,
            executor,
            run,
            wallet,
            pacer,
            objective,
            arms,
            trees,
            sheets,
            round: finished_rounds,
            finished_rounds,
        }
    }

    /// The stage whose trials decide keeps.
    pub fn deciding(&self) -> Stage {
        if self.site.project.selection.is_some() { Stage::Selection } else { Stage::Search }
    }

    /// How many jobs run at once.
    pub fn width(&self) -> usize {
        self.executor.width()
    }

    /// The tasks of a stage.
    pub fn suite(&self, stage: Stage) -> (Split, &'a Suite) {
        let project = self.site.project;
        match (stage, &project.selection, &project.test) {
            (Stage::Test, _, Some(test)) => (Split::Test, test),
            (Stage::Selection | Stage::Verdict, Some(selection), _) => (Split::Selection, selection),
            _ => (Split::Search, &project.search),
        }
    }

    /// The arm of a candidate's tree. For a new tree, loads the trials that its folder already holds.
    pub fn enrol(&mut self, id: CandidateId, tree: TreeId) -> Result<Arm> {
        if let Some(&arm) = self.arms.get(&tree) {
            return Ok(arm);
        }
        self.arms.insert(tree, id.0);
        self.trees.insert(id.0, tree);
        for stage in Stage::ALL {
            let (suite, mut sheet, mut positions) = (self.suite(stage).1, Sheet::default(), None);
            read_journal(&self.run.candidate(id).trials_file(stage), |trial: Trial| {
                let positions: &HashMap<(&str, Option<&str>), usize> = positions.get_or_insert_with(|| {
                    suite
                        .cases
                        .iter()
                        .enumerate()
                        .map(|(at, case)| ((case.task.hash.as_str(), case.id.as_deref()), at))
                        .collect()
                });
                let Some(&case) = positions.get(&(trial.task_hash.as_str(), trial.case.as_deref())) else {
                    return;
                };
                let (repeat, counted) = (trial.repeat, trial.round < self.finished_rounds);
                let measured = Measured { counted, ..self.remember(suite, case, trial) };
                // Whoever resumes after a broken baseline or verdict has mended something.
                let may_be_mended =
                    self.finished_rounds == 0 || matches!(stage, Stage::Test | Stage::Verdict);
                if measured.value.is_ok() || !may_be_mended {
                    sheet.0.entry((case, repeat)).or_insert(measured);
                }
            })?;
            self.sheets.insert((stage, id.0), sheet);
        }
        Ok(id.0)
    }

    /// The arm of a tree that is enrolled.
    pub fn arm_of(&self, tree: Option<TreeId>) -> Option<Arm> {
        self.arms.get(&tree?).copied()
    }

    /// The trials of an enrolled arm.
    pub fn sheet(&self, stage: Stage, arm: Arm) -> &Sheet {
        &self.sheets[&(stage, arm)]
    }

    fn remember(&self, suite: &Suite, case: usize, trial: Trial) -> Measured {
        let value = self.objective.value(&suite.cases[case], &trial).map_err(String::into_boxed_str);
        let Trial { status, score, seconds, metrics, changed_checkout, returncode, .. } = trial;
        let feedback = if trial.case.is_none() {
            crate::process::clip(&trial.feedback, 400).into()
        } else {
            Box::default()
        };
        Measured {
            value,
            status,
            score,
            seconds,
            metrics,
            changed_checkout,
            returncode,
            feedback,
            counted: false,
        }
    }

    /// Runs what is not cached, and counts all of `probes` in their arms' totals.
    pub fn measure(&mut self, stage: Stage, probes: &[TrialKey]) -> Result<()> {
        self.prefetch(stage, probes)?;
        for probe in probes {
            let trial = self
                .sheets
                .get_mut(&(stage, probe.arm))
                .and_then(|sheet| sheet.0.get_mut(&(probe.case, probe.repeat)));
            trial.into_iter().for_each(|trial| trial.counted = true);
        }
        Ok(())
    }

    /// Runs what is not cached, without counting it yet.
    pub fn prefetch(&mut self, stage: Stage, probes: &[TrialKey]) -> Result<()> {
        let jobs = self.plan(stage, probes);
        if jobs.is_empty() {
            return Ok(());
        }
        (self.site.notify)(Note::TrialsStarted(jobs.iter().map(|(_, work)| work.cases.len()).sum()));
        let mut journals = BTreeMap::new();
        for (arm, _) in &jobs {
            if !journals.contains_key(arm) {
                journals
                    .insert(*arm, Journal::open(&self.run.candidate(CandidateId(*arm)).trials_file(stage))?);
            }
        }
        let fresh = Mutex::new(Vec::new());
        let reserve = |(arm, work): &(Arm, Work)| {
            let (on, trials) = (purchase(work.suite, work.cases[0]), work.cases.len());
            // The gateway holds each call to the cap by itself.
            let is_metered =
                self.site.models.frozen.is_some() && work.suite.cases[work.cases[0]].task.agent().is_none();
            let turn = (!is_metered && !self.executor.is_width_chosen())
                .then(|| self.pacer.turn(self.wallet, (*arm, self.wallet.quote(&on, 1) > 0.0), trials));
            Ok((self.wallet.reserve(on, trials)?, turn))
        };
        let results = in_parallel(&jobs, self.width(), reserve, |(arm, work), (reserved, mut turn)| {
            let mut ticket = reserved.begin();
            let mut left = work.cases.len();
            let (is_agent, mut is_priced) = (work.suite.cases[work.cases[0]].task.agent().is_some(), true);
            let ran = self.executor.run(work, &mut |mut trials| {
                is_priced =
                    !is_agent || trials.iter().all(|(_, trial)| trial.metrics.contains_key("cost_usd"));
                left = left.saturating_sub(trials.len());
                (self.site.notify)(Note::TrialsDone(trials.len()));
                let usd = trials.iter().filter_map(|(_, trial)| trial.metrics.get("cost_usd")).sum();
                ticket.pay(trials.len(), usd, work.take_prepaid())?;
                turn.iter_mut().for_each(|turn| turn.done(trials.len(), usd));
                // A task that was run again only for the files it leaves keeps its first result.
                trials.retain(|(case, _)| !self.sheet(stage, *arm).0.contains_key(&(*case, work.repeat)));
                let mut fresh = locked(&fresh);
                journals[arm].append(trials.iter().map(|(_, trial)| trial))?;
                fresh.extend(trials.into_iter().map(|(case, trial)| {
                    (*arm, (case, work.repeat), self.remember(work.suite, case, trial))
                }));
                if left > 0 { ticket.may_go_on() } else { Ok(()) }
            });
            let ran = match ran.map_err(anyhow::Error::downcast::<Unscored>) {
                Ok(()) => Ok(()),
                Err(Ok(unscored)) => {
                    is_priced = unscored.is_priced;
                    ticket.pay(0, unscored.usd, 0.0).and(Err(unscored.error))
                }
                // When the gateway stops a trial at the cap, it has booked all that the trial cost.
                Err(Err(error)) if error.is::<OutOfMoney>() => Err(error),
                Err(Err(error)) => return Err(error),
            };
            let closed = if is_priced { ticket.close(0, 0.0) } else { ticket.close_unpriced() };
            closed.and(ran)
        });
        for (arm, key, measured) in fresh.into_inner().unwrap_or_else(PoisonError::into_inner) {
            self.sheets.entry((stage, arm)).or_default().0.insert(key, measured);
        }
        journals.values().try_for_each(Journal::sync)?;
        // When two candidates' jobs went down together, the newer has yet to show that it can run.
        let age =
            |error: &anyhow::Error| error.downcast_ref().map(|lost: &WorkersLost| Reverse(lost.candidate));
        results.into_iter().filter_map(Result::err).min_by_key(age).map_or(Ok(()), Err)
    }

    /// Groups the missing trials into jobs, in the order in which they were asked for.
    fn plan(&self, stage: Stage, probes: &[TrialKey]) -> Vec<(Arm, Work<'a>)> {
        let (split, suite) = self.suite(stage);
        let mut passes: IndexMap<(Arm, u32), Vec<usize>> = IndexMap::new();
        for probe in probes
            .iter()
            .filter(|probe| !self.sheet(stage, probe.arm).0.contains_key(&(probe.case, probe.repeat)))
        {
            passes.entry((probe.arm, probe.repeat)).or_default().push(probe.case);
        }
        let processes = self.width().div_ceil(passes.len().max(1));
        let mut jobs = Vec::new();
        for ((arm, repeat), mut cases) in passes {
            cases.sort_unstable();
            cases.dedup();
            let mut groups = Vec::new();
            if cases.iter().any(|&case| suite.cases[case].task.shares_checkout) {
                // After a kill, finished tasks run again only if later ones depend on the files they left.
                let needed = |&case: &usize| {
                    self.sheet(stage, arm).0.get(&(case, repeat)).is_none_or(|done| done.changed_checkout)
                };
                groups.push(
                    (0..suite.cases.len())
                        .filter(|&case| suite.cases[case].task.shares_checkout)
                        .filter(needed)
                        .collect(),
                );
            }
            cases.retain(|&case| !suite.cases[case].task.shares_checkout);
            for mut cases in cases.chunk_by(|&a, &b| suite.cases[a].task.id == suite.cases[b].task.id) {
                let together = suite.cases[cases[0]].task.is_streamed();
                if together && self.wallet.must_learn(&purchase(suite, cases[0])) {
                    groups.extend(cases.split_off(..1).map(<[usize]>::to_vec));
                }
                let size = if together { cases.len().div_ceil(processes).max(1) } else { 1 };
                groups.extend(cases.chunks(size).map(<[usize]>::to_vec));
            }
            let (site, tree, round, logs) = (
                self.site,
                self.trees[&arm],
                self.round,
                self.run.candidate(CandidateId(arm)).logs_dir(stage),
            );
            jobs.extend(groups.into_iter().map(|cases| {
                (
                    arm,
                    Work {
                        till: self.wallet,
                        candidate: CandidateId(arm),
                        site,
                        split,
                        suite,
                        tree,
                        repeat,
                        round,
                        cases,
                        logs: logs.clone(),
                        devices: Vec::new(),
                        prepaid: Mutex::default(),
                    },
                )
            }));
        }
        jobs
    }

    /// The expected cost of one trial of every case of a stage.
    pub fn price_of_pass(&self, stage: Stage) -> f64 {
        let quote = |cases: &[crate::config::Case]| {
            self.wallet.quote(&Purchase::Trials(cases[0].task.id.clone()), cases.len())
        };
        self.suite(stage).1.by_task().map(quote).sum()
    }

    /// Deletes the trials of the current round from disk, since the scorer was not the right one.
    pub fn void_round(&self) -> Result<()> {
        for &(stage, arm) in self.sheets.keys() {
            let (file, mut kept, mut void) =
                (self.run.candidate(CandidateId(arm)).trials_file(stage), Vec::new(), false);
            // A file that was itself tampered with is left as evidence.
            let read = read_journal(&file, |trial: Trial| match trial.round == self.round {
                true => void = true,
                false => kept.extend(serde_json::to_vec(&trial).into_iter().flatten().chain([b'\n'])),
            });
            if void && read.is_ok() {
                write_bytes(&file, &kept)?;
            }
        }
        Ok(())
    }
}

fn purchase(suite: &Suite, case: usize) -> Purchase {
    Purchase::Trials(suite.cases[case].task.id.clone())
}
