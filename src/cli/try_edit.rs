//! `metaharness try`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::{print, print_json};
use crate::input::as_text;
use crate::proposer::{TriedCase, TryRequest, TryResult, ask_to_try, exchange_line, feedback_line};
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

fn case_line(
    TriedCase { trial, parent_score, parent_passed, metrics, parent_metrics }: &TriedCase,
) -> String {
    let has_passed = trial.status == TrialStatus::Passed;
    let status = json!(trial.status);
    let mut line = format!(
        "{}  {}, {} (parent {})",
        trial.name(),
        as_text(&status),
        score(trial.score),
        score(*parent_score)
    );
    for (name, before) in parent_metrics {
        let now = metrics.get(name).copied();
        line += &format!(", {name} {} (parent {})", now.map_or("unknown".into(), figure), figure(*before));
    }
    line += match (parent_passed, has_passed) {
        (Some(false), true) => ", fixed",
        (Some(true), false) => ", BROKEN",
        _ => "",
    };
    let causes =
        [feedback_line(trial), exchange_line(trial)].into_iter().filter(|it| !has_passed && !it.is_empty());
    line + &causes.map(|cause| format!("\n    {cause}")).collect::<String>() + "\n"
}

/// What was fixed and broken. A mean would mislead, since the cases were chosen by the parent's results.
fn total(result: &TryResult) -> String {
    let count = |has_passed_before: bool| {
        let cases = result.trials.iter().filter(|case| case.parent_passed == Some(has_passed_before));
        let changed =
            cases.clone().filter(|case| (case.trial.status == TrialStatus::Passed) != has_passed_before);
        format!("{} of {}", changed.count(), cases.count())
    };
    format!(
        "It fixes {} that the parent failed, and breaks {} that it passed. So few cases do not show its score.",
        count(false),
        count(true)
    )
}
