//! Reading runs: formats, inert text, damage and secrets.

use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};

#[test]
fn hostile_text_is_one_inert_row_and_negative_numbers_stay_numbers() {
    let (project, summary) = (Project::number(), "=cmd()\t<b>\u{1b}[2J\r\"x");
    std::fs::write(project.out.join("line"), json!({"summary": summary}).to_string()).unwrap();
    let progress = project.proposals(&["echo -3 > n; touch $'@a\\nb'; cat $OUT/line"]).optimize("");
    for command in [
        "ledger",
        "inspect",
        "summarize",
        "compare r",
        "ledger --tsv",
        "inspect --tsv",
        "summarize --tsv",
        "diff c0001 --tsv",
    ] {
        let ran = project.run(command).exits(0);
        assert!(!format!("{}{}", ran.stdout, progress.stderr).contains(['\u{1b}', '\r']), "{command}");
    }
    let tsv = project.run("ledger --tsv").stdout;
    let rows: Vec<Vec<&str>> = tsv.lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.iter().map(Vec::len).collect::<Vec<_>>(), [rows[0].len(); 3]);
    let cell = |name: &str| rows[2][rows[0].iter().position(|column| *column == name).unwrap()];
    assert_eq!(
        [cell("objective"), cell("changed_files"), cell("test_objective")],
        ["-3.000000", "'@a b,n", ""]
    );
    assert!(cell("proposal_summary").starts_with("'=cmd() <b>"));
    let lines: Vec<Value> = project
        .run("ledger --jsonl")
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!((&lines[1]["proposal_summary"], &lines), (&json!(summary), &project.ledger()));
    assert_eq!(lines[0].as_object().unwrap().keys().collect::<Vec<_>>(), rows[0]);
}

#[test]
fn summarize_warns_of_a_damaged_run_and_shows_the_others() {
    let project = Project::number();
    for name in ["a", "b", "c"] {
        project.run(&format!("optimize --budget 0 --run-name {name}")).exits(0);
    }
    project
        .write("runs/b/candidates/c0000/manifest.json", "{\"candi")
        .write("runs/c/indexes/leaderboard.json", "");
    let ran = project
        .run("summarize --json")
        .exits(0)
        .says("the run b is left out")
        .says("c0000/manifest.json is damaged");
    assert_eq!(
        ran.json().as_array().unwrap().iter().map(|row| row["run_id"].clone()).collect::<Value>(),
        json!(["c", "a"])
    );
}

#[test]
fn runs_and_candidates_are_found_by_name_path_or_default() {
    let project = Project::number();
    project.proposals(&["echo 11 > n", "echo 12 > n"]).optimize("");
    project.run("run --budget 1 --run-name newer").exits(0);
    for (arguments, line) in
        [("", "-10\n+11"), ("r", "-10\n+12"), ("runs/r c0002 --against parent", "-11\n+12"), ("c0001", "+11")]
    {
        project.run(&format!("diff {arguments}")).exits(0).says(line);
    }
    assert_eq!(project.run("diff r --json").json()["changes"], json!([{"path": "n", "kind": "modified"}]));
    assert_eq!(project.run("compare r newer --json").json()[1]["best_objective"], 11.0);
    project.run("ledger newre").exits(2).says("did you mean `newer`?");
    project.run("diff r c0009").exits(2).says("c0000 to c0002");
    project.run("ledger --json --tsv").exits(2);
}

#[test]
fn a_key_in_the_environment_is_in_no_stored_file() {
    let (project, key) = (Project::number(), "sk-test-0123456789abcdef");
    project.write("baseline/.env", key).config(json!({"validate_command": "env"}));
    project.tasks(json!([{"id": "t", "type": "metric", "command": "env; env >&2; cat n"}]));
    let leak = r#"env | tee dump >&2; echo 11 > n; echo "{\"hypothesis\": \"$MY_API_KEY\"}" > .metaharness/change_manifest.json; echo $MY_API_KEY"#;
    project.proposals(&[leak, "echo $MY_API_KEY >&2; exit 1"]);
    let ran = Ran::of(project.command("optimize --run-name r").env("MY_API_KEY", key))
        .exits(0)
        .says("removed from dump");
    assert!(!ran.stderr.contains(key) && files_holding(&project.dir.join("runs"), key).is_empty());
    let objects = project.shell("git --git-dir runs/r/store.git cat-file --batch-all-objects --batch");
    assert!(!objects.contains(key) && objects.contains("MY_API_KEY=[redacted:MY_API_KEY]"));
}
