//! What `ablate`, `verify` and `prune` share: a run that measures given files, and calls no proposer.

use std::path::Path;

use anyhow::Result;

use super::check::prove_graders;
use super::events::Observer;
use super::leaderboard::write_leaderboard;
use super::listing::list_cases;
use super::open::open;
use super::resume::LoadPlan;
use super::start::Machine;
use super::state::{Run, with_run};
use super::stop::stop;
use super::{Ended, Plan, RunChoice, RunError};
use crate::config::{Mode, RunOptions, runs_dir_of};
use crate::env::{SANDBOX_FIX, Sandbox};
use crate::input::invalid;
use crate::store::{Leaderboard, RunDir, StopReason};

/// The mode of the run that `choice` resumes, if it resumes one. `noun` is what a run of that `command` is called.
pub(super) fn resumed_mode(
    path: &Path,
    choice: &RunChoice,
    command: &str,
    noun: &str,
) -> Result<Option<Mode>> {
    if !choice.resume {
        return Ok(None);
    }
    let runs_dir = runs_dir_of(path);
    let mode_of = |run: RunDir| Some(run.config().ok()?.overrides.mode);
    if let Some(name) = &choice.name {
        return Ok(mode_of(RunDir::named(&runs_dir, name)?));
    }
    let newest = RunDir::newest(&runs_dir, |mode| mode.command() == command).and_then(mode_of);
    let missing = || invalid!("{}: no {noun} to resume; leave out --resume", runs_dir.display());
    newest.filter(|mode| mode.command() == command).map(Some).ok_or_else(missing)
}

/// Opens the run, calls `work` and records the ending. An `Err` means that no run was started.
pub(super) fn study(
    path: &Path,
    mut options: RunOptions,
    choice: &RunChoice,
    observer: Observer,
    work: impl FnOnce(&mut Run) -> Result<StopReason, RunError>,
) -> Result<Ended> {
    options.overrides.budget = Some(0);
    let load: LoadPlan = &|options, listings| Plan::load_listed(path, options, listings);
    let mut opened = match list_cases(open(path, load, options, choice)?, load, &Machine::for_plan, observer)
    {
        Ok(listed) => listed.opened,
        Err(ended) => return Ok(*ended),
    };
    let dir = opened.dir.clone();
    let mut warnings = std::mem::take(&mut opened.warnings);
    if let Sandbox::Unavailable(why) = opened.machine.environment.sandbox() {
        warnings.push(format!("no sandbox ({why}): a solver can read the repository; {SANDBOX_FIX}"));
    }
    let result = with_run(opened, observer, |run| {
        for warning in warnings {
            run.events.warn(warning)?;
        }
        // An ablation has no second try for a voided verdict, and so no use for the earlier one.
        let verdict = run.board.verdict.take().filter(|_| !run.plan.project.mode.is_ablation());
        run.board = Leaderboard { verdict, ..Leaderboard::default() };
        write_leaderboard(run)?;
        let ending = match prove_graders(run).map_err(RunError::from).and_then(|()| work(run)) {
            Err(error) if let Some(cap) = error.cap() => Ok(cap.stop_reason()),
            ending => ending,
        };
        stop(run, ending)
    });
    Ok(Ended { run: dir, error: result.err() })
}
