//! Everything that can be checked before a run exists, so that bad input costs nothing and creates nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::config::{Grader, Pattern, Project, SandboxMode, Split, Task};
use crate::eval::{Assignments, Berth, Objective, require_pytest};
use crate::input::invalid;
use crate::model::read_key;
use crate::process::{Secrets, declare_secret, probe_sandbox};
use crate::proposer::{Backend, Briefing};
use crate::workspace::{Baseline, CheckoutPool, LeakageGate, Scope};

/// A project that is ready to run.
pub(super) struct Plan {
    pub project: Project,
    pub backend: Backend,
    pub proposal_timeout: Duration,
    pub objective: Objective,
    pub scope: Scope,
    pub assignments: Assignments,
    pub leakage_tokens: Vec<String>,
    pub leakage_gate: Option<LeakageGate>,
    pub briefing: Briefing,
    /// The cluster that trials run on, once it has been reached.
    pub berth: Option<Berth>,
}

/// Whether processes are confined.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sandbox {
    On,
    Off,
    Unavailable(String),
}

impl std::fmt::Display for Sandbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::On => write!(formatter, "on"),
            Self::Off => write!(formatter, "off"),
            Self::Unavailable(why) => write!(formatter, "unavailable: {why}"),
        }
    }
}

/// Something that is allowed, but probably not meant.
pub(super) struct Doubt {
    pub topic: &'static str,
    pub problem: String,
    pub fix: &'static str,
}

pub(super) const SANDBOX_FIX: &str =
    "allow unprivileged user namespaces (see docs/sandbox.md), or set \"sandbox\": \"off\"";

/// The warning for a machine that has no sandbox.
pub(super) fn lack_of_sandbox(why: &str) -> String {
    format!(
        "no sandbox ({why}): tampering is detected but not prevented, and held-out files can be read; {SANDBOX_FIX}"
    )
}

impl Plan {
    pub fn new(project: Project) -> Result<Self> {
        let config = &project.config;
        let fault = |problem: String| invalid!("{}: {problem}", project.config_file.display());
        let (backend, proposal_timeout) = Backend::of(&project)?;
        if let (Some(_), Some(problem)) = (config.max_usd, backend.cannot_be_capped()) {
            return Err(fault(problem));
        }
        if let Backend::Agent(cli, options) = &backend
            && let Some(name) = options.env.keys().find(|name| Secrets::is_secret_name(name))
        {
            return Err(fault(format!(
                "`backends.{}.env.{name}` would be stored with the run; export it instead",
                cli.name()
            )));
        }
        for (key, model) in config.models() {
            model.api_key_env.iter().for_each(|name| declare_secret(name));
            read_key(model).map_err(|why| fault(format!("`{key}`: {why}")))?;
        }
        let is_judged =
            |task: &&Task| task.dataset().is_some_and(|dataset| matches!(dataset.grader, Grader::Rubric(_)));
        if let (None, Some(task)) = (config.models().next(), project.tasks().find(is_judged)) {
            return Err(fault(format!(
                "the `rubric` grader of the task `{}` needs a model; add a `judge` or a `model` block",
                task.id
            )));
        }
        if !config.uses_cluster() {
            require_pytest(&project)?;
        }
        let ids = project.tasks().map(|task| &task.id);
        let tokens: indexmap::IndexSet<&String> =
            ids.chain(&config.leakage_forbidden).filter(|_| config.leakage_gate).collect();
        let leakage_tokens: Vec<String> = tokens.into_iter().cloned().collect();
        let scope = Scope::new(&config.allowed_write_paths).map_err(fault)?;
        Ok(Self {
            objective: Objective::new(config).map_err(fault)?,
            assignments: Assignments::of(&project, &scope)?,
            scope,
            leakage_gate: config
                .leakage_gate
                .then(|| LeakageGate::new(leakage_tokens.clone()))
                .transpose()?,
            briefing: Briefing::new(&project)?,
            berth: None,
            leakage_tokens,
            backend,
            proposal_timeout,
            project,
        })
    }

    /// Tries the sandbox out, unless it is off.
    pub fn probe_sandbox(&self, yard: &CheckoutPool) -> Result<Sandbox> {
        if self.project.config.sandbox == SandboxMode::Off {
            return Ok(Sandbox::Off);
        }
        let probed = probe_sandbox(&yard.folder("probe")?);
        crate::process::check_interrupt()?;
        Ok(probed.map_or_else(Sandbox::Unavailable, |()| Sandbox::On))
    }

    /// What a careful user would want to hear about their config and baseline.
    pub fn doubts(&self, baseline: &Baseline) -> Vec<Doubt> {
        let (project, mut doubts) = (&self.project, Vec::new());
        let mut doubt = |topic, problem, fix| doubts.push(Doubt { topic, problem, fix });
        for pattern in
            self.scope.patterns().filter(|pattern| !baseline.paths().any(|path| pattern.covers(path)))
        {
            let entry = pattern.text();
            if baseline.rules.drops(Path::new(entry)) {
                doubt(
                    "allowlist",
                    format!(
                        "`{entry}` in allowed_write_paths is ignored or excluded, so edits to it are dropped"
                    ),
                    "stop ignoring it, or `git add -f` it",
                );
            } else {
                doubt(
                    "allowlist",
                    format!("`{entry}` in allowed_write_paths matches nothing in the baseline"),
                    "correct it, unless the proposer is to create it",
                );
            }
        }
        for entry in project.config.hidden_paths.iter().filter(|entry| project.find_hidden(entry).is_empty())
        {
            doubt(
                "hidden paths",
                format!("`{entry}` in hidden_paths matches nothing"),
                "correct it; it is relative to the project folder",
            );
        }
        for file in self.assignments.instruction_files().into_iter().map(Path::new) {
            if !self.scope.allows(file) && baseline.paths().any(|path| path == file) {
                doubt(
                    "agent tasks",
                    format!(
                        "the solver reads {}, which is outside the write scope, so it gets each old commit's version or none",
                        file.display()
                    ),
                    "add it to `allowed_write_paths`",
                );
            }
        }
        for file in
            project.held_out_files().iter().filter_map(|file| file.strip_prefix(&project.baseline_dir).ok())
        {
            if baseline.paths().any(|path| path == file)
                && !self.scope.patterns().any(|pattern| pattern.covers(file))
            {
                let problem = format!(
                    "held-out tasks use {}, which is in the baseline, so the proposer can read it",
                    file.display()
                );
                doubt("held-out cases", problem, "add it to exclude_paths if it holds answers");
            }
        }
        let has_agents = project.tasks().any(|task| task.agent().is_some());
        if has_agents && project.config.setup_command.is_some() && !project.config.cache_paths.is_empty() {
            let problem = "`setup_command` runs on today's files, and what it leaves in `cache_paths` reaches every solver".into();
            doubt(
                "agent tasks",
                problem,
                "let it install dependencies only: a copy or build of the project would hold the solutions",
            );
        }
        if project.config.uses_cluster() && !project.config.writable_paths.is_empty() {
            let problem =
                "what trials write to the project's `writable_paths` stays on the workers, and is deleted"
                    .into();
            doubt("cluster", problem, "print it, or write it to storage that the workers share");
        }
        for path in &baseline.special {
            doubt(
                "baseline",
                format!("{path} is a FIFO, socket or device, and is left out of the snapshot"),
                "remove it, or add it to exclude_paths",
            );
        }
        for (split, suite) in project.suites().filter(|(split, _)| *split != Split::Search) {
            if let shared @ 1.. = suite.shared_inputs(&project.search) {
                let problem = format!(
                    "{shared} of the {} {} cases have an input that is also a search case's",
                    suite.cases.len(),
                    split.name()
                );
                doubt("held-out cases", problem, "remove them, or a memorized answer will count as a gain");
            }
        }
        doubts
    }

    /// The files in the write scope that produce a score, by the task that runs them.
    pub fn editable_scorers(&self, baseline: &Baseline) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for task in self.project.tasks().filter(|task| task.dataset().is_none()) {
            let words = task
                .command()
                .unwrap_or_default()
                .split(|c: char| c.is_whitespace() || "\"';|&<>()=".contains(c));
            // The program, or the script given to an interpreter; later words are more likely what is being checked.
            for pattern in
                words.filter(|word| !word.is_empty()).take(2).filter_map(|word| Pattern::parse(word).ok())
            {
                let path = Path::new(pattern.text());
                let is_code = path
                    .extension()
                    .is_none_or(|ending| !["md", "txt", "json"].iter().any(|text| ending == *text));
                if is_code && self.scope.allows(path) && baseline.paths().any(|file| file == path) {
                    found.push((pattern.text().to_owned(), task.id.clone()));
                }
            }
        }
        found.sort();
        found.dedup_by(|a, b| a.0 == b.0);
        found
    }
}
