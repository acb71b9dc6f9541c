//! `metaharness summarize` and `compare`: one row per run.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{Format, warn};
use crate::config::runs_dir_of;
use crate::input::invalid;
use crate::report::{Row, RunView, SUMMARY_COLUMNS, cell, spending, summary, text_table};
use crate::store::RunDir;

/// List a project's runs, the best first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness summarize --tsv")]
pub struct Summarize {
    /// The project folder
    #[arg(default_value = ".")]
    project: PathBuf,
    #[command(flatten)]
    format: Format,
}

/// Show runs side by side
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness compare with-claude with-codex")]
pub struct Compare {
    /// Runs, by folder or name
    #[arg(required = true)]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Summarize {
    pub fn run(self) -> Result<ExitCode> {
        if !self.project.exists() {
            return Err(invalid!("{}: not found; name a project folder", self.project.display()));
        }
        let read = |run: RunDir| {
            let name = run.id();
            let path = run.path().canonicalize();
            let view = path.map_err(Into::into).and_then(|path| RunView::open(RunDir::at(path)));
            if let Err(error) = &view {
                warn(&format!("the run {name} is left out: {error:#}"));
            }
            view.ok()
        };
        let mut views: Vec<RunView> =
            RunDir::list(&runs_dir_of(&self.project)).into_iter().filter_map(read).collect();
        let key = |view: &RunView| {
            (
                view.best().and_then(|best| best.objective).map(|score| score * view.config.direction.sign()),
                view.dir.id(),
            )
        };
        views.sort_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(Ordering::Equal));
        let rows: Vec<Row> = views.iter().map(summary).collect();
        self.format.print(SUMMARY_COLUMNS, &rows, || {
            if rows.is_empty() { "No runs yet.\n".into() } else { table(&views, &rows) }
        })
    }
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        let views: Vec<RunView> =
            self.runs.iter().map(|run| RunView::find(Some(run))).collect::<Result<_>>()?;
        // Runs of the Python tool are skipped, because it does not record which tasks it used.
        let mut ours = views.iter().filter(|view| view.python.is_none());
        if let Some(first) = ours.next()
            && let Some(other) = ours.find(|view| view.config.file_hashes != first.config.file_hashes)
        {
            warn(&format!(
                "{} and {} were scored by different tasks, so their scores may not be comparable",
                first.dir.id(),
                other.dir.id()
            ));
        }
        let rows: Vec<Row> = views.iter().map(summary).collect();
        self.format.print(SUMMARY_COLUMNS, &rows, || {
            table(&views, &rows) + &rows.iter().map(block).collect::<String>()
        })
    }
}

/// A run as `key=value` lines. They include the lines that the Python tool prints, under the same names.
fn block(row: &Row) -> String {
    let first = [("run_dir", "run_dir"), ("benchmark", "benchmark_name"), ("backend", "backend_label")];
    let last = [
        ("candidate_outcomes", "candidate_outcome_counts"),
        ("best_changed_files", "best_changed_files"),
        ("best_summary", "best_summary"),
    ];
    let line = |(name, key): (&str, &str)| match (key, row[key].as_bool()) {
        ("improved", Some(improved)) => format!("{name}={}\n", if improved { "True" } else { "False" }),
        _ => format!("{name}={}\n", cell(&row[key])),
    };
    let keys = first.into_iter().chain(SUMMARY_COLUMNS.iter().map(|&key| (key, key))).chain(last);
    ["\n".to_owned()].into_iter().chain(keys.map(line)).collect()
}

fn table(views: &[RunView], rows: &[Row]) -> String {
    let columns = [
        ("run", "run_id"),
        ("backend", "backend_label"),
        ("status", "status"),
        ("candidates", "candidate_count"),
        ("kept", "keep_candidate_count"),
        ("baseline", "baseline_objective"),
        ("best", "best_objective"),
        ("test", "best_test_objective"),
        ("verdict", "verdict_status"),
        ("on", "verdict_on"),
    ];
    let header: Vec<&str> = columns.iter().map(|(title, _)| *title).chain(["spent"]).collect();
    let line = |(view, row): (&RunView, &Row)| {
        columns.iter().map(|(_, key)| cell(&row[*key])).chain([spending(&view.board)]).collect()
    };
    text_table(&header, views.iter().zip(rows).map(line))
}
