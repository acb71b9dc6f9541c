//! Examines one commit: first what it changes, then what its tests do with and without that change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::prompt::{changed_lines, request};
use super::{Layout, Reason};
use crate::config::{Pattern, Project};
use crate::env::{Environment, Launcher, Program, Role, SandboxPolicy, Source, Workspace};
use crate::process::{Ending, Finished, check_interrupt, clip, in_parallel};
use crate::task::is_code;
use crate::workspace::{Baseline, CheckoutPool, History, Logged, Objects, Purpose, Rules, Scope, TreeId};

/// In the test command, this stands for the test files that the commit changes.
const TESTS: &str = "{tests}";
const INSTRUCTION: &str = "Make this change in the repository. Tests that you cannot see will check it.";
/// Enough for a strong agent on a change of a few hundred lines, with runs of the tests.
const SOLVER_SECONDS: u64 = 1800;

/// The settings for turning a commit into a task.
pub struct Recipe {
    pub test_command: String,
    pub layout: Layout,
    /// The time allowed for one run of the tests.
    pub timeout: Duration,
    /// The most lines of source that a solution may add and remove.
    pub max_lines: usize,
    /// How often a solver may try each task.
    pub attempts: Option<u32>,
}

/// What became of a commit.
#[derive(Serialize)]
pub struct Examined {
    pub commit: String,
    pub subject: String,
    /// `None` if it was kept.
    pub dropped: Option<Reason>,
    pub detail: Option<String>,
    #[serde(skip)]
    pub task: Option<Value>,
}

/// Why the examination of a commit gave no task.
enum NoTask {
    /// The commit is unfit for this reason, perhaps with a detail. Other commits are still examined.
    Dropped(Reason, Option<String>),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for NoTask {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

fn drop_if(found: bool, reason: Reason) -> Result<(), NoTask> {
    if found { Err(NoTask::Dropped(reason, None)) } else { Ok(()) }
}

/// Runs tests in checkouts, exactly as a task's check will run. The user's working tree is only read.
pub struct Miner<'a> {
    history: &'a History,
    recipe: &'a Recipe,
    launcher: Launcher<'a>,
    source: Source,
    /// The repository, as the tasks name it.
    repo: PathBuf,
    /// The write scope, if the config has one.
    harness: Option<Scope>,
    /// The working tree, for `setup_command`.
    current: Option<TreeId>,
}

impl<'a> Miner<'a> {
    pub fn new(
        project: &'a Project,
        pool: &'a CheckoutPool,
        environment: &'a dyn Environment,
        history: &'a History,
        recipe: &'a Recipe,
    ) -> Result<Self> {
        let config = &project.config;
        let scope = Scope::new(&config.allowed_write_paths).map_err(|problem| project.invalid(problem))?;
        let mut policy = SandboxPolicy::default();
        policy.hide_repositories(project, Vec::new(), &history.readable_folders());
        let rules = || Rules::new(Vec::new(), Pattern::list(&config.cache_paths), &[]);
        let objects = Objects::borrowing(&pool.folder("commits")?, &history.object_dirs())?;
        let snapshot = || anyhow::Ok(Baseline::scan(&history.folder, rules()?)?.snapshot(&objects)?.0);
        Ok(Self {
            history,
            recipe,
            launcher: Launcher {
                project,
                pool,
                environment,
                policy,
                redacted: Default::default(),
                notify: &|_| {},
            },
            repo: path_from(&project.dir, &history.folder),
            harness: Some(scope).filter(|scope| !scope.allows_all()),
            current: config.setup_command.is_some().then(snapshot).transpose()?,
            source: Source { objects: Arc::new(objects), rules: Arc::new(rules()?) },
        })
    }

    /// Examines the commits in order until `limit` of them have given tasks. Returns the results, and any error that
    /// ended the work early. `watch` is called with each result and the number of commits kept so far.
    pub fn examine_all(
        &self,
        log: &[Logged],
        limit: usize,
        jobs: usize,
        watch: impl Fn(&Examined, usize) + Sync,
    ) -> (Vec<Examined>, Result<()>) {
        let kept = Mutex::new(0);
        let is_wanted = |_: &Logged| Ok(kept.lock().is_ok_and(|kept| *kept < limit));
        let results = in_parallel(log, jobs, is_wanted, |commit, is_wanted| {
            let examined = is_wanted.then(|| self.examine(commit)).transpose()?;
            if let (Some(examined), Ok(mut kept)) = (&examined, kept.lock()) {
                *kept += usize::from(examined.task.is_some());
                watch(examined, *kept);
            }
            Ok(examined)
        });
        let mut examined = Vec::new();
        let mut stopped = Ok(());
        let mut kept = 0;
        for result in results.into_iter().filter_map(Result::transpose) {
            match result {
                Ok(commit) if kept < limit => {
                    kept += usize::from(commit.task.is_some());
                    examined.push(commit);
                }
                Ok(_) => {}
                Err(error) => stopped = stopped.and(Err(error)),
            }
        }
        (examined, stopped)
    }

    /// Makes a task of the commit, or says why not.
    fn examine(&self, commit: &Logged) -> Result<Examined> {
        check_interrupt()?;
        let subject = commit.message.trim().lines().next().unwrap_or_default().to_owned();
        let kept =
            Examined { commit: commit.revision.id.clone(), subject, dropped: None, detail: None, task: None };
        match self.make_task(commit) {
            Ok(task) => Ok(Examined { task: Some(task), ..kept }),
            Err(NoTask::Dropped(reason, detail)) => Ok(Examined { dropped: Some(reason), detail, ..kept }),
            Err(NoTask::Failed(error)) => Err(error),
        }
    }

    fn make_task(&self, commit: &Logged) -> Result<Value, NoTask> {
        let objects = &self.source.objects;
        let layout = &self.recipe.layout;
        drop_if(commit.parents.len() > 1, Reason::Merge)?;
        let cut =
            self.history.is_shallow.then(|| "the clone is shallow; `git fetch --unshallow` gets more".into());
        let parent = commit.parents.first().ok_or(NoTask::Dropped(Reason::NoParent, cut))?;
        drop_if(parent.tree == commit.revision.tree, Reason::Elsewhere)?;
        let before = parent.tree.ok_or(NoTask::Dropped(Reason::NoParent, None))?;
        let after = commit.revision.tree.ok_or(NoTask::Dropped(Reason::NoTests, None))?;

        let changes = objects.changes(Some(before), after)?;
        let present =
            changes.iter().filter(|change| change.kind() != "deleted").map(|change| change.path.as_path());
        let tests: Vec<&Path> = present.filter(|path| layout.test_root_of(path).is_some()).collect();
        drop_if(tests.is_empty(), Reason::NoTests)?;
        let is_source = |path: &Path| is_code(path) && layout.test_root_of(path).is_none();
        let paths = changes.iter().map(|change| change.path.as_path());
        let sources: Vec<&Path> = paths.clone().filter(|path| is_source(path)).collect();
        drop_if(sources.is_empty(), Reason::NoSource)?;
        if let Some(path) =
            sources.iter().find(|path| self.harness.as_ref().is_some_and(|scope| scope.allows(path)))
        {
            return Err(NoTask::Dropped(Reason::ChangesHarness, Some(path.display().to_string())));
        }
        drop_if(self.history.lacks_files(before) || self.history.lacks_files(after), Reason::NotDownloaded)?;

        let solution = objects.patch(before, objects.overlay(before, after, is_source)?)?;
        let solution = String::from_utf8_lossy(&solution);
        let lines = changed_lines(&solution, '+').chain(changed_lines(&solution, '-')).count();
        if lines > self.recipe.max_lines {
            return Err(NoTask::Dropped(Reason::TooLarge, Some(format!("{lines} lines of source"))));
        }
        let request = request(&commit.message, &solution).ok_or(NoTask::Dropped(Reason::NoMessage, None))?;

        let check = self.check_for(&tests)?;
        let check_files: BTreeSet<String> =
            paths.filter_map(|path| layout.test_root_of(path)).map(as_pattern).collect();
        let restored = Pattern::list(&check_files);
        let before = objects.with_submodules(before)?;
        let after = objects.with_submodules(after)?;
        let unsolved =
            objects.overlay(before, after, |path| restored.iter().any(|entry| entry.covers(path)))?;
        self.verify_check(&check, [before, unsolved, after])?;

        let mut task = json!({
            "id": format!("git-{}", &commit.revision.id[..10]),
            "type": "agent",
            "prompt": format!("{INSTRUCTION}\n\n{request}"),
            "repo": self.repo.to_string_lossy(),
            "commit": parent.id,
            "check": check,
            "check_files": check_files,
            "check_commit": commit.revision.id,
            "timeout_seconds": SOLVER_SECONDS.max(self.recipe.timeout.as_secs_f64().ceil() as u64),
        });
        if let Some(attempts) = self.recipe.attempts {
            task["attempts"] = attempts.into();
        }
        Ok(task)
    }

    /// The test command for a commit that changes these tests.
    fn check_for(&self, tests: &[&Path]) -> Result<String, NoTask> {
        let runnable =
            tests.iter().filter(|path| self.recipe.layout.is_runnable(path)).filter_map(|path| path.to_str());
        let named = shlex::try_join(runnable).unwrap_or_default();
        if named.is_empty() && self.recipe.test_command.contains(TESTS) {
            return Err(NoTask::Dropped(
                Reason::NoTests,
                Some(format!("only helpers or data, which {TESTS} cannot name")),
            ));
        }
        Ok(self.recipe.test_command.replace(TESTS, &named))
    }

    /// The check must pass on `solved` and fail on `unsolved`, twice each. Both are edits of `start`.
    fn verify_check(&self, check: &str, [start, unsolved, solved]: [TreeId; 3]) -> Result<(), NoTask> {
        let setup_tree = || self.current.context("there is no tree to set up on");
        let workspace =
            Workspace::open(&self.launcher, &self.source, Purpose::Check(0), setup_tree)?.over(start);
        for (tree, must_pass, otherwise) in [
            (solved, true, Reason::FailsOnCommit),
            (unsolved, false, Reason::PassesOnParent),
            (solved, true, Reason::Flaky),
            (unsolved, false, Reason::Flaky),
        ] {
            workspace.check_out(tree)?;
            let finished = workspace.run(Role::Check, Program::shell(check, self.recipe.timeout))?;
            if !finished.succeeded() {
                workspace.ensure_room()?;
            }
            drop_if(finished.ending == Ending::TimedOut, Reason::Timeout)?;
            if finished.succeeded() != must_pass {
                return Err(NoTask::Dropped(otherwise, must_pass.then(|| failure_summary(&finished))));
            }
        }
        Ok(())
    }
}

/// `folder` relative to `dir`, if one of them contains the other.
fn path_from(dir: &Path, folder: &Path) -> PathBuf {
    match folder.strip_prefix(dir) {
        Ok(inside) => Path::new(".").join(inside).components().collect(),
        Err(_) if dir.starts_with(folder) => {
            dir.ancestors().take_while(|above| *above != folder).map(|_| "..").collect()
        }
        Err(_) => folder.to_owned(),
    }
}

/// An entry of `check_files` for this path. A valid glob is also read literally, but `a[1` must be escaped.
fn as_pattern(path: &Path) -> String {
    let text = path.to_string_lossy();
    if Pattern::parse(&text).is_ok() { text.into_owned() } else { globset::escape(&text) }
}

fn failure_summary(finished: &Finished) -> String {
    let output = if finished.stderr.trim().is_empty() { &finished.stdout } else { &finished.stderr };
    let mut lines: Vec<&str> =
        output.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric)).collect();
    let last = lines.split_off(lines.len().saturating_sub(3)).join(" | ");
    format!("{}: {}", finished.ending_text(), clip(&last, 400)).trim_end_matches(": ").to_owned()
}
