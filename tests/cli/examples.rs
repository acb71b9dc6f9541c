//! The example projects, as the README runs them.

use serde_json::json;

use crate::common::Project;

#[test]
fn the_quick_start_raises_held_out_accuracy() {
    let project = Project::copy_of(&["metaharness.json", "baselines", "proposers"]);
    project.optimize("--budget 2").says("Verdict: improved").says("metaharness diff");
    let verdict = &project.board()["verdict"];
    assert_eq!((&verdict["on"], &verdict["baseline"]), (&json!("test"), &json!(0.0)));
    assert!(verdict["best"].as_f64().unwrap() > 0.4, "{verdict}");
}

#[test]
fn the_stand_in_fits_the_coding_tool_and_no_held_out_gain_is_claimed() {
    let project = Project::copy_of(&["baselines/coding-tool/."]);
    project.optimize("--budget 2").says("a stand-in");
    assert_eq!(project.column("outcome"), json!(["keep", "no-change"]));
    assert_eq!(project.board()["verdict"]["status"], "inconclusive");
}
