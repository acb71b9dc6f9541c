//! One tree's trials in one stage, as far as the search needs them in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU64;

use crate::input::as_text;
use crate::process::clip;
use crate::store::{BrokenTrials, Metrics, Reading, Trial, TrialStatus};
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
    /// The skills that a solver has loaded, if that is known.
    pub skills: Option<BTreeSet<String>>,
    pub changed_checkout: bool,
    pub returncode: Option<i32>,
    /// The round that paid for it.
    pub round: u32,
    pub reading: Reading,
    /// Shortened, and only for a task that is a single case.
    pub feedback: Box<str>,
    /// A hash of what the harness printed, unless that was nothing.
    pub output: Option<NonZeroU64>,
    /// Whether the search has asked for it. Other trials are only in the cache, and are in no total.
    pub counted: bool,
}

impl Measured {
    /// A trial whose objective is `value`. It is not counted yet.
    pub(super) fn of(value: Result<f64, String>, trial: Trial) -> Self {
        let text = as_text(&trial.output);
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let output = NonZeroU64::new(hasher.finish()).filter(|_| !trial.output.is_null() && !text.is_empty());
        let Trial { status, score, seconds, metrics, changed_checkout, returncode, round, .. } = trial;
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
            round,
            skills: trial.skills,
            reading: trial.reading,
            feedback,
            output,
            counted: false,
        }
    }

    pub fn has_passed(&self) -> bool {
        self.status == TrialStatus::Passed
    }

    /// Whether it crashed or timed out, or failed after model calls of which none was answered.
    pub fn is_broken(&self) -> bool {
        let metric = |name| self.metrics.get(name).copied();
        match self.status {
            TrialStatus::Error | TrialStatus::Timeout => true,
            TrialStatus::Failed => metric("model_calls") > Some(0.0) && metric("tokens") == Some(0.0),
            TrialStatus::Passed => false,
        }
    }

    /// Whether it earned any score. One that crashed or failed outright may have given up.
    pub fn is_answer(&self) -> bool {
        let has_failed = self.status == TrialStatus::Failed && self.score.is_none_or(|score| score <= 0.0);
        !self.is_broken() && !has_failed
    }

    /// A metric, if it is known. `seconds` and `tokens` need not be reported as such, and `cost` is short for `cost_usd`.
    pub fn figure(&self, name: &str) -> Option<f64> {
        let reported = |name: &str| self.metrics.get(name).copied();
        match name {
            "seconds" => reported(name).or(Some(self.seconds)),
            "tokens" => {
                reported(name).or_else(|| Some(reported("input_tokens")? + reported("output_tokens")?))
            }
            "cost" => reported(name).or_else(|| self.figure("cost_usd")),
            "cost_usd" if self.has_no_cost() => None,
            _ => reported(name),
        }
    }

    /// Whether it used a model, and yet has no cost above 0.
    pub fn has_no_cost(&self) -> bool {
        let is_positive = |name: &str| self.metrics.get(name).is_some_and(|value| *value > 0.0);
        ["tokens", "input_tokens", "output_tokens"].into_iter().any(is_positive) && !is_positive("cost_usd")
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
    /// The counted trials of one case.
    pub fn of_case(&self, case: usize) -> impl Iterator<Item = &Measured> + Clone {
        // A range with two ends would search the tree twice.
        let own = self.0.range((case, 0)..).take_while(move |((at, _), _)| *at == case);
        own.map(|(_, trial)| trial).filter(|trial| trial.counted)
    }

    /// How many trials count.
    pub fn count(&self) -> usize {
        self.0.values().filter(|trial| trial.counted).count()
    }

    /// The errors and timeouts among the trials that count.
    pub fn broken(&self) -> BrokenTrials {
        let count = |status| self.0.values().filter(|trial| trial.counted && trial.status == status).count();
        BrokenTrials { errors: count(TrialStatus::Error), timeouts: count(TrialStatus::Timeout) }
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
                let is_measured = trial.status == TrialStatus::Passed || trial.reading.is_timeout_score;
                !is_measured && (is_check || trial.status != TrialStatus::Failed)
            };
            let each = weight / self.of_case(at).count() as f64;
            for trial in self.of_case(at) {
                share.add(broke(trial).into(), each);
            }
        }
        share.get().unwrap_or(0.0)
    }
}
