//! One run's use of a cluster.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::Bridge;
use super::bridge::Command;
use super::census::Census;
use super::luggage::Luggage;
use super::remote::{MOST_TRIES, Remote};
use super::shipment::Shipment;
use crate::config::Project;
use crate::eval::tasks::{Sink, Work};
use crate::eval::{Assignments, Executor, Note, Site, Wallet};
use crate::process::{locked, own_binary};

/// The hidden command that workers run.
pub const WORKER_COMMAND: &str = "cluster-worker";
/// Each job under way has a thread here.
const WIDEST: usize = 1024;
/// How long a run that has begun waits for a node, unless `ray.wait_seconds` says otherwise.
const PATIENCE: f64 = 300.0;
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

/// A cluster that a project is seen to fit on.
pub struct Berth {
    bridge: Arc<Bridge>,
    luggage: Luggage,
}

impl Berth {
    /// `None` for a project whose trials run here. Nothing is sent yet.
    pub fn of(project: &Project) -> Result<Option<Self>> {
        if !project.config.uses_cluster() {
            return Ok(None);
        }
        Ok(Some(Self { luggage: Luggage::of(project)?, bridge: Bridge::of(project)? }))
    }

    /// The cluster, and how much it holds, in words.
    pub fn describe(&self, project: &Project) -> String {
        let (nodes, trials) = self.bridge.room_for(&project.config.ray);
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        format!(
            "Ray at {}: {nodes} node{} with room for {trials} trial{}",
            self.bridge.address(),
            plural(nodes),
            plural(trials)
        )
    }
}

/// The `ray` executor.
pub struct Cluster<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) wallet: &'a Wallet,
    pub(super) bridge: &'a Arc<Bridge>,
    name: String,
    shipment: Shipment,
    /// Since when no node can run a trial.
    roomless: Mutex<Option<Instant>>,
    /// When a job was last seen to have a worker. `None` once the user has heard of a queue.
    last_running: Mutex<Option<Instant>>,
    has_told_of_sandbox: AtomicBool,
    pub(super) census: Mutex<Census>,
}

impl<'a> Cluster<'a> {
    /// Sends the project. `store` is the run's snapshot store.
    pub fn open(
        berth: &'a Berth,
        site: &'a Site<'a>,
        wallet: &'a Wallet,
        assignments: &Assignments,
        store: &Path,
    ) -> Result<Self> {
        let (bridge, config, name) = (&berth.bridge, &site.project.config, uuid::Uuid::new_v4().to_string());
        let (ray, shipment) =
            (&config.ray, Shipment::start(bridge, site, &berth.luggage, assignments, store)?);
        if ray.binary.is_none() {
            bridge.put("binary", &own_binary()?)?;
        }
        bridge.tell(&Command::Open {
            name: &name,
            demand: ray.demand().collect(),
            retries: MOST_TRIES - 1,
            binary: ray.binary.as_deref(),
            arguments: [WORKER_COMMAND, env!("CARGO_PKG_VERSION")],
            env: ray.pass_env.iter().filter_map(|name| Some((&**name, std::env::var(name).ok()?))).collect(),
        });
        let (roomless, has_told_of_sandbox, census) = Default::default();
        Ok(Self {
            site,
            wallet,
            bridge,
            name,
            shipment,
            roomless,
            last_running: Some(Instant::now()).into(),
            has_told_of_sandbox,
            census,
        })
    }

    /// Fails once no node has been able to run a trial for too long. Ray would wait for ever.
    pub(super) fn check_room(&self) -> Result<()> {
        let (ray, mut since) = (&self.site.project.config.ray, locked(&self.roomless));
        if self.bridge.room_for(ray).1 > 0 {
            *since = None;
            return Ok(());
        }
        let patience = ray.wait_seconds.unwrap_or(PATIENCE);
        let since = since.get_or_insert_with(|| {
            let message =
                format!("no node of the cluster can run a trial; waiting up to {patience} s for one");
            (self.site.notify)(Note::Warning(message));
            Instant::now()
        });
        if since.elapsed() > Duration::try_from_secs_f64(patience).unwrap_or(Duration::MAX) {
            bail!("{}", self.bridge.no_room(ray));
        }
        Ok(())
    }

    /// Says, once, that nothing starts. `is_running` is whether the caller's job has a worker.
    pub(super) fn note_queue(&self, is_running: bool, submitted: Instant) {
        let mut last = locked(&self.last_running);
        if is_running {
            *last = last.map(|_| Instant::now());
        } else if last.take_if(|last| submitted.max(*last).elapsed() > LONGEST_SILENCE).is_some() {
            (self.site.notify)(Note::Warning(format!(
                "no trial has started for {} s; they may be queued behind other work, which `ray status` shows",
                LONGEST_SILENCE.as_secs()
            )));
        }
    }

    pub(super) fn note_lack_of_sandbox(&self, node: &str, why: &str) {
        if !self.has_told_of_sandbox.swap(true, Ordering::Relaxed) {
            (self.site.notify)(Note::NoSandbox(format!("on the worker {node}: {why}")));
        }
    }
}

impl Executor for Cluster<'_> {
    fn width(&self) -> usize {
        let config = &self.site.project.config;
        if self.is_width_chosen() {
            config.jobs
        } else {
            self.bridge.room_for(&config.ray).1.clamp(1, WIDEST)
        }
    }

    fn is_width_chosen(&self) -> bool {
        self.site.project.overrides.jobs.is_some() || self.site.project.config.jobs > 1
    }

    fn run(&self, work: &Work, sink: &mut Sink) -> Result<()> {
        let files = self.shipment.files_for(self.bridge, work)?;
        let (job, news) = self.bridge.submit(&self.name, &files);
        Remote::new(self, work, job).follow(&news, sink)
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.bridge.tell(&Command::Close { name: &self.name });
    }
}
