//! Finds out whether a refusal is the request's own doing, or that of the account, the config or the provider.
//!
//! Providers use the same status for both, and change their words. So a refusal counts against a candidate only if
//! the provider still takes a request that is known to be good, and the refusal names the request or comes again.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::caller::Caller;
use super::client::{Exchange, Outcome};
use super::failure::Failure;
use super::request::{FrozenRequest, Route};
use super::token::Fault;
use super::tries::{Bill, Tries};
use crate::process::locked;

const THINKING_REMEDY: &str = "The harness's thinking budget does not fit in the model's `max_tokens`. Raise that, or \
    lower the budget, and start a new run.";
const THINKING_WARNING: &str = "a harness's thinking budget does not fit in the model's `max_tokens`, so it was lowered, \
    or thinking was turned off; raise `max_tokens` to measure the harness as it is written";

/// The latest test of the provider.
struct Control {
    route: Route,
    began: Instant,
    result: Result<(), Fault>,
}

/// What is known of the requests that a provider takes.
#[derive(Default)]
pub struct Blame {
    /// The shortest request that it has answered on each route.
    answered: Mutex<Vec<FrozenRequest>>,
    control: tokio::sync::Mutex<Option<Control>>,
    /// Whether the provider has answered a call of this run, or may have done so before a resume.
    has_worked: AtomicBool,
}

impl Blame {
    pub fn note_that_it_worked(&self) {
        self.has_worked.store(true, Ordering::Relaxed);
    }

    /// Sends a request. The outcome is a refusal only if the request itself is the cause. If another request had to
    /// be sent in its place, `request` becomes that one.
    pub async fn send(
        &self,
        tries: &mut Tries<'_>,
        request: &mut FrozenRequest,
        caller: &mut Caller,
    ) -> (Exchange, Bill) {
        let mut last = tries.send(request, caller).await;
        if let Outcome::Refused(failure) = &last.0.outcome
            && let Some(fitted) = request.with_thinking_fitted().filter(|_| !caller.has_begun())
        {
            // At the start of a run the user can still mend the config. Later, one proposal must not end the search.
            if !tries.client.has_answered() {
                let words = tries.client.describe(request.endpoint, failure);
                last.0.outcome = Outcome::Failed(Fault::Fatal(format!("{words}\n{THINKING_REMEDY}")));
                return last;
            }
            tries.log.warn(THINKING_WARNING.into());
            *request = fitted;
            last = tries.send(request, caller).await;
        }
        if let Outcome::Refused(failure) = &last.0.outcome
            && !(request.endpoint.counts_tokens && failure.is_unknown_path())
            && let Err(fault) = self.examine(tries, request, caller, &mut last).await
        {
            last.0.outcome = Outcome::Failed(fault);
        }
        if matches!(last.0.outcome, Outcome::Replied) && !request.endpoint.counts_tokens {
            self.note_that_it_worked();
            if request.may_be_replayed() {
                self.remember(request);
            }
        }
        last
    }

    fn remember(&self, request: &FrozenRequest) {
        let mut answered = locked(&self.answered);
        match answered.iter_mut().find(|known| known.route() == request.route()) {
            Some(known) if request.bytes.len() < known.bytes.len() => *known = request.clone(),
            Some(_) => {}
            None => answered.push(request.clone()),
        }
    }

    /// Puts the refusal in `last` to the test. A later try of the request takes its place, if the caller can have it.
    async fn examine(
        &self,
        tries: &mut Tries<'_>,
        request: &FrozenRequest,
        caller: &mut Caller,
        last: &mut (Exchange, Bill),
    ) -> Result<(), Fault> {
        let client = tries.client;
        if let Outcome::Refused(failure) = &last.0.outcome
            && failure.plainly_blames(request)
        {
            // It is not sent again, since providers hold flagged prompts against an account. But the same words may
            // come for every request, once a provider that has worked begins to refuse.
            let has_worked = self.has_worked.load(Ordering::Relaxed);
            return if has_worked { self.control(tries, request, failure).await } else { Ok(()) };
        }
        for needs_control in [false, true] {
            let Outcome::Refused(failure) = &last.0.outcome else { break };
            if needs_control {
                self.control(tries, request, failure).await?;
            }
            if caller.has_begun() {
                match tries.test(request).await {
                    Outcome::Refused(_) => {}
                    Outcome::Replied => {
                        return Err(Fault::Outage(client.describe(request.endpoint, failure)));
                    }
                    Outcome::Failed(fault) => return Err(fault),
                }
            } else {
                *last = tries.send(request, caller).await;
            }
        }
        let Outcome::Refused(failure) = &last.0.outcome else {
            tries.retries += 1;
            return Ok(());
        };
        // What is left under a limit may pay for a small request, and not for this one.
        if failure.says_spent() {
            return Err(client.fatal(request.endpoint, failure));
        }
        // A model may refuse a temperature only beside another setting, such as thinking.
        if request.forces_temperature {
            match tries.test(&request.without_temperature()).await {
                Outcome::Refused(_) => {}
                Outcome::Replied => return Err(client.fatal(request.endpoint, failure)),
                Outcome::Failed(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Fails unless the provider takes a good request now, just after it gave `failure` for `refused`.
    async fn control(
        &self,
        tries: &mut Tries<'_>,
        refused: &FrozenRequest,
        failure: &Failure,
    ) -> Result<(), Fault> {
        let refused_at = Instant::now();
        let route = refused.route();
        let mut latest = self.control.lock().await;
        // Calls that were refused together share a test. An older one is no proof: a limit may have been reached since.
        if let Some(shared) = latest.as_ref().filter(|it| it.route == route && it.began >= refused_at) {
            return shared.result.clone();
        }
        let began = Instant::now();
        let client = tries.client;
        let tiny = refused.tiny_twin(&client.model);
        let mut outcome = tries.test(&tiny).await;
        // The server may be picky about prompts, or lack an API that only this candidate uses.
        if !matches!(outcome, Outcome::Replied | Outcome::Failed(Fault::OutOfMoney))
            && let Some(known) = self.known_good(route)
            && matches!(tries.test(&known).await, Outcome::Replied)
        {
            outcome = Outcome::Replied;
        }
        let result = match outcome {
            Outcome::Replied => Ok(()),
            Outcome::Refused(own) if own.text == failure.text => Err(client.fatal(refused.endpoint, failure)),
            Outcome::Refused(own) => Err(Fault::Fatal(format!(
                "{}\nIt refuses a minimal request too: {}\n{}",
                client.describe(refused.endpoint, failure),
                own.text,
                own.remedy(&client.model)
            ))),
            Outcome::Failed(fault) => Err(fault),
        };
        *latest = Some(Control { route, began, result: result.clone() });
        result
    }

    /// A request that was answered on this route, or on another if this one has never worked.
    fn known_good(&self, route: Route) -> Option<FrozenRequest> {
        let answered = locked(&self.answered);
        answered.iter().find(|known| known.route() == route).or(answered.first()).cloned()
    }
}
