//! A worker's connection to the driver, over its standard input and output.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::UnboundedSender;

use super::wire::{Down, Up, decode, write_line};
use crate::model::{Relay, RelayMessage, RelayedRequest};
use crate::process::{check_interrupt, interrupt, locked};

/// The connection. A thread of its own reads what the driver sends.
pub(super) struct DriverChannel {
    inbox: Mutex<Receiver<Result<Down>>>,
    /// The model calls under way.
    calls: Mutex<HashMap<u64, UnboundedSender<RelayMessage>>>,
    calls_made: AtomicU64,
    was_stopped: AtomicBool,
}

impl DriverChannel {
    /// Starts listening. Files go into `folder`. When the input closes, the process is interrupted.
    pub fn start(folder: PathBuf) -> Arc<Self> {
        let (sender, inbox) = mpsc::channel();
        let channel = Arc::new(Self {
            inbox: inbox.into(),
            calls: Mutex::default(),
            calls_made: AtomicU64::default(),
            was_stopped: AtomicBool::default(),
        });
        let listener = channel.clone();
        std::thread::spawn(move || {
            match listener.listen(&folder, &sender) {
                Ok(()) => interrupt(),
                Err(error) => drop(sender.send(Err(error))),
            }
            locked(&listener.calls).clear();
        });
        channel
    }

    fn listen(&self, folder: &Path, inbox: &Sender<Result<Down>>) -> Result<()> {
        let mut input = io::stdin().lock();
        let mut line = Vec::new();
        while input.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            match decode(&line).context("the driver said something unknown")? {
                Down::Relayed { call, message } => {
                    let mut calls = locked(&self.calls);
                    let is_last = matches!(message, RelayMessage::End { .. });
                    if let Some(waiting) = calls.get(&call) {
                        // The caller may have hung up.
                        let _ = waiting.send(message);
                    }
                    if is_last {
                        calls.remove(&call);
                    }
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
    pub fn receive(&self) -> Result<Down> {
        loop {
            check_interrupt()?;
            match locked(&self.inbox).recv_timeout(Duration::from_millis(50)) {
                Ok(message) => return message,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => interrupt(),
            }
        }
    }

    /// Sends the messages in one write, so that Ray carries them together. `ends_job` frees the worker for the next job.
    pub fn send(&self, messages: &[Up], ends_job: bool) {
        let mut lines = Vec::new();
        for message in messages {
            let _ = write_line(&mut lines, message);
        }
        if ends_job {
            lines.push(b'\n');
        }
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
        self.send(messages, false);
        match self.receive()? {
            Down::GoOn(true) => Ok(()),
            _ => bail!("the driver ended the job"),
        }
    }

    /// A relay to the driver's gateway for the judge or, unless `is_judge`, for the frozen model.
    pub fn relay(self: &Arc<Self>, is_judge: bool) -> Arc<dyn Relay> {
        Arc::new(ModelRelay { channel: self.clone(), is_judge })
    }
}

struct ModelRelay {
    channel: Arc<DriverChannel>,
    is_judge: bool,
}

impl Relay for ModelRelay {
    fn send(&self, request: RelayedRequest, messages: UnboundedSender<RelayMessage>) -> u64 {
        let call = self.channel.calls_made.fetch_add(1, Ordering::Relaxed);
        locked(&self.channel.calls).insert(call, messages);
        self.channel.send(&[Up::Call { call, is_judge: self.is_judge, request }], false);
        call
    }

    fn withdraw(&self, call: u64) {
        self.channel.send(&[Up::Withdraw { call }], false);
    }
}
