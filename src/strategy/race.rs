//! The contest between a candidate and the incumbent: which rule decides it, and what it starts with.
//!
//! Each step is worked out afresh from the observations, so an interrupted contest goes on where it stopped.

use super::adaptive::AdaptiveContest;
use super::contest::Contest;
use super::observations::{Race, Rules};
use super::source::{Arm, TrialKey, TrialSource};
use super::step::{Decision, SMALLEST_BATCH, Step};

/// A screen is a partial first pass that can drop a bad candidate early. Under the first rules it has the number of
/// cases divided by this, but at least `SMALLEST_BATCH`.
const FIRST_SCREEN_DIVISOR: usize = 8;

impl Race {
    /// Measures the baseline. Unless the policy fixes the repeats, it runs twice to show any noise.
    pub fn baseline<S: TrialSource>(&mut self, arm: Arm, source: &mut S) -> Result<(), S::Error> {
        loop {
            // Two passes over a few noisy cases say too little about the size of the noise.
            let default_passes = if self.noisy() && self.cases.len() < SMALLEST_BATCH { 4 } else { 2 };
            let keys = self.missing(
                arm,
                &self.cases.groups,
                0..self.policy.fixed_passes().unwrap_or(default_passes),
            );
            if keys.is_empty() {
                return Ok(());
            }
            self.measure(&keys, source)?;
        }
    }

    /// Fixes the trials that the candidate's contest starts with, whoever the incumbent is by then, and returns those
    /// that are unmeasured. If noise first shows before the contest, it may stop short of some.
    pub fn plan_opening(&mut self, candidate: Arm, incumbent: Arm) -> Vec<TrialKey> {
        if self.is_adaptive()
            && self.record(candidate).count() == 0
            && let Some(keys) = AdaptiveContest::new(self, candidate, incumbent).map(|it| it.opening())
        {
            self.openings.insert(candidate, keys);
        }
        self.opening(candidate)
    }

    /// The unmeasured trials that the candidate's contest starts with.
    pub fn opening(&self, candidate: Arm) -> Vec<TrialKey> {
        let all = self.cases.len();
        let (size, passes) = match (self.policy.stages.first(), self.policy.fixed_passes()) {
            (Some(stage), _) => (*stage, 1),
            (None, Some(passes)) => (all, passes),
            (None, None) if self.is_adaptive() => {
                let planned = self.openings.get(&candidate).into_iter().flatten().copied();
                return planned
                    .filter(|key| self.record(candidate).get(key.case, key.repeat).is_none())
                    .collect();
            }
            (None, None) if self.noisy() => (self.batch_size(all / FIRST_SCREEN_DIVISOR), 1),
            (None, None) => (all, 1),
        };
        self.missing(candidate, self.cases.screen(size), 0..passes)
    }

    /// A whole contest by the race's own rule, for simulations. A candidate that wins has been run on every case.
    #[cfg(test)]
    pub fn contest<S: TrialSource>(
        &mut self,
        candidate: Arm,
        incumbent: Arm,
        source: &mut S,
    ) -> Result<Decision, S::Error> {
        if candidate == incumbent {
            let reason = "the same tree as the incumbent".to_owned();
            return Ok(Decision { keep: false, reason, delta: None });
        }
        let decision = self.follow(|race| race.step(candidate, incumbent), source)?;
        self.note_contest(candidate, incumbent);
        Ok(decision)
    }

    /// Measures whatever `next_step` asks for, until it decides.
    pub fn follow<S: TrialSource>(
        &mut self,
        next_step: impl Fn(&Self) -> Step,
        source: &mut S,
    ) -> Result<Decision, S::Error> {
        loop {
            match next_step(self) {
                Step::Measure(keys) => self.measure(&keys, source)?,
                Step::Decide(decision) => return Ok(decision),
            }
        }
    }

    /// The next step of the contest between these two, by the race's own rule.
    pub fn step(&self, candidate: Arm, incumbent: Arm) -> Step {
        let groups = &self.cases.groups;
        let fixed = self.policy.fixed_passes();
        let mut keys = self.opening(candidate);
        keys.extend(self.missing(incumbent, groups, 0..fixed.unwrap_or(1)));
        if !keys.is_empty() {
            return Step::Measure(keys);
        }
        let staged = (!self.policy.stages.is_empty()).then(|| Contest::new(self, candidate, incumbent));
        if self.is_adaptive()
            && staged.as_ref().is_none_or(Contest::is_past_stages)
            && let Some(contest) = AdaptiveContest::new(self, candidate, incumbent)
        {
            return contest.step();
        }
        staged.unwrap_or_else(|| Contest::new(self, candidate, incumbent)).step()
    }

    /// The fewest passes with which a candidate can be kept.
    pub fn fewest_passes(&self) -> u32 {
        self.policy.fixed_passes().unwrap_or(if self.is_adaptive() { 1 } else { 2 })
    }

    /// Whether contests follow the adaptive rule, which needs noise and a free hand.
    pub fn is_adaptive(&self) -> bool {
        self.policy.rules == Rules::Adaptive && self.racing()
    }
}
