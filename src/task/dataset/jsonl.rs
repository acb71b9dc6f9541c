//! The `jsonl` protocol: one harness process answers many cases, a line each.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grading::grade;
use crate::budget::Halt;
use crate::grader::{CaseData, Grader, metrics_of};
use crate::input::as_text;
use crate::model::GatewayToken;
use crate::process::{DeadlineChange, Ending, Finished, Listener, parse_json_line, working_time};
use crate::store::Metrics;
use crate::task::Scored;
use crate::task::harness::{Harness, broken_status};
use crate::task::run::bounded;
use crate::task::trace::{TraceFile, TrialUsage};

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

#[derive(Deserialize)]
struct Answer {
    id: Value,
    output: Value,
    #[serde(default)]
    metrics: Value,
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

/// What the cases without a trial have used so far, by position. It outlives a process that dies.
type Usages = HashMap<usize, TrialUsage>;

/// Sorts one process's model calls and trace lines by case.
///
/// What names no case (a call with the process's own key, a line without an `id`) goes to the next case that ends.
struct Meter<'a> {
    trace: TraceFile,
    process_token: Option<GatewayToken>,
    case_tokens: HashMap<usize, GatewayToken>,
    usages: &'a mut Usages,
}

impl Meter<'_> {
    /// Ends the case at `position`. `waiting` has the cases that go on, and `is_last` says that the process does not.
    fn close(
        &mut self,
        position: usize,
        waiting: &HashMap<&str, Pending>,
        is_last: bool,
    ) -> Result<TrialUsage> {
        let mut usage = self.usages.remove(&position).unwrap_or_default();
        for line in self.trace.read(is_last)? {
            let named = line.fields.get("id").and_then(|id| waiting.get(as_text(id).as_ref()));
            match named.filter(|other| other.position != position) {
                Some(other) => self.usages.entry(other.position).or_default().lines.push(line),
                None => usage.lines.push(line),
            }
        }
        usage.close(self.case_tokens.remove(&position))?;
        usage.close(self.process_token.take_if(|_| is_last))?;
        usage.records.add(self.process_token.as_ref().map(GatewayToken::take_calls).unwrap_or_default());
        Ok(usage)
    }
}

/// Grades and saves answers as they come, so that a kill loses none.
struct Answers<'a, 'b> {
    harness: Harness<'a, 'b>,
    grader: &'a dyn Grader,
    meter: Meter<'a>,
    waiting: HashMap<&'a str, Pending<'a>>,
    /// The positions of the cases whose answers an outage made void.
    void: Vec<usize>,
    outage: Option<String>,
    /// What ends the batch.
    halt: Option<Halt>,
    graded: Vec<Scored>,
    last_saved: Instant,
}

impl Answers<'_, '_> {
    fn take(&mut self, pending: Pending, answer: &Answer) -> Result<(), Halt> {
        let usage = self.meter.close(pending.position, &self.waiting, self.waiting.is_empty())?;
        match self.harness.save_trace(pending.case, &usage, None) {
            Ok(None) => {
                let mut scored =
                    grade(self.harness.run, self.grader, pending.position, pending.case, &answer.output)?;
                scored.prepaid_usd +=
                    self.harness.add_metrics(&mut scored.trial, metrics_of(&answer.metrics), &usage);
                scored.trial.output = bounded(&answer.output);
                self.graded.push(scored);
                if self.grader.is_slow() {
                    self.save()?;
                }
            }
            Ok(outage) => {
                self.void.push(pending.position);
                self.outage = outage;
            }
            // Other answers that are on their way have been paid for, so they are still taken.
            Err(halt) => self.halt = self.halt.take().or(Some(halt)),
        }
        Ok(())
    }

    fn save(&mut self) -> Result<(), Halt> {
        if self.graded.is_empty() {
            return Ok(());
        }
        // Answers that came together share the time since the ones before.
        let now = working_time();
        let each = (now - self.last_saved).as_secs_f64() / self.graded.len() as f64;
        self.last_saved = now;
        for scored in &mut self.graded {
            scored.trial.seconds = (each * 1e6).round() / 1e6;
        }
        self.harness.run.save(std::mem::take(&mut self.graded))
    }

    /// Ends the process at once if `result` is a halt, which is kept for the caller.
    fn end_on(&mut self, result: Result<(), Halt>) -> Result<()> {
        if let Err(halt) = result {
            self.halt = Some(halt);
            bail!("the batch has halted");
        }
        Ok(())
    }
}

impl Listener for Answers<'_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        let Some(answer) = parse_json_line::<Answer>(line) else { return Ok(DeadlineChange::Same) };
        let Some(pending) = self.waiting.remove(as_text(&answer.id).as_ref()) else {
            return Ok(DeadlineChange::Same);
        };
        let taken = self.take(pending, &answer);
        self.end_on(taken)?;
        // In an outage the process is ended early, or each of its cases would sit through the retries.
        let is_over = self.waiting.is_empty() || self.halt.is_some() || self.outage.is_some();
        Ok(if is_over { DeadlineChange::Done } else { DeadlineChange::Renew })
    }

    fn caught_up(&mut self) -> Result<()> {
        let saved = self.save();
        self.end_on(saved)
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
    grader: &dyn Grader,
    pending: &[Pending<'a>],
    usages: &mut Usages,
) -> Result<Leftover<'a>, Halt> {
    let run = harness.run;
    let trace = harness.trace_file()?;
    let case_tokens: HashMap<usize, GatewayToken> =
        pending.iter().filter_map(|it| Some((it.position, harness.token(&trace)?))).collect();
    let seed = run.seed();
    let mut questions = Vec::new();
    for it in pending {
        let api_key = case_tokens.get(&it.position).map(GatewayToken::token);
        serde_json::to_writer(
            &mut questions,
            &Question { id: it.id(), input: &it.case.input, seed, api_key },
        )?;
        questions.push(b'\n');
    }
    run.workspace()?.check_out(run.batch.tree)?;
    let process_token = harness.token(&trace);
    let program = harness.program(&trace, process_token.as_ref()).stdin(questions);
    let mut answers = Answers {
        harness,
        grader,
        meter: Meter { trace, process_token, case_tokens, usages },
        waiting: pending.iter().map(|it| (it.id(), *it)).collect(),
        void: Vec::new(),
        outage: None,
        halt: None,
        graded: Vec::new(),
        last_saved: working_time(),
    };
    let finished = harness.execute(program, &mut answers);
    let Answers { mut meter, waiting, void, mut outage, halt, last_saved, .. } = answers;
    let last_wait = (working_time() - last_saved).as_secs_f64();
    if let Ok(finished) = &finished {
        run.log(None, &finished.stderr)?;
    }
    if let Some(halt) = halt {
        return Err(halt);
    }
    let finished = finished?;
    if finished.ending == Ending::TRY_AGAIN {
        outage = Some(finished.explain());
    }
    for it in pending.iter().filter(|it| waiting.contains_key(it.id())) {
        let usage = meter.close(it.position, &waiting, true)?;
        let delay = harness.delay_of(&usage.records, &finished);
        if usage.records.fault.is_some() || delay.is_some() {
            outage = harness.save_trace(it.case, &usage, delay)?;
        } else {
            // A case that is asked again is still charged for what it has used.
            meter.usages.insert(it.position, usage);
        }
    }
    let is_left = |it: &Pending| waiting.contains_key(it.id()) || void.contains(&it.position);
    Ok(Leftover { finished, pending: pending.iter().copied().filter(is_left).collect(), outage, last_wait })
}

/// One process for all cases. If it dies, the first unanswered case is scored as the cause and the rest go on.
pub(super) fn run(harness: Harness, grader: &dyn Grader) -> Result<(), Halt> {
    let run = harness.run;
    let mut pending: Vec<Pending> =
        run.cases.iter().map(|&(position, case)| Pending { position, case }).collect();
    let mut usages = Usages::new();
    // How many processes in a row gave no answer, by their own fault and because of an outage.
    let mut fruitless = 0;
    let mut outages = 0;
    while !pending.is_empty() {
        let Leftover { finished, pending: left, outage, last_wait } =
            ask(harness, grader, &pending, &mut usages)?;
        if left.len() < pending.len() {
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
                if let Some(usage) = usages.remove(&it.position) {
                    harness.save_trace(it.case, &usage, Some(problem.clone()))?;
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
        let why = explain_silence(&finished);
        let mut trials = Vec::new();
        for Pending { position, case } in pending.drain(..blamed) {
            let usage = usages.remove(&position).unwrap_or_default();
            harness.save_trace(case, &usage, None)?;
            let mut trial = run.trial(case, broken_status(&finished), Some(0.0), &why);
            trial.seconds = last_wait / blamed as f64;
            let prepaid_usd = harness.add_metrics(&mut trial, Metrics::new(), &usage);
            trials.push(Scored { position, trial, prepaid_usd });
        }
        run.save(trials)?;
    }
    Ok(())
}

/// Whether starting the harness again is pointless, after this many processes in a row without an answer.
fn is_hopeless(harness: Harness, finished: &Finished, fruitless: u32) -> Result<bool> {
    if finished.ending == Ending::TimedOut {
        return Ok(fruitless >= MOST_FRUITLESS_TIMEOUTS);
    }
    if fruitless != MOST_FRUITLESS_CRASHES {
        return Ok(false);
    }
    let trace = harness.trace_file()?;
    let token = harness.token(&trace);
    let without_input =
        harness.execute(harness.program(&trace, token.as_ref()), &mut |_: &[u8]| DeadlineChange::Same)?;
    Ok(!without_input.succeeded())
}

/// The feedback for a case that got no answer.
fn explain_silence(finished: &Finished) -> String {
    match finished.succeeded() {
        true => "the harness wrote no line {\"id\", \"output\"} for this case".to_owned(),
        false if finished.stderr.trim().is_empty() => format!("the harness {}", finished.ending_text()),
        false => format!("the harness {}", finished.explain()),
    }
}
