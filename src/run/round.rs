//! One round: propose, gate, race, and commit its candidates together.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::contest::{NoScore, Trials, full_pass};
use super::events::Event;
use super::run::{BrokenBaseline, Engine};
use super::seal::Tampered;
use crate::eval::{OutOfMoney, Purchase, Reserved, Sheet, WorkersLost};
use crate::process::in_parallel;
use crate::proposer::{Proposer, Request};
use crate::store::{CandidateId, Manifest, Origin, Outcome, ProposalRecord, Stage, read_optional_json};
use crate::strategy::{Arm, TrialSource, tidy};
use crate::workspace::{has_room, remove_all};

/// No proposal is paid for with fewer bytes than this to store it in.
const ROOM_FOR_A_PROPOSAL: u64 = 256 << 10;
/// When in this many rounds in a row every challenger loses its workers, the cluster is the likelier cause.
const LOST_IN_A_ROW: u32 = 3;

impl Engine<'_> {
    /// Round 0. Measures the baseline, which also shows whether the tasks are noisy.
    pub fn score_baseline(&mut self) -> Result<()> {
        let (id, tree) = (CandidateId::BASELINE, self.site.baseline);
        self.herald.tell(Event::Scoring { candidate: id })?;
        let mut manifest = Manifest {
            origin: Origin::Baseline,
            tree: Some(tree),
            round_size: 1,
            cost_usd: Some(0.0),
            ..Manifest::default()
        };
        self.validate(&mut manifest, tree)?;
        if manifest.valid {
            let arm = self.bench.enrol(id, tree)?;
            let scored = self.trace(arm).and_then(|()| {
                self.referee.with_trials(&mut self.bench, None, |judge, trials| judge.baseline(arm, trials))
            });
            manifest.outcome_summary = "the starting point".into();
            void_if_unscored(&mut manifest, scored)?;
        }
        manifest.outcome = Outcome::Baseline;
        let broken = (!manifest.valid).then(|| BrokenBaseline(manifest.outcome_summary.clone()));
        self.verify_seal()?;
        self.commit_round(vec![manifest])?;
        let metrics = &self.history[0].metrics;
        for (name, _) in self
            .cost_axes(metrics)
            .into_iter()
            .filter(|(name, _)| broken.is_none() && !metrics.contains_key(*name))
        {
            self.herald.warn(format!("`pareto` names `{name}`, which no task of the baseline reports; correct it, or report it under \"metrics\""))?;
        }
        broken.map_or(Ok(()), |broken| Err(broken.into()))
    }

    /// Makes, judges and commits the candidates that `requests` ask for, or as many as the cap allows.
    pub fn play_round(&mut self, requests: &[Request]) -> Result<()> {
        let round = self.bench.round;
        let candidates = requests.iter().map(|request| request.id).collect();
        self.herald.tell(Event::Proposing { round, rounds_used: self.rounds_used(), candidates })?;
        if self.site.walls.is_none() {
            self.run_seal.renew(self.run_files());
        }
        let proposed = self.propose(requests);
        let intact = self.verify_seal().and_then(|()| self.verify_run_files());
        let proposals = match (proposed, &intact) {
            (Err(error), Ok(())) => return Err(error),
            (proposed, _) => proposed.unwrap_or_default(),
        };
        let is_unpriced = |proposal: &ProposalRecord| proposal.applied && proposal.cost_usd.is_none();
        let is_first =
            self.history.iter().all(|manifest| !manifest.proposal_applied || manifest.cost_usd.is_some());
        if self.config().max_usd.is_some() && is_first && proposals.iter().any(is_unpriced) {
            self.herald.warn("the proposer reported no cost, so --max-usd cannot count its calls; bound the run with --budget".into())?;
        }
        let draft = |(request, proposal): (&Request, &ProposalRecord)| {
            draft(request.id, proposal, round, proposals.len())
        };
        let drafts: Vec<Manifest> = requests.iter().zip(&proposals).map(draft).collect();
        let mut manifests = drafts.clone();
        let intact = match intact {
            Ok(()) => {
                let judged = self.judge_round(&mut manifests, &proposals);
                let intact = self.verify_seal();
                judged.or_else(|error| if intact.is_ok() { Err(error) } else { Ok(()) })?;
                intact
            }
            tampered => tampered,
        };
        match intact {
            Ok(()) => self.commit_round(manifests),
            // Inside the sandbox nobody could have done it, so the proposals wait for a resume.
            Err(tampered) if self.site.walls.is_some() => Err(tampered.into()),
            Err(tampered) => self.commit_suspects(drafts, &tampered).and(Err(tampered.into())),
        }
    }

    pub fn verify_seal(&self) -> Result<(), Tampered> {
        self.seal.verify(&self.plan.project.dir, &[])
    }

    /// What a resume or a report would trust: the run's config and the finished candidates.
    fn run_files(&self) -> Vec<PathBuf> {
        let folders = self.history.iter().map(|manifest| self.run.candidate(manifest.candidate_id));
        let entries = folders.flat_map(|folder| walkdir::WalkDir::new(folder.path())).flatten();
        entries
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| entry.into_path())
            .chain([self.run.config_file()])
            .collect()
    }

    fn verify_run_files(&self) -> Result<(), Tampered> {
        if self.site.walls.is_some() {
            Ok(())
        } else {
            self.run_seal.verify(&self.plan.project.dir, &self.run_files())
        }
    }

    fn propose(&self, requests: &[Request]) -> Result<Vec<ProposalRecord>> {
        let Self { plan, site, run, wallet, history, .. } = self;
        let (backend, briefing, scope, timeout) =
            (&plan.backend, &plan.briefing, &plan.scope, plan.proposal_timeout);
        let proposer = Proposer { site, run, wallet, backend, timeout, briefing, scope };
        // A proposal is only worth its price if it can be scored, and the winner judged.
        wallet.hold_back(self.price_of_verdict() + self.bench.price_of_pass(self.bench.deciding()));
        let admit = |request: &Request| {
            let stored: Option<ProposalRecord> =
                read_optional_json(&run.candidate(request.id).proposal("result.json"))?;
            let must_pay = stored.is_none() && !request.is_free();
            if must_pay && !has_room(run.path(), ROOM_FOR_A_PROPOSAL) {
                bail!(
                    "the disk of {} is too full to store another proposal; free some space",
                    run.path().display()
                );
            }
            Ok((stored, must_pay.then(|| wallet.reserve(Purchase::Proposal, 1)).transpose()?))
        };
        let results = in_parallel(requests, self.config().jobs, admit, |request, (stored, ticket)| {
            stored.map_or_else(
                || {
                    let proposal = proposer.propose(request, history, ticket.map(Reserved::begin));
                    // Results that a proposer wrote in advance, where nothing stopped it, must not pass for a cache.
                    let folder = run.candidate(request.id);
                    ["evaluation", "validation", "manifest.json"]
                        .iter()
                        .try_for_each(|name| remove_all(&folder.path().join(name)))?;
                    proposal
                },
                Ok,
            )
        });
        wallet.hold_back(self.price_of_verdict());
        let (mut proposals, mut is_short) = (Vec::new(), false);
        for result in results {
            match result {
                Ok(proposal) if !is_short => proposals.push(proposal),
                Ok(_) => {}
                Err(error) if error.is::<OutOfMoney>() && !proposals.is_empty() => is_short = true,
                Err(error) => return Err(error),
            }
        }
        Ok(proposals)
    }

    /// A tournament in the order of the ids: each candidate meets the best so far, and the last winner is kept.
    fn judge_round(&mut self, manifests: &mut [Manifest], proposals: &[ProposalRecord]) -> Result<()> {
        let mut entrants = Vec::new();
        for (at, (manifest, proposal)) in manifests.iter_mut().zip(proposals).enumerate() {
            self.herald.tell(Event::Scoring { candidate: manifest.candidate_id })?;
            self.gate(manifest, proposal)?;
            if let (true, Some(tree)) =
                (manifest.valid && manifest.outcome != Outcome::NoChange, manifest.tree)
            {
                entrants.push((at, self.bench.enrol(manifest.candidate_id, tree)?));
            }
        }
        let arms: Vec<Arm> = entrants.iter().map(|(_, arm)| *arm).collect();
        if arms.len() > 1 {
            // One candidate can take its siblings' workers down too, so only its own contest shows who it was.
            let fetched = self.referee.prefetch(&mut self.bench, &arms);
            fetched.or_else(|error| error.downcast::<WorkersLost>().map(drop))?;
        }
        let mut champion = (
            self.best().candidate_id,
            self.bench.arm_of(self.best().tree).context("the best has no trials")?,
        );
        let (mut kept, mut lost): (Option<usize>, usize) = (None, 0);
        for (at, arm) in entrants {
            let manifest = &mut manifests[at];
            manifest.compared_with = Some(champion.0);
            let mut won = self.contest(manifest, arm, champion);
            if let Some(crash) = won.as_ref().err().and_then(|error| as_own_crash(error, arm)) {
                (won, lost) = (Err(crash.into()), lost + 1);
            }
            if void_if_unscored(manifest, won)? == Some(true) {
                (manifest.outcome, champion) = (Outcome::Keep, (manifest.candidate_id, arm));
                if let Some(beaten) = kept.replace(at).map(|beaten| &mut manifests[beaten]) {
                    beaten.outcome = Outcome::Discard;
                    beaten.outcome_summary += &format!("; then {} of the same round beat it", champion.0);
                }
            }
        }
        self.lost_in_a_row = if lost < arms.len() { 0 } else { self.lost_in_a_row + u32::from(lost > 0) };
        ensure!(
            self.lost_in_a_row < LOST_IN_A_ROW,
            "in {LOST_IN_A_ROW} rounds in a row, every candidate lost its workers.\nSee `ray status`. If they use up a node's memory, resume with more --ray-cpus, so that fewer trials share a node."
        );
        Ok(())
    }

    fn contest(
        &mut self,
        manifest: &mut Manifest,
        arm: Arm,
        (rival, incumbent): (CandidateId, Arm),
    ) -> Result<bool> {
        if arm == incumbent {
            manifest.outcome_summary = format!("has the same files as {rival}");
            return Ok(false);
        }
        self.trace(arm)?;
        let decision = self.referee.with_trials(&mut self.bench, Some(incumbent), |judge, trials| {
            judge.contest(arm, incumbent, trials)
        })?;
        manifest.delta = decision.delta.map(|delta| tidy(delta * self.config().direction.sign()));
        manifest.outcome_summary = decision.reason;
        let cheaper = if decision.keep { None } else { self.wins_tie(arm, incumbent) };
        if (decision.keep || cheaper.is_some()) && self.gains_by_failing(arm, incumbent) {
            manifest.outcome_summary = format!(
                "is ahead of {rival} only because more of its trials crash or fail, and so cost nothing"
            );
            return Ok(false);
        }
        if let Some(saving) = &cheaper {
            manifest.outcome_summary = format!("scores the same as {rival} and wins the tie: {saving}");
        }
        Ok(decision.keep || cheaper.is_some())
    }

    /// Where cost counts or lower is better, a harness that gives up looks good. That is no gain.
    fn gains_by_failing(&self, arm: Arm, incumbent: Arm) -> bool {
        let (config, stage) = (self.config(), self.bench.deciding());
        let (suite, minimize) = (self.bench.suite(stage).1, config.direction.sign() < 0.0);
        if !minimize && config.score.is_none() {
            return false;
        }
        let [new, old] = [arm, incumbent].map(|arm| self.bench.sheet(stage, arm));
        let score = |sheet: &Sheet| sheet.metrics(suite).get("score").copied();
        new.share_broken(suite, minimize) > old.share_broken(suite, minimize) + 1e-9
            && (minimize || score(new) <= score(old))
    }

    /// When selection tasks decide, the search tasks still run once, for the proposer to learn from.
    fn trace(&mut self, arm: Arm) -> Result<()> {
        if self.bench.deciding() == Stage::Search {
            return Ok(());
        }
        let probes = full_pass(&self.plan.project.search, arm, 0);
        Trials {
            bench: &mut self.bench,
            stage: Stage::Search,
            sign: 1.0,
            incumbent: None,
            asked: &mut Vec::new(),
        }
        .measure(&probes)
        .map(drop)
    }
}

/// A challenger that loses worker after worker has crashed, as it would on this machine. If that stopped
/// the run, every resume would stop there too. Its rival's losses are still the run's.
fn as_own_crash(error: &anyhow::Error, challenger: Arm) -> Option<NoScore> {
    let tries = error.downcast_ref::<WorkersLost>().filter(|lost| lost.candidate.0 == challenger)?.tries;
    let why = format!("on the cluster: it lost {tries} workers in a row, perhaps for lack of memory");
    Some(NoScore(why, Outcome::Crash))
}

/// Turns a missing score into the candidate's outcome. Any other error is the run's.
fn void_if_unscored<T>(manifest: &mut Manifest, result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| {
        let no_score: NoScore = error.downcast()?;
        (manifest.valid, manifest.outcome, manifest.outcome_summary) =
            (false, no_score.1, no_score.to_string());
        Ok(None)
    })
}

/// A manifest with all that is known before the gates.
fn draft(id: CandidateId, proposal: &ProposalRecord, round: u32, round_size: usize) -> Manifest {
    Manifest {
        candidate_id: id,
        parent_candidate_ids: proposal.parent_candidate_ids.clone(),
        proposal_applied: proposal.applied,
        origin: proposal.origin,
        round,
        round_size,
        tree: proposal.tree,
        changed_files: proposal.changed_files.clone(),
        proposal_summary: proposal.summary.clone(),
        token_input: proposal.token_usage.get("input_tokens").copied(),
        token_output: proposal.token_usage.get("output_tokens").copied(),
        cost_usd: proposal.cost_usd,
        tool_call_count: proposal.tool_call_count,
        warnings: proposal.warnings.clone(),
        ..Manifest::default()
    }
}
