//! The stages of a verdict: how large each is, when to stop, and how to undo the bias of stopping.
//!
//! Each look tests at the level that error spending gives it, so its interval holds wherever the verdict stops, and
//! for whatever reason.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::plan::{Staging, VerdictPlan};
use super::sample::Sample;
use super::significance::{Table, gap};
use crate::stats::{ALPHA, Paired, critical, derive_seed, differ, levels_of_looks, net};

/// The shares of all its trials after which a verdict looks, as nearly as whole passes allow.
const SHARES: [f64; 7] = [1.0 / 6.0, 0.25, 1.0 / 3.0, 0.5, 2.0 / 3.0, 5.0 / 6.0, 1.0];
/// A look within the first pass has at least this many clusters.
const FEWEST_CLUSTERS: usize = 30;
/// A verdict does not give up before this share of its trials.
const GIVES_UP_FROM: f64 = 0.3;
/// A gain is hopeless when the last look's t is expected to end this many standard deviations from that of a claim,
/// which is a chance of about 1 in 5.
const HOPELESS_GAIN: f64 = -0.8;
/// The same for a loss, which must be likely to keep a verdict going: about 3 in 5.
const HOPELESS_LOSS: f64 = 0.3;
/// The same for a goal, whose margin takes many trials to show: about 1 in 20.
const HOPELESS_GOAL: f64 = -1.6;
/// How many other orders of the trials the estimate is averaged over.
const ORDERS: usize = 400;

#[derive(Clone, Copy, Debug)]
pub(super) struct Look {
    pub clusters: usize,
    pub repeats: u32,
    /// The level of its test.
    pub level: f64,
    /// The level that the claims on metrics and data sets share.
    pub other_level: f64,
    /// The t that makes a claim at that level.
    critical: f64,
    /// Its share of all trials.
    share: f64,
}

/// A verdict's looks, and the seeded order in which its clusters are run.
pub(super) struct Stages<'a> {
    plan: &'a VerdictPlan,
    pub clusters: Vec<Vec<usize>>,
    pub looks: Vec<Look>,
}

/// The differences that stopping depends on: for each cluster and repeat, their weighted sum.
struct Gaps {
    scores: Vec<Vec<f64>>,
    goal: Option<Vec<Vec<f64>>>,
    weights: Vec<f64>,
}

/// An order in which the trials could have been run: the clusters, and the repeats of each.
struct Order {
    clusters: Vec<usize>,
    repeats: Vec<Vec<usize>>,
}

impl Order {
    fn as_run(look: Look) -> Self {
        Self {
            clusters: (0..look.clusters).collect(),
            repeats: vec![(0..look.repeats as usize).collect(); look.clusters],
        }
    }
}

/// The chance of a false claim that is allowed up to this share of the trials. A little is spent in the first third,
/// so that a large gain stops early, and most is kept for the end, so that a small one is found as often as with a
/// single look.
fn spent(share: f64) -> f64 {
    ALPHA * (0.06 * (3.0 * share).min(1.0) + 0.94 * share.powi(6))
}

impl VerdictPlan {
    /// Whether it looks at its trials more than once.
    pub fn has_stages(&self) -> bool {
        Stages::new(self).is_some()
    }
}

impl<'a> Stages<'a> {
    /// `None` if the plan has a single stage.
    pub fn new(plan: &'a VerdictPlan) -> Option<Self> {
        if plan.staging == Staging::Never || plan.is_fixed() || plan.has_shared_luck {
            return None;
        }
        let mut clusters = plan.clusters();
        clusters.shuffle(&mut ChaCha8Rng::seed_from_u64(derive_seed(plan.seed, "stages", 0)));
        let all = clusters.len();
        let most = plan.most_repeats();
        // A part of the cases stands for all only if none weighs more than another.
        let may_split = plan.staging == Staging::AfterCases
            && plan.weights.iter().all(|weight| !differ(*weight, plan.weights[0]));
        let size = |share: f64| {
            let passes = share * f64::from(most);
            let part = ((passes * all as f64).round() as usize).max(FEWEST_CLUSTERS);
            if may_split && 5 * part <= 4 * all { (part, 1) } else { (all, (passes.round() as u32).max(1)) }
        };
        let mut sizes = SHARES.map(size).to_vec();
        // Two whole passes are two blocks. Two halves of one would be two processes with the same seed, whose luck may
        // be the same.
        if plan.runs_in_blocks && sizes[0] == (all, 1) && most >= 4 {
            sizes.retain(|(_, repeats)| *repeats > 1);
        }
        sizes.dedup_by(|later, earlier| later.1 == earlier.1 && 10 * later.0 < 11 * earlier.0);
        let share = |(clusters, repeats): &(usize, u32)| {
            *clusters as f64 / all as f64 * f64::from(*repeats) / f64::from(most)
        };
        let shares: Vec<f64> = sizes.iter().map(share).collect();
        let levels = levels_of_looks(&shares, spent);
        // The score decides where it stops, which is often early, so the other claims spend evenly.
        let other_levels = levels_of_looks(&shares, |share| ALPHA * share);
        let look = |(at, &(clusters, repeats)): (usize, &(usize, u32))| Look {
            clusters,
            repeats,
            level: levels[at],
            other_level: other_levels[at],
            critical: critical(clusters, levels[at]),
            share: shares[at],
        };
        let looks: Vec<Look> = sizes.iter().enumerate().map(look).collect();
        (looks.len() > 1).then_some(Self { plan, clusters, looks })
    }

    /// Whether the verdict stops at this look.
    pub fn stops(&self, sample: &Sample, at: usize) -> bool {
        let look = self.looks[at];
        self.stops_in(&self.gaps(sample, look), &Order::as_run(look), look)
    }

    fn gaps(&self, sample: &Sample, look: Look) -> Gaps {
        let weights = &self.plan.weights;
        let clusters = &self.clusters[..look.clusters];
        let sums = |old: &Table, new: &Table| {
            let sum = |cluster: &Vec<usize>, (old, new): (&Vec<f64>, &Vec<f64>)| {
                net(cluster.iter().map(|&case| weights[case] * gap(old[case], new[case])))
            };
            let of = |cluster| old.0.iter().zip(&new.0).map(|passes| sum(cluster, passes)).collect();
            clusters.iter().map(of).collect()
        };
        let [old, new] = [&sample.sides[0], &sample.sides[1]];
        Gaps {
            scores: sums(&old.scores, &new.scores),
            goal: self.plan.goal.map(|goal| sums(&old.metrics[goal.metric], &new.metrics[goal.metric])),
            weights: clusters.iter().map(|cluster| cluster.iter().map(|case| weights[*case]).sum()).collect(),
        }
    }

    fn stops_in(&self, gaps: &Gaps, order: &Order, look: Look) -> bool {
        let clusters = &order.clusters[..look.clusters];
        let scale = look.clusters as f64
            / clusters.iter().map(|at| gaps.weights[*at]).sum::<f64>()
            / f64::from(look.repeats);
        let t_of = |sums: &[Vec<f64>], margin: f64| {
            let share = |at: &usize| {
                scale
                    * net(order.repeats[*at][..look.repeats as usize].iter().map(|repeat| sums[*at][*repeat]))
            };
            let shares: Vec<f64> = clusters.iter().map(share).collect();
            Paired::over_cases(&shares, 1.0).map_or(0.0, |test| (test.mean + margin) / test.se())
        };
        // How many standard deviations the last look's t is expected to end above the t of a claim.
        let last = self.looks[self.looks.len() - 1].critical;
        let prospect = |t: f64| (t - last * look.share.sqrt()) / (1.0 - look.share).sqrt();
        let may_give_up = look.share > GIVES_UP_FROM;
        match (self.plan.goal, &gaps.goal) {
            (Some(goal), Some(metric)) => {
                let weaker = t_of(metric, 0.0).min(t_of(&gaps.scores, goal.margin));
                let is_hopeless = may_give_up && prospect(weaker) < HOPELESS_GOAL;
                weaker.abs() > look.critical || is_hopeless
            }
            _ => {
                let t = t_of(&gaps.scores, 0.0);
                let is_hopeless = may_give_up && prospect(t) < HOPELESS_GAIN && prospect(-t) < HOPELESS_LOSS;
                t.abs() > look.critical || is_hopeless
            }
        }
    }

    /// A verdict that stops when it is ahead overstates its lead. The mean of its first stage does not, since that
    /// always runs. This averages that mean over the orders of the same trials that would have come to the same look,
    /// which keeps it unbiased and uses them all (the estimator of Emerson and Fleming, by simulation). It returns,
    /// for each repeat and case, how much more than its share that trial then counts.
    pub fn correction(&self, sample: &Sample, at: usize) -> Table {
        let look = self.looks[at];
        if at == 0 {
            return Table::default();
        }
        let first = self.looks[0];
        let gaps = self.gaps(sample, look);
        let mut order = Order::as_run(look);
        let mut rng = ChaCha8Rng::seed_from_u64(derive_seed(self.plan.seed, "orders", 0));
        // How often each trial was in the first stage: in all orders, and in those that came this far.
        let mut counts = vec![vec![[0.0; 2]; look.repeats as usize]; look.clusters];
        let mut reached = 0.0;
        for _ in 0..ORDERS {
            let has_reached =
                f64::from(!self.looks[..at].iter().any(|look| self.stops_in(&gaps, &order, *look)));
            reached += has_reached;
            for &cluster in &order.clusters[..first.clusters] {
                for &repeat in &order.repeats[cluster][..first.repeats as usize] {
                    counts[cluster][repeat][0] += 1.0;
                    counts[cluster][repeat][1] += has_reached;
                }
            }
            order.clusters.shuffle(&mut rng);
            order.repeats.iter_mut().for_each(|repeats| repeats.shuffle(&mut rng));
        }
        let usual = first.share / look.share;
        let mut extra = vec![vec![0.0; self.plan.weights.len()]; look.repeats as usize];
        for (cluster, counts) in self.clusters.iter().zip(counts) {
            for (pass, [in_all, in_reached]) in extra.iter_mut().zip(counts) {
                for &case in cluster {
                    pass[case] = (in_reached / reached - in_all / ORDERS as f64) / usual;
                }
            }
        }
        Table(extra)
    }
}
