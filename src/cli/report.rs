//! `metaharness report`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::output::{print, print_json, say, warn};
use super::stats::Choices;
use crate::input::invalid;
use crate::process::{listen_for_interrupts, sleep};
use crate::report::{Page, Results, Source};
use crate::store::write_bytes;

const POLL: Duration = Duration::from_secs(1);

/// Write one HTML page about a run, an experiment or a table of trials. It needs no network
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness report --out report.html --watch\n  metaharness report results.csv --svg charts"
)]
pub struct Arguments {
    /// A run's folder or name, an experiment's folder, or a table as for `stats` [default: the newest run]
    source: Option<PathBuf>,
    /// The page; a name that ends in .svg gets only the main chart
    #[arg(long, short, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,
    /// Also write each chart into this folder as SVG
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Keep the page current until the run or experiment ends; an open page reloads itself
    #[arg(long)]
    watch: bool,
    /// Print the written files as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choices: Choices,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        self.check_destinations()?;
        let source = Source::find(self.source.as_deref())?;
        if let Source::Run(run) = &source {
            run.passed_over.iter().for_each(|problem| warn(problem));
        }
        let page = if self.watch { self.follow(&source)? } else { self.page(&source)? };
        for warning in &page.warnings {
            warn(warning);
        }
        let charts = self.write(&page, false)?;
        if self.json {
            return print_json(&json!({"report": self.out.to_string_lossy(), "charts": charts}));
        }
        let files = [self.out.to_string_lossy().into_owned()].into_iter().chain(charts);
        print(&files.map(|file| file + "\n").collect::<String>())
    }

    /// Refuses destinations where a mistyped name would replace a table or a run's record with a page.
    fn check_destinations(&self) -> Result<()> {
        let is_page = ["html", "htm", "svg"].iter().any(|kind| ends_in(&self.out, kind));
        let is_earlier_page = || {
            std::fs::read(&self.out).is_ok_and(|old| old.is_empty() || old.starts_with(b"<!doctype html>"))
        };
        if self.out.exists() && !(self.out.is_file() && (is_page || is_earlier_page())) {
            return Err(invalid!(
                "{}: exists and is not a page; give --out a name like report.html",
                self.out.display()
            ));
        }
        match &self.svg {
            Some(folder) if folder.is_file() => {
                Err(invalid!("{}: is a file; give --svg a folder", folder.display()))
            }
            _ => Ok(()),
        }
    }

    fn page(&self, source: &Source) -> Result<Page> {
        match source {
            Source::Run(run) => Ok(Page::of_run(run)),
            Source::Experiment(path) | Source::Table(path) => {
                let results = Results::read(source)?;
                Ok(Page::of_table(path, &results, &self.choices.analyze(source, &results)?))
            }
        }
    }

    /// Writes the page at every change. Returns the last page when the source has ended or Ctrl-C is pressed.
    fn follow(&self, source: &Source) -> Result<Page> {
        listen_for_interrupts()?;
        let mut stamp = source.stamp();
        let mut pause = POLL;
        let mut page = self.page(&source.reopen()?)?;
        if !page.is_final {
            self.write(&page, true)?;
            say(&format!("Keeping {} current. Ctrl-C stops this, and not the run.", self.out.display()));
        }
        while !page.is_final && sleep(pause).is_ok() {
            let now = source.stamp();
            let start = Instant::now();
            if now == stamp {
                continue;
            }
            stamp = now;
            match source.reopen().and_then(|source| self.page(&source)) {
                Ok(newer) => page = newer,
                // Another program may be halfway through a row.
                Err(error) => warn(&format!("{error:#}; the page stays as it was")),
            }
            self.write(&page, true)?;
            // Wait longer after a slow report, so that writing it does not take CPU time from the trials.
            pause = POLL.max(start.elapsed() * 10);
        }
        Ok(page)
    }

    /// Writes the page and any charts. Returns the files of the charts.
    fn write(&self, page: &Page, reloads: bool) -> Result<Vec<String>> {
        let content = match page.charts.first() {
            _ if !ends_in(&self.out, "svg") => page.html(reloads)?,
            Some(chart) => chart.standalone(),
            None => {
                return Err(invalid!(
                    "{}: there is nothing to chart yet; write a page instead",
                    self.out.display()
                ));
            }
        };
        write_bytes(&self.out, content.as_bytes())?;
        let Some(folder) = &self.svg else { return Ok(Vec::new()) };
        let mut files = Vec::new();
        for chart in &page.charts {
            let file = folder.join(format!("{}.svg", chart.name));
            write_bytes(&file, chart.standalone().as_bytes())?;
            files.push(file.to_string_lossy().into_owned());
        }
        Ok(files)
    }
}

fn ends_in(path: &Path, kind: &str) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(kind))
}
