//! `metaharness smoke`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::optimize;
use super::output::{print, print_json, say};
use crate::agent::{Cli, Ollama};
use crate::project::{AgentOptions, Project, invalid};
use crate::proposer::{Backend, agent_version};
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

/// Adds what it finds to `facts`, which are worth showing also when a later step fails.
fn probe(project: &Project, facts: &mut Row) -> Result<()> {
    let (backend, _) = Backend::of(project)?;
    let (Backend::Agent(cli, options), Some(program)) = (&backend, backend.find_program()?) else {
        bail!("`{}` is not an agent CLI", backend.name());
    };
    let output = agent_version(&program, tempfile::tempdir()?.path()).map_err(anyhow::Error::msg)?;
    let version = output.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let found = [
        ("binary", json!(program.to_string_lossy())),
        ("version", json!(version.unwrap_or(&output))),
        ("probe_output", json!(output)),
    ];
    let set = found.into_iter().chain(settings(options)).filter(|(_, value)| !value.is_null());
    facts.extend(set.map(|(key, value)| (format!("{}_{key}", cli.name()), value)));
    if options.local_provider.as_deref() == Some("ollama") {
        let ollama = Ollama::probe(options)?;
        facts.extend([
            ("ollama_base_url".into(), json!(ollama.base_url)),
            ("ollama_version".into(), json!(ollama.version)),
            ("ollama_models".into(), json!(ollama.models)),
        ]);
        if let Some(model) = options.model.as_ref().filter(|model| !ollama.has(model)) {
            bail!("Ollama has no model `{model}`; run `ollama pull {model}`, or choose another with --model");
        }
    }
    Ok(())
}

fn settings(options: &AgentOptions) -> [(&'static str, Value); 7] {
    [
        ("oss", json!((options.use_oss || options.local_provider.is_some()).then_some(true))),
        ("local_provider", json!(options.local_provider)),
        ("model", json!(options.model)),
        ("output_format", json!(options.output_format)),
        ("approval_mode", json!(options.approval_mode)),
        ("sandbox", json!(options.sandbox)),
        ("proposal_timeout", json!(options.proposal_timeout_seconds)),
    ]
}
