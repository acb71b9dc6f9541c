//! Tries the user's grader on a few cases' own expected answers and on an empty one.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::Value;

use super::blame::Record;
use super::diagnosis::{Diagnosis, diagnose};
use super::failure::{Cause, Crash, Failure};
use super::program::{GraderProgram, NONSENSE, Outcome};
use crate::budget::Halt;
use crate::grader::{Answer, CaseData, Grading, Probe, Proof};
use crate::input::{Problem, has_ending};
use crate::process::Ending;

pub(super) fn prove(
    program: &GraderProgram,
    record: &Record,
    probe: &Probe,
    own_answers: &dyn Fn(&CaseData) -> Vec<Value>,
) -> Result<Proof, Halt> {
    let properties = program.properties(&probe.answer);
    if properties.may_pay {
        return prove_start(program, &probe.answer);
    }
    let started = Instant::now();
    let has_time = || started.elapsed() < probe.answer.timeout / 2;
    // A loss has no pass mark, and a grader of the workspace need not look at the answer.
    let are_grades_known = !probe.answer.is_loss() && !properties.reads_workspace;
    let mut has_worked = false;
    let mut passes_expected = false;
    let mut doubt = None;
    let mut first_failure = None;
    for (at, &case) in probe.cases.iter().enumerate() {
        if at > 0 && !has_time() {
            break;
        }
        let own = own_answers(case);
        let has_expected = !own.is_empty();
        let outputs = if has_expected { own } else { vec![NONSENSE[0].into()] };
        match best_of(program, &Answer { case, ..probe.answer }, outputs)? {
            (output, Ok(grading)) => {
                record.note_proven(case, &output);
                has_worked = true;
                passes_expected |= has_expected;
                if are_grades_known && has_expected && !grading.has_passed() {
                    doubt.get_or_insert(Proof::fails_expected(grading));
                }
            }
            (_, Err(failure)) if failure.ending == Ending::TimedOut => break,
            (output, Err(failure)) => {
                first_failure.get_or_insert((case, output, failure, has_expected));
            }
        }
    }
    if let Some((case, output, failure, has_expected)) = first_failure {
        let mut is_suspect = has_expected && !properties.reads_workspace;
        if !has_worked {
            match diagnose(program, &Answer { case, output: &output, ..probe.answer }, &failure)? {
                Diagnosis::Broken => return Ok(broken(&failure)),
                Diagnosis::Works(output) => record.note_proven(case, &output),
                Diagnosis::NeverGrades => is_suspect = true,
                Diagnosis::Unsure => is_suspect |= failure.cause() == Some(Cause::Program),
            }
        }
        return Ok(if is_suspect {
            gives_no_grade(*failure)
        } else {
            Proof::Untried("it needs a real answer")
        });
    }
    if !has_worked || (doubt.is_none() && !has_time()) {
        return Ok(Proof::SLOW);
    }
    if !are_grades_known {
        return Ok(Proof::Untried("no answer has a known grade"));
    }
    // An empty answer is right where the expected one is empty.
    let with_answer =
        probe.cases.iter().find(|case| case.expected.as_str().is_none_or(|it| !it.trim().is_empty()));
    if let Some(&case) = with_answer.filter(|_| has_time()) {
        match program.try_on(&Answer { case, output: &"".into(), ..probe.answer })? {
            Ok(grading) if grading.has_passed() => return Ok(passes_empty(grading)),
            Ok(_) => {}
            Err(failure) => record.note_rejection(&failure),
        }
    }
    Ok(doubt.unwrap_or(Proof::Sound { passes_expected }))
}

/// The first of `outputs` that passes, or else the first that is graded, or else the first. There is at least one.
fn best_of(program: &GraderProgram, answer: &Answer, outputs: Vec<Value>) -> Result<(Value, Outcome), Halt> {
    let rank = |outcome: &Outcome| outcome.as_ref().map_or(0, |grading| 1 + u8::from(grading.has_passed()));
    let is_slow =
        |outcome: &Outcome| outcome.as_ref().is_err_and(|failure| failure.ending == Ending::TimedOut);
    let mut best: Option<(Value, Outcome)> = None;
    for output in outputs {
        let answer = Answer { output: &output, ..*answer };
        let mut outcome = program.try_on(&answer)?;
        // One failure may be chance.
        if outcome.is_err() && !is_slow(&outcome) {
            outcome = program.try_on(&answer)?;
        }
        let is_last = rank(&outcome) == 2 || is_slow(&outcome);
        if best.as_ref().is_none_or(|(_, best)| rank(&outcome) > rank(best)) {
            best = Some((output, outcome));
        }
        if is_last {
            break;
        }
    }
    Ok(best.ok_or_else(|| anyhow::anyhow!("there is no answer to try the grader on"))?)
}

/// A grader that may call a model is given no question, which still shows whether it can start.
fn prove_start(program: &GraderProgram, answer: &Answer) -> Result<Proof, Halt> {
    let properties = program.properties(answer);
    let untried = Proof::Untried("it may call a model, which costs money");
    let is_python_or_node = |file: &PathBuf| has_ending(file, &["py", "js", "mjs", "cjs"]);
    // A shell command goes on to the model whatever it has read.
    if properties.reads_workspace || !(answer.grader_files)().iter().any(is_python_or_node) {
        return Ok(untried);
    }
    let cannot_start = |crash: &Crash| crash.cause == Cause::Program || crash.lacks_key();
    Ok(match program.try_with(answer, "", true)? {
        Err(failure) if failure.crash.as_ref().is_some_and(cannot_start) => broken(&failure),
        _ => untried,
    })
}

/// Mostly it has said that the answer is wrong, in words that are taken for a log.
fn passes_empty(grading: Grading) -> Proof {
    let problem = Problem::new(
        "passes an empty answer",
        "to fail an answer, exit with status 1 or print {\"score\": 0} as the last line",
    );
    Proof::Doubtful { problem, output: grading.result.map(|grade| grade.feedback).unwrap_or_default() }
}

fn broken(failure: &Failure) -> Proof {
    Proof::Broken(Problem::new(
        format!("dies whatever the answer is; it {}", failure.text),
        "Mend it. To fail an answer, it exits with status 1 and no exception.",
    ))
}

fn gives_no_grade(failure: Failure) -> Proof {
    let what = match failure.cause() {
        Some(Cause::Assertion) => "fails a case's own expected answer",
        Some(_) => "dies on a case's own expected answer",
        None => "gives no score for a case's own expected answer",
    };
    let problem = Problem::new(what, "mend it, unless `expected` is not itself an answer");
    Proof::Doubtful { problem, output: format!("it {}", failure.text) }
}
