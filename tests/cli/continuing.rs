//! `steer` and `--from`: what a run is told while it goes on, and what it takes over from the one before.

use serde_json::{Value, json};

use crate::common::{Project, files_holding, wait_until};

fn column(project: &Project, run: &str, key: &str) -> Value {
    let ledger = project.run(&format!("ledger {run} --json")).exits(0).json();
    ledger.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// Twelve rows, half of them held out. The harness gets them all right once `n` is above 10.
fn with_cases(project: &Project) {
    let rows: String = (1..=12).map(|n| format!("q{n},yes\n")).collect();
    project.write("cases.csv", format!("input,expected\n{rows}"));
    let command = "[ $(cat n) -gt 10 ] && echo yes || echo no";
    project.tasks(json!([{"id": "t", "type": "dataset", "path": "cases.csv", "command": command}]));
    project.config(json!({"split": {"search": 0.5, "test": 0.5}, "repeats": 1}));
}

#[test]
fn a_note_reaches_every_later_proposal_of_a_live_run_whatever_the_template() {
    let project = Project::number();
    let waits = "cat > $OUT/1; until [ -e $OUT/go ]; do sleep 0.05; done";
    project.proposals(&[waits, "cat > $OUT/2", "cat > $OUT/3", "cat > $OUT/4"]);
    let mut run = project.start("--budget 2");
    wait_until("the first proposal", || !project.noted("1").is_empty());
    project.run("optimize --run-name newer --budget 0").exits(0);
    project.run("steer 'Try {{ odd }} numbers.'").exits(0).says("From now on, every proposal of r");
    project.write("../out/go", "");
    assert!(run.wait().unwrap().success());

    project.run("steer r").exits(2).says("add the text");
    project.run("steer r ' '").exits(2).says("empty");
    project.run("steer nowhere --clear").exits(2).says("no such run");
    project.run("steer nowhere text").exits(2).says("no such run");
    project.write("p.j2", "{{ objective }}").config(json!({"prompt_template": "p.j2"}));
    project.run("steer r 'Be bold.'").exits(0).says("It is not running");
    project.optimize("--resume --budget 3");
    project.run("steer r --clear").exits(0);
    project.optimize("--resume --budget 4");
    let told = |n: &str| {
        ["Try {{ odd }} numbers.", "Be bold."].map(|note| project.read(format!("../out/{n}")).contains(note))
    };
    assert_eq!(["1", "2", "3", "4"].map(told), [[false, false], [true, false], [true, true], [false, false]]);
}

#[test]
fn a_run_starts_at_an_earlier_winner_knows_its_failures_and_is_judged_against_the_baseline() {
    let project = Project::number();
    project.proposals(&["echo 15 > n; echo raised it", "echo 3 > n; echo tried a three"]).optimize("");
    project.write("baseline/new.txt", "added since\n");
    project.proposer("cat > $OUT/prompt; cp .metaharness/experience/earlier.jsonl $OUT; cat new.txt && echo $(($(cat n) + 1)) > n");
    project.run("optimize --run-name s --from r --budget 1").exits(0);
    assert_eq!(column(&project, "s", "objective"), json!([10.0, 15.0, 16.0]));
    assert_eq!(column(&project, "s", "origin"), json!(["baseline", "earlier", "proposer"]));
    let verdict = &project.json("runs/s/indexes/leaderboard.json")["verdict"];
    assert_eq!([&verdict["baseline"], &verdict["best"]], [10.0, 16.0]);
    assert!(project.read("../out/prompt").contains("discard: tried a three"));
    assert!(project.jsonl("../out/earlier.jsonl")[1]["diff"].as_str().unwrap().contains("+3"));

    // Each run holds all that it took over.
    std::fs::remove_dir_all(project.dir.join("runs/r")).unwrap();
    project.run("optimize --run-name s --resume --budget 2").exits(0);
    project.run("optimize --run-name t --from runs/s --budget 1").exits(0);
    assert_eq!(column(&project, "t", "objective"), json!([10.0, 17.0, 18.0]));
    assert!(project.read("../out/prompt").contains("discard: tried a three"));
    assert!(
        column(&project, "t", "proposal_summary")[1]
            .as_str()
            .unwrap()
            .starts_with("the winner of s: raised it; ")
    );
    project.run("apply t").exits(0);
    assert_eq!(project.read("baseline/n"), "18\n");
}

#[test]
fn a_run_that_was_killed_before_it_scored_the_earlier_winner_hands_that_on() {
    let project = Project::number();
    project.proposals(&["echo 15 > n"]).optimize("");
    project.run("steer r 'Go on.'").exits(0);
    project.run("optimize --run-name killed --from r --budget 0").exits(0).says("are not carried over");
    std::fs::remove_dir_all(project.dir.join("runs/killed/candidates/c0001")).unwrap();
    project.run("optimize --run-name next --from killed --budget 0").exits(0);
    assert_eq!(column(&project, "next", "objective"), json!([10.0, 15.0]));
}

#[test]
fn an_earlier_run_outside_the_runs_folder_is_kept_from_proposers() {
    let project = Project::number();
    with_cases(&project);
    project.proposals(&["echo 15 > n"]).optimize("");
    project.shell("cp -a runs/r baseline/copy; mv runs/r $OUT/moved");
    project.run("optimize --run-name inner --from baseline/copy --budget 0").exits(0);
    assert!(!project.dir.join("runs/inner/candidates/c0000/workspace/copy").exists());
    project.shell("rm -r baseline/copy");
    project
        .proposer("ls -A $OUT/moved > $OUT/listed")
        .run("optimize --run-name s --from ../out/moved --budget 0")
        .exits(0);
    project.run("optimize --run-name s --resume --budget 1").exits(0);
    if Project::has_sandbox() {
        assert_eq!(project.read("../out/listed"), "");
    }
}

#[test]
fn a_discarded_trade_off_is_not_presented_as_a_failure() {
    let project = Project::number();
    let command = r#"echo "{\"score\": $(cat n), \"metrics\": {\"size\": $(cat n)}}""#;
    project
        .tasks(json!([{"id": "num", "type": "metric", "command": command}]))
        .config(json!({"pareto": {"size": "minimize"}}));
    project.proposals(&["echo 4 > n", "cat > $OUT/own"]).optimize("");
    project.proposer("cat > $OUT/later").run("optimize --from r --budget 1").exits(0);
    for prompt in ["../out/own", "../out/later"] {
        assert!(project.read(prompt).contains("but it is on the frontier with size 4"), "{prompt}");
    }
}

#[test]
fn a_winner_that_was_applied_or_conflicts_or_has_fallen_behind_is_not_the_start() {
    let project = Project::number();
    project.proposals(&["echo 15 > n"]).optimize("");
    project.write("baseline/n", "15\n").run("optimize --run-name applied --from r --budget 0").exits(0);
    project
        .write("baseline/n", "12\n")
        .run("optimize --run-name edited --from r --budget 0")
        .exits(0)
        .says("conflicts with what has changed since in n");
    assert_eq!(
        ["applied", "edited"].map(|run| column(&project, run, "objective")),
        [json!([15.0]), json!([12.0])]
    );
    project.write("baseline/n", "10\n").config(json!({"direction": "minimize"}));
    project.run("optimize --run-name behind --from r --budget 0").exits(0);
    assert_eq!(column(&project, "behind", "outcome"), json!(["baseline", "discard"]));

    project.run("optimize --from nowhere").exits(2).says("no such run");
    project.run("optimize --resume --run-name behind --from r").exits(0);
    project
        .config(json!({"direction": "maximize"}))
        .run("optimize --resume --run-name r --from behind")
        .exits(2)
        .says("starts a new run");
}

#[test]
fn looks_at_the_test_cases_add_up_until_those_are_replaced() {
    let project = Project::number();
    with_cases(&project);
    project.proposals(&["echo 15 > n"]).run("optimize --run-name n1").exits(0);
    let night =
        |n: u32| project.run(&format!("optimize --run-name n{n} --from n{} --budget 0", n - 1)).exits(0);
    let looks = |n: u32| {
        project.json(&format!("runs/n{n}/indexes/leaderboard.json"))["verdict"]["test_looks"].clone()
    };
    for n in 2..5 {
        let ran = night(n).says(&format!("judged {n} winners of this run and those before it"));
        assert!(!(ran.stdout + &ran.stderr).contains("replace them"));
    }
    night(5).says("already judged 4 winners of earlier runs").says("They are wearing out");
    project.write("cases.csv", project.read("cases.csv").replace('q', "new q"));
    night(6);
    assert_eq!([looks(5), looks(6)], [5, 1]);
}

#[test]
fn cases_that_an_earlier_run_searched_on_cannot_judge_its_winner() {
    let project = Project::number();
    with_cases(&project);
    project.proposals(&["echo 15 > n"]).optimize("");
    project
        .run("optimize --run-name s --from r --seed 1")
        .exits(2)
        .says("test cases were search cases there");
    assert!(!project.dir.join("runs/s").exists());
}

#[test]
fn the_cases_of_a_suite_are_known_again_and_its_file_is_not_shown_once_it_is_withheld() {
    let project = Project::number();
    let suite = r#"for id in $(seq 12); do # the cases
echo "{\"id\": \"c$id\", \"input\": \"q$id\", \"score\": $(($(cat n) > 10))}"; done > "$METAHARNESS_RESULTS"
"#;
    project.write("baseline/suite.sh", suite);
    project.tasks(
        json!([{"id": "s", "type": "suite", "command": "bash suite.sh", "list_command": "seq -f c%g 12"}]),
    );
    project.config(json!({"split": {"search": 0.5, "test": 0.5}, "repeats": 1, "allowed_write_paths": ["n", "suite.sh"]}));
    project.proposals(&["echo 15 > n; echo : >> suite.sh"]).optimize("");
    project.run("optimize --from r --seed 1 --budget 0").exits(2).says("test cases were search cases there");
    assert_eq!(
        project.run("optimize --from r --budget 0 --json").exits(0).json()["verdict"]["test_looks"],
        2
    );

    project.config(json!({"allowed_write_paths": ["n"]})).proposer("cp -r .metaharness/experience $OUT");
    project.run("optimize --from r").exits(0);
    assert_eq!(project.jsonl("../out/experience/earlier.jsonl").len(), 1);
    assert_eq!(files_holding(&project.out, "# the cases"), Vec::<std::path::PathBuf>::new());
}
