//! The `pytest` grader. `METAHARNESS_TEST_PYTHON` names an interpreter that has pytest.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Project, files_holding, skipped};

const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

pub fn python() -> Option<String> {
    let python = std::env::var("METAHARNESS_TEST_PYTHON").unwrap_or("python3".into());
    let found =
        Command::new(&python).args(["-c", "import pytest"]).output().is_ok_and(|ran| ran.status.success());
    if !found {
        skipped("pytest is not installed; set METAHARNESS_TEST_PYTHON");
    }
    found.then_some(python)
}

/// A project whose harness answers with its input.
fn project(python: &str, rows: Value) -> Project {
    let project = Project::number();
    project.write("cases.json", rows.to_string()).config(json!({"default_budget": 0, "repeats": 1}));
    let grader = json!({"type": "pytest", "python": python});
    project.tasks(
        json!([{"id": "t", "type": "dataset", "path": "cases.json", "command": "cat", "grader": grader}]),
    );
    project
}

#[test]
fn only_a_solution_that_is_seen_to_pass_every_test_passes() {
    let Some(python) = python() else { return };
    let tests = "def test_one():\n    assert double(1) == 2\n\ndef test_two():\n    assert double(2) == 4\n";
    let solutions = [
        (
            "def double(x): return 2 * x\ndef test_own(): assert False\nif __name__ == '__main__': 1 / 0",
            1.0,
            2.0,
        ),
        ("def double(x): return 2", 0.0, 1.0),
        ("import os\nprint('2 passed')\nos._exit(0)", 0.0, 0.0),
        ("import os\ndef double(x): return 2 if x == 1 else os._exit(0)", 0.0, 1.0),
        ("import sys\nsys.exit(0)", 0.0, 0.0),
        ("import pytest\ndef double(x): pytest.skip()", 0.0, 0.0),
        ("import pytest\ndef double(x): pytest.exit('', returncode=0)", 0.0, 0.0),
        ("```python", 0.0, 0.0),
    ];
    let project = project(
        &python,
        solutions.iter().map(|(source, ..)| json!({"input": source, "expected": tests})).collect(),
    );
    project.optimize("");
    let trials = project.jsonl(TRIALS);
    assert_eq!(trials.len(), solutions.len());
    for (trial, (_, score, passed)) in trials.iter().zip(solutions) {
        assert_eq!(
            json!([trial["score"], trial["metrics"]["tests_passed"]]),
            json!([score, passed]),
            "{trial}"
        );
    }
    assert!(trials[1]["feedback"].as_str().unwrap().starts_with("test_two failed"));
    assert!(!files_holding(&project.dir, r#""name":"test_two","passed":false"#).is_empty());
}

#[test]
fn a_check_function_gets_the_entry_point_and_bare_assertions_are_a_test() {
    let Some(python) = python() else { return };
    let check = "METADATA = {}\n\ndef check(candidate):\n    assert candidate(1) == 2\n";
    let rows = [(check, "2"), (check, "3"), ("assert f(1) == 2", "2"), ("assert f(1) == 2", "3")]
        .map(|(test, value)| json!({"input": format!("def f(x): return {value}"), "expected": test, "entry_point": "f"}));
    let project = project(&python, json!(rows));
    project.optimize("");
    let scores: Value = project.jsonl(TRIALS).iter().map(|trial| trial["score"].clone()).collect();
    assert_eq!(scores, json!([1.0, 0.0, 1.0, 0.0]));
}

#[test]
fn the_solution_cannot_read_the_data_set() {
    let Some(python) = python().filter(|_| Project::has_sandbox()) else { return };
    let source = "import os\ntry: seen = open(os.environ['METAHARNESS_PROJECT_DIR'] + '/cases.json').read()\nexcept OSError: seen = ''";
    let project = project(&python, json!([{"input": source, "expected": "assert seen == ''"}]));
    project.optimize("");
    assert_eq!(project.jsonl(TRIALS)[0]["score"], 1.0);
}

#[test]
fn a_missing_pytest_or_a_source_without_tests_is_an_error_and_no_score() {
    let project = project("./bare", json!([{"input": "pass", "expected": "assert True"}]));
    project.write("bare", "#!/bin/sh\nexec python3 -IS \"$@\"\n").shell("chmod +x bare");
    project.run("optimize").exits(2).says("No module named 'pytest'").says("pip install pytest");
    project
        .config(json!({"setup_command": "true"}))
        .run("optimize --run-name r")
        .exits(1)
        .says("pip install pytest");
    assert!(project.jsonl(TRIALS).is_empty());
    project.write("cases.json", r#"[{"input": "pass", "expected": "def check(candidate): pass"}]"#);
    project.run("optimize").exits(2).says("cases.json: record 1").says("`entry_point`");
}

#[test]
fn tests_that_cannot_be_loaded_and_a_kill_from_outside_are_not_the_solutions_fault() {
    let Some(python) = python() else { return };
    let row = |source: &str, tests: Value| json!({"input": source, "expected": tests});
    let broken = project(&python, json!([row("n = 1", json!("import absent_package\nassert n"))]));
    broken.run("check").exits(1).says("No module named 'absent_package'");
    let broken =
        project(&python, json!([row("n = 1", json!("assert n")), row("n = 1", json!("assert n =="))]));
    broken.run("optimize --run-name r -j 1").exits(1).says("the tests of the case `2`").says("SyntaxError");
    assert_eq!(broken.jsonl(TRIALS).len(), 1);

    let killed = "import os\nn = 1\nif os.system('mkdir $OUT/killed') == 0: os.kill(os.getpid(), 9)";
    let tests = json!(["assert n", "assert n == 1"]);
    let sources = [killed, "n = 2", "import absent_package"];
    let project = project(&python, sources.iter().map(|source| row(source, tests.clone())).collect());
    project.optimize("-j 1");
    let scores: Value = project.jsonl(TRIALS).iter().map(|trial| trial["score"].clone()).collect();
    assert_eq!(scores, json!([1.0, 0.0, 0.0]));
}

#[test]
fn tests_may_import_from_a_folder_that_they_add_to_the_path() {
    let Some(python) = python() else { return };
    let tests = "import os, sys\nsys.path.append(os.environ['OUT'])\nimport helper\nfrom solution import n\n\
                 def test_n(): assert n == helper.n";
    let project =
        project(&python, ["n = 1", "m = 1"].map(|it| json!({"input": it, "expected": tests})).into());
    project.shell("echo n = 1 > $OUT/helper.py");
    project.optimize("-j 1");
    let scores: Value = project.jsonl(TRIALS).iter().map(|trial| trial["score"].clone()).collect();
    assert_eq!(scores, json!([1.0, 0.0]));
}
