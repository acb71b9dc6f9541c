//! `tasks from-git`.

use serde_json::{Value, json};

use crate::common::{Project, Ran};
use crate::history::{FROM_GIT, SOLVER};

fn fates(ran: &Ran) -> Vec<(String, Value)> {
    let fate = |commit: &Value| (commit["subject"].as_str().unwrap().to_owned(), commit["dropped"].clone());
    ran.json()["commits"].as_array().unwrap().iter().rev().map(fate).collect()
}

fn features(project: &Project, file: &str) -> Vec<String> {
    let last_word = |task: &Value| task["prompt"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned();
    project.json(file).as_array().unwrap().iter().map(last_word).collect()
}

#[test]
fn every_commit_is_kept_or_dropped_for_its_own_reason() {
    let project = Project::with_features(1);
    project
        .write("metaharness.json", r#"{"objective": "x", "allowed_write_paths": ["AGENTS.md", "hook.sh"]}"#);
    project.shell(
        r#"c() { git add src tests; git commit -qam "$1"; }
        echo x >> src/0; c 'Source only'
        echo true >> tests/0.sh; echo More. >> AGENTS.md; c 'Tests only'
        echo y >> src/0; echo true >> tests/0.sh; c 'Pure refactoring'
        echo a > src/a; echo 'test -e src/a' > tests/a.sh; c wip
        seq 600 > src/b; echo 'test -e src/b' > tests/b.sh; c 'Huge change'
        touch hook.sh; git add hook.sh; echo 'test -e hook.sh' > tests/h.sh; c 'Add a hook'
        echo c > src/c; echo 'echo no such thing >&2; false' > tests/z.sh; c 'Broken test'
        echo d > src/d; echo 'test -e src/d && mkdir "$OUT/once"' > tests/z.sh; c 'Flaky test'
        echo e > src/e; echo 'sleep 60' > tests/z.sh; c 'Slow test'
        echo 'answer = 6 * 7' > src/f; echo 'grep -q 7 src/f' > tests/z.sh; c 'Set answer = 6 * 7 in f'
        git checkout -qb side HEAD~; git commit -q --allow-empty -m 'Nothing at all'; git checkout -q main; git merge -q side -m 'Merge it'
        echo dirty >> src/1; touch untracked"#,
    );
    let state = || {
        project.shell("git status --porcelain | grep -v tasks.json; git diff; git for-each-ref; git worktree list; git count-objects")
    };
    let before = state();
    let ran = project.run(&format!("{FROM_GIT} --timeout 10 --json")).exits(0).says("no such thing");
    let mut found = fates(&ran);
    found.sort_by_key(|(subject, _)| subject.clone());
    let expected = [
        ("Add a hook", json!("changes-harness")),
        ("Add feature 1", Value::Null),
        ("Broken test", json!("fails-on-commit")),
        ("Flaky test", json!("flaky")),
        ("Huge change", json!("too-large")),
        ("Merge it", json!("merge")),
        ("Nothing at all", json!("elsewhere")),
        ("Pure refactoring", json!("passes-on-parent")),
        ("Set answer = 6 * 7 in f", Value::Null),
        ("Slow test", json!("timeout")),
        ("Source only", json!("no-tests")),
        ("Start the project", json!("no-parent")),
        ("Tests only", json!("no-source")),
        ("wip", json!("no-message")),
    ];
    assert_eq!(found, expected.map(|(subject, fate)| (subject.to_owned(), fate)));
    assert_eq!(state(), before);
    let tasks = project.json("tasks.json");
    assert!(tasks[0]["prompt"].as_str().unwrap().ends_with("Set […] in f"));
    assert_eq!((&tasks[1]["repo"], &tasks[1]["check_files"]), (&json!("."), &json!(["tests"])));
    assert_eq!(tasks[1]["commit"], project.shell("git rev-list --max-parents=0 HEAD").trim());
}

#[test]
fn limit_since_and_hold_out_take_the_newest() {
    let project = Project::with_features(5);
    project
        .run(&format!("{FROM_GIT} --limit 4 --hold-out 0.25 -j 3"))
        .exits(0)
        .says("\"test_tasks_file\": \"test_tasks.json\"");
    assert_eq!(features(&project, "tasks.json"), ["4", "3", "2"]);
    assert_eq!(features(&project, "test_tasks.json"), ["5"]);
    project.run(FROM_GIT).exits(2).says("--force");
    project.run(&format!("{FROM_GIT} --force --since HEAD~2")).exits(0);
    assert_eq!(features(&project, "tasks.json"), ["5", "4"]);
    project.run(&format!("{FROM_GIT} --force --since '2 weeks ago'")).exits(0).says("Kept 5 of 6");
    project.run(&format!("{FROM_GIT} --force --since 2999-01-01")).exits(1).says("Kept 0 of 0");
    assert_eq!(features(&project, "tasks.json").len(), 5);
    for flags in
        ["--since soon", "--hold-out 1", "--limit 0", "--test-glob ../x", "--out src/0/x", "--out src"]
    {
        project.run(&format!("{FROM_GIT} --force {flags}")).exits(2);
    }
}

#[test]
fn a_glob_names_other_tests_and_the_command_can_name_the_changed_ones() {
    let project = Project::with_features(0);
    project.shell(
        "mkdir t; touch src/p; echo 'test -e src/p' > 't/a b.t'; git add .; git commit -qm 'Add feature p'",
    );
    project.run("tasks from-git --test-command 'bash {tests}'").exits(1).says("--test-glob");
    assert!(!project.dir.join("tasks.json").exists());
    project.run("tasks from-git --test-command 'bash {tests}' --test-glob 't/*.t'").exits(0);
    assert_eq!(project.json("tasks.json")[0]["check"], "bash 't/a b.t'");
}

/// Makes tasks in `folder` of the project, and has them solved there. Returns the number of tasks.
fn mine_and_solve(mut project: Project, folder: &str) -> usize {
    project.dir = project.dir.join(folder);
    project.write("AGENTS.md", "say done\n").for_agents(SOLVER, "true").optimize("--budget 0 --repeats 1");
    assert_eq!(project.board()["best_objective"], 1.0);
    features(&project, "tasks.json").len()
}

#[test]
fn a_subfolder_stands_for_itself() {
    let project = Project::with_features(1);
    project.add_features("services/my api", 2);
    assert_eq!(mine_and_solve(project, "services/my api"), 2);
}

#[test]
fn a_linked_worktree_gives_the_tasks_of_its_own_branch() {
    let project = Project::with_features(3);
    project.shell("git worktree add -q -b old '../linked tree' HEAD~");
    assert_eq!(mine_and_solve(project, "../linked tree"), 2);
}

#[test]
fn a_shallow_clone_gives_what_it_has_and_says_so() {
    let project = Project::with_features(3);
    project.shell("git clone -q --depth 3 \"file://$PWD\" ../shallow");
    project.run(&format!("{FROM_GIT} --repo ../shallow --out other.json")).exits(0).says("--unshallow");
    assert_eq!(mine_and_solve(project, "../shallow"), 2);
}

#[test]
fn submodules_are_checked_out_and_can_be_mined_themselves() {
    let make = || {
        let project = Project::with_features(1);
        project.shell(
            r#"git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library 'my lib'
            git commit -qm 'Use the library'
            echo 'done 2' > src/2; echo 'grep -q done src/2 && grep -q done "my lib/src/1"' > tests/2.sh
            git add .; git commit -qm 'Add feature 2'"#,
        );
        project
    };
    assert_eq!(mine_and_solve(make(), "."), 2);
    assert_eq!(mine_and_solve(make(), "my lib"), 1);
}

#[test]
fn without_a_history_the_error_says_what_is_missing() {
    let project = Project::empty();
    project.run(FROM_GIT).exits(2).says("no git repository");
    project.shell("git init -q");
    project.run(FROM_GIT).exits(2).says("no commits yet");
    project.add_features(".", 1);
    project.write("new/file", "").run(&format!("{FROM_GIT} --repo new")).exits(2).says("tracks nothing");
}

#[test]
fn a_config_of_the_python_tool_is_read_as_in_a_run() {
    let project = Project::with_features(1);
    project.write(
        "metaharness.json",
        r#"{"objective": "x", "constraints": null, "backends": {"omnigent": {}}}"#,
    );
    project.run(FROM_GIT).exits(0).says("Kept 1 of");
}
