//! Keeps a cluster from starting all of a new candidate's trials at prices that earlier candidates had.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};

use super::Wallet;
use crate::process::locked;
use crate::strategy::Arm;

/// An arm's trials of the tasks that have cost something so far, or of the others.
type Kind = (Arm, bool);

#[derive(Default)]
struct Tally {
    running: usize,
    done: usize,
    usd: f64,
}

impl Tally {
    fn price_of(&self, trials: usize) -> f64 {
        self.usd * trials as f64 / self.done.max(1) as f64
    }
}

/// An arm's first job runs alone. After that, as many run as fit under the cap at their arms' own prices.
#[derive(Default)]
pub(super) struct Pacer {
    tallies: Mutex<HashMap<Kind, Tally>>,
    changed: Condvar,
}

/// A job's trials that are under way.
pub(super) struct Turn<'a> {
    pacer: &'a Pacer,
    kind: Kind,
    left: usize,
}

impl Pacer {
    /// Waits until this many more trials may start. Refusing one is the wallet's affair.
    pub fn turn(&self, wallet: &Wallet, kind: Kind, trials: usize) -> Turn<'_> {
        let must_wait = |tallies: &mut HashMap<Kind, Tally>| {
            let own = tallies.entry(kind).or_default();
            let (is_learning, more) = (own.running > 0 && own.done == 0, own.price_of(trials));
            let at_stake: f64 = tallies.values().map(|tally| tally.price_of(tally.running)).sum();
            wallet.left().is_some_and(|left| is_learning || (at_stake > 0.0 && at_stake + more > left))
        };
        let waited = self.changed.wait_while(locked(&self.tallies), must_wait);
        waited.unwrap_or_else(PoisonError::into_inner).entry(kind).or_default().running += trials;
        Turn { pacer: self, kind, left: trials }
    }
}

impl Turn<'_> {
    /// Notes what some of the trials cost, once the wallet has it.
    pub fn done(&mut self, trials: usize, usd: f64) {
        self.release(trials, trials, usd);
    }

    fn release(&mut self, trials: usize, done: usize, usd: f64) {
        let (mut tallies, trials) = (locked(&self.pacer.tallies), trials.min(self.left));
        let tally = tallies.entry(self.kind).or_default();
        (tally.running, tally.done, tally.usd) = (tally.running - trials, tally.done + done, tally.usd + usd);
        self.left -= trials;
        self.pacer.changed.notify_all();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.release(self.left, 0, 0.0);
    }
}
