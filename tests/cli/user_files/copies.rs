//! The copy in which commands run: its files' times, its folders, what it lacks, and a proposer's litter.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::common::{Project, Ran};

/// The distinct scores of all of a candidate's trials, those of the verdict included.
fn scores(project: &Project, candidate: &str) -> Vec<f64> {
    let lines = project.shell(&format!("cat runs/r/candidates/{candidate}/evaluation/*trials.jsonl"));
    let score = |line| serde_json::from_str::<Value>(line).unwrap()["score"].as_f64().unwrap();
    let mut scores: Vec<f64> = lines.lines().map(score).collect();
    assert!(scores.len() > 1, "{candidate} was not repeated");
    scores.dedup();
    scores
}

fn measuring(command: &str) -> Project {
    let project = Project::number();
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project
}

#[test]
fn a_tracked_target_is_rebuilt_in_every_trial_of_an_edit() {
    for jobs in [1, 3] {
        let project = measuring("make -s && cat z");
        project.write("baseline/Makefile", "z: a\n\tcp a z\na: n\n\tcp n a\n");
        project.write("baseline/a", "10\n").write("baseline/z", "10\n").config(json!({"repeats": 4}));
        project.proposals(&["echo 12 > n", "echo 3 > n", "touch other"]).optimize(&format!("-j {jobs}"));
        let all = ["c0000", "c0001", "c0002", "c0003"].map(|candidate| scores(&project, candidate));
        assert_eq!(all, [[10.0], [12.0], [3.0], [12.0]]);
        project.run("checkout r best --to copy").exits(0);
        assert_eq!(project.shell("cd copy; make -s; cat z"), "12\n");
    }
}

#[test]
fn a_file_that_a_trial_only_touches_gets_its_place_in_time_back() {
    let project = measuring("if [ n -nt mark ]; then cat n; else echo 1; fi; touch mark");
    project.write("baseline/mark", "").config(json!({"repeats": 4})).proposals(&["echo 12 > n"]).optimize("");
    assert_eq!([scores(&project, "c0000"), scores(&project, "c0001")], [[1.0], [12.0]]);
}

#[test]
fn a_cached_build_is_never_taken_for_that_of_another_tree() {
    for build in ["build", "../outside"] {
        let project = measuring(&format!("make -s && cat {build}/sum"));
        let rule = format!("{build}/sum: $(wildcard src/*)\n\tmkdir -p {build}; cat src/* | wc -l > $@\n");
        project
            .write("baseline/Makefile", rule)
            .write("baseline/src/a", "1\n")
            .write("baseline/src/b", "1\n");
        project.config(json!({"repeats": 3, "cache_paths": ["build"], "setup_command": "make -s"}));
        project.proposals(&["seq 5 > src/a", "rm src/b", "seq 2 > src/a"]).optimize("");
        let all = ["c0000", "c0001", "c0002", "c0003"].map(|candidate| scores(&project, candidate));
        assert_eq!(all, [[2.0], [6.0], [5.0], [3.0]], "{build}");
    }
}

#[test]
fn cached_bytecode_does_not_outlive_a_quick_edit_of_the_same_length() {
    let project = measuring("env -u PYTHONDONTWRITEBYTECODE python3 -S -c 'import m'");
    project
        .write("baseline/m.py", "print(1)\n")
        .config(json!({"repeats": 2, "cache_paths": ["__pycache__"]}));
    project.proposals(&["echo 'print(2)' > m.py", "echo 'print(3)' > m.py", "echo 'print(4)' > m.py"]);
    project.optimize("");
    assert_eq!(project.column("objective"), json!([2.0, 3.0, 4.0]));
    assert_eq!(scores(&project, "c0000"), [1.0]);
}

#[test]
fn empty_folders_are_in_every_copy_and_in_no_diff() {
    let project = measuring("cp n out/deep/n && cat out/deep/n && test ! -e full && rm -r out");
    project.write("baseline/.gitignore", "*.csv\n").write("baseline/full/a.csv", "x");
    project.shell("mkdir -p baseline/out/deep baseline/spare");
    project.proposals(&[
        "test -d out/deep && echo 11 > n",
        "rmdir spare; echo 12 | tee spare > n",
        "rm -r out",
    ]);
    project.optimize("--budget 1");
    project.optimize("--resume --budget 3");
    assert_eq!(project.column("outcome"), json!(["keep", "keep", "no-change"]));
    assert_eq!(project.column("changed_files"), json!([["n"], ["n", "spare"], []]));
    assert_eq!(scores(&project, "c0000"), [10.0]);
    project.run("checkout r best --to copy").exits(0);
    project.run("apply").exits(0);
    project
        .shell("git --git-dir runs/r/store.git fsck --strict; test -d copy/out/deep; test -f baseline/spare");
}

#[test]
fn an_environment_that_a_proposer_installs_is_litter_unless_the_scope_names_it() {
    let project = measuring("test ! -e 'my env' -a ! -e web && cat n");
    project.config(json!({"allowed_write_paths": ["n", "lib/node_modules"]})).proposals(&[
        "mkdir -p 'my env/bin' web/node_modules/a target; touch 'my env'/{pyvenv.cfg,bin/python} web/node_modules/a/b.js
         touch target/{CACHEDIR.TAG,app}; echo 11 > n",
        "mkdir -p lib/node_modules; touch lib/node_modules/a.js; echo 12 > n",
    ]);
    project.optimize("").says("my env is a new environment");
    assert_eq!(project.column("outcome"), json!(["keep", "keep"]));
    assert_eq!(project.column("changed_files"), json!([["n"], ["lib/node_modules/a.js", "n"]]));
}

#[test]
fn a_secret_in_the_name_of_a_new_file_is_not_stored() {
    let project = Project::number();
    project.proposals(&["echo 11 > n; mkdir cache-$SOME_API_KEY; touch cache-$SOME_API_KEY/a"]);
    let mut command = project.command("optimize --run-name r");
    Ran::of(command.env("SOME_API_KEY", "sk-made-up-0123456789"))
        .exits(0)
        .says("in its name, and was left out");
    assert_eq!(project.column("changed_files"), json!([["n"]]));
    assert_eq!(project.shell("find runs -name '*made-up*'"), "");
}

#[test]
fn a_secret_in_the_name_of_a_baseline_s_file_is_warned_of() {
    let project = Project::number();
    project.write("baseline/cache-sk-made-up-0123456789", "");
    let mut command = project.command("optimize --run-name r --budget 0");
    Ran::of(command.env("SOME_API_KEY", "sk-made-up-0123456789"))
        .exits(0)
        .says("cache-[redacted:SOME_API_KEY] has a secret from the environment in its name");
}

#[test]
fn the_rules_reach_names_that_are_not_utf8() {
    let project = Project::number();
    project.shell(r"d=baseline/$'caf\xe9'; mkdir $d; echo .env > $d/.gitignore; touch $d/{.env,kept}");
    project.optimize("--budget 0");
    let names = project.shell("cd runs/r/candidates/c0000/workspace/caf*; LC_ALL=C ls -A");
    assert_eq!(names, ".gitignore\nkept\n");
    project.shell(r"mkdir $'\xff'; cp -R baseline *.json $'\xff'; ln -s $'\xff' odd");
    project.run("optimize odd").exits(2).says("is not UTF-8");
    project.shell("test ! -e odd/runs; echo x > odd/notes");
    for (arguments, path) in
        [("optimize --trace-evidence", &b"\xff/notes"[..]), ("experiment . --results-dir", b"\xfe")]
    {
        Ran::of(project.command(arguments).arg(OsStr::from_bytes(path))).exits(2).says("is not UTF-8");
    }
}

#[test]
fn a_half_made_run_is_removed_by_the_next_run_or_resume_unless_it_is_live() {
    let project = Project::number();
    project.write("runs/.new-live/store.git/HEAD", "");
    let live = std::fs::File::open(project.dir.join("runs/.new-live")).unwrap();
    live.lock().unwrap();
    for arguments in ["--budget 0", "--resume"] {
        project.write("runs/.new-killed/store.git/HEAD", "").optimize(arguments);
        assert_eq!(project.shell("cd runs; ls -d .new-*"), ".new-live\n");
    }
}

#[test]
fn repeated_scope_violations_stop_the_search_and_name_the_paths() {
    let project = Project::number();
    let litter = "echo 12 > n; touch agent.log";
    project.config(json!({"allowed_write_paths": ["n"]}));
    project.proposals(&[
        litter,
        "echo 11 > n",
        litter,
        litter,
        "true",
        litter,
        litter,
        litter,
        "echo 13 > n",
    ]);
    project.optimize("--budget 3").says("keep being lost for changing agent.log; list litter");
    project.optimize("--resume --budget 9").says("5 proposals were lost for changing agent.log; list litter");
    assert_eq!((project.ledger().len(), &project.board()["stop_reason"]), (9, &json!("scope-violations")));
    assert_eq!(project.board()["verdict"]["status"], "improved");
    project.optimize("--resume");
    assert_eq!(project.board()["best_objective"], 13.0);
}

/// A baseline with one of each kind of path that a copy lacks.
fn with_gaps(task: Value) -> Project {
    let project = Project::number();
    project.tasks(json!([task])).config(json!({"exclude_paths": ["big"], "cache_paths": ["tools"]}));
    project.write("baseline/.gitignore", "my data/\n*.log\nsettings.py\nbuild\n");
    for file in
        ["my data/a.csv", "logs/old.log", "big/w.bin", "tools/x", "settings.py", "build/x", "../shared/x"]
    {
        project.write(&format!("baseline/{file}"), "1");
    }
    project.shell("ln -s ../shared baseline/link");
    project
}

#[test]
fn a_broken_baseline_is_told_why_its_copy_lacks_a_path() {
    for (command, path, cause) in [
        (
            "cat \"$PWD/my data/a.csv\"",
            "my data/a.csv",
            "git ignores my data; read it as \"$METAHARNESS_PROJECT_DIR/baseline/my",
        ),
        ("python3 -c 'import settings'", "settings.py", "git ignores it"),
        ("echo > logs/new.txt && cat n", "logs", "every file in it is ignored"),
        ("cat ./big/w.bin", "big/w.bin", "`exclude_paths` names big"),
        ("cat tools/x", "tools/x", "`cache_paths` names tools"),
        ("cat link/x", "link/x", "link is a link to something that is not copied"),
        ("cat ../shared/x", "../shared/x", "it lies outside the baseline"),
    ] {
        let project = with_gaps(json!({"id": "t", "type": "metric", "command": command}));
        let note =
            format!("the original has {path}, but the copy in which commands run lacks it, because {cause}");
        project.run("optimize").exits(1).says(&note);
        let rows = project.run("check --json").exits(1).json();
        assert!(
            rows.as_array().unwrap().iter().any(|row| row["detail"].as_str().unwrap().contains(&note)),
            "{rows}"
        );
    }
}

#[test]
fn a_baseline_that_fails_for_a_missing_path_is_warned_of_and_no_other() {
    let note = "the original has big/w.bin, but the copy";
    let cases = json!({"id": "d", "type": "dataset", "path": "d.csv", "command": "cat big/w.bin"});
    let project = with_gaps(cases);
    project.write("d.csv", "input,expected\na,1\nb,1\n").run("optimize --budget 0").says(note);
    let rows = project.run("check --json").json();
    assert!(
        rows.as_array().unwrap().iter().any(|row| row["detail"].as_str().unwrap().contains(note)),
        "{rows}"
    );
    project
        .config(json!({"setup_command": "cat tools/x"}))
        .run("optimize")
        .exits(1)
        .says("the original has tools/x");

    let failing =
        |command| with_gaps(json!({"id": "t", "type": "command", "command": command})).optimize("--budget 0");
    failing("test -f big/w.bin").says(note);
    for command in [
        "mkdir build; echo Running build/x; false",
        "echo cannot build a big model; false",
        "cat \"$METAHARNESS_PROJECT_DIR/baseline/big/other\" not-big/w.bin",
    ] {
        assert!(!failing(command).stderr.contains("the original has"), "{command}");
    }
}

#[test]
fn a_solvers_edit_is_newer_than_the_commits_built_files() {
    let project = Project::with_features(0);
    project.write("Makefile", "z: src/0\n\tcp src/0 z\n").write("z", "base\n").shell(crate::apply::COMMIT);
    let task = json!({
        "id": "t", "type": "agent", "prompt": "Edit it.", "repo": ".", "commit": "HEAD",
        "check": "make -s && grep -q done z", "check_files": ["tests"],
    });
    let config = json!({"objective": "x", "baseline_dir": ".", "allowed_write_paths": ["AGENTS.md"]});
    project.write("metaharness.json", config.to_string()).tasks(json!([task])).proposer("echo done > src/0");
    project.optimize("--budget 0 --repeats 4");
    assert_eq!(scores(&project, "c0000"), [1.0]);
}
