//! `harbor` tasks, with stand-ins for Harbor and Docker. `scripts/test-harbor.sh` has the tests with the real ones.

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding, wait_until};

const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/harbor");
const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

/// A `test.sh` that changes these keys of the recorded result.
fn gives(changes: Value) -> String {
    format!("echo '{changes}'")
}

fn rewards(reward: f64) -> String {
    gives(json!({"verifier_result": {"rewards": {"reward": reward}}}))
}

fn error(name: &str, should_retry: bool, has_valid_reward: bool) -> Value {
    let policy = json!({"should_retry": should_retry, "has_valid_reward": has_valid_reward});
    json!({"exception_type": name, "exception_message": "it went wrong", "policy": policy})
}

fn ungraded(error: Value) -> Value {
    json!({"reward_valid": false, "verifier_result": null, "exception_info": error})
}

/// A project with these Harbor tasks, each a name and its `test.sh`, and these further keys.
fn bench(tasks: &[(&str, &str)], keys: Value) -> Project {
    let project = Project::number();
    fs::create_dir(project.out.join("containers")).unwrap();
    project.config(
        json!({"repeats": 1, "default_budget": 0, "retry": {"attempts": 5, "initial_seconds": 0.01}}),
    );
    for (name, test) in tasks {
        project
            .write(&format!("tasks/{name}/task.toml"), "[agent]\ntimeout_sec = 900\n")
            .write(&format!("tasks/{name}/instruction.md"), format!("<!-- canary GUID -->\n\nDo {name}.\n"))
            .write(&format!("tasks/{name}/environment/Dockerfile"), "FROM scratch\n")
            .write(&format!("tasks/{name}/solution/solve.sh"), "SECRET solution\n")
            .write(&format!("tasks/{name}/tests/test.sh"), format!("# SECRET test\n{test}\n"));
    }
    set_keys(&project, keys);
    project
}

fn set_keys(project: &Project, keys: Value) {
    let mut task =
        json!({"id": "tb", "type": "harbor", "path": "tasks", "agent": "mine:Agent", "prove": false});
    task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.tasks(json!([task]));
}

fn command(project: &Project, arguments: &str) -> Command {
    let mut command = project.command(arguments);
    command.env("PATH", format!("{STAND_INS}:{}", std::env::var("PATH").unwrap()));
    command
}

fn run(project: &Project, arguments: &str) -> Ran {
    Ran::of(&mut command(project, arguments))
}

fn optimize(project: &Project) -> Ran {
    run(project, "optimize --run-name r")
}

/// Starts a run, and waits until a trial has made the file `$OUT/waiting`.
fn start(project: &Project) -> Child {
    let mut command = command(project, "optimize --run-name r");
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a trial waits", || project.out.join("waiting").exists());
    child
}

/// Each case's status and score.
fn results(project: &Project) -> Value {
    let row =
        |trial: &Value| (trial["case"].as_str().unwrap().into(), json!([trial["status"], trial["score"]]));
    Value::Object(project.jsonl(TRIALS).iter().map(row).collect())
}

fn starts(project: &Project) -> Vec<Value> {
    project.noted("starts").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn containers(project: &Project) -> usize {
    fs::read_dir(project.out.join("containers")).unwrap().count()
}

#[test]
fn one_harbor_runs_all_cases_and_only_full_marks_pass() {
    let overran = json!({
        "exception_info": error("AgentTimeoutError", false, true),
        "verifier_result": {"rewards": {"reward": 0}},
    });
    let mut crashed = overran.clone();
    crashed["exception_info"] = error("KeyError", true, true);
    let tasks = [
        ("full", rewards(1.0)),
        ("half", format!("echo 2 of 4 > \"$TRIAL/verifier/test-stdout.txt\"; {}", rewards(0.5))),
        ("overran", gives(overran)),
        ("crashed", gives(crashed)),
        ("slow-tests", gives(ungraded(error("VerifierTimeoutError", false, false)))),
    ];
    let project = bench(&tasks.each_ref().map(|(name, test)| (*name, test.as_str())), json!({}));
    run(&project, "optimize --run-name r -j 4").exits(0);
    let expected = json!({
        "crashed": ["error", 0.0], "full": ["passed", 1.0], "half": ["failed", 0.5],
        "overran": ["timeout", 0.0], "slow-tests": ["timeout", 0.0],
    });
    assert_eq!(results(&project), expected);
    // The second is the verdict's.
    assert_eq!((starts(&project).len(), &project.ledger()[0]["objective"]), (2, &json!(0.3)));
    let half = &project.jsonl(TRIALS)[2];
    assert_eq!(half["input"], "Do half.");
    assert_eq!(half["feedback"], "The reward is 0.5.\nThe verifier printed:\n2 of 4");
    assert!(half["artifacts"].to_string().contains("verifier/test-stdout.txt"), "{half}");
}

#[test]
fn the_keys_reach_harbor() {
    let keys = json!({
        "agent": "terminus-2", "model": "some/model", "environment": "daytona", "concurrency": 7, "timeout_seconds": 50,
        "instructions": "AGENTS.md", "skills": "skills", "args": ["--ek", "a=1"], "agent_args": ["--ak", "b=2"],
        "cases": ["a*"], "exclude": ["a2"],
    });
    let test = rewards(0.0);
    let project = bench(&[("a1", &test), ("a2", &test), ("a3", &test), ("b", &test)], keys);
    project.write("tasks/a3/task.toml", "").write("baseline/AGENTS.md", "Be brief.");
    project
        .write("baseline/skills/one/SKILL.md", "A skill.")
        .write("baseline/skills/notes/a.txt", "No skill.");
    optimize(&project).exits(0);
    let start = &starts(&project)[0];
    let words: Vec<&str> = start["arguments"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    let values = |flag: &str| -> Vec<&str> {
        words.windows(2).filter(|pair| pair[0] == flag).flat_map(|pair| pair[1].rsplit('/').next()).collect()
    };
    let flags = [
        "--agent",
        "--model",
        "--env",
        "--n-concurrent",
        "--extra-instruction-path",
        "--skill",
        "--ek",
        "--ak",
    ];
    assert_eq!(
        flags.map(values),
        ["terminus-2", "model", "daytona", "7", "AGENTS.md", "one", "a=1", "b=2"].map(|it| [it])
    );
    let agents: Value =
        start["trials"].as_array().unwrap().iter().map(|trial| trial["agent"].clone()).collect();
    let limit = |key: &str| json!({"name": "terminus-2", key: 50.0});
    assert_eq!(agents, json!([limit("max_timeout_sec"), limit("override_timeout_sec")]));
}

#[test]
fn the_user_names_the_reward_and_the_others_are_metrics() {
    let test = gives(json!({"verifier_result": {"rewards": {"right": 1, "tidy": 0.25}}}));
    let project = bench(&[("a", &test)], json!({}));
    run(&project, "optimize").exits(1).says("only `right`, `tidy`; name one of them as `reward`");
    set_keys(&project, json!({"reward": "tidy"}));
    optimize(&project).exits(0);
    let trial = &project.jsonl(TRIALS)[0];
    assert_eq!((&trial["score"], &trial["metrics"]["reward_right"]), (&json!(0.25), &json!(1.0)));
}

#[test]
fn a_bad_or_cut_off_result_names_its_fault_and_has_no_score() {
    let cut = format!("head -c 900 '{STAND_INS}/result.json' > \"$TRIAL/result.json\"");
    let tests = [
        (cut, "EOF while parsing"),
        ("true".into(), "result.json: cannot be read"),
        (": > \"$TRIAL/result.json\"".into(), "result.json"),
        ("echo '{}' > \"$TRIAL/result.json\"".into(), "reward_valid"),
        (gives(json!({"verifier_result": {"rewards": {"reward": null}}})), "not a finite number"),
        (gives(json!({"verifier_result": {"rewards": [1]}})), "verifier_result.rewards"),
        (
            gives(json!({"step_results": [{"exception_info": error("RuntimeError", true, true)}]})),
            "could not grade",
        ),
        (gives(json!({"reward_valid": false})), "could not grade"),
        (gives(ungraded(error("RewardFileNotFoundError", false, false))), "RewardFileNotFoundError"),
    ];
    for (test, said) in tests {
        let project = bench(&[("bad", &test), ("good", &rewards(1.0))], json!({}));
        optimize(&project).exits(1).says("tb/bad").says(said);
        assert_eq!(results(&project), json!({"bad": ["error", null], "good": ["passed", 1.0]}), "{test}");
    }
}

#[test]
fn a_case_is_tried_again_alone_and_given_up_alone() {
    let mut limited = ungraded(error("RateLimitError", true, false));
    limited["agent_result"] = json!({"cost_usd": 0.25});
    let paid = gives(json!({"agent_result": {"cost_usd": 1, "n_input_tokens": 30, "n_output_tokens": 4}}));
    let flaky = format!(
        "echo >> \"$OUT/flaky\"; if [ $(wc -l < \"$OUT/flaky\") -le 4 ]; then {}; else {paid}; fi",
        gives(limited)
    );
    let mut unbuilt = ungraded(error("RuntimeError", true, true));
    unbuilt["agent_execution"] = Value::Null;
    let tasks = [("flaky", flaky.as_str()), ("good", &rewards(1.0)), ("unbuilt", &gives(unbuilt))];
    let project = bench(&tasks, json!({"ungraded_score": 0}));
    optimize(&project).exits(0);
    assert_eq!(
        results(&project),
        json!({"good": ["passed", 1.0], "unbuilt": ["error", 0.0], "flaky": ["passed", 1.0]})
    );
    let sizes: Vec<usize> =
        starts(&project).iter().map(|it| it["trials"].as_array().unwrap().len()).collect();
    // The last three are the verdict's.
    assert_eq!(sizes, [3, 2, 2, 1, 1, 3, 1, 1]);
    let metrics = &project.jsonl(TRIALS)[2]["metrics"];
    assert_eq!((&metrics["cost_usd"], &metrics["tokens"]), (&json!(1.0), &json!(34.0)));
    let spent: f64 = project.jsonl("runs/r/spend.jsonl").iter().filter_map(|line| line["usd"].as_f64()).sum();
    assert_eq!(spent, 4.0 * 0.25 + 2.0);
}

#[test]
fn a_case_that_takes_harbor_down_loses_no_other() {
    let project = bench(&[("a", &rewards(1.0)), ("b", "exit 1"), ("c", &rewards(0.0))], json!({}));
    optimize(&project).exits(1).says("the stand-in has died");
    assert_eq!(results(&project), json!({"a": ["passed", 1.0], "b": ["error", null], "c": ["failed", 0.0]}));
    assert_eq!(containers(&project), 0);
}

#[test]
fn an_agent_that_cannot_be_imported_is_a_crash_and_a_lost_engine_is_not() {
    let lose_engine = format!(
        "if [ -e lose ]; then touch \"$OUT/down\"; {}; else {}; fi",
        gives(ungraded(error("AddTestsDirError", true, false))),
        rewards(0.0)
    );
    let project = bench(&[("a", &lose_engine)], json!({}));
    project.proposals(&["touch broken", "touch lose"]);
    optimize(&project).exits(1).says("the container engine does not answer").says("Nothing was scored");
    assert_eq!(project.column("outcome"), json!(["crash"]));
    assert!(project.ledger()[1].to_string().contains("the agent cannot be imported"));
}

#[test]
fn verifiers_are_proven_before_anything_is_spent() {
    let sound = format!("if [ -e \"$TASK/solution\" ]; then {}; else {}; fi", rewards(1.0), rewards(0.0));
    let tasks = [("always", rewards(1.0)), ("never", rewards(0.0)), ("sound", sound)];
    let project = bench(&tasks.each_ref().map(|(name, test)| (*name, test.as_str())), json!({"prove": null}));
    for arguments in ["check", "check --quick", "optimize"] {
        let ran = run(&project, arguments).exits(1);
        ran.says("do not pass their own solution: never").says("pass with no work done: always");
    }
    assert!(!project.noted("starts").concat().contains("mine:Agent"));
    set_keys(&project, json!({"prove": null, "cases": ["sound"]}));
    run(&project, "check").exits(0).says("the one verifier of `tb` passes its solution");
    project.shell("rm -r tasks/sound/solution");
    optimize(&project).exits(0).says("have no solution to be tried on");
}

#[test]
fn no_proposer_or_candidate_finds_a_solution_or_a_test_of_another_case() {
    if !Project::has_sandbox() {
        return;
    }
    let look = "find . \"$METAHARNESS_PROJECT_DIR\" \"$METAHARNESS_WORK_DIR\" -name solve.sh -o -name test.sh -o -name packed-refs";
    let test = format!("{{ {look}; }} | sed 's|.*/tasks/[0-9]*/||' >> \"$OUT/candidate\"; {}", rewards(0.0));
    let project = bench(&[("a", &test), ("b", &test)], json!({"cases": ["a"]}));
    project
        .config(json!({"baseline_dir": "."}))
        .proposals(&[&format!("{look} > \"$OUT/proposer\"; echo 1 > n")]);
    project.shell("cd tasks; git init -q; git add .; git commit -qm all; git gc -q");
    optimize(&project).exits(0);
    assert!(project.out.join("proposer").exists());
    assert_eq!(project.noted("proposer"), [""; 0]);
    let mut found = project.noted("candidate");
    found.dedup();
    assert_eq!(found, ["a/tests/test.sh"]);
    assert!(files_holding(&project.dir.join("runs"), "SECRET").is_empty());
}

#[test]
fn containers_are_removed_after_ctrl_c_and_by_the_resume_after_a_kill() {
    let wait = format!("[ -e \"$OUT/go\" ] || {{ touch \"$OUT/waiting\"; sleep 600; }}; {}", rewards(0.0));
    for signal in ["INT", "KILL"] {
        let project = bench(&[("a", &rewards(1.0)), ("b", &wait)], json!({}));
        let mut child = start(&project);
        wait_until("the first trial is saved", || {
            project.dir.join(TRIALS).metadata().is_ok_and(|it| it.len() > 0)
        });
        // Another run leaves the containers of a live one alone.
        run(&project, "optimize --resume --run-name r").exits(2);
        assert_eq!(containers(&project), 1);
        project
            .shell(&format!("kill -{signal} {}; touch \"$OUT/go\" \"$OUT/containers/theirs\"", child.id()));
        child.wait().unwrap();
        assert_eq!(containers(&project), 1 + usize::from(signal == "KILL"));
        run(&project, "optimize --resume --run-name r").exits(0);
        assert_eq!(containers(&project), 1);
        assert_eq!(results(&project), json!({"a": ["passed", 1.0], "b": ["failed", 0.0]}));
    }
}

#[test]
fn harbor_gets_time_to_delete_a_cloud_sandbox() {
    let test = "trap 'sleep 3; touch \"$OUT/deleted\"; exit' TERM; touch \"$OUT/waiting\"; sleep 600 & wait";
    let project = bench(&[("a", test)], json!({"environment": "daytona"}));
    let mut child = start(&project);
    project.shell(&format!("kill -INT {}", child.id()));
    child.wait().unwrap();
    assert!(project.out.join("deleted").exists());
}

#[test]
fn a_machine_that_lacks_something_is_told_what_to_install() {
    let project = bench(&[("a", "")], json!({}));
    let with_only = |programs: &str| {
        project.shell(&format!(
            "mkdir -p \"$OUT/bin\"; for it in {programs}; do ln -sf '{STAND_INS}'/$it \"$OUT/bin\"; done"
        ));
        Ran::of(project.command("optimize").env("PATH", project.out.join("bin"))).exits(2)
    };
    with_only("").says("uv tool install harbor");
    with_only("harbor").says("install Docker with its Compose plugin, or podman");
    project.shell("touch \"$OUT/down\"");
    with_only("docker").says("Cannot connect to the Docker daemon").says("start Docker Engine");
    assert!(!project.dir.join("runs").exists());
}

#[test]
fn bad_keys_and_folders_are_refused_with_their_fix() {
    let project = bench(&[("alpha", "")], json!({}));
    project.config(json!({"allowed_write_paths": ["n"]}));
    project
        .write("old/one/task.yaml", "")
        .write("clone/tasks/one/task.toml", "")
        .write("half/one/instruction.md", "Do.");
    project.write("typo/one/task.toml", "[agent]\ntimeout_sec = \"ten\"\n");
    for (keys, said) in [
        (json!({"agent": null}), "the key `agent` is missing"),
        (json!({"agent": "agents/mine.py:Agent"}), "as Python imports it"),
        (json!({"path": "nowhere"}), "`harbor download`"),
        (json!({"path": "old"}), "harbor task migrate"),
        (json!({"path": "clone"}), "clone/tasks, so name such a folder"),
        (json!({"path": "clone/tasks"}), "instruction.md: cannot be read"),
        (json!({"path": "half"}), "task.toml: is missing"),
        (json!({"path": "typo"}), "line 2"),
        (json!({"cases": ["alpah"]}), "`alpha`"),
        (json!({"exclude": ["*"]}), "leaves no task"),
        (json!({"concurrency": 0}), "at least 1"),
        (json!({"args": ["-k", "3"]}), "use `repeats`"),
        (json!({"args": ["-n", "4"]}), "use the key `concurrency`"),
        (json!({"args": ["-k3"]}), "use `repeats`"),
        (json!({"args": ["--env=modal"]}), "use the key `environment`"),
        (json!({"agent_args": ["--ak a=1"]}), "give each word its own"),
        (json!({"instructions": "AGENT.md"}), "the baseline lacks"),
        (json!({"skills": "../skills"}), "`skills`"),
        (json!({"compose": ["none.yaml"]}), "which is no file"),
    ] {
        set_keys(&project, keys);
        optimize(&project).exits(2).says(said);
    }
}

#[test]
fn a_stated_score_is_only_for_the_tasks_own_faults() {
    let refused = gives(ungraded(error("AgentAuthenticationError", false, false)));
    let silent = gives(ungraded(error("RewardFileNotFoundError", false, false)));
    let misnamed = gives(json!({"verifier_result": {"rewards": {"a": 1, "b": 1}}}));
    let project = bench(&[("a", &refused), ("b", &silent), ("c", &misnamed)], json!({"ungraded_score": 0}));
    optimize(&project).exits(1);
    assert_eq!(results(&project), json!({"a": ["error", null], "b": ["error", 0.0], "c": ["error", null]}));
}

#[test]
fn the_known_cost_of_some_steps_is_booked_and_the_rest_is_unknown() {
    let steps = json!([{"agent_result": {"cost_usd": 5}}, {"agent_result": {}}]);
    let project = bench(&[("a", &gives(json!({"agent_result": null, "step_results": steps})))], json!({}));
    optimize(&project).exits(0).says("$20.00 plus 4 steps of unknown cost");
}

#[test]
fn a_task_that_needs_the_providers_key_is_refused_beside_a_gateway() {
    let project = bench(&[("a", "")], json!({}));
    project.write("tasks/a/task.toml", "[verifier.env]\nKEY = \"${OPENAI_API_KEY}\"\n");
    project.config(json!({"model": {"base_url": "http://127.0.0.1:9", "name": "m"}}));
    optimize(&project).exits(2).says("`a` needs your own OPENAI_API_KEY");
}
