//! What a held-out scorer's text points to is hidden and hashed, unless the search needs it.

use serde_json::json;

use super::{check_row, in_place};
use crate::common::Project;
use crate::history::SOLVER;

/// A proposer that notes every answer that it can find, in its workspace and in the project.
const SNOOP: &str =
    "grep -rhoa 'ANSWER-[a-z0-9]\\+' . \"$METAHARNESS_PROJECT_DIR\" >> $OUT/seen 2> /dev/null; echo 11 > n";

fn held_out(project: &Project, command: &str) {
    project.write("test.json", json!([{"id": "held", "type": "metric", "command": command}]).to_string());
}

#[test]
fn data_of_any_ending_and_every_import_is_hidden_and_hashed() {
    if !Project::has_sandbox() {
        return;
    }
    let files =
        ["gold.txt", "gold.jsonl.gz", "data/gold.npy", "helper.py", "lib/keys.py", "my gold", "parts/a.bin"];
    let scorer = "import os, helper\nfrom lib import keys\nfrom pathlib import Path\nHERE = Path(__file__).parent\n\
        paths = [HERE / 'gold.txt', os.path.join(HERE, 'data', 'gold.npy'), *(HERE / 'parts').iterdir()]\n\
        for name in ['gold.jsonl.gz', 'my gold']:\n    paths.append(HERE / name)\n\
        print(sum(len(open(path).read()) for path in paths) + int(open('n').read()))\n";
    for project in [in_place(), Project::number()] {
        project.config(json!({"test_tasks_file": "test.json"})).proposals(&[SNOOP]);
        for file in files {
            project.write(file, "'ANSWER-1'");
        }
        project.write("held.py", scorer).write("data/open.txt", "ANSWER-open");
        held_out(&project, "python3 -B \"$METAHARNESS_PROJECT_DIR/held.py\"");
        project.optimize("");
        let mut seen = project.noted("seen");
        seen.dedup();
        assert_eq!((seen, &project.board()["verdict"]["best"]), (vec!["ANSWER-open".into()], &json!(61.0)));
        for file in files {
            project
                .write(file, "'ANSWER-2'")
                .run("optimize --resume")
                .exits(2)
                .says(&format!("{file} changed"));
            project.write(file, "'ANSWER-1'");
        }
        project.write("data/open.txt", "edited").optimize("--resume");
    }
}

#[test]
fn a_scorer_that_is_a_module_or_in_another_language_has_its_data_hidden_and_hashed() {
    if !Project::has_sandbox() {
        return;
    }
    let python = "import os\nprint(len(open(os.path.dirname(__file__) + '/gold').read()))";
    let perl = "use FindBin; open(F, \"<$FindBin::Bin/gold\") or die; print length(<F>);";
    let awk =
        "BEGIN { getline gold < (ENVIRON[\"METAHARNESS_PROJECT_DIR\"] \"/held/gold\"); print length(gold) }";
    let main = "import importlib\nimportlib.import_module('score')";
    for (command, scripts) in [
        ("cd $P && python3 -B -m held.score", vec![("score.py", python)]),
        ("PYTHONPATH=$P python3 -B -m held.score", vec![("score.py", python)]),
        ("python3 -B $P/held/main.py", vec![("main.py", main), ("score.py", python)]),
        ("perl $P/held/score.pl", vec![("score.pl", perl)]),
        (
            "perl $P/held/a.pl",
            vec![("a.pl", "use FindBin; use lib $FindBin::Bin; use Score;"), ("Score.pm", perl)],
        ),
        ("awk -f $P/held/score.awk", vec![("score.awk", awk)]),
    ] {
        let project = Project::number();
        project.config(json!({"test_tasks_file": "test.json", "repeats": 1})).proposals(&[SNOOP]);
        project.write("held/gold", "ANSWER-1").write("held/other", "ANSWER-open");
        for (name, text) in scripts {
            project.write(&format!("held/{name}"), text);
        }
        held_out(&project, &command.replace("$P", "\"$METAHARNESS_PROJECT_DIR\""));
        project.optimize("");
        assert_eq!(project.noted("seen"), ["ANSWER-open"], "{command}");
        assert_eq!(project.board()["verdict"]["best"], 8.0, "{command}");
        project.write("held/gold", "ANSWER-22").run("optimize --resume").exits(2).says("held/gold changed");
    }
}

#[test]
fn a_folder_for_each_case_is_hidden_under_a_split() {
    if !Project::has_sandbox() {
        return;
    }
    let in_command = "cat \"$METAHARNESS_PROJECT_DIR/cases/$METAHARNESS_TASK_ID/expected\"";
    let own_script = "sh \"$METAHARNESS_PROJECT_DIR/cases/ID/check.sh\"";
    let shared_script = "sh \"$METAHARNESS_PROJECT_DIR/check.sh\"";
    let shared_folder = "cd \"$METAHARNESS_PROJECT_DIR/cases\"; cat $METAHARNESS_TASK_ID/expected";
    for command in [in_command, own_script, shared_script, shared_folder] {
        let project = Project::number();
        let mut tasks = Vec::new();
        for id in ["a1", "a2", "a3", "a4"] {
            project.write(&format!("cases/{id}/expected"), format!("ANSWER-{id}\n"));
            project.write(&format!("cases/{id}/check.sh"), "cat \"$(dirname \"$0\")/expected\"");
            let command = format!("({}) | grep ANSWER", command.replace("/ID/", &format!("/{id}/")));
            tasks.push(json!({"id": id, "type": "command", "command": command, "isolated": true}));
        }
        project
            .write("check.sh", "here=$(dirname \"$0\")\ncat \"$here/cases/$METAHARNESS_TASK_ID/expected\"");
        project.tasks(tasks.into()).config(json!({"split": {"search": 0.5, "test": 0.5}}));
        project.write("open.txt", "ANSWER-open").proposals(&[&SNOOP.replace(" . ", " ")]).optimize("");
        assert!(project.noted("seen").contains(&"ANSWER-open".to_owned()), "{command}");
        let held_out = project.jsonl("runs/r/candidates/c0000/evaluation/test_trials.jsonl");
        assert!(!held_out.is_empty());
        for trial in held_out {
            let answer = format!("ANSWER-{}", trial["task"].as_str().unwrap());
            assert!(trial["score"] == 1.0 && !project.noted("seen").contains(&answer), "{command}: {trial}");
        }
        assert_eq!(project.board()["best_objective"], 1.0, "{command}");
    }
}

#[test]
fn what_the_harness_or_the_checkout_needs_stays_and_is_named() {
    if !Project::has_sandbox() {
        return;
    }
    let project = in_place();
    project
        .write("Makefile", "all:\n\t@cat vocab.txt\n")
        .write("run.sh", "cat \"$METAHARNESS_PROJECT_DIR/big/table.bin\"");
    project
        .write("vocab.txt", "1\n")
        .write("big/table.bin", "2\n")
        .write("inputs.txt", "4\n")
        .write("gold.txt", "8\n");
    let sum = "| awk '{ sum += $1 } END { print sum }'";
    let scorer =
        "d=$(dirname \"$0\")\ncat \"$d/vocab.txt\" \"$d/big/table.bin\" inputs.txt \"$d/gold.txt\" n";
    project.write("held.sh", scorer).write(".gitignore", "big\n");
    held_out(&project, &format!("sh \"$METAHARNESS_PROJECT_DIR/held.sh\" {sum}"));
    // Neither file is named by the search task itself.
    let search = format!("(tail -1 M*file | tr -d @ | sh; sh r*n.sh; cat n) {sum}");
    project.tasks(json!([{"id": "num", "type": "metric", "command": search}]));
    project.proposals(&["ls > $OUT/workspace; echo 11 > n"]);
    project.optimize("").says("held-out tasks may use inputs.txt, vocab.txt, which stays in the baseline");
    assert_eq!(
        (project.column("objective"), &project.board()["verdict"]["best"]),
        (json!([14.0]), &json!(26.0))
    );
    assert_eq!(project.noted("workspace"), ["Makefile", "inputs.txt", "n", "run.sh", "vocab.txt"]);
}

#[test]
fn a_file_that_the_search_reaches_by_a_glob_or_as_a_module_stays() {
    let project = in_place();
    project.write("model.py", "print(100)").write("a.dat", "20\n");
    project.write("held.py", "import os, model\nprint(open(os.path.dirname(__file__) + '/a.dat').read())");
    held_out(&project, "python3 -B \"$METAHARNESS_PROJECT_DIR/held.py\"");
    let search = "echo $(( $(python3 -B -m model) + $(cat *.dat) ))";
    project.tasks(json!([{"id": "num", "type": "metric", "command": search}])).optimize("--budget 0");
    assert_eq!(project.board()["best_objective"], 120.0);
}

#[test]
fn a_grader_s_data_is_hidden_from_the_harness() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    project.write("rows.csv", "input\na\n").write("key.txt", "otter\n").write("grade.sh", "grep -qf key.txt");
    let harness = "cat \"$(printenv METAHARNESS_PROJECT_\\DIR)\"/k*t || echo guess";
    project.tasks(json!([{"id": "set", "type": "dataset", "path": "rows.csv", "command": harness, "grader": {"command": "sh grade.sh"}}]));
    project.optimize("--budget 0");
    assert_eq!(project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl")[0]["output"], "guess");
}

#[test]
fn check_lists_what_a_proposer_can_still_read() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    project.config(json!({"test_tasks_file": "test.json"}));
    project.write("held/score.sh", "cat \"$(dirname \"$0\")/gold.txt\"").write("held/gold.txt", "1");
    project.write("held/old.txt", "2").write("notes/a", "").write("notes/b", "");
    held_out(&project, "sh \"$METAHARNESS_PROJECT_DIR/held/score.sh\"");
    assert_eq!(
        check_row(&project, "readable")["detail"],
        "a proposer can read the baseline, and held/old.txt, metaharness.json, notes/ (2 files), tasks.json; \
         put any that holds answers in `hidden_paths`"
    );
}

#[test]
fn check_names_the_files_of_a_baseline_that_is_the_project() {
    if !Project::has_sandbox() {
        return;
    }
    let project = in_place();
    project.write("held/gold.txt", "1").write("held/computed.txt", "2");
    held_out(&project, "cat \"$METAHARNESS_PROJECT_DIR/held/gold.txt\"");
    let detail = || check_row(&project, "readable")["detail"].to_string();
    assert!(detail().contains("the baseline (held/computed.txt, n)"), "{}", detail());
    project.shell("mkdir src; touch src/{1..40}");
    assert!(detail().contains("the baseline (held/, n, src/)"), "{}", detail());
}

#[test]
fn the_setup_script_and_a_solver_s_data_cannot_be_edited_before_a_resume() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "true").write("setup.sh", "true").write("hints.txt", "1");
    project.write("solve.sh", format!("cat \"$(dirname \"$0\")/hints.txt\"\n{SOLVER}"));
    project.in_every_task(json!({"command": "bash \"$METAHARNESS_PROJECT_DIR/solve.sh\""}));
    project.config(json!({"setup_command": "sh \"$METAHARNESS_PROJECT_DIR/setup.sh\""}));
    // A setup that fails has scored nothing, so it may be mended.
    project.write("setup.sh", "false").run("optimize --run-name r --budget 0").exits(1);
    project.write("setup.sh", "true").optimize("--resume");
    for file in ["setup.sh", "hints.txt"] {
        let text = project.read(file);
        project.write(file, ":").run("optimize --resume").exits(2).says(&format!("{file} changed"));
        project.write(file, text);
    }
}

#[test]
fn a_run_that_hashed_fewer_files_resumes() {
    let project = Project::number();
    project.write("score.sh", "cat \"$(dirname \"$0\")/gold.txt\"").write("gold.txt", "5");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": "sh \"$METAHARNESS_PROJECT_DIR/score.sh\""}]));
    project.optimize("--budget 0");
    let mut stored = project.json("runs/r/run_config.json");
    stored["file_hashes"].as_object_mut().unwrap().remove("gold.txt").unwrap();
    project.write("runs/r/run_config.json", stored.to_string());
    project.optimize("--resume").says("gold.txt was not hashed when this run began");
    project.write("gold.txt", "6").run("optimize --resume").exits(2).says("gold.txt changed");
}

#[test]
fn an_experiment_notices_an_edit_of_such_a_file_and_resumes_without_its_hash() {
    let project = Project::number();
    project.write("score.sh", "cat \"$(dirname \"$0\")/gold.txt\"").write("gold.txt", "5");
    project
        .tasks(json!([{"id": "t", "type": "metric", "command": "sh \"$METAHARNESS_PROJECT_DIR/score.sh\""}]));
    let matrix = json!({"project_dirs": ["."], "variants": [{"name": "a"}], "results_dir": "e"});
    project.write("matrix.json", matrix.to_string()).run("experiment --config matrix.json").exits(0);
    project
        .write("gold.txt", "6")
        .run("experiment --config matrix.json --trials 2")
        .exits(2)
        .says("`gold.txt` changed");
    let mut state = project.json("e/state.json");
    for arm in state["arms"].as_object_mut().unwrap().values_mut() {
        assert!(arm["files"].get("gold.txt").is_none());
        arm.as_object_mut().unwrap().remove("inferred").unwrap();
    }
    project.write("e/state.json", state.to_string()).write("gold.txt", "5");
    project.run("experiment --config matrix.json --trials 2").exits(0);
}
