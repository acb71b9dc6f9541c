//! A grader, an environment, an executor and a strategy that the loop knows only by their traits.

use serde_json::json;

use super::doubles::{KeepAll, Unreliable};
use super::project::Project;
use crate::config::Overrides;
use crate::store::RunStatus;

#[test]
fn a_data_set_runs_in_another_environment_under_a_new_grader() {
    let project = Project::new(&["123456789", "12345678901"], json!({}));
    let grader = json!({"type": "length", "slack": 1});
    project.write("tasks.json", json!([{"id": "long", "type": "dataset", "path": "cases.json", "command": "print text.txt", "grader": grader}]));
    let cases = [4, 10, 12, 20].map(|length| json!({"input": "?", "expected": "x".repeat(length)}));
    project.write("cases.json", json!(cases));
    let run = project.optimize();
    assert_eq!(run.scores(), [Some(0.25), Some(0.5), Some(0.75)]);
    assert_eq!(run.outcomes(), ["baseline", "keep", "keep"]);
}

#[test]
fn the_strategy_chooses_the_parents_and_decides_the_contests() {
    let run = Project::new(&["a b c", "a"], json!({}))
        .optimize_with(Overrides::default(), |plan| plan.strategy = Box::new(KeepAll));
    assert_eq!((run.parents(), run.outcomes()), (vec![0, 0], vec!["baseline", "keep", "keep"]));
    assert_eq!(run.manifests[2].outcome_summary, "it is newer");
}

fn losing(loses: &[usize], project: &Project) -> super::project::Results {
    project.optimize_with(Overrides::default(), |plan| {
        plan.executor = Box::new(Unreliable { loses: loses.to_vec(), ..Unreliable::default() });
    })
}

#[test]
fn a_candidate_that_loses_its_workers_has_crashed_and_its_sibling_goes_on() {
    let project = Project::new(&["a b c d", "a b c"], json!({"proposal_batch_size": 2, "default_budget": 1}));
    let run = losing(&[1], &project);
    assert_eq!(run.outcomes(), ["baseline", "crash", "keep"]);
    assert_eq!(run.manifests[1].outcome_summary, "gave no score anywhere");
}

#[test]
fn losing_every_candidate_three_rounds_running_stops_the_run_until_it_is_resumed() {
    let project = Project::new(&["a", "b", "c", "a b c"], json!({}));
    let run = losing(&[1, 2, 3], &project);
    assert_eq!(
        run.error.as_deref(),
        Some("in 3 rounds in a row, every candidate lost its workers.\nAdd memory.")
    );
    assert_eq!(run.outcomes(), ["baseline", "crash", "crash"]);
    assert_eq!(losing(&[1, 2, 3], &project).outcomes(), ["baseline", "crash", "crash", "crash", "keep"]);
}

#[test]
fn losing_the_baseline_is_the_fault_of_the_run() {
    let run = losing(&[0], &Project::new(&["a b c"], json!({})));
    assert_eq!((run.board.status, run.error.as_deref()), (RunStatus::Failed, Some("c0000 was lost")));
    assert!(run.manifests.is_empty());
}
