//! Runs the trials that the search asks for, in parallel batches, unless the run already has them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;

use super::batches::group;
use super::dispatch::{Dispatcher, Request};
use super::executor::Workers;
use super::preparations::{PreparationKey, Preparations, Prepared};
use super::starts::Starts;
use super::turns::turns;
use super::{BatchError, Measured, Objective, TrialTable, VerdictTurn};
use crate::budget::{Budget, CostThrottle, Halt, Purchase};
use crate::config::Split;
use crate::env::{RunContext, Variables};
use crate::store::{CandidateId, Journal, RunDir, Stage, Trial, append_durably, read_journal, write_durably};
use crate::strategy::{Arm, FRESH_REPEATS_FROM, TrialKey};
use crate::task::{BatchInfo, Case, Task, TaskSet, TaskSets, TrialBatch};
use crate::workspace::{TreeId, remove_all};

/// A run's trials. An arm is a distinct tree, numbered as the first candidate that had it.
pub struct TrialRunner<'a> {
    context: &'a RunContext<'a>,
    sets: &'a TaskSets,
    run: &'a RunDir,
    dispatcher: Dispatcher<'a>,
    preparations: Preparations<'a>,
    arms: HashMap<TreeId, Arm>,
    trees: HashMap<Arm, TreeId>,
    tables: HashMap<(Stage, Arm), TrialTable>,
    /// The round that new trials are booked to.
    pub round: u32,
    /// The most trials that the run may have paid for, for now.
    pub trial_cap: Option<usize>,
    /// How many trials were paid for and are in no table: those of proposers' tries, and of verdicts that were put away.
    pub set_aside_count: usize,
    /// The same for a verdict's trials that gave no score, and so run again.
    pub unscored_count: usize,
    /// How many rounds were finished when this process took over. Their trials count without being asked for.
    finished_rounds: u32,
}

/// What runners are made from.
#[derive(Clone, Copy)]
pub struct RunnerParts<'a> {
    pub context: &'a RunContext<'a>,
    pub sets: &'a TaskSets,
    pub workers: &'a dyn Workers,
    pub budget: &'a Budget,
    pub objective: &'a Objective,
}

impl<'a> RunnerParts<'a> {
    /// A runner that keeps its trials in `run`.
    pub fn runner(self, run: &'a RunDir, finished_rounds: u32) -> TrialRunner<'a> {
        let Self { context, sets, workers, budget, objective } = self;
        TrialRunner {
            context,
            sets,
            run,
            dispatcher: Dispatcher { context, workers, budget, objective, throttle: CostThrottle::default() },
            preparations: Preparations::new(sets),
            arms: HashMap::new(),
            trees: HashMap::new(),
            tables: HashMap::new(),
            round: finished_rounds,
            set_aside_count: 0,
            unscored_count: 0,
            trial_cap: context.project.config.max_trials,
            finished_rounds,
        }
    }
}

impl<'a> TrialRunner<'a> {
    /// The stage whose trials decide keeps.
    pub fn deciding(&self) -> Stage {
        if self.sets.selection.is_some() { Stage::Selection } else { Stage::Search }
    }

    /// How many batches run at once.
    pub fn width(&self) -> usize {
        self.dispatcher.workers.width()
    }

    fn split_and_set(&self, stage: Stage) -> (Split, &'a TaskSet) {
        match (stage, &self.sets.selection, &self.sets.test) {
            (Stage::Test | Stage::Recheck | Stage::Probe(Split::Test), _, Some(test)) => (Split::Test, test),
            (
                Stage::Selection | Stage::Verdict | Stage::Recheck | Stage::Probe(Split::Selection),
                Some(selection),
                _,
            ) => (Split::Selection, selection),
            _ => (Split::Search, &self.sets.search),
        }
    }

    /// The split whose tasks a stage runs.
    pub fn split(&self, stage: Stage) -> Split {
        self.split_and_set(stage).0
    }

    /// The tasks of a stage.
    pub fn set(&self, stage: Stage) -> &'a TaskSet {
        self.split_and_set(stage).1
    }

    /// The arm of a candidate's tree. For a new tree, loads the trials that its folder already holds.
    pub fn add(&mut self, id: CandidateId, tree: TreeId) -> Result<Arm> {
        if let Some(&arm) = self.arms.get(&tree) {
            return Ok(arm);
        }
        self.arms.insert(tree, id.0);
        self.trees.insert(id.0, tree);
        let probes =
            self.sets.sets().map(|(split, _)| Stage::Probe(split)).filter(|_| id == CandidateId::BASELINE);
        for stage in Stage::ALL.into_iter().chain(probes) {
            let (table, unscored) = self.read_table(id, stage)?;
            self.unscored_count += unscored;
            self.tables.insert((stage, id.0), table);
            read_journal(&self.run.candidate(id).voided_file(stage), |_: IgnoredAny| {
                self.set_aside_count += 1
            })?;
        }
        self.preparations.read(self.run, id)?;
        Ok(id.0)
    }

    /// The stored trials, and how many of a verdict's are left out because they gave no score.
    fn read_table(&self, id: CandidateId, stage: Stage) -> Result<(TrialTable, usize)> {
        let mut unscored = 0;
        let set = self.set(stage);
        let mut table = TrialTable::default();
        let mut positions = None;
        // Someone who resumes after a broken baseline or verdict has mended something, so those trials run again.
        let may_be_mended = self.finished_rounds == 0 || !matches!(stage, Stage::Search | Stage::Selection);
        read_journal(&self.run.candidate(id).trials_file(stage), |trial: Trial| {
            let positions: &HashMap<(&str, Option<&str>), usize> = positions.get_or_insert_with(|| {
                let cases = set.cases.iter().enumerate();
                cases.map(|(at, case)| ((case.task.hash.as_str(), case.data.id.as_deref()), at)).collect()
            });
            let Some(&case) = positions.get(&(trial.task_hash.as_str(), trial.case.as_deref())) else {
                return;
            };
            let repeat = trial.repeat;
            let counted = trial.round < self.finished_rounds;
            let measured = Measured::of(self.dispatcher.objective.value(&set.cases[case], &trial), trial);
            if measured.value.is_ok() || !may_be_mended {
                // A trial that gave no score may have been run again.
                if table.0.get(&(case, repeat)).is_none_or(|first| first.value.is_err()) {
                    table.0.insert((case, repeat), Measured { counted, ..measured });
                }
            } else if matches!(stage, Stage::Test | Stage::Verdict | Stage::Recheck) {
                unscored += 1;
            }
        })?;
        Ok((table, unscored))
    }

    /// The arm of a tree that has been added.
    pub fn arm_of(&self, tree: Option<TreeId>) -> Option<Arm> {
        self.arms.get(&tree?).copied()
    }

    /// The trials of an arm that has been added.
    pub fn table(&self, stage: Stage, arm: Arm) -> &TrialTable {
        &self.tables[&(stage, arm)]
    }

    /// The trials that this run has paid for, each with its stage, in no fixed order.
    pub fn paid_trials(&self) -> impl Iterator<Item = (Stage, &Measured)> {
        let all =
            self.tables.iter().flat_map(|((stage, _), table)| table.0.values().map(|trial| (*stage, trial)));
        all.filter(|(_, trial)| !trial.reading.is_reused)
    }

    /// Whether the run has this trial.
    pub fn has(&self, stage: Stage, key: TrialKey) -> bool {
        self.table(stage, key.arm).0.contains_key(&(key.case, key.repeat))
    }

    /// Runs what is not cached, and counts all of `keys` in their arms' totals.
    pub fn measure(&mut self, stage: Stage, keys: &[TrialKey]) -> Result<(), BatchError> {
        self.prefetch(stage, keys)?;
        for key in keys {
            let table = self.tables.get_mut(&(stage, key.arm));
            if let Some(trial) = table.and_then(|table| table.0.get_mut(&(key.case, key.repeat))) {
                trial.counted = true;
            }
        }
        Ok(())
    }

    /// Runs what is not cached, without counting it yet.
    pub fn prefetch(&mut self, stage: Stage, keys: &[TrialKey]) -> Result<(), BatchError> {
        self.run_batches(stage, self.batches_for(stage, keys, self.width()))
    }

    /// The same for some cases at some repeats, with the arms taking turns. Returns the turns in the order in which they began.
    pub fn prefetch_in_turns(
        &mut self,
        stage: Stage,
        keys: &[TrialKey],
        blocks: usize,
    ) -> Result<Vec<VerdictTurn>, BatchError> {
        let mut sides: IndexMap<u32, IndexSet<Arm>> = IndexMap::new();
        for key in keys {
            sides.entry(key.repeat).or_default().insert(key.arm);
        }
        let repeats: Vec<u32> = sides.keys().copied().collect();
        let is_missing = |key: &TrialKey| !self.has(stage, *key);
        let slow = self.slow_starters(stage, keys.iter().any(is_missing))?;
        let cases: HashSet<usize> = keys.iter().map(|key| key.case).collect();
        let turns = turns(self.set(stage), &cases, &repeats, self.context.project.config.seed, &slow, blocks);
        if sides.values().all(|arms| arms.len() < 2) {
            self.prefetch(stage, keys)?;
            return Ok(turns);
        }
        let mut batches = Vec::new();
        for turn in &turns {
            let mut arms: Vec<Arm> = sides[&turn.repeat].iter().copied().collect();
            if turn.is_swapped {
                arms.reverse();
            }
            let repeat = turn.repeat;
            let cases_of = |arm| turn.cases.iter().map(move |&case| TrialKey { arm, case, repeat });
            let own: Vec<TrialKey> = arms.into_iter().flat_map(cases_of).collect();
            batches.extend(self.batches_for(stage, &own, (self.width() * own.len()).div_ceil(keys.len())));
        }
        self.run_batches(stage, batches)?;
        Ok(turns)
    }

    /// The hashes of a stage's tasks whose cases are best run all at once. If it `may_probe`, a suite of which too
    /// little is known first runs one case on the baseline.
    pub fn slow_starters(&mut self, stage: Stage, may_probe: bool) -> Result<Vec<&'a str>, BatchError> {
        let (split, set) = self.split_and_set(stage);
        let mut slow = Vec::new();
        let mut first = 0;
        for cases in set.by_task() {
            let task = &*cases[0].task;
            if may_probe && task.kind.lists_cases() && cases.len() > 1 && !self.starts(task).is_measured() {
                self.prefetch(Stage::Probe(split), &[TrialKey { arm: 0, case: first, repeat: 0 }])?;
            }
            slow.extend(self.starts(task).dominates().then_some(task.hash.as_str()));
            first += cases.len();
        }
        Ok(slow)
    }

    /// What the baseline's first pass and the probes show of a task. A resume must come to the same.
    fn starts(&self, task: &Task) -> Starts {
        let mut starts = Starts { runs: Vec::new(), case_usd: 0.0 };
        let is_early = |stage: &Stage| matches!(stage, Stage::Search | Stage::Selection | Stage::Probe(_));
        let tables = self
            .tables
            .iter()
            .filter(|((stage, arm), _)| task.kind.lists_cases() && *arm == 0 && is_early(stage));
        for ((stage, _), table) in tables {
            for (&(case, repeat), trial) in &table.0 {
                if repeat == 0 && self.set(*stage).cases[case].task.hash == task.hash {
                    starts.add(trial);
                }
            }
        }
        starts
    }

    /// How many cases are run, and paid for, when a task is asked for this many.
    fn cases_run(&self, task: &Task, asked: usize) -> usize {
        if !task.kind.lists_cases() {
            return asked;
        }
        let cases = self.sets.sets().flat_map(|(_, set)| &set.cases);
        // Until it has been asked for some, it may run all.
        self.starts(task)
            .cases_run(asked)
            .unwrap_or_else(|| cases.filter(|it| it.task.hash == task.hash).count())
    }

    /// Drops those of these trials that gave no score from the cache, so that they run again. Returns how many.
    pub fn forget_unscored(&mut self, stage: Stage, keys: &[TrialKey]) -> usize {
        let mut forgotten = 0;
        for key in keys {
            let table = &mut self.tables.entry((stage, key.arm)).or_default().0;
            if table.get(&(key.case, key.repeat)).is_some_and(|trial| trial.value.is_err()) {
                table.remove(&(key.case, key.repeat));
                forgotten += 1;
            }
        }
        self.unscored_count += forgotten;
        forgotten
    }

    /// Moves an arm's trials of a verdict's stage to a file that is no part of the cache.
    pub fn set_aside(&mut self, stage: Stage, arm: Arm) -> Result<()> {
        let folder = self.run.candidate(CandidateId(arm));
        let file = folder.trials_file(stage);
        if file.exists() {
            let rows = std::fs::read_to_string(&file)?;
            append_durably(&folder.voided_file(stage), &rows)?;
            self.set_aside_count += rows.lines().count();
            remove_all(&file)?;
        }
        self.tables.insert((stage, arm), TrialTable::default());
        // The same outage may have spoiled what was learned for them.
        for (split, _) in self.sets.sets() {
            drop_trials(&folder.preparations_file(split), |trial| trial.repeat >= FRESH_REPEATS_FROM)?;
        }
        self.preparations.forget_fresh(arm);
        Ok(())
    }

    fn run_batches(&mut self, stage: Stage, batches: Vec<TrialBatch<'a>>) -> Result<(), BatchError> {
        if batches.is_empty() {
            return Ok(());
        }
        let wanted: usize = batches.iter().map(|batch| batch.cases.len()).sum();
        let in_no_table = self.set_aside_count + self.unscored_count;
        if self.trial_cap.is_some_and(|cap| self.paid_trials().count() + in_no_table + wanted > cap) {
            return Err(Halt::OutOfTrials.into());
        }
        let ready = self.prepare(stage, &batches)?;
        let request = |batch: TrialBatch<'a>| {
            let key = self.preparations.key(batch.first_task(), &batch.info);
            Request {
                units: self.cases_run(batch.first_task(), batch.cases.len()),
                file: self.run.candidate(batch.info.candidate).trials_file(stage),
                known: Some(self.table(stage, batch.info.candidate.0)),
                metrics: key.and_then(|key| self.preparations.get(&key)).map(|it| &it.metrics),
                batch,
            }
        };
        let (fresh, ended) = self.dispatcher.run(stage, &ready.into_iter().map(request).collect::<Vec<_>>());
        for (key, measured) in fresh {
            self.tables.entry((stage, key.arm)).or_default().0.insert((key.case, key.repeat), measured);
        }
        ended?;
        if !self.dispatcher.workers.has_put_off()? {
            return Ok(());
        }
        let mut again = Vec::new();
        for TrialBatch { info, cases } in &batches {
            let key = |&(case, _): &(usize, _)| TrialKey { arm: info.candidate.0, case, repeat: info.repeat };
            again.extend(self.batches_for(stage, &cases.iter().map(key).collect::<Vec<_>>(), 1));
        }
        self.run_batches(stage, again)
    }

    /// Runs the preparations that `batches` lack, and returns the batches that can now run. The cases of one that
    /// fails get trials with no score.
    fn prepare(
        &mut self,
        stage: Stage,
        batches: &[TrialBatch<'a>],
    ) -> Result<Vec<TrialBatch<'a>>, BatchError> {
        let keys: Vec<_> =
            batches.iter().map(|it| self.preparations.key(it.first_task(), &it.info)).collect();
        let missing: IndexSet<PreparationKey> =
            keys.iter().flatten().filter(|key| self.preparations.get(key).is_none()).copied().collect();
        let mut failures = HashMap::new();
        for (split, set) in self.sets.sets() {
            let request = |key: &PreparationKey| {
                let case = set.cases.iter().enumerate().find(|(_, case)| case.task.hash == key.task_hash)?;
                // Proposers get the logs of the search's repeats, whichever stage came first.
                let logs = if key.repeat < FRESH_REPEATS_FROM { Stage::of(split) } else { stage };
                let info = self.batch_info(logs, key.arm, key.repeat);
                let file = self.run.candidate(info.candidate).preparations_file(split);
                let batch =
                    TrialBatch { info: BatchInfo { split, is_preparation: true, ..info }, cases: vec![case] };
                Some(Request { batch, units: 1, file, known: None, metrics: None })
            };
            let requests: Vec<_> =
                missing.iter().filter(|key| key.split == split).filter_map(request).collect();
            let (fresh, ended) = self.dispatcher.run(stage, &requests);
            for (TrialKey { arm, case, repeat }, ran) in fresh {
                let key = PreparationKey { arm, repeat, task_hash: &set.cases[case].task.hash, split };
                let Some(state) = ran.reading.state else {
                    failures.insert(key, ran);
                    continue;
                };
                self.preparations.insert(key, Prepared::new(state, ran.seconds, &ran.metrics));
                // The branch keeps it from `git gc`.
                let branch = format!("state/{}-{}-r{repeat}", CandidateId(arm), key.task_hash);
                self.context.objects().commit(&branch, state, &[])?;
            }
            ended?;
        }
        let mut ready = Vec::new();
        for (batch, key) in batches.iter().zip(keys) {
            let state = key.and_then(|key| self.preparations.get(&key)).map(|it| it.state);
            if key.is_none() || state.is_some() {
                ready.push(TrialBatch {
                    info: BatchInfo { state, ..batch.info.clone() },
                    cases: batch.cases.clone(),
                });
            } else if let Some(failure) = key.and_then(|key| failures.get(&key)) {
                self.save_unprepared(stage, batch, failure)?;
            }
        }
        Ok(ready)
    }

    fn save_unprepared(&mut self, stage: Stage, batch: &TrialBatch, failure: &Measured) -> Result<()> {
        let info = &batch.info;
        let why = failure.value.as_ref().err().map_or("", |why| why);
        let trial_of =
            |(_, case): &(usize, &Case)| info.trial(&case.task, &case.data, failure.status, None, why);
        let trials: Vec<Trial> = batch.cases.iter().map(trial_of).collect();
        Journal::open(&self.run.candidate(info.candidate).trials_file(stage))?.append(&trials)?;
        let table = self.tables.entry((stage, info.candidate.0)).or_default();
        for (&(case, _), trial) in batch.cases.iter().zip(trials) {
            table.0.insert((case, info.repeat), Measured::of(Err(why.into()), trial));
        }
        Ok(())
    }

    /// Groups the missing trials into batches, in the order in which they were asked for. They are to fill `width`
    /// workers.
    fn batches_for(&self, stage: Stage, keys: &[TrialKey], width: usize) -> Vec<TrialBatch<'a>> {
        let set = self.set(stage);
        let mut passes: IndexMap<(Arm, u32), Vec<usize>> = IndexMap::new();
        for key in keys.iter().filter(|key| !self.has(stage, **key)) {
            passes.entry((key.arm, key.repeat)).or_default().push(key.case);
        }
        let processes = width.div_ceil(passes.len().max(1));
        let mut batches = Vec::new();
        for ((arm, repeat), mut cases) in passes {
            cases.sort_unstable();
            cases.dedup();
            let info = self.batch_info(stage, arm, repeat);
            for group in group(self.dispatcher.budget, set, self.table(stage, arm), repeat, cases, processes)
            {
                let has_negative_scores =
                    set.cases[group[0]].task.kind.lists_cases() && self.has_negative_scores();
                let cases = group.into_iter().map(|position| (position, &set.cases[position])).collect();
                batches.push(TrialBatch { info: BatchInfo { has_negative_scores, ..info.clone() }, cases });
            }
        }
        batches
    }

    /// Whether a suite has given the baseline's first pass a score below 0.
    fn has_negative_scores(&self) -> bool {
        let tables =
            [Stage::Search, Stage::Selection].into_iter().filter_map(|stage| self.tables.get(&(stage, 0)));
        let mut first = tables.flat_map(|table| &table.0).filter(|((_, repeat), _)| *repeat == 0);
        first.any(|(_, trial)| trial.reading.suite.is_some() && trial.score.is_some_and(|score| score < 0.0))
    }

    fn batch_info(&self, stage: Stage, arm: Arm, repeat: u32) -> BatchInfo {
        let candidate = CandidateId(arm);
        BatchInfo {
            candidate,
            split: self.split(stage),
            tree: self.trees[&arm],
            repeat,
            round: self.round,
            logs: self.run.candidate(candidate).logs_dir(stage),
            is_preparation: false,
            state: None,
            has_negative_scores: false,
            devices: Variables::default(),
        }
    }

    /// The expected cost of one trial of every case of a stage, with their preparation.
    pub fn price_of_pass(&self, stage: Stage) -> f64 {
        self.price_of(stage, |_| true)
    }

    /// The same for some of its cases.
    pub fn price_of(&self, stage: Stage, is_wanted: impl Fn(usize) -> bool) -> f64 {
        let budget = self.dispatcher.budget;
        let mut first = 0;
        let quote = |cases: &[Case]| {
            let task = &cases[0].task;
            let wanted = (first..first + cases.len()).filter(|case| is_wanted(*case)).count();
            first += cases.len();
            let preparation = task.kind.preparation().map(|_| Purchase::Preparation(task.id.clone()));
            (wanted > 0).then(|| {
                budget.quote(&Purchase::Trials(task.id.clone()), self.cases_run(task, wanted))
                    + preparation.map_or(0.0, |on| budget.quote(&on, 1))
            })
        };
        self.set(stage).by_task().filter_map(quote).sum()
    }

    /// Whether the search has shown that an arm always learns the same.
    pub fn has_steady_preparation(&self, arm: Arm) -> bool {
        self.preparations.is_steady(arm)
    }

    /// Deletes the trials of the current round from disk, since the scorer was not the right one.
    pub fn void_round(&self) -> Result<()> {
        let folder = |arm: Arm| self.run.candidate(CandidateId(arm));
        let mut files: Vec<_> =
            self.tables.keys().map(|&(stage, arm)| folder(arm).trials_file(stage)).collect();
        for (split, _) in self.sets.sets() {
            files.extend(self.trees.keys().map(|&arm| folder(arm).preparations_file(split)));
        }
        files.iter().try_for_each(|file| drop_trials(file, |trial| trial.round == self.round))
    }
}

fn drop_trials(file: &Path, is_void: impl Fn(&Trial) -> bool) -> Result<()> {
    let mut kept = Vec::new();
    let mut has_void = false;
    let read = read_journal(file, |trial: Trial| match is_void(&trial) {
        true => has_void = true,
        false => kept.extend(serde_json::to_vec(&trial).into_iter().flatten().chain([b'\n'])),
    });
    // A file that was itself tampered with is left as evidence.
    if has_void && read.is_ok() { write_durably(file, &kept) } else { Ok(()) }
}
