//! Makes one call to the provider: waits for its turn, has it sent, records it, and answers its caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

use super::blame::Blame;
use super::caller::{Caller, refusal};
use super::client::{Client, Outcome};
use super::failure::Failure;
use super::request::{FrozenRequest, tiny_request};
use super::token::{ActiveCall, Call, CallBudget, CallLog, Fault};
use super::tries::Tries;
use crate::config::{Api, ModelConfig, Retry};
use crate::process::locked;

const USED_UP_WARNING: &str = "the model reached its output limit before it gave any answer, as it does when \
    thinking uses the limit up; such trials count, so raise `max_tokens` or lower the reasoning effort";

/// The way to one model.
pub struct Provider {
    pub client: Client,
    /// Limits how many calls run at once.
    permits: Semaphore,
    backoff: Retry,
    budget: Arc<dyn CallBudget>,
    pub blame: Blame,
    /// The API of the latest call that was answered, or the provider's fault if that came later.
    latest: Mutex<Option<Result<Api, Fault>>>,
    /// The warning for each kind of refusal. It quotes the first one, so that its text stays the same.
    warnings: Mutex<HashMap<(StatusCode, String), String>>,
}

impl Provider {
    pub fn new(model: &ModelConfig, backoff: Retry, budget: Arc<dyn CallBudget>) -> Result<Self> {
        Ok(Self {
            client: Client::new(model)?,
            permits: Semaphore::new(model.concurrency),
            backoff: Retry { attempts: model.retries.saturating_add(1), ..backoff },
            budget,
            blame: Blame::default(),
            latest: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    /// Makes a call, records it in its token's log, and answers `caller`.
    pub async fn call(&self, active: ActiveCall, mut request: FrozenRequest, mut caller: Caller) {
        let log = &*active.log;
        let started = Instant::now();
        let trace_length = log.trace_length();
        let _permit = self.permits.acquire().await;
        let mut tries = Tries::new(&self.client, &*self.budget, self.backoff, log);
        let (mut exchange, bill) = self.blame.send(&mut tries, &mut request, &mut caller).await;
        if !tries.has_sent {
            caller.whole = Some(refusal(StatusCode::UNAUTHORIZED, "this key's trial is over"));
            return caller.finish(log.fault().as_ref());
        }

        if matches!(exchange.outcome, Outcome::Replied) && tries.retries > 0 && caller.has_given_up() {
            let problem = "the harness gave up on a call while the model's server was turning it away";
            exchange.outcome = Outcome::Failed(Fault::Outage(problem.into()));
        }
        let (error, fault) = match exchange.outcome {
            Outcome::Replied => {
                if exchange.reply.is_used_up() {
                    log.warn(USED_UP_WARNING.into());
                }
                if !request.endpoint.counts_tokens {
                    *locked(&self.latest) = Some(Ok(request.endpoint.api));
                }
                (None, None)
            }
            Outcome::Refused(failure) => {
                log.warn(self.warning_of(&failure));
                (Some(failure.text), None)
            }
            Outcome::Failed(Fault::OutOfMoney) => (None, Some(Fault::OutOfMoney)),
            Outcome::Failed(ref fault @ (Fault::Outage(ref problem) | Fault::Fatal(ref problem))) => {
                *locked(&self.latest) = Some(Err(fault.clone()));
                (Some(problem.clone()), Some(fault.clone()))
            }
        };
        let call = Call {
            api: request.endpoint.api,
            counts_tokens: request.endpoint.counts_tokens,
            status: exchange.status,
            seconds: started.elapsed().as_micros() as f64 / 1e6,
            retries: tries.retries,
            usage: bill.usage,
            cost_usd: bill.usd,
            extra_usd: tries.usd - bill.usd.unwrap_or(0.0),
            usage_estimated: bill.is_estimated,
            hung_up: caller.has_hung_up(),
            request: request.body,
            response: exchange.reply,
            error,
            trace_length,
        };
        log.record_fault(fault.clone());
        log.record(call, request.bytes.len());
        caller.finish(fault.as_ref());
    }

    fn warning_of(&self, failure: &Failure) -> String {
        let Failure { status, text, .. } = failure;
        let first = || {
            format!("the model's server objects to a request itself, so its trial counts ({status}): {text}")
        };
        locked(&self.warnings).entry((*status, failure.kind())).or_insert_with(first).clone()
    }

    /// An API on which the provider takes requests. The latest call says so if there was one, and otherwise a tiny
    /// request is sent to each of `apis` in turn.
    pub async fn working_api(&self, log: &CallLog, apis: &[Api]) -> Result<Api, Fault> {
        if let Some(latest) = locked(&self.latest).clone() {
            return latest;
        }
        // Someone is waiting to hear of an outage.
        let backoff = Retry { attempts: self.backoff.attempts.min(2), ..self.backoff };
        let mut faults = Vec::new();
        for &api in apis {
            let request = tiny_request(&self.client.model, (api, false), None, &HeaderMap::new());
            let mut tries = Tries::new(&self.client, &*self.budget, backoff, log);
            let (exchange, _) = tries.send(&request, &mut Caller::default()).await;
            let fault = match exchange.outcome {
                Outcome::Replied => return Ok(api),
                Outcome::Refused(failure) => self.client.fatal(request.endpoint, &failure),
                Outcome::Failed(fault) => fault,
            };
            faults.push((matches!(exchange.status, 404 | 405 | 501), fault));
        }
        // An API that the server has says more of what is wrong than one that it lacks.
        let telling = faults.into_iter().min_by_key(|(is_missing, _)| *is_missing);
        Err(telling.map_or_else(|| Fault::Fatal("no API was tried".into()), |(_, fault)| fault))
    }
}
