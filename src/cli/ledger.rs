//! `metaharness ledger`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{Format, print, print_bytes, shorten};
use super::progress::{change_of, score_of, story_of};
use crate::report::{LEDGER_COLUMNS, RunView, ledger, text_table};
use crate::search::figure;
use crate::store::Manifest;

/// List a run's candidates: what each tried, and what came of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness ledger --tsv > ledger.tsv")]
pub struct Arguments {
    /// A run's folder or name [default: the newest run]
    run: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    /// Print one JSON object per line
    #[arg(long, conflicts_with_all = ["json", "tsv"])]
    jsonl: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let view = RunView::find(self.run.as_deref())?;
        if self.jsonl {
            let lines = ledger(&view)
                .iter()
                .map(|row| Ok(serde_json::to_string(row)? + "\n"))
                .collect::<Result<String>>()?;
            print_bytes(lines.as_bytes())
        } else if self.format.json || self.format.tsv {
            self.format.print(LEDGER_COLUMNS, &ledger(&view), String::new)
        } else {
            print(&table(&view))
        }
    }
}

/// One case by name, and more by their number.
fn cases(names: &[String], count: usize) -> String {
    match names {
        [] => String::new(),
        [only] => shorten(only, 24),
        _ => count.to_string(),
    }
}

fn table(view: &RunView) -> String {
    let best = view.best().map(|best| best.candidate_id);
    let row = |manifest: &Manifest| {
        vec![
            format!(
                "{}{}",
                manifest.candidate_id,
                if Some(manifest.candidate_id) == best { "*" } else { "" }
            ),
            manifest.parent_candidate_ids.iter().map(ToString::to_string).collect::<Vec<_>>().join("+"),
            manifest.outcome.name().into(),
            score_of(manifest),
            change_of(manifest),
            manifest.test_objective.map(figure).unwrap_or_default(),
            cases(&manifest.predicted_fixes, manifest.predicted_fixes.len()),
            cases(&manifest.fixed, manifest.fixed_count),
            cases(&manifest.broken, manifest.broken_count),
            manifest.cost_usd.map_or("unknown".into(), |usd| format!("{usd:.2}")),
            shorten(&story_of(manifest), 100),
        ]
    };
    let header = [
        "candidate",
        "parent",
        "outcome",
        "score",
        "change",
        "test",
        "predicted",
        "fixed",
        "broken",
        "usd",
        "what was tried",
    ];
    let partial = view.manifests.iter().any(|manifest| manifest.objective.is_some() && !manifest.complete);
    text_table(&header, view.manifests.iter().map(row))
        + if partial { "* best; ~ dropped before all cases were run\n" } else { "* best\n" }
}
