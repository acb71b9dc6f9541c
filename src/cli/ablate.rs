//! `metaharness ablate`.

use std::process::ExitCode;

use anyhow::Result;

use super::output::{print, print_json};
use super::study::StudyFlags;
use crate::report::ablation_text;
use crate::run::ablate;

/// Does my AGENTS.md help at all? Compare the project with and without some files
///
/// Every task, held-out ones included, runs both ways, in pairs. No proposer is called.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness ablate --backend claude --max-usd 30 -j 4\n  metaharness ablate .claude/skills\n  metaharness ablate --resume --max-usd 50"
)]
pub struct Arguments {
    /// Files, folders or globs of the baseline to leave out [default: AGENTS.md, CLAUDE.md and GEMINI.md]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    flags: StudyFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let flags = &self.flags;
        let mut ablation = None;
        let ran = flags.run("ablate", |observer| {
            let (ended, found) =
                ablate(&flags.project, self.files, flags.overrides(), flags.choice(), observer)?;
            ablation = found;
            Ok(ended)
        })?;
        match ablation.filter(|_| ran.error.is_none()) {
            Some(ablation) if flags.json => print_json(&ablation),
            Some(ablation) => print(&ablation_text(&ablation)),
            None => Ok(ran.report_unfinished()),
        }
    }
}
