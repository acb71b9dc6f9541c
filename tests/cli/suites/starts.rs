//! A suite is screened as a data set is, unless that would save nothing.

use serde_json::json;

use super::{ONLY_ASKED, project_with};

/// The last cases pass at random, so that the race screens.
const NOISE: &str = "if at > 33: row['passed'] = (at + int(os.environ['METAHARNESS_REPEAT'])) % 2 == 0";

/// How many cases each start was asked for on a candidate that fails them all.
fn asked_of_a_bad_candidate(extra: &[&str]) -> Vec<String> {
    let project = project_with(extra, json!({}));
    project.write("baseline/n", "34\n").proposals(&["echo 0 > n"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["discard"]));
    project.noted("starts").iter().filter_map(|line| line.strip_prefix("0 ")).map(str::to_owned).collect()
}

#[test]
fn a_bad_candidate_is_dropped_after_a_few_dear_cases() {
    assert_eq!(asked_of_a_bad_candidate(&[ONLY_ASKED, NOISE, "row['cost_usd'] = 1"]), ["12"]);
}

#[test]
fn a_command_that_ignores_the_list_is_not_screened() {
    assert_eq!(asked_of_a_bad_candidate(&[NOISE, "row['cost_usd'] = 1"]), ["40"]);
}

#[test]
fn a_command_that_is_slow_to_start_is_not_screened() {
    // One case takes longer than all of them here, so no load on the machine can turn the comparison round.
    let start = "if at == 0 and len(asked) == 1: time.sleep(3)";
    assert_eq!(asked_of_a_bad_candidate(&[start, ONLY_ASKED, NOISE]), ["40"]);
}
