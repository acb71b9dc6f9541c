//! A mark that stands for a secret is never scored or delivered.

use serde_json::json;

use crate::common::{Project, Ran, files_holding};

/// The score is `STEP` plus the length of the value, which the next line of the same file holds.
fn holding(value: &str) -> Project {
    let project = Project::number();
    project.write("baseline/run.sh", format!("V='{value}'\nSTEP=5\necho $((STEP + ${{#V}}))\n"));
    project.tasks(json!([{"id": "t", "type": "metric", "command": "bash run.sh"}]));
    project.proposals(&["sed -i s/STEP=5/STEP=7/ run.sh"]);
    project
}

#[test]
fn a_file_that_holds_the_value_is_scored_and_delivered_as_it_is() {
    for (name, value, is_secret) in [
        ("PAD_TOKEN", "<|padding|>", false),
        ("SORT_KEY", "created_at", false),
        ("RANK_KEY", "val_accuracy", true),
        ("MY_API_KEY", "sk-0123456789abcdef", true),
    ] {
        let project = holding(value);
        let run = |arguments: &str| Ran::of(project.command(arguments).env(name, value)).exits(0);
        run("optimize --run-name r");
        let scores: Vec<_> = project.ledger().iter().map(|row| row["objective"].as_f64()).collect();
        assert_eq!(scores, [5, 7].map(|step| Some((step + value.len()) as f64)), "{name}");
        let objects = project.shell("git --git-dir runs/r/store.git cat-file --batch-all-objects --batch");
        assert_eq!(objects.contains(value), !is_secret, "{name}");
        assert_eq!(files_holding(&project.dir.join("runs"), value).is_empty(), is_secret, "{name}");

        let expected = project.read("baseline/run.sh").replace("STEP=5", "STEP=7");
        run("checkout r best --to winner");
        run("apply");
        assert_eq!(
            [project.read("baseline/run.sh"), project.read("winner/run.sh")],
            [&*expected; 2],
            "{name}"
        );
    }
}

#[test]
fn without_the_variable_a_resume_and_apply_name_it() {
    let project = holding("val_accuracy");
    Ran::of(project.command("optimize --run-name r").env("RANK_KEY", "val_accuracy")).exits(0);
    let before = project.read("baseline/run.sh");
    project.run("optimize --resume").exits(2).says("RANK_KEY, which is no longer set");
    project.run("apply").exits(2).says("RANK_KEY");
    project.run("checkout r best --to winner").exits(0).says("RANK_KEY");
    assert_eq!(project.read("baseline/run.sh"), before);
}

#[test]
fn a_value_that_could_not_be_put_back_is_refused_by_its_variable() {
    // The value in its JSON form has the same mark as the value itself.
    let project = holding(r#"say \"stop\" now"#);
    let ran = Ran::of(project.command("optimize").env("HALT_TOKEN", "say \"stop\" now"));
    ran.exits(2).says("baseline/run.sh holds the value of HALT_TOKEN");
}

#[test]
fn a_proposal_that_writes_the_value_is_refused_and_not_scored() {
    let project = holding("x");
    project.proposals(&["sed -i s/x/$RANK_KEY/ run.sh"]);
    Ran::of(project.command("optimize --run-name r").env("RANK_KEY", "val_accuracy")).exits(0);
    assert_eq!(
        (project.column("outcome"), project.column("objective")),
        (json!(["leakage-violation"]), json!([null]))
    );
    assert!(project.column("outcome_summary")[0].as_str().unwrap().contains("RANK_KEY"));
    project.run("apply r c0001").exits(2).says("RANK_KEY");
    assert!(!project.read("baseline/run.sh").contains("redacted"));
}

#[test]
fn a_solver_s_work_is_checked_as_the_solver_left_it() {
    let project = Project::with_features(1);
    project.for_agents("echo $RANK_KEY > src/rank", "true");
    project.in_every_task(json!({"check": "[ \"$(cat src/rank)\" = \"$RANK_KEY\" ]"}));
    Ran::of(project.command("optimize --run-name r --budget 0").env("RANK_KEY", "val_accuracy")).exits(0);
    assert_eq!(project.board()["best_objective"], 1.0);
    assert!(files_holding(&project.dir.join("runs"), "val_accuracy").is_empty());
}

#[test]
fn a_proposer_may_move_or_copy_a_line_that_holds_the_mark() {
    let project = holding("val_accuracy");
    project.proposals(&[
        "head -1 run.sh > value.sh; sed -i '1s|.*|. ./value.sh|; s/STEP=5/STEP=7/' run.sh",
        "cat value.sh value.sh > twice; mv twice value.sh; sed -i s/STEP=7/STEP=8/ run.sh",
    ]);
    let run = |arguments: &str| Ran::of(project.command(arguments).env("RANK_KEY", "val_accuracy")).exits(0);
    run("optimize --run-name r --budget 1");
    run("optimize --resume --budget 2");
    assert_eq!(project.column("objective"), json!([19.0, 20.0]));
    assert!(files_holding(&project.dir.join("runs"), "val_accuracy").is_empty());
    run("checkout r best --to winner");
    run("apply");
    for file in ["baseline/value.sh", "winner/value.sh"] {
        assert_eq!(project.read(file), "V='val_accuracy'\n".repeat(2));
    }
}
