//! Model calls that one machine's gateway leaves to another's, which has the key, the cap and the queue.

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

use super::provider::{FORWARDED_HEADERS, refusal_for};
use super::token::{Bill, Fault, GatewayToken, Visit};
use crate::config::Api;

/// How often a call that is under way looks whether its trial is over.
const GLANCE: Duration = Duration::from_millis(50);
/// A piece costs the relay about as much as a whole call, so a stream does not go token by token.
const STREAM_PACE: Duration = Duration::from_millis(500);

/// A call, as its caller made it.
#[derive(Serialize, Deserialize)]
pub struct RelayedRequest {
    pub(super) account: String,
    pub(super) api: Api,
    pub(super) body: Map<String, Value>,
    headers: Vec<(String, String)>,
}

/// Part of what comes back. The bill comes before the end of the answer, as it does without a relay.
#[derive(Serialize, Deserialize)]
pub enum Piece {
    /// `whole` is the body, unless that is a stream.
    Head {
        status: u16,
        headers: Vec<(String, String)>,
        whole: Option<String>,
    },
    Chunk(String),
    Bill(Bill),
    End {
        is_broken: bool,
    },
}

/// The way to the other gateway.
pub trait Relay: Send + Sync {
    /// Starts a call, and returns its number. `pieces` is dropped if the other gateway is lost.
    fn send(&self, errand: RelayedRequest, pieces: mpsc::UnboundedSender<Piece>) -> u64;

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
    pub(super) fn new(visit: &Visit, api: Api, body: Map<String, Value>, headers: &HeaderMap) -> Self {
        Self { account: visit.0.account.clone(), api, body, headers: to_pairs(headers, &FORWARDED_HEADERS) }
    }

    pub(super) fn headers(&self) -> HeaderMap {
        from_pairs(&self.headers)
    }
}

/// The near end: has the call made, books it to the visit's pass, and answers `caller`.
pub(super) async fn call(
    relay: Arc<dyn Relay>,
    visit: Visit,
    errand: RelayedRequest,
    caller: oneshot::Sender<Response>,
) {
    let tab = &*visit.0;
    let mut caller = Some(caller);
    let mut stream = None;
    let trace_length = tab.trace_length();
    let (sender, mut pieces) = mpsc::unbounded_channel();
    // After a fault the trial is void, so more calls would be wasted.
    let mut open = tab.fault().is_none().then(|| relay.send(errand, sender));
    let is_broken = loop {
        if let Some(call) = open.take_if(|_| tab.is_closed()) {
            relay.withdraw(call);
        }
        let Ok(piece) = tokio::time::timeout(GLANCE, pieces.recv()).await else { continue };
        match piece {
            Some(Piece::Head { status, headers, whole }) => {
                let body = whole.map(Body::from).unwrap_or_else(|| {
                    let (sender, mut chunks) = mpsc::unbounded_channel::<io::Result<String>>();
                    stream = Some(sender);
                    Body::from_stream(futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx)))
                });
                let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                let response = (status, from_pairs(&headers), body).into_response();
                drop(caller.take().map(|caller| caller.send(response)));
            }
            Some(Piece::Chunk(text)) => drop(stream.as_ref().map(|stream| stream.send(Ok(text)))),
            Some(Piece::Bill(Bill { calls, fault })) => {
                tab.blame(fault);
                for mut call in calls {
                    call.trace_length = trace_length;
                    call.hung_up = caller.as_ref().is_some_and(oneshot::Sender::is_closed)
                        || stream.as_ref().is_some_and(mpsc::UnboundedSender::is_closed);
                    let request_bytes = call.request.to_string().len();
                    tab.record(call, request_bytes);
                }
            }
            Some(Piece::End { is_broken: broke }) => break broke,
            None => {
                tab.blame(tab.fault().or(Some(Fault::Outage("the driver was lost".into()))));
                break true;
            }
        }
    };
    if let Some((caller, fault)) = caller.zip(tab.fault()) {
        drop(caller.send(refusal_for(&fault)));
    } else if let Some(stream) = stream.filter(|_| is_broken) {
        drop(stream.send(Err(io::Error::other("the stream broke"))));
    }
}

/// The far end: takes apart the answer to the one call of `pass`.
pub(super) async fn report(response: Response, pass: &GatewayToken, deliver: impl Fn(Piece)) {
    let mut has_billed = false;
    let mut deliver = |piece: Piece| {
        let bill = pass.bill();
        if !bill.calls.is_empty() || (bill.fault.is_some() && !has_billed) {
            has_billed = true;
            deliver(Piece::Bill(bill));
        }
        deliver(piece);
    };
    let (head, body) = response.into_parts();
    let status = head.status.as_u16();
    let headers = to_pairs(&head.headers, &["content-type", "x-should-retry"]);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut is_broken = false;
    if head.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
    {
        deliver(Piece::Head { status, headers, whole: None });
        is_broken = gather(body, STREAM_PACE, |bytes| deliver(Piece::Chunk(text(bytes)))).await;
    } else {
        let whole = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        deliver(Piece::Head { status, headers, whole: Some(text(&whole)) });
    }
    deliver(Piece::End { is_broken });
}

/// Passes a stream on at most once per `pace`, but its start and its end at once. Returns whether it broke.
async fn gather(body: Body, pace: Duration, mut pass_on: impl FnMut(&[u8])) -> bool {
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
            pass_on(&std::mem::take(&mut held));
            due = Instant::now() + pace;
        }
    };
    if !held.is_empty() {
        pass_on(&held);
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

    fn finish(gathering: impl Future<Output = bool>) -> bool {
        let bounded = async { tokio::time::timeout(Duration::from_secs(60), gathering).await };
        tokio::runtime::Runtime::new().unwrap().block_on(bounded).unwrap()
    }

    #[test]
    fn a_stream_is_gathered_and_keeps_what_came_before_it_broke() {
        let (sender, body) = open_stream();
        let mut seen = Vec::new();
        ["a", "b", "c"].into_iter().for_each(|text| sender.send(Ok(text)).unwrap());
        sender.send(Err(io::Error::other("broke"))).unwrap();
        assert!(finish(gather(body, Duration::from_secs(3600), |bytes| seen.push(bytes.to_vec()))));
        assert_eq!(seen, [&b"a"[..], b"bc"]);
    }

    #[test]
    fn what_is_held_goes_on_while_the_stream_is_silent() {
        let (sender, body) = open_stream();
        let mut seen = Vec::new();
        ["a", "b"].into_iter().for_each(|text| sender.send(Ok(text)).unwrap());
        let mut sender = Some(sender);
        let gathering = gather(body, Duration::from_millis(50), |bytes| {
            seen.extend_from_slice(bytes);
            sender.take_if(|_| seen == b"ab");
        });
        assert!(!finish(gathering));
    }
}
