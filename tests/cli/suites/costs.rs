//! All that a suite's runs cost is booked, the cases that nobody asked for included.

use serde_json::json;

use super::{ONLY_ASKED, project_with, trial_of};
use crate::common::Project;

const PAID: [&str; 2] =
    ["row['metrics'] = {'cost_usd': 0.25}", "print(name, file=open(os.environ['OUT'] + '/bill', 'a'))"];

fn spent(project: &Project) -> f64 {
    project.jsonl("runs/r/spend.jsonl").iter().filter_map(|entry| entry["usd"].as_f64()).sum()
}

fn bill(project: &Project) -> f64 {
    project.noted("bill").len() as f64 * 0.25
}

#[test]
fn the_books_equal_the_bill_whether_or_not_the_list_is_heeded() {
    for filter in [ONLY_ASKED, ""] {
        let project = project_with(&[filter, PAID[0], PAID[1]], json!({}));
        project.config(json!({"auto_split": true})).proposals(&["echo 40 > n"]).optimize("");
        assert_eq!(spent(&project), bill(&project));
        assert_eq!(super::trials(&project, 1)[0]["metrics"]["cost_usd"], 0.25);
    }
}

#[test]
fn a_cap_allows_for_the_cases_that_were_not_asked_for() {
    let project = project_with(&PAID, json!({}));
    project.config(json!({"auto_split": true})).proposals(&["echo 40 > n"]).optimize("--max-usd 27");
    assert_eq!(project.board()["stop_reason"], "max-usd");
    assert_eq!(bill(&project), 20.0);
}

#[test]
fn a_cost_of_the_whole_run_is_shared_by_its_cases() {
    let total = "if at == 0: print(json.dumps({'cost_usd': 10}), file=open(os.environ['METAHARNESS_TRACE_FILE'], 'a'))";
    let project = project_with(&[total], json!({}));
    project.optimize("--budget 0 --repeats 1");
    assert_eq!(trial_of(&project, 0, "q07")["metrics"]["cost_usd"], 0.25);
    assert_eq!(spent(&project), 40.0);
}

#[test]
fn tokens_without_a_price_beside_priced_ones_are_warned_of_and_the_known_part_counts_once() {
    let project = project_with(&["row['metrics'] = {'tokens': 50} if at else {'cost_usd': 1}"], json!({}));
    project.optimize("--budget 0 --repeats 1").says("has a price for only some of its tokens");
    assert_eq!(spent(&project), project.noted("starts").len() as f64);
    assert_eq!(project.board()["unpriced_steps"], 0);
}

#[test]
fn a_case_that_used_no_model_is_free_beside_paid_ones() {
    let project = project_with(&["row['metrics'] = {} if at else {'cost_usd': 1}"], json!({}));
    let ran = project.config(json!({"score": "score - cost_usd"})).optimize("--budget 0 --repeats 1");
    assert!(!ran.stderr.contains("only some of its tokens"));
    assert_eq!(trial_of(&project, 0, "q01")["metrics"]["cost_usd"], 0.0);
}

#[test]
fn a_try_that_asks_for_another_is_paid_for() {
    let again = "if at == 2 and not os.path.exists(flag := os.environ['OUT'] + '/flag'): open(flag, 'w'); sys.exit(75)";
    let project = project_with(&[again, PAID[0], PAID[1]], json!({}));
    project.config(json!({"retry": {"initial_seconds": 0.01}})).optimize("--budget 0 --repeats 1");
    assert_eq!((spent(&project), bill(&project)), (40.5, 40.5));
}

#[test]
fn a_void_try_that_states_its_cost_in_the_results_and_in_the_trace_is_paid_for_once() {
    let again = "if at == 2 and not os.path.exists(flag := os.environ['OUT'] + '/flag'): open(flag, 'w'); sys.exit(75)";
    let traced = "print(json.dumps(row), file=open(os.environ['METAHARNESS_TRACE_FILE'], 'a'))";
    let project = project_with(&[again, PAID[0], PAID[1], traced], json!({}));
    project.config(json!({"retry": {"initial_seconds": 0.01}})).optimize("--budget 0 --repeats 1");
    assert_eq!((spent(&project), bill(&project)), (40.5, 40.5));
}

#[test]
fn the_last_try_is_paid_for_when_the_retries_run_out() {
    let project = project_with(&["if at == 2: sys.exit(75)", PAID[0], PAID[1]], json!({}));
    project.config(json!({"retry": {"attempts": 2, "initial_seconds": 0.01}}));
    project.run("optimize --run-name r --budget 0").exits(1).says("still unavailable after 2 tries");
    assert_eq!((spent(&project), bill(&project)), (1.0, 1.0));
}

#[test]
fn neither_retries_nor_runs_that_break_off_overrun_the_cap() {
    let outage = "if at == 3 and n > 10: row.update(passed=False, feedback='openai.APITimeoutError')";
    let cut_off = "if at == 39 and n > 10: results.write('{'); break";
    for fault in [outage, cut_off] {
        let project = project_with(&[PAID[0], PAID[1], fault], json!({}));
        project.config(json!({"retry": {"initial_seconds": 0.01}})).proposer("echo $(( RANDOM + 11 )) > n");
        project.optimize("--budget 12 --repeats 1 --max-usd 75");
        assert_eq!(project.board()["stop_reason"], "max-usd");
        assert!((50.0..=75.0).contains(&bill(&project)), "{}", bill(&project));
    }
}
