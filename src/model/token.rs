//! A gateway token, which lets one caller use the model, and the log of the calls that were made with it.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reply::Reply;
use super::usage::Usage;
use crate::config::Api;
use crate::process::{Interrupted, check_interrupt, locked};

/// The most bytes of text that one token keeps for its trace. Calls beyond that keep only their figures.
const MOST_KEPT_BYTES: usize = 16 << 20;

/// The budget's answer to a request to set money aside.
pub enum ReserveOutcome {
    /// This much is set aside.
    Granted(f64),
    /// There is no room now, but calls that are still running may cost less than was set aside for them.
    Wait,
    Refused,
}

/// What a call is charged to, with the id of the task.
#[derive(Clone, Serialize, Deserialize)]
pub enum Account {
    /// The calls of a proposer, which belong to no task.
    Proposal,
    Trials(String),
    Preparation(String),
}

/// The budget that pays for calls.
pub trait CallBudget: Send + Sync {
    /// Sets money aside for a call that costs at most `worst`.
    fn reserve(&self, worst: f64) -> ReserveOutcome;

    /// Releases the money that was set aside, and charges the call to `account`. `usd` is `None` when the price is
    /// unknown.
    fn settle(&self, account: &Account, held: f64, usd: Option<f64>) -> Result<()>;

    /// Notes that a call's cost is only an estimate, so that the total is not shown as exact.
    fn mark_estimate(&self) -> Result<()>;
}

/// A failure that is not the candidate's, so that its trial gets no score. Later variants are more serious.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Fault {
    /// The provider failed, and may work on another try.
    Outage(String),
    OutOfMoney,
    /// No call can succeed. The text says how to fix that.
    Fatal(String),
}

/// One call, as the trace shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub api: Api,
    /// Whether it only asked for a count of tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_tokens: bool,
    /// The HTTP status, or 0 if the provider gave none.
    pub status: u16,
    pub seconds: f64,
    pub retries: u32,
    #[serde(flatten)]
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    /// What failed tries and tests of a refusal cost. The run pays for that, but it is not the candidate's cost.
    #[serde(default)]
    pub extra_usd: f64,
    pub usage_estimated: bool,
    /// Whether the caller closed the connection before the end of the answer.
    pub hung_up: bool,
    pub request: Value,
    pub response: Reply,
    pub error: Option<String>,
    /// The length of the caller's own trace when the call began.
    #[serde(skip)]
    pub trace_length: u64,
}

/// Finished calls, in the order in which they ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CallRecords {
    pub calls: Vec<Call>,
    pub fault: Option<Fault>,
    /// What the user should know of these calls.
    #[serde(default)]
    pub warnings: BTreeSet<String>,
}

impl CallRecords {
    /// Adds the calls of `other`, and keeps the more serious of the two faults.
    pub fn add(&mut self, other: Self) {
        self.calls.extend(other.calls);
        self.warnings.extend(other.warnings);
        self.record_fault(other.fault);
    }

    fn record_fault(&mut self, fault: Option<Fault>) {
        if fault > self.fault {
            self.fault = fault;
        }
    }

    /// What the calls of known price cost.
    pub fn usd(&self) -> f64 {
        (self.calls.iter().filter_map(|call| call.cost_usd).sum::<f64>() * 1e12).round() / 1e12 + 0.0
    }
}

#[derive(Default)]
struct State {
    records: CallRecords,
    kept_bytes: usize,
    in_flight: usize,
    is_closed: bool,
}

/// The calls that were made with one token. The token and the gateway share it.
pub(super) struct CallLog {
    pub account: Account,
    trace: Option<Arc<File>>,
    state: Mutex<State>,
    idle: Condvar,
}

/// The logs of the live tokens, by the token's text.
pub(super) type CallLogs = Arc<Mutex<HashMap<String, Arc<CallLog>>>>;

/// A call that is running. A token that is being closed waits until all of these are dropped.
pub(super) struct ActiveCall {
    pub log: Arc<CallLog>,
}

impl CallLog {
    /// Begins a call, unless the token is closed.
    pub fn begin_call(self: &Arc<Self>) -> Option<ActiveCall> {
        let mut state = locked(&self.state);
        if state.is_closed {
            return None;
        }
        state.in_flight += 1;
        Some(ActiveCall { log: self.clone() })
    }

    pub fn is_closed(&self) -> bool {
        locked(&self.state).is_closed
    }

    pub fn fault(&self) -> Option<Fault> {
        locked(&self.state).records.fault.clone()
    }

    pub fn record_fault(&self, fault: Option<Fault>) {
        locked(&self.state).records.record_fault(fault);
    }

    pub fn warn(&self, warning: String) {
        locked(&self.state).records.warnings.insert(warning);
    }

    pub fn trace_length(&self) -> u64 {
        self.trace.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |stat| stat.len())
    }

    /// Keeps a finished call, whose request was `request_bytes` long.
    pub fn record(&self, mut call: Call, request_bytes: usize) {
        let mut state = locked(&self.state);
        if state.kept_bytes > MOST_KEPT_BYTES {
            call.request = "[… cut: the trace is too long …]".into();
            call.response = Reply::default();
        }
        state.kept_bytes += request_bytes + call.response.text.len();
        state.records.calls.push(call);
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        locked(&self.log.state).in_flight -= 1;
        self.log.idle.notify_all();
    }
}

/// Permission to call the model. The gateway refuses the token once this is dropped.
pub struct GatewayToken {
    token: String,
    pub(super) log: Arc<CallLog>,
    logs: CallLogs,
}

impl GatewayToken {
    pub(super) fn new(logs: &CallLogs, account: Account, trace: Option<Arc<File>>) -> Self {
        let token = format!("mh-{}", uuid::Uuid::new_v4().simple());
        let log = Arc::new(CallLog { account, trace, state: Mutex::default(), idle: Condvar::new() });
        locked(logs).insert(token.clone(), log.clone());
        Self { token, log, logs: logs.clone() }
    }

    /// What the caller gives as its API key.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Whether a call has met a fault, after which all further calls are refused.
    pub fn has_fault(&self) -> bool {
        self.log.fault().is_some()
    }

    /// Takes the calls that have ended since this was last called. A fault is also part of every later result.
    pub fn take_calls(&self) -> CallRecords {
        let mut state = locked(&self.log.state);
        state.kept_bytes = 0;
        let fault = state.records.fault.clone();
        std::mem::replace(&mut state.records, CallRecords { fault, ..CallRecords::default() })
    }

    /// Refuses further calls, and cancels those that are waiting for money or for another try.
    pub fn revoke(&self) {
        locked(&self.log.state).is_closed = true;
    }

    /// Refuses further calls, waits for those that the provider is working on, and returns the calls that were not
    /// taken yet.
    pub fn close(self) -> Result<CallRecords, Interrupted> {
        self.revoke_and_wait()?;
        Ok(self.take_calls())
    }

    /// Refuses further calls, and waits until all running calls are recorded.
    pub fn revoke_and_wait(&self) -> Result<(), Interrupted> {
        self.revoke();
        let mut state = locked(&self.log.state);
        while state.in_flight > 0 {
            check_interrupt()?;
            let waited = self.log.idle.wait_timeout(state, Duration::from_millis(50));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(())
    }
}

impl Drop for GatewayToken {
    fn drop(&mut self) {
        self.revoke();
        locked(&self.logs).remove(&self.token);
    }
}
