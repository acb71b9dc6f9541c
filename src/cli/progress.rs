//! Shows a run as it goes: a line per candidate and, on a terminal, a progress bar.

use std::sync::Mutex;
use std::time::Duration;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{say, say_styled, warn};
use crate::input::plural;
use crate::report::{change_of, description_of, score_of, shorten};
use crate::run::Event;
use crate::store::{Manifest, Outcome};
use crate::strategy::figure;

/// How often a bar is drawn again.
pub const TICK: Duration = Duration::from_millis(120);

/// A progress bar, which hides itself when stderr is no terminal.
pub fn bar(template: &str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length as u64).with_style(style.progress_chars("━╸─"))
}

/// What the run is doing now.
#[derive(Default)]
struct Activity {
    what: String,
    /// How many trials of the current batch are done.
    done: usize,
    /// How many trials the current batch has.
    total: usize,
}

/// Shows a run's events on stderr.
pub struct Progress {
    bar: ProgressBar,
    activity: Mutex<Activity>,
    /// Whether candidates get their line.
    lists_candidates: bool,
}

impl Progress {
    pub fn new(lists_candidates: bool) -> Self {
        let template = if lists_candidates {
            "{spinner} {bar:24} {pos}/{len} rounds  {elapsed}  {wide_msg}"
        } else {
            "{spinner} {elapsed}  {wide_msg}"
        };
        Self { bar: bar(template, 0), activity: Mutex::default(), lists_candidates }
    }

    fn update(&self, change: impl FnOnce(&mut Activity)) {
        if self.bar.is_hidden() {
            return;
        }
        let Ok(mut activity) = self.activity.lock() else { return };
        change(&mut activity);
        let Activity { what, done, total } = &*activity;
        self.bar.set_message(if *total > 0 {
            format!("{what}: {done}/{total} trials")
        } else {
            what.clone()
        });
    }

    fn begin(&self, what: String) {
        self.update(|activity| *activity = Activity { what, done: 0, total: 0 });
        if !self.bar.is_hidden() {
            self.bar.enable_steady_tick(TICK);
        }
    }

    /// Takes one event.
    pub fn show(&self, event: &Event) {
        match event {
            Event::Started { run_id, resumed, backend, budget, rounds_used, sandbox } => {
                self.bar.set_length((*budget).into());
                self.bar.set_position((*rounds_used).into());
                let verb = if *resumed {
                    format!("Resuming {run_id} after round {rounds_used}")
                } else {
                    format!("Run {run_id}")
                };
                let sandbox = sandbox.split(':').next().unwrap_or_default();
                self.bar.suspend(|| {
                    say(&format!("{verb}: proposer {backend}, budget {budget}, sandbox {sandbox}"))
                });
            }
            Event::Cluster { cluster } => self.bar.suspend(|| say(&format!("Trials run on {cluster}"))),
            Event::Warning { message } => self.bar.suspend(|| warn(message)),
            Event::Retrying { what, problem, wait_seconds } => {
                self.bar.suspend(|| {
                    warn(&format!(
                        "{what}: {}; trying again in {} s",
                        shorten(problem, 200),
                        figure(*wait_seconds)
                    ))
                });
            }
            Event::Proposing { rounds_used, candidates, .. } => {
                self.bar.set_position((*rounds_used).into());
                self.begin(format!(
                    "proposing {}",
                    candidates.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
                ));
            }
            Event::Reused { trials, from } => self.bar.suspend(|| {
                say(&format!(
                    "Reusing {} of the baseline from {from}; --fresh-baseline runs them again.",
                    plural(*trials, "trial")
                ))
            }),
            Event::NotReused => self.bar.suspend(|| {
                say("The trials of `check` are not reused, since a file, a setting or a variable has changed.")
            }),
            Event::Subsets { parts, subsets } => {
                self.begin(format!("running {subsets} subsets of {parts} parts"))
            }
            Event::Listing { task } => self.begin(format!("listing the cases of {task}")),
            Event::Scoring { candidate } => self.begin(format!("scoring {candidate}")),
            Event::Concluding { best } => {
                self.bar.set_position(self.bar.length().unwrap_or(0).min(self.bar.position() + 1));
                self.begin(format!("verdict on {best}"));
            }
            Event::TrialsStarted { count } => self.update(|activity| {
                activity.done = 0;
                activity.total = *count;
            }),
            Event::TrialsDone { count } => self.update(|activity| activity.done += count),
            Event::NoiseFound(noise) if self.lists_candidates => {
                self.bar.suspend(|| {
                    say(&format!("The tasks are noisy: one evaluation varies by about {}.", figure(noise.sd)))
                });
            }
            Event::Decided { manifest, .. } if self.lists_candidates => self.bar.suspend(|| {
                say_styled(&candidate_line(manifest));
                manifest
                    .warnings
                    .iter()
                    .for_each(|warning| warn(&format!("{}: {warning}", manifest.candidate_id)));
            }),
            _ => {}
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn candidate_line(manifest: &Manifest) -> String {
    let outcome = style(format!("{:<9}", manifest.outcome.name())).for_stderr();
    let outcome = match manifest.outcome {
        Outcome::Keep => outcome.green().bold(),
        Outcome::Baseline => outcome.bold(),
        Outcome::Discard | Outcome::NoChange => outcome.dim(),
        _ => outcome.red(),
    };
    let start = format!(
        "{}  {outcome} {:>8} {:>8}  ",
        manifest.candidate_id,
        score_of(manifest),
        change_of(manifest)
    );
    let width = Term::stderr().size_checked().map_or(240, |(_, columns)| usize::from(columns));
    let room = width.saturating_sub(console::measure_text_width(&start)).max(30);
    start + &shorten(&description_of(manifest), room)
}
