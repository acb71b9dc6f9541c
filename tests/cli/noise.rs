//! Noise, held-out cases and the verdict, through the binary. `benches/noise.py` has the rates.

use serde_json::json;

use crate::common::{Project, files_holding};

/// Each case passes with the chance in the file `n`, by a draw that depends on the files, case and seed.
pub fn coin_project(cases: usize) -> Project {
    let project = Project::number();
    let harness = r#"awk -F'"' -v p=$(cat n) -v s=$(echo $METAHARNESS_SEED | cat - * | cksum | cut -d' ' -f1) '
        { srand((s + $4 * 7919) % 2147483647); rand(); printf "{\"id\": %d, \"output\": \"%s\"}\n", $4, rand() < p ? "heads" : "tails" }'"#;
    project.write("baseline/n", "0.5").write(
        "d.csv",
        (0..cases).fold("input,expected\n".to_owned(), |csv, n| csv + &format!("{n},heads\n")),
    );
    project.tasks(
        json!([{"id": "coin", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": harness}]),
    );
    project
}

#[test]
fn cosmetic_edits_on_coin_flips_are_not_claimed_as_an_improvement() {
    let (mut kept, mut claimed) = (0, 0);
    for seed in 0..6 {
        let project = coin_project(20);
        project
            .proposer("echo $METAHARNESS_SEED > comment")
            .optimize(&format!("--budget 5 --seed {seed} --accept greedy"));
        let summary = &project.run("summarize --json").json()[0];
        kept += usize::from(summary["best_candidate_id"] != "c0000");
        claimed += usize::from(summary["improved"] == true);
    }
    assert!(kept >= 3 && claimed <= 1, "lucky winners: {kept}, claimed: {claimed}");
}

#[test]
fn a_planted_gain_is_kept_and_claimed_and_a_clear_loser_is_dropped_early() {
    let project = coin_project(60);
    project
        .proposals(&["echo 0 > n", "echo 0.85 > n"])
        .optimize("")
        .says("The tasks are noisy")
        .says("only measures fit");
    let ledger = project.ledger();
    let verdict = &project.board()["verdict"];
    assert_eq!(
        (&ledger[1]["complete"], &ledger[2]["is_best"], &verdict["status"]),
        (&json!(false), &json!(true), &json!("improved"))
    );
    assert!(ledger[1]["outcome_summary"].as_str().unwrap().contains("paired trials"));
    let [low, high] = [0, 1].map(|end| verdict["ci95"][end].as_f64().unwrap());
    assert!(0.0 < low && low < 0.35 && 0.35 < high, "it holds the true gain: {verdict}");
    assert_eq!((&verdict["trials"], &verdict["stopped_early"]), (&json!(120), &json!(true)));
    let fresh = project.jsonl("runs/r/candidates/c0002/evaluation/verdict_trials.jsonl");
    assert!(!fresh.is_empty());
    assert!(fresh.iter().all(|trial| trial["repeat"].as_u64().unwrap() >= 1_000_000));
}

#[test]
fn a_noisy_search_that_is_stopped_and_resumed_each_round_decides_the_same() {
    let [whole, parts] = [coin_project(24), coin_project(24)];
    for project in [&whole, &parts] {
        project
            .proposer("echo 0.$((40 + METAHARNESS_SEED % 30)) > n")
            .config(json!({"proposal_batch_size": 2}));
    }
    whole.optimize("--budget 4 -j 3");
    (1..=4).for_each(|budget| drop(parts.optimize(&format!("--resume --budget {budget}"))));
    assert_eq!(parts.ledger(), whole.ledger());
}

#[test]
fn deterministic_tasks_cost_a_second_baseline_and_a_second_run_of_a_keep() {
    for (flags, trials) in [("", [2, 1, 2]), ("--accept greedy", [1, 1, 1]), ("--repeats 3", [3, 3, 3])] {
        let project = Project::number();
        project.proposals(&["echo 5 > n", "echo 11 > n"]).optimize(flags);
        assert_eq!(
            project.ledger().iter().map(|row| row["trial_count"].as_u64().unwrap()).collect::<Vec<_>>(),
            trials,
            "{flags}"
        );
    }
}

#[test]
fn the_verdict_on_a_deterministic_number_runs_each_side_once_more() {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "metric", "command": "tee -a $OUT/runs < n"}]));
    project.proposals(&["echo 11 > n"]).optimize("").says("Verdict: improved");
    assert_eq!(project.noted("runs"), ["10", "10", "11", "11", "10", "11"]);
}

#[test]
fn fixed_stages_drop_a_loser_on_the_first_screen_and_it_never_outranks_a_full_score() {
    let project = coin_project(50);
    project.write("baseline/n", "1").proposals(&["echo 0 > n"]).optimize("--stages 10,30");
    assert_eq!((project.column("trial_count"), project.column("complete")), (json!([10]), json!([false])));
    project.run("ledger").says("~0");
}

/// Answers from a table of the failed search trials, which is all that the proposer adds.
fn memorizing_project(split: serde_json::Value) -> Project {
    let project = Project::number();
    project
        .write("d.csv", (0..40).fold("input,expected\n".to_owned(), |csv, n| csv + &format!("q{n},a{n}\n")))
        .write("baseline/table", "");
    let harness = r#"awk -F'"' 'FILENAME == "table" { t[$1] = $2; next } { printf "{\"id\": %d, \"output\": \"%s\"}\n", $4, t[$8] }' table -"#;
    project
        .tasks(
            json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": harness}]),
        )
        .config(json!({"split": split}));
    project.proposer(r#"sed -E 's/.*"input":"([^"]*)","expected":"([^"]*)".*/\1"\2/' .metaharness/experience/parent/trials.jsonl > table"#);
    project
}

#[test]
fn a_lookup_table_shows_no_held_out_gain_and_each_look_is_logged() {
    let project = memorizing_project(json!({"search": 0.5, "test": 0.5}));
    project.optimize("").says("inconclusive").says("which it was fitted to: 0 → 1");
    let verdict = &project.board()["verdict"];
    assert_eq!(
        (&verdict["on"], &verdict["delta"], &verdict["cases"]),
        (&json!("test"), &json!(0.0), &json!(20))
    );
    project.optimize("--resume");
    assert_eq!(
        project.jsonl("runs/r/events.jsonl").iter().filter(|event| event["event"] == "test_look").count(),
        1
    );
}

#[test]
fn shares_that_fall_just_short_of_one_lose_no_case() {
    for split in [json!({"search": 0.99}), json!({"search": 0.66, "selection": 0.33})] {
        let project = memorizing_project(split);
        project.write("d.csv", format!("input,expected\n{}", "q,a\n".repeat(200))).optimize("--budget 0");
        let files = files_holding(&project.dir.join("runs/r/candidates"), "\"task_hash\"");
        let trials = files.iter().flat_map(|file| project.jsonl(file.to_str().unwrap()));
        let cases: std::collections::HashSet<_> = trials.map(|trial| trial["case"].to_string()).collect();
        assert_eq!(cases.len(), 200);
    }
}

#[test]
fn selection_cases_do_not_reward_a_lookup_table() {
    let project = memorizing_project(json!({"search": 0.5, "selection": 0.25, "test": 0.25}));
    project.optimize("");
    let row = &project.ledger()[1];
    assert_eq!(
        (&row["outcome"], &row["search_objective"], &row["objective"]),
        (&json!("discard"), &json!(1.0), &json!(0.0))
    );
}

#[test]
fn an_inconclusive_verdict_says_what_would_settle_it() {
    let project = Project::number();
    let task = |n: u32| json!({"id": format!("t{n}"), "type": "command", "command": format!("test $(cat n) -ge {n}")});
    project
        .write("test.json", json!((5..15).map(task).collect::<Vec<_>>()).to_string())
        .config(json!({"test_tasks_file": "test.json"}));
    project
        .proposals(&["echo 12 > n", "echo 13 > n"])
        .optimize("--budget 1")
        .says("more cases would settle it");
    project.optimize("--resume --budget 2").says("have now judged 2 winners");
}

#[test]
fn one_held_out_case_of_a_data_set_proves_nothing() {
    let project = Project::number();
    project.write("d.csv", "input,expected\na,11\n").config(json!({"test_tasks_file": "test.json"}));
    project.write("test.json", r#"[{"id": "d", "type": "dataset", "path": "d.csv", "command": "cat n"}]"#);
    project.proposals(&["echo 11 > n"]).optimize("").says("Verdict: inconclusive").says("5 more cases");
    assert_eq!(project.board()["verdict"]["delta"], 1.0);
}

#[test]
fn the_interval_stops_at_what_two_pass_rates_can_differ_by() {
    let project = Project::number();
    let rows = "input,expected\n".to_owned() + &"a,11\n".repeat(9) + "b,12\n";
    let task = json!([{"id": "t", "type": "dataset", "path": "d.csv", "command": "cat n"}]);
    project.write("d.csv", rows).write("held.json", task.to_string());
    project.config(json!({"test_tasks_file": "held.json"})).tasks(task).proposer("echo 11 > n").optimize("");
    let verdict = &project.board()["verdict"];
    assert_eq!((&verdict["delta"], &verdict["ci95"][1]), (&json!(0.9), &json!(1.0)));
    assert!(verdict["ci95"][0].as_f64().unwrap() < 0.8, "it is not wide enough to be cut: {verdict}");
}

#[test]
fn auto_split_never_parts_a_build_from_the_tasks_that_need_it() {
    for (build, cases) in [(json!(1), "cases: 13 search\""), (json!(0), "cases: 7 search, 7 test")] {
        let project = Project::number();
        let phrase = |n| json!({"id": format!("t{n}"), "type": "file_phrase", "path": "built"});
        let build = json!({"id": "build", "type": "command", "command": "touch built", "weight": build});
        project
            .config(json!({"auto_split": true}))
            .tasks([build].into_iter().chain((0..12).map(phrase)).collect());
        project.run("check --quick --json").says(cases);
    }
    let project = memorizing_project(json!(null));
    let lint = json!({"id": "lint", "type": "command", "command": "true"});
    project.config(json!({"auto_split": true})).tasks(json!([lint, project.json("tasks.json")[0]]));
    project.run("check --quick --json").says("cases: 21 search, 20 test");
}
