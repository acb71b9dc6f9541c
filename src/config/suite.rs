//! Suites: tasks laid out as weighted cases, sampled and split by seed.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grader::{Grader, as_test_module};
use super::keys::SplitShares;
use super::task::{Dataset, Task};
use crate::input::{MAX_ROWS, Notation, Row, as_text, invalid, parse_number, read_table};
use crate::stats::derive_seed;

/// What a set of tasks is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The proposer reads these trials.
    Search,
    /// These decide keeps.
    Selection,
    /// These decide the verdict.
    Test,
}

impl Split {
    /// The name in messages and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Selection => "selection",
            Self::Test => "test",
        }
    }
}

/// One thing to score: a data set's row, or a whole task of another type.
#[derive(Clone, Debug)]
pub struct Case {
    pub task: Arc<Task>,
    /// Only a data set's cases have one.
    pub id: Option<String>,
    pub input: Value,
    pub expected: Value,
}

impl Case {
    /// `task`, or `task/case`.
    pub fn name(&self) -> String {
        case_name(&self.task.id, self.id.as_deref())
    }
}

/// A case's name in messages and reports. Splits are drawn by it, so it may never change.
pub fn case_name(task: &str, case: Option<&str>) -> String {
    case.map_or_else(|| task.to_owned(), |case| format!("{task}/{case}"))
}

/// Cases in file order, so that each task's are together.
#[derive(Clone, Debug)]
pub struct Suite {
    pub cases: Vec<Case>,
}

impl Suite {
    /// Reads the tasks' data sets and draws their samples.
    pub fn load(tasks: Vec<Task>, seed: u64) -> Result<Self> {
        let mut cases = Vec::new();
        for task in tasks.into_iter().map(Arc::new) {
            match task.dataset() {
                Some(dataset) => cases.extend(load_cases(&task, dataset, seed)?),
                None => cases.push(Case { task, id: None, input: Value::Null, expected: Value::Null }),
            }
            if let Some(case) = cases.get(MAX_ROWS) {
                let id = &case.task.id;
                return Err(invalid!(
                    "task `{id}`: more than the limit of {MAX_ROWS} cases in all; set `sample`"
                ));
            }
        }
        Ok(Self { cases })
    }

    /// The cases of each task in turn.
    pub fn by_task(&self) -> impl Iterator<Item = &[Case]> {
        self.cases.chunk_by(|a, b| Arc::ptr_eq(&a.task, &b.task))
    }

    /// The tasks, in file order.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.by_task().map(|cases| &*cases[0].task)
    }

    /// Each case's share of the objective. The shares add up to 1.
    pub fn weights(&self) -> Vec<f64> {
        let total: f64 = self.tasks().map(|task| task.weight).sum();
        let share = |cases: &[Case]| vec![cases[0].task.weight / total / cases.len() as f64; cases.len()];
        self.by_task().flat_map(share).collect()
    }

    /// Splits into search, selection and test. Each data set is split by itself, and all other tasks
    /// as one pool. Tasks of weight 0 prepare a checkout for the others, so every part gets them.
    pub fn split(self, shares: SplitShares, seed: u64) -> [Self; 3] {
        let (mut pools, mut loose, mut at) = (Vec::new(), Vec::new(), 0);
        for cases in self.by_task() {
            match cases[0].id {
                Some(_) => pools.push((at..at + cases.len()).collect()),
                None if cases[0].task.weight > 0.0 => loose.push(at),
                None => {}
            }
            at += cases.len();
        }
        pools.push(loose);
        let mut part_of = vec![None; self.cases.len()];
        for mut pool in pools {
            pool.sort_by_cached_key(|&at: &usize| derive_seed(seed, &self.cases[at].name(), 1));
            let cut = |share: f64| (share * pool.len() as f64).round() as usize;
            // Shares such as 0.33 and 0.66 leave a rest, which must not go to a part that is not there.
            let end = |share: f64, later: f64| if later > 0.0 { cut(share) } else { pool.len() };
            let cuts = [
                end(shares.search, shares.selection + shares.test),
                end(shares.search + shares.selection, shares.test),
            ];
            for (rank, &at) in pool.iter().enumerate() {
                part_of[at] = Some(cuts.iter().filter(|&&cut| rank >= cut).count());
            }
        }
        [0, 1, 2].map(|part| {
            let members = self.cases.iter().zip(&part_of).filter(|(_, of)| of.is_none_or(|of| of == part));
            Self { cases: members.map(|(case, _)| case.clone()).collect() }
        })
    }

    /// An even split into search and test, if it would hold out enough cases for a verdict to show a gain.
    pub(super) fn halves(&self, seed: u64) -> Option<SplitShares> {
        let shares = SplitShares { search: 0.5, selection: 0.0, test: 0.5 };
        let [.., test] = self.clone().split(shares, seed);
        // A task in the shared checkout may build what later ones need, unless its weight of 0 puts it in both halves.
        let mut shared = self.tasks().filter(|task| task.shares_checkout);
        let may_build =
            shared.any(|task| task.command().is_some() && task.weight > 0.0) && shared.next().is_some();
        let held_out = test.cases.iter().filter(|case| case.task.weight > 0.0).count();
        (held_out >= 6 && !may_build).then_some(shares)
    }

    /// Takes in the cases of `other` that it lacks, keeping each task's cases together.
    pub fn absorb(&mut self, other: Self) {
        let mut tasks: indexmap::IndexMap<String, Vec<Case>> = indexmap::IndexMap::new();
        let mut seen = HashSet::new();
        for mut case in self.cases.drain(..).chain(other.cases) {
            if seen.insert((case.task.hash.clone(), case.id.clone())) {
                let cases = tasks.entry(case.task.hash.clone()).or_default();
                case.task = cases.first().map_or(case.task.clone(), |first| first.task.clone());
                cases.push(case);
            }
        }
        self.cases = tasks.into_values().flatten().collect();
    }

    /// How many of this suite's inputs are also in `other`.
    pub fn shared_inputs(&self, other: &Self) -> usize {
        let input = |case: &Case| match case.task.agent() {
            Some(task) => Some(format!("{} {}", task.commit, task.prompt)),
            None => case.id.as_ref().map(|_| as_text(&case.input).into_owned()),
        };
        let theirs: HashSet<String> = other.cases.iter().filter_map(input).collect();
        self.cases.iter().filter_map(input).filter(|input| theirs.contains(input)).count()
    }
}

fn load_cases(task: &Arc<Task>, dataset: &Dataset, seed: u64) -> Result<Vec<Case>> {
    let names = [Some(&dataset.input), dataset.expected.as_ref(), dataset.case_id.as_ref()];
    let columns: Vec<&str> = names.into_iter().flatten().map(String::as_str).collect();
    let is_pytest = matches!(dataset.grader, Grader::Pytest { .. });
    // A command grader needs no expected answer, but gets one if the table has it.
    let optional =
        if is_pytest { Some("entry_point") } else { dataset.expected.is_none().then_some("expected") };
    let rows = read_table(&dataset.path, &dataset.format, &columns, optional.as_slice())?;
    let rows = settle(dataset, rows)?;
    let (mut cases, mut ids) = (Vec::with_capacity(rows.len()), HashSet::new());
    for (row, number) in rows.into_iter().zip(1u64..) {
        let fault = |problem: String| invalid!("{}: {}: {problem}", dataset.path.display(), row.place);
        let mut cells = row.cells.into_iter();
        let [input, expected, id] = names.map(|name| name.and_then(|_| cells.next()));
        let mut expected = expected.or_else(|| cells.next()).unwrap_or_default();
        dataset.grader.check_expected(&expected).map_err(fault)?;
        if is_pytest {
            let entry_point = cells.next().unwrap_or_default();
            expected =
                as_test_module(&as_text(&expected), as_text(&entry_point).trim()).map_err(fault)?.into();
        }
        let id = id.map(|id| as_text(&id).into_owned());
        if let Some(id) = id.as_ref().filter(|id| id.is_empty() || !ids.insert(id.to_string())) {
            return Err(fault(format!("the case id `{id}` is empty or used twice; give each case its own")));
        }
        let id = Some(id.unwrap_or_else(|| number.to_string()));
        cases.push(Case { task: task.clone(), id, input: input.unwrap_or_default(), expected });
    }
    if let Some(wanted) = &dataset.cases {
        let known: HashSet<&str> = cases.iter().filter_map(|case| case.id.as_deref()).collect();
        if let Some(id) = wanted.iter().find(|id| !known.contains(id.as_str())) {
            let first = cases.first().and_then(|case| case.id.as_deref()).unwrap_or_default();
            return Err(invalid!(
                "{}: has no case `{id}`, which `cases` of the task `{}` names; its ids are like `{first}`",
                dataset.path.display(),
                task.id
            ));
        }
        let wanted: HashSet<&String> = wanted.iter().collect();
        cases.retain(|case| case.id.as_ref().is_some_and(|id| wanted.contains(id)));
    }
    if let Some(size) = dataset.sample.filter(|&size| size < cases.len()) {
        let rank = |at: usize| derive_seed(seed, "sample", at as u64);
        let mut ranks: Vec<u64> = (0..cases.len()).map(rank).collect();
        let limit = *ranks.select_nth_unstable(size).1;
        cases =
            cases.into_iter().enumerate().filter(|(at, _)| rank(*at) < limit).map(|(_, case)| case).collect();
    }
    Ok(cases)
}

/// What only a whole column shows: that the inputs are missing, and how the numbers are written.
fn settle(dataset: &Dataset, mut rows: Vec<Row>) -> Result<Vec<Row>> {
    let name = dataset.path.display();
    if rows.iter().all(|row| as_text(&row.cells[0]).trim().is_empty()) {
        return Err(invalid!(
            "{name}: the column `{}` is empty; fill it in, or name another as `input`",
            dataset.input
        ));
    }
    if matches!(dataset.grader, Grader::Numeric { .. }) {
        let mut notation = Notation::default();
        rows.iter().filter_map(|row| row.cells[1].as_str()).for_each(|text| notation.learn(text));
        for row in &mut rows {
            let Some(text) = row.cells[1].as_str() else { continue };
            let number = notation
                .read(text, false)
                .map_err(|why| invalid!("{name}: {}: `{text}` {why}", row.place))?;
            if let Some(number) = number.filter(|&number| parse_number(text) != Some(number)) {
                row.cells[1] = number.to_string().into();
            }
        }
    }
    Ok(rows)
}
