//! The symbols that stand for candidates' outcomes, in charts and in the page's list.

use serde::Serialize;

use crate::store::Outcome;

/// The outcome that a symbol stands for. Symbols differ in shape as well as in colour.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Baseline,
    Keep,
    Discard,
    Partial,
    Failed,
    Refused,
    Same,
}

impl Mark {
    pub const ALL: [Self; 7] =
        [Self::Baseline, Self::Keep, Self::Discard, Self::Partial, Self::Failed, Self::Refused, Self::Same];

    pub fn of(outcome: Outcome, is_partial: bool) -> Self {
        match outcome {
            Outcome::Baseline => Self::Baseline,
            Outcome::Keep => Self::Keep,
            Outcome::Discard if is_partial => Self::Partial,
            Outcome::Discard | Outcome::Unknown => Self::Discard,
            Outcome::Crash | Outcome::Timeout => Self::Failed,
            Outcome::NoChange => Self::Same,
            Outcome::ScopeViolation | Outcome::ClassViolation | Outcome::LeakageViolation => Self::Refused,
        }
    }

    /// Its text in a legend, its SVG path and its CSS class.
    pub fn look(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Baseline => ("Baseline", SQUARE, "solid ink"),
            Self::Keep => ("Kept", CIRCLE, "solid c0"),
            Self::Discard => ("Discarded", CIRCLE, "hollow soft"),
            Self::Partial => ("Dropped early", "m-5-4h10l-5 9z", "hollow soft"),
            Self::Failed => ("Crash or timeout", "m-4-4l8 8m0-8l-8 8", "hollow bad"),
            Self::Refused => ("Broke a rule", DIAMOND, "hollow bad"),
            Self::Same => ("No change", "m-5 0h10", "hollow soft"),
        }
    }
}

// Paths that start at a mark's centre.
pub const CIRCLE: &str = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0";
pub const SQUARE: &str = "m-4-4h8v8h-8z";
pub const DIAMOND: &str = "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z";
