//! What the coding-agent CLIs share: their common options, and the reading of a stream of events.

mod agent;
mod event;
mod failure;
mod info;
mod kind;
mod launch;
mod options;
mod readable;
mod reader;
mod recorder;
mod report;
mod skills;
mod transcript;

#[cfg(test)]
pub use agent::CliAgent;
pub use agent::cli_kind;
pub use event::{Event, Fields, LABEL_LIMIT};
pub use failure::{Cause, Failure};
pub use info::CliInfo;
pub use kind::{Cli, Stream};
pub use launch::{Call, Launch};
pub use options::{CommonOptions, given};
pub use reader::Reader;
pub use report::{Report, TokenUsage};
pub use transcript::{Tool, ToolOutcome, Transcript};
