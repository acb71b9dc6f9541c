//! Finds out which cases a suite has. The answer is one trial, whose `output` lists them.

use indexmap::IndexSet;
use serde_json::Value;

use super::process::Command;
use crate::budget::Halt;
use crate::env::Attempt;
use crate::grader::CaseData;
use crate::input::as_text;
use crate::process::{Ending, Finished, clip};
use crate::results::ResultFormat;
use crate::store::{SuiteRun, Trial, TrialStatus};
use crate::task::TaskRun;
use crate::task::harness::{Harness, broken_status};

/// The most bytes of an input or an expected answer that the list keeps.
const LONGEST_TEXT: usize = 1000;

/// The trial that lists `cases`, with a `warning` about them as its feedback.
fn listing(
    run: &TaskRun,
    cases: Result<Vec<CaseData>, String>,
    warning: &str,
    finished: &Finished,
) -> Result<Trial, Halt> {
    let mut trial = match cases {
        Ok(cases) => Trial {
            output: serde_json::to_value(cases)?,
            ..run.trial(run.only_case(), TrialStatus::Passed, Some(0.0), warning)
        },
        Err(why) => run.trial(run.only_case(), broken_status(finished), None, &why),
    };
    trial.seconds = finished.seconds;
    Ok(trial)
}

pub(super) fn from_command(command: &str, format: ResultFormat, run: &TaskRun) -> Result<(), Halt> {
    let harness = Harness::new(run, command);
    let mut lines = Vec::new();
    let (finished, usage) = harness.run_case(run.only_case(), |program, watch| {
        lines.clear();
        let mut keep = |line: &[u8]| lines.push(String::from_utf8_lossy(line).into_owned());
        Ok(Attempt::of(watch.run_scorer(program, &mut keep)?))
    })?;
    run.log(None, &finished.log())?;
    let ids = ids_in(&lines, format);
    let cases = match ids.is_empty() {
        _ if !finished.succeeded() => Err(format!("`list_command` {}", finished.explain())),
        true => Err("`list_command` printed no id; it should print one on each line".into()),
        false => Ok(ids.into_iter().map(|id| CaseData { id: Some(id), ..CaseData::default() }).collect()),
    };
    let mut trial = listing(run, cases, "", &finished)?;
    trial.reading.suite = Some(SuiteRun { seconds: finished.seconds, asked: 0, cases: 0 });
    let prepaid_usd = harness.add_metrics(&mut trial, Default::default(), &usage);
    run.save_only(trial, prepaid_usd)
}

/// The ids in what a command has printed, without the summaries of `pytest --collect-only -q` and `go test -list`.
fn ids_in(lines: &[String], format: ResultFormat) -> IndexSet<String> {
    let plain =
        |line: &String| console::strip_ansi_codes(line.trim_start_matches('\u{feff}')).trim().to_owned();
    let mut lines: Vec<String> = lines.iter().map(plain).skip_while(String::is_empty).collect();
    match format {
        ResultFormat::Junit if lines.iter().any(|line| line.contains(".py::")) => {
            lines.truncate(lines.iter().position(String::is_empty).unwrap_or(lines.len()));
        }
        ResultFormat::GoTest => {
            lines.retain(|line| !line.contains(char::is_whitespace) && !line.starts_with("Benchmark"))
        }
        _ => {}
    }
    lines
        .into_iter()
        .filter(|line| !line.is_empty())
        .map(|line| line.replace(char::is_control, " "))
        .collect()
}

pub(super) fn from_first_run(command: &Command, run: &TaskRun) -> Result<(), Halt> {
    let ran = command.run(run, &[])?;
    let finished = &ran.finished;
    let total_usd = ran.book(run)?.total_usd;
    let short = |value: &Value| match as_text(value) {
        text if text.len() > LONGEST_TEXT => clip(&text, LONGEST_TEXT).into(),
        _ => value.clone(),
    };
    let mut doubt = None;
    let cases = match &ran.report {
        _ if finished.ending == Ending::TimedOut => Err(format!(
            "the suite {}; `timeout_seconds` is the time for one run of the command, with all its cases",
            finished.ending_text()
        )),
        Err(problem) => Err(format!(
            "{}\nIn this first run the file $METAHARNESS_CASES is empty, which asks for all cases.",
            command.explain(finished, problem)
        )),
        Ok(report) if report.ran().next().is_none() => Err(match report.load_errors.trim() {
            "" => "the suite skipped all of its cases".into(),
            errors => format!("the suite could not load its tests: {}", clip(errors, 2000)),
        }),
        Ok(report) => {
            // Only a file of lines looks whole after a crash. A status alone may just say that cases have failed.
            let has_crashed = command.format == ResultFormat::Jsonl
                && !finished.succeeded()
                && (matches!(finished.ending, Ending::Signalled(_)) || !finished.stderr.trim().is_empty());
            if !report.load_errors.is_empty() {
                doubt = Some(format!("could not load some tests: {}", clip(report.load_errors.trim(), 600)));
            } else if report.has_broken_off {
                doubt = Some(
                    "broke off, as Go does at a panic or a timeout; name them with `list_command`".into(),
                );
            } else if has_crashed {
                doubt = Some(finished.explain());
            }
            let cases = report.ran().map(|(id, result)| CaseData {
                id: Some(id.clone()),
                input: short(&result.input),
                expected: short(&result.expected),
                ..CaseData::default()
            });
            Ok(cases.collect())
        }
    };
    let warning =
        doubt.map(|doubt| format!("may have more cases than its first run reported, since that {doubt}"));
    let mut trial = listing(run, cases, &warning.unwrap_or_default(), finished)?;
    let figures = ran.figures();
    // The price of a trial is learned from this one, so it has the cost of one case.
    let usd = total_usd.map(|usd| usd / figures.cases.max(1) as f64);
    trial.metrics.extend(usd.map(|usd| ("cost_usd".to_owned(), usd)));
    trial.reading.suite = Some(figures);
    run.save_only(trial, usd.unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(text: &str, format: ResultFormat) -> Vec<String> {
        ids_in(&text.split('\n').map(str::to_owned).collect::<Vec<_>>(), format).into_iter().collect()
    }

    #[test]
    fn a_runners_summary_is_no_case() {
        let collected = "a.py::test_a[x y]\na.py::test_b\n\n== warnings summary ==\na.py::test_b\n2 tests collected in 0.1s";
        assert_eq!(ids(collected, ResultFormat::Junit), ["a.py::test_a[x y]", "a.py::test_b"]);
        assert_eq!(
            ids("TestA\nBenchmarkA\nok  \tm\t0.1s\n?   \tm/b\t[no test files]", ResultFormat::GoTest),
            ["TestA"]
        );
        assert_eq!(ids("\u{feff}a b\r\n\r\n c\r\nc", ResultFormat::Jsonl), ["a b", "c"]);
    }
}
