//! Decides whether a grader's failure is the answer's result, by running it again and on answers that it has graded.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::anyhow;
use serde_json::Value;

use super::diagnosis::{Diagnosis, diagnose};
use super::failure::{Cause, Failure};
use super::program::{GraderProgram, book, name};
use crate::budget::Halt;
use crate::grader::{Answer, CaseData, Grading};
use crate::process::{Ending, locked};
use crate::workspace::Purpose;

/// How many failures in a row make an answer their cause, and how often a grader may be found out of order.
const TRIES: u32 = 3;
/// Timeouts are slow, so they get fewer.
const TRIES_WITH_TIMEOUTS: u32 = 2;
/// A grader that keeps failing in different ways is given up after this many runs on one answer.
const MOST_RUNS: u32 = 20;

/// An answer that the grader has graded.
#[derive(Clone)]
struct Sample {
    case: CaseData,
    output: Value,
}

#[derive(Default)]
struct Seen {
    /// Graded with no harness involved, so it can be graded again at any time.
    proven: Option<Sample>,
    /// A harness's latest answer, which takes the grader further than a made-up one may.
    latest: Option<Sample>,
    /// The places at which it rejects wrong answers with an exception. It is not run again for those.
    rejections: HashSet<String>,
    /// The places of the crashes that could not be shown to be its own.
    undecided: HashSet<String>,
    /// Whether it has failed and then worked on one answer.
    is_flaky: bool,
}

/// What is known of one grader.
#[derive(Default)]
pub(super) struct Record(Mutex<Seen>);

impl Record {
    /// Notes an answer that was graded with no harness involved.
    pub fn note_proven(&self, case: &CaseData, output: &Value) {
        locked(&self.0).proven.get_or_insert_with(|| Sample { case: case.clone(), output: output.clone() });
    }

    /// Notes a failure that a wrong answer has caused.
    pub fn note_rejection(&self, failure: &Failure) {
        let crash = failure.crash.as_ref().filter(|crash| crash.cause.is_usual_for_answers());
        locked(&self.0).rejections.extend(crash.map(|crash| crash.place.clone()));
    }

    /// Grades the answer. A failure is its result only if it comes each time, while other answers can be graded.
    pub fn grade(&self, program: &GraderProgram, answer: &Answer) -> Result<Grading, Halt> {
        let mut last: Option<Box<Failure>> = None;
        let mut in_a_row = 0;
        let mut outages = 0;
        let mut has_seen_it_work = false;
        for _ in 0..MOST_RUNS {
            let failure = match program.run(answer)? {
                Ok(grading) => return Ok(self.accept(answer, grading, last.is_some())),
                Err(failure) => failure,
            };
            let is_repeat = last.as_ref().is_some_and(|last| last.ending == failure.ending);
            in_a_row = if is_repeat { in_a_row + 1 } else { 1 };
            if (is_repeat && has_seen_it_work) || self.is_rejection(&failure) {
                return Ok(self.blame_answer(answer, *failure));
            }
            book(answer, &failure.grading)?;
            let tries = if failure.ending == Ending::TimedOut { TRIES_WITH_TIMEOUTS } else { TRIES };
            let needed = if locked(&self.0).is_flaky { 2 * tries } else { tries };
            // This comes before the last try, so that a fault that has just ended is not blamed on the answer.
            let is_checked = in_a_row + 1 >= needed || outages > 0;
            let is_in_order = is_checked && self.is_in_order(program, answer, &failure)?;
            has_seen_it_work = is_in_order && in_a_row + 1 >= needed;
            if is_checked && !is_in_order {
                in_a_row = 0;
                outages += 1;
                let retries = answer.context.retries();
                if outages >= tries.min(retries.retry.attempts) {
                    return Err(out_of_order(answer, &failure.text));
                }
                retries.back_off(&name(answer), failure.text.clone(), outages)?;
            }
            last = Some(failure);
        }
        Err(out_of_order(answer, last.as_ref().map_or("", |last| &last.text)))
    }

    fn accept(&self, answer: &Answer, grading: Grading, has_failed: bool) -> Grading {
        let mut seen = locked(&self.0);
        if !answer.text().trim().is_empty() {
            seen.latest = Some(Sample { case: answer.case.clone(), output: answer.output.clone() });
        }
        if has_failed && !std::mem::replace(&mut seen.is_flaky, true) {
            answer.warn(
                "has a grader that failed and then worked on the same answer; its failures are not scored",
            );
        }
        grading
    }

    fn is_rejection(&self, failure: &Failure) -> bool {
        let crash = failure.crash.as_ref().filter(|crash| crash.cause.is_usual_for_answers());
        crash.is_some_and(|crash| locked(&self.0).rejections.contains(&crash.place))
    }

    fn blame_answer(&self, answer: &Answer, failure: Failure) -> Grading {
        self.note_rejection(&failure);
        if failure.grading.result.is_ok() && failure.cause() != Some(Cause::Assertion) {
            answer.warn(
                "has a grader that dies of an exception on some answers, which count as wrong; \
                 their trials' feedback has the traceback",
            );
        }
        failure.grading
    }

    /// Whether the grader can grade other answers at this moment, as far as that can be told.
    fn is_in_order(&self, program: &GraderProgram, answer: &Answer, failure: &Failure) -> Result<bool, Halt> {
        let (proven, latest) = {
            let seen = locked(&self.0);
            (seen.proven.clone(), seen.latest.clone())
        };
        // The candidate's files may be the cause, so such a grader is tried on the baseline's.
        let reads_workspace = program.properties(answer).reads_workspace
            || failure.text.contains(&*answer.workspace()?.path().to_string_lossy());
        let context = answer.context;
        let baseline =
            reads_workspace.then(|| context.workspace(Purpose::Trial, context.baseline)).transpose()?;
        let answer = &Answer { workspace: baseline.as_ref().or(answer.workspace), ..*answer };
        let replay = |it: &Sample| program.try_on(&Answer { case: &it.case, output: &it.output, ..*answer });

        if let Some(sample) = &proven
            && replay(sample)?.is_err()
        {
            return Ok(false);
        }
        if let Some(sample) = latest.filter(|_| !reads_workspace) {
            match replay(&sample)? {
                Ok(_) => return Ok(true),
                // An answer may name a file that is gone by now, and a judge may change its mind.
                Err(again) if matches!(again.cause(), Some(Cause::Assertion | Cause::NoFile)) => {}
                Err(_) => return Ok(false),
            }
        }
        let place = failure.crash.as_ref().map(|crash| &crash.place);
        if proven.is_some() || place.is_some_and(|place| locked(&self.0).undecided.contains(place)) {
            return Ok(true);
        }
        match diagnose(program, answer, failure)? {
            Diagnosis::Works(output) => self.note_proven(answer.case, &output),
            Diagnosis::Unsure => locked(&self.0).undecided.extend(place.cloned()),
            Diagnosis::NeverGrades | Diagnosis::Broken => return Ok(false),
        }
        Ok(true)
    }
}

fn out_of_order(answer: &Answer, text: &str) -> Halt {
    Halt::Failed(anyhow!(
        "{} fails on other answers too; it {text}\nNothing was scored for it. \
         Mend what it needs and resume the run, or correct the grader and start a new one.",
        name(answer)
    ))
}
