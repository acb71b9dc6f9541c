//! Sends one request to the provider, passes the reply on, and says how it went.
//!
//! A reply is read to its end even if its caller hangs up, because the usage comes last and the provider charges for it
//! either way.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use serde_json::Value;

use super::caller::Caller;
use super::failure::{Failure, quoted};
use super::reply::Reply;
use super::request::{Endpoint, FrozenRequest, versioned};
use super::token::Fault;
use crate::config::{Api, ModelConfig, seconds};
use crate::process::parse_json_line;

/// The most bytes of a request or a reply.
pub const LARGEST_BODY: usize = 64 << 20;
/// How long a server may take to close a stream after its last event. Waiting keeps the connection for reuse.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// The statuses with which a proxy gives up on a provider that may still be working, and billing.
const PROXY_GAVE_UP: [u16; 3] = [502, 504, 524];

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

/// How a request went.
pub enum Outcome {
    Replied,
    /// The provider turned the request down, and it is not known yet whose fault that is.
    Refused(Failure),
    Failed(Fault),
}

/// One request, and what came back.
pub struct Exchange {
    pub outcome: Outcome,
    /// The HTTP status, or 0 if the provider gave none.
    pub status: u16,
    pub reply: Reply,
    /// Whether the provider may charge for it.
    pub may_be_billed: bool,
    /// How long the provider asked us to wait before another try.
    pub retry_after: Option<Duration>,
    /// What the provider's header `x-should-retry` says.
    pub should_retry: Option<bool>,
}

impl Exchange {
    /// One to which nothing has come back.
    pub fn new(outcome: Outcome) -> Self {
        let reply = Reply::default();
        Self { outcome, status: 0, reply, may_be_billed: false, retry_after: None, should_retry: None }
    }
}

fn outage(problem: String) -> Outcome {
    Outcome::Failed(Fault::Outage(problem))
}

/// The connection to one model.
pub struct Client {
    pub model: ModelConfig,
    base: String,
    key: Option<String>,
    headers: HeaderMap,
    http: reqwest::Client,
    has_answered: AtomicBool,
}

impl Client {
    pub fn new(model: &ModelConfig) -> Result<Self> {
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("metaharness/", env!("CARGO_PKG_VERSION")))
            // A redirect would take the key to another host.
            .redirect(reqwest::redirect::Policy::none())
            .tls_built_in_root_certs(!model.base_url.starts_with("http:"))
            .connect_timeout(Duration::from_secs(20))
            .timeout(seconds(model.timeout_seconds).map_err(anyhow::Error::msg)?);
        if ["localhost", "127.0.0.1", "[::1]"].iter().any(|host| model.is_at(host)) {
            http = http.no_proxy();
        }
        Ok(Self {
            model: model.clone(),
            base: versioned(&model.base_url),
            key: read_key(model).map_err(anyhow::Error::msg)?,
            headers: model.header_map().map_err(anyhow::Error::msg)?,
            http: http.build().context("cannot set up the model's client")?,
            has_answered: AtomicBool::new(false),
        })
    }

    /// Whether the config is known to work.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// Makes one try of `request`.
    pub async fn send(&self, request: &FrozenRequest, caller: &mut Caller) -> Exchange {
        let mut exchange = Exchange::new(Outcome::Replied);
        exchange.outcome = match self.exchange(request, caller, &mut exchange).await {
            Ok(outcome) => outcome,
            Err(error) => {
                // Once a request is on its way, the provider may finish it without us.
                exchange.may_be_billed |= exchange.status == 0 && !error.is_connect() && !error.is_builder();
                outage(format!("the model's server failed: {:#}", anyhow::Error::new(error)))
            }
        };
        if request.endpoint.counts_tokens {
            exchange.may_be_billed = false;
        } else if matches!(exchange.outcome, Outcome::Replied) {
            self.note_answer();
        }
        exchange
    }

    /// The error in the provider's own words.
    pub fn describe(&self, endpoint: Endpoint, failure: &Failure) -> String {
        let Failure { status, text, .. } = failure;
        let but = if status.is_success() { ", but with" } else { "" };
        format!("the model's server at {}{} answered {status}{but}: {text}", self.base, endpoint.path())
    }

    /// The fault for an error that the user must mend. Its last line is the remedy.
    pub fn fatal(&self, endpoint: Endpoint, failure: &Failure) -> Fault {
        Fault::Fatal(format!("{}\n{}", self.describe(endpoint, failure), failure.remedy(&self.model)))
    }

    async fn exchange(
        &self,
        request: &FrozenRequest,
        caller: &mut Caller,
        exchange: &mut Exchange,
    ) -> reqwest::Result<Outcome> {
        let endpoint = request.endpoint;
        let mut response = self.post(request).send().await?;
        let status = response.status();
        let headers = response.headers();
        let kind = headers.get(header::CONTENT_TYPE).cloned();
        let kind = kind.unwrap_or(HeaderValue::from_static("application/json"));
        exchange.status = status.as_u16();
        exchange.may_be_billed = status.is_success() || PROXY_GAVE_UP.contains(&status.as_u16());
        exchange.retry_after = retry_after(headers);
        exchange.should_retry = headers.get("x-should-retry").and_then(|it| it.to_str().ok()?.parse().ok());

        let mut bytes = Vec::new();
        let is_stream = status.is_success() && kind.as_bytes().starts_with(b"text/event-stream");
        if is_stream {
            caller.begin_stream(status, kind);
            self.forward_stream(request, response, &mut exchange.reply, caller).await?;
        } else {
            while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() <= LARGEST_BODY) {
                bytes.extend_from_slice(&chunk);
            }
            bytes = self.without_key(bytes);
            let value = parse_json_line::<Value>(&bytes).unwrap_or_default();
            exchange.reply.read(endpoint.api, &value);
            exchange.reply.is_complete = true;
            exchange.reply.has_answer |= endpoint.counts_tokens && value["input_tokens"].is_number();
            exchange.may_be_billed |= exchange.reply.counts.has_any();
            caller.whole = Some((status, [(header::CONTENT_TYPE, kind)], bytes.clone()).into_response());
        }

        let reply = &exchange.reply;
        let failure = match &reply.error {
            _ if !status.is_success() => Failure::of_status(status, &bytes),
            Some(error) => Failure::of_reply(error),
            None if reply.has_answer && reply.is_complete => return Ok(Outcome::Replied),
            None if reply.has_answer => {
                return Ok(outage("the model's stream broke off before its end".into()));
            }
            None if is_stream => return Ok(outage("the model's stream ended without a reply".into())),
            None => {
                let text = quoted(&bytes);
                return Ok(outage(format!(
                    "the model's server answered {status}, but with no reply: {text}"
                )));
            }
        };
        Ok(self.outcome_of(endpoint, failure, exchange.should_retry))
    }

    fn outcome_of(&self, endpoint: Endpoint, failure: Failure, should_retry: Option<bool>) -> Outcome {
        // Many servers count no tokens, and their callers expect that.
        if endpoint.counts_tokens && failure.is_unknown_path() {
            Outcome::Refused(failure)
        } else if failure.is_fatal(self.has_answered()) {
            Outcome::Failed(self.fatal(endpoint, &failure))
        } else if failure.is_passing() || (should_retry == Some(true) && failure.status != StatusCode::OK) {
            outage(self.describe(endpoint, &failure))
        } else {
            Outcome::Refused(failure)
        }
    }

    fn post(&self, request: &FrozenRequest) -> reqwest::RequestBuilder {
        let is_messages = request.endpoint.api == Api::Messages;
        let mut headers = request.headers.clone();
        for (name, value) in &self.headers {
            // Beta features add up. For any other header, the config has the last word.
            if name.as_str().ends_with("-beta") {
                headers.append(name, value.clone());
            } else {
                headers.insert(name, value.clone());
            }
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if is_messages {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let url = format!("{}{}", self.base, request.endpoint.path());
        let post = self.http.post(url).headers(headers).body(request.bytes.clone());
        match &self.key {
            None => post,
            Some(key) if !is_messages => post.bearer_auth(key),
            Some(key) if self.model.is_at("anthropic.com") => post.header("x-api-key", key),
            // Other servers of this API differ in which header they read.
            Some(key) => post.header("x-api-key", key).bearer_auth(key),
        }
    }

    /// Forwards a stream in whole lines, and reads each event on the way. An error event is held back like the end.
    async fn forward_stream(
        &self,
        request: &FrozenRequest,
        mut response: reqwest::Response,
        reply: &mut Reply,
        caller: &mut Caller,
    ) -> reqwest::Result<()> {
        let mut pending = Vec::new();
        let mut total = 0;
        let mut is_over = false;
        let mut has_last_event = false;
        while !is_over && total <= LARGEST_BODY {
            let next = match has_last_event {
                true => tokio::time::timeout(CLOSE_TIMEOUT, response.chunk()).await.unwrap_or(Ok(None)),
                false => response.chunk().await,
            };
            match next {
                Ok(Some(chunk)) => {
                    total += chunk.len();
                    pending.extend_from_slice(&chunk);
                }
                Err(error) if !reply.is_complete && reply.error.is_none() => return Err(error),
                _ => is_over = true,
            }
            let whole =
                if is_over { pending.len() } else { memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1) };
            let lines = self.without_key(pending.drain(..whole).collect());
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                has_last_event |= take_line(line, request, reply, &mut caller.unsent);
            }
            if !reply.is_complete && reply.error.is_none() {
                caller.flush();
            }
        }
        Ok(())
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
}

/// Reads a line of a stream, and adds it to `unsent` if it is for the caller. Returns whether it is the last event.
fn take_line(line: &[u8], request: &FrozenRequest, reply: &mut Reply, unsent: &mut Vec<u8>) -> bool {
    // Some servers write an error as a bare line of JSON, or in a field of its own.
    let data = line.strip_prefix(b"data:").or(line.strip_prefix(b"error:")).unwrap_or(line).trim_ascii();
    let event = parse_json_line::<Value>(data).unwrap_or_default();
    if line.starts_with(b"error:") && event.is_object() {
        reply.error = Some(event.get("error").unwrap_or(&event).clone());
    } else if event.is_object() {
        reply.read(request.endpoint.api, &event);
    }
    let is_done = data == b"[DONE]";
    reply.is_complete |= is_done;
    // Only we asked for this usage chunk. The caller would fail on it, because it has no first choice.
    if !(request.hides_usage && event["usage"].is_object() && event["choices"][0].is_null()) {
        unsent.extend_from_slice(line);
    }
    is_done
        || reply.error.is_some()
        || matches!(
            event["type"].as_str(),
            Some("message_stop" | "response.completed" | "response.incomplete")
        )
}

/// The wait that a response asks for, in milliseconds, in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let until_date = || {
        let date = chrono::DateTime::parse_from_rfc2822(text("retry-after")?).ok()?;
        Some((date.to_utc() - chrono::Utc::now()).as_seconds_f64())
    };
    let seconds = number("retry-after-ms").map(|ms| ms / 1e3).or(number("retry-after")).or_else(until_date);
    Duration::try_from_secs_f64(seconds?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_as_seconds_or_as_a_date() {
        let wait = |value: &str| {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, value.parse().unwrap())]);
            retry_after(&headers).map(|wait| (wait.as_secs_f64() / 60.0).round())
        };
        let later = chrono::Utc::now() + Duration::from_secs(3600);
        assert_eq!(wait(&later.format("%a, %d %b %Y %H:%M:%S GMT").to_string()), Some(60.0));
        assert_eq!(
            [wait("120"), wait("Wed, 21 Oct 2015 07:28:00 GMT"), wait("soon")],
            [Some(2.0), None, None]
        );
    }
}
