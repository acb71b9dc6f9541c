//! The driver's connection to a cluster: the Python process, and the jobs that wait for its news.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::connect::{Step, Target};
use super::wire::Down;
use crate::config::{Project, RayConfig};
use crate::input::invalid;
use crate::process::{Job, Service, clip, locked, sleep};

const SCRIPT: &str = include_str!("bridge.py");
/// Takes the script from its input, and keeps the current folder's files from standing in for modules.
const LAUNCHER: &str = "import sys; sys.path = list(filter(None, sys.path)); import json; exec(json.loads(sys.stdin.buffer.readline()))";
const LONGEST_FAREWELL: Duration = Duration::from_secs(5);
const LONGEST_START: Duration = Duration::from_secs(120);

/// To the Python process.
#[derive(Serialize)]
pub enum Command<'a> {
    /// The file's bytes follow the line.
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
    /// Without a line, the worker is dismissed.
    Send {
        r#box: &'a str,
        line: Option<String>,
    },
    Cancel {
        job: u64,
    },
    Leave {},
}

/// From the Python process.
#[derive(Deserialize)]
pub enum News {
    /// Each live node's resources.
    Nodes(Vec<HashMap<String, f64>>),
    Failed {
        kind: Step,
        why: String,
    },
    /// Each try of a job has its own mailbox.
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

#[derive(Default)]
struct State {
    nodes: Option<Vec<HashMap<String, f64>>>,
    jobs: HashMap<u64, Sender<News>>,
    /// Why the connection has ended.
    failure: Option<String>,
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
    /// The project's cluster, once it is seen to have room for a trial.
    /// An experiment's runs share the connection for as long as someone holds it.
    pub fn of(project: &Project) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Weak<Bridge>>> = Mutex::new(Vec::new());
        let ray = &project.config.ray;

        if let Some(name) = ray.pass_env.iter().find(|name| std::env::var(name).is_err()) {
            return Err(invalid!("the variable {name}, which `ray.pass_env` names, is not set; export it"));
        }
        let (target, mut open) = (Target::of(project)?, locked(&OPEN));
        let is_usable = |bridge: &Arc<Self>| bridge.target == target && bridge.failure().is_none();
        let known = open.iter().filter_map(Weak::upgrade).find(is_usable);
        let bridge = known.map_or_else(|| target.persist(|| Self::start(target.clone())), Ok)?;
        open.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(&bridge));
        open.push(Arc::downgrade(&bridge));
        if ray.wait_seconds.is_none() && bridge.room_for(ray).1 == 0 {
            return Err(invalid!("{}", bridge.no_room(ray)));
        }
        Ok(bridge)
    }

    fn start(target: Target) -> Result<Arc<Self>> {
        target.knock()?;
        let argv = [target.python.as_os_str(), "-c".as_ref(), LAUNCHER.as_ref(), target.address.as_ref()];
        // Under `uv run`, Ray would upload the current folder, held-out answers and all.
        let job = Job::new(argv, &std::env::current_dir()?, Duration::MAX)
            .env("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0");
        let (service, input, output) = Service::start(&job)?;
        let (state, sent, jobs_made, listener) = Default::default();
        let bridge = Arc::new(Self {
            target,
            service: Some(service).into(),
            input: input.into(),
            state,
            sent,
            jobs_made,
            listener,
        });
        let weak = Arc::downgrade(&bridge);
        *locked(&bridge.listener) = Some(std::thread::spawn(move || Self::listen(&weak, output)));
        bridge.tell(&SCRIPT);
        let started = Instant::now();
        while locked(&bridge.state).nodes.is_none() {
            if let Some(failure) = bridge.failure() {
                return Err(invalid!("{failure}"));
            } else if started.elapsed() > LONGEST_START {
                let said = bridge.end();
                let why = format!("no answer in {} s. {}", LONGEST_START.as_secs(), said.trim());
                return Err(invalid!("{}", bridge.target.explain(Step::Connect, &why)));
            }
            sleep(Duration::from_millis(10))?;
        }
        Ok(bridge)
    }

    fn listen(bridge: &Weak<Self>, output: PipeReader) {
        let mut failed = None;
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let Some(bridge) = bridge.upgrade() else { continue };
            // Whatever the interpreter prints as it starts is not ours.
            let Ok(news) = serde_json::from_slice(&line) else { continue };
            match news {
                News::Nodes(nodes) => locked(&bridge.state).nodes = Some(nodes),
                News::Failed { kind, why } => {
                    failed = Some((kind, why));
                    break;
                }
                News::Said { job, .. } | News::Lost { job, .. } | News::Unfit { job, .. } => {
                    let waiting = locked(&bridge.state).jobs.get(&job).cloned();
                    match (waiting, news) {
                        (Some(waiting), news) => drop(waiting.send(news)),
                        // Ray runs a job again if its node is lost just after its last line.
                        (None, News::Said { .. }) => {
                            std::thread::spawn(move || bridge.tell(&Command::Cancel { job }));
                        }
                        _ => {}
                    }
                }
            }
        }
        let Some(bridge) = bridge.upgrade() else { return };
        let (said, mut state) = (bridge.end(), locked(&bridge.state));
        let step = if state.nodes.is_some() { Step::Running } else { Step::Connect };
        let (step, why) = failed.unwrap_or((step, format!("its client ended. {}", clip(said.trim(), 1000))));
        state.failure = Some(bridge.target.explain(step, &why));
        state.jobs.clear();
    }

    fn end(&self) -> String {
        locked(&self.service).take().map(Service::end).unwrap_or_default()
    }

    /// Why the connection has ended, if it has.
    pub(super) fn failure(&self) -> Option<String> {
        locked(&self.state).failure.clone()
    }

    /// The address, as it was given.
    pub fn address(&self) -> &str {
        &self.target.address
    }

    /// How many nodes can run a trial, and how many trials they hold at once.
    pub fn room_for(&self, ray: &RayConfig) -> (usize, usize) {
        let fits = |node: &HashMap<String, f64>| {
            // Three times 0.1 is above 0.3.
            let times = |(name, amount)| (node.get(name).unwrap_or(&0.0) / amount + 1e-9) as usize;
            ray.demand().map(times).min().filter(|&trials| trials > 0)
        };
        let trials: Vec<usize> = locked(&self.state).nodes.iter().flatten().filter_map(fits).collect();
        (trials.len(), trials.iter().sum())
    }

    /// The message for a cluster on which no node can run a trial.
    pub(super) fn no_room(&self, ray: &RayConfig) -> String {
        let demand: Vec<String> = ray.demand().map(|(name, amount)| format!("{amount} {name}")).collect();
        format!(
            "no node of the Ray cluster at {} has what one trial takes ({}); add one, or lower --ray-cpus or --ray-gpus. For a cluster that grows on demand, set `ray.wait_seconds`",
            self.address(),
            demand.join(", ")
        )
    }

    /// A write fails only when the process has ended, which `listen` reports.
    pub(super) fn tell(&self, command: &impl Serialize) {
        drop(write_line(&mut *locked(&self.input), command));
    }

    /// Says something to the worker that has this mailbox.
    pub(super) fn send(&self, mailbox: &str, message: &Down) {
        self.tell(&Command::Send { r#box: mailbox, line: serde_json::to_string(message).ok() });
    }

    /// Puts a file into Ray's object store, unless one of this name is there.
    pub(super) fn put(&self, name: &str, path: &Path) -> Result<()> {
        let mut sent = locked(&self.sent);
        if !sent.contains(name) {
            let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            let (length, mut input) = (file.metadata()?.len(), locked(&self.input));
            tracing::debug!(name, length, "shipping");
            write_line(&mut *input, &Command::Put { name, length })
                .and_then(|()| io::copy(&mut file, &mut *input))
                .map_err(|error| anyhow!("{}", self.target.explain(Step::Running, &error.to_string())))?;
            sent.insert(name.to_owned());
        }
        Ok(())
    }

    /// Gives Ray a job. Its news ends when the connection does.
    pub(super) fn submit(&self, run: &str, files: &[String]) -> (u64, Receiver<News>) {
        let (job, (sender, news)) = (self.jobs_made.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        let mut state = locked(&self.state);
        if state.failure.is_none() {
            state.jobs.insert(job, sender);
        }
        drop(state);
        self.tell(&Command::Submit { job, run, files });
        (job, news)
    }

    /// Stops listening to a job.
    pub(super) fn forget(&self, job: u64) {
        locked(&self.state).jobs.remove(&job);
    }
}

impl Drop for Bridge {
    /// Ray Client keeps a vanished driver's workers for a while, in case it comes back.
    fn drop(&mut self) {
        let Some(listener) = locked(&self.listener).take().filter(|_| locked(&self.state).nodes.is_some())
        else {
            return;
        };
        self.tell(&Command::Leave {});
        let started = Instant::now();
        while !listener.is_finished() && started.elapsed() < LONGEST_FAREWELL {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

pub(super) fn write_line(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
