//! The contest by fixed rules: on tasks without noise, with fixed repeats or stages, and by the triangular test that
//! runs begun under [`Rules::First`](super::Rules) still use on noisy tasks.

use super::boundary::{Boundary, Standing};
use super::cases::{Group, groups_needed};
use super::comparison::Comparison;
use super::observations::Race;
use super::pool::{Pool, seed_correlation};
use super::source::Arm;
use super::step::{MOST_ROUNDS, SMALLEST_BATCH, Step};

/// How many repeats the incumbent gets for each repeat of the candidate. It gets more because later challengers are
/// compared with them too.
const INCUMBENT_RATIO: f64 = 1.3;
/// The incumbent is measured again after this many challengers, and each time their number doubles.
const CHALLENGERS_PER_CHECK: usize = 8;
/// The lead, in standard errors, that keeps a candidate when no more can be measured.
const LIKELY_LEAD: f64 = 0.5;

/// A contest as it stands between two batches.
pub(super) struct Contest<'a> {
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
    pub fn new(race: &'a Race, candidate: Arm, incumbent: Arm) -> Self {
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

    /// The next step, once the candidate has run its opening.
    pub fn step(&self) -> Step {
        let race = self.race;
        if self.lead.cases < race.cases.len() {
            return if race.policy.stages.is_empty() { self.screen() } else { self.stage() };
        }
        if race.racing() {
            return self.race();
        }
        let fixed = race.policy.fixed_passes();
        let ahead = self.lead.delta > 0.0;
        let passes = fixed.unwrap_or(if ahead { 2 } else { 1 });
        let keys = race.missing(self.candidate, &race.cases.groups, 0..passes);
        if !keys.is_empty() {
            Step::Measure(keys)
        } else if !ahead {
            self.decide(false, "not better")
        } else if fixed.is_none() {
            self.decide(true, "better, and the same when run again")
        } else if race.policy.is_greedy || !race.noisy() {
            self.decide(true, "better")
        } else {
            self.decide_now()
        }
    }

    /// Whether the candidate has passed every fixed stage, and has run all cases.
    pub fn is_past_stages(&self) -> bool {
        self.lead.cases == self.race.cases.len()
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
        Step::Decide(self.race.decision(keep, why, &self.lead))
    }
}
