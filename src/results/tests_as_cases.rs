//! Turns a test runner's report into the cases of a suite, and finds a case by the names that runners give it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use serde_json::Value;

use super::cases::case_id;
use super::text::{parse_object, text_of};
use super::{CaseResult, CaseStatus, SuiteReport, TestReport, TestStatus, read_go, read_junit};
use crate::input::{as_text, excerpt};

fn cases_of(tests: TestReport) -> SuiteReport {
    SuiteReport::of(tests.tests.into_iter().filter_map(|(id, test)| {
        let status = match test.status {
            TestStatus::Passed => CaseStatus::Passed,
            TestStatus::Skipped => CaseStatus::Skipped,
            TestStatus::Failed => CaseStatus::Failed,
        };
        let result = CaseResult {
            status,
            score: Some(f64::from(status == CaseStatus::Passed)),
            feedback: if status == CaseStatus::Skipped {
                "the test was skipped".into()
            } else {
                test.message
            },
            log: test.output,
            seconds: test.seconds,
            ..CaseResult::default()
        };
        Some((case_id(&id.into())?, result))
    }))
}

pub(super) fn from_junit(files: &[PathBuf]) -> Result<SuiteReport, String> {
    let mut tests = TestReport::default();
    for file in files {
        let name = file.file_name().unwrap_or_default().display();
        read_junit(&text_of(file)?, &mut tests)
            .map_err(|error| format!("{name} is cut off, or is not XML: {error}"))?;
    }
    if let Some(crash) = tests.tests.get("pytest::internal") {
        return Err(format!("pytest itself crashed: {}", crash.message));
    }
    let mut load_errors = String::new();
    tests.tests.retain(|id, test| {
        let load_error = test.message.strip_prefix("collection failure");
        load_errors.extend(load_error);
        // pytest leaves an entry without a name for a test that was interrupted.
        load_error.is_none() && !id.is_empty() && !id.ends_with("::")
    });
    Ok(SuiteReport { load_errors, ..cases_of(tests) })
}

pub(super) fn from_go(text: &str) -> Result<SuiteReport, String> {
    let mut unfinished = BTreeSet::new();
    let mut load_errors = String::new();
    let mut is_cached = false;
    let mut has_events = false;
    let mut has_broken_off = false;
    let mut started = Vec::new();
    let mut failed_packages = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| line.starts_with('{')) {
        let event = parse_object(line.as_bytes()).map_err(|why| format!("line {number} is {why}"))?;
        let [action, package, output] = ["Action", "Package", "Output"].map(|key| as_text(&event[key]));
        has_events |= !action.is_empty();
        has_broken_off |= output.starts_with("panic: ");
        match (&*action, event["Test"].as_str()) {
            ("run", Some(test)) => started.extend(case_id(&format!("{package}::{test}").into())),
            ("fail", None) => failed_packages.push(format!("{package}::")),
            _ => {}
        }
        match (&*action, &event["Test"]) {
            ("build-output", _) => load_errors += &output,
            ("pass" | "fail" | "skip", Value::Null) => drop(unfinished.remove(&*package)),
            _ if !package.is_empty() => drop(unfinished.insert(package.to_string())),
            _ => {}
        }
        is_cached |= output.starts_with("ok ") && output.contains("(cached)");
    }
    if !has_events {
        return Err(format!("not the output of `go test -json`; it begins with {}", excerpt(text.trim())));
    }
    if let Some(package) = unfinished.first() {
        return Err(format!("cut off before the end of the package {package}"));
    }
    let mut report = SuiteReport { load_errors, has_broken_off, ..cases_of(read_go(text)) };
    for package in &failed_packages {
        fail_package(&mut report, package, &started);
    }
    mark_parents(&mut report);
    if is_cached {
        report
            .warnings
            .push("got results from Go's cache, which hides noise; add -count=1 to `go test`".into());
    }
    Ok(report)
}

/// Fails the tests that were under way when a package failed. If it has failed by itself, all of its tests do.
fn fail_package(report: &mut SuiteReport, prefix: &str, started: &[String]) {
    let failure = |why: &str| CaseResult { score: Some(0.0), feedback: why.into(), ..CaseResult::default() };
    for id in started.iter().filter(|id| id.starts_with(prefix)) {
        if !report.cases.contains_key(id) {
            report.cases.insert(id.clone(), failure("the test did not end, as after a panic or a timeout"));
            report.has_broken_off = true;
        }
    }
    let own: Vec<_> =
        report.cases.iter_mut().filter(|(id, _)| id.starts_with(prefix)).map(|it| it.1).collect();
    if own.iter().all(|result| result.status != CaseStatus::Failed) {
        for result in own.into_iter().filter(|result| result.status == CaseStatus::Passed) {
            *result = failure("it passed, but its package failed");
        }
    }
}

/// The ids of the tests around a subtest.
fn parents_of(id: &str) -> impl Iterator<Item = &str> {
    let start = id.find("::").unwrap_or(0);
    id.match_indices('/').filter(move |(at, _)| *at > start).map(|(at, _)| &id[..at])
}

/// A test with subtests gets their failures as its text. If it fails by itself, they all do.
fn mark_parents(report: &mut SuiteReport) {
    let before = report.cases.clone();
    let has_failed = |id: &str| before.get(id).is_some_and(|it| it.status == CaseStatus::Failed);
    let explained: HashSet<&str> =
        before.keys().filter(|id| has_failed(id)).flat_map(|id| parents_of(id)).collect();
    for (id, result) in &before {
        for parent_id in parents_of(id) {
            let Some(parent) = report.cases.get_mut(parent_id) else { continue };
            parent.is_parent = true;
            if has_failed(id) {
                parent.feedback += &format!("\n{}: {}", &id[parent_id.len() + 1..], result.feedback);
            } else if has_failed(parent_id) && !explained.contains(parent_id) {
                let subtest = &mut report.cases[id];
                if subtest.status == CaseStatus::Passed {
                    subtest.status = CaseStatus::Failed;
                    subtest.score = Some(0.0);
                    subtest.feedback = "it passed, but the test around it failed".into();
                }
            }
        }
    }
}

/// Finds the results of a report by the ids that a list of cases has.
pub struct CaseFinder<'a> {
    report: &'a SuiteReport,
    /// The tests by their names without a class or package.
    by_name: HashMap<&'a str, Vec<&'a CaseResult>>,
}

impl<'a> CaseFinder<'a> {
    pub fn new(report: &'a SuiteReport, has_tests: bool) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (id, result) in report.cases.iter().filter(|_| has_tests) {
            by_name.entry(test_name(id)).or_default().push(result);
        }
        Self { report, by_name }
    }

    /// The result for an id of the report, for pytest's own id of a test, or for a test's bare name.
    pub fn find(&self, id: &str) -> Option<CaseResult> {
        let cases = &self.report.cases;
        let exact = cases.get(id).or_else(|| cases.get(&junit_id(id)?)).cloned();
        exact.or_else(|| CaseResult::merge(self.by_name.get(id)?.iter().copied().cloned().collect()))
    }
}

/// A test's name, with its parameters.
pub fn test_name(id: &str) -> &str {
    let parameters = id.find('[').unwrap_or(id.len());
    id[..parameters].rfind("::").map_or(id, |at| &id[at + 2..])
}

/// `tests/test_a.py::TestB::test_c[1]` is `tests.test_a.TestB::test_c[1]` in pytest's JUnit report.
fn junit_id(id: &str) -> Option<String> {
    let name = test_name(id);
    let (file, classes) = id[..id.len() - name.len()].split_once("::")?;
    let class = format!("{}.{}", file.trim_end_matches(".py").replace('/', "."), classes.replace("::", "."));
    Some(format!("{}::{name}", class.trim_end_matches('.'))).filter(|other| other != id)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GO: &str = r#"{"Action":"start","Package":"m/a"}
{"Action":"pass","Package":"m/a","Test":"TestA/x","Elapsed":0.5}
{"Action":"output","Package":"m/a","Test":"TestA/y","Output":"got 1\n"}
{"Action":"fail","Package":"m/a","Test":"TestA/y"}
{"Action":"fail","Package":"m/a","Test":"TestA"}
{"Action":"pass","Package":"m/a","Test":"TestB/x"}
{"Action":"fail","Package":"m/a","Test":"TestB"}
{"Action":"fail","Package":"m/a"}"#;

    #[test]
    fn subtests_are_the_cases_and_fail_with_a_parent_that_fails_by_itself() {
        let report = from_go(GO).unwrap();
        let rows: Vec<_> = report.ran().map(|(id, it)| (id.as_str(), it.score)).collect();
        assert_eq!(
            rows,
            [("m/a::TestA/x", Some(1.0)), ("m/a::TestA/y", Some(0.0)), ("m/a::TestB/x", Some(0.0))]
        );
        assert_eq!(report.cases["m/a::TestA/x"].seconds, Some(0.5));
        assert_eq!(CaseFinder::new(&report, true).find("TestA").unwrap().feedback, "\ny: got 1");
        assert!(CaseFinder::new(&report, false).find("TestA").is_none());
    }

    #[test]
    fn go_output_that_is_cut_anywhere_is_refused() {
        for end in 1..GO.len() {
            assert!(from_go(&GO[..end]).is_err(), "{}", &GO[..end]);
        }
        assert!(from_go("ok  \tm/a\t0.1s").unwrap_err().contains("not the output of `go test -json`"));
    }

    #[test]
    fn a_test_that_never_ends_fails_and_so_do_those_of_a_package_that_fails_by_itself() {
        let report = from_go(
            r#"{"Action":"pass","Package":"m","Test":"TestA"}
{"Action":"run","Package":"m","Test":"TestB"}
{"Action":"fail","Package":"m"}
{"Action":"pass","Package":"n","Test":"TestC"}
{"Action":"fail","Package":"n"}"#,
        )
        .unwrap();
        let scores = ["m::TestA", "m::TestB", "n::TestC"].map(|id| report.cases[id].score);
        assert_eq!((scores, report.has_broken_off), ([1.0, 0.0, 0.0].map(Some), true));
    }

    #[test]
    fn pytest_ids_have_a_form_in_junit() {
        assert_eq!(junit_id("t/test_a.py::test_b[x::y/z.py]").unwrap(), "t.test_a::test_b[x::y/z.py]");
        assert_eq!(junit_id("test_a.py::TestB::TestC::test_d").unwrap(), "test_a.TestB.TestC::test_d");
        assert_eq!(junit_id("a.B::c"), None);
    }
}
