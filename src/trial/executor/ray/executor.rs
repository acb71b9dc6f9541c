//! Ray as an `Executor`: the checks before a run, and the handing of each batch to the cluster.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use schemars::JsonSchema;

use super::bridge::{Bridge, Command};
use super::cluster::Cluster;
use super::files::WorkerFiles;
use super::options::{RayOptions, credentials};
use super::remote::{MOST_TRIES, RemoteBatch};
use super::uploads::Uploads;
use super::wire::WORKER_COMMAND;
use crate::config::{Credentials, Project};
use crate::env::RunContext;
use crate::input::{Problem, plural, to_object};
use crate::process::own_binary;
use crate::task::{TrialBatch, TrialSink};
use crate::trial::executor::kind::ExecutorKind;
use crate::trial::executor::{BatchError, ConnectError, Executor, Workers, Workload};

pub const KIND: ExecutorKind = ExecutorKind { name: "ray", schema: Some(RayOptions::json_schema), configure };

/// The most batches under way at once. Each has a thread on the driver.
const MOST_BATCHES: usize = 1024;

fn configure(project: &mut Project) -> Result<Box<dyn Executor>> {
    let options: RayOptions = project.place_of("ray").parse(project.config.ray.clone().into())?;
    options.check().map_err(|problem| project.invalid(problem))?;
    project.config.ray = to_object(&options);
    Ok(Box::new(Ray { options, connection: OnceLock::new() }))
}

struct Ray {
    options: RayOptions,
    connection: OnceLock<RayConnection>,
}

/// A connection to a cluster, and the files that its workers will need. Nothing has been sent yet.
struct RayConnection {
    bridge: Arc<Bridge>,
    files: WorkerFiles,
}

impl Ray {
    fn connection(&self, workload: Workload) -> Result<&RayConnection, ConnectError> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let files = WorkerFiles::of(workload, &self.options)?;
        let bridge = Bridge::connect(&self.options, &workload.project.dir)?;
        Ok(self.connection.get_or_init(|| RayConnection { bridge, files }))
    }
}

impl Executor for Ray {
    fn runs_here(&self) -> bool {
        false
    }

    fn credentials(&self) -> Credentials {
        credentials()
    }

    fn warnings(&self, project: &Project) -> Vec<Problem> {
        if project.config.writable_paths.is_empty() {
            return Vec::new();
        }
        vec![Problem::new(
            "what trials write to the project's `writable_paths` stays on the workers, and is deleted",
            "print it, or write it to storage that the workers share",
        )]
    }

    fn connect(&self, workload: Workload) -> Result<Option<String>, ConnectError> {
        let bridge = &self.connection(workload)?.bridge;
        let capacity = bridge.capacity_for(&self.options);
        Ok(Some(format!(
            "Ray at {}: {} with room for {}",
            bridge.address(),
            plural(capacity.nodes, "node"),
            plural(capacity.trials, "trial")
        )))
    }

    fn start<'a>(
        &'a self,
        workload: Workload<'a>,
        context: &'a RunContext<'a>,
        store: &Path,
    ) -> Result<Box<dyn Workers + 'a>> {
        let RayConnection { bridge, files } = self.connection(workload).map_err(ConnectError::into_error)?;
        let options = &self.options;
        let uploads = Uploads::start(bridge, workload, context, files, store)?;
        if options.binary.is_none() {
            bridge.put("binary", &own_binary()?)?;
        }
        let name = uuid::Uuid::new_v4().to_string();
        bridge.send_command(&Command::Open {
            name: &name,
            demand: options.demand().collect(),
            retries: MOST_TRIES - 1,
            binary: options.binary.as_deref(),
            arguments: [WORKER_COMMAND, env!("CARGO_PKG_VERSION")],
            env: options
                .pass_env
                .iter()
                .filter_map(|name| Some((&**name, std::env::var(name).ok()?)))
                .collect(),
        });
        Ok(Box::new(RayWorkers { cluster: Cluster::new(context, bridge, options), name, uploads }))
    }
}

struct RayWorkers<'a> {
    cluster: Cluster<'a>,
    /// What the bridge calls this run.
    name: String,
    uploads: Uploads,
}

impl Workers for RayWorkers<'_> {
    fn width(&self) -> usize {
        let Cluster { context, bridge, options, .. } = &self.cluster;
        if self.is_width_chosen() {
            context.project.config.jobs
        } else {
            bridge.capacity_for(options).trials.clamp(1, MOST_BATCHES)
        }
    }

    fn is_width_chosen(&self) -> bool {
        let project = self.cluster.context.project;
        project.overrides.jobs.is_some() || project.config.jobs > 1
    }

    fn run(&self, batch: &TrialBatch, sink: &mut dyn TrialSink) -> Result<(), BatchError> {
        let bridge = self.cluster.bridge;
        let files = self.uploads.files_for(bridge, batch)?;
        let (job, events) = bridge.submit(&self.name, &files);
        RemoteBatch::new(&self.cluster, batch, sink, job).follow(&events)
    }
}

impl Drop for RayWorkers<'_> {
    fn drop(&mut self) {
        self.cluster.bridge.send_command(&Command::Close { name: &self.name });
    }
}
