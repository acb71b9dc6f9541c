//! A project's `agent` tasks with their solvers and commits found, before a run exists.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::solver::Solver;
use crate::config::{AgentTask, CheckSource, Mirror, Project, Task, is_code};
use crate::input::invalid;
use crate::workspace::{History, Objects, Scope, TreeId};

/// One task's commits.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Assignment {
    /// Its repository's position in `folders`.
    pub history: usize,
    pub start: TreeId,
    /// The tree of `check_commit`.
    pub reference: Option<TreeId>,
}

/// All of a project's `agent` tasks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Assignments {
    /// The repositories' folders.
    pub(super) folders: Vec<PathBuf>,
    /// Where their later commits, or today's files, can be read.
    pub(super) places: Vec<PathBuf>,
    /// The project's own files, which a commit may hold too.
    pub(super) private: Vec<PathBuf>,
    /// By the task's hash.
    by_task: IndexMap<String, Assignment>,
    #[serde(skip)]
    solvers: IndexMap<String, Solver>,
    #[serde(skip)]
    histories: Vec<History>,
    #[serde(skip)]
    identities: BTreeMap<String, String>,
}

impl Assignments {
    /// Refuses a task that could not run, or whose solution the harness files would give away.
    pub fn of(project: &Project, scope: &Scope) -> Result<Self> {
        let mut all = Self::default();
        for (split, suite) in project.suites() {
            for (task, spec) in suite.tasks().filter_map(|task| Some((task, task.agent()?))) {
                let file = project.dir.join(project.tasks_file_of(split));
                let (assignment, solver, identity) = all
                    .resolve(project, scope, spec)
                    .map_err(|problem| invalid!("{}: task `{}`: {problem}", file.display(), task.id))?;
                all.identities.insert(format!("{} task `{}`", split.name(), task.id), identity);
                all.by_task.insert(task.hash.clone(), assignment);
                all.solvers.insert(task.hash.clone(), solver);
            }
        }
        if all.count() > 0 {
            all.folders = all.histories.iter().map(|history| history.folder.clone()).collect();
            all.places =
                all.histories.iter().flat_map(History::places).chain([project.dir.clone()]).collect();
            let own = [project.config_file.clone(), project.runs_dir.clone()];
            all.private =
                project.answer_files().into_iter().chain(project.hidden_paths()).chain(own).collect();
        }
        Ok(all)
    }

    /// The folders with the objects of the run's `store` and of the repositories.
    pub fn object_dirs(&self, store: &Path) -> Result<Vec<PathBuf>> {
        let own = std::path::absolute(store.join("objects"))?;
        Ok(self.histories.iter().flat_map(History::object_dirs).chain([own]).collect())
    }

    /// A copy for a machine without the repositories: submodules become plain files in `objects`.
    pub fn detached(&self, objects: &Objects) -> Result<Self> {
        let mut copy = self.clone();
        for assignment in copy.by_task.values_mut() {
            for tree in [&mut assignment.start].into_iter().chain(&mut assignment.reference) {
                *tree = objects.with_submodules(*tree)?;
            }
        }
        Ok(copy)
    }

    /// The trees that each task needs, by its hash.
    pub fn commits(&self) -> HashMap<String, Vec<TreeId>> {
        let trees = |it: &Assignment| [it.start].into_iter().chain(it.reference).collect();
        self.by_task.iter().map(|(hash, assignment)| (hash.clone(), trees(assignment))).collect()
    }

    /// A detached copy on the machine that has `project` in `mirror`.
    pub fn settle(mut self, project: &Project, mirror: &Mirror) -> Result<Self> {
        self.folders.iter_mut().for_each(|folder| *folder = mirror.of(folder));
        mirror.extend(&mut self.private);
        self.private.extend(project.hidden_paths());
        for task in project.tasks() {
            let solver = task.agent().map(|spec| Solver::of(project, spec)).transpose();
            self.solvers
                .extend(solver.map_err(anyhow::Error::msg)?.map(|solver| (task.hash.clone(), solver)));
        }
        Ok(self)
    }

    /// The task's commits, its solver, and both in words.
    fn resolve(
        &mut self,
        project: &Project,
        scope: &Scope,
        task: &AgentTask,
    ) -> Result<(Assignment, Solver, String), String> {
        let solver = Solver::of(project, task)?;
        let known = self
            .histories
            .iter()
            .position(|known| task.repo.canonicalize().is_ok_and(|repo| repo == known.folder));
        if known.is_none() {
            let opened =
                History::open(&task.repo).map_err(|why| format!("`repo` {} {why}", task.repo.display()));
            self.histories.push(opened?);
        }
        let position = known.unwrap_or(self.histories.len() - 1);
        let history = &self.histories[position];
        let find = |key: &str, name: &str| {
            let revision = history.find(name).map_err(|why| format!("`{key}` {name} {why}"))?;
            match revision.tree {
                None => Err(format!(
                    "`{key}` {name} has no folder {}; correct it or `repo`",
                    history.folder.display()
                )),
                Some(tree) if history.lacks_files(tree) => Err(format!(
                    "`{key}` {name} has files that this partial clone lacks; clone without --filter"
                )),
                Some(tree) => Ok((revision.id, tree)),
            }
        };
        let (commit, start) = find("commit", &task.commit)?;
        let reference = match &task.check_source {
            CheckSource::Commit(name) => Some(find("check_commit", name)?),
            _ => None,
        };
        let checked = reference.as_ref().map(|(id, _)| format!(", checked from {id}")).unwrap_or_default();
        let identity = format!("{} on {commit}{checked}", solver.identity());
        let assignment = Assignment { history: position, start, reference: reference.map(|(_, tree)| tree) };
        check_files_exist(history, task, &assignment)?;
        check_solution_is_hidden(project, scope, history, task, &assignment)?;
        Ok((assignment, solver, identity))
    }

    pub(super) fn solver(&self, task: &Task) -> &Solver {
        &self.solvers[&task.hash]
    }

    pub(super) fn get(&self, task: &Task) -> &Assignment {
        &self.by_task[&task.hash]
    }

    /// How many tasks there are.
    pub fn count(&self) -> usize {
        self.by_task.len()
    }

    /// The distinct solvers.
    pub fn solvers(&self) -> Vec<&Solver> {
        let mut solvers = Vec::new();
        for solver in self.solvers.values() {
            if !solvers.contains(&solver) {
                solvers.push(solver);
            }
        }
        solvers
    }

    /// The instruction files that the solvers read.
    pub fn instruction_files(&self) -> std::collections::BTreeSet<&'static str> {
        let file = |solver: &Solver| match solver {
            Solver::Agent(cli, _) => Some(cli.instruction_file()),
            Solver::Command { .. } => None,
        };
        self.solvers().into_iter().filter_map(file).collect()
    }

    /// Each task's solver and commits, which a resume may not change.
    pub fn identities(&self) -> &BTreeMap<String, String> {
        &self.identities
    }
}

fn check_files_exist(history: &History, task: &AgentTask, assignment: &Assignment) -> Result<(), String> {
    let (objects, mut paths) = (history.objects(), Vec::new());
    // A file that only the first commit has is one that the check must find deleted.
    for tree in [assignment.start].into_iter().chain(assignment.reference) {
        paths.extend(objects.paths(tree).map_err(|error| format!("{error:#}"))?);
    }
    let hidden = task.hidden_files();
    let in_folder = hidden.iter().filter_map(|file| match &task.check_source {
        CheckSource::Folder(folder) => file.strip_prefix(folder).ok(),
        _ => None,
    });
    let paths: Vec<&Path> = paths.iter().map(|path| path.as_path()).chain(in_folder).collect();
    match task.check_files.iter().find(|pattern| !paths.iter().any(|path| pattern.covers(path))) {
        None => Ok(()),
        Some(pattern) => Err(format!(
            "`{}` in `check_files` matches no file; correct it, or say with `check_commit` or `check_dir` where it is",
            pattern.text()
        )),
    }
}

fn check_solution_is_hidden(
    project: &Project,
    scope: &Scope,
    history: &History,
    task: &AgentTask,
    assignment: &Assignment,
) -> Result<(), String> {
    let baseline = &project.baseline_dir;
    if scope.allows_all() && history.folder.starts_with(baseline) {
        return Err(format!(
            "the write scope is the whole repository, so today's source, solution and all, would be laid over its commit; \
             list only the harness files, such as AGENTS.md, in `allowed_write_paths` of {}",
            project.config_file.display()
        ));
    }
    let Some(reference) = assignment.reference else { return Ok(()) };
    let changes =
        history.objects().changes(Some(assignment.start), reference).map_err(|error| format!("{error:#}"))?;
    let shown = |path: &&Path| {
        is_code(path) && !task.restores(path) && scope.allows(path) && baseline.join(path).exists()
    };
    match changes.iter().map(|change| change.path.as_path()).find(shown) {
        None => Ok(()),
        Some(path) => Err(format!(
            "its solution changes {}, which is laid over the commit as a harness file; \
             take that file out of `allowed_write_paths`, or remove the task",
            path.display()
        )),
    }
}
