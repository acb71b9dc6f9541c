//! The run folder: its records, and the only code that writes them.

mod earlier;
mod files;
mod folder;
mod id;
mod manifest;
mod records;
mod steering;
mod trial;
mod verdict;

pub use earlier::{Earlier, EarlierAttempt};
pub use files::{
    Journal, Staged, append_durably, append_text, read_journal, read_json, read_optional_json, write_bytes,
    write_durably, write_json,
};
pub use folder::{CandidateDir, NewRun, PRIVATE_MARK, RunDir, RunLock, is_locked, is_private_log};
pub use id::CandidateId;
pub use manifest::{Manifest, Origin, Outcome};
pub use records::{
    FORMAT_VERSION, Leaderboard, ProposalRecord, ProposalStatus, RunConfig, RunStatus, RunWarning,
    StopReason, TryRecord, Validation, WarningKind, now,
};
pub use trial::{Metrics, Reading, Stage, SuiteRun, Trial, TrialStatus, metrics_of};
pub use verdict::{BrokenTrials, Claim, GoalRecord, MutationsOnly, SourceFigures, Verdict};
