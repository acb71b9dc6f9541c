//! A `suite` task: one command, and a result for each case. tests/suites has the real tools.

mod costs;
mod formats;
mod held_out;
mod starts;

use serde_json::{Value, json};

use crate::common::Project;
use crate::provider::{Provider, status};

/// Case `qNN` passes if NN is below the number in the file `n`. `EXTRA` stands for more code in the loop.
const SUITE: &str = r#"
import json, os, sys, time
n = int(open("n").read())
every = [f"q{at:02}" for at in range(40)]
asked = open(os.environ["METAHARNESS_CASES"]).read().split()
print(n, len(asked), file=open(os.environ["OUT"] + "/starts", "a"))
with open(os.environ["METAHARNESS_RESULTS"], "w") as results:
    for at, name in enumerate(every):
        row = {"id": name, "passed": at < n, "feedback": f"{name} needs more than {at}"}
        EXTRA
        print(json.dumps(row), file=results, flush=True)
"#;
const ONLY_ASKED: &str = "if asked and name not in asked: continue";

/// A project with that suite, outside its baseline. `extra` are lines of Python.
fn project_with(extra: &[&str], keys: Value) -> Project {
    let project = Project::number();
    project.write("suite.py", SUITE.replace("EXTRA", &extra.join("\n        ")));
    let mut task =
        json!({"id": "evals", "type": "suite", "command": "python3 \"$METAHARNESS_PROJECT_DIR/suite.py\""});
    task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.tasks(json!([task]));
    project
}

fn trials(project: &Project, candidate: usize) -> Vec<Value> {
    project.jsonl(&format!("runs/r/candidates/c{candidate:04}/evaluation/trials.jsonl"))
}

fn trial_of(project: &Project, candidate: usize, case: &str) -> Value {
    trials(project, candidate).into_iter().find(|trial| trial["case"] == case).unwrap()
}

#[test]
fn the_cases_of_a_first_run_are_split_and_give_a_held_out_verdict() {
    let project = project_with(&[ONLY_ASKED], json!({}));
    project.config(json!({"auto_split": true})).proposals(&["echo 5 > n", "echo 40 > n"]);
    project.optimize("").says("Verdict: improved");
    assert_eq!(project.column("outcome"), json!(["discard", "keep"]));
    let verdict = &project.board()["verdict"];
    assert_eq!(
        (&verdict["on"], &verdict["cases"], &verdict["best"]),
        (&json!("test"), &json!(20), &json!(1.0))
    );
    assert_eq!(project.noted("starts")[..2], ["10 0", "10 20"]);
    let failed = trials(&project, 0).into_iter().find(|trial| trial["status"] == "failed").unwrap();
    assert!(failed["feedback"].as_str().unwrap().contains("needs more than"), "{failed}");

    let starts = project.noted("starts").len();
    project.optimize("--resume");
    assert_eq!(project.noted("starts").len(), starts, "a resume lists and measures nothing again");
}

#[test]
fn flags_alone_describe_a_suite() {
    let project = Project::empty();
    project.write("n", "10\n").write("suite.py", SUITE.replace("EXTRA", ""));
    let flags = "--edit n --eval 'python3 suite.py' --results jsonl";
    project
        .optimize(&format!("{flags} --budget 1 --proposer-command 'echo 40 > n'"))
        .says("held-out")
        .says("improved");
    project.run("optimize --run-name r --resume --results junit").exits(2).says("--results was \"jsonl\"");
    project.run(&format!("optimize {flags} --minimize '(.)'")).exits(2).says("cannot be used with");
}

#[test]
fn a_list_command_names_the_cases() {
    let project = project_with(&[], json!({"list_command": "printf 'q01\\nq20\\nq99\\n'"}));
    project.optimize("--budget 0").says("it was asked for `q99`");
    let scores: Vec<_> =
        trials(&project, 0).iter().take(3).map(|it| json!([it["case"], it["score"]])).collect();
    assert_eq!(json!(scores), json!([["q01", 1.0], ["q20", 0.0], ["q99", 0.0]]));
    assert_eq!(project.noted("starts"), ["10 3"; 3], "two passes and the verdict, but no first run");
}

#[test]
fn a_list_that_fits_no_result_stops_the_run_and_shows_both_kinds_of_id() {
    let project = project_with(&[], json!({"list_command": "printf 'one\\ntwo\\n'"}));
    project.run("optimize").exits(1).says("it was asked for `one`, `two`, and reported `q00`");
    for (command, problem) in [("true", "printed no id"), ("echo a; exit 3", "exited with status 3")] {
        project_with(&[], json!({"list_command": command})).run("optimize").exits(1).says(problem);
    }
}

#[test]
fn a_missing_case_fails_and_a_suite_that_wrote_nothing_has_no_score() {
    let project =
        project_with(&["if n == 41 and at > 4: sys.exit(1)", "if n == 42: sys.exit('no model')"], json!({}));
    project.proposals(&["echo 41 > n", "echo 42 > n"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["discard", "crash"]));
    assert_eq!(project.column("objective"), json!([0.125, null]));
    let missing = trial_of(&project, 1, "q05");
    assert_eq!((&missing["status"], &missing["score"]), (&json!("failed"), &json!(0.0)));
    let silent = trial_of(&project, 2, "q05");
    assert_eq!(silent["score"], Value::Null);
    assert!(silent["feedback"].as_str().unwrap().contains("no model"), "{silent}");
}

#[test]
fn leaving_cases_out_never_wins_where_lower_is_better() {
    let project = project_with(&["row = {'id': name, 'score': 5}", "if n == 11 and at: continue"], json!({}));
    project.config(json!({"direction": "minimize"})).proposals(&["echo 11 > n"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["crash"]));
}

#[test]
fn a_timeout_keeps_the_cases_that_were_finished() {
    let project = project_with(
        &["if n == 40 and at == 20: results.write('{\"id'); results.flush(); time.sleep(600)"],
        json!({"timeout_seconds": 5}),
    );
    project.proposals(&["echo 40 > n"]).optimize("--repeats 1");
    assert_eq!(trial_of(&project, 1, "q19")["status"], "passed");
    assert_eq!(trial_of(&project, 1, "q20")["status"], "timeout");
}

#[test]
fn only_the_cases_that_met_an_outage_are_run_again() {
    let outage = "if at == 3 and len(asked) > 1: row = {'id': name, 'score': 0, 'feedback': 'openai.RateLimitError: slow down'}";
    let retry = json!({"retry": {"attempts": 2, "initial_seconds": 0.01}});
    let project = project_with(&[ONLY_ASKED, outage], json!({}));
    project.config(retry.clone()).optimize("--budget 0 --repeats 1").says("trying again");
    assert_eq!(project.noted("starts"), ["10 0", "10 40", "10 1", "10 40", "10 1"], "the verdict's pass too");
    assert_eq!(trial_of(&project, 0, "q03")["score"], 1.0);

    let project = project_with(&[ONLY_ASKED, outage], json!({"outage_pattern": ""}));
    project.config(retry).optimize("--budget 0 --repeats 1");
    assert_eq!(trial_of(&project, 0, "q03")["score"], 0.0);
}

#[test]
fn a_first_run_that_fails_can_be_mended_and_resumed() {
    let project =
        project_with(&["if not os.path.exists(os.environ['OUT'] + '/key'): sys.exit('no key')"], json!({}));
    project.config(json!({"auto_split": true}));
    project.run("optimize --run-name r").exits(1).says("gave no list of cases for `evals`").says("no key");
    assert_eq!(project.board()["status"], "failed");
    project.shell("touch \"$OUT/key\"");
    project.optimize("--resume --budget 0");
    assert_eq!(trials(&project, 0).len(), 2 * 20);
}

#[test]
fn a_first_run_that_crashes_halfway_is_warned_of() {
    let project = project_with(&["if at == 7: raise KeyError('lost')"], json!({}));
    project.optimize("--budget 0").says("may have more cases than its first run reported");
}

#[test]
fn check_counts_the_cases_unless_it_is_quick() {
    let project = project_with(&[], json!({}));
    project.config(json!({"auto_split": true}));
    project.run("check --quick").says("cases: not known until the suite has run");
    assert!(project.noted("starts").is_empty());
    let rows = project.run("check --json").json();
    assert!(rows[0]["detail"].as_str().unwrap().ends_with("cases: 20 search, 20 test"), "{rows}");
    assert!(
        rows.as_array().unwrap().iter().any(|row| row["check"] == "baseline" && row["status"] == "ok"),
        "{rows}"
    );
    project.write("suite.py", "").run("check").exits(1).says("wrote no results");
}

#[test]
fn an_ablation_compares_all_cases_of_a_suite() {
    let project = project_with(&["row['passed'] = os.path.exists('AGENTS.md')"], json!({}));
    project.write("baseline/AGENTS.md", "Pass.\n").config(json!({"auto_split": true}));
    let ablation = project.run("ablate --json").exits(0).json();
    assert_eq!((&ablation["status"], &ablation["cases"]), (&json!("improved"), &json!(40)));
}

#[test]
fn an_experiment_knows_a_suites_cases_after_its_pilot() {
    let project = project_with(&[ONLY_ASKED], json!({}));
    project.config(json!({"auto_split": true})).proposals(&["echo 40 > n"]);
    let trials =
        || project.run("experiment --trials 2 --estimate --json").exits(0).json()[0]["trials"].clone();
    assert_eq!(trials(), Value::Null);
    project.run("experiment --trials 2 --pilot").exits(0);
    assert!(trials().as_u64() > Some(2 * 3 * 20), "{}", trials());
    let ran = project.run("experiment --trials 2").exits(0).says("passed 40 of 40 trials");
    assert!(!ran.stdout.contains("only measures fit"), "{}", ran.stdout);
}

#[test]
fn a_suite_that_would_retry_for_ever_is_ended_once_its_try_is_void() {
    let provider = Provider::start(|_| status(503, "down"));
    let harness = "import time\nfor _ in range(300): call(messages=[]); time.sleep(1)\nopen(os.environ['OUT'] + '/gave-up', 'w')";
    let project = provider.project("stdin", 1, harness);
    project.tasks(json!([{"id": "s", "type": "suite", "command": "python3 harness.py"}]));
    project.config(json!({"model": provider.model(json!({"retries": 0})), "retry": {"attempts": 1}}));
    project.run("optimize --run-name r").exits(1).says("down");
    assert!(!project.out.join("gave-up").exists());
}

#[test]
fn leaving_out_the_cases_that_score_below_zero_never_wins() {
    let project = project_with(
        &["row = {'id': name, 'score': 1 if at < 8 else -1}", "if n == 11 and at == 8: sys.exit(1)"],
        json!({}),
    );
    project.proposals(&["echo 11 > n"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["crash"]));
}
