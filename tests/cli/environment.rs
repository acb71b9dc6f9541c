//! What each program of a run is given: a variant's variables, and no key that it should not have.

use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};
use crate::history::{FROM_GIT, SOLVER};

const KEY: &str = "sk-0123456789-of-the-frozen-model";

/// A command that notes the value of `variable` under `name`.
fn note(name: &str, variable: &str) -> String {
    format!("echo \"${{{variable}:-unset}}\" >> \"$OUT/{name}\"")
}

fn distinct(project: &Project, name: &str) -> Vec<String> {
    let mut values = project.noted(name);
    values.sort();
    values.dedup();
    values
}

#[test]
fn a_variant_s_variables_reach_the_solver_the_setup_and_the_check_of_agent_tasks() {
    let project = Project::with_features(2);
    let solver =
        format!("{}; [ \"$HINT\" != yes ] || echo 'say done' >> AGENTS.md; {SOLVER}", note("solver", "HINT"));
    let check = format!("{}; bash -e run.sh", note("check", "HINT"));
    project.for_agents(SOLVER, "true").in_every_task(json!({"command": solver, "check": check}));
    project.config(json!({"setup_command": note("setup", "HINT")}));
    let variants = json!([{"name": "plain"}, {"name": "hinted", "env": {"HINT": "yes"}}]);
    project.write(
        "matrix.json",
        json!({"project_dirs": ["."], "variants": variants, "results_dir": "e"}).to_string(),
    );
    project.run("experiment --config matrix.json").exits(0);

    let results = project.read("e/results.csv");
    let passed = |config: &str| {
        results.lines().filter(|row| row.starts_with(config) && row.split(',').nth(2) == Some("true")).count()
    };
    assert_eq!((passed("plain,"), passed("hinted,")), (0, 2), "{results}");
    for program in ["solver", "setup", "check"] {
        assert_eq!(distinct(&project, program), ["unset", "yes"], "{program}");
    }
}

#[test]
fn a_variant_s_variables_replace_those_of_an_agent_cli_s_options() {
    let project = Project::with_features(1);
    project.for_agents(SOLVER, "true").in_every_task(json!({"backend": "codex"}));
    project.write("codex.sh", format!("#!/bin/sh\n{}", note("solver", "LEVEL"))).shell("chmod +x codex.sh");
    project
        .config(json!({"backends": {"codex": {"codex_binary": "./codex.sh", "env": {"LEVEL": "config"}}}}));
    project.shell("echo 'Be brief.' > \"$OUT/AGENTS.md\"");
    let env = json!({"LEVEL": "variant", "CODEX_HOME": project.out});
    let variants = json!([{"name": "plain"}, {"name": "other", "env": env}]);
    project.write(
        "matrix.json",
        json!({"project_dirs": ["."], "variants": variants, "results_dir": "e"}).to_string(),
    );
    project.run("experiment --config matrix.json").exits(0);
    assert_eq!(project.noted("solver"), ["config", "variant"]);
    let personal = project.out.join("AGENTS.md").display().to_string();
    let records = files_holding(&project.dir.join("runs"), &personal);
    assert_eq!(records.len(), 1, "only the variant's run records it: {records:?}");
}

#[test]
fn the_model_s_key_reaches_the_solver_but_no_setup_and_no_check() {
    let project = Project::with_features(1);
    let keys = |name: &str| format!("{}; {}", note(name, "MODEL_KEY"), note(name, "COPY"));
    project.for_agents(&format!("{}; {SOLVER}", keys("solver")), "true");
    let model: Value =
        json!({"base_url": "http://127.0.0.1:9", "name": "unused", "api_key_env": "MODEL_KEY"});
    project.config(json!({"model": model, "setup_command": keys("setup")}));
    let run =
        |arguments: &str| Ran::of(project.command(arguments).env("MODEL_KEY", KEY).env("COPY", KEY)).exits(0);
    let mine = FROM_GIT.replace("bash -e", &format!("{}; bash -e", keys("check")));
    run(&format!("{mine} --force"));
    assert!(!project.noted("check").is_empty() && !project.noted("setup").is_empty());
    run("optimize --budget 0");
    assert_eq!(distinct(&project, "solver"), [KEY]);
    assert_eq!(distinct(&project, "setup"), ["unset"]);
    assert_eq!(distinct(&project, "check"), ["unset"]);
}

#[test]
fn the_log_shows_the_run_its_rounds_its_candidates_and_their_batches() {
    let project = Project::number();
    project.proposer("echo 11 > n");
    let log =
        |name: &str, value: &str| Ran::of(project.command("optimize -j 2").env(name, value)).exits(0).stderr;
    let spans = log("METAHARNESS_LOG", "info");
    let nested = regex::Regex::new(
        r"run\{id=[^}]+\}:round\{number=1\}:candidate\{id=c0001[^}]*\}:batch\{.*close time",
    )
    .unwrap();
    assert!(nested.is_match(&spans), "{spans}");
    assert!(!spans.contains("argv"), "{spans}");
    assert!(log("METAHARNESS_DEBUG", "1").contains("argv"));
    assert!(log("METAHARNESS_LOG", "metaharness::process=debug").contains("argv"));
    assert!(log("METAHARNESS_LOG", "verbose").contains("METAHARNESS_LOG=verbose is not a level"));
    assert!(!log("METAHARNESS_LOG", "").contains("round{"));
}
