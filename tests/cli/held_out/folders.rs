//! A change to a scorer's folder is noticed, though it leaves the scorer's own stamp as it was.

use serde_json::json;

use crate::common::{Project, wait_until};

/// Runs a search in which the first trial of a useless edit is scored between the scripts `before` and `after`.
fn scored_between(project: &Project, scorer: &str, before: &str, after: &str) -> String {
    let pause = |name: &str| {
        format!(
            "if [ -e edit ]; then echo >> $OUT/at-{name}; until [ -e $OUT/{name} ]; do sleep 0.01; done; fi"
        )
    };
    let command = format!("{}; {scorer}; {}", pause("go"), pause("end"));
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}])).proposals(&["touch edit"]);
    let mut run = project.start("");
    for (name, script) in [("go", before), ("end", after)] {
        wait_until(name, || !project.noted(&format!("at-{name}")).is_empty());
        project.shell(&format!("{script}; touch $OUT/{name}"));
    }
    assert!(run.wait().unwrap().success());
    project.read("runs/r/events.jsonl")
}

#[test]
fn a_trial_is_run_again_if_the_scorer_s_folder_was_swapped_and_put_back() {
    for files in [0, 50] {
        let project = Project::number();
        project
            .write("eval/a/score.sh", "cat n; : \"$(dirname \"$0\")\"/data/*")
            .write("other/a/score.sh", "echo 999");
        for number in 0..files {
            project.write(&format!("eval/a/data/{number}"), "");
        }
        let scorer = "sh \"$METAHARNESS_PROJECT_DIR/eval/a/score.sh\"";
        let events =
            scored_between(&project, scorer, "mv eval old; mv other eval", "mv eval other; mv old eval");
        assert!(events.contains("was touched during the run"), "{events}");
        let trials = project.jsonl("runs/r/candidates/c0001/evaluation/trials.jsonl");
        assert!(!trials.is_empty() && trials.iter().all(|trial| trial["score"] == 10.0), "{trials:?}");
        assert_eq!(project.column("outcome"), json!(["discard"]));
    }
}

#[test]
fn a_new_file_among_those_that_are_scored_with_is_warned_of() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    project.write("cases/a.in", "1\n").write("tools/count.sh", "wc -l").write("tools/other.txt", "");
    let scorer =
        "cat \"$METAHARNESS_PROJECT_DIR\"/cases/*.in | sh \"$METAHARNESS_PROJECT_DIR/tools/count.sh\"";
    let before = "echo 2 > cases/b.in; touch cases/.a.in.swp cases/a.in~ notes.txt tools/notes.txt";
    let events = scored_between(&project, scorer, before, "true");
    assert!(events.contains("\"cases/b.in was added beside"), "{events}");
    assert!(!events.contains("notes.txt"), "{events}");
}
