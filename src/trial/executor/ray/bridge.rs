//! The driver's connection to a cluster. It runs `bridge.py`, and routes that process's events to the waiting jobs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::options::RayOptions;
use super::target::{Step, Target};
use super::wire::{Down, write_line};
use crate::input::Problem;
use crate::process::{Job, Service, clip, locked, sleep};
use crate::trial::executor::ConnectError;

const SCRIPT: &str = include_str!("bridge.py");
/// Python code that reads the script from standard input. It takes the current folder off the module path, so that the
/// user's files cannot shadow modules.
const LAUNCHER: &str = "import sys; sys.path = list(filter(None, sys.path)); import json; exec(json.loads(sys.stdin.buffer.readline()))";
const LONGEST_DISCONNECT: Duration = Duration::from_secs(5);
const MOST_CONNECTS: u32 = 6;
const LONGEST_START: Duration = Duration::from_secs(120);

/// A command for the Python process.
#[derive(Serialize)]
pub enum Command<'a> {
    /// Stores a file in Ray's object store. The file's bytes follow the line.
    Put {
        name: &'a str,
        length: u64,
    },
    /// A run begins. The rest says how to start its workers.
    Open {
        name: &'a str,
        demand: BTreeMap<&'a str, f64>,
        retries: u32,
        binary: Option<&'a str>,
        arguments: [&'a str; 2],
        env: BTreeMap<&'a str, String>,
    },
    Close {
        name: &'a str,
    },
    Submit {
        job: u64,
        run: &'a str,
        files: &'a [String],
    },
    /// Sends a line to the worker that has this mailbox. `None` tells the worker to exit.
    Send {
        r#box: &'a str,
        line: Option<String>,
    },
    Cancel {
        job: u64,
    },
    Leave {},
}

/// An event from the Python process.
#[derive(Deserialize)]
pub enum BridgeEvent {
    /// Each live node's resources.
    Nodes(Vec<HashMap<String, f64>>),
    Failed {
        kind: Step,
        why: String,
    },
    /// Lines that a worker wrote. `box` is its mailbox, and each try of a job has its own.
    Said {
        job: u64,
        r#box: String,
        node: String,
        lines: Vec<String>,
    },
    /// Ray has given the job up, or cancelled it.
    Lost {
        job: u64,
        why: String,
    },
    /// A worker could not start.
    Unfit {
        job: u64,
        node: String,
        why: String,
    },
}

/// The nodes that can run a trial, and how many trials they hold at once.
pub struct Capacity {
    pub nodes: usize,
    pub trials: usize,
}

#[derive(Default)]
struct State {
    nodes: Option<Vec<HashMap<String, f64>>>,
    jobs: HashMap<u64, Sender<BridgeEvent>>,
    /// Why the connection has ended.
    failure: Option<Problem>,
}

/// A connection. Dropping it ends the Python process, upon which Ray ends all that it started.
pub struct Bridge {
    target: Target,
    service: Mutex<Option<Service>>,
    input: Mutex<PipeWriter>,
    state: Mutex<State>,
    sent: Mutex<HashSet<String>>,
    jobs_made: AtomicU64,
    listener: Mutex<Option<JoinHandle<()>>>,
}

impl Bridge {
    /// Connects to the project's cluster, and checks that it has room for a trial unless `ray.wait_seconds` is set. An
    /// experiment's runs share the connection for as long as someone holds it.
    pub fn connect(ray: &RayOptions, project_dir: &Path) -> Result<Arc<Self>, ConnectError> {
        static OPEN: Mutex<Vec<Weak<Bridge>>> = Mutex::new(Vec::new());
        if let Some(name) = ray.pass_env.iter().find(|name| std::env::var(name).is_err()) {
            return Err(Problem::new(
                format!("the variable {name}, which `ray.pass_env` names, is not set"),
                "export it",
            )
            .into());
        }
        let target = Target::of(ray, project_dir)?;
        let mut open = locked(&OPEN);
        let is_usable = |bridge: &Arc<Self>| bridge.target == target && bridge.failure().is_none();
        let known = open.iter().filter_map(Weak::upgrade).find(is_usable);
        let bridge = known.map_or_else(|| Self::start_with_retries(&target), Ok)?;
        open.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(&bridge));
        open.push(Arc::downgrade(&bridge));
        if ray.wait_seconds.is_none() && bridge.capacity_for(ray).trials == 0 {
            return Err(bridge.no_capacity_problem(ray).into());
        }
        Ok(bridge)
    }

    fn start_with_retries(target: &Target) -> Result<Arc<Self>, ConnectError> {
        for _ in 1..MOST_CONNECTS {
            match Self::start(target.clone()) {
                Err(ConnectError::Unusable(problem)) if target.is_worth_another_try(&problem) => {}
                result => return result,
            }
        }
        Self::start(target.clone())
    }

    fn start(target: Target) -> Result<Arc<Self>, ConnectError> {
        target.check_port()?;
        let folder = std::env::current_dir().context("cannot find the current folder")?;
        let argv = [target.python.as_os_str(), "-c".as_ref(), LAUNCHER.as_ref(), target.address.as_ref()];
        // Under `uv run`, Ray would upload the current folder, held-out answers and all.
        let job = Job::new(argv, &folder, Duration::MAX).env("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0");
        let (service, input, output) = Service::start(&job)?;
        let bridge = Arc::new(Self {
            target,
            service: Some(service).into(),
            input: input.into(),
            state: Mutex::default(),
            sent: Mutex::default(),
            jobs_made: AtomicU64::default(),
            listener: Mutex::default(),
        });
        let weak = Arc::downgrade(&bridge);
        *locked(&bridge.listener) = Some(std::thread::spawn(move || Self::listen(&weak, output)));
        bridge.send_command(&SCRIPT);
        let started = Instant::now();
        while locked(&bridge.state).nodes.is_none() {
            if let Some(failure) = bridge.failure() {
                return Err(failure.into());
            } else if started.elapsed() > LONGEST_START {
                let said = bridge.end();
                let why = format!("no answer in {} s. {}", LONGEST_START.as_secs(), said.trim());
                return Err(bridge.target.explain(Step::Connect, &why).into());
            }
            sleep(Duration::from_millis(10)).map_err(anyhow::Error::from)?;
        }
        Ok(bridge)
    }

    fn listen(bridge: &Weak<Self>, output: PipeReader) {
        let mut failed = None;
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let Some(bridge) = bridge.upgrade() else { continue };
            // Skip lines that are not events, such as what the interpreter prints as it starts.
            let Ok(event) = serde_json::from_slice(&line) else { continue };
            match event {
                BridgeEvent::Nodes(nodes) => locked(&bridge.state).nodes = Some(nodes),
                BridgeEvent::Failed { kind, why } => {
                    failed = Some((kind, why));
                    break;
                }
                BridgeEvent::Said { job, .. }
                | BridgeEvent::Lost { job, .. }
                | BridgeEvent::Unfit { job, .. } => {
                    let waiting = locked(&bridge.state).jobs.get(&job).cloned();
                    match (waiting, event) {
                        (Some(waiting), event) => drop(waiting.send(event)),
                        // Nobody waits for this job, so cancel it. Ray reruns a job if its node is lost just after its
                        // last line.
                        (None, BridgeEvent::Said { .. }) => {
                            std::thread::spawn(move || bridge.send_command(&Command::Cancel { job }));
                        }
                        _ => {}
                    }
                }
            }
        }
        let Some(bridge) = bridge.upgrade() else { return };
        let said = bridge.end();
        let mut state = locked(&bridge.state);
        let step = if state.nodes.is_some() { Step::Running } else { Step::Connect };
        let (step, why) = failed.unwrap_or((step, format!("its client ended. {}", clip(said.trim(), 1000))));
        state.failure = Some(bridge.target.explain(step, &why));
        state.jobs.clear();
    }

    fn end(&self) -> String {
        locked(&self.service).take().map(Service::end).unwrap_or_default()
    }

    /// Why the connection has ended, if it has.
    pub(super) fn failure(&self) -> Option<Problem> {
        locked(&self.state).failure.clone()
    }

    /// The address, as it was given.
    pub fn address(&self) -> &str {
        &self.target.address
    }

    /// How much of the cluster can run such trials.
    pub fn capacity_for(&self, ray: &RayOptions) -> Capacity {
        let fits = |node: &HashMap<String, f64>| {
            // Without the small addition, 0.3 / 0.1 would round down to 2.
            let times = |(name, amount)| (node.get(name).unwrap_or(&0.0) / amount + 1e-9) as usize;
            ray.demand().map(times).min().filter(|&trials| trials > 0)
        };
        let trials: Vec<usize> = locked(&self.state).nodes.iter().flatten().filter_map(fits).collect();
        Capacity { nodes: trials.len(), trials: trials.iter().sum() }
    }

    /// The message for a cluster on which no node can run a trial.
    pub(super) fn no_capacity_problem(&self, ray: &RayOptions) -> Problem {
        let demand: Vec<String> = ray.demand().map(|(name, amount)| format!("{amount} {name}")).collect();
        Problem::new(
            format!(
                "no node of the Ray cluster at {} has what one trial takes ({})",
                self.address(),
                demand.join(", ")
            ),
            "add one, or lower --ray-cpus or --ray-gpus. For a cluster that grows on demand, set `ray.wait_seconds`",
        )
    }

    /// Sends a command. Errors are ignored, because a write fails only when the process has ended, which `listen`
    /// reports.
    pub(super) fn send_command(&self, command: &impl Serialize) {
        drop(write_line(&mut *locked(&self.input), command));
    }

    /// Sends a message to the worker that has this mailbox.
    pub(super) fn send(&self, mailbox: &str, message: &Down) {
        self.send_command(&Command::Send { r#box: mailbox, line: serde_json::to_string(message).ok() });
    }

    /// Puts a file into Ray's object store, unless one of this name is there.
    pub(super) fn put(&self, name: &str, path: &Path) -> Result<()> {
        let mut sent = locked(&self.sent);
        if !sent.contains(name) {
            let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            let length = file.metadata()?.len();
            let mut input = locked(&self.input);
            tracing::debug!(name, length, "shipping");
            write_line(&mut *input, &Command::Put { name, length })
                .and_then(|()| io::copy(&mut file, &mut *input))
                .map_err(|error| anyhow!("{}", self.target.explain(Step::Running, &error.to_string())))?;
            sent.insert(name.to_owned());
        }
        Ok(())
    }

    /// Submits a job to Ray, and returns its number and a channel of its events. The channel closes if the connection
    /// ends.
    pub(super) fn submit(&self, run: &str, files: &[String]) -> (u64, Receiver<BridgeEvent>) {
        let job = self.jobs_made.fetch_add(1, Ordering::Relaxed);
        let (sender, events) = mpsc::channel();
        let mut state = locked(&self.state);
        if state.failure.is_none() {
            state.jobs.insert(job, sender);
        }
        drop(state);
        self.send_command(&Command::Submit { job, run, files });
        (job, events)
    }

    /// Stops listening to a job.
    pub(super) fn forget(&self, job: u64) {
        locked(&self.state).jobs.remove(&job);
    }
}

impl Drop for Bridge {
    /// Disconnects explicitly, because Ray Client otherwise keeps a driver's workers for a while in case it comes back.
    fn drop(&mut self) {
        let Some(listener) = locked(&self.listener).take().filter(|_| locked(&self.state).nodes.is_some())
        else {
            return;
        };
        self.send_command(&Command::Leave {});
        let started = Instant::now();
        while !listener.is_finished() && started.elapsed() < LONGEST_DISCONNECT {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
