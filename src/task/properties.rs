//! What the rest of the program needs to know about a task, in place of its type.

use crate::grader::ScoreRange;

/// Every type states all of these. None has a default, since a wrong one would skew a verdict or a bill unseen.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// Whether its cases stand for others like them, as a data set's do. Otherwise it is a fixed check or measurement.
    pub is_sample: bool,
    pub score: ScoreRange,
    pub payment: Payment,
    pub start: Start,
}

/// How its trials cost money.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payment {
    /// They run no program, and so cost nothing.
    NoProgram,
    /// Their model calls go through the gateway, or their program reports a cost. Without either they are free.
    Metered,
    /// Each is a session of an agent. It is expensive, and a cost that it does not report is unknown.
    Sessions,
}

/// What it takes to start its cases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// It runs in one checkout with other such tasks, in order, and may use what they built. `isolated` turns this off.
    SharedCheckout,
    /// Each case starts afresh.
    PerCase,
    /// One process answers many cases, so they are cheaper together.
    PerBatch,
    /// One process runs all the cases that are asked for, and decides for itself how many of them run at once.
    PerPass,
}

impl Start {
    /// Whether one process runs many cases.
    pub fn is_shared_by_cases(self) -> bool {
        matches!(self, Self::PerBatch | Self::PerPass)
    }
}

impl Properties {
    /// Whether it is a fixed check that passes or fails. Such a task need not report metrics.
    pub fn is_check(self) -> bool {
        !self.is_sample && self.score == ScoreRange::PassOrFail
    }

    /// Whether 1 is full marks.
    pub fn is_out_of_one(self) -> bool {
        matches!(self.score, ScoreRange::PassOrFail | ScoreRange::OutOfOne)
    }

    pub fn runs_program(self) -> bool {
        self.payment != Payment::NoProgram
    }
}
