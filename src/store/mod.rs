//! The run folder: its records, and the only code that writes them.

mod files;
mod folder;
mod id;
mod manifest;
mod records;
mod trial;

pub use files::{
    Journal, Staged, append_text, read_journal, read_json, read_optional_json, write_bytes, write_json,
};
pub use folder::{CandidateDir, NewRun, RunDir, RunLock};
pub use id::CandidateId;
pub use manifest::{Manifest, Origin, Outcome};
pub use records::{
    FORMAT_VERSION, Leaderboard, ProposalRecord, ProposalStatus, RunConfig, RunStatus, StopReason,
    Validation, Verdict, now,
};
pub use trial::{Metrics, Stage, Trial, TrialStatus};
