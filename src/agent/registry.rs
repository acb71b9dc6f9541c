//! The list of agents, and how the config's `backends` and the flags choose and set up one of them.

use std::time::Duration;

use anyhow::Result;
use indexmap::IndexSet;
use schemars::SchemaGenerator;
use serde_json::Value;

use super::cli::cli_kind;
use super::{Agent, AgentKind, Billing};
use crate::config::{Project, seconds};
use crate::input::{JsonPlace, Object, invalid, suggest, without_nulls};
use crate::process::{Secrets, secrets};

/// Every agent that `backends` and `--backend` can name. `init` prefers the CLIs in this order.
pub static AGENTS: &[AgentKind] = &[
    cli_kind::<super::claude::Claude>(),
    cli_kind::<super::codex::Codex>(),
    cli_kind::<super::gemini::Gemini>(),
    cli_kind::<super::pi::Pi>(),
    super::model::KIND,
    AgentKind::of::<super::command::Command>(),
    AgentKind::of::<super::fake::Fake>(),
    #[cfg(test)]
    AgentKind::of::<super::scripted::Scripted>(),
];

/// The agent of a project that names none.
const DEFAULT: &str = "fake";
/// Long enough for a strong agent to read traces and test an edit, and short enough that a hang costs little.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);
const TIMEOUT_KEY: &str = "proposal_timeout_seconds";
/// The keys of a solver's block that change no score, or that a task may replace and the solver's identity covers.
const UNCOMPARED_KEYS: [&str; 5] = [TIMEOUT_KEY, "usd_per_million", "request_retries", "model", "command"];

/// The kind of agent with this name.
pub fn find(name: &str) -> Option<&'static AgentKind> {
    AGENTS.iter().find(|kind| kind.name == name)
}

/// The proposers that the config and the flags name. There is at least one.
fn chosen_names(project: &Project) -> Vec<&str> {
    project.config.default_backend.as_deref().unwrap_or(DEFAULT).split(',').map(str::trim).collect()
}

fn block_of(project: &Project, name: &str) -> Object {
    project.config.backends.get(name).and_then(Value::as_object).cloned().unwrap_or_default()
}

/// The kinds whose keys a block may hold. People copy one CLI's block to another, and a key that only another CLI
/// has is no error until the block is used.
fn sharing_keys_with(kind: &AgentKind) -> impl Iterator<Item = &'static AgentKind> {
    AGENTS.iter().filter(|other| other.name == kind.name || (kind.cli.is_some() && other.cli.is_some()))
}

/// The JSON Schema of a kind's block of `backends`.
pub fn block_schema(kind: &AgentKind, generator: &mut SchemaGenerator) -> Value {
    let mut schema = (kind.schema)(generator).to_value();
    for other in sharing_keys_with(kind) {
        let theirs = (other.schema)(generator).to_value();
        for (key, property) in theirs["properties"].as_object().into_iter().flatten() {
            if !kind.takes(key) {
                schema["properties"][key] = property.clone();
            }
        }
    }
    schema
}

/// Checks every block of `backends`, adds its defaults, and applies the flags.
pub fn configure(project: &mut Project) -> Result<()> {
    let place = project.place_of("backends");
    let mut given = std::mem::take(&mut project.config.backends);
    if let Some(name) = given.keys().find(|name| find(name).is_none()) {
        let fix = suggest(name, AGENTS.iter().map(|kind| kind.name));
        return Err(place.key(name).error(&format!("unknown key `{name}`; {fix}")));
    }
    let chosen: Vec<_> = chosen_names(project).into_iter().filter_map(find).collect();
    // Without a search, the flags are meant for the solver.
    let solver = chosen.iter().copied().find(|kind| kind.can_solve).filter(|_| !project.mode.has_search());
    let chosen = solver.map_or(chosen, |solver| vec![solver]);
    if chosen.len() > 1 && (project.overrides.model.is_some() || project.overrides.effort.is_some()) {
        return Err(invalid!(
            "--model and --effort are for one backend, and the run has several; set them in each one's block of `backends`"
        ));
    }
    for kind in AGENTS {
        let place = place.key(kind.name);
        let written = given.remove(kind.name).map(|block| place.parse(block)).transpose()?;
        let mut block = read_block(kind, &written.unwrap_or_default(), &place)?;
        if chosen.iter().any(|chosen| chosen.flags_block == kind.name) {
            let patch = project.overrides.agent_patch(kind.cli.is_some(), kind.model_key);
            let known: Vec<_> = patch.into_iter().filter(|(key, _)| block.contains_key(key)).collect();
            block.extend(known);
        }
        if let Some(time) = block.get(TIMEOUT_KEY).and_then(Value::as_f64) {
            seconds(time)
                .map_err(|why| project.invalid(format!("`backends.{}.{TIMEOUT_KEY}` {why}", kind.name)))?;
        }
        project.config.backends.insert(kind.name.into(), block.into());
    }
    Ok(())
}

fn read_block(kind: &AgentKind, written: &Object, place: &JsonPlace) -> Result<Object> {
    let set = without_nulls(written.clone());
    let mut block = Object::new();
    for other in sharing_keys_with(kind) {
        block.extend((other.read_options)(&set, place)?);
    }
    match written.keys().find(|key| !block.contains_key(*key)) {
        None => Ok(block),
        Some(key) => {
            let fix = suggest(key, (kind.defaults)().keys().map(String::as_str));
            Err(place.key(key).error(&format!("unknown key `{key}`; {fix}")))
        }
    }
}

/// Makes an agent. The error names the key at fault, and the fix.
fn build(kind: &AgentKind, block: &Object, project: &Project) -> Result<Box<dyn Agent>, String> {
    let name = kind.name;
    let own = (kind.defaults)();
    let is_set = |value: &Value| !(value.is_null() || *value == false || *value == "");
    if let Some((key, _)) = block.iter().find(|(key, value)| !own.contains_key(*key) && is_set(value)) {
        let owners: Vec<&str> =
            sharing_keys_with(kind).filter(|it| it.takes(key)).map(|it| it.name).collect();
        let mut alternatives = kind.cli.iter().flat_map(|cli| cli.alternatives);
        let fix = alternatives.find(|(other, _)| other == key).map_or("remove it", |(_, fix)| fix);
        return Err(format!("backends.{name}.{key} works only with {}: {fix}", owners.join(" and ")));
    }
    let variables = block.get("env").and_then(Value::as_object).into_iter().flatten();
    for (key, value) in variables {
        if Secrets::may_be_secret(key, value.as_str().unwrap_or_default()) {
            return Err(format!(
                "`backends.{name}.env.{key}` would be stored with the run; export it instead"
            ));
        }
    }
    (kind.build)(block, project).map_err(|problem| format!("backends.{name}.{problem}"))
}

/// The proposers that the config and the flags name. There is at least one.
pub fn proposers(project: &Project) -> Result<Vec<Box<dyn Agent>>> {
    let mut names = IndexSet::new();
    if let Some(twice) = chosen_names(project).into_iter().find(|name| !names.insert(*name)) {
        return Err(invalid!("the backend `{twice}` is named twice; name each one once"));
    }
    names.into_iter().map(|name| named_proposer(project, name)).collect()
}

/// The first of them, for work that takes a single agent.
pub fn proposer(project: &Project) -> Result<Box<dyn Agent>> {
    named_proposer(project, chosen_names(project)[0])
}

fn named_proposer(project: &Project, name: &str) -> Result<Box<dyn Agent>> {
    if let Some(problem) = project.config.python_only_backend(name) {
        return Err(project.invalid(problem));
    }
    let Some(kind) = find(name) else {
        let problem =
            format!("unknown backend `{name}`; {}", suggest(name, AGENTS.iter().map(|kind| kind.name)));
        return Err(match project.overrides.backend {
            Some(_) => invalid!("--backend: {problem}"),
            None => project.invalid(format!("`default_backend`: {problem}")),
        });
    };
    build(kind, &block_of(project, name), project).map_err(|problem| project.invalid(problem))
}

/// The time allowed for one proposal of the agent with this name.
pub fn proposal_timeout(project: &Project, name: &str) -> Duration {
    let block = find(name).map(|kind| block_of(project, kind.flags_block));
    let given = block.and_then(|block| seconds(block.get(TIMEOUT_KEY)?.as_f64()?).ok());
    given.unwrap_or(DEFAULT_TIMEOUT)
}

/// The keys of the solver `name` that may change its scores, and that differ from those in a run's `stored` config.
pub fn changed_solver_keys(project: &Project, name: &str, stored: &Value) -> Vec<String> {
    let Some(kind) = find(name) else { return Vec::new() };
    let then = &stored["backends"][name];
    let now = block_of(project, name);
    // The stored values have been redacted.
    let text = |value: &Value| secrets().redact_text(&value.to_string()).into_owned();
    let mut changed = Vec::new();
    for (key, default) in (kind.defaults)() {
        // The program may be upgraded or moved between resumes.
        let is_compared = !UNCOMPARED_KEYS.contains(&key.as_str()) && !key.ends_with("_binary");
        let earlier = then.get(key.as_str()).unwrap_or(&default);
        if is_compared && text(earlier) != text(now.get(key.as_str()).unwrap_or(&default)) {
            changed.push(format!("`backends.{name}.{key}`"));
        }
    }
    changed
}

/// The solver settings of a task.
pub struct SolverChoice<'a> {
    /// Default: `command` if there is a command, and else the first of the run's backends that can solve tasks.
    pub backend: Option<&'a str>,
    pub model: Option<&'a str>,
    pub command: Option<&'a str>,
}

/// The solver that a task asks for. The error says what to change.
pub fn solver(project: &Project, choice: SolverChoice) -> Result<Box<dyn Agent>, String> {
    let named = choice.backend.or(choice.command.map(|_| "command"));
    if named.is_none() && project.overrides.proposer_command.is_some() {
        return Err(
            "--proposer-command would also become its solver; give the task a `backend` or a `command`"
                .into(),
        );
    }
    let chosen = chosen_names(project);
    let able = chosen.iter().find(|name| find(name).is_none_or(|kind| kind.can_solve));
    let name = named.unwrap_or(able.unwrap_or(&chosen[0]));
    let Some(kind) = find(name) else {
        let solvers = AGENTS.iter().filter(|kind| kind.can_solve).map(|kind| kind.name);
        return Err(format!("unknown backend `{name}`; {}", suggest(name, solvers)));
    };
    if choice.command.is_some() && !kind.takes("command") {
        return Err("`command` is the solver of the `command` backend; remove it, or remove `backend`".into());
    }
    if !kind.can_solve {
        return Err(
            "it needs a real agent to solve it; pass --backend, set `default_backend`, or give the task a `backend`".into(),
        );
    }
    let mut block = block_of(project, name);
    for (key, value) in [("model", choice.model), ("command", choice.command)] {
        block.extend(value.map(|value| (key.to_owned(), value.into())));
    }
    // A variant's variables count as the CLI's own `env`, which also decides where its personal files are.
    if let Some((cell, Value::Object(env))) = project.mode.cell().zip(block.get_mut("env")) {
        env.extend(cell.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
    }
    let agent = build(kind, &block, project)?;
    if project.config.max_usd.is_some() && agent.billing() == Billing::NeedsPrices {
        return Err(format!(
            "its solver {name} reports no cost, so --max-usd cannot hold; set `backends.{name}.usd_per_million`"
        ));
    }
    Ok(agent)
}
