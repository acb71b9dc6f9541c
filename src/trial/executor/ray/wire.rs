//! The messages between the driver and a worker during one try of a job. Each is one line of JSON.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::Layout;
use crate::budget::{Loss, PartialCost};
use crate::config::Project;
use crate::env::{Repository, RepositoryPaths, SandboxPolicy};
use crate::grader::CaseData;
use crate::model::{RelayMessage, RelayedRequest};
use crate::task::{BatchInfo, Scored};
use crate::workspace::{IgnoreFile, TreeId};

/// The hidden command that workers run.
pub const WORKER_COMMAND: &str = "cluster-worker";
/// The ending of the name of the file that holds a run's [`Setup`]. All other files are packs.
pub const SETUP_ENDING: &str = ".setup.json";

/// Reads a message, with no limit on nesting. Its values were already read within the usual limit, and the message
/// around them adds a few levels.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(line);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}

/// Writes a message.
pub fn write_line(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// A file's content, as Base64.
#[derive(Serialize, Deserialize)]
pub struct Bytes(String);

impl Bytes {
    pub fn of(content: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(content))
    }

    pub fn decode(&self) -> anyhow::Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(&self.0)?)
    }
}

/// All that a worker knows of a run. Its paths are the driver's.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub project: Project,
    pub tasks: Vec<ShippedTask>,
    pub ignore_files: Vec<IgnoreFile>,
    /// The project's files that no snapshot may hold.
    pub left_out: Vec<PathBuf>,
    pub baseline: TreeId,
    /// The project's own files, by their paths from the root.
    pub files: TreeId,
    pub layout: Layout,
    /// The files on which scores depend.
    pub scorers: Vec<PathBuf>,
    pub policy: SandboxPolicy,
    pub repositories: RepositoryPaths,
    /// The run's, since a worker starts later.
    pub deadline: Option<SystemTime>,
}

/// A task without its cases.
#[derive(Serialize, Deserialize)]
pub struct ShippedTask {
    pub spec: Value,
    /// The worker cannot work it out, since secrets are removed from `spec` on the way.
    pub hash: String,
    pub repository: Option<Repository>,
}

/// The trials to run.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Its `logs` are where the logs will end up, for messages that point to them.
    pub batch: BatchInfo,
    pub cases: Vec<OrderedCase>,
}

/// A case. Workers get no data set, but only the cases that they are to run.
#[derive(Serialize, Deserialize)]
pub struct OrderedCase {
    pub position: usize,
    pub task_hash: String,
    pub data: CaseData,
}

/// A message from the driver to a worker.
#[derive(Serialize, Deserialize)]
pub enum Down {
    /// A job begins. The Ray task in `bridge.py` sends this, and the files' bytes follow the line.
    Job {
        files: Vec<(String, u64)>,
        devices: Vec<(String, String)>,
    },
    Order(Order),
    /// Whether the job may go on. It is the reply to `Loss`, and to every `Trials` but the last.
    GoOn(bool),
    /// A part of the answer to a relayed model call.
    // The names on the wire stay, since a worker's `ray.binary` may be an older build of the same version.
    #[serde(rename = "Piece")]
    Relayed {
        call: u64,
        #[serde(rename = "piece")]
        message: RelayMessage,
    },
    /// The user has pressed Ctrl-C.
    Stop,
}

/// A message from a worker to the driver.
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
    /// The files that replace the folder of the logs with this name, by their paths in it.
    Artifacts {
        name: String,
        files: Vec<(PathBuf, Bytes)>,
    },
    /// A file of the pack with the state that a preparation has left.
    Pack {
        name: String,
        content: Bytes,
    },
    Trials(Vec<Scored>),
    /// Money that was spent without producing a trial.
    Loss(Loss),
    Warning(String),
    Retrying {
        what: String,
        problem: String,
        wait_seconds: f64,
    },
    Call {
        call: u64,
        is_judge: bool,
        request: RelayedRequest,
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
    /// What its unfinished trial had cost, if it said so.
    pub cost: Option<PartialCost>,
}
