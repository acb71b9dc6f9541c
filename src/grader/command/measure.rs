//! Reads the result of a command that measures a checkout, such as a linter or a count of lines.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::failure::{Cause, Crash};
use super::printed::{Printed, Reader};
use crate::grader::Grade;
use crate::input::fixed_regex;
use crate::process::{Ending, Finished, clip};
use crate::store::TrialStatus;

/// What `make`, uv and Cargo say when they lack a program, though they exit with an ordinary status.
static LACKS_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?m)^g?make(\[\d+\])?: \*\*\* .* Error 12[67]$|^error: (Failed to spawn: |no such command: |'cargo-\w+' is not installed)",
    )
});
/// A line that holds a result and nothing else, such as `score: 0.5`, `50%` or the `null` of `jq`.
static ONLY_A_RESULT: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)^((score|result) *[:=] *)?(-?[0-9]*\.?[0-9]+(%|/[0-9]+)?|nan|null|(?-i:None)|nil|undefined)$",
    )
});
/// A line of a patch, or one of `git diff --numstat`. Its numbers are the solver's, and no result.
static FROM_A_DIFF: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^([+-]|\d+\t\d+\t)"));

/// Why a command has measured nothing. Each text follows "it".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unmeasured {
    /// It could not start a program.
    #[error("{0}")]
    NoProgram(String),
    #[error("{0}")]
    Other(String),
}

/// The number that the command printed last, or else 1 or 0 by its exit status. `scripts` are its own files.
///
/// Any ordinary status is a 0, unlike a grader's, since linters and `make` each fail with their own.
pub fn measure(finished: &Finished, scripts: &[PathBuf]) -> Result<Grade, Unmeasured> {
    let crash = Crash::find(&finished.stderr);
    let is_unstarted = crash.as_ref().is_some_and(Crash::is_at_start);
    let lacks_program = !finished.succeeded() && LACKS_PROGRAM.is_match(&finished.stderr);
    if is_unstarted || lacks_program || matches!(finished.ending, Ending::Exited(126 | 127)) {
        return Err(Unmeasured::NoProgram(format!("could not run a program, and {}", finished.explain())));
    }
    // A traceback of any other file may be the solver's, which the command is there to catch.
    let is_own_crash = |crash: &Crash| {
        crash.cause != Cause::Assertion
            && scripts.iter().any(|it| crash.place.contains(&*it.to_string_lossy()))
    };
    let has_failed = !finished.succeeded();
    // A shell gives 128 and more for a child that was killed.
    let is_killed = !matches!(finished.ending, Ending::Exited(0..=128 | 193..));
    if is_killed || (has_failed && crash.as_ref().is_some_and(is_own_crash)) {
        return Err(Unmeasured::Other(finished.explain()));
    }
    let last = finished.stdout.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default();
    let reader = Reader { given: [&Value::Null; 3], is_loss: false };
    let printed = match reader.read(&finished.stdout) {
        score @ Printed::Score(_) => score,
        // The lines before it may quote the solver's code.
        _ => reader.read(last),
    };
    let is_result = ONLY_A_RESULT.is_match(last.trim());
    let is_sole_line = last == finished.stdout.trim() && !FROM_A_DIFF.is_match(last);
    let printed = match printed {
        Printed::Hint(None) | Printed::Log if is_result => Printed::Unreadable,
        printed => printed,
    };
    let number = |score: f64, feedback: String| {
        let status = if score == 0.0 { TrialStatus::Failed } else { TrialStatus::Passed };
        Ok(Grade { status, score, feedback })
    };
    match printed {
        // For a count of faults, the 0 of its status would be the best possible result.
        Printed::Score(line) if has_failed && line.score != Some(0.0) => Err(Unmeasured::Other(format!(
            "printed a number and yet {}; end the command with `|| true` to use the number, or with `>&2` to use \
             the status",
            finished.ending_text()
        ))),
        _ if has_failed => Ok(Grade::pass_or_fail(false, "")),
        Printed::Score(line) if let Some(score) = line.score => number(score, line.feedback),
        Printed::Hint(Some(score)) if is_result || is_sole_line => number(score, String::new()),
        Printed::Score(_) | Printed::Unreadable => Err(Unmeasured::Other(format!(
            "printed a result that has no score ({}); print a number, or end the command with `>&2` to use its status",
            clip(last, 200)
        ))),
        Printed::Hint(_) | Printed::Log => match &finished.failed_stage {
            Some(stage) => Err(Unmeasured::Other(format!("printed no number, and {stage}"))),
            None => Ok(Grade::pass_or_fail(true, "")),
        },
    }
}
