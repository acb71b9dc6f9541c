//! The `harbor` task type: its cases, its files, and what it needs of the machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::batch::{Pending, run_batch};
use super::engine::{Engine, engine_sockets};
use super::folder::{TaskFolder, find_tasks};
use super::job::{HarborJob, find_harbor};
use super::options::Options;
use super::proof::prove;
use crate::budget::Halt;
use crate::config::{Pattern, Project, Split, resolve};
use crate::env::{Input, InputSource, RunContext, Use, Variables};
use crate::grader::{CaseData, ScoreRange};
use crate::input::{JsonPlace, as_text, invalid, suggest};
use crate::stats::derive_seed;
use crate::task::kind::{Configurable, TaskFault, required};
use crate::task::{CaseProof, Loader, Payment, Properties, Proving, Start, TaskInfo, TaskRun, TaskType};
use crate::workspace::{Purpose, Scope, enclosing_repository};

pub struct Harbor {
    options: Options,
    /// The task's `timeout_seconds`, if the user gave it. Otherwise each Harbor task has its own limit.
    most_seconds: Option<f64>,
    /// The folder that `path` names, and the names of all tasks in it.
    root: PathBuf,
    names: Vec<String>,
    /// Those that `cases` and `exclude` leave.
    folders: Vec<TaskFolder>,
    /// The folders that hold tests and solutions, of the tasks that are left out too.
    hidden: Vec<PathBuf>,
    compose: Vec<PathBuf>,
}

fn is_among(name: &str, entries: &[Value]) -> bool {
    let matches =
        |entry: &str| entry == name || Pattern::parse(entry).is_ok_and(|it| it.covers(Path::new(name)));
    entries.iter().any(|entry| matches(&as_text(entry)))
}

impl Configurable for Harbor {
    const NAME: &'static str = "harbor";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, loader: &mut Loader) -> Result<Self, TaskFault> {
        let project = loader.project;
        let root = project.dir.join(required("path", &options.path)?);
        options.check()?;
        let found = find_tasks(&root).map_err(TaskFault::Located)?;

        // A clone of a benchmark has the solutions in its history too.
        let mut hidden: Vec<PathBuf> =
            found.iter().map(|(_, path)| path).chain([&root]).map(|it| resolve(it)).collect();
        hidden.extend(enclosing_repository(&resolve(&root)).map(|git| git.commondir().to_owned()));
        let holds_project =
            |folder: &Path| project.dir.starts_with(folder) || project.baseline_dir.starts_with(folder);
        if found.iter().any(|(_, path)| holds_project(&resolve(path))) {
            return Err(
                "`path` names a Harbor task that holds the project; move the task into a subfolder".into()
            );
        }
        hidden.retain(|folder| !holds_project(folder));
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));

        let is_wanted = |(name, _): &&(String, PathBuf)| {
            options.cases.as_ref().is_none_or(|cases| is_among(name, cases))
                && !is_among(name, options.exclude.as_deref().unwrap_or_default())
        };
        let folders =
            found.iter().filter(is_wanted).map(|(name, path)| TaskFolder::read(name.clone(), path.clone()));
        let folders: Vec<TaskFolder> = folders.collect::<Result<_>>().map_err(TaskFault::Located)?;
        let with_key = folders.iter().find_map(|folder| Some((&folder.name, folder.provider_key?)));
        if let Some((name, key)) = with_key.filter(|_| project.config.model.is_some()) {
            return Err(format!(
                "the Harbor task `{name}` needs your own {key}, which the config's `model` replaces by a key of the \
                 gateway; have its task.toml take the key from another variable, name it in `exclude`, or remove `model`"
            )
            .into());
        }
        let compose: Vec<PathBuf> =
            options.compose.iter().flatten().map(|file| project.dir.join(file)).collect();
        if let Some(file) = compose.iter().find(|file| !file.is_file()) {
            return Err(format!("`compose` names {}, which is no file; correct it", file.display()).into());
        }
        Ok(Self {
            options: options.clone(),
            most_seconds: loader.timeout_seconds,
            names: found.into_iter().map(|(name, _)| name).collect(),
            root,
            folders,
            hidden,
            compose,
        })
    }
}

impl Harbor {
    fn folder_of(&self, case: &CaseData) -> Result<&TaskFolder> {
        let name = case.id.as_deref().unwrap_or_default();
        let found = self.folders.iter().find(|folder| folder.name == name);
        found.with_context(|| format!("{}: has no task `{name}` on this machine", self.root.display()))
    }
}

impl TaskType for Harbor {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: true,
            score: ScoreRange::OutOfOne,
            payment: Payment::Metered,
            start: Start::PerPass,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        let of = |source: fn(PathBuf) -> InputSource, path: &PathBuf| Input {
            source: source(path.clone()),
            used_as: Use::HiddenTests,
        };
        // A task's folder may be a link, which workers need as well as the files behind it.
        let tasks = self
            .folders
            .iter()
            .flat_map(|it| [of(InputSource::Path, &it.path), of(InputSource::Tool, &it.path)]);
        let hidden = self.hidden.iter().map(|folder| of(InputSource::Hidden, folder));
        let compose = self.compose.iter().map(|file| Input::script(file.clone(), Use::Solver));
        tasks.chain(hidden).chain(compose).collect()
    }

    fn cases(&self, task: &TaskInfo, seed: u64) -> Result<Vec<CaseData>> {
        let root = self.root.display();
        for (key, entries) in [("cases", &self.options.cases), ("exclude", &self.options.exclude)] {
            let is_unmatched =
                |entry: &&Value| !self.names.iter().any(|name| is_among(name, std::slice::from_ref(entry)));
            if let Some(entry) = entries.iter().flatten().find(is_unmatched).map(as_text) {
                let fix = suggest(&entry, self.names.iter().map(String::as_str));
                return Err(invalid!(
                    "{root}: has no task `{entry}`, which `{key}` of the task `{}` names; {fix}",
                    task.id
                ));
            }
        }
        if self.folders.is_empty() {
            return Err(invalid!(
                "{root}: `exclude` of the task `{}` leaves no task; exclude fewer",
                task.id
            ));
        }
        let mut folders: Vec<&TaskFolder> = self.folders.iter().collect();
        folders.sort_by_cached_key(|folder| derive_seed(seed, &folder.name, 3));
        folders.truncate(self.options.sample.unwrap_or(usize::MAX));
        folders.sort_by_key(|folder| &folder.name);
        let case = |folder: &TaskFolder| CaseData {
            id: Some(folder.name.clone()),
            input: folder.instruction.as_str().into(),
            ..CaseData::default()
        };
        Ok(folders.into_iter().map(case).collect())
    }

    fn hidden_from_proposers(&self) -> Vec<PathBuf> {
        Engine::of(self.options.environment.as_deref()).map(|_| engine_sockets()).unwrap_or_default()
    }

    fn question(&self, case: &CaseData) -> Option<String> {
        Some(as_text(&case.input).into_owned())
    }

    fn check_machine(&self, project: &Project) -> Result<()> {
        let scope = Scope::new(&project.config.allowed_write_paths).map_err(anyhow::Error::msg)?;
        for (key, path) in self.options.candidate_paths() {
            // With no allowlist, a typing mistake would pass for a file that is yet to be written.
            let may_be_written = !scope.allows_all()
                && (scope.allows(Path::new(path)) || scope.allows(&Path::new(path).join("new/SKILL.md")));
            if !project.baseline_dir.join(path).exists() && !may_be_written {
                return Err(project.invalid(format!(
                    "`{key}` of a harbor task is `{path}`, which the baseline lacks; correct it, or name it in `allowed_write_paths` for a proposer to create"
                )));
            }
        }
        find_harbor().map_err(|problem| invalid!("{problem}"))?;
        let Some(engine) = Engine::of(self.options.environment.as_deref()) else { return Ok(()) };
        match engine.problem()? {
            Some(problem) => Err(invalid!("{problem}")),
            // A run that was killed has left its containers running, and its resume may have no trial to start.
            None => engine.sweep(None).context("cannot remove the containers of a run that was killed"),
        }
    }

    fn proving(&self) -> Proving {
        if self.options.prove == Some(false) { Proving::InCheck } else { Proving::Always }
    }

    fn prove_cases(
        &self,
        context: &RunContext,
        task: &TaskInfo,
        cases: &[&CaseData],
    ) -> Result<Vec<CaseProof>> {
        let job = HarborJob {
            options: &self.options,
            // A limit that is meant for the candidate may be too short for a solution.
            most_seconds: None,
            concurrency: self.options.concurrency,
            context,
            workspace: &context.workspace(Purpose::Trial, context.baseline)?,
            split: Split::Search,
            arguments: Vec::new(),
            variables: Variables::for_task(&task.id),
        };
        prove(&job, &cases.iter().map(|case| self.folder_of(case)).collect::<Result<Vec<_>>>()?)
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let pending = run.cases.iter().map(|&(position, case)| {
            Ok(Pending { position, case, folder: self.folder_of(case)?, failures: 0, may_block: false })
        });
        run_batch(run, &self.options, self.most_seconds, pending.collect::<Result<_>>()?)
    }
}
