//! What a proposer is given, and how its claims and its provider's errors are taken.

use serde_json::{Value, json};

use crate::common::Project;

fn phrase_project() -> Project {
    let project = Project::number();
    let task =
        |id: &str| json!({"id": id, "type": "file_phrase", "path": "AGENTS.md", "required_phrases": [id]});
    project.write("baseline/AGENTS.md", "gamma\n").tasks(json!([task("alpha"), task("beta"), task("gamma")]));
    project
}

#[test]
fn the_proposer_reads_the_prompt_the_evidence_and_all_earlier_work() {
    let project = phrase_project();
    project
        .write("notes.md", "users hit X")
        .config(json!({"constraints": ["Be brief."], "allowed_write_paths": ["AGENTS.md"]}));
    let look = "cat > $OUT/prompt; cp -r .metaharness $OUT/state; echo $METAHARNESS_PARENT_ID $METAHARNESS_SEED > $OUT/ids";
    project.proposals(&[
        "echo alpha >> AGENTS.md",
        "echo nonsense > AGENTS.md; rm -r .metaharness; echo wiped it",
        look,
    ]);
    project.optimize("--trace-evidence notes.md");
    let prompt = project.read("../out/prompt");
    for part in [
        "Raise n.",
        "- Be brief.",
        "- `AGENTS.md`",
        "c0002, discard: wiped it",
        "- `beta` failed: AGENTS.md lacks \"beta\"",
        "trace_evidence.md",
    ] {
        assert!(prompt.contains(part), "no {part:?} in {prompt}");
    }
    assert_eq!(prompt, project.read("runs/r/candidates/c0003/proposal/prompt.txt"));
    assert!(project.noted("ids")[0].starts_with("c0001 "));
    assert_eq!(project.read("../out/state/evidence/trace_evidence.md"), "users hit X");
    assert!(project.read("../out/state/bootstrap/summary.md").contains("git version"));
    assert_eq!(project.json("../out/state/experience/index.json")["candidates"].as_array().unwrap().len(), 3);
    assert!(project.read("../out/state/experience/candidates/c0002/workspace.diff").contains("+nonsense"));
    assert_eq!(
        project.jsonl("../out/state/experience/parent/trials.jsonl")[1]["feedback"],
        "AGENTS.md lacks \"beta\""
    );
}

#[test]
fn the_evidence_covers_every_data_set_the_frontier_the_traces_and_earlier_files() {
    let project = Project::number();
    let harness = r#"read -r i; echo "{\"metrics\": {\"context\": $(cat n)}}" >> "$METAHARNESS_TRACE_FILE"
case $i in easy*[02468]) echo yes;; hard0) [ $(cat n) -gt 10 ] && echo yes || echo no;; *) echo no;; esac"#;
    let task = |id: &str, size: usize| {
        let rows: String = (0..size).map(|n| format!("{id}{n},yes\n")).collect();
        project.write(&format!("{id}.csv"), format!("input,expected\n{rows}"));
        json!({"id": id, "type": "dataset", "path": format!("{id}.csv"), "command": "bash run.sh"})
    };
    project.write("baseline/run.sh", harness).tasks(json!([
        task("easy", 30),
        task("hard", 5),
        task("worst", 5)
    ]));
    project.config(json!({"pareto": {"context": "minimize"}, "repeats": 1}));
    let look = "cat > $OUT/prompt; cp -r .metaharness/experience $OUT";
    project.proposals(&["echo 20 > n", "echo 30 > n; echo new > extra", look]).optimize("");

    let prompt = project.read("../out/prompt");
    for part in [
        "lower `context` is better",
        "- c0001: score 0.2333, context 20\n- c0000: score 0.1667, context 10\n",
        "- `worst`: score 0 (baseline 0), 0 of 5 trials passed on 5 cases, context 20\n  It has the command `bash run.sh`.\n- `hard`: score 0.2 (baseline 0), 1 of 5",
        "failed: input \"worst3\", expected \"yes\", got \"no\"",
        "; fixed 1, broke 0)",
        "It failed 24 cases",
    ] {
        assert!(prompt.contains(part), "no {part:?} in {prompt}");
    }
    assert_eq!(["easy", "hard", "worst"].map(|id| prompt.matches(&format!("- `{id}/")).count()), [4; 3]);
    let traces: Vec<&str> = prompt
        .split([' ', ',', '\n'])
        .filter(|it| it.starts_with("logs/") && it.ends_with(".trace.jsonl"))
        .collect();
    assert_eq!(traces.len(), 12);
    assert!(traces.iter().all(|it| project.read(format!("../out/experience/parent/{it}")).contains("20")));
    assert_eq!(project.json("../out/experience/index.json")["frontier"], json!(["c0001", "c0000"]));
    assert_eq!(project.json("../out/experience/candidates/c0000/tasks.json")[0]["metrics"]["context"], 10.0);
    let files = ["baseline_files/n", "candidates/c0002/files/n", "candidates/c0002/files/extra"];
    assert_eq!(
        files.map(|file| project.read(format!("../out/experience/{file}"))),
        ["10\n", "30\n", "new\n"]
    );
}

#[test]
fn no_file_may_grow_beyond_the_limit_that_the_proposer_is_told() {
    let project = Project::number();
    project.write("baseline/long", "123456789").config(json!({"max_file_bytes": 5}));
    project.proposals(&[
        "cat > $OUT/prompt; echo 11111 > n",
        "echo 11 > n; echo >> long",
        "echo 1111 > n; echo 1234567 > long",
    ]);
    project.optimize("");
    assert!(project.read("../out/prompt").contains("No file may grow beyond 5 bytes"));
    assert_eq!(project.column("objective"), json!([null, null, 1111.0]));
    assert_eq!(
        project.column("outcome_summary")[0],
        "is not valid: n has 6 bytes, and `max_file_bytes` is 5"
    );
}

#[test]
fn a_project_can_replace_the_prompt() {
    let project = phrase_project();
    let unprinted =
        "{% for it in tasks %}{% set rate = it.passed // it.trials + it.score | float %}{% endfor %}";
    project
        .write("p.j2", format!("{unprinted}{{{{ candidate_id }}}}: {{{{ objective }}}}"))
        .config(json!({"prompt_template": "p.j2"}));
    project.proposals(&["cat > $OUT/prompt"]).optimize("");
    assert_eq!(project.noted("prompt"), ["c0001: Raise n."]);
}

#[test]
fn the_ledger_sets_the_prediction_beside_what_was_fixed_and_broken() {
    let project = phrase_project();
    let claim = r#"echo '{"hypothesis": "It lacks words.", "predicted_fixes": ["alpha", "beta"]}' > .metaharness/change_manifest.json"#;
    project.proposals(&[&format!("echo alpha > AGENTS.md; {claim}"), "echo beta >> AGENTS.md"]).optimize("");
    let row = &project.ledger()[1];
    let shown: Value = ["hypothesis", "predicted_fixes", "fixed", "broken", "change_attribution_summary"]
        .iter()
        .map(|key| row[key].clone())
        .collect();
    assert_eq!(
        shown,
        json!(["It lacks words.", ["alpha", "beta"], ["alpha"], ["gamma"], "PARTIALLY_EFFECTIVE:1"])
    );
    assert_eq!(project.column("change_manifest_valid"), json!([true, false]), "a manifest is not inherited");
    project.run("ledger").says("It lacks words.").says("gamma");
}

#[test]
fn the_stand_in_lays_its_edits_in_order_and_says_what_it_is() {
    let project = Project::number();
    project
        .write("edits/1/n", "11")
        .write("edits/2/deep/file", "x")
        .config(json!({"backends": {"fake": {"edits_dir": "edits"}}}));
    project.optimize("--budget 3").says("no backend was named").says("stand-in");
    assert_eq!(project.column("changed_files"), json!([["n"], ["deep/file"], []]));
}

/// A stand-in for an agent CLI that edits `n` and replays one recording per call, the last one for ever.
fn replaying(cli: &str, recordings: &[&str]) -> Project {
    let project = Project::number();
    let files = recordings
        .iter()
        .map(|name| format!("{}/tests/fixtures/streams/{cli}-{name}.jsonl\n", env!("CARGO_MANIFEST_DIR")));
    project.write("recordings", files.collect::<String>());
    let replay = "#!/bin/sh\necho >> $OUT/calls; echo $(( $(cat n) + 1 )) > n\n\
                  cat \"$(head -n $(wc -l < $OUT/calls) \"$METAHARNESS_PROJECT_DIR/recordings\" | tail -n 1)\"";
    project.write("agent", replay).shell("chmod +x agent");
    let backends = json!({cli: {format!("{cli}_binary"): "./agent"}});
    project.config(json!({"default_backend": cli, "backends": backends, "retry": {"attempts": 4, "initial_seconds": 0.01}}));
    project
}

#[test]
fn a_rate_limit_behind_exit_0_is_retried_without_using_the_budget() {
    for cli in ["codex", "gemini", "pi", "claude"] {
        let project = replaying(cli, &["rate-limit", "server-error", "success"]);
        project.optimize("").says("trying again");
        assert_eq!(project.column("objective"), json!([11.0]), "{cli}: each try starts from the parent");
        let result = project.json("runs/r/candidates/c0001/proposal/result.json");
        assert_eq!(
            result["token_usage"],
            json!({"input_tokens": 6000, "cached_input_tokens": 2400, "output_tokens": 300})
        );
        assert!(project.json("runs/r/candidates/c0001/proposal/events.json").as_array().unwrap().len() > 2);
        assert_eq!(project.board()["spent_usd"].is_null(), matches!(cli, "codex" | "gemini"), "{cli}");
    }
}

#[test]
fn a_bad_key_or_a_lasting_outage_stops_the_run_and_records_no_failed_idea() {
    for cli in ["codex", "gemini", "pi", "claude"] {
        for (recording, calls, words) in [("auth-failure", 1, "401"), ("rate-limit", 4, "still unavailable")]
        {
            let project = replaying(cli, &[recording]);
            project.run("optimize --run-name r --budget 9").exits(1).says(words).says("--resume");
            assert_eq!(
                (project.noted("calls").len(), project.ledger().len()),
                (calls, 1),
                "{cli} {recording}"
            );
        }
    }
}

#[test]
fn prose_about_a_rate_limit_is_no_error_but_exit_75_is() {
    let project = Project::number();
    project.config(json!({"retry": {"initial_seconds": 0.01}}));
    project.proposals(&["test -e $OUT/once || { touch $OUT/once; exit 75; }; echo 11 > n; echo handled 429 rate limit errors"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["keep"]));
}

#[test]
fn a_retried_session_that_used_tokens_at_no_stated_cost_leaves_the_proposals_cost_unknown() {
    for (first_says, cost) in [(r#"{"input_tokens": 900}"#, Value::Null), ("overloaded", json!(1.0))] {
        let project = Project::number();
        project.config(json!({"retry": {"initial_seconds": 0.01}}));
        let first = format!("test -e $OUT/once || {{ touch $OUT/once; echo '{first_says}'; exit 75; }}");
        let script = first + r#"; echo 11 > n; echo '{"cost_usd": 1}'"#;
        project.proposals(&[script.as_str()]).optimize("");
        assert_eq!(project.json("runs/r/candidates/c0001/proposal/result.json")["cost_usd"], cost);
        assert_eq!(project.board()["spent_usd"], 1.0);
    }
}

#[test]
fn a_missing_agent_is_reported_with_its_remedy_before_a_run_exists() {
    let project = Project::number();
    project.config(json!({"backends": {"claude": {"claude_binary": "no-such-program"}}}));
    project.run("optimize --backend claude").exits(1).says("npm install");
    assert!(!project.dir.join("runs").exists());
}
