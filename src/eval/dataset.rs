//! Runs a data set's cases through a harness, by either protocol, and grades the answers.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::score_line::{ScoreLine, metrics_of};
use super::tasks::{Sink, Work, bounded, broken};
use super::{Actor, Attempt, TEMPORARY_FAILURE, grade};
use crate::process::{Ending, Listener, Pace, parse_json_line};
use crate::project::{Case, Dataset, Grader, Protocol, as_text};
use crate::store::{Trial, TrialStatus};
use crate::workspace::Slot;

/// A `jsonl` harness that dies this often in a row without one answer is not started again.
const MOST_BARREN_CRASHES: u32 = 25;
/// Timeouts are slow, so they get fewer chances.
const MOST_BARREN_TIMEOUTS: u32 = 3;

pub(super) fn run(work: &Work, dataset: &Dataset, slot: &mut Slot, sink: &mut Sink) -> Result<()> {
    match dataset.protocol {
        Protocol::Jsonl => run_together(work, dataset, slot, sink),
        Protocol::Stdin => {
            work.cases.iter().try_for_each(|&at| sink(vec![(at, run_alone(work, dataset, at, slot)?)]))
        }
    }
}

fn run_alone(work: &Work, dataset: &Dataset, at: usize, slot: &mut Slot) -> Result<Trial> {
    let case = &work.suite.cases[at];
    let finished = work.run_case(case, slot, |slot| {
        let job = work.harness(&case.task, &dataset.command, slot).env("METAHARNESS_CASE_ID", id_of(case));
        Ok(Attempt::of(job.stdin(as_text(&case.input).as_bytes()).run()?))
    })?;
    work.log(&case.name(), &finished.stderr)?;
    let output = Value::from(finished.stdout.trim_end_matches(['\r', '\n']));
    let trial = match finished.succeeded() {
        true => graded(work, dataset, case, &output, slot)?,
        false => {
            work.trial(case, broken(&finished), Some(0.0), &format!("the harness {}", finished.explain()))
        }
    };
    Ok(Trial { output: bounded(&output), seconds: finished.seconds, ..trial })
}

fn id_of(case: &Case) -> &str {
    case.id.as_deref().unwrap_or_default()
}

#[derive(Serialize)]
struct Question<'a> {
    id: &'a str,
    input: &'a Value,
    seed: u64,
}

#[derive(Deserialize)]
struct Answer {
    id: Value,
    output: Value,
    #[serde(default)]
    metrics: Value,
}

/// Grades and saves a `jsonl` harness's answers as they come, so that a kill loses none.
struct Answers<'a, 's> {
    work: &'a Work<'a>,
    dataset: &'a Dataset,
    slot: &'a Slot,
    waiting: HashMap<&'a str, usize>,
    ready: Vec<(usize, Trial)>,
    since: Instant,
    sink: &'a mut Sink<'s>,
}

impl Listener for Answers<'_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<Pace> {
        let Some(answer) = parse_json_line::<Answer>(line) else { return Ok(Pace::Same) };
        let Some(at) = self.waiting.remove(as_text(&answer.id).as_ref()) else { return Ok(Pace::Same) };
        let mut trial =
            graded(self.work, self.dataset, &self.work.suite.cases[at], &answer.output, self.slot)?;
        for (name, value) in metrics_of(&answer.metrics) {
            // A grader's cost adds to the harness's; its other metrics win.
            trial
                .metrics
                .entry(name.clone())
                .and_modify(|own| *own += if name == "cost_usd" { value } else { 0.0 })
                .or_insert(value);
        }
        self.ready.push((at, Trial { output: bounded(&answer.output), ..trial }));
        if matches!(self.dataset.grader, Grader::Command(_)) {
            self.caught_up()?;
        }
        Ok(if self.waiting.is_empty() { Pace::Done } else { Pace::Renew })
    }

    fn caught_up(&mut self) -> Result<()> {
        if self.ready.is_empty() {
            return Ok(());
        }
        // Answers that came together share the time since the ones before.
        let each = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64()
            / self.ready.len() as f64;
        self.ready.iter_mut().for_each(|(_, trial)| trial.seconds = (each * 1e6).round() / 1e6);
        (self.sink)(std::mem::take(&mut self.ready))
    }
}

/// One process for all cases. If it dies, the first unanswered case takes the blame and the rest go on.
fn run_together(work: &Work, dataset: &Dataset, slot: &mut Slot, sink: &mut Sink) -> Result<()> {
    let (cases, mut pending, seed) = (&work.suite.cases, work.cases.clone(), work.seed());
    let (mut barren, mut outages) = (0, 0);
    while let Some(&first) = pending.first() {
        let task = &cases[first].task;
        let mut questions = Vec::new();
        for case in pending.iter().map(|&at| &cases[at]) {
            serde_json::to_writer(&mut questions, &Question { id: id_of(case), input: &case.input, seed })?;
            questions.push(b'\n');
        }
        slot.checkout(work.tree)?;
        let job = work.harness(task, &dataset.command, slot).stdin(questions);
        let waiting = pending.iter().map(|&at| (id_of(&cases[at]), at)).collect();
        let mut answers =
            Answers { work, dataset, slot, waiting, ready: Vec::new(), since: Instant::now(), sink };
        let finished = job.run_with(&mut answers)?;
        let (waiting, last_wait) = (answers.waiting, answers.since.elapsed().as_secs_f64());
        work.log(&task.id, &finished.stderr)?;
        if waiting.len() < pending.len() {
            (barren, outages) = (0, 0);
            pending.retain(|&at| waiting.contains_key(id_of(&cases[at])));
        } else if finished.ending != TEMPORARY_FAILURE {
            barren += 1;
        }
        if pending.is_empty() {
            break;
        }
        if finished.ending == TEMPORARY_FAILURE {
            work.site.back_off(&work.describe(task), finished.explain(), &mut outages)?;
            continue;
        }
        let chances =
            if finished.ending == Ending::TimedOut { MOST_BARREN_TIMEOUTS } else { MOST_BARREN_CRASHES };
        let blamed = if finished.succeeded() || barren >= chances { pending.len() } else { 1 };
        let why = match finished.succeeded() {
            true => "the harness wrote no line {\"id\", \"output\"} for this case".to_owned(),
            false if finished.stderr.trim().is_empty() => format!("the harness {}", finished.ending_text()),
            false => format!("the harness {}", finished.explain()),
        };
        let seconds = last_wait / blamed as f64;
        let fail =
            |at: usize| (at, Trial { seconds, ..work.trial(&cases[at], broken(&finished), Some(0.0), &why) });
        sink(pending.drain(..blamed).map(fail).collect())?;
    }
    Ok(())
}

fn graded(work: &Work, dataset: &Dataset, case: &Case, output: &Value, slot: &Slot) -> Result<Trial> {
    let (text, expected) = (as_text(output), as_text(&case.expected));
    let passed = match &dataset.grader {
        Grader::Exact => grade::exact(&text, &expected),
        Grader::Normalized => text == expected || grade::normalize(&text) == grade::normalize(&expected),
        Grader::Contains => grade::normalize(&text).contains(&grade::normalize(&expected)),
        Grader::Regex => regex::Regex::new(&expected)?.is_match(&text),
        Grader::Numeric { tolerance } => grade::numeric(&text, &expected, *tolerance),
        Grader::Fields => return Ok(by_fields(work, case, output)),
        Grader::Command(command) => return by_command(work, case, command, output, slot),
    };
    Ok(work.pass_or_fail(case, passed, ""))
}

fn by_fields(work: &Work, case: &Case, output: &Value) -> Trial {
    let fields = grade::fields(output, &case.expected).unwrap_or_default();
    let wrong: Vec<&str> = fields.iter().filter(|(_, right)| !right).map(|(name, _)| name.as_str()).collect();
    let mut trial = match (fields.is_empty(), wrong.is_empty()) {
        (true, _) => work.pass_or_fail(case, false, "the output is not a JSON object"),
        (false, true) => work.pass_or_fail(case, true, ""),
        (false, false) => work.pass_or_fail(case, false, &format!("wrong fields: {}", wrong.join(", "))),
    };
    trial
        .metrics
        .insert("field_accuracy".into(), (fields.len() - wrong.len()) as f64 / fields.len().max(1) as f64);
    trial
}

/// The grader runs in the project folder, out of the candidate's reach.
fn by_command(work: &Work, case: &Case, command: &str, output: &Value, slot: &Slot) -> Result<Trial> {
    let question =
        json!({"id": id_of(case), "input": case.input, "expected": case.expected, "output": output});
    let finished = work.site.with_retries(&format!("the grader of {}", work.describe(&case.task)), || {
        let job = work.job(&case.task, command, &work.site.project.dir, Actor::Grader, slot);
        Ok(Attempt::of(job.env("METAHARNESS_WORKSPACE", slot.path()).stdin(format!("{question}\n")).run()?))
    })?;
    let line = ScoreLine::read(&finished.stdout);
    let said = format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim());
    let trial = match (finished.ending, &line) {
        (Ending::Exited(0), Some(ScoreLine { score: Some(score), feedback, .. })) => work.trial(
            case,
            if *score >= 1.0 { TrialStatus::Passed } else { TrialStatus::Failed },
            Some(*score),
            feedback,
        ),
        (Ending::Exited(0), None) => work.pass_or_fail(case, true, said.trim()),
        (Ending::Exited(1), _) => work.pass_or_fail(case, false, said.trim()),
        _ => work.trial(
            case,
            TrialStatus::Error,
            None,
            &format!("the grader gave no score; it {}", finished.explain()),
        ),
    };
    Ok(Trial { metrics: line.unwrap_or_default().metrics, ..trial })
}
