//! `tasks import`. `METAHARNESS_TEST_PYTHON` names an interpreter that has pytest.

use serde_json::{Value, json};

use crate::common::Project;
use crate::pytest::python;

/// A repository, a row of SWE-bench that adds `double`, and a row of SWE-smith that breaks `add`.
fn with_rows() -> (Project, [Value; 2]) {
    let project = Project::in_folder("calc");
    project.write("calc.py", "def add(a, b):\n    return a + b\n").write("AGENTS.md", "Hello.\n");
    project.write("tests/test_add.py", "import calc\ndef test_add():\n    assert calc.add(1, 2) == 3\n");
    project.write("tests/test_other.py", "def test_other():\n    assert False\n");
    let commit = project.shell("git init -q; git add .; git commit -qm Start; git rev-parse HEAD");
    let diff =
        |edit: &str| project.shell(&format!("{edit}; git add .; git diff --cached; git reset -q --hard"));
    let bench = json!({
        "instance_id": "me__calc-1", "repo": "me/calc", "base_commit": commit.trim(),
        "problem_statement": "We need `double`, which doubles.",
        "patch": diff("echo 'def double(x): return 2 * x' >> calc.py"),
        "test_patch": diff("printf 'import calc\\ndef test_double(): assert calc.double(2) == 4\\n' > tests/test_double.py"),
        "FAIL_TO_PASS": r#"["test_double"]"#,
        "PASS_TO_PASS": r#"["tests/test_add.py::test_add", "tests/test_add.py::test_words[two"]"#,
    });
    let smith = json!({
        "instance_id": format!("me__calc.{}.func_basic__x1", &commit[..8]), "repo": format!("swesmith/me__calc.{}", &commit[..8]),
        "problem_statement": "Sums are too small.", "patch": diff("sed -i 's/a + b/a - b/' calc.py").trim_end(),
        "FAIL_TO_PASS": ["tests/test_add.py::test_add"], "PASS_TO_PASS": [],
    });
    project.write(
        "metaharness.json",
        r#"{"objective": "x", "baseline_dir": ".", "allowed_write_paths": ["AGENTS.md"]}"#,
    );
    (project, [bench, smith])
}

#[test]
fn the_true_solution_of_an_imported_task_scores_1_and_no_work_0() {
    let Some(python) = python() else { return };
    let (project, [bench, smith]) = with_rows();
    project.write("rows.jsonl", format!("{bench}\n{smith}\n"));
    project
        .run(&format!("tasks import rows.jsonl --test-command '{python} -m pytest {{tests}}'"))
        .exits(0)
        .says("cut off at a space")
        .says("check --quick");
    let task = &project.json("tasks.json")[0];
    assert_eq!(task["check"], format!("{python} -m pytest tests/test_add.py tests/test_double.py"));
    assert_eq!(
        json!([task["fail_to_pass"], task["tags"]]),
        json!([["tests/test_double.py::test_double"], {"source": "import"}])
    );
    assert_eq!(project.run("tasks review --json").exits(0).json()["flagged"], 0);

    let solution = "sed -i 's/a - b/a + b/' calc.py; echo 'def double(x): return 2 * x' >> calc.py";
    for (run, solver, score) in [("solved", solution, 1.0), ("idle", "true", 0.0)] {
        project.proposer(solver).run(&format!("optimize --run-name {run} --budget 0 --repeats 1")).exits(0);
        let trials = project.jsonl(&format!("runs/{run}/candidates/c0000/evaluation/trials.jsonl"));
        assert_eq!(
            trials.iter().map(|trial| trial["score"].clone()).collect::<Value>(),
            json!([score, score])
        );
    }
}

#[test]
fn rows_that_give_no_task_are_counted_by_reason() {
    let (project, [bench, smith]) = with_rows();
    let faults = [
        ("repo", json!("me/other"), "other-repository"),
        ("base_commit", json!("1".repeat(40)), "missing-commit"),
        ("problem_statement", json!(" "), "no-problem-statement"),
        ("patch", bench["patch"].as_str().unwrap().replace("a + b", "b + a").into(), "patch-does-not-apply"),
        ("FAIL_TO_PASS", json!([]), "incomplete"),
        ("FAIL_TO_PASS", json!(["test_x (nowhere.Case)"]), "unknown-tests"),
    ];
    let spoiled = faults.iter().map(|(key, value, _)| {
        let mut row = bench.clone();
        row[key] = value.clone();
        row
    });
    project.write("bad.json", spoiled.collect::<Value>().to_string());
    let ran = project.run("tasks import bad.json --json").exits(1).says("no row gave a task");
    assert_eq!(ran.json()["skipped"], faults.iter().map(|(.., reason)| (*reason, 1)).collect::<Value>());
    assert!(!project.dir.join("tasks.json").exists());

    project.write("rows.json", json!([bench, smith]).to_string());
    project.run("tasks import rows.json --limit 1").exits(0).says("Wrote 1");
    project.run("tasks import rows.json").exits(2).says("--append");
    project.run("tasks import rows.json --append").exits(0).says("is already a task").says("Wrote 1");
    assert_eq!(project.json("tasks.json").as_array().unwrap().len(), 2);
    project.run("tasks import rows.json --out rows.json --force").exits(2).says("would replace the rows");
}

#[test]
fn a_row_without_a_test_patch_holds_a_bug_whatever_its_names() {
    let (project, [bench, mut row]) = with_rows();
    row["instance_id"] = "calc-2".into();
    row["repo"] = "me/calc".into();
    row["base_commit"] = bench["base_commit"].clone();
    project.write("rows.json", row.to_string());
    let ran = project.run("tasks import rows.json").exits(0).says("taken for the bug");
    assert!(!ran.stderr.contains("--hold-out"), "{ran:?}");
    let task = &project.json("tasks.json")[0];
    assert!(task["start_patch"].is_string() && task["solution_patch"].is_null(), "{task}");

    row["test_patch"] = "".into();
    project.write("rows.json", row.to_string());
    project.run("tasks import rows.json --force").exits(0).says("taken for the fix");
    assert!(project.json("tasks.json")[0]["solution_patch"].is_string());
}

/// Imports the `edit` of what `old` prints, for a commit that has what `base` prints. `b` prints the same seven lines.
fn imported_onto(old: &str, edit: &str, base: &str) -> Project {
    let (project, [mut row, _]) = with_rows();
    let commit = |text: &str| {
        let write = format!("b() {{ seq -f b%g 7; }}; {{ {text}; }} > a.py");
        project.shell(&format!("{write}; git add a.py; git commit -qm Edit; git rev-parse HEAD"))
    };
    commit(old);
    let patch = project.shell(&format!("LC_ALL=C sed -i '{edit}' a.py; git diff | tee fix.diff"));
    row["patch"] = patch.into();
    row["base_commit"] = commit(base).into();
    project.write("row.json", row.to_string());
    project.run("tasks import row.json --test-command 'pytest {tests}'").exits(0);
    project
}

#[test]
fn a_patch_applies_as_in_git_although_its_lines_have_moved() {
    for (old, edit, base) in [
        ("seq 40", "s/^8$/x/; /^20$/d; s/^33$/&\\nmore/", "seq 2 26; b; seq 27 40"),
        ("seq 10; printf end", "$s/end/END/", "b; seq 10; printf end"),
        ("seq 10; b; seq 10", "s/b4/x/", "seq 6; b; echo; b; seq 10"),
        ("seq 30; b; echo; b; seq 5", "5s/5/x/; 34s/b4/x/", "seq 8 -1 1; seq 22; b; echo; b; seq 5"),
        ("seq 10; b", "$s/$/\\nmore/", "seq 10; b; seq 6; b"),
        ("seq 20; b; seq 5", "s/^10$/&\\nmore/; s/b4/x/", "seq 3; b; seq 20"),
    ] {
        let project = imported_onto(old, edit, base);
        let ranges = |patch: &str| -> Vec<String> {
            patch
                .lines()
                .filter_map(|line| Some(line.strip_prefix("@@")?.split_once("@@")?.0.into()))
                .collect()
        };
        let gits = ranges(&project.shell("git apply fix.diff; git diff"));
        assert_ne!(gits, ranges(&project.read("fix.diff")), "{edit}: nothing has moved");
        let review = project.run("tasks review --json").exits(0).json();
        assert_eq!(ranges(review["tasks"][0]["solution"].as_str().unwrap()), gits, "{edit}");
    }
}

#[test]
fn moved_lines_are_found_in_a_file_that_is_not_utf8() {
    let project = imported_onto(r"b; seq 10; printf '\351\n'", "s/^5$/x/", r"b; b; seq 10; printf '\351\n'");
    assert_eq!(project.json("tasks.json")[0]["solution_patch"], project.read("fix.diff"));
}

#[test]
fn csv_gives_the_same_task_as_json() {
    let (project, [bench, _]) = with_rows();
    let row = bench.as_object().unwrap();
    let cells: Vec<String> =
        row.values().map(|cell| format!("\"{}\"", cell.as_str().unwrap().replace('"', "\"\""))).collect();
    let header: Vec<&str> = row.keys().map(String::as_str).collect();
    project
        .write("rows.csv", format!("{}\n{}\n", header.join(","), cells.join(",")))
        .write("rows.json", bench.to_string());
    project.run("tasks import rows.csv --out a.json").exits(0);
    project.run("tasks import rows.json --out b.json").exits(0);
    assert_eq!(project.json("a.json"), project.json("b.json"));
    assert_eq!(project.json("a.json")[0]["runner"], "pytest");
}
