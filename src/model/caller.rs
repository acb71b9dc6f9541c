//! The way back to whoever made a call, and the errors that the gateway itself answers with.

use std::io;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::token::Fault;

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

/// Takes the answer to a call. Its end is held back until the call is recorded, so that a caller never has an answer
/// whose cost is still missing. The default is nobody, for a request of which only the outcome matters.
#[derive(Default)]
pub struct Caller {
    /// Takes the response. It is `None` once the head of a streamed response has been sent.
    head: Option<oneshot::Sender<Response>>,
    /// Takes the chunks of a streamed response.
    stream: Option<mpsc::UnboundedSender<io::Result<Bytes>>>,
    /// A response that is not streamed.
    pub whole: Option<Response>,
    /// The lines of a stream that have not been sent yet.
    pub unsent: Vec<u8>,
}

impl Caller {
    pub fn new(head: oneshot::Sender<Response>) -> Self {
        Self { head: Some(head), ..Self::default() }
    }

    /// Sends the head of a streamed response.
    pub fn begin_stream(&mut self, status: StatusCode, kind: HeaderValue) {
        let Some(head) = self.head.take() else { return };
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        let _ = head.send((status, [(header::CONTENT_TYPE, kind)], body).into_response());
        self.stream = Some(sender);
    }

    /// Whether part of an answer has been sent, so that no other answer can take its place.
    pub fn has_begun(&self) -> bool {
        self.stream.is_some()
    }

    /// Sends the lines that have come so far.
    pub fn flush(&mut self) {
        let lines = std::mem::take(&mut self.unsent);
        if let Some(stream) = self.stream.as_ref().filter(|_| !lines.is_empty()) {
            let _ = stream.send(Ok(lines.into()));
        }
    }

    /// Whether the caller hung up before it had any of the answer.
    pub fn has_given_up(&self) -> bool {
        self.head.as_ref().is_some_and(oneshot::Sender::is_closed)
    }

    pub fn has_hung_up(&self) -> bool {
        self.has_given_up() || self.stream.as_ref().is_some_and(mpsc::UnboundedSender::is_closed)
    }

    /// Sends the rest of the answer, or the fault in its place.
    pub fn finish(self, fault: Option<&Fault>) {
        if let Some((head, response)) = self.head.zip(fault.map(refusal_for).or(self.whole)) {
            let _ = head.send(response);
        } else if let Some(stream) = self.stream {
            let broken = |_| Err(io::Error::other("the stream broke"));
            let _ = stream.send(fault.map_or(Ok(self.unsent.into()), broken));
        }
    }
}
