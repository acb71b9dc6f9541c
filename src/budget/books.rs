//! The lines of `spend.jsonl`, and the totals and prices that follow from them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Purchase;
use crate::store::read_journal;

/// A line of `spend.jsonl`.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub on: Purchase,
    /// 1 when a step starts, and -1 when its cost is known. A step that stays open was killed, or reported no cost.
    pub open: i64,
    pub units: u64,
    pub usd: f64,
    /// What these units cost beside `usd`, in model calls that have lines of their own.
    #[serde(default)]
    pub prepaid: f64,
    /// What another run has paid for these units. It shows their price, and is not spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<f64>,
    /// Whether its units ran as one, so that a step of unknown cost may have cost as much as all of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_one_step: bool,
    /// Like `open`, for trials that look free when they start. It is 0 when they end with a cost perhaps unreported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_if_paid: Option<i64>,
}

impl Entry {
    /// A step whose cost is not known yet.
    pub fn opening(on: Purchase) -> Self {
        Self { open: 1, ..Self::payment(on, 0.0) }
    }

    /// Money that finishes no unit.
    pub fn payment(on: Purchase, usd: f64) -> Self {
        Self {
            on,
            open: 0,
            units: 0,
            usd,
            prepaid: 0.0,
            reused: None,
            is_one_step: false,
            open_if_paid: None,
        }
    }
}

/// The totals of one kind of purchase.
#[derive(Default)]
pub(super) struct PurchaseAccount {
    /// The steps whose cost is not known yet, running ones included.
    pub open: i64,
    pub running: i64,
    units: u64,
    pub usd: f64,
    reused: f64,
    /// The highest price of one unit so far.
    pub dearest: f64,
    /// The same for units that ran as one.
    dearest_step: f64,
    /// Whether a unit has been finished, so that there is a price.
    pub has_price: bool,
}

impl PurchaseAccount {
    pub fn enter(&mut self, entry: &Entry) {
        self.open += entry.open;
        self.units += entry.units;
        self.usd += entry.usd;
        let reused = entry.reused.unwrap_or(0.0);
        self.reused += reused;
        if entry.units > 0 {
            self.dearest = self.dearest.max((entry.usd + entry.prepaid + reused) / entry.units as f64);
            self.has_price = true;
        }
        if entry.is_one_step {
            self.dearest_step = self.dearest_step.max(entry.usd + entry.prepaid);
        }
    }

    /// The steps that ended without a known cost.
    fn unpriced_steps(&self) -> u64 {
        (self.open - self.running).max(0) as u64
    }

    /// One unit at the dearest price, and the rest at the mean.
    fn quote(&self, units: usize) -> f64 {
        let mean = (self.usd + self.reused) / self.units.max(1) as f64;
        self.dearest + mean * units.saturating_sub(1) as f64
    }
}

/// All accounts of a run.
#[derive(Default)]
pub(super) struct Books {
    accounts: BTreeMap<Purchase, PurchaseAccount>,
    pub dearest_call: Option<f64>,
    open_if_paid: i64,
    /// Whether some trials that looked free have ended, which shows whether they are.
    has_seen_trials_end: bool,
}

impl Books {
    pub fn read(file: &Path) -> Result<Self> {
        let mut books = Self::default();
        read_journal(file, |entry: Entry| books.enter(&entry))?;
        Ok(books)
    }

    pub fn enter(&mut self, entry: &Entry) {
        // Only a model call is paid for without a unit being finished.
        if matches!(entry.on, Purchase::Trials(_) | Purchase::Preparation(_))
            && entry.units == 0
            && entry.usd > 0.0
        {
            self.dearest_call = Some(entry.usd.max(self.dearest_call.unwrap_or(0.0)));
        }
        if let Some(change) = entry.open_if_paid {
            self.open_if_paid += change;
            self.has_seen_trials_end |= change <= 0;
        }
        self.account_mut(&entry.on).enter(entry);
    }

    pub fn account(&self, on: &Purchase) -> Option<&PurchaseAccount> {
        self.accounts.get(on)
    }

    pub fn account_mut(&mut self, on: &Purchase) -> &mut PurchaseAccount {
        self.accounts.entry(on.clone()).or_default()
    }

    pub fn trial_accounts(&self) -> impl Iterator<Item = &PurchaseAccount> {
        self.accounts_of(|on| matches!(on, Purchase::Trials(_) | Purchase::Calls))
    }

    pub fn preparation_accounts(&self) -> impl Iterator<Item = &PurchaseAccount> {
        self.accounts_of(|on| matches!(on, Purchase::Preparation(_)))
    }

    fn accounts_of(&self, is_wanted: fn(&Purchase) -> bool) -> impl Iterator<Item = &PurchaseAccount> {
        self.accounts.iter().filter(move |(on, _)| is_wanted(on)).map(|(_, account)| account)
    }

    pub fn has_price(&self, on: &Purchase) -> bool {
        self.account(on).is_some_and(|account| account.has_price)
    }

    /// The expected cost of this many units. A task without a price is taken to cost as much as the dearest other.
    pub fn quote(&self, on: &Purchase, units: usize) -> f64 {
        match self.account(on).filter(|account| account.has_price) {
            Some(account) => account.quote(units),
            None if *on == Purchase::Proposal => 0.0,
            None if matches!(on, Purchase::Preparation(_)) => {
                self.preparation_accounts().map(|account| account.quote(units)).fold(0.0, f64::max)
            }
            None => self.trial_accounts().map(|account| account.quote(units)).fold(0.0, f64::max),
        }
    }

    /// What counts against the cap. A step of unknown cost counts as much as the dearest of its kind.
    pub fn charged(&self) -> f64 {
        self.accounts
            .values()
            .map(|account| {
                account.usd + account.dearest.max(account.dearest_step) * account.unpriced_steps() as f64
            })
            .sum()
    }

    pub fn spent(&self) -> Spent {
        let usd: f64 = self.accounts.values().map(|account| account.usd).sum();
        let mut accounts = self.trial_accounts().chain(self.preparation_accounts());
        let may_be_paid = !self.has_seen_trials_end || accounts.any(|account| account.usd > 0.0);
        let unpriced_steps = match self.accounts.values().map(PurchaseAccount::unpriced_steps).sum() {
            // Once trials have a price they open steps of their own, which must not be counted twice.
            0 if may_be_paid => self.open_if_paid.max(0) as u64,
            steps => steps,
        };
        // An empty sum is -0, and adding 0 takes its sign away.
        let rounded = (usd * 1e9).round() / 1e9 + 0.0;
        Spent { usd: (unpriced_steps == 0 || usd > 0.0).then_some(rounded), unpriced_steps }
    }
}

/// What has been spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// `None` when there are steps of unknown cost and no known ones.
    pub usd: Option<f64>,
    pub unpriced_steps: u64,
}

impl Spent {
    /// Reads it from a run's `spend.jsonl`.
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Books::read(file)?.spent())
    }
}

/// What a run has used of a cap that it shares with other runs.
#[derive(Clone, Copy)]
pub struct Charges {
    pub usd: f64,
    pub dearest_trial: f64,
}

impl Charges {
    /// Reads them from a run's `spend.jsonl`, which unlike its leaderboard is current after a kill.
    pub fn read(file: &Path) -> Result<Self> {
        let books = Books::read(file)?;
        let dearest_trial = books.trial_accounts().map(|account| account.dearest).fold(0.0, f64::max);
        Ok(Self { usd: books.charged(), dearest_trial })
    }
}
