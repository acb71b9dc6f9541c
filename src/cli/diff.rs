//! `metaharness diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use console::Style;
use serde_json::json;

use super::newest::find_run;
use super::output::{Format, is_terminal, print_bytes, print_json, say, typed};
use crate::input::invalid;
use crate::report::{DiffLine, LineKind, Row, RunView, highlight, write_patches};
use crate::store::CandidateId;

/// The most bytes of one patch that are compared word by word, which is more than anyone reads on a terminal.
const HIGHLIGHT_BUDGET: usize = 256 << 10;

/// A run and one of its candidates, either of which may be left out.
#[derive(clap::Args)]
pub struct Choice {
    /// A run's folder or name [default: the newest run]
    run: Option<PathBuf>,
    /// A candidate: c0007, best or baseline [default: best]
    candidate: Option<String>,
}

impl Choice {
    /// The run, and the candidate's name. A lone `c0007` is a candidate of the newest run.
    pub fn resolve(&self) -> Result<(RunView, String)> {
        let lone = self
            .run
            .as_ref()
            .filter(|run| self.candidate.is_none() && !run.exists())
            .and_then(|run| run.to_str());
        match lone.filter(|&name| {
            matches!(name, "best" | "baseline")
                || (name.len() > 4 && CandidateId::try_from(name.to_owned()).is_ok())
        }) {
            Some(name) => Ok((find_run(None)?, name.to_owned())),
            None => Ok((find_run(self.run.as_deref())?, self.candidate.clone().unwrap_or("best".into()))),
        }
    }
}

/// Print a candidate's changes as a patch for `git apply`
///
/// On a terminal with colour, the words that changed within a line or paragraph stand out. Output to a file or a
/// pipe is the plain patch.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness diff > winner.patch\n  metaharness diff overnight c0007 --against parent\n  metaharness diff --all --to patches"
)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// What to compare with: a candidate, or `parent`
    #[arg(long, value_name = "CANDIDATE", default_value = "baseline")]
    against: String,
    /// Write one patch per candidate, kept or not, each naming its base
    #[arg(long, requires = "to", conflicts_with = "candidate")]
    all: bool,
    /// The folder for --all: one that does not exist yet, or is empty
    #[arg(long, value_name = "DIR", requires = "all")]
    to: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        if self.all
            && let Some(folder) = &self.to
        {
            let view = find_run(self.choice.run.as_deref())?;
            must_be_unused(folder)?;
            let rows = write_patches(&view, &self.against, folder)?;
            return self.format.print(
                &["candidate_id", "base_id", "outcome", "empty", "file"],
                &rows,
                || match rows.len() {
                    0 => format!(
                        "{} has no candidate but the baseline, so nothing was written.\n",
                        view.dir.id()
                    ),
                    1 => format!("Wrote 1 patch to {}\n", typed(folder)),
                    count => format!("Wrote {count} patches to {}\n", typed(folder)),
                },
            );
        }
        let (view, name) = self.choice.resolve()?;
        let candidate = view.candidate(&name)?;
        let parent = candidate.parent_candidate_ids.first().unwrap_or(&CandidateId::BASELINE).to_string();
        let base = if self.against == "parent" { &parent } else { &self.against };
        let objects = view.objects()?;
        let old = view.tree(base)?;
        let new = view.tree(&name)?;
        let row = |change: &crate::workspace::Change| {
            Row::from_iter([
                ("path".into(), change.path.to_string().into()),
                ("kind".into(), change.kind().into()),
            ])
        };
        let changes: Vec<Row> = objects.changes(Some(old), new)?.iter().map(row).collect();
        if self.format.tsv {
            return self.format.print(&["path", "kind"], &changes, String::new);
        }
        let patch = objects.patch(old, new)?;
        let base = view.candidate(base)?.candidate_id;
        if self.format.json {
            let diff = String::from_utf8_lossy(&patch);
            return print_json(
                &json!({"run_id": view.dir.id(), "candidate_id": candidate.candidate_id, "base_id": base, "changes": changes, "diff": diff}),
            );
        }
        if changes.is_empty() {
            say(&format!("{} has the same files as {base}.", candidate.candidate_id));
        }
        // Only a terminal gets an altered patch, because any other reader may be about to apply it.
        print_bytes(&if is_terminal() {
            coloured(&String::from_utf8_lossy(&patch)).into_bytes()
        } else {
            patch
        })
    }
}

fn coloured(patch: &str) -> String {
    highlight(patch, HIGHLIGHT_BUDGET).map(|line| coloured_line(&line) + "\n").collect()
}

fn coloured_line(line: &DiffLine) -> String {
    let plain = match line.kind {
        LineKind::FileHeader => Style::new().bold(),
        LineKind::HunkHeader => Style::new().cyan(),
        LineKind::Removed => Style::new().red(),
        LineKind::Added => Style::new().green(),
        LineKind::NoNewline | LineKind::Other => Style::new(),
    };
    let changed = plain.clone().reverse();
    let styles = [&plain, &changed].into_iter().cycle();
    line.pieces().into_iter().zip(styles).map(|(piece, style)| style.apply_to(piece).to_string()).collect()
}

/// Fails unless the folder given to `--to` is empty or does not exist.
pub fn must_be_unused(folder: &Path) -> Result<()> {
    let is_empty = std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.symlink_metadata().is_ok() && !is_empty {
        return Err(invalid!("--to {}: exists and is not an empty folder; name a new one", folder.display()));
    }
    Ok(())
}
