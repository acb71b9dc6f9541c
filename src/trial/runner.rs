//! Runs the trials that the search asks for, in parallel batches, unless the run already has them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::executor::Workers;
use super::recorder::{Recorder, Results};
use super::starts::Starts;
use super::turns::turns;
use super::{BatchError, Measured, Objective, TrialTable, Turn};
use crate::budget::{Budget, CostThrottle, Halt, Purchase};
use crate::config::Split;
use crate::env::{Notice, RunContext, Variables};
use crate::process::in_parallel;
use crate::store::{CandidateId, Journal, RunDir, Stage, Trial, append_text, read_journal, write_bytes};
use crate::strategy::{Arm, TrialKey};
use crate::task::{BatchInfo, Case, Payment, Start, Task, TaskSet, TaskSets, TrialBatch};
use crate::workspace::{TreeId, remove_all};

/// A run's trials. An arm is a distinct tree, numbered as the first candidate that had it.
pub struct TrialRunner<'a> {
    context: &'a RunContext<'a>,
    sets: &'a TaskSets,
    workers: &'a dyn Workers,
    run: &'a RunDir,
    budget: &'a Budget,
    objective: &'a Objective,
    throttle: CostThrottle,
    arms: HashMap<TreeId, Arm>,
    trees: HashMap<Arm, TreeId>,
    tables: HashMap<(Stage, Arm), TrialTable>,
    /// The round that new trials are booked to.
    pub round: u32,
    /// How many rounds were finished when this process took over. Their trials count without being asked for.
    finished_rounds: u32,
}

fn purchase(task: &Task) -> Purchase {
    Purchase::Trials(task.id.clone())
}

impl<'a> TrialRunner<'a> {
    pub fn new(
        context: &'a RunContext<'a>,
        sets: &'a TaskSets,
        workers: &'a dyn Workers,
        run: &'a RunDir,
        budget: &'a Budget,
        objective: &'a Objective,
        finished_rounds: u32,
    ) -> Self {
        Self {
            context,
            sets,
            workers,
            run,
            budget,
            objective,
            throttle: CostThrottle::default(),
            arms: HashMap::new(),
            trees: HashMap::new(),
            tables: HashMap::new(),
            round: finished_rounds,
            finished_rounds,
        }
    }

    /// The stage whose trials decide keeps.
    pub fn deciding(&self) -> Stage {
        if self.sets.selection.is_some() { Stage::Selection } else { Stage::Search }
    }

    /// How many batches run at once.
    pub fn width(&self) -> usize {
        self.workers.width()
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
            let table = self.read_table(id, stage)?;
            self.tables.insert((stage, id.0), table);
        }
        Ok(id.0)
    }

    fn read_table(&self, id: CandidateId, stage: Stage) -> Result<TrialTable> {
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
            let measured = Measured::of(self.objective.value(&set.cases[case], &trial), trial);
            if measured.value.is_ok() || !may_be_mended {
                // A trial that gave no score may have been run again.
                if table.0.get(&(case, repeat)).is_none_or(|first| first.value.is_err()) {
                    table.0.insert((case, repeat), Measured { counted, ..measured });
                }
            }
        })?;
        Ok(table)
    }

    /// The arm of a tree that has been added.
    pub fn arm_of(&self, tree: Option<TreeId>) -> Option<Arm> {
        self.arms.get(&tree?).copied()
    }

    /// The trials of an arm that has been added.
    pub fn table(&self, stage: Stage, arm: Arm) -> &TrialTable {
        &self.tables[&(stage, arm)]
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

    /// The same for whole passes, with the arms taking turns. Returns the turns in the order in which they began.
    pub fn prefetch_in_turns(&mut self, stage: Stage, keys: &[TrialKey]) -> Result<Vec<Turn>, BatchError> {
        let mut sides: IndexMap<u32, IndexSet<Arm>> = IndexMap::new();
        for key in keys {
            sides.entry(key.repeat).or_default().insert(key.arm);
        }
        let repeats: Vec<u32> = sides.keys().copied().collect();
        let is_missing = |key: &TrialKey| !self.has(stage, *key);
        let slow = self.slow_starters(stage, keys.iter().any(is_missing))?;
        let turns = turns(self.set(stage), &repeats, self.context.project.config.seed, &slow);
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
        self.starts(task).whole_suite().unwrap_or(asked)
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
        forgotten
    }

    /// Moves an arm's trials of a stage to a file that is no part of the cache.
    pub fn set_aside(&mut self, stage: Stage, arm: Arm) -> Result<()> {
        let folder = self.run.candidate(CandidateId(arm));
        let file = folder.trials_file(stage);
        if file.exists() {
            let voided = folder.evaluation(&format!("{}voided.jsonl", stage.prefix()));
            append_text(&voided, &std::fs::read_to_string(&file)?)?;
            remove_all(&file)?;
        }
        self.tables.insert((stage, arm), TrialTable::default());
        Ok(())
    }

    fn run_batches(&mut self, stage: Stage, batches: Vec<TrialBatch<'a>>) -> Result<(), BatchError> {
        if batches.is_empty() {
            return Ok(());
        }
        self.context.notify(Notice::TrialsStarted(batches.iter().map(|batch| batch.cases.len()).sum()));
        let mut journals = BTreeMap::new();
        for id in batches.iter().map(|batch| batch.info.candidate) {
            if let std::collections::btree_map::Entry::Vacant(entry) = journals.entry(id) {
                entry.insert(Journal::open(&self.run.candidate(id).trials_file(stage))?);
            }
        }
        let results = Results {
            context: self.context,
            budget: self.budget,
            objective: self.objective,
            set: self.set(stage),
            fresh: Mutex::default(),
            has_silent_trial: false.into(),
        };
        let may_cost = |batch: &TrialBatch| batch.first_task().properties.runs_program();
        let reserve = |batch: &TrialBatch| {
            let on = purchase(batch.first_task());
            let trials = self.cases_run(batch.first_task(), batch.cases.len());
            let turn = self
                .needs_throttle(batch.first_task())
                .then(|| self.throttle.wait_for_turn(self.budget, batch.info.candidate.0, &on, trials));
            let mut reservation = self.budget.reserve(on, trials)?;
            if may_cost(batch) && self.has_paid_model() {
                reservation.write_down()?;
            }
            Ok((reservation, turn))
        };
        let purchases =
            batches.iter().filter(|batch| may_cost(batch)).map(|batch| purchase(batch.first_task()));
        let unpriced_work = self.budget.begin_unpriced_work(purchases)?;
        let endings = in_parallel(&batches, self.width(), reserve, |batch, (reservation, turn)| {
            let BatchInfo { candidate, repeat, .. } = batch.info;
            let task = &batch.first_task().id;
            let _span = tracing::info_span!("batch", %candidate, stage = stage.name(), task, repeat, cases = batch.cases.len()).entered();
            let known = self.table(stage, candidate.0);
            let mut recorder =
                Recorder::new(&results, batch, known, &journals[&candidate], reservation.begin(), turn);
            let ended = self.workers.run(batch, &mut recorder);
            recorder.finish(ended)
        });
        let was_cut_short = |ended: &Result<(), BatchError>| {
            !matches!(ended, Ok(()) | Err(BatchError::Halt(Halt::OutOfMoney)))
        };
        let is_all_reported = !results.has_silent_trial.into_inner() && !endings.iter().any(was_cut_short);
        for (key, measured) in results.fresh.into_inner().unwrap_or_else(PoisonError::into_inner) {
            self.tables.entry((stage, key.arm)).or_default().0.insert((key.case, key.repeat), measured);
        }
        journals.values().try_for_each(Journal::sync)?;
        unpriced_work.map(|work| work.end(is_all_reported)).transpose()?;
        // A halt comes first. Of two candidates that lost their workers together, the newer is the likelier cause.
        let age = |error: &BatchError| match error {
            BatchError::Halt(_) => None,
            BatchError::Lost(lost) => Some(Reverse(lost.candidate)),
        };
        endings.into_iter().filter_map(Result::err).min_by_key(age).map_or(Ok(()), Err)?;
        if !self.workers.has_put_off()? {
            return Ok(());
        }
        let mut again = Vec::new();
        for TrialBatch { info, cases } in &batches {
            let key = |&(case, _): &(usize, _)| TrialKey { arm: info.candidate.0, case, repeat: info.repeat };
            again.extend(self.batches_for(stage, &cases.iter().map(key).collect::<Vec<_>>(), 1));
        }
        self.run_batches(stage, again)
    }

    /// Whether the config names a model that has a price above 0.
    fn has_paid_model(&self) -> bool {
        let mut prices = self.context.project.config.models().filter_map(|(_, model)| model.usd_per_million);
        prices.any(|prices| prices.input > 0.0 || prices.output > 0.0)
    }

    /// Whether many of the task's batches could start at once and together overrun the cap.
    fn needs_throttle(&self, task: &Task) -> bool {
        // The gateway holds each call to the cap by itself.
        let is_metered = self.context.models.frozen.is_some() && task.properties.payment != Payment::Sessions;
        !is_metered && !self.workers.is_width_chosen()
    }

    /// Groups the missing trials into batches, in the order in which they were asked for. They are to fill `width`
    /// workers.
    fn batches_for(&self, stage: Stage, keys: &[TrialKey], width: usize) -> Vec<TrialBatch<'a>> {
        let (split, set) = self.split_and_set(stage);
        let mut passes: IndexMap<(Arm, u32), Vec<usize>> = IndexMap::new();
        for key in keys.iter().filter(|key| !self.has(stage, **key)) {
            passes.entry((key.arm, key.repeat)).or_default().push(key.case);
        }
        let processes = width.div_ceil(passes.len().max(1));
        let mut batches = Vec::new();
        for ((arm, repeat), mut cases) in passes {
            cases.sort_unstable();
            cases.dedup();
            let candidate = CandidateId(arm);
            let logs = self.run.candidate(candidate).logs_dir(stage);
            let info = BatchInfo {
                candidate,
                split,
                tree: self.trees[&arm],
                repeat,
                round: self.round,
                logs,
                devices: Variables::default(),
            };
            for group in self.group(set, self.table(stage, arm), repeat, cases, processes) {
                let cases = group.into_iter().map(|position| (position, &set.cases[position])).collect();
                batches.push(TrialBatch { info: info.clone(), cases });
            }
        }
        batches
    }

    /// Divides one pass's missing cases among batches. Cases that are cheaper together get this many `processes`.
    fn group(
        &self,
        set: &TaskSet,
        known: &TrialTable,
        repeat: u32,
        mut cases: Vec<usize>,
        processes: usize,
    ) -> Vec<Vec<usize>> {
        let shares_checkout = |case: &usize| set.cases[*case].task.shares_checkout;
        let mut groups = Vec::new();
        if cases.iter().any(shares_checkout) {
            // After a kill, finished tasks run again only if later ones depend on the files they left.
            let is_needed =
                |case: &usize| known.0.get(&(*case, repeat)).is_none_or(|done| done.changed_checkout);
            groups.push((0..set.cases.len()).filter(shares_checkout).filter(is_needed).collect());
        }
        cases.retain(|case| !shares_checkout(case));
        for mut cases in cases.chunk_by(|&a, &b| set.cases[a].task.hash == set.cases[b].task.hash) {
            let task = &set.cases[cases[0]].task;
            let mut size = 1;
            if task.properties.start.is_shared_by_cases() {
                if self.budget.must_learn_price(&purchase(task)) {
                    groups.extend(cases.split_off(..1).map(<[usize]>::to_vec));
                }
                let processes = if task.properties.start == Start::PerPass { 1 } else { processes };
                size = cases.len().div_ceil(processes).max(1);
            }
            groups.extend(cases.chunks(size).map(<[usize]>::to_vec));
        }
        groups
    }

    /// The expected cost of one trial of every case of a stage.
    pub fn price_of_pass(&self, stage: Stage) -> f64 {
        let quote = |cases: &[Case]| {
            let task = &cases[0].task;
            self.budget.quote(&purchase(task), self.cases_run(task, cases.len()))
        };
        self.set(stage).by_task().map(quote).sum()
    }

    /// Deletes the trials of the current round from disk, since the scorer was not the right one.
    pub fn void_round(&self) -> Result<()> {
        for &(stage, arm) in self.tables.keys() {
            let file = self.run.candidate(CandidateId(arm)).trials_file(stage);
            let mut kept = Vec::new();
            let mut has_void = false;
            let read = read_journal(&file, |trial: Trial| match trial.round == self.round {
                true => has_void = true,
                false => kept.extend(serde_json::to_vec(&trial).into_iter().flatten().chain([b'\n'])),
            });
            // A file that was itself tampered with is left as evidence.
            if has_void && read.is_ok() {
                write_bytes(&file, &kept)?;
            }
        }
        Ok(())
    }
}
