//! `metaharness verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::flags::GoalFlags;
use super::output::{print, print_json, say};
use super::study::StudyFlags;
use crate::config::{Direction, Overrides};
use crate::report::{summary, verdict_lines, verification_markdown};
use crate::run::verify;
use crate::store::{BrokenTrials, Verdict};
use crate::strategy::VerdictStatus;

/// The exit status of a verdict that --fail-on names.
const FAILED_ON: u8 = 3;

/// Is this edit better or worse? Compare today's files with a commit or a folder
///
/// It is the verdict of `optimize` without the search. No proposer is called.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness verify --against HEAD\n  metaharness verify --against origin/main --markdown --fail-on regressed\n  metaharness verify --against main --backend codex --max-usd 30"
)]
pub struct Arguments {
    /// The same as --project
    #[arg(value_name = "PROJECT", conflicts_with = "project")]
    folder: Option<PathBuf>,
    /// The commit, or the folder, that has the other version
    #[arg(long, value_name = "REF_OR_DIR", required_unless_present = "resume")]
    against: Option<String>,
    /// Print a comment for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Exit with 3 on these verdicts
    #[arg(long, value_name = "STATUS", value_delimiter = ',', value_parser = ["regressed", "inconclusive", "unchanged"])]
    fail_on: Vec<String>,
    #[command(flatten)]
    flags: StudyFlags,
    #[command(flatten)]
    goal: GoalFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let Self { folder, against, markdown, fail_on, mut flags, goal } = self;
        flags.project = folder.unwrap_or(flags.project);
        let overrides = Overrides { reduce: goal.reduce, margin: goal.margin, ..flags.overrides() };
        let needs_claim =
            fail_on.iter().any(|it| it == "regressed") && !fail_on.iter().any(|it| it == "inconclusive");
        let ran = flags.run("verify", |observer| {
            verify(&flags.project, against, needs_claim, overrides, &flags.choice(), observer)
        })?;
        let view = &ran.view;
        let Some(verdict) = view.board.verdict.as_ref().filter(|_| ran.is_finished()) else {
            return Ok(ran.report_unfinished());
        };
        if flags.json {
            print_json(&summary(view))?;
        } else if markdown {
            print(&verification_markdown(view))?;
        } else {
            print(&(verdict_lines(view).join("\n  ") + "\n"))?;
        }
        if let Some(why) = doubt(verdict, !fail_on.is_empty() && view.config.direction == Direction::Maximize)
        {
            say(&format!("{why}, so this is neither a pass nor a fail."));
            return Ok(ExitCode::FAILURE);
        }
        let has_failed = fail_on.iter().any(|status| status == verdict.status.name());
        Ok(if has_failed { ExitCode::from(FAILED_ON) } else { ExitCode::SUCCESS })
    }
}

/// Why the trials did not measure the two sides, if they did not. A check in CI must not pass because they broke, and a
/// test runner that is missing only shows as a score of 0.
fn doubt(verdict: &Verdict, needs_a_score: bool) -> Option<&'static str> {
    let trials = verdict.trials.filter(|trials| *trials > 0);
    let is_mostly_broken = |side: BrokenTrials| Some(4 * (side.errors + side.timeouts)) > trials;
    if verdict.status == VerdictStatus::Unchanged && trials.is_none() {
        None
    } else if verdict.delta.is_none() || verdict.voided.is_some() {
        Some("The trials did not measure the two sides")
    } else if is_mostly_broken(verdict.baseline_broken) && is_mostly_broken(verdict.best_broken) {
        Some("Most trials of both sides crashed or timed out")
    } else {
        (needs_a_score && [verdict.baseline, verdict.best] == [Some(0.0); 2])
            .then_some("Both sides score 0, as they would if a test runner were missing")
    }
}
