//! The checks of one task, and how a command among them is run.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};

use crate::config::{Project, TextOr};
use crate::env::{Input, Program, Role, Use, Variables, Workspace};
use crate::grader::{Grade, PatchJudge, Unmeasured, measure};
use crate::strategy::Expression;
use crate::task::TaskInfo;
use crate::workspace::{TreeId, write_scratch};

/// Without it, `git diff` would leave out the files that the solver has added.
const SHOW_NEW_FILES: &str = "! command -v git >/dev/null || git add --intent-to-add --all";

/// One check, which is a `T`.
pub(super) struct Named<T> {
    pub name: String,
    pub check: T,
    /// Whether the config's `score` uses it, so that a trial is worthless without it.
    pub is_needed: bool,
}

/// All that is measured on the work for one task.
pub struct AgentChecks {
    pub(super) commands: Vec<Named<String>>,
    pub(super) rubrics: Vec<Named<PatchJudge>>,
    /// Whether the commands that `score` needs are known to start.
    can_start: AtomicBool,
}

/// A solver's work, and a workspace to check it in.
pub struct Work<'a> {
    pub task: &'a TaskInfo,
    pub workspace: Workspace<'a>,
    pub start: TreeId,
    pub tree: TreeId,
    pub variables: Variables,
    /// The project's files that the commands may read.
    pub readable: Vec<PathBuf>,
}

/// A command that has measured nothing.
pub struct CommandFailure {
    pub name: String,
    pub why: Unmeasured,
}

impl AgentChecks {
    pub fn new(project: &Project) -> Result<Self> {
        let config = &project.config;
        // A `score` that cannot be parsed is refused elsewhere.
        let score = config.score.as_deref().and_then(|text| Expression::parse(text).ok());
        let mut commands = Vec::new();
        let mut rubrics = Vec::new();
        for (name, check) in &config.agent_checks {
            let all_but_this = |metric: &str| (metric != name).then_some(1.0);
            let is_needed = score.as_ref().is_some_and(|score| score.evaluate(&all_but_this).is_err());
            let name = name.clone();
            match check {
                TextOr::Text(command) => commands.push(Named { name, check: command.clone(), is_needed }),
                TextOr::Keys(judged) => {
                    let check = PatchJudge::new(judged.options(), config)
                        .map_err(|why| project.invalid(format!("`{name}` in `agent_checks`: {why}")))?;
                    rubrics.push(Named { name, check, is_needed });
                }
            }
        }
        Ok(Self { commands, rubrics, can_start: AtomicBool::new(false) })
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.commands.iter().map(|command| Input::command(&command.check, Use::Scorer))
    }

    /// Runs the commands on `untouched` work, and returns those that measure nothing. This calls no model.
    pub fn try_commands<'a>(
        &self,
        untouched: impl FnOnce() -> Result<Work<'a>>,
    ) -> Result<Vec<CommandFailure>> {
        failures(self.commands.iter().collect(), untouched)
    }

    /// Fails, before a session is paid for, if a command that `score` needs lacks its program.
    pub fn must_start<'a>(&self, untouched: impl FnOnce() -> Result<Work<'a>>) -> Result<()> {
        if self.can_start.load(Ordering::Relaxed) {
            return Ok(());
        }
        let needed = self.commands.iter().filter(|command| command.is_needed).collect();
        for CommandFailure { name, why } in failures(needed, untouched)? {
            if let Unmeasured::NoProgram(why) = why {
                bail!(
                    "`score` needs the agent check `{name}`, but it {why}\nThe solver was not started. Install that \
                     program and continue with --resume, or correct the command and start a new run."
                );
            }
        }
        self.can_start.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn failures<'a>(
    commands: Vec<&Named<String>>,
    work: impl FnOnce() -> Result<Work<'a>>,
) -> Result<Vec<CommandFailure>> {
    if commands.is_empty() {
        return Ok(Vec::new());
    }
    let work = work()?;
    let mut failures = Vec::new();
    for command in commands {
        let (result, _) = work.run(command, b"")?;
        failures.extend(result.err().map(|why| CommandFailure { name: command.name.clone(), why }));
    }
    Ok(failures)
}

impl Work<'_> {
    /// Runs a command in a fresh checkout, so that no check sees what another has left. Also returns its output.
    pub(super) fn run(
        &self,
        command: &Named<String>,
        patch: &[u8],
    ) -> Result<(Result<Grade, Unmeasured>, String)> {
        let Self { task, workspace, .. } = self;
        let file = workspace.scratch()?.join("solver.diff");
        let what = format!("the agent check `{}` of `{}`", command.name, task.id);
        let mut finished = workspace.run_with_retries(&what, Role::Check, || {
            workspace.check_out_over(self.tree, self.start)?;
            if self.tree != self.start {
                let shown = workspace.run(Role::Check, Program::shell(SHOW_NEW_FILES, task.timeout))?;
                if !shown.succeeded() {
                    bail!("`git add --intent-to-add`, which prepares {what}, {}", shown.explain());
                }
            }
            write_scratch(&file, patch)?;
            let variables = self.variables.clone().with("METAHARNESS_DIFF", &file);
            Ok(Program::shell(&command.check, task.timeout)
                .variables(variables)
                .reading(self.readable.clone()))
        })?;
        let output = finished.log();
        // `wc -l "$METAHARNESS_DIFF"` prints the file's name after the number.
        if let Some(number) = finished.stdout.trim_end().strip_suffix(&*file.to_string_lossy()) {
            finished.stdout = number.to_owned();
        }
        Ok((measure(&finished, &self.readable), output))
    }
}
