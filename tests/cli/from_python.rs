//! What users of the Python metaharness rely on: its projects, commands, keys and columns.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::common::{Project, Ran};

const LEDGER: &str = "run_id benchmark_name candidate_id parent_candidate_ids is_best objective valid proposal_applied \
    outcome outcome_summary changed_file_count change_manifest_valid change_manifest_change_count \
    change_manifest_components change_attribution_summary change_attribution_verdict_counts \
    frontier_rank search_objective test_objective token_input token_output cost_usd tool_call_count \
    changed_files scope_violation_paths class_violation_classes leakage_violation_tokens \
    proposal_summary validation_summary evaluation_summary";
const SUMMARY: &str = "run_id benchmark_name backend_label best_candidate_id best_objective baseline_objective \
    best_candidate_outcome improved search_mode selection_policy proposal_batch_size candidate_count \
    keep_candidate_count discard_candidate_count crash_candidate_count timeout_candidate_count \
    no_change_candidate_count scope_violation_candidate_count class_violation_candidate_count \
    leakage_violation_candidate_count duration_seconds first_improving_candidate_id best_test_objective \
    proposal_timeout_seconds model use_oss local_provider";
const SUMMARY_JSON: &str = "run_dir objective proposer time_to_first_improvement_seconds proposal_applied_count \
    valid_candidate_count candidate_outcome_counts best_changed_files best_changed_file_count \
    best_changed_files_truncated_count best_transient_files_omitted_count started_at completed_at \
    best_summary best_workspace_dir";
const RUN_CONFIG: &str = "objective constraints budget proposer baseline allowed_write_paths write_scope_mode \
    write_scope_entries leakage_gate leakage_tokens trace_evidence_path search_mode proposal_batch_size \
    selection_policy started_at";
const MANIFEST: &str = "candidate_id parent_candidate_ids objective search_objective test_objective search_metrics \
    test_metrics valid test_valid proposal_applied outcome outcome_summary scope_violation_paths \
    class_violation_classes leakage_violation_tokens frontier_rank change_manifest_valid \
    change_manifest_change_count change_manifest_components change_attribution_summary \
    change_attribution_verdict_counts workspace_dir updated_at";
const PROPOSAL: &str = "applied summary final_text changed_files events raw_stdout_path raw_stderr_path token_usage cost_usd \
    files_read files_written tool_call_count metadata";
const METADATA: &str = "workspace_diff_path workspace_changes_path workspace_change_count change_manifest_path \
    change_manifest_valid change_manifest_warnings change_manifest_change_count \
    change_manifest_components change_manifest_predicted_fixes change_manifest_risk_tasks";
pub const TRIALS: &str = "experiment_id benchmark_name project_dir backend backend_label model budget trial_index run_id \
    run_dir best_candidate_id best_candidate_outcome best_objective best_test_objective \
    baseline_objective improved search_mode selection_policy proposal_batch_size candidate_count \
    keep_candidate_count discard_candidate_count crash_candidate_count timeout_candidate_count \
    scope_violation_candidate_count class_violation_candidate_count leakage_violation_candidate_count \
    duration_seconds time_to_first_improvement_seconds proposal_timeout_seconds use_oss local_provider";
pub const AGGREGATES: &str = "benchmark_name backend backend_label model budget trial_count improved_count success_rate \
    mean_best_objective mean_best_test_objective max_best_objective mean_duration_seconds \
    mean_time_to_first_improvement_seconds timeout_run_rate crash_run_rate scope_violation_run_rate \
    class_violation_run_rate leakage_violation_run_rate mean_keep_candidate_count";

#[track_caller]
fn assert_starts<'a>(found: impl IntoIterator<Item = &'a str>, expected: &str) {
    let expected: Vec<&str> = expected.split(' ').collect();
    assert_eq!(found.into_iter().take(expected.len()).collect::<Vec<_>>(), expected);
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().unwrap().keys().map(String::as_str)
}

fn line_keys(ran: &Ran) -> impl Iterator<Item = &str> {
    ran.stdout.lines().filter_map(|line| Some(line.split_once('=')?.0))
}

/// A project with every key of the Python tool, and a stand-in for Codex that passes one more task.
fn python_project() -> Project {
    let project = Project::empty();
    project.write("baseline/AGENTS.md", "Hello.\n").write("baseline/scripts/t.sh", "echo no >&2; exit 3\n");
    let config = json!({
        "objective": "Say goodbye.", "constraints": [], "baseline_dir": "baseline", "runs_dir": "runs",
        "tasks_file": "tasks.json", "test_tasks_file": null, "required_files": ["AGENTS.md"],
        "allowed_write_paths": ["./AGENTS.md", {"path": "scripts\\", "class": "Hooks"}],
        "write_scope_mode": "single-class", "leakage_gate": null, "leakage_forbidden": null, "default_budget": 1,
        "proposal_batch_size": 0, "search_mode": "hill-climb", "selection_policy": "single",
        "backends": {
            "omnigent": {"harness": "codex", "allow_network": false},
            "codex": {"codex_binary": "./codex", "model": null, "use_oss": null, "extra_args": null},
            "gemini": {"gemini_binary": "./codex", "output_format": "stream-json", "sandbox": null, "approval_mode": "yolo"},
            "claude": {"temperature": 0}, "mine": {"temperature": 0},
        },
        "backend_plugins": {"mine": {"factory": "mine:make", "options": {"token": "hunter2"}}, "claude": {"factory": "c:make"}},
        "example_profile": "coding-tool-scaffold",
    });
    project.write("metaharness.json", format!("{config:#}")).tasks(json!([
        {"id": 1, "type": "file_phrase", "path": "AGENTS.md", "required_phrases": ["Goodbye."], "weight": 3},
        {"id": "script", "type": "command", "command": "sh scripts/t.sh", "expect_exit_code": 0},
    ]));
    let script = r#"#!/bin/sh
[ "$1" = --version ] && { echo codex-cli 1.2.3; exit; }
echo Goodbye. >> AGENTS.md
echo '{"type": "item.completed", "item": {"id": "1", "type": "agent_message", "text": "Done."}}'
echo '{"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 2}}'
"#;
    project.write("codex", script).shell("chmod +x codex");
    project
}

#[test]
fn its_project_runs_and_every_key_and_column_is_there_before_ours() {
    let project = python_project();
    let ran = project.run("run . --backend codex --run-n r --hosted --proposal-timeout 60").exits(0);
    assert_starts(line_keys(&ran), "run_dir best_candidate_id best_objective best_workspace_dir");
    ran.says("best_objective=0.750\n");
    let summary_json = format!("{SUMMARY} {SUMMARY_JSON}");
    for (command, columns, json_keys) in [
        ("ledger runs/r", LEDGER, LEDGER),
        ("summarize .", SUMMARY, summary_json.as_str()),
        ("compare runs/r", SUMMARY, summary_json.as_str()),
    ] {
        assert_starts(project.run(&format!("{command} --tsv")).stdout.split('\t'), columns);
        assert_starts(keys(&project.run(&format!("{command} --json")).json()[0]), json_keys);
    }
    let inspected = project.run("inspect runs/r --json").json();
    assert_starts(keys(&inspected), "run_dir run_id best_candidate_id best_objective candidates");
    assert_starts(keys(&inspected["candidates"][0]), MANIFEST);
    assert_starts(
        line_keys(&project.run("inspect runs/r")),
        "run_dir run_id best_candidate_id best_objective",
    );

    let file = |path: &str| project.json(&format!("runs/r/{path}"));
    let (proposal, evaluation) =
        (file("candidates/c0001/proposal/result.json"), file("candidates/c0000/evaluation/result.json"));
    for (record, expected) in [
        (&file("run_config.json"), RUN_CONFIG),
        (
            &file("indexes/leaderboard.json"),
            "best_candidate_id best_objective candidates frontier_candidate_ids completed_at",
        ),
        (
            &file("indexes/frontier.json")["candidates"][0],
            "candidate_id frontier_rank search_objective test_objective search_metrics test_metrics secondary_cost",
        ),
        (&file("candidates/c0001/manifest.json"), MANIFEST),
        (&file("candidates/c0001/validation/result.json"), "ok summary metrics metadata"),
        (&proposal, PROPOSAL),
        (&proposal["metadata"], METADATA),
        (&proposal["metadata"], "command returncode timeout_seconds timed_out use_oss local_provider"),
        (&proposal["events"][0], "ts kind text command output file_changes tool_name raw"),
        (&evaluation["metrics"], "score weight_hit weight_total"),
    ] {
        expected.split(' ').for_each(|key| assert!(record.get(key).is_some(), "no {key} in {record}"));
    }
    assert_eq!(evaluation["metadata"]["task_results"], json!({"1": "fail", "script": "fail"}));
    assert_eq!(
        evaluation["metadata"]["details"][1],
        json!({"id": "script", "status": "failed", "message": "exited with status 3: no", "weight": 1.0, "returncode": 3})
    );
    assert!(!project.read("runs/r/run_config.json").contains("hunter2"));
    project.optimize("--resume --budget 2");
}

#[test]
fn its_experiment_has_every_column_and_no_plugin_is_taken_for_a_backend_of_ours() {
    let project = python_project();
    let config = json!({"project_dirs": ["."], "backends": ["codex"], "budgets": null, "results_dir": "e", "backend_overrides": {}});
    project.write("matrix.json", config.to_string()).run("experiment --config matrix.json").exits(0);
    assert_starts(project.read("e/trials.tsv").split('\t'), TRIALS);
    assert_starts(keys(&project.json("e/trials.json")[0]), TRIALS);
    assert_starts(project.read("e/aggregates.tsv").split('\t'), AGGREGATES);
    assert_starts(keys(&project.json("e/aggregates.json")[0]), AGGREGATES);
    for backend in ["claude", "mine", "omnigent"] {
        project.run(&format!("experiment . --backend {backend}")).exits(2).says("--backend command");
    }
}

#[test]
fn a_misspelt_key_is_still_refused_at_its_own_line() {
    let project = python_project();
    let config = project.read("metaharness.json");
    for (right, wrong) in
        [("example_profile", "example_profil"), ("extra_args", "extra_arg"), ("omnigent", "omnigen")]
    {
        project.write("metaharness.json", config.replace(right, wrong));
        let line = config.lines().position(|line| line.contains(right)).unwrap() + 1;
        project
            .run("run")
            .exits(2)
            .says(&format!("metaharness.json:{line}:"))
            .says(&format!("unknown key `{wrong}`"));
    }
}

#[test]
fn what_needs_python_gets_a_recipe_that_works() {
    let project = python_project();
    project
        .write("edit/AGENTS.md", "Goodbye.\n")
        .write("propose.py", "open('AGENTS.md', 'w').write('Goodbye.')");
    project
        .write("bin/omni", "#!/bin/sh\n[ -n \"$5\" ] && echo Goodbye. > AGENTS.md\n")
        .shell("chmod +x bin/omni");
    let (config, path) = (
        project.read("metaharness.json"),
        format!("{}/bin:{}", project.dir.display(), std::env::var("PATH").unwrap()),
    );
    for (backend, status, words) in [
        ("mine", 2, "Python plugin"),
        ("claude", 2, "Python plugin"),
        ("omnigent", 2, "Omnigent"),
        ("fake", 0, "canned edit"),
    ] {
        project.write("metaharness.json", &config);
        let ran = project.run(&format!("run --backend {backend}")).exits(status).says(words);
        let recipe = ran.stderr.lines().find(|line| line.starts_with("  \"backends\"")).unwrap();
        project.config(serde_json::from_str(&format!("{{{recipe}}}")).unwrap());
        Ran::of(project.command("run --backend command").env("PATH", &path))
            .exits(0)
            .says("best_objective=0.750");
    }
}

#[test]
fn smoke_probes_and_then_runs_one_round_under_a_free_name() {
    let project = python_project();
    project.config(json!({"default_budget": 5}));
    let probed = project.run("smoke gemini . --probe-only --model g --proposal-timeout 5").exits(0);
    assert_starts(
        line_keys(&probed),
        "gemini_binary gemini_version gemini_probe_output gemini_model gemini_output_format gemini_approval_mode gemini_proposal_timeout",
    );
    assert!(!project.dir.join("runs").exists());
    project.run("smoke codex .").exits(0).says("codex_version=1.2.3\n").says("runs/codex-smoke\n");
    let again = project.run("smoke codex . --json").exits(0).json();
    assert_eq!((&again["run_id"], &again["candidate_count"]), (&json!("codex-smoke-2"), &json!(2)));
    project.run("smoke codex . --backend gemini").exits(2);
    project.run("smoke --help").exits(0).says("agent CLI starts").says("smoke codex my-project");
    project.write("codex", "#!/bin/sh\n[ $1 = --version ] && echo 1.2.3");
    project.run("smoke codex .").exits(1).says("its proposal failed");
    project.write("codex", "#!/bin/sh\nexit 1").run("smoke codex .").exits(1).says("--version` fails");
}

#[test]
fn smoke_asks_ollama_for_the_model() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                "/api/version" => (200, r#"{"version": "0.9"}"#),
                "/api/tags" => (200, r#"{"models": [{"name": "a:1b"}, {"name": "b:latest"}]}"#),
                _ => (404, ""),
            };
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    let project = python_project();
    let smoke = |model: &str, path: &str| {
        let mut command =
            project.command(&format!("smoke codex . --probe-only --local-provider ollama --model {model}"));
        Ran::of(command.env("CODEX_OSS_BASE_URL", format!("{url}{path}")))
    };
    smoke("b", "/v1").exits(0).says(&format!(
        "codex_oss=true\ncodex_local_provider=ollama\ncodex_model=b\nollama_base_url={url}\nollama_version=0.9\nollama_models=a:1b,b:latest\n"
    ));
    smoke("a", "/v1").exits(1).says("ollama pull a");
    smoke("b", "/other").exits(1).says("ollama serve");
}

#[test]
fn every_profile_is_a_project_that_the_stand_in_improves() {
    let project = Project::empty();
    for profile in ["standard", "local-oss-smoke", "local-oss-medium", "skills"] {
        let ran = project.run(&format!("scaffold coding-tool {profile} --profile {profile}")).exits(0);
        let lines: Vec<&str> = ran.stdout.lines().collect();
        assert_eq!((lines.len(), lines[1]), (3, &*format!("profile={profile}")));
        project.shell(&format!("cd {profile}; ls metaharness.json tasks.json README.md .gitignore baseline"));
        let config = project.json(&format!("{profile}/metaharness.json"));
        assert_eq!(config["backends"]["codex"]["local_provider"] == "ollama", profile.starts_with("local"));
        // The medium profile has the standard one's tasks, which take seconds.
        let budget = if profile == "local-oss-medium" { 0 } else { 1 };
        let ran = project.run(&format!("run {profile} --budget {budget}")).exits(0);
        ran.says(&format!("best_candidate_id=c000{budget}"));
    }
    let skill = "---\nname: check-changes\ndescription: Use before you say that a change to the timesheet is done.\n---\nRun scripts/validate.sh, then scripts/test.sh.\n";
    project.write("skills/baseline/.agents/skills/check-changes/SKILL.md", skill);
    let solved = project.run("run skills --budget 0 --json").exits(0).json();
    assert_eq!((&solved["best_objective"], &solved["best_test_objective"]), (&json!(1.0), &json!(1.0)));
}

#[test]
fn scaffold_and_onboard_overwrite_nothing() {
    let project = Project::empty();
    assert_eq!(project.run("onboard plan").exits(0).stdout.lines().count(), 2);
    assert_eq!(project.shell("ls plan | LC_ALL=C sort"), "ONBOARDING.md\ndomain_spec.md\n");
    for (command, file) in [("onboard", "domain_spec.md"), ("scaffold coding-tool", "tasks.json")] {
        project.write(&format!("mine/{file}"), "mine").run(&format!("{command} mine")).exits(2).says(file);
        assert_eq!(project.shell("ls -A mine; cat mine/*; rm -r mine"), format!("{file}\nmine"));
    }
}
