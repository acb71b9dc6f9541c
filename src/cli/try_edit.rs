//! `metaharness try`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::{print, print_json};
use crate::input::as_text;
use crate::proposer::{TriedCase, TryRequest, TryResult, ask_to_try};
use crate::report::shorten;
use crate::stats::Moments;
use crate::store::TrialStatus;
use crate::strategy::figure;

/// For a proposer, in its workspace: run a few search cases on the edit so far
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness try\n  metaharness try --cases 10\n  metaharness try tickets/17 tickets/40"
)]
pub struct Arguments {
    /// Cases or tasks to run [default: cases that the parent failed and passed, in equal parts]
    #[arg(value_name = "CASE")]
    names: Vec<String>,
    /// How many cases to run [default: 6, or half of the trials that are left]
    #[arg(long, value_name = "N")]
    cases: Option<NonZeroUsize>,
    /// Print the trials as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let request = TryRequest { count: self.cases.map(NonZeroUsize::get), names: self.names };
        let here = std::env::current_dir()?;
        let (result, records) = ask_to_try(&here, &request)?;
        if self.json {
            return print_json(
                &json!({"cases": result.trials, "trials_left": result.trials_left, "note": result.note}),
            );
        }
        let records = records.strip_prefix(&here).unwrap_or(&records).display();
        let lines: String = result.trials.iter().map(case_line).collect();
        let note =
            result.note.as_ref().map(|why| format!("Not all cases were run: {why}.\n")).unwrap_or_default();
        print(&format!(
            "{lines}{}\n{note}Trials and logs are in {records}. Trials left: {}.\n",
            total(&result),
            result.trials_left
        ))
    }
}

fn score(value: Option<f64>) -> String {
    value.map_or("no score".into(), figure)
}

fn case_line(TriedCase { trial, parent_score, parent_passed }: &TriedCase) -> String {
    let has_passed = trial.status == TrialStatus::Passed;
    let change = match (parent_passed, has_passed) {
        (Some(false), true) => ", fixed",
        (Some(true), false) => ", BROKEN",
        _ => "",
    };
    let why = match trial.feedback.trim() {
        _ if has_passed => String::new(),
        "" => format!(
            ": expected {}, got {}",
            shorten(&trial.expected.to_string(), 100),
            shorten(&trial.output.to_string(), 200)
        ),
        feedback => format!(": {}", shorten(feedback, 300)),
    };
    let status = as_text(&json!(trial.status)).into_owned();
    format!(
        "{}  {status}, {} (parent {}){change}{why}\n",
        trial.name(),
        score(trial.score),
        score(*parent_score)
    )
}

/// Compares the edit with its parent on the cases for which both have a score.
fn total(result: &TryResult) -> String {
    let cases = &result.trials;
    let passed = cases.iter().filter(|case| case.trial.status == TrialStatus::Passed).count();
    let before = cases.iter().filter(|case| case.parent_passed == Some(true)).count();
    let counts = format!("{passed} of {} passed, and {before} with the parent.", cases.len());
    let pairs = cases.iter().filter_map(|case| case.trial.score.zip(case.parent_score));
    let own: Moments = pairs.clone().map(|pair| pair.0).collect();
    let parents: Moments = pairs.map(|pair| pair.1).collect();
    match own.count {
        0 => counts,
        _ => format!(
            "{counts} The mean score is {}, and the parent's {}.",
            figure(own.mean),
            figure(parents.mean)
        ),
    }
}
