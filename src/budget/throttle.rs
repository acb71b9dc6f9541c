//! Keeps a wide executor from starting all of a new candidate's trials at the prices of earlier candidates.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};

use super::{Budget, Purchase};
use crate::process::locked;
use crate::strategy::Arm;

/// Trials that are expected to have one price.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group {
    arm: Arm,
    /// Whether their tasks have cost something so far.
    is_paid: bool,
}

#[derive(Default)]
struct Totals {
    running: usize,
    done: usize,
    usd: f64,
}

impl Totals {
    fn price_of(&self, trials: usize) -> f64 {
        self.usd * trials as f64 / self.done.max(1) as f64
    }
}

/// An arm's first batch runs alone. After that, as many run as fit under the cap at their arms' own prices.
#[derive(Default)]
pub struct CostThrottle {
    groups: Mutex<HashMap<Group, Totals>>,
    changed: Condvar,
}

/// The trials of a batch that the throttle has let start.
pub struct ThrottlePermit<'a> {
    throttle: &'a CostThrottle,
    group: Group,
    left: usize,
}

impl CostThrottle {
    /// Waits until this many more trials may start. It never refuses: the budget does that.
    pub fn wait_for_permit(
        &self,
        budget: &Budget,
        arm: Arm,
        on: &Purchase,
        trials: usize,
    ) -> ThrottlePermit<'_> {
        let group = Group { arm, is_paid: budget.quote(on, 1) > 0.0 };
        let must_wait = |groups: &mut HashMap<Group, Totals>| {
            let own = groups.entry(group).or_default();
            let is_learning = own.running > 0 && own.done == 0;
            let more = own.price_of(trials);
            let at_stake: f64 = groups.values().map(|totals| totals.price_of(totals.running)).sum();
            budget.left().is_some_and(|left| is_learning || (at_stake > 0.0 && at_stake + more > left))
        };
        let waited = self.changed.wait_while(locked(&self.groups), must_wait);
        waited.unwrap_or_else(PoisonError::into_inner).entry(group).or_default().running += trials;
        ThrottlePermit { throttle: self, group, left: trials }
    }
}

impl ThrottlePermit<'_> {
    /// Notes what some of the trials cost. Call it after the budget has been paid.
    pub fn finish(&mut self, trials: usize, usd: f64) {
        let mut groups = locked(&self.throttle.groups);
        let totals = groups.entry(self.group).or_default();
        let ended = trials.min(self.left);
        totals.running -= ended;
        totals.done += trials;
        totals.usd += usd;
        self.left -= ended;
        self.throttle.changed.notify_all();
    }
}

impl Drop for ThrottlePermit<'_> {
    fn drop(&mut self) {
        locked(&self.throttle.groups).entry(self.group).or_default().running -= self.left;
        self.throttle.changed.notify_all();
    }
}
