//! An `agent` task's options, checked.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Check;
use super::commits::{self, Wanted};
use super::trees::Trees;
use super::trial::{Assignment, run_trial, work_to_check};
use super::versions::Patches;
use crate::agent::{self, Agent, SolverChoice};
use crate::budget::Halt;
use crate::config::{Pattern, Project, resolve};
use crate::env::{Input, Repository, RunContext, Use, Variables, tool_folder_of};
use crate::grader::{CaseData, ScoreRange};
use crate::input::JsonPlace;
use crate::task::agent_checks::{AgentChecks, CommandFailure};
use crate::task::kind::{Checked, Configurable, TaskFault, required};
use crate::task::{Loader, Payment, Properties, Start, TaskInfo, TaskRun, TaskType};
use crate::testrun::{Runner, TestFiles};
use crate::workspace::paths_in_patch;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What the solver is asked to do.
    prompt: Option<String>,
    /// The prompt that `tasks review --rewrite` has replaced. No solver sees it.
    original_prompt: Option<String>,
    /// The repository, or a subfolder of it. Default: the project folder.
    repo: Option<String>,
    /// The commit that the solver starts from.
    commit: Option<String>,
    /// The command that decides whether the work is done.
    check: Option<String>,
    /// The tests that are restored before the check.
    check_files: Option<Vec<String>>,
    /// The commit that they are restored from. Default: `commit`.
    check_commit: Option<String>,
    /// The folder that they are restored from, for tests that are in no commit.
    check_dir: Option<String>,
    /// The ids of the tests that fail until the work is done. With these, they decide and not the exit status.
    fail_to_pass: Option<Vec<String>>,
    /// The ids of the tests that must go on passing.
    pass_to_pass: Option<Vec<String>>,
    /// Whose results the check gives. Default: the runner that `check` names.
    runner: Option<Runner>,
    /// Installs the dependencies of this task's commit, in place of the config's `setup_command`.
    setup_command: Option<String>,
    /// A patch that breaks `commit` before the solver starts.
    start_patch: Option<String>,
    /// A patch that adds the hidden tests.
    test_patch: Option<String>,
    /// A patch that solves the task, for `check` and `tasks review`.
    solution_patch: Option<String>,
    /// How often the solver may try. Each later attempt is shown why the last one failed. Default: 1.
    attempts: Option<u32>,
    /// The solver. Default: the run's backend.
    backend: Option<String>,
    /// The solver's model.
    model: Option<String>,
    /// Runs in the workspace.
    command: Option<String>,
}

pub struct AgentTask {
    assignment: Assignment,
    /// As it is written.
    commit: String,
    /// The ids of its commits, in words.
    commit_ids: String,
    /// The solver's own programs that lie in the project.
    solver_files: Vec<PathBuf>,
}

impl Configurable for AgentTask {
    const NAME: &'static str = "agent";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, loader: &mut Loader) -> Result<Self, TaskFault> {
        let project = loader.project;
        let prompt = required("prompt", &options.prompt)?;
        let commit = required("commit", &options.commit)?;
        let tests = [&options.fail_to_pass, &options.pass_to_pass].into_iter().flatten().flatten();
        let check = Check::new(required("check", &options.check)?, tests.cloned().collect());
        let runner = options.runner(&check)?;
        let (patches, patched) = options.patches()?;
        let test_files = TestFiles { listed: options.check_files(runner)?, runner };
        let attempts = options.attempts.unwrap_or(1);
        if !(1..=10).contains(&attempts) {
            return Err("`attempts` must be from 1 to 10".into());
        }
        let choice = SolverChoice {
            backend: options.backend.as_deref(),
            model: options.model.as_deref(),
            command: options.command.as_deref(),
        };
        let solver: Arc<dyn Agent> = agent::solver(project, choice)?.into();
        let (repository, commit_ids) = match loader.shipped_repository.take() {
            Some(repository) => (repository, String::new()),
            None => {
                let wanted = Wanted {
                    repo: project.dir.join(options.repo.as_deref().unwrap_or(".")),
                    commit: &commit,
                    check_commit: options.check_commit.as_deref(),
                    tests_folder: options.tests_folder(project)?,
                    test_files: &test_files,
                    patched,
                    has_start_patch: patches.start.is_some(),
                };
                commits::find(wanted, loader)?
            }
        };
        // An installed CLI may be upgraded between resumes, wherever it lies. A script of the user's may not change.
        let is_own_script = |file: &PathBuf| file.starts_with(&project.dir) && tool_folder_of(file).is_none();
        let solver_files = solver
            .files()
            .into_iter()
            .map(|file| resolve(&file))
            .filter(|file| file.is_file() && is_own_script(file));
        let solver_files = solver_files.collect();
        let trees = Trees {
            repository,
            patches,
            test_files,
            setup: options.setup_command.clone(),
            name: format!("the task `{}`", loader.task_id),
            scope: loader.scope.clone(),
            solver: solver.clone(),
        };
        let agent_checks = AgentChecks::new(project).map_err(TaskFault::Located)?;
        Ok(Self {
            assignment: Assignment { solver, prompt, check, attempts, trees, agent_checks },
            commit,
            commit_ids,
            solver_files,
        })
    }
}

impl Options {
    fn runner(&self, check: &Check) -> Result<Option<Runner>, String> {
        match (self.runner, check.required.is_empty()) {
            (None, true) => Ok(None),
            (Some(_), true) => Err("`runner` is set, but no test is named; add `fail_to_pass`".into()),
            (runner, false) => runner.or(Runner::of_command(&check.command)).map(Some).ok_or(
                "`check` names no test runner that reports on each test; set `runner` to pytest, cargo, go, vitest, \
                 jest or junit"
                    .into(),
            ),
        }
    }

    /// Also returns the paths that they touch.
    fn patches(&self) -> Result<(Patches, Vec<PathBuf>), String> {
        if self.solution_patch.is_some() && self.check_commit.is_some() {
            return Err("`check_commit` and `solution_patch` both give the solution; keep one".into());
        }
        let patches = Patches {
            start: self.start_patch.clone(),
            tests: self.test_patch.clone(),
            solution: self.solution_patch.clone(),
        };
        let mut paths = Vec::new();
        for (key, patch) in patches.by_key() {
            let touched = paths_in_patch(patch);
            paths.extend(
                touched.map_err(|why| format!("`{key}` is no patch ({why}); give what `git diff` prints"))?,
            );
        }
        Ok((patches, paths))
    }

    fn check_files(&self, runner: Option<Runner>) -> Result<Vec<Pattern>, String> {
        let parse = |entry: &String| match Pattern::parse(entry) {
            Ok(pattern) if pattern.text().is_empty() => {
                Err(format!("`{entry}` in `check_files` would undo all of the solver's work; name the tests"))
            }
            parsed => parsed.map_err(|why| format!("an entry of `check_files` {why}")),
        };
        let patterns: Vec<Pattern> =
            self.check_files.iter().flatten().map(parse).collect::<Result<_, _>>()?;
        match (&self.check_commit, &self.check_dir) {
            (Some(_), Some(_)) => Err("`check_commit` and `check_dir` are both set; keep one".into()),
            (None, None) if self.test_patch.is_none() => Ok(patterns),
            _ if patterns.is_empty() && runner.is_none() => {
                Err("`check_files` is missing; list the tests to restore".into())
            }
            _ => Ok(patterns),
        }
    }

    fn tests_folder(&self, project: &Project) -> Result<Option<PathBuf>, String> {
        let Some(name) = &self.check_dir else { return Ok(None) };
        match project.dir.join(name).canonicalize() {
            Ok(folder) if folder.is_dir() && folder != project.dir => Ok(Some(folder)),
            _ => Err(format!("`check_dir` {name} is not a folder of tests; correct it")),
        }
    }
}

impl TaskType for AgentTask {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: true,
            score: ScoreRange::PassOrFail,
            payment: Payment::Sessions,
            start: Start::PerCase,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        let Assignment { solver, check, trees, .. } = &self.assignment;
        let mut inputs = vec![Input::command(&check.command, Use::Scorer)];
        inputs.extend(trees.setup.iter().map(|command| Input::command(command, Use::Solver)));
        inputs.extend(
            trees.repository.tests_folder.clone().map(|folder| Input::path(folder, Use::HiddenTests)),
        );
        inputs.extend(self.assignment.agent_checks.inputs());
        inputs.extend(solver.command().map(|command| Input::command(command, Use::Solver)));
        inputs.extend(self.solver_files.iter().map(|file| Input::script(file.clone(), Use::Solver)));
        inputs
    }

    fn question(&self, _: &CaseData) -> Option<String> {
        let broken_by = self.assignment.trees.patches.start.as_deref().unwrap_or_default();
        Some(format!("{} {}{broken_by}", self.commit, self.assignment.prompt))
    }

    fn repository(&self) -> Option<&Repository> {
        Some(&self.assignment.trees.repository)
    }

    fn solver(&self) -> Option<&dyn Agent> {
        Some(&*self.assignment.solver)
    }

    fn identity(&self) -> Option<String> {
        let solver = &self.assignment.solver;
        let words: Vec<String> = [solver.name().to_owned()].into_iter().chain(solver.identity()).collect();
        Some(format!("{} on {}", words.join(", "), self.commit_ids))
    }

    fn try_agent_checks(&self, context: &RunContext, task: &TaskInfo) -> Result<Vec<CommandFailure>> {
        let start = self.assignment.trees.start(context, context.baseline)?;
        let variables = Variables::for_task(&task.id).trial(0, 0);
        let untouched = || work_to_check(&self.assignment, context, task, [start, start], variables);
        self.assignment.agent_checks.try_commands(untouched)
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        run_trial(&self.assignment, run)
    }

    fn check_untouched(&self, context: &RunContext, task: &TaskInfo) -> Result<Option<Checked>> {
        let Assignment { check, trees, .. } = &self.assignment;
        let start = trees.start(context, context.baseline)?;
        check.run(trees, context, task, start, &Variables::for_task(&task.id)).map(Some)
    }

    fn check_solved(&self, context: &RunContext, task: &TaskInfo) -> Result<Option<Checked>> {
        let Assignment { check, trees, .. } = &self.assignment;
        let run = |solved| check.run(trees, context, task, solved, &Variables::for_task(&task.id));
        trees.solution(context)?.map(run).transpose()
    }
}
