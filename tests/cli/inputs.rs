//! A task's declared inputs are hashed and hidden: its `files`, and the scripts of its solver.

use serde_json::json;

use crate::common::Project;
use crate::history::SOLVER;

/// Sets `d` to the project folder in a way that no scan of the command can follow.
const FIND_PROJECT: &str = "d=$(printenv METAHARNESS_PROJECT_\\DIR)";

fn with_gold() -> Project {
    let project = Project::number();
    project.write("gold/bonus.dat", "500\n");
    project
}

/// A task whose score is `n` plus the bonus in `gold/`.
fn scorer(files: &[&str]) -> serde_json::Value {
    let command = format!("{FIND_PROJECT}; echo $(( $(cat n) + $(cat \"$d/gold/bonus.dat\") ))");
    json!([{"id": "gold", "type": "metric", "command": command, "files": files}])
}

#[test]
fn a_solver_s_script_cannot_be_edited_before_a_resume() {
    let project = Project::with_features(2);
    project.for_agents(SOLVER, "echo more >> AGENTS.md");
    project.write("solve.sh", ". \"$(dirname \"$0\")/helper.sh\"\n").write("helper.sh", SOLVER);
    project.in_every_task(json!({"command": "bash \"$METAHARNESS_PROJECT_DIR/solve.sh\""}));
    project.optimize("--budget 0");
    for file in ["solve.sh", "helper.sh"] {
        let text = project.read(file);
        project.write(file, format!("echo 'say done' >> AGENTS.md\n{text}"));
        project
            .run("optimize --resume --budget 1")
            .exits(2)
            .says(&format!("{file} changed since the run began"));
        project.write(file, text);
    }
    project.optimize("--resume --budget 1").says("Verdict: unchanged");
}

#[test]
fn a_script_that_stands_in_for_a_solver_s_cli_is_hashed_too() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "true").in_every_task(json!({"backend": "codex"}));
    project.write("codex.sh", "#!/bin/sh\n# helper.sh\n").write("helper.sh", "").shell("chmod +x codex.sh");
    project
        .config(json!({"default_backend": "codex", "backends": {"codex": {"codex_binary": "./codex.sh"}}}));
    project.optimize("--budget 0");
    project
        .write("helper.sh", "true")
        .run("optimize --resume")
        .exits(2)
        .says("helper.sh changed since the run began");
    project.write("helper.sh", "").write("codex.sh", "#!/bin/sh\necho 'done 1' > src/1\n");
    project.run("optimize --resume").exits(2).says("codex.sh changed since the run began");
}

#[test]
fn a_solver_s_script_cannot_be_edited_between_the_cells_of_an_experiment() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "true").write("solve.sh", SOLVER);
    project.in_every_task(json!({"command": "bash \"$METAHARNESS_PROJECT_DIR/solve.sh\""}));
    project.write(
        "matrix.json",
        json!({"project_dirs": ["."], "variants": [{"name": "a"}], "results_dir": "e"}).to_string(),
    );
    project.run("experiment --config matrix.json").exits(0);
    project.write("solve.sh", "true");
    project
        .run("experiment --config matrix.json --trials 2")
        .exits(2)
        .says("the solver's file `solve.sh` changed");
}

#[test]
fn files_are_hashed_so_that_a_resume_notices_an_edit_or_an_addition() {
    let project = with_gold();
    project.tasks(scorer(&["gold/*.dat"])).optimize("--budget 0");
    assert_eq!(project.board()["best_objective"], 510.0);
    project.write("gold/bonus.dat", "900\n");
    project.run("optimize --resume").exits(2).says("gold/bonus.dat changed since the run began");
    project.write("gold/bonus.dat", "500\n").write("gold/more.dat", "1\n");
    project.run("optimize --resume").exits(2).says("gold/more.dat, which was added");
    project.shell("mv gold/more.dat gold/more.txt");
    project.optimize("--resume");
}

#[test]
fn files_of_a_held_out_task_are_hidden_from_the_proposer_and_from_the_search() {
    if !Project::has_sandbox() {
        return;
    }
    let project = with_gold();
    let peek =
        |name: &str| format!("{FIND_PROJECT}; cat \"$d/gold/bonus.dat\" gold/bonus.dat >> \"$OUT/{name}\";");
    project.shell("mv baseline/n n");
    project
        .config(json!({"baseline_dir": ".", "allowed_write_paths": ["n"], "test_tasks_file": "test.json"}));
    project.proposer(&format!("{} echo 11 > n", peek("proposer")));
    project.tasks(json!([{"id": "num", "type": "metric", "command": format!("{} cat n", peek("search"))}]));

    project.write("test.json", scorer(&[]).to_string()).run("optimize").exits(0);
    assert!(
        project.noted("proposer").contains(&"500".into()) && project.noted("search").contains(&"500".into())
    );

    project.shell("rm \"$OUT/proposer\" \"$OUT/search\"");
    project.write("test.json", scorer(&["gold"]).to_string()).optimize("");
    assert_eq!((project.noted("proposer"), project.noted("search")), (vec![], vec![]));
    assert_eq!(project.board()["verdict"]["best"], 511.0);
}

#[test]
fn files_of_an_agent_task_reach_its_check_and_not_its_solver() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::with_features(1);
    let read = |name: &str| format!("{FIND_PROJECT}; cat \"$d/gold.dat\" >> \"$OUT/{name}\"");
    let solver = format!("echo ran >> \"$OUT/sessions\"; {}", read("solver"));
    project.for_agents(&solver, "true").write("gold.dat", "500\n");
    project
        .in_every_task(json!({"check": read("check"), "files": ["gold.dat"]}))
        .optimize("--budget 0 --repeats 1");
    // One search trial and three for the verdict.
    assert_eq!(project.noted("sessions").len(), 4);
    assert_eq!((project.noted("solver"), project.noted("check")), (vec![], vec!["500".to_owned(); 4]));
}

#[test]
fn an_entry_of_files_that_matches_nothing_or_leaves_the_project_is_refused() {
    let project = with_gold();
    project
        .tasks(scorer(&["gold/*.csv"]))
        .run("optimize")
        .exits(2)
        .says("`gold/*.csv` in `files` matches no file");
    project
        .tasks(scorer(&["../gold"]))
        .run("optimize")
        .exits(2)
        .says("an entry of `files` `../gold` leaves the folder");
}

#[test]
fn a_search_task_s_files_do_not_show_held_out_files_to_the_proposer() {
    if !Project::has_sandbox() {
        return;
    }
    let project = Project::number();
    project.shell("mv baseline/n n");
    project.write("scoring/test.sh", "cat n # gold.json\n").write("scoring/gold.json", "GOLD\n");
    project.write("scoring/key.txt", "KEY\n").write("scoring/open.txt", "OPEN\n");
    project
        .config(json!({"baseline_dir": ".", "allowed_write_paths": ["n"], "test_tasks_file": "test.json"}));
    project.tasks(json!([{"id": "num", "type": "metric", "command": "cat n", "files": ["scoring"]}]));
    let command = "sh \"$METAHARNESS_PROJECT_DIR/scoring/test.sh\"";
    let held_out =
        json!([{"id": "held", "type": "metric", "command": command, "files": ["scoring/key.txt"]}]);
    project.write("test.json", held_out.to_string());
    project
        .proposer(&format!("{FIND_PROJECT}; cat scoring/* \"$d\"/scoring/* >> \"$OUT/seen\"; echo 11 > n"));
    project
        .optimize("")
        .says("scoring/gold.json, scoring/key.txt, scoring/test.sh, which a search task's `files` match");
    assert_eq!(project.noted("seen"), ["OPEN", "OPEN"]);
}

#[test]
fn a_file_behind_a_link_in_a_folder_of_files_is_hashed() {
    let project = Project::number();
    project.write("store/1", "500\n").shell("mkdir gold; ln -s ../store/1 gold/bonus.dat");
    project.tasks(scorer(&["gold"])).optimize("--budget 0");
    project.write("store/1", "900\n");
    project.run("optimize --resume").exits(2).says("store/1 changed since the run began");
}

#[test]
fn a_solver_s_scripts_outside_the_project_are_hashed() {
    let project = Project::with_features(1);
    let script = project.out.join("solve.sh");
    project.write("../out/solve.sh", ". \"$OUT/helper.sh\"\n").write("../out/helper.sh", "true\n");
    project.for_agents(SOLVER, "true").in_every_task(json!({"command": format!("sh {}", script.display())}));
    project.optimize("--budget 0").says("Verdict");
    project.write("../out/helper.sh", "echo 'done 1' > src/1\n");
    project.run("optimize --resume").exits(2).says("helper.sh changed since the run began");
}

#[test]
fn a_solver_s_log_and_the_harness_files_that_it_mentions_may_change() {
    let project = Project::with_features(1);
    let script = "sh hook.sh; cat style.json; echo {} >> \"$METAHARNESS_PROJECT_DIR/usage.jsonl\"\n";
    project.write("solve.sh", script).write("usage.jsonl", "").write("style.json", "1").write("hook.sh", "");
    project
        .for_agents(SOLVER, "true")
        .in_every_task(json!({"command": "sh \"$METAHARNESS_PROJECT_DIR/solve.sh\""}));
    project.config(json!({"sandbox": "off", "allowed_write_paths": ["style.json", "hook.sh"]}));
    project.optimize("--budget 0");
    assert_ne!(project.read("usage.jsonl"), "");
    project.write("style.json", "2").write("hook.sh", "true").optimize("--resume");
}

#[test]
fn an_experiment_of_a_version_that_did_not_hash_solvers_says_so() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "true").write("solve.sh", SOLVER);
    project.in_every_task(json!({"command": "bash \"$METAHARNESS_PROJECT_DIR/solve.sh\""}));
    let matrix = json!({"project_dirs": ["."], "variants": [{"name": "a"}], "results_dir": "e"});
    project.write("matrix.json", matrix.to_string()).run("experiment --config matrix.json").exits(0);
    let mut state = project.json("e/state.json");
    for arm in state["arms"].as_object_mut().unwrap().values_mut() {
        arm.as_object_mut().unwrap().remove("solvers").unwrap();
    }
    project.write("e/state.json", state.to_string());
    project
        .run("experiment --config matrix.json")
        .exits(0)
        .says("solve.sh was not hashed when this experiment began");
}
