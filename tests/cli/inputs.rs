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
    project.write("codex.sh", "#!/bin/sh\n").shell("chmod +x codex.sh");
    project
        .config(json!({"default_backend": "codex", "backends": {"codex": {"codex_binary": "./codex.sh"}}}));
    project.optimize("--budget 0");
    project.write("codex.sh", "#!/bin/sh\necho 'done 1' > src/1\n");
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
