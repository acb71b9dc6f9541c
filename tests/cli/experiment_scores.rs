//! How an experiment compares tasks that give a number.

use serde_json::{Value, json};

use crate::common::Project;
use crate::experiment::{experiment, plan, quiz, results};

#[test]
fn variants_of_a_metric_are_compared_on_the_score_in_its_direction() {
    let project = Project::number();
    let command = "echo $((LOSS + METAHARNESS_SEED % 50))";
    project
        .config(json!({"direction": "minimize"}))
        .tasks(json!([{"id": "loss", "type": "metric", "command": command}]));
    let variants = json!([{"name": "old", "env": {"LOSS": "12"}}, {"name": "new", "env": {"LOSS": "10"}}]);
    plan(&project, json!({"variants": variants, "trial_count": 6}));
    experiment(&project, "").exits(0).says("new scores better (lower) than old.").says("these tasks only");
    let pair = &project.run("stats out --json").exits(0).json()["score_comparisons"][0];
    assert_eq!(
        json!([pair["delta"], pair["better"], pair["over"], pair["pairs"]]),
        json!([-2.0, "new", "repeats", 6])
    );
}

#[test]
fn when_lower_is_better_a_crash_has_no_score_in_the_results() {
    let project = quiz();
    project.config(json!({"direction": "minimize"})).write("broken/harness.sh", "exit 1");
    plan(&project, json!({"variants": [{"name": "works"}, {"name": "crashes", "overlay": "broken"}]}));
    experiment(&project, "").exits(1).says("No configuration is shown to score better");
    let crashed: Vec<_> = results(&project).into_iter().filter(|row| row["config"] == "crashes").collect();
    assert!(!crashed.is_empty() && crashed.iter().all(|row| row["score"].is_empty()));
}

#[test]
fn the_repeats_of_one_searchs_winner_count_as_one_difference() {
    let project = Project::number();
    let command = "echo $(( $(cat n) + METAHARNESS_SEED % 3 ))";
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project
        .proposer("echo $(( 100 + $(echo $METAHARNESS_SEED $METAHARNESS_MODEL | cksum | cut -c1-2) )) > n");
    plan(&project, json!({"backends": ["command"], "models": ["a", "b"], "trial_count": 3}));
    experiment(&project, "").exits(0).says("other searches may rank the arms otherwise");
    let found = project.run("stats out --json").exits(0).json();
    let pairs = found["score_comparisons"].as_array().unwrap();
    assert_eq!(pairs.len(), 3);
    assert!(pairs.iter().all(|pair| pair["over"] == "searches" && pair["pairs"] == 3), "{pairs:?}");

    project.shell("rm -r out runs");
    plan(&project, json!({"backends": ["command"], "models": ["a", "b"], "trial_count": 2}));
    experiment(&project, "").exits(0);
    let found = project.run("stats out --json").exits(0).json();
    let is_of_searches = |pair: &&Value| pair["a"] != "baseline" && pair["b"] != "baseline";
    let pair = found["score_comparisons"].as_array().unwrap().iter().find(is_of_searches).unwrap();
    assert_eq!(
        [&pair["over"], &pair["pairs"], &pair["p_value"]],
        [&json!("searches"), &json!(2), &json!(null)]
    );
    project.run("stats out").says("takes at least 3 searches of each");
}

#[test]
fn scores_whose_direction_is_unknown_are_not_compared() {
    let project = Project::number();
    project.tasks(json!([{"id": "loss", "type": "metric", "command": "echo ${LOSS:-$(cat n)}"}]));
    project.config(json!({"direction": "minimize"}));
    let variants = json!([{"name": "old", "env": {"LOSS": "12"}}, {"name": "new", "env": {"LOSS": "10"}}]);
    plan(&project, json!({"variants": variants}));
    experiment(&project, "").exits(0);
    let scores = |of: &str| project.run(&format!("stats {of} --json")).exits(0).json()["scores"].clone();
    assert_eq!(scores("out")[0]["minimize"], true);
    project.write("out/results.csv", project.read("out/results.csv").replace("minimize", "other"));
    assert_eq!(scores("out"), json!([]));
    project.run("stats out").says("does not say that lower is better");

    project.config(json!({"score": "100 - score"})).proposer("echo 11 > n").optimize("");
    assert_eq!(scores("runs/r"), json!([]));
    project.shell("rm -r out runs");
    experiment(&project, "").exits(0);
    assert_eq!([scores("out"), scores("out/results.csv")], [json!([]), json!([])]);
    assert!(results(&project).iter().any(|row| row["task_score"].starts_with("12")));
}

#[test]
fn a_fixed_variant_has_a_score_and_a_tiny_cost_has_no_exponent() {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "command", "command": r#"echo '{"cost_usd": 0.0000512}'"#}]));
    plan(&project, json!({"variants": [{"name": "only"}]}));
    for flags in ["--pilot", ""] {
        let ran = experiment(&project, flags).exits(0).says("failed  score  dollars").says("0.000051");
        assert!(!ran.stdout.contains("5.120e-5"), "{}", ran.stdout);
    }
}
