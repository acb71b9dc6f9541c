//! The two checks of a candidate that is to win by being cheaper: that it is, and that its score holds.

use super::cases::Group;
use super::comparison::Comparison;
use super::observations::Race;
use super::pool::Pool;
use super::source::{Arm, TrialKey};
use super::step::SMALLEST_BATCH;

/// A saving of this many standard errors needs no more trials.
const CLEAR_SAVING: f64 = 2.5;
/// After `SAVING_PASSES`, one of this many is enough.
const LIKELY_SAVING: f64 = 1.5;
const SAVING_PASSES: u32 = 3;
/// A score this many standard errors above or below its limit needs no more trials.
const CLEAR_SCORE: f64 = 1.5;
/// The most trials of each arm that the check of the score takes, in 2 to 16 passes.
const MOST_SCORE_TRIALS: usize = 480;

/// The result of a check.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    pub is_passed: bool,
    /// The candidate's lead, where higher is better.
    pub delta: f64,
}

/// What a check needs next.
pub enum Need {
    Trials(Vec<TrialKey>),
    Nothing(Check),
}

impl Race {
    /// Whether the candidate is cheaper than the incumbent. `costs` has the costs of this race's trials, negated. A
    /// cost that depends on how many cases run together has no screen.
    pub fn check_saving(&self, costs: &Race, candidate: Arm, incumbent: Arm, has_screen: bool) -> Need {
        let screen = self.cases.screen(self.batch_size(SMALLEST_BATCH));
        let lead = costs.lead(candidate, incumbent);
        let passes = self.whole_passes(candidate);
        let check = |is_passed| Check { is_passed, delta: lead.delta };
        let fixed = self.policy.fixed_passes();
        if self.record(candidate).count() == 0 && fixed.is_none() && has_screen {
            return self.need(&[candidate], screen, 1, check(false));
        }
        let is_done = match (passes, fixed) {
            (_, Some(fixed)) => passes >= fixed,
            (0, None) => lead.delta < -LIKELY_SAVING * lead.se,
            _ => lead.delta <= 0.0 || lead.delta > CLEAR_SAVING * lead.se || passes >= SAVING_PASSES,
        };
        let result = check(passes > 0 && lead.delta > LIKELY_SAVING * lead.se);
        if is_done {
            return Need::Nothing(result);
        }
        self.need(&[candidate, incumbent], &self.cases.groups, passes + 1, result)
    }

    /// Whether the candidate scores at most `margin` less than `reference`.
    pub fn check_score(&self, candidate: Arm, reference: Arm, margin: f64) -> Need {
        let lead = self.lead(candidate, reference);
        let passes = self.whole_passes(candidate);
        let is_within = super::compare(lead.delta, -margin).is_ge();
        let result = Check { is_passed: passes > 0 && is_within, delta: lead.delta };
        let most = (MOST_SCORE_TRIALS / self.cases.len()).clamp(2, 16) as u32;
        let room = (lead.delta + margin).abs();
        let is_done = match self.policy.fixed_passes() {
            Some(fixed) => passes >= fixed,
            // A first pass may be lucky, and may not have shown the noise yet.
            None if passes < 2 => !is_within && room > 2.0 * CLEAR_SCORE * lead.se,
            None => room >= CLEAR_SCORE * lead.se || passes >= most,
        };
        if is_done {
            return Need::Nothing(result);
        }
        self.need(&[candidate, reference], &self.cases.groups, passes + 1, result)
    }

    /// The trials that these arms lack, or else `result`, which also stands if the cap has no room for them.
    fn need(&self, arms: &[Arm], groups: &[Group], passes: u32, result: Check) -> Need {
        let keys: Vec<TrialKey> = arms.iter().flat_map(|arm| self.missing(*arm, groups, 0..passes)).collect();
        if keys.is_empty() || keys.len() > self.trials_left() {
            Need::Nothing(result)
        } else {
            Need::Trials(keys)
        }
    }

    fn whole_passes(&self, arm: Arm) -> u32 {
        let is_whole =
            |repeat: &u32| (0..self.cases.len()).all(|case| self.record(arm).get(case, *repeat).is_some());
        (0..).take_while(is_whole).count() as u32
    }

    /// How far the candidate is ahead on the trials of these two arms alone.
    pub fn lead(&self, candidate: Arm, reference: Arm) -> Comparison {
        let records = [self.record(candidate), self.record(reference)];
        let weights = &self.cases.weights;
        Comparison::new(records[0], records[1], weights, &Pool::new(&records, weights), 0.0)
    }
}
