//! Takes one call to the provider: waits its turn, retries, relays the reply and meters it.
//!
//! A call runs to its end whether or not its caller stays, since usage comes last and is billed either way.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::reply::{Reply, Usage};
use super::request::{Frozen, path_of, versioned};
use super::token::{Call, CallBudget, CallLog, Fault, Hold, Visit};
use crate::config::{Api, ModelConfig, Retry, seconds};
use crate::process::{clip, parse_json_line};

/// The most bytes of a request or a reply.
pub const LARGEST_BODY: usize = 64 << 20;
/// The headers of a caller's that reach the provider.
pub const FORWARDED_HEADERS: [&str; 3] = ["anthropic-version", "anthropic-beta", "openai-beta"];
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How long a server may take to close a stream after its last event. Waiting keeps the connection for reuse.
const LINGER: Duration = Duration::from_millis(500);
/// How often a waiting call looks whether it may go on.
const GLANCE: Duration = Duration::from_millis(5);
/// What providers say, under status 400 or 429, of an account that has no money.
const UNPAID: [&str; 2] = ["insufficient_quota", "credit balance is too low"];

/// The model's real key, from the environment. The error has the remedy.
pub fn read_key(model: &ModelConfig) -> Result<Option<String>, String> {
    let Some(name) = &model.api_key_env else { return Ok(None) };
    match std::env::var(name).unwrap_or_default().trim() {
        "" => {
            Err(format!("the variable {name}, which `api_key_env` names, is not set; export the key in it"))
        }
        key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(key.to_owned())),
        _ => Err(format!("the key in {name} holds a space or an odd character; export it again")),
    }
}

/// An error that both providers' SDKs can read, and will not retry.
pub fn refusal(status: StatusCode, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "gateway_error", "message": format!("metaharness: {message}")}});
    (status, [("content-type", "application/json"), ("x-should-retry", "false")], body.to_string())
        .into_response()
}

/// The refusal that tells a caller of this fault.
pub fn refusal_for(fault: &Fault) -> Response {
    match fault {
        Fault::Outage(problem) => refusal(StatusCode::SERVICE_UNAVAILABLE, problem),
        Fault::OutOfMoney => refusal(StatusCode::PAYMENT_REQUIRED, "this call does not fit under --max-usd"),
        Fault::Fatal(problem) => refusal(StatusCode::FAILED_DEPENDENCY, problem),
    }
}

/// The way to one model.
pub struct Provider {
    pub model: ModelConfig,
    base: String,
    key: Option<String>,
    client: reqwest::Client,
    turns: Semaphore,
    backoff: Retry,
    budget: Arc<dyn CallBudget>,
    has_answered: AtomicBool,
}

/// Why a try gave no reply, and how long the provider asked us to wait.
struct Miss(Fault, Option<Duration>);

impl From<reqwest::Error> for Miss {
    fn from(error: reqwest::Error) -> Self {
        Self::outage(format!("the model's server failed: {:#}", anyhow::Error::new(error)))
    }
}

impl Miss {
    fn outage(problem: String) -> Self {
        Self(Fault::Outage(problem), None)
    }
}

/// One call on its way.
struct Trip {
    call: Call,
    hides_usage: bool,
    /// Until the reply's head is sent.
    caller: Option<oneshot::Sender<Response>>,
    /// After that, for a stream.
    stream: Option<mpsc::UnboundedSender<io::Result<Bytes>>>,
    /// What the caller gets once the call is booked, so that no answer comes before its bill.
    whole: Option<Response>,
    tail: Vec<u8>,
    has_last_event: bool,
    is_billed: bool,
}

impl Provider {
    pub fn new(model: &ModelConfig, backoff: Retry, budget: Arc<dyn CallBudget>) -> Result<Self> {
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("metaharness/", env!("CARGO_PKG_VERSION")))
            // A redirect would take the key to another host.
            .redirect(reqwest::redirect::Policy::none())
            .tls_built_in_root_certs(!model.base_url.starts_with("http:"))
            .connect_timeout(Duration::from_secs(20))
            .timeout(seconds(model.timeout_seconds).map_err(anyhow::Error::msg)?);
        if ["localhost", "127.0.0.1", "[::1]"].iter().any(|host| model.is_at(host)) {
            client = client.no_proxy();
        }
        Ok(Self {
            model: model.clone(),
            base: versioned(&model.base_url),
            key: read_key(model).map_err(anyhow::Error::msg)?,
            client: client.build().context("cannot set up the model's client")?,
            turns: Semaphore::new(model.concurrency),
            backoff: Retry { attempts: model.retries.saturating_add(1), ..backoff },
            budget,
            has_answered: AtomicBool::new(false),
        })
    }

    /// Makes a call, books it to the visit's pass, and answers `caller`.
    pub async fn call(
        &self,
        visit: Visit,
        request: Frozen,
        headers: HeaderMap,
        caller: oneshot::Sender<Response>,
    ) {
        let tab = &*visit.0;
        let started = Instant::now();
        let Frozen { api, body, hides_usage, most_output } = request;
        let bytes = Bytes::from(body.to_string());
        let prices = self.model.usd_per_million;
        let call = Call {
            api,
            status: 0,
            seconds: 0.0,
            retries: 0,
            usage: Usage::default(),
            cost_usd: Some(0.0),
            usage_estimated: false,
            hung_up: false,
            request: body,
            response: Reply::default(),
            error: None,
            trace_length: tab.trace_length(),
        };
        let _turn = self.turns.acquire().await;
        // No token of text is shorter than a byte.
        let worst = prices.map_or(0.0, |prices| prices.cost(bytes.len() as u64, 0, most_output));
        let Some(held) = self.hold(tab, worst).await else {
            let closed = || refusal(StatusCode::UNAUTHORIZED, "this key's trial is over");
            return drop(caller.send(tab.fault().as_ref().map_or_else(closed, refusal_for)));
        };
        let caller = Some(caller);
        let mut trip = Trip {
            call,
            hides_usage,
            caller,
            stream: None,
            whole: None,
            tail: Vec::new(),
            has_last_event: false,
            is_billed: false,
        };
        let mut fault = self.persist(tab, &mut trip, &headers, &bytes).await.err();

        let Trip { mut call, caller, stream, whole, tail, is_billed, .. } = trip;
        if is_billed {
            (call.usage, call.usage_estimated) = call.response.usage(bytes.len());
            call.cost_usd = prices.map(|prices| call.usage.cost(&prices));
        }
        if let Some(Fault::Outage(problem) | Fault::Fatal(problem)) = &fault {
            call.error = Some(problem.clone());
        }
        if let Err(error) = self.budget.settle(&tab.account, held, call.cost_usd) {
            fault = Some(Fault::Fatal(format!("{error:#}")));
        }
        call.hung_up |= caller.as_ref().is_some_and(oneshot::Sender::is_closed);
        call.seconds = started.elapsed().as_micros() as f64 / 1e6;
        tab.blame(fault.clone());
        tab.record(call, bytes.len());
        if let Some((caller, response)) = caller.zip(fault.as_ref().map(refusal_for).or(whole)) {
            drop(caller.send(response));
        } else if let Some(stream) = stream {
            drop(stream.send(fault.map_or(Ok(tail.into()), |_| Err(io::Error::other("the stream broke")))));
        }
    }

    /// Waits for money. `None` if the call is not to be made.
    async fn hold(&self, tab: &CallLog, worst: f64) -> Option<f64> {
        // After a fault the trial is void, so more calls would be wasted.
        while !tab.is_closed() && tab.fault().is_none() {
            match self.budget.hold(worst) {
                Hold::Granted(held) => return Some(held),
                Hold::Wait => tokio::time::sleep(GLANCE).await,
                Hold::Refused => tab.blame(Some(Fault::OutOfMoney)),
            }
        }
        None
    }

    /// Tries until there is a reply, the retries run out, or the trial ends.
    async fn persist(
        &self,
        tab: &CallLog,
        trip: &mut Trip,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<(), Fault> {
        loop {
            let Err(Miss(fault, asked)) = self.try_once(trip, headers, body).await else { return Ok(()) };
            let may_repeat = matches!(fault, Fault::Outage(_)) && !trip.is_billed;
            let Some(wait) = self.backoff.wait_after(trip.call.retries + 1).filter(|_| may_repeat) else {
                return Err(fault);
            };
            // Calls that were turned away together must not come back together.
            let spread = 1.0 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0;
            let until =
                Instant::now() + wait.mul_f64(spread).max(asked.unwrap_or_default()).min(LONGEST_WAIT);
            while Instant::now() < until {
                if tab.is_closed() {
                    return Err(fault);
                }
                tokio::time::sleep(GLANCE).await;
            }
            trip.call.retries += 1;
        }
    }

    async fn try_once(&self, trip: &mut Trip, headers: &HeaderMap, body: &Bytes) -> Result<(), Miss> {
        let api = trip.call.api;
        let mut response = self.request(api, headers).body(body.clone()).send().await?;
        let status = response.status();
        let asked = retry_after(response.headers());
        let kind = response.headers().get(header::CONTENT_TYPE).cloned();
        let kind = [(header::CONTENT_TYPE, kind.unwrap_or(HeaderValue::from_static("application/json")))];
        trip.call.status = status.as_u16();
        if status.is_success() && kind[0].1.as_bytes().starts_with(b"text/event-stream") {
            self.has_answered.store(true, Ordering::Relaxed);
            let (sender, mut receiver) = mpsc::unbounded_channel();
            let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)));
            drop(trip.caller.take().map(|caller| caller.send((status, kind, body).into_response())));
            trip.stream = Some(sender);
            trip.is_billed = true;
            return self.relay(trip, response).await;
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() <= LARGEST_BODY) {
            bytes.extend_from_slice(&chunk);
        }
        let bytes = self.without_key(bytes);
        let text = || clip(String::from_utf8_lossy(&bytes).trim(), 600).into_owned();
        if status.is_success() {
            let mut reply = Reply::default();
            let value = parse_json_line::<Value>(&bytes).unwrap_or_default();
            reply.read(api, &value);
            if !value.is_object() || reply.error.as_ref().is_some_and(is_providers_fault) {
                return Err(Miss::outage(format!(
                    "the model's server answered {status}, but with: {}",
                    text()
                )));
            }
            self.has_answered.store(true, Ordering::Relaxed);
            reply.is_complete = true;
            trip.call.response = reply;
            trip.is_billed = true;
        } else if let Some(fault) = self.fault_of(api, status, &text()) {
            return Err(Miss(fault, asked));
        } else {
            trip.call.error = Some(text());
        }
        trip.whole = Some((status, kind, bytes).into_response());
        Ok(())
    }

    fn request(&self, api: Api, headers: &HeaderMap) -> reqwest::RequestBuilder {
        let url = format!("{}{}", self.base, path_of(api));
        let mut request = self.client.post(url).header(header::CONTENT_TYPE, "application/json");
        let [version, others @ ..] = FORWARDED_HEADERS;
        for name in others {
            request =
                headers.get_all(name).iter().fold(request, |request, value| request.header(name, value));
        }
        if api == Api::Messages {
            let given = headers.get(version).cloned();
            request = request.header(version, given.unwrap_or(HeaderValue::from_static("2023-06-01")));
        }
        match &self.key {
            None => request,
            Some(key) if api != Api::Messages => request.bearer_auth(key),
            Some(key) if self.model.is_at("anthropic.com") => request.header("x-api-key", key),
            // Other servers of this API differ in which header they read.
            Some(key) => request.header("x-api-key", key).bearer_auth(key),
        }
    }

    /// Passes a stream on in whole lines, reading each event on the way.
    async fn relay(&self, trip: &mut Trip, mut response: reqwest::Response) -> Result<(), Miss> {
        let mut pending = Vec::new();
        let mut total = 0;
        let mut is_over = false;
        while !is_over && total <= LARGEST_BODY {
            let next = match trip.has_last_event {
                true => tokio::time::timeout(LINGER, response.chunk()).await.unwrap_or(Ok(None)),
                false => response.chunk().await,
            };
            match next {
                Ok(Some(chunk)) => {
                    total += chunk.len();
                    pending.extend_from_slice(&chunk);
                }
                Err(error) if !trip.call.response.is_complete => return Err(error.into()),
                _ => is_over = true,
            }
            let whole =
                if is_over { pending.len() } else { memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1) };
            let lines = self.without_key(pending.drain(..whole).collect());
            lines.split_inclusive(|&byte| byte == b'\n').for_each(|line| trip.take_line(line));
            if let Some(error) = trip.call.response.error.as_ref().filter(|error| is_providers_fault(error)) {
                return Err(Miss::outage(format!(
                    "the model's stream ended with {}",
                    clip(&error.to_string(), 600)
                )));
            }
            if let Some(stream) = &trip.stream
                && !trip.tail.is_empty()
                && !trip.call.response.is_complete
            {
                trip.call.hung_up |= stream.send(Ok(std::mem::take(&mut trip.tail).into())).is_err();
            }
        }
        trip.call.hung_up |= trip.stream.as_ref().is_some_and(mpsc::UnboundedSender::is_closed);
        trip.call.error = trip.call.response.error.as_ref().map(Value::to_string);
        match trip.call.response.is_complete || trip.call.error.is_some() {
            true => Ok(()),
            false => Err(Miss::outage("the model's stream broke off before its end".into())),
        }
    }

    /// Servers quote the key in their errors. A very short one is a placeholder, and may be a word.
    fn without_key(&self, bytes: Vec<u8>) -> Vec<u8> {
        match self.key.as_deref().filter(|key| key.len() >= 8) {
            Some(key) if memchr::memmem::find(&bytes, key.as_bytes()).is_some() => {
                String::from_utf8_lossy(&bytes).replace(key, "[redacted]").into_bytes()
            }
            _ => bytes,
        }
    }

    /// What an error status means for the run. `None` if the request is to blame, as with a prompt that is too long.
    fn fault_of(&self, api: Api, status: StatusCode, text: &str) -> Option<Fault> {
        let problem =
            format!("the model's server at {}{} answered {status}: {text}", self.base, path_of(api));
        let check_key = match &self.model.api_key_env {
            Some(name) => format!("Export a valid key for `{}` in {name}.", self.model.name),
            None => "Export the key in a variable, and name that variable in `api_key_env`.".into(),
        };
        // Once the model has answered, the config is right, and a 403 or 404 is about one request.
        let is_unproven = !self.has_answered.load(Ordering::Relaxed);
        let remedy = match status.as_u16() {
            401 => &*check_key,
            403 if is_unproven => &*check_key,
            code if code == 402 || UNPAID.iter().any(|words| text.contains(words)) => {
                "Add credit to the account."
            }
            404 | 405 if is_unproven => {
                "Check the model's `base_url` and `name`, and that the server has this API."
            }
            300..=399 => "Set the model's `base_url` to the address that it redirects to.",
            408 | 429 | 500.. => return Some(Fault::Outage(problem)),
            _ => return None,
        };
        Some(Fault::Fatal(format!("{problem}\n{remedy}")))
    }
}

impl Trip {
    fn take_line(&mut self, line: &[u8]) {
        let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
        if data == b"[DONE]" {
            self.call.response.is_complete = true;
            self.has_last_event = true;
        } else if let Some(event) = data.starts_with(b"{").then(|| parse_json_line::<Value>(data)).flatten() {
            self.call.response.read(self.call.api, &event);
            self.has_last_event |= matches!(
                event["type"].as_str(),
                Some("message_stop" | "response.completed" | "response.incomplete")
            );
            // A caller that did not ask for this chunk would look for a first choice in it.
            if self.hides_usage && event["usage"].is_object() && event["choices"][0].is_null() {
                return;
            }
        }
        self.tail.extend_from_slice(line);
    }
}

/// Whether an error that came with status 200 is other than a complaint about the request.
fn is_providers_fault(error: &Value) -> bool {
    let blames_request = |key: &str| {
        let kind = error[key].to_string().to_lowercase();
        ["invalid", "badrequest", "context_length", "400"].iter().any(|word| kind.contains(word))
    };
    !blames_request("type") && !blames_request("code")
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    Duration::try_from_secs_f64(number("retry-after-ms").map(|ms| ms / 1e3).or(number("retry-after"))?).ok()
}
