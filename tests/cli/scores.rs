//! Task types, graders, and what is and is not a score.

use serde_json::{Value, json};

use crate::common::Project;

/// A data set of the numbers 1 to 10, each its own answer, with `harness.sh` as the harness.
fn echo_project(protocol: &str, harness: &str) -> Project {
    let project = Project::number();
    project.write(
        "data.csv",
        (1..=10).fold("input,expected\n".to_owned(), |csv, n| csv + &format!("{n},{n}\n")),
    );
    let task = json!({"id": "d", "type": "dataset", "path": "data.csv", "command": "bash harness.sh", "protocol": protocol, "timeout_seconds": 5});
    project.tasks(json!([task])).write("baseline/harness.sh", harness).config(json!({"accept": "greedy"}));
    project
}

/// One key of the candidate's first trials, by case.
fn first_trials(project: &Project, candidate: &str, key: &str) -> Value {
    let mut trials = project.jsonl(&format!("runs/r/candidates/{candidate}/evaluation/trials.jsonl"));
    trials.retain(|trial| trial["repeat"] == 0);
    trials.sort_by_key(|trial| trial["case"].as_str().map(|case| case.parse::<u32>().unwrap()));
    trials.iter().map(|trial| trial[key].clone()).collect()
}

const NOT_NUMBERS: [&str; 7] = [
    "NaN",
    "inf",
    "1e999",
    "no number",
    r#"{"score": null}"#,
    r#"{"score": -Infinity}"#,
    r#"{"score": 1e999}"#,
];

#[test]
fn what_is_not_a_finite_number_is_never_zero_and_never_the_best() {
    for pattern in [json!(null), json!("(\\S+?)\\}?$")] {
        let project = Project::number();
        project
            .write("baseline/n", "-5")
            .tasks(json!([{"id": "t", "type": "metric", "command": "cat n", "pattern": pattern}]));
        let scripts = NOT_NUMBERS.map(|text| format!("echo '{text}' > n"));
        project.proposals(&scripts.each_ref().map(String::as_str)).optimize("");
        assert_eq!(
            (project.column("outcome"), project.column("objective")),
            (json!(vec!["crash"; 7]), json!(vec![Value::Null; 7]))
        );
        assert_eq!(project.board()["best_objective"], -5.0);
    }
}

#[test]
fn a_baseline_without_a_score_fails_before_any_proposal_and_can_be_mended() {
    let project = Project::number();
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": "cat $OUT/score || echo NaN"}]))
        .proposer("echo >> $OUT/calls");
    project.run("optimize --run-name r").exits(1).says("the baseline gave no score");
    assert_eq!((project.noted("calls").len(), &project.board()["best_objective"]), (0, &Value::Null));
    project.shell("echo 4 > $OUT/score");
    project.optimize("--resume");
    assert_eq!((project.noted("calls").len(), &project.board()["best_objective"]), (1, &json!(4.0)));
}

#[test]
fn crashed_cases_stay_in_the_denominator_under_both_protocols() {
    let jsonl = |rule: &str| {
        format!(
            "while read -r l; do x=${{l#*input\\\":\\\"}}; x=${{x%%\\\"*}}; {rule}; echo \"{{\\\"id\\\": $x, \\\"output\\\": \\\"$y\\\"}}\"; done"
        )
    };
    let stdin = |rule: &str| format!("x=$(cat); {rule}; echo $y");
    for (protocol, harness) in [("stdin", &stdin as &dyn Fn(&str) -> String), ("jsonl", &jsonl)] {
        let project = echo_project(protocol, &harness("y=$((x <= 6 ? x : 0))"));
        project.write("edits/1/harness.sh", harness("y=$x; [ $x -gt 8 ] || exit 1"));
        project.config(json!({"backends": {"fake": {"edits_dir": "edits"}}})).optimize("");
        assert_eq!(
            (&project.ledger()[0]["objective"], project.column("objective")),
            (&json!(0.6), json!([0.2])),
            "{protocol}"
        );
        assert_eq!(
            first_trials(&project, "c0001", "status"),
            json!([vec!["error"; 8], vec!["passed"; 2]].concat())
        );
    }
}

#[test]
fn answers_are_paired_by_id_and_a_missing_one_fails() {
    let harness = r#"tee $OUT/questions | sed -e '/"input":"4"/d' -e 's/"input"/"output"/' | sort -r; echo chatter; echo '{"id": "1", "output": "late"}'"#;
    let project = echo_project("jsonl", harness);
    project.optimize("--budget 0");
    assert_eq!(
        first_trials(&project, "c0000", "score"),
        json!([1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])
    );
    let question: Value = serde_json::from_str(&project.noted("questions")[0]).unwrap();
    assert_eq!(question.as_object().unwrap().keys().collect::<Vec<_>>(), ["id", "input", "seed"]);
}

#[test]
fn a_case_that_hangs_times_out_alone() {
    let project = echo_project(
        "jsonl",
        r#"while read -r l; do case $l in *'"input":"3"'*) sleep 600;; esac; echo "${l/input/output}"; done"#,
    );
    project
        .config(json!({"test_tasks_file": "test.json"}))
        .write("test.json", r#"[{"id": "t", "type": "command", "command": "true"}]"#);
    project.optimize("--budget 0");
    assert_eq!(
        (&project.board()["best_objective"], &first_trials(&project, "c0000", "status")[2]),
        (&json!(0.9), &json!("timeout"))
    );
}

#[test]
fn when_minimizing_the_lowest_number_wins_everywhere() {
    let project = Project::number();
    project.config(json!({"direction": "minimize"}));
    project
        .proposals(&["echo 20 > n", "echo 0 > n", "echo -1 > n", "rm n", "echo -0.5 > n"])
        .optimize("--budget 4");
    project.run("optimize --run-name worse --budget 2").exits(0);
    project.optimize("--resume --budget 5").says("best_objective=-1.000").says("10 → -1 (lower is better)");
    assert_eq!(project.column("outcome"), json!(["discard", "keep", "keep", "crash", "discard"]));
    assert_eq!(
        project.column("parent_candidate_ids"),
        json!([["c0000"], ["c0000"], ["c0002"], ["c0003"], ["c0003"]])
    );
    let verdict = &project.board()["verdict"];
    assert_eq!((&verdict["status"], &verdict["delta"]), (&json!("improved"), &json!(-11.0)));
    let ranked = project.run("inspect r --json").json();
    assert_eq!(
        ranked["candidates"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["objective"].clone())
            .collect::<Value>(),
        json!([-1.0, -0.5, 0.0, 10.0, 20.0, null])
    );
    assert_eq!(project.run("summarize --json").json()[0]["run_id"], "r");
    project.run("diff r").exits(0).says("-10\n+-1\n");
}

#[test]
fn each_grader_passes_and_fails_the_right_answers() {
    let script = "python3 grade.py";
    for (grader, expected, right, wrong) in [
        (json!("exact"), json!("007"), "007", "7"),
        (json!(null), json!("Café  au lait"), " CAFE\u{301} au\tlait", "cafe au lait"),
        (json!("contains"), json!("Paris"), "It is paris.", "Lyon"),
        (json!("regex"), json!("^\\d+ kg$"), "12 kg", "12 kgs"),
        (json!({"type": "numeric", "tolerance": 0.01}), json!(0.5), "about 0.505", "0.52"),
        (json!("fields"), json!({"a": "x", "b": 2}), r#"{"b": "2", "a": "X"}"#, r#"{"a": "x"}"#),
        (json!({"command": script}), json!("ab"), "ba", "ab"),
        (json!(script), json!("ab"), "ba", "ab"),
    ] {
        let project = Project::number();
        project.write(
            "grade.py",
            "import json, sys\nq = json.load(sys.stdin)\nsys.exit(q['output'] != q['expected'][::-1])",
        );
        project.write(
            "d.jsonl",
            format!("{}\n{}\n", json!({"q": right, "a": expected}), json!({"q": wrong, "a": expected})),
        );
        project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.jsonl", "input": "q", "expected": "a", "command": "cat", "grader": grader}]));
        project.optimize("--budget 0 --accept greedy");
        assert_eq!(first_trials(&project, "c0000", "status"), json!(["passed", "failed"]), "{grader}");
    }
}

#[test]
fn a_grader_can_give_part_marks_and_a_broken_one_gives_no_score() {
    for (grader, code, score) in
        [(r#"echo '{"score": 0.25, "feedback": "close"}'"#, 0, json!(0.25)), ("exit 2", 1, Value::Null)]
    {
        let project = Project::number();
        project.write("d.tsv", "input\nx\n").shell("gzip d.tsv");
        project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.tsv.gz", "command": "cat", "grader": {"command": grader}}]));
        project.run("optimize --run-name r --budget 0").exits(code);
        assert_eq!(project.board()["best_objective"], score);
    }
}

#[test]
fn command_tasks_share_a_checkout_in_order_and_are_weighted() {
    let project = Project::number();
    project.tasks(json!([
        {"id": "make", "type": "command", "command": "printf 'a\\r\\nb' > built", "weight": 0},
        {"id": "phrase", "type": "file_phrase", "path": "built", "required_phrases": ["a\nb"], "weight": 4},
        {"id": "alone", "type": "command", "command": "test -e built", "isolated": true, "weight": 2},
        {"id": "code", "type": "command", "command": "test $METAHARNESS_TASK_ID = code && exit 3", "expect_exit_code": 3},
        {"id": "slow", "type": "command", "command": "sleep 600", "timeout_seconds": 0.2},
    ]));
    project.optimize("--budget 0 -j 3");
    assert_eq!(project.board()["best_objective"], 0.625);
}

#[test]
fn a_rate_limited_evaluator_is_retried_and_nothing_is_scored_or_cached_for_it() {
    let limited = "echo >> $OUT/tries; [ $(wc -l < $OUT/tries) -gt 5 ] || exit 75";
    for protocol in ["stdin", "jsonl"] {
        let project = echo_project(protocol, &format!("{limited}; sed s/input/output/"));
        project.config(json!({"retry": {"attempts": 3, "initial_seconds": 0.01}}));
        project.run("optimize --run-name r --budget 0").exits(1).says("still unavailable after 3 tries");
        assert_eq!(project.read("runs/r/candidates/c0000/evaluation/trials.jsonl"), "");
        project.optimize("--resume").says("trying again");
        assert_eq!(first_trials(&project, "c0000", "score"), json!(vec![1.0; 10]));
    }
}

#[test]
fn the_cache_keeps_splits_repeats_and_scorers_apart_and_spares_a_repeated_tree() {
    let project = Project::number();
    let task = |factor: u32| json!([{"id": "same", "type": "metric", "command": format!("echo $(cat n) $METAHARNESS_REPEAT $METAHARNESS_SEED >> $OUT/x{factor}; bash \"$METAHARNESS_PROJECT_DIR/score.sh\" {factor}")}]);
    project
        .write("score.sh", "echo $(( $(cat n) * $1 ))")
        .tasks(task(1))
        .write("test.json", task(2).to_string());
    project
        .config(json!({"test_tasks_file": "test.json"}))
        .proposals(&["echo 5 > n", "echo 5 > n"])
        .optimize("--repeats 5");
    assert_eq!(
        (&project.ledger()[0]["test_objective"], project.column("objective")),
        (&json!(20.0), json!([5.0, 5.0]))
    );
    let lines = project.noted("x1");
    let seeds = |tree: &str| lines.iter().filter_map(|line| line.strip_prefix(tree)).collect::<Vec<_>>();
    assert_eq!((lines.len(), seeds("10 ")), (10, seeds("5 ")));
    assert_eq!(seeds("5 ").iter().map(|line| &line[2..]).collect::<std::collections::HashSet<_>>().len(), 5);
    project.write("score.sh", "echo 7");
    project.run("optimize --run-name r --resume").exits(2).says("score.sh changed");
    project.run("optimize --run-name new --budget 0").exits(0).says("best_objective=7.000");
}

#[test]
fn a_long_row_of_crashing_cases_does_not_fail_the_rest() {
    let project = echo_project(
        "jsonl",
        r#"while read -r l; do case $l in *bad*) exit 1;; esac; echo "${l/input/output}"; done"#,
    );
    project.write("data.csv", format!("input,expected\n{}{}", "bad,x\n".repeat(30), "ok,ok\n".repeat(10)));
    project.proposals(&["echo 'echo >> $OUT/starts; exit 1' > harness.sh"]).optimize("");
    assert_eq!((&project.ledger()[0]["objective"], project.noted("starts").len()), (&json!(0.25), 26));
}
