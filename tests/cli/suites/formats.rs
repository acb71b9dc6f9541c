//! Result files that are damaged, or saved in unusual ways.

use serde_json::{Value, json};

use super::trials;
use crate::common::Project;

/// Results in which the case `a` passes and `b` fails with the text "too low".
fn samples() -> [(&'static str, String); 5] {
    let sample =
        |id, value| json!({"id": id, "scores": {"match": {"value": value, "explanation": "too low"}}});
    let inspect =
        json!({"status": "success", "eval": {"task": "t"}, "samples": [sample("a", "C"), sample("b", "I")]});
    let row = |id, score: u8| {
        let test = json!({"description": id, "assert": [{}]});
        json!({"testCase": test, "success": score == 1, "score": score, "gradingResult": {"reason": "too low"}})
    };
    let event =
        |action, test: Value| json!({"Action": action, "Package": "m", "Test": test, "Output": "too low"});
    let go = [
        event("pass", "a".into()),
        event("output", "b".into()),
        event("fail", "b".into()),
        event("fail", Value::Null),
    ];
    let junit = "<testsuite>\n<testcase name='a'/>\n<testcase name='b'><failure message='too low'/></testcase></testsuite>";
    [
        (
            "jsonl",
            "{\"id\": \"a\", \"score\": 1}\n{\"id\": \"b\", \"score\": 0, \"feedback\": \"too low\"}".into(),
        ),
        ("junit", junit.into()),
        ("go-test", go.map(|event| event.to_string()).join("\n")),
        ("inspect", format!("{inspect:#}")),
        ("promptfoo", format!("{:#}", json!({"results": {"results": [row("a", 1), row("b", 0)]}}))),
    ]
}

fn project_that_writes(format: &str, results: impl AsRef<[u8]>) -> Project {
    let project = Project::number();
    project.write("baseline/results", results);
    project.tasks(
        json!([{"id": "s", "type": "suite", "format": format, "command": "cp results $METAHARNESS_RESULTS"}]),
    );
    project
}

#[test]
fn each_format_gives_scores_and_failure_text_however_it_was_saved() {
    for (format, text) in samples() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), windows.into_bytes(), utf16] {
            let project = project_that_writes(format, bytes);
            project.optimize("--budget 0 --repeats 1");
            let found = trials(&project, 0);
            assert_eq!(
                json!([found[0]["score"], found[1]["score"], found[1]["feedback"]]),
                json!([1.0, 0.0, "too low"]),
                "{format}"
            );
        }
    }
}

#[test]
fn a_candidates_results_that_are_cut_off_give_no_score() {
    for (format, text) in samples() {
        let project = project_that_writes(format, text);
        project.proposals(&["truncate -s -9 results", ": > results", "echo hello > results"]).optimize("");
        assert_eq!(project.column("outcome"), json!(["crash", "crash", "crash"]), "{format}");
        for (candidate, problem) in [(1, "cut off"), (2, "wrote no results"), (3, "cannot be read as")] {
            let trial = &trials(&project, candidate)[0];
            assert!(
                trial["score"].is_null() && trial["feedback"].as_str().unwrap().contains(problem),
                "{format}: {trial}"
            );
        }
    }
}

#[test]
fn results_in_another_format_stop_the_run() {
    for (format, _) in samples() {
        for (_, text) in samples().into_iter().filter(|(other, _)| *other != format) {
            project_that_writes(format, text)
                .run("optimize")
                .exits(1)
                .says(&format!("cannot be read as `{format}`"));
        }
    }
}

#[test]
fn a_skipped_test_is_no_case_and_one_that_a_candidate_skips_fails() {
    let report =
        "<testsuite><testcase name='a'></testcase><testcase name='b'><skipped/></testcase></testsuite>";
    let project = project_that_writes("junit", report);
    project.proposals(&["sed -i 's|></testcase><testcase|><skipped/&|' results"]).optimize("--repeats 1");
    assert_eq!(trials(&project, 0).len(), 1);
    assert_eq!(project.column("objective"), json!([0.0]));
}

#[test]
fn results_behind_a_link_are_not_read() {
    let project = project_that_writes("jsonl", "{\"id\": \"a\", \"score\": 1}");
    project.tasks(
        json!([{"id": "s", "type": "suite", "command": "ln -s \"$PWD/results\" $METAHARNESS_RESULTS"}]),
    );
    project.run("optimize").exits(1).says("wrote no results");
}
