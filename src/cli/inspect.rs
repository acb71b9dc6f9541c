//! `metaharness inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::newest::find_run;
use super::output::{Format, print_json};
use crate::report::{
    LEDGER_COLUMNS, Row, cell, description_of, ledger, pruning_text, score_of, shorten, stopping,
    verdict_lines,
};
use crate::store::read_optional_json;

/// Show a run: its state, its candidates from best to worst, and its verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness inspect runs/overnight --json")]
pub struct Arguments {
    /// A run's folder or name [default: the newest run]
    run: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let view = find_run(self.run.as_deref())?;
        let best = view.best();
        let ranked = view.ranked();
        let mut facts = json!({
            "run_dir": view.dir.path().to_string_lossy(),
            "run_id": view.dir.id(),
            "best_candidate_id": best.map(|best| best.candidate_id),
            "best_objective": best.and_then(|best| best.objective),
            "candidates": null,
            "status": view.board.status,
            "stop_reason": view.board.stop_reason,
            "sandbox": view.config.sandbox,
        });
        if self.format.json {
            // As in the Python tool, the later of two candidates with equal scores comes first, even if the earlier
            // one is the best.
            let ranked = view.by_score();
            let mut candidates = json!(ranked);
            for (candidate, manifest) in candidates.as_array_mut().into_iter().flatten().zip(&ranked) {
                candidate["workspace_dir"] =
                    json!(view.workspace(manifest).map(|folder| folder.to_string_lossy().into_owned()));
            }
            facts["spent_usd"] = json!(view.board.spent_usd);
            facts["verdict"] = json!(view.board.verdict);
            facts["candidates"] = candidates;
            return print_json(&facts);
        }
        let mut rows: Vec<Row> = if self.format.tsv { ledger(&view) } else { Vec::new() };
        rows.sort_by_cached_key(|row| {
            ranked.iter().position(|manifest| row["candidate_id"] == manifest.candidate_id.to_string())
        });
        let pruning = read_optional_json(&view.dir.pruning_file())?;
        self.format.print(LEDGER_COLUMNS, &rows, || {
            let facts = facts.as_object().into_iter().flatten().filter(|(key, _)| *key != "candidates");
            let facts =
                facts.map(|(key, value)| format!("{key}={}", cell(value))).chain(["candidates:".into()]);
            let candidates = ranked.iter().map(|manifest| {
                format!(
                    "  {}  {:<17} {:>8}  {}",
                    manifest.candidate_id,
                    manifest.outcome.name(),
                    score_of(manifest),
                    shorten(&description_of(manifest), 100)
                )
            });
            let ending = [String::new(), stopping(&view)]
                .into_iter()
                .chain(view.board.error.clone())
                .chain(pruning.as_ref().map(pruning_text))
                .chain([verdict_lines(&view).join("\n  ")]);
            facts.chain(candidates).chain(ending).map(|line| line + "\n").collect()
        })
    }
}
