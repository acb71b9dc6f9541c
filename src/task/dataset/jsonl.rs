//! The `jsonl` protocol: one harness process answers many cases, a line each.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::meter::{Meter, Usages};
use super::ungraded::{AnswerStore, Ungraded};
use crate::budget::{Halt, Loss, ReportedCost, parse_report};
use crate::env::Notice;
use crate::grader::{CaseData, Grader};
use crate::input::{Object, as_text};
use crate::model::GatewayToken;
use crate::process::{DeadlineChange, Ending, Finished, Listener, working_time};
use crate::store::{Metrics, metrics_of};
use crate::task::Scored;
use crate::task::artifacts::{ARTIFACTS, cost_in};
use crate::task::harness::{Harness, broken_status};
use crate::task::tally::Source;
use crate::task::watch::Watch;

/// A harness that dies this often in a row without one answer is not started again, if it also dies on no input.
const MOST_FRUITLESS_CRASHES: u32 = 25;
/// Timeouts are slow, so they get fewer chances.
const MOST_FRUITLESS_TIMEOUTS: u32 = 3;

#[derive(Serialize)]
struct Question<'a> {
    id: &'a str,
    input: &'a Value,
    seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key: Option<&'a str>,
}

/// A case that has no trial yet.
#[derive(Clone, Copy)]
struct Pending<'a> {
    position: usize,
    case: &'a CaseData,
}

impl<'a> Pending<'a> {
    fn id(self) -> &'a str {
        self.case.id.as_deref().unwrap_or_default()
    }
}

/// The answers that wait for the grader.
struct Queue<'a, 'b> {
    harness: Harness<'a, 'b>,
    grader: &'a dyn Grader,
    store: AnswerStore<'a, 'b>,
    answers: VecDeque<(Pending<'a>, Ungraded)>,
    /// What ends the batch. Answers that have been paid for are still graded, as long as that is possible and free.
    halt: Option<Halt>,
    is_stuck: bool,
}

impl<'a, 'b> Queue<'a, 'b> {
    fn new(harness: Harness<'a, 'b>, grader: &'a dyn Grader) -> Self {
        let store = AnswerStore::open(harness.run, grader);
        Self { harness, grader, store, answers: VecDeque::new(), halt: None, is_stuck: false }
    }

    /// Keeps the first halt for the caller, but does not let the cap hide a failure.
    fn note(&mut self, result: Result<(), Halt>) {
        if let Err(halt) = result
            && matches!(self.halt, None | Some(Halt::OutOfMoney))
        {
            self.halt = Some(halt);
        }
    }

    /// Grades and saves one answer, or all if the grader is quick. Returns whether there was any to do.
    fn advance(&mut self) -> bool {
        if self.is_stuck || self.answers.is_empty() {
            return false;
        }
        let run = self.harness.run;
        let is_slow = self.grader.is_slow();
        let count = if is_slow { 1 } else { self.answers.len() };
        let first = self.answers[0].0.case;
        let mut trials = Vec::new();
        let mut was_paid = false;
        for (it, answer) in self.answers.drain(..count).collect::<Vec<_>>() {
            match answer.grade(run, self.grader, it.position, it.case) {
                Ok((scored, is_paid)) => {
                    trials.push(scored);
                    was_paid |= is_paid;
                }
                Err(halt) => {
                    self.is_stuck = true;
                    self.note(Err(halt));
                }
            }
        }
        if !trials.is_empty() {
            let saved = self.store.release(first, run.save(trials));
            let is_saved = matches!(saved, Ok(()) | Err(Halt::OutOfMoney));
            self.note(saved);
            self.is_stuck |= is_slow && (!is_saved || (was_paid && self.halt.is_some()));
        }
        true
    }

    /// Grades the rest. If every case `is_answered` and now has a trial, the cap has stopped nothing.
    fn finish(mut self, is_answered: bool) -> Result<(), Halt> {
        while self.advance() {}
        match self.halt {
            Some(Halt::OutOfMoney) if is_answered && !self.is_stuck => Ok(()),
            halt => halt.map_or(Ok(()), Err),
        }
    }
}

/// Books and stores answers as they come, so that a kill loses none, and grades them in between.
struct Answers<'a, 'b> {
    harness: Harness<'a, 'b>,
    meter: Meter<'a, 'b>,
    queue: Queue<'a, 'b>,
    waiting: HashMap<&'a str, Pending<'a>>,
    /// The answers that have come together, and are not in the queue yet.
    arrived: Vec<(Pending<'a>, Ungraded)>,
    /// Whether those answers may have artifacts, once we have looked. Each was printed after its files, so one look
    /// serves them all.
    may_have_artifacts: Option<bool>,
    /// The positions of the cases whose answers an outage made void.
    void: Vec<usize>,
    outage: Option<String>,
    /// Whether the gateway has halted the batch. Other answers that are on their way have been paid for.
    is_winding_down: bool,
    last_arrival: Instant,
}

impl<'a> Answers<'a, '_> {
    fn take(&mut self, pending: Pending<'a>, mut answer: Object) -> Result<(), Halt> {
        let run = self.harness.run;
        let is_last = self.waiting.is_empty();
        self.queue.note(self.meter.read_trace(is_last));
        let mut usage = self.meter.close(pending.id(), is_last)?;
        // A quick grader's trial pays in a moment.
        if self.queue.grader.is_slow() {
            let needed_usd = usage.tally.usd().filter(|_| !is_last);
            self.queue.note(usage.tally.book(run, needed_usd));
        }
        let outage = self.harness.save_trace(pending.case, &usage, None);
        if !matches!(outage, Ok(None)) {
            self.void.push(pending.position);
            self.is_winding_down |= outage.is_err();
            self.outage = outage?;
            return Ok(());
        }
        if answer.contains_key("score") {
            run.context.notify(Notice::Warning(format!(
                "{} answers with a `score`, which is not used, since the grader scores the `output`; \
                 put it under \"metrics\" by another name, or use a `metric` task",
                run.describe()
            )));
        }
        let is_blank = |name| answer.get(name).is_none_or(|it| it == false || as_text(it).is_empty());
        if is_blank("output") && !is_blank("error") {
            run.context.notify(Notice::Warning(format!(
                "{} answers with an `error` and an empty `output`, which is graded as its answer; \
                 if the candidate is not at fault, have it exit with 75",
                run.describe()
            )));
        }
        let mut field = |name: &str| answer.remove(name).unwrap_or_default();
        let mut used = self.harness.used(metrics_of(&field("metrics")), &usage);
        if *self.may_have_artifacts.get_or_insert_with(|| self.harness.may_have_artifacts())
            && let Some(folder) = self.harness.artifacts_of(pending.id())?
        {
            used.keep_artifacts(run, pending.case, &folder)?;
        }
        let feedback = as_text(&field("feedback")).into_owned();
        self.arrived.push((pending, Ungraded { output: field("output"), feedback, used, seconds: 0.0 }));
        Ok(())
    }

    fn enqueue(&mut self) -> Result<(), Halt> {
        if self.arrived.is_empty() {
            return Ok(());
        }
        // Answers that came together share the time since the ones before.
        let now = working_time();
        let each = (now - self.last_arrival).as_secs_f64() / self.arrived.len() as f64;
        self.last_arrival = now;
        for (_, answer) in &mut self.arrived {
            answer.seconds = (each * 1e6).round() / 1e6;
        }
        let kept = self.queue.store.keep(self.arrived.iter().map(|(it, answer)| (it.case, answer)));
        self.queue.answers.extend(self.arrived.drain(..));
        Ok(kept?)
    }
}

impl Listener for Answers<'_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        let Some(fields) = parse_report(line) else {
            self.queue.note(self.meter.add_text(line));
            return Ok(DeadlineChange::Same);
        };
        let is_answer = fields.contains_key("output");
        self.queue.note(self.meter.add_cost(&fields, is_answer));
        let id = fields.get("id").filter(|_| is_answer);
        let Some(pending) = id.and_then(|id| self.waiting.remove(as_text(id).as_ref())) else {
            return Ok(DeadlineChange::Same);
        };
        let taken = self.take(pending, fields);
        self.queue.note(taken);
        // In an outage the process is ended early, or each of its cases would sit through the retries.
        let is_over = self.waiting.is_empty() || self.is_winding_down || self.outage.is_some();
        Ok(if is_over { DeadlineChange::Done } else { DeadlineChange::Renew })
    }

    fn caught_up(&mut self) -> Result<()> {
        // An empty folder may have filled by the next answers.
        self.may_have_artifacts.take_if(|may_have| !*may_have);
        let enqueued = self.enqueue();
        self.queue.note(enqueued);
        if !self.queue.grader.is_slow() {
            self.queue.advance();
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<DeadlineChange> {
        self.queue.note(self.meter.read_trace(false));
        let must_stop = |this: &Self| this.queue.halt.is_some() && !this.is_winding_down;
        // One grade at a time, so that the answers which come meanwhile are booked.
        let has_graded = !must_stop(self) && self.queue.advance();
        Ok(match (must_stop(self), has_graded) {
            (true, _) => DeadlineChange::Stop,
            (false, true) => DeadlineChange::Renew,
            (false, false) => DeadlineChange::Same,
        })
    }
}

/// What one process left undone.
struct Leftover<'a> {
    finished: Finished,
    /// The cases that still have no trial, in order.
    pending: Vec<Pending<'a>>,
    outage: Option<String>,
    /// The seconds from its last answer to its end.
    last_wait: f64,
}

/// Starts one process, asks it all of `pending`, and saves the trials of those that it answers.
fn ask<'a>(
    harness: Harness<'a, '_>,
    grader: &'a dyn Grader,
    pending: &[Pending<'a>],
    usages: &mut Usages<'a>,
) -> Result<Leftover<'a>, Halt> {
    let run = harness.run;
    let trace = harness.trace_file()?;
    let case_tokens: HashMap<&str, GatewayToken> =
        pending.iter().filter_map(|it| Some((it.id(), harness.token(&trace)?))).collect();
    let seed = run.seed();
    let mut questions = Vec::new();
    for it in pending {
        let api_key = case_tokens.get(it.id()).map(GatewayToken::token);
        serde_json::to_writer(
            &mut questions,
            &Question { id: it.id(), input: &it.case.input, seed, api_key },
        )?;
        questions.push(b'\n');
    }
    run.workspace()?.check_out(run.batch.tree)?;
    let process_token = harness.token(&trace);
    let program = harness.program(&trace, process_token.as_ref())?.stdin(questions);
    let open = pending.iter().map(|it| (it.id(), usages.remove(it.id()).unwrap_or_default())).collect();
    let mut answers = Answers {
        harness,
        meter: Meter::new(run, trace, process_token, case_tokens, open),
        queue: Queue::new(harness, grader),
        waiting: pending.iter().map(|it| (it.id(), *it)).collect(),
        arrived: Vec::new(),
        may_have_artifacts: None,
        void: Vec::new(),
        outage: None,
        is_winding_down: false,
        last_arrival: working_time(),
    };
    let finished = harness.execute(program, &mut answers);
    let Answers { mut meter, mut queue, waiting, void, mut outage, last_arrival, .. } = answers;
    let last_wait = (working_time() - last_arrival).as_secs_f64();

    // However the process has ended, all that it has reported is booked before anything can fail.
    queue.note(meter.read_trace(true));
    let mut unanswered = Vec::new();
    for it in pending.iter().filter(|it| waiting.contains_key(it.id())) {
        let mut usage = meter.close(it.id(), true)?;
        queue.note(usage.tally.book(run, None));
        unanswered.push((it, usage));
    }
    let may_pay_itself = meter.may_pay_itself();
    queue.note(meter.finish());
    if let Ok(finished) = &finished {
        run.log(None, &finished.stderr)?;
        warn_of_stray_artifacts(harness, pending)?;
    }
    let graded = queue.finish(waiting.is_empty() && void.is_empty());
    // Any halt is reported, since a worker is not told whether it was the cap.
    let is_cut_off = graded.is_err() && !waiting.is_empty() && may_pay_itself;
    graded.and(if is_cut_off { run.report(Loss::Unanswered) } else { Ok(()) })?;
    let finished = finished?;
    if finished.ending == Ending::TRY_AGAIN {
        outage = Some(finished.explain());
    }
    for (it, usage) in unanswered {
        let delay = harness.delay_of(&usage.records, &finished);
        if usage.records.fault.is_some() || delay.is_some() {
            outage = harness.save_trace(it.case, &usage, delay)?;
        } else {
            // A case that is asked again is still charged for what it has used.
            usages.insert(it.id(), usage);
        }
    }
    let is_left = |it: &Pending| waiting.contains_key(it.id()) || void.contains(&it.position);
    Ok(Leftover { finished, pending: pending.iter().copied().filter(is_left).collect(), outage, last_wait })
}

/// Warns if the process that was asked `pending` has left files outside of their folders.
fn warn_of_stray_artifacts(harness: Harness, pending: &[Pending]) -> Result<()> {
    let top = |it: &Pending| Some(it.id().split('/').find(|part| !matches!(*part, "" | "."))?.into());
    let folders: HashSet<OsString> = pending.iter().filter_map(top).collect();
    let mut entries = std::fs::read_dir(harness.artifacts_dir()?).into_iter().flatten().flatten();
    if entries.any(|entry| !(folders.contains(&entry.file_name()) && entry.path().is_dir())) {
        harness.run.context.notify(Notice::Warning(format!(
            "{} leaves artifacts that belong to no case, which are not kept; write each case's files to \
             $METAHARNESS_ARTIFACTS/ID/ before its answer",
            harness.run.describe()
        )));
    }
    Ok(())
}

/// Grades the answers that were paid for before a resume, and returns the cases that are still to be asked.
fn grade_leftovers<'a>(harness: Harness<'a, '_>, grader: &'a dyn Grader) -> Result<Vec<Pending<'a>>, Halt> {
    let mut queue = Queue::new(harness, grader);
    let mut pending = Vec::new();
    for &(position, case) in &harness.run.cases {
        match queue.store.find(case) {
            Some(answer) => queue.answers.push_back((Pending { position, case }, answer)),
            None => pending.push(Pending { position, case }),
        }
    }
    queue.finish(pending.is_empty())?;
    Ok(pending)
}

/// One process for all cases. If it dies, the first unanswered case is scored as the cause and the rest go on.
pub(super) fn run<'a>(harness: Harness<'a, '_>, grader: &'a dyn Grader) -> Result<(), Halt> {
    let run = harness.run;
    let mut pending = grade_leftovers(harness, grader)?;
    let mut usages = Usages::new();
    // How many processes in a row gave no answer, by their own fault and because of an outage.
    let mut fruitless = 0;
    let mut outages = 0;
    while !pending.is_empty() {
        let Leftover { finished, pending: left, outage, last_wait } =
            ask(harness, grader, &pending, &mut usages)?;
        let has_answered = left.len() < pending.len();
        if has_answered {
            fruitless = 0;
            outages = 0;
        } else if outage.is_none() {
            fruitless += 1;
        }
        pending = left;
        if pending.is_empty() {
            break;
        }
        if let Some(problem) = outage {
            // What an outage cut short is not the candidate's cost.
            for it in &pending {
                if let Some(mut usage) = usages.remove(it.id()) {
                    harness.save_trace(it.case, &usage, Some(problem.clone()))?;
                    if let Some(usd) = harness.artifacts_of(it.id())?.and_then(|folder| cost_in(&folder)) {
                        usage.tally.add(run, Source::FinalTrace, &ReportedCost::dollars(ARTIFACTS, usd))?;
                    }
                    usage.tally.book(run, usage.tally.usd())?;
                }
            }
            outages += 1;
            run.context.retries().back_off(&run.describe(), problem, outages)?;
            continue;
        }
        if !finished.succeeded() {
            run.workspace()?.ensure_room()?;
        }
        let is_hopeless = is_hopeless(harness, &finished, fruitless)?;
        let blamed = if finished.succeeded() || is_hopeless { pending.len() } else { 1 };
        let why = explain_silence(&finished, has_answered);
        let mut trials = Vec::new();
        for it in pending.drain(..blamed) {
            let usage = usages.remove(it.id()).unwrap_or_default();
            harness.save_trace(it.case, &usage, None)?;
            let mut trial = run.trial(it.case, broken_status(&finished), Some(0.0), &why);
            trial.seconds = last_wait / blamed as f64;
            let prepaid_usd = harness.add_metrics(&mut trial, Metrics::new(), &usage);
            if let Some(folder) = harness.artifacts_of(it.id())? {
                run.keep_artifacts(&mut trial, &folder)?;
            }
            trials.push(Scored { position: it.position, trial, prepaid_usd });
        }
        run.save(trials)?;
        // The next process starts these afresh, so what it reports adds to what this one did.
        usages.values_mut().for_each(|usage| usage.tally.start_again());
    }
    Ok(())
}

/// Whether starting the harness again is pointless, after this many processes in a row without an answer.
fn is_hopeless(harness: Harness, finished: &Finished, fruitless: u32) -> Result<bool, Halt> {
    if finished.ending == Ending::TimedOut {
        return Ok(fruitless >= MOST_FRUITLESS_TIMEOUTS);
    }
    if fruitless != MOST_FRUITLESS_CRASHES {
        return Ok(false);
    }
    let trace = harness.trace_file()?;
    let token = harness.token(&trace);
    let program = harness.program(&trace, token.as_ref())?;
    let mut watch = Watch::new(harness.run, trace, token.as_ref());
    let without_input = watch.run_harness(program);
    watch.finish()?;
    Ok(!without_input?.succeeded())
}

/// The feedback for a case that got no answer from a process, which `has_answered` other cases or not.
fn explain_silence(finished: &Finished, has_answered: bool) -> String {
    if finished.succeeded() {
        return "the harness wrote no line {\"id\", \"output\"} for this case".to_owned();
    }
    let ending = if finished.stderr.trim().is_empty() { finished.ending_text() } else { finished.explain() };
    match finished.ending == Ending::TimedOut && !has_answered {
        true => format!(
            "the harness {ending}\nIt had given no answer yet. Its start counts towards `timeout_seconds`, so raise \
             that if it is slow to start, and flush each answer."
        ),
        false => format!("the harness {ending}"),
    }
}
