//! Everything that can be checked before a run exists, so that bad input costs nothing and creates nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use indexmap::IndexSet;

use super::hashes::{name, written_by_tasks};
use crate::agent::{self, Agent, Billing, Reviser};
use crate::config::{Mode, ModelConfig, Project, RunOptions};
use crate::env::{ChooseEnvironment, Input, Use, choose_environment};
use crate::input::{as_text, suggest};
use crate::model::read_key;
use crate::process::declare_secret;
use crate::proposer::Briefing;
use crate::store::RunDir;
use crate::strategy::{STRATEGIES, Strategy};
use crate::task::{Case, InputFiles, Listings, ProjectFiles, TaskSets};
use crate::trial::{self, Executor, Objective, Workload};
use crate::workspace::{Baseline, KnownCase, LeakageGate, Scope};

/// A project that is ready to run.
pub struct Plan {
    pub project: Project,
    pub sets: TaskSets,
    pub files: ProjectFiles,
    /// There is at least one.
    pub proposers: Vec<Box<dyn Agent>>,
    pub strategy: Box<dyn Strategy>,
    pub(super) executor: Box<dyn Executor>,
    pub(super) choose_environment: ChooseEnvironment,
    pub(super) objective: Objective,
    pub(super) scope: Scope,
    pub(super) leakage_tokens: Vec<String>,
    pub(super) leakage_gate: Option<LeakageGate>,
    pub(super) briefing: Briefing,
}

impl Plan {
    /// Reads and checks the project at `path`. Nothing is written.
    pub fn load(path: &Path, options: RunOptions) -> Result<Self> {
        Self::load_listed(path, options, &Listings::default())
    }

    /// The same with the cases that a run has listed.
    pub(super) fn load_listed(path: &Path, options: RunOptions, listings: &Listings) -> Result<Self> {
        let mut project = Project::load(path, options)?;
        agent::configure(&mut project)?;
        let executor = trial::configure(&mut project)?;
        let strategy = strategy_of(&project)?;
        let sets = TaskSets::load(&mut project, listings)?;
        let config = &project.config;
        let proposers = proposers_of(&project)?;
        let direct = proposers.iter().find_map(|proposer| proposer.direct());
        if let Some(name) = direct.and_then(|direct| direct.model.api_key_env.as_ref()) {
            declare_secret(name);
        }
        for (key, model) in config.models() {
            if let Some(name) = &model.api_key_env {
                declare_secret(name);
            }
            read_key(model).map_err(|why| project.invalid(format!("`{key}`: {why}")))?;
        }
        let tokens = sets.tasks().map(|task| &task.id).chain(&config.leakage_forbidden);
        let leakage_tokens: IndexSet<String> = tokens.filter(|_| config.leakage_gate).cloned().collect();
        let leakage_tokens = Vec::from_iter(leakage_tokens);
        let plan = Self {
            files: ProjectFiles::of(&project, &sets, &scripts_of(&proposers, &project))?,
            objective: Objective::new(config).map_err(|why| project.invalid(why))?,
            scope: Scope::new(&config.allowed_write_paths).map_err(|why| project.invalid(why))?,
            leakage_gate: config
                .leakage_gate
                .then(|| LeakageGate::new(leakage_tokens.clone(), known_cases(&sets)))
                .transpose()?,
            briefing: Briefing::new(
                &project,
                direct.and_then(|it| it.template.as_ref()),
                prepare_commands(&sets),
            )?,
            proposers,
            choose_environment,
            leakage_tokens,
            strategy,
            executor,
            sets,
            project,
        };
        if plan.project.config.max_usd.is_some() && plan.project.mode.has_search() {
            plan.must_be_cappable()?;
        }
        if plan.executor.runs_here() {
            plan.sets.tasks().try_for_each(|task| task.kind.check_machine(&plan.project))?;
        }
        Ok(plan)
    }

    /// The plan with the cases that `run` has listed, if it lacks some and that run has them all.
    pub fn with_cases_of(&self, run: &RunDir) -> Result<Option<Self>> {
        if !self.sets.has_unlisted() {
            return Ok(None);
        }
        let plan =
            Self::load_listed(&self.project.config_file, self.project.options(), &Listings::read(run)?)?;
        Ok((!plan.sets.has_unlisted()).then_some(plan))
    }

    /// Fails if a dollar cap could not count the proposals.
    pub fn must_be_cappable(&self) -> Result<()> {
        let unpriced = self.proposers.iter().find(|proposer| proposer.billing() == Billing::NeedsPrices);
        let Some(name) = unpriced.map(|proposer| proposer.name()) else { return Ok(()) };
        Err(self.project.invalid(format!(
            "{name} reports no cost, so --max-usd cannot hold; set `backends.{name}.usd_per_million` to {{\"input\", \"cached_input\", \"output\"}}"
        )))
    }

    pub(super) fn workload(&self) -> Workload<'_> {
        Workload { project: &self.project, sets: &self.sets, files: &self.files }
    }

    /// Makes sure that the executor can be used, and stays connected to it. Returns where trials run, if not here.
    pub fn connect(&self) -> Result<Option<String>> {
        self.executor.connect(self.workload()).map_err(trial::ConnectError::into_error)
    }

    /// The project's files that no snapshot may hold.
    pub(super) fn left_out(&self) -> BTreeSet<PathBuf> {
        self.files.left_out_of_snapshots(&self.project, &self.scope)
    }

    /// Lists the files that a run starts from.
    pub fn baseline(&self) -> Result<Baseline> {
        Baseline::of(&self.project, &self.left_out() | &self.files.inferred.left_out)
    }

    /// The same with the files that are left out by inference, as an experiment's fingerprint has them.
    pub fn fingerprinted_baseline(&self) -> Result<Baseline> {
        Baseline::of(&self.project, self.left_out())
    }

    /// The files that only a script's text points to, less those that are likely or known to be outputs.
    pub fn inferred_inputs(&self) -> Result<BTreeSet<PathBuf>> {
        let inferred = &self.files.inferred;
        let mut files =
            &self.files.hashed_by_inference(&self.project) - &(&inferred.volatile | &inferred.outputs);
        if !files.is_empty() {
            for run in RunDir::list(&self.project.runs_dir) {
                let written = written_by_tasks(&run)?;
                files.retain(|file| !written.contains(&name(&self.project.dir, file)));
            }
        }
        Ok(files)
    }

    /// The proposers' names, as `--backend` takes them.
    pub(super) fn proposer_names(&self) -> String {
        self.proposers.iter().map(|proposer| proposer.name()).collect::<Vec<_>>().join(",")
    }

    /// The model that is asked directly for proposals, if this run will ask it and has its key.
    pub(super) fn proposer_model(&self) -> Option<&ModelConfig> {
        let model = self.proposers.iter().find_map(|proposer| Some(&proposer.direct()?.model));
        model.filter(|model| self.project.mode.has_search() && read_key(model).is_ok())
    }

    /// Fails if a proposer lacks its program or its key.
    pub(super) fn must_be_able_to_propose(&self) -> Result<()> {
        for proposer in &self.proposers {
            proposer.find_program().map_err(|problem| anyhow!("the {problem}"))?;
            if let Some(direct) = proposer.direct().filter(|_| self.project.mode.has_search()) {
                read_key(&direct.model)
                    .map_err(|why| self.project.invalid(format!("`backends.model`: {why}")))?;
            }
        }
        Ok(())
    }

    /// The project's files that the proposers' commands name.
    pub fn proposer_scripts(&self) -> BTreeSet<PathBuf> {
        scripts_of(&self.proposers, &self.project)
    }

    /// The distinct solvers of the tasks.
    pub(super) fn solvers(&self) -> Vec<&dyn Agent> {
        let mut seen = BTreeSet::new();
        let solvers = self.sets.tasks().filter_map(|task| task.kind.solver());
        solvers.filter(|solver| seen.insert((solver.name(), solver.identity()))).collect()
    }

    /// What each task depends on beside its keys and files, which a resume may not change.
    pub(super) fn identities(&self) -> BTreeMap<String, String> {
        let mut identities = BTreeMap::new();
        for (split, set) in self.sets.sets() {
            for task in set.tasks() {
                identities.extend(
                    task.kind.identity().map(|words| (format!("{} task `{}`", split.name(), task.id), words)),
                );
            }
        }
        identities
    }
}

fn scripts_of(proposers: &[Box<dyn Agent>], project: &Project) -> BTreeSet<PathBuf> {
    let find = |command| InputFiles::find(Input::command(command, Use::Solver), project).files;
    proposers.iter().filter_map(|proposer| proposer.command()).flat_map(find).collect()
}

fn prepare_commands(sets: &TaskSets) -> Vec<String> {
    let commands = sets.search.tasks().filter_map(|task| Some(task.kind.preparation()?.command.clone()));
    commands.collect::<IndexSet<_>>().into_iter().collect()
}

/// The cases of all data sets, for the leakage gate.
fn known_cases(sets: &TaskSets) -> Vec<KnownCase> {
    let known = |case: &Case| {
        let expected = &case.data.expected;
        let answers = expected.as_array().into_iter().flatten().chain([expected]).filter(|it| !it.is_null());
        Some(KnownCase { id: case.data.id.clone()?, answers: answers.map(|it| as_text(it).into()).collect() })
    };
    sets.sets().flat_map(|(_, set)| &set.cases).filter_map(known).collect()
}

fn strategy_of(project: &Project) -> Result<Box<dyn Strategy>> {
    let name = &project.config.search_mode;
    match STRATEGIES.iter().find(|kind| kind.name == name) {
        Some(kind) => Ok((kind.build)(&serde_json::to_value(&project.config)?)?),
        None => {
            let fix = suggest(name, STRATEGIES.iter().map(|kind| kind.name));
            Err(project.place_of("search_mode").error(&format!("unknown value `{name}`; {fix}")))
        }
    }
}

fn proposers_of(project: &Project) -> Result<Vec<Box<dyn Agent>>> {
    match &project.mode {
        Mode::Refine(revision) => {
            let model = project.config.model.as_ref().map(|model| model.name.clone());
            Ok(vec![Box::new(Reviser { file: revision.file.clone(), model })])
        }
        _ => agent::proposers(project),
    }
}
