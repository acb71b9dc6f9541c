//! A run from start to stop: its state, its limits and its ending.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};

use super::contest::Referee;
use super::events::{Event, Herald, Observer};
use super::open::{Opened, RunChoice, open};
use super::plan::{Plan, Sandbox, lack_of_sandbox};
use super::seal::{Seal, Tampered};
use crate::config::{Config, Overrides};
use crate::eval::{
    Bench, Checkouts, Cluster, Executor, Local, Models, Note, OutOfMoney, Site, Wallet, Walls,
};
use crate::process::{Interrupted, check_interrupt};
use crate::proposer::Backend;
use crate::store::{
    CandidateId, Leaderboard, Manifest, Origin, Outcome, RunConfig, RunDir, RunStatus, StopReason, now,
    write_json,
};

/// The search stops when this many proposals in a row fail or change nothing.
const FRUITLESS_IN_A_ROW: usize = 5;

/// The error for a baseline that cannot be scored.
#[derive(Debug, thiserror::Error)]
#[error(
    "the baseline {0}\nNo proposal was made. Mend the baseline or the task and start a new run; `metaharness check` tries both."
)]
pub(super) struct BrokenBaseline(pub String);

/// How a run that was started has ended.
pub struct Ended {
    pub run: RunDir,
    /// Why it did not finish.
    pub error: Option<anyhow::Error>,
}

/// The state of a run in progress.
pub(super) struct Engine<'a> {
    pub plan: &'a Plan,
    pub run: &'a RunDir,
    pub site: &'a Site<'a>,
    pub wallet: &'a Wallet,
    pub herald: &'a Herald<'a>,
    pub bench: Bench<'a>,
    pub referee: Referee,
    /// The candidates of the finished rounds. A candidate's number is its position.
    pub history: Vec<Manifest>,
    /// The files that scores depend on.
    pub seal: Seal,
    /// In how many of the latest rounds all challengers lost their workers. A resume starts from 0, to get past them.
    pub lost_in_a_row: u32,
    /// Without a sandbox: the run's own files, while proposers are at work.
    pub run_seal: Seal,
    pub board: Leaderboard,
    /// Whether the baseline is small enough for every candidate to keep a workspace.
    pub is_small: bool,
}

/// Optimizes the project at `path`. An `Err` means that no run was started.
pub fn optimize(path: &Path, overrides: Overrides, choice: &RunChoice, observer: Observer) -> Result<Ended> {
    let opened = open(path, overrides, choice)?;
    let (run, resumed, sandbox, mut warnings) =
        (opened.run.clone(), opened.resumed, opened.sandbox.clone(), opened.warnings.clone());
    if let Sandbox::Unavailable(why) = &sandbox {
        warnings.push(lack_of_sandbox(why));
    }
    if matches!(opened.plan.backend, Backend::Fake { .. }) && opened.plan.project.config.default_budget > 0 {
        let chosen = if opened.plan.project.config.default_backend.is_none() {
            "no backend was named, so "
        } else {
            ""
        };
        warnings.push(format!(
            "{chosen}the proposer is `fake`, a stand-in that uses no model; choose a real one with --backend"
        ));
        warnings.extend(opened.plan.project.config.canned_edit_notice());
    }
    let result = with_engine(opened, observer, |engine| {
        let (backend, budget, rounds_used) =
            (engine.plan.backend.name(), engine.config().default_budget, engine.rounds_used());
        engine.herald.tell(Event::Started {
            run_id: run.id(),
            resumed,
            backend,
            budget,
            rounds_used,
            sandbox: &sandbox.to_string(),
        })?;
        if let Some(berth) = &engine.plan.berth {
            engine.herald.tell(Event::Cluster { cluster: berth.describe(&engine.plan.project) })?;
        }
        warnings.into_iter().try_for_each(|warning| engine.herald.warn(warning))?;
        let result = engine.search_and_conclude();
        engine.stop(result)
    });
    Ok(Ended { run, error: result.err() })
}

/// Builds the engine from what the run folder holds.
pub(super) fn with_engine<T>(
    opened: Opened,
    observer: Observer,
    work: impl FnOnce(&mut Engine) -> Result<T>,
) -> Result<T> {
    let Opened { plan, run, config, rules, seal, sandbox, yard, _lock, .. } = opened;
    let herald = Herald::new(&run.events_file(), observer)?;
    let wallet = Arc::new(Wallet::open(&run.spend_file(), plan.project.config.max_usd)?);
    let mut site = Site {
        project: &plan.project,
        objects: Arc::new(run.objects()),
        rules: Arc::new(rules),
        yard: &yard,
        walls: (sandbox == Sandbox::On).then(|| Walls::of(&plan.project)),
        models: Models::start(&plan.project.config, &wallet)?,
        baseline: config.baseline_tree.context("the run has no baseline")?,
        checkouts: None,
        notify: &|note| {
            if let Note::NoSandbox(why) = &note {
                // The record says the weakest that any part of the run had.
                let weaker =
                    RunConfig { sandbox: Sandbox::Unavailable(why.clone()).to_string(), ..config.clone() };
                drop(write_json(&run.config_file(), &weaker, true));
            }
            herald.pass_on(note);
        },
    };
    site.checkouts = Checkouts::open(&site, &plan.assignments, &plan.scope, &run.store_dir())?;
    let executor: Box<dyn Executor> = match &plan.berth {
        Some(berth) => Box::new(Cluster::open(berth, &site, &wallet, &plan.assignments, &run.store_dir())?),
        None => Box::new(Local(plan.project.config.jobs)),
    };
    let history = finished_rounds(&run)?;
    let mut bench = Bench::new(
        &site,
        &*executor,
        &run,
        &wallet,
        plan.objective.clone(),
        history.last().map_or(0, |last| last.round + 1),
    );
    let mut referee = Referee::new(&plan.project.config, &bench);
    for manifest in history.iter().filter(|manifest| manifest.valid || manifest.was_entered()) {
        manifest.tree.map(|tree| bench.enrol(manifest.candidate_id, tree)).transpose()?;
    }
    referee.recall(&bench, &history);
    let mut engine = Engine {
        is_small: Engine::is_small(&site, site.baseline)?,
        // It is only an index, and is about to be written anew.
        board: run.leaderboard().ok().flatten().unwrap_or_default(),
        run_seal: Seal::default(),
        lost_in_a_row: 0,
        plan: &plan,
        run: &run,
        site: &site,
        wallet: &wallet,
        herald: &herald,
        bench,
        referee,
        history,
        seal,
    };
    work(&mut engine)
}

/// The manifests of the rounds that were committed whole. A broken baseline is tried again.
fn finished_rounds(run: &RunDir) -> Result<Vec<Manifest>> {
    let mut manifests = run.manifests()?;
    if let Some((at, _)) = manifests.iter().enumerate().find(|(at, manifest)| manifest.candidate_id.0 != *at)
    {
        let file = run.candidate(CandidateId(at)).manifest_file();
        return Err(anyhow!("{} is missing, but later candidates exist; restore it", file.display()));
    }
    let last = manifests
        .last()
        .map(|last| (last.round, last.round_size, last.round == 0 && last.objective.is_none()));
    if let Some((round, size, is_broken)) = last
        && (is_broken || manifests.iter().filter(|manifest| manifest.round == round).count() < size)
    {
        manifests.retain(|manifest| manifest.round != round);
    }
    Ok(manifests)
}

impl<'a> Engine<'a> {
    pub fn config(&self) -> &'a Config {
        &self.plan.project.config
    }

    /// The best so far. There is one once the baseline is scored.
    pub fn best(&self) -> &Manifest {
        self.history.iter().rfind(|manifest| manifest.led()).unwrap_or(&self.history[0])
    }

    /// The rounds after `first` that count against the budget: those that called the proposer.
    fn charged_rounds_after(&self, first: u32) -> u32 {
        let rounds = self.history.chunk_by(|a, b| a.round == b.round);
        rounds
            .filter(|round| {
                round[0].round > first && round.iter().any(|manifest| manifest.origin == Origin::Proposer)
            })
            .count() as u32
    }

    pub fn rounds_used(&self) -> u32 {
        self.charged_rounds_after(0)
    }

    fn search_and_conclude(&mut self) -> Result<StopReason> {
        let earlier_stop = self.board.stop_reason;
        self.board = Leaderboard { verdict: self.board.verdict.take(), ..Leaderboard::default() };
        self.write_leaderboard()?;
        let mut reason = match self.search(earlier_stop) {
            Err(error) if error.is::<OutOfMoney>() => {
                let later = self.price_of_verdict() + self.bench.price_of_pass(self.bench.deciding());
                if self.history.len() <= 1 && self.config().default_budget > 0 {
                    self.herald.warn(format!("--max-usd is too low for one candidate: beside the baseline and the proposal, its trials and the verdict need about ${later:.2}"))?;
                }
                StopReason::MaxUsd
            }
            result => result?,
        };
        let tried_nothing =
            self.history.len() > 1 && !self.history.iter().any(|manifest| manifest.proposal_applied);
        // One failure is an outcome. In an experiment, how often a proposer fails is among the results.
        let is_plain_run = self.plan.project.cell().is_none() && self.wants_verdict();
        if tried_nothing && self.history.len() > 2 && is_plain_run {
            (reason, self.board.verdict) = (StopReason::ProposerFailing, None);
        } else if tried_nothing && reason != StopReason::ProposerFailing {
            let log = self.run.candidate(CandidateId(self.history.len() - 1)).proposal("stderr.txt");
            self.herald
                .warn(format!("every proposal failed, so nothing was tried; see {}", log.display()))?;
        }
        let has_no_winner = self.history.is_empty()
            || (reason == StopReason::ProposerFailing && self.best().outcome == Outcome::Baseline);
        if !has_no_winner && self.wants_verdict() {
            self.conclude()?;
        }
        Ok(reason)
    }

    fn search(&mut self, earlier_stop: Option<StopReason>) -> Result<StopReason> {
        let started = Instant::now();
        if self.history.is_empty() {
            self.score_baseline()?;
        }
        // Whoever resumes after a fruitless streak wants more tries.
        let mut forgiven = matches!(earlier_stop, Some(StopReason::NoChanges | StopReason::ProposerFailing));
        loop {
            check_interrupt()?;
            let (config, best) = (self.config(), self.best());
            let reaches = |(target, score): (f64, f64)| (score - target) * config.direction.sign() >= 0.0;
            if let Some(reason) = self.fruitless_streak().filter(|_| !std::mem::take(&mut forgiven)) {
                return Ok(reason);
            } else if config.target.zip(best.objective).is_some_and(reaches) {
                return Ok(StopReason::Target);
            }
            let may_propose = self.rounds_used() < config.default_budget;
            let requests = self.plan_round(may_propose)?;
            if requests.is_empty() {
                return Ok(StopReason::Budget);
            } else if config.max_time_seconds.is_some_and(|limit| started.elapsed().as_secs_f64() >= limit) {
                return Ok(StopReason::MaxTime);
            } else if !requests[0].is_free()
                && config.patience.is_some_and(|rounds| self.charged_rounds_after(best.round) >= rounds)
            {
                return Ok(StopReason::Patience);
            }
            forgiven = false;
            self.play_round(&requests)?;
        }
    }

    /// Whether the last round completed another five proposals in a row that failed or changed nothing.
    fn fruitless_streak(&self) -> Option<StopReason> {
        let failed = |manifest: &Manifest| manifest.origin == Origin::Proposer && !manifest.proposal_applied;
        let streak: Vec<_> = self
            .history
            .iter()
            .rev()
            .take_while(|manifest| failed(manifest) || manifest.outcome == Outcome::NoChange)
            .collect();
        let just_reached =
            streak.len() >= FRUITLESS_IN_A_ROW && streak.len() % FRUITLESS_IN_A_ROW < streak[0].round_size;
        let failing = streak.iter().take(FRUITLESS_IN_A_ROW).any(|manifest| failed(manifest));
        just_reached.then_some(if failing { StopReason::ProposerFailing } else { StopReason::NoChanges })
    }

    /// Records the ending, whatever it is.
    pub fn stop(&mut self, result: Result<StopReason>) -> Result<()> {
        let (reason, error) = match result {
            Ok(StopReason::ProposerFailing) => (StopReason::ProposerFailing, Some(self.failing_proposer())),
            Ok(reason) => (reason, None),
            Err(error) if error.is::<Interrupted>() => (StopReason::Interrupted, Some(error)),
            Err(error) if error.is::<Tampered>() => (StopReason::Tampering, Some(error)),
            Err(error) if error.is::<BrokenBaseline>() => (StopReason::BrokenBaseline, Some(error)),
            Err(error) => (StopReason::Error, Some(error)),
        };
        let status = match reason {
            StopReason::Interrupted => RunStatus::Interrupted,
            _ if error.is_some() => RunStatus::Failed,
            _ => RunStatus::Finished,
        };
        let message =
            error.as_ref().filter(|_| status == RunStatus::Failed).map(|error| format!("{error:#}"));
        (self.board.status, self.board.stop_reason, self.board.completed_at) =
            (status, Some(reason), Some(now()));
        self.board.error = message.clone();
        let recorded = (|| {
            if let Some(Tampered(files)) = error.as_ref().and_then(|error| error.downcast_ref()) {
                self.bench.void_round()?;
                write_json(&self.run.tampering_file(), files, true)?;
            } else if error.is_none() || reason == StopReason::ProposerFailing {
                self.write_final_records()?;
            }
            self.write_leaderboard()?;
            self.herald.tell(Event::Stopped { status, reason, error: message.as_deref() })
        })();
        error.map_or(recorded, Err)
    }

    fn failing_proposer(&self) -> anyhow::Error {
        let last = self.history.iter().rfind(|manifest| !manifest.proposal_applied).unwrap_or(self.best());
        let log = self.run.candidate(last.candidate_id).proposal("stderr.txt");
        anyhow!(
            "{} proposals in a row came to nothing. In {}, {}\nSee {}",
            FRUITLESS_IN_A_ROW.min(self.history.len() - 1),
            last.candidate_id,
            last.outcome_summary,
            log.display()
        )
    }
}
