//! `prune`: which sections of a file earn their place.

use serde_json::{Value, json};

use crate::common::{Project, without_time};
use crate::simulated::{project, trials_run};

const SECTIONS: [&str; 5] = [
    "## Tests\n\nAdds 0.45\n\n",
    "## Tone\n\nBe kind.\n\n",
    "## Haste\n\nAdds -0.3\n\n",
    "## Safety\n\nNever push.\n\n",
    "## History\n\nIt began in May.\n",
];
const START: &str = "# Notes\n\nAdds 0.4\n\n";

fn with_notes() -> Project {
    let project = project(40);
    project.write("baseline/notes.md", START.to_owned() + &SECTIONS.concat());
    project
}

fn statuses(pruning: &Value) -> Vec<&str> {
    pruning["sections"].as_array().unwrap().iter().map(|part| part["status"].as_str().unwrap()).collect()
}

#[test]
fn the_shorter_file_has_what_helps_and_what_is_pinned_and_can_be_applied() {
    let project = with_notes();
    let ran = project.run("prune notes.md --pin safety --run-name r --max-trials 900").exits(0);
    ran.says("hurts: left out")
        .says("\"No effect shown\" is not \"useless\"")
        .says("Verdict: improved. The shorter file");
    let pruning = project.json("runs/r/pruning.json");
    assert_eq!(statuses(&pruning), ["helps", "no-effect-shown", "hurts", "pinned", "no-effect-shown"]);
    for (at, truth) in [(0, 0.45), (1, 0.0), (2, -0.3)] {
        let ends = &pruning["sections"][at]["score"]["ci95"];
        assert!(ends[0].as_f64().unwrap() < truth && truth < ends[1].as_f64().unwrap(), "{at}: {ends}");
    }
    assert!((600..=900).contains(&trials_run(&project)), "{}", trials_run(&project));
    project.run("report --out ../out/page.html").exits(0);
    project.run("apply").exits(0);
    assert_eq!(project.read("baseline/notes.md"), [START, SECTIONS[0], SECTIONS[3]].concat());
}

#[test]
fn steady_tasks_give_exact_effects_on_the_score_and_the_cost_also_when_minimizing() {
    let project = Project::number();
    let command = r#"printf '{"score": %s, "metrics": {"tokens": %s}}' $((9 - 2 * $(grep -c cache rules.txt))) $(wc -c < rules.txt)"#;
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": command}]))
        .config(json!({"direction": "minimize"}));
    project.write("baseline/rules.txt", "- Use the cache.\r\n- Smile.\r\n- Be brief.\r\n");
    let found = project.run("prune baseline/rules.txt --json").exits(0).json();
    assert_eq!(statuses(&found["pruning"]), ["helps", "no-effect-shown", "no-effect-shown"]);
    let parts = found["pruning"]["sections"].as_array().unwrap();
    let effects: Vec<_> =
        parts.iter().map(|part| [&part["score"]["delta"], &part["costs"]["tokens"]["delta"]]).collect();
    assert_eq!(json!(effects), json!([[-2.0, 18.0], [0.0, 10.0], [0.0, 13.0]]));
    assert_eq!(
        (&found["verdict"]["status"], &found["verdict"]["metrics"]["tokens"]["status"]),
        (&json!("unchanged"), &json!("improved"))
    );
    assert_eq!(
        project.read(format!("{}/rules.txt", found["best_workspace_dir"].as_str().unwrap())),
        "- Use the cache.\r\n"
    );
}

#[test]
fn a_run_that_a_cap_has_stopped_resumes_to_the_same_result_without_paying_twice() {
    let [whole, parts] = [with_notes(), with_notes()];
    let expected = whole.run("prune notes.md --json -j 2").exits(0).json();
    parts.run("prune notes.md --max-trials 150").exits(1).says("which need at least 32").says("--resume");
    parts.run("prune --resume --pin 1").exits(2);
    let found = parts.run("prune --resume --max-trials 890 --json").exits(0).json();
    assert_eq!(statuses(&found["pruning"]), statuses(&expected["pruning"]));
    assert_eq!(without_time(&found["verdict"]), without_time(&expected["verdict"]));
    parts.run("prune --resume").exits(0).says("hurts: left out");
    assert_eq!(trials_run(&parts), trials_run(&whole));
}

#[test]
fn a_dollar_cap_ends_the_subsets_early_and_leaves_the_verdict_its_room() {
    let project = with_notes();
    let found = project.run("prune notes.md --max-usd 5.5 --json").exits(0).json();
    assert_eq!((&found["stop_reason"], &found["verdict"]["note"]), (&json!("max-usd"), &json!(null)));
    assert!(found["spent_usd"].as_f64().unwrap() <= 5.5, "{found}");
    assert!(found["pruning"]["trials"].as_u64().unwrap() >= 128, "{found}");
}

#[test]
fn a_part_that_the_harness_cannot_do_without_is_no_zero() {
    let project = Project::number();
    project.write("baseline/n", "- 10\n- other\n- more\n");
    project.tasks(json!([{"id": "t", "type": "metric", "command": "grep -o 10 n"}]));
    project.run("prune n").exits(1).says("many subsets gave no score").says("--pin");
    project.run("prune n --pin 1").exits(0).says("pinned: kept");
}

#[test]
fn a_file_that_cannot_be_pruned_is_refused_before_a_run_exists() {
    let project = with_notes();
    project.write("baseline/wide.md", b"\xff\xfe#\0 \0A\0\n\0");
    for (arguments, message) in [
        ("missing.md", "not in the baseline"),
        ("../tasks.json", "not in the baseline"),
        ("price", "has no two sections or rules"),
        ("wide.md", "save it as UTF-8"),
        ("notes.md --pin Speed", "has no such part; it has 1 `Tests`"),
        ("notes.md --pin st", "could be 1 `Tests`, 3 `Haste`"),
        ("notes.md --pin 1 --pin 2 --pin 3 --pin 4 --pin 5", "every part is pinned"),
        ("--resume", "no pruning to resume"),
    ] {
        project.run(&format!("prune {arguments}")).exits(2).says(message);
    }
    assert!(!project.dir.join("runs").exists());
}

#[test]
fn a_shorter_file_that_is_worse_is_not_recommended() {
    let project = Project::number();
    project.write("baseline/rules.md", "- Run the tests.\n".repeat(12));
    project.tasks(json!([{"id": "t", "type": "command", "command": "grep -q tests rules.md"}]));
    let ran = project.run("prune rules.md").exits(0).says("Verdict: regressed").says("Keep the whole file");
    assert!(!ran.stderr.contains("metaharness apply"), "{ran:?}");
}

#[test]
fn a_limit_that_cut_the_subsets_short_is_named_also_later() {
    let project = with_notes();
    project.run("prune notes.md --max-usd 1").exits(1).says("the subsets and the verdict need at least $");
    project.run("prune notes.md --max-time 0.001 --run-name r").exits(0).says("A limit ended the subsets");
    project.run("prune --resume --max-time 100").exits(0);
    project.run("inspect r").says("A limit ended the subsets").says("stop_reason=max-time");
}
