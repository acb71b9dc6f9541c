//! `metaharness check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::flags::RunFlags;
use super::output::Format;
use super::progress::Progress;
use crate::process::listen_for_interrupts;
use crate::report::{Row, one_line};
use crate::run::{Finding, Level, check};

/// Try a project out before money is spent on proposals
///
/// Takes the flags of `optimize`. Exits with 1 if a row fails.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness check --backend claude --budget 10")]
pub struct Arguments {
    /// The project folder, or its config file
    #[arg(default_value = ".")]
    project: PathBuf,
    /// Do not score the baseline, which costs whatever its trials cost
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: RunFlags,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        listen_for_interrupts()?;
        let progress = Progress::new(false);
        let findings = check(&self.project, self.flags.into(), self.quick, &|event| progress.show(event))?;
        drop(progress);
        let rows: Vec<Row> = serde_json::from_value(serde_json::to_value(&findings)?)?;
        self.format.print(&["check", "status", "detail", "fix", "value"], &rows, || {
            findings.iter().map(line).collect()
        })?;
        Ok(if findings.iter().any(|finding| finding.status == Level::Fail) {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}

fn line(finding: &Finding) -> String {
    let status = match finding.status {
        Level::Ok => "ok",
        Level::Warn => "warn",
        Level::Fail => "FAIL",
    };
    let fix = finding.fix.as_ref().map(|fix| format!("{:23}fix: {fix}\n", "")).unwrap_or_default();
    format!("{status:<6}{:<17}{}\n{fix}", finding.check, one_line(&finding.detail))
}
