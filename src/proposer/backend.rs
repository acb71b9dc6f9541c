//! Which proposer a project uses, checked before anything is spent.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::agent::Cli;
use crate::config::{AgentOptions, Project, seconds};
use crate::input::{invalid, suggest};

/// Long enough for a strong agent to read traces and test an edit; short enough that a hang costs little.
const DEFAULT_TIMEOUT_SECONDS: f64 = 1800.0;

/// A proposer.
#[derive(Clone, Debug)]
pub enum Backend {
    Fake {
        edits_dir: Option<PathBuf>,
    },
    Command {
        command: String,
        model: Option<String>,
    },
    Agent(Cli, Box<AgentOptions>),
    /// The frozen model, which rewrites this one file.
    Revise {
        file: String,
        model: Option<String>,
    },
}

impl Backend {
    /// The backend that the config and flags name, with the time allowed for one proposal.
    pub fn of(project: &Project) -> Result<(Self, Duration)> {
        let (backends, file) = (&project.config.backends, project.config_file.display());
        let name = project.config.default_backend.as_deref().unwrap_or("fake");
        if let Some(problem) = project.config.python_only_backend(name) {
            return Err(invalid!("{file}: {problem}"));
        }
        let mut timeout = backends.command.proposal_timeout_seconds;
        let backend = match (name, Cli::from_name(name)) {
            _ if let Some(file) = &project.overrides.revise => Self::Revise {
                file: file.clone(),
                model: project.config.model.as_ref().map(|model| model.name.clone()),
            },
            (_, Some(cli)) => {
                let options = backends.agent(name).cloned().unwrap_or_default().anchored(&project.dir);
                cli.check_options(&options).map_err(|why| invalid!("{file}: `backends.{name}`: {why}"))?;
                timeout = options.proposal_timeout_seconds;
                Self::Agent(cli, options.into())
            }
            ("command", _) => {
                let command = backends.command.command.clone().filter(|command| !command.trim().is_empty());
                let missing =
                    || invalid!("{file}: the `command` backend needs `backends.command.command`; add it");
                Self::Command { command: command.ok_or_else(missing)?, model: backends.command.model.clone() }
            }
            ("fake", _) => {
                let edits_dir = backends.fake.edits_dir.as_ref().map(|folder| project.dir.join(folder));
                if let Some(folder) = edits_dir.as_ref().filter(|folder| !folder.is_dir()) {
                    return Err(invalid!(
                        "{file}: `backends.fake.edits_dir` {} is not a folder; correct it",
                        folder.display()
                    ));
                }
                Self::Fake { edits_dir }
            }
            _ => {
                let place = if project.overrides.backend.is_some() {
                    "--backend".into()
                } else {
                    format!("{file}: `default_backend`")
                };
                let known = Cli::ALL.map(Cli::name).into_iter().chain(["command", "fake"]);
                return Err(invalid!("{place}: unknown backend `{name}`; {}", suggest(name, known)));
            }
        };
        Ok((backend, seconds(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS)).map_err(anyhow::Error::msg)?))
    }

    /// Its name in the config.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fake { .. } => "fake",
            Self::Command { .. } => "command",
            Self::Agent(cli, _) => cli.name(),
            Self::Revise { .. } => "refine",
        }
    }

    /// The model that was asked for.
    pub fn model(&self) -> Option<&str> {
        match self {
            Self::Fake { .. } => None,
            Self::Command { model, .. } | Self::Revise { model, .. } => model.as_deref(),
            Self::Agent(_, options) => options.model.as_deref(),
        }
    }

    /// The program of an agent backend. The error says how to install it.
    pub fn find_program(&self) -> Result<Option<PathBuf>> {
        let Self::Agent(cli, options) = self else { return Ok(None) };
        cli.find_program(options).map(Some).map_err(|why| anyhow!("the {why}"))
    }

    /// Why a dollar cap could not count this backend's proposals, with the fix.
    pub fn cannot_be_capped(&self) -> Option<String> {
        let Self::Agent(cli, options) = self else { return None };
        let name = cli.name();
        (!cli.reports_cost(options)).then(|| {
            format!("{name} reports no cost, so --max-usd cannot hold; set `backends.{name}.usd_per_million` to {{\"input\", \"cached_input\", \"output\"}}")
        })
    }
}
