//! The contest between a candidate and the incumbent: what to measure next, and when to stop.
//!
//! Each step is worked out afresh from the observations, so an interrupted contest goes on where it stopped.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cases::{Group, enough};
use super::comparison::Comparison;
use super::judge::{Accept, Judge};
use super::lab::{Arm, Lab, Probe};
use super::pool::{Pool, seed_correlation};

/// The fewest cases in a first screen, and the fewest trials worth a batch of their own.
const SMALLEST_BATCH: usize = 12;
/// A close call gets about this many of the candidate's trials, within `ROUNDS`.
const CLOSE_CALL_TRIALS: usize = 200;
const ROUNDS: (usize, usize) = (2, 8);
/// The lead, in standard errors, that keeps a candidate before its last round.
const CLEAR_LEAD: f64 = 1.6;
/// The lead that keeps it in its last round.
const LIKELY_LEAD: f64 = 1.0;
/// A candidate is dropped when this many standard errors more would not give it a lead worth keeping.
const BENEFIT_OF_DOUBT: f64 = 1.0;
/// A lead worth keeping, in the standard errors of a last round.
const WORTHWHILE: f64 = 1.0;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Decision {
    pub keep: bool,
    /// Words and figures for the manifest. Its figures have their true sign.
    pub reason: String,
    /// The candidate's lead on the cases it ran. Higher is better, also when minimizing.
    pub delta: Option<f64>,
    /// The trials that both arms ran.
    pub pairs: usize,
}

enum Step {
    Measure(Vec<Probe>),
    Decide(Decision),
}

impl Judge {
    /// Measures the baseline. Unless the policy fixes the repeats, it runs twice to show any noise.
    pub fn baseline<L: Lab>(&mut self, arm: Arm, lab: &mut L) -> Result<(), L::Error> {
        loop {
            let probes = self.missing(arm, &self.cases.groups, 0..self.incumbent_passes());
            if probes.is_empty() {
                return Ok(());
            }
            self.measure(&probes, lab)?;
        }
    }

    /// The unmeasured probes that the candidate's contest starts with, whoever the incumbent is. If noise
    /// first shows between this call and the contest, the contest may stop short of some.
    pub fn opening(&self, candidate: Arm) -> Vec<Probe> {
        let all = self.cases.len();
        let (size, passes) = match (self.policy.stages.first(), self.policy.fixed_passes()) {
            (Some(stage), _) => (*stage, 1),
            (None, Some(passes)) => (all, passes),
            (None, None) if self.noisy() => (self.grown(all / 16), 1),
            (None, None) => (all, 1),
        };
        self.missing(candidate, self.cases.screen(size), 0..passes)
    }

    /// Decides whether the candidate replaces the incumbent. One that does has been run on every case.
    pub fn contest<L: Lab>(
        &mut self,
        candidate: Arm,
        incumbent: Arm,
        lab: &mut L,
    ) -> Result<Decision, L::Error> {
        if candidate == incumbent {
            let reason = "the same tree as the incumbent".to_owned();
            return Ok(Decision { keep: false, reason, delta: None, pairs: 0 });
        }
        loop {
            match self.step(candidate, incumbent) {
                Step::Measure(probes) => self.measure(&probes, lab)?,
                Step::Decide(decision) => return Ok(decision),
            }
        }
    }

    fn step(&self, candidate: Arm, incumbent: Arm) -> Step {
        let groups = &self.cases.groups;
        let mut probes = self.opening(candidate);
        probes.extend(self.missing(incumbent, groups, 0..self.incumbent_passes()));
        if !probes.is_empty() {
            return Step::Measure(probes);
        }
        let contest = Contest::new(self, candidate, incumbent);
        let fixed = self.policy.fixed_passes();
        let unseen = self.missing(candidate, groups, 0..1);
        if !unseen.is_empty() {
            return if self.policy.stages.is_empty() { contest.screen() } else { contest.stage() };
        }
        if fixed.is_none() && self.noisy() {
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
        } else if self.policy.accept == Accept::Greedy || !self.noisy() {
            contest.decide(true, "better")
        } else {
            contest.last_round()
        }
    }

    /// The full passes that an incumbent must have. Few noisy cases need more to gauge the noise at all.
    fn incumbent_passes(&self) -> u32 {
        self.policy.fixed_passes().unwrap_or(if self.noisy() && self.cases.len() < 4 { 4 } else { 2 })
    }

    /// A screen of at least `size` cases, or all of them when few would be left over.
    fn grown(&self, size: usize) -> usize {
        let size = size.max(SMALLEST_BATCH);
        if size + SMALLEST_BATCH > self.cases.len() { self.cases.len() } else { size }
    }

    /// The probes that complete these groups at these repeats.
    fn missing<'a>(
        &self,
        arm: Arm,
        groups: impl IntoIterator<Item = &'a Group>,
        repeats: Range<u32>,
    ) -> Vec<Probe> {
        let record = self.record(arm);
        let mut probes = Vec::new();
        for group in groups {
            for repeat in repeats.clone() {
                if group.iter().any(|case| record.get(*case, repeat).is_none()) {
                    probes.extend(group.iter().map(|&case| Probe { arm, case, repeat }));
                }
            }
        }
        probes.sort_unstable_by_key(|probe| (probe.repeat, probe.case));
        probes
    }
}

/// A contest as it stands between two batches.
struct Contest<'a> {
    judge: &'a Judge,
    candidate: Arm,
    incumbent: Arm,
    pool: Pool,
    correlation: f64,
    lead: Comparison,
}

impl<'a> Contest<'a> {
    fn new(judge: &'a Judge, candidate: Arm, incumbent: Arm) -> Self {
        let (weights, theirs) = (&judge.cases.weights, judge.record(incumbent));
        let mut records = Vec::new();
        if judge.noisy() {
            let others = judge.recent(candidate).into_iter().filter(|arm| *arm != incumbent);
            records.extend(others.map(|arm| judge.record(arm)));
        }
        let correlation = seed_correlation(theirs, &records, weights);
        records.push(theirs);
        let pool = Pool::new(&records, weights);
        let lead = Comparison::new(judge.record(candidate), theirs, weights, &pool.noise, correlation);
        Self { judge, candidate, incumbent, pool, correlation, lead }
    }

    /// After a fixed stage: drops a candidate that is behind, or goes on to the next stage.
    fn stage(&self) -> Step {
        if self.lead.delta < 0.0 {
            return self.reject("behind in a stage");
        }
        let Judge { cases, policy, .. } = self.judge;
        let mut stages =
            policy.stages.iter().map(|size| self.judge.missing(self.candidate, cases.screen(*size), 0..1));
        let rest =
            || self.judge.missing(self.candidate, &cases.groups, 0..policy.fixed_passes().unwrap_or(1));
        Step::Measure(stages.find(|probes| !probes.is_empty()).unwrap_or_else(rest))
    }

    /// Part-way through the first pass: drops a loser, or doubles the screen with the most telling cases.
    fn screen(&self) -> Step {
        if self.hopeless() {
            return self.reject("dropped in a screen");
        }
        let (cases, record) = (&self.judge.cases, self.judge.record(self.candidate));
        let unseen =
            cases.groups.iter().filter(|group| group.iter().any(|case| record.get(*case, 0).is_none()));
        let mut ranked: Vec<_> = unseen.map(|group| (self.value(group, Pool::promise), group)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ranked = ranked.iter().map(|(_, group)| *group);
        let more = self.judge.grown(2 * self.lead.cases).saturating_sub(self.lead.cases).max(1);
        let next = ranked.clone().take(enough(ranked, more));
        Step::Measure(self.judge.missing(self.candidate, next, 0..1))
    }

    /// After a full pass on noisy tasks: decides, or runs both arms again.
    fn race(&self) -> Step {
        let rounds = self.judge.record(self.candidate).rounds();
        let last = self.most_rounds();
        if self.hopeless() {
            return self.reject(if self.lead.delta > 0.0 {
                "too small a lead to tell from noise"
            } else {
                "not better"
            });
        }
        if rounds >= last {
            return self.last_round();
        }
        if rounds > 1 && self.lead.delta > CLEAR_LEAD * self.lead.se {
            return self.decide(true, "clearly ahead");
        }
        let small = self.judge.cases.len() < SMALLEST_BATCH;
        let next = if small { (2 * rounds).min(last) } else { rounds + 1 };
        let mut probes = self.top_up(self.candidate, next);
        if probes.is_empty() {
            return self.last_round();
        }
        probes.extend(self.top_up(self.incumbent, next));
        Step::Measure(probes)
    }

    fn last_round(&self) -> Step {
        if self.lead.delta > LIKELY_LEAD * self.lead.se {
            self.decide(true, "probably better")
        } else {
            self.decide(false, "too close to tell from noise")
        }
    }

    fn most_rounds(&self) -> u32 {
        CLOSE_CALL_TRIALS.div_ceil(self.judge.cases.len().max(1)).clamp(ROUNDS.0, ROUNDS.1) as u32
    }

    fn hopeless(&self) -> bool {
        let variance = 2.0 * (1.0 - self.correlation) / f64::from(self.most_rounds());
        let worthwhile = WORTHWHILE * self.pool.sd(&self.judge.cases.weights) * variance.sqrt();
        let hope = self.lead.delta + BENEFIT_OF_DOUBT * self.lead.se;
        // A tie without any noise is final only once every case has been run.
        hope < worthwhile || (hope <= 0.0 && self.lead.cases == self.judge.cases.len())
    }

    /// Drops the candidate, unless the incumbent is due to be measured again first. It earns a round each
    /// time its challengers double, so that a lucky score cannot turn them all away.
    fn reject(&self, why: &str) -> Step {
        if self.judge.noisy() && self.judge.policy.fixed_passes().is_none() {
            let later = self.judge.records.range(..=self.candidate).rev();
            let challengers = later.take_while(|(arm, _)| **arm > self.incumbent).count();
            let due =
                (self.judge.incumbent_passes() + challengers.max(1).ilog2()).min(2 * self.most_rounds());
            if self.judge.record(self.incumbent).rounds() < due {
                let probes = self.top_up(self.incumbent, due);
                if !probes.is_empty() {
                    return Step::Measure(probes);
                }
            }
        }
        self.decide(false, why)
    }

    /// The probes that bring an arm to `rounds` repeats of the noisiest groups, and to fewer of the others in
    /// proportion to their weighted spread (Neyman's allocation). The first two passes are always whole.
    fn top_up(&self, arm: Arm, rounds: u32) -> Vec<Probe> {
        let groups = &self.judge.cases.groups;
        let spreads: Vec<f64> = groups.iter().map(|group| self.value(group, Pool::spread).sqrt()).collect();
        let total: f64 = spreads.iter().sum();
        // The spread-weighted mean ignores quiet groups, however many there are.
        let noisiest = spreads.iter().map(|spread| spread * spread).sum::<f64>() / total;
        let mut probes = Vec::new();
        for (group, spread) in groups.iter().zip(spreads) {
            let share = if total > 0.0 { (spread / noisiest).min(1.0) } else { 1.0 };
            let wanted = ((share * f64::from(rounds)).round() as u32).max(2);
            probes.extend(self.judge.missing(arm, [group], 0..wanted));
        }
        probes.sort_unstable_by_key(|probe| (probe.repeat, probe.case));
        probes
    }

    /// A variance of each case in a group, as a share of the objective, per trial.
    fn value(&self, group: &Group, of: fn(&Pool, usize) -> f64) -> f64 {
        let weights = &self.judge.cases.weights;
        group.iter().map(|&case| weights[case].powi(2) * of(&self.pool, case)).sum::<f64>()
            / group.len() as f64
    }

    fn decide(&self, keep: bool, why: &str) -> Step {
        let Comparison { delta, se, pairs, cases } = self.lead;
        let shown = if self.judge.policy.minimize { -delta } else { delta };
        let sign = if shown > 0.0 { "+" } else { "" };
        let known = self.judge.noisy() && se > 0.0 && se.is_finite();
        let error = if known { format!(" (standard error {})", figure(se)) } else { String::new() };
        let reason = format!(
            "{why}: {sign}{}{error} against the incumbent in {pairs} paired {} on {cases} of {} {}",
            figure(shown),
            if pairs == 1 { "trial" } else { "trials" },
            self.judge.cases.len(),
            if self.judge.cases.len() == 1 { "case" } else { "cases" },
        );
        Step::Decide(Decision { keep, reason, delta: Some(delta), pairs })
    }
}

/// Three significant digits, at any scale.
fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-4..1e9 => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}
