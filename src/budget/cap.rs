//! Holds a run to its dollar cap. Money is set aside before a step starts, at the price seen so far.

use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::books::{Books, Entry};
use super::{Charge, Halt, Purchase, SLACK, Spent};
use crate::model::{Account, CallBudget, ReserveOutcome};
use crate::process::locked;
use crate::store::Journal;

/// The books, and what is set aside for work that is under way or still to come.
#[derive(Default)]
struct State {
    books: Books,
    running_steps: usize,
    reserved: f64,
    held_back: f64,
    running_calls: usize,
    held_for_calls: f64,
}

/// The spending of one run, resumes included.
pub struct Budget {
    cap: Option<f64>,
    journal: Journal,
    state: Mutex<State>,
    step_ended: Condvar,
}

/// The money set aside for a running step. If it is dropped without being closed, the step's cost is unknown.
pub struct Reservation<'a> {
    budget: &'a Budget,
    on: Purchase,
    reserved: f64,
    /// Whether the step has an opening line in the journal. Trials that look free get none.
    is_written: bool,
    /// The account learns of this only on drop, so that it never counts a step as running but not open.
    is_closed: bool,
    /// Whether its units run as one, as a suite's cases do.
    pub is_one_step: bool,
    /// What was left under the cap, for a program that takes a limit of its own.
    pub allowance: Option<f64>,
}

/// A reservation for a step that has not begun, and so costs nothing if it is dropped.
pub struct PendingReservation<'a>(Option<Reservation<'a>>);

impl<'a> PendingReservation<'a> {
    /// Opens the step in the journal although it has no price yet, so that a kill leaves its cost unknown.
    pub fn write_down(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), Reservation::write_down)
    }

    /// The step begins.
    pub fn begin(mut self) -> Reservation<'a> {
        self.0.take().expect("it holds its reservation until it is dropped")
    }
}

/// Trials under way that look free. If they are killed and trials turn out to cost money, the total is not known.
pub struct UnpricedWork<'a> {
    budget: &'a Budget,
    on: Purchase,
}

impl UnpricedWork<'_> {
    fn enter(&self, change: i64) -> Result<()> {
        let entry = Entry { open_if_paid: Some(change), ..Entry::payment(self.on.clone(), 0.0) };
        self.budget.book(&mut self.budget.state(), &entry)
    }

    /// The trials have ended. `is_all_reported` says that each had the chance to report its cost.
    pub fn end(self, is_all_reported: bool) -> Result<()> {
        self.enter(-i64::from(is_all_reported))
    }
}

impl Drop for PendingReservation<'_> {
    fn drop(&mut self) {
        if let Some(unused) = self.0.take() {
            // If this cannot be written, the step counts as one of unknown cost.
            let _ = unused.close(0, 0.0);
        }
    }
}

impl Budget {
    /// Opens the journal in `file`.
    pub fn open(file: &Path, cap: Option<f64>) -> Result<Self> {
        let state = State { books: Books::read(file)?, ..State::default() };
        Ok(Self { cap, journal: Journal::open(file)?, state: Mutex::new(state), step_ended: Condvar::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn left_in(&self, state: &State) -> Option<f64> {
        self.cap.map(|cap| cap - state.held_back - state.books.charged())
    }

    fn book(&self, state: &mut State, entry: &Entry) -> Result<()> {
        state.books.enter(entry);
        self.journal.append([entry])
    }

    fn must_fit(&self, state: &State, usd: f64) -> Result<(), Halt> {
        let is_over = |cap: f64| usd > 0.0 && state.books.charged() + state.held_back + usd > cap + SLACK;
        if self.cap.is_some_and(is_over) { Err(Halt::OutOfMoney) } else { Ok(()) }
    }

    /// Keeps this much of the cap out of reach, for steps that must come later.
    pub fn hold_back(&self, usd: f64) {
        self.state().held_back = usd;
    }

    /// The expected cost of this many units.
    pub fn quote(&self, on: &Purchase, units: usize) -> f64 {
        self.state().books.quote(on, units)
    }

    /// Whether steps of this kind have cost something so far.
    pub fn is_paid(&self, on: &Purchase) -> bool {
        self.state().books.account(on).is_some_and(|account| account.dearest > 0.0)
    }

    /// Notes that trials are about to run, if any of them look free and so will open no step in the journal.
    pub fn begin_unpriced_work(
        &self,
        mut purchases: impl Iterator<Item = Purchase>,
    ) -> Result<Option<UnpricedWork<'_>>> {
        let Some(on) = purchases.find(|on| self.quote(on, 1) == 0.0) else { return Ok(None) };
        let work = UnpricedWork { budget: self, on };
        work.enter(1)?;
        Ok(Some(work))
    }

    /// Whether the first step of this kind must be small, to learn its price under a cap.
    pub fn must_learn_price(&self, on: &Purchase) -> bool {
        self.cap.is_some() && !self.state().books.has_price(on)
    }

    /// What may yet be spent, running steps included. `None` without a cap.
    pub fn left(&self) -> Option<f64> {
        self.left_in(&self.state())
    }

    /// What counts against the cap so far.
    pub fn charged(&self) -> f64 {
        self.state().books.charged()
    }

    /// The known cost of all trials and preparations so far.
    pub fn spent_on_trials(&self) -> f64 {
        let books = &self.state().books;
        books.trial_accounts().chain(books.preparation_accounts()).map(|account| account.usd).sum()
    }

    /// The total so far.
    pub fn spent(&self) -> Spent {
        self.state().books.spent()
    }

    /// Sets money aside for a step. Waits while running steps may yet make room, or show the price.
    pub fn reserve(&self, on: Purchase, units: usize) -> Result<PendingReservation<'_>, Halt> {
        let mut state = self.state();
        let (quote, allowance) = loop {
            let quote = state.books.quote(&on, units);
            let Some(left) = self.left_in(&state).map(|left| left - state.reserved) else {
                break (quote, None);
            };
            let is_free = quote == 0.0 && on != Purchase::Proposal;
            let fits = is_free || (quote <= left + SLACK && left > SLACK);
            if fits && !state.is_learning_price(&on) {
                break (quote, Some(left));
            }
            if state.steps_to_wait_for(&on) == 0 {
                return Err(Halt::OutOfMoney);
            }
            state = self.step_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        let is_written = quote > 0.0 || on == Purchase::Proposal;
        if is_written {
            self.journal.append([&Entry::opening(on.clone())])?;
        }
        let account = state.books.account_mut(&on);
        account.open += 1;
        account.running += 1;
        state.reserved += quote;
        state.running_steps += 1;
        let reservation = Reservation {
            budget: self,
            on,
            reserved: quote,
            is_written,
            is_closed: false,
            is_one_step: false,
            allowance,
        };
        Ok(PendingReservation(Some(reservation)))
    }

    /// Notes the price of units that another run has paid for.
    pub fn note_reused(&self, on: Purchase, units: u64, usd: f64) -> Result<()> {
        self.book(&mut self.state(), &Entry { units, reused: Some(usd), ..Entry::payment(on, 0.0) })
    }

    /// Books money that bought nothing. Fails if as much again would not fit.
    pub fn lose(&self, on: Purchase, usd: f64) -> Result<(), Halt> {
        let mut state = self.state();
        let entry = Entry::payment(on, usd.max(0.0));
        self.book(&mut state, &entry)?;
        self.must_fit(&state, entry.usd)
    }

    /// Books a running step's lost try as a step of unknown cost, unless such steps have been free so far
    /// and it is not `is_surely_paid`. Fails if the steps that are running then no longer fit.
    pub fn write_off(&self, on: Purchase, is_surely_paid: bool) -> Result<(), Halt> {
        let mut state = self.state();
        if !is_surely_paid && state.books.account(&on).is_none_or(|account| account.dearest == 0.0) {
            return Ok(());
        }
        self.book(&mut state, &Entry::opening(on))?;
        self.must_fit(&state, state.reserved)
    }
}

impl State {
    /// Whether a running step is about to show a price that this purchase must wait for.
    fn is_learning_price(&self, on: &Purchase) -> bool {
        let own_is_running = self.books.account(on).is_some_and(|account| account.running != 0);
        // Until some task has shown its price, they all look free, so only one may start.
        let all_look_free = *on != Purchase::Proposal && !self.books.trial_accounts().any(|it| it.has_price);
        (own_is_running && !self.books.has_price(on)) || (all_look_free && self.steps_to_wait_for(on) > 0)
    }

    /// How many running steps this purchase can wait for. A proposal may itself be waiting for the trials of `try`.
    fn steps_to_wait_for(&self, on: &Purchase) -> usize {
        let proposals = self.books.account(&Purchase::Proposal).filter(|_| *on != Purchase::Proposal);
        self.running_steps - proposals.map_or(0, |account| account.running as usize)
    }
}

/// Calls run side by side while their worst cases fit. Near the cap they go one by one, at the dearest price so far.
impl CallBudget for Budget {
    fn reserve(&self, worst: f64) -> ReserveOutcome {
        let mut state = self.state();
        let dearest = state.books.dearest_call.unwrap_or(0.0);
        let held = worst.max(dearest);
        if let Some(left) = self.left_in(&state).filter(|_| worst > 0.0) {
            let left = left - state.held_for_calls;
            if state.running_calls > 0 && (state.books.dearest_call.is_none() || held > left + SLACK) {
                return ReserveOutcome::Wait;
            } else if left <= SLACK || dearest > left + SLACK {
                return ReserveOutcome::Refused;
            }
        }
        state.running_calls += 1;
        state.held_for_calls += held;
        ReserveOutcome::Granted(held)
    }

    fn settle(&self, account: &Account, held: f64, usd: Option<f64>) -> Result<()> {
        let mut state = self.state();
        state.running_calls -= 1;
        state.held_for_calls = if state.running_calls == 0 { 0.0 } else { state.held_for_calls - held };
        match usd {
            Some(usd) if usd > 0.0 => self.book(&mut state, &Entry::payment(account.clone().into(), usd)),
            Some(_) => Ok(()),
            None => self.book(&mut state, &Entry::opening(Purchase::Calls)),
        }
    }

    fn mark_estimate(&self) -> Result<()> {
        self.book(&mut self.state(), &Entry::opening(Purchase::Calls))
    }
}

impl Reservation<'_> {
    /// Records what finished units cost. `is_last` says that the step is over and nothing else is owed.
    fn enter(&mut self, units: usize, usd: f64, prepaid: f64, is_last: bool) -> Result<()> {
        // The gateway adds up the same calls in another order, which can leave a rounding error.
        let is_paid_up = prepaid != 0.0 && usd - prepaid <= SLACK;
        let owed = if is_paid_up { 0.0 } else { (usd - prepaid).max(0.0) };
        let mut entry = Entry { units: units as u64, prepaid, ..Entry::payment(self.on.clone(), owed) };
        entry.is_one_step = self.is_one_step;
        let mut state = self.budget.state();
        state.books.account_mut(&self.on).enter(&entry);
        self.is_closed = is_last;
        let used = self.reserved.min(usd.max(0.0));
        state.reserved -= used;
        self.reserved -= used;
        if self.is_written || usd > 0.0 {
            entry.open = -i64::from(is_last && self.is_written);
            self.budget.journal.append([&entry])?;
        }
        Ok(())
    }

    /// Pays for some finished units of a step that goes on. `prepaid` is the part that the gateway has booked.
    pub fn pay(&mut self, units: usize, usd: f64, prepaid: f64) -> Result<()> {
        self.enter(units, usd, prepaid, false)
    }

    /// Fails if the step has used up what was set aside, and one more unit would not fit.
    pub fn may_go_on(&self) -> Result<(), Halt> {
        let state = self.budget.state();
        let next = state.books.quote(&self.on, 1);
        if next <= self.reserved + SLACK {
            return Ok(());
        }
        self.budget.must_fit(&state, next + state.reserved - self.reserved)
    }

    /// Ends the step with a last payment.
    pub fn close(mut self, units: usize, usd: f64) -> Result<()> {
        self.enter(units, usd, 0.0, true)?;
        if usd > 0.0 { self.budget.journal.sync() } else { Ok(()) }
    }

    /// Ends a step that cost something, but did not say how much.
    pub fn close_unpriced(mut self) -> Result<()> {
        self.write_down()
    }

    fn write_down(&mut self) -> Result<()> {
        if !self.is_written {
            self.is_written = true;
            self.budget.journal.append([&Entry::opening(self.on.clone())])?;
        }
        Ok(())
    }

    /// Ends a step that was one session of an agent.
    pub fn settle(mut self, charge: Charge) -> Result<()> {
        match charge {
            Charge::Nothing => self.close(0, 0.0),
            Charge::Prepaid(usd) => self.enter(1, usd, usd, true),
            Charge::Known(usd) => self.close(1, usd),
            Charge::Unknown => self.close_unpriced(),
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.reserved -= self.reserved;
        state.running_steps -= 1;
        let account = state.books.account_mut(&self.on);
        account.open -= i64::from(self.is_closed);
        account.running -= 1;
        // A step that was not written down is not remembered as unpriced either.
        if !self.is_written && account.open > account.running && account.usd == 0.0 {
            account.open = account.running;
        }
        self.budget.step_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_never_began_costs_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Budget::open(&folder.path().join("spend.jsonl"), Some(9.0)).unwrap();
        let budget = open();
        budget.reserve(Purchase::Proposal, 1).unwrap().begin().close(1, 1.0).unwrap();
        drop(budget.reserve(Purchase::Proposal, 1).unwrap());
        assert_eq!([budget.left(), open().left()], [Some(8.0); 2]);
    }

    #[test]
    fn killed_trials_that_looked_free_are_unknown_unless_they_prove_free() {
        for (price, spent) in [(0.0, (Some(0.0), 0)), (1.0, (Some(1.0), 1))] {
            let folder = tempfile::tempdir().unwrap();
            let open = || Budget::open(&folder.path().join("spend.jsonl"), None).unwrap();
            let on = || Purchase::Trials("t".into());
            open().begin_unpriced_work([on()].into_iter()).unwrap().unwrap();
            let budget = open();
            assert_eq!((budget.spent().usd, budget.spent().unpriced_steps), (None, 1));
            let work = budget.begin_unpriced_work([on()].into_iter()).unwrap().unwrap();
            budget.reserve(on(), 1).unwrap().begin().close(1, price).unwrap();
            work.end(true).unwrap();
            assert_eq!((open().spent().usd, open().spent().unpriced_steps), spent);
        }
    }

    #[test]
    fn a_killed_step_still_counts_while_another_is_closing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Budget::open(&folder.path().join("spend.jsonl"), Some(9.0)).unwrap();
        std::mem::forget(open().reserve(Purchase::Proposal, 1).unwrap());
        let budget = open();
        let mut reservation = budget.reserve(Purchase::Proposal, 1).unwrap().begin();
        reservation.enter(1, 1.0, 0.0, true).unwrap();
        assert_eq!(budget.left(), Some(7.0));
        drop(reservation);
        assert_eq!(budget.left(), Some(7.0));
    }

    #[test]
    fn a_killed_step_counts_at_the_dearest_price_after_a_resume() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Budget::open(&folder.path().join("spend.jsonl"), Some(3.0)).unwrap();
        let first = open();
        std::mem::forget(first.reserve(Purchase::Proposal, 1).unwrap());
        let second = open();
        assert_eq!((second.spent().usd, second.spent().unpriced_steps), (None, 1));
        for _ in 0..2 {
            second.reserve(Purchase::Proposal, 1).unwrap().begin().close(1, 1.0).unwrap();
        }
        assert!(matches!(second.reserve(Purchase::Proposal, 1), Err(Halt::OutOfMoney)));
        assert!(second.reserve(Purchase::Trials("free".into()), 100).is_ok());
        assert_eq!((open().spent().usd, open().spent().unpriced_steps), (Some(2.0), 1));
    }
}
