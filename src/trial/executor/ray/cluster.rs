//! What the jobs of one run share on the driver: the connection, and what has been noticed about the cluster.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::bridge::Bridge;
use super::health::NodeHealth;
use super::options::RayOptions;
use crate::env::{Notice, RunContext};
use crate::process::locked;

/// How long a run that has begun waits for a node, unless `ray.wait_seconds` says otherwise.
const DEFAULT_WAIT_SECONDS: f64 = 300.0;
const QUEUE_WARNING_AFTER: Duration = Duration::from_secs(20);

/// One run's view of a cluster.
pub(super) struct Cluster<'a> {
    pub context: &'a RunContext<'a>,
    pub bridge: &'a Arc<Bridge>,
    pub options: &'a RayOptions,
    pub health: Mutex<NodeHealth>,
    /// The time since which no node has been able to run a trial.
    full_since: Mutex<Option<Instant>>,
    /// When a job was last seen to have a worker. It is `None` once the user has been warned that jobs are queued.
    last_running: Mutex<Option<Instant>>,
    has_told_of_sandbox: AtomicBool,
}

impl<'a> Cluster<'a> {
    pub fn new(context: &'a RunContext<'a>, bridge: &'a Arc<Bridge>, options: &'a RayOptions) -> Self {
        Self {
            context,
            bridge,
            options,
            health: Mutex::default(),
            full_since: Mutex::default(),
            last_running: Some(Instant::now()).into(),
            has_told_of_sandbox: AtomicBool::default(),
        }
    }

    pub fn warn(&self, message: String) {
        self.context.notify(Notice::Warning(message));
    }

    /// Fails once no node has been able to run a trial for too long. Ray would wait for ever.
    pub fn check_capacity(&self) -> Result<()> {
        let mut since = locked(&self.full_since);
        if self.bridge.capacity_for(self.options).trials > 0 {
            *since = None;
            return Ok(());
        }
        let seconds = self.options.wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
        let since = since.get_or_insert_with(|| {
            self.warn(format!("no node of the cluster can run a trial; waiting up to {seconds} s for one"));
            Instant::now()
        });
        if since.elapsed() > Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX) {
            bail!("{}", self.bridge.no_capacity_problem(self.options));
        }
        Ok(())
    }

    /// Warns, once, if no trial has started for a while. `is_running` is whether the caller's job has a worker.
    pub fn warn_if_queued(&self, is_running: bool, submitted: Instant) {
        let mut last = locked(&self.last_running);
        if is_running {
            *last = last.map(|_| Instant::now());
        } else if last.take_if(|last| submitted.max(*last).elapsed() > QUEUE_WARNING_AFTER).is_some() {
            self.warn(format!(
                "no trial has started for {} s; they may be queued behind other work, which `ray status` shows",
                QUEUE_WARNING_AFTER.as_secs()
            ));
        }
    }

    pub fn note_lack_of_sandbox(&self, node: &str, why: &str) {
        if !self.has_told_of_sandbox.swap(true, Ordering::Relaxed) {
            self.context.notify(Notice::NoSandbox(format!("on the worker {node}: {why}")));
        }
    }
}
