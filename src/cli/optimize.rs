//! `metaharness optimize`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::flags::RunFlags;
use super::newest::find_run;
use super::output::{is_terminal, print, print_json, report_error, say, typed};
use super::progress::Progress;
use crate::config::{RunOptions, runs_dir_of};
use crate::process::listen_for_interrupts;
use crate::report::{RunView, stopping, summary, verdict_lines};
use crate::run::{Ended, RunChoice, optimize};
use crate::store::{Outcome, RunDir, StopReason};
use crate::strategy::with_decimals;

/// Improve a project's harness, and say whether the winner is really better
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness optimize --backend claude --budget 10 --max-usd 20 -j 4\n  metaharness optimize --resume --budget 20\n  metaharness optimize --edit train.py --eval 'python train.py' \\\n    --minimize 'val_loss: (\\S+)'"
)]
pub struct Arguments {
    /// The project folder, or its config file
    #[arg(default_value = ".")]
    pub(super) project: PathBuf,
    /// The run's folder name [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub(super) run_name: Option<String>,
    /// Continue the run of --run-name, or else the newest one
    #[arg(long)]
    pub(super) resume: bool,
    /// Start at that run's winner, with its history as evidence; the verdict is still against the baseline
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    /// Print the run's summary as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) flags: RunFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        listen_for_interrupts()?;
        let progress = Progress::new(true);
        let from = self.from.map(|run| earlier_run(&self.project, &run)).transpose()?;
        let choice = RunChoice { name: self.run_name, resume: self.resume, from };
        let options = RunOptions::optimize(self.flags.into());
        let Ended { run, error } = optimize(&self.project, options, &choice, &|event| progress.show(event))?;
        drop(progress);
        let resume = format!(
            "metaharness optimize {} --resume --run-name {}",
            typed(&self.project),
            typed(run.id().as_ref())
        );
        let view = RunView::open(run);
        let Some(error) = error else {
            let view = view?;
            say(&format!("\n{}\n{}", stopping(&view), next_steps(&view, &resume)));
            return if self.json { print_json(&summary(&view)) } else { print(&ending(&view)) };
        };
        let status = report_error(&error.into_error());
        if view.as_ref().is_ok_and(|view| view.board.stop_reason != Some(StopReason::BrokenBaseline))
            || view.is_err()
        {
            let budget = view.as_ref().ok().and_then(used_budget);
            let more = budget.map(|budget| format!(" --budget {}", budget * 2)).unwrap_or_default();
            say(&format!("What was finished is saved. To go on: {resume}{more}"));
        }
        if self.json
            && let Ok(view) = &view
        {
            print_json(&summary(view))?;
        }
        Ok(status)
    }
}

/// The run that `--from` means: the project's run of that name, or else whatever other commands would take it for.
fn earlier_run(project: &Path, run: &Path) -> Result<RunDir> {
    let named = runs_dir_of(project).join(run);
    Ok(find_run(Some(if RunDir::at(&named).config_file().exists() { &named } else { run }))?.dir)
}

/// Returns the budget if a failing proposer has used it up. A resume then needs a larger `--budget` to do anything.
fn used_budget(view: &RunView) -> Option<u32> {
    let is_failing = view.board.stop_reason == Some(StopReason::ProposerFailing);
    let rounds = view.manifests.last()?.round;
    (is_failing && rounds >= view.config.budget).then_some(rounds)
}

fn next_steps(view: &RunView, resume: &str) -> String {
    let run = typed(view.dir.path());
    let mut steps = vec![
        ("charts and traces", format!("metaharness report {run} --out report.html")),
        ("every candidate", format!("metaharness ledger {run}")),
    ];
    if view.best().is_some_and(|best| best.outcome == Outcome::Keep) {
        steps.push(("what changed", format!("metaharness diff {run}")));
        steps.push(("take the winner", format!("metaharness apply {run} [--branch NAME]")));
        steps.push(("the winner's files", format!("metaharness checkout {run} best --to DIR")));
    }
    steps.extend(
        match view.board.stop_reason {
            Some(StopReason::Budget) => {
                Some(format!("{resume} --budget {}", (view.config.budget * 2).max(1)))
            }
            Some(StopReason::MaxUsd) => Some(format!("{resume} --max-usd USD")),
            Some(StopReason::MaxTrials) => Some(format!("{resume} --max-trials N")),
            Some(StopReason::MaxTime) => Some(resume.to_owned()),
            _ => None,
        }
        .map(|command| ("search on", command)),
    );
    format!(
        "Next:\n{}",
        steps.iter().map(|(what, command)| format!("  {what:<19}{command}\n")).collect::<String>()
    )
}

/// The verdict, after the `key=value` lines that scripts read.
fn ending(view: &RunView) -> String {
    let mut text = String::new();
    if !is_terminal() {
        let best = view.best();
        text = format!(
            "run_dir={}\nbest_candidate_id={}\nbest_objective={}\nbest_workspace_dir={}\n",
            view.dir.path().display(),
            best.map(|best| best.candidate_id.to_string()).unwrap_or_default(),
            best.and_then(|best| best.objective).map(|score| with_decimals(score, 3)).unwrap_or_default(),
            best.and_then(|best| view.workspace(best)).unwrap_or_default().display(),
        );
    }
    text + &verdict_lines(view).join("\n  ") + "\n"
}
