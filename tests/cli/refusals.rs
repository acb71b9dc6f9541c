//! A provider that refuses or fails: what is scored, what stops the run, what is paid, and what `check` says.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};
use crate::provider::{Provider, Seen, events, says, status};

const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

/// A project whose harness makes one call with these further arguments, and takes any failure for a wrong answer.
fn asking(provider: &Provider, cases: usize, arguments: &str) -> Project {
    let harness = format!(
        "messages = [{{'role': 'user', 'content': 'case ' + sys.stdin.read().strip()}}]
try:
    print('ok' if '\"ok\"' in call(messages=messages, {arguments}) else 'wrong')
except Exception:
    print('wrong')"
    );
    let project = provider.project("stdin", cases, &harness);
    project.config(json!({"model": provider.model(json!({"retries": 1}))}));
    project
}

fn is_case(request: &Seen, case: usize) -> bool {
    request.body["messages"][0]["content"] == format!("case {case}")
}

fn scores(project: &Project) -> Vec<f64> {
    let mut trials = if project.dir.join(TRIALS).exists() { project.jsonl(TRIALS) } else { Vec::new() };
    trials.sort_by_key(|trial| trial["case"].to_string());
    trials.iter().map(|trial| trial["score"].as_f64().unwrap()).collect()
}

fn stream(parts: &[Value]) -> Response {
    events(parts.to_vec(), Duration::ZERO)
}

fn half_an_answer() -> Value {
    json!({"choices": [{"delta": {"content": "o"}}]})
}

fn row(project: &Project, exit: i32, name: &str) -> Value {
    let rows = project.run("check --json").exits(exit).json();
    rows.as_array().unwrap().iter().find(|row| row["check"] == name).unwrap().clone()
}

#[test]
fn a_provider_that_starts_to_fail_is_never_scored_whatever_it_says() {
    type Failure = (&'static str, &'static str, fn() -> Response);
    let failures: [Failure; 16] = [
        ("", "Schlüssel gesperrt", || status(403, "Schlüssel gesperrt")),
        ("", "was retired", || status(404, "this model was retired")),
        ("", "Raise the account's limit", || status(400, "You have reached your usage limits")),
        ("", "not in your country", || status(451, "not in your country")),
        ("", "content policy", || status(400, "Your account was closed under our content policy")),
        ("", "moderation", || status(400, "The moderation service says that your plan has ended")),
        ("", "Monthly traffic", || status(413, "Monthly traffic exceeded")),
        ("", "Key suspended", || status(403, "Key suspended under our content policy")),
        ("", "no reply", || json!({"choices": []}).to_string().into_response()),
        ("", "<h1>Sign in", || "<h1>Sign in</h1>".into_response()),
        ("", "an empty body", || StatusCode::OK.into_response()),
        ("", "gone away", || {
            let choice = json!({"message": {"content": ""}, "error": {"code": 502, "message": "gone away"}});
            json!({"choices": [choice]}).to_string().into_response()
        }),
        ("", "frozen funds", || {
            json!({"error": {"type": "invalid_request_error", "message": "frozen funds"}})
                .to_string()
                .into_response()
        }),
        ("stream=True", "without a reply", || stream(&["[DONE]".into()])),
        ("stream=True", "broke off", || stream(&[half_an_answer()])),
        ("stream=True", "plan ended", || {
            stream(&[
                half_an_answer(),
                json!({"error": {"type": "invalid_request_error", "message": "plan ended"}}),
            ])
        }),
    ];
    for (arguments, words, failure) in failures {
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = is_mended.clone();
        let provider =
            Provider::start(move |request| match request.number == 0 || mended.load(Ordering::SeqCst) {
                true => says(request, "ok"),
                false => failure(),
            });
        let project = asking(&provider, 2, arguments);
        project.run("optimize --run-name r -j 1").exits(1).says(words);
        project.run("optimize --resume").exits(1).says(words);
        assert_eq!(scores(&project), [1.0], "{words}");
        is_mended.store(true, Ordering::SeqCst);
        project.optimize("--resume");
        assert_eq!(scores(&project), [1.0, 1.0], "{words}");
    }
}

#[test]
fn a_refusal_that_passes_is_not_scored() {
    for (arguments, refused) in [("", 0..1), ("", 0..2), ("stream=True", 0..2)] {
        let provider = Provider::start(move |request| match refused.contains(&request.number) {
            true if request.body["stream"] == true => stream(&[json!({"error": {"code": "hiccup"}})]),
            true => status(400, "hiccup"),
            false => says(request, "ok"),
        });
        let project = asking(&provider, 1, arguments);
        project.optimize("");
        assert_eq!(scores(&project), [1.0]);
    }
}

#[test]
fn a_harness_that_gave_up_during_the_retries_is_not_scored() {
    let provider = Provider::start(|request| match request.number {
        0 => ([("retry-after", "2")], status(429, "later")).into_response(),
        _ => says(request, "ok"),
    });
    // Only its first run is impatient. It stays until the retry has been answered.
    let harness = r#"
import socket, time
if os.path.exists(os.environ["OUT"] + "/ran"):
    print("ok" if '"ok"' in call() else "wrong")
else:
    open(os.environ["OUT"] + "/ran", "w")
    socket.setdefaulttimeout(0.5)
    try:
        call()
    except OSError:
        time.sleep(5)
    print("wrong")"#;
    let project = provider.project("stdin", 1, harness);
    project.optimize("").says("the harness gave up on a call");
    assert_eq!(scores(&project), [1.0]);
}

#[test]
fn a_refusal_of_one_request_is_scored_and_quoted_and_its_test_is_paid_by_the_run() {
    for arguments in ["", "stream=True"] {
        let provider = Provider::start(|request| match is_case(request, 2) {
            true if request.body["stream"] == true => {
                stream(&[json!({"error": {"code": "odd", "message": "trop de mots"}})])
            }
            true => status(422, "trop de mots"),
            false => says(request, "ok"),
        });
        let project = asking(&provider, 3, arguments);
        project.optimize("").says("so its trial counts").says("trop de mots");
        assert_eq!(scores(&project), [1.0, 0.0, 1.0]);
        let logs = project.dir.join("runs/r/candidates/c0000/evaluation/logs");
        assert_eq!(files_holding(&logs, "trop de mots").len(), 1);
        if arguments.is_empty() {
            let costs =
                project.jsonl(TRIALS).into_iter().map(|it| it["metrics"]["cost_usd"].as_f64().unwrap());
            assert_eq!(costs.sum::<f64>(), 2.0);
            let answered = provider.seen().iter().filter(|request| !is_case(request, 2)).count();
            assert_eq!(project.board()["spent_usd"], answered as f64);
        }
    }
}

#[test]
fn a_refusal_that_names_the_prompt_needs_no_test() {
    let failed =
        json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "bio_policy"}}});
    let provider = Provider::start(move |request| match request.path.as_str() {
        "/v1/responses" => stream(std::slice::from_ref(&failed)),
        _ => status(400, "prompt is too long"),
    });
    for arguments in ["", "path='/responses', stream=True"] {
        let project = asking(&provider, 1, arguments);
        project.optimize("");
        assert_eq!(scores(&project), [0.0]);
    }
    assert!(provider.seen().iter().all(|request| is_case(request, 1)));
}

#[test]
fn a_flagged_prompt_is_not_sent_again_and_a_403_for_every_prompt_stops_the_run() {
    let provider = Provider::start(|request| match is_case(request, 2) {
        true => status(400, "This breaks our content policy"),
        false => says(request, "ok"),
    });
    let project = asking(&provider, 2, "");
    project.optimize("-j 1 --repeats 1");
    assert_eq!(scores(&project), [1.0, 0.0]);
    let sent = |case| provider.seen().iter().filter(|request| is_case(request, case)).count();
    assert_eq!(sent(2), sent(1));

    let provider = Provider::start(|_| status(403, "Key suspended under our content policy"));
    let project = asking(&provider, 1, "");
    project.run("optimize --run-name r").exits(1).says("Key suspended");
    assert!(scores(&project).is_empty());
}

#[test]
fn a_candidate_that_turns_to_an_api_which_the_provider_lacks_loses() {
    let provider = Provider::start(|request| match request.path.as_str() {
        "/v1/chat/completions" => says(request, "ok"),
        _ => status(404, "no such path"),
    });
    let project = asking(&provider, 1, "path='/chat/completions'");
    project.proposals(&["sed -i \"s|path='/chat/completions'|path='/responses'|\" harness.py"]).optimize("");
    assert_eq!(project.jsonl(&TRIALS.replace("c0000", "c0001"))[0]["score"], 0.0);
}

#[test]
fn a_setting_of_the_config_that_is_refused_stops_the_run_with_its_remedy() {
    type Setting = (&'static str, fn(&Seen) -> bool, &'static str);
    let settings: [Setting; 4] = [
        ("temperature: no", |it| it.body.get("temperature").is_some(), "Take `temperature` out"),
        (
            "thinking allows no temperature",
            |it| it.body.get("temperature").is_some() && it.body.get("thinking").is_some(),
            "Take `temperature` out",
        ),
        (
            "context length: 64 is over 32",
            |it| it.body["max_tokens"] == 64,
            "Correct the model's `max_tokens`",
        ),
        ("anthropic-workspace-id is required", |_| true, "the model's `headers`"),
    ];
    for (words, is_refused, remedy) in settings {
        let provider =
            Provider::start(
                move |request| if is_refused(request) { status(400, words) } else { says(request, "ok") },
            );
        let project = asking(&provider, 1, "thinking={'type': 'adaptive'}");
        project.run("optimize --run-name r").exits(1).says(words).says(remedy);
        assert!(scores(&project).is_empty());
    }
}

#[test]
fn a_thinking_budget_over_the_limit_stops_a_baseline_and_is_lowered_for_a_candidate() {
    let provider = Provider::start(|request| {
        match request.body["thinking"]["budget_tokens"].as_u64() >= request.body["max_tokens"].as_u64() {
            true => status(400, "no room to answer"),
            false => says(request, "ok"),
        }
    });
    let thinking = |budget: u32| {
        let project =
            asking(&provider, 1, &format!("max_tokens=16000, thinking={{'budget_tokens': {budget}}}"));
        project.config(json!({"model": provider.model(json!({"max_tokens": 4000}))}));
        project
    };
    let project = thinking(8000);
    project
        .run("optimize --run-name r")
        .exits(1)
        .says("no room to answer")
        .says("thinking budget does not fit");
    assert!(scores(&project).is_empty());

    // After a resume, the candidate's call is the first.
    let project = thinking(1111);
    project.proposals(&["sed -i s/1111/8000/ harness.py"]).optimize("--budget 0");
    project.optimize("--resume --budget 1").says("so it was lowered");
    assert_eq!(project.jsonl(&TRIALS.replace("c0000", "c0001"))[0]["score"], 1.0);
    assert!(provider.seen().iter().any(|request| request.body["thinking"]["budget_tokens"] == 2000));
}

#[test]
fn headers_come_from_the_harness_and_the_config_and_a_resume_may_add_them() {
    let provider = Provider::start(|request| match request.headers.get("anthropic-workspace-id") {
        Some(_) => says(request, "ok"),
        None => status(400, "which one?"),
    });
    let harness = r#"
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "OpenAI-Organization": "own", "OpenAI-Project": "own", "Cookie": "own"}
urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}", headers))
print("ok")"#;
    let project = provider.project("stdin", 1, harness);
    project.run("optimize --run-name r").exits(1).says("which one?");
    let with = |headers: Value| project.config(json!({"model": provider.model(json!({"headers": headers}))}));
    with(json!({"X-Api-Key": "k"})).run("optimize").exits(2).says("`model.headers` has `X-Api-Key`");
    with(json!({"anthropic-workspace-id": "w", "OpenAI-Project": "set"})).optimize("--resume");
    let headers = provider.seen().pop().unwrap().headers;
    let sent = ["openai-organization", "openai-project", "cookie"].map(|name| headers.get(name));
    assert_eq!(
        sent.map(|value| value.map(|value| value.to_str().unwrap())),
        [Some("own"), Some("set"), None]
    );
}

#[test]
fn counting_tokens_is_free_and_a_path_that_is_not_served_is_named() {
    let provider = Provider::start(|request| match request.path.as_str() {
        "/v1/messages/count_tokens" => json!({"input_tokens": 7}).to_string().into_response(),
        _ => status(404, "no such path"),
    });
    let harness = r#"
assert send("/responses/input_tokens").status == send("/embeddings").status == 404
print("ok" if json.loads(call("/messages/count_tokens", model="other")) == {"input_tokens": 7} else "wrong")"#;
    let project = provider.project("stdin", 1, harness);
    project.optimize("").says("not POST /embeddings");
    assert_eq!(provider.seen()[1].body, json!({"model": "frozen"}));
    let (trial, board) = (&project.jsonl(TRIALS)[0], project.board());
    assert_eq!(
        json!([trial["score"], trial["metrics"]["model_calls"], board["spent_usd"], board["unpriced_steps"]]),
        json!([1.0, 0.0, 0.0, 0])
    );
}

#[test]
fn a_try_that_may_have_been_billed_is_counted_or_marked() {
    // Each first answer, the least that it adds to the spending, and whether that is an estimate.
    type First = (fn() -> Response, f64, u64);
    let firsts: [First; 6] = [
        (|| status(409, "busy"), 0.0, 0),
        (|| json!({"choices": [], "usage": {"prompt_tokens": 200}}).to_string().into_response(), 1.0, 0),
        (|| StatusCode::OK.into_response(), 0.1, 1),
        (|| status(504, "gave up"), 0.1, 1),
        (
            || {
                axum::body::Body::from_stream(futures_util::stream::pending::<std::io::Result<String>>())
                    .into_response()
            },
            0.1,
            1,
        ),
        (
            || {
                let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
                json!({"choices": [{"message": {"content": "ok"}}], "usage": usage})
                    .to_string()
                    .into_response()
            },
            0.1,
            1,
        ),
    ];
    for (first, least, marks) in firsts {
        let provider =
            Provider::start(move |request| if request.number == 0 { first() } else { says(request, "ok") });
        let project = asking(&provider, 1, "");
        project.config(json!({"model": provider.model(json!({"timeout_seconds": 5}))}));
        let ran = project.optimize("");
        let board = project.board();
        let extra = board["spent_usd"].as_f64().unwrap() - (provider.seen().len() - 1) as f64;
        assert!(if marks == 0 { extra == least } else { extra >= least }, "{extra} against {least}");
        assert_eq!((scores(&project), &board["unpriced_steps"]), (vec![1.0], &json!(marks)));
        assert_eq!(ran.stderr.contains("their cost is an estimate"), marks > 0);
    }
}

#[test]
fn check_takes_the_baselines_calls_for_proof_and_quotes_a_refusal() {
    let provider = Provider::start(|request| match request.body["temperature"] == 0.0 {
        true => status(400, "temperature must be 1"),
        false if request.path != "/v1/messages" => status(404, "no such path"),
        false => says(request, "no"),
    });
    let project = asking(&provider, 1, "path='/messages'");
    project.run("check --quick").exits(0);
    assert!(provider.seen().is_empty());
    let refused = row(&project, 1, "model");
    assert_eq!(refused["status"], "fail");
    assert!(refused["detail"].as_str().unwrap().contains("temperature must be 1"), "{refused}");
    assert!(refused["fix"].as_str().unwrap().starts_with("Take `temperature` out"), "{refused}");

    let before = provider.seen().len();
    project.config(json!({"model": provider.model(json!({"temperature": null}))}));
    assert_eq!(row(&project, 0, "model")["detail"], "frozen answers a real request on /messages");
    assert!(provider.seen()[before..].iter().all(|request| is_case(request, 1)));
}

#[test]
fn check_sends_a_tiny_request_to_a_model_that_the_baseline_does_not_call() {
    let provider = Provider::start(|request| match request.path.as_str() {
        "/v1/responses" => says(request, "OK"),
        _ => status(404, "no such path"),
    });
    let project = provider.project("stdin", 1, "print('no')");
    assert_eq!(row(&project, 0, "model")["detail"], "frozen answers a real request on /responses");
    let sent = provider.seen().pop().unwrap().body;
    assert_eq!(
        json!([provider.seen().len(), sent["temperature"], sent["max_output_tokens"]]),
        json!([2, 0.0, 64])
    );
    // A judge is called on one API only.
    project.config(json!({"judge": provider.model(json!({}))}));
    assert_eq!(row(&project, 1, "judge")["status"], "fail");
    project.config(json!({"judge": provider.model(json!({"api": "responses"}))}));
    assert_eq!(row(&project, 0, "judge")["status"], "ok");
}

#[test]
fn the_provider_is_reached_through_a_socks_proxy() {
    let provider = Provider::start(|request| says(request, "ok"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    let address = provider.url.trim_start_matches("http://").to_owned();
    let was_used = Arc::new(AtomicBool::new(false));
    let used = was_used.clone();
    // Whatever host is asked for, this proxy connects to the scripted provider.
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            for answer in [&[5, 0][..], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 80]] {
                assert!(client.read(&mut [0; 300]).unwrap() > 0);
                client.write_all(answer).unwrap();
            }
            used.store(true, Ordering::SeqCst);
            let server = TcpStream::connect(&address).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let project = asking(&provider, 1, "");
    // The provider's own address, in a form that the gateway does not exempt from the proxy.
    let base_url = provider.url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    project.config(json!({"model": provider.model(json!({"base_url": base_url}))}));
    let mut command = project.command("optimize --run-name r");
    for name in ["HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "all_proxy"] {
        command.env_remove(name);
    }
    Ran::of(command.env("ALL_PROXY", proxy)).exits(0);
    assert_eq!((scores(&project), was_used.load(Ordering::SeqCst)), (vec![1.0], true));
}
