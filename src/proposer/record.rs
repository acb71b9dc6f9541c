//! Turns an agent's outcome into the part of `proposal/result.json` that does not depend on the snapshot.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::{Outcome, Session, Status};
use crate::input::Object;
use crate::process::Ending;
use crate::store::{ProposalRecord, ProposalStatus, read_json};

/// The file with the standard error of the proposer's program.
pub(super) const ERRORS_FILE: &str = "stderr.txt";
/// The largest `events.json` that `result.json` repeats.
const LARGEST_REPEATED: u64 = 1 << 20;

/// The record of the session that counts. `folder` has its files.
pub(super) fn record_of(outcome: Outcome, folder: &Path, timeout: Duration) -> ProposalRecord {
    let (status, error) = match &outcome.status {
        Status::Done => (ProposalStatus::Done, None),
        Status::TimedOut => (ProposalStatus::Timeout, Some(format!("ran out of time after {timeout:?}"))),
        Status::OutOfMoney => (ProposalStatus::Failed, Some("--max-usd was reached".into())),
        Status::Failed(why)
        | Status::Aborted(why)
        | Status::Transient(why)
        | Status::Limited { problem: why, .. }
        | Status::Fatal { problem: why, .. } => (ProposalStatus::Failed, Some(why.clone())),
    };
    let token_usage = token_usage(&outcome);
    let mut metadata = outcome.details;
    if let Some(finished) = &outcome.finished {
        let returncode = match finished.ending {
            Ending::Exited(status) => status,
            Ending::Signalled(signal) => -signal,
            Ending::TimedOut => 124,
            Ending::Stopped => 0,
        };
        metadata.insert("returncode".into(), returncode.into());
        metadata.insert("timeout_seconds".into(), timeout.as_secs_f64().into());
        metadata.insert("timed_out".into(), (finished.ending == Ending::TimedOut).into());
    }
    ProposalRecord {
        applied: status == ProposalStatus::Done,
        status,
        error,
        summary: outcome.summary,
        final_text: outcome.final_text,
        events: repeated_events(&folder.join(Session::EVENTS_FILE)),
        raw_stdout_path: outcome.output_file.map(str::to_owned),
        raw_stderr_path: outcome.finished.is_some().then(|| ERRORS_FILE.to_owned()),
        token_usage,
        cost_usd: outcome.usage.cost_usd,
        files_read: counts(&outcome.files_read, "reads"),
        files_written: counts(&outcome.files_written, "writes"),
        tool_call_count: outcome.tool_calls,
        metadata,
        warnings: outcome.warnings,
        seconds: outcome.seconds,
        ..ProposalRecord::default()
    }
}

fn token_usage(outcome: &Outcome) -> BTreeMap<String, u64> {
    let usage = outcome.usage;
    if usage.input_tokens.is_none() && usage.output_tokens.is_none() {
        return BTreeMap::new();
    }
    let counts = [
        ("input_tokens", usage.input_tokens),
        ("cached_input_tokens", usage.cached_input_tokens),
        ("output_tokens", usage.output_tokens),
    ];
    counts.into_iter().map(|(name, count)| (name.to_owned(), count.unwrap_or(0.0) as u64)).collect()
}

fn counts(files: &BTreeMap<String, u32>, key: &str) -> Object {
    files.iter().map(|(path, count)| (path.clone(), json!({key: count}))).collect()
}

fn repeated_events(file: &Path) -> Vec<Value> {
    match file.metadata() {
        Ok(stat) if stat.len() <= LARGEST_REPEATED => read_json(file).unwrap_or_default(),
        _ => Vec::new(),
    }
}
