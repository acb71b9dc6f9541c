//! Runs one Harbor process on copies of some tasks, follows its trials, and leaves no container behind.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::engine::{Engine, new_prefix};
use super::folder::TaskFolder;
use super::options::Options;
use crate::config::Split;
use crate::env::{Notice, Program, Role, RunContext, Variables, Workspace};
use crate::input::{Object, Problem};
use crate::process::{DeadlineChange, Finished, Listener, working_time};
use crate::workspace::write_scratch;

const PLUGIN: &str = include_str!("plugin.py");
const HOST_NETWORK: &str = "services:\n  main:\n    network_mode: host\n";
/// The agent's time where neither its task nor the user gives one.
const DEFAULT_AGENT_SECONDS: f64 = 600.0;
/// How long Harbor may take to end an agent whose time is up. An agent that blocks its event loop is never ended.
const OVERRUN_SECONDS: f64 = 20.0;
/// How long Harbor may take to start, and what it gets beyond a task's own limits to set an agent up and to clean up.
const SLACK_SECONDS: f64 = 600.0;
/// The listener keeps the real deadlines, which depend on the phase.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// How long after a killed Harbor its last request may still create a container.
const ENGINE_LAG: Duration = Duration::from_secs(1);

/// The `harbor` program.
pub(super) fn find_harbor() -> Result<PathBuf, Problem> {
    which::which("harbor").map_err(|_| {
        Problem::new(
            "`harbor` is not on the PATH",
            "install Harbor 0.26 or later with `uv tool install harbor`, or with `pip install harbor` under Python 3.12",
        )
    })
}

/// A trial to run.
pub(super) struct Request<'a> {
    pub folder: &'a TaskFolder,
    pub agent: &'a str,
    /// What its agent gets, in its container too.
    pub variables: Variables,
}

/// How a trial has ended.
pub(super) enum End {
    /// Harbor has written it to this folder.
    Written(PathBuf),
    /// Harbor could not create it, for this reason.
    Refused(String),
    /// Its agent went on beyond this many seconds, and Harbor could not end it.
    Overran(f64),
}

/// How far a trial has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Waiting,
    Starting,
    AtWork(Instant),
    Verifying,
    Ended,
}

/// What a Harbor process has come to.
pub(super) struct JobEnd {
    pub finished: Finished,
    /// For each request.
    pub progress: Vec<Progress>,
    /// Whether it got as far as running trials.
    pub was_ready: bool,
    /// Whether it was ended for doing nothing.
    pub has_hung: bool,
    /// The trials that were at work when one of them blocked it, if there were several.
    pub blockers: Vec<usize>,
}

impl JobEnd {
    /// Why some trials have not ended.
    pub fn explain(&self) -> String {
        if self.has_hung {
            return "Harbor hung, beyond all of the task's time limits".into();
        }
        // Harbor prints its own errors to the standard output, and Python its last words at the end of the other.
        let output = format!("{}\n{}", self.finished.stdout_tail(), self.finished.stderr_tail());
        let lines: Vec<&str> =
            output.lines().filter(|line| !line.trim().is_empty() && !is_event(line)).collect();
        let last = lines[lines.len().saturating_sub(12)..].join("\n");
        format!("Harbor {} before the trial had ended: {last}", self.finished.ending_text())
    }
}

fn is_event(line: &str) -> bool {
    line.starts_with("{\"metaharness\":")
}

/// A line that the plugin prints.
#[derive(Deserialize)]
#[serde(tag = "metaharness", rename_all = "kebab-case")]
enum Event {
    /// The factors are those of Harbor's `--timeout-multiplier` flags.
    Ready {
        agent_factor: f64,
        factor: f64,
    },
    Start {
        index: usize,
    },
    AgentStart {
        index: usize,
    },
    AgentEnd {
        index: usize,
    },
    End {
        index: usize,
    },
    Refused {
        index: usize,
        why: String,
    },
}

/// Takes the index of a request with its end, and says whether Harbor is to go on.
pub(super) type OnEnd<'a> = &'a mut dyn FnMut(usize, End) -> ControlFlow<()>;

/// All that the Harbor processes of one batch share.
pub(super) struct HarborJob<'a> {
    pub options: &'a Options,
    /// The task's `timeout_seconds`, if the user gave it.
    pub most_seconds: Option<f64>,
    pub concurrency: Option<usize>,
    pub context: &'a RunContext<'a>,
    pub workspace: &'a Workspace<'a>,
    pub split: Split,
    /// Arguments and variables beyond those that every job of the task gets.
    pub arguments: Vec<OsString>,
    pub variables: Variables,
}

impl HarborJob<'_> {
    /// The time that the agent has for one step of a task, before any multiplier.
    pub fn agent_seconds(&self, folder: &TaskFolder) -> f64 {
        let own = folder.agent_seconds(self.most_seconds.unwrap_or(DEFAULT_AGENT_SECONDS));
        self.most_seconds.map_or(own, |most| own.min(most))
    }

    pub fn engine(&self) -> Option<Engine> {
        Engine::of(self.options.environment.as_deref())
    }

    /// Runs the requests, and gives each to `on_end` as soon as it has ended. There is at least one.
    pub fn run(&self, requests: &[Request], on_end: OnEnd) -> Result<JobEnd> {
        let scratch = tempfile::Builder::new().prefix("harbor-").tempdir_in(self.workspace.home());
        let scratch = scratch.context("cannot create a folder for Harbor beside the workspace")?;
        let prefix = new_prefix(self.context.launcher.pool);
        self.write_plan(requests, scratch.path(), &prefix)?;
        let mut listener = JobListener {
            trials: scratch.path().join("job"),
            prefix: &prefix,
            agent_seconds: requests.iter().map(|request| self.agent_seconds(request.folder)).collect(),
            other_seconds: requests.iter().map(|request| request.folder.other_seconds()).fold(0.0, f64::max),
            progress: vec![Progress::Waiting; requests.len()],
            factors: None,
            last_event: working_time(),
            has_hung: false,
            blockers: Vec::new(),
            is_stopped: false,
            on_end,
        };
        let finished =
            self.workspace.run_with(Role::Harness(self.split), self.program(scratch.path())?, &mut listener);
        let is_tidy = listener.progress.iter().all(|it| matches!(it, Progress::Waiting | Progress::Ended));
        self.sweep(&prefix, is_tidy && !listener.is_stopped);
        let JobListener { progress, factors, has_hung, blockers, .. } = listener;
        Ok(JobEnd { finished: finished?, progress, was_ready: factors.is_some(), has_hung, blockers })
    }

    fn sweep(&self, prefix: &str, is_tidy: bool) {
        let Some(engine) = self.engine() else { return };
        if !is_tidy {
            std::thread::sleep(ENGINE_LAG);
        }
        if let Err(error) = engine.sweep(Some(prefix)) {
            let warning = format!("containers of Harbor may be left, which the next run removes: {error:#}");
            self.context.notify(Notice::Warning(warning));
        }
    }

    /// Fills `scratch` with the tasks, Harbor's config, the plugin and its plan.
    fn write_plan(&self, requests: &[Request], scratch: &Path, prefix: &str) -> Result<()> {
        let mut tasks = Vec::new();
        let mut trials = Vec::new();
        for (index, Request { folder, agent, variables }) in requests.iter().enumerate() {
            let copy = scratch.join(format!("tasks/{index}")).join(&folder.name);
            folder.copy_to(&copy, *agent == "oracle")?;
            let limit = if folder.has_agent_limit() { "max_timeout_sec" } else { "override_timeout_sec" };
            let text = |(name, value): &(String, OsString)| (name.clone(), value.to_string_lossy().into());
            let is_built_here = self.engine().is_some() && folder.is_plain_build() && *agent != "oracle";
            trials.push(json!({
                "name": format!("{prefix}{index}"),
                "agent": {"name": agent, limit: self.agent_seconds(folder)},
                "variables": variables.0.iter().map(text).collect::<Object>(),
                "build_context": is_built_here.then(|| copy.join("environment").to_string_lossy().into_owned()),
            }));
            tasks.push(json!({"path": copy.to_string_lossy()}));
        }
        let write = |name: &str, value: Value| write_scratch(&scratch.join(name), value.to_string());
        let agents = json!([{"name": requests[0].agent}]);
        let jobs_dir = scratch.to_string_lossy();
        write(
            "job.json",
            json!({"job_name": "job", "jobs_dir": jobs_dir, "agents": agents, "tasks": tasks}),
        )?;
        write("plugin/plan.json", json!({"engine": self.engine().map(|engine| engine.0), "trials": trials}))?;
        write_scratch(&scratch.join("plugin/metaharness_harbor.py"), PLUGIN)?;
        write_scratch(&scratch.join("host-network.yaml"), HOST_NETWORK)
    }

    fn program(&self, scratch: &Path) -> Result<Program> {
        let options = self.options;
        let harbor = find_harbor().map_err(|problem| anyhow::anyhow!("{problem}"))?;
        let mut words = vec![harbor.into_os_string(), "run".into(), "--yes".into(), "--quiet".into()];
        let mut add = |flag: &str, value: OsString| words.extend([flag.into(), value]);
        add("--config", scratch.join("job.json").into());
        add("--plugin", "metaharness_harbor:Batch".into());
        options.environment.iter().for_each(|name| add("--env", name.into()));
        self.concurrency.iter().for_each(|count| add("--n-concurrent", count.to_string().into()));
        let own = options.compose.iter().flatten().map(|file| self.context.project.dir.join(file));
        let host_network = (options.host_network == Some(true)).then(|| scratch.join("host-network.yaml"));
        own.chain(host_network).for_each(|file| add("--extra-docker-compose", file.into()));
        words.extend(options.args.iter().flatten().map(OsString::from).chain(self.arguments.clone()));

        let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let inherited = std::env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty());
        let folders = [scratch.join("plugin"), self.workspace.path().to_owned()].into_iter().chain(inherited);
        let path = std::env::join_paths(folders).context(
            "the checkout's folder cannot go on the PYTHONPATH; set METAHARNESS_WORK_DIR to another",
        )?;
        let variables = Variables::default()
            .with("PYTHONPATH", path)
            .with("HARBOR_TELEMETRY", std::env::var_os("HARBOR_TELEMETRY").unwrap_or("off".into()))
            .with("TYPER_STANDARD_TRACEBACK", "1")
            .with("COLUMNS", "200");
        let mut program = Program::new(words, NO_TIMEOUT).variables(self.variables.clone().and(variables));
        // Only Harbor itself can delete a cloud provider's sandboxes.
        program.is_slow_to_stop = self.engine().is_none();
        Ok(program)
    }
}

/// Follows the plugin's events, and ends a Harbor that no longer keeps its own time limits.
struct JobListener<'a, 'b> {
    /// The folder of the trials' folders.
    trials: PathBuf,
    prefix: &'a str,
    /// For each request.
    agent_seconds: Vec<f64>,
    /// The longest that any of them may build and verify.
    other_seconds: f64,
    progress: Vec<Progress>,
    /// What Harbor multiplies the agent's time by, and the most that it multiplies any by.
    factors: Option<(f64, f64)>,
    last_event: Instant,
    has_hung: bool,
    blockers: Vec<usize>,
    is_stopped: bool,
    on_end: OnEnd<'b>,
}

impl JobListener<'_, '_> {
    fn advance(&mut self, index: usize, to: Progress) -> bool {
        // A trial that is cancelled as Harbor stops has shown nothing.
        let open = self.progress.get_mut(index).filter(|progress| **progress != Progress::Ended);
        let is_cancelled = self.is_stopped && to != Progress::Ended;
        open.filter(|_| !is_cancelled).map(|progress| *progress = to).is_some()
    }

    fn end(&mut self, index: usize, end: End) {
        if self.advance(index, Progress::Ended) {
            self.is_stopped |= (self.on_end)(index, end).is_break();
        }
    }

    fn deadline(&self) -> DeadlineChange {
        if self.is_stopped { DeadlineChange::Stop } else { DeadlineChange::Same }
    }
}

impl Listener for JobListener<'_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        let Ok(event) = serde_json::from_slice(line) else { return Ok(DeadlineChange::Same) };
        match event {
            Event::Ready { agent_factor, factor } => self.factors = Some((agent_factor, factor)),
            Event::Start { index } => _ = self.advance(index, Progress::Starting),
            Event::AgentStart { index } => _ = self.advance(index, Progress::AtWork(working_time())),
            Event::AgentEnd { index } => _ = self.advance(index, Progress::Verifying),
            Event::End { index } => {
                self.end(index, End::Written(self.trials.join(format!("{}{index}", self.prefix))));
            }
            Event::Refused { index, why } => self.end(index, End::Refused(why)),
        }
        self.last_event = working_time();
        let is_done = !self.is_stopped && self.progress.iter().all(|progress| *progress == Progress::Ended);
        // A thread that an agent has left running would keep Python from exiting.
        Ok(if is_done { DeadlineChange::Done } else { self.deadline() })
    }

    fn tick(&mut self) -> Result<DeadlineChange> {
        let since = |time: Instant| working_time().saturating_duration_since(time).as_secs_f64();
        let (agent_factor, factor) = self.factors.unwrap_or((0.0, 0.0));
        let start_of = |index: usize| match self.progress[index] {
            Progress::AtWork(start) => Some((index, start)),
            _ => None,
        };
        let at_work: Vec<(usize, Instant)> = (0..self.progress.len()).filter_map(start_of).collect();
        let limit = |index: usize| self.agent_seconds[index] * agent_factor;
        if !self.is_stopped
            && at_work.iter().any(|&(index, start)| since(start) > limit(index) + OVERRUN_SECONDS)
        {
            match at_work[..] {
                [(index, _)] => self.end(index, End::Overran(limit(index))),
                _ => self.blockers = at_work.iter().map(|(index, _)| *index).collect(),
            }
            self.is_stopped = true;
        }
        if at_work.is_empty()
            && since(self.last_event) > (self.other_seconds + SLACK_SECONDS) * factor + SLACK_SECONDS
        {
            self.has_hung = true;
            self.is_stopped = true;
        }
        Ok(self.deadline())
    }
}
