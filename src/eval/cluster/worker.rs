//! A worker: this binary on a node of the cluster. It runs one run's jobs as a local run would, one at a time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::uplink::Uplink;
use super::wire::{Down, Failure, Order, Question, SETUP_ENDING, Setup, Up};
use crate::config::{Case, Mirror, ModelConfig, SandboxMode, Suite, Task};
use crate::eval::solving::Unscored;
use crate::eval::tasks::Work;
use crate::eval::{Checkouts, Models, Note, OutOfMoney, Site};
use crate::model::Gateway;
use crate::process::{
    Interrupted, SHUTDOWN_LAG, check_interrupt, listen_for_interrupts, probe_sandbox, sleep,
};
use crate::store::{TrialStatus, read_json};
use crate::workspace::{CheckoutPool, Objects, Rules, Scope, Stamp, remove_all};

type Devices = Vec<(String, String)>;

/// Serves the driver of this `version` until it hangs up.
pub fn serve(version: &str) -> Result<()> {
    let own = env!("CARGO_PKG_VERSION");
    ensure!(version == own, "`ray.binary` is metaharness {own}, but the driver is {version}");
    listen_for_interrupts()?;
    let yard = CheckoutPool::open()?;
    let store = yard.folder("store")?;
    let objects = Arc::new(Objects::borrowing(&store, &[])?);
    let link = Uplink::start(objects.pack_folder());
    let Down::Job { files, mut devices } = link.hear()? else { bail!("the driver sent no job") };
    let (name, _) = files.iter().find(|(name, _)| name.ends_with(SETUP_ENDING)).context("no setup came")?;
    let setup: Setup = read_json(&objects.pack_folder().join(name))?;

    let mirror = Mirror(yard.folder("files")?);
    objects.export(setup.files, &mirror.0)?;
    let project = setup.project.settle(&mirror);
    setup.layout.restore(&Path::new("/").join(project.dir.strip_prefix(&mirror.0)?), &mirror)?;
    let (config, assignments) = (&project.config, setup.assignments.settle(&project, &mirror)?);
    for solver in assignments.solvers() {
        solver.find_program().map_err(|problem| anyhow!(problem))?;
    }
    let wants_sandbox = config.sandbox != SandboxMode::Off;
    let no_sandbox = if wants_sandbox { probe_sandbox(&yard.folder("probe")?).err() } else { None };
    check_interrupt()?;
    if let (Some(why), SandboxMode::Require) = (&no_sandbox, config.sandbox) {
        bail!(
            "`sandbox` is `require`, but there is none here: {why}; allow unprivileged user namespaces (see docs/sandbox.md)"
        );
    }
    let gateway = |model: &Option<ModelConfig>, is_judge| {
        model.as_ref().map(|model| Gateway::relayed(model, link.relay(is_judge))).transpose()
    };
    let mut site = Site {
        project: &project,
        objects,
        rules: Rules::of(&project, &setup.ignore_files)?.into(),
        yard: &yard,
        walls: (wants_sandbox && no_sandbox.is_none()).then(|| setup.walls.settle(&project, &mirror)),
        models: Models { frozen: gateway(&config.model, false)?, judge: gateway(&config.judge, true)? },
        baseline: setup.baseline,
        checkouts: None,
        notify: &|note| {
            if let Note::Retrying { what, problem, wait } = note {
                link.say(&[Up::Retrying { what, problem, wait_seconds: wait.as_secs_f64() }], false);
            }
        },
    };
    let scope = Scope::new(&config.allowed_write_paths).map_err(anyhow::Error::msg)?;
    site.checkouts = Checkouts::open(&site, &assignments, &scope, &store)?;
    let unguarded = setup.scorers.iter().filter(|_| site.walls.is_none()).map(|file| mirror.of(file));
    let cases = project.suites().flat_map(|(_, suite)| &suite.cases);
    let worker = Worker {
        site: &site,
        link: &link,
        logs: yard.folder("logs")?,
        tasks: cases.map(|case| (case.task.hash.as_str(), &case.task)).collect(),
        scorers: unguarded.map(|file| (Stamp::of(&file), file)).collect(),
    };
    loop {
        link.say(&[Up::Ready { no_sandbox: no_sandbox.clone() }], false);
        let Down::Order(order) = link.hear()? else { bail!("the driver gave no order") };
        worker.carry_out(order, devices)?;
        // An answer to the last job may still have been on its way.
        devices = loop {
            if let Down::Job { devices, .. } = link.hear()? {
                break devices;
            }
        };
    }
}

struct Worker<'a> {
    site: &'a Site<'a>,
    link: &'a Uplink,
    logs: PathBuf,
    /// By hash.
    tasks: HashMap<&'a str, &'a Arc<Task>>,
    /// Without a sandbox: the files that scores depend on, as they came.
    scorers: Vec<(Option<Stamp>, PathBuf)>,
}

impl Worker<'_> {
    /// Runs a job and reports its end. An error means that this worker is going away.
    fn carry_out(&self, order: Order, devices: Devices) -> Result<()> {
        let Order { candidate, split, tree, repeat, round, cases, logs } = order;
        let case = |Question { task_hash, id, input, expected }| {
            let task = self.tasks.get(task_hash.as_str()).context("the driver named an unknown task")?;
            Ok(Case { task: Arc::clone(task), id, input, expected })
        };
        let suite = Suite { cases: cases.into_iter().map(case).collect::<Result<_>>()? };
        let work = Work {
            site: self.site,
            till: self.link,
            candidate,
            split,
            suite: &suite,
            tree,
            repeat,
            round,
            cases: (0..suite.cases.len()).collect(),
            logs: self.logs.clone(),
            devices,
            prepaid: Mutex::default(),
        };
        let (mut left, mut last_words) = (suite.cases.len(), Vec::new());
        let result = work.run(&mut |trials| {
            // A harness may turn a dying node's signal into any failure, so give the signal time to reach us too.
            let failed = trials.iter().filter(|(_, trial)| trial.status != TrialStatus::Passed);
            let seconds = failed.map(|(_, trial)| trial.seconds).fold(0.0, f64::max);
            sleep(SHUTDOWN_LAG.min(Duration::from_secs_f64(seconds / 20.0)))?;
            self.verify_scorers()?;
            left = left.saturating_sub(trials.len());
            let mut messages = self.take_logs()?;
            messages.push(Up::Trials { trials, prepaid: work.take_prepaid() });
            match left {
                // Only a `jsonl` harness may linger after its last trial. Others spare Ray a call.
                0 if !suite.cases[0].task.is_streamed() => last_words = messages,
                0 => self.link.say(&messages, false),
                _ => self.link.ask(&messages)?,
            }
            Ok(())
        });
        if result.is_err() && check_interrupt().is_err() && !self.link.was_stopped() {
            // The node is shutting down. To Ray this is a lost worker, so it tries the job elsewhere.
            return Err(Interrupted.into());
        }
        let failure = result.err().map(|error| {
            let (error, bill) = match error.downcast() {
                Ok(Unscored { error, usd, is_priced }) => (error, Some((usd, is_priced))),
                Err(error) => (error, None),
            };
            let message =
                format!("{error:#}").replace(&*self.logs.to_string_lossy(), &logs.to_string_lossy());
            Failure { message, is_out_of_money: error.is::<OutOfMoney>(), bill }
        });
        last_words.extend(self.take_logs()?.into_iter().chain([Up::Done(failure)]));
        self.link.say(&last_words, true);
        Ok(())
    }

    fn verify_scorers(&self) -> Result<()> {
        match self.scorers.iter().find(|(then, file)| Stamp::of(file) != *then) {
            None => Ok(()),
            Some((_, file)) => bail!(
                "the copy of {} was changed during a trial, so that trial's score cannot be trusted and was not recorded",
                file.strip_prefix(&self.site.project.dir).unwrap_or(file).display()
            ),
        }
    }

    /// What has been logged since the last time.
    fn take_logs(&self) -> Result<Vec<Up>> {
        let take = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            let text = String::from_utf8_lossy(&std::fs::read(entry.path())?).into_owned();
            remove_all(&entry.path())?;
            Ok(Up::Log { name: entry.file_name().to_string_lossy().into_owned(), text })
        };
        std::fs::read_dir(&self.logs)?.map(take).collect()
    }
}
