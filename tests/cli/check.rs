//! `metaharness check`.

use serde_json::{Value, json};

use crate::common::Project;

/// The row about `topic`. Also checks that each row that is not `ok` has a fix, and that nothing was left.
fn row(project: &Project, flags: &str, code: i32, topic: &str) -> Value {
    let rows = project.run(&format!("check --json {flags}")).exits(code).json();
    assert!(
        rows.as_array().unwrap().iter().all(|row| (row["status"] == "ok") == row["fix"].is_null()),
        "{rows}"
    );
    assert!(!project.dir.join("runs").exists() && project.noted("proposed").is_empty());
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["check"] == topic)
        .unwrap_or_else(|| panic!("no {topic} in {rows}"))
        .clone()
}

#[test]
fn a_sound_project_gets_its_score_and_an_estimate_without_a_proposal() {
    let project = Project::number();
    project.proposer("echo >> $OUT/proposed");
    assert_eq!(row(&project, "", 0, "baseline")["value"], 10.0);
    assert!(row(&project, "--budget 7", 0, "estimate")["detail"].as_str().unwrap().contains("7 proposals"));
}

#[test]
fn each_problem_has_its_row() {
    let project = Project::number();
    project
        .write("baseline/test.sh", "true")
        .tasks(json!([{"id": "t", "type": "command", "command": "bash test.sh"}]));
    project.config(json!({"allowed_write_paths": ["test.sh", "gone"], "backends": {"pi": {"pi_binary": "no-such-program"}}}));
    for (flags, code, topic, words) in [
        ("", 1, "baseline", "already perfect"),
        ("--quick", 0, "scorer", "test.sh"),
        ("--quick", 0, "allowlist", "`gone`"),
        ("--quick --backend pi", 1, "backend", "not found"),
    ] {
        assert!(row(&project, flags, code, topic)["detail"].as_str().unwrap().contains(words), "{topic}");
    }
    project.tasks(json!([{"id": "t", "type": "metric", "command": "echo broken >&2; false"}]));
    assert!(row(&project, "", 1, "baseline")["detail"].as_str().unwrap().contains("broken"));
}

#[test]
fn the_noise_and_the_detectable_gain_of_coin_flips_are_reported() {
    let project = crate::noise::coin_project(30);
    let (noise, gain) = (
        row(&project, "", 0, "noise")["value"].as_f64().unwrap(),
        row(&project, "", 0, "detectable gain")["value"].as_f64().unwrap(),
    );
    assert!((0.06..0.12).contains(&noise) && (0.08..0.25).contains(&gain), "{noise} {gain}");
}
