//! The `jsonl` protocol: one harness process answers many cases, a line each.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dataset::{graded, id_of};
use super::meter::{Reading, TraceFile, delay_of};
use super::score_line::metrics_of;
use super::tasks::{Sink, Work, bounded, broken};
use crate::config::{Dataset, Grader};
use crate::input::as_text;
use crate::model::GatewayToken;
use crate::process::{Ending, Listener, Pace, parse_json_line, working_time};
use crate::store::{Metrics, Trial};
use crate::workspace::Checkout;

/// A harness that dies this often in a row without one answer is not started again, if it also dies on no input.
const MOST_BARREN_CRASHES: u32 = 25;
/// Timeouts are slow, so they get fewer chances.
const MOST_BARREN_TIMEOUTS: u32 = 3;

#[derive(Serialize)]
struct Question<'a> {
    id: &'a str,
    input: &'a Value,
    seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key: Option<&'a str>,
}

#[derive(Deserialize)]
struct Answer {
    id: Value,
    output: Value,
    #[serde(default)]
    metrics: Value,
}

/// Sorts one process's model calls and trace lines by case.
///
/// What names no case (a call with the process's own key, a line without an `id`) goes to the next case that ends.
struct Tally<'a> {
    trace: TraceFile,
    shared: Option<GatewayToken>,
    passes: HashMap<usize, GatewayToken>,
    /// What the unscored cases have gathered, also in earlier processes.
    readings: &'a mut HashMap<usize, Reading>,
}

impl Tally<'_> {
    /// Ends the case `at`. `waiting` has the cases that go on, and `is_last` says that the process does not.
    fn close(&mut self, at: usize, waiting: &HashMap<&str, usize>, is_last: bool) -> Result<Reading> {
        let mut reading = self.readings.remove(&at).unwrap_or_default();
        for remark in self.trace.read(is_last)? {
            match remark
                .fields
                .get("id")
                .and_then(|id| waiting.get(as_text(id).as_ref()))
                .filter(|&&other| other != at)
            {
                Some(&other) => self.readings.entry(other).or_default().remarks.push(remark),
                None => reading.remarks.push(remark),
            }
        }
        reading.close(self.passes.remove(&at))?;
        reading.close(self.shared.take_if(|_| is_last))?;
        reading.bill.add(self.shared.as_ref().map(GatewayToken::bill).unwrap_or_default());
        Ok(reading)
    }
}

/// Grades and saves answers as they come, so that a kill loses none.
struct Answers<'a, 's> {
    work: &'a Work<'a>,
    dataset: &'a Dataset,
    slot: &'a Checkout,
    tally: Tally<'a>,
    waiting: HashMap<&'a str, usize>,
    /// Cases whose answers an outage made void, and the last such outage.
    void: Vec<usize>,
    outage: Option<String>,
    /// An error that ends the run. Answers that it does not touch are paid for, so they are still taken.
    error: Option<anyhow::Error>,
    ready: Vec<(usize, Trial)>,
    since: Instant,
    sink: &'a mut Sink<'s>,
}

impl Listener for Answers<'_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<Pace> {
        let Some(answer) = parse_json_line::<Answer>(line) else { return Ok(Pace::Same) };
        let Some(at) = self.waiting.remove(as_text(&answer.id).as_ref()) else { return Ok(Pace::Same) };
        let (work, case) = (self.work, &self.work.suite.cases[at]);
        let reading = self.tally.close(at, &self.waiting, self.waiting.is_empty())?;
        match work.save_trace(case, &reading, None) {
            Ok(None) => {
                let is_slow = matches!(
                    self.dataset.grader,
                    Grader::Command(_) | Grader::Pytest { .. } | Grader::Rubric(_)
                );
                let trial = graded(work, self.dataset, case, &answer.output, self.slot)?;
                let trial = work.with_metrics(trial, metrics_of(&answer.metrics), &reading);
                self.ready.push((at, Trial { output: bounded(&answer.output), ..trial }));
                if is_slow {
                    self.caught_up()?;
                }
            }
            Ok(outage) => {
                self.void.push(at);
                self.outage = outage;
            }
            Err(error) => self.error = self.error.take().or(Some(error)),
        }
        // In an outage the process is ended early, or each of its cases would sit through the retries.
        let is_over = self.waiting.is_empty() || self.error.is_some() || self.outage.is_some();
        Ok(if is_over { Pace::Done } else { Pace::Renew })
    }

    fn caught_up(&mut self) -> Result<()> {
        if self.ready.is_empty() {
            return Ok(());
        }
        // Answers that came together share the time since the ones before.
        let now = working_time();
        let each = (now - std::mem::replace(&mut self.since, now)).as_secs_f64() / self.ready.len() as f64;
        self.ready.iter_mut().for_each(|(_, trial)| trial.seconds = (each * 1e6).round() / 1e6);
        (self.sink)(std::mem::take(&mut self.ready))
    }
}

/// One process for all cases. If it dies, the first unanswered case takes the blame and the rest go on.
pub(super) fn run(work: &Work, dataset: &Dataset, slot: &mut Checkout, sink: &mut Sink) -> Result<()> {
    let (cases, mut pending, seed) = (&work.suite.cases, work.cases.clone(), work.seed());
    let (mut barren, mut outages, mut readings) = (0, 0, HashMap::new());
    while let Some(&first) = pending.first() {
        let (task, trace) = (&cases[first].task, TraceFile::new(slot)?);
        let passes: HashMap<usize, GatewayToken> =
            pending.iter().filter_map(|&at| Some((at, work.pass(task, &trace)?))).collect();
        let mut questions = Vec::new();
        for at in &pending {
            let (case, api_key) = (&cases[*at], passes.get(at).map(GatewayToken::token));
            serde_json::to_writer(
                &mut questions,
                &Question { id: id_of(case), input: &case.input, seed, api_key },
            )?;
            questions.push(b'\n');
        }
        slot.checkout(work.tree)?;
        let shared = work.pass(task, &trace);
        let job =
            work.wire(work.harness(task, &dataset.command, slot), &trace, shared.as_ref()).stdin(questions);
        let mut answers = Answers {
            work,
            dataset,
            slot,
            tally: Tally { trace, shared, passes, readings: &mut readings },
            waiting: pending.iter().map(|&at| (id_of(&cases[at]), at)).collect(),
            void: Vec::new(),
            outage: None,
            error: None,
            ready: Vec::new(),
            since: working_time(),
            sink,
        };
        let finished = job.run_with(&mut answers)?;
        let Answers { mut tally, waiting, void, mut outage, error, since, .. } = answers;
        let last_wait = (working_time() - since).as_secs_f64();
        work.log(&task.id, &finished.stderr)?;
        error.map_or(Ok(()), Err)?;
        if finished.ending == Ending::TRY_AGAIN {
            outage = Some(finished.explain());
        }
        for &at in pending.iter().filter(|&&at| waiting.contains_key(id_of(&cases[at]))) {
            let reading = tally.close(at, &waiting, true)?;
            let delay = delay_of(&reading.bill, &finished, task);
            if reading.bill.fault.is_some() || delay.is_some() {
                outage = work.save_trace(&cases[at], &reading, delay)?;
            } else {
                // A case that is asked again still owes what it has used.
                tally.readings.insert(at, reading);
            }
        }
        if waiting.len() + void.len() < pending.len() {
            (barren, outages) = (0, 0);
            pending.retain(|at| waiting.contains_key(id_of(&cases[*at])) || void.contains(at));
        } else if outage.is_none() {
            barren += 1;
        }
        if pending.is_empty() {
            break;
        }
        if let Some(problem) = outage {
            // What an outage cut short is not the candidate's cost.
            for (at, reading) in readings.drain() {
                work.save_trace(&cases[at], &reading, Some(problem.clone()))?;
            }
            work.site.back_off(&work.describe(task), problem, &mut outages)?;
            continue;
        }
        if !finished.succeeded() {
            slot.ensure_room()?;
        }
        let is_hopeless = match finished.ending {
            Ending::TimedOut => barren >= MOST_BARREN_TIMEOUTS,
            _ if barren != MOST_BARREN_CRASHES => false,
            _ => !work
                .wire(
                    work.harness(task, &dataset.command, slot),
                    &TraceFile::new(slot)?,
                    work.pass(task, &TraceFile::new(slot)?).as_ref(),
                )
                .run()?
                .succeeded(),
        };
        let blamed = if finished.succeeded() || is_hopeless { pending.len() } else { 1 };
        let why = match finished.succeeded() {
            true => "the harness wrote no line {\"id\", \"output\"} for this case".to_owned(),
            false if finished.stderr.trim().is_empty() => format!("the harness {}", finished.ending_text()),
            false => format!("the harness {}", finished.explain()),
        };
        let seconds = last_wait / blamed as f64;
        let fail = |at: usize| {
            let reading = readings.remove(&at).unwrap_or_default();
            work.save_trace(&cases[at], &reading, None)?;
            let trial = work.trial(&cases[at], broken(&finished), Some(0.0), &why);
            Ok((at, Trial { seconds, ..work.with_metrics(trial, Metrics::new(), &reading) }))
        };
        sink(pending.drain(..blamed).map(fail).collect::<Result<_>>()?)?;
    }
    Ok(())
}
