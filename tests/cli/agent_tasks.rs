//! `agent` tasks and `ablate`, with a shell script as the solver.

use serde_json::{Value, json};

use crate::common::{Project, files_holding};
use crate::history::SOLVER;

const TEACH: &str = "echo 'say done' >> AGENTS.md; echo '{\"summary\": \"teach\", \"cost_usd\": 1}'";
const ONCE: &str = "--budget 0 --repeats 1";

fn first_trial(project: &Project) -> Value {
    project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl").remove(0)
}

#[test]
fn better_instructions_win_on_held_out_tasks_and_every_trial_is_paid_for() {
    let project = Project::with_features(9);
    project.for_agents(SOLVER, &format!("cp -r .metaharness/experience \"$OUT/seen\"; {TEACH}")).config(json!({
        "split": {"search": 0.3, "test": 0.7}, "setup_command": "mkdir -p .cache; echo set >> \"$OUT/setups\"",
        "cache_paths": [".cache"], "jobs": 2,
    }));
    project.optimize("").says("Verdict: improved").says("holds these tasks' solutions");
    project.run("apply --branch b").exits(0);
    assert!(project.shell("git log -1 b").contains("could read the repository"));
    let (board, trial) = (project.board(), first_trial(&project));
    assert_eq!((&board["verdict"]["on"], &board["verdict"]["delta"]), (&json!("test"), &json!(1.0)));
    let metrics = json!({
        "attempts": 1.0, "cost_usd": 0.5, "first_attempt_passed": 0.0, "input_tokens": 100.0,
        "output_tokens": 10.0, "planned": 0.0, "tokens": 110.0, "turns": 3.0,
    });
    assert_eq!(trial["metrics"], metrics);
    let files = ["c0000", "c0001"].map(|id| {
        ["", "test_"].map(|stage| format!("runs/r/candidates/{id}/evaluation/{stage}trials.jsonl"))
    });
    let trials: Vec<Value> = files.iter().flatten().flat_map(|file| project.jsonl(file)).collect();
    assert_eq!(trials.len(), project.noted("solved").len());
    assert_eq!(
        board["spent_usd"],
        1.0 + trials.iter().map(|trial| trial["metrics"]["cost_usd"].as_f64().unwrap()).sum::<f64>()
    );
    assert!((1..=5).contains(&project.noted("setups").len()), "one for the proposer, and two for each job");
    let seen = project.out.join("seen/candidates");
    assert!(!files_holding(&seen, "=== attempt 1: the check exited").is_empty());
    for held_out in project.jsonl(&files[0][1]) {
        assert!(files_holding(&seen, held_out["task"].as_str().unwrap()).is_empty());
    }
}

#[test]
fn the_verdict_does_not_warn_of_solutions_that_are_hidden_from_the_proposer() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::with_features(1);
    project
        .for_agents(SOLVER, TEACH)
        .shell("git clone -q . ../elsewhere; mkdir harness; cp AGENTS.md harness");
    project.in_every_task(json!({"repo": "../elsewhere"})).shell("rm -rf .git src tests");
    project
        .config(json!({"baseline_dir": "harness"}))
        .run("optimize")
        .exits(0)
        .says("could read the repository");
    project.config(json!({"hidden_paths": [project.dir.with_file_name("elsewhere")]})).optimize("");
    let verdict = &project.board()["verdict"];
    assert_eq!((&verdict["delta"], &verdict["solutions_readable"]), (&json!(1.0), &json!(false)));
}

#[test]
fn a_few_agent_tasks_are_a_sample_and_prove_nothing() {
    let project = Project::with_features(3);
    project.for_agents(SOLVER, TEACH).optimize("").says("Verdict: inconclusive");
    assert_eq!(project.board()["verdict"]["delta"], 1.0);
}

#[test]
fn only_the_harness_files_are_laid_over_the_commit_deletions_included() {
    let project = Project::with_features(0);
    project.shell("mkdir skills; echo old > skills/old.md; echo '[]' > tasks.json; echo older > AGENTS.md; git add .; git commit -qm 'Add a skill'");
    project.add_features(".", 1);
    project
        .shell("rm tasks.json; echo now > AGENTS.md; mv skills/old.md skills/new.md; echo later > src/later");
    let look =
        "{ git ls-files; git status --short; git rev-list --all --count; cat AGENTS.md; } > \"$OUT/saw\"";
    project.for_agents(look, "true").optimize(ONCE);
    assert_eq!(
        project.noted("saw"),
        ["AGENTS.md", "run.sh", "skills/new.md", "src/0", "tests/0.sh", "1", "now"]
    );
    assert_eq!(
        (&project.board()["spent_usd"], first_trial(&project)["metrics"].get("cost_usd")),
        (&Value::Null, None)
    );
}

#[test]
fn the_solver_cannot_read_the_tests_the_history_or_the_repository() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::with_features(1);
    project.shell("git worktree add -q ../linked");
    let search = r#"cd "$(dirname "$OUT")"; echo ran > "$OUT/ran"
        { grep -rlsE 'HIDDEN_[0-9]|done [0-9]|check_commi[t]' . ; git -C "$METAHARNESS_PROJECT_DIR" log; ls "$METAHARNESS_PROJECT_DIR"; } >> "$OUT/found" 2>/dev/null; true"#;
    project.write("solve.sh", search).for_agents("bash \"$METAHARNESS_PROJECT_DIR/solve.sh\"", "true");
    project.in_every_task(json!({"attempts": 2})).optimize(ONCE);
    assert_eq!(project.noted("ran"), ["ran"]);
    let mut found = project.noted("found");
    found.dedup();
    assert_eq!(found, ["solve.sh"]);
}

#[test]
fn edited_tests_are_restored_and_a_second_attempt_sees_the_failure() {
    let project = Project::with_features(1);
    let solver = r#"cat > "$OUT/prompt$METAHARNESS_ATTEMPT"
        if [ -e src/mine ]; then echo 'done 1' > src/1; else touch src/mine; echo true > tests/1.sh; fi
        echo '{"cost_usd": 1, "planned": true}'"#;
    project.for_agents(solver, "true").in_every_task(json!({"attempts": 3})).optimize(ONCE);
    let trial = first_trial(&project);
    assert_eq!(trial["status"], "passed");
    assert_eq!(
        trial["metrics"],
        json!({"attempts": 2.0, "cost_usd": 2.0, "first_attempt_passed": 0.0, "planned": 1.0})
    );
    assert!(project.noted("prompt2").join("\n").contains("src/1: No such file"));
}

#[test]
fn a_written_task_takes_its_tests_from_a_folder_and_its_harness_from_another() {
    let project = Project::empty();
    project.shell("git init -q code; cd code; echo old > AGENTS.md; git add .; git commit -qm Start");
    project.write("baseline/AGENTS.md", "new\n").write("hidden/tests/a.sh", "grep -qx new copy");
    project.write("metaharness.json", r#"{"objective": "x"}"#).tasks(json!([{
        "id": "copy", "type": "agent", "command": "test -e tests || cp AGENTS.md copy", "prompt": "Copy.", "repo": "code",
        "commit": "HEAD", "check": "bash tests/a.sh", "check_files": ["tests"], "check_dir": "hidden",
    }]));
    project.optimize(ONCE);
    assert_eq!(first_trial(&project)["status"], "passed");
    project.shell("git -C code commit -q --allow-empty -m More");
    project.run("optimize --resume").exits(2).says("would now run with");
}

#[test]
fn an_outage_is_retried_from_a_clean_checkout_and_paid_for_but_never_scored() {
    let project = Project::with_features(1);
    let solver = r#"echo '{"cost_usd": 1, "turns": 2}'; test -e half && exit 0
        if [ ! -e "$OUT/up" ] || mkdir "$OUT/blip" 2>/dev/null; then touch half; exit 75; fi; echo 'done 1' > src/1"#;
    project
        .for_agents(solver, "true")
        .run(&format!("optimize --run-name r {ONCE}"))
        .exits(1)
        .says("Nothing was scored");
    assert_eq!(project.read("runs/r/candidates/c0000/evaluation/trials.jsonl"), "");
    assert_eq!(project.board()["spent_usd"], 3.0);
    project.shell("touch \"$OUT/up\"");
    project.optimize("--resume");
    let trial = first_trial(&project);
    assert_eq!(
        [
            &trial["score"],
            &trial["metrics"]["cost_usd"],
            &trial["metrics"]["turns"],
            &trial["metrics"]["attempts"]
        ],
        [1.0, 2.0, 4.0, 1.0]
    );
}

#[test]
fn a_solver_that_runs_out_of_time_fails_and_one_that_cannot_start_stops_the_run() {
    let project = Project::with_features(1);
    project.for_agents("sleep 60", "true").in_every_task(json!({"timeout_seconds": 0.2})).optimize(ONCE);
    assert_eq!(
        (&first_trial(&project)["status"], &first_trial(&project)["score"]),
        (&json!("timeout"), &json!(0.0))
    );
    project.in_every_task(json!({"command": "no-such-solver", "timeout_seconds": 60}));
    project.run("optimize").exits(1).says("correct the command");
}

#[test]
fn what_cannot_work_is_refused_before_a_run_exists() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, TEACH);
    let (tasks, config) = (project.read("tasks.json"), project.read("metaharness.json"));
    for (task, keys, message) in [
        (json!({"commit": "0123456789"}), json!({}), "`commit` 0123456789 is not in"),
        (json!({"check_commit": "nope"}), json!({}), "`check_commit` nope is not in"),
        (json!({"repo": "nowhere"}), json!({}), "does not exist"),
        (json!({"check_files": ["tset"]}), json!({}), "matches no file"),
        (json!({"check_files": ["."]}), json!({}), "undo all"),
        (json!({"backend": "cluade"}), json!({}), "did you mean `claude`"),
        (json!({"backend": "codex"}), json!({"max_usd": 5}), "usd_per_million"),
        (json!({"attempts": 0}), json!({}), "from 1 to 10"),
        (json!({}), json!({"default_backend": "fake"}), "needs a real agent"),
        (json!({}), json!({"allowed_write_paths": []}), "the whole repository"),
        (json!({}), json!({"allowed_write_paths": ["src"]}), "its solution changes src/1"),
        (
            json!({"backend": "pi"}),
            json!({"default_budget": 0, "default_backend": null, "backends": {"pi": {"pi_binary": "./none"}}}),
            "was not found",
        ),
    ] {
        project
            .write("tasks.json", &tasks)
            .write("metaharness.json", &config)
            .in_every_task(task)
            .config(keys);
        project.run("optimize").exits(2).says(message);
        assert!(!project.dir.join("runs").exists());
    }
    project.run("check").exits(1).says("FAIL  solver");
}

#[test]
fn check_finds_a_task_that_needs_no_work_and_prices_the_run() {
    let project = Project::with_features(2);
    project.for_agents(SOLVER, TEACH).run("check").exits(0).says("all 2 checks fail").says(" and $");
    project
        .in_every_task(json!({"check": "true"}))
        .run("check")
        .exits(1)
        .says("2 of 2 checks pass with no work done");
}

#[test]
fn an_ablation_gives_the_verdict_and_the_saving_and_resumes_after_the_cap() {
    let project = Project::with_features(7);
    project.write("AGENTS.md", "say done\n").for_agents(SOLVER, "echo called >> \"$OUT/proposer\"");
    project.config(json!({"split": {"search": 0.5, "test": 0.5}}));
    project.run("ablate MISSING.md").exits(2).says("not in the baseline");
    project.run("ablate --resume").exits(2).says("no ablation");
    project.run("ablate --run-name r --max-usd 3").exits(1).says("--resume");
    assert!(
        project.board()["spent_usd"].as_f64().unwrap() < 3.5,
        "a first trial without the file is dearer than any seen"
    );
    project.run("optimize --resume").exits(2).says("metaharness ablate");
    let found = project.run("ablate --resume --max-usd 20 -j 2 --json").exits(0).json();
    assert_eq!(
        [&found["status"], &found["files"], &found["cases"]],
        [&json!("improved"), &json!(["AGENTS.md"]), &json!(7)]
    );
    assert_eq!(
        [&found["score"]["with"], &found["score"]["without"], &found["costs"]["cost_usd"]["delta"]],
        [1.0, 0.0, -0.25]
    );
    assert_eq!(found, project.json("runs/r/ablation.json"));
    project.run("ablate --resume").exits(0).says("The score is better with AGENTS.md");
    assert_eq!((project.noted("solved").len(), project.noted("proposer").len()), (7 * 2 * 2, 0));
    assert_eq!(project.column("outcome"), json!(["discard"]));
    assert_eq!(project.board()["verdict"]["status"], "regressed");
    project.run("ablate --resume run.sh").exits(2).says("leaves out AGENTS.md");
}

#[test]
fn an_ablation_of_a_file_that_does_nothing_claims_nothing() {
    let project = Project::with_features(6);
    project.write("AGENTS.md", "say done\n").write("notes/a.md", "Hello.\n").for_agents(SOLVER, "true");
    project.run("ablate notes --repeats 1").exits(0).says("Verdict: inconclusive");
    let plain = Project::number();
    plain
        .write("baseline/extra", "5\n")
        .tasks(json!([{"id": "n", "type": "metric", "command": "cat extra || cat n"}]));
    plain.run("ablate extra").exits(0).says("Verdict: regressed").says("dollars is unknown");
}

#[test]
fn one_task_proves_nothing_and_exclusions_do_not_drop_the_solvers_files() {
    let project = Project::with_features(1);
    project
        .for_agents(SOLVER, TEACH)
        .config(json!({"exclude_paths": ["src"]}))
        .optimize("")
        .says("Verdict: inconclusive");
    assert_eq!(project.board()["verdict"]["delta"], 1.0);
    project.run("optimize --proposer-command true").exits(2).says("would also become its solver");
    project
        .config(json!({"test_tasks_file": "tasks.json"}))
        .run("check --quick")
        .says("also a search case's");
}

#[test]
fn an_ablation_is_never_applied_by_default_and_needs_a_harness_that_runs() {
    let project = Project::number();
    project.write("baseline/extra", "5\n").proposals(&["echo 11 > n"]).run("ablate extra").exits(0);
    project.run("apply").exits(2).says("is an ablation");
    project.optimize("");
    project.run("ablate extra").exits(0);
    project.run("apply").exits(0);
    assert_eq!(project.shell("cat baseline/n baseline/extra"), "11\n5\n");
    project
        .write("d.csv", "input,expected\na,b\n")
        .tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "false"}]));
    project.run("ablate extra").exits(1).says("every trial crashed");
}

#[test]
fn an_estimate_counts_the_two_repeats_that_a_verdict_on_agent_tasks_takes() {
    let project = Project::with_features(3);
    let estimate =
        project.for_agents(SOLVER, TEACH).run("experiment --budget 0 --estimate --json").exits(0).json();
    // The baseline's two passes, and two for each side of the verdict.
    assert_eq!(estimate[0]["trials"], 3 * (2 + 2 * 2));
}

#[test]
fn an_ablation_adds_up_tokens_and_does_not_take_a_model_without_a_price_for_free() {
    let project = Project::number();
    let line = r#"{"score": 1, "metrics": {"input_tokens": %s, "output_tokens": 5, "cost_usd": 0}}"#;
    let script = format!("if [ -f extra ]; then used=50; else used=5; fi\nprintf '{line}\\n' $used\n");
    project.write("baseline/extra", "5").write("baseline/score.sh", script);
    project.tasks(json!([{"id": "t", "type": "metric", "command": "sh score.sh"}]));
    let found = project.run("ablate extra --json").exits(0).json();
    assert_eq!(found["costs"]["tokens"]["delta"], 45.0);
    assert!(found["costs"]["cost_usd"].is_null(), "{found}");
}
