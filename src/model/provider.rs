//! Makes one call to the provider: waits until it may start, retries, forwards the reply and meters it.
//!
//! A call runs to its end even if its caller hangs up, because the usage comes last and the provider charges for it
//! either way.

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
use super::request::{FrozenRequest, path_of, versioned};
use super::token::{ActiveCall, Call, CallBudget, CallLog, Fault, ReserveOutcome};
use crate::config::{Api, ModelConfig, Retry, seconds};
use crate::process::{clip, parse_json_line};

/// The most bytes of a request or a reply.
pub const LARGEST_BODY: usize = 64 << 20;
/// The request headers that are forwarded to the provider.
pub const FORWARDED_HEADERS: [&str; 3] = ["anthropic-version", "anthropic-beta", "openai-beta"];
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How long a server may take to close a stream after its last event. Waiting keeps the connection for reuse.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// How often a waiting call checks whether it may continue.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// What providers say, under status 400 or 429, of an account that has no money.
const UNPAID: [&str; 2] = ["insufficient_quota", "credit balance is too low"];

/// Reads the model's real key from the environment. The error says how to fix the problem.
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

/// The error response that reports this fault to a caller.
pub fn refusal_for(fault: &Fault) -> Response {
    match fault {
        Fault::Outage(problem) => refusal(StatusCode::SERVICE_UNAVAILABLE, problem),
        Fault::OutOfMoney => refusal(StatusCode::PAYMENT_REQUIRED, "this call does not fit under --max-usd"),
        Fault::Fatal(problem) => refusal(StatusCode::FAILED_DEPENDENCY, problem),
    }
}

/// The client for one model.
pub struct Provider {
    pub model: ModelConfig,
    base: String,
    key: Option<String>,
    client: reqwest::Client,
    /// Limits how many calls run at once.
    permits: Semaphore,
    backoff: Retry,
    budget: Arc<dyn CallBudget>,
    has_answered: AtomicBool,
}

/// An attempt that gave no reply.
struct FailedAttempt {
    fault: Fault,
    /// How long the provider asked us to wait.
    retry_after: Option<Duration>,
}

impl From<reqwest::Error> for FailedAttempt {
    fn from(error: reqwest::Error) -> Self {
        Self::outage(format!("the model's server failed: {:#}", anyhow::Error::new(error)))
    }
}

impl FailedAttempt {
    fn outage(problem: String) -> Self {
        Self { fault: Fault::Outage(problem), retry_after: None }
    }
}

/// The state of a call while it is being made.
struct CallState {
    call: Call,
    hides_usage: bool,
    /// Takes the response. It is `None` once the head of a streamed response has been sent.
    caller: Option<oneshot::Sender<Response>>,
    /// Takes the chunks of a streamed response.
    stream: Option<mpsc::UnboundedSender<io::Result<Bytes>>>,
    /// A response that is not streamed. It is held back until the call is recorded, so that a caller never has an
    /// answer whose cost is still missing.
    whole: Option<Response>,
    /// The lines of a stream that the caller has not been sent yet.
    unsent: Vec<u8>,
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
            permits: Semaphore::new(model.concurrency),
            backoff: Retry { attempts: model.retries.saturating_add(1), ..backoff },
            budget,
            has_answered: AtomicBool::new(false),
        })
    }

    /// Makes a call, records it in its token's log, and answers `caller`.
    pub async fn call(
        &self,
        active: ActiveCall,
        request: FrozenRequest,
        headers: HeaderMap,
        caller: oneshot::Sender<Response>,
    ) {
        let log = &*active.log;
        let started = Instant::now();
        let FrozenRequest { api, body, hides_usage, most_output } = request;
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
            trace_length: log.trace_length(),
        };
        let _permit = self.permits.acquire().await;
        // A token is at least one byte long, so the request's length bounds its input tokens.
        let worst = prices.map_or(0.0, |prices| prices.cost(bytes.len() as u64, 0, most_output));
        let Some(held) = self.reserve(log, worst).await else {
            let closed = || refusal(StatusCode::UNAUTHORIZED, "this key's trial is over");
            let _ = caller.send(log.fault().as_ref().map_or_else(closed, refusal_for));
            return;
        };
        let caller = Some(caller);
        let mut state = CallState {
            call,
            hides_usage,
            caller,
            stream: None,
            whole: None,
            unsent: Vec::new(),
            has_last_event: false,
            is_billed: false,
        };
        let mut fault = self.try_with_retries(log, &mut state, &headers, &bytes).await.err();

        let CallState { mut call, caller, stream, whole, unsent, is_billed, .. } = state;
        if is_billed {
            let (usage, is_estimated) = call.response.usage(bytes.len());
            call.usage = usage;
            call.usage_estimated = is_estimated;
            call.cost_usd = prices.map(|prices| call.usage.cost(&prices));
        }
        if let Some(Fault::Outage(problem) | Fault::Fatal(problem)) = &fault {
            call.error = Some(problem.clone());
        }
        if let Err(error) = self.budget.settle(&log.account, held, call.cost_usd) {
            fault = Some(Fault::Fatal(format!("{error:#}")));
        }
        call.hung_up |= caller.as_ref().is_some_and(oneshot::Sender::is_closed);
        call.seconds = started.elapsed().as_micros() as f64 / 1e6;
        log.record_fault(fault.clone());
        log.record(call, bytes.len());
        if let Some((caller, response)) = caller.zip(fault.as_ref().map(refusal_for).or(whole)) {
            let _ = caller.send(response);
        } else if let Some(stream) = stream {
            let last =
                if fault.is_some() { Err(io::Error::other("the stream broke")) } else { Ok(unsent.into()) };
            let _ = stream.send(last);
        }
    }

    /// Waits until the budget has set money aside for the call. Returns `None` if the call must not be made.
    async fn reserve(&self, log: &CallLog, worst: f64) -> Option<f64> {
        // After a fault the trial gets no score, so more calls would be wasted.
        while !log.is_closed() && log.fault().is_none() {
            match self.budget.reserve(worst) {
                ReserveOutcome::Granted(held) => return Some(held),
                ReserveOutcome::Wait => tokio::time::sleep(POLL_INTERVAL).await,
                ReserveOutcome::Refused => log.record_fault(Some(Fault::OutOfMoney)),
            }
        }
        None
    }

    /// Tries until there is a reply, the retries run out, or the trial ends.
    async fn try_with_retries(
        &self,
        log: &CallLog,
        state: &mut CallState,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<(), Fault> {
        loop {
            let Err(FailedAttempt { fault, retry_after }) = self.try_once(state, headers, body).await else {
                return Ok(());
            };
            let may_repeat = matches!(fault, Fault::Outage(_)) && !state.is_billed;
            let Some(wait) = self.backoff.wait_after(state.call.retries + 1).filter(|_| may_repeat) else {
                return Err(fault);
            };
            // The wait is varied at random, so that calls that were refused together are not retried together.
            let spread = 1.0 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0;
            let until =
                Instant::now() + wait.mul_f64(spread).max(retry_after.unwrap_or_default()).min(LONGEST_WAIT);
            while Instant::now() < until {
                if log.is_closed() {
                    return Err(fault);
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            state.call.retries += 1;
        }
    }

    async fn try_once(
        &self,
        state: &mut CallState,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<(), FailedAttempt> {
        let api = state.call.api;
        let mut response = self.request(api, headers).body(body.clone()).send().await?;
        let status = response.status();
        let retry_after = retry_after(response.headers());
        let kind = response.headers().get(header::CONTENT_TYPE).cloned();
        let kind = [(header::CONTENT_TYPE, kind.unwrap_or(HeaderValue::from_static("application/json")))];
        state.call.status = status.as_u16();
        if status.is_success() && kind[0].1.as_bytes().starts_with(b"text/event-stream") {
            self.has_answered.store(true, Ordering::Relaxed);
            let (sender, mut receiver) = mpsc::unbounded_channel();
            let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)));
            if let Some(caller) = state.caller.take() {
                let _ = caller.send((status, kind, body).into_response());
            }
            state.stream = Some(sender);
            state.is_billed = true;
            return self.forward_stream(state, response).await;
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
                return Err(FailedAttempt::outage(format!(
                    "the model's server answered {status}, but with: {}",
                    text()
                )));
            }
            self.has_answered.store(true, Ordering::Relaxed);
            reply.is_complete = true;
            state.call.response = reply;
            state.is_billed = true;
        } else if let Some(fault) = self.fault_of(api, status, &text()) {
            return Err(FailedAttempt { fault, retry_after });
        } else {
            state.call.error = Some(text());
        }
        state.whole = Some((status, kind, bytes).into_response());
        Ok(())
    }

    fn request(&self, api: Api, headers: &HeaderMap) -> reqwest::RequestBuilder {
        let url = format!("{}{}", self.base, path_of(api));
        let mut request = self.client.post(url).header(header::CONTENT_TYPE, "application/json");
        let [version, others @ ..] = FORWARDED_HEADERS;
        for name in others {
            for value in headers.get_all(name) {
                request = request.header(name, value);
            }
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

    /// Forwards a stream in whole lines, and reads each event on the way.
    async fn forward_stream(
        &self,
        state: &mut CallState,
        mut response: reqwest::Response,
    ) -> Result<(), FailedAttempt> {
        let mut pending = Vec::new();
        let mut total = 0;
        let mut is_over = false;
        while !is_over && total <= LARGEST_BODY {
            let next = match state.has_last_event {
                true => tokio::time::timeout(CLOSE_TIMEOUT, response.chunk()).await.unwrap_or(Ok(None)),
                false => response.chunk().await,
            };
            match next {
                Ok(Some(chunk)) => {
                    total += chunk.len();
                    pending.extend_from_slice(&chunk);
                }
                Err(error) if !state.call.response.is_complete => return Err(error.into()),
                _ => is_over = true,
            }
            let whole =
                if is_over { pending.len() } else { memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1) };
            let lines = self.without_key(pending.drain(..whole).collect());
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                state.take_line(line);
            }
            if let Some(error) = state.call.response.error.as_ref().filter(|error| is_providers_fault(error))
            {
                return Err(FailedAttempt::outage(format!(
                    "the model's stream ended with {}",
                    clip(&error.to_string(), 600)
                )));
            }
            if let Some(stream) = &state.stream
                && !state.unsent.is_empty()
                && !state.call.response.is_complete
            {
                state.call.hung_up |= stream.send(Ok(std::mem::take(&mut state.unsent).into())).is_err();
            }
        }
        state.call.hung_up |= state.stream.as_ref().is_some_and(mpsc::UnboundedSender::is_closed);
        state.call.error = state.call.response.error.as_ref().map(Value::to_string);
        match state.call.response.is_complete || state.call.error.is_some() {
            true => Ok(()),
            false => Err(FailedAttempt::outage("the model's stream broke off before its end".into())),
        }
    }

    /// Removes the key, which servers quote in their errors. A very short key is left, because it is a placeholder
    /// and may be an ordinary word.
    fn without_key(&self, bytes: Vec<u8>) -> Vec<u8> {
        match self.key.as_deref().filter(|key| key.len() >= 8) {
            Some(key) if memchr::memmem::find(&bytes, key.as_bytes()).is_some() => {
                String::from_utf8_lossy(&bytes).replace(key, "[redacted]").into_bytes()
            }
            _ => bytes,
        }
    }

    /// What an error status means for the run. Returns `None` if the request itself is at fault, as with a prompt
    /// that is too long.
    fn fault_of(&self, api: Api, status: StatusCode, text: &str) -> Option<Fault> {
        let problem =
            format!("the model's server at {}{} answered {status}: {text}", self.base, path_of(api));
        let check_key = match &self.model.api_key_env {
            Some(name) => format!("Export a valid key for `{}` in {name}.", self.model.name),
            None => "Export the key in a variable, and name that variable in `api_key_env`.".into(),
        };
        // Once the model has answered, the config is right, and a 403 or 404 is about one request.
        let has_never_answered = !self.has_answered.load(Ordering::Relaxed);
        let remedy = match status.as_u16() {
            401 => &*check_key,
            403 if has_never_answered => &*check_key,
            code if code == 402 || UNPAID.iter().any(|words| text.contains(words)) => {
                "Add credit to the account."
            }
            404 | 405 if has_never_answered => {
                "Check the model's `base_url` and `name`, and that the server has this API."
            }
            300..=399 => "Set the model's `base_url` to the address that it redirects to.",
            408 | 429 | 500.. => return Some(Fault::Outage(problem)),
            _ => return None,
        };
        Some(Fault::Fatal(format!("{problem}\n{remedy}")))
    }
}

impl CallState {
    fn take_line(&mut self, line: &[u8]) {
        let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
        if data == b"[DONE]" {
            self.call.response.is_complete = true;
            self.has_last_event = true;
        } else if data.starts_with(b"{")
            && let Some(event) = parse_json_line::<Value>(data)
        {
            self.call.response.read(self.call.api, &event);
            self.has_last_event |= matches!(
                event["type"].as_str(),
                Some("message_stop" | "response.completed" | "response.incomplete")
            );
            // Only we asked for this usage chunk. The caller would fail on it, because it has no first choice.
            if self.hides_usage && event["usage"].is_object() && event["choices"][0].is_null() {
                return;
            }
        }
        self.unsent.extend_from_slice(line);
    }
}

/// Whether an error that came with status 200 is the provider's fault, and not a complaint about the request.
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
