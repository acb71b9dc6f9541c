//! Deadlines, bounded output and no survivors.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use crate::common::{Project, is_alive, wait_until};

/// Leaves three processes that a group kill with SIGTERM would miss, and notes their ids.
const STUBBORN: &str = r#"
    (trap '' TERM; echo $BASHPID >> $OUT/pids; while :; do sleep 1; done) &
    python3 -c 'import os, sys, time
if os.fork(): sys.exit()
os.setsid()
print(os.getpid(), file=open(os.environ["OUT"] + "/pids", "a"), flush=True)
time.sleep(600)'
    (echo $BASHPID >> $OUT/pids; while :; do echo x >> growing; sleep 0.01; done) &
    until [ $(wc -l < $OUT/pids) -ge 3 ]; do sleep 0.02; done
"#;

fn assert_all_dead(project: &Project) {
    let pids = project.noted("pids");
    assert!(pids.len() >= 3 && !pids.iter().any(|pid| is_alive(pid)), "{pids:?}");
}

#[test]
fn all_descendants_are_dead_before_the_snapshot_with_or_without_a_sandbox() {
    for sandbox in ["off", "require"] {
        if sandbox == "require" && !Project::has_sandbox() {
            return;
        }
        let project = Project::number();
        let task = "for p in $(cat $OUT/pids); do kill -0 $p && exit 1; done; cat n";
        project
            .config(json!({"sandbox": sandbox}))
            .tasks(json!([{"id": "t", "type": "metric", "command": task}]));
        project.proposals(&[&format!("{STUBBORN} echo 11 > n")]).optimize("");
        assert_eq!(project.column("outcome"), json!(["keep"]));
        assert_all_dead(&project);
    }
}

#[test]
fn a_timeout_ends_a_child_that_ignores_sigterm() {
    let project = Project::number();
    // Time in which metaharness is stopped does not count, so the children may take any time to start.
    project.proposals(&[&format!(
        "trap '' TERM; read run < $OUT/run; kill -STOP $run; {STUBBORN} kill -CONT $run; sleep 600"
    )]);
    let binary = env!("CARGO_BIN_EXE_metaharness");
    project.shell(&format!("echo $$ > $OUT/run; exec '{binary}' optimize --run-name r --proposal-timeout 8"));
    assert_eq!(project.column("outcome"), json!(["timeout"]));
    assert_all_dead(&project);
}

#[test]
fn nothing_survives_when_metaharness_is_killed_or_interrupted_and_its_checkouts_are_reclaimed() {
    for (signal, code) in [(Signal::KILL, None), (Signal::INT, Some(130)), (Signal::TERM, Some(130))] {
        let project = Project::number();
        let mut child = project.proposals(&[&format!("{STUBBORN} touch $OUT/ready; sleep 600")]).start("");
        wait_until("the proposer is at work", || project.out.join("ready").exists());
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), code);
        wait_until("all are dead", || !project.noted("pids").iter().any(|pid| is_alive(pid)));
        assert_eq!(project.run("inspect r --json").exits(0).json()["status"], "interrupted");
        project.run("optimize --budget 0").exits(0);
        assert_eq!(project.shell("find ../work -mindepth 2"), "");
    }
}

#[test]
fn a_held_pipe_or_a_result_without_an_exit_is_no_timeout() {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "metric", "command": "sleep 600 & cat n"}]));
    project
        .proposals(&["sleep 600 & echo 11 > n", "echo 12 > n; echo '{\"summary\": \"done\"}'; sleep 600"])
        .optimize("");
    assert_eq!(
        (project.column("outcome"), &project.column("proposal_summary")[1]),
        (json!(["keep", "keep"]), &json!("done"))
    );
}

#[test]
fn a_child_gets_the_end_of_its_input_and_need_not_read_it() {
    let project = Project::number();
    project.config(json!({"objective": "long ".repeat(100_000)}));
    project.tasks(json!([{"id": "t", "type": "metric", "command": "cat; cat n"}]));
    project.proposals(&["wc -c > n", "exec <&-; echo 1 > n"]).optimize("");
    assert!(project.column("objective")[0].as_f64().unwrap() > 500_000.0);
    assert_eq!(project.column("outcome"), json!(["keep", "discard"]));
}

#[test]
fn a_gigabyte_of_output_is_cut_in_bounded_memory_and_its_result_is_read() {
    let project = Project::number();
    let flood = r#"printf 'first \xff\n'; head -c 1000000000 /dev/zero; echo; printf '%s\n' '{"summary": "lone \ud800", "cost_usd": 2}'"#;
    project.proposals(&[&format!("echo 11 > n; {flood}")]);
    // A data limit far below the output's size: holding it would abort the process.
    project
        .shell(&format!("ulimit -d 500000; '{}' optimize --run-name r", env!("CARGO_BIN_EXE_metaharness")));
    assert_eq!(
        (project.column("proposal_summary"), project.column("cost_usd")),
        (json!(["lone \u{fffd}"]), json!([2.0]))
    );
    let log = project.read("runs/r/candidates/c0001/proposal/stdout.txt");
    assert!(
        log.len() < 2 << 20
            && log.starts_with("first \u{fffd}")
            && log.contains("bytes cut")
            && log.ends_with("2}\n")
    );
}

#[test]
fn a_match_in_the_part_of_the_output_that_was_cut_is_still_found() {
    let project = Project::number();
    let filler = "head -c 2000000 /dev/zero | tr '\\0' x | fold -w 20000; echo";
    let command = format!("echo loss: 9; {filler}; echo loss: 3; {filler}");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": command, "pattern": "loss: (\\S+)"}]))
        .optimize("--budget 0");
    assert_eq!(project.board()["best_objective"], 3.0);
}

#[test]
fn five_failed_or_empty_proposals_in_a_row_stop_the_run() {
    let project = Project::number();
    project.proposer("echo out of ideas >&2; exit 1");
    project
        .run("optimize --run-name r --budget 20")
        .exits(1)
        .says("out of ideas")
        .says("c0005/proposal/stderr.txt");
    assert_eq!((project.ledger().len(), &project.board()["status"]), (6, &json!("failed")));
    project.proposer("true").optimize("--resume --budget 6");
    assert_eq!(project.column("outcome")[5], "no-change");

    let project = Project::number();
    project.proposer("true").optimize("--budget 20").says("changed nothing");
    assert_eq!((project.ledger().len(), &project.board()["stop_reason"]), (6, &json!("no-changes")));
}

#[test]
fn ctrl_z_suspends_the_programs_too_and_they_go_on_with_the_run() {
    let project = Project::number();
    // Its input ends only once metaharness is watching it.
    let command = "cat; echo $$ >> $OUT/pid; until [ -e $OUT/go ]; do sleep 0.05; done; echo 7";
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    // A group of its own, as a shell gives it. The kernel does not suspend one that nobody could continue.
    let mut command = project.command("optimize --run-name r --budget 0");
    let mut run = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the task starts", || !project.noted("pid").is_empty());
    project.shell(&format!("kill -TSTP {}", run.id()));
    for pid in [project.noted("pid").remove(0), run.id().to_string()] {
        wait_until("it is suspended", || project.shell(&format!("ps -o stat= -p {pid}")).starts_with('T'));
    }
    project.shell(&format!("touch $OUT/go; kill -CONT {}", run.id()));
    assert!(run.wait().unwrap().success());
    assert_eq!(project.board()["best_objective"], 7.0);
}

#[test]
fn a_short_run_in_which_every_proposal_fails_is_a_failure_and_says_how_to_go_on() {
    let project = Project::number();
    project.proposer("test -e $OUT/mended && echo 11 > n");
    project.optimize("--budget 1").says("every proposal failed");
    let ran = project.run("optimize --resume --budget 3").exits(1).says("3 proposals in a row");
    assert_eq!((&project.board()["status"], &project.board()["verdict"]), (&json!("failed"), &json!(null)));
    project.write("../out/mended", "");
    let (_, advised) = ran.stderr.rsplit_once("To go on: metaharness ").unwrap();
    project.run(advised).exits(0).says("Verdict: improved");
}

/// Signals a task's program and then the run, as a shutdown does. Returns the project and the run's exit
/// status, or `None` if this test was held up so long between the signals that they were no shutdown.
fn shut_down() -> Option<(Project, Option<i32>)> {
    let project = Project::number();
    let command = "test -e $OUT/pid || { echo $$ > $OUT/pid; exec sleep 600; }";
    project.tasks(json!([{"id": "t", "type": "command", "command": command}]));
    let mut run = project.start("--budget 0");
    wait_until("the task starts", || !project.noted("pid").is_empty());
    let program = Pid::from_raw(project.noted("pid")[0].parse().unwrap()).unwrap();
    let start = Instant::now();
    kill_process(program, Signal::TERM).unwrap();
    wait_until("the program is gone", || test_kill_process(program).is_err());
    // This gap is the test's input: a run that did not wait for its own signal would score the program in it.
    std::thread::sleep(Duration::from_millis(50));
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    // A run waits half a second.
    let was_in_time = start.elapsed() < Duration::from_millis(250);
    let code = run.wait().unwrap().code();
    was_in_time.then_some((project, code))
}

#[test]
fn a_program_that_a_shutdown_reaches_first_is_not_scored() {
    let (project, code) =
        (0..100).find_map(|_| shut_down()).expect("the two signals never came close enough");
    assert_eq!(code, Some(130));
    project.optimize("--resume");
    assert_eq!(project.board()["best_objective"], 1.0);
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_z_does_nothing_where_no_shell_could_continue_the_run() {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "metric", "command": "kill -TSTP $(cat $OUT/pid); echo 7"}]));
    let run =
        format!("echo $$ > $OUT/pid; exec \"{}\" optimize --run-name r", env!("CARGO_BIN_EXE_metaharness"));
    project.config(json!({"sandbox": "off"})).shell(&format!("setsid sh -c '{run}' > /dev/null 2>&1 &"));
    wait_until("the run ends", || project.noted("pid").first().is_some_and(|pid| !is_alive(pid)));
    assert_eq!(project.board()["status"], "finished");
}
