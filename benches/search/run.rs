//! One simulated search, by the product's rules or by a variant that was tried in their place.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::stats::Moments;
use crate::strategy::{
    Arm, Conclusion, Contender, Decision, Limits, Policy, Race, STRATEGIES, Staging, Standings, TrialKey,
    VerdictPlan, conclude,
};
use crate::world::{Kind, World};

/// A discarded edit that was at most this far behind is a near miss.
const NEAR: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Default,
    KeepAll,
    /// A contest starts with the cases that the edit was meant to fix.
    PredictedFirst,
    /// Each two near misses are merged into the best, as one more candidate.
    NearMisses,
    /// The `frontier` strategy.
    Frontier,
}

pub struct Search {
    pub kind: Kind,
    pub policy: Policy,
    pub variant: Variant,
    pub proposals: usize,
    /// The most trials of the search.
    pub cap: Option<usize>,
}

pub struct Run {
    pub world: World,
    pub race: Race,
    pub best: Arm,
    /// Each arm's parents.
    parents: Vec<Vec<Arm>>,
}

/// Means over many runs.
pub struct Climb {
    /// In points.
    pub gain: f64,
    standard_error: f64,
    pub trials: f64,
}

impl std::fmt::Display for Climb {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.1} ± {:.1}", self.gain, self.standard_error)
    }
}

impl Search {
    pub fn new(kind: Kind) -> Self {
        Self { kind, policy: Policy::default(), variant: Variant::Default, proposals: 40, cap: None }
    }

    pub fn measure(&self, runs: u64) -> Climb {
        let result = |run: Run| (100.0 * run.gain(), run.world.trials as f64);
        let results: Vec<(f64, f64)> = (0..runs).into_par_iter().map(|seed| result(self.run(seed))).collect();
        let gains: Moments = results.iter().map(|(gain, _)| *gain).collect();
        let trials: Moments = results.iter().map(|(_, trials)| *trials).collect();
        let standard_error = (gains.variance().unwrap_or(0.0) / runs as f64).sqrt();
        Climb { gain: gains.mean, standard_error, trials: trials.mean }
    }

    pub fn run(&self, seed: u64) -> Run {
        let cases = self.kind.cases();
        let mut world = World::new(self.kind, seed);
        let mut race =
            Race::new(world.weights(), (0..cases).collect(), Policy { seed, ..self.policy.clone() });
        let Ok(()) = race.baseline(0, &mut world);
        let mut run = Run { world, race, best: 0, parents: vec![Vec::new()] };
        let has_room = |run: &Run| {
            self.cap.is_none_or(|cap| run.world.trials + run.race.fewest_passes() as usize * cases <= cap)
        };
        let mut near_miss = None;
        let mut planned = Vec::new();
        for made in 0..self.proposals {
            run.race.limits =
                Limits { proposals: self.proposals - made, last_trial: self.cap, ..Limits::default() };
            if self.variant == Variant::Frontier && planned.is_empty() && has_room(&run) {
                run.merge_a_partner(seed);
                planned = run.frontier(seed).0;
            }
            let parent = planned.pop().unwrap_or(run.best);
            let Some(arm) = run.world.propose(parent).filter(|_| has_room(&run)) else { break };
            run.parents.push(vec![parent]);
            if self.variant == Variant::PredictedFirst {
                let keys =
                    run.world.predicted_fixes(arm).into_iter().map(|case| TrialKey { arm, case, repeat: 0 });
                let Ok(()) = run.race.measure(&keys.collect::<Vec<_>>(), &mut run.world);
            }
            if self.variant == Variant::KeepAll {
                run.best = arm;
                continue;
            }
            let decision = run.contest(arm);
            if self.variant == Variant::NearMisses && !decision.keep && decision.delta > Some(-NEAR) {
                match near_miss.take() {
                    Some(earlier) if has_room(&run) => run.retry_together([earlier, arm]),
                    _ => near_miss = Some(arm),
                }
            }
        }
        run
    }
}

impl Run {
    fn contest(&mut self, arm: Arm) -> Decision {
        let Ok(decision) = self.race.contest(arm, self.best, &mut self.world);
        if decision.keep {
            self.best = arm;
        }
        decision
    }

    fn merge(&mut self, base: Arm, ours: Arm, theirs: Arm) -> Arm {
        self.parents.push(vec![ours, theirs]);
        self.world.merge(base, ours, theirs)
    }

    fn retry_together(&mut self, arms: [Arm; 2]) {
        let merged =
            arms.into_iter().fold(self.best, |ours, arm| self.merge(self.parents[arm][0], ours, arm));
        self.contest(merged);
    }

    /// The parents of the next round, the last one first, and the partners for a merge.
    fn frontier(&self, seed: u64) -> (Vec<Arm>, Vec<Arm>) {
        let kind = STRATEGIES.iter().find(|kind| kind.name == "frontier").expect("it is registered");
        let strategy =
            (kind.build)(&serde_json::json!({"proposal_batch_size": 2, "seed": seed})).expect("its keys");
        let contender = |arm: Arm| {
            let case_means = self.race.case_means(arm).into_iter().collect::<Option<_>>()?;
            Some(Contender { candidate: arm, case_means, is_on_frontier: arm == self.best })
        };
        let others = || (0..self.parents.len()).filter(|arm| *arm != self.best);
        let contenders = || [self.best].into_iter().chain(others()).filter_map(contender).collect();
        let standings =
            Standings { best: self.best, next_candidate: self.parents.len(), contenders: &contenders };
        let parents = strategy.next_parents(&standings);
        (parents.for_proposals.into_iter().rev().collect(), parents.merge_partners)
    }

    fn ancestry(&self, arm: Arm) -> BTreeSet<Arm> {
        let mut found = BTreeSet::from([arm]);
        for earlier in (0..=arm).rev() {
            if found.contains(&earlier) {
                found.extend(&self.parents[earlier]);
            }
        }
        found
    }

    /// Judges the first untried merge into the best, as a run does between two rounds.
    fn merge_a_partner(&mut self, seed: u64) {
        let ours = self.ancestry(self.best);
        for other in self.frontier(seed).1 {
            let theirs = self.ancestry(other);
            if !(ours.contains(&other)
                || theirs.contains(&self.best)
                || self.parents.contains(&vec![self.best, other]))
            {
                let merged =
                    self.merge(ours.intersection(&theirs).max().copied().unwrap_or(0), self.best, other);
                self.contest(merged);
                return;
            }
        }
    }

    pub fn gain(&self) -> f64 {
        self.world.truth(self.best) - self.world.truth(0)
    }

    pub fn verdict(&mut self, seed: u64) -> Conclusion {
        let noisy = self.race.noise().noisy;
        let staging = if noisy { Staging::AfterCases } else { Staging::Never };
        let plan = VerdictPlan { noisy, staging, seed, ..VerdictPlan::new(self.world.weights()) };
        let Ok(conclusion) = conclude(&plan, 0, self.best, &mut self.world);
        conclusion
    }
}
