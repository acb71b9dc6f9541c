//! A worker's line to the driver, over its standard input and output.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::UnboundedSender;

use super::bridge::write_line;
use super::wire::{Down, Up, decode};
use crate::eval::{Purchase, Till};
use crate::model::{Piece, Relay, RelayedRequest};
use crate::process::{check_interrupt, interrupt, locked};

/// See the module.
pub(super) struct Uplink {
    inbox: Mutex<Receiver<Result<Down>>>,
    /// The model calls under way.
    calls: Mutex<HashMap<u64, UnboundedSender<Piece>>>,
    calls_made: AtomicU64,
    was_stopped: AtomicBool,
}

impl Uplink {
    /// Starts listening. Files go into `folder`. When the line closes, the process is interrupted.
    pub fn start(folder: PathBuf) -> Arc<Self> {
        let ((sender, inbox), (calls, calls_made, was_stopped)) = (mpsc::channel(), Default::default());
        let link = Arc::new(Self { inbox: inbox.into(), calls, calls_made, was_stopped });
        let listener = link.clone();
        std::thread::spawn(move || {
            match listener.listen(&folder, &sender) {
                Ok(()) => interrupt(),
                Err(error) => drop(sender.send(Err(error))),
            }
            locked(&listener.calls).clear();
        });
        link
    }

    fn listen(&self, folder: &Path, inbox: &Sender<Result<Down>>) -> Result<()> {
        let (mut input, mut line) = (io::stdin().lock(), Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            match decode(&line).context("the driver said something unknown")? {
                Down::Piece { call, piece } => {
                    let mut calls = locked(&self.calls);
                    let is_last = matches!(piece, Piece::End { .. });
                    drop(calls.get(&call).map(|waiting| waiting.send(piece)));
                    drop(is_last.then(|| calls.remove(&call)));
                }
                Down::Stop => {
                    self.was_stopped.store(true, Ordering::Relaxed);
                    interrupt();
                }
                message => {
                    if let Down::Job { files, .. } = &message {
                        for (name, length) in files {
                            crate::workspace::receive_file(folder, name, input.by_ref().take(*length))?;
                        }
                    }
                    drop(inbox.send(Ok(message)));
                }
            }
            line.clear();
        }
        Ok(())
    }

    /// Whether it was the driver that interrupted us, and so is waiting to hear how the job ended.
    pub fn was_stopped(&self) -> bool {
        self.was_stopped.load(Ordering::Relaxed)
    }

    /// The driver's next message.
    pub fn hear(&self) -> Result<Down> {
        loop {
            check_interrupt()?;
            match locked(&self.inbox).recv_timeout(Duration::from_millis(50)) {
                Ok(message) => return message,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => interrupt(),
            }
        }
    }

    /// Sends the messages in one write, so that Ray carries them together. `ends_job` hands the worker back.
    pub fn say(&self, messages: &[Up], ends_job: bool) {
        let mut lines = Vec::new();
        messages.iter().for_each(|message| drop(write_line(&mut lines, message)));
        lines.extend(ends_job.then_some(b'\n'));
        #[expect(
            clippy::disallowed_methods,
            reason = "a worker's output is a protocol, and nobody's terminal"
        )]
        let mut output = io::stdout().lock();
        if output.write_all(&lines).and_then(|()| output.flush()).is_err() {
            interrupt();
        }
    }

    /// Sends the messages, and fails unless the driver then lets the job go on.
    pub fn ask(&self, messages: &[Up]) -> Result<()> {
        self.say(messages, false);
        match self.hear()? {
            Down::GoOn(true) => Ok(()),
            _ => bail!("the driver ended the job"),
        }
    }

    /// The way to the driver's gateway for the judge, or else for the frozen model.
    pub fn relay(self: &Arc<Self>, is_judge: bool) -> Arc<dyn Relay> {
        Arc::new(ModelLine { link: self.clone(), is_judge })
    }
}

impl Till for Uplink {
    fn lose(&self, on: Purchase, usd: f64) -> Result<()> {
        self.ask(&[Up::Loss { on, usd }])
    }
}

struct ModelLine {
    link: Arc<Uplink>,
    is_judge: bool,
}

impl Relay for ModelLine {
    fn send(&self, errand: RelayedRequest, pieces: UnboundedSender<Piece>) -> u64 {
        let call = self.link.calls_made.fetch_add(1, Ordering::Relaxed);
        locked(&self.link.calls).insert(call, pieces);
        self.link.say(&[Up::Call { call, is_judge: self.is_judge, errand }], false);
        call
    }

    fn withdraw(&self, call: u64) {
        self.link.say(&[Up::Withdraw { call }], false);
    }
}
