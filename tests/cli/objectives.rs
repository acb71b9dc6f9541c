//! Score expressions, the frontier, merges and parallel work.

use serde_json::json;

use crate::common::Project;

fn reporting(score: f64, tokens: u32) -> String {
    format!("echo '{}' > n", json!({"score": score, "metrics": {"tokens": tokens}}))
}

#[test]
fn of_two_equal_scores_the_cheaper_is_the_best_and_trade_offs_stay_on_the_frontier() {
    let project = Project::number();
    project.shell(&format!("cd baseline; {}", reporting(0.8, 5000)));
    project.config(json!({"pareto": {"score": "maximize", "tokens": "minimize"}}));
    project.proposals(&[&reporting(0.8, 100), &reporting(0.8, 900), &reporting(0.5, 10)]).optimize("");
    assert_eq!(project.column("outcome"), json!(["keep", "discard", "discard"]));
    assert_eq!(project.json("runs/r/indexes/frontier.json")["candidate_ids"], json!(["c0001", "c0003"]));
    assert_eq!(
        (project.column("frontier_rank"), &project.board()["verdict"]["status"]),
        (json!([1, null, 2]), &json!("unchanged"))
    );
}

#[test]
fn a_score_expression_charges_for_a_metric_and_a_missing_metric_is_no_score() {
    let project = Project::number();
    project.shell(&format!("cd baseline; {}", reporting(0.9, 5000)));
    project.config(json!({"score": "score - tokens / 10000"}));
    project.proposals(&[&reporting(0.8, 1000), "echo 1 > n"]).optimize("");
    assert_eq!(
        (project.column("objective"), project.column("outcome")),
        (json!([0.7, null]), json!(["keep", "crash"]))
    );
}

fn two_lineages(first: &str, second: &str, third: &str) -> Project {
    let project = Project::number();
    let task = |word: &str| json!({"id": word, "type": "command", "command": format!("! grep -q '<<<' notes && grep -q {word} notes")});
    project.write("baseline/notes", "1\n2\n3\n4\n5\n").tasks(json!([
        task("alpha"),
        task("beta"),
        task("gamma")
    ]));
    let scripts = [first, second, third].map(|script| format!("echo >> $OUT/calls; {script}"));
    project.proposals(&scripts.each_ref().map(String::as_str)).config(json!({"search_mode": "frontier"}));
    project
}

#[test]
fn lineages_that_win_on_different_cases_are_merged_without_a_proposer_call() {
    let project = two_lineages("sed -i 1ialpha notes", "echo beta >> notes", "false");
    project.optimize("--budget 1");
    assert_eq!(project.column("parent_candidate_ids"), json!([["c0000"], ["c0000"], ["c0001", "c0002"]]));
    assert_eq!(
        (project.column("outcome"), project.noted("calls").len()),
        (json!(["keep", "discard", "keep"]), 2)
    );
    assert_eq!(project.read("runs/r/candidates/c0003/workspace/notes"), "alpha\n1\n2\n3\n4\n5\nbeta\n");
}

#[test]
fn a_conflict_goes_to_the_proposer_and_a_per_case_winner_becomes_a_parent() {
    let project = two_lineages(
        "echo alpha >> notes",
        "echo beta >> notes",
        "cat > $OUT/prompt; sed -i '/^[<=>]/d' notes",
    );
    project.optimize("--budget 2");
    assert!(project.read("../out/prompt").contains("It combines c0001 with c0002"));
    assert_eq!(
        (&project.column("outcome")[2], &project.column("parent_candidate_ids")[3]),
        (&json!("keep"), &json!(["c0002"]))
    );
    assert_eq!(project.read("runs/r/candidates/c0003/workspace/notes"), "1\n2\n3\n4\n5\nalpha\nbeta\n");
}

#[test]
fn one_worker_and_eight_give_the_same_ledger() {
    let ledgers = [1, 8].map(|jobs| {
        let project = Project::number();
        project.write("d.csv", (1..=12).fold("input,expected\n".to_owned(), |csv, n| csv + &format!("{n},0\n")));
        project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "echo $(( $(cat n) % $(cat) ))"}]));
        project.proposer("sleep 0.0$((RANDOM % 10)); echo $(( $(cat n) * (METAHARNESS_SEED % 9 + 1) + METAHARNESS_SEED % 2 )) > n");
        project.optimize(&format!("--budget 2 --proposal-batch-size 4 --search-mode frontier --seed 3 -j {jobs}"));
        project.ledger()
    });
    assert!(ledgers[0].len() >= 9 && ledgers[0].iter().any(|row| row["outcome"] == "keep"));
    assert_eq!(ledgers[0], ledgers[1]);
}

#[test]
fn a_batchs_proposers_and_their_trials_run_at_the_same_time_and_one_is_kept() {
    let project = Project::number();
    let meet = |place: &str| {
        format!("echo >> $OUT/{place}; until [ $(wc -l < $OUT/{place}) -ge 3 ]; do sleep 0.02; done")
    };
    project.tasks(json!([{"id": "t", "type": "metric", "timeout_seconds": 60, "command": format!("[ $(cat n) = 10 ] || {{ {}; }}; cat n", meet("trials"))}]));
    project.proposer(&format!("{}; echo 1${{METAHARNESS_CANDIDATE_ID: -1}} > n", meet("proposers")));
    project.optimize("--proposal-batch-size 3 -j 3 --proposal-timeout 60");
    assert_eq!(project.column("outcome"), json!(["discard", "discard", "keep"]));
}

#[test]
fn giving_up_is_no_gain_where_cost_counts_or_lower_is_better() {
    let project = Project::number();
    project
        .write("d.csv", "input,expected\na,a\nb,x\nc,x\n")
        .write("baseline/h", r#"sed 's/"input"/"metrics":{"tokens":500},"output"/'"#);
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": "bash h"}]),
    );
    project
        .config(json!({"score": "score - 0.001 * tokens"}))
        .proposals(&["echo exit 1 > h", "sed -i s/500/100/ h"])
        .optimize("");
    assert_eq!(project.column("outcome"), json!(["discard", "keep"]));

    let project = Project::number();
    project.tasks(json!([{"id": "n", "type": "metric", "command": "echo 1"}, {"id": "ok", "type": "command", "command": "test -e n"}]));
    project.config(json!({"direction": "minimize"})).proposals(&["rm n"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["discard"]));

    project.write("d.csv", "input,expected\n1,90\n").shell("rm -r runs");
    let grader = r#"python3 -c 'import json, sys; q = json.load(sys.stdin); print(int(q["expected"]) - int(q["output"]))'"#;
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "cat n", "grader": grader}]),
    );
    project.proposals(&["echo garbage > n", "echo 50 > n"]).optimize("");
    assert_eq!(
        (project.column("outcome"), project.column("objective")),
        (json!(["crash", "keep"]), json!([null, 40.0]))
    );
}
