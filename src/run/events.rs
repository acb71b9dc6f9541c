//! What happens during a run. `events.jsonl` and the terminal get the same events.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use serde::Serialize;

use crate::env::{Notice, SANDBOX_FIX};
use crate::process::locked;
use crate::store::{
    CandidateId, Journal, Manifest, Outcome, RunStatus, RunWarning, StopReason, Verdict, WarningKind, now,
};
use crate::strategy::Noise;

/// The most warnings of one kind that the leaderboard keeps. The log has them all.
const MOST_KEPT: usize = 8;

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
    /// A task is run on the baseline to find its cases.
    Listing {
        task: &'a str,
    },
    /// Trials of the baseline were copied from the `check` or the run `from`.
    Reused {
        trials: usize,
        from: &'a str,
    },
    /// A recent `check` of the project ran under other conditions.
    NotReused,
    /// `prune` is about to run this many subsets of that many parts.
    Subsets {
        parts: usize,
        subsets: usize,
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
    /// The warnings that stay with the run.
    kept: Mutex<Vec<RunWarning>>,
    /// Those of them that this process has shown.
    shown: Mutex<HashSet<String>>,
}

impl<'a> EventSink<'a> {
    /// `earlier` are the warnings from before a resume.
    pub fn new(log: &Path, observer: Observer<'a>, earlier: Vec<RunWarning>) -> Result<Self> {
        Ok(Self { log: Journal::open(log)?, observer, kept: earlier.into(), shown: Mutex::default() })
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

    /// Shows a warning once, and keeps it for the leaderboard and the reports.
    pub fn raise(&self, kind: WarningKind, message: String) -> Result<()> {
        if !locked(&self.shown).insert(message.clone()) {
            return Ok(());
        }
        let warning = RunWarning { kind, message: message.clone() };
        let mut kept = locked(&self.kept);
        if !kept.contains(&warning) && kept.iter().filter(|other| other.kind == kind).count() < MOST_KEPT {
            kept.push(warning);
        }
        drop(kept);
        self.warn(message)
    }

    /// Whether the run has a warning of this kind.
    pub fn has_raised(&self, kind: WarningKind) -> bool {
        locked(&self.kept).iter().any(|warning| warning.kind == kind)
    }

    /// Takes back the warnings of a kind that later trials have disproved.
    pub fn withdraw(&self, kind: WarningKind) {
        locked(&self.kept).retain(|warning| warning.kind != kind);
    }

    pub fn warnings(&self) -> Vec<RunWarning> {
        locked(&self.kept).clone()
    }

    /// Turns a notice from running work into an event.
    pub fn forward(&self, notice: Notice) {
        let event = match notice {
            Notice::TrialsStarted(count) => return (self.observer)(&Event::TrialsStarted { count }),
            Notice::TrialsDone(count) => return (self.observer)(&Event::TrialsDone { count }),
            Notice::Warning(message) => return drop(self.raise(WarningKind::Other, message)),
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
