//! Run folders of the Python metaharness, in the format of its 0.7.0, written by these tests.

use serde_json::{Value, json};

use crate::common::Project;

/// Writes JSON as Python does, with a bare `-Infinity`.
fn put(project: &Project, path: &str, value: Value) {
    project.write(&format!("runs/old/{path}"), format!("{value:#}").replace("\"-inf\"", "-Infinity"));
}

fn candidate(project: &Project, number: usize, outcome: &str, score: Value, more: Value) {
    let (id, valid) = (format!("c{number:04}"), score.is_number());
    let mut manifest = json!({
        "candidate_id": id, "parent_candidate_ids": if number == 0 { json!([]) } else { json!(["c0000"]) },
        "objective": score, "search_objective": score, "test_objective": null,
        "search_metrics": {"score": score}, "test_metrics": {}, "valid": valid, "test_valid": null,
        "proposal_applied": outcome != "crash", "outcome": outcome, "outcome_summary": "not -Infinity",
        "scope_violation_paths": [], "class_violation_classes": [], "leakage_violation_tokens": [],
        "frontier_rank": null, "change_manifest_valid": null, "change_manifest_change_count": 0,
        "change_manifest_components": [], "change_attribution_summary": "", "change_attribution_verdict_counts": {},
        "workspace_dir": format!("/gone/shop/runs/old/candidates/{id}/workspace"),
        "updated_at": "2026-03-01T10:00:30+00:00",
    });
    manifest.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    put(project, &format!("candidates/{id}/manifest.json"), manifest);
    let workspace = format!("runs/old/candidates/{id}/workspace");
    project.write(&format!("{workspace}/n"), format!("{}\n", 10 + number));
    project.write(&format!("{workspace}/.metaharness/AGENTS.md"), &id);
}

fn run_config(project: &Project, started_at: &str) {
    let config = json!({
        "objective": "Raise n.", "constraints": [], "budget": 2, "proposer": "codex", "baseline": "/gone/shop/baseline",
        "allowed_write_paths": ["n"], "write_scope_mode": "all", "write_scope_entries": [{"path": "n", "class": "other"}],
        "leakage_gate": true, "leakage_tokens": ["a", "b"], "trace_evidence_path": null, "search_mode": "frontier",
        "proposal_batch_size": 2, "selection_policy": "single", "started_at": started_at,
    });
    put(project, "run_config.json", config);
}

fn finish(project: &Project, best: &str, score: Value, completed_at: &str) {
    let board = json!({"best_candidate_id": best, "best_objective": score, "candidates": ["c0000"], "frontier_candidate_ids": [best], "completed_at": completed_at});
    put(project, "indexes/leaderboard.json", board);
}

/// A finished run that was moved here: a baseline, a discard, a keep, a crash and a leak.
fn old_run() -> Project {
    let project = Project::number();
    run_config(&project, "2026-03-01T10:00:00+00:00");
    candidate(&project, 0, "baseline", json!(0.25), json!({}));
    candidate(&project, 1, "discard", json!(0.5), json!({}));
    let best =
        json!({"test_objective": 0.5, "frontier_rank": 1, "change_attribution_verdict_counts": {"MIXED": 1}});
    candidate(&project, 2, "keep", json!(0.75), best);
    candidate(&project, 3, "crash", json!("-inf"), json!({}));
    candidate(&project, 4, "leakage-violation", json!("-inf"), json!({"leakage_violation_tokens": ["a"]}));
    for (id, results) in
        [("c0000", json!({"a": "pass", "b": "fail"})), ("c0002", json!({"a": "fail", "b": "pass"}))]
    {
        let result = json!({"summary": format!("scored {id}"), "metadata": {"task_results": results}});
        put(&project, &format!("candidates/{id}/evaluation/result.json"), result);
    }
    let proposal = json!({
        "summary": "raised n", "changed_files": ["n", ".venv/lib", "x.pyc"], "cost_usd": 0.5, "tool_call_count": 3,
        "token_usage": {"input_tokens": 70, "output_tokens": 9},
        "metadata": {"command": ["codex", "exec", "-m", "tiny"], "use_oss": true, "local_provider": "ollama", "timeout_seconds": 90},
    });
    put(&project, "candidates/c0002/proposal/result.json", proposal);
    let claims = json!({"changes": [{"description": "more is more", "predicted_fixes": ["b"]}]});
    put(&project, "candidates/c0002/proposal/change_manifest.json", claims);
    project
        .write("runs/old/candidates/c0002/workspace/.venv/lib", "")
        .write("runs/old/candidates/c0002/workspace/x.pyc", "");
    finish(&project, "c0002", json!(0.75), "2026-03-01T10:00:42.500000+00:00");
    project
}

#[track_caller]
fn assert_has(row: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(row.get(key), Some(value), "{key}");
    }
}

fn summary(project: &Project) -> Value {
    project.run("summarize --json").exits(0).json()[0].clone()
}

#[test]
fn the_ledger_joins_its_files_and_minus_infinity_is_no_score() {
    let rows = old_run().run("ledger old --json").exits(0).json();
    assert_has(
        &rows[2],
        json!({
            "benchmark_name": "shop", "is_best": true, "objective": 0.75, "test_objective": 0.5, "delta": 0.5,
            "changed_files": ["n"], "token_input": 70, "cost_usd": 0.5, "tool_call_count": 3, "round": 1,
            "proposal_summary": "raised n", "evaluation_summary": "scored c0002", "hypothesis": "more is more",
            "predicted_fixes": ["b"], "fixed": ["b"], "broken": ["a"], "change_attribution_verdict_counts": {"MIXED": 1},
        }),
    );
    assert_has(&rows[3], json!({"objective": null, "outcome": "crash", "outcome_summary": "not -Infinity"}));
    assert_has(&rows[4], json!({"search_objective": null, "leakage_violation_tokens": ["a"]}));
}

#[test]
fn improved_keeps_its_old_meaning_and_no_verdict_is_claimed() {
    let project = old_run();
    assert_has(
        &summary(&project),
        json!({
            "improved": true, "verdict": null, "verdict_status": null, "status": "finished", "duration_seconds": 42.5,
            "backend_label": "codex:ollama:tiny", "proposal_timeout_seconds": 90.0, "first_improving_candidate_id": "c0001",
            "best_transient_files_omitted_count": 2, "spent_usd": 0.5, "unpriced_steps": 3,
        }),
    );
    project.run("inspect old").exits(0).says("best_candidate_id=c0002").says("Verdict: none. The Python");
    project.proposals(&["echo 11 > n"]).optimize("");
    let compared = project.run("compare old r").exits(0).says("benchmark=shop\n").says("improved=True\n");
    assert_eq!(compared.stderr, "");
}

#[test]
fn files_come_out_of_its_workspaces_and_the_folder_is_left_alone() {
    let project = old_run();
    let listing = || project.shell("find runs -type f -exec cksum {} + | sort");
    let before = listing();
    assert_eq!(project.run("diff old --json").json()["changes"], json!([{"path": "n", "kind": "modified"}]));
    project.run("diff old c0003 --against c0001").exits(0).says("-11\n+13");
    project.run("diff old --all --to patches").exits(0);
    assert!(project.read("patches/c0004.patch").contains("+14"));
    project.run("checkout old best --to winner").exits(0);
    assert_eq!(project.shell("ls -A winner; cat winner/n"), "n\n12\n");
    project.run("apply old").exits(0).says("has not been shown to be better");
    assert_eq!(project.read("baseline/n"), "12\n");
    for arguments in ["--resume", "--resume --run-name old"] {
        project
            .run(&format!("run {arguments}"))
            .exits(2)
            .says("Python metaharness made it")
            .says("checkout old best");
    }
    assert_eq!(listing(), before);
    project.shell("rm -r runs/old/candidates/c0002/workspace");
    project.run("diff old").exits(1).says("no workspace/ folder");
}

#[test]
fn the_page_and_the_statistics_get_its_task_results() {
    let project = old_run();
    project.run("report old --out page.html").exits(0);
    let page = project.read("page.html");
    assert!(page.contains("without a verdict") && page.contains("more is more"));
    let configs = project.run("stats old --json").exits(0).json()["configs"].clone();
    assert_eq!(configs.as_array().unwrap().len(), 2);
    assert_has(&configs[1], json!({"n": 2, "passed": 1, "median_seconds": null}));
}

#[test]
fn a_killed_run_shows_its_undecided_candidates() {
    let project = old_run();
    project.shell("rm -r runs/old/indexes; mkdir runs/old/candidates/c0006");
    candidate(&project, 5, "unknown", json!(1.0), json!({}));
    let row = summary(&project);
    assert_has(&row, json!({"status": "interrupted", "best_candidate_id": "c0002", "candidate_count": 6}));
    assert_eq!(row["candidate_outcome_counts"]["unknown"], 1);
}

#[test]
fn a_keep_from_an_earlier_run_of_the_same_name_is_not_the_best() {
    let project = old_run();
    run_config(&project, "2026-03-02T10:00:00+00:00");
    assert_has(&summary(&project), json!({"status": "interrupted", "best_candidate_id": "c0000"}));
    candidate(&project, 0, "baseline", json!("-inf"), json!({}));
    finish(&project, "c0000", json!("-inf"), "2026-03-02T10:00:01+00:00");
    assert_has(&summary(&project), json!({"status": "finished", "best_objective": null, "improved": false}));
}

#[test]
fn a_damaged_file_is_named() {
    let project = old_run();
    candidate(&project, 1, "discard", json!(0.5), json!({"valid": "yes"}));
    project.run("ledger old").exits(1).says("c0001/manifest.json is damaged: valid");
    project.write("runs/old/candidates/c0001/manifest.json", "{\"objective\": -Inf");
    project.run("ledger old").exits(1).says("c0001/manifest.json is damaged");
    project
        .write("runs/old/run_config.json", "{}")
        .run("ledger old")
        .exits(1)
        .says("run_config.json is damaged");
}
