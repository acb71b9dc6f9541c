//! No trial from a changed scorer counts.

use std::fs;

use serde_json::json;

use crate::common::{Project, wait_until};

const SCORER: &str = "cat n\n";
const GRADER: &str = "grep -q '\"output\":\"yes\"'\n";
const TRIALS: &str = "runs/r/candidates/c0001/evaluation/trials.jsonl";

/// The candidate's first trial waits for `$OUT/go` before it runs the scorer, and for `$OUT/end` after it.
fn paused(files: usize) -> Project {
    let project = Project::number();
    let wait = |name: &str| format!("until [ -e $OUT/{name} ]; do sleep 0.01; done");
    let command = format!(
        "if [ -e edit ]; then echo >> $OUT/runs; {}; fi; sh \"$METAHARNESS_PROJECT_DIR/score.sh\"; \
         if [ -e edit ]; then echo >> $OUT/scored; {}; fi; echo '{{\"score\": '$(cat $OUT/value)', \"metrics\": {{\"cost_usd\": 1}}}}'",
        wait("go"),
        wait("end")
    );
    let command = command.replace("score.sh\";", "score.sh\" > $OUT/value;");
    for number in 0..=files {
        project.write(&format!("data/{number}"), "");
    }
    project.write("score.sh", SCORER).proposals(&["touch edit"]);
    project.tasks(json!([{"id": "t", "type": "metric", "command": command, "files": ["data"]}]));
    project
}

fn signal(project: &Project, name: &str) {
    fs::write(project.out.join(name), "").unwrap();
}

/// Lets the waiting trial be scored by a scorer that prints 999.
fn score_with_edit(project: &Project) {
    wait_until("the trial", || !project.noted("runs").is_empty());
    project.write("score.sh", "echo 999\n");
    signal(project, "go");
    wait_until("the score", || !project.noted("scored").is_empty());
}

#[test]
fn a_trial_is_run_again_if_the_scorer_was_edited_and_put_back() {
    // With many files, the kernel reports changes.
    for files in [0, 200] {
        let project = paused(files);
        let mut run = project.start("");
        score_with_edit(&project);
        project.write("score.sh", SCORER);
        signal(&project, "end");
        assert!(run.wait().unwrap().success());
        assert_eq!(
            (project.column("objective"), project.column("outcome")),
            (json!([10.0]), json!(["discard"]))
        );
        let kept = project.jsonl(TRIALS).len();
        assert_eq!(project.noted("runs").len(), kept + 1);
        assert!(project.read("runs/r/events.jsonl").contains("score.sh was touched during the run"));

        // The void trial was paid for too.
        let stored = crate::common::files_holding(&project.dir.join("runs/r/candidates"), "\"task_hash\"");
        let trials: usize = stored.iter().map(|file| fs::read_to_string(file).unwrap().lines().count()).sum();
        assert_eq!(project.board()["spent_usd"], json!(trials as f64 + 1.0));
    }
}

#[test]
fn an_editor_s_save_of_the_same_bytes_does_not_stop_the_run() {
    let project = paused(0);
    let mut run = project.start("");
    wait_until("the trial", || !project.noted("runs").is_empty());
    project.shell(
        "mv score.sh score.sh~; touch tasks.json metaharness.json $OUT/go $OUT/end; cp score.sh~ score.sh",
    );
    assert!(run.wait().unwrap().success());
    assert_eq!(project.column("objective"), json!([10.0]));
}

/// Every answer is wrong, and the candidate's trials wait for `$OUT/go1`, `$OUT/go2` and so on.
fn graded() -> Project {
    let project = Project::number();
    let rows: String = (0..8).map(|number| format!("{number},yes\n")).collect();
    let harness = "read case; if [ -e edit ] && [ ! -e $OUT/mended ]; then echo >> $OUT/runs; \
        until [ -e $OUT/go$(wc -l < $OUT/runs) ]; do sleep 0.01; done; fi; echo no";
    project.write("rows.csv", format!("input,expected\n{rows}")).write("grade.sh", GRADER);
    project.tasks(json!([{"id": "set", "type": "dataset", "path": "rows.csv", "command": harness, "grader": {"command": "sh grade.sh"}}]));
    project.proposals(&["touch edit"]);
    project
}

/// Lets the candidate's first two trials be graded by a grader that passes everything.
fn grade_with_edit(project: &Project) {
    for trials in 1..=2 {
        wait_until("a trial", || project.noted("runs").len() == trials);
        project.write("grade.sh", "exit 0\n");
        signal(project, &format!("go{trials}"));
    }
    wait_until("the third trial", || project.noted("runs").len() == 3);
}

#[test]
fn a_run_goes_on_if_the_grader_is_back_when_its_free_trials_end() {
    if !Project::has_sandbox() {
        return;
    }
    let project = graded();
    let mut run = project.start("");
    grade_with_edit(&project);
    project.write("grade.sh", GRADER).shell("touch $OUT/mended $OUT/go3");
    assert!(run.wait().unwrap().success());
    let trials = project.jsonl(TRIALS);
    assert!(trials.len() >= 3 && trials.iter().all(|trial| trial["score"] == 0.0));
    assert_eq!(project.column("outcome"), json!(["discard"]));
}

#[test]
fn a_paid_trial_of_a_changed_scorer_stops_the_run() {
    let project = paused(0);
    let mut run = project.start("");
    score_with_edit(&project);
    signal(&project, "end");
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert_eq!((project.noted("runs").len(), &project.board()["stop_reason"]), (1, &json!("tampering")));
}

#[test]
fn a_changed_grader_s_trials_never_reach_the_disk_so_a_kill_leaves_none() {
    if !Project::has_sandbox() {
        return;
    }
    let project = graded();
    let mut run = project.start("");
    grade_with_edit(&project);
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(project.read(TRIALS), "");
    project.run("optimize --resume").exits(2).says("grade.sh changed");
    signal(&project, "mended");
    project.write("grade.sh", GRADER).optimize("--resume");
    assert_eq!(project.column("outcome"), json!(["discard"]));
}

#[test]
fn a_process_for_many_cases_goes_on_with_those_that_are_left() {
    let project = Project::number();
    let rows: String = (1..=4).map(|number| format!("{number},{number}\n")).collect();
    let harness = r#"while read line; do id=$(echo "$line" | sed 's/.*"id":"\([0-9]*\)".*/\1/'); echo $id >> $OUT/asked
        if [ $id = 3 ] && [ ! -e $OUT/once ]; then touch $OUT/once; until [ -e $OUT/go ]; do sleep 0.01; done; fi
        echo "{\"id\": \"$id\", \"output\": \"$id\"}"; done"#;
    project.write("rows.csv", format!("input,expected\n{rows}"));
    project.tasks(json!([{"id": "set", "type": "dataset", "path": "rows.csv", "protocol": "jsonl", "command": harness}]));
    let trials = project.dir.join(TRIALS.replace("c0001", "c0000"));
    let mut run = project.start("--budget 0 --repeats 1");
    wait_until("two trials", || fs::read_to_string(&trials).is_ok_and(|text| text.lines().count() == 2));
    project.shell("touch rows.csv $OUT/go");
    assert!(run.wait().unwrap().success());
    let saved = project.jsonl(trials.to_str().unwrap());
    let cases: Vec<_> = saved.iter().filter(|it| it["repeat"] == 0).map(|it| it["case"].clone()).collect();
    assert_eq!(
        (json!(cases), &project.board()["best_objective"]),
        (json!(["1", "2", "3", "4"]), &json!(1.0))
    );
    let asked = project.noted("asked");
    let count = |id: &str| asked.iter().filter(|other| *other == id).count();
    assert_eq!(count("3"), count("1") + 1);
}

#[test]
fn a_candidate_that_swaps_the_scorer_and_swaps_it_back_gains_nothing() {
    let project = Project::number();
    let command = "sh before.sh; sh \"$METAHARNESS_PROJECT_DIR/score.sh\"; sh after.sh";
    project.write("score.sh", SCORER).write("baseline/before.sh", "").write("baseline/after.sh", "");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": command}]))
        .config(json!({"sandbox": "off"}));
    let put = |text: &str, file: &str| {
        format!("echo 'echo {text} > \"$METAHARNESS_PROJECT_DIR/score.sh\"' > {file}")
    };
    project.proposals(&[&format!("{}; {}", put("echo 999", "before.sh"), put("cat n", "after.sh"))]);
    project.run("optimize --run-name r").exits(1).says("score.sh changed");
    assert_eq!(
        (project.column("outcome"), project.read(TRIALS)),
        (json!(["scope-violation"]), String::new())
    );
}

#[test]
fn a_task_that_touches_its_own_scorer_or_writes_a_file_beside_it_still_works() {
    let project = Project::number();
    let command = "chmod +x \"$METAHARNESS_PROJECT_DIR/score.sh\"; \"$METAHARNESS_PROJECT_DIR/score.sh\"";
    project
        .write("score.sh", "#!/bin/sh\ncp n \"$(dirname \"$0\")/last.txt\"; cat n\n")
        .write("last.txt", "");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": command}]))
        .config(json!({"sandbox": "off"}));
    project.proposals(&["echo 11 > n", "echo 12 > n"]);
    project.optimize("--budget 1").says("last.txt, score.sh is written by every trial of the baseline");
    project.optimize("--resume --budget 2");
    assert_eq!(project.column("objective"), json!([11.0, 12.0]));
    project
        .write("score.sh", "#!/bin/sh\necho 99\n")
        .run("optimize --resume")
        .exits(2)
        .says("score.sh changed");
}

#[test]
fn a_link_to_the_scorer_cannot_be_pointed_elsewhere() {
    let project = Project::number();
    project.write("one.sh", SCORER).write("two.sh", "echo 999").shell("ln -s one.sh score.sh");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": "sh \"$METAHARNESS_PROJECT_DIR/score.sh\""}]));
    project.optimize("--budget 0");
    project.shell("ln -sf two.sh score.sh");
    project.run("optimize --resume").exits(2).says("score.sh changed");
}
