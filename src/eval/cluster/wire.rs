//! What the driver and a worker say to each other about one try of a job, a JSON line each.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::luggage::Layout;
use crate::config::{Portable, Split};
use crate::eval::{Assignments, Purchase, Walls};
use crate::model::{Piece, RelayedRequest};
use crate::store::{CandidateId, Trial};
use crate::workspace::{IgnoreFile, TreeId};

/// What the name of the file with a run's [`Setup`] ends in. All other files are packs.
pub const SETUP_ENDING: &str = ".setup.json";

/// Reads a message. The values in it were read within the usual limit on nesting, and it adds a few levels.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(line);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}

/// All that a worker knows of a run. Its paths are the driver's.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub project: Portable,
    pub ignore_files: Vec<IgnoreFile>,
    pub baseline: TreeId,
    /// The project's own files, by their paths from the root.
    pub files: TreeId,
    pub layout: Layout,
    /// The files on which scores depend.
    pub scorers: Vec<PathBuf>,
    pub walls: Walls,
    pub assignments: Assignments,
}

/// The trials to run.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub candidate: CandidateId,
    pub split: Split,
    pub tree: TreeId,
    pub repeat: u32,
    pub round: u32,
    pub cases: Vec<Question>,
    /// Where the logs will end up, for messages that point to them.
    pub logs: PathBuf,
}

/// A case. Workers get no data set, but only the cases that they are to run.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub task_hash: String,
    pub id: Option<String>,
    pub input: Value,
    pub expected: Value,
}

/// From the driver.
#[derive(Serialize, Deserialize)]
pub enum Down {
    /// From Ray's task: a job begins. The files' bytes follow the line.
    Job {
        files: Vec<(String, u64)>,
        devices: Vec<(String, String)>,
    },
    Order(Order),
    /// Whether the job may go on, after `Loss`, and after `Trials` that are not its last.
    GoOn(bool),
    Piece {
        call: u64,
        piece: Piece,
    },
    /// Ctrl-C.
    Stop,
}

/// From a worker.
#[derive(Serialize, Deserialize)]
pub enum Up {
    /// The answer to `Job`. Nothing is spent until the driver gives an order.
    Ready {
        no_sandbox: Option<String>,
    },
    /// Text to add to the log with this name.
    Log {
        name: String,
        text: String,
    },
    /// Finished trials, by their positions in the order.
    Trials {
        trials: Vec<(usize, Trial)>,
        prepaid: f64,
    },
    /// Money that bought nothing.
    Loss {
        on: Purchase,
        usd: f64,
    },
    Retrying {
        what: String,
        problem: String,
        wait_seconds: f64,
    },
    Call {
        call: u64,
        is_judge: bool,
        errand: RelayedRequest,
    },
    Withdraw {
        call: u64,
    },
    Done(Option<Failure>),
}

/// Why a job ended early.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub is_out_of_money: bool,
    /// For an `agent` trial: what it had cost, and whether that is all.
    pub bill: Option<(f64, bool)>,
}
