//! Reads the output of `go test -json`. An id is the package and the test, such as `example.com/m::TestA/empty`.

use std::collections::HashMap;

use serde::Deserialize;

use super::{TestReport, TestStatus};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
    elapsed: Option<f64>,
}

pub fn read_go(output: &str) -> TestReport {
    let mut report = TestReport::default();
    let mut printed: HashMap<String, String> = HashMap::new();
    for line in output.lines() {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            report.log.extend([line, "\n"]);
            continue;
        };
        let Some(test) = event.test else {
            report.log += &event.output;
            continue;
        };
        let id = format!("{}::{test}", event.package);
        let status = match event.action.as_str() {
            "pass" => TestStatus::Passed,
            "skip" => TestStatus::Skipped,
            "fail" => TestStatus::Failed,
            _ => {
                let is_marker =
                    ["=== ", "--- "].iter().any(|mark| event.output.trim_start().starts_with(mark));
                if !is_marker {
                    *printed.entry(id).or_default() += &event.output;
                }
                continue;
            }
        };
        let message = printed.remove(&id).unwrap_or_default();
        report.add(id, status, &message).seconds = event.elapsed;
    }
    // A test that was cut short has no result, and its output says why.
    report.log.extend(printed.into_values());
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_with_no_result_is_missing_and_a_build_error_is_in_the_log() {
        let report = read_go(
            r#"{"Action":"pass","Package":"m","Test":"TestA/x"}
{"Action":"output","Package":"m","Test":"TestB","Output":"=== RUN   TestB\n"}
{"Action":"output","Package":"m","Test":"TestB","Output":"    b_test.go:4: got 1\n"}
{"Action":"fail","Package":"m","Test":"TestB"}
{"Action":"skip","Package":"m","Test":"TestC"}
{"Action":"run","Package":"m","Test":"TestD"}
{"ImportPath":"m/n","Action":"build-output","Output":"undefined: f\n"}
{"Action":"pass","Package":"m"}"#,
        );
        assert_eq!(
            report.rows(),
            [
                ("m::TestA/x", TestStatus::Passed, ""),
                ("m::TestB", TestStatus::Failed, "b_test.go:4: got 1"),
                ("m::TestC", TestStatus::Skipped, ""),
            ]
        );
        assert_eq!(report.log, "undefined: f\n");
    }
}
