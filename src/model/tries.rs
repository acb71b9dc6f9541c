//! Sends the requests of one call: sets money aside for each, books what it may have cost, and retries an outage.

use std::time::{Duration, Instant};

use super::caller::Caller;
use super::client::{Client, Exchange, Outcome};
use super::request::FrozenRequest;
use super::token::{CallBudget, CallLog, Fault, ReserveOutcome};
use super::usage::Usage;
use crate::config::Retry;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// The longest `Retry-After` that is waited for in full, as in OpenAI's SDK.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(120);
/// How often a waiting call checks whether it may continue.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const ESTIMATE_WARNING: &str = "the model's server did not say in full what some calls used, or gave no reply after \
    it may have charged for one; their cost is an estimate, and the provider's bill may be higher";

/// What one request cost.
#[derive(Clone, Copy)]
pub struct Bill {
    pub usage: Usage,
    /// `None` when the price is unknown.
    pub usd: Option<f64>,
    pub is_estimated: bool,
}

impl Bill {
    fn nothing() -> Self {
        Self { usage: Usage::default(), usd: Some(0.0), is_estimated: false }
    }
}

/// The requests that one call takes.
pub struct Tries<'a> {
    pub client: &'a Client,
    budget: &'a dyn CallBudget,
    backoff: Retry,
    pub log: &'a CallLog,
    /// Whether any request has been sent.
    pub has_sent: bool,
    /// How many requests were repeated because the provider had failed.
    pub retries: u32,
    /// What all requests of known price have cost.
    pub usd: f64,
}

impl<'a> Tries<'a> {
    pub fn new(client: &'a Client, budget: &'a dyn CallBudget, backoff: Retry, log: &'a CallLog) -> Self {
        Self { client, budget, backoff, log, has_sent: false, retries: 0, usd: 0.0 }
    }

    /// Tries until the outcome is no outage, the retries run out, or the trial ends. Returns the last try.
    pub async fn send(&mut self, request: &FrozenRequest, caller: &mut Caller) -> (Exchange, Bill) {
        let mut failures = 0;
        loop {
            let (exchange, bill) = self.send_once(request, caller).await;
            failures += 1;
            let may_repeat = matches!(exchange.outcome, Outcome::Failed(Fault::Outage(_)))
                && exchange.should_retry != Some(false)
                && !caller.has_begun()
                && self.log.fault().is_none();
            let Some(wait) = self.backoff.wait_after(failures).filter(|_| may_repeat) else {
                return (exchange, bill);
            };
            // The wait is varied at random, so that calls that were refused together are not retried together.
            let spread = 1.0 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0;
            let asked = exchange.retry_after.unwrap_or_default().min(LONGEST_ASKED_WAIT);
            let until = Instant::now() + wait.mul_f64(spread).min(LONGEST_BACKOFF).max(asked);
            while Instant::now() < until {
                if self.log.is_closed() {
                    return (exchange, bill);
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            self.retries += 1;
        }
    }

    /// The outcome of a request whose reply nobody needs.
    pub async fn test(&mut self, request: &FrozenRequest) -> Outcome {
        self.send(request, &mut Caller::default()).await.0.outcome
    }

    async fn send_once(&mut self, request: &FrozenRequest, caller: &mut Caller) -> (Exchange, Bill) {
        let prices = self.client.model.usd_per_million;
        let bytes = request.bytes.len();
        let paid = prices.filter(|_| !request.endpoint.counts_tokens);
        // A token is at least one byte long, so the request's length bounds its input tokens.
        let worst = paid.map_or(0.0, |prices| prices.cost(bytes as u64, 0, request.most_output));
        let held = match self.reserve(worst).await {
            Ok(held) => held,
            Err(fault) => return (Exchange::new(Outcome::Failed(fault)), Bill::nothing()),
        };
        self.has_sent = true;
        let mut exchange = self.client.send(request, caller).await;

        let mut bill = Bill::nothing();
        if exchange.may_be_billed {
            (bill.usage, bill.is_estimated) = exchange.reply.usage(bytes);
            bill.usd = prices.map(|prices| bill.usage.cost(&prices));
        }
        self.usd += bill.usd.unwrap_or(0.0);
        let mut marked = Ok(());
        if bill.is_estimated && worst > 0.0 {
            self.log.warn(ESTIMATE_WARNING.into());
            marked = self.budget.mark_estimate();
        }
        if let Err(error) = self.budget.settle(&self.log.account, held, bill.usd).and(marked) {
            exchange.outcome = Outcome::Failed(Fault::Fatal(format!("{error:#}")));
        }
        (exchange, bill)
    }

    /// Waits until the budget has set money aside for a request.
    async fn reserve(&self, worst: f64) -> Result<f64, Fault> {
        loop {
            // After a fault the trial gets no score, so more requests would be wasted.
            if let Some(fault) = self.log.fault() {
                return Err(fault);
            }
            // A call that has begun goes on, since its trial waits to learn who is to blame for a refusal.
            if self.log.is_closed() && !self.has_sent {
                return Err(Fault::Outage("this key's trial is over".into()));
            }
            match self.budget.reserve(worst) {
                ReserveOutcome::Granted(held) => return Ok(held),
                ReserveOutcome::Wait => tokio::time::sleep(POLL_INTERVAL).await,
                ReserveOutcome::Refused => self.log.record_fault(Some(Fault::OutOfMoney)),
            }
        }
    }
}
