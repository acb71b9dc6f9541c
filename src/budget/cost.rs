//! The terms in which work reports what it has cost.

use serde::{Deserialize, Serialize};

use super::Halt;
use crate::model::Account;

/// Sums of prices must not miss the cap by rounding.
pub const SLACK: f64 = 1e-9;

/// What money is spent on. Each has its own price.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purchase {
    Proposal,
    /// Trials of the task with this id.
    Trials(String),
    /// Runs of that task's `prepare_command`.
    Preparation(String),
    /// Model calls of unknown price. Priced ones are booked to their task.
    Calls,
}

impl From<Account> for Purchase {
    fn from(account: Account) -> Self {
        match account {
            Account::Proposal => Self::Proposal,
            Account::Trials(task) => Self::Trials(task),
            Account::Preparation(task) => Self::Preparation(task),
        }
    }
}

/// What one session of an agent adds to the spending.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charge {
    /// Nothing, and it says nothing about prices: the provider turned it away, or the gateway has booked calls of unknown
    /// price.
    Nothing,
    /// The gateway has booked this much for it, so it only shows a price.
    Prepaid(f64),
    Known(f64),
    Unknown,
}

/// What some work has cost, as far as that is known.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PartialCost {
    pub usd: f64,
    /// Whether `usd` is all that it cost.
    pub is_complete: bool,
}

/// Money that a batch spent without getting a trial for it, so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Loss {
    /// A trial that is under way has cost this much more. The batch goes on only if `needed_usd` then still fits.
    Advance { task: String, usd: f64, needed_usd: Option<f64> },
    /// A trial has reported a cost that cannot be read.
    Unreadable,
    /// The batch halts in the middle of a case, which its harness may have paid for without saying so.
    Unanswered,
    /// A try of this task cost this much, and will be repeated.
    Repeated { task: String, usd: f64 },
    /// A try of this task was cut off before it could say what it cost.
    CutOff { task: String, is_surely_paid: bool },
    /// The batch is about to halt, and its unfinished trial has cost this much.
    Halted(PartialCost),
}

/// Where a running batch reports its losses: to the budget, or from a worker to the machine that has the budget.
pub trait CostReporter {
    /// Books the loss. Fails if the batch can no longer go on under the cap.
    fn report(&mut self, loss: Loss) -> Result<(), Halt>;
}
