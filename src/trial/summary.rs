//! A table of trials in words, and as `evaluation/result.json`.

use std::ops::Range;

use serde_json::{Value, json};

use super::{Measured, TrialTable};
use crate::grader::ScoreRange;
use crate::input::plural;
use crate::stats::differ;
use crate::strategy::figure;
use crate::task::{Case, TaskSet};

/// How many failed cases a summary names.
const MOST_NAMED: usize = 8;

impl TrialTable {
    /// Those of these cases that did not pass every time.
    fn failures(&self, cases: Range<usize>) -> impl Iterator<Item = usize> {
        cases.filter(|&case| !self.of_case(case).all(Measured::has_passed))
    }

    /// How many of these cases passed, and the share that this is. `None` if none was run. Where the repeats of a case
    /// disagree it counts trials, since few cases of a noisy task pass every time.
    fn passes(&self, cases: impl Iterator<Item = usize>, verb: &str) -> Option<(String, f64)> {
        let counts = |case| {
            (self.of_case(case).filter(|trial| trial.has_passed()).count(), self.of_case(case).count())
        };
        let run: Vec<(usize, usize)> = cases.map(counts).filter(|(_, all)| *all > 0).collect();
        let (passed, all, noun) = if run.iter().all(|(passed, all)| *passed == 0 || passed == all) {
            (run.iter().filter(|(passed, _)| *passed > 0).count(), run.len(), "")
        } else {
            (run.iter().map(|case| case.0).sum(), run.iter().map(|case| case.1).sum(), "trials ")
        };
        (all > 0).then(|| (format!("{passed} of {all} {noun}{verb}"), passed as f64 / all as f64))
    }

    /// One line that agrees with the score, and then the first failures after a semicolon.
    pub fn summary(&self, set: &TaskSet) -> String {
        let of_kind = |is_number: bool| {
            let is_kind = move |case: &usize| {
                (set.cases[*case].task.properties.score == ScoreRange::Measurement) == is_number
            };
            (0..set.cases.len()).filter(is_kind)
        };
        let checks = self.passes(of_kind(false), "passed");
        let numbers = self.passes(of_kind(true), "gave a number");
        let pass_rate = checks.as_ref().filter(|_| numbers.is_none()).map(|(_, share)| *share);
        let mut parts: Vec<String> = checks.into_iter().chain(numbers).map(|(words, _)| words).collect();
        if parts.is_empty() {
            return "no case was run".into();
        }
        // Weights, partial marks and measurements all make the score something other than the pass rate.
        let score = self
            .metrics(set)
            .remove("score")
            .filter(|score| pass_rate.is_none_or(|rate| differ(rate, *score)));
        parts.extend(score.map(|score| format!("for a mean score of {}", figure(score))));
        parts.extend(
            self.broken()
                .in_words()
                .map(|broken| format!("with {broken} in {}", plural(self.count(), "trial"))),
        );
        let mut summary = parts.join(", ");
        let failures: Vec<&Case> = self.failures(0..set.cases.len()).map(|case| &set.cases[case]).collect();
        // The tasks take turns, so that one data set does not hide the others.
        let by_task = failures.chunk_by(|a, b| a.task.id == b.task.id);
        let mut ranked: Vec<_> =
            by_task.flat_map(|cases| cases.iter().take(MOST_NAMED + 1).enumerate()).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut names: Vec<String> =
            ranked.iter().take(MOST_NAMED + 1).map(|(_, case)| case.name()).collect();
        if let Some(last) = names.get_mut(MOST_NAMED) {
            *last = "…".into();
        }
        if !names.is_empty() {
            summary += &format!("; failed: {}", names.join(", "));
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
            let own = start..start + cases.len();
            start = own.end;
            let verb =
                if task.properties.score == ScoreRange::Measurement { "gave a number" } else { "passed" };
            let Some((passes, _)) = self.passes(own.clone(), verb) else { continue };
            let (short, long) =
                if self.failures(own).next().is_none() { ("pass", "passed") } else { ("fail", "failed") };
            results.insert(task.id.clone(), short.into());
            // A failed repeat, if there is one.
            let telling = self.of_case(start - 1).min_by_key(|trial| trial.has_passed());
            let feedback = telling.map(|trial| trial.feedback.to_string()).filter(|text| !text.is_empty());
            let message = feedback.unwrap_or(passes);
            let mut detail =
                json!({"id": task.id, "status": long, "message": message, "weight": task.weight});
            if let Some(code) = telling.and_then(|trial| trial.returncode) {
                detail["returncode"] = code.into();
            }
            details.push(detail);
        }
        json!({
            "objective": objective,
            "summary": self.summary(set),
            "metrics": self.metrics(set),
            "metadata": {"stage": stage, "task_results": results, "details": details},
        })
    }
}
