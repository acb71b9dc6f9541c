//! A scripted model provider on loopback, and a project whose harness calls it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::common::Project;

/// A request that reached the provider.
#[derive(Clone)]
pub struct Seen {
    /// From 0.
    pub number: usize,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Provider {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Provider {
    pub fn start(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(script));
        let log = seen.clone();
        let serve = move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let mut log = log.lock().unwrap();
            let body = serde_json::from_slice(&body).unwrap();
            let request = Seen { number: log.len(), path: uri.path().into(), headers, body };
            log.push(request.clone());
            std::future::ready(script(&request))
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        Self { url, seen, _runtime: runtime }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// A `model` block at which a call costs $1, with these further keys.
    pub fn model(&self, more: Value) -> Value {
        let mut model = json!({
            "base_url": self.url, "name": "frozen", "temperature": 0, "max_tokens": 64,
            "usd_per_million": {"input": 5000, "output": 25000},
        });
        model.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        model
    }

    /// A project whose Python harness must answer `ok` to the inputs 1 to `cases`. It may use `call`.
    pub fn project(&self, protocol: &str, cases: usize, harness: &str) -> Project {
        let project = Project::empty();
        let config = json!({
            "objective": "Say ok.", "default_budget": 0, "repeats": 1, "model": self.model(json!({})),
            "retry": {"attempts": 3, "initial_seconds": 0.01},
        });
        let rows: String = (1..=cases).map(|case| format!("{case},ok\n")).collect();
        project
            .write("metaharness.json", config.to_string())
            .write("cases.csv", format!("input,expected\n{rows}"));
        project.write("baseline/harness.py", format!("{PRELUDE}{harness}\n"));
        project.tasks(json!([
            {"id": "t", "type": "dataset", "path": "cases.csv", "command": "python3 harness.py", "protocol": protocol}
        ]));
        project
    }
}

const PRELUDE: &str = r#"
import json, os, sys, urllib.error, urllib.request
def send(path="/chat/completions", key=None, **body):
    key = key or os.environ["OPENAI_API_KEY"]
    base, headers = os.environ["OPENAI_BASE_URL"], {"Authorization": "Bearer " + key}
    if path == "/messages":
        base, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1", {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    try:
        return urllib.request.urlopen(urllib.request.Request(base + path, json.dumps(body).encode(), headers))
    except urllib.error.HTTPError as error:
        return error
def call(*args, **body):
    return send(*args, **body).read().decode()
def note(**fields):
    with open(os.environ["METAHARNESS_TRACE_FILE"], "a") as file:
        print(json.dumps(fields), file=file)
"#;

pub fn status(code: u16, message: &str) -> Response {
    (StatusCode::from_u16(code).unwrap(), json!({"error": {"message": message}}).to_string()).into_response()
}

/// A stream with a pause before each event.
pub fn events(events: Vec<Value>, pause: Duration) -> Response {
    let chunks = futures_util::stream::iter(events).then(move |event| async move {
        tokio::time::sleep(pause).await;
        std::io::Result::Ok(format!("data: {}\n\n", event.as_str().map_or(event.to_string(), str::to_owned)))
    });
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}

/// `text`, for 100 input and 20 output tokens, in the form that the request asks for.
pub fn says(request: &Seen, text: &str) -> Response {
    let usage = json!({"input_tokens": 100, "output_tokens": 20});
    let (whole, stream) = match request.path.as_str() {
        "/v1/chat/completions" => {
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
            let mut stream = vec![
                json!({"choices": [{"index": 0, "delta": {"content": text}}]}),
                json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}),
            ];
            if request.body["stream_options"]["include_usage"] == true {
                stream.push(json!({"choices": [], "usage": usage}));
            }
            stream.push("[DONE]".into());
            (
                json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}),
                stream,
            )
        }
        "/v1/responses" => {
            let output = json!([{"type": "message", "content": [{"type": "output_text", "text": text}]}]);
            let whole = json!({"status": "completed", "error": null, "output": output, "usage": usage});
            let delta = json!({"type": "response.output_text.delta", "delta": text});
            (whole.clone(), vec![delta, json!({"type": "response.completed", "response": whole})])
        }
        "/v1/messages" => (
            json!({"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}),
            vec![
                json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}}),
                json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}}),
                json!({"type": "message_stop"}),
            ],
        ),
        _ => return status(404, "no such path"),
    };
    match request.body["stream"] == true {
        true => events(stream, Duration::from_millis(30)),
        false => whole.to_string().into_response(),
    }
}
