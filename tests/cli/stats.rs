//! `stats` on tables as people write them, and on runs and experiments.

use serde_json::{Value, json};

use crate::common::Project;

const CLEAN: &str = "config,task,passed,seconds\n007,1,true,1.5\n007,2,false,2.5\n7,1,true,4\n7,2,true,6\n";

fn stats(name: &str, table: &str) -> Value {
    Project::empty().write(name, table).run(&format!("stats {name} --json")).exits(0).json()
}

#[test]
fn the_json_starts_with_the_promised_keys() {
    let found = stats("t.csv", CLEAN);
    let keys = |record: &Value, count| {
        record.as_object().unwrap().keys().take(count).cloned().collect::<Vec<_>>().join(" ")
    };
    let config = &found["configs"][0];
    assert_eq!(
        keys(config, 9),
        "group config n passed pass_rate wilson95 pass_at median_seconds on_frontier"
    );
    assert_eq!((&config["config"], &config["median_seconds"]), (&json!("007"), &json!(2.0)));
    assert_eq!(config["pass_at"], json!({"1": 0.5, "3": null}));
    assert_eq!(keys(&found["comparisons"][0], 5), "group a b delta p_value");
    assert_eq!(found["comparisons"][0]["delta"], 0.5);
}

#[test]
fn untidy_tables_give_the_clean_tables_figures() {
    let clean = stats("t.csv", CLEAN);
    let sheet = "\u{feff}May\r\n\r\nConfig;Task;Passed;Seconds\r\n007 ;1;WAHR;1,5\r\n007;2;no;2,5 s\r\n7;1;PASS;4\r\n7;2;1,0;6\r\n";
    assert_eq!(stats("t.csv", sheet), clean);
    let lines = [
        ("007", 1, json!(true), 1.5),
        ("007", 2, json!(0), 2.5),
        ("7", 1, json!("yes"), 4.0),
        ("7", 2, json!(1), 6.0),
    ]
    .map(|(config, task, passed, seconds)| {
        json!({"config": config, "task": task, "passed": passed, "seconds": seconds}).to_string()
    });
    assert_eq!(stats("t.jsonl", &lines.join("\n")), clean);
}

#[test]
fn a_doubtful_cell_is_refused_with_its_line_and_a_fix() {
    for (row, message) in [
        (
            "a,2,0.5,1",
            "t.csv: line 3: `0.5` in the column `passed` is neither a pass nor a failure; write true",
        ),
        ("a,2,,1", "line 3: `passed` has no value; write false"),
        (",2,true,1", "line 3: `config` has no value"),
        ("a,2,true,\"1,234\"", "line 3: `1,234` in the column `seconds` could be 1.234 or 1234; write"),
        ("a,2,true,fast", "line 3: `fast` in the column `seconds` is not a number"),
    ] {
        let table = format!("config,task,passed,seconds\na,1,true,1\n{row}\n");
        Project::empty().write("t.csv", table).run("stats t.csv").exits(2).says(message);
    }
    let project = Project::empty();
    project.run("stats t.csv").exits(2).says("t.csv: no such file");
    project.write("t.csv", CLEAN).run("stats t.csv --baseline 008").exits(2).says("no configuration `008`");
    project.run("stats t.csv --cost tokens").exits(2).says("no trial has `tokens`");
}

#[test]
fn likely_slips_are_warned_of() {
    let project = Project::empty();
    project.write("t.csv", "config,task,passed,seconds\nsolo,1,1,n/a\nｓｏｌｏ.,2,1,3\n");
    project.run("stats t.csv").exits(0).says("count as two names").says("`seconds` is empty in 1 of 2 rows");
    project.write("t.csv", "config,task,passed\na,1,1\nb,1,0\nTotal,all,1\n");
    project.run("stats t.csv").exits(0).says("`Total` has one row");
    project.write("t.csv", "config,task,passed,repeat\nSolo,1,1,0\nsolo,2,1,0\nsolo,2,1,0\n");
    project
        .run("stats t.csv")
        .exits(0)
        .says("`Solo` and `solo`")
        .says("line 4 has the config")
        .says("no shared task");
}

#[test]
fn text_and_tsv_say_what_is_shown_and_keep_labels_inert() {
    let rows: String = (0..8).map(|task| format!("=old,{task},0\nnew,{task},1\n")).collect();
    let project = Project::empty();
    project.write("t.csv", format!("config,task,passed\n{rows}"));
    let said = project.run("stats t.csv").exits(0).says("new is better than =old.");
    said.says("The comparison is weak").says("What was found stands, but its size is uncertain.");
    project
        .run("stats t.csv --tsv --pass-at 5")
        .exits(0)
        .says("\tpass_at_5\t")
        .says("\n\t'=old\t8\t0\t0.000000\t");
    project
        .run("stats t.csv --tsv --comparisons --baseline new")
        .exits(0)
        .says("\tnew\t'=old\t-1.000000\t0.00781");
}

#[test]
fn folders_of_runs_and_experiments_are_tables_too() {
    let project = Project::number();
    project.tasks(json!([{"id": "big", "type": "command", "command": "test $(cat n) -gt 10"}]));
    project.proposals(&["echo 11 > n"]).optimize("");
    let found = project.run("stats r --json").exits(0).says("flatter").json();
    let pair =
        found["comparisons"].as_array().unwrap().iter().find(|pair| pair["group"] == "search").unwrap();
    assert_eq!((&pair["a"], &pair["b"], &pair["delta"]), (&json!("c0000"), &json!("c0001"), &json!(1.0)));

    let cells = json!({"cells": [{"status": "finished"}, {"status": "failed", "error": "no key"}]});
    project.write("e/experiment.json", cells.to_string()).run("stats e").exits(2).says("holds no trials");
    project.write("e/results.csv", CLEAN).run("stats e").exits(0).says("1 of 2 cells failed").says("007");
}

#[test]
fn the_headline_does_not_favour_whoever_ran_easier_tasks() {
    let project = Project::empty();
    let shared: String = (0..10).map(|n| format!("A,t{n},1\nB,t{n},0\n")).collect();
    let easy: String = (0..50).map(|n| format!("B,easy{n},1\nA,hard{n},0\n")).collect();
    project.write("t.csv", format!("config,task,passed\n{shared}{easy}"));
    project.run("stats t.csv").exits(0).says("A is better than B on the tasks they share");
}

#[test]
fn scores_are_compared_when_they_say_more_than_the_passes() {
    let table = |minimize: &str| {
        let rows = (0..8)
            .map(|task| format!("old;{task};1;-{task},5;{minimize}\nnew;{task};1;-{task};{minimize}\n"));
        format!("config;task;passed;score;minimize\n{}", rows.collect::<String>())
    };
    let project = Project::empty();
    let ran = project.write("t.csv", table("")).run("stats t.csv").exits(0);
    assert!(ran.stdout.starts_with("new scores higher than old.\n") && ran.stderr.is_empty(), "{ran:?}");
    project.run("stats t.csv --tsv --scores").exits(0).says("\told\t-4.000000\t8\t0\tfalse\n");
    project.run("stats t.csv --tsv --scores --comparisons").exits(0).says("\told\tnew\t0.500000\t");
    project.run("report t.csv").exits(0);
    assert!(
        ["Verdict: clear winner", "+0.5</td>"].iter().all(|text| project.read("report.html").contains(text))
    );
    project
        .write("t.csv", table("true"))
        .run("stats t.csv")
        .exits(0)
        .says("old scores better (lower) than new.");

    let graded = stats("t.csv", "config,task,passed,score\na,1,1,0.5\nb,1,1,B+\n");
    assert_eq!(
        (&graded["scores"], graded["warnings"].to_string().contains("line 3 `B+`")),
        (&json!([]), true)
    );
    assert_eq!(stats("t.csv", "config,task,passed,score\na,1,1,1\nb,1,0,0\n")["scores"], json!([]));
    project.write("t.csv", CLEAN).run("stats t.csv --tsv --scores").exits(2).says("add that column");
}

#[test]
fn passing_most_is_no_clear_win_against_a_better_score() {
    let rows: String = (0..10).map(|task| format!("a,{task},1,2\nb,{task},0,3\n")).collect();
    let project = Project::empty();
    project.write("t.csv", format!("config,task,passed,score\n{rows}")).run("report t.csv").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("no clear winner") && page.contains("b scores higher than a."));
}

#[test]
fn a_clear_difference_that_is_withheld_for_an_unscored_trial_is_not_called_unclear() {
    let rows = (0..12).map(|task| format!("a,t{task},1,{task}\nb,t{task},1,{}\n", 10 + 2 * task));
    let table = format!("config,task,passed,score\n{}b,t0,0,\n", rows.collect::<String>());
    Project::empty().write("t.csv", table).run("stats t.csv").exits(0).says("no claim: unscored trials");
}
