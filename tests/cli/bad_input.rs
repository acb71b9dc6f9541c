//! Bad input gets exit status 2, names the file, the place and the fix, and creates no run.

use serde_json::json;

use crate::common::Project;

#[track_caller]
fn assert_refused(project: &Project, arguments: &str, words: &[&str]) {
    let ran = project.run(&format!("optimize {arguments}")).exits(2);
    assert!(words.iter().all(|word| ran.stderr.contains(word)), "{words:?} in {}", ran.stderr);
    assert!(!project.dir.join("runs").exists(), "{}", ran.stderr);
}

#[test]
fn a_bad_config_is_refused() {
    for (keys, words) in [
        (
            json!({"default_budgte": 3}),
            "metaharness.json:3:3 at `default_budgte`: unknown key `default_budgte`; did you mean `default_budget`?",
        ),
        (
            json!({"backends": {"codex": {"modle": "x"}}}),
            "at `backends.codex.modle`: unknown key `modle`; did you mean `model`?",
        ),
        (json!({"direction": "minimise"}), "did you mean `minimize`?"),
        (json!({"default_budget": "3"}), "at `default_budget`: invalid type"),
        (json!({"objective": " "}), "`objective` is missing"),
        (json!({"allowed_write_paths": ["n", "../x"]}), "`allowed_write_paths[1]` `../x` leaves the folder"),
        (json!({"allowed_write_paths": ["/"]}), "is absolute"),
        (json!({"allowed_write_paths": [""]}), "is empty"),
        (json!({"allowed_write_paths": [{"path": "n", "class": "skil"}]}), "did you mean `skill`?"),
        (json!({"baseline_dir": "gone"}), "`baseline_dir`"),
        (json!({"runs_dir": "."}), "`runs_dir`"),
        (json!({"score": "score - "}), "`score` needs a number, a metric or `(` at column 9"),
        (json!({"split": {"search": 0.5, "test": 0.2}}), "add up to 1"),
        (json!({"split": {"search": 0.5, "test": 0.5}}), "`split` leaves no test case"),
        (json!({"default_backend": "command"}), "backends.command.command is missing"),
        (json!({"default_backend": "claud"}), "did you mean `claude`?"),
        (json!({"default_backend": "codex", "max_usd": 5}), "usd_per_million"),
        (
            json!({"default_backend": "pi", "backends": {"pi": {"env": {"MY_API_KEY": "x"}}}}),
            "export it instead",
        ),
    ] {
        assert_refused(Project::number().config(keys), "", &["metaharness.json", words]);
    }
    assert_refused(
        Project::number().write("metaharness.json", "{\n  'objective': 1}"),
        "",
        &["metaharness.json:2:3", "syntax"],
    );
    assert_refused(&Project::empty(), "", &["metaharness.json", "not found"]);
}

#[test]
fn bad_tasks_are_refused_also_among_the_test_tasks() {
    let command =
        |id: &str, weight: f64| json!({"id": id, "type": "command", "command": "true", "weight": weight});
    for (tasks, words) in [
        (json!([{"id": "a", "type": "comand"}]), "did you mean `command`?"),
        (json!([{"id": "a", "type": "command", "comand": "true"}]), "at `[0].comand`"),
        (json!([{"id": "a", "type": "command"}]), "task 1 (`a`): the key `command` is missing"),
        (
            json!([{"id": "a", "type": "command", "command": "true", "pattern": "(x)"}]),
            "has no key `pattern`",
        ),
        (json!([{"id": "a", "type": "metric", "command": "true", "pattern": "x"}]), "has no group"),
        (json!([{"id": "a", "type": "file_phrase", "path": "../x"}]), "leaves the folder"),
        (
            json!([{"id": "a", "type": "dataset", "path": "d", "command": "cat", "grader": "exakt"}]),
            "did you mean `exact`?",
        ),
        (
            json!([{"id": "a", "type": "command", "command": "true", "timeout_seconds": 0}]),
            "`timeout_seconds`",
        ),
        (json!([command("a", 1.0), command("a", 1.0)]), "task 2 (`a`): duplicate id"),
        (json!([command("a", 2.0), command("b", -1.0)]), "must not be negative"),
        (json!([command("a", 0.0)]), "add up to 0"),
        (json!([]), "no tasks"),
    ] {
        for file in ["tasks.json", "held.json"] {
            let project = Project::number();
            project
                .write("held.json", project.read("tasks.json"))
                .config(json!({"test_tasks_file": "held.json"}));
            assert_refused(project.write(file, tasks.to_string()), "", &[file, words]);
        }
    }
}

#[test]
fn a_bad_data_set_template_or_flag_is_refused() {
    for (csv, words) in [
        ("input,expectd\na,b\n", "did you mean `expectd`?"),
        ("input,expected\na,b\nc,\n", "d.csv: line 3"),
        ("input,expected\n", "no rows"),
    ] {
        let project = Project::number();
        project
            .write("d.csv", csv)
            .tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "cat"}]));
        assert_refused(&project, "", &["d.csv", words]);
    }
    let loops = ["history", "earlier", "axes", "frontier", "tasks", "failures", "passes"]
        .map(|list| format!("{{% for it in {list} %}}{{{{ it.goal }}}}{{% endfor %}}"));
    for line in loops.iter().map(String::as_str).chain(["{{ goal }}"]) {
        assert_refused(
            Project::number().write("p.j2", format!("ok\n{line}")).config(json!({"prompt_template": "p.j2"})),
            "",
            &["p.j2:2"],
        );
    }
    for (flags, words) in [
        ("--run-name ../x", "not a plain folder name"),
        ("--run-name ''", "not a plain folder name"),
        ("-j 0", "-j"),
        ("--max-usd nan", "--max-usd"),
        ("--max-time soon", "--max-time"),
        ("--trace-evidence gone.md", "gone.md"),
        ("--resume", "no run to resume"),
    ] {
        assert_refused(&Project::number(), flags, &[words]);
    }
}

#[test]
fn json_as_editors_save_it_is_read() {
    let project = Project::number();
    project.write(
        "metaharness.json",
        "\u{feff}{\r\n  // the goal\r\n  \"$schema\": \"x\", \"objective\": \"Raise n.\",\r\n}",
    );
    project.write("tasks.json", "{\"id\": \"a\", \"type\": \"metric\", \"command\": \"cat n\"}\n\n/* two */ {\"id\": \"b\", \"type\": \"metric\", \"command\": \"echo 0\",}\n");
    project.optimize("--budget 0").says("best_objective=5.000");
}
