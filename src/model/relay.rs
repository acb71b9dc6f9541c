//! Relays model calls from one machine's gateway to another's, which has the key, the spending cap and the queue of
//! calls.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::caller::refusal_for;
use super::request::{Endpoint, FORWARDED_HEADERS};
use super::token::{Account, ActiveCall, CallRecords, Fault, GatewayToken};

/// How often a running call checks whether its trial is over.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The shortest time between two chunks of a relayed stream. Relaying a chunk costs about as much as relaying a whole
/// call, so tokens are not sent one by one.
const CHUNK_INTERVAL: Duration = Duration::from_millis(500);

/// A call, as its caller made it.
#[derive(Serialize, Deserialize)]
pub struct RelayedRequest {
    pub(super) account: Account,
    pub(super) endpoint: Endpoint,
    pub(super) body: Map<String, Value>,
    headers: Vec<(String, String)>,
}

/// One part of the answer to a relayed call. The call's cost is sent before the end of the answer, which is also the
/// order without a relay.
#[derive(Serialize, Deserialize)]
pub enum RelayMessage {
    /// The status and the headers. `whole` is the body, or `None` if the body follows as a stream.
    Head {
        status: u16,
        headers: Vec<(String, String)>,
        whole: Option<String>,
    },
    Chunk(String),
    // The name on the wire stays, since a worker's `ray.binary` may be an older build of the same version.
    #[serde(rename = "Bill")]
    Calls(CallRecords),
    End {
        is_broken: bool,
    },
}

/// The connection to the other gateway.
pub trait Relay: Send + Sync {
    /// Starts a call, and returns its number. `messages` is dropped if the other gateway is lost.
    fn send(&self, request: RelayedRequest, messages: mpsc::UnboundedSender<RelayMessage>) -> u64;

    /// Says that the call's trial is over, so that it is not tried again or waited for.
    fn withdraw(&self, call: u64);
}

fn to_pairs(headers: &HeaderMap, names: &[&str]) -> Vec<(String, String)> {
    let wanted = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    wanted.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))).collect()
}

fn from_pairs(pairs: &[(String, String)]) -> HeaderMap {
    pairs.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok())).collect()
}

impl RelayedRequest {
    pub(super) fn new(
        active: &ActiveCall,
        endpoint: Endpoint,
        body: Map<String, Value>,
        headers: &HeaderMap,
    ) -> Self {
        Self {
            account: active.log.account.clone(),
            endpoint,
            body,
            headers: to_pairs(headers, &FORWARDED_HEADERS),
        }
    }

    pub(super) fn headers(&self) -> HeaderMap {
        from_pairs(&self.headers)
    }
}

/// Runs on the caller's machine. It relays the call, records it in its token's log, and answers `caller`.
pub(super) async fn call(
    relay: Arc<dyn Relay>,
    active: ActiveCall,
    request: RelayedRequest,
    caller: oneshot::Sender<Response>,
) {
    let log = &*active.log;
    let mut caller = Some(caller);
    let mut stream = None;
    let trace_length = log.trace_length();
    let (sender, mut messages) = mpsc::unbounded_channel();
    // After a fault the trial gets no score, so more calls would be wasted.
    let mut open = match log.fault() {
        None => Some(relay.send(request, sender)),
        Some(_) => {
            // With no sender left, the loop below ends at once.
            drop(sender);
            None
        }
    };
    let is_broken = loop {
        if log.is_closed()
            && let Some(call) = open.take()
        {
            relay.withdraw(call);
        }
        let Ok(message) = tokio::time::timeout(POLL_INTERVAL, messages.recv()).await else { continue };
        match message {
            Some(RelayMessage::Head { status, headers, whole }) => {
                let body = match whole {
                    Some(whole) => Body::from(whole),
                    None => {
                        let (sender, mut chunks) = mpsc::unbounded_channel::<io::Result<String>>();
                        stream = Some(sender);
                        Body::from_stream(futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx)))
                    }
                };
                let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                let response = (status, from_pairs(&headers), body).into_response();
                if let Some(caller) = caller.take() {
                    let _ = caller.send(response);
                }
            }
            Some(RelayMessage::Chunk(text)) => {
                if let Some(stream) = &stream {
                    let _ = stream.send(Ok(text));
                }
            }
            Some(RelayMessage::Calls(CallRecords { calls, fault, warnings })) => {
                log.record_fault(fault);
                for warning in warnings {
                    log.warn(warning);
                }
                for mut call in calls {
                    call.trace_length = trace_length;
                    call.hung_up = caller.as_ref().is_some_and(oneshot::Sender::is_closed)
                        || stream.as_ref().is_some_and(mpsc::UnboundedSender::is_closed);
                    let request_bytes = call.request.to_string().len();
                    log.record(call, request_bytes);
                }
            }
            Some(RelayMessage::End { is_broken: broke }) => break broke,
            None => {
                log.record_fault(log.fault().or(Some(Fault::Outage("the driver was lost".into()))));
                break true;
            }
        }
    };
    if let Some((caller, fault)) = caller.zip(log.fault()) {
        let _ = caller.send(refusal_for(&fault));
    } else if let Some(stream) = stream.filter(|_| is_broken) {
        let _ = stream.send(Err(io::Error::other("the stream broke")));
    }
}

/// Runs on the machine that has the key. It delivers, as a series of messages, the response to the one call made with `token`.
pub(super) async fn send_answer(response: Response, token: &GatewayToken, deliver: impl Fn(RelayMessage)) {
    let mut has_sent_records = false;
    let mut deliver = |message: RelayMessage| {
        let records = token.take_calls();
        let has_news = !records.calls.is_empty() || !records.warnings.is_empty();
        if has_news || (records.fault.is_some() && !has_sent_records) {
            has_sent_records = true;
            deliver(RelayMessage::Calls(records));
        }
        deliver(message);
    };
    let (head, body) = response.into_parts();
    let status = head.status.as_u16();
    let headers = to_pairs(&head.headers, &["content-type", "x-should-retry"]);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut is_broken = false;
    if head.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
    {
        deliver(RelayMessage::Head { status, headers, whole: None });
        is_broken =
            forward_in_batches(body, CHUNK_INTERVAL, |bytes| deliver(RelayMessage::Chunk(text(bytes)))).await;
    } else {
        let whole = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        deliver(RelayMessage::Head { status, headers, whole: Some(text(&whole)) });
    }
    deliver(RelayMessage::End { is_broken });
}

/// Forwards a stream at most once per `interval`, but its start and its end without delay. Returns whether the stream
/// broke.
async fn forward_in_batches(body: Body, interval: Duration, mut forward: impl FnMut(&[u8])) -> bool {
    let mut chunks = body.into_data_stream();
    let mut held = Vec::new();
    let mut due = Instant::now();
    let is_broken = loop {
        let next =
            if held.is_empty() { Ok(chunks.next().await) } else { timeout_at(due, chunks.next()).await };
        match next {
            Ok(Some(Ok(bytes))) => held.extend_from_slice(&bytes),
            Ok(end) => break end.is_some(),
            Err(_) => {}
        }
        if !held.is_empty() && Instant::now() >= due {
            forward(&std::mem::take(&mut held));
            due = Instant::now() + interval;
        }
    };
    if !held.is_empty() {
        forward(&held);
    }
    is_broken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_stream() -> (mpsc::UnboundedSender<io::Result<&'static str>>, Body) {
        let (sender, mut chunks) = mpsc::unbounded_channel();
        (sender, Body::from_stream(futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx))))
    }

    fn finish(forwarding: impl Future<Output = bool>) -> bool {
        let bounded = async { tokio::time::timeout(Duration::from_secs(60), forwarding).await };
        tokio::runtime::Runtime::new().unwrap().block_on(bounded).unwrap()
    }

    #[test]
    fn a_stream_is_batched_and_keeps_what_came_before_it_broke() {
        let (sender, body) = open_stream();
        let mut seen = Vec::new();
        for text in ["a", "b", "c"] {
            sender.send(Ok(text)).unwrap();
        }
        sender.send(Err(io::Error::other("broke"))).unwrap();
        assert!(finish(
            forward_in_batches(body, Duration::from_secs(3600), |bytes| seen.push(bytes.to_vec()))
        ));
        assert_eq!(seen, [&b"a"[..], b"bc"]);
    }

    #[test]
    fn held_chunks_are_forwarded_while_the_stream_is_silent() {
        let (sender, body) = open_stream();
        let mut seen = Vec::new();
        for text in ["a", "b"] {
            sender.send(Ok(text)).unwrap();
        }
        let mut sender = Some(sender);
        let forwarding = forward_in_batches(body, Duration::from_millis(50), |bytes| {
            seen.extend_from_slice(bytes);
            if seen == b"ab" {
                // Dropping the sender ends the stream.
                sender.take();
            }
        });
        assert!(!finish(forwarding));
    }
}
