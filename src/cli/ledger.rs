//! `metaharness ledger`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::newest::find_run;
use super::output::{Format, print, print_bytes};
use crate::report::{LEDGER_COLUMNS, ledger, ledger_text};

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
        let view = find_run(self.run.as_deref())?;
        if self.jsonl {
            let lines = ledger(&view)
                .iter()
                .map(|row| Ok(serde_json::to_string(row)? + "\n"))
                .collect::<Result<String>>()?;
            print_bytes(lines.as_bytes())
        } else if self.format.json || self.format.tsv {
            self.format.print(LEDGER_COLUMNS, &ledger(&view), String::new)
        } else {
            print(&ledger_text(&view))
        }
    }
}
