//! Records how a run has ended, whatever the ending is.

use anyhow::{Result, anyhow};

use super::RunError;
use super::events::Event;
use super::hashes::{Hashes, Tampered};
use super::history::FRUITLESS_IN_A_ROW;
use super::leaderboard::write_leaderboard;
use super::record::write_final_records;
use super::state::Run;
use crate::budget::Halt;
use crate::store::{RunDir, RunStatus, StopReason, now, write_json};

/// How a run that was started has ended.
pub struct Ended {
    pub run: RunDir,
    /// Why it did not finish.
    pub error: Option<RunError>,
}

/// Records the ending. Returns the run's error, if it has one.
pub(super) fn stop(run: &mut Run, ending: Result<StopReason, RunError>) -> Result<(), RunError> {
    let reason = match &ending {
        Ok(reason) => *reason,
        Err(RunError::Halt(Halt::Interrupted)) => StopReason::Interrupted,
        Err(RunError::Halt(Halt::OutOfMoney | Halt::OutOfTrials | Halt::Failed(_))) => StopReason::Error,
        Err(RunError::Tampered(_)) => StopReason::Tampering,
        Err(RunError::BrokenBaseline(_)) => StopReason::BrokenBaseline,
    };
    let tampered = match &ending {
        Err(RunError::Tampered(Tampered(files))) => Some(files.clone()),
        _ => None,
    };
    let has_reached_end = ending.is_ok();
    let error = match ending {
        Ok(StopReason::ProposerFailing) => Some(failing_proposer(run)),
        Ok(_) => None,
        Err(error) => Some(error.into_error()),
    };
    run.board.status = match reason {
        StopReason::Interrupted => RunStatus::Interrupted,
        _ if error.is_some() => RunStatus::Failed,
        _ => RunStatus::Finished,
    };
    run.board.stop_reason = Some(reason);
    run.board.completed_at = Some(now());
    run.board.error =
        error.as_ref().filter(|_| run.board.status == RunStatus::Failed).map(|error| format!("{error:#}"));
    let recorded = record(run, reason, tampered, has_reached_end);
    // The run's own error says more than a failure to record it.
    Ok(error.map_or(recorded, Err)?)
}

fn record(run: &mut Run, reason: StopReason, tampered: Option<Hashes>, has_reached_end: bool) -> Result<()> {
    if let Some(files) = tampered {
        run.runner.void_round()?;
        write_json(&run.dir.tampering_file(), &files, true)?;
    } else if has_reached_end {
        write_final_records(run)?;
    }
    write_leaderboard(run)?;
    run.events.send(Event::Stopped { status: run.board.status, reason, error: run.board.error.as_deref() })
}

fn failing_proposer(run: &Run) -> anyhow::Error {
    let last = run.history.iter().rfind(|manifest| !manifest.proposal_applied).unwrap_or(run.history.best());
    let log = run.dir.candidate(last.candidate_id).proposal("stderr.txt");
    anyhow!(
        "{} proposals in a row came to nothing. In {}, {}\nSee {}",
        FRUITLESS_IN_A_ROW.min(run.history.len() - 1),
        last.candidate_id,
        last.outcome_summary,
        log.display()
    )
}
