//! A task set: tasks laid out as weighted cases, and split by seed.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::deal::deal;
use super::{Listings, TaskInfo, TaskType};
use crate::config::{SplitShares, case_name};
use crate::grader::CaseData;
use crate::input::{MAX_ROWS, invalid};
use crate::stats::derive_seed;

/// With fewer independent cases than this, no verdict can show a gain.
const FEWEST_FOR_A_VERDICT: usize = 6;

/// A checked task.
pub struct Task {
    pub info: TaskInfo,
    pub kind: Box<dyn TaskType>,
    /// Its keys, from which another machine can read it again.
    pub spec: Value,
}

impl Deref for Task {
    type Target = TaskInfo;

    fn deref(&self) -> &TaskInfo {
        &self.info
    }
}

/// One thing to score: a row of a data set, or a whole task of another type.
#[derive(Clone)]
pub struct Case {
    pub task: Arc<Task>,
    pub data: CaseData,
}

impl Case {
    /// `task`, or `task/case`.
    pub fn name(&self) -> String {
        case_name(&self.task.id, self.data.id.as_deref())
    }

    /// Whether it stands for the cases of a task that has yet to list them.
    pub fn is_unlisted(&self) -> bool {
        self.data.id.is_none() && self.task.kind.lists_cases()
    }
}

/// Cases in file order, so that each task's are together.
#[derive(Clone)]
pub struct TaskSet {
    pub cases: Vec<Case>,
}

impl TaskSet {
    /// Reads the tasks' cases, and draws their samples.
    pub(super) fn new(tasks: Vec<Task>, seed: u64, listings: &Listings) -> Result<Self> {
        let mut cases = Vec::new();
        for task in tasks.into_iter().map(Arc::new) {
            let own = match listings.get(&task.hash) {
                Some(listed) => listed.to_vec(),
                None => task.kind.cases(&task, seed)?,
            };
            cases.extend(own.into_iter().map(|data| Case { task: task.clone(), data }));
            if cases.len() > MAX_ROWS {
                let id = &task.id;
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

    /// For each case, the first case of its cluster. A cluster is a `group`, or else a single case.
    pub fn cluster_of(&self) -> Vec<usize> {
        let mut firsts = HashMap::new();
        let first = |(at, case): (usize, &Case)| match case.task.group.clone() {
            Some(group) => *firsts.entry(group).or_insert(at),
            None => at,
        };
        self.cases.iter().enumerate().map(first).collect()
    }

    /// How many clusters carry weight.
    fn count_clusters(&self) -> usize {
        let counted = self.cases.iter().zip(self.cluster_of()).filter(|(case, _)| case.task.weight > 0.0);
        counted.map(|(_, cluster)| cluster).collect::<HashSet<_>>().len()
    }

    /// How many groups there are, if any task has one. A case that has none counts as a group of its own.
    pub fn count_groups(&self) -> Option<usize> {
        (!self.groups().is_empty()).then(|| self.count_clusters())
    }

    /// The groups that have a task with a weight.
    fn groups(&self) -> IndexSet<&str> {
        self.tasks().filter(|task| task.weight > 0.0).filter_map(|task| task.group.as_deref()).collect()
    }

    /// Splits into search, selection and test. A task with several cases and no group is split by itself, and all
    /// other tasks as one pool. Tasks of weight 0 prepare a checkout for the others, so every part gets them, unless
    /// they belong to a group.
    pub(super) fn split(&self, shares: SplitShares, seed: u64) -> [Self; 3] {
        let groups = self.groups();
        let mut pools: Vec<Vec<usize>> = Vec::new();
        let mut whole_tasks = Vec::new();
        let mut at = 0;
        for cases in self.by_task() {
            let is_grouped = cases[0].task.group.as_deref().is_some_and(|group| groups.contains(group));
            match cases[0].data.id {
                _ if is_grouped => whole_tasks.extend(at..at + cases.len()),
                Some(_) => pools.push((at..at + cases.len()).collect()),
                None if cases[0].task.weight > 0.0 => whole_tasks.push(at),
                None => {}
            }
            at += cases.len();
        }
        let mut part_of = vec![None; self.cases.len()];
        if groups.is_empty() {
            pools.push(whole_tasks);
        } else {
            for (at, part) in self.deal_groups(whole_tasks, shares, seed) {
                part_of[at] = Some(part);
            }
        }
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

    /// Each case of the pool with its part, which is the same for all cases of a cluster.
    fn deal_groups(&self, pool: Vec<usize>, shares: SplitShares, seed: u64) -> Vec<(usize, usize)> {
        let cluster_of = self.cluster_of();
        let mut clusters = IndexMap::<usize, Vec<usize>>::new();
        for at in pool {
            clusters.entry(cluster_of[at]).or_default().push(at);
        }
        clusters.sort_by_cached_key(|&first, _| {
            let task = &self.cases[first].task;
            derive_seed(seed, task.group.as_ref().unwrap_or(&task.id), 1)
        });
        let count_tasks = |cases: &Vec<usize>| {
            let tasks = cases.iter().map(|&at| &self.cases[at].task).filter(|task| task.weight > 0.0);
            tasks.map(|task| &task.id).collect::<HashSet<_>>().len()
        };
        let sizes: Vec<usize> = clusters.values().map(count_tasks).collect();
        let parts = deal(&sizes, [shares.search, shares.selection, shares.test]);
        let dealt = clusters.into_values().zip(parts);
        dealt.flat_map(|(cases, part)| cases.into_iter().map(move |at| (at, part))).collect()
    }

    /// An even split into search and test, if it would hold out enough clusters for a verdict to show a gain.
    pub(super) fn halves(&self, seed: u64) -> Option<SplitShares> {
        let shares = SplitShares { search: 0.5, selection: 0.0, test: 0.5 };
        let [.., test] = self.split(shares, seed);
        // A task in the shared checkout may build what later ones need, unless its weight of 0 puts it in both halves.
        let mut shared = self.tasks().filter(|task| task.shares_checkout);
        let may_build =
            shared.any(|task| task.properties.runs_program() && task.weight > 0.0) && shared.next().is_some();
        (test.count_clusters() >= FEWEST_FOR_A_VERDICT && !may_build).then_some(shares)
    }

    /// Takes in the cases of `other` that it lacks, keeping each task's cases together.
    pub(super) fn absorb(&mut self, other: Self) {
        let mut tasks: IndexMap<String, Vec<Case>> = IndexMap::new();
        let mut seen = HashSet::new();
        for mut case in self.cases.drain(..).chain(other.cases) {
            if seen.insert((case.task.hash.clone(), case.data.id.clone())) {
                let cases = tasks.entry(case.task.hash.clone()).or_default();
                if let Some(first) = cases.first() {
                    case.task = first.task.clone();
                }
                cases.push(case);
            }
        }
        self.cases = tasks.into_values().flatten().collect();
    }

    /// The groups that have a task with a weight both here and in `other`.
    pub fn shared_groups<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        self.groups().intersection(&other.groups()).copied().collect()
    }

    /// How many of its cases ask the same as one of `other`.
    pub fn shared_questions(&self, other: &Self) -> usize {
        let question = |case: &Case| case.task.kind.question(&case.data);
        let theirs: HashSet<String> = other.cases.iter().filter_map(question).collect();
        self.cases.iter().filter_map(question).filter(|question| theirs.contains(question)).count()
    }
}
