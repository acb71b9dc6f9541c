//! The `metric` task: a command prints a number, which is the score.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::harness::{Harness, broken_status};
use super::kind::{Configurable, TaskFault, required};
use super::{Loader, Payment, Properties, Start, TaskRun, TaskType};
use crate::budget::Halt;
use crate::config::number_pattern;
use crate::env::{Input, Use};
use crate::grader::{ScoreLine, ScoreRange};
use crate::input::JsonPlace;
use crate::process::DeadlineChange;
use crate::store::TrialStatus;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Runs in the workspace.
    command: Option<String>,
    /// A regular expression whose group finds the number. Without it, the last line must hold the score.
    pattern: Option<String>,
}

pub struct Metric {
    command: String,
    pattern: Option<Regex>,
}

impl Configurable for Metric {
    const NAME: &'static str = "metric";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, _: &mut Loader) -> Result<Self, TaskFault> {
        Ok(Self {
            command: required("command", &options.command)?,
            pattern: options
                .pattern
                .as_deref()
                .map(|pattern| number_pattern(pattern, "`pattern`"))
                .transpose()?,
        })
    }
}

impl TaskType for Metric {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: false,
            score: ScoreRange::Measurement,
            payment: Payment::Metered,
            start: Start::PerCase,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::command(&self.command, Use::Scorer)]
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let harness = Harness { run, command: &self.command };
        let case = run.only_case();
        // The last match may lie in the part of a long output that is not kept, so each line is searched as it comes.
        let mut streamed = None;
        let (finished, usage) = harness.run_case(case, |program| {
            streamed = None;
            let mut follow = |line: &[u8]| {
                if let Some(pattern) = &self.pattern
                    && let Some(found) = last_match(pattern, &String::from_utf8_lossy(line))
                {
                    streamed = Some(found.to_owned());
                }
                DeadlineChange::Same
            };
            harness.attempt(harness.execute(program, &mut follow)?)
        })?;
        let line = ScoreLine::read(&finished.stdout).unwrap_or_default();
        let score = match &self.pattern {
            None => line.score.ok_or("its last line has no finite score, as in {\"score\": 0.8}".to_owned()),
            Some(pattern) => last_match(pattern, finished.stdout_tail())
                .or(streamed.as_deref())
                .or_else(|| last_match(pattern, &finished.stderr))
                .ok_or(format!("nothing it printed matches `{pattern}`"))
                .and_then(|text| finite(text).ok_or(format!("`{text}` is not a finite number"))),
        };
        let trial = match score {
            _ if !finished.succeeded() => {
                run.trial(case, broken_status(&finished), None, &finished.explain())
            }
            Ok(score) => run.trial(case, TrialStatus::Passed, Some(score), &line.feedback),
            Err(why) => run.trial(case, TrialStatus::Error, None, &why),
        };
        harness.save(trial, line.metrics, &finished, &usage)
    }
}

/// A finite number, perhaps followed by punctuation.
fn finite(text: &str) -> Option<f64> {
    text.trim().trim_end_matches([',', ';', '.']).parse().ok().filter(|number: &f64| number.is_finite())
}

/// The first group that took part in the pattern's last match.
fn last_match<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    let captures = pattern.captures_iter(text).last()?;
    Some(captures.iter().skip(1).flatten().next().map_or("", |group| group.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_last_match_does_not_fall_back_on_an_earlier_one() {
        let pattern = Regex::new(r"loss: (\S+)").unwrap();
        assert_eq!(last_match(&pattern, "loss: 3, loss: 2, done").and_then(finite), Some(2.0));
        assert_eq!(last_match(&pattern, "loss: 3\nloss: nan").and_then(finite), None);
    }
}
