//! The contest on noisy tasks. It runs trials for as long as they are expected to gain more score than they would in
//! later contests, and then keeps the candidate if it is more likely better than worse.

use super::allowance::{Outlook, expected_gain};
use super::cases::{Group, groups_needed};
use super::comparison::Comparison;
use super::edits::{Belief, Challenger, believe};
use super::lineage::{CaseModel, Fit, Lineage, Normal};
use super::observations::Race;
use super::pool::{Pool, seed_correlation};
use super::source::{Arm, TrialKey};
use super::step::{MOST_ROUNDS, SMALLEST_BATCH, Step};
use super::{figure, signed};
use crate::stats::differ;

const CANDIDATE: usize = 0;
const INCUMBENT: usize = 1;
/// The variance of a lead, relative to that of the candidate's score alone. The incumbent is known better.
const LEAD_VARIANCE: f64 = 1.3;
/// The share of the trials that complete a first pass which counts against a keep. The rest still say something.
const COMPLETION_COST: f64 = 0.5;
/// The incumbent's trials are worth this much more, since they also serve the contests with its later challengers.
const INCUMBENT_USES: f64 = 1.5;
/// A batch adds at least this share to an arm's trials, so that a long contest has few batches.
const BATCH_GROWTH: f64 = 0.3;
/// From this correlation between results at the same seed, only trials on the same seeds are compared.
const PAIRING_CORRELATION: f64 = 0.3;

pub(super) struct AdaptiveContest<'a> {
    race: &'a Race,
    /// The candidate and the incumbent.
    arms: [Arm; 2],
    fits: [Fit; 2],
    model: CaseModel<'a>,
    belief: Belief,
    /// What the two arms' own trials show.
    measured: Comparison,
    /// How much of the noise follows the seed, once that is known.
    correlation: Option<f64>,
    /// How many challengers the incumbent has beaten so far.
    challengers: usize,
    /// The gain that a trial must be expected to give.
    price: f64,
}

/// Trials that could be run next, and the gain that they and their like are expected to give beyond their price.
struct Offer {
    keys: Vec<TrialKey>,
    worth: f64,
}

impl<'a> AdaptiveContest<'a> {
    /// `None` if no case that carries weight has shown noise.
    pub fn new(race: &'a Race, candidate: Arm, incumbent: Arm) -> Option<Self> {
        let weights = &race.cases.weights;
        let ours = race.record(candidate);
        let theirs = race.record(incumbent);
        let others = race.recent(candidate.max(incumbent)).into_iter().filter(|arm| *arm != incumbent);
        let mut records: Vec<_> = others.map(|arm| race.record(arm)).collect();
        let correlation = seed_correlation(theirs, &records, weights);
        records.push(theirs);
        let pool = Pool::new(&records, weights);
        let model = CaseModel::new(&pool, weights)?;
        let compare =
            |ours, theirs| Comparison::new(ours, theirs, weights, &pool, correlation.unwrap_or(0.0));
        let measured = compare(ours, theirs);

        let earlier = race.contests_before(candidate, incumbent);
        let (mut lineage, first) =
            Lineage::start(&model, race.record(earlier.first().map_or(incumbent, |it| it.incumbent)));
        let is_paired = is_paired(correlation);
        let paired = |lead: &Comparison| Normal {
            mean: model.scaled(lead.delta),
            variance: model.scaled(lead.se).powi(2) + model.scaled(lead.unseen_se).powi(2),
        };
        let first_level = (!is_paired).then_some(first.level);
        let mut incumbents_fit = first;
        let mut challengers = Vec::new();
        for contest in &earlier {
            let record = race.record(contest.candidate);
            let Some(fit) = lineage.enter(record, contest.was_kept) else { continue };
            let level =
                if is_paired { paired(&compare(record, race.record(contest.incumbent))) } else { fit.level };
            challengers.push(Challenger { level, was_kept: contest.was_kept });
            if contest.was_kept {
                incumbents_fit = fit;
            }
        }
        let fit = lineage.enter(ours, false);
        let level = fit.as_ref().map(|fit| if is_paired { paired(&measured) } else { fit.level });
        let cases = weights.len();
        let pass_variance = model.pass_variance() * (1.0 - correlation.filter(|_| is_paired).unwrap_or(0.0));
        let changes = lineage.change_variance() * weights.iter().map(|weight| weight * weight).sum::<f64>();
        let belief = believe(first_level, &challengers, level, (model.pass_variance() + changes).sqrt());

        let outlook = Outlook {
            edit: belief.prior,
            trial_variance: LEAD_VARIANCE * pass_variance * cases as f64,
            cases,
        };
        let price = outlook.price_of_trial(&race.limits, race.spent_on_contests(candidate), race.observed);
        let fits = [fit.unwrap_or_else(|| lineage.untried()), incumbents_fit];
        Some(Self {
            race,
            arms: [candidate, incumbent],
            fits,
            model,
            belief,
            measured,
            correlation,
            challengers: race.challengers_of(incumbent),
            price,
        })
    }

    /// The candidate's first trials.
    pub fn opening(&self) -> Vec<TrialKey> {
        self.next_batch(CANDIDATE).0
    }

    pub fn step(&self) -> Step {
        let race = self.race;
        let unseen = race.missing(self.arms[CANDIDATE], &race.cases.groups, 0..1);
        if self.measured.se == 0.0 && !self.opening().is_empty() {
            return Step::Measure(self.opening());
        }
        let left = race.trials_left();
        // A candidate must run every case to be kept, so its lead has to pay for those trials.
        let lead = self.belief.lead.mean - COMPLETION_COST * self.price * unseen.len() as f64;
        let fits = |offer: &Offer| {
            let completed =
                offer.keys.iter().filter(|key| key.repeat == 0 && key.arm == self.arms[CANDIDATE]);
            !offer.keys.is_empty() && offer.keys.len() + unseen.len() - completed.count() <= left
        };
        let offers = [CANDIDATE, INCUMBENT].map(|side| self.offer(side, lead));
        let is_in_doubt = self.may_be_a_hard_seed() && lead <= 0.0;
        let best = offers
            .into_iter()
            .filter(fits)
            .reduce(|a, b| if b.worth > a.worth && !is_in_doubt { b } else { a });
        match best {
            Some(offer) if offer.worth > 0.0 || is_in_doubt => Step::Measure(offer.keys),
            _ if lead <= 0.0
                && let Some(keys) = self.recheck(left) =>
            {
                Step::Measure(keys)
            }
            _ if lead <= 0.0 && !unseen.is_empty() => self.decide(false, "behind in a screen"),
            _ if lead <= 0.0 => self.decide(false, "probably not better"),
            _ if unseen.len() > left => self.decide(false, "the cap leaves too few trials to run every case"),
            _ if !unseen.is_empty() => Step::Measure(unseen),
            _ if self.measured.discordant > 1 => self.decide(true, "probably better"),
            _ => self.confirm(left),
        }
    }

    /// Trials for an incumbent that keeps winning: a pass each time its challengers double, so that a lucky score does
    /// not last. They take at most a tenth of what a cap leaves.
    fn recheck(&self, left: usize) -> Option<Vec<TrialKey>> {
        let due = (self.challengers + 1).ilog2() as usize * self.race.cases.len();
        let lacking = due.checked_sub(self.race.record(self.arms[INCUMBENT]).count())?;
        Some(self.next_batch(INCUMBENT).0)
            .filter(|keys| lacking > 0 && !keys.is_empty() && keys.len() <= left / 10)
    }

    /// If results depend on the seed, the first seed may just be a hard one. A second round shows whether it was.
    fn may_be_a_hard_seed(&self) -> bool {
        self.correlation.is_none()
            && self.measured.ahead_in_pairs
            && self.race.record(self.arms[CANDIDATE]).rounds() == 1
    }

    /// The step for a candidate whose lead one flaky trial would explain.
    fn confirm(&self, left: usize) -> Step {
        let race = self.race;
        let [ours, theirs] = self.arms.map(|arm| race.record(arm));
        let differs = |case: &usize| ours.pairs(theirs, *case).any(|(a, b)| differ(a, b));
        let groups = || race.cases.groups.iter().filter(|group| group.iter().any(differs));
        let keys: Vec<_> = self.arms.iter().flat_map(|arm| race.missing(*arm, groups(), 0..3)).collect();
        if self.measured.discordant == 0 {
            self.decide(false, "not better")
        } else if keys.is_empty() || keys.len() > left {
            self.decide(false, "the lead rests on a single trial")
        } else {
            Step::Measure(keys)
        }
    }

    fn offer(&self, side: usize, lead: f64) -> Offer {
        let (mut keys, gain) = self.next_batch(side);
        let size = keys.len() as f64;
        // The variance of a measurement of that arm's score by this batch alone.
        let mut noise = self.fits[side].level.variance.powi(2) / gain;
        if is_paired(self.correlation) {
            noise *= 2.0 * (1.0 - self.correlation.unwrap_or(0.0));
            let theirs = keys.iter().map(|key| TrialKey { arm: self.arms[INCUMBENT], ..*key });
            let record = self.race.record(self.arms[INCUMBENT]);
            let theirs: Vec<_> = theirs.filter(|key| record.get(key.case, key.repeat).is_none()).collect();
            keys = if side == CANDIDATE { [keys, theirs].concat() } else { Vec::new() };
        }
        let uses = if side == INCUMBENT { INCUMBENT_USES } else { 1.0 };
        let worth = |batches: f64| {
            let learned =
                self.belief.covariances[side].abs() / (self.belief.variances[side] + noise / batches).sqrt();
            uses * expected_gain(-lead.abs(), learned) - self.price * size * batches
        };
        Offer { keys, worth: [1.0, 2.0, 4.0, 8.0].map(worth).into_iter().fold(f64::NEG_INFINITY, f64::max) }
    }

    /// The trials that say most about one side's score, and by how much they would reduce its variance.
    fn next_batch(&self, side: usize) -> (Vec<TrialKey>, f64) {
        let race = self.race;
        let arm = self.arms[side];
        let record = race.record(arm);
        let gain = |group: &Group| {
            group.iter().map(|case| self.fits[side].gain_from(*case, &self.model)).sum::<f64>()
        };
        let next_repeat = |group: &Group| {
            (0..MOST_ROUNDS).find(|repeat| group.iter().any(|case| record.get(*case, *repeat).is_none()))
        };
        let counted =
            race.cases.groups.iter().filter(|group| group.iter().any(|case| race.cases.weights[*case] > 0.0));
        let mut ranked: Vec<(f64, &Group, u32)> =
            counted.filter_map(|group| Some((gain(group), group, next_repeat(group)?))).collect();
        // Gains that differ only by rounding leave the cases in their seeded order.
        ranked.sort_by_key(|(gain, group, _)| {
            std::cmp::Reverse(((gain / group.len() as f64).ln() * 1e3) as i64)
        });
        let cases = race.cases.len();
        let size =
            (cases / 16).max(cases.min(SMALLEST_BATCH)).max((record.count() as f64 * BATCH_GROWTH) as usize);
        ranked.truncate(groups_needed(ranked.iter().map(|(_, group, _)| *group), size));
        let passes = (size / cases).max(1) as u32;
        let mut keys = Vec::new();
        for (_, group, repeat) in &ranked {
            keys.extend(race.missing(arm, [*group], *repeat..MOST_ROUNDS.min(repeat + passes)));
        }
        keys.sort_unstable_by_key(|key| (key.repeat, key.case));
        // Each gain is that of one trial alone, so it is their precisions that add up.
        let variance = self.fits[side].level.variance;
        let added: f64 = ranked
            .iter()
            .map(|(gain, group, _)| gain / (1.0 - gain / group.len() as f64 / variance).max(1e-3))
            .sum();
        (keys, added * f64::from(passes))
    }

    fn decide(&self, keep: bool, why: &str) -> Step {
        let Normal { mean, variance } = self.belief.lead;
        let lead = self.model.unscaled(if self.race.policy.minimize { -mean } else { mean });
        let error = figure(self.model.unscaled(variance.max(0.0).sqrt()));
        let mut decision = self.race.decision(keep, why, &self.measured);
        decision.reason += &format!("; with the run's history, {} ± {error}", signed(lead));
        Step::Decide(decision)
    }
}

fn is_paired(correlation: Option<f64>) -> bool {
    correlation.is_some_and(|correlation| correlation >= PAIRING_CORRELATION)
}
