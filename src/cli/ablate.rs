//! `metaharness ablate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::flags::PlacementFlags;
use super::output::{print, print_json, report_error, say, typed};
use super::progress::Progress;
use crate::config::Overrides;
use crate::process::listen_for_interrupts;
use crate::report::{RunView, ablation_text, spending};
use crate::run::{Ended, RunChoice, RunError, ablate};

/// Does my AGENTS.md help at all? Compare the project with and without some files
///
/// Every task, held-out ones included, runs both ways, in pairs. No proposer is called.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness ablate --backend claude --max-usd 30 -j 4\n  metaharness ablate .claude/skills\n  metaharness ablate --resume --max-usd 50"
)]
pub struct Arguments {
    /// Files, folders or globs of the baseline to leave out [default: AGENTS.md, CLAUDE.md and GEMINI.md]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// The project folder, or its config file
    #[arg(long, default_value = ".")]
    project: PathBuf,
    /// The solver of `agent` tasks that name none
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// That solver's model
    #[arg(long)]
    model: Option<String>,
    /// How often each case runs each way [default: 2 for agent tasks]
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// Cap the dollars spent, resumes included
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// How many trials run at once [default: 1]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Seeds samples and trials [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The run's folder name [default: a new one]
    #[arg(long, value_name = "NAME")]
    run_name: Option<String>,
    /// Continue the run of --run-name, or else the newest ablation
    #[arg(long)]
    resume: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: PlacementFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        listen_for_interrupts()?;
        let Self {
            files,
            project,
            backend,
            model,
            repeats,
            max_usd,
            jobs,
            seed,
            run_name,
            resume,
            json,
            placement,
        } = self;
        let overrides = Overrides {
            backend,
            model,
            repeats,
            max_usd,
            jobs,
            seed,
            placement: placement.into(),
            ..Overrides::default()
        };
        let progress = Progress::new(false);
        let choice = RunChoice { name: run_name, resume };
        let (Ended { run, error }, ablation) =
            ablate(&project, files, overrides, choice, &|event| progress.show(event))?;
        drop(progress);
        let again = format!(
            "metaharness ablate --project {} --resume --run-name {}",
            typed(&project),
            typed(run.id().as_ref())
        );
        let view = RunView::open(run)?;
        say(&format!("Spent: {}. The trials are in {}.", spending(&view.board), typed(view.dir.path())));
        match (error, ablation) {
            (None, Some(ablation)) if json => print_json(&ablation),
            (None, Some(ablation)) => print(&ablation_text(&ablation)),
            (error, _) => {
                let raise = if error.is_none() { " --max-usd USD" } else { "" };
                let status = report_error(&error.map_or(
                    anyhow!("--max-usd was reached before there was a verdict"),
                    RunError::into_error,
                ));
                say(&format!("What was finished is saved. To go on: {again}{raise}"));
                Ok(status)
            }
        }
    }
}
