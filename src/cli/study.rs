//! The flags and the ending that `ablate`, `verify` and `prune` share.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::flags::PlacementFlags;
use super::output::{report_error, say, typed};
use super::progress::Progress;
use crate::budget::Cap;
use crate::config::Overrides;
use crate::input::Invalid;
use crate::process::listen_for_interrupts;
use crate::report::{RunView, spending};
use crate::run::{Ended, Event, RunChoice, RunError};
use crate::store::StopReason;

#[derive(clap::Args)]
pub struct StudyFlags {
    /// The project folder, or its config file
    #[arg(long, default_value = ".")]
    pub project: PathBuf,
    /// The solver of `agent` tasks that name none
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// That solver's model
    #[arg(long)]
    model: Option<String>,
    /// A fixed number of repeats of each case on each side [default: chosen by the tasks]
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// Cap the dollars spent, resumes included
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// Cap the trials, resumes included
    #[arg(long, value_name = "N")]
    max_trials: Option<usize>,
    /// How many trials run at once [default: 1]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Seeds samples and trials [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The run's folder name [default: a new one]
    #[arg(long, value_name = "NAME")]
    run_name: Option<String>,
    /// Continue the run of --run-name, or else the newest one of this command
    #[arg(long)]
    resume: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    placement: PlacementFlags,
}

/// A run that has ended.
pub struct Ran {
    pub view: RunView,
    pub error: Option<RunError>,
    /// The command that resumes it.
    again: String,
}

impl StudyFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            backend: self.backend.clone(),
            model: self.model.clone(),
            repeats: self.repeats,
            max_usd: self.max_usd,
            max_trials: self.max_trials,
            jobs: self.jobs,
            seed: self.seed,
            placement: self.placement.clone().into(),
            ..Overrides::default()
        }
    }

    pub fn choice(&self) -> RunChoice {
        RunChoice { name: self.run_name.clone(), resume: self.resume, from: None }
    }

    /// Shows the progress of the run of `command` that `start` carries out, and then says what it has cost.
    pub fn run(
        &self,
        command: &str,
        start: impl FnOnce(&(dyn Fn(&Event) + Sync)) -> Result<Ended>,
    ) -> Result<Ran> {
        listen_for_interrupts()?;
        let progress = Progress::new(false);
        let Ended { run, error } = start(&|event| progress.show(event))?;
        drop(progress);
        let again = format!(
            "metaharness {command} --project {} --resume --run-name {}",
            typed(&self.project),
            typed(run.id().as_ref())
        );
        let view = RunView::open(run)?;
        say(&format!("Spent: {}. The trials are in {}.", spending(&view.board), typed(view.dir.path())));
        Ok(Ran { view, error, again })
    }
}

impl Ran {
    fn cap(&self) -> Option<Cap> {
        let board = &self.view.board;
        [Cap::Usd, Cap::Trials].into_iter().find(|cap| match &board.verdict {
            Some(verdict) => verdict.note == Some(cap.note()),
            None => board.stop_reason == Some(cap.stop_reason()),
        })
    }

    /// Whether it has reached a verdict that neither an error nor a cap has cut short.
    pub fn is_finished(&self) -> bool {
        self.error.is_none() && self.view.board.verdict.is_some() && self.cap().is_none()
    }

    /// Says why there is no result, and how to go on.
    pub fn report_unfinished(self) -> ExitCode {
        let (error, raise) = match (self.cap(), self.error) {
            (_, Some(error)) => (error.into_error(), String::new()),
            (cap, None) => {
                let cap = cap.unwrap_or(Cap::Usd);
                let value = if cap == Cap::Usd { "USD" } else { "N" };
                (
                    anyhow!("{} was reached before there was a verdict", cap.flag()),
                    format!(" {} {value}", cap.flag()),
                )
            }
        };
        let status = report_error(&error);
        if self.view.board.stop_reason != Some(StopReason::BrokenBaseline) && !error.is::<Invalid>() {
            say(&format!("What was finished is saved. To go on: {}{raise}", self.again));
        }
        status
    }
}
