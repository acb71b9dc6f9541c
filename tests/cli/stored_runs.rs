//! Runs and experiments of format 1, made and killed by the first version that wrote it, go on here.

use serde_json::{Value, json};

use crate::common::Project;

fn unpacked(name: &str) -> Project {
    // An experiment's arms are named after the folder in which it began.
    let project = Project::in_folder("project");
    project.shell(&format!(
        "tar xzf '{}/tests/fixtures/{name}.tar.gz' --no-same-owner",
        env!("CARGO_MANIFEST_DIR")
    ));
    project
}

#[test]
fn every_type_of_task_and_every_grader_keeps_its_hash() {
    let project = Project::number();
    project.shell("git init -q; echo a > a; git add a; git commit -qm Start");
    project.write("c.csv", "input,expected,id\n1,1,7\n").write("p.csv", "input,expected\n1,assert True\n");
    project.write("tasks.json", include_str!("../fixtures/task-hashes.json"));
    // The harnesses of the `pytest` and `rubric` tasks fail, so neither grader runs.
    project.config(
        json!({"setup_command": "true", "judge": {"base_url": "http://127.0.0.1:9", "name": "unused"}}),
    );
    project.optimize("--budget 0 --repeats 1");
    let trials = project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl");
    let hashes: Value =
        trials.iter().map(|trial| (trial["task"].as_str().unwrap(), trial["task_hash"].clone())).collect();
    assert_eq!(
        hashes,
        json!({"12": "522187a189fb",
"command": "1bded1d067f5",
"metric": "b43870118aba",
"plain": "a18a8534f57b",
"named": "36bb12e9dda8",
"empty": "95d03c0b2575",
"numeric": "5c4c45b3ee3a",
"line": "fa46c073fbfa",
"typed": "3fee6e0f4464",
"pytest": "8a5008e19521",
"rubric": "b8a708f84e4c",
"agent": "00b712956bd2"})
    );
}

#[test]
fn a_killed_run_of_agent_tasks_resumes_without_paying_twice() {
    let project = unpacked("format-1-agent");
    assert_eq!(project.ledger().len(), 1);
    // It was killed in the first round, with the proposal made and two of the candidate's six trials done.
    project.optimize("--resume").says("Verdict: improved").says("the solver's solve.sh was not hashed");
    assert_eq!((project.noted("proposed").len(), project.noted("solved").len()), (0, 4 + 24));
    let board = project.board();
    assert_eq!((&board["spent_usd"], &board["unpriced_steps"]), (&json!(19.0), &json!(1)));
    project.run("report r --out page.html").exits(0);

    project.shell("echo '# changed' >> solve.sh");
    project.run("optimize --resume").exits(2).says("solve.sh changed since the run began");
}

#[test]
fn a_killed_and_frozen_experiment_resumes_and_says_which_arm_lacked_its_variables() {
    let project = unpacked("format-1-experiment");
    project.run("report experiments/e --out ../out/page.html").exits(0);
    // Two of its three cells were finished, and the last had one of its two trials.
    let resumed = project.run("experiment --config matrix.json").exits(0).says("2 of them finished earlier");
    let lacked = "/hinted` has `agent` trials that ran without its `env`";
    resumed.says(lacked);
    assert_eq!((project.noted("proposed").len(), project.noted("solved").len()), (0, 1));
    assert_eq!(project.read("experiments/e/results.csv").lines().count(), 1 + 12);

    project.run("experiment --config matrix.json").exits(0).says(lacked);
    project.run("stats experiments/e").exits(0).says("without its `env`");
}
