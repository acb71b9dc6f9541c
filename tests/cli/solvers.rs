//! Which of a solver's sessions are scored, with scripts that print an agent CLI's events.

mod instructions;

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::common::{Project, Ran, wait_until};

const OPTIMIZE: &str = "optimize --run-name r --budget 0 --repeats 1";
/// Claude Code's events, as shell functions. Each session adds a line to `$OUT/sessions`. After `only_once`, the rest of
/// a script runs in the first session alone.
const CLAUDE: &str = r#"#!/bin/bash
[ "$1" = --version ] && { echo 1.0; exit; }
echo >> "$OUT/sessions"
start() { echo '{"type":"system","subtype":"init"}'; }
reply() {
  echo '{"type":"assistant","message":{"id":"1","usage":{"input_tokens":9},"content":[{"type":"tool_use","id":"t","name":"Bash"}]}}'
  echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t"}]}}'
}
result() { echo "{\"type\":\"result\",\"total_cost_usd\":1,$1}"; }
solve() { start; reply; echo 'done 1' > src/1; result '"result":"Done."'; exit; }
only_once() { mkdir "$OUT/once" 2> /dev/null || solve; }
limit() {
  start; reply
  echo "{\"type\":\"rate_limit_event\",\"rate_limit_info\":{\"status\":\"rejected\",\"resetsAt\":$1}}"
  result '"is_error":true,"api_error_status":429,"result":"Take a break."'; exit 1
}
"#;

/// One task, whose solver is `script` in the place of Claude Code.
fn solved_by(script: &str) -> Project {
    let project = Project::with_features(1);
    project.for_agents("true", "true").in_every_task(json!({"backend": "claude"}));
    project.write("claude.sh", format!("{CLAUDE}{script}")).shell("chmod +x claude.sh");
    with_proposer(&project, "true");
    project
}

fn with_proposer(project: &Project, command: &str) {
    project.config(
        json!({"backends": {"claude": {"claude_binary": "./claude.sh"}, "command": {"command": command}}}),
    );
}

fn trials(project: &Project, candidate: &str) -> Vec<Value> {
    let file = format!("runs/r/candidates/{candidate}/evaluation/trials.jsonl");
    if project.dir.join(&file).exists() { project.jsonl(&file) } else { Vec::new() }
}

fn scores(project: &Project) -> Vec<Value> {
    trials(project, "c0000").iter().map(|trial| trial["score"].clone()).collect()
}

/// The search takes one session and the verdict three, so a fifth would be the first one run again.
#[track_caller]
fn assert_first_session_passed(project: &Project) {
    assert_eq!(scores(project), [1.0]);
    assert_eq!(project.noted("sessions").len(), 4);
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn a_session_without_a_reply_or_cut_off_by_the_provider_is_never_scored() {
    let cut_off = r#"start; reply; touch src/half; result '"is_error":true,"api_error_status":400,"result":"Compte clos."'"#;
    for (failure, words) in [
        ("echo 'Region nicht bedient' >&2; exit 1", "Region nicht bedient"),
        ("exit 9", "exited with 9"),
        ("start; touch src/hook; kill -KILL $$", "ended by a signal"),
        ("start; exit", "ended without a result"),
        (r#"start; result '"num_turns":0,"result":"Blocked by a hook."'"#, "Blocked by a hook"),
        (r#"start; result '"terminal_reason":"prompt_too_long","result":"Trop long."'"#, "Trop long."),
        (cut_off, "Compte clos."),
        ("start; reply; echo 'fatal: status 402' >&2; exit 1", "status 402"),
    ] {
        let project = solved_by(&format!("[ -e \"$OUT/mended\" ] && solve\n{failure}"));
        project.run(OPTIMIZE).exits(1).says(words).says("Nothing was scored");
        assert_eq!((scores(&project), project.noted("sessions").len()), (vec![], 2), "{failure}");
        project.shell("touch \"$OUT/mended\"");
        project.optimize("--resume");
        assert_eq!(scores(&project), [1.0], "{failure}");
    }
}

#[test]
fn one_such_session_is_run_again_and_one_that_fails_by_its_own_fault_is_scored() {
    let project = solved_by("mkdir \"$OUT/blip\" 2>/dev/null && exit 1; solve");
    project.run(OPTIMIZE).exits(0).says("failed before its model replied");
    assert_eq!(scores(&project), [1.0]);
    for own_fault in [
        "start; reply; exit 3",
        r#"start; reply; result '"subtype":"error_max_turns"'"#,
        "touch src/x; exit 1",
    ] {
        let project = solved_by(own_fault);
        project.run(OPTIMIZE);
        assert_eq!(scores(&project), [0.0], "{own_fault}");
    }
}

#[test]
fn a_candidate_that_keeps_the_solver_from_starting_has_no_score_and_the_run_goes_on() {
    let project = solved_by("grep -q broken AGENTS.md && { echo 'bad settings' >&2; exit 1; }; solve");
    with_proposer(&project, "echo broken >> AGENTS.md");
    project.optimize("--budget 1 --repeats 1");
    let trial = trials(&project, "c0001").remove(0);
    assert_eq!(trial["score"], Value::Null);
    assert!(trial["feedback"].as_str().unwrap().contains("bad settings"), "{trial}");
    assert_eq!(project.column("outcome"), json!(["crash"]));
}

#[test]
fn a_failure_that_begins_with_a_candidate_is_not_held_against_it() {
    let project =
        solved_by("grep -q new AGENTS.md && touch \"$OUT/down\"; [ -e \"$OUT/down\" ] && exit 1; solve");
    with_proposer(&project, "echo new >> AGENTS.md");
    project.run("optimize --run-name r --budget 1 --repeats 1").exits(1).says("Nothing was scored");
    assert_eq!(trials(&project, "c0001"), [Value::Null; 0]);
}

#[test]
fn a_provider_that_stalls_after_a_reply_is_no_timeout_of_the_candidate() {
    let project = solved_by("start; reply; sleep 60");
    project.in_every_task(json!({"timeout_seconds": 4}));
    project.run(OPTIMIZE).exits(1).says("the model stopped answering");
    assert_eq!(scores(&project), [0.0; 0]);
}

#[test]
fn a_command_that_outlasts_the_time_is_a_timeout_whatever_the_solver_says_when_it_is_stopped() {
    let project = solved_by(
        "only_once; trap 'reply | tail -1; exit 143' TERM; start; reply | head -1; sleep 60 & wait",
    );
    project.in_every_task(json!({"timeout_seconds": 3})).run(OPTIMIZE);
    assert_eq!(trials(&project, "c0000")[0]["status"], "timeout");
}

#[test]
fn a_command_is_believed_when_it_reports_no_turns_and_warned_of_when_it_reports_nothing() {
    let project = Project::with_features(1);
    project.for_agents("echo '{\"turns\": 0}'; exit 1", "true");
    project.run(OPTIMIZE).exits(1).says("failed before its model replied");
    assert_eq!(scores(&project), [0.0; 0]);
    project.shell("rm -r runs");
    project.in_every_task(json!({"command": "false"})).run(OPTIMIZE).says("exit with 75");
    assert_eq!(scores(&project), [0.0]);
}

#[test]
fn a_command_that_reports_nothing_but_a_providers_error_is_not_scored() {
    for said in [
        "echo 'Not logged in' >&2",
        "echo 'HTTP 503'",
        r"printf 'APIError: 429 Too Many Requests\n    at call (a.js:1:1)\n\nNode.js v22\n' >&2",
    ] {
        let project = Project::with_features(1);
        project.for_agents(&format!("{said}; exit 1"), "true");
        project.run(OPTIMIZE).exits(1).says("failed before its model replied");
        assert_eq!(scores(&project), [0.0; 0]);
    }
}

#[test]
fn a_usage_limit_is_waited_out_and_the_lost_session_is_paid_for() {
    let project = solved_by(
        r#"[ -e "$OUT/reset" ] || echo $(($(date +%s) + 4)) > "$OUT/reset"
        [ $(date +%s) -ge $(cat "$OUT/reset") ] && solve
        echo >> "$OUT/refused"; limit $(cat "$OUT/reset")"#,
    );
    project.config(json!({"retry": {"attempts": 1}}));
    project.run(&format!("{OPTIMIZE} --max-time 1h")).exits(0).says("a usage limit holds until");
    assert_eq!((scores(&project), project.noted("refused").len()), (vec![json!(1.0)], 1));
    assert_eq!(project.board()["spent_usd"], project.noted("sessions").len() as f64);
    assert!(project.jsonl("runs/r/events.jsonl").iter().any(|event| event["event"] == "retrying"));
}

#[test]
fn a_limit_beyond_max_time_stops_the_run_and_says_when_it_resets() {
    let project = solved_by("[ -e \"$OUT/later\" ] && solve; limit 4102444800");
    let ran = Ran::of(project.command(&format!("{OPTIMIZE} --max-time 1h")).env("TZ", "UTC"));
    ran.exits(1).says("Take a break.").says("resets at 2100-01-01 00:00:00 +00:00");
    assert_eq!((scores(&project), project.noted("sessions").len()), (vec![], 1));
    project.shell("touch \"$OUT/later\"");
    project.optimize("--resume");
    assert_eq!(scores(&project), [1.0]);
}

#[test]
fn a_limit_without_a_time_of_reset_stops_the_run_at_once() {
    for words in ["5-hour limit reached", "Opus weekly limit reached", "You are out of extra usage"] {
        let project = solved_by(&format!(r#"start; reply; result '"is_error":true,"result":"{words}"'"#));
        project.run(OPTIMIZE).exits(1).says(words).says("until the quota resets");
        assert_eq!((scores(&project), project.noted("sessions").len()), (vec![], 1), "{words}");
    }
}

#[test]
fn check_does_not_wait_for_a_limit() {
    solved_by(&format!("limit {}", now() + 100)).run("check").exits(1).says("the limit resets at");
}

#[test]
fn check_finds_a_task_that_its_own_solution_does_not_pass() {
    let project = solved_by("start; reply; result '\"result\":\"No.\"'");
    assert!(!project.run("check").stdout.contains("even on"));
    project
        .in_every_task(json!({"check": "false"}))
        .run("check")
        .says("1 of 1 check fails even on its `check_commit`");
}

#[test]
fn check_tries_codexs_own_sandbox_and_gives_the_remedy() {
    let project = Project::number();
    let broken = "[ $1 = sandbox ] && { echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1; }";
    project.write("codex.sh", format!("#!/bin/sh\n{broken}\necho 1.0")).shell("chmod +x codex.sh");
    let with_mode = |mode: &str| {
        let codex = json!({"codex_binary": "./codex.sh", "sandbox_mode": mode});
        project
            .config(json!({"default_backend": "codex", "sandbox": "off", "backends": {"codex": codex}}))
            .run("check --quick")
    };
    with_mode("workspace-write")
        .exits(1)
        .says("uid map")
        .says("sysctl -w kernel.apparmor_restrict_unprivileged_userns=0");
    with_mode("danger-full-access").exits(0);
}

#[test]
fn ctrl_c_ends_the_wait_for_a_limit() {
    let project = solved_by(&format!("limit {}", now() + 100));
    let mut child = project.start("--budget 0");
    let events = project.dir.join("runs/r/events.jsonl");
    wait_until("the wait", || std::fs::read_to_string(&events).is_ok_and(|log| log.contains("usage limit")));
    let asked = now();
    project.shell(&format!("kill -INT {}", child.id()));
    child.wait().unwrap();
    assert!(now() - asked < 50);
    assert_eq!((project.board()["status"].clone(), scores(&project)), (json!("interrupted"), vec![]));
}

#[test]
fn a_solver_that_waits_for_its_background_command_may_finish() {
    let project = solved_by(
        r#"only_once; start; reply; echo '{"type":"system","subtype":"task_started"}'; result '"result":"Waiting."'; sleep 7; solve"#,
    );
    project.run(OPTIMIZE).exits(0);
    assert_first_session_passed(&project);
}

#[test]
fn a_background_server_that_uses_up_the_time_is_named_with_a_remedy() {
    let project = solved_by(
        r#"only_once; start; reply; echo '{"type":"system","subtype":"task_started"}'; (solve); sleep 60"#,
    );
    project.in_every_task(json!({"timeout_seconds": 2})).run(OPTIMIZE).says("DISABLE_BACKGROUND_TASKS");
    assert_first_session_passed(&project);
}

#[test]
fn refused_tools_and_a_check_without_its_program_are_shown() {
    let project =
        solved_by(r#"start; reply; result '"result":"No.","permission_denials":[{"tool_name":"WebFetch"}]'"#);
    project.in_every_task(json!({"check": "no-such-runner"}));
    project.run("check --quick").exits(1).says("no-such-runner: command not found");
    project
        .run(OPTIMIZE)
        .exits(1)
        .says("was refused its tool `WebFetch`")
        .says("cannot run even on its true solution");

    // With no solution to try, the program may be the solver's to write.
    project.in_every_task(json!({"check_commit": null})).shell("rm -r runs");
    project.run("check --quick").exits(0).says("it has no solution to try them on");
    project.run(OPTIMIZE).exits(0).says("could not find or run a program");

    let by_test = json!({"runner": "pytest", "fail_to_pass": ["test_a.py::test_a"]});
    project.in_every_task(by_test).shell("rm -r runs");
    project.run(OPTIMIZE).exits(0).says("could not find or run a program");
}

#[test]
fn a_resume_warns_of_a_change_to_the_solvers_options() {
    let project = solved_by("solve");
    let set_options = |model: &str, seconds: u32| {
        let claude = json!({
            "claude_binary": "./claude.sh", "extra_args": ["--model", model], "proposal_timeout_seconds": seconds,
        });
        project.config(json!({"backends": {"claude": claude, "command": {"command": "true"}}}));
    };
    set_options("haiku", 60);
    project.run(OPTIMIZE).exits(0);
    set_options("haiku", 90);
    assert!(!project.optimize("--resume").stderr.contains("options have changed"));
    set_options("opus", 90);
    project.optimize("--resume").says("the solver's options have changed (`backends.claude.extra_args`)");
}

#[test]
fn a_test_report_that_cannot_be_read_is_warned_of_when_there_is_no_solution_to_try() {
    let project = solved_by("solve");
    let check = "echo '<testsuite><testcase name=' > $METAHARNESS_RESULTS";
    project.in_every_task(
        json!({"check": check, "check_commit": null, "runner": "junit", "fail_to_pass": ["a"]}),
    );
    project.run(OPTIMIZE).exits(0).says("left a report of its tests that cannot be read");
    assert_eq!(scores(&project), [0.0]);
}
