//! Files beyond the limits are refused with a short message, and without a crash under a memory cap.

use serde_json::json;

use crate::common::{Project, skipped};
use crate::untidy::{echoing, gzip};

const MIB: usize = 1 << 20;

/// Only Linux enforces the cap, which is 128 MiB.
#[track_caller]
fn assert_refused(project: &Project, cause: &str) {
    let binary = shlex::try_quote(env!("CARGO_BIN_EXE_metaharness")).unwrap();
    let said = project.shell(&format!("ulimit -d 131072; {binary} optimize 2>&1 || echo status $?"));
    assert!(said.len() < 2000, "a message of {} bytes", said.len());
    assert!(said.contains(cause) && said.ends_with("status 2\n"), "no {cause:?} in {said}");
    assert!(!project.dir.join("runs").exists());
}

#[test]
fn a_large_file_is_refused_unread() {
    for (name, mib, limit) in [("metaharness.json", 65, 64), ("tasks.json", 65, 64), ("d.csv", 513, 512)] {
        let project = echoing("d.csv", "", "exact");
        std::fs::File::create(project.dir.join(name)).unwrap().set_len((mib * MIB) as u64).unwrap();
        assert_refused(&project, &format!("{name}: larger than the limit of {limit} MiB"));
    }
}

#[test]
fn a_gzip_bomb_is_refused() {
    let bomb = |mib: usize| gzip(&vec![b'a'; MIB]).repeat(mib);
    assert_refused(Project::number().write("tasks.json", bomb(10_000)), "larger than the limit of 64 MiB");
    assert_refused(&echoing("d.csv.gz", bomb(10_000), "exact"), "larger than the limit of 512 MiB");
    if cfg!(target_os = "linux") {
        assert_refused(&echoing("d.csv.gz", bomb(130), "exact"), "needs 130 MiB of memory");
    } else {
        skipped("only Linux enforces the cap on memory");
    }
}

#[test]
fn one_enormous_line_is_refused() {
    for (name, start, filler, end, cause) in [
        ("d.csv", "", "a", "", "line 1: a row is longer than the limit of 16 MiB"),
        ("d.csv", "input,expected\na,", "é", "", "line 2: a row is longer than the limit of 16 MiB"),
        ("d.csv", "input,expected\na", ",", "", "line 2: more than the limit of 100000 columns"),
        (
            "d.csv",
            "input,expected\n\"",
            "a\n",
            "",
            "line 2: a row is longer than the limit of 16 MiB; shorten it, or close its quote",
        ),
        (
            "d.jsonl",
            "\n{\"input\": \"",
            "a",
            "\"}",
            "d.jsonl:2:41943053: a record is longer than the limit of 16 MiB",
        ),
        ("d.jsonl", "\n{\"input\": \"", "a", "", "d.jsonl:2:41943051 at `input`: EOF while parsing a string"),
        ("d.json", "[{\"input\": [", "0,", "", "a record holds more than the limit of 1000000 values"),
        ("tasks.json", "", "1", "", "number out of range"),
        ("metaharness.json", "{}", "/* ", "", "EOF while parsing a block comment"),
    ] {
        let text = start.to_owned() + &filler.repeat(40 * MIB / filler.len()) + end;
        assert_refused(&echoing(name, text, "exact"), cause);
    }
}

#[test]
fn a_message_quotes_only_the_start_of_a_long_text() {
    let long = "x".repeat(MIB);
    assert_refused(Project::number().config(json!({&long: 1})), "unknown key");
    assert_refused(Project::number().config(json!({"jobs": long})), "expected a whole number");
    assert_refused(&echoing("d.csv", format!("input,{long}\na,b"), "exact"), "no column `expected`");
    assert_refused(&echoing("d.csv", format!("input,expected\na,{long}"), "numeric"), "not a plain number");
}

#[test]
fn deep_nesting_is_refused_in_every_json_file() {
    for name in ["metaharness.json", "tasks.json", "d.json", "d.jsonl"] {
        for level in ["[", "{\"tags\": /**/"] {
            assert_refused(
                &echoing(name, level.repeat(MIB), "exact"),
                "nests deeper than the limit of 64 levels",
            );
        }
    }
}

#[test]
fn the_deepest_input_and_any_output_leave_a_run_that_resumes() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let project = echoing("d.jsonl", format!(r#"{{"input": {}, "expected": "a"}}"#, nested(63)), "exact");
    let tasks = [126, 127, 100_000].map(|depth| {
        project.write(
            &format!("baseline/{depth}"),
            format!("{{\"id\": \"1\", \"output\": {}}}\n", nested(depth)),
        );
        let command = format!("read -r line; cat {depth}");
        json!({"id": command, "type": "dataset", "path": "d.jsonl", "protocol": "jsonl", "command": command})
    });
    project.tasks(json!(tasks)).optimize("--budget 0");
    project.optimize("--budget 1 --resume").says("best_objective=0.000");
}

#[test]
fn millions_of_tiny_rows_are_refused_before_they_are_held() {
    let rows = "input,expected\n".to_owned() + &"a,b\n".repeat(5_000_000);
    assert_refused(&echoing("d.csv", rows, "exact"), "line 2000002: more than the limit of 2000000 rows");
    let records = "{}\n".repeat(5_000_000);
    assert_refused(
        &echoing("d.jsonl", &records, "exact"),
        "d.jsonl:2000001: more than the limit of 2000000 records",
    );
    assert_refused(Project::number().write("tasks.json", records), "more than the limit of 100000 records");
}
