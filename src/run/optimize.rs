//! The loop: score the baseline, play rounds until a limit is reached, and then give the verdict.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

use super::baseline::score_baseline;
use super::check::{prove_graders, prove_verifiers};
use super::contest::decide_round;
use super::events::{Event, Observer, lack_of_sandbox};
use super::gates::keeps_violating;
use super::hashes::Tampered;
use super::leaderboard::write_leaderboard;
use super::limits::{hold_back_trials, price_after_proposal, trials_after_proposal};
use super::listing::list_cases;
use super::open::open;
use super::parents::{assign_proposers, plan_round};
use super::propose::{draft_manifests, must_fit_prompt, propose, warn_if_unpriced};
use super::record::{commit_round, commit_suspects};
use super::resume::LoadPlan;
use super::saving::must_report_goal;
use super::start::{Machine, Opened};
use super::state::{Run, with_run};
use super::stop::stop;
use super::test_looks::{must_keep_tests_held_out, warning_of_looks};
use super::verdict::give_verdict;
use super::{Ended, Plan, RunChoice, RunError};
use crate::budget::Cap;
use crate::config::{Mode, RunOptions};
use crate::env::Sandbox;
use crate::input::invalid;
use crate::process::check_interrupt;
use crate::proposer::Request;
use crate::store::{CandidateId, Leaderboard, Manifest, Outcome, StopReason, WarningKind};

/// Optimizes the project at `path`. An `Err` means that no run was started.
pub fn optimize(path: &Path, options: RunOptions, choice: &RunChoice, observer: Observer) -> Result<Ended> {
    let load: LoadPlan = &|options, listings| Plan::load_listed(path, options, listings);
    let opened = open(path, load, options, choice)?;
    Ok(match list_cases(opened, load, &Machine::for_plan, observer) {
        Ok(listed) => run_to_end(listed.opened, observer),
        Err(ended) => *ended,
    })
}

pub(super) fn run_to_end(mut opened: Opened, observer: Observer) -> Ended {
    let dir = opened.dir.clone();
    let resumed = opened.is_resumed;
    let sandbox = opened.machine.environment.sandbox();
    let cluster = opened.machine.cluster.take();
    let mut warnings = std::mem::take(&mut opened.warnings);
    let result = with_run(opened, observer, |run| {
        let budget = run.config.default_budget;
        run.events.send(Event::Started {
            run_id: dir.id(),
            resumed,
            backend: &run.plan.proposer_names(),
            budget,
            rounds_used: run.history.rounds_used(),
            sandbox: &sandbox.to_string(),
        })?;
        if let Some(cluster) = cluster {
            run.events.send(Event::Cluster { cluster })?;
        }
        if let Sandbox::Unavailable(why) = &sandbox {
            warnings.push(lack_of_sandbox(why));
        }
        if budget > 0 {
            warnings.extend(run.plan.proposers.iter().flat_map(|it| it.warnings(&run.plan.project)));
        }
        for warning in warnings {
            run.events.warn(warning)?;
        }
        let ending = search_and_conclude(run);
        stop(run, ending)
    });
    Ended { run: dir, error: result.err() }
}

fn search_and_conclude(run: &mut Run) -> Result<StopReason, RunError> {
    let earlier_stop = run.board.stop_reason;
    run.board = Leaderboard { verdict: run.board.verdict.take(), ..Leaderboard::default() };
    write_leaderboard(run)?;
    let mut reason = match search(run, earlier_stop) {
        Err(error) if let Some(cap) = error.cap() => {
            if run.history.len() <= 1 && run.config.default_budget > 0 {
                let needed = match cap {
                    Cap::Usd => format!("about ${:.2}", price_after_proposal(run)),
                    Cap::Trials => format!("{} trials", trials_after_proposal(run)),
                };
                run.events.warn(format!("{} is too low for one candidate: beside the baseline and the proposal, its trials and the verdict need {needed}", cap.flag()))?;
            }
            cap.stop_reason()
        }
        ending => ending?,
    };
    let mode = &run.plan.project.mode;
    if run.history.has_only_failures() {
        // One failure is an outcome. In an experiment, how often a proposer fails is among the results.
        if run.history.proposals().count() > 1 && matches!(mode, Mode::Optimize) {
            reason = StopReason::ProposerFailing;
            run.board.verdict = None;
        } else if reason != StopReason::ProposerFailing {
            let log = run.dir.candidate(CandidateId(run.history.len() - 1)).proposal("stderr.txt");
            run.events.warn(format!("every proposal failed, so nothing was tried; see {}", log.display()))?;
        }
    }
    let has_no_winner = run.history.is_empty()
        || (reason == StopReason::ProposerFailing && run.history.best().outcome == Outcome::Baseline);
    if mode.has_verdict() && !has_no_winner {
        give_verdict(run, run.history.best().candidate_id)?;
    }
    Ok(reason)
}

/// Plays rounds until there is a reason to stop.
fn search(run: &mut Run, earlier_stop: Option<StopReason>) -> Result<StopReason, RunError> {
    let started = Instant::now();
    let config = run.config;
    if let Some(earlier) = &run.plan.briefing.earlier {
        // A suite's cases were not known when the run was created.
        must_keep_tests_held_out(earlier, &run.plan.sets)?;
        warning_of_looks(run.plan)
            .map(|warning| run.events.raise(WarningKind::Other, warning))
            .transpose()?;
    }
    prove_graders(run)?;
    if run.history.is_empty() {
        if config.default_budget > 0 {
            must_fit_prompt(run)?;
        }
        prove_verifiers(run)?;
        score_baseline(run)?;
    }
    must_report_goal(run).map_err(|problem| invalid!("{problem}"))?;
    if let Some(gateway) = &run.context.models.frozen {
        gateway.note_scored_baseline();
    }
    // Someone who resumes after a streak of fruitless proposals wants at least one more round.
    let mut ignores_streak = matches!(
        earlier_stop,
        Some(StopReason::NoChanges | StopReason::ScopeViolations | StopReason::ProposerFailing)
    );
    loop {
        check_interrupt()?;
        if let Some(reason) = run.history.fruitless_streak().filter(|_| !ignores_streak) {
            return Ok(reason);
        }
        if !ignores_streak && keeps_violating(run)? {
            return Ok(StopReason::ScopeViolations);
        }
        ignores_streak = false;
        let best = run.history.best();
        if config
            .target
            .zip(best.objective)
            .is_some_and(|(target, score)| (score - target) * run.sign() >= 0.0)
        {
            return Ok(StopReason::Target);
        }
        let mut requests = plan_round(run, run.history.rounds_used() < config.default_budget)?;
        let Some(first) = requests.first() else { return Ok(StopReason::Budget) };
        if config.max_time_seconds.is_some_and(|limit| started.elapsed().as_secs_f64() >= limit) {
            return Ok(StopReason::MaxTime);
        }
        let is_out_of_patience =
            config.patience.is_some_and(|rounds| run.history.charged_rounds_after(best.round) >= rounds);
        if is_out_of_patience && !first.is_free() {
            return Ok(StopReason::Patience);
        }
        run.driver.measure_starts(&mut run.runner)?;
        requests.truncate(hold_back_trials(run)?);
        assign_proposers(run, &mut requests)?;
        play_round(run, &requests)?;
    }
}

/// Makes, decides and commits the candidates that `requests` ask for, or as many as the cap allows.
///
/// The files are verified after each step, whether or not it succeeded, since tampering may be why it did not.
fn play_round(run: &mut Run, requests: &[Request]) -> Result<(), RunError> {
    let round = run.runner.round;
    let _span = tracing::info_span!("round", number = round).entered();
    let candidates = requests.iter().map(|request| request.id).collect();
    run.events.send(Event::Proposing { round, rounds_used: run.history.rounds_used(), candidates })?;

    let unguarded = unguarded_files(run);
    run.own_files.renew(unguarded);
    let proposed = propose(run, requests);
    let intact = run
        .verify_scoring_files()
        .and_then(|()| run.own_files.verify(&run.plan.project.dir, &unguarded_files(run)));
    if let Err(tampered) = intact {
        let drafts = draft_manifests(round, requests, &proposed.unwrap_or_default());
        return Err(reject_round(run, drafts, tampered));
    }
    let proposals = proposed?;
    warn_if_unpriced(run, &proposals)?;
    run.runner.set_aside_count += proposals.iter().map(|proposal| proposal.try_trials).sum::<usize>();

    let mut manifests = draft_manifests(round, requests, &proposals);
    let decided = decide_round(run, &mut manifests, &proposals);
    if let Err(tampered) = run.verify_scoring_files() {
        return Err(reject_round(run, draft_manifests(round, requests, &proposals), tampered));
    }
    let reached = decided?;
    let unjudged = proposals.len() - manifests.len();
    commit_round(run, manifests)?;
    if let Some(cap) = reached {
        run.events.warn(format!(
            "{} was reached before {unjudged} of this round's proposals were judged; \
             a resume with a higher cap and one more round judges them",
            cap.flag()
        ))?;
        return Err(cap.halt().into());
    }
    Ok(())
}

/// Ends a round in which files were tampered with, and gives the run's error.
fn reject_round(run: &mut Run, drafts: Vec<Manifest>, tampered: Tampered) -> RunError {
    // Inside a sandbox no candidate could have done it, so the proposals are kept for a resume.
    if !run.context.launcher.has_sandbox()
        && let Err(error) = commit_suspects(run, drafts, &tampered)
    {
        return error.into();
    }
    tampered.into()
}

/// What a resume or a report would trust, if no sandbox protects it: the run's config and the finished candidates.
fn unguarded_files(run: &Run) -> Vec<PathBuf> {
    if run.context.launcher.has_sandbox() {
        return Vec::new();
    }
    let folders = run.history.iter().map(|manifest| run.dir.candidate(manifest.candidate_id));
    let entries = folders.flat_map(|folder| walkdir::WalkDir::new(folder.path())).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    files.chain([run.dir.config_file()]).collect()
}
