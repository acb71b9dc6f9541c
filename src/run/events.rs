//! What happens during a run. `events.jsonl` and the terminal get the same events.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::eval::Note;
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
    /// Trials run there.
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
pub(super) struct Herald<'a> {
    log: Journal,
    observer: Observer<'a>,
}

impl<'a> Herald<'a> {
    pub fn new(log: &Path, observer: Observer<'a>) -> Result<Self> {
        Ok(Self { log: Journal::open(log)?, observer })
    }

    pub fn tell(&self, event: Event) -> Result<()> {
        (self.observer)(&event);
        let mut line = serde_json::to_value(&event)?;
        line["at"] = now().into();
        self.log.append([&line])
    }

    pub fn warn(&self, message: String) -> Result<()> {
        self.tell(Event::Warning { message })
    }

    pub fn pass_on(&self, note: Note) {
        match note {
            Note::TrialsStarted(count) => (self.observer)(&Event::TrialsStarted { count }),
            Note::TrialsDone(count) => (self.observer)(&Event::TrialsDone { count }),
            // If the log cannot be written, the next write that matters will say so.
            Note::Warning(message) => drop(self.warn(message)),
            Note::NoSandbox(why) => drop(self.warn(super::plan::lack_of_sandbox(&why))),
            Note::Retrying { what, problem, wait } => {
                drop(self.tell(Event::Retrying { what, problem, wait_seconds: wait.as_secs_f64() }))
            }
        }
    }
}
