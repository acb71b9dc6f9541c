//! `--max-usd`, `--max-time`, `--target` and `--patience`.

use serde_json::{Value, json};

use crate::common::{Project, wait_until};

const RAISE: &str = "echo >> $OUT/started; echo $(( $(cat n) + 1 )) > n";

#[test]
fn five_dollars_buy_five_steps_with_four_workers_failures_and_a_kill() {
    let project = Project::number();
    let hang = "[ $METAHARNESS_CANDIDATE_ID != c0003 ] || mkdir $OUT/hung 2>/dev/null && [ $METAHARNESS_CANDIDATE_ID = c0003 ] && sleep 600";
    let pay = "echo '{\"cost_usd\": 1}'; [ $METAHARNESS_CANDIDATE_ID != c0002 ]";
    project
        .proposer(&format!("{RAISE}; {hang}; {pay}"))
        .config(json!({"proposal_batch_size": 4, "default_budget": 9}));
    let mut child = project.start("--max-usd 5 -j 4");
    let stored = |id: &str| project.dir.join(format!("runs/r/candidates/{id}/proposal/result.json")).exists();
    wait_until("three are done and one hangs", || {
        ["c0001", "c0002", "c0004"].into_iter().all(stored) && project.out.join("hung").exists()
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    project.optimize("--resume").says("$4.00 plus 1 step of unknown cost");
    assert_eq!((project.noted("started").len(), &project.board()["stop_reason"]), (5, &json!("max-usd")));
    assert_eq!(project.board()["verdict"]["status"], "improved", "free trials need no money");
    project.optimize("--resume --max-usd 7");
    assert_eq!(project.noted("started").len(), 7);
}

#[test]
fn trials_count_against_the_cap_and_the_verdict_is_kept_affordable() {
    let project = Project::number();
    let task = r#"echo >> $OUT/trials; echo "{\"score\": $(cat n), \"metrics\": {\"cost_usd\": 0.25}}""#;
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": task}]))
        .proposer(&format!("{RAISE}; echo '{{\"cost_usd\": 1}}'"));
    project.optimize("--budget 50 --max-usd 10 -j 4");
    let (board, spent) = (
        project.board(),
        project.noted("started").len() as f64 + project.noted("trials").len() as f64 * 0.25,
    );
    assert!(board["spent_usd"] == spent && (5.0..=10.0).contains(&spent), "{board}");
    assert_eq!(board["verdict"]["status"], "improved");
}

#[test]
fn an_unknown_cost_is_shown_as_unknown_and_cannot_be_capped() {
    let project = Project::number();
    project.proposer(RAISE).optimize("").says("Spent: unknown");
    assert_eq!((&project.board()["spent_usd"], project.column("cost_usd")), (&Value::Null, json!([null])));
    project.run("optimize --budget 3 --max-usd 5").exits(0).says("--max-usd cannot count");
}

#[test]
fn target_patience_and_time_each_stop_the_search_and_leave_a_verdict() {
    for (proposer, flags, reason, candidates) in [
        (RAISE, "--target 12", "target", 3),
        ("echo $METAHARNESS_SEED > other", "--patience 3", "patience", 4),
        (RAISE, "--max-time 0.000001", "max-time", 1),
    ] {
        let project = Project::number();
        project.proposer(proposer).optimize(&format!("--budget 9 {flags}"));
        let board = project.board();
        assert_eq!(
            (&board["stop_reason"], project.ledger().len(), board["verdict"].is_object()),
            (&json!(reason), candidates, true)
        );
    }
}

#[test]
fn a_candidate_that_turns_dear_is_stopped_within_its_batch() {
    let project = Project::number();
    let harness = r#"while read -r l; do echo >> $OUT/at-$(cat n); echo "${l/\"input\"/\"metrics\":{\"cost_usd\":$(cat n)\},\"output\"}"; [ $(cat n) != 0.5 ] || sleep 0.5; done"#;
    project.write("baseline/n", "0.001").write("d.csv", format!("input,expected\n{}", "a,b\n".repeat(100)));
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": harness}]),
    );
    project.proposer("echo 0.5 > n; echo '{\"cost_usd\": 0}'").optimize("--max-usd 2");
    assert!(
        project.noted("at-0.5").len() < 20 && project.board()["stop_reason"] == "max-usd",
        "{}",
        project.board()
    );
}

#[test]
fn a_try_that_is_repeated_still_counts_and_a_cap_that_suffices_is_enough() {
    let project = Project::number();
    project.config(json!({"retry": {"initial_seconds": 0.01}}));
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": "echo '{\"cost_usd\": 1}'; exit 75"}]))
        .optimize("--max-usd 2")
        .says("too low");
    assert_eq!(project.board()["spent_usd"], 2.0);

    let project = Project::number();
    project.tasks(
        json!([{"id": "t", "type": "metric", "command": r#"echo "{\"score\": $(cat n), \"cost_usd\": 1}""#}]),
    );
    project
        .proposer(&format!("{RAISE}; echo '{{\"cost_usd\": 1}}'"))
        .optimize("--max-usd 7")
        .says("Verdict: improved");
    assert_eq!(project.board()["spent_usd"], 7.0);
}

#[test]
fn a_live_or_killed_run_reports_what_its_unfinished_round_has_cost() {
    let project = Project::number();
    let command = r#"grep -q 11 n && echo >> "$OUT/scoring" && sleep 600; cat n"#;
    project.tasks(json!([{"id": "n", "type": "metric", "command": command}]));
    let mut run = project.proposals(&[r#"echo 11 > n; echo '{"summary": "x", "cost_usd": 7}'"#]).start("");
    crate::common::wait_until("the candidate is scored", || !project.noted("scoring").is_empty());
    let live = project.run("inspect r");
    run.kill().and_then(|()| run.wait()).unwrap();
    live.says("Still running").says("Spent: $7.00.");
    project.run("inspect r").exits(0).says("Interrupted").says("Spent: $7.00.");
}
