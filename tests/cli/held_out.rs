//! Held-out answers and scorers are safe, and what is scored is the candidate.

mod copies;
mod folders;
mod imports;
mod mentions;
mod scorers;
mod settings;
mod sound;

use serde_json::{Value, json};

use crate::common::Project;

/// The row of `check --quick` with this name.
#[track_caller]
fn check_row(project: &Project, name: &str) -> Value {
    let rows = project.run("check --quick --json").json();
    rows.as_array().unwrap().iter().find(|row| row["check"] == name).cloned().unwrap_or(Value::Null)
}

/// A project whose own folder is the baseline, and in which only `n` may change.
fn in_place() -> Project {
    let project = Project::number();
    project.shell("mv baseline/n n; rmdir baseline");
    project
        .config(json!({"baseline_dir": ".", "allowed_write_paths": ["n"], "test_tasks_file": "test.json"}));
    project
}

#[test]
fn a_case_s_id_with_its_answer_is_a_leak_and_an_ordinary_number_is_not() {
    let project = Project::number();
    project.write("rows.csv", "id,input,expected\nriddle-7301,a,otter\nq7,b,Paris\n100,c,yes\n");
    project.tasks(
        json!([{"id": "riddles", "type": "dataset", "path": "rows.csv", "case_id": "id", "command": "cat"}]),
    );
    project.config(json!({"leakage_gate": true})).proposals(&[
        "echo 'To RIDDLE-7301, say otter.' > notes",
        "echo 'q7 -> paris' > notes",
        "echo 'In 100 words, say yes or no. Paris is in France.' > notes",
    ]);
    project.optimize("");
    assert_eq!(project.column("outcome"), json!(["leakage-violation", "leakage-violation", "discard"]));
    assert_eq!(project.column("leakage_violation_tokens"), json!([["riddle-7301"], ["q7"], []]));
}
