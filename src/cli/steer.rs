//! `metaharness steer`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::newest::find_run;
use super::output::print;
use crate::config::{Mode, runs_dir_of};
use crate::input::{invalid, some_of};
use crate::report::RunView;
use crate::store::RunDir;

/// Tell the proposers of a run something, while it goes on
#[derive(clap::Args)]
#[command(override_usage = "metaharness steer [OPTIONS] [RUN] <TEXT>")]
#[command(
    after_help = "Example:\n  metaharness steer \"Stop adding examples; try a shorter prompt.\"\n  metaharness steer nightly \"Leave the tool list alone.\"\n  metaharness steer --clear"
)]
pub struct Arguments {
    /// A run's folder or name, which may be left out [default: the live run, or else the newest]
    #[arg(required_unless_present = "clear")]
    run: Option<String>,
    /// What every later proposal is told
    text: Option<String>,
    /// Withdraw all that was said before
    #[arg(long)]
    clear: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let is_run =
            |word: &String| word != "." && !word.is_empty() && RunView::find(Some(Path::new(word))).is_ok();
        let words: Vec<String> = self.run.into_iter().chain(self.text).collect();
        let (run, text) = match &words[..] {
            [run, text] => (Some(run), Some(text)),
            [run] if self.clear && (is_run(run) || !run.contains(char::is_whitespace)) => (Some(run), None),
            [run] if is_run(run) => return Err(invalid!("{run} is a run; add the text after it, in quotes")),
            words => (None, words.first()),
        };
        let text = text.map(|text| text.trim().to_owned());
        if text.as_ref().is_some_and(String::is_empty) {
            return Err(invalid!("the text is empty; to withdraw what was said, use --clear"));
        }
        let view = match run {
            Some(run) => find_run(Some(Path::new(run)))?,
            None => find_run(live_run()?.as_ref().map(RunDir::path))?,
        };
        let id = view.dir.id();
        if view.python.is_some() || !matches!(view.config.overrides.mode, Mode::Optimize) {
            return Err(invalid!(
                "{id} is no search of `metaharness optimize`, so it cannot be steered; name another run"
            ));
        }
        view.dir.steer(text, self.clear)?;
        let notes: String = view.dir.steering()?.iter().map(|note| format!("- {note}\n")).collect();
        let when = if view.dir.is_live() { "From now on," } else { "It is not running. If it is resumed," };
        match notes.as_str() {
            "" => print(&format!("The proposals of {id} get no note any more.\n")),
            _ => print(&format!("{when} every proposal of {id} is told:\n{notes}")),
        }
    }
}

/// The project's live run, if it has one.
fn live_run() -> Result<Option<RunDir>> {
    let mut live = RunDir::list(&runs_dir_of(Path::new(".")));
    live.retain(RunDir::is_live);
    match live.len() {
        0 | 1 => Ok(live.pop()),
        _ => Err(invalid!("several runs are live; name one of {}", some_of(live.iter().map(RunDir::id), 10))),
    }
}
