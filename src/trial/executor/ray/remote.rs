//! The driver's side of one batch. It sends the remaining cases to each of Ray's tries, and records the results.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::bridge::{BridgeEvent, Command};
use super::cluster::Cluster;
use super::wire::{Down, Failure, Order, OrderedCase, Up, decode};
use crate::budget::{Halt, Loss, PartialCost, SLACK};
use crate::env::Notice;
use crate::model::{GatewayToken, RelayedRequest};
use crate::process::{check_interrupt, locked};
use crate::store::{TrialStatus, append_text, write_bytes};
use crate::task::{Payment, Scored, TrialBatch, TrialSink};
use crate::trial::executor::{BatchError, LostBatch};
use crate::workspace::{receive_file, remove_all};

/// How often a job is tried. The limit is low, because each lost try may have cost money, and the candidate itself may
/// be what kills the workers.
pub(super) const MOST_TRIES: u32 = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a worker gets to end its processes and send its logs, before Ray kills it.
const GRACE: Duration = Duration::from_secs(10);

/// The try of the job that is running now.
struct Try {
    mailbox: String,
    node: String,
    /// Whether each ordered case runs a program, by its position.
    ordered: HashMap<usize, bool>,
    /// How many trials it has yet to send.
    left: usize,
    /// Its model calls.
    calls: HashMap<u64, Arc<GatewayToken>>,
}

/// How a job ended on its worker.
enum Ending {
    Succeeded,
    Failed(Failure),
    /// The worker was lost after its last trial.
    LostWhenComplete,
}

/// A batch that Ray has been given as a job.
pub(super) struct RemoteBatch<'a> {
    cluster: &'a Cluster<'a>,
    batch: &'a TrialBatch<'a>,
    sink: &'a mut dyn TrialSink,
    job: u64,
    current: Option<Try>,
    lost_tries: u32,
    has_pass: bool,
    /// The cases that have their trial, and whether it changed the shared checkout.
    done: HashMap<usize, bool>,
    /// Why the worker was told to stop, and when.
    stopping: Option<(Halt, Instant)>,
}

impl<'a> RemoteBatch<'a> {
    pub fn new(
        cluster: &'a Cluster<'a>,
        batch: &'a TrialBatch<'a>,
        sink: &'a mut dyn TrialSink,
        job: u64,
    ) -> Self {
        Self {
            cluster,
            batch,
            sink,
            job,
            current: None,
            lost_tries: 0,
            has_pass: false,
            done: HashMap::new(),
            stopping: None,
        }
    }

    /// Follows the job to its end, after which Ray no longer has it.
    pub fn follow(mut self, events: &Receiver<BridgeEvent>) -> Result<(), BatchError> {
        let ending = self.listen(events);
        let has_succeeded = matches!(ending, Ok(Ending::Succeeded));
        if !has_succeeded {
            self.cluster.bridge.send_command(&Command::Cancel { job: self.job });
        }
        self.cluster.bridge.forget(self.job);
        if let Some(last) = self.current.as_ref().filter(|_| has_succeeded) {
            let warnings =
                locked(&self.cluster.health).count(&last.node, self.batch.info.tree, self.has_pass);
            for warning in warnings {
                self.cluster.warn(warning);
            }
        }
        let had_begun = self.current.is_some();
        let settled = self.end_try();
        let stopping = self.stopping.take().map(|(halt, _)| BatchError::Halt(halt));
        let nothing_known = |is_complete| PartialCost { usd: 0.0, is_complete };
        let (error, cost) = match ending {
            Ok(Ending::Succeeded | Ending::LostWhenComplete) => {
                return stopping.map_or(settled.map_err(Into::into), Err);
            }
            Ok(Ending::Failed(failure)) if failure.is_out_of_money => (Halt::OutOfMoney.into(), failure.cost),
            Ok(Ending::Failed(failure)) => (anyhow!(failure.message).into(), failure.cost),
            // An agent that was cut off has not reported its cost, so the cost is marked as incomplete.
            Err(error) if had_begun => (error, self.has_sessions().then_some(nothing_known(false))),
            Err(error) => (error, Some(nothing_known(true))),
        };
        if let Some(cost) = cost {
            self.sink.report(Loss::Halted(cost))?;
        }
        Err(stopping.unwrap_or(error))
    }

    fn has_sessions(&self) -> bool {
        self.batch.first_task().properties.payment == Payment::Sessions
    }

    fn is_complete(&self) -> bool {
        self.done.len() == self.batch.cases.len()
    }

    fn describe(&self) -> String {
        self.batch.info.describe(self.batch.first_task())
    }

    fn too_many_lost_workers(&self) -> BatchError {
        let candidate = self.batch.info.candidate;
        BatchError::Lost(LostBatch {
            candidate,
            message: format!(
                "{} lost {MOST_TRIES} workers in a row with {candidate}, and has no score.\nIf it uses up a node's memory, resume with more --ray-cpus, so that fewer trials share a node, or with --executor local.",
                self.describe()
            ),
            reason: format!(
                "on the cluster: it lost {MOST_TRIES} workers in a row, perhaps for lack of memory"
            ),
            advice: "See `ray status`. If they use up a node's memory, resume with more --ray-cpus, so that fewer trials share a node.",
        })
    }

    /// Passes Ctrl-C on to the worker, and gives up on one that does not stop.
    fn check_stop(&mut self) -> Result<(), Halt> {
        match (&self.stopping, &self.current) {
            (Some((_, since)), _) if since.elapsed() > GRACE => {
                return Err(anyhow!("the worker did not stop").into());
            }
            (None, None) => check_interrupt()?,
            (None, Some(current)) if check_interrupt().is_err() => {
                self.cluster.bridge.send(&current.mailbox, &Down::Stop);
                self.stopping = Some((Halt::Interrupted, Instant::now()));
            }
            _ => {}
        }
        Ok(())
    }

    fn listen(&mut self, events: &Receiver<BridgeEvent>) -> Result<Ending, BatchError> {
        let submitted = Instant::now();
        let problem = loop {
            self.cluster.warn_if_queued(self.current.is_some(), submitted);
            self.check_stop()?;
            match events.recv_timeout(POLL_INTERVAL) {
                Ok(BridgeEvent::Said { r#box, node, lines, .. }) => {
                    for line in lines {
                        let message = decode(line.as_bytes())
                            .with_context(|| format!("the worker on {node} said something unknown"))?;
                        if let Some(ending) = self.take(&r#box, &node, message)? {
                            return Ok(ending);
                        }
                    }
                }
                Ok(BridgeEvent::Lost { .. }) if self.is_complete() => return Ok(Ending::LostWhenComplete),
                Ok(BridgeEvent::Lost { .. }) if self.lost_tries + 1 >= MOST_TRIES => {
                    return Err(self.too_many_lost_workers());
                }
                Ok(BridgeEvent::Lost { why, .. }) => {
                    break format!(
                        "Ray could not finish {} for {}: {why}\nNothing was scored for it. See `ray status`.",
                        self.describe(),
                        self.batch.info.candidate
                    );
                }
                // `why` is the worker's standard error. It begins with `error: ` if the binary started and then refused
                // to work.
                Ok(BridgeEvent::Unfit { node, why, .. }) => {
                    break match why.strip_prefix("error: ") {
                        Some(own) => format!("the worker on {node} cannot run trials: {own}"),
                        None => format!(
                            "metaharness does not start on the worker {node}: {why}\nInstall this version on the workers, and name it in `ray.binary`."
                        ),
                    };
                }
                Ok(BridgeEvent::Nodes(_) | BridgeEvent::Failed { .. }) => {}
                Err(RecvTimeoutError::Timeout) => self.cluster.check_capacity()?,
                Err(RecvTimeoutError::Disconnected) => {
                    break self
                        .cluster
                        .bridge
                        .failure()
                        .map(|problem| problem.to_string())
                        .unwrap_or_default();
                }
            }
        };
        Err(anyhow!(problem).into())
    }

    fn take(&mut self, mailbox: &str, node: &str, message: Up) -> Result<Option<Ending>, BatchError> {
        let current = self.current.as_mut().filter(|current| current.mailbox == mailbox);
        match (message, current) {
            (Up::Ready { no_sandbox }, _) => {
                if let Some(why) = no_sandbox {
                    self.cluster.note_lack_of_sandbox(node, &why);
                }
                return self.begin_try(mailbox, node);
            }
            // A worker sends each warning only once, so it counts whichever try it comes from.
            (Up::Warning(text), _) => self.cluster.warn(text),
            // Ignore messages from an earlier try. A worker that Ray considers lost may still send some.
            (_, None) => {}
            (Up::Log { name, text }, _) => append_text(&below(&self.batch.info.logs, name.as_ref())?, &text)?,
            (Up::Artifacts { name, files }, _) => {
                let folder = below(&self.batch.info.logs, name.as_ref())?;
                remove_all(&folder)?;
                for (path, content) in files {
                    write_bytes(&below(&folder, &path)?, &content.decode()?)?;
                }
            }
            (Up::Pack { name, content }, _) => {
                receive_file(&self.cluster.context.objects().pack_folder(), &name, &*content.decode()?)?;
            }
            (Up::Trials(trials), Some(current)) => {
                current.left = current.left.saturating_sub(trials.len());
                let is_awaited = current.left > 0;
                let saved = self.save(trials);
                self.answer(mailbox, saved, is_awaited);
            }
            (Up::Loss(loss), _) => {
                let booked = self.sink.report(loss);
                self.answer(mailbox, booked, true);
            }
            (Up::Retrying { what, problem, wait_seconds }, _) => {
                let wait = Duration::try_from_secs_f64(wait_seconds).unwrap_or_default();
                self.cluster.context.notify(Notice::Retrying { what, problem, wait });
            }
            (Up::Call { call, is_judge, request }, Some(current)) => {
                // Drop the tokens of finished calls, which are those that nothing else refers to.
                current.calls.retain(|_, token| Arc::strong_count(token) > 1);
                current.calls.insert(call, start_call(self.cluster, mailbox, call, is_judge, request)?);
            }
            (Up::Withdraw { call }, Some(current)) => {
                if let Some(token) = current.calls.get(&call) {
                    token.revoke();
                }
            }
            (Up::Done(None), _) => return Ok(Some(Ending::Succeeded)),
            (Up::Done(Some(failure)), _) => {
                let message = format!("on {node}: {}", failure.message);
                return Ok(Some(Ending::Failed(Failure { message, ..failure })));
            }
        }
        Ok(None)
    }

    /// Sends a new try the cases that are still to be run. If there was an earlier try, it has been lost.
    fn begin_try(&mut self, mailbox: &str, node: &str) -> Result<Option<Ending>, BatchError> {
        if let Some(lost) = &self.current {
            self.cluster.bridge.send_command(&Command::Send { r#box: &lost.mailbox, line: None });
            if self.is_complete() {
                return Ok(Some(Ending::LostWhenComplete));
            }
            // Ray itself sets no limit on the tries of a task that it kills for lack of memory.
            self.lost_tries += 1;
            if self.stopping.is_some() || self.lost_tries >= MOST_TRIES {
                return Err(self.too_many_lost_workers());
            }
            self.cluster.warn(format!(
                "lost the worker on {}, so {} continues on {node}",
                lost.node,
                self.describe()
            ));
            self.end_try()?;
            // The gateway has charged each model call, but any other cost of the lost try is unknown.
            if self.has_sessions() || self.cluster.context.models.frozen.is_none() {
                let task = self.batch.first_task().id.clone();
                self.sink.report(Loss::CutOff { task, is_surely_paid: self.has_sessions() })?;
            }
        }
        let mut cases = Vec::new();
        let mut ordered = HashMap::new();
        // A finished task runs again only for the files that it leaves to later ones.
        for &(position, case) in self.batch.cases.iter().filter(|(at, _)| self.done.get(at) != Some(&false)) {
            cases.push(OrderedCase { position, task_hash: case.task.hash.clone(), data: case.data.clone() });
            ordered.insert(position, case.task.properties.runs_program());
        }
        self.cluster.bridge.send(mailbox, &Down::Order(Order { batch: self.batch.info.clone(), cases }));
        let left = ordered.len();
        self.current = Some(Try {
            mailbox: mailbox.to_owned(),
            node: node.to_owned(),
            ordered,
            left,
            calls: HashMap::new(),
        });
        Ok(None)
    }

    /// Ends the current try, and waits until its model calls have been charged.
    fn end_try(&mut self) -> Result<()> {
        let calls = self.current.take().map(|ended| ended.calls).unwrap_or_default();
        for token in calls.values() {
            token.revoke();
        }
        Ok(calls.values().try_for_each(|token| token.revoke_and_wait())?)
    }

    fn save(&mut self, mut trials: Vec<Scored>) -> Result<(), Halt> {
        let current = self.current.as_ref().context("no try is under way")?;
        for Scored { position, trial, prepaid_usd } in &mut trials {
            let &runs_program =
                current.ordered.get(position).context("a worker sent a trial that was not asked for")?;
            if self.done.contains_key(position) {
                // Only tasks in a shared checkout are repeated, and they come one at a time.
                let usd = trial.metrics.get("cost_usd").map_or(0.0, |usd| usd - *prepaid_usd);
                return if usd > SLACK {
                    self.sink.report(Loss::Repeated { task: trial.task.clone(), usd })
                } else {
                    Ok(())
                };
            }
            self.done.insert(*position, trial.changed_checkout);
            trial.worker = Some(current.node.clone());
            // A task that runs no program passes on any node, so it says nothing about this one.
            self.has_pass |= runs_program && trial.status == TrialStatus::Passed;
        }
        self.sink.save(trials)
    }

    /// Tells a waiting worker to go on, or to stop if `result` or an earlier result is an error.
    fn answer(&mut self, mailbox: &str, result: Result<(), Halt>, is_awaited: bool) {
        if let Err(halt) = result {
            self.stopping.get_or_insert((halt, Instant::now()));
        }
        if is_awaited {
            self.cluster.bridge.send(mailbox, &Down::GoOn(self.stopping.is_none()));
        }
    }
}

/// The place in `folder` of a file that a worker has sent.
fn below(folder: &Path, path: &Path) -> Result<PathBuf> {
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(is_plain && path.file_name().is_some(), "a worker sent the file {path:?}");
    Ok(folder.join(path))
}

/// Makes a worker's model call through the driver's gateway.
fn start_call(
    cluster: &Cluster,
    mailbox: &str,
    call: u64,
    is_judge: bool,
    request: RelayedRequest,
) -> Result<Arc<GatewayToken>> {
    let models = &cluster.context.models;
    let gateway = if is_judge { &models.judge } else { &models.frozen };
    let gateway = gateway.as_ref().context("a worker called a model that the run does not have")?;
    let bridge = cluster.bridge.clone();
    let mailbox = mailbox.to_owned();
    gateway
        .start_relayed_call(request, move |message| bridge.send(&mailbox, &Down::Relayed { call, message }))
}
