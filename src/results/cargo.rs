//! Reads the output of `cargo test`, with both streams in one. An id is the test binary's name and the test's path,
//! such as `api::parse::empty`.

use std::sync::LazyLock;

use regex::Regex;

use super::{TestReport, TestStatus};
use crate::input::fixed_regex;

static BINARY: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^\s+Running .*[/\\]([^/\\]+)-[0-9a-f]{16}\b"));
static TEST: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^test (.+?)(?: - should panic)? \.\.\. ?(.*)"));

/// Doc tests are left out. They lie in the source, and their names change with every line that is added above them.
pub fn read_cargo(output: &str) -> TestReport {
    let mut report = TestReport::default();
    let mut binary = None;
    // With one thread, a test's name is printed before it runs, and its own output may come before the result.
    let mut running: Option<String> = None;
    let mut explained: Option<String> = None;
    let mut is_listing_failures = false;
    for line in output.lines() {
        let mut rest = line;
        if let Some(found) = BINARY.captures(line) {
            binary = Some(found[1].to_owned());
        } else if line.trim_start().starts_with("Doc-tests ") {
            binary = None;
        }
        let Some(binary) = &binary else { continue };
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            explained = Some(format!("{binary}::{name}"));
        } else if ["failures:", "successes:"].contains(&line) || line.starts_with("test result: ") {
            explained = None;
            is_listing_failures = line == "failures:";
        } else if let Some(id) = &explained {
            if let Some(result) = report.tests.get_mut(id) {
                result.message.extend([line, "\n"]);
            }
            continue;
        } else if let Some(name) = line.strip_prefix("    ").filter(|_| is_listing_failures) {
            // This list has the last word, since a test's own output can look like its result.
            if let Some(result) = report.tests.get_mut(&format!("{binary}::{name}")) {
                result.status = TestStatus::Failed;
            }
            continue;
        } else if let Some((_, [name, after])) = TEST.captures(line).map(|found| found.extract()) {
            running = Some(format!("{binary}::{name}"));
            rest = after;
        }
        let status = match rest.split([' ', ',']).next() {
            Some("ok") => TestStatus::Passed,
            Some("FAILED") => TestStatus::Failed,
            Some("ignored") => TestStatus::Skipped,
            _ => continue,
        };
        if let Some(id) = running.take() {
            report.add(id, status, "");
        }
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_named_by_their_binary_and_doc_tests_are_left_out() {
        let output = "     Running unittests src/lib.rs (target/debug/deps/my_lib-0123456789abcdef)
test a::works ... ok
test a::panics - should panic ... ok
test a::slow ... ignored, too slow
test a::prints ... hello
FAILED

failures:

---- a::prints stdout ----
test a::forged ... ok
left: 1

failures:
    a::prints
     Running tests/api.rs (/elsewhere/debug/deps/api-0123456789abcdef)
test works ... ok
test aborts ... error: test failed
   Doc-tests my_lib
test src/lib.rs - f (line 3) ... ok";
        assert_eq!(
            read_cargo(output).rows(),
            [
                ("my_lib::a::works", TestStatus::Passed, ""),
                ("my_lib::a::panics", TestStatus::Passed, ""),
                ("my_lib::a::slow", TestStatus::Skipped, ""),
                ("my_lib::a::prints", TestStatus::Failed, "test a::forged ... ok\nleft: 1\n\n"),
                ("api::works", TestStatus::Passed, ""),
            ]
        );
    }

    #[test]
    fn a_failing_test_that_prints_ok_does_not_pass() {
        let output = "     Running tests/api.rs (target/debug/deps/api-0123456789abcdef)
test prints ... ok 3 rows
FAILED
test works ... ok

successes:
    works

failures:
    prints

test result: FAILED. 1 passed; 1 failed";
        assert_eq!(
            read_cargo(output).rows(),
            [("api::prints", TestStatus::Failed, ""), ("api::works", TestStatus::Passed, "")]
        );
    }
}
