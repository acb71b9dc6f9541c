//! The contest between a candidate and the incumbent: what to measure next, and what to decide.
//!
//! Each step is worked out afresh from the observations, so an interrupted contest goes on where it stopped.

use std::ops::Range;

use super::boundary::{Boundary, Standing};
use super::cases::{Group, groups_needed};
use super::comparison::Comparison;
use super::observations::Race;
use super::pool::{Pool, seed_correlation};
use super::source::{Arm, TrialKey, TrialSource};
use super::{figure, signed};

/// On noisy tasks, a race runs about this many passes for each candidate. The figure comes from the search benchmark.
pub const PASSES_PER_CANDIDATE: f64 = 2.2;
/// The smallest number of cases that is run as a batch.
const SMALLEST_BATCH: usize = 12;
/// A screen is a partial first pass that can drop a bad candidate early. The first one has the number of cases divided
/// by this, but at least `SMALLEST_BATCH`.
const FIRST_SCREEN_DIVISOR: usize = 8;
/// How many repeats the incumbent gets for each repeat of the candidate. It gets more because later challengers are
/// compared with them too.
const INCUMBENT_RATIO: f64 = 1.3;
/// The incumbent is measured again after this many challengers, and each time their number doubles.
const CHALLENGERS_PER_CHECK: usize = 8;
/// A contest that is still open after this many rounds is decided from the trials so far.
const MOST_ROUNDS: u32 = 16;
/// The lead, in standard errors, that keeps a candidate when no more can be measured.
const LIKELY_LEAD: f64 = 0.5;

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
    /// Measures the baseline. Unless the policy fixes the repeats, it runs twice to show any noise.
    pub fn baseline<L: TrialSource>(&mut self, arm: Arm, source: &mut L) -> Result<(), L::Error> {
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

    /// The unmeasured trials that the candidate's contest starts with, whoever the incumbent is. If noise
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

    /// A whole contest by the race's own rule, for simulations. A candidate that wins has been run on every case.
    #[cfg(test)]
    pub fn contest<L: TrialSource>(
        &mut self,
        candidate: Arm,
        incumbent: Arm,
        source: &mut L,
    ) -> Result<Decision, L::Error> {
        if candidate == incumbent {
            let reason = "the same tree as the incumbent".to_owned();
            return Ok(Decision { keep: false, reason, delta: None });
        }
        self.follow(|race| race.step(candidate, incumbent), source)
    }

    /// Measures whatever `next_step` asks for, until it decides.
    pub fn follow<L: TrialSource>(
        &mut self,
        next_step: impl Fn(&Self) -> Step,
        source: &mut L,
    ) -> Result<Decision, L::Error> {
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
        let contest = Contest::new(self, candidate, incumbent);
        if contest.lead.cases < self.cases.len() {
            return if self.policy.stages.is_empty() { contest.screen() } else { contest.stage() };
        }
        if self.racing() {
            return contest.race();
        }
        let ahead = contest.lead.delta > 0.0;
        let keys = self.missing(candidate, groups, 0..fixed.unwrap_or(if ahead { 2 } else { 1 }));
        if !keys.is_empty() {
            Step::Measure(keys)
        } else if !ahead {
            contest.decide(false, "not better")
        } else if fixed.is_none() {
            contest.decide(true, "better, and the same when run again")
        } else if self.policy.is_greedy || !self.noisy() {
            contest.decide(true, "better")
        } else {
            contest.decide_now()
        }
    }

    fn racing(&self) -> bool {
        self.noisy() && self.policy.fixed_passes().is_none()
    }

    /// The number of cases to run: at least `size`, and all of them if only a few would be left over.
    fn batch_size(&self, size: usize) -> usize {
        let size = size.max(SMALLEST_BATCH);
        if size + SMALLEST_BATCH > self.cases.len() { self.cases.len() } else { size }
    }

    /// The trials that the arm still lacks for these groups at these repeats.
    fn missing<'a>(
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
}

/// A contest as it stands between two batches.
struct Contest<'a> {
    race: &'a Race,
    candidate: Arm,
    incumbent: Arm,
    pool: Pool,
    boundary: Boundary,
    lead: Comparison,
    /// Whether the correlation between results at the same seed has been estimated yet.
    has_seed_correlation: bool,
}

impl<'a> Contest<'a> {
    fn new(race: &'a Race, candidate: Arm, incumbent: Arm) -> Self {
        let weights = &race.cases.weights;
        let theirs = race.record(incumbent);
        let mut records = Vec::new();
        if race.noisy() {
            let others = race.recent(candidate).into_iter().filter(|arm| *arm != incumbent);
            records.extend(others.map(|arm| race.record(arm)));
        }
        let correlation = seed_correlation(theirs, &records, weights);
        records.push(theirs);
        let pool = Pool::new(&records, weights);
        let lead =
            Comparison::new(race.record(candidate), theirs, weights, &pool, correlation.unwrap_or(0.0));
        Self {
            race,
            candidate,
            incumbent,
            pool,
            boundary: Boundary::new(weights.len()),
            lead,
            has_seed_correlation: correlation.is_some(),
        }
    }

    /// The step after a fixed stage. It drops a candidate that is behind, or goes on to the next stage.
    fn stage(&self) -> Step {
        if self.lead.delta < 0.0 {
            return self.reject("behind in a stage");
        }
        let Race { cases, policy, .. } = self.race;
        let run = |groups, passes| self.race.missing(self.candidate, groups, 0..passes);
        let next = policy.stages.iter().map(|size| run(cases.screen(*size), 1)).find(|keys| !keys.is_empty());
        Step::Measure(next.unwrap_or_else(|| run(&cases.groups, policy.fixed_passes().unwrap_or(1))))
    }

    /// A step during the first pass. It drops a candidate that has lost, or doubles the screen with the most
    /// informative cases.
    fn screen(&self) -> Step {
        if self.lead.delta < 0.0 && self.standing() == Standing::Lost {
            return self.reject("behind in a screen");
        }
        let record = self.race.record(self.candidate);
        let mut unseen = self.ranked();
        unseen.retain(|group| group.iter().any(|case| record.values(*case).next().is_none()));
        let more = self.race.batch_size(2 * self.lead.cases) - self.lead.cases;
        unseen.truncate(groups_needed(unseen.iter().copied(), more));
        Step::Measure(self.race.missing(self.candidate, unseen, 0..1))
    }

    /// A step after a full pass on noisy tasks. It decides, or runs the most informative cases again.
    fn race(&self) -> Step {
        let rounds = self.race.record(self.candidate).rounds();
        let ahead = self.lead.delta > 0.0;
        let standing = self.standing();
        // There is no information if noise was seen only on cases that carry no weight.
        let has_no_information = self.lead.information == 0.0;
        if standing == Standing::Lost || (!ahead && (has_no_information || self.lead.discordant == 0)) {
            return self.reject(if ahead { "too small a lead to tell from noise" } else { "not better" });
        }
        if rounds > 1 && (standing == Standing::Won || has_no_information) {
            return if ahead {
                self.accept()
            } else {
                self.decide(false, "better on some cases, but not overall")
            };
        }
        if rounds >= MOST_ROUNDS {
            return self.decide_now();
        }
        let few = self.race.cases.len() < SMALLEST_BATCH;
        let next = (rounds + if few { rounds.div_ceil(2) } else { 1 }).min(MOST_ROUNDS);
        let most_informative = self.most_informative();
        let mut keys = self.race.missing(self.candidate, most_informative.iter().copied(), 0..next);
        if keys.is_empty() {
            return self.decide_now();
        }
        let theirs =
            ((INCUMBENT_RATIO * f64::from(next)).round() as u32).max(self.boundary.incumbent_rounds());
        keys.extend(self.race.missing(self.incumbent, most_informative, 0..theirs));
        Step::Measure(keys)
    }

    fn standing(&self) -> Standing {
        // If results depend on the seed, the first seed may just be a hard one. A second round shows whether it was.
        let first_round = self.race.record(self.candidate).rounds() == 1;
        if first_round && !self.has_seed_correlation && self.lead.ahead_in_pairs {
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

    /// Decides from the trials so far, without measuring more.
    fn decide_now(&self) -> Step {
        if self.lead.delta > LIKELY_LEAD * self.lead.se {
            self.accept()
        } else {
            self.decide(false, "too close to tell from noise")
        }
    }

    /// Drops the candidate, unless the incumbent is due to be measured again first. Without that, one lucky score
    /// could make the incumbent beat every challenger.
    fn reject(&self, why: &str) -> Step {
        let race = self.race;
        if race.racing() {
            let later =
                race.records.range(..=self.candidate).rev().take_while(|(arm, _)| **arm > self.incumbent);
            let checks = (later.count() / CHALLENGERS_PER_CHECK).checked_ilog2().map_or(0, |log| log + 1);
            let due = self.boundary.incumbent_rounds() + checks;
            let mut keys = race.missing(self.incumbent, &race.cases.groups, 0..1 + checks);
            if race.record(self.incumbent).rounds() < due {
                keys.extend(race.missing(self.incumbent, self.most_informative(), 1 + checks..due));
            }
            if !keys.is_empty() {
                return Step::Measure(keys);
            }
        }
        self.decide(false, why)
    }

    /// All groups, starting with the one that tells arms apart best for its number of trials.
    fn ranked(&self) -> Vec<&'a Group> {
        let cases = &self.race.cases;
        let usefulness = |case: &usize| cases.weights[*case].powi(2) * self.pool.usefulness(*case);
        let per_trial = |group: &Group| group.iter().map(usefulness).sum::<f64>() / group.len() as f64;
        let mut ranked: Vec<_> = cases.groups.iter().map(|group| (per_trial(group), group)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, group)| group).collect()
    }

    /// The half of the cases that is worth repeating.
    fn most_informative(&self) -> Vec<&'a Group> {
        let cases = &self.race.cases;
        let mut ranked = self.ranked();
        ranked.truncate(groups_needed(ranked.iter().copied(), self.race.batch_size(cases.len() / 2)));
        ranked.retain(|group| group.iter().any(|case| cases.weights[*case] > 0.0));
        ranked
    }

    fn decide(&self, keep: bool, why: &str) -> Step {
        let Comparison { delta, se, pairs, cases, .. } = self.lead;
        let shown = if self.race.policy.minimize { -delta } else { delta };
        let known = self.race.noisy() && se > 0.0;
        let error = if known { format!(" (standard error {})", figure(se)) } else { String::new() };
        let all = self.race.cases.len();
        let reason = format!(
            "{why}: {}{error} against the incumbent in {pairs} paired {} on {cases} of {all} {}",
            signed(shown),
            if pairs == 1 { "trial" } else { "trials" },
            if all == 1 { "case" } else { "cases" },
        );
        Step::Decide(Decision { keep, reason, delta: Some(delta) })
    }
}
