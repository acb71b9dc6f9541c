//! The candidates of a run's finished rounds, and what follows from them alone.

use std::collections::BTreeSet;
use std::ops::Deref;

use anyhow::{Result, bail};

use crate::store::{CandidateId, Manifest, Origin, Outcome, RunDir, StopReason};

/// The search stops when this many proposals in a row fail or change nothing.
pub(super) const FRUITLESS_IN_A_ROW: usize = 5;

/// The committed manifests. A candidate's number is its position.
#[derive(Default)]
pub(super) struct History(Vec<Manifest>);

impl Deref for History {
    type Target = [Manifest];

    fn deref(&self) -> &[Manifest] {
        &self.0
    }
}

impl History {
    /// Reads the rounds that were committed whole. A broken baseline is left out, so that it is tried again.
    pub fn read(run: &RunDir) -> Result<Self> {
        let mut manifests = run.manifests()?;
        if let Some(gap) = (0..manifests.len()).find(|&at| manifests[at].candidate_id.0 != at) {
            let file = run.candidate(CandidateId(gap)).manifest_file();
            bail!("{} is missing, but later candidates exist; restore it", file.display());
        }
        if let Some(last) = manifests.last() {
            let round = last.round;
            let is_broken = round == 0 && last.objective.is_none();
            if is_broken
                || manifests.iter().filter(|manifest| manifest.round == round).count() < last.round_size
            {
                manifests.retain(|manifest| manifest.round != round);
            }
        }
        Ok(Self(manifests))
    }

    /// Adds the next candidate, or replaces one that is there.
    pub fn put(&mut self, manifest: Manifest) {
        match self.0.get_mut(manifest.candidate_id.0) {
            Some(known) => *known = manifest,
            None => self.0.push(manifest),
        }
    }

    pub fn finished_rounds(&self) -> u32 {
        self.last().map_or(0, |last| last.round + 1)
    }

    /// The best so far. There is one once the baseline is scored.
    pub fn best(&self) -> &Manifest {
        self.iter().rfind(|manifest| manifest.was_best()).unwrap_or(&self[0])
    }

    /// The rounds after `first` that count against the budget: those that called the proposer.
    pub fn charged_rounds_after(&self, first: u32) -> u32 {
        let is_charged = |round: &&[Manifest]| {
            round[0].round > first && round.iter().any(|it| it.origin == Origin::Proposer)
        };
        self.chunk_by(|a, b| a.round == b.round).filter(is_charged).count() as u32
    }

    pub fn rounds_used(&self) -> u32 {
        self.charged_rounds_after(0)
    }

    /// The candidates that a proposer has made.
    pub fn proposals(&self) -> impl Iterator<Item = &Manifest> {
        self.iter().filter(|manifest| manifest.origin == Origin::Proposer)
    }

    /// Whether there are proposals, and all of them failed.
    pub fn has_only_failures(&self) -> bool {
        self.proposals().next().is_some() && !self.proposals().any(|manifest| manifest.proposal_applied)
    }

    /// Whether the last round completed another five proposals in a row that failed or changed nothing.
    pub fn fruitless_streak(&self) -> Option<StopReason> {
        let failed = |manifest: &Manifest| manifest.origin == Origin::Proposer && !manifest.proposal_applied;
        let streak: Vec<_> = self
            .iter()
            .rev()
            .take_while(|manifest| failed(manifest) || manifest.outcome == Outcome::NoChange)
            .collect();
        let just_reached =
            streak.len() >= FRUITLESS_IN_A_ROW && streak.len() % FRUITLESS_IN_A_ROW < streak[0].round_size;
        let failing = streak.iter().take(FRUITLESS_IN_A_ROW).any(|manifest| failed(manifest));
        just_reached.then_some(if failing { StopReason::ProposerFailing } else { StopReason::NoChanges })
    }

    /// The latest scope violations, if the last round completed another five with no usable proposal between them.
    pub fn violation_streak(&self) -> Option<Vec<&Manifest>> {
        let is_violation = |manifest: &&Manifest| manifest.outcome == Outcome::ScopeViolation;
        let is_fruitless = |manifest: &&Manifest| {
            is_violation(manifest) || manifest.outcome == Outcome::NoChange || !manifest.proposal_applied
        };
        let streak: Vec<&Manifest> =
            self.iter().rev().take_while(is_fruitless).filter(is_violation).collect();
        let in_last_round =
            streak.iter().filter(|manifest| manifest.round + 1 == self.finished_rounds()).count();
        (streak.len() >= FRUITLESS_IN_A_ROW && streak.len() % FRUITLESS_IN_A_ROW < in_last_round)
            .then_some(streak)
    }

    /// A candidate and all that it descends from.
    pub fn ancestry(&self, id: CandidateId) -> BTreeSet<CandidateId> {
        let mut found = BTreeSet::new();
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(&self[id.0].parent_candidate_ids);
            }
        }
        found
    }
}
