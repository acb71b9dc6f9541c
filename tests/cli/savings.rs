//! The verdict in stages and on other figures than the score, and `--reduce`.

use serde_json::{Value, json};

use crate::common::Project;
use crate::simulated::{data_set, project, rows};

const GOAL: &str = "--reduce cost_usd --margin 0.2";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_clear_gain_stops_before_every_case_has_run_and_fixed_repeats_never_do() {
    for (flags, cases, trials) in [("", 40, 80), ("--repeats 2", 80, 320)] {
        let project = project(80);
        project.write("baseline/notes.md", "Adds 0.1\n").proposer("echo Adds 0.9 > notes.md");
        project
            .write("t.json", json!([data_set("t", "d.csv")]).to_string())
            .config(json!({"test_tasks_file": "t.json"}));
        let ran = project.optimize(flags).says("Verdict: improved");
        let verdict = &project.board()["verdict"];
        assert_eq!((&verdict["cases"], &verdict["trials"]), (&json!(cases), &json!(trials)));
        assert_eq!(project.jsonl("runs/r/candidates/c0001/evaluation/test_trials.jsonl").len(), trials / 2);
        assert_eq!(
            ran.stdout.contains("It stopped after 80 trials, since the answer was clear"),
            flags.is_empty()
        );
    }
}

#[test]
fn each_data_set_and_each_metric_gets_a_status_with_a_wider_interval() {
    let project = project(30);
    // The cases from 200 on never pass.
    project.write("e.csv", rows(200..230)).tasks(json!([data_set("d", "d.csv"), data_set("e", "e.csv")]));
    project.write("baseline/notes.md", "Adds 0\n").proposer("echo Adds 1 > notes.md; echo 0.02 > price");
    project
        .optimize("--repeats 1")
        .says("Task d: improved; 0 → 1")
        .says("Task e: no clear difference")
        .says("Metric cost_usd: regressed");
    let verdict = &project.board()["verdict"];
    let (d, cost) = (&verdict["tasks"]["d"], &verdict["metrics"]["cost_usd"]);
    assert_eq!(
        (&d["delta"], &d["cases"], &verdict["tasks"]["e"]["status"]),
        (&json!(1.0), &json!(30), &json!("inconclusive"))
    );
    // Four claims share the 5%: two data sets, the cost and the time. The t of 29 degrees at 1.25% is 2.663.
    let standard_error = (4.0_f64 / 29.0 / 30.0).sqrt();
    assert!((number(&d["ci95"][0]) - (1.0 - 2.663 * standard_error)).abs() < 1e-3, "{d}");
    assert!((number(&cost["best"]) / number(&cost["baseline"]) - 2.0).abs() < 0.1, "{cost}");
    assert_eq!(verdict["metrics"]["seconds"]["status"], "inconclusive");
    assert_eq!(verdict["metrics"]["tokens"], json!(null), "a metric that is not reported is not 0");
}

#[test]
fn the_goal_keeps_what_is_as_good_and_cheaper_and_nothing_else() {
    let project = project(60);
    project.proposals(&[
        "echo Adds 0.9 > notes.md; echo 0.011 > price",
        "echo Adds 0.05 > notes.md; echo 0.005 > price",
        "touch quits",
        "cp .metaharness/AGENTS.md $OUT/prompt; echo 0.008 > price",
    ]);
    project
        .optimize(GOAL)
        .says("Verdict: improved. c0004 takes less cost_usd than the baseline, and scores at most 0.2 worse");
    let reasons = project.column("outcome_summary");
    let reasons: Vec<&str> = reasons
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap().split(':').next().unwrap())
        .collect();
    assert_eq!(
        reasons,
        [
            "not shown to be cheaper",
            "cheaper, but not within the margin",
            "cheaper mostly where it fails, and giving up is no saving",
            "cheaper, and within the margin"
        ]
    );
    let verdict = &project.board()["verdict"];
    assert_eq!(verdict["goal"], json!({"metric": "cost_usd", "margin": 0.2, "within_margin": true}));
    assert!((number(&verdict["metrics"]["cost_usd"]["delta"]) + 0.002).abs() < 3e-4, "{verdict}");
    assert!(project.noted("prompt").concat().contains("Make the metric `cost_usd` of the trials smaller"));
    project.run("optimize --resume --margin 0.3").exits(2).says("`margin`");
}

#[test]
fn small_losses_do_not_add_up_beyond_the_margin() {
    let project = Project::number();
    let command = r#"printf '{"score": %s, "metrics": {"tokens": %s}}' $(cat n) $(cat n)"#;
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project
        .proposer("echo $(($(cat n) - 1)) > n")
        .optimize("--budget 3 --reduce tokens --margin 2")
        .says("Verdict: improved");
    assert_eq!(project.column("outcome"), json!(["keep", "keep", "discard"]));
    assert_eq!(project.board()["verdict"]["metrics"]["tokens"]["ci95"], json!([-2.0, -2.0]));
}

#[test]
fn a_verdict_claims_no_saving_that_comes_from_giving_up() {
    for (edit, status, note) in [
        (
            "touch baseline/quits",
            "inconclusive",
            "it is saved on trials that fail, and giving up is no saving",
        ),
        (
            "echo Adds 0.05 > baseline/notes.md; echo 0.001 > baseline/price",
            "regressed",
            "the score is worse, and giving up is no saving",
        ),
    ] {
        let project = project(60);
        project.shell(&format!("cp -r baseline old; {edit}"));
        let verdict = &project.run(&format!("verify --against old --json {GOAL}")).exits(0).json()["verdict"];
        let cost = &verdict["metrics"]["cost_usd"];
        assert_eq!(
            (&verdict["status"], &cost["status"], &cost["note"]),
            (&json!(status), &json!("inconclusive"), &json!(note))
        );
    }
}

#[test]
fn on_noisy_tasks_a_cheaper_candidate_wins_a_tie_though_it_is_a_little_behind() {
    let mut reasons = Vec::new();
    for seed in 0..4 {
        let project = project(60);
        project.config(json!({"pareto": {"cost_usd": "minimize"}})).proposer("echo 0.0025 > price");
        project.optimize(&format!("--seed {seed}"));
        assert_eq!(project.column("outcome"), json!(["keep"]), "seed {seed}");
        reasons.push(project.column("outcome_summary").to_string());
    }
    assert!(reasons.concat().contains("scores within the noise of c0000 and wins the tie"), "{reasons:?}");
}

#[test]
fn a_goal_that_cannot_be_measured_is_refused_before_any_proposal() {
    let project = project(12);
    project.proposer("echo x >> $OUT/proposed");
    for (flags, message) in [
        ("--reduce tokens", "needs `margin`"),
        ("--margin 0.1", "needs `reduce`"),
        ("--reduce score --margin 0.1", "beside the score"),
        ("--reduce cost_us --margin 0.1", "`cost_usd`"),
        ("--reduce cost_usd --margin 5", "for 5 points, write 0.05"),
    ] {
        project.run(&format!("optimize {flags}")).exits(2).says(message);
    }
    project.run("check --reduce tokens --margin 0.1").exits(1).says("no trial of the baseline reports");
    assert!(project.noted("proposed").is_empty());
    project.run("optimize --resume --margin 0.05").exits(0).says("Resuming");
}

/// Metric tasks that print their file, `baseline/ID`, and the project's copy `old` of them.
fn printed(tasks: &[(&str, f64, Value, Value)]) -> Project {
    let project = Project::number();
    for (id, _, old, new) in tasks {
        project.write(&format!("old/{id}"), json!({"score": 1, "metrics": old}).to_string());
        project.write(&format!("baseline/{id}"), json!({"score": 1, "metrics": new}).to_string());
    }
    let task = |(id, weight, ..): &(&str, f64, Value, Value)| json!({"id": id, "type": "metric", "weight": weight, "command": format!("cat {id}")});
    project.tasks(tasks.iter().map(task).collect());
    project
}

#[test]
fn a_saving_is_not_claimed_from_weights_or_from_what_is_no_longer_reported() {
    let usd = |usd: f64| json!({"cost_usd": usd});
    let weighted = printed(&[("a", 1.0, usd(1.0), usd(0.5)), ("setup", 0.0, usd(1.0), usd(3.0))]);
    weighted
        .run(&format!("verify --against old {GOAL}"))
        .says("Verdict: inconclusive")
        .says("only by the tasks' weights");

    let once_silent = printed(&[
        ("a", 1.0, usd(1.0), usd(0.8)),
        ("b", 1.0, usd(1.0), usd(0.8)),
        ("c", 1.0, usd(1.0), usd(5.0)),
    ]);
    let mut tasks = once_silent.json("tasks.json");
    tasks[2]["command"] = "grep -q 5 c && mkdir $OUT/once 2>/dev/null && echo 1 || cat c".into();
    once_silent
        .tasks(tasks)
        .run(&format!("verify --against old --repeats 8 {GOAL}"))
        .says("Verdict: inconclusive")
        .says("on one side only");

    let half = printed(&[(
        "a",
        1.0,
        json!({"input_tokens": 100, "output_tokens": 50}),
        json!({"input_tokens": 100}),
    )]);
    half.run("verify --against old --reduce tokens --margin 0")
        .says("Verdict: inconclusive")
        .says("do not report");
}

#[test]
fn the_search_keeps_no_candidate_that_stops_reporting_its_cost() {
    let usd = json!({"cost_usd": 1});
    let project = printed(&[("a", 1.0, usd.clone(), usd.clone()), ("b", 1.0, usd.clone(), usd)]);
    project.proposer(r#"echo 1 > a; echo '{"score": 1, "cost_usd": 0.5}' > b"#).optimize(GOAL);
    assert!(project.column("outcome_summary").to_string().contains("do not report what they took"));
}

#[test]
fn a_price_that_fell_between_two_verdicts_is_no_saving_of_the_new_winner() {
    for (flags, cost) in [("--reduce cost_usd --margin 0", "unchanged"), ("", "inconclusive")] {
        let project = Project::number();
        let command = r#"printf '{"score": %s, "cost_usd": %s}' $(cat n) $(cat $OUT/price)"#;
        project
            .tasks(json!([{"id": "t", "type": "metric", "command": command}]))
            .shell("echo 2 > $OUT/price");
        project.proposer("echo 11 > n").optimize(&format!("--budget 0 --repeats 3 {flags}"));
        project.shell("echo 1 > $OUT/price");
        project.optimize("--resume --budget 1");
        assert_eq!(project.board()["verdict"]["metrics"]["cost_usd"]["status"], cost, "{flags}");
    }
}

#[test]
fn a_data_set_gains_nothing_from_an_outage_that_the_whole_verdict_does_not_show() {
    let project = project(60);
    let command =
        "read x; grep -q Old notes.md && [ $(echo >> $OUT/old; wc -l < $OUT/old) -le 20 ] && exit 1; echo 1";
    let small =
        json!({"id": "small", "type": "dataset", "path": "e.csv", "weight": 0.02, "command": command});
    project.write("e.csv", rows(0..40)).tasks(json!([data_set("d", "d.csv"), small]));
    project.shell("cp -r baseline old; echo Old >> old/notes.md");
    let verdict = &project.run("verify --against old --repeats 1 --json").json()["verdict"];
    let small = &verdict["tasks"]["small"];
    assert_eq!(
        (&verdict["status"], &small["delta"], &small["status"]),
        (&json!("inconclusive"), &json!(0.5), &json!("inconclusive"))
    );
}

#[test]
fn a_slow_start_does_not_hide_faster_cases() {
    let project = project(60);
    let command = r#"sleep 0.4; while read -r line; do sleep $(cat pause); echo "$line" | sed 's/"input"/"output": "1", "was"/'; done"#;
    project.write("baseline/pause", "0.02").tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": command}]),
    );
    project.proposer("echo 0 > pause").optimize("--reduce seconds --margin 0.1");
    assert_eq!(project.column("complete"), json!([true]), "it has no screen");
}
