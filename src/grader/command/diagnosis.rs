//! Finds out whether a grader that has never been seen to work can grade any answer at all.

use serde_json::{Value, json};

use super::failure::{Cause, Crash, Failure};
use super::program::{GraderProgram, NONSENSE, question};
use crate::budget::Halt;
use crate::grader::Answer;

/// What trying other answers shows about a failure.
pub(super) enum Diagnosis {
    /// It grades this answer to the same case.
    Works(Value),
    /// It may need an answer of a form that was not tried, or files that a harness leaves.
    Unsure,
    /// It ends in the same way on every answer, though not of an exception.
    NeverGrades,
    /// It dies whatever the answer is.
    Broken,
}

/// Tries other answers to the case on which the grader met `failure`.
pub(super) fn diagnose(
    program: &GraderProgram,
    answer: &Answer,
    failure: &Failure,
) -> Result<Diagnosis, Halt> {
    let mut outputs: Vec<Value> = NONSENSE.map(Value::from).into();
    let expected = answer.expected_text();
    let has_expected = !expected.trim().is_empty();
    if has_expected && answer.text() != expected {
        outputs.insert(0, expected.into());
    }
    // The key that it misses may be one of the answer's.
    let key = failure.crash.as_ref().and_then(|crash| crash.message.strip_prefix("KeyError: "));
    outputs.extend(key.map(|key| Value::from(json!({key.trim_matches('\''): "0"}).to_string())));
    let mut is_always_alike = true;
    for output in outputs {
        match program.try_on(&Answer { output: &output, ..*answer })? {
            Ok(_) => return Ok(Diagnosis::Works(output)),
            Err(other) if other.is_like(failure) => {}
            Err(_) => is_always_alike = false,
        }
    }
    let is_alike_with = |stdin: &str, has_workspace: bool| {
        Ok::<_, Halt>(program.try_with(answer, stdin, has_workspace)?.is_err_and(|it| it.is_like(failure)))
    };
    let properties = program.properties(answer);
    let mut asked = question(answer);
    let workspace = answer.workspace()?.path().to_string_lossy();
    let may_lack_files = failure.text.contains(&*workspace)
        || (properties.reads_workspace && (properties.sets_import_path || failure.crash.is_none()))
        || (failure.cause() == Some(Cause::NoFile) && !answer.context.project.writable_paths().is_empty());
    if !is_always_alike
        || may_lack_files
        || (properties.reads_workspace && !is_alike_with(&asked.to_string(), false)?)
    {
        return Ok(Diagnosis::Unsure);
    }
    // In a pipeline, no input at all reaches the later programs as an empty answer.
    let dies_unasked = || Ok::<_, Halt>(!program.command.contains('|') && is_alike_with("", true)?);
    let mut dies_before_answer = || {
        asked["output"] = json!([null]);
        let with_no_text = asked.to_string();
        asked.as_object_mut().and_then(|fields| fields.remove("output"));
        Ok::<_, Halt>(is_alike_with(&with_no_text, true)? && is_alike_with(&asked.to_string(), true)?)
    };
    let is_broken = match failure.cause() {
        None => return Ok(Diagnosis::NeverGrades),
        Some(Cause::Assertion) => false,
        Some(Cause::NoMatch) => {
            dies_unasked()?
                || (failure.crash.as_ref().is_some_and(Crash::lacks_field) && dies_before_answer()?)
        }
        Some(Cause::Parsing) => dies_before_answer()?,
        Some(Cause::Program) => true,
        // Without an expected answer it has only been given wrong ones, which it may reject in this way.
        Some(Cause::NoFile | Cause::OtherException) => has_expected || dies_before_answer()?,
    };
    Ok(if is_broken { Diagnosis::Broken } else { Diagnosis::Unsure })
}
