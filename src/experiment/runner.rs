//! Runs the cells that are not finished. One that fails is recorded, and the others go on.

use anyhow::{Result, bail};

use super::fingerprint::{Fingerprint, list};
use super::folder::Cell;
use super::{CellOutcome, CellStatus, Experiment, Kind};
use crate::budget::{Charges, Halt, SLACK};
use crate::config::{Mode, RunOptions};
use crate::process::{Interrupted, check_interrupt, in_parallel};
use crate::run::{Event, Plan, RunChoice, RunError, optimize};

/// A progress event of an experiment. It may be reported from any of the threads that run cells.
pub enum Step<'a> {
    /// A cell begins, or goes on.
    Began(&'a str),
    /// Something happened in the run of the cell with this title.
    Inside(&'a str, &'a Event<'a>),
    Ended(&'a CellOutcome<'a>),
}

type Watcher<'a> = &'a (dyn Fn(Step) + Sync);

impl<'a> Experiment<'a> {
    /// Runs the matrix trial by trial, so that stopping early leaves the arms evenly measured.
    pub fn run(&self, watch: Watcher) -> Result<()> {
        let mut cells = self.cells()?;
        cells.sort_by_key(|cell| cell.trial);
        let jobs = self.matrix.spec.jobs.unwrap_or(1);
        let Some(cap) = self.max_usd() else {
            // A control waits for the cell before it, whose cost it matches.
            let chains: Vec<&[Cell]> = cells.chunk_by(|_, next| next.arm.kind == Kind::Control).collect();
            let work =
                |chain: &&[Cell<'a>], ()| chain.iter().try_for_each(|cell| self.run_cell(cell, None, watch));
            return in_parallel(&chains, jobs, |_| Ok(check_interrupt()?), work).into_iter().collect();
        };
        // Each run tracks only its own spending. Under a shared cap the runs therefore go one at a time, and the jobs
        // are used for their trials.
        let charges_of = |cell: &Cell| Charges::read(&cell.run.spend_file());
        let mut charges = cells.iter().map(charges_of).collect::<Result<Vec<_>>>()?;
        for (at, cell) in cells.iter().enumerate() {
            check_interrupt()?;
            let left = cap - charges.iter().map(|charge| charge.usd).sum::<f64>();
            // A new run must pay for one step before it knows its prices, so it starts only if that step is affordable.
            // A step is one trial, or all trials that share a checkout.
            let cases = cell.arm.plan.sets.search.cases.iter();
            let step = cases.filter(|case| case.task.shares_checkout).count().max(1) as f64;
            let highest_trial_cost = charges.iter().map(|charge| charge.dearest_trial).fold(0.0, f64::max);
            if left > SLACK && left + SLACK >= highest_trial_cost * step {
                self.run_cell(cell, Some(charges[at].usd + left), watch)?;
                charges[at] = charges_of(cell)?;
            }
        }
        Ok(())
    }

    fn run_cell(&self, cell: &Cell<'a>, cap: Option<f64>, watch: Watcher) -> Result<()> {
        if self.outcome(cell.clone()).status == CellStatus::Finished {
            return Ok(());
        }
        if cell.arm.kind == Kind::Control && self.outcome(self.matched(cell)?).status != CellStatus::Finished
        {
            return Ok(());
        }
        let title = cell.title();
        self.note_error(cell, None)?;
        watch(Step::Began(&title));
        let ended = self.options(cell, cap).and_then(|options| {
            let choice = RunChoice { name: Some(cell.run.id()), resume: true, from: None };
            let observer = |event: &Event| watch(Step::Inside(&title, event));
            optimize(&cell.arm.project().config_file, options, &choice, &observer)
        });
        match ended.map_or_else(|error| Some(error.into()), |ended| ended.error) {
            Some(RunError::Halt(Halt::Interrupted)) => return Err(Interrupted.into()),
            error => self.note_error(cell, error.map(|error| format!("{:#}", error.into_error())))?,
        }
        watch(Step::Ended(&self.outcome(cell.clone())));
        Ok(())
    }

    /// What the cell's run is started with.
    fn options(&self, cell: &Cell<'a>, cap: Option<f64>) -> Result<RunOptions> {
        let arm = cell.arm;
        let config = &arm.project().config;
        let mut overrides = arm.overrides.clone();
        let mut setup = arm.cell.clone();
        if self.state().owns_folder {
            setup.private.insert(self.dir.clone());
        }
        // A matrix runs for hours, so check again that nothing was edited. Otherwise the cells of one arm could measure
        // different things.
        let options = RunOptions { mode: Mode::Cell(setup.clone()), overrides: overrides.clone() };
        let mut now = Fingerprint::of(&Plan::load(&arm.project().config_file, options)?)?;
        now.settings
            .extend(arm.fingerprint.settings.get_key_value("control").map(|(k, v)| (k.clone(), v.clone())));
        let changes = arm.fingerprint.changes(&now);
        if !changes.is_empty() {
            bail!("since the experiment began:{}\nRestore these, and resume it.", list(&changes));
        }
        setup.experiment = self.state().token.clone();
        setup.fingerprint = arm.fingerprint.digest()?;
        setup.trial = cell.trial;
        setup.pilot = self.is_pilot;
        if self.is_pilot {
            overrides.budget = Some(config.default_budget.min(1));
            overrides.proposal_batch_size = Some(1);
        }
        if arm.kind == Kind::Control {
            overrides.repeats = Some(self.allowance(cell)?.samples);
        }
        if let Some(cap) = cap {
            overrides.max_usd = Some(config.max_usd.map_or(cap, |own| own.min(cap)));
            overrides.jobs = self.matrix.spec.jobs.map(|jobs| jobs.max(config.jobs));
        }
        Ok(RunOptions { mode: Mode::Cell(setup), overrides })
    }
}
