//! Runs a data set's cases through a harness, by either protocol, and grades the answers.

use anyhow::Result;
use serde_json::{Value, json};

use super::score_line::ScoreLine;
use super::tasks::{Sink, Work, bounded, broken};
use super::{Actor, Attempt, grade, jsonl, pytest, rubric};
use crate::config::{Case, Dataset, Grader, Protocol};
use crate::input::as_text;
use crate::process::Ending;
use crate::store::{Metrics, Trial, TrialStatus};
use crate::workspace::Checkout;

pub(super) fn run(work: &Work, dataset: &Dataset, slot: &mut Checkout, sink: &mut Sink) -> Result<()> {
    match dataset.protocol {
        Protocol::Jsonl => jsonl::run(work, dataset, slot, sink),
        Protocol::Stdin => {
            work.cases.iter().try_for_each(|&at| sink(vec![(at, run_alone(work, dataset, at, slot)?)]))
        }
    }
}

fn run_alone(work: &Work, dataset: &Dataset, at: usize, slot: &mut Checkout) -> Result<Trial> {
    let case = &work.suite.cases[at];
    let (finished, reading) = work.run_metered(case, &dataset.command, slot, |job| {
        let job = job.env("METAHARNESS_CASE_ID", id_of(case));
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
    Ok(Trial {
        output: bounded(&output),
        seconds: finished.seconds,
        ..work.with_metrics(trial, Metrics::new(), &reading)
    })
}

pub(super) fn id_of(case: &Case) -> &str {
    case.id.as_deref().unwrap_or_default()
}

pub(super) fn graded(
    work: &Work,
    dataset: &Dataset,
    case: &Case,
    output: &Value,
    slot: &Checkout,
) -> Result<Trial> {
    let (text, expected) = (as_text(output), as_text(&case.expected));
    let passed = match &dataset.grader {
        Grader::Exact => grade::exact(&text, &expected),
        Grader::Normalized => text == expected || grade::normalize(&text) == grade::normalize(&expected),
        Grader::Contains => grade::normalize(&text).contains(&grade::normalize(&expected)),
        Grader::Regex => regex::Regex::new(&expected)?.is_match(&text),
        Grader::Numeric { tolerance } => grade::numeric(&text, &expected, *tolerance),
        Grader::Fields => return Ok(by_fields(work, case, output)),
        Grader::Pytest { python, timeout } => {
            return pytest::grade(work, case, &text, python, *timeout, slot);
        }
        Grader::Rubric(marks) => return rubric::grade(work, case, marks, &text),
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
fn by_command(work: &Work, case: &Case, command: &str, output: &Value, slot: &Checkout) -> Result<Trial> {
    let question =
        json!({"id": id_of(case), "input": case.input, "expected": case.expected, "output": output});
    let finished = work.site.with_retries(&format!("the grader of {}", work.describe(&case.task)), || {
        let job = work.job(&case.task, command, &work.site.project.dir, Actor::Grader, slot);
        Ok(Attempt::of(job.env("METAHARNESS_WORKSPACE", slot.path()).stdin(format!("{question}\n")).run()?))
    })?;
    let line = ScoreLine::read(&finished.stdout);
    let said = format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim());
    // A loss has no pass mark, and the 0 of a failed or crashed grader would be the best one.
    let is_loss = work.site.project.config.direction.sign() < 0.0;
    let trial = match (finished.ending, &line) {
        (Ending::Exited(0), Some(ScoreLine { score: Some(score), feedback, .. })) => work.trial(
            case,
            if is_loss || *score >= 1.0 { TrialStatus::Passed } else { TrialStatus::Failed },
            Some(*score),
            feedback,
        ),
        (Ending::Exited(0), None) => work.pass_or_fail(case, true, said.trim()),
        (Ending::Exited(1), _) if !is_loss => work.pass_or_fail(case, false, said.trim()),
        _ => work.trial(
            case,
            TrialStatus::Error,
            None,
            &format!("the grader gave no score; it {}", finished.explain()),
        ),
    };
    Ok(Trial { metrics: line.unwrap_or_default().metrics, ..trial })
}
