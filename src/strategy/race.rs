//! The contest between a candidate and the incumbent: what to measure next, and what to decide.
//!
//! Each step is worked out afresh from the observations, so an interrupted contest goes on where it stopped.

use std::ops::Range;

use super::boundary::{Boundary, Standing};
use super::cases::{Group, enough};
use super::comparison::Comparison;
use super::judge::Race;
use super::pool::{Pool, seed_correlation};
use super::source::{Arm, TrialKey, TrialSource};
use super::{figure, signed};

/// From the search benchmark: on noisy tasks a race averages about this many passes a candidate.
pub const PASSES_PER_CANDIDATE: f64 = 2.2;
/// The fewest cases worth a batch of their own.
const SMALLEST_BATCH: usize = 12;
/// The first screen is this fraction of the cases, or the smallest batch.
const FIRST_SCREEN_DIVISOR: usize = 8;
/// The incumbent's repeats for each of the candidate's: later challengers profit from them too.
const INCUMBENT_RATIO: f64 = 1.3;
/// The incumbent is measured again after this many challengers, and each time their number doubles.
const CHALLENGERS_PER_CHECK: usize = 8;
/// A contest that is still open after this many rounds ends as one with fixed repeats does.
const MOST_ROUNDS: u32 = 16;
/// The lead, in standard errors, that keeps a candidate when no more can be measured.
const LIKELY_LEAD: f64 = 0.5;

#[derive(Clone, Debug)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Decision {
    pub keep: bool,
    /// Words and figures for the manifest. Its figures have their true sign.
    pub reason: String,
    /// The candidate's lead on the cases it ran. Higher is better, also when minimizing.
    pub delta: Option<f64>,
}

enum Step {
    Measure(Vec<TrialKey>),
    Decide(Decision),
}

impl Race {
    /// Measures the baseline. Unless the policy fixes the repeats, it runs twice to show any noise.
    pub fn baseline<L: TrialSource>(&mut self, arm: Arm, lab: &mut L) -> Result<(), L::Error> {
        loop {
            // Two passes over a few noisy cases say too little about the size of the noise.
            let probing = if self.noisy() && self.cases.len() < SMALLEST_BATCH { 4 } else { 2 };
            let probes =
                self.missing(arm, &self.cases.groups, 0..self.policy.fixed_passes().unwrap_or(probing));
            if probes.is_empty() {
                return Ok(());
            }
            self.measure(&probes, lab)?;
        }
    }

    /// The unmeasured probes that the candidate's contest starts with, whoever the incumbent is. If noise
    /// first shows between this call and the contest, the contest may stop short of some.
    pub fn opening(&self, candidate: Arm) -> Vec<TrialKey> {
        let all = self.cases.len();
        let (size, passes) = match (self.policy.stages.first(), self.policy.fixed_passes()) {
            (Some(stage), _) => (*stage, 1),
            (None, Some(passes)) => (all, passes),
            (None, None) if self.noisy() => (self.batch_size(all / FIRST_SCREEN_DIVISOR), 1),
            (None, None) => (all, 1),
        };
        self.missing(candidate, self.cases.screen(size), 0..passes)
    }

    /// Decides whether the candidate replaces the incumbent. One that does has been run on every case.
    pub fn contest<L: TrialSource>(
        &mut self,
        candidate: Arm,
        incumbent: Arm,
        lab: &mut L,
    ) -> Result<Decision, L::Error> {
        if candidate == incumbent {
            let reason = "the same tree as the incumbent".to_owned();
            return Ok(Decision { keep: false, reason, delta: None });
        }
        loop {
            match self.step(candidate, incumbent) {
                Step::Measure(probes) => self.measure(&probes, lab)?,
                Step::Decide(decision) => return Ok(decision),
            }
        }
    }

    fn step(&self, candidate: Arm, incumbent: Arm) -> Step {
        let (groups, fixed) = (&self.cases.groups, self.policy.fixed_passes());
        let mut probes = self.opening(candidate);
        probes.extend(self.missing(incumbent, groups, 0..fixed.unwrap_or(1)));
        if !probes.is_empty() {
            return Step::Measure(probes);
        }
        let contest = Contest::new(self, candidate, incumbent);
        if contest.lead.cases < self.cases.len() {
            return if self.policy.stages.is_empty() { contest.screen() } else { contest.stage() };
        }
        if self.racing() {
            return contest.race();
        }
        let ahead = contest.lead.delta > 0.0;
        let probes = self.missing(candidate, groups, 0..fixed.unwrap_or(if ahead { 2 } else { 1 }));
        if !probes.is_empty() {
            Step::Measure(probes)
        } else if !ahead {
            contest.decide(false, "not better")
        } else if fixed.is_none() {
            contest.decide(true, "better, and the same when run again")
        } else if self.policy.is_greedy || !self.noisy() {
            contest.decide(true, "better")
        } else {
            contest.settle()
        }
    }

    fn racing(&self) -> bool {
        self.noisy() && self.policy.fixed_passes().is_none()
    }

    /// At least `size` cases, and all of them when few would be left over.
    fn batch_size(&self, size: usize) -> usize {
        let size = size.max(SMALLEST_BATCH);
        if size + SMALLEST_BATCH > self.cases.len() { self.cases.len() } else { size }
    }

    /// The probes that complete these groups at these repeats.
    fn missing<'a>(
        &self,
        arm: Arm,
        groups: impl IntoIterator<Item = &'a Group>,
        repeats: Range<u32>,
    ) -> Vec<TrialKey> {
        let record = self.record(arm);
        let mut probes = Vec::new();
        for group in groups {
            for repeat in repeats.clone() {
                if group.iter().any(|case| record.get(*case, repeat).is_none()) {
                    probes.extend(group.iter().map(|&case| TrialKey { arm, case, repeat }));
                }
            }
        }
        probes.sort_unstable_by_key(|probe| (probe.repeat, probe.case));
        probes
    }
}

/// A contest as it stands between two batches.
struct Contest<'a> {
    judge: &'a Race,
    candidate: Arm,
    incumbent: Arm,
    pool: Pool,
    boundary: Boundary,
    lead: Comparison,
    /// Whether it is known yet how far the noise follows the seed.
    seeds_known: bool,
}

impl<'a> Contest<'a> {
    fn new(judge: &'a Race, candidate: Arm, incumbent: Arm) -> Self {
        let weights = &judge.cases.weights;
        let theirs = judge.record(incumbent);
        let mut records = Vec::new();
        if judge.noisy() {
            let others = judge.recent(candidate).into_iter().filter(|arm| *arm != incumbent);
            records.extend(others.map(|arm| judge.record(arm)));
        }
        let correlation = seed_correlation(theirs, &records, weights);
        records.push(theirs);
        let pool = Pool::new(&records, weights);
        let lead = Comparison::new(
            judge.record(candidate),
            theirs,
            weights,
            &pool.noise,
            correlation.unwrap_or(0.0),
        );
        Self {
            judge,
            candidate,
            incumbent,
            pool,
            boundary: Boundary::new(weights.len()),
            lead,
            seeds_known: correlation.is_some(),
        }
    }

    /// After a fixed stage: drops a candidate that is behind, or goes on to the next stage.
    fn stage(&self) -> Step {
        if self.lead.delta < 0.0 {
            return self.reject("behind in a stage");
        }
        let Race { cases, policy, .. } = self.judge;
        let run = |groups, passes| self.judge.missing(self.candidate, groups, 0..passes);
        let next =
            policy.stages.iter().map(|size| run(cases.screen(*size), 1)).find(|probes| !probes.is_empty());
        Step::Measure(next.unwrap_or_else(|| run(&cases.groups, policy.fixed_passes().unwrap_or(1))))
    }

    /// Part-way through the first pass: drops a loser, or doubles the screen with the most telling cases.
    fn screen(&self) -> Step {
        if self.lead.delta < 0.0 && self.standing() == Standing::Lost {
            return self.reject("behind in a screen");
        }
        let record = self.judge.record(self.candidate);
        let mut unseen = self.ranked();
        unseen.retain(|group| group.iter().any(|case| record.values(*case).next().is_none()));
        let more = self.judge.batch_size(2 * self.lead.cases) - self.lead.cases;
        unseen.truncate(enough(unseen.iter().copied(), more));
        Step::Measure(self.judge.missing(self.candidate, unseen, 0..1))
    }

    /// After a full pass on noisy tasks: decides, or runs the most telling cases again.
    fn race(&self) -> Step {
        let rounds = self.judge.record(self.candidate).rounds();
        let ahead = self.lead.delta > 0.0;
        let standing = self.standing();
        // Noise was seen once, but not on a case that counts.
        let quiet = self.lead.information == 0.0;
        if standing == Standing::Lost || (!ahead && (quiet || self.lead.discordant == 0)) {
            return self.reject(if ahead { "too small a lead to tell from noise" } else { "not better" });
        }
        if rounds > 1 && (standing == Standing::Won || quiet) {
            return if ahead {
                self.accept()
            } else {
                self.decide(false, "better on some cases, but not overall")
            };
        }
        if rounds >= MOST_ROUNDS {
            return self.settle();
        }
        let few = self.judge.cases.len() < SMALLEST_BATCH;
        let next = (rounds + if few { rounds.div_ceil(2) } else { 1 }).min(MOST_ROUNDS);
        let telling = self.telling();
        let mut probes = self.judge.missing(self.candidate, telling.iter().copied(), 0..next);
        if probes.is_empty() {
            return self.settle();
        }
        let theirs =
            ((INCUMBENT_RATIO * f64::from(next)).round() as u32).max(self.boundary.incumbent_rounds());
        probes.extend(self.judge.missing(self.incumbent, telling, 0..theirs));
        Step::Measure(probes)
    }

    fn standing(&self) -> Standing {
        // If noise follows the seed, the first seed may just be a hard one. A second round will tell.
        let first_round = self.judge.record(self.candidate).rounds() == 1;
        if first_round && !self.seeds_known && self.lead.ahead_in_pairs {
            Standing::Open
        } else {
            self.boundary.standing(&self.lead)
        }
    }

    /// Keeps a candidate that is ahead, unless one flaky trial would explain it.
    fn accept(&self) -> Step {
        if self.lead.discordant > 1 {
            self.decide(true, "probably better")
        } else {
            self.decide(false, "the lead rests on a single trial")
        }
    }

    /// Decides on what there is.
    fn settle(&self) -> Step {
        if self.lead.delta > LIKELY_LEAD * self.lead.se {
            self.accept()
        } else {
            self.decide(false, "too close to tell from noise")
        }
    }

    /// Drops the candidate, unless the incumbent is due to be measured again first, so that a lucky score
    /// cannot turn every challenger away.
    fn reject(&self, why: &str) -> Step {
        let judge = self.judge;
        if judge.racing() {
            let later =
                judge.records.range(..=self.candidate).rev().take_while(|(arm, _)| **arm > self.incumbent);
            let checks = (later.count() / CHALLENGERS_PER_CHECK).checked_ilog2().map_or(0, |log| log + 1);
            let due = self.boundary.incumbent_rounds() + checks;
            let mut probes = judge.missing(self.incumbent, &judge.cases.groups, 0..1 + checks);
            if judge.record(self.incumbent).rounds() < due {
                probes.extend(judge.missing(self.incumbent, self.telling(), 1 + checks..due));
            }
            if !probes.is_empty() {
                return Step::Measure(probes);
            }
        }
        self.decide(false, why)
    }

    /// All groups, from the one that tells arms apart best for its cost.
    fn ranked(&self) -> Vec<&'a Group> {
        let cases = &self.judge.cases;
        let promise = |case: &usize| cases.weights[*case].powi(2) * self.pool.promise(*case);
        let per_trial = |group: &Group| group.iter().map(promise).sum::<f64>() / group.len() as f64;
        let mut ranked: Vec<_> = cases.groups.iter().map(|group| (per_trial(group), group)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, group)| group).collect()
    }

    /// The half of the cases that is worth repeating.
    fn telling(&self) -> Vec<&'a Group> {
        let cases = &self.judge.cases;
        let mut ranked = self.ranked();
        ranked.truncate(enough(ranked.iter().copied(), self.judge.batch_size(cases.len() / 2)));
        ranked.retain(|group| group.iter().any(|case| cases.weights[*case] > 0.0));
        ranked
    }

    fn decide(&self, keep: bool, why: &str) -> Step {
        let Comparison { delta, se, pairs, cases, .. } = self.lead;
        let shown = if self.judge.policy.minimize { -delta } else { delta };
        let known = self.judge.noisy() && se > 0.0;
        let error = if known { format!(" (standard error {})", figure(se)) } else { String::new() };
        let all = self.judge.cases.len();
        let reason = format!(
            "{why}: {}{error} against the incumbent in {pairs} paired {} on {cases} of {all} {}",
            signed(shown),
            if pairs == 1 { "trial" } else { "trials" },
            if all == 1 { "case" } else { "cases" },
        );
        Step::Decide(Decision { keep, reason, delta: Some(delta) })
    }
}
