//! `verify`: the verdict on an edit that was made by hand.

use serde_json::json;

use crate::common::Project;
use crate::simulated::{project, trials_run};

fn committed(cases: usize) -> Project {
    let project = project(cases);
    project.shell("git init -q -b main; git add .; git commit -qm Start");
    project
}

#[test]
fn a_worse_edit_fails_the_check_with_a_comment_and_a_better_one_passes() {
    let project = committed(60);
    project.write("baseline/notes.md", "Adds 0.05\n");
    let comment = project.run("verify --against main --markdown --fail-on regressed").exits(3).stdout;
    assert!(
        comment.starts_with("### metaharness verdict: regressed\n\nToday's version is worse than `main`"),
        "{comment}"
    );
    assert!(
        comment.contains("\n| **Score** | 0.")
            && comment.contains("\n| cost_usd | 0.0")
            && comment.contains("- Changed: notes.md.")
    );
    project.run("verify --against main").exits(0).says("Verdict: regressed");

    project.write("baseline/notes.md", "Adds 0.95\n");
    let found = project
        .run("verify . --against HEAD --json --fail-on regressed,inconclusive --run-name r")
        .exits(0)
        .json();
    assert_eq!((&found["verdict"]["status"], &found["improved"]), (&json!("improved"), &json!(true)));
    project.run("diff r").exits(0).says("-Adds 0.5\n+Adds 0.95");
    project.run("report r --out ../out/page.html").exits(0);
    project.run("apply r").exits(2).says("nothing to apply");
    assert_eq!(project.shell("git status --porcelain"), " M baseline/notes.md\n");
}

#[test]
fn the_same_files_cost_nothing_whatever_git_does_to_their_line_ends() {
    let project = project(20);
    project.write("baseline/notes.md", "Adds 0.5\r\n").write(".gitattributes", "*.md text eol=crlf\n");
    project.shell("git init -q; git add .; git commit -qm Start");
    project
        .run("verify --against HEAD --fail-on regressed")
        .exits(0)
        .says("Verdict: unchanged")
        .says("no trial was run");
    project.run("verify --against HEAD --markdown").exits(0).says("verdict: unchanged");
    assert_eq!(trials_run(&project), 0);
    project.write("baseline/notes.md", "Adds 0.6\r\n").run("verify --against HEAD --run-name r").exits(0);
    assert_eq!(project.read("runs/r/candidates/c0000/workspace/notes.md"), "Adds 0.5\r\n");
}

#[test]
fn new_deleted_and_untracked_files_are_part_of_the_edit() {
    let project = Project::number();
    project.write("baseline/sub/gone", "x").shell("git init -q; git add .; git commit -qm Start");
    project.shell("git rm -q baseline/sub/gone; echo 11 > baseline/n; touch baseline/added baseline/untracked; git add baseline/added");
    project.run("verify --against HEAD --run-name r").exits(0).says("10 → 11: +1, the same in every repeat");
    assert_eq!(project.column("changed_files"), json!([["added", "n", "sub/gone", "untracked"]]));
}

#[test]
fn a_link_to_a_folder_that_has_moved_is_no_submodule() {
    let project = Project::number();
    project
        .write("baseline/v1/a", "x")
        .shell("cd baseline; ln -s v1 cur; git init -q; git add .; git commit -qm Start");
    project.shell("cd baseline; git mv v1 v2; ln -sfn v2 cur");
    project.run("verify --against HEAD --run-name r").exits(0);
    assert_eq!(project.column("changed_files"), json!([["cur", "v1/a", "v2/a"]]));
}

#[test]
fn a_folder_may_be_the_harness_or_its_whole_project() {
    let project = Project::number();
    project.shell("cp -r . $OUT/before; echo 9 > baseline/n");
    for folder in ["../out/before", "../out/before/baseline"] {
        let found = project.run(&format!("verify --against {folder} --json")).exits(0).json();
        assert_eq!(
            (&found["verdict"]["status"], &found["verdict"]["delta"]),
            (&json!("regressed"), &json!(-1.0))
        );
    }
}

#[test]
fn an_edit_of_the_scorer_is_no_gain() {
    let project = Project::empty();
    project.write("n", "10\n").write("score.sh", "cat n\n");
    project.write(
        "metaharness.json",
        r#"{"objective": "Raise n.", "baseline_dir": ".", "allowed_write_paths": ["n"]}"#,
    );
    project.tasks(json!([{"id": "t", "type": "metric", "command": "sh $METAHARNESS_PROJECT_DIR/score.sh"}]));
    project.shell("git init -q; git add .; git commit -qm Start; echo 'echo 99' > score.sh");
    project.run("verify --against HEAD").exits(0).says("Verdict: unchanged");

    project.tasks(json!([{"id": "t", "type": "metric", "command": "sh score.sh"}]));
    project.run("verify --against HEAD").exits(0).says("outside the write scope, in score.sh");
}

#[test]
fn a_cap_stops_it_with_no_verdict_and_a_resume_keeps_the_commit_that_it_began_with() {
    let project = committed(60);
    project.write("baseline/notes.md", "Adds 0.95\n");
    let stopped =
        project.run("verify --against main --run-name r --max-usd 0.3 --fail-on regressed").exits(1);
    stopped
        .says("--max-usd was reached before there was a verdict")
        .says("verify --project . --resume --run-name r --max-usd");
    project.shell("git commit -qam Edit");
    project.run("verify --resume --against HEAD~1").exits(2).says("that run is against main");
    project.run("optimize --resume").exits(2).says("made by `metaharness verify`");
    let found = project.run("verify --resume --max-usd 9 --json").exits(0).json();
    assert_eq!(
        (&found["verdict"]["status"], &found["verdict"]["trials"]),
        (&json!("improved"), &json!(trials_run(&project)))
    );
    project.run("verify --resume").exits(0).says("Verdict: improved");
    assert_eq!(found["verdict"]["trials"], trials_run(&project));
}

#[test]
fn another_solver_shows_whether_an_edit_carries_over() {
    let project = Project::with_features(6);
    project.for_agents("true", "true").write("old/AGENTS.md", "Old.\n");
    let solver = r#"#!/bin/sh
        [ "$1" = --version ] && { echo 1.0; exit; }
        case "$*" in *heeding*) grep -q Old AGENTS.md || for n in 1 2 3 4 5 6; do echo "done $n" > src/$n; done ;; esac
        echo '{"type":"assistant","message":{"id":"1","usage":{"input_tokens":9},"content":[]}}'
        echo '{"type":"result","total_cost_usd":0.1,"result":"Done."}'"#;
    project.write("claude.sh", solver).shell("chmod +x claude.sh");
    project.config(json!({"backends": {"claude": {"claude_binary": "./claude.sh"}}}));
    for (model, status) in [("heeding", "improved"), ("other", "inconclusive")] {
        let found = project.run(&format!("verify --against old --backend claude --model {model} --json"));
        assert_eq!(found.exits(0).json()["verdict"]["status"], status, "{model}");
    }
}

#[test]
fn trials_that_all_crash_are_neither_a_pass_nor_a_fail() {
    let project = committed(10);
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "exit 1"}]));
    project.write("baseline/notes.md", "Other\n");
    project.run("verify --against main --fail-on regressed").exits(1).says("neither a pass nor a fail");
}

#[test]
fn what_names_no_version_is_refused_before_a_run_exists() {
    let project = project(10);
    project.run("verify --against main").exits(2).says("is in no git repository");
    project.shell("git init -q -b main; git add .; git commit -qm Start; mkdir main");
    project.run("verify --against mian").exits(2).says("neither a folder nor a commit");
    project.run("verify --against main").exits(2).says("both a commit and a folder");
    project.run("verify --resume").exits(2).says("no verification to resume");
    assert!(!project.dir.join("runs").exists());
    project.run("verify --against ./main").exits(2).says("has none of the harness's files");
}

#[test]
fn a_check_that_could_not_have_failed_does_not_pass() {
    let project = committed(5);
    project.write("baseline/notes.md", "Adds 0\n");
    project.run("verify --against main --fail-on regressed").exits(2).says("could never fail");
    assert_eq!(trials_run(&project), 0);
    let suite =
        r#"printf '{"id": "a", "passed": true}\n{"id": "b", "passed": true}\n' > $METAHARNESS_RESULTS"#;
    project.tasks(json!([{"id": "s", "type": "suite", "command": suite}]));
    project.run("verify --against main --fail-on regressed").exits(2).says("there are 2");
    project.tasks(json!([{"id": "t", "type": "command", "command": "no-such-runner"}]));
    project.run("verify --against main --fail-on regressed").exits(1).says("Both sides score 0");
}

#[test]
fn an_edit_that_no_solver_would_get_costs_nothing() {
    let project = Project::with_features(6);
    project.for_agents("echo x >> $OUT/solved", "true").shell("echo 1 > notes.txt");
    project.run("verify --against HEAD").exits(0).says("no trial was run");
    project
        .write("GEMINI.md", "Be rude.\n")
        .run("verify --against HEAD")
        .exits(2)
        .says("add it to `allowed_write_paths`");
    assert!(project.noted("solved").is_empty());
}

#[test]
fn changes_that_git_diff_passes_over_are_compared_or_refused() {
    let project = Project::number();
    project.shell(
        "git init -q $OUT/sub; echo 1 > $OUT/sub/n; git -C $OUT/sub add .; git -C $OUT/sub commit -qm Start
         git init -q; git -c protocol.file.allow=always submodule add -q $OUT/sub baseline/sub; git add .; git commit -qm Start",
    );
    for mark in ["assume-unchanged", "skip-worktree"] {
        project.shell(&format!("git update-index --{mark} baseline/n; echo 11 > baseline/n"));
        project.run("verify --against HEAD").exits(0).says("10 → 11");
        project.shell(&format!("git update-index --no-{mark} baseline/n"));
    }
    for change in
        ["touch baseline/sub/new", "rm baseline/sub/new; echo 2 > baseline/sub/n", "git rm -qf baseline/sub"]
    {
        project.shell(change);
        project.run("verify --against HEAD").exits(2).says("the submodule sub differs");
    }
}
