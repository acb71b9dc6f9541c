//! Where each cell stands, read from its run folder.

use anyhow::Result;
use serde::Serialize;

use super::control::Allowance;
use super::folder::Cell;
use super::{Experiment, Kind};
use crate::budget::Cap;
use crate::config::Split;
use crate::store::{Leaderboard, RunStatus, StopReason};

/// How far a cell has come. A resume runs every cell that is not finished.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CellStatus {
    Pending,
    Running,
    Finished,
    Failed,
    Interrupted,
    /// The dollar cap cut it short.
    Capped,
}

/// A cell, and what became of it.
pub struct CellOutcome<'a> {
    pub cell: Cell<'a>,
    pub status: CellStatus,
    pub error: Option<String>,
    pub board: Leaderboard,
    /// For a control, how many samples it gets and why.
    pub allowance: Option<Allowance>,
    ran_without_env: bool,
}

impl CellStatus {
    /// The name in files and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Capped => "capped",
        }
    }
}

/// Whether a cap other than the project's own stopped the search, or any cap left the run without a score.
fn is_capped(cell: &Cell, board: &Leaderboard) -> Result<bool> {
    let cap = cell.run.config()?.config["max_usd"].as_f64();
    let stopped = board.stop_reason == Some(StopReason::MaxUsd);
    let note = board.verdict.as_ref().and_then(|verdict| verdict.note.as_deref());
    Ok((stopped && (cap != cell.arm.project().config.max_usd || board.candidates.is_empty()))
        || note == Some(&Cap::Usd.note()))
}

impl<'a> Experiment<'a> {
    /// Every cell's outcome, arm by arm.
    pub fn outcomes(&self) -> Result<Vec<CellOutcome<'a>>> {
        Ok(self.cells()?.into_iter().map(|cell| self.outcome(cell)).collect())
    }

    pub(super) fn outcome(&self, cell: Cell<'a>) -> CellOutcome<'a> {
        let is_live = cell.run.is_live();
        let read = || -> Result<(CellStatus, Leaderboard)> {
            let board = cell.run.leaderboard()?.unwrap_or_default();
            let status = match board.status {
                _ if !cell.run.path().exists() => CellStatus::Pending,
                RunStatus::Finished if is_capped(&cell, &board)? => CellStatus::Capped,
                RunStatus::Finished => CellStatus::Finished,
                RunStatus::Failed => CellStatus::Failed,
                RunStatus::Running if is_live => CellStatus::Running,
                RunStatus::Running | RunStatus::Interrupted => CellStatus::Interrupted,
            };
            Ok((status, board))
        };
        let (mut status, board) = read().unwrap_or_else(|error| {
            (CellStatus::Failed, Leaderboard { error: Some(format!("{error:#}")), ..Leaderboard::default() })
        });
        let mut error = board.error.clone();
        if let Some(refusal) =
            self.state().errors.get(&cell.title()).filter(|_| status != CellStatus::Finished)
        {
            status = CellStatus::Failed;
            error = Some(refusal.clone());
        }
        let has_begun = cell.arm.kind == Kind::Control && cell.run.path().exists();
        let allowance = has_begun.then(|| self.allowance(&cell).ok()).flatten();
        let ran_without_env = self.state().ran_without_env.contains(&cell.arm.title());
        CellOutcome { cell, status, error, board, allowance, ran_without_env }
    }
}

impl CellOutcome<'_> {
    /// The reasons why comparing this cell with others would be unfair or meaningless.
    pub fn caveats(&self) -> Vec<&'static str> {
        let arm = self.cell.arm;
        // A suite's cases are split only once its run has listed them.
        let is_fit_only = match arm.plan.sets.has_unlisted() {
            true => self.board.verdict.as_ref().is_some_and(|verdict| verdict.on != Split::Test),
            false => arm.plan.sets.test.is_none(),
        };
        let caveats = [
            (
                self.ran_without_env,
                "an earlier version ran some of a variant's `agent` trials without its `env`, so its results are wrong",
            ),
            (
                self.board.verdict.as_ref().is_some_and(|verdict| verdict.voided.is_some()),
                "a run's verdict was voided, as its trials did not look like a measurement; `metaharness inspect` on it says why",
            ),
            (
                !self.board.warnings.is_empty(),
                "a run has warnings about its trials; `metaharness inspect` on it shows them",
            ),
            (
                arm.kind == Kind::Optimize && is_fit_only,
                "an optimized harness is scored on the cases that chose it, which only measures fit; add `test_tasks_file` or `split`",
            ),
            (
                arm.plan.sets.for_verdict().count_groups().is_some(),
                "these statistics do not cluster tasks by their `group`, so they overstate the evidence; a run's own verdict does cluster them",
            ),
            (
                arm.plan.sets.tasks().any(|task| task.kind.preparation().is_some()),
                "all cases of a trial share one run of `prepare_command`, so if that depends on chance these statistics overstate the evidence; the effort table leaves out its cost",
            ),
            (
                arm.project().config.score.is_some(),
                "only pass rates are compared, and not the config's `score` expression; for that, see the runs' objectives",
            ),
            (
                self.allowance.is_some_and(|allowance| allowance.is_limited),
                "`control.max_samples` held the control below equal cost",
            ),
            (
                self.allowance.is_some_and(|allowance| allowance.is_lower_bound),
                "part of the search's or the winner's cost is unknown, so the control got less than equal cost",
            ),
        ];
        caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, caveat)| caveat).collect()
    }
}
