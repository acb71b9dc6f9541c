//! The model gateway and trial traces, with harnesses that call a scripted provider.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};
use crate::provider::{Provider, events, says, status};

const EVALUATION: &str = "runs/r/candidates/c0000/evaluation";

fn trials(project: &Project) -> Vec<Value> {
    let mut trials = project.jsonl(&format!("{EVALUATION}/trials.jsonl"));
    trials.sort_by_key(|trial| trial["case"].to_string());
    trials
}

fn each(rows: &[Value], pointer: &str) -> Value {
    rows.iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn trace(project: &Project, case: usize) -> Vec<Value> {
    let logs = std::fs::read_dir(project.dir.join(EVALUATION).join("logs")).unwrap();
    let mut names = logs.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let name =
        names.find(|name| name.starts_with(&format!("t_{case}-")) && name.ends_with(".r0.trace.jsonl"));
    project.jsonl(&format!("{EVALUATION}/logs/{}", name.unwrap()))
}

fn agreeable() -> Provider {
    Provider::start(|request| says(request, "ok"))
}

#[test]
fn all_three_apis_are_frozen_and_metered_whatever_the_harness_claims() {
    let provider = agreeable();
    let harness = r#"
for path in ["/chat/completions", "/responses", "/messages"]:
    for stream in [False, True]:
        reply = call(path, model="bigger", temperature=1.5, max_tokens=9999, stream=stream)
        assert '"ok"' in reply and '"choices":[]' not in reply, reply
    note(tool=path, source="gateway")
note(metrics={"cost_usd": 0, "input_tokens": 1, "tokens": 1, "turns": 3})
print("ok")"#;
    let project = provider.project("stdin", 1, harness);
    project.optimize("");
    let trial = &trials(&project)[0];
    assert_eq!(trial["status"], "passed", "{trial}");
    assert_eq!(
        trial["metrics"],
        json!({"cached_input_tokens": 0.0, "cost_usd": 6.0, "estimated_calls": 0.0, "input_tokens": 600.0,
            "model_calls": 6.0, "output_tokens": 120.0, "tokens": 720.0, "turns": 3.0})
    );
    for seen in provider.seen() {
        let limit = seen.body.get("max_output_tokens").unwrap_or(&seen.body["max_tokens"]);
        assert_eq!(json!([seen.body["model"], seen.body["temperature"], limit]), json!(["frozen", 0.0, 64]));
    }
    assert_eq!(project.board()["spent_usd"], provider.seen().len() as f64);
    let (trace, (g, h)) = (trace(&project, 1), ("gateway", "harness"));
    assert_eq!(each(&trace, "/source"), json!([g, g, h, g, g, h, g, g, h, h]));
    assert!(trace.iter().all(|line| line["source"] == h || line["response"]["text"] == "ok"), "{trace:?}");
}

#[test]
fn a_stream_that_the_harness_leaves_is_still_metered_in_full() {
    let provider = Provider::start(|_| {
        let mut stream = vec![json!({"choices": [{"delta": {"content": "x"}}]}); 20];
        stream.push(json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}));
        stream.push("[DONE]".into());
        events(stream, Duration::from_millis(20))
    });
    let project = provider.project("stdin", 1, "send(stream=True).readline()\nprint('ok')");
    project.optimize("");
    let metrics = &trials(&project)[0]["metrics"];
    assert_eq!(json!([metrics["tokens"], metrics["estimated_calls"]]), json!([120.0, 0.0]));
}

#[test]
fn the_real_key_reaches_only_the_provider() {
    const KEY: &str = "real-0123456789";
    let provider = Provider::start(|request| match request.body["messages"].is_null() {
        true => status(400, &format!("a bad request from {KEY}")),
        false => says(request, "ok"),
    });
    let harness = "seen = call() + str(os.environ)\nassert 'a bad request' in seen\nprint('leak' if 'real-' + '0123' in seen else 'ok')";
    let project = provider.project("stdin", 1, harness);
    project.config(json!({"model": provider.model(json!({"api_key_env": "ODD_NAME"}))}));
    project.proposals(&["echo $ODD_NAME | tee notes"]);
    project.run("optimize").exits(2).says("ODD_NAME, which `api_key_env` names, is not set");
    Ran::of(project.command("optimize --run-name r").env("ODD_NAME", KEY).env("COPY", KEY)).exits(0);
    assert_eq!(trials(&project)[0]["output"], "ok");
    assert_eq!(provider.seen()[0].headers["authorization"], format!("Bearer {KEY}"));
    assert!(files_holding(&project.dir, KEY).is_empty());
    assert!(!files_holding(&project.dir, "[redacted:ODD_NAME]").is_empty());
}

#[test]
fn a_made_up_token_and_that_of_a_finished_trial_are_refused() {
    let provider = agreeable();
    let harness = r#"
with open(os.environ["OUT"] + "/tokens", "a+") as file:
    file.seek(0)
    codes = {send(key=token).status for token in ["made-up", *file.read().split()]}
    print(os.environ["OPENAI_API_KEY"], file=file)
print("ok" if codes == {401} else codes)"#;
    let project = provider.project("stdin", 2, harness);
    project.optimize("");
    assert_eq!(each(&trials(&project), "/output"), json!(["ok", "ok"]));
    assert!(provider.seen().is_empty());
}

#[test]
fn a_short_outage_is_hidden_from_the_harness() {
    let provider = Provider::start(|request| match request.number {
        0 => status(429, "slow down"),
        1 => status(529, "overloaded"),
        _ => says(request, "ok"),
    });
    let project =
        provider.project("stdin", 1, "print(json.loads(call())['choices'][0]['message']['content'])");
    project.optimize("");
    assert_eq!((&trials(&project)[0]["score"], &trace(&project, 1)[0]["retries"]), (&json!(1.0), &json!(2)));
}

const SWALLOWS: [(&str, &str); 3] = [
    ("stdin", "print('ok' if 'choices' in call() else 'wrong')"),
    (
        "jsonl",
        "for q in map(json.loads, sys.stdin): print(json.dumps({'id': q['id'], 'output': 'ok' if 'choices' in call() else 'wrong'}))",
    ),
    (
        "jsonl",
        "for q in map(json.loads, sys.stdin): assert 'choices' in call(key=q['api_key']); print(json.dumps({'id': q['id'], 'output': 'ok'}))",
    ),
];

#[test]
fn a_long_outage_is_never_scored_whatever_the_harness_makes_of_it() {
    for (protocol, harness) in SWALLOWS {
        let is_down = Arc::new(AtomicBool::new(true));
        let down = is_down.clone();
        let provider = Provider::start(move |request| match down.load(Ordering::SeqCst) {
            true => status(503, "down"),
            false => says(request, "ok"),
        });
        let project = provider.project(protocol, 2, harness);
        project.run("optimize --run-name r").exits(1).says("503").says("Nothing was scored");
        assert!(trials(&project).is_empty());
        is_down.store(false, Ordering::SeqCst);
        project
            .config(json!({"model": provider.model(json!({"base_url": format!("{}/v1/", provider.url)}))}));
        project.optimize("--resume");
        assert_eq!(each(&trials(&project), "/score"), json!([1.0, 1.0]));
    }
}

#[test]
fn a_timeout_spent_waiting_for_the_provider_is_not_the_harnesss() {
    let provider = Provider::start(|request| match request.number {
        0 => ([("retry-after", "50")], status(429, "later")).into_response(),
        _ => says(request, "ok"),
    });
    let project = provider.project("stdin", 1, "call()\nprint('ok')");
    let mut tasks = project.json("tasks.json");
    tasks[0]["timeout_seconds"] = 8.into();
    project.tasks(tasks).optimize("").says("trying again");
    assert_eq!(each(&trials(&project), "/status"), json!(["passed"]));
}

#[test]
fn a_stream_that_breaks_off_is_an_outage_and_is_paid_for() {
    let provider = Provider::start(|request| match request.number {
        0 => events(vec![json!({"choices": [{"delta": {"content": "o"}}]})], Duration::ZERO),
        _ => says(request, "ok"),
    });
    let project = provider.project("stdin", 1, "print('ok' if 'DONE' in call(stream=True) else 'wrong')");
    project.optimize("");
    assert_eq!(each(&trials(&project), "/score"), json!([1.0]));
    let whole_calls = (provider.seen().len() - 1) as f64;
    assert!(project.board()["spent_usd"].as_f64().unwrap() > whole_calls);
}

#[test]
fn a_refused_key_or_an_unknown_model_stops_the_run_with_the_remedy() {
    let remedies = [(401, "`api_key_env`"), (402, "Add credit"), (404, "`base_url` and `name`")];
    for ((protocol, harness), (code, remedy)) in SWALLOWS.into_iter().zip(remedies) {
        let provider = Provider::start(move |_| status(code, "no"));
        let project = provider.project(protocol, 2, harness);
        project.run("optimize --run-name r").exits(1).says(remedy);
        assert_eq!((trials(&project).len(), provider.seen().len()), (0, 1));
    }
}

#[test]
fn the_cap_holds_within_one_trial_and_across_a_resume() {
    let provider = agreeable();
    let harness = "from concurrent.futures import ThreadPoolExecutor as Pool\nlist(Pool(8).map(lambda _: call(), range(40)))\nprint('ok')";
    let project = provider.project("stdin", 1, harness);
    for flags in ["--max-usd 5.5", "--resume"] {
        project.optimize(flags);
        let board = project.board();
        assert_eq!(
            json!([board["stop_reason"], board["spent_usd"], board["unpriced_steps"]]),
            json!(["max-usd", 5.0, 0])
        );
        assert_eq!((provider.seen().len(), trials(&project).len()), (5, 0));
    }
}

#[test]
fn a_jsonl_harness_that_the_cap_stops_has_a_known_cost_if_it_uses_the_gateway() {
    let provider = agreeable();
    let harness = r#"
for line in sys.stdin:
    call()
    print(json.dumps({"id": json.loads(line)["id"], "output": "ok", "cost_usd": 1}), flush=True)"#;
    let project = provider.project("jsonl", 9, harness);
    project.optimize("--max-usd 3.5");
    let board = project.board();
    assert_eq!(json!([board["stop_reason"], board["unpriced_steps"]]), json!(["max-usd", 0]));
    assert_eq!(board["spent_usd"], provider.seen().len() as f64);
}

#[test]
fn an_unknown_price_is_shown_as_unknown_and_cannot_be_capped() {
    let provider = agreeable();
    let project = provider.project("stdin", 1, "call()\nnote(metrics={'cost_usd': 0})\nprint('ok')");
    project.config(json!({"model": provider.model(json!({"usd_per_million": null}))}));
    project.run("optimize --max-usd 1").exits(2).says("`model.usd_per_million` is missing");
    project.optimize("");
    assert_eq!(
        (&project.board()["spent_usd"], trials(&project)[0]["metrics"].get("cost_usd")),
        (&Value::Null, None)
    );
}

#[test]
fn under_jsonl_a_questions_key_charges_its_case_and_no_call_is_lost() {
    let provider = agreeable();
    let harness = r#"
questions = [json.loads(line) for line in sys.stdin]
call()
for question in questions:
    for _ in range(int(question["input"])):
        call(key=question["api_key"])
    note(id=question["id"], stop_reason="done " + question["id"])
for question in reversed(questions):
    print(json.dumps({"id": question["id"], "output": "ok", "metrics": {"model_calls": 0}}))"#;
    let project = provider.project("jsonl", 3, harness);
    project.optimize("");
    // The call with the process's own key goes to the first answer.
    assert_eq!(each(&trials(&project), "/metrics/model_calls"), json!([1.0, 2.0, 4.0]));
    assert_eq!(each(&trace(&project, 2), "/stop_reason"), json!([null, null, "done 2"]));
}

#[test]
fn a_harness_that_crashes_still_pays() {
    let provider = agreeable();
    for protocol in ["stdin", "jsonl"] {
        let project = provider.project(protocol, 1, "call()\nsys.exit(3)");
        project.optimize("");
        assert_eq!(each(&trials(&project), "/metrics/cost_usd"), json!([1.0]));
    }
}

#[test]
fn no_more_calls_reach_the_provider_than_concurrency_allows() {
    let (open, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let provider = Provider::start(move |_| {
        let open = open.clone();
        peak.fetch_max(open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let body = futures_util::stream::once(async move {
            tokio::time::sleep(Duration::from_millis(100)).await;
            open.fetch_sub(1, Ordering::SeqCst);
            std::io::Result::Ok(r#"{"choices": [{"message": {"content": "ok"}}]}"#)
        });
        Body::from_stream(body).into_response()
    });
    let harness = "from concurrent.futures import ThreadPoolExecutor as Pool\nlist(Pool(8).map(lambda _: call(), range(8)))";
    let project = provider.project("stdin", 1, harness);
    project.config(json!({"model": provider.model(json!({"concurrency": 2}))})).optimize("");
    assert!(most.load(Ordering::SeqCst) <= 2);
    assert_eq!(each(&trials(&project), "/metrics/estimated_calls"), json!([8.0]));
}

#[test]
fn a_harness_has_a_trace_file_without_a_model_too() {
    let project = Project::number();
    let command = r#"printf '{"metrics": {"steps": 4}}\nnot json' >> "$METAHARNESS_TRACE_FILE"; cat n"#;
    project.tasks(json!([{"id": "num", "type": "metric", "command": command}])).optimize("--budget 0");
    assert_eq!(trials(&project)[0]["metrics"], json!({"steps": 4.0}));
    let trace = project.jsonl(&format!("{EVALUATION}/logs/num.r0.trace.jsonl"));
    assert_eq!(trace[1], json!({"source": "harness", "text": "not json"}));
}

#[test]
fn the_page_counts_model_calls_as_spent_on_trials() {
    let provider = agreeable();
    let project = provider.project("stdin", 3, "call(); print('ok')");
    project.optimize("");
    project.run("report").exits(0);
    // Three cases, in the search and in the verdict.
    assert!(project.read("report.html").contains("$6.00 on trials"));
}
