//! The way from `metaharness try`, inside a proposer's sandbox, to the run. Requests and replies are files in the
//! workspace, since an agent CLI's own sandbox may allow no socket.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, openat, renameat, statat, unlinkat};
use serde::{Deserialize, Serialize};

use crate::input::invalid;
use crate::process::{secrets, sleep};
use crate::store::{Metrics, Trial, is_locked, read_optional_json};
use crate::workspace::{STATE_DIR, remove_all, write_scratch};

/// The folders of `.metaharness/` for the channel, and for a script that starts this program.
const FOLDER: &str = "try";
const PROGRAM_FOLDER: &str = "bin";
const REQUEST: &str = ".request";
const POLL_INTERVAL: Duration = Duration::from_millis(40);
const LARGEST_REQUEST: u64 = 1 << 20;

/// Which cases a proposer wants to run.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TryRequest {
    pub count: Option<usize>,
    /// Tasks or cases, by name.
    pub names: Vec<String>,
}

/// What came of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct TryResult {
    /// Which of the proposal's tries it was, from 1.
    pub number: usize,
    pub trials: Vec<TriedCase>,
    pub trials_left: usize,
    /// Why some cases were not run.
    pub note: Option<String>,
    /// The text of each log, by its name.
    pub logs: BTreeMap<String, String>,
}

/// A trial of the edit, beside the parent's result on that case.
#[derive(Clone, Serialize, Deserialize)]
pub struct TriedCase {
    pub trial: Trial,
    pub parent_score: Option<f64>,
    pub parent_passed: Option<bool>,
    /// The values of the metrics that the goal names, for the edit and for the parent.
    pub metrics: Metrics,
    pub parent_metrics: Metrics,
}

/// The result, or why there is none.
pub type TryReply = Result<TryResult, String>;

/// The folder in which a workspace's proposer finds this program.
pub(super) fn program_folder(workspace: &Path) -> PathBuf {
    workspace.join(STATE_DIR).join(PROGRAM_FOLDER)
}

/// The run's end of the channel. The proposer may put links in the folder or in its place, so every step goes
/// through the handle that was opened before it began.
pub(super) struct TryServer {
    folder: File,
}

impl TryServer {
    /// Opens the channel in a workspace whose `.metaharness/` is new.
    pub fn open(workspace: &Path) -> Result<Self> {
        let path = workspace.join(STATE_DIR).join(FOLDER);
        // A link to the program would make every search of `.metaharness/` read the whole binary.
        let script = program_folder(workspace).join("metaharness");
        let program = std::env::current_exe()?;
        let quoted = shlex::bytes::try_quote(program.as_os_str().as_bytes())?;
        write_scratch(&script, [b"#!/bin/sh\nexec ", &*quoted, b" \"$@\"\n"].concat())?;
        let open = || {
            std::fs::set_permissions(&script, Permissions::from_mode(0o755))?;
            std::fs::create_dir(&path)?;
            let folder = File::open(&path)?;
            // The lock tells `try` that someone will answer.
            folder.lock()?;
            std::io::Result::Ok(Self { folder })
        };
        open().with_context(|| format!("cannot create {}", path.display()))
    }

    /// Answers requests for as long as `work` lasts. `answer` is also told whether its last reply was never read.
    pub fn serve_during<T>(
        &self,
        mut answer: impl FnMut(&TryRequest, bool) -> TryReply + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let (working, ended) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut last_reply = String::new();
                while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let Some(id) = self.next_request() else { continue };
                    let is_unread = statat(&self.folder, &last_reply, AtFlags::SYMLINK_NOFOLLOW).is_ok();
                    let reply = match self.take_request(&id) {
                        Ok(request) => answer(&request, is_unread),
                        Err(_) => Err("the request cannot be read".into()),
                    };
                    last_reply = format!("{id}.reply");
                    // If the proposer has spoiled the folder, it has only lost its own answer.
                    let _ = self.send(&last_reply, &reply);
                }
            });
            let _working = working;
            work()
        })
    }

    fn next_request(&self) -> Option<String> {
        let mut entries = Dir::read_from(&self.folder).ok()?.flatten();
        entries.find_map(|entry| Some(entry.file_name().to_str().ok()?.strip_suffix(REQUEST)?.to_owned()))
    }

    fn take_request(&self, id: &str) -> Result<TryRequest> {
        let name = format!("{id}{REQUEST}");
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = openat(&self.folder, &name, flags, Mode::empty());
        unlinkat(&self.folder, &name, AtFlags::empty())?;
        Ok(serde_json::from_reader(std::io::BufReader::new(File::from(file?).take(LARGEST_REQUEST)))?)
    }

    fn send(&self, name: &str, reply: &TryReply) -> Result<()> {
        let draft = format!("{name}.new");
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&self.folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(&secrets().redact(&serde_json::to_vec(reply)?))?;
        Ok(renameat(&self.folder, &draft, &self.folder, name)?)
    }
}

/// The proposer's end: asks the run whose workspace holds `here`. Returns the result and the folder with its records.
pub fn ask_to_try(here: &Path, request: &TryRequest) -> Result<(TryResult, PathBuf)> {
    let mut folders = here.ancestors().map(|folder| folder.join(STATE_DIR).join(FOLDER));
    let folder = folders.find(|folder| is_locked(folder)).ok_or_else(|| {
        invalid!(
            "`try` works only in the workspace of a proposer at work, while `try_trials` allows it some trials; \
             to score your own edit, use `metaharness verify`"
        )
    })?;
    let id = uuid::Uuid::new_v4();
    let file = |ending: &str| folder.join(format!("{id}{ending}"));
    write_scratch(&file(".new"), serde_json::to_vec(request)?)?;
    std::fs::rename(file(".new"), file(REQUEST))?;
    let reply: TryReply = loop {
        if let Some(reply) = read_optional_json(&file(".reply"))? {
            break reply;
        } else if !is_locked(&folder) {
            bail!(
                "the run has stopped answering, since the proposal is over or {} was removed",
                folder.display()
            );
        }
        sleep(POLL_INTERVAL)?;
    };
    remove_all(&file(".reply"))?;
    let result = reply.map_err(anyhow::Error::msg)?;
    let records = folder.join(result.number.to_string());
    let rows = result.trials.iter().map(|case| Ok(serde_json::to_string(&case.trial)? + "\n"));
    write_scratch(&records.join("trials.jsonl"), rows.collect::<Result<String>>()?)?;
    result.logs.iter().try_for_each(|(name, text)| write_scratch(&records.join("logs").join(name), text))?;
    Ok((result, records))
}
