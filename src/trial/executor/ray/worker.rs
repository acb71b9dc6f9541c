//! A worker: this binary on a node of the cluster. It runs one run's batches as a local run would, one at a time.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::channel::DriverChannel;
use super::options::credentials;
use super::wire::{Bytes, Down, Failure, Order, SETUP_ENDING, Setup, ShippedTask, Up};
use crate::budget::{CostReporter, Halt, Loss, PartialCost};
use crate::config::{ModelConfig, Project};
use crate::env::{
    Launcher, Mirror, Models, Notice, RunContext, Sandbox, Source, Variables, choose_environment,
};
use crate::input::JsonPlace;
use crate::model::Gateway;
use crate::process::{Interrupted, SHUTDOWN_LAG, check_interrupt, listen_for_interrupts, locked, sleep};
use crate::store::{TrialStatus, read_json};
use crate::task::{BatchInfo, Case, Loader, Scored, Start, Task, TrialBatch, TrialSink, load_task};
use crate::workspace::{CheckoutPool, ObjectSet, Objects, Rules, Stamp, TreeId, remove_all};

/// Runs batches for a driver of this `version` until it disconnects.
pub fn serve_driver(version: &str) -> Result<()> {
    let own = env!("CARGO_PKG_VERSION");
    ensure!(version == own, "`ray.binary` is metaharness {own}, but the driver is {version}");
    listen_for_interrupts()?;
    let pool = CheckoutPool::open()?;
    let store = pool.folder("store")?;
    let objects = Arc::new(Objects::borrowing(&store, &[])?);
    let channel = DriverChannel::start(objects.pack_folder());
    let Down::Job { files, mut devices } = channel.receive()? else { bail!("the driver sent no job") };
    let (name, _) = files.iter().find(|(name, _)| name.ends_with(SETUP_ENDING)).context("no setup came")?;
    let setup: Setup = read_json(&objects.pack_folder().join(name))?;

    let mirror = Mirror(pool.folder("files")?);
    objects.export(setup.files, &mirror.0)?;
    let mut project = setup.project;
    setup.layout.restore(&project.dir, &mirror)?;
    mirror.relocate(&mut project);
    project.credentials = credentials();
    let tasks = load_tasks(&project, setup.tasks, &mirror)?;
    let environment = choose_environment(&project.config, &pool)?;
    environment.sandbox().must_meet(project.config.sandbox).map_err(anyhow::Error::msg)?;

    let gateway = |model: &Option<ModelConfig>, is_judge| {
        model.as_ref().map(|model| Gateway::relayed(model, channel.relay(is_judge))).transpose()
    };
    let models = Models {
        frozen: gateway(&project.config.model, false)?,
        judge: gateway(&project.config.judge, true)?,
        proposer: None,
    };
    let warned = Mutex::new(HashSet::new());
    let launcher = Launcher {
        project: &project,
        pool: &pool,
        environment: &*environment,
        policy: setup.policy.relocated(&project, &mirror),
        redacted: Default::default(),
        notify: &|notice| match notice {
            Notice::Retrying { what, problem, wait } => {
                channel.send(&[Up::Retrying { what, problem, wait_seconds: wait.as_secs_f64() }], false);
            }
            Notice::Warning(text) if locked(&warned).insert(text.clone()) => {
                channel.send(&[Up::Warning(text)], false);
            }
            // The driver counts the trials itself, and hears of the sandbox when a job begins.
            _ => {}
        },
    };
    let left_out = setup.left_out.iter().map(|file| mirror.of(file));
    let snapshots = Source { objects, rules: Rules::of(&project, left_out, &setup.ignore_files)?.into() };
    let mut context = RunContext::new(launcher, snapshots, setup.baseline, models)
        .with_repositories(setup.repositories.relocated(&project, &mirror), &store)?;
    context.deadline = setup.deadline;
    let unguarded =
        setup.scorers.iter().filter(|_| !context.launcher.has_sandbox()).map(|file| mirror.of(file));
    let worker = Worker {
        context: &context,
        channel: &channel,
        logs: pool.folder("logs")?,
        outbox: Objects::borrowing(&pool.folder("outbox")?, &[])?,
        tasks,
        scorers: unguarded.map(|file| (Stamp::of(&file), file)).collect(),
    };
    loop {
        let no_sandbox = match environment.sandbox() {
            Sandbox::Unavailable(why) => Some(why),
            Sandbox::On | Sandbox::Off => None,
        };
        channel.send(&[Up::Ready { no_sandbox }], false);
        let Down::Order(order) = channel.receive()? else { bail!("the driver gave no order") };
        worker.run_order(order, devices.into_iter().collect())?;
        // Wait for the next job. Late replies to the previous job are skipped.
        devices = loop {
            if let Down::Job { devices, .. } = channel.receive()? {
                break devices;
            }
        };
    }
}

/// The tasks by their hashes. Fails if this machine lacks a solver.
fn load_tasks(
    project: &Project,
    shipped: Vec<ShippedTask>,
    mirror: &Mirror,
) -> Result<HashMap<String, Arc<Task>>> {
    let mut loader = Loader::new(project)?;
    let mut tasks = HashMap::new();
    for ShippedTask { spec, hash, repository } in shipped {
        loader.shipped_repository = repository.map(|repository| repository.relocated(mirror));
        let mut task = load_task(spec, &JsonPlace::default(), "the task", &mut loader)?;
        task.info.hash = hash;
        if let Some(solver) = task.kind.solver() {
            solver.find_program().map_err(|problem| anyhow!("the solver's {problem}"))?;
        }
        tasks.insert(task.hash.clone(), Arc::new(task));
    }
    Ok(tasks)
}

struct Worker<'a> {
    context: &'a RunContext<'a>,
    channel: &'a DriverChannel,
    logs: PathBuf,
    /// Holds packs until they are sent.
    outbox: Objects,
    tasks: HashMap<String, Arc<Task>>,
    /// The files that scores depend on, with their stamps on arrival. They are checked for changes only if there is no
    /// sandbox.
    scorers: Vec<(Option<Stamp>, PathBuf)>,
}

impl Worker<'_> {
    /// Runs a batch and reports its end. An error means that this worker is going away.
    fn run_order(&self, order: Order, devices: Variables) -> Result<()> {
        let mut cases = Vec::new();
        for ordered in order.cases {
            let task = self.tasks.get(&ordered.task_hash).context("the driver named an unknown task")?;
            cases.push((ordered.position, Case { task: task.clone(), data: ordered.data }));
        }
        let drivers_logs = order.batch.logs.clone();
        let batch = TrialBatch {
            info: BatchInfo { logs: self.logs.clone(), devices, ..order.batch },
            cases: cases.iter().map(|(position, case)| (*position, case)).collect(),
        };
        let mut sink = DriverSink {
            worker: self,
            left: cases.len(),
            may_linger: batch.first_task().properties.start == Start::PerBatch,
            unsent: Vec::new(),
            cost: None,
        };
        let result = batch.run(self.context, &mut sink);
        if result.is_err() && check_interrupt().is_err() && !self.channel.was_stopped() {
            // The node is shutting down. To Ray this is a lost worker, so it tries the job elsewhere.
            return Err(Interrupted.into());
        }
        let failure = result.err().map(|halt| Failure {
            is_out_of_money: matches!(halt, Halt::OutOfMoney),
            message: self.with_drivers_logs(&halt.into_error(), &drivers_logs),
            cost: sink.cost,
        });
        sink.unsent.extend(self.take_logs()?);
        sink.unsent.push(Up::Done(failure));
        self.channel.send(&sink.unsent, true);
        Ok(())
    }

    /// The error's text, pointing to where the logs end up on the driver.
    fn with_drivers_logs(&self, error: &anyhow::Error, logs: &Path) -> String {
        format!("{error:#}").replace(&*self.logs.to_string_lossy(), &logs.to_string_lossy())
    }

    fn verify_scorers(&self) -> Result<()> {
        match self.scorers.iter().find(|(then, file)| Stamp::of(file) != *then) {
            None => Ok(()),
            Some((_, file)) => bail!(
                "the copy of {} was changed during a trial, so that trial's score cannot be trusted and was not recorded",
                file.strip_prefix(&self.context.project.dir).unwrap_or(file).display()
            ),
        }
    }

    /// What has been logged since the last time.
    fn take_logs(&self) -> Result<Vec<Up>> {
        let take = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let message = match entry.file_type()?.is_dir() {
                true => Up::Artifacts { name, files: files_in(&entry.path())? },
                false => {
                    Up::Log { name, text: String::from_utf8_lossy(&std::fs::read(entry.path())?).into() }
                }
            };
            remove_all(&entry.path()).map(|()| message)
        };
        std::fs::read_dir(&self.logs)?.map(take).collect()
    }

    /// The messages that carry a state to the driver's store.
    fn pack(&self, state: TreeId) -> Result<Vec<Up>> {
        let (files, _) = self.context.objects().pack_tree(state, &ObjectSet::default(), &self.outbox)?;
        let take = |file: PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let content = Bytes::of(&std::fs::read(&file)?);
            remove_all(&file).map(|()| Up::Pack { name, content })
        };
        files.into_iter().map(take).collect()
    }
}

/// The files below `folder`, by their paths in it.
fn files_in(folder: &Path) -> Result<Vec<(PathBuf, Bytes)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        let file = entry?.into_path();
        if file.is_file() {
            files.push((file.strip_prefix(folder)?.to_owned(), Bytes::of(&std::fs::read(&file)?)));
        }
    }
    Ok(files)
}

/// Sends one batch's results to the driver.
struct DriverSink<'a> {
    worker: &'a Worker<'a>,
    /// How many trials are still to come.
    left: usize,
    /// Whether its process may go on for a while after its last trial.
    may_linger: bool,
    /// Messages that wait for the end of the batch, so that Ray carries them in the same call.
    unsent: Vec<Up>,
    /// What the batch had cost when it halted.
    cost: Option<PartialCost>,
}

impl TrialSink for DriverSink<'_> {
    fn save(&mut self, trials: Vec<Scored>) -> Result<(), Halt> {
        // When a node shuts down, its signal can make a harness fail in any way. Wait briefly after a failure, so that
        // the signal reaches this process too and the failure is not scored.
        let failed = trials.iter().filter(|scored| scored.trial.status != TrialStatus::Passed);
        let seconds = failed.map(|scored| scored.trial.seconds).fold(0.0, f64::max);
        sleep(SHUTDOWN_LAG.min(Duration::from_secs_f64(seconds / 20.0)))?;
        self.worker.verify_scorers()?;
        self.left = self.left.saturating_sub(trials.len());
        let mut messages = self.worker.take_logs()?;
        for state in trials.iter().filter_map(|scored| scored.trial.reading.state) {
            messages.extend(self.worker.pack(state)?);
        }
        messages.push(Up::Trials(trials));
        match self.left {
            0 if self.may_linger => self.worker.channel.send(&messages, false),
            0 => self.unsent = messages,
            _ => self.worker.channel.ask(&messages)?,
        }
        Ok(())
    }
}

impl CostReporter for DriverSink<'_> {
    fn report(&mut self, loss: Loss) -> Result<(), Halt> {
        match loss {
            // After Ctrl-C nothing more can be received, so this goes with the last message.
            Loss::Halted(cost) => self.cost = Some(cost),
            loss => self.worker.channel.ask(&[Up::Loss(loss)])?,
        }
        Ok(())
    }
}
