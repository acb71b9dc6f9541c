//! The driver's side of one job: it gives each of Ray's tries what is left to do, and books what comes back.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Cluster;
use super::bridge::{Command, News};
use super::wire::{Down, Failure, Order, Question, Up, decode};
use crate::eval::solving::Unscored;
use crate::eval::tasks::{Sink, Work};
use crate::eval::{Note, OutOfMoney, Purchase, SLACK, Till, WorkersLost};
use crate::model::{GatewayToken, RelayedRequest};
use crate::process::{Interrupted, check_interrupt, locked};
use crate::store::{Trial, TrialStatus, append_text};

/// Each lost try may have been paid for, and the candidate itself may be what kills them.
pub(super) const MOST_TRIES: u32 = 4;
const GLANCE: Duration = Duration::from_millis(100);
/// How long a worker gets to end its processes and send its logs, before Ray kills it.
const GRACE: Duration = Duration::from_secs(10);

/// The try that has the order.
struct Try {
    mailbox: String,
    node: String,
    /// The order's cases, as positions in the suite, and how many of them it has yet to send.
    cases: Vec<usize>,
    left: usize,
    /// Its model calls.
    calls: HashMap<u64, Arc<GatewayToken>>,
}

/// A job that Ray has been given.
pub(super) struct Remote<'a> {
    cluster: &'a Cluster<'a>,
    work: &'a Work<'a>,
    job: u64,
    current: Option<Try>,
    lost_tries: u32,
    has_pass: bool,
    /// The cases that have their trial, and whether it changed the shared checkout.
    done: HashMap<usize, bool>,
    /// Why the worker was told to stop, and when.
    stopping: Option<(anyhow::Error, Instant)>,
}

impl<'a> Remote<'a> {
    pub fn new(cluster: &'a Cluster<'a>, work: &'a Work<'a>, job: u64) -> Self {
        Self {
            cluster,
            work,
            job,
            current: None,
            lost_tries: 0,
            has_pass: false,
            done: HashMap::new(),
            stopping: None,
        }
    }

    /// Follows the job to its end, after which Ray no longer has it.
    pub fn follow(mut self, news: &Receiver<News>, sink: &mut Sink) -> Result<()> {
        let ending = self.converse(news, sink);
        if !matches!(ending, Ok(Ending::Done(None))) {
            self.cluster.bridge.tell(&Command::Cancel { job: self.job });
        }
        self.cluster.bridge.forget(self.job);
        if let (Ok(Ending::Done(None)), Some(last)) = (&ending, &self.current) {
            let warnings = locked(&self.cluster.census).count(&last.node, self.work.tree, self.has_pass);
            warnings.into_iter().for_each(|warning| (self.work.site.notify)(Note::Warning(warning)));
        }
        let had_begun = self.current.is_some();
        let settled = self.end_try();
        let stopping = self.stopping.take().map(|(error, _)| error);
        let (error, bill) = match ending {
            Ok(Ending::Done(None) | Ending::Complete) => return stopping.map_or(settled, Err),
            Ok(Ending::Done(Some(failure))) if failure.is_out_of_money => (OutOfMoney.into(), failure.bill),
            Ok(Ending::Done(Some(failure))) => (anyhow!(failure.message), failure.bill),
            // An agent that was cut off has not said what it cost.
            Err(error) if had_begun => (error, self.is_agent().then_some((0.0, false))),
            Err(error) => (error, Some((0.0, true))),
        };
        let error = stopping.unwrap_or(error);
        Err(match bill {
            Some((usd, is_priced)) => Unscored { error, usd, is_priced }.into(),
            None => error,
        })
    }

    fn is_agent(&self) -> bool {
        self.work.suite.cases[self.work.cases[0]].task.agent().is_some()
    }

    fn converse(&mut self, news: &Receiver<News>, sink: &mut Sink) -> Result<Ending> {
        let submitted = Instant::now();
        loop {
            self.cluster.note_queue(self.current.is_some(), submitted);
            match (&self.stopping, &self.current) {
                (Some((_, since)), _) if since.elapsed() > GRACE => bail!("the worker did not stop"),
                (None, None) => check_interrupt()?,
                (None, Some(current)) if check_interrupt().is_err() => {
                    self.cluster.bridge.send(&current.mailbox, &Down::Stop);
                    self.stopping = Some((Interrupted.into(), Instant::now()));
                }
                _ => {}
            }
            match news.recv_timeout(GLANCE) {
                Ok(News::Said { r#box, node, lines, .. }) => {
                    for line in lines {
                        let message = decode(line.as_bytes())
                            .with_context(|| format!("the worker on {node} said something unknown"))?;
                        if let Some(ending) = self.take(&r#box, &node, message, sink)? {
                            return Ok(ending);
                        }
                    }
                }
                Ok(News::Lost { .. }) if self.is_complete() => return Ok(Ending::Complete),
                Ok(News::Lost { .. }) if self.lost_tries + 1 >= MOST_TRIES => return Err(self.given_up()),
                Ok(News::Lost { why, .. }) => bail!(
                    "Ray could not finish {} for {}: {why}\nNothing was scored for it. See `ray status`.",
                    self.task_in_words(),
                    self.work.candidate
                ),
                Ok(News::Unfit { node, why, .. }) => match why.strip_prefix("error: ") {
                    Some(own) => bail!("the worker on {node} cannot run trials: {own}"),
                    None => bail!(
                        "metaharness does not start on the worker {node}: {why}\nInstall this version on the workers, and name it in `ray.binary`."
                    ),
                },
                Ok(News::Nodes(_) | News::Failed { .. }) => {}
                Err(RecvTimeoutError::Timeout) => self.cluster.check_room()?,
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("{}", self.cluster.bridge.failure().unwrap_or_default())
                }
            }
        }
    }

    fn task_in_words(&self) -> String {
        self.work.describe(&self.work.suite.cases[self.work.cases[0]].task)
    }

    fn given_up(&self) -> anyhow::Error {
        WorkersLost { candidate: self.work.candidate, task: self.task_in_words(), tries: MOST_TRIES }.into()
    }

    fn is_complete(&self) -> bool {
        self.done.len() == self.work.cases.len()
    }

    fn take(&mut self, mailbox: &str, node: &str, message: Up, sink: &mut Sink) -> Result<Option<Ending>> {
        let site = self.work.site;
        let current = self.current.as_mut().filter(|current| current.mailbox == mailbox);
        match (message, current) {
            (Up::Ready { no_sandbox }, _) => {
                no_sandbox.inspect(|why| self.cluster.note_lack_of_sandbox(node, why));
                return self.begin_try(mailbox, node);
            }
            // A worker that Ray took for lost may still be heard.
            (_, None) => {}
            (Up::Log { name, text }, _) => {
                ensure!(
                    Path::new(&name).file_name() == Some(name.as_ref()),
                    "a worker sent the log {name:?}"
                );
                append_text(&self.work.logs.join(name), &text)?;
            }
            (Up::Trials { trials, prepaid }, Some(current)) => {
                current.left = current.left.saturating_sub(trials.len());
                let is_awaited = current.left > 0;
                let saved = self.save(trials, prepaid, sink);
                self.answer(mailbox, saved, is_awaited);
            }
            (Up::Loss { on, usd }, _) => self.answer(mailbox, self.cluster.wallet.lose(on, usd), true),
            (Up::Retrying { what, problem, wait_seconds }, _) => {
                let wait = Duration::try_from_secs_f64(wait_seconds).unwrap_or_default();
                (site.notify)(Note::Retrying { what, problem, wait });
            }
            (Up::Call { call, is_judge, errand }, Some(current)) => {
                current.calls.retain(|_, pass| Arc::strong_count(pass) > 1);
                current.calls.insert(call, start_call(self.cluster, mailbox, call, is_judge, errand)?);
            }
            (Up::Withdraw { call }, Some(current)) => {
                current.calls.get(&call).iter().for_each(|it| it.shut())
            }
            (Up::Done(failure), _) => {
                let on_node = |it: Failure| Failure { message: format!("on {node}: {}", it.message), ..it };
                return Ok(Some(Ending::Done(failure.map(on_node))));
            }
        }
        Ok(None)
    }

    /// A second try means that the first was lost. It is asked only for what the first did not send.
    fn begin_try(&mut self, mailbox: &str, node: &str) -> Result<Option<Ending>> {
        let (work, wallet) = (self.work, self.cluster.wallet);
        let task = &work.suite.cases[work.cases[0]].task;
        if let Some(lost) = &self.current {
            self.cluster.bridge.tell(&Command::Send { r#box: &lost.mailbox, line: None });
            if self.is_complete() {
                return Ok(Some(Ending::Complete));
            }
            // Ray itself sets no limit on the tries of a task that it kills for lack of memory.
            self.lost_tries += 1;
            if self.stopping.is_some() || self.lost_tries >= MOST_TRIES {
                return Err(self.given_up());
            }
            let message =
                format!("lost the worker on {}, so {} continues on {node}", lost.node, work.describe(task));
            (work.site.notify)(Note::Warning(message));
            self.end_try()?;
            // The gateway has booked each model call, but what else the try had cost is unknown.
            if self.is_agent() || work.site.models.frozen.is_none() {
                wallet.write_off(Purchase::Trials(task.id.clone()), self.is_agent())?;
            }
        }
        // A finished task runs again only for the files that it leaves to later ones.
        let is_needed = |at: &usize| self.done.get(at).copied().unwrap_or(true);
        let cases: Vec<usize> = work.cases.iter().copied().filter(is_needed).collect();
        let question = |&at: &usize| {
            let case = work.suite.cases[at].clone();
            Question {
                task_hash: case.task.hash.clone(),
                id: case.id,
                input: case.input,
                expected: case.expected,
            }
        };
        let Work { candidate, split, tree, repeat, round, .. } = *work;
        let order = Order {
            candidate,
            split,
            tree,
            repeat,
            round,
            cases: cases.iter().map(question).collect(),
            logs: work.logs.clone(),
        };
        self.cluster.bridge.send(mailbox, &Down::Order(order));
        let (mailbox, node) = (mailbox.to_owned(), node.to_owned());
        self.current = Some(Try { mailbox, node, left: cases.len(), cases, calls: HashMap::new() });
        Ok(None)
    }

    /// Waits until the try's model calls are booked.
    fn end_try(&mut self) -> Result<()> {
        let calls = self.current.take().map(|ended| ended.calls).unwrap_or_default();
        calls.values().for_each(|pass| pass.shut());
        Ok(calls.values().try_for_each(|pass| pass.settle())?)
    }

    fn save(&mut self, trials: Vec<(usize, Trial)>, prepaid: f64, sink: &mut Sink) -> Result<()> {
        let (current, mut fresh) = (self.current.as_ref().context("no try is under way")?, Vec::new());
        for (position, trial) in trials {
            let &at = current.cases.get(position).context("a worker sent a trial that was not asked for")?;
            if self.done.contains_key(&at) {
                // Only tasks in a shared checkout are repeated, and they come one at a time.
                let usd = trial.metrics.get("cost_usd").map_or(0.0, |usd| usd - prepaid);
                return if usd > SLACK {
                    self.cluster.wallet.lose(Purchase::Trials(trial.task), usd)
                } else {
                    Ok(())
                };
            }
            self.done.insert(at, trial.changed_checkout);
            fresh.push((at, Trial { worker: Some(current.node.clone()), ..trial }));
        }
        // A phrase is found on any node.
        let runs = |at: usize| self.work.suite.cases[at].task.command().is_some();
        self.has_pass |= fresh.iter().any(|(at, trial)| runs(*at) && trial.status == TrialStatus::Passed);
        self.work.add_prepaid(prepaid);
        sink(fresh)
    }

    /// Lets the worker go on, or has it wind down because of `result`.
    fn answer(&mut self, mailbox: &str, result: Result<()>, is_awaited: bool) {
        if let Err(error) = result {
            self.stopping.get_or_insert((error, Instant::now()));
        }
        if is_awaited {
            self.cluster.bridge.send(mailbox, &Down::GoOn(self.stopping.is_none()));
        }
    }
}

enum Ending {
    /// The worker has finished.
    Done(Option<Failure>),
    /// It was lost after its last trial.
    Complete,
}

fn start_call(
    cluster: &Cluster,
    mailbox: &str,
    call: u64,
    is_judge: bool,
    errand: RelayedRequest,
) -> Result<Arc<GatewayToken>> {
    let models = &cluster.site.models;
    let gateway = if is_judge { &models.judge } else { &models.frozen };
    let (bridge, mailbox) = (cluster.bridge.clone(), mailbox.to_owned());
    let deliver = move |piece| bridge.send(&mailbox, &Down::Piece { call, piece });
    gateway
        .as_ref()
        .context("a worker called a model that the run does not have")?
        .run_errand(errand, deliver)
}
