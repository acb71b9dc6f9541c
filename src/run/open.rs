//! Creates a run folder, or takes over an existing one for a resume.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::plan::{Plan, SANDBOX_FIX, Sandbox};
use super::seal::{self, Hashes, Seal};
use crate::config::{Config, ModelConfig, Overrides, Project, SandboxMode, benchmark_name, runs_dir_of};
use crate::eval::Berth;
use crate::input::invalid;
use crate::proposer::{Backend, Bootstrap};
use crate::store::{
    FORMAT_VERSION, NewRun, RunConfig, RunDir, RunLock, Stage, now, read_json, read_optional_json, write_json,
};
use crate::workspace::{Baseline, CheckoutPool, Objects, Rules, remove_all};

/// The config keys that a resume may change, since no score or decision so far depends on them.
const FREE_KEYS: [&str; 22] = [
    "executor",
    "ray",
    "example_profile",
    "$schema",
    "objective",
    "constraints",
    "prompt_template",
    "runs_dir",
    "baseline_dir",
    "backends",
    "default_backend",
    "default_budget",
    "jobs",
    "max_usd",
    "max_time_seconds",
    "target",
    "patience",
    "retry",
    "sandbox",
    "keep_workspaces",
    "writable_paths",
    "command_timeout_seconds",
];

/// Which run to work on.
#[derive(Clone, Debug, Default)]
pub struct RunChoice {
    /// Without one, a new run gets a new name, and a resume takes the newest run.
    pub name: Option<String>,
    pub resume: bool,
}

/// A run that is ours to write to.
pub(super) struct Opened {
    pub plan: Plan,
    pub run: RunDir,
    pub config: RunConfig,
    pub rules: Rules,
    pub seal: Seal,
    pub sandbox: Sandbox,
    pub resumed: bool,
    pub warnings: Vec<String>,
    pub yard: CheckoutPool,
    pub _lock: RunLock,
}

/// Opens the run for the project at `path`. Until all is checked, nothing is written.
pub(super) fn open(path: &Path, overrides: Overrides, choice: &RunChoice) -> Result<Opened> {
    let runs_dir = runs_dir_of(path);
    let named = choice.name.as_ref().map(|name| RunDir::named(&runs_dir, name)).transpose()?;
    // With a name, --resume also starts the run, so that one command line serves a job that gets restarted.
    let existing = match named {
        _ if !choice.resume => None,
        Some(run) => run.path().exists().then_some(run),
        None => Some(
            RunDir::newest(&runs_dir, overrides.ablate.is_some())
                // A run of the other kind is refused with the command that resumes it.
                .or_else(|| RunDir::newest(&runs_dir, overrides.ablate.is_none()))
                .ok_or_else(|| invalid!("{}: no run to resume; leave out --resume", runs_dir.display()))?,
        ),
    };
    match existing {
        Some(run) => resume(path, overrides, RunDir::at(run.path().canonicalize()?)),
        None => {
            let mut plan = Plan::new(Project::load(path, overrides)?)?;
            let run = match &choice.name {
                Some(name) => RunDir::named(&plan.project.runs_dir, name)?,
                None => fresh_name(&plan)?,
            };
            run.must_be_new()?;
            let (yard, sandbox) = equip(&mut plan)?;
            let baseline = Baseline::of(&plan.project)?;
            create(plan, baseline, run, yard, sandbox)
        }
    }
}

fn fresh_name(plan: &Plan) -> Result<RunDir> {
    let (time, tag) =
        (chrono::Local::now().format("%Y%m%d-%H%M%S"), uuid::Uuid::new_v4().simple().to_string());
    let kind = if plan.project.overrides.ablate.is_some() { "ablate" } else { plan.backend.name() };
    RunDir::named(&plan.project.runs_dir, &format!("{kind}-{time}-{}", &tag[..4]))
}

/// Finds what the machine must provide.
fn equip(plan: &mut Plan) -> Result<(CheckoutPool, Sandbox)> {
    if plan.project.config.default_budget > 0 {
        plan.backend.find_program()?;
    }
    plan.berth = Berth::of(&plan.project)?;
    for solver in plan.assignments.solvers().into_iter().filter(|_| plan.berth.is_none()) {
        solver.find_program().map_err(|problem| invalid!("{problem}"))?;
    }
    let yard = CheckoutPool::open()?;
    match plan.probe_sandbox(&yard)? {
        Sandbox::Unavailable(why) if plan.project.config.sandbox == SandboxMode::Require => Err(invalid!(
            "{}: `sandbox` is `require`, but there is none here: {why}; {SANDBOX_FIX}",
            plan.project.config_file.display()
        )),
        sandbox => Ok((yard, sandbox)),
    }
}

/// Snapshots the baseline into the new run `run`.
pub(super) fn create(
    mut plan: Plan,
    baseline: Baseline,
    run: RunDir,
    yard: CheckoutPool,
    sandbox: Sandbox,
) -> Result<Opened> {
    let mut warnings: Vec<String> =
        plan.doubts(&baseline).into_iter().map(|doubt| format!("{}; {}", doubt.problem, doubt.fix)).collect();
    let mut seal = Seal::default();
    seal.renew(plan.project.scoring_files());
    let file_hashes = seal.hashes(&plan.project.dir);
    seal.renew(plan.project.scoring_files().into_iter().chain([plan.project.config_file.clone()]));
    plan.briefing.bootstrap =
        Bootstrap::capture(&baseline, &plan.project.baseline_dir, &yard.folder("probe")?)?;

    let new = NewRun::start(&run)?;
    let (tree, redacted) = baseline.snapshot(&Objects::create(&new.staging.store_dir())?)?;
    warnings.extend(
        redacted
            .iter()
            .map(|path| format!("a secret from the environment was removed from the snapshot of {path}")),
    );
    let config = RunConfig {
        started_at: now(),
        baseline_tree: Some(tree),
        file_hashes,
        ignore_files: baseline.rules.files().to_vec(),
        ..describe(&plan, &sandbox)?
    };
    write_json(&new.staging.bootstrap_file(), &plan.briefing.bootstrap, true)?;
    write_json(&new.staging.config_file(), &config, true)?;
    let _lock = new.publish()?;
    Ok(Opened {
        plan,
        run,
        config,
        rules: baseline.rules,
        seal,
        sandbox,
        resumed: false,
        warnings,
        yard,
        _lock,
    })
}

fn resume(path: &Path, overrides: Overrides, run: RunDir) -> Result<Opened> {
    let _lock = run.lock()?;
    let stored = run.config()?;
    let refuse = |problem: String| invalid!("cannot resume {}: {problem}", run.path().display());
    if stored.is_from_python() {
        return Err(refuse(format!(
            "the Python metaharness made it, so it can only be read. To build on its winner, run `metaharness checkout {} best --to DIR`, set `baseline_dir` to DIR, and start a new run",
            run.id()
        )));
    }
    if stored.baseline_tree.is_none() {
        return Err(refuse("it has no snapshot store, so it can only be read; start a new run".into()));
    }
    if overrides.ablate.is_some() != stored.overrides.ablate.is_some() {
        let command = if overrides.ablate.is_some() { "optimize" } else { "ablate" };
        return Err(refuse(format!("it was made by `metaharness {command}`; use that, or name another run")));
    }
    let mut plan = Plan::new(Project::load(path, overrides.over(&stored.overrides)?)?)?;
    for (task, now) in plan.assignments.identities() {
        if let Some(then) = stored.agent_tasks.get(task).filter(|then| *then != now) {
            return Err(refuse(format!(
                "the {task} ran with {then}, and would now run with {now}; set that back, or start a new run"
            )));
        }
    }
    let project = &plan.project;
    // Parsed again, so that keys added since then take their defaults.
    let mut then: Config = serde_json::from_value(stored.config.clone())
        .with_context(|| format!("{} is damaged", run.config_file().display()))?;
    for (then, now) in [(&mut then.model, &project.config.model), (&mut then.judge, &project.config.judge)] {
        *then = then.take().map(|then| now.iter().fold(then, ModelConfig::reached_as));
    }
    let (then, now) = (serde_json::to_value(then)?, serde_json::to_value(&project.config)?);
    let redacted = |value: &Value| crate::process::secrets().redact_text(&value.to_string()).into_owned();
    let differs = |(key, value): &(&String, &Value)| {
        !FREE_KEYS.contains(&key.as_str()) && redacted(value) != redacted(&then[key])
    };
    if let Some((key, value)) = now.as_object().into_iter().flatten().find(differs) {
        let file = project.config_file.display();
        return Err(refuse(format!(
            "`{key}` ({file}, or its flag) was {} and is now {value}; set it back, or start a new run",
            then[key]
        )));
    }
    let mut expected: Hashes = read_optional_json(&run.tampering_file())?.unwrap_or_default();
    // Test tasks that could not score the baseline have shown nothing yet, so they may be mended.
    let is_mending = run.manifests()?.first().is_some_and(|baseline| baseline.test_valid == Some(false));
    let mut file_hashes = stored.file_hashes.clone();
    if is_mending {
        let mut test_only = Seal::default();
        test_only.renew(project.test_only_files());
        file_hashes.extend(test_only.hashes(&project.dir));
    }
    expected = file_hashes.clone().into_iter().chain(expected).collect();
    let changed = seal::changed(&project.dir, &expected);
    if !changed.is_empty() {
        return Err(refuse(format!(
            "{} changed since the run began; restore it, or start a new run",
            seal::list(&changed)
        )));
    }
    let (yard, sandbox) = equip(&mut plan)?;
    let (project, mut seal) = (&plan.project, Seal::default());
    seal.renew(file_hashes.keys().map(|file| project.dir.join(file)).chain([project.config_file.clone()]));
    let rules = Rules::of(project, &stored.ignore_files)?;
    let mut warnings = Vec::new();
    if file_hashes != stored.file_hashes {
        run.candidate_ids()
            .into_iter()
            .try_for_each(|id| remove_all(&run.candidate(id).trials_file(Stage::Test)))?;
        warnings.push(
            "the test tasks have changed, which is allowed because they could not score the baseline".into(),
        );
    }
    let config = RunConfig {
        started_at: stored.started_at,
        baseline_tree: stored.baseline_tree,
        file_hashes,
        ignore_files: stored.ignore_files,
        // The record says the weakest that any part of the run had.
        sandbox: if sandbox == Sandbox::On { stored.sandbox } else { sandbox.to_string() },
        ..describe(&plan, &sandbox)?
    };
    plan.briefing.bootstrap = read_json(&run.bootstrap_file())?;
    write_json(&run.config_file(), &config, true)?;
    remove_all(&run.tampering_file())?;
    Ok(Opened { plan, run, config, rules, seal, sandbox, resumed: true, warnings, yard, _lock })
}

/// The part of `run_config.json` that follows from the plan.
fn describe(plan: &Plan, sandbox: &Sandbox) -> Result<RunConfig> {
    let (project, config) = (&plan.project, &plan.project.config);
    let agent = if let Backend::Agent(_, options) = &plan.backend { Some(options) } else { None };
    Ok(RunConfig {
        format_version: FORMAT_VERSION,
        metaharness_version: env!("CARGO_PKG_VERSION").into(),
        objective: config.objective.clone(),
        constraints: config.constraints.clone(),
        budget: config.default_budget,
        proposer: plan.backend.name().into(),
        baseline: project.baseline_dir.clone(),
        allowed_write_paths: config.allowed_write_paths.iter().map(|entry| entry.path.clone()).collect(),
        write_scope_mode: json!(config.write_scope_mode),
        write_scope_entries: json!(config.allowed_write_paths),
        leakage_gate: config.leakage_gate,
        leakage_tokens: plan.leakage_tokens.clone(),
        trace_evidence_path: project.overrides.trace_evidence.clone(),
        search_mode: json!(config.search_mode),
        proposal_batch_size: config.batch_size(),
        selection_policy: json!(config.selection_policy),
        benchmark_name: match project.dir.starts_with(&project.baseline_dir) {
            true => project.dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            false => benchmark_name(&project.baseline_dir),
        },
        project_dir: project.dir.clone(),
        seed: config.seed,
        direction: config.direction,
        model: plan.backend.model().map(str::to_owned),
        use_oss: agent.map(|options| options.use_oss || options.local_provider.is_some()),
        local_provider: agent.and_then(|options| options.local_provider.clone()),
        proposal_timeout_seconds: Some(plan.proposal_timeout.as_secs_f64()),
        sandbox: sandbox.to_string(),
        config: serde_json::to_value(config)?,
        overrides: project.overrides.clone(),
        agent_tasks: plan.assignments.identities().clone(),
        ..RunConfig::default()
    })
}
