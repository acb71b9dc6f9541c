//! What a contest can ask for or decide, whichever rule it follows.

use std::ops::Range;

use super::cases::Group;
use super::comparison::Comparison;
use super::observations::Race;
use super::source::{Arm, TrialKey};
use super::{figure, signed};

/// The smallest number of cases that is run as a batch.
pub(super) const SMALLEST_BATCH: usize = 12;
/// The most repeats of one case in a contest.
pub(super) const MOST_ROUNDS: u32 = 16;

#[derive(Clone, Debug)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Decision {
    pub keep: bool,
    /// The reason to record in the manifest. Unlike `delta`, its figures are not negated when minimizing.
    pub reason: String,
    /// The candidate's lead on the cases it ran. Higher is better, also when minimizing.
    pub delta: Option<f64>,
}

/// What a contest needs next.
pub enum Step {
    Measure(Vec<TrialKey>),
    Decide(Decision),
}

impl Race {
    pub(super) fn racing(&self) -> bool {
        self.noisy() && self.policy.fixed_passes().is_none()
    }

    /// The number of cases to run: at least `size`, and all of them if only a few would be left over.
    pub(super) fn batch_size(&self, size: usize) -> usize {
        let size = size.max(SMALLEST_BATCH);
        if size + SMALLEST_BATCH > self.cases.len() { self.cases.len() } else { size }
    }

    /// The trials that the arm still lacks for these groups at these repeats.
    pub(super) fn missing<'a>(
        &self,
        arm: Arm,
        groups: impl IntoIterator<Item = &'a Group>,
        repeats: Range<u32>,
    ) -> Vec<TrialKey> {
        let record = self.record(arm);
        let mut keys = Vec::new();
        for group in groups {
            for repeat in repeats.clone() {
                if group.iter().any(|case| record.get(*case, repeat).is_none()) {
                    keys.extend(group.iter().map(|&case| TrialKey { arm, case, repeat }));
                }
            }
        }
        keys.sort_unstable_by_key(|key| (key.repeat, key.case));
        keys
    }

    /// A decision whose reason gives the figures of `lead`.
    pub(super) fn decision(&self, keep: bool, why: &str, lead: &Comparison) -> Decision {
        let Comparison { delta, se, pairs, cases, .. } = *lead;
        let shown = if self.policy.minimize { -delta } else { delta };
        let known = self.noisy() && se > 0.0;
        let error = if known { format!(" (standard error {})", figure(se)) } else { String::new() };
        let all = self.cases.len();
        let reason = format!(
            "{why}: {}{error} against the incumbent in {pairs} paired {} on {cases} of {all} {}",
            signed(shown),
            if pairs == 1 { "trial" } else { "trials" },
            if all == 1 { "case" } else { "cases" },
        );
        Decision { keep, reason, delta: Some(delta) }
    }
}
