//! `report`: its files, and runs that are odd or damaged. `scripts/test-report.sh` opens pages in a browser.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Project, Ran};

fn finished() -> Project {
    let project = Project::number();
    project.proposals(&["echo 12 > n", "echo 11 > n"]).optimize("").says("metaharness report runs/r");
    project
}

#[test]
fn a_run_gives_one_page_that_starts_with_its_verdict_and_charts_on_request() {
    let project = finished();
    let files = project.run("report --svg charts --json --watch").exits(0).json();
    assert_eq!((&files["report"], &files["charts"][0]), (&json!("report.html"), &json!("charts/scores.svg")));
    let page = project.read("report.html");
    assert!(page.find("c0001 is better than the baseline").unwrap() < page.find("<svg").unwrap());
    assert!(page.contains("\"+12\"") && !page.contains("id=\"live\""));
    project.run("report r --out main.svg").exits(0);
    assert_eq!(project.read("main.svg"), project.read("charts/scores.svg"));
    assert!(project.read("main.svg").contains("c0002: discard, 11"));
}

#[test]
fn a_diff_comes_in_pieces_that_survive_the_cut_of_a_long_line_and_hold_no_secret() {
    let project = Project::number();
    let notes = |word: &str| {
        format!(
            "The key is abcd-{word}-wxyz for now.\n\nA {word} start {} middle-{word} {} and a {word} end.\n",
            "é ".repeat(900),
            "é ".repeat(900)
        )
    };
    project.write("baseline/notes", notes("old")).write("new-notes", notes("new"));
    project.proposals(&["cp \"$METAHARNESS_PROJECT_DIR/new-notes\" notes"]).optimize("");
    Ran::of(project.command("report").env("SOME_API_KEY", "abcd-new-wxyz")).exits(0);

    let page = project.read("report.html");
    let record = page.split_once("id=\"record-c0001\">").unwrap().1.split_once("</script>").unwrap().0;
    let record: Value = serde_json::from_str(record).unwrap();
    let lines = record["diff"]["items"].as_array().unwrap();
    assert!(lines.contains(&json!(["+The key is ", "[redacted:SOME_API_KEY]", " for now."])), "{lines:?}");
    let pieces: Vec<String> = serde_json::from_value(lines.last().unwrap().clone()).unwrap();
    assert_eq!([&pieces[0], &pieces[1], &pieces[3], &pieces[4]], ["+A ", "new", "new", " end."]);
    assert!(pieces[2].contains("bytes cut") && !pieces[2].contains("middle"));
}

#[test]
fn only_a_page_is_replaced() {
    let project = Project::empty();
    let table = "config,task,passed\na,1,true\n";
    project.write("t.csv", table).run("report t.csv --out t.csv").exits(2).says("is not a page");
    assert_eq!(project.read("t.csv"), table);
    project.run("report t.csv --out .").exits(2);
    project.run("report t.csv --svg t.csv").exits(2).says("give --svg a folder");
    for _ in 0..2 {
        project.run("report t.csv --out new/page").exits(0);
    }
    assert!(project.read("new/page").contains("a is the only configuration."));
}

#[test]
fn held_out_cases_stay_out_of_the_page() {
    let project = Project::number();
    project
        .write("test.json", json!([{"id": "unseen-task", "type": "metric", "command": "cat n"}]).to_string());
    project.config(json!({"test_tasks_file": "test.json"})).proposals(&["echo 12 > n"]).optimize("");
    project.run("report").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("held-out test tasks") && !page.contains("unseen-task"));
}

#[test]
fn the_page_of_verify_names_no_held_out_case_that_failed() {
    let project = Project::number();
    let unseen = json!([{"id": "unseen-task", "type": "command", "command": "grep -x 10 n"}]);
    project.write("test.json", unseen.to_string()).config(json!({"test_tasks_file": "test.json"}));
    project.write("old/n", "9\n").run("verify --against old --run-name r").exits(0);
    project.run("report r").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("held-out test tasks") && !page.contains("unseen-task"));
}

#[test]
fn the_page_of_verify_counts_a_small_change_only_in_a_measurement() {
    let project = Project::number();
    let graded = r#"echo "{\"id\": \"a\", \"passed\": true, \"score\": $(cat n)}" > $METAHARNESS_RESULTS"#;
    project.tasks(json!([
        {"id": "graded", "type": "suite", "command": graded},
        {"id": "measured", "type": "metric", "command": "cat n"},
    ]));
    project.write("baseline/n", "0.8\n").write("old/n", "0.9\n");
    project.run("verify --against old --run-name r").exits(0);
    project.run("report r").exits(0);
    assert!(project.read("report.html").contains(r#""fixed":0,"broken":1"#));
}

#[test]
fn a_run_without_snapshots_trials_or_a_verdict_claims_nothing() {
    let project = finished();
    for id in ["c0000", "c0001", "c0002"] {
        let folder = format!("runs/r/candidates/{id}");
        let old = project.json(&format!("{folder}/manifest.json"));
        let keys = ["candidate_id", "parent_candidate_ids", "objective", "outcome", "valid"];
        let bare: serde_json::Map<_, _> =
            keys.into_iter().map(|key| (key.into(), old[key].clone())).collect();
        fs::remove_dir_all(project.dir.join(&folder)).unwrap();
        project.write(&format!("{folder}/manifest.json"), json!(bare).to_string());
    }
    project.write("runs/r/indexes/leaderboard.json", r#"{"status": "finished"}"#).run("report").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("stored without a verdict") && page.contains("c0001 leads with 12"));
    assert!(!page.contains("id=\"cases\"") && !page.contains("Dropped early</text>"));
}

#[test]
fn damaged_trials_and_a_broken_baseline_are_shown() {
    let project = finished();
    project.write("runs/r/candidates/c0002/evaluation/trials.jsonl", "{\n");
    project.run("report").exits(0).says("trials.jsonl:1 is damaged");
    assert!(project.read("report.html").contains("trials.jsonl:1 is damaged"));

    project.write("baseline/n", "none\n").run("optimize --run-name broken").exits(1);
    project.run("report broken").exits(0);
    assert!(project.read("report.html").contains("The run failed before its verdict."));
}

#[test]
fn an_experiment_whose_cells_all_failed_still_shows_them() {
    let project = Project::empty();
    let cells = json!({"cells": [{"config": "a", "status": "failed", "error": "the key <K> is unset"}]});
    project.write("e/experiment.json", cells.to_string()).write("e/results.csv", "config,task,passed\n");
    project.run("report e").exits(0).says("1 of 1 cells failed");
    assert!(project.read("report.html").contains("the key &lt;K&gt; is unset"));
}
