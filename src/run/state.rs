//! The state of a run in progress, built from what its folder holds.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::driver::RaceDriver;
use super::events::{EventSink, Observer};
use super::guard::ScoringFiles;
use super::guarded::GuardedWorkers;
use super::hashes::{FileHashes, Tampered};
use super::history::History;
use super::search_anomalies::SearchWatch;
use super::start::Opened;
use super::{Plan, RunError};
use crate::budget::Budget;
use crate::config::Config;
use crate::env::{Launcher, Models, Notice, RedactedFiles, RunContext, Sandbox, Source};
use crate::store::{Leaderboard, RunConfig, RunDir, WarningKind, write_json};
use crate::trial::{RunnerParts, TrialRunner};
use crate::workspace::TreeId;

const SMALL_TREE_FILES: usize = 500;
const SMALL_TREE_BYTES: usize = 5 << 20;

/// A run in progress. Only the thread of the loop changes it.
pub(super) struct Run<'a> {
    pub plan: &'a Plan,
    /// The plan's config.
    pub config: &'a Config,
    pub dir: &'a RunDir,
    /// What the run was started with.
    pub record: &'a RunConfig,
    pub context: &'a RunContext<'a>,
    pub budget: &'a Budget,
    pub events: &'a EventSink<'a>,
    pub parts: RunnerParts<'a>,
    pub runner: TrialRunner<'a>,
    pub driver: RaceDriver,
    pub history: History,
    pub board: Leaderboard,
    /// The files that scores depend on.
    scoring_files: &'a ScoringFiles,
    /// Without a sandbox: the run's own files, as they were before the proposers began.
    pub own_files: FileHashes,
    /// In how many of the latest rounds all challengers lost their workers. A resume starts from 0, to get past them.
    pub rounds_lost: u32,
    pub watch: SearchWatch,
    /// Whether the baseline is small enough for every candidate to keep a workspace.
    pub has_small_baseline: bool,
}

impl Run<'_> {
    /// Fails if a file that scores depend on has changed.
    pub fn verify_scoring_files(&self) -> Result<(), Tampered> {
        self.scoring_files.verify()
    }

    /// Turns a value for which higher is better into one with the config's direction, and back.
    pub fn sign(&self) -> f64 {
        self.config.direction.sign()
    }
}

/// Whether a tree counts as small under `keep_workspaces: auto`.
pub(super) fn is_small(context: &RunContext, tree: TreeId) -> Result<bool> {
    context.objects().fits(tree, SMALL_TREE_FILES, SMALL_TREE_BYTES)
}

/// Starts all that a run needs, calls `work`, and stops it all again.
pub(super) fn with_run<T>(
    opened: Opened,
    observer: Observer,
    work: impl FnOnce(&mut Run) -> Result<T, RunError>,
) -> Result<T, RunError> {
    // The lock is named first so that it is released last.
    let Opened { lock: _lock, plan, machine, dir, config, rules, hashes, is_resumed, .. } = opened;
    let _span = tracing::info_span!("run", id = dir.id()).entered();
    let project = &plan.project;
    let history = History::read(&dir)?;
    // It is about to be written anew. If it is damaged, the verdict is worked out again from its stored trials.
    let (board, damage) = match dir.leaderboard() {
        Ok(board) => (board.unwrap_or_default(), None),
        Err(error) => (Leaderboard::default(), Some(error)),
    };
    // With no finished round, the trials that earlier warnings spoke of may have been mended.
    let warnings = if history.is_empty() { Vec::new() } else { board.warnings.clone() };
    let events = EventSink::new(&dir.events_file(), observer, warnings)?;
    if let Some(error) = damage {
        let message = format!(
            "{error:#}; it is written anew without the earlier warnings and verdict, which are still in \
             events.jsonl, so a new verdict may use trials that were voided, or another number of repeats"
        );
        events.raise(WarningKind::Other, message)?;
    }
    let budget = Arc::new(Budget::open(&dir.spend_file(), project.config.max_usd)?);
    let mut policy = plan.files.policy(project, &plan.proposer_scripts());
    let earlier_runs = plan.briefing.earlier.iter().flat_map(|earlier| &earlier.folders);
    policy.hide(&earlier_runs.filter(|run| !run.starts_with(&project.runs_dir)).cloned().collect::<Vec<_>>());
    let launcher = Launcher {
        project,
        pool: &machine.pool,
        environment: &*machine.environment,
        policy,
        redacted: RedactedFiles::of(&config.redactions),
        notify: &|notice| {
            if let Notice::NoSandbox(why) = &notice {
                // The record says the weakest that any part of the run had. The warning is logged even if this fails.
                let weaker =
                    RunConfig { sandbox: Sandbox::Unavailable(why.clone()).to_string(), ..config.clone() };
                let _ = write_json(&dir.config_file(), &weaker, true);
            }
            events.forward(notice);
        },
    };
    let snapshots = Source { objects: dir.objects().into(), rules: rules.into() };
    let baseline = config.baseline_tree.context("the run has no baseline")?;
    let models = Models::start(&project.config, plan.proposer_model(), &budget)?;
    let context = RunContext::new(launcher, snapshots, baseline, models)
        .with_repositories(plan.files.repositories(project, &plan.sets), &dir.store_dir())?;
    if is_resumed {
        context.models.frozen.iter().chain(&context.models.judge).for_each(|gateway| gateway.note_resume());
    }
    let scoring_files = ScoringFiles::new(hashes, &plan, &dir, context.launcher.has_sandbox())?;
    let workers = GuardedWorkers::start(&plan, &context, &dir, &scoring_files)?;

    let parts = RunnerParts {
        context: &context,
        sets: &plan.sets,
        workers: &workers,
        budget: &budget,
        objective: &plan.objective,
    };
    let mut runner = parts.runner(&dir, history.finished_rounds());
    runner.set_aside_count = history.iter().map(|manifest| manifest.try_trials).sum();
    for manifest in history.iter().filter(|manifest| manifest.valid || manifest.was_evaluated()) {
        if let Some(tree) = manifest.tree {
            runner.add(manifest.candidate_id, tree)?;
        }
    }
    let mut driver = RaceDriver::new(project, config.rules, &runner);
    driver.recall(&runner, &history);
    work(&mut Run {
        plan: &plan,
        config: &project.config,
        dir: &dir,
        record: &config,
        context: &context,
        budget: &budget,
        events: &events,
        parts,
        runner,
        driver,
        history,
        board,
        scoring_files: &scoring_files,
        own_files: FileHashes::default(),
        rounds_lost: 0,
        watch: SearchWatch::default(),
        has_small_baseline: is_small(&context, baseline)?,
    })
}
