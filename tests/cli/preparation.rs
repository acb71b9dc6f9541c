//! `prepare_command`: a harness that learns before it answers.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::common::{Project, files_holding, wait_until};
use crate::provider::{Provider, says};

/// It learns the number in the file `n`.
const TRAIN: &str =
    "echo $(cat n)-$METAHARNESS_REPEAT >> $OUT/trained; cp n \"$METAHARNESS_STATE_DIR/learned\"";
/// Case N is right if N is below what was learned.
const ANSWER: &str = "[ $(cat) -lt $(cat \"$METAHARNESS_STATE_DIR/learned\") ] && echo yes || echo no";

fn learner(train: &str, answer: &str, keys: Value) -> Project {
    let project = Project::number();
    let rows: String = (0..24).map(|n| format!("{n},yes\n")).collect();
    let mut task =
        json!({"id": "d", "type": "dataset", "path": "d.csv", "prepare_command": train, "command": answer});
    task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.write("d.csv", format!("input,expected\n{rows}")).tasks(json!([task])).proposer("true");
    project
}

fn rows(project: &Project, candidate: usize, file: &str) -> Vec<Value> {
    let rows = project.jsonl(&format!("runs/r/candidates/c{candidate:04}/evaluation/{file}.jsonl"));
    assert!(!rows.is_empty(), "{file} of candidate {candidate} is empty");
    rows
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn a_candidate_is_trained_once_for_each_repeat_whatever_the_splits_and_jobs() {
    let by_line = r#"python3 -c '
import json, os, sys
n = int(open(os.environ["METAHARNESS_STATE_DIR"] + "/learned").read())
for case in map(json.loads, sys.stdin):
    print(json.dumps({"id": case["id"], "output": "yes" if int(case["input"]) < n else "no"}))'"#;
    for (protocol, answer) in [("stdin", ANSWER), ("jsonl", by_line)] {
        let project = learner(TRAIN, answer, json!({"protocol": protocol}));
        project.write("baseline/n", "0\n");
        project.config(json!({"split": {"search": 0.25, "selection": 0.25, "test": 0.5}, "repeats": 2}));
        project.proposals(&["cp .metaharness/AGENTS.md $OUT/prompt; echo 24 > n"]);
        project.optimize("-j 4").says("Verdict: improved");
        let expected = ["0-0", "0-1", "0-1000000", "0-1000001", "24-0", "24-1", "24-1000000", "24-1000001"];
        assert_eq!(sorted(project.noted("trained")), expected);
        assert!(project.noted("prompt").iter().any(|line| line.contains("runs once before your candidate")));
    }
}

#[test]
fn a_suite_is_prepared_before_its_cases_are_listed() {
    let project = Project::number();
    let suite = r#"for n in 5 15; do
        echo "{\"id\": \"q$n\", \"score\": $((n < $(cat "$METAHARNESS_STATE_DIR/learned")))}"; done > "$METAHARNESS_RESULTS""#;
    project.tasks(json!([{"id": "s", "type": "suite", "prepare_command": TRAIN, "command": suite}]));
    project.optimize("--budget 0 --repeats 1").says("a lucky run of `prepare_command`");
    assert_eq!(project.board()["best_objective"], 0.5);
    assert_eq!(project.noted("trained").iter().filter(|line| *line == "10-0").count(), 1);
}

#[test]
fn every_process_gets_the_state_as_it_was_left() {
    let train = "cd \"$METAHARNESS_STATE_DIR\"; mkdir -p a/b empty; printf 'echo yes' > a/b/say; chmod +x a/b/say; \
                 ln -s a/b/say link; printf '\\377\\0' > binary; touch \"$OLDPWD/stray\"";
    let answer = "[ -e stray ] && exit 1; cd \"$METAHARNESS_STATE_DIR\"; [ -d empty -a -L link -a ! -e new ] && \
                  printf '\\377\\0' | cmp - binary && ./link; [ $(( $(cat) % 2 )) = 0 ] || { printf ab > binary; touch new; }";
    let project = learner(train, answer, json!({}));
    project.optimize("--budget 0 --repeats 1");
    assert_eq!(project.board()["best_objective"], 1.0);
}

#[test]
fn training_has_its_own_cost_and_timeout() {
    let train = format!("{TRAIN}; sleep 1.5; echo '{{\"cost_usd\": 3}}'");
    let answer = format!("echo '{{\"cost_usd\": 0.125}}' >> \"$METAHARNESS_TRACE_FILE\"; {ANSWER}");
    let project = learner(&train, &answer, json!({"timeout_seconds": 1.4, "sample": 4}));
    project.optimize("--budget 0 --repeats 1");
    for trial in rows(&project, 0, "trials") {
        assert_eq!(
            (&trial["metrics"]["cost_usd"], &trial["metrics"]["prepare_cost_usd"]),
            (&json!(0.125), &json!(3.0))
        );
    }
    assert_eq!(rows(&project, 0, "preparations")[0]["metrics"]["cost_usd"], 3.0);
    assert_eq!(project.board()["spent_usd"], 3.5 * project.noted("trained").len() as f64);
}

#[test]
fn the_cap_leaves_room_for_the_trainings_of_the_verdict() {
    let project = learner(&format!("{TRAIN}; echo '{{\"cost_usd\": 1}}'"), ANSWER, json!({}));
    project.proposer("echo $(( $(cat n) + 1 )) > n").optimize("--budget 20 --max-usd 9");
    let board = project.board();
    assert_eq!((&board["stop_reason"], board["verdict"].is_object()), (&json!("max-usd"), true));
    assert_eq!(board["spent_usd"], project.noted("trained").len() as f64);
    assert!((7..=9).contains(&project.noted("trained").len()), "{:?}", project.noted("trained"));
}

#[test]
fn calls_in_training_are_booked_to_the_training() {
    let provider = Provider::start(|request| says(request, "ok"));
    let call = r#"python3 -c '
import os, urllib.request as web
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{\"messages\": []}", key))'"#;
    let project = learner(&format!("{TRAIN}; {call}"), ANSWER, json!({"sample": 2}));
    project.config(json!({"model": provider.model(json!({}))})).optimize("--budget 0 --repeats 1");
    let trial = &rows(&project, 0, "trials")[0]["metrics"];
    assert_eq!((&trial["model_calls"], &trial["prepare_model_calls"]), (&json!(0.0), &json!(1.0)));
    let spending = project.jsonl("runs/r/spend.jsonl");
    let paid: Vec<_> = spending.iter().filter(|line| line["usd"] != 0.0).map(|line| &line["on"]).collect();
    assert_eq!(paid, vec![&json!({"preparation": "d"}); project.noted("trained").len()]);
}

#[test]
fn a_training_that_fails_gives_no_score() {
    let train = format!(
        "case $(cat n) in 11) echo no memory >&2; exit 3;; 12) sleep 600;; 13) rmdir \"$METAHARNESS_STATE_DIR\"; exit;; esac; {TRAIN}"
    );
    let project = learner(&train, ANSWER, json!({"prepare_timeout_seconds": 3}));
    project.proposals(&["echo 11 > n", "echo 12 > n", "echo 13 > n"]).optimize("-j 4");
    assert_eq!(project.column("outcome"), json!(["crash", "timeout", "crash"]));
    for (candidate, cause) in [(1, "no memory"), (2, "`prepare_timeout_seconds`"), (3, "has been removed")] {
        assert_eq!(rows(&project, candidate, "preparations").len(), 1);
        for trial in rows(&project, candidate, "trials") {
            assert!(
                trial["score"].is_null() && trial["feedback"].as_str().unwrap().contains(cause),
                "{trial}"
            );
        }
    }
}

#[test]
fn a_baseline_that_cannot_train_stops_the_run_until_it_can() {
    let project = learner(&format!("cat $OUT/examples || exit; {TRAIN}"), ANSWER, json!({}));
    project.run("optimize --run-name r --budget 0").exits(1).says("`prepare_command` exited with status 1");
    project.shell("touch $OUT/examples");
    project.optimize("--resume");
    assert!((project.board()["best_objective"].as_f64().unwrap() - 10.0 / 24.0).abs() < 1e-9);
}

#[test]
fn a_resume_does_not_train_again() {
    let hang = "if [ $METAHARNESS_CASE_ID = 9 -a $(cat n) = 24 ] && rm $OUT/hang; then touch $OUT/hanging; sleep 600; fi";
    let project = learner(TRAIN, &format!("{hang}; {ANSWER}"), json!({}));
    project.proposals(&["echo 24 > n"]).shell("touch $OUT/hang");
    let mut child = project.start("");
    wait_until("a trial hangs", || project.out.join("hanging").exists());
    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
    project.optimize("--resume").says("Verdict: improved");
    let trained = project.noted("trained");
    assert_eq!(trained.iter().collect::<HashSet<_>>().len(), trained.len(), "{trained:?}");
}

#[test]
fn a_lucky_training_is_no_improvement() {
    // The edit changes only the luck: it wins three of the verdict's trainings by far, and loses two.
    let train = "case $(cat n)-$METAHARNESS_REPEAT in 10-0) n=2;; 10-?) n=3;; 11-?) n=24;; \
                 10-100000[012]) n=0;; 11-100000[012]) n=24;; 10-*) n=16;; *) n=12;; esac; \
                 echo $n > \"$METAHARNESS_STATE_DIR/learned\"";
    let project = learner(train, ANSWER, json!({}));
    project.proposals(&["echo 11 > n"]).optimize("--repeats 5 -j 2").says("Verdict: inconclusive");
    assert!(project.board()["verdict"]["delta"].as_f64() > Some(0.5));
}

#[test]
fn mistakes_are_named() {
    for (keys, problem) in [
        (json!({"prepare_command": " "}), "`prepare_command` is empty"),
        (json!({"prepare_command": null, "prepare_timeout_seconds": 5}), "has no `prepare_command`"),
        (json!({"prepare_timeout_seconds": 0}), "`prepare_timeout_seconds`"),
    ] {
        learner(TRAIN, ANSWER, keys).run("optimize").exits(2).says(problem);
    }
    learner("touch model", "echo yes", json!({"sample": 1})).optimize("--budget 0").says("leaves nothing in");
}

#[test]
fn an_ablation_is_not_fooled_by_a_lucky_training() {
    let train = "case $(ls NOTES.md)-$METAHARNESS_REPEAT in N*[024]|-*[13]) n=24;; *) n=$((METAHARNESS_REPEAT % 7));; esac; \
                 echo $n > \"$METAHARNESS_STATE_DIR/learned\"";
    let project = learner(train, ANSWER, json!({"sample": 12}));
    let ablation =
        project.write("baseline/NOTES.md", "Unread.").run("ablate NOTES.md --json -j 2").exits(0).json();
    assert_eq!((&ablation["status"], &ablation["repeats"]), (&json!("inconclusive"), &json!(10)));
}

#[test]
fn what_a_suites_preparation_prints_is_kept_from_the_proposer() {
    let project = Project::number();
    let suite =
        r#"for n in $(seq 12); do echo "{\"id\": \"q$n\", \"score\": 0}"; done > "$METAHARNESS_RESULTS""#;
    let train =
        format!("{TRAIN}; tr a-z A-Z < cases | tee \"$METAHARNESS_ARTIFACTS/a\" >&2; [ $(cat n) != 11 ]");
    project.tasks(json!([{"id": "s", "type": "suite", "prepare_command": train, "command": suite}]));
    project.write("baseline/cases", "secret").config(json!({"auto_split": true}));
    project.proposals(&["echo 11 > n", "cp -r . $OUT/seen"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["crash", "no-change"]));
    assert!(!files_holding(&project.dir.join("runs"), "SECRET").is_empty());
    assert_eq!(files_holding(&project.out.join("seen"), "SECRET"), [""; 0].map(std::path::PathBuf::from));
}
