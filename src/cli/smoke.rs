//! `metaharness smoke`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;

use super::optimize;
use super::output::{print, print_json, say};
use crate::agent::{self, AGENTS};
use crate::config::{Project, RunOptions};
use crate::input::invalid;
use crate::report::{Row, cell};
use crate::store::RunDir;

/// See that an agent CLI starts, then optimize with it for one round
#[derive(clap::Args)]
#[group(id = "smoke")]
#[command(after_help = "Example:\n  metaharness smoke codex my-project --probe-only")]
pub struct Arguments {
    /// The agent CLI
    #[arg(value_parser = PossibleValuesParser::new(AGENTS.iter().filter(|kind| kind.cli.is_some()).map(|kind| kind.name)))]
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
        let flags = &mut optimize.flags;
        if let Some(other) = flags.backend.replace(agent.clone()).filter(|other| *other != agent) {
            return Err(invalid!("--backend {other}: `smoke {agent}` names the backend; leave the flag out"));
        }
        if !optimize.resume {
            flags.budget.get_or_insert(1);
        }
        let mut project = Project::load(&optimize.project, RunOptions::optimize(flags.clone().into()))?;
        agent::configure(&mut project)?;
        let mut facts = Row::new();
        let probed = agent::proposer(&project)?.probe(&mut facts);
        let lines: String = facts.iter().map(|(key, value)| format!("{key}={}\n", cell(value))).collect();
        match (optimize.json, probe_only) {
            (true, true) => _ = print_json(&facts)?,
            // The facts go to stderr, so that the run's summary is the only JSON document on stdout.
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
