//! How the costs that programs report are counted, and that none is lost or paid twice.

use serde_json::{Value, json};

use crate::common::{Project, wait_until};
use crate::numbers::{TRIALS, answer, dataset, for_each_case, never_says, with_task};

const TRACE: &str = ">> \"$METAHARNESS_TRACE_FILE\"";
/// Notes a payment of $1 on the provider's own bill.
const PAY: &str = "echo 1 >> \"$OUT/bill\"";

fn spent(project: &Project) -> Option<f64> {
    project.board()["spent_usd"].as_f64()
}

fn billed(project: &Project) -> f64 {
    project.noted("bill").len() as f64
}

/// How many trials the baseline has, those of the verdict included.
fn trial_count(project: &Project) -> f64 {
    let verdict = std::fs::read_to_string(project.dir.join(TRIALS).with_file_name("verdict_trials.jsonl"));
    (project.jsonl(TRIALS).len() + verdict.unwrap_or_default().lines().count()) as f64
}

/// The dollars in `spend.jsonl`, which is current while the run goes on.
fn booked(project: &Project) -> f64 {
    let journal = std::fs::read_to_string(project.dir.join("runs/r/spend.jsonl")).unwrap_or_default();
    journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["usd"].as_f64()).sum()
}

/// A grader that passes, and waits first while `$OUT/hold` exists. `check` is what else it runs.
fn held_grader(check: &str) -> Value {
    let wait = "while test -e \"$OUT/hold\" -a -e \"$OUT/bill\"; do sleep 0.02; done";
    json!({"command": format!("{wait}; {check}")})
}

/// Sends Ctrl-C, or another `signal`, to a run once `is_ready`, and waits for its end.
fn interrupt(project: &Project, signal: &str, is_ready: impl Fn() -> bool) {
    let mut child = project.start("--budget 0");
    wait_until("the moment to interrupt", is_ready);
    project.shell(&format!("kill -{signal} {}", child.id()));
    child.wait().unwrap();
}

#[test]
fn the_costs_in_a_trace_add_up_and_a_total_is_not_added_to_them() {
    let calls =
        |id: &str| format!(r#"for _ in 1 2 3; do echo '{{{id}"metrics":{{"cost_usd":1}}}}' {TRACE}; done"#);
    let named = calls(r#""id":'$id',"#);
    let total = answer(r#","metrics":{"cost_usd":3}"#);
    for (protocol, harness) in [
        ("stdin", format!("{}; echo a", calls(""))),
        ("stdin", format!(r#"{}; echo '{{"total_cost_usd":3}}' {TRACE}; echo a"#, calls(""))),
        ("jsonl", for_each_case(&format!("{named}; {}", answer("")))),
        ("jsonl", for_each_case(&format!("{named}; {total}"))),
        ("jsonl", for_each_case(&format!("{}; {total}", calls("")))),
        ("jsonl", for_each_case(&format!("{total}; n=$((n + 3))")) + r#"echo '{"total_cost_usd":'$n'}'"#),
    ] {
        let project = dataset(4, protocol, &harness, "exact".into());
        project.optimize("--budget 0");
        let costs: Value =
            project.jsonl(TRIALS).iter().map(|trial| trial["metrics"]["cost_usd"].clone()).collect();
        assert_eq!(costs, json!([3.0, 3.0, 3.0, 3.0]), "{harness}");
        assert_eq!(spent(&project), Some(3.0 * trial_count(&project)), "{harness}");
    }
}

#[test]
fn costs_that_a_process_traces_in_two_places_are_not_taken_for_the_whole() {
    let traced = format!(
        r#"n=$((n + 1)); if [ $n = 1 ]; then echo '{{"cost_usd":1}}'; else echo '{{"metrics":{{"cost_usd":1}}}}'; fi {TRACE}"#
    );
    let project = dataset(4, "jsonl", &for_each_case(&format!("{traced}; {}", answer(""))), "exact".into());
    project.optimize("--budget 0").says("with different sums");
    assert!(project.board()["unpriced_steps"].as_u64() > Some(0));
}

#[test]
fn a_last_line_without_a_line_end_is_read() {
    let project = Project::number();
    project
        .write("baseline/n", r#"{"score": 1, "metrics": {"cost_usd": 2}}"#)
        .optimize("--budget 0 --repeats 10");
    assert_eq!(spent(&project), Some(2.0 * trial_count(&project)));

    let harness = format!("printf %s \"$({})\"", for_each_case(&answer(r#","metrics":{"cost_usd":1}"#)));
    let project = dataset(4, "jsonl", &harness, "exact".into());
    project.optimize("--budget 0 --repeats 5");
    assert_eq!(
        (spent(&project), &project.board()["best_objective"]),
        (Some(trial_count(&project)), &json!(1.0))
    );
}

#[test]
fn a_cost_in_a_near_form_is_held_to_the_cap() {
    for form in [
        r#""cost_usd":1"#,
        r#""metrics":{"cost_usd":"1"}"#,
        r#""cost_usd":"$1.00""#,
        r#""cost":1"#,
        r#""cost_cents":100"#,
        r#""price_usd":1"#,
        r#""calls":[{"cost_usd":0.5},{"cost_usd":0.5}]"#,
    ] {
        let answered = for_each_case(&format!("{PAY}; {}; sleep 0.05", answer(&format!(",{form}"))));
        let traced = format!("{PAY}; echo '{{{form}}}' {TRACE}; echo a");
        let grader =
            json!({"command": format!(r#"test -e "$OUT/begun" && {PAY}; echo '{{"score":1,{form}}}'"#)});
        for project in [
            dataset(40, "jsonl", &answered, "exact".into()),
            dataset(40, "stdin", &traced, "exact".into()),
            dataset(40, "stdin", "touch \"$OUT/begun\"; echo a", grader),
        ] {
            project.run("optimize --run-name r --budget 0 --max-usd 5");
            assert!((1.0..=6.0).contains(&billed(&project)), "{form}: ${}", billed(&project));
            assert!(spent(&project) >= Some(billed(&project)), "{form}: {}", project.board());
        }
    }
}

#[test]
fn a_cost_in_a_python_dict_or_a_broken_line_is_held_to_the_cap() {
    let dict = r#"echo "{'score': 1, 'cost_usd': 1}""#;
    let grader = json!({"command": format!(r#"test -e "$OUT/begun" && {PAY}; {dict}; exit 1"#)});
    let cut = format!(r#"{PAY}; echo '{{"cost_usd": 1, "te' {TRACE}; {}; sleep 0.05"#, answer(""));
    for project in [
        dataset(40, "stdin", &format!("{PAY}; {dict} {TRACE}; echo a"), "exact".into()),
        dataset(40, "jsonl", &for_each_case(&cut), "exact".into()),
        dataset(40, "stdin", "touch \"$OUT/begun\"; echo a", grader),
        with_task(
            json!({"type": "metric", "command": format!("{PAY}; {dict}"), "pattern": r"'score': (\S+)"}),
        ),
    ] {
        project.run("optimize --run-name r --budget 0 --repeats 20 --max-usd 5");
        assert!((1.0..=6.0).contains(&billed(&project)), "${}", billed(&project));
        assert!(spent(&project) >= Some(billed(&project)), "{}", project.board());
    }
    let project =
        dataset(4, "jsonl", &for_each_case(&format!("{PAY}; {dict}; {}", answer(""))), "exact".into());
    project.optimize("--budget 0 --max-usd 100").says("its line is no JSON object");
    assert_eq!(spent(&project), Some(billed(&project)));

    let project = Project::number();
    project.proposer(&format!("echo 20 > n; {dict}")).optimize("--budget 1");
    assert_eq!(spent(&project), Some(1.0));
}

#[test]
fn another_currency_is_refused_by_name_under_a_cap() {
    let project = with_task(json!({"type": "metric", "command": r#"echo '{"score":1,"cost_eur":1}'"#}));
    project.run("optimize --budget 0 --max-usd 5").exits(1).says("`cost_eur` that is not in US dollars");
    let plan = with_task(json!({"type": "metric", "command": r#"echo '{"score":1,"total_cost_eur":1200}'"#}));
    plan.optimize("--budget 0 --max-usd 5").says("`total_cost_eur`, which is not in US dollars");
    assert_eq!(spent(&plan), None);
    project.optimize("--budget 0").says("marked as unknown");
}

#[test]
fn a_cost_that_is_no_amount_is_refused_under_a_cap_and_else_unknown() {
    for value in ["-1", "NaN", "\"a dollar\""] {
        let command = format!(r#"echo '{{"score":1,"metrics":{{"cost_usd":{value}}}}}'"#);
        let project = with_task(json!({"type": "metric", "command": command}));
        project
            .run("optimize --budget 0 --max-usd 5")
            .exits(1)
            .says("`metrics.cost_usd` that is not a number");
        project.optimize("--budget 0").says("marked as unknown");
        assert_eq!((spent(&project), &project.ledger()[0]["objective"]), (None, &json!(1.0)));
    }
}

#[test]
fn a_cost_that_may_be_no_money_stops_nothing() {
    let task = |more: &str| json!({"type": "metric", "command": format!(r#"echo '{{"score":1,"metrics":{{"cost":900}}{more}}}'"#)});
    let project = with_task(task(""));
    project.optimize("--budget 1 --max-usd 5").says("`metrics.cost`, which may be money");
    assert_eq!(project.board()["stop_reason"], "budget");
    let declared = with_task(task(r#","cost_usd":0"#));
    never_says(&declared.optimize("--budget 0"), "may be money");
    assert_eq!(spent(&declared), Some(0.0));
}

#[test]
fn a_proposers_cost_in_a_near_form_is_counted() {
    for line in [
        r#"'{"cost_usd":"$0.50"}'"#,
        r#"'{"cost":0.5}'"#,
        r#"'{"summary":"s","usage":{"cost_usd":0.5}}'; echo bye"#,
    ] {
        let project = Project::number();
        project.proposals(&[&format!("echo 11 > n; echo {line}")]).optimize("");
        assert_eq!(spent(&project), Some(0.5), "{line}");
    }
}

#[test]
fn a_trial_that_breaks_after_it_has_reported_a_cost_pays() {
    let report = r#"echo '{"score":1,"cost_usd":2}'; echo more"#;
    for (kind, end) in [("metric", "exit 1"), ("metric", "sleep 100"), ("command", "exit 1")] {
        let command = format!("{report}; {end}");
        let project = with_task(json!({"type": kind, "command": command, "timeout_seconds": 2}));
        project.run("optimize --run-name r --budget 0");
        assert_eq!(spent(&project), Some(2.0 * trial_count(&project)), "{kind} {end}");
    }
    let gives_up = for_each_case(r#"echo '{"id":'$id',"error":"no","cost_usd":2}'"#);
    let project = dataset(3, "jsonl", &gives_up, "exact".into());
    project.run("optimize --run-name r --budget 0");
    assert_eq!(spent(&project), Some(2.0 * trial_count(&project)));
}

#[test]
fn a_try_that_is_repeated_pays_what_it_has_traced() {
    let pay = format!(
        r#"{PAY}; echo '{{"cost_usd":1}}' {TRACE}; test -e "$OUT/again" || {{ touch "$OUT/again"; exit 75; }}"#
    );
    for (protocol, harness) in
        [("stdin", format!("{pay}; echo a")), ("jsonl", for_each_case(&format!("{pay}; {}", answer(""))))]
    {
        let project = dataset(1, protocol, &harness, "exact".into());
        project.config(json!({"retry": {"initial_seconds": 0.01}})).optimize("--budget 0");
        let usd = trial_count(&project) + 1.0;
        assert_eq!((billed(&project), spent(&project)), (usd, Some(usd)), "{protocol}");
        assert_eq!(project.jsonl(TRIALS)[0]["metrics"]["cost_usd"], 1.0);
    }
}

#[test]
fn a_traced_cost_is_booked_while_the_harness_still_runs() {
    for (protocol, signal) in [("stdin", "KILL"), ("jsonl", "KILL"), ("stdin", "INT"), ("jsonl", "INT")] {
        let project =
            dataset(1, protocol, &format!(r#"echo '{{"cost_usd":2}}' {TRACE}; sleep 100"#), "exact".into());
        interrupt(&project, signal, || booked(&project) > 0.0);
        assert_eq!(booked(&project), 2.0, "{protocol} {signal}");
    }
}

#[test]
fn answers_that_wait_for_the_grader_are_booked_and_not_paid_for_again() {
    let paid = for_each_case(&format!("{PAY}; {}", answer(r#","metrics":{"cost_usd":1}"#)));
    let project = dataset(20, "jsonl", &format!("{paid}touch \"$OUT/done\""), held_grader("true"));
    project.shell("touch \"$OUT/hold\"");
    interrupt(&project, "INT", || project.out.join("done").exists());
    assert_eq!(spent(&project), Some(20.0));
    project.shell("rm \"$OUT/hold\"");
    project.optimize("--resume");
    let usd = trial_count(&project);
    assert_eq!((billed(&project), spent(&project)), (usd, Some(usd)));
    let trials = project.jsonl(TRIALS);
    assert_eq!(trials.len(), 20);
    assert!(trials.iter().all(|trial| trial["score"] == 1.0 && trial["metrics"]["cost_usd"] == 1.0));
}

#[test]
fn an_answer_is_asked_for_again_if_the_grader_may_need_the_files_that_came_with_it() {
    let paid = for_each_case(&format!("touch made; {PAY}; {}", answer(r#","cost_usd":1"#)));
    let grader = held_grader("test ! -e \"$OUT/bill\" -o -e \"$METAHARNESS_WORKSPACE/made\"");
    let project = dataset(3, "jsonl", &format!("{paid}touch \"$OUT/done\""), grader);
    project.shell("touch \"$OUT/hold\"");
    interrupt(&project, "INT", || project.out.join("done").exists());
    project.shell("rm \"$OUT/hold\"");
    project.optimize("--resume");
    let usd = trial_count(&project) + 3.0;
    assert_eq!((billed(&project), spent(&project)), (usd, Some(usd)));
    assert_eq!(project.ledger()[0]["objective"], 1.0);
}

#[test]
fn answers_that_come_faster_than_the_cap_can_stop_them_are_all_booked_and_graded() {
    let all_at_once =
        for_each_case(&answer(r#","cost_usd":'$(cat price)'"#)).replace("done\n", "done > all; cat all\n");
    let project = dataset(20, "jsonl", &all_at_once, held_grader("true"));
    project.write("baseline/price", "0.01").proposals(&[r#"echo 1 > price; echo '{"cost_usd":0}'"#]);
    project.optimize("--max-usd 5");
    assert_eq!(spent(&project), Some(20.2));
    assert_eq!(project.board()["unpriced_steps"], 0);
    assert_eq!(project.jsonl("runs/r/candidates/c0001/evaluation/trials.jsonl").len(), 20);
}

#[test]
fn a_case_that_the_cap_cuts_off_leaves_the_spending_unknown() {
    // The candidate has paid for its second case by the time that the first one's cost stops it.
    let dear = format!("{PAY}; {PAY}; {}; sleep 100", answer(r#","cost_usd":1"#));
    let harness = format!("if test -e dear; then {dear}; else {}; fi", answer(r#","cost_usd":0.01"#));
    let prices = json!({"input": 1, "cached_input": 1, "output": 1});
    let unused = json!({"model": {"base_url": "http://127.0.0.1:9", "name": "m", "usd_per_million": prices}});
    for (grader, config) in
        [("exact".into(), json!({})), (json!({"command": "true"}), json!({})), ("exact".into(), unused)]
    {
        let project = dataset(20, "jsonl", &for_each_case(&harness), grader);
        project.config(config).config(json!({"allowed_write_paths": ["dear"]}));
        project.proposals(&[r#"touch dear; echo '{"cost_usd":0}'"#]).optimize("--max-usd 1.5");
        assert_eq!((billed(&project), spent(&project)), (2.0, Some(1.2)));
        assert_eq!(project.board()["unpriced_steps"], 1);
    }
}

#[test]
fn a_batch_that_a_touched_script_restarts_loses_one_case_if_it_is_paid_and_none_if_it_is_free() {
    for (cost, unpriced) in [("", 0), (r#","cost_usd":1"#, 1)] {
        // The first process waits for the touch before its second answer, and then never gives a third.
        let wait = "until test -e \"$OUT/touched\"; do sleep 0.02; done";
        let stall = "test $is_first = 0 && sleep 100";
        let body = format!("n=$((n + 1)); case $n in 2) {wait};; 3) {stall};; esac; {}", answer(cost));
        let project = dataset(4, "jsonl", "", json!({}));
        let command = "bash \"$METAHARNESS_PROJECT_DIR/own.sh\"";
        let task =
            json!({"id": "t", "type": "dataset", "path": "d.csv", "command": command, "protocol": "jsonl"});
        project
            .tasks(json!([task]))
            .write("own.sh", format!("mkdir \"$OUT/first\"; is_first=$?; {}", for_each_case(&body)));
        let mut child = project.start("--budget 0");
        wait_until("the first trial", || {
            std::fs::metadata(project.dir.join(TRIALS)).is_ok_and(|it| it.len() > 0)
        });
        project.shell("cp own.sh copy; cp copy own.sh; touch \"$OUT/touched\"");
        assert!(child.wait().unwrap().success());
        project.optimize("--resume");
        assert_eq!(project.board()["unpriced_steps"], unpriced, "{cost}");
    }
}

#[test]
fn a_kept_answer_of_a_single_process_is_used_unless_its_script_has_been_touched() {
    for (edit, repeated) in [("true", 0.0), ("cp paid.sh copy; cp copy paid.sh", 1.0)] {
        let script = format!(r#"{PAY}; echo '{{"cost_usd":1}}' {TRACE}; echo a"#);
        let project = dataset(1, "stdin", "", json!({}));
        let wait = "test -e \"$OUT/bill\" && touch \"$OUT/grading\"";
        let grader = format!("{wait}; {}", held_grader("true")["command"].as_str().unwrap());
        let command = "bash \"$METAHARNESS_PROJECT_DIR/paid.sh\"";
        let task = json!({"id": "t", "type": "dataset", "path": "d.csv", "command": command, "grader": {"command": grader}});
        project.tasks(json!([task])).write("paid.sh", script).shell("touch \"$OUT/hold\"");
        interrupt(&project, "KILL", || project.out.join("grading").exists());
        project.shell(&format!("rm \"$OUT/hold\"; {edit}"));
        project.optimize("--resume");
        let usd = trial_count(&project) + repeated;
        assert_eq!((billed(&project), spent(&project)), (usd, Some(usd)), "{edit}");
    }
}

#[test]
fn a_graders_cost_counts_however_it_ends_and_is_refused_if_it_is_no_amount() {
    for end in ["echo bye", "exit 1"] {
        let grader = format!(r#"{PAY}; echo '{{"score":0,"cost_usd":"$1"}}'; echo log; {end}"#);
        let project = dataset(2, "stdin", "echo a", json!({"command": grader}));
        project.optimize("--budget 0");
        assert_eq!(spent(&project), Some(billed(&project)), "{end}");
    }
    let project = dataset(2, "stdin", "echo a", json!({"command": r#"echo '{"score":1,"cost_usd":-1}'"#}));
    project.run("optimize --budget 0 --max-usd 5").exits(1).says("`cost_usd` that is not a number");
}
