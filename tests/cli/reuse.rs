//! `optimize` does not pay again for the baseline's trials of `check` and `ablate`.

use serde_json::json;

use crate::common::{Project, files_holding};
use crate::simulated::{project, trials_run};

const SEARCH: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

fn reused(project: &Project) -> usize {
    project.jsonl(SEARCH).iter().filter(|trial| trial["reading"]["is_reused"] == true).count()
}

#[test]
fn the_trials_of_a_check_are_not_run_or_booked_again_and_change_no_decision() {
    let [checked, plain] = [project(20), project(20)];
    for project in [&checked, &plain] {
        project.proposer("echo Adds 0.$((35 + METAHARNESS_SEED % 40)) > notes.md");
    }
    checked.run("check").exits(0);
    assert!(trials_run(&checked) == 40 && !checked.dir.join("runs").exists());
    checked.optimize("--budget 3").says("Reusing 40 trials of the baseline from `check`");
    plain.optimize("--budget 3");
    assert_eq!((trials_run(&checked), reused(&checked)), (trials_run(&plain), 40));
    assert_eq!(checked.column("outcome_summary"), plain.column("outcome_summary"));
    let [less, all] = [&checked, &plain].map(|project| project.board()["spent_usd"].as_f64().unwrap());
    assert!((all - less - 0.4).abs() < 0.02, "{less} and {all}");
}

#[test]
fn the_price_of_reused_trials_still_keeps_room_for_the_verdict() {
    let project = project(20);
    project.proposer("echo x >> $OUT/proposed").run("check").exits(0);
    project.optimize("--max-usd 1").says("--max-usd is too low for one candidate");
    assert_eq!((reused(&project), project.noted("proposed").len()), (40, 0));
}

#[test]
fn nothing_is_reused_once_anything_that_trials_depend_on_has_changed() {
    for (change, flags, variable) in [
        ("echo more >> baseline/notes.md", "", ""),
        ("sed -i 's/^3,1/3,0/' d.csv", "", ""),
        ("sed -i 's/jsonl\"/jsonl\", \"timeout_seconds\": 99/' tasks.json", "", ""),
        ("sed -i 's/{/{\"setup_command\": \"true\", /' metaharness.json", "", ""),
        ("true", "--seed 1", ""),
        ("true", "--fresh-baseline", ""),
        ("true", "", "another"),
    ] {
        let project = project(12);
        crate::common::Ran::of(project.command("check").env("TERMINUS_MODEL", "")).exits(0);
        project.shell(change);
        let mut optimize = project.command(&format!("optimize --run-name r --budget 0 {flags}"));
        crate::common::Ran::of(optimize.env("TERMINUS_MODEL", variable)).exits(0);
        assert_eq!(reused(&project), 0, "{change} {flags} {variable}");
    }
}

#[test]
fn a_trial_that_crashed_in_the_check_runs_again() {
    let project = Project::number();
    let task = json!({"id": "d", "type": "dataset", "path": "d.csv", "command": "read x; [ $x = a ] || ls $OUT/mended >&2 && echo 1"});
    project.write("d.csv", "input,expected\na,1\nb,1\n").tasks(json!([task])).run("check").exits(0);
    project.shell("touch $OUT/mended");
    project.optimize("--budget 0").says("Reusing 2 trials");
    assert_eq!(project.ledger()[0]["objective"], 1.0);
}

#[test]
fn an_ablation_gives_its_search_cases_with_their_logs_and_nothing_held_out() {
    let project = Project::number();
    let command =
        "read x; echo $x >> $OUT/trials; echo log of $x >&2; echo $x > $METAHARNESS_ARTIFACTS/f; cat n";
    for (file, inputs) in [("tasks", "open"), ("test", "hidden")] {
        let rows: String = (0..6).map(|n| format!("{inputs}{n},11\n")).collect();
        let task =
            json!([{"id": file, "type": "dataset", "path": format!("{file}.csv"), "command": command}]);
        project
            .write(&format!("{file}.csv"), format!("input,expected\n{rows}"))
            .write(&format!("{file}.json"), task.to_string());
    }
    project.write("baseline/AGENTS.md", "Be brief.\n").config(json!({"test_tasks_file": "test.json"}));
    project.run("ablate --repeats 2 --run-name a").exits(0);
    project
        .proposer("cp -rL .metaharness $OUT/seen; echo 11 > n")
        .optimize("")
        .says("Reusing 12 trials of the baseline from a");
    // The ablation ran 48, the winner 12 in the search, and the verdict 12.
    assert_eq!(trials_run(&project), 72);
    let seen = project.out.join("seen");
    assert!(!files_holding(&seen, "log of open3").is_empty() && files_holding(&seen, "hidden").is_empty());
    let trial = &project.jsonl(SEARCH)[0];
    let artifact = format!("runs/r/candidates/c0000/evaluation/{}", trial["artifacts"][0].as_str().unwrap());
    assert_eq!(project.read(artifact).trim(), trial["input"]);
}

#[test]
fn a_suite_is_not_run_again_to_list_its_cases() {
    let project = Project::number();
    let command = r#"echo run >> $OUT/runs; printf '{"id": "a", "passed": true}\n{"id": "b", "passed": false}\n' > $METAHARNESS_RESULTS"#;
    project.tasks(json!([{"id": "s", "type": "suite", "command": command}])).run("check").exits(0);
    let checked = project.noted("runs").len();
    project.optimize("--budget 0").says("Reusing 4 trials");
    // It runs only to time its start, which `check` does not do, and for the verdict.
    assert_eq!(project.noted("runs").len(), checked + 2);
    let probes = project.jsonl("runs/r/candidates/c0000/evaluation/probe_trials.jsonl");
    assert_eq!((&probes[0]["case"], &probes[0]["reading"]["is_reused"]), (&json!(null), &json!(true)));
}

#[test]
fn cases_that_are_held_out_after_the_check_leave_no_log_for_the_proposer() {
    let project = Project::number();
    let rows: String = (10..30).map(|n| format!("input{n},11\n")).collect();
    let task = json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "cat >&2; cat n"}]);
    project.write("d.csv", format!("input,expected\n{rows}")).tasks(task).run("check").exits(0);
    project
        .config(json!({"auto_split": true}))
        .proposer("grep -Rho 'input[0-9][0-9]' .metaharness | sort -u > $OUT/seen");
    project.optimize("").says("Reusing 20 trials");
    assert_eq!(project.noted("seen").len(), 10);
}
