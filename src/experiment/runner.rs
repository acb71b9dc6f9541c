//! Runs the cells that are not finished. One that fails is recorded, and the others go on.

use anyhow::{Result, bail};

use super::fingerprint::{Fingerprint, list};
use super::folder::Cell;
use super::{CellOutcome, CellStatus, Experiment, Kind};
use crate::config::Overrides;
use crate::eval::{SLACK, Wallet};
use crate::process::{Interrupted, check_interrupt, in_parallel};
use crate::run::{Event, RunChoice, optimize, vet};

/// What whoever watches is told. Workers tell it too.
pub enum Step<'a> {
    /// A cell begins, or goes on.
    Began(&'a str),
    /// Something happened in the run of the cell with this title.
    Inside(&'a str, &'a Event<'a>),
    Ended(&'a CellOutcome<'a>),
}

type Watcher<'a> = &'a (dyn Fn(Step) + Sync);

/// What a run has used of the cap.
#[derive(Clone, Copy)]
struct Charge {
    usd: f64,
    /// Its dearest trial.
    trial: f64,
}

impl Charge {
    /// From the run's account, which unlike its leaderboard is current after a kill.
    fn of(cell: &Cell) -> Result<Self> {
        let (usd, trial) = Wallet::charges_in(&cell.run.spend_file())?;
        Ok(Self { usd, trial })
    }
}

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
        // Each run has its own account, so under a cap they go one at a time and their trials share the jobs.
        let mut charges = cells.iter().map(Charge::of).collect::<Result<Vec<_>>>()?;
        for (at, cell) in cells.iter().enumerate() {
            check_interrupt()?;
            let left = cap - charges.iter().map(|charge| charge.usd).sum::<f64>();
            // A new run learns its prices by paying for a step: one trial, or all that share a checkout.
            let cases = cell.arm.project.search.cases.iter();
            let step = cases.filter(|case| case.task.shares_checkout).count().max(1) as f64;
            let dearest = charges.iter().map(|charge| charge.trial).fold(0.0, f64::max);
            if left > SLACK && left + SLACK >= dearest * step {
                self.run_cell(cell, Some(charges[at].usd + left), watch)?;
                charges[at] = Charge::of(cell)?;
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
        let ended = self.overrides(cell, cap).and_then(|overrides| {
            let choice = RunChoice { name: Some(cell.run.id()), resume: true };
            let observer = |event: &Event| watch(Step::Inside(&title, event));
            optimize(&cell.arm.project.config_file, overrides, &choice, &observer)
        });
        match ended.map_or_else(Some, |ended| ended.error) {
            Some(error) if error.is::<Interrupted>() => return Err(error),
            error => self.note_error(cell, error.map(|error| format!("{error:#}")))?,
        }
        watch(Step::Ended(&self.outcome(cell.clone())));
        Ok(())
    }

    /// What the cell's run is started with.
    fn overrides(&self, cell: &Cell<'a>, cap: Option<f64>) -> Result<Overrides> {
        let (arm, mut overrides) = (cell.arm, cell.arm.overrides.clone());
        let config = &arm.project.config;
        let setup = overrides.cell.get_or_insert_default();
        if self.state().owns_folder {
            setup.private.insert(self.dir.clone());
        }
        // A matrix runs for hours, and an edit in that time must not split an arm in two.
        let (project, baseline) = vet(&arm.project.config_file, overrides.clone())?;
        let mut now = Fingerprint::of(&project, &baseline)?;
        now.settings
            .extend(arm.fingerprint.settings.get_key_value("control").map(|(k, v)| (k.clone(), v.clone())));
        let changes = arm.fingerprint.changes(&now);
        if !changes.is_empty() {
            bail!("since the experiment began:{}\nRestore these, and resume it.", list(&changes));
        }
        let setup = overrides.cell.get_or_insert_default();
        (setup.experiment, setup.fingerprint) = (self.state().token.clone(), arm.fingerprint.digest()?);
        (setup.trial, setup.pilot) = (cell.trial, self.is_pilot);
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
        Ok(overrides)
    }
}
