//! Runs a repository's tests exactly as a task's check will. The user's working tree is only read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Layout;
use crate::config::{Pattern, Project};
use crate::env::{Environment, Launcher, Program, SandboxPolicy, SetupError, Source, Workspace};
use crate::testrun::{Listing, TestFiles, TestPlan, TestRun, open_workspace, run_tests};
use crate::workspace::{Baseline, CheckoutPool, History, Objects, Purpose, Rules, Scope, TreeId};

/// Enough for a strong agent on a change of a few hundred lines, with runs of the tests.
const SOLVER_SECONDS: u64 = 1800;

/// The user's settings for making tasks.
pub struct Recipe {
    pub test_command: Option<String>,
    pub setup_command: Option<String>,
    pub layout: Layout,
    /// The time allowed for one run of the tests.
    pub timeout: Duration,
    /// The most lines of source that a solution may add and remove.
    pub max_lines: usize,
    /// How often a solver may try each task.
    pub attempts: Option<u32>,
}

pub struct Prover<'a> {
    pub history: &'a History,
    pub recipe: &'a Recipe,
    launcher: Launcher<'a>,
    source: Source,
    /// The repository, as the tasks name it.
    repo: PathBuf,
    /// The write scope, if the config has one.
    harness: Option<Scope>,
    /// The working tree, since the user's `setup_command` may run a script of the harness.
    current: Option<TreeId>,
}

/// How the tests of one task are run.
pub(super) struct Check {
    pub plan: TestPlan,
    /// The plan's command, with the tests named.
    pub command: String,
    /// The tree that the work starts from, and the one that has the tests.
    pub trees: [TreeId; 2],
}

impl<'a> Prover<'a> {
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
            current: (recipe.setup_command.is_some() && !scope.allows_all()).then(snapshot).transpose()?,
            harness: Some(scope).filter(|scope| !scope.allows_all()),
            source: Source { objects: Arc::new(objects), rules: Arc::new(rules()?) },
        })
    }

    pub(super) fn objects(&self) -> &Objects {
        &self.source.objects
    }

    pub(super) fn is_harness(&self, path: &Path) -> bool {
        self.harness.as_ref().is_some_and(|scope| scope.allows(path))
    }

    pub(super) fn listing(&self, tree: TreeId) -> Result<Listing<'_>> {
        let paths = self.objects().paths(tree)?;
        Ok(Listing {
            paths: paths.iter().filter_map(|path| path.as_path().to_str()).map(str::to_owned).collect(),
            read: Box::new(move |path| self.objects().text(tree, Path::new(path)).ok()?),
        })
    }

    /// Runs `command` on `tree`, with the dependencies of `check`.
    pub(super) fn run(
        &self,
        check: &Check,
        command: &str,
        tree: TreeId,
        timeout: Duration,
    ) -> Result<TestRun, SetupError> {
        Ok(run_tests(&self.workspace(check)?, tree, (command, check.plan.runner), "the tests", |line| {
            Program::shell(line, timeout)
        })?)
    }

    /// Whether the set-up of `check` leaves a build of a file in which `other` differs from its start.
    pub(super) fn builds_otherwise(&self, check: &Check, other: TreeId) -> Result<bool, SetupError> {
        Ok(check.plan.setup.is_some() && !self.workspace(check)?.is_set_up_for(self.with_harness(other)?)?)
    }

    fn workspace(&self, check: &Check) -> Result<Workspace<'_>, SetupError> {
        let Check { plan, trees: [start, tests], .. } = check;
        let tools = (plan.setup.as_deref(), plan.runner);
        open_workspace(
            &self.launcher,
            &self.source,
            Purpose::Check(0),
            tools,
            [self.with_harness(*start)?, *tests],
        )
    }

    fn with_harness(&self, tree: TreeId) -> Result<TreeId> {
        self.current
            .map_or(Ok(tree), |current| self.objects().overlay(tree, current, |path| self.is_harness(path)))
    }

    /// The entries of `check_files`: the tests among `changed` and, where every test counts, all folders of tests and
    /// the script that runs them.
    pub(super) fn check_files(&self, check: &Check, changed: &[&Path]) -> Result<BTreeSet<String>> {
        let layout = &self.recipe.layout;
        let mut roots: BTreeSet<String> =
            changed.iter().filter_map(|path| layout.test_root_of(path)).map(as_pattern).collect();
        if check.plan.runner.is_none() {
            return Ok(roots);
        }
        let runners_own = TestFiles { listed: Vec::new(), runner: check.plan.runner };
        let scripts = scripts_of(&check.command);
        for path in self.objects().paths(check.trees[1])? {
            let path = path.as_path();
            let root = layout.test_root_of(path).filter(|root| *root != path || !runners_own.covers(path));
            let is_run = scripts.iter().any(|script| script == path);
            roots.extend(root.or(is_run.then_some(path)).map(as_pattern));
        }
        Ok(roots)
    }

    /// A task with these keys of its own, and then those that all sources share.
    pub(super) fn task(&self, id: &str, check: &Check, own: Value) -> Value {
        let mut task = json!({"id": id, "type": "agent", "repo": self.repo.to_string_lossy()});
        let shared = json!({
            "setup_command": check.plan.setup,
            "check": check.command,
            "runner": check.plan.runner,
            "timeout_seconds": SOLVER_SECONDS.max(self.recipe.timeout.as_secs_f64().ceil() as u64),
            "attempts": self.recipe.attempts,
        });
        for (key, value) in [own, shared].iter().filter_map(Value::as_object).flatten() {
            if !value.is_null() {
                task[key] = value.clone();
            }
        }
        // A failing test may print anything, and one NUL would have the whole task file refused.
        for key in ["prompt", "description"] {
            task[key] = with_controls_escaped(task[key].as_str().unwrap_or_default()).into();
        }
        task
    }
}

fn with_controls_escaped(text: &str) -> String {
    let shown = |c: char| match c.is_control() && !c.is_whitespace() {
        true => c.escape_debug().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}

/// The files that `command` would run, if they exist.
fn scripts_of(command: &str) -> Vec<PathBuf> {
    const INTERPRETERS: [&str; 7] = ["python", "node", "bash", "sh", "ruby", "perl", "php"];
    let mut scripts = Vec::new();
    let mut is_program = true;
    for word in shlex::split(command).unwrap_or_default().iter().filter(|word| !word.starts_with('-')) {
        if word == "make" {
            scripts.push("Makefile".into());
        } else if is_program || word.ends_with(".sh") {
            scripts.push(word.trim_start_matches("./").into());
        }
        let name = word.rsplit('/').next().unwrap_or_default();
        is_program = INTERPRETERS.contains(&name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()))
            || (is_program && word.contains('='))
            || word == "&&";
    }
    scripts
}

/// `folder` relative to `dir`, if one of them contains the other.
pub(super) fn path_from(dir: &Path, folder: &Path) -> PathBuf {
    match folder.strip_prefix(dir) {
        Ok(inside) => Path::new(".").join(inside).components().collect(),
        Err(_) if dir.starts_with(folder) => {
            dir.ancestors().take_while(|above| *above != folder).map(|_| "..").collect()
        }
        Err(_) => folder.to_owned(),
    }
}

/// An entry of `check_files` for this path. A valid glob is also read literally, but `a[1` must be escaped.
pub(super) fn as_pattern(path: &Path) -> String {
    let text = path.to_string_lossy();
    if Pattern::parse(&text).is_ok() { text.into_owned() } else { globset::escape(&text) }
}
