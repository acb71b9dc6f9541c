//! What the model gateway adds to a call, and whether it meters many streams at once exactly.
//!
//! `cargo bench --bench gateway` runs `metaharness optimize` on a project whose provider is this process
//! and whose harness is this program again, so a call takes the path that a user's would.

#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "it runs the binary on a project that it writes"
)]

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::sync::Barrier;

const CALLS: usize = 2000;
const WARM_UP: usize = 100;
const STREAMS: u64 = 256;
const CHUNKS: usize = 200;

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let metrics = match &arguments[..] {
        [role, direct] if role == "latency" => runtime.block_on(latency(direct))?,
        [role] if role == "streams" => runtime.block_on(streams())?,
        _ => return report(&runtime.block_on(start_provider())?),
    };
    println!("{}", json!({"score": 1, "metrics": metrics}));
    Ok(())
}

fn report(provider: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let own = std::env::current_exe()?;
    let own = shlex::try_quote(own.to_str().context("this program's path is not UTF-8")?)?;
    let prices = json!({"input": 1, "output": 2});
    let model = json!({"base_url": provider, "name": "m", "max_tokens": 512, "concurrency": STREAMS, "usd_per_million": prices});
    let config =
        json!({"objective": "Measure.", "model": model, "default_budget": 0, "repeats": 1, "max_usd": 1000});
    let tasks = json!([
        {"id": "latency", "type": "metric", "command": format!("{own} latency {provider}")},
        {"id": "streams", "type": "metric", "command": format!("{own} streams"), "timeout_seconds": 120},
    ]);
    std::fs::create_dir(folder.path().join("baseline"))?;
    for (name, content) in
        [("metaharness.json", config), ("tasks.json", tasks), ("baseline/empty.json", json!({}))]
    {
        std::fs::write(folder.path().join(name), content.to_string())?;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_metaharness"));
    let ran = command.args(["optimize", "--run-name", "r"]).current_dir(&folder).output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let trials =
        std::fs::read_to_string(folder.path().join("runs/r/candidates/c0000/evaluation/trials.jsonl"))?;
    let trials = trials.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let metric = |task: usize, name: &str| trials[task]["metrics"][name].as_f64().unwrap_or(f64::NAN);

    println!("{CALLS} calls each way, in turn, with a 4 kB prompt");
    for quantile in ["p50", "p99"] {
        let [direct, through] = ["direct", "gateway"].map(|way| metric(0, &format!("{way}_{quantile}")));
        println!(
            "  {quantile}: direct {direct:.3} ms, through the gateway {through:.3} ms, added {:.3} ms",
            through - direct
        );
    }
    let metered = ["model_calls", "input_tokens", "output_tokens"].map(|name| metric(1, name));
    let sent = [STREAMS, (0..STREAMS).map(|n| usage(n).0).sum(), (0..STREAMS).map(|n| usage(n).1).sum()]
        .map(|n| n as f64);
    println!("{STREAMS} streams of {CHUNKS} chunks, all open at once, in {:.2} s", metric(1, "elapsed"));
    println!("  calls, input tokens, output tokens: sent {sent:?}, metered {metered:?}");
    ensure!(metered == sent, "the totals differ");
    Ok(())
}

/// Each stream has its own counts, so that one mixed up with another would show.
fn usage(stream: u64) -> (u64, u64) {
    (1000 + 7 * stream, 200 + stream)
}

async fn start_provider() -> Result<String> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(1024)?;
    let all_open = Arc::new(Barrier::new(STREAMS as usize));
    let url = format!("http://{}/v1", listener.local_addr()?);
    let router =
        axum::Router::new().fallback(move |body: Bytes| future::ready(answer(&body, all_open.clone())));
    let listener = listener.tap_io(|stream| {
        let _ = stream.set_nodelay(true);
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

fn answer(body: &[u8], all_open: Arc<Barrier>) -> Response {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let (input, output) = usage(request["seed"].as_u64().unwrap_or(0));
    let usage = json!({"prompt_tokens": input, "completion_tokens": output});
    if request["stream"] != true {
        let choice = json!({"message": {"content": "word ".repeat(200)}, "finish_reason": "stop"});
        return json!({"choices": [choice], "usage": usage}).to_string().into_response();
    }
    let mut events = vec![json!({"choices": [{"delta": {"content": "word "}}]}).to_string(); CHUNKS];
    events.extend([json!({"choices": [], "usage": usage}).to_string(), "[DONE]".into()]);
    let events = stream::iter(events).enumerate().then(move |(at, event)| {
        let all_open = all_open.clone();
        async move {
            // No stream gets past its first chunk until all have begun.
            if at == 1 {
                all_open.wait().await;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
            std::io::Result::Ok(format!("data: {event}\n\n"))
        }
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build()?)
}

async fn call(client: &reqwest::Client, base: &str, body: String) -> Result<String> {
    let request =
        client.post(format!("{base}/chat/completions")).bearer_auth(std::env::var("OPENAI_API_KEY")?);
    Ok(request.body(body).send().await?.error_for_status()?.text().await?)
}

async fn latency(direct: &str) -> Result<Value> {
    let client = client()?;
    let gateway = std::env::var("OPENAI_BASE_URL")?;
    let body = json!({"messages": [{"role": "user", "content": "word ".repeat(800)}]}).to_string();
    let mut ways = [("direct", direct, Vec::new()), ("gateway", &gateway, Vec::new())];
    for round in 0..WARM_UP + CALLS {
        for (_, base, times) in &mut ways {
            let started = Instant::now();
            call(&client, base, body.clone()).await?;
            if round >= WARM_UP {
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    let mut metrics = json!({});
    for (way, _, mut times) in ways {
        times.sort_by(f64::total_cmp);
        for percent in [50, 99] {
            metrics[format!("{way}_p{percent}")] = times[CALLS * percent / 100].into();
        }
    }
    Ok(metrics)
}

/// Every fourth caller hangs up after its first chunk, and none asks for usage.
async fn streams() -> Result<Value> {
    let client = client()?;
    let gateway = std::env::var("OPENAI_BASE_URL")?;
    let started = Instant::now();
    let one = async |seed: u64| {
        let request =
            client.post(format!("{gateway}/chat/completions")).bearer_auth(std::env::var("OPENAI_API_KEY")?);
        let mut response = request.body(json!({"stream": true, "seed": seed}).to_string()).send().await?;
        if seed.is_multiple_of(4) {
            response.chunk().await?;
        } else {
            ensure!(response.text().await?.matches("word").count() == CHUNKS, "stream {seed} lost chunks");
        }
        Ok(())
    };
    future::try_join_all((0..STREAMS).map(one)).await?;
    Ok(json!({"elapsed": started.elapsed().as_secs_f64()}))
}
