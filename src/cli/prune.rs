//! `metaharness prune`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::flags::GoalFlags;
use super::output::{print, print_json, say, typed};
use super::study::StudyFlags;
use crate::config::{Overrides, Pruning, parse_time};
use crate::report::{pruning_text, summary, verdict_lines};
use crate::run::{PruningResult, prune};
use crate::store::{Outcome, read_optional_json};
use crate::strategy::VerdictStatus;

/// Which parts of my AGENTS.md earn their place? Measure each, and judge a shorter file
///
/// Random subsets of the file's sections are run, so that every trial informs every section. No proposer is called.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness prune AGENTS.md --backend claude --max-usd 200 -j 4\n  metaharness prune prompt.md --by rule --pin 'Never push' --max-trials 1200"
)]
pub struct Arguments {
    /// A Markdown or text file of the baseline
    #[arg(required_unless_present = "resume")]
    file: Option<String>,
    /// What to measure: the parts under headings, or each paragraph and list item [default: section, if it has two]
    #[arg(long, value_name = "PART", value_parser = ["section", "rule"])]
    by: Option<String>,
    /// A part that stays, by its number or a piece of its title; may be repeated
    #[arg(long, value_name = "PART")]
    pin: Vec<String>,
    /// Run no more subsets after this long, such as 3600 or 8h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_time: Option<f64>,
    /// Run the baseline's trials again, even if `check` or `ablate` has just run them
    #[arg(long)]
    fresh_baseline: bool,
    #[command(flatten)]
    flags: StudyFlags,
    #[command(flatten)]
    goal: GoalFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let Self { file, by, pin, max_time, fresh_baseline, flags, goal } = self;
        let pruning =
            Pruning { file: file.unwrap_or_default(), by_rule: by.as_deref() == Some("rule"), pins: pin };
        let overrides = Overrides {
            max_time,
            fresh_baseline,
            reduce: goal.reduce,
            margin: goal.margin,
            ..flags.overrides()
        };
        let ran = flags
            .run("prune", |observer| prune(&flags.project, pruning, overrides, &flags.choice(), observer))?;
        let view = &ran.view;
        let result: Option<PruningResult> = read_optional_json(&view.dir.pruning_file())?;
        let Some(result) = result.filter(|_| ran.error.is_none()) else { return Ok(ran.report_unfinished()) };
        if flags.json {
            let mut row = summary(view);
            row.insert("pruning".into(), json!(result));
            print_json(&row)?;
        } else {
            let last = view.manifests.last().filter(|last| !last.valid);
            let refused =
                last.map(|last| format!("The shorter file {}.\n", last.outcome_summary)).unwrap_or_default();
            print(&format!("{}{refused}\n{}\n", pruning_text(&result), verdict_lines(view).join("\n  ")))?;
        }
        if !ran.is_finished() {
            return Ok(ran.report_unfinished());
        }
        if view.board.verdict.as_ref().is_some_and(|verdict| verdict.status == VerdictStatus::Regressed) {
            say(
                "Keep the whole file. The parts that were left out matter together, as they do when several say the same. \
                 Start a new run with --pin, or prune by section.",
            );
        } else if view.best().is_some_and(|best| best.outcome == Outcome::Keep) {
            let run = typed(view.dir.path());
            say(&format!(
                "To see the shorter file: metaharness diff {run}\nTo take it: metaharness apply {run}"
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
