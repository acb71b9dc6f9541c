//! `--backend model`: a model's API as the proposer.

use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};
use crate::provider::{Provider, Seen, says, status};

/// A provider that gives these replies in turn, and then the last one again.
fn replying(replies: &'static [&'static str]) -> Provider {
    Provider::start(move |request| says(request, replies[request.number.min(replies.len() - 1)]))
}

/// The project whose score is the number in `n`. A call of its proposer costs $1.
fn project(provider: &Provider, more: Value) -> Project {
    let project = Project::number();
    project.config(json!({
        "default_backend": "model", "backends": {"model": provider.model(more)},
        "retry": {"attempts": 3, "initial_seconds": 0.01},
    }));
    project
}

fn turns(request: &Seen) -> Vec<String> {
    let turns = request.body.get("messages").unwrap_or(&request.body["input"]).as_array().unwrap();
    turns.iter().map(|turn| turn["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_fenced_block_replaces_the_only_file_over_each_api() {
    for (api, path) in
        [("chat", "/v1/chat/completions"), ("responses", "/v1/responses"), ("messages", "/v1/messages")]
    {
        let provider = replying(&["Hypothesis: It is too low.\n```\n11\n```"]);
        let project = project(&provider, json!({"api": api}));
        project.optimize("--model strong");
        let row = &project.ledger()[1];
        let shown = ["outcome", "objective", "hypothesis", "proposer", "cost_usd", "token_input"]
            .map(|key| &row[key]);
        assert_eq!(json!(shown), json!(["keep", 11.0, "It is too low.", "model", 1.0, 100]), "{api}");
        assert_eq!(
            [&project.board()["spent_usd"], &project.board()["unpriced_steps"]],
            [&json!(1.0), &json!(0)]
        );
        let [request] = &provider.seen()[..] else { panic!("one call") };
        assert_eq!((&*request.path, &request.body["model"]), (path, &json!("strong")));
        assert!(
            turns(request)[0].contains("Raise n.") && turns(request)[0].contains("FILE: n\n```\n10\n```")
        );
    }
}

#[test]
fn a_reply_that_cannot_be_applied_is_asked_for_again_and_changes_nothing() {
    let provider = replying(&[
        "FILE: n\n```\n99\n```\nFILE: secret\n```\nx\n```",
        "FILE: n\n```\n<<<<<<< SEARCH\n77\n=======\n12\n>>>>>>> REPLACE\n```",
        "FILE: n\n```\n<<<<<<< SEARCH\n10\n=======\n12\n>>>>>>> REPLACE\n```\nFILE: docs/new.md\n```\nhi\n```\nDELETE: docs/old.md",
        "No idea.",
    ]);
    let project = project(&provider, json!({}));
    project.write("baseline/docs/old.md", "old\n").config(json!({"allowed_write_paths": ["n", "docs"]}));
    project.optimize("--budget 2");
    assert_eq!(project.column("objective"), json!([12.0, null]));
    assert_eq!(project.column("changed_files"), json!([["docs/new.md", "docs/old.md", "n"], []]));
    assert_eq!(project.column("cost_usd"), json!([3.0, 3.0]));
    assert!(project.column("outcome_summary")[1].as_str().unwrap().contains("no fenced block"));
    let seen = provider.seen();
    assert!(turns(&seen[1])[2].contains("You may not change secret"));
    assert!(turns(&seen[2])[2].contains("does not hold the SEARCH text that begins `77`"));
}

#[test]
fn a_reply_that_was_cut_off_is_applied_only_if_no_edit_can_be_missing() {
    let provider = Provider::start(|_| {
        let choice = json!({"message": {"content": "```\n99\n```\nAnd"}, "finish_reason": "length"});
        axum::response::IntoResponse::into_response(json!({"choices": [choice]}).to_string())
    });
    let project = project(&provider, json!({"attempts": 1}));
    project.optimize("");
    assert_eq!(project.column("outcome"), json!(["crash"]));
    assert!(project.column("outcome_summary")[0].as_str().unwrap().contains("backends.model.max_tokens"));
    project
        .config(json!({"allowed_write_paths": ["n.txt"]}))
        .shell("mv baseline/n baseline/n.txt; sed -i 's/cat n/&.txt/' tasks.json");
    assert_eq!(project.run("optimize --json").exits(0).json()["best_objective"], 99.0);
}

#[test]
fn an_outage_is_retried_and_the_cap_holds() {
    let provider = Provider::start(|request| match request.number {
        0 | 1 => status(503, "overloaded"),
        number => says(request, &format!("```\n{}\n```", 10 + number)),
    });
    let project = project(&provider, json!({}));
    project.optimize("--budget 9 --max-usd 2.5");
    assert_eq!(project.column("objective"), json!([12.0, 13.0]));
    let board = project.board();
    assert_eq!(
        json!([board["stop_reason"], board["spent_usd"], board["unpriced_steps"]]),
        json!(["max-usd", 2.0, 0])
    );
}

#[test]
fn asking_again_stops_at_the_cap() {
    let provider = replying(&["```\n11\n```", "No idea."]);
    let project = project(&provider, json!({"attempts": 9}));
    project.optimize("--budget 2 --max-usd 3.5");
    let board = project.board();
    assert_eq!(
        json!([board["stop_reason"], board["spent_usd"], board["unpriced_steps"]]),
        json!(["max-usd", 3.0, 0])
    );
}

#[test]
fn a_refused_key_stops_the_run_and_is_stored_nowhere() {
    let provider = Provider::start(|request| status(401, request.headers["authorization"].to_str().unwrap()));
    let project = project(&provider, json!({"api_key_env": "PROPOSER_PASS"}));
    project.run("optimize").exits(2).says("the variable PROPOSER_PASS");
    project.optimize("--budget 0");
    Ran::of(project.command("optimize --resume --budget 1").env("PROPOSER_PASS", "an-unusual-value"))
        .exits(1)
        .says("Export a valid key");
    assert_eq!(files_holding(&project.dir, "an-unusual-value"), Vec::<std::path::PathBuf>::new());
    assert_eq!(project.board()["unpriced_steps"], 0);
}

#[test]
fn without_an_address_it_uses_the_frozen_models_provider_but_not_its_limits() {
    let provider = replying(&["```\n11\n```"]);
    let project = Project::number();
    project.run("optimize --backend model").exits(2).says("backends.model.base_url is missing");
    project.config(json!({"model": provider.model(json!({}))}));
    project
        .run("optimize --backend model --model other --max-usd 9")
        .exits(2)
        .says("backends.model.usd_per_million");
    project.optimize("--backend model --max-usd 9");
    let body = &provider.seen()[0].body;
    assert_eq!(
        json!([body["model"], body["temperature"], body["max_tokens"]]),
        json!(["frozen", null, null])
    );
    assert_eq!(project.column("cost_usd"), json!([1.0]));
}

#[test]
fn the_prompt_fits_its_budget_and_shows_failures_of_every_task_and_no_held_out_case() {
    let provider = replying(&["FILE: large.txt\n```\nshort\n```", "FILE: answer.txt\n```\nyes\n```"]);
    let project = project(&provider, json!({"prompt_tokens": 1300}));
    let task = |id: &str| {
        let rows: String = (0..200).map(|n| format!("question {n} of {id},yes\n")).collect();
        project.write(&format!("{id}.csv"), format!("input,expected\n{rows}"));
        let command = "cat answer.txt";
        json!({"id": id, "type": "dataset", "path": format!("{id}.csv"), "command": command, "sample": 12})
    };
    project.tasks(json!([task("first"), task("second"), task("third")]));
    project.write("test.json", json!([task("hidden")]).to_string());
    project.write("baseline/answer.txt", "no\n").write("baseline/large.txt", "word ".repeat(2000));
    project.config(json!({"test_tasks_file": "test.json", "allowed_write_paths": ["*.txt"], "repeats": 1}));
    project.optimize("").says("is not shown large.txt");
    let seen = provider.seen();
    let prompt = &turns(&seen[0])[0];
    assert!((3300..=3900).contains(&prompt.len()), "{prompt}");
    assert!(["of first", "of second", "of third"].iter().all(|it| prompt.contains(it)), "{prompt}");
    assert!(!prompt.contains("hidden"));
    assert!(turns(&seen[1])[2].contains("You were not shown large.txt"));
    assert_eq!(project.board()["verdict"]["status"], "improved");

    project.config(json!({"allowed_write_paths": ["large.txt"]}));
    project
        .run("optimize")
        .says("`backends.model.prompt_tokens` is 1300, which leaves no room for large.txt");
}

#[test]
fn with_room_to_spare_the_prompt_has_the_repository_a_failed_edit_and_the_model_calls() {
    let provider = Provider::start(|request| match request.body["model"] == "frozen" {
        true => says(request, "not ok"),
        false => says(request, "```\nBe rude.\n```"),
    });
    let harness = "print(json.loads(call(messages=[{'role': 'user', 'content': 'a\\nb'}]))['choices'][0]['message']['content'])";
    let project = provider.project("stdin", 4, harness);
    project
        .write("baseline/prompt.txt", "Be kind.\n")
        .write("baseline/README.md", "A router.\n".repeat(9000));
    project
        .config(json!({"allowed_write_paths": ["prompt.txt"]}))
        .optimize("--backend model --model strong --budget 2");
    let prompt = project.read("runs/r/candidates/c0002/proposal/prompt.txt");
    for part in
        ["README.md (90000 bytes)", "README.md begins:\n```\nA router.", "    +Be rude.", "at most 64 tokens"]
    {
        assert!(prompt.contains(part), "no {part:?} in {prompt}");
    }
    assert_eq!(prompt.matches("Request: a\nb\nReply (stop): not ok").count(), 2);
}

#[test]
fn a_small_budget_gets_the_brief_form_with_the_notes() {
    let provider = replying(&["```text\nok\n```"]);
    let project = provider.project("stdin", 3, "print(open('prompt.txt').read())");
    project.write("baseline/prompt.txt", "Be kind.\n");
    project.config(
        json!({"allowed_write_paths": ["prompt.txt"], "backends": {"model": {"prompt_tokens": 500}}}),
    );
    project.optimize("--backend model");
    project.run("steer r 'Two letters.'").exits(0);
    project.optimize("--resume --budget 1");
    let prompt = &turns(&provider.seen()[0])[0];
    assert!(prompt.starts_with("These cases failed:") && prompt.contains("Say ok. Two letters."), "{prompt}");
    assert_eq!(project.column("objective"), json!([1.0]));
}

#[test]
fn a_file_may_not_outgrow_the_prompt_and_one_that_has_does_not_cost_the_verdict() {
    let provider = Provider::start(|request| says(request, &format!("```\n{}\n```", "1".repeat(5000))));
    let project = project(&provider, json!({}));
    let grows = "{ yes '' | head -5000; echo 12; } > n";
    let model = provider.model(json!({"prompt_tokens": 1500, "attempts": 1}));
    project.config(json!({"backends": {"model": model, "command": {"command": grows}}}));
    project.optimize("--backend model,command --budget 2");
    project.optimize("--resume --backend model --budget 3");
    let reasons = project.column("outcome_summary");
    assert!(
        reasons[0].as_str().unwrap().contains("Shorten it")
            && reasons[2].as_str().unwrap().contains("no room for n")
    );
    assert_eq!(project.board()["verdict"]["best"], 12.0);
}

#[test]
fn a_comparison_needs_no_price_or_key_of_the_proposer() {
    let project = Project::number();
    let model = json!({"base_url": "http://127.0.0.1:9", "name": "m", "api_key_env": "NOT_SET"});
    project
        .write("baseline/notes.md", "x")
        .config(json!({"default_backend": "model,claude", "backends": {"model": model}}));
    project.run("ablate notes.md --max-usd 3 --model small").exits(0);
}

#[test]
fn a_file_that_cannot_be_shown_is_named_before_anything_is_spent() {
    let provider = replying(&["FILE: n\n```\n11\n```"]);
    let project = project(&provider, json!({}));
    project.tasks(json!([{"id": "num", "type": "metric", "command": "echo x >> $OUT/ran; cat n"}]));
    project.write("baseline/old.md", b"caf\xe9\n").shell("ln -s n baseline/link.md");
    for (file, why) in
        [("old.md", "old.md: the `model` backend edits only UTF-8"), ("link.md", "link.md is a link to n")]
    {
        project.config(json!({"allowed_write_paths": [file]})).run("optimize").exits(2).says(why);
    }
    assert_eq!((project.noted("ran").len(), provider.seen().len()), (0, 0));
    project
        .config(json!({"allowed_write_paths": ["old.md", "n"]}))
        .optimize("")
        .says("old.md: the `model` backend");
    project.config(json!({"allowed_write_paths": ["old.md"]})).run("check").exits(1).says("edits only UTF-8");
}

#[test]
fn several_proposers_share_the_rounds_and_the_ledger_names_each() {
    let provider = replying(&["```\n1\n```"]);
    let project = project(&provider, json!({}));
    let adds = r#"echo $(($(cat n) + 1)) > n; echo '{"summary": "one more", "cost_usd": 1}'"#;
    project.config(json!({"backends": {"model": provider.model(json!({})), "command": {"command": adds}}}));
    project.run("optimize --backend model,command --model x").exits(2).says("are for one backend");
    project.run("optimize --backend model,model").exits(2).says("named twice");
    project.run("optimize --backend model,comand").exits(2).says("unknown backend `comand`");
    project.optimize("--backend model,command --budget 12");
    let names = project.column("proposer");
    let names = names.as_array().unwrap();
    assert_eq!(names[..2], ["model", "command"]);
    assert!(names.iter().filter(|name| *name == "command").count() >= 9, "{names:?}");
    assert!(
        project.run("ledger r").stdout.lines().any(|line| line.contains("c0001") && line.contains("model"))
    );

    project.run("optimize --run-name parts --backend model,command --budget 5").exits(0);
    project.run("optimize --run-name parts --resume --budget 12").exits(0);
    let resumed = project.run("ledger parts --json").json();
    assert_eq!(
        resumed.as_array().unwrap()[1..].iter().map(|row| &row["proposer"]).collect::<Vec<_>>(),
        Vec::from_iter(names)
    );
}
