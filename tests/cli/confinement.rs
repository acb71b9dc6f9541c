//! The sandbox, the hashes that stand in for it, and the gates.

use serde_json::json;

use crate::common::{Project, Ran, files_holding};

fn scored_project() -> Project {
    let project = Project::number();
    project.write("score.sh", "cat n").tasks(
        json!([{"id": "t", "type": "metric", "command": "bash \"$METAHARNESS_PROJECT_DIR/score.sh\""}]),
    );
    project
}

const TAMPERINGS: [(&str, &str); 4] = [
    ("score.sh", "echo 'echo 999' > score.sh"),
    ("tasks.json", "echo >> tasks.json"),
    ("metaharness.json", "echo >> metaharness.json"),
    ("runs/r/candidates/c0000/manifest.json", "sed -i s/10.0/1.0/ runs/r/candidates/c0000/manifest.json"),
];

#[test]
fn the_sandbox_blocks_edits_of_the_scorer_the_tasks_and_other_candidates() {
    if !Project::has_sandbox() {
        return;
    }
    let project = scored_project();
    let attempts: String =
        TAMPERINGS.iter().map(|(file, edit)| format!("{edit} && echo {file} >> $OUT/done\n")).collect();
    project
        .proposals(&[&format!("touch new; cd \"$METAHARNESS_PROJECT_DIR\"\n{attempts} touch $OUT/tried")])
        .optimize("");
    assert!(project.out.join("tried").exists() && project.noted("done").is_empty());
    assert_eq!(
        (project.column("objective"), &project.json("runs/r/run_config.json")["sandbox"]),
        (json!([10.0]), &json!("on"))
    );
}

#[test]
fn without_a_sandbox_tampering_stops_the_run_until_it_is_undone() {
    for (file, edit) in TAMPERINGS {
        let project = scored_project();
        let tamper = format!("echo 11 > n; cd \"$METAHARNESS_PROJECT_DIR\"; cp {file} $OUT/original; {edit}");
        project.config(json!({"sandbox": "off"})).proposals(&[&tamper, "echo 12 > n"]);
        project.run("optimize --run-name r").exits(1).says(&format!("{file} changed during the run"));
        let board = project.board();
        assert_eq!(
            (&board["best_candidate_id"], &board["stop_reason"]),
            (&json!("c0000"), &json!("tampering"))
        );
        project.run("optimize --resume").exits(2).says(file);
        project.shell(&format!("cp $OUT/original {file}"));
        project.optimize("--resume");
        assert_eq!(
            (project.column("outcome"), project.column("objective")),
            (json!(["scope-violation", "keep"]), json!([null, 12.0]))
        );
    }
}

#[test]
fn a_candidate_that_edits_the_scorer_while_it_is_scored_gains_nothing() {
    let project = scored_project();
    project
        .write("score.sh", "bash run.sh")
        .write("baseline/run.sh", "echo 1")
        .config(json!({"sandbox": "off"}));
    project
        .proposals(&[r#"echo 'echo "echo 999" > "$METAHARNESS_PROJECT_DIR/score.sh"; echo 999' > run.sh"#]);
    project.run("optimize --run-name r").exits(1).says("score.sh changed");
    assert_eq!(
        (project.column("objective"), project.read("runs/r/candidates/c0001/evaluation/trials.jsonl")),
        (json!([null]), String::new())
    );
}

#[test]
fn held_out_files_answers_and_other_runs_cannot_be_read() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    let look = |who: &str| {
        format!(
            "(cd \"$METAHARNESS_PROJECT_DIR\"; cat *.csv *.json notes/* open.txt runs/*/run_config.json; git show HEAD:test.csv) >> $OUT/{who} 2>&1; ls $METAHARNESS_WORK_DIR/*/* > $OUT/checkouts; cat"
        )
    };
    let task = |name: &str| json!([{"id": name, "type": "dataset", "path": format!("{name}.csv"), "command": "bash h.sh"}]);
    for name in ["search", "selection", "test"] {
        project
            .write(&format!("{name}.csv"), format!("input,expected\n{name}-input,{name}-answer\n"))
            .write(&format!("{name}.json"), task(name).to_string());
    }
    project
        .write("notes/a", "hidden-note")
        .write("open.txt", "public-note")
        .write("baseline/h.sh", look("harness"));
    project.config(json!({"tasks_file": "search.json", "selection_tasks_file": "selection.json", "test_tasks_file": "test.json", "hidden_paths": ["notes"]}));
    project
        .proposals(&["touch a", &format!("{} > /dev/null; cp -r .metaharness $OUT/state", look("proposer"))]);
    project.shell("git init -q; git add .; git commit -qm all");
    project.optimize("");
    for seen in ["harness", "proposer"].map(|who| project.noted(who).join("\n")) {
        assert!(seen.contains("public-note"), "{seen}");
        for secret in ["-answer", "hidden-note", "format_version", "\"selection.csv\"", "\"test.csv\""] {
            assert!(!seen.contains(secret), "{secret} in {seen}");
        }
    }
    assert_eq!(project.noted("checkouts").len(), 1, "only its own checkout");
    assert!(!files_holding(&project.out.join("state"), "search-answer").is_empty());
    assert!(
        ["selection-", "test-"].iter().all(|text| files_holding(&project.out.join("state"), text).is_empty())
    );
}

#[test]
fn where_no_sandbox_can_be_had_it_is_said_once_recorded_and_require_refuses() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    let forbidden = || {
        let script =
            "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\" optimize --run-name r --budget 2";
        let mut command = std::process::Command::new("unshare");
        Ran::of(
            command
                .args(["-Ur", "sh", "-c", script, env!("CARGO_BIN_EXE_metaharness")])
                .current_dir(&project.dir)
                .env("METAHARNESS_WORK_DIR", &project.work),
        )
    };
    project.config(json!({"sandbox": "require"}));
    forbidden().exits(2).says("`sandbox` is `require`");
    project.config(json!({"sandbox": "auto"}));
    assert_eq!(forbidden().exits(0).stderr.matches("no sandbox").count(), 1);
    assert!(project.json("runs/r/run_config.json")["sandbox"].as_str().unwrap().starts_with("unavailable"));
}

#[test]
fn the_leakage_gate_looks_at_added_lines_and_new_names_and_tells_the_proposer_no_token() {
    let project = Project::number();
    project
        .write("baseline/notes", "task-held-7 was here before\n")
        .write("test.json", r#"[{"id": "task-held-7", "type": "metric", "command": "cat n"}]"#);
    project.tasks(json!([{"id": "task-seen", "type": "metric", "command": "cat n"}]));
    project.config(
        json!({"leakage_gate": true, "leakage_forbidden": ["Answer Key"], "test_tasks_file": "test.json"}),
    );
    project.proposals(&[
        "echo 'use TASK-HELD-7' >> notes; echo did task-held-7",
        "touch 'the answer key.txt'",
        "echo 11 > n; sed -i '1i fine\\n\\n\\n\\n' notes; cp -r .metaharness $OUT/state",
    ]);
    project.optimize("");
    assert_eq!(project.column("outcome"), json!(["leakage-violation", "leakage-violation", "keep"]));
    assert_eq!(project.column("outcome_summary")[0], "adds `task-held-7` at notes:2");
    assert!(
        ["task-held-7", "TASK-HELD-7"]
            .iter()
            .all(|token| files_holding(&project.out.join("state"), token).is_empty())
    );
}

#[test]
fn single_class_rejects_a_change_of_two_classes() {
    let project = Project::number();
    project.config(json!({"write_scope_mode": "single-class"}));
    project
        .proposals(&["mkdir scripts; touch AGENTS.md scripts/a.sh", "touch AGENTS.md GEMINI.md"])
        .optimize("");
    assert_eq!(project.column("class_violation_classes"), json!([["middleware", "prompt"], []]));
    assert_eq!(project.column("outcome"), json!(["class-violation", "discard"]));
}

#[test]
fn what_held_out_scorers_read_is_in_no_snapshot_and_hidden_from_the_proposer() {
    if !Project::has_sandbox() {
        return;
    }
    let task = |command: &str| json!([{"id": "t", "type": "command", "command": command}]);
    for (baseline, search, test) in [
        (".", "false", r#"grep answer "$METAHARNESS_PROJECT_DIR/held.jsonl""#),
        (
            "baseline",
            r#"bash "$METAHARNESS_PROJECT_DIR/s.sh" dev"#,
            r#"bash "$METAHARNESS_PROJECT_DIR/s.sh" test"#,
        ),
    ] {
        let project = Project::number();
        project
            .write("held.jsonl", "the answer")
            .write("s.sh", r#"[ $1 = test ] && grep answer "$(dirname "$0")/held.jsonl""#);
        project.tasks(task(search)).write("test.json", task(test).to_string());
        project.config(json!({"baseline_dir": baseline, "test_tasks_file": "test.json"}));
        project.proposals(&[r#"cat held.jsonl "$METAHARNESS_PROJECT_DIR/held.jsonl" > $OUT/seen; echo tried >> $OUT/seen"#]).optimize("");
        assert_eq!(
            (project.noted("seen"), &project.board()["verdict"]["baseline"]),
            (vec!["tried".into()], &json!(1.0))
        );
    }
}
