//! The program that works on an `agent` task, and one call of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::agent::{Cli, Status};
use crate::config::{AgentOptions, AgentTask, Project};
use crate::eval::run_agent;
use crate::input::{sha256, suggest};
use crate::process::{Ending, Finished, Job, Secrets, last_json_line};
use crate::store::Metrics;
use crate::workspace::Checkout;

/// Who solves a task.
#[derive(Clone, Debug, PartialEq)]
pub enum Solver {
    Command { command: String, model: Option<String> },
    Agent(Cli, Box<AgentOptions>),
}

/// What one call came to.
pub(super) struct Outcome {
    pub status: Status,
    pub finished: Finished,
    pub final_text: String,
    /// `turns`, tokens and `cost_usd`, as far as they are known. They add up over calls.
    pub usage: Metrics,
    pub planned: Option<bool>,
}

/// What a call is given.
pub(super) struct Call<'a> {
    pub prompt: &'a str,
    pub timeout: Duration,
    /// Where an agent's stream goes.
    pub transcript: &'a Path,
    /// Adds the walls and the variables.
    pub prepare: &'a dyn Fn(Job, &Checkout) -> Job,
}

impl Solver {
    /// The task's backend, or else the run's. The error says what to change.
    pub(super) fn of(project: &Project, task: &AgentTask) -> Result<Self, String> {
        let config = &project.config;
        let implied = task.command.as_ref().map(|_| "command");
        if project.overrides.proposer_command.is_some() && task.backend.is_none() && implied.is_none() {
            return Err(
                "--proposer-command would also become its solver; give the task a `backend` or a `command`"
                    .into(),
            );
        }
        let name =
            task.backend.as_deref().or(implied).or(config.default_backend.as_deref()).unwrap_or("fake");
        match (name, Cli::from_name(name)) {
            (_, Some(cli)) => {
                let mut options = config.backends.agent(name).cloned().unwrap_or_default();
                options.model = task.model.clone().or(options.model);
                cli.check_options(&options)?;
                if let Some(key) = options.env.keys().find(|key| Secrets::is_secret_name(key)) {
                    return Err(format!("`backends.{name}.env.{key}` would be stored with the run; export it instead"));
                }
                if config.max_usd.is_some() && !cli.reports_cost(&options) {
                    return Err(format!(
                        "its solver {name} reports no cost, so --max-usd cannot hold; set `backends.{name}.usd_per_million`"
                    ));
                }
                Ok(Self::Agent(cli, options.anchored(&project.dir).into()))
            }
            ("command", _) => {
                let command = task.command.as_ref().or(config.backends.command.command.as_ref());
                let command = command.filter(|command| !command.trim().is_empty()).cloned();
                Ok(Self::Command {
                    command: command.ok_or("the `command` solver has nothing to run; give the task a `command`")?,
                    model: task.model.clone().or(config.backends.command.model.clone()),
                })
            }
            ("fake", _) => Err(
                "it needs a real agent to solve it; pass --backend, set `default_backend`, or give the task a `backend`"
                    .into(),
            ),
            _ => Err(format!(
                "unknown backend `{name}`; {}",
                suggest(name, Cli::ALL.map(Cli::name).into_iter().chain(["command"]))
            )),
        }
    }

    /// The backend's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Command { .. } => "command",
            Self::Agent(cli, _) => cli.name(),
        }
    }

    /// All of it that scores depend on, in words.
    pub(super) fn identity(&self) -> String {
        let settings = match self {
            Self::Command { command, model } => {
                let hash = sha256(command.as_bytes()).unwrap_or_default();
                vec![hash.get(..8).map(str::to_owned), model.clone()]
            }
            Self::Agent(_, options) => vec![
                options.provider.clone().or(options.local_provider.clone()),
                options.model.clone(),
                options.effort.as_ref().map(|effort| format!("effort {effort}")),
                options.max_turns.map(|turns| format!("{turns} turns")),
            ],
        };
        [self.name().to_owned()]
            .into_iter()
            .chain(settings.into_iter().flatten())
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// An agent's program. The error says how to install it.
    pub fn find_program(&self) -> Result<Option<PathBuf>, String> {
        let Self::Agent(cli, options) = self else { return Ok(None) };
        cli.find_program(options).map(Some).map_err(|why| format!("the solver's {why}"))
    }

    /// Lets it work once in `slot`.
    pub(super) fn call(&self, call: &Call, slot: &mut Checkout) -> Result<Outcome> {
        let workspace = slot.path_to_use();
        let mut outcome = match self {
            Self::Command { command, model } => {
                let job = (call.prepare)(Job::shell(command, &workspace, call.timeout), slot);
                of_command(
                    job.env("METAHARNESS_MODEL", model.as_deref().unwrap_or_default())
                        .stdin(call.prompt)
                        .run()?,
                )
            }
            Self::Agent(cli, options) => {
                // No dollar limit: a trial that the cap cut short would be scored as the harness's failure.
                let launch = cli.launch(options, &workspace, &slot.scratch()?, call.prompt, None)?;
                let job = (call.prepare)(launch.into_job(&workspace, call.timeout), slot);
                let (report, finished) =
                    run_agent(job, cli.reader().within(&workspace), options, call.transcript, None)?;
                let usage = metrics([
                    ("turns", Some(report.turns.into())),
                    ("input_tokens", report.usage.map(|usage| usage.input_tokens as f64)),
                    ("output_tokens", report.usage.map(|usage| usage.output_tokens as f64)),
                    ("cost_usd", report.cost_usd),
                ]);
                let (status, final_text) = (report.status, report.final_text);
                Outcome { status, finished, final_text, usage, planned: report.planned_before_edit }
            }
        };
        let tokens =
            ["input_tokens", "output_tokens"].iter().filter_map(|name| outcome.usage.get(*name).copied());
        if let Some(tokens) = tokens.reduce(|a, b| a + b) {
            outcome.usage.insert("tokens".into(), tokens);
        }
        Ok(outcome)
    }
}

fn metrics(figures: [(&str, Option<f64>); 4]) -> Metrics {
    figures
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value.filter(|value| *value >= 0.0)?)))
        .collect()
}

fn of_command(finished: Finished) -> Outcome {
    let line = last_json_line(&finished.stdout).map(Value::Object).unwrap_or_default();
    let status = match finished.ending {
        Ending::Exited(126 | 127) => Status::Fatal {
            problem: finished.explain(),
            remedy: "correct the command; it runs in a checkout, so name a script as \"$METAHARNESS_PROJECT_DIR/NAME\"".into(),
        },
        _ => Status::of_command(&finished),
    };
    Outcome {
        status,
        final_text: line["summary"].as_str().unwrap_or(&finished.stdout).to_owned(),
        usage: metrics(
            ["turns", "input_tokens", "output_tokens", "cost_usd"].map(|name| (name, line[name].as_f64())),
        ),
        planned: line["planned"].as_bool(),
        finished,
    }
}
