//! `metaharness smoke`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::optimize;
use super::output::{print, print_json, say};
use crate::agent::Cli;
use crate::config::Project;
use crate::input::invalid;
use crate::proposer::probe;
use crate::report::{Row, cell};
use crate::store::RunDir;

/// See that an agent CLI starts, then optimize with it for one round
#[derive(clap::Args)]
#[group(id = "smoke")]
#[command(after_help = "Example:\n  metaharness smoke codex my-project --probe-only")]
pub struct Arguments {
    /// The agent CLI
    #[arg(value_parser = Cli::ALL.map(Cli::name))]
    agent: String,
    /// Only print the CLI's version and settings, which costs nothing
    #[arg(long)]
    probe_only: bool,
    #[command(flatten)]
    optimize: optimize::Arguments,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let Self { agent, probe_only, mut optimize } = self;
        let overrides = &mut optimize.overrides;
        if let Some(other) = overrides.backend.replace(agent.clone()).filter(|other| *other != agent) {
            return Err(invalid!("--backend {other}: `smoke {agent}` names the backend; leave the flag out"));
        }
        if !optimize.resume {
            overrides.budget.get_or_insert(1);
        }
        let project = Project::load(&optimize.project, overrides.clone())?;
        let mut facts = Row::new();
        let probed = probe(&project, &mut facts);
        let lines: String = facts.iter().map(|(key, value)| format!("{key}={}\n", cell(value))).collect();
        match (optimize.json, probe_only) {
            (true, true) => _ = print_json(&facts)?,
            // The run's summary is to be the only document.
            (true, false) => say(lines.trim_end()),
            (false, _) => _ = print(&lines)?,
        }
        probed?;
        if probe_only {
            return Ok(ExitCode::SUCCESS);
        }
        if optimize.run_name.is_none() && !optimize.resume {
            let mut names =
                (1..).map(|n| if n == 1 { format!("{agent}-smoke") } else { format!("{agent}-smoke-{n}") });
            optimize.run_name = names.find(|name| project.runs_dir.join(name).symlink_metadata().is_err());
        }
        let run = optimize.run_name.as_ref().map(|name| RunDir::at(project.runs_dir.join(name)));
        let status = optimize.run()?;
        if let Some(run) = run.filter(|_| status == ExitCode::SUCCESS) {
            let manifests = run.manifests()?;
            if manifests.len() > 1 && !manifests.iter().any(|manifest| manifest.proposal_applied) {
                bail!("{agent} starts, but its proposal failed; its log is named above");
            }
        }
        Ok(status)
    }
}
