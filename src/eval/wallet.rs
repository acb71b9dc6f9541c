//! The run's spending, and the dollar cap. Money is set aside before a step starts, at the price seen so far.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{CallBudget, Hold};
use crate::process::locked;
use crate::store::{Journal, read_journal};

/// Sums of prices must not miss the cap by rounding.
pub const SLACK: f64 = 1e-9;

/// The next step does not fit under the cap.
#[derive(Debug, thiserror::Error)]
#[error("the next step does not fit under --max-usd")]
pub struct OutOfMoney;

/// What money is spent on. Each has its own price.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purchase {
    Proposal,
    /// Trials of the task with this id.
    Trials(String),
    /// Model calls of unknown price. Priced ones are booked to their task's trials.
    Calls,
}

/// Where a running job reports money that bought nothing: the wallet, or a worker's line to it.
pub trait Till: Sync {
    /// Books it. Fails if as much again would not fit.
    fn lose(&self, on: Purchase, usd: f64) -> Result<()>;
}

/// A line of `spend.jsonl`.
#[derive(Serialize, Deserialize)]
struct Entry {
    on: Purchase,
    /// 1 when a step starts, and -1 when its cost is known. What stays open was killed, or never said.
    open: i64,
    units: u64,
    usd: f64,
    /// What these units cost beside `usd`, in model calls that have lines of their own.
    #[serde(default)]
    prepaid: f64,
}

#[derive(Default)]
struct Account {
    open: i64,
    running: i64,
    units: u64,
    usd: f64,
    dearest: f64,
    /// Whether a step has ended, so that waiting would teach no more about the price.
    tried: bool,
}

impl Account {
    fn enter(&mut self, entry: &Entry) {
        self.open += entry.open;
        self.units += entry.units;
        self.usd += entry.usd;
        if entry.units > 0 {
            (self.dearest, self.tried) =
                (self.dearest.max((entry.usd + entry.prepaid) / entry.units as f64), true);
        }
    }

    fn mean(&self) -> f64 {
        self.usd / self.units.max(1) as f64
    }
}

#[derive(Default)]
struct Books {
    accounts: BTreeMap<Purchase, Account>,
    reserved: f64,
    running: usize,
    held_back: f64,
    /// The model calls in flight, and what is set aside for them.
    calls: usize,
    held_for_calls: f64,
    dearest_call: Option<f64>,
}

impl Books {
    fn read(file: &Path) -> Result<Self> {
        let mut books = Self::default();
        read_journal(file, |entry: Entry| books.enter(&entry)).map(|()| books)
    }

    fn spent(&self) -> Spent {
        let usd: f64 = self.accounts.values().map(|account| account.usd).sum();
        let unpriced_steps =
            self.accounts.values().map(|account| (account.open - account.running).max(0) as u64).sum();
        Spent {
            usd: (unpriced_steps == 0 || usd > 0.0).then_some((usd * 1e9).round() / 1e9 + 0.0),
            unpriced_steps,
        }
    }

    fn enter(&mut self, entry: &Entry) {
        // Only a model call is paid for without a unit being finished.
        if matches!(entry.on, Purchase::Trials(_)) && entry.units == 0 && entry.usd > 0.0 {
            self.dearest_call = Some(entry.usd.max(self.dearest_call.unwrap_or(0.0)));
        }
        self.accounts.entry(entry.on.clone()).or_default().enter(entry);
    }

    /// One unit at the dearest price and the rest at the mean. An untried task costs as the dearest other.
    fn quote(&self, on: &Purchase, units: usize) -> f64 {
        let quote = |account: &Account| account.dearest + account.mean() * units.saturating_sub(1) as f64;
        match self.accounts.get(on).filter(|account| account.tried) {
            Some(account) => quote(account),
            None if *on == Purchase::Proposal => 0.0,
            None => self
                .accounts
                .iter()
                .filter(|(on, _)| **on != Purchase::Proposal)
                .map(|(_, account)| quote(account))
                .fold(0.0, f64::max),
        }
    }

    /// What counts against the cap: a step of unknown cost is taken to be as dear as the dearest.
    fn charged(&self) -> f64 {
        self.accounts
            .values()
            .map(|account| account.usd + account.dearest * (account.open - account.running).max(0) as f64)
            .sum()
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
    /// What the account in `file` says. It is only read.
    pub fn read(file: &Path) -> Result<Self> {
        Books::read(file).map(|books| books.spent())
    }
}

/// The account of one run, resumes included.
pub struct Wallet {
    cap: Option<f64>,
    journal: Journal,
    books: Mutex<Books>,
    settled: Condvar,
}

/// Leave to take one step. If it is dropped without [`Ticket::close`], the step's cost is unknown.
pub struct Ticket<'a> {
    wallet: &'a Wallet,
    on: Purchase,
    reserved: f64,
    /// Free trials are not written down.
    written: bool,
    /// It stops being open and running in one step, or for a moment it would hide a killed step's cost.
    is_closed: bool,
    /// What was left under the cap, for a program that takes a limit of its own.
    pub allowance: Option<f64>,
}

/// A ticket for a step that has not begun, and so costs nothing if it is dropped.
pub struct Reserved<'a>(Option<Ticket<'a>>);

impl<'a> Reserved<'a> {
    /// The step begins.
    pub fn begin(mut self) -> Ticket<'a> {
        self.0.take().expect("it holds its ticket until it is dropped")
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        drop(self.0.take().map(|unused| unused.close(0, 0.0)));
    }
}

impl Wallet {
    /// Opens the account in `file`.
    pub fn open(file: &Path, cap: Option<f64>) -> Result<Self> {
        let books = Books::read(file)?;
        Ok(Self { cap, journal: Journal::open(file)?, books: Mutex::new(books), settled: Condvar::new() })
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        locked(&self.books)
    }

    /// Keeps this much of the cap out of reach, for steps that must come later.
    pub fn hold_back(&self, usd: f64) {
        self.books().held_back = usd;
    }

    /// The expected cost of this many units.
    pub fn quote(&self, on: &Purchase, units: usize) -> f64 {
        self.books().quote(on, units)
    }

    /// Whether the first step of this kind must be small, to learn its price under a cap.
    pub fn must_learn(&self, on: &Purchase) -> bool {
        self.cap.is_some() && !self.books().accounts.get(on).is_some_and(|account| account.tried)
    }

    /// Sets money aside for a step. Waits while running steps may yet make room, or show the price.
    pub fn reserve(&self, on: Purchase, units: usize) -> Result<Reserved<'_>> {
        let mut books = self.books();
        let (quote, allowance) = loop {
            let quote = books.quote(&on, units);
            let Some(cap) = self.cap else { break (quote, None) };
            let left = cap - books.held_back - books.charged() - books.reserved;
            let (tried, running) =
                books.accounts.get(&on).map_or((false, 0), |account| (account.tried, account.running));
            let is_free = quote == 0.0 && on != Purchase::Proposal;
            // Until some task has shown its price, they all look free, so only one may start.
            let knows_a_price =
                books.accounts.iter().any(|(on, account)| *on != Purchase::Proposal && account.tried);
            let is_blind = on != Purchase::Proposal && !knows_a_price && books.running > 0;
            if !is_blind && (tried || running == 0) && (is_free || (quote <= left + SLACK && left > SLACK)) {
                break (quote, Some(left));
            }
            if books.running == 0 {
                return Err(OutOfMoney.into());
            }
            books = self.settled.wait(books).unwrap_or_else(PoisonError::into_inner);
        };
        let written = quote > 0.0 || on == Purchase::Proposal;
        if written {
            self.journal.append([&Entry { on: on.clone(), open: 1, units: 0, usd: 0.0, prepaid: 0.0 }])?;
        }
        let account = books.accounts.entry(on.clone()).or_default();
        (account.open, account.running) = (account.open + 1, account.running + 1);
        (books.reserved, books.running) = (books.reserved + quote, books.running + 1);
        Ok(Reserved(Some(Ticket { wallet: self, on, reserved: quote, written, is_closed: false, allowance })))
    }

    /// What counts against a cap in the account in `file`, and the price of its dearest trial. It is only read.
    pub fn charges_in(file: &Path) -> Result<(f64, f64)> {
        let books = Books::read(file)?;
        let trials = books.accounts.iter().filter(|(on, _)| **on != Purchase::Proposal);
        Ok((books.charged(), trials.map(|(_, account)| account.dearest).fold(0.0, f64::max)))
    }

    /// What may yet be spent, running steps included. `None` without a cap.
    pub fn left(&self) -> Option<f64> {
        let books = self.books();
        self.cap.map(|cap| cap - books.held_back - books.charged())
    }

    /// Books a running step's lost try as a step of unknown cost, unless such steps have been free so far
    /// and it is not `surely_paid`. Fails if the steps that are running then no longer fit.
    pub fn write_off(&self, on: Purchase, surely_paid: bool) -> Result<()> {
        let mut books = self.books();
        if !surely_paid && books.accounts.get(&on).is_none_or(|account| account.dearest == 0.0) {
            return Ok(());
        }
        let entry = Entry { on, open: 1, units: 0, usd: 0.0, prepaid: 0.0 };
        books.enter(&entry);
        self.journal.append([&entry])?;
        self.must_fit(&books, books.reserved)
    }

    fn must_fit(&self, books: &Books, usd: f64) -> Result<()> {
        let is_over = |cap: f64| usd > 0.0 && books.charged() + books.held_back + usd > cap + SLACK;
        if self.cap.is_some_and(is_over) { Err(OutOfMoney.into()) } else { Ok(()) }
    }

    /// The total so far.
    pub fn spent(&self) -> Spent {
        self.books().spent()
    }
}

impl Till for Wallet {
    fn lose(&self, on: Purchase, usd: f64) -> Result<()> {
        let (mut books, entry) =
            (self.books(), Entry { on, open: 0, units: 0, usd: usd.max(0.0), prepaid: 0.0 });
        books.enter(&entry);
        self.journal.append([&entry])?;
        self.must_fit(&books, entry.usd)
    }
}

/// Calls run side by side while their worst cases fit. Near the cap they go one by one, at the dearest price so far.
impl CallBudget for Wallet {
    fn hold(&self, worst: f64) -> Hold {
        let mut books = self.books();
        let dearest = books.dearest_call.unwrap_or(0.0);
        let held = worst.max(dearest);
        if let Some(cap) = self.cap.filter(|_| worst > 0.0) {
            let left = cap - books.held_back - books.charged() - books.held_for_calls;
            if books.calls > 0 && (books.dearest_call.is_none() || held > left + SLACK) {
                return Hold::Wait;
            } else if left <= SLACK || dearest > left + SLACK {
                return Hold::Refused;
            }
        }
        (books.calls, books.held_for_calls) = (books.calls + 1, books.held_for_calls + held);
        Hold::Granted(held)
    }

    fn settle(&self, task: &str, held: f64, usd: Option<f64>) -> Result<()> {
        let mut books = self.books();
        books.calls -= 1;
        books.held_for_calls = if books.calls == 0 { 0.0 } else { books.held_for_calls - held };
        let (on, open, usd) = match usd {
            Some(usd) if usd > 0.0 => (Purchase::Trials(task.to_owned()), 0, usd),
            Some(_) => return Ok(()),
            None => (Purchase::Calls, 1, 0.0),
        };
        let entry = Entry { on, open, units: 0, usd, prepaid: 0.0 };
        books.enter(&entry);
        self.journal.append([&entry])
    }
}

impl Ticket<'_> {
    /// Records what finished units cost. `last` says that the step is over and nothing else is owed.
    fn enter(&mut self, units: usize, usd: f64, prepaid: f64, last: bool) -> Result<()> {
        // Sums in another order leave a trace of rounding.
        let owed = Some(usd - prepaid).filter(|&owed| prepaid == 0.0 || owed > SLACK).unwrap_or(0.0).max(0.0);
        let entry = |open| Entry { on: self.on.clone(), open, units: units as u64, usd: owed, prepaid };
        let mut books = self.wallet.books();
        books.accounts.entry(self.on.clone()).or_default().enter(&entry(0));
        self.is_closed = last;
        let used = self.reserved.min(usd.max(0.0));
        (books.reserved, self.reserved) = (books.reserved - used, self.reserved - used);
        if self.written || usd > 0.0 {
            self.wallet.journal.append([&entry(-i64::from(last && self.written))])?;
        }
        Ok(())
    }

    /// Pays for some finished units of a step that goes on. `prepaid` is the part that the gateway has booked.
    pub fn pay(&mut self, units: usize, usd: f64, prepaid: f64) -> Result<()> {
        self.enter(units, usd, prepaid, false)
    }

    /// Ends a step that cost something, but did not say how much.
    pub fn close_unpriced(mut self) -> Result<()> {
        if !std::mem::replace(&mut self.written, true) {
            self.wallet.journal.append([&Entry {
                on: self.on.clone(),
                open: 1,
                units: 0,
                usd: 0.0,
                prepaid: 0.0,
            }])?;
        }
        Ok(())
    }

    /// Fails if the step has used up what was set aside, and one more unit would not fit.
    pub fn may_go_on(&self) -> Result<()> {
        let books = self.wallet.books();
        let next = books.quote(&self.on, 1);
        if next <= self.reserved + SLACK {
            Ok(())
        } else {
            self.wallet.must_fit(&books, next + books.reserved - self.reserved)
        }
    }

    /// Ends the step with a last payment.
    pub fn close(mut self, units: usize, usd: f64) -> Result<()> {
        self.enter(units, usd, 0.0, true)?;
        if usd > 0.0 { self.wallet.journal.sync() } else { Ok(()) }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut books = self.wallet.books();
        (books.reserved, books.running) = (books.reserved - self.reserved, books.running - 1);
        let account = books.accounts.entry(self.on.clone()).or_default();
        (account.open, account.running) = (account.open - i64::from(self.is_closed), account.running - 1);
        // A step that was not written down is not remembered as unpriced either.
        if !self.written && account.open > account.running && account.usd == 0.0 {
            account.open = account.running;
        }
        self.wallet.settled.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_never_began_costs_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Wallet::open(&folder.path().join("spend.jsonl"), Some(9.0)).unwrap();
        let wallet = open();
        wallet.reserve(Purchase::Proposal, 1).unwrap().begin().close(1, 1.0).unwrap();
        drop(wallet.reserve(Purchase::Proposal, 1).unwrap());
        assert_eq!([wallet.left(), open().left()], [Some(8.0); 2]);
    }

    #[test]
    fn a_killed_step_still_counts_while_another_is_closing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Wallet::open(&folder.path().join("spend.jsonl"), Some(9.0)).unwrap();
        std::mem::forget(open().reserve(Purchase::Proposal, 1).unwrap());
        let wallet = open();
        let mut ticket = wallet.reserve(Purchase::Proposal, 1).unwrap().begin();
        ticket.enter(1, 1.0, 0.0, true).unwrap();
        assert_eq!(wallet.left(), Some(7.0));
        drop(ticket);
        assert_eq!(wallet.left(), Some(7.0));
    }

    #[test]
    fn a_killed_step_counts_at_the_dearest_price_after_a_resume() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Wallet::open(&folder.path().join("spend.jsonl"), Some(3.0)).unwrap();
        let first = open();
        std::mem::forget(first.reserve(Purchase::Proposal, 1).unwrap());
        let second = open();
        assert_eq!((second.spent().usd, second.spent().unpriced_steps), (None, 1));
        for _ in 0..2 {
            second.reserve(Purchase::Proposal, 1).unwrap().begin().close(1, 1.0).unwrap();
        }
        assert!(second.reserve(Purchase::Proposal, 1).is_err_and(|error| error.is::<OutOfMoney>()));
        assert!(second.reserve(Purchase::Trials("free".into()), 100).is_ok());
        assert_eq!((open().spent().usd, open().spent().unpriced_steps), (Some(2.0), 1));
    }
}
