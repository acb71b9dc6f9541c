//! `--max-trials`, and a search that fits its caps.

use serde_json::json;

use crate::common::{Project, wait_until, without_time};
use crate::simulated::{data_set, project, rows, trials_run};

const PROPOSER: &str = "echo Adds 0.$((35 + METAHARNESS_SEED % 40)) > notes.md";

#[test]
fn the_cap_holds_every_trial_and_leaves_a_verdict() {
    for flags in ["", "--proposal-batch-size 3 -j 2", "--repeats 2", "--accept greedy"] {
        let project = project(30);
        project
            .proposer(PROPOSER)
            .optimize(&format!("--budget 60 --max-trials 400 {flags}"))
            .says("--max-trials N");
        let board = project.board();
        assert_eq!((&board["stop_reason"], &board["verdict"]["note"]), (&json!("max-trials"), &json!(null)));
        assert!((200..=400).contains(&trials_run(&project)), "{flags}: {}", trials_run(&project));
    }
}

#[test]
fn the_cap_counts_the_evidence_for_the_proposer_and_a_resume_takes_a_higher_one() {
    let project = project(20);
    project.write("s.csv", rows(20..50)).write("s.json", json!([data_set("s", "s.csv")]).to_string());
    project.config(json!({"selection_tasks_file": "s.json"})).proposer(PROPOSER);
    project.optimize("--budget 40 --max-trials 400");
    let candidates = project.ledger().len();
    assert!(trials_run(&project) <= 400 && candidates > 2, "{}", trials_run(&project));
    project.optimize("--resume --max-trials 700");
    assert!(trials_run(&project) <= 700 && project.ledger().len() > candidates, "{}", trials_run(&project));
}

#[test]
fn a_cap_with_no_room_for_a_candidate_says_so_and_pays_no_proposer() {
    let project = project(30);
    project.proposer("echo x >> $OUT/proposed");
    project
        .optimize("--max-trials 140")
        .says("--max-trials is too low for one candidate")
        .says("need 90 trials");
    assert_eq!((project.noted("proposed").len(), trials_run(&project)), (0, 90));
    project.run("optimize --max-trials 0").exits(2).says("must be at least 1");
}

#[test]
fn a_tight_cap_judges_more_proposals_than_the_usual_trials_would_allow() {
    for cap in ["--max-trials 900", "--max-usd 11"] {
        let project = project(50);
        project.proposer(PROPOSER).optimize(&format!("--budget 60 {cap}"));
        // Both caps leave the contests 500 trials. At the usual 117 for each, that is four proposals.
        assert!(project.ledger().len() > 10, "{cap}: {}", project.ledger().len());
    }
}

fn decisions(project: &Project) -> (serde_json::Value, serde_json::Value) {
    (project.column("outcome_summary"), without_time(&project.board()["verdict"]))
}

#[test]
fn under_both_caps_parallel_jobs_and_kills_change_no_decision() {
    let flags = "--budget 12 --max-trials 900 --max-usd 50 --proposal-batch-size 2";
    let [whole, killed] = [project(40), project(40)];
    whole.proposer(PROPOSER).optimize(&format!("{flags} -j 3"));
    killed.proposer(PROPOSER);
    for share in [0.2, 0.45, 0.7, 0.9] {
        let mut child = killed.start(&format!("{flags} --resume"));
        wait_until("enough trials", || trials_run(&killed) as f64 >= share * trials_run(&whole) as f64);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    killed.optimize("--resume");
    assert_eq!(decisions(&killed), decisions(&whole));
}

#[test]
fn a_run_that_names_no_rules_goes_on_under_the_first() {
    let project = project(60);
    project.proposer("echo Adds 0.95 > notes.md").optimize("--budget 0");
    let mut config = project.json("runs/r/run_config.json");
    assert_eq!(config.as_object_mut().unwrap().remove("rules"), Some(json!("adaptive")));
    project.write("runs/r/run_config.json", config.to_string()).optimize("--resume --budget 1");
    let verdict = &project.board()["verdict"];
    assert_eq!((&verdict["trials"], &verdict["stopped_early"]), (&json!(480), &json!(false)));
    assert_eq!(project.column("trial_count"), json!([90]));
    assert_eq!(project.json("runs/r/run_config.json")["rules"], "first");
}

#[test]
fn noise_that_shows_after_its_room_was_set_aside_does_not_lose_the_verdict() {
    let steady = project(30);
    steady.write("baseline/notes.md", "Adds 0\n").proposals(&[
        "echo a > a",
        "echo b > b",
        "echo Adds 0.6 > notes.md",
    ]);
    steady.optimize("--max-trials 260").says("Verdict: improved");
    assert!(trials_run(&steady) <= 260, "{}", trials_run(&steady));

    let goal = Project::number();
    let command =
        r#"printf '{"score": 1, "metrics": {"tokens": %s.%s}}' $(cat n) $((METAHARNESS_SEED % 10))"#;
    goal.write("baseline/n", "900").tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    goal.proposer("echo $(($(cat n) - 9)) > n")
        .optimize("--budget 99 --reduce tokens --margin 0 --max-trials 45")
        .says("Verdict: improved");
}

#[test]
fn a_concluded_verdict_stands_under_a_lower_or_a_higher_cap() {
    for (first, second) in [("", "--max-trials 300"), ("--max-trials 330", "--max-trials 5000")] {
        let project = project(40);
        project.proposer("echo Adds 0.66 > notes.md").optimize(first);
        let before = (without_time(&project.board()["verdict"]), trials_run(&project));
        assert_eq!(before.0["best_candidate_id"], "c0001");
        project.optimize(&format!("--resume {second}"));
        assert_eq!((without_time(&project.board()["verdict"]), trials_run(&project)), before, "{second}");
    }
}

#[test]
fn a_cap_with_no_room_for_a_random_training_is_refused_before_any_trial() {
    let project = project(12);
    let mut task = data_set("d", "d.csv");
    task["prepare_command"] = "echo $METAHARNESS_SEED > $METAHARNESS_STATE_DIR/model".into();
    project.tasks(json!([task])).shell("cp -r baseline old; echo Old >> old/notes.md");
    project.run("verify --against old --max-trials 60").exits(1).says("may need 72 trials");
    assert_eq!(trials_run(&project), 0);
    project.run("verify --resume --max-trials 72").exits(0);
}

#[test]
fn the_later_cells_of_an_experiment_follow_the_rules_that_it_began_under() {
    let project = Project::number();
    project.proposer("echo 11 > n").write(
        "matrix.json",
        r#"{"project_dirs": ["."], "backends": ["command"], "trial_count": 2, "results_dir": "e"}"#,
    );
    project.run("experiment --config matrix.json").exits(0);
    let runs = project.shell("ls -d runs/*/");
    let [first, second] = [0, 1].map(|at| runs.lines().nth(at).unwrap());
    project.shell(&format!("sed -i '/\"rules\"/d' {first}run_config.json; rm -r {second}"));
    project.run("experiment --config matrix.json").exits(0);
    assert_eq!(project.json(&format!("{second}run_config.json"))["rules"], "first");
}

#[test]
fn a_trial_of_the_verdict_that_gave_no_score_counts_against_the_cap() {
    let project = Project::number();
    // The search takes six trials, and the verdict the other six.
    let command = "echo x >> $OUT/ran; [ $(wc -l < $OUT/ran) -ne 8 ] && cat n";
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}])).proposer("echo 11 > n");
    project.optimize("--budget 1 --repeats 3 --max-trials 12").says("--max-trials was reached first");
    project.optimize("--resume").says("--max-trials was reached first");
    assert_eq!(project.noted("ran").len(), 12);
    project.optimize("--resume --max-trials 13").says("Verdict: improved");
}
