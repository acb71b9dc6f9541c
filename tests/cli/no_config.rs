//! `optimize --edit --eval --minimize`, in a folder that is no project.

use serde_json::json;

use crate::apply::COMMIT;
use crate::common::Project;

const FLAGS: &str = r"--edit '*.sh' --eval 'sh train.sh' --minimize 'val_loss: (\S+)'";
const PROPOSER: &str = r#"--proposer-command 'case $METAHARNESS_CANDIDATE_ID in
    c0001) echo "echo val_loss: 20";; c0002) echo "echo val_loss: 0";; c0003) echo "echo val_loss: -1";;
    *) echo "exit 3";; esac > train.sh'"#;

fn folder() -> Project {
    let project = Project::empty();
    project.write("train.sh", "echo val_loss: 10\n");
    project
}

#[test]
fn minimizing_applies_minus_one_after_a_resume_and_leaves_no_litter() {
    for in_git in [false, true] {
        let project = folder();
        if in_git {
            project.shell(&format!("git init -q; {COMMIT}"));
        }
        project.optimize(&format!("{FLAGS} {PROPOSER} --budget 2"));
        project.run("optimize --resume --budget 4").exits(0).says("metaharness apply");
        assert_eq!(project.column("outcome"), json!(["discard", "keep", "keep", "crash"]));
        assert_eq!(project.shell("ls -A | grep -vx .git"), "runs\ntrain.sh\n");
        for report in ["inspect", "ledger", "summarize", "compare r"] {
            project.run(report).exits(0).says("-1");
        }
        assert_eq!(project.run("summarize --json").json()[0]["best_objective"], -1.0);
        project.run("diff").exits(0).says("+echo val_loss: -1");
        if in_git {
            assert_eq!(project.shell("git status --porcelain"), "");
            project.run("apply --branch b").exits(0);
            assert_eq!(project.shell("git show b:train.sh"), "echo val_loss: -1\n");
        }
        project.run("apply").exits(0);
        assert_eq!(project.read("train.sh"), "echo val_loss: -1\n");
    }
}

#[test]
fn the_users_own_runs_folder_and_tasks_file_stay_part_of_the_baseline() {
    let project = folder();
    project.write("runs/old/events", "").write("tasks.json", "not ours");
    let flags =
        r"--edit train.sh --eval 'cat runs/old/events tasks.json && sh train.sh' --maximize 'loss: (\S+)'";
    project.optimize(&format!("{flags} {PROPOSER} --budget 2"));
    assert_eq!(project.shell("ls -A runs; ls metaharness-runs"), "old\nr\n");
    project.run("apply").exits(0);
    assert_eq!(project.read("train.sh"), "echo val_loss: 20\n");
}

#[test]
fn a_config_lends_its_proposer_but_not_its_tasks() {
    let project = Project::number();
    project
        .write("train.sh", "echo val_loss: 10\n")
        .proposals(&["echo 'echo val_loss: 1' > train.sh", "echo 1 > other"]);
    project.optimize(&format!("{FLAGS} --budget 2"));
    assert_eq!(project.column("outcome"), json!(["keep", "scope-violation"]));
}

#[test]
fn a_resume_takes_the_same_flags_but_no_others() {
    let project = folder();
    project.optimize(&format!("{FLAGS} --budget 0"));
    project.optimize(&format!("{FLAGS} --resume"));
    project.run("optimize --resume --eval 'echo val_loss: 1'").exits(2).says("--eval was \"sh train.sh\"");
    project.run("optimize --resume --maximize '(.*)'").exits(2).says("--maximize was not given");
}

#[test]
fn bad_flags_are_named_and_nothing_is_written() {
    let project = folder();
    for (flags, problem) in [
        ("--edit a --eval x", "--minimize or --maximize is missing"),
        ("--edit a --minimize '(.)'", "--eval is missing"),
        ("--eval x --minimize '(.)'", "--edit is missing"),
        ("--edit a --eval x --minimize loss", "--minimize: the pattern has no group"),
        ("--edit a --eval x --maximize '('", "--maximize: correct the pattern"),
        ("--edit ../a --eval x --minimize '(.)'", "--edit `../a` leaves the folder"),
        ("--edit '' --eval x --minimize '(.)'", "--edit is empty"),
        ("--edit a --eval x --minimize '(.)' --maximize '(.)'", "cannot be used with"),
    ] {
        project.run(&format!("optimize {flags}")).exits(2).says(problem);
    }
    assert_eq!(project.shell("ls -A"), "train.sh\n");
    project.run(&format!("check {FLAGS}")).exits(0).says("scores 10");
}
