//! What `tasks from-git` and `tasks from-mutations` do whatever the runner: pull requests, groups, saving and resuming.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::common::{Project, wait_until};
use crate::history::FROM_GIT;

/// Shell functions: `feature N MESSAGE` commits a feature with its test, and `merge BRANCH MESSAGE` merges into main.
const HELPERS: &str = r#"feature() { echo "done $1" > src/$1; echo "grep -q done src/$1" > tests/$1.sh; git add .; git commit -qm "$2"; }
    merge() { git checkout -q main; git merge -q --no-ff "$1" -m "$2"; }"#;

fn tasks_of(project: &Project, file: &str) -> Vec<Value> {
    project.json(file).as_array().unwrap().clone()
}

fn descriptions(project: &Project, file: &str) -> Vec<String> {
    tasks_of(project, file).iter().map(|task| task["description"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_pull_request_is_one_task_with_all_that_its_author_wrote() {
    let project = Project::with_features(0);
    project.shell(&format!(
        r#"{HELPERS}
        git checkout -qb a; echo 'done 1' > src/1; git add .; git commit -qm 'Write the first half'
        echo '- Feature one is here.' > CHANGES.md; feature 2 'Finish it'
        merge a $'Merge pull request #7 from someone/a\n\nAdd two features'
        git checkout -qb stable; git checkout -qb b; feature 3 'Mend three'
        git checkout -q stable; git merge -q --no-ff b -m 'Mend three well (#8)'; merge stable 'Merge stable (#9)'"#
    ));
    let ran = project.run(&format!("{FROM_GIT} --json")).exits(0).json();
    let fates: Vec<&Value> =
        ran["commits"].as_array().unwrap().iter().map(|commit| &commit["dropped"]).collect();
    let inside = "in-pull-request";
    assert_eq!(json!(fates), json!(["merge", null, inside, null, inside, inside, "no-parent"]));
    let task = &tasks_of(&project, "tasks.json")[1];
    let request =
        "Add two features\n\nWrite the first half\n\nFinish it\n\nIn other words:\n- Feature one is here.";
    assert_eq!(task["prompt"].as_str().unwrap().split_once("\n\n").unwrap().1, request);
    assert_eq!(task["commit"], project.shell("git rev-list --max-parents=0 HEAD").trim());
}

#[test]
fn related_commits_share_a_group_and_are_held_out_together() {
    let project = Project::with_features(0);
    project.shell(&format!(
        r#"{HELPERS}
        feature 1 'Begin on #5'; feature 2 'Stand alone'
        git checkout -qb a; feature 3 'Part one'; feature 4 'Part two'; merge a 'Too much at once (#7)'
        feature 5 'Finish #5'"#
    ));
    project.run(&format!("{FROM_GIT} --max-lines 1 --hold-out 0.2")).exits(0);
    assert_eq!(descriptions(&project, "test_tasks.json"), ["Finish #5", "Begin on #5"]);
    assert_eq!(descriptions(&project, "tasks.json"), ["Part two", "Part one", "Stand alone"]);
    let tasks = tasks_of(&project, "tasks.json");
    assert!(tasks[0]["group"] == tasks[1]["group"] && tasks[1]["group"] != tasks[2]["group"]);
}

#[test]
fn tasks_that_turn_out_to_be_one_group_all_end_in_one_file() {
    let project = Project::with_features(0);
    project.shell(&format!("{HELPERS}\nfeature 1 'For #1 and #2'; feature 2 'For #2'; feature 3 'For #1'"));
    project.run(&format!("{FROM_GIT} --hold-out 0.5")).exits(0);
    assert_eq!(tasks_of(&project, "tasks.json").len(), 3);
    assert!(!project.dir.join("test_tasks.json").exists());

    project.write("tasks.json", format!("// Mine\n{}", project.read("tasks.json")));
    project.run(&format!("{FROM_GIT} --resume")).exits(0).says("tasks.json.orig");
}

#[test]
fn until_and_append_add_only_what_is_new_and_lose_nothing() {
    let project = Project::with_features(4);
    project.run(&format!("{FROM_GIT} --until HEAD~2")).exits(0);
    assert_eq!(descriptions(&project, "tasks.json"), ["Add feature 2", "Add feature 1"]);
    let commented = format!("// Mine\n{}", project.read("tasks.json"));
    project.write("tasks.json", &commented);
    project.run(&format!("{FROM_GIT} --append --limit 1")).exits(0).says("tasks.json.orig");
    assert_eq!(project.read("tasks.json.orig"), commented);
    for _ in 0..2 {
        project.run(&format!("{FROM_GIT} --append --until 2999-01-01")).exits(0);
        assert_eq!(descriptions(&project, "tasks.json"), [2, 1, 4, 3].map(|n| format!("Add feature {n}")));
    }
    project.run(&format!("{FROM_GIT} --force --until 2001-01-01")).exits(1);
    project.run(&format!("{FROM_GIT} --force --until soon")).exits(2).says("--until soon");
    project.write("tasks.json", "[{").run(&format!("{FROM_GIT} --append")).exits(2);
    assert_eq!(project.read("tasks.json"), "[{");
}

#[test]
fn a_killed_command_has_saved_its_tasks_and_a_resume_repeats_no_commit() {
    let project = Project::with_features(4);
    project.shell(
        "echo more >> src/0; echo true >> tests/0.sh; git commit -qam 'Change nothing that is tested'",
    );
    // Each run notes how many tests its commit has, and those of the second feature wait.
    let command = r#"tasks from-git --limit 3 --test-command 'n=$(ls tests | wc -l); echo $n >> "$OUT/runs"
        while [ $n = 3 -a ! -e "$OUT/go" ]; do sleep 0.05; done; bash -e run.sh'"#;
    let mut child = project.command(command).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("the second feature", || project.noted("runs").contains(&"3".to_owned()));
    project.run(&format!("{command} --resume")).exits(2).says("another command is writing it");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(descriptions(&project, "tasks.json"), ["Add feature 4", "Add feature 3"]);

    project.shell("rm \"$OUT/runs\"; touch \"$OUT/go\"");
    project.run(&format!("{command} --resume")).exits(0).says("2 tasks were kept before");
    assert_eq!(descriptions(&project, "tasks.json"), [4, 3, 2].map(|n| format!("Add feature {n}")));
    assert_eq!(project.noted("runs"), ["5", "3", "3", "3", "3"]);
    assert_eq!(project.shell("git status --porcelain"), "?? tasks.json\n");
}

#[test]
fn a_long_stretch_of_commits_that_cannot_be_tested_ends_the_walk_until_it_is_resumed() {
    let project = Project::with_features(1);
    project.shell(
        r#"for n in $(seq 55); do
            echo $n > src/old; echo "false # $n" > tests/old.sh; git add .; git commit -qm "Break step $n"
        done
        git rm -q tests/old.sh; git commit -qm 'Remove the broken test'"#,
    );
    let ran = project.run(FROM_GIT).exits(1).says("50 changes in a row").says("Break step 6:");
    assert!(!ran.stderr.contains("Break step 5:"), "{}", ran.stderr);
    let resumed = project.run(&format!("{FROM_GIT} --force --resume"));
    assert!(!resumed.exits(0).says("Break step 5:").stderr.contains("in a row"));
    assert_eq!(descriptions(&project, "tasks.json"), ["Add feature 1"]);
}

#[test]
fn tests_that_cannot_run_on_the_newest_commit_stop_the_command_at_once() {
    let project = Project::with_features(3);
    let noisy = r#"echo . >> "$OUT/runs"; seq 300; no-such-runner"#;
    project
        .run(&format!("tasks from-git --test-command '{noisy}'"))
        .exits(1)
        .says("\n1\n2\n")
        .says("not found");
    project.run(&format!("{FROM_GIT} --setup-command '{noisy}'")).exits(1).says("the set-up").says("\n299\n");
    assert_eq!(project.noted("runs").len(), 2);
    project.run("tasks from-git").exits(2).says("--test-command");
    project.run("tasks from-mutations --test-command 'bash -e run.sh'").exits(2).says("JUnit XML");
    assert_eq!(project.shell("git status --porcelain"), "");
}

/// Sixteen functions in two files, with a runner of its own that writes JUnit XML.
fn library() -> Project {
    let project = Project::empty();
    for module in ["left", "right"] {
        let function = |n| {
            format!(
                "def {module}{n}(x):\n    \"\"\"Adds {n}, from 5 on.\"\"\"\n    if x < 5:\n        return x\n    total = x + {n}\n    return total\n\n\n"
            )
        };
        project.write(&format!("{module}.py"), (1..=8).map(function).collect::<String>());
    }
    project.write(
        "tests/run.py",
        r#"import os, sys
sys.path.insert(0, ".")
import left, right
cases = ""
for at, (module, n) in enumerate((module, n) for module in (left, right) for n in range(1, 9)):
    try:
        got = [getattr(module, module.__name__ + str(n))(x) for x in (4, 5)]
    except Exception as error:
        got = type(error).__name__
    failure = "" if got == [4, 5 + n] else f'<failure message="{module.__name__}{n} in {module.__name__}.py gave {got}"/>'
    cases += f'<testcase name="case{at}">{failure}</testcase>'
open(os.environ["METAHARNESS_RESULTS"], "w").write(f"<testsuite>{cases}</testsuite>")
"#,
    );
    project.write("AGENTS.md", "Hello.\n").shell("git init -q; git add .; git commit -qm 'Write it all'");
    project
}

const FROM_MUTATIONS: &str = "tasks from-mutations --test-command 'python3 -B tests/run.py'";

#[test]
fn parallel_jobs_do_not_count_past_the_limit() {
    let project = library();
    let ran = project.run(&format!("{FROM_MUTATIONS} --limit 1 -j 4")).exits(0).says("Kept 1 of");
    assert_eq!(ran.stderr.matches("] kept").count(), 1, "{}", ran.stderr);
    assert!(!ran.stderr.contains("[2/1]"), "{}", ran.stderr);
    assert_eq!(tasks_of(&project, "tasks.json").len(), 1);
}

#[test]
fn one_task_is_counted_in_the_singular() {
    let project = Project::with_features(2);
    project.run(&format!("{FROM_GIT} --limit 1")).exits(0).says("Kept 1 of 1 commit in");
    project.run("tasks review").exits(0).says("of 1 task.");
    project.run(&format!("{FROM_GIT} --resume")).exits(0).says("1 task was kept before");
}

#[test]
fn mutations_are_spread_over_functions_and_kinds_and_give_no_place() {
    let project = library();
    project.run(&format!("{FROM_MUTATIONS} --limit 28 -j 2")).exits(0);
    let tasks = tasks_of(&project, "tasks.json");
    let mut groups = BTreeMap::<&str, BTreeSet<&str>>::new();
    for task in &tasks {
        let [prompt, group] = ["prompt", "group"].map(|key| task[key].as_str().unwrap());
        let symptom = prompt.split_once("\n\n").unwrap().1;
        assert!(
            symptom.contains(" gave ") && !symptom.contains("left") && !symptom.contains("right"),
            "{prompt}"
        );
        let functions: Vec<&str> = group.split(" + ").collect();
        assert_eq!(task["fail_to_pass"].as_array().unwrap().len(), functions.len());
        assert_eq!(task["pass_to_pass"].as_array().unwrap().len(), 16 - functions.len());
        for function in functions {
            groups.entry(function).or_default().insert(group);
        }
    }
    assert_eq!((tasks.len(), groups.len()), (28, 16));
    assert!(groups.values().all(|own| own.len() == 1), "{groups:?}");
    let kinds: BTreeSet<&str> = tasks.iter().map(|task| task["tags"]["mutation"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(kinds), ["body", "branch", "condition", "operator", "several"]);

    // Neither the number of jobs nor a stop on the way changes the tasks, and the seed does.
    project.run(&format!("{FROM_MUTATIONS} --out again.json --limit 2")).exits(0);
    project.run(&format!("{FROM_MUTATIONS} --out again.json --limit 5 --resume")).exits(0);
    assert_eq!(tasks_of(&project, "again.json"), tasks[..5]);
    project.run(&format!("{FROM_MUTATIONS} --out other.json --limit 5 --seed 1")).exits(0);
    assert_ne!(tasks_of(&project, "other.json"), tasks[..5]);
}

#[test]
fn the_whole_job_ends_in_a_rule_that_is_shown_to_help() {
    let project = library();
    project.shell("cp left.py right.py \"$OUT\"");
    project.run("init").exits(0);
    project.run(&format!("{FROM_MUTATIONS} --append --limit 14 -j 2")).exits(0);
    project.proposer(
        r#"if [ -z "$METAHARNESS_TASK_ID" ]; then echo 'Copy it.' >> AGENTS.md
        elif grep -q Copy AGENTS.md; then cp "$OUT"/*.py .; fi"#,
    );
    project
        .run("check --quick -j 2")
        .exits(0)
        .says("fail until the work is done")
        .says("pass on their true solution");
    let ran = project.optimize("--budget 1 --repeats 1 -j 2").says("Verdict: improved").says("held-out");
    ran.says("injected faults");
    project.run("apply").exits(0);
    assert_eq!(project.read("AGENTS.md"), "Hello.\nCopy it.\n");
}

#[test]
fn a_solver_sees_neither_the_time_of_the_fault_nor_the_last_solvers_build() {
    let project = library();
    project.run("init").exits(0);
    let setup = "--setup-command 'mkdir -p out; echo fresh > out/build'";
    project.run(&format!("{FROM_MUTATIONS} {setup} --limit 1")).exits(0);
    project.proposer(
        r#"if [ -z "$METAHARNESS_TASK_ID" ]; then echo 'Try.' >> AGENTS.md; exit; fi
        times=$(python3 -c 'import os; print(len({os.stat(f).st_mtime_ns for f in ["left.py", "right.py", "tests/run.py"]}))')
        echo "$times $(cat out/build)" >> "$OUT/seen"; echo solved > out/build; echo >> left.py"#,
    );
    project.optimize("--budget 1 --repeats 2");
    let seen = project.noted("seen");
    assert!(seen.len() >= 2 && seen.iter().all(|line| line == "1 fresh"), "{seen:?}");
}

/// One function, and a script beside it whose test `flake` fails on the runs with these numbers.
fn scripted(failing_runs: &str) -> Project {
    let project = Project::empty();
    project.write(
        "lib.py",
        "def grow(x):\n    if x < 5:\n        return x\n    total = x + 2\n    return total\n",
    );
    project.write(
        "check.py",
        format!(
            r#"import os, sys, lib
def case(name, passed):
    if passed:
        return f'<testcase name="{{name}}"/>'
    return f'<testcase name="{{name}}"><failure message="wrong"/></testcase>'
with open(os.environ["OUT"] + "/runs", "a") as runs:
    runs.write(".")
    run = runs.tell()
cases = case("real", [lib.grow(4), lib.grow(5)] == [4, 7]) + case("flake", run not in {failing_runs})
open(sys.argv[1], "w").write(f"<testsuite>{{cases}}</testsuite>")
"#
        ),
    );
    project.shell("git init -q; git add .; git commit -qm 'Write it all'");
    project
}

const FROM_SCRIPT: &str = "tasks from-mutations --test-command 'python3 -B check.py $METAHARNESS_RESULTS'";

#[test]
fn the_script_that_runs_the_tests_is_restored_and_never_broken() {
    let project = scripted("[]");
    project.run(&format!("{FROM_SCRIPT} --limit 3")).exits(0);
    for task in tasks_of(&project, "tasks.json") {
        assert_eq!([&task["group"], &task["check_files"]], [&json!("lib.py::grow"), &json!(["check.py"])]);
    }
}

#[test]
fn a_test_that_turns_out_flaky_leaves_the_earlier_tasks_too() {
    // It passes the three first runs, and fails both runs of the first mutation.
    let project = scripted("[4, 5, 6, 8]");
    project.run(&format!("{FROM_SCRIPT} --limit 2")).exits(0);
    let tasks = tasks_of(&project, "tasks.json");
    let lists: Vec<Value> =
        tasks.iter().map(|task| json!([task["fail_to_pass"], task["pass_to_pass"]])).collect();
    assert_eq!(lists, vec![json!([["real"], []]); 2]);
}

#[test]
fn a_test_that_costs_one_commit_its_task_leaves_the_others_even_after_a_resume() {
    // Six runs come before those of the note, for which `flake` seems to be fixed at first.
    let project = scripted("[8, 10]");
    project.shell("sed -i 's/x + 2/x + 3/' lib.py; git commit -qam 'Break it' --amend");
    project.shell("echo '# A note' | tee -a lib.py > test_lib.py; git add .; git commit -qm 'Add a note'");
    project.shell("sed -i 's/x + 3/x + 2/' lib.py; echo '#' >> test_lib.py; git commit -qam 'Grow by two'");
    let command = FROM_SCRIPT.replace("from-mutations", "from-git");
    project.run(&format!("{command} --limit 1")).exits(0);
    assert_eq!(tasks_of(&project, "tasks.json")[0]["pass_to_pass"], json!(["flake"]));
    project.run(&format!("{command} --resume")).exits(0).says("Add a note: has tests whose result changes");
    assert_eq!(tasks_of(&project, "tasks.json")[0]["pass_to_pass"], json!([]));
}

#[test]
fn a_fault_that_the_setup_builds_in_for_good_is_no_task() {
    let project = scripted("[]");
    let check = project.read("check.py").replace("sys, lib", "sys, lib, built");
    project.write("check.py", check.replace("run not in []", "[built.grow(4), built.grow(5)] == [4, 7]"));
    project.shell("git commit -qam 'Test the build too'");
    let ran = project.run(&format!("{FROM_SCRIPT} --setup-command 'cp lib.py built.py' --limit 1"));
    ran.exits(1).says("uses what the set-up has built");
}

#[test]
fn a_test_id_holds_no_path_of_the_checkout() {
    let project = scripted("[]");
    let named = r#"f"in {os.getcwd()} on {os.path.abspath('lib.py')}""#;
    project.write("check.py", project.read("check.py").replace(r#""flake""#, named));
    project.shell("git commit -qam 'Name a test after its files'");
    project.run(&format!("{FROM_SCRIPT} --limit 1")).exits(0);
    assert_eq!(tasks_of(&project, "tasks.json")[0]["pass_to_pass"], json!(["in . on lib.py"]));
}

#[test]
fn a_test_whose_id_has_todays_date_is_not_required() {
    let project = scripted("[]");
    let named = r#"f"on {__import__('datetime').date.today()}""#;
    project.write("check.py", project.read("check.py").replace(r#""flake""#, named));
    project.shell("git commit -qam 'Name a test after the day'");
    project.run(&format!("{FROM_SCRIPT} --limit 1")).exits(0);
    assert_eq!(tasks_of(&project, "tasks.json")[0]["pass_to_pass"], json!([]));
}

#[test]
fn a_test_with_a_new_id_in_every_run_does_not_make_a_commit_flaky() {
    let project = scripted("[]");
    project.write("check.py", project.read("check.py").replace(r#""flake""#, r#"f"run {run}""#));
    project.shell("git commit -qam 'Number the runs'; echo '# A note' | tee -a lib.py > test_lib.py");
    project.shell("git add .; git commit -qm 'Add a note'");
    let ran = project.run(&FROM_SCRIPT.replace("from-mutations", "from-git"));
    ran.exits(1).says("Add a note: has tests that already pass on its parent");
}

#[test]
fn a_run_warns_of_a_test_that_has_gone_bad_since_the_tasks_were_made() {
    const WARNING: &str = "even on its task's true solution, so no work may score there (failed: flake)";
    let project = scripted("[]");
    let check = project.read("check.py");
    project.write(
        "check.py",
        check.replace("run not in []", r#"not os.path.exists(os.environ["OUT"] + "/later")"#),
    );
    project.shell("git commit -qam 'Depend on the machine'");
    project.run("init").exits(0);
    project.run(&format!("{FROM_SCRIPT} --limit 2")).exits(0);
    project.in_every_task(json!({"command": "true"}));
    let optimize =
        |name: &str| project.run(&format!("optimize --budget 0 --proposer-command true --run-name {name}"));
    assert!(!optimize("sound").exits(0).stderr.contains("true solution"));
    project.shell(r#"touch "$OUT/later""#);
    assert_eq!(optimize("later").exits(0).stderr.matches(WARNING).count(), 1);
}

#[test]
fn a_nul_in_a_failure_or_in_a_patch_leaves_the_task_file_usable() {
    let project = Project::empty();
    project.write("lib.js", "function grow(x) {\n  return x + 2;\n}\n").write(
        "check.sh",
        r#"echo '     Running tests/a.rs (a/api-0123456789abcdef)'; echo 'test other ... ok'
        if grep -aq 'return x + 2;' lib.js; then echo 'test real ... ok'
        else printf 'test real ... FAILED\n---- real stdout ----\ngot a\0b\n'; fi"#,
    );
    project.shell("git init -q; git add .; git commit -qm 'Write it all'");
    project.run("init").exits(0);
    project.run("tasks from-mutations --limit 1 --test-command 'bash check.sh # cargo test'").exits(0);
    let task = &tasks_of(&project, "tasks.json")[0];
    assert!(task["prompt"].as_str().unwrap().ends_with(r"got a\0b"), "{task}");
    let patch = "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+a\0b\n";
    project.in_every_task(json!({"test_patch": patch}));
    project
        .proposer("true")
        .run("check --quick")
        .exits(0)
        .says("the one check fails until the work is done, and 1 passes on its true solution");
}
