//! Creates a run folder: the snapshot of the baseline, and the record of what the run was started with.

use anyhow::Result;
use serde_json::{Value, json};

use super::Plan;
use super::conditions::conditions;
use super::earlier::take_over;
use super::hashes::FileHashes;
use super::redactions::review;
use super::solver_warnings::{notes_for_proposer, personal_instructions};
use super::test_looks::must_keep_tests_held_out;
use super::warnings::config_warnings;
use crate::agent;
use crate::config::benchmark_name;
use crate::env::Environment;
use crate::input::invalid;
use crate::proposer::Bootstrap;
use crate::store::{FORMAT_VERSION, NewRun, RunConfig, RunDir, RunLock, now, write_json};
use crate::strategy;
use crate::workspace::{Baseline, CheckoutPool, Objects, Rules};

/// What this machine provides for a run.
pub(super) struct Machine {
    pub pool: CheckoutPool,
    pub environment: Box<dyn Environment>,
    /// Where trials run, if not here.
    pub cluster: Option<String>,
}

impl Machine {
    /// Fails if it lacks something that the plan needs.
    pub fn for_plan(plan: &Plan) -> Result<Self> {
        let config = &plan.project.config;
        if config.default_budget > 0 {
            plan.must_be_able_to_propose()?;
        }
        let cluster = plan.connect()?;
        if plan.executor.runs_here() {
            for solver in plan.solvers() {
                solver.find_program().map_err(|problem| invalid!("the solver's {problem}"))?;
            }
        }
        let pool = CheckoutPool::open()?;
        let environment = (plan.choose_environment)(config, &pool)?;
        environment.sandbox().must_meet(config.sandbox).map_err(|problem| plan.project.invalid(problem))?;
        Ok(Self { pool, environment, cluster })
    }
}

/// A run that is ours to write to.
pub(super) struct Opened {
    pub plan: Plan,
    pub machine: Machine,
    pub dir: RunDir,
    pub config: RunConfig,
    pub rules: Rules,
    /// The files that scores depend on, and the config.
    pub hashes: FileHashes,
    pub is_resumed: bool,
    pub warnings: Vec<String>,
    pub lock: RunLock,
}

/// Snapshots the baseline into the new run `dir`, which goes on `from` another if that is given.
pub(super) fn create(
    mut plan: Plan,
    machine: Machine,
    baseline: Baseline,
    dir: RunDir,
    from: Option<&RunDir>,
) -> Result<Opened> {
    let project = &plan.project;
    let mut warnings: Vec<String> =
        config_warnings(&plan, &baseline).iter().map(|it| it.problem.to_string()).collect();
    let scoring_files = plan.files.guarded(project);
    let mut hashes = FileHashes::default();
    hashes.renew(scoring_files.clone());
    // The config is guarded while the run lasts, but its hash is not stored, since a resume may change some keys.
    let file_hashes = hashes.hashes(&project.dir);
    hashes.renew(scoring_files.into_iter().chain([project.config_file.clone()]));
    let scratch = machine.pool.folder("probe")?;
    plan.briefing.bootstrap =
        Bootstrap::capture(&*machine.environment, &baseline, &project.baseline_dir, &scratch)?;

    plan.briefing.solver_notes = notes_for_proposer(&plan, &baseline);

    let new = NewRun::start(&dir)?;
    let (tree, redacted) = baseline.snapshot(&Objects::create(&new.staging.store_dir())?)?;
    let redactions = review(&plan, &redacted, &mut warnings)?;
    if let Some(from) = from {
        let earlier = take_over(from, &new.staging.objects(), tree, &mut warnings)?;
        must_keep_tests_held_out(&earlier, &plan.sets)?;
        write_json(&new.staging.earlier_file(), &earlier, true)?;
        plan.briefing.earlier = Some(earlier);
    }
    let mut config = RunConfig {
        started_at: now(),
        baseline_tree: Some(tree),
        rules: rules_for(&plan),
        file_hashes,
        redactions,
        ignore_files: baseline.rules.files().to_vec(),
        sandbox: machine.environment.sandbox().to_string(),
        ..describe(&plan)?
    };
    config.conditions = Some(conditions(&plan, &config)?);
    write_json(&new.staging.bootstrap_file(), &plan.briefing.bootstrap, true)?;
    write_json(&new.staging.config_file(), &config, true)?;
    let lock = new.publish()?;
    Ok(Opened {
        plan,
        machine,
        dir,
        config,
        rules: baseline.rules,
        hashes,
        is_resumed: false,
        warnings,
        lock,
    })
}

/// The rules of a new run. The cells of an experiment are compared, so they all follow those that it began under.
fn rules_for(plan: &Plan) -> strategy::Rules {
    let Some(cell) = plan.project.mode.cell() else { return strategy::Rules::default() };
    let mut others = RunDir::list(&plan.project.runs_dir).into_iter().filter_map(|run| run.config().ok());
    let sibling =
        others.find(|other| other.overrides.mode.cell().is_some_and(|it| it.experiment == cell.experiment));
    sibling.map(|other| other.rules).unwrap_or_default()
}

/// The part of `run_config.json` that follows from the plan.
pub(super) fn describe(plan: &Plan) -> Result<RunConfig> {
    let project = &plan.project;
    let config = &project.config;
    let first = &plan.proposers[0];
    let options = config.backends.get(first.name()).unwrap_or(&Value::Null);
    let local_provider = options["local_provider"].as_str().map(str::to_owned);
    Ok(RunConfig {
        format_version: FORMAT_VERSION,
        metaharness_version: env!("CARGO_PKG_VERSION").into(),
        objective: config.objective.clone(),
        constraints: config.constraints.clone(),
        budget: config.default_budget,
        proposer: plan.proposer_names(),
        baseline: project.baseline_dir.clone(),
        allowed_write_paths: config.allowed_write_paths.iter().map(|entry| entry.path.clone()).collect(),
        write_scope_mode: json!(config.write_scope_mode),
        write_scope_entries: json!(config.allowed_write_paths),
        leakage_gate: config.leakage_gate,
        leakage_tokens: plan.leakage_tokens.clone(),
        trace_evidence_path: project.overrides.trace_evidence.clone(),
        search_mode: json!(config.search_mode),
        proposal_batch_size: plan.strategy.batch_size(),
        selection_policy: json!(config.selection_policy),
        benchmark_name: match project.dir.starts_with(&project.baseline_dir) {
            true => project.dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            false => benchmark_name(&project.baseline_dir),
        },
        project_dir: project.dir.clone(),
        seed: config.seed,
        direction: config.direction,
        model: first.model().filter(|_| plan.proposers.len() == 1).map(str::to_owned),
        use_oss: options["use_oss"].as_bool().map(|is_set| is_set || local_provider.is_some()),
        local_provider,
        proposal_timeout_seconds: Some(agent::proposal_timeout(project, first.name()).as_secs_f64()),
        config: serde_json::to_value(config)?,
        overrides: project.options(),
        agent_tasks: plan.identities(),
        personal_instructions: Some(personal_instructions(plan)),
        solver_notes: plan.briefing.solver_notes.clone(),
        has_groups: plan.sets.tasks().any(|task| task.group.is_some()),
        ..RunConfig::default()
    })
}
