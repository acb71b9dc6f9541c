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

#[test]
fn an_outage_is_reported_after_three_tries_and_is_not_blamed_on_the_baseline() {
    let project = Project::number();
    project.config(json!({"retry": {"attempts": 12, "initial_seconds": 0.01}}));
    project.tasks(json!([{"id": "t", "type": "metric", "command": "echo >> $OUT/tries; exit 75"}]));
    assert_eq!(row(&project, "", 1, "baseline")["fix"], "mend that, and check again");
    assert_eq!(project.noted("tries").len(), 3);
}

#[test]
fn paid_agent_trials_are_announced_and_a_cap_that_stops_them_is_named() {
    let project = Project::with_features(3);
    project.for_agents(crate::history::SOLVER, "true");
    project.run("check").exits(0).says("runs the agent on 3 tasks");
    assert!(row(&project, "--max-usd 1", 1, "baseline")["fix"].as_str().unwrap().contains("raise --max-usd"));
}

#[test]
fn a_perfect_baseline_passes_if_the_goal_is_a_saving() {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "command", "command": "true"}]));
    project.config(json!({"reduce": "seconds", "margin": 0.05}));
    assert_eq!(row(&project, "", 0, "baseline")["value"], 1.0);
    assert_eq!(row(&project, "", 0, "detectable gain")["status"], "ok");
}

#[test]
fn a_cap_that_stops_the_listing_of_cases_is_not_blamed_on_the_command() {
    let project = Project::number();
    let command = r#"echo '{"id": "a", "score": 0}' > $METAHARNESS_RESULTS"#;
    let suite = |id: &str| json!({"id": id, "type": "suite", "command": command});
    project.tasks(Value::Array(vec![suite("s"), suite("t")]));
    assert!(row(&project, "--max-trials 1", 1, "baseline")["fix"].as_str().unwrap().contains("--max-trials"));
}
