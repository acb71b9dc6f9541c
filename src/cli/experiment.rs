//! `metaharness experiment`.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;

use super::experiment_flags::Flags;
use super::output::{Format, print_json, say, typed, warn};
use crate::agent::Billing;
use crate::experiment::{CellStatus, Experiment, Matrix, Spec, Step, estimate, freeze};
use crate::input::plural;
use crate::process::{listen_for_interrupts, locked};
use crate::report::{
    AGGREGATE_COLUMNS, Results, Row, Source, cell_line, estimate_text, experiment_text, shorten, stats_text,
    write_matrix_tables,
};
use crate::run::Event;
use crate::stats::{Options, analyze};
use crate::strategy::figure;

/// Compare proposers, models, budgets or fixed harness variants, over several seeds
///
/// Each cell of the matrix is an ordinary run. Exits with 1 if a cell fails.
#[derive(clap::Args)]
#[command(after_help = "Example:
  metaharness experiment --backend claude --backend codex --budget 5 \\
    --trials 3 --control
  metaharness experiment --config matrix.json --pilot
  metaharness experiment --config matrix.json --freeze \\
    --hypothesis 'react beats single_shot'
  metaharness experiment --config matrix.json -j 4 --max-usd 50")]
pub struct Arguments {
    /// Continue the newest experiment, or the one in --results-dir
    #[arg(long, group = "mode")]
    resume: bool,
    /// Run nothing, and print the work and its cost at the prices seen so far
    #[arg(long, group = "mode")]
    estimate: bool,
    /// Run each combination and variant once on one case, and estimate the whole from that
    #[arg(long, group = "mode")]
    pilot: bool,
    /// Run nothing, and record the hypothesis, files and settings; the matrix then runs on nothing else
    #[arg(long, group = "mode")]
    freeze: bool,
    /// With --freeze: the git tag that the files must match
    #[arg(long, value_name = "TAG", requires = "freeze", conflicts_with_all = ["resume", "estimate", "pilot"])]
    tag: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: Flags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let matrix = Matrix::new(Spec::load(self.flags.into())?)?;
        for warning in &matrix.warnings {
            warn(warning);
        }
        if self.estimate {
            let estimates = estimate(&matrix)?;
            let rows: Vec<Row> = serde_json::from_value(serde_json::to_value(&estimates)?)?;
            let columns =
                ["group", "config", "cells", "trials", "proposals", "usd", "seconds", "trials_seen"];
            return self.format.print(&columns, &rows, || estimate_text(&estimates));
        } else if self.freeze {
            let file = freeze(&matrix, self.tag)?.to_string_lossy().into_owned();
            say("Frozen. The matrix now refuses to run on other files or settings; commit this record.");
            let row = Row::from_iter([("freeze_file".to_owned(), file.as_str().into())]);
            return self.format.print(&["freeze_file"], &[row], || format!("freeze_file={file}\n"));
        }
        listen_for_interrupts()?;
        if let Some(cluster) = matrix.connect()? {
            say(&format!("Trials run on {cluster}"));
        }
        let experiment = Experiment::open(&matrix, self.resume, self.pilot)?;
        for warning in &experiment.warnings {
            warn(warning);
        }
        let watcher = Watcher::new(&experiment)?;
        let ran = experiment.run(&|step| watcher.show(step));
        let tables = write_matrix_tables(&experiment, true)?;
        if self.format.json {
            print_json(&tables.record)?;
        } else {
            let mut text = experiment_text(&experiment, &tables)?;
            if !experiment.is_pilot {
                // The runs have cost money, so their table is printed even if the statistics fail.
                text += &comparison(&experiment)
                    .inspect_err(|error| warn(&format!("{error:#}")))
                    .unwrap_or_default();
            }
            self.format.print(AGGREGATE_COLUMNS, &tables.aggregates, || text)?;
        }
        let count = |status| tables.outcomes.iter().filter(|outcome| outcome.status == status).count();
        let failed = count(CellStatus::Failed);
        let open = tables.outcomes.len() - count(CellStatus::Finished);
        if open > 0 && !self.pilot {
            let cap = experiment.max_usd().filter(|_| ran.is_ok() && open > failed);
            let more = cap.map(|cap| format!(" and a --max-usd above {}", figure(cap))).unwrap_or_default();
            say(&format!(
                "\n{open} of {} {} not finished. To go on, repeat the command with --results-dir {}{more}",
                plural(tables.outcomes.len(), "cell"),
                if open == 1 { "is" } else { "are" },
                typed(&experiment.dir)
            ));
        }
        ran.map(|()| if failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Prints a line per cell, and keeps the experiment's files current.
struct Watcher<'a> {
    experiment: &'a Experiment<'a>,
    total: usize,
    progress: Mutex<WatcherState>,
    /// The warnings shown so far. Cells of the same project would otherwise repeat them.
    warned: Mutex<HashSet<String>>,
}

struct WatcherState {
    cells_ended: usize,
    /// The earliest time at which the end of a cell causes the files to be written again.
    next_write_on_end: Instant,
    /// The same for an event inside a cell.
    next_write_on_event: Instant,
}

impl<'a> Watcher<'a> {
    fn new(experiment: &'a Experiment<'a>) -> Result<Self> {
        let outcomes = write_matrix_tables(experiment, false)?.outcomes;
        let done = outcomes.iter().filter(|outcome| outcome.status == CellStatus::Finished).count();
        let earlier = if done > 0 { format!(", {done} of them finished earlier") } else { String::new() };
        say(&format!("Experiment {}: {}{earlier}", typed(&experiment.dir), plural(outcomes.len(), "cell")));
        let now = Instant::now();
        let progress =
            Mutex::new(WatcherState { cells_ended: done, next_write_on_end: now, next_write_on_event: now });
        // The matrix has already warned of a proposer that uses no model, and fixed arms use none on purpose.
        let stand_ins =
            experiment.matrix.arms.iter().flat_map(|arm| arm.plan.proposers.iter().map(move |it| (arm, it)));
        let stand_ins = stand_ins.filter(|(_, proposer)| proposer.billing() == Billing::NoModel);
        let warned = stand_ins.flat_map(|(arm, proposer)| proposer.warnings(arm.project())).collect();
        Ok(Self { experiment, total: outcomes.len(), progress, warned: Mutex::new(warned) })
    }

    fn show(&self, step: Step) {
        match step {
            Step::Began(title) if console::Term::stderr().is_term() => say(&format!("        {title} …")),
            Step::Inside(_, Event::Warning { message }) => {
                let is_new = self.warned.lock().is_ok_and(|mut warned| warned.insert(message.clone()));
                if is_new {
                    warn(message);
                }
            }
            Step::Inside(title, Event::Retrying { what, problem, wait_seconds }) => warn(&format!(
                "{title}: {what}: {}; trying again in {} s",
                shorten(problem, 200),
                figure(*wait_seconds)
            )),
            Step::Ended(outcome) => {
                let mut progress = locked(&self.progress);
                progress.cells_ended += 1;
                say(&format!("[{}/{}] {}", progress.cells_ended, self.total, cell_line(outcome)));
                drop(progress);
                self.refresh_tables(true);
            }
            Step::Inside(_, Event::Started { .. } | Event::Decided { .. }) => self.refresh_tables(false),
            _ => {}
        }
    }

    /// Rewrites the experiment's tables. That reads every run, so it is limited to a tenth of the time. The ends of
    /// cells are limited separately, so that frequent events inside a cell cannot delay a finished cell's results.
    fn refresh_tables(&self, cell_ended: bool) {
        let mut progress = locked(&self.progress);
        let started = Instant::now();
        let next =
            if cell_ended { &mut progress.next_write_on_end } else { &mut progress.next_write_on_event };
        if started >= *next {
            if let Err(error) = write_matrix_tables(self.experiment, false) {
                warn(&format!("{error:#}"));
            }
            *next = started + started.elapsed() * 10;
        }
    }
}

/// The text that `metaharness stats` would print for the experiment's trials.
fn comparison(experiment: &Experiment) -> Result<String> {
    let results = Results::read(&Source::Experiment(experiment.dir.clone()))?;
    if results.trials.is_empty() {
        return Ok(String::new());
    }
    let warnings: String = results.warnings.iter().map(|warning| format!("Note: {warning}.\n")).collect();
    let findings = stats_text(&analyze(&results.trials, &Options::default()));
    let dir = typed(&experiment.dir);
    Ok(format!("\n{findings}\n{warnings}For the charts: metaharness report {dir} --out report.html\n"))
}
