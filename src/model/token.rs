//! A pass: one caller's token, and the calls that were made with it.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reply::{Reply, Usage};
use crate::config::Api;
use crate::process::{Interrupted, check_interrupt, locked};

/// The most text that one pass keeps for its trace. Later calls keep only their figures.
const MOST_KEPT: usize = 16 << 20;

/// The answer to a request for money.
pub enum Hold {
    /// This much is set aside.
    Granted(f64),
    /// Calls in flight may yet leave room.
    Wait,
    Refused,
}

/// Whoever pays for calls.
pub trait CallBudget: Send + Sync {
    /// Sets money aside for a call that costs at most `worst`.
    fn hold(&self, worst: f64) -> Hold;

    /// Releases a hold and books the call to `account`. `usd` is `None` when the price is unknown.
    fn settle(&self, account: &str, held: f64, usd: Option<f64>) -> Result<()>;
}

/// Why a trial's result is not the candidate's own. The gravest comes last.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Fault {
    /// Worth another try.
    Outage(String),
    OutOfMoney,
    /// No call can succeed. The text has the remedy.
    Fatal(String),
}

/// One call, as the trace shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub api: Api,
    /// 0 if the provider gave none.
    pub status: u16,
    pub seconds: f64,
    pub retries: u32,
    #[serde(flatten)]
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub usage_estimated: bool,
    /// Whether the caller left before the end.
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
pub struct Bill {
    pub calls: Vec<Call>,
    pub fault: Option<Fault>,
}

impl Bill {
    /// Adds the calls of `other`, and keeps the graver fault.
    pub fn add(&mut self, other: Self) {
        self.calls.extend(other.calls);
        self.blame(other.fault);
    }

    fn blame(&mut self, fault: Option<Fault>) {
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
    bill: Bill,
    kept: usize,
    in_flight: usize,
    is_closed: bool,
}

/// The gateway's side of a pass.
pub(super) struct CallLog {
    pub account: String,
    trace: Option<Arc<File>>,
    state: Mutex<State>,
    idle: Condvar,
}

/// The live passes, by token.
pub(super) type CallLogs = Arc<Mutex<HashMap<String, Arc<CallLog>>>>;

/// A call in flight, for which its pass waits when it closes.
pub(super) struct Visit(pub Arc<CallLog>);

impl CallLog {
    /// Begins a call, unless the pass is closed.
    pub fn visit(self: &Arc<Self>) -> Option<Visit> {
        let mut state = locked(&self.state);
        state.in_flight += usize::from(!state.is_closed);
        (!state.is_closed).then(|| Visit(self.clone()))
    }

    pub fn is_closed(&self) -> bool {
        locked(&self.state).is_closed
    }

    pub fn fault(&self) -> Option<Fault> {
        locked(&self.state).bill.fault.clone()
    }

    pub fn blame(&self, fault: Option<Fault>) {
        locked(&self.state).bill.blame(fault);
    }

    pub fn trace_length(&self) -> u64 {
        self.trace.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |stat| stat.len())
    }

    /// Keeps a finished call, whose request was `request_bytes` long.
    pub fn record(&self, mut call: Call, request_bytes: usize) {
        let mut state = locked(&self.state);
        if state.kept > MOST_KEPT {
            call.request = "[… cut: the trace is too long …]".into();
            call.response = Reply::default();
        }
        state.kept += request_bytes + call.response.text.len();
        state.bill.calls.push(call);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        locked(&self.0.state).in_flight -= 1;
        self.0.idle.notify_all();
    }
}

/// Leave to call the model. The token dies with it.
pub struct GatewayToken {
    token: String,
    pub(super) tab: Arc<CallLog>,
    tabs: CallLogs,
}

impl GatewayToken {
    pub(super) fn new(tabs: &CallLogs, account: &str, trace: Option<Arc<File>>) -> Self {
        let token = format!("mh-{}", uuid::Uuid::new_v4().simple());
        let tab = Arc::new(CallLog {
            account: account.into(),
            trace,
            state: Mutex::default(),
            idle: Condvar::new(),
        });
        locked(tabs).insert(token.clone(), tab.clone());
        Self { token, tab, tabs: tabs.clone() }
    }

    /// What the caller gives as its API key.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The calls that have ended since the last bill. A fault stays on all later bills.
    pub fn bill(&self) -> Bill {
        let mut state = locked(&self.tab.state);
        state.kept = 0;
        Bill { calls: std::mem::take(&mut state.bill.calls), fault: state.bill.fault.clone() }
    }

    /// Refuses further calls, and gives up those that wait for money or for another try.
    pub fn shut(&self) {
        locked(&self.tab.state).is_closed = true;
    }

    /// Shuts it, waits for the calls that the provider is working on, and gives the last bill.
    pub fn close(self) -> Result<Bill, Interrupted> {
        self.settle()?;
        Ok(self.bill())
    }

    /// Shuts it, and waits until all its calls are booked.
    pub fn settle(&self) -> Result<(), Interrupted> {
        self.shut();
        let mut state = locked(&self.tab.state);
        while state.in_flight > 0 {
            check_interrupt()?;
            let waited = self.tab.idle.wait_timeout(state, Duration::from_millis(50));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(())
    }
}

impl Drop for GatewayToken {
    fn drop(&mut self) {
        self.shut();
        locked(&self.tabs).remove(&self.token);
    }
}
