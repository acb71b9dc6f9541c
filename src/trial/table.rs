//! One tree's trials in one stage, as far as the search needs them in memory.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::process::clip;
use crate::store::{Metrics, Trial, TrialStatus};
use crate::strategy::tidy;
use crate::task::TaskSet;

/// What is remembered of a trial.
pub struct Measured {
    /// The objective, or why there is none.
    pub value: Result<f64, Box<str>>,
    pub status: TrialStatus,
    pub score: Option<f64>,
    pub seconds: f64,
    pub metrics: Metrics,
    pub changed_checkout: bool,
    pub returncode: Option<i32>,
    /// Shortened, and only for a task that is a single case.
    pub feedback: Box<str>,
    /// Whether the search has asked for it. Other trials are only in the cache, and are in no total.
    pub counted: bool,
}

impl Measured {
    /// A trial whose objective is `value`. It is not counted yet.
    pub(super) fn of(value: Result<f64, String>, trial: Trial) -> Self {
        let Trial { status, score, seconds, metrics, changed_checkout, returncode, .. } = trial;
        let feedback = if trial.case.is_none() { clip(&trial.feedback, 400).into() } else { Box::default() };
        let value = value.map_err(String::into_boxed_str);
        Self {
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
}

/// Trials by case and repeat.
#[derive(Default)]
pub struct TrialTable(pub BTreeMap<(usize, u32), Measured>);

/// A weighted mean.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: f64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: f64) {
        self.sum += value * weight;
        self.weight += weight;
    }

    /// Rounded to 13 digits, so that ten tenths make 1.
    fn get(self) -> Option<f64> {
        (self.weight > 0.0).then(|| tidy(self.sum / self.weight))
    }
}

impl TrialTable {
    fn of_case(&self, case: usize) -> impl Iterator<Item = &Measured> + Clone {
        self.0.range((case, 0)..=(case, u32::MAX)).map(|(_, trial)| trial).filter(|trial| trial.counted)
    }

    /// How many trials count.
    pub fn count(&self) -> usize {
        self.0.values().filter(|trial| trial.counted).count()
    }

    /// Each case's mean objective.
    pub fn case_means(&self, cases: usize) -> Vec<Option<f64>> {
        let mean = |case| {
            let (sum, count) = self
                .of_case(case)
                .filter_map(|trial| trial.value.as_ref().ok())
                .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        (0..cases).map(mean).collect()
    }

    /// The objective, over the cases that were run.
    pub fn objective(&self, set: &TaskSet) -> Option<f64> {
        let mut mean = Mean::default();
        for (value, weight) in self.case_means(set.cases.len()).into_iter().zip(set.weights()) {
            if let Some(value) = value {
                mean.add(value, weight);
            }
        }
        mean.get()
    }

    /// The weighted mean of each metric over the trials that report it, with `score` and `seconds`.
    pub fn metrics(&self, set: &TaskSet) -> Metrics {
        let mut means = BTreeMap::<&str, Mean>::new();
        let mut score = Mean::default();
        let mut seconds = Mean::default();
        for (case, weight) in set.weights().into_iter().enumerate() {
            let share = weight / self.of_case(case).count() as f64;
            for trial in self.of_case(case) {
                for (name, value) in &trial.metrics {
                    means.entry(name).or_default().add(*value, share);
                }
                if let Some(value) = trial.score {
                    score.add(value, share);
                }
                seconds.add(trial.seconds, share);
            }
        }
        means.entry("seconds").or_insert(seconds);
        means.insert("score", score);
        let mut metrics: Metrics =
            means.into_iter().filter_map(|(name, mean)| Some((name.to_owned(), mean.get()?))).collect();
        if let Some(score) = score.get() {
            let total: f64 = set.tasks().map(|task| task.weight).sum();
            metrics.extend([("weight_hit".into(), tidy(score * total)), ("weight_total".into(), total)]);
        }
        metrics
    }

    /// The weighted share of trials that crashed or timed out. With `checks`, failed commands and phrases count too.
    pub fn share_broken(&self, set: &TaskSet, checks: bool) -> f64 {
        let mut share = Mean::default();
        for (at, (case, weight)) in set.cases.iter().zip(set.weights()).enumerate() {
            let is_check = checks && case.task.properties.is_check();
            let broke = |trial: &Measured| {
                trial.status != TrialStatus::Passed && (is_check || trial.status != TrialStatus::Failed)
            };
            let each = weight / self.of_case(at).count() as f64;
            for trial in self.of_case(at) {
                share.add(broke(trial).into(), each);
            }
        }
        share.get().unwrap_or(0.0)
    }

    /// The cases that did not pass every time, and how many were run.
    fn failures(&self, cases: std::ops::Range<usize>) -> (Vec<usize>, usize) {
        let fails = |&case: &usize| self.of_case(case).any(|trial| trial.status != TrialStatus::Passed);
        (
            cases.clone().filter(fails).collect(),
            cases.filter(|&case| self.of_case(case).next().is_some()).count(),
        )
    }

    /// One line on what passed, with up to eight failures.
    pub fn summary(&self, set: &TaskSet) -> String {
        let (failed, run) = self.failures(0..set.cases.len());
        let mut summary = format!("{} of {run} passed", run - failed.len());
        if !failed.is_empty() {
            let names: Vec<String> = failed.iter().take(8).map(|&case| set.cases[case].name()).collect();
            summary +=
                &format!("; failed: {}{}", names.join(", "), if failed.len() > 8 { ", …" } else { "" });
        }
        summary
    }

    /// The content of `evaluation/result.json`. `objective` is `None` for a candidate that has no score.
    pub fn result(&self, set: &TaskSet, stage: &str, objective: Option<f64>) -> Value {
        let mut results = serde_json::Map::new();
        let mut details = Vec::new();
        let mut start = 0;
        for cases in set.by_task() {
            let task = &cases[0].task;
            let (failed, run) = self.failures(start..start + cases.len());
            start += cases.len();
            if run > 0 {
                let (short, long) = if failed.is_empty() { ("pass", "passed") } else { ("fail", "failed") };
                results.insert(task.id.clone(), short.into());
                // A failed repeat, if there is one.
                let telling = self.of_case(start - 1).min_by_key(|trial| trial.status == TrialStatus::Passed);
                let message = match telling.filter(|trial| !trial.feedback.is_empty()) {
                    Some(trial) => trial.feedback.to_string(),
                    None => format!("{} of {run} passed", run - failed.len()),
                };
                let mut detail =
                    json!({"id": task.id, "status": long, "message": message, "weight": task.weight});
                if let Some(code) = telling.and_then(|trial| trial.returncode) {
                    detail["returncode"] = code.into();
                }
                details.push(detail);
            }
        }
        json!({
            "objective": objective,
            "summary": self.summary(set),
            "metrics": self.metrics(set),
            "metadata": {"stage": stage, "task_results": results, "details": details},
        })
    }
}
