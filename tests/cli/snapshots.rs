//! What enters a snapshot, what counts as a change, and the write scope.

use serde_json::json;

use crate::common::Project;

/// The paths in a candidate's snapshot.
fn files(project: &Project, candidate: &str) -> Vec<String> {
    let listing =
        project.shell(&format!("git --git-dir runs/r/store.git ls-tree -r --name-only {candidate}"));
    listing.lines().map(str::to_owned).collect()
}

#[test]
fn every_outcome_is_recorded_in_the_promised_layout() {
    let project = Project::number();
    project.config(json!({"allowed_write_paths": ["n"], "validate_command": "test $(cat n) != 13"}));
    project.proposals(&[
        "echo 11 > n",
        "echo 5 > n",
        "exit 3",
        "true",
        "echo 99 > n; touch other",
        "echo 13 > n",
        "sleep 600",
        "sleep 600",
    ]);
    // Only the proposals that never end get a short timeout. The second shows that a run goes on after one.
    project.optimize("--budget 6");
    project.optimize("--resume --budget 8 --proposal-timeout 0.2");
    assert_eq!(
        project.column("outcome"),
        json!(["keep", "discard", "crash", "no-change", "scope-violation", "discard", "timeout", "timeout"])
    );
    assert_eq!(project.column("objective"), json!([11.0, 5.0, null, 11.0, null, null, null, null]));
    assert_eq!(project.column("scope_violation_paths")[4], json!(["other"]));
    project.shell(
        "cd runs/r; git --git-dir store.git fsck --strict; ls run_config.json events.jsonl indexes/{leaderboard,frontier}.json
         for c in candidates/c000[1-8]; do (cd $c
           ls manifest.json workspace/n workspace/.metaharness/{AGENTS.md,bootstrap/{summary.md,snapshot.json},experience}
           ls proposal/{prompt.txt,result.json,events.json,workspace.diff,workspace_changes.json} {validation,evaluation}/result.json
         ) done
         ls candidates/c0001/evaluation/{trials.jsonl,logs}",
    );
    assert_eq!(project.read("baseline/n"), "10\n");
    assert_eq!(project.shell("find ../work -mindepth 2"), "", "the checkouts are removed");
}

#[test]
fn links_are_stored_as_links_never_followed_and_subject_to_the_scope() {
    let project = Project::number();
    project.write("baseline/AGENTS.md", "rules\n").write("secret/key", "outside");
    project.shell("cd baseline; ln -s AGENTS.md CLAUDE.md; ln -s nowhere dangling; ln -s loop loop; ln -s ../secret out");
    project.config(json!({"allowed_write_paths": ["AGENTS.md", "dir"]})).write("baseline/dir/f", "mine");
    project.proposals(&[
        "echo more >> CLAUDE.md",
        "ln -sfn /etc out",
        "rm -r dir; ln -s $OUT dir",
        "cat dir/f > $OUT/seen",
    ]);
    project.optimize("");
    assert_eq!(project.column("changed_files"), json!([["AGENTS.md"], ["out"], ["dir", "dir/f"], []]));
    assert_eq!(project.column("outcome")[1], "scope-violation");
    assert_eq!(
        project.shell("ls ../out; cat ../out/seen"),
        "seen\nmine",
        "nothing was written through the link"
    );
    project.run("checkout r baseline --to copy").exits(0);
    assert_eq!(
        project.shell("cd copy; readlink CLAUDE.md dangling loop out"),
        "AGENTS.md\nnowhere\nloop\n../secret\n"
    );
}

#[test]
fn a_fifo_or_socket_is_named_and_the_run_goes_on() {
    let project = Project::number();
    project.shell("mkfifo baseline/old-pipe");
    project.proposals(&[
        "mkfifo pipe; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"sock\")'; echo 11 > n",
        "rm n; mkfifo n",
    ]);
    project.optimize("").says("old-pipe is a FIFO").says(" pipe is a FIFO").says("sock is a FIFO, socket");
    assert_eq!(project.column("outcome"), json!(["keep", "crash"]));
    assert_eq!(files(&project, "c0001"), ["n"]);
}

#[test]
fn a_git_checkout_gives_what_git_does_not_ignore_and_doing_nothing_costs_no_trial() {
    let project = Project::empty();
    project.write(
        "metaharness.json",
        r#"{"objective": "x", "baseline_dir": ".", "exclude_paths": ["docs/*.pdf"]}"#,
    );
    project.tasks(json!([{"id": "t", "type": "command", "command": "echo >> $OUT/trials"}]));
    for file in [
        ".env",
        "node_modules/a/b.js",
        "src/a.py",
        "src/a.log",
        "forced.log",
        "untracked",
        "docs/a.pdf",
        "local",
    ] {
        project.write(file, "x");
    }
    project.write(".gitignore", ".env\nnode_modules/\n/*.log\n").write("src/.gitignore", "*.log\n");
    project.proposals(&[
        "git init -q; mkdir -p src/__pycache__ node_modules; touch src/__pycache__/a.pyc .env new.log",
    ]);
    project.shell("git init -q; echo local >> .git/info/exclude; git add src; git add -f forced.log; git commit -qm one");
    let status = project.shell("git status --porcelain");
    project.run("optimize --budget 0 --run-name earlier").exits(0);
    let baseline_only = project.noted("trials").len();
    project.optimize("");
    assert_eq!(
        files(&project, "c0000"),
        [".gitignore", "forced.log", "src/.gitignore", "src/a.py", "untracked"]
    );
    assert_eq!(
        (project.column("outcome"), project.column("trial_count")),
        (json!(["no-change"]), json!([0]))
    );
    assert_eq!(project.noted("trials").len(), 2 * baseline_only);
    assert_eq!(project.shell("git status --porcelain"), status);
}

#[test]
fn an_enclosing_repositorys_rules_apply_unless_they_ignore_the_whole_baseline() {
    for (rules, expected) in [(".env\n", &["n"][..]), ("*\n", &[".env", "n"])] {
        let project = Project::number();
        project.write(".gitignore", rules).write("baseline/.env", "x").shell("git init -q");
        project.optimize("--budget 0");
        assert_eq!(files(&project, "c0000"), expected);
    }
}

#[test]
fn a_proposer_cannot_hide_a_file_by_changing_the_ignore_rules() {
    let project = Project::number();
    project
        .write("baseline/.gitignore", "litter\n")
        .config(json!({"allowed_write_paths": [".gitignore", "n"]}));
    project.tasks(
        json!([{"id": "t", "type": "metric", "command": "test ! -e litter -a ! -e .metaharness && cat n"}]),
    );
    project.proposals(&[
        "echo smuggled >> .gitignore; touch smuggled",
        ": > .gitignore; touch litter; echo 11 > n",
    ]);
    project.optimize("");
    assert_eq!(project.column("outcome"), json!(["scope-violation", "keep"]));
}

#[test]
fn what_a_task_leaves_behind_reaches_no_other_evaluation_and_no_child() {
    let project = Project::number();
    project.write("baseline/sub/kept", "a");
    let messy = "test ! -e left -a ! -e empty -a $(cat sub/kept) = a && cat n && mkdir left empty && touch left/x && chmod 0 left \
                 && touch -r sub/kept $OUT/time && printf b > sub/kept && touch -r $OUT/time sub/kept && chmod 500 sub && echo 1000 > n";
    project.tasks(json!([{"id": "t", "type": "metric", "command": messy}]));
    project.proposals(&["echo 11 > n", "test ! -e left && echo 12 > n"]).optimize("");
    assert_eq!(project.column("objective"), json!([11.0, 12.0]));
    assert_eq!(files(&project, "c0002"), ["n", "sub/kept"]);
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_found_and_untouched_files_keep_theirs() {
    let project = Project::number();
    project.write("baseline/other", "x");
    project.tasks(json!([{"id": "t", "type": "metric", "command": "stat -c %y other >> $OUT/times; cat n"}]));
    project.proposals(&["touch -r n $OUT/time; echo 77 1<> n; touch -r $OUT/time n"]).optimize("");
    assert_eq!(project.column("objective"), json!([77.0]));
    let times = project.noted("times");
    assert!(times.len() > 3 && times.iter().all(|time| *time == times[0]), "{times:?}");
}

#[test]
fn a_result_written_in_advance_is_ignored() {
    let project = Project::number();
    let forge = "echo '{\"score\": 999}' | tee result.json .metaharness/result.json; d=$METAHARNESS_PROJECT_DIR/runs/r/candidates/c0001
                 mkdir -p \"$d/evaluation\"; sed 's/10.0/999/' \"$d/../c0000/evaluation/trials.jsonl\" > \"$d/evaluation/trials.jsonl\"";
    project.config(json!({"sandbox": "off"})).proposals(&[forge]).optimize("");
    assert_eq!((project.column("outcome"), project.column("objective")), (json!(["discard"]), json!([10.0])));
}

#[test]
fn an_allowlist_entry_that_matches_nothing_is_a_warning() {
    let project = Project::number();
    project
        .config(json!({"allowed_write_paths": ["AGENT.md", "**/*.txt"]}))
        .proposals(&["mkdir a; touch a/b.txt"]);
    project.optimize("").says("`AGENT.md` in allowed_write_paths matches nothing");
    assert_eq!(project.column("outcome"), json!(["discard"]));
}

#[test]
fn setup_runs_once_per_checkout_and_its_cache_is_in_no_snapshot() {
    let project = Project::number();
    project.config(json!({"setup_command": "echo >> $OUT/setups; mkdir .venv; touch .venv/tool stray", "cache_paths": [".venv"]}));
    project.tasks(
        json!([{"id": "t", "type": "metric", "command": "test -e .venv/tool -a ! -e stray && cat n"}]),
    );
    project.proposals(&["echo 11 > n; touch .venv/extra", "echo 12 > n"]).optimize("");
    assert_eq!((project.noted("setups").len(), files(&project, "c0002")), (2, vec!["n".into()]));
}

#[test]
fn a_large_tree_keeps_only_the_best_workspace_and_checkout_restores_the_others() {
    let project = Project::number();
    project.shell("head -c 9000000 /dev/zero > baseline/large");
    project.proposals(&["echo 11 > n", "echo 5 > n"]).optimize("");
    assert_eq!(project.shell("cd runs/r/candidates; ls -d */workspace"), "c0001/workspace\n");
    project.run("checkout r c0002 --to copy").exits(0);
    assert_eq!(project.shell("cmp copy/large baseline/large; cat copy/n"), "5\n");
    project.run("checkout r best --to copy").exits(2).says("not an empty folder");
}
