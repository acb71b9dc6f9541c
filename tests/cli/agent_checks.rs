//! `agent_checks`, and the skills that a solver loads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::common::Project;
use crate::provider::{Provider, says, status};

const ONCE: &str = "--budget 0 --repeats 1";
const EVALUATION: &str = "runs/r/candidates/c0000/evaluation";
/// Solves the task, writes a test of its own, and keeps a changelog if it is told to.
const SOLVER: &str = r#"echo x >> "$OUT/solved"; echo 'done 1' > src/1; echo '# mine' > tests/1.sh
if grep -qs changelog AGENTS.md; then echo Added. > CHANGELOG; fi; echo '{"cost_usd": 2}'"#;

fn checked_by(checks: Value) -> Project {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "cat > \"$OUT/prompt\"; echo 'Keep a changelog.' >> AGENTS.md");
    project.config(json!({"agent_checks": checks}));
    project
}

fn first_trial(project: &Project) -> Value {
    project.jsonl(&format!("{EVALUATION}/trials.jsonl")).remove(0)
}

/// How many trials the baseline has, those of the verdict included.
fn trial_count(project: &Project) -> usize {
    project.shell(&format!("cat {EVALUATION}/*trials.jsonl")).lines().count()
}

#[test]
fn commands_measure_the_solvers_own_work_and_decide_the_search() {
    let project = checked_by(json!({
        "changelog": "grep -q '^+++ b/CHANGELOG' \"$METAHARNESS_DIFF\" || { echo Nothing logged.; exit 2; }",
        "litter": "touch litter; rm src/0",
        "files": "git diff --name-only | wc -l",
        "own_test": "bash \"$METAHARNESS_PROJECT_DIR/own.sh\"",
        "patch_lines": "wc -l \"$METAHARNESS_DIFF\"",
    }));
    project.write("own.sh", "grep -q mine tests/1.sh").config(json!({"score": "score + changelog"}));
    project.optimize("--repeats 1");
    let trial = first_trial(&project);
    let metrics =
        ["changelog", "litter", "files", "own_test", "patch_lines"].map(|name| &trial["metrics"][name]);
    assert_eq!(json!(metrics), json!([0.0, 1.0, 2.0, 1.0, 14.0]));
    assert_eq!(trial["status"], "passed");
    assert_eq!(trial["feedback"], "the agent check `changelog` gave 0\n--- stdout\nNothing logged.");
    assert!(project.shell(&format!("cat {EVALUATION}/logs/*.log")).contains("Nothing logged."));
    assert_eq!((project.column("outcome"), project.column("objective")), (json!(["keep"]), json!([2.0])));
    assert!(project.noted("prompt").iter().any(|line| line.starts_with("- `files`: the command `git diff")));

    let resume = "optimize --run-name r --resume --budget 2";
    project.write("own.sh", "true").run(resume).exits(2).says("own.sh");
    project.write("own.sh", "grep -q mine tests/1.sh").config(json!({"agent_checks": {}}));
    project.run(resume).exits(2).says("agent_checks");
}

#[test]
fn a_result_after_a_log_counts_and_a_line_of_the_diff_is_none() {
    let project = checked_by(json!({
        "logged": "echo Checking; echo 'score: 0.25'",
        "listed": "printf '0\\t3\\ttests/1.sh'",
        "quoted": "echo '+score = 5'",
    }));
    project.optimize(ONCE);
    let trial = first_trial(&project);
    let metrics = ["logged", "listed", "quoted"].map(|name| &trial["metrics"][name]);
    assert_eq!(json!(metrics), json!([0.25, 1.0, 1.0]));
}

#[test]
fn a_command_that_cannot_measure_gives_no_metric_and_the_session_is_kept() {
    let checks = json!({
        "missing": "no-such-linter .", "piped": "no-such-linter . | wc -l", "killed": "kill -9 $$",
        "crashed": "python3 \"$METAHARNESS_PROJECT_DIR/crash.py\"", "not_a_number": "echo nan",
        "two_results": "echo 5; exit 1", "hidden_status": "false | cat", "outage": "exit 75",
        "unread": "echo result: 42",
        "no_such_key": "echo null", "through_make": "echo 'make: *** [Makefile:2: lint] Error 127' >&2; exit 2",
    });
    let project = checked_by(checks.clone());
    project.write("crash.py", "{}['key']").optimize(ONCE).says("the agent check `killed` could not measure");
    let trial = first_trial(&project);
    assert_eq!((&trial["score"], project.noted("solved").len()), (&json!(1.0), trial_count(&project)));
    for name in checks.as_object().unwrap().keys() {
        assert_eq!(trial["metrics"].get(name), None, "{name}");
        assert!(
            trial["feedback"].as_str().unwrap().contains(&format!("`{name}` could not measure")),
            "{name}"
        );
    }
}

#[test]
fn a_missing_program_is_found_before_a_session_is_paid_for() {
    let project = checked_by(json!({"lint": "\"$OUT/lint\""}));
    project
        .config(json!({"score": "score + lint"}))
        .run("check --quick")
        .exits(1)
        .says("`lint` could not run");
    project.run(&format!("optimize --run-name r {ONCE}")).exits(1).says("The solver was not started");
    assert!(project.noted("solved").is_empty());
    project.shell("echo 'echo 3' > \"$OUT/lint\"; chmod +x \"$OUT/lint\"");
    project.run("check --quick").exits(0).says("agent checks");
    project.optimize("--resume");
    assert_eq!(project.ledger()[0]["objective"], 4.0);
}

#[test]
fn a_check_that_could_not_measure_a_crashed_solvers_work_is_no_zero() {
    let project = checked_by(json!({"faults": "kill -9 $$"}));
    project
        .in_every_task(json!({"command": "touch half; exit 1"}))
        .config(json!({"score": "score - faults"}));
    project.run(&format!("optimize {ONCE}")).exits(1).says("`faults` could not measure, and the `score`");
}

#[test]
fn bad_checks_are_refused() {
    let project = checked_by(json!({}));
    for (checks, words) in [
        (json!({"tokens": "true"}), "built-in metric"),
        (json!({"has-test": "true"}), "cannot spell"),
        (json!({"lint": " "}), "is empty"),
        (json!({"lint": 1}), "a string or an object"),
        (json!({"style": {"rubrik": "Tidy."}}), "rubric"),
        (json!({"style": {"rubric": ""}}), "the rubric is empty"),
        (json!({"style": {"rubric": "Tidy."}}), "add a `judge`"),
    ] {
        project.config(json!({"agent_checks": checks})).run("check --quick").exits(2).says(words);
    }
}

#[test]
fn a_rubric_is_marked_and_paid_for_and_an_outage_loses_no_session() {
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = is_down.clone();
    let provider = Provider::start(move |request| match request.body.to_string() {
        text if text.contains("Be brief") && switch.load(Ordering::SeqCst) => status(503, "down"),
        text if text.contains("Be brief") => says(request, r#"{"size": 10, "focus": 6}"#),
        _ => says(request, r#"{"score": 4, "issues": ["The names are vague"]}"#),
    });
    let project = checked_by(json!({
        "style": {"rubric": "Names are plain."},
        "brief": {"rubric": {"instructions": "Be brief.", "dimensions": {"size": 3, "focus": 1}}},
    }));
    project.config(json!({"judge": provider.model(json!({})), "score": "style + brief"}));
    project.run(&format!("optimize --run-name r {ONCE}")).exits(1);
    is_down.store(false, Ordering::SeqCst);
    project.optimize("--resume");
    let trial = first_trial(&project);
    let metrics = ["style", "brief", "judge_cost_usd", "cost_usd"].map(|name| &trial["metrics"][name]);
    assert_eq!(json!(metrics), json!([4.0, 9.0, 2.0, 4.0]));
    let count = trial_count(&project);
    assert_eq!(project.noted("solved").len(), count);
    assert_eq!(project.board()["spent_usd"], 4.0 * count as f64);
    assert_eq!(
        trial["feedback"],
        "the agent check `style` gave 4\nMarks out of 10: score 4\n- The names are vague"
    );
    let asked = provider.seen()[0].body.to_string();
    assert!(
        ["Add feature 1", "+done 1", "Names are plain."].iter().all(|part| asked.contains(part)),
        "{asked}"
    );
}

#[test]
fn a_judge_that_refuses_gives_no_mark() {
    let provider = Provider::start(|request| says(request, "I would rather not."));
    let project = checked_by(json!({"style": {"rubric": "Names are plain."}}));
    project
        .config(json!({"judge": provider.model(json!({}))}))
        .optimize(ONCE)
        .says("`style` could not measure");
    let trial = first_trial(&project);
    assert_eq!((&trial["score"], trial["metrics"].get("style")), (&json!(1.0), None));
}

#[test]
fn an_ablation_records_the_checks_on_both_sides() {
    let project = checked_by(json!({"changelog": "test -f CHANGELOG"}));
    project.write("AGENTS.md", "Keep a changelog.").run("ablate --run-name r --repeats 1").exits(0);
    let measured = |id| project.shell(&format!("cat runs/r/candidates/{id}/evaluation/*trials.jsonl"));
    assert!(
        measured("c0000").contains("\"changelog\":1.0") && measured("c0001").contains("\"changelog\":0.0")
    );
}

#[test]
fn loaded_skills_are_recorded_and_an_unused_one_is_reported() {
    let proposer = r#"cat > "$OUT/prompt"; mkdir -p skills/{used,idle,renamed}
        for name in used idle; do echo "$METAHARNESS_CANDIDATE_ID" > skills/$name/SKILL.md; done
        echo 'name: other' > skills/renamed/SKILL.md"#;
    let solver = r#"if [ -d skills ]; then echo '{"skills": ["used", "other"]}'; fi"#;
    let project = Project::with_features(1);
    let unused = "the solver never loaded its skill `idle`";
    project
        .for_agents(solver, proposer)
        .optimize("--budget 2 --repeats 1")
        .says(&format!("c0001, {unused};"));
    assert!(project.noted("prompt").iter().any(|line| line.contains(unused)));
    let unknown = first_trial(&project);
    assert_eq!((unknown.get("skills"), unknown["metrics"].get("skills_loaded")), (None, None));
    let trial = project.jsonl("runs/r/candidates/c0001/evaluation/trials.jsonl").remove(0);
    assert_eq!(
        (&trial["skills"], &trial["metrics"]["skills_loaded"]),
        (&json!(["other", "used"]), &json!(2.0))
    );
}
