//! What happens during a run. `events.jsonl` and the terminal get the same events.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::env::{Notice, SANDBOX_FIX};
use crate::store::{CandidateId, Journal, Manifest, Outcome, RunStatus, StopReason, Verdict, now};
use crate::strategy::Noise;

/// Something that happened.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Started {
        run_id: String,
        resumed: bool,
        backend: &'a str,
        budget: u32,
        rounds_used: u32,
        sandbox: &'a str,
    },
    /// Trials run on this cluster.
    Cluster {
        cluster: String,
    },
    Warning {
        message: String,
    },
    Proposing {
        round: u32,
        rounds_used: u32,
        candidates: Vec<CandidateId>,
    },
    Scoring {
        candidate: CandidateId,
    },
    Retrying {
        what: String,
        problem: String,
        wait_seconds: f64,
    },
    NoiseFound(Noise),
    Decided {
        candidate: CandidateId,
        outcome: Outcome,
        objective: Option<f64>,
        #[serde(skip)]
        manifest: &'a Manifest,
    },
    /// The test tasks are about to see candidates that they have not seen before.
    TestLook {
        candidates: Vec<CandidateId>,
    },
    Concluding {
        best: CandidateId,
    },
    Verdict(&'a Verdict),
    Stopped {
        status: RunStatus,
        reason: StopReason,
        error: Option<&'a str>,
    },
    /// Progress, which is not logged.
    TrialsStarted {
        count: usize,
    },
    TrialsDone {
        count: usize,
    },
}

/// Whoever watches a run. Workers call it too.
pub type Observer<'a> = &'a (dyn Fn(&Event) + Sync);

/// Sends events to the log and to the observer.
pub(super) struct EventSink<'a> {
    log: Journal,
    observer: Observer<'a>,
}

impl<'a> EventSink<'a> {
    pub fn new(log: &Path, observer: Observer<'a>) -> Result<Self> {
        Ok(Self { log: Journal::open(log)?, observer })
    }

    pub fn send(&self, event: Event) -> Result<()> {
        (self.observer)(&event);
        let mut line = serde_json::to_value(&event)?;
        line["at"] = now().into();
        self.log.append([&line])
    }

    pub fn warn(&self, message: String) -> Result<()> {
        self.send(Event::Warning { message })
    }

    /// Turns a notice from running work into an event.
    pub fn forward(&self, notice: Notice) {
        let event = match notice {
            Notice::TrialsStarted(count) => return (self.observer)(&Event::TrialsStarted { count }),
            Notice::TrialsDone(count) => return (self.observer)(&Event::TrialsDone { count }),
            Notice::Warning(message) => Event::Warning { message },
            Notice::NoSandbox(why) => Event::Warning { message: lack_of_sandbox(&why) },
            Notice::Retrying { what, problem, wait } => {
                Event::Retrying { what, problem, wait_seconds: wait.as_secs_f64() }
            }
        };
        // If the log cannot be written, the next write that matters will say so.
        let _ = self.send(event);
    }
}

/// The warning for a machine that has no sandbox.
pub(super) fn lack_of_sandbox(why: &str) -> String {
    format!(
        "no sandbox ({why}): tampering is detected but not prevented, and held-out files can be read; {SANDBOX_FIX}"
    )
}
