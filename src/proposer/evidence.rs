//! What the search trials show, task by task: the scores, and a fair sample of the cases that failed and passed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::config::{Config, Direction};
use crate::input::as_text;
use crate::stats::{Moments, derive_seed};
use crate::store::{CandidateId, Manifest, Metrics, RunDir, Stage, Trial, is_private_log, read_journal};
use crate::strategy::tidy;
use crate::task::{TaskSet, log_prefix};
use crate::trial::{Measured, TrialTable};

/// How many passing cases a sample has.
const PASSES: usize = 3;

/// The finished rounds, as far as a proposer may know them.
pub struct SearchState<'a> {
    pub history: &'a [Manifest],
    /// The search tasks, and each candidate's trials of them.
    pub set: &'a TaskSet,
    pub tables: Vec<Option<&'a TrialTable>>,
    /// The axes beside the score, and the candidates that no other beats on all of them.
    pub axes: Vec<(&'a str, Direction)>,
    pub frontier: Vec<CandidateId>,
}

/// One candidate's result on one task: an entry of `tasks.json`.
#[derive(Serialize)]
pub(super) struct TaskScore {
    pub task: String,
    /// How many of its cases were run.
    pub cases: usize,
    pub trials: usize,
    pub passed: usize,
    pub score: Option<f64>,
    pub metrics: Metrics,
}

/// A trial that stands for its case.
pub(super) struct Example {
    pub trial: Trial,
    /// Its traces and its log, by their paths from the folder of `trials.jsonl`.
    pub files: Vec<String>,
}

/// Some of a candidate's failed cases, and then a few that it passed.
#[derive(Default)]
pub(super) struct Sample {
    pub examples: Vec<Example>,
    /// How many cases it failed in all.
    pub failure_count: usize,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let moments: Moments = values.collect();
    (moments.count > 0).then(|| tidy(moments.mean))
}

/// The first of each list, then the second of each, and so on.
fn interleave(lists: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    let mut ranked: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, case)| case).collect()
}

impl SearchState<'_> {
    /// The counted trials of a candidate on one case.
    pub fn trials(&self, id: CandidateId, case: usize) -> impl Iterator<Item = &Measured> {
        self.tables[id.0].into_iter().flat_map(move |table| table.of_case(case))
    }

    /// The mean of a figure over those trials, where it is known.
    pub fn case_mean(
        &self,
        id: CandidateId,
        case: usize,
        figure: impl Fn(&Measured) -> Option<f64>,
    ) -> Option<f64> {
        mean(self.trials(id, case).filter_map(figure))
    }

    /// The names in the goal that may be metrics.
    pub fn goal_metrics<'a>(&'a self, config: &'a Config) -> IndexSet<&'a str> {
        let words =
            config.score.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let axes = self.axes.iter().map(|(name, _)| *name);
        let checks = config.agent_checks.keys().map(String::as_str);
        config.reduce.as_deref().into_iter().chain(axes).chain(checks).chain(words).collect()
    }

    fn task_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.set.by_task().scan(0, |end, cases| {
            *end += cases.len();
            Some(*end - cases.len()..*end)
        })
    }

    /// A candidate's result on each task that it has run.
    pub(super) fn task_scores(&self, id: CandidateId) -> Vec<TaskScore> {
        let score_of = |cases: Range<usize>| {
            let trials = || cases.clone().flat_map(|case| self.trials(id, case));
            let mut metrics = BTreeMap::<&str, Vec<f64>>::new();
            for trial in trials() {
                let seconds = (!trial.metrics.contains_key("seconds")).then_some(("seconds", trial.seconds));
                for (name, value) in
                    trial.metrics.iter().map(|(name, it)| (name.as_str(), *it)).chain(seconds)
                {
                    metrics.entry(name).or_default().push(value);
                }
            }
            let case_score = |case| self.case_mean(id, case, |trial| trial.score);
            TaskScore {
                task: self.set.cases[cases.start].task.id.clone(),
                cases: cases.clone().filter(|case| self.trials(id, *case).next().is_some()).count(),
                trials: trials().count(),
                passed: trials().filter(|trial| trial.has_passed()).count(),
                score: mean(cases.clone().filter_map(case_score)),
                metrics: metrics
                    .into_iter()
                    .filter_map(|(name, all)| Some((name.into(), mean(all.into_iter())?)))
                    .collect(),
            }
        };
        self.task_ranges().map(score_of).filter(|row| row.trials > 0).collect()
    }

    /// The cases that a candidate passed every time, or else those that it did not. Any first part of the list is
    /// spread over the tasks, and within a task over the expected answers.
    pub fn spread(&self, id: CandidateId, passed: bool, seed: u64) -> Vec<usize> {
        let is_wanted = |case: &usize| {
            self.trials(id, *case).next().is_some()
                && self.trials(id, *case).all(Measured::has_passed) == passed
        };
        let of_task = |cases: Range<usize>| {
            let mut wanted: Vec<usize> = cases.clone().filter(is_wanted).collect();
            wanted.sort_by_key(|case| derive_seed(seed, "case", *case as u64));
            // The task with the largest share of such cases comes first.
            let order = (
                usize::MAX - wanted.len() * 1000 / cases.len(),
                derive_seed(seed, "task", cases.start as u64),
            );
            let mut by_answer = IndexMap::<_, Vec<usize>>::new();
            for case in wanted {
                by_answer.entry(as_text(&self.set.cases[case].data.expected)).or_default().push(case);
            }
            (order, interleave(by_answer.into_values()))
        };
        let mut tasks: Vec<_> = self.task_ranges().map(of_task).collect();
        tasks.sort_by_key(|(order, _)| *order);
        interleave(tasks.into_iter().map(|(_, cases)| cases))
    }

    /// Reads a sample with at most this many `failures`.
    pub(super) fn sample(&self, run: &RunDir, id: CandidateId, failures: usize, seed: u64) -> Result<Sample> {
        let [failed, passed] = [false, true].map(|passed| self.spread(id, passed, seed));
        let shown: Vec<usize> =
            failed.iter().take(failures).chain(passed.iter().take(PASSES)).copied().collect();
        Ok(Sample { examples: self.examples(run, id, &shown)?, failure_count: failed.len() })
    }

    /// Reads one trial of each of these cases: a failed one, if there is one.
    fn examples(&self, run: &RunDir, id: CandidateId, cases: &[usize]) -> Result<Vec<Example>> {
        let Some(table) = self.tables[id.0].filter(|_| !cases.is_empty()) else { return Ok(Vec::new()) };
        let key_of = |(at, &case): (usize, &usize)| {
            let counted = table.0.range((case, 0)..=(case, u32::MAX)).filter(|(_, trial)| trial.counted);
            let ((_, repeat), _) = counted.min_by_key(|(_, trial)| trial.has_passed())?;
            Some(((self.set.cases[case].name(), *repeat), at))
        };
        let wanted: HashMap<_, _> = cases.iter().enumerate().filter_map(key_of).collect();
        let folder = run.candidate(id);
        let mut found = BTreeMap::new();
        read_journal(&folder.trials_file(Stage::Search), |trial: Trial| {
            found.extend(wanted.get(&(trial.name(), trial.repeat)).map(|at| (*at, trial)));
        })?;
        let example = |trial: Trial| {
            let log = format!("logs/{}log", log_prefix(&trial.task, trial.case.as_deref(), trial.repeat));
            let is_there = |path: &String| !is_private_log(path) && folder.evaluation(path).exists();
            Example { files: trial.artifacts.iter().cloned().chain([log]).filter(is_there).collect(), trial }
        };
        Ok(found.into_values().map(example).collect())
    }
}
