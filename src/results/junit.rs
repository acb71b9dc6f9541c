//! Reads JUnit XML. An id is the class, or else the suites, and the name, such as `com.example.SumTest::adds`.

use roxmltree::{Document, Node, ParsingOptions};

use super::{TestReport, TestStatus};
use crate::input::parse_number;

/// Adds the tests of one file to `report`.
pub fn read_junit(text: &str, report: &mut TestReport) -> Result<(), roxmltree::Error> {
    let document =
        Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..Default::default() })?;
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let child = |names: &[&str]| case.children().find(|child| names.contains(&child.tag_name().name()));
        let was_not_run = matches!(case.attribute("status"), Some("notrun" | "skipped" | "disabled"));
        let result = match child(&["failure", "error"]) {
            Some(failure) => {
                let words = [failure.attribute("message"), failure.text()].into_iter().flatten();
                report.add(id_of(case), TestStatus::Failed, &words.collect::<Vec<_>>().join("\n"))
            }
            None if was_not_run || child(&["skipped"]).is_some() => {
                report.add(id_of(case), TestStatus::Skipped, "")
            }
            None => report.add(id_of(case), TestStatus::Passed, ""),
        };
        result.seconds = case.attribute("time").and_then(parse_number).filter(|seconds| *seconds >= 0.0);
        result
            .output
            .extend(["system-out", "system-err"].into_iter().filter_map(|name| child(&[name])?.text()));
    }
    Ok(())
}

fn id_of(case: Node) -> String {
    let mut parts = vec![case.attribute("name").unwrap_or_default()];
    // Node's own runner calls every class `test`.
    match case.attribute("classname").filter(|class| !["", "test"].contains(class)) {
        Some(class) => parts.push(class),
        None => {
            let suites = case.ancestors().filter(|node| node.has_tag_name("testsuite"));
            parts.extend(suites.filter_map(|suite| suite.attribute("name")));
        }
    }
    parts.reverse();
    parts.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_and_skips_are_no_passes() {
        let text = "\u{feff}<?xml version='1.0'?><testsuites><testsuite name='s'>
            <testcase classname='a.B' name='ok'><system-out>failure</system-out></testcase>
            <testcase classname='a.B' name='raises'><error message='x &lt; 1'>trace</error></testcase>
            <testcase name='later'><skipped/></testcase>
            <testcase classname='test' name='off' status='notrun'/></testsuite></testsuites>";
        let mut report = TestReport::default();
        read_junit(text, &mut report).unwrap();
        assert_eq!(
            report.rows(),
            [
                ("a.B::ok", TestStatus::Passed, ""),
                ("a.B::raises", TestStatus::Failed, "x < 1\ntrace"),
                ("s::later", TestStatus::Skipped, ""),
                ("s::off", TestStatus::Skipped, ""),
            ]
        );
        assert!(read_junit("<testsuite><testcase name='cut'", &mut report).is_err());
    }
}
