//! Kills, resumes and the lock.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::{Project, wait_until, without_time};

/// Hangs, once, when `$OUT/hang-NAME` exists, and says so.
const TRAP: &str =
    "trap_at() { if rm \"$OUT/hang-$1\" 2>/dev/null; then touch $OUT/hanging; sleep 600; fi; }";

fn logged_project() -> Project {
    let project = Project::number();
    let harness = format!(
        "{TRAP}; x=$(cat); t=$(cat n)-$x-$METAHARNESS_REPEAT; trap_at $t; echo $t >> $OUT/paid; [ $x -le $(cat n) ] && echo yes"
    );
    project.write("d.csv", "input,expected\n10,yes\n11,yes\n12,yes\n13,yes\n");
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": harness}]));
    let propose = "trap_at $METAHARNESS_CANDIDATE_ID; echo $METAHARNESS_CANDIDATE_ID >> $OUT/paid; echo $(( $(cat n) + 1 )) > n";
    project.proposer(&format!("{TRAP}; {propose}")).config(json!({"default_budget": 3}));
    project
}

#[test]
fn kills_and_interrupts_pay_for_nothing_twice_and_end_with_the_same_ledger() {
    let (unbroken, project) = (logged_project(), logged_project());
    unbroken.optimize("");
    let stops = [
        ("10-12-1", Signal::KILL),
        ("c0002", Signal::INT),
        ("12-12-0", Signal::KILL),
        ("13-11-1000000", Signal::KILL),
    ];
    for (point, signal) in stops {
        project.shell(&format!("rm -f $OUT/hanging; touch $OUT/hang-{point}"));
        let mut child = project.start("--resume");
        wait_until(point, || project.out.join("hanging").exists());
        assert_eq!(project.run("inspect r --json").exits(0).json()["status"], "running");
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        for report in ["inspect", "ledger --tsv", "summarize", "compare r"] {
            project.run(report).exits(0);
        }
        assert_eq!(project.run("summarize --json").json()[0]["status"], "interrupted");
    }
    project.run("optimize --resume").exits(0);
    assert_eq!(
        (project.ledger(), without_time(&project.board()["verdict"])),
        (unbroken.ledger(), without_time(&unbroken.board()["verdict"]))
    );
    let paid = project.noted("paid");
    assert_eq!(
        (paid.len(), paid.iter().collect::<HashSet<_>>().len()),
        (unbroken.noted("paid").len(), paid.len())
    );
    project.optimize("--resume");
    assert_eq!(project.noted("paid"), paid, "a finished run costs nothing more");
}

#[test]
fn in_a_shared_checkout_only_tasks_that_left_files_run_again() {
    let project = Project::number();
    let task = |id: &str, command: &str| json!({"id": id, "type": "command", "command": format!("{TRAP}; echo {id} >> $OUT/ran; {command}")});
    project.tasks(json!([
        task("build", "touch built"),
        task("lint", "true"),
        task("test", "trap_at test; test -e built")
    ]));
    project.shell("touch $OUT/hang-test");
    let mut child = project.start("--budget 0 --accept greedy");
    wait_until("the last task", || project.out.join("hanging").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    project.optimize("--resume").says("best_objective=1.000");
    assert_eq!(project.noted("ran")[..5], ["build", "lint", "test", "build", "test"]);
}

#[test]
fn a_second_process_and_a_taken_name_are_refused_with_nothing_changed() {
    let project = logged_project();
    project.shell("touch $OUT/hang-c0001");
    let mut child = project.start("");
    wait_until("the proposer", || project.out.join("hanging").exists());
    let state = || project.shell("find runs -printf '%p %s %T@\\n' | sort");
    let before = state();
    project.run("optimize --run-name r --resume").exits(2).says("another metaharness is running it");
    project.run("optimize --run-name r").exits(2).says("add --resume");
    assert_eq!(state(), before);
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn a_resume_takes_new_limits_and_backends_but_no_new_tasks_or_scoring_rules() {
    let project = logged_project();
    project.optimize("--budget 1 --seed 7");
    project.run("optimize --resume --seed 8").exits(2).says("`seed`");
    project.config(json!({"direction": "minimize"})).run("optimize --resume").exits(2).says("`direction`");
    project.config(json!({"direction": "maximize"})).shell("cp d.csv d.old; echo 1,no >> d.csv");
    project.run("optimize --resume").exits(2).says("d.csv changed");
    project.shell("mv d.old d.csv; echo 0 > baseline/n");
    project.proposer("echo 13 > n").optimize("--resume --budget 2");
    assert_eq!(
        (project.column("objective"), &project.json("runs/r/run_config.json")["seed"]),
        (json!([0.5, 1.0]), &json!(7))
    );
}

#[test]
fn a_moved_project_and_run_open_and_resume_and_a_newer_format_is_refused() {
    let mut project = logged_project();
    project.optimize("--budget 1");
    let moved = project.out.join("moved");
    std::fs::rename(std::mem::replace(&mut project.dir, moved.clone()), moved).unwrap();
    project.run("diff r").exits(0).says("+11");
    project.optimize("--resume --budget 2").says("moved/runs/r/candidates/c0002/workspace");
    project.shell("sed -i 's/\"format_version\": 1/\"format_version\": 99/' runs/r/run_config.json");
    for command in ["ledger r", "optimize --run-name r --resume"] {
        project.run(command).exits(1).says("format 99 is newer");
    }
}

#[test]
fn test_tasks_that_could_not_score_the_baseline_can_be_mended_once() {
    let project = Project::number();
    let test = |command: &str| {
        project.write("test.json", json!([{"id": "t", "type": "metric", "command": command}]).to_string())
    };
    test("catt n")
        .config(json!({"test_tasks_file": "test.json"}))
        .proposals(&["echo 11 > n"])
        .optimize("")
        .says("the baseline gave no score");
    test("grep -x 10 n").optimize("--resume").says("Verdict: inconclusive").says("the winner gave no score");
    test("cat n").run("optimize --resume").exits(2).says("test.json changed");
}

#[test]
fn a_resume_that_fails_leaves_the_verdict_on_the_same_winner() {
    let project = Project::number();
    project
        .config(json!({"retry": {"attempts": 1}}))
        .proposals(&["echo 11 > n", "exit 75"])
        .optimize("--budget 1");
    project.run("optimize --resume --budget 2").exits(1);
    assert_eq!(project.board()["verdict"]["status"], "improved");
}

#[test]
fn a_run_of_format_1_opens_and_resumes() {
    let project = Project::empty();
    project.shell(&format!("tar xzf '{}/tests/fixtures/format-1.tar.gz'", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(
        (project.column("outcome"), project.column("objective")),
        (json!(["keep", "scope-violation"]), json!([0.5, null]))
    );
    project.run("diff r").exits(0).says("-3\n+6\n");
    project.run("report r --out page.html").exits(0);
    // It was killed in the third round, with the proposal made and two of its trials done.
    project.optimize("--resume");
    assert_eq!(project.column("objective"), json!([0.5, null, 0.625]));
    let paid = project.noted("paid");
    assert!(
        !paid.contains(&"c0003".into()) && paid.iter().filter(|line| *line == "9 0").count() == 6,
        "{paid:?}"
    );
    assert_eq!(
        (&project.board()["verdict"]["on"], &project.board()["verdict"]["cases"]),
        (&json!("test"), &json!(4))
    );
}
