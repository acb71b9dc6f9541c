//! When a noisy contest has seen enough: a triangular sequential test, after Whitehead.
//!
//! The evidence (`z` times the root of the information) is compared with two lines that start far apart and
//! meet, so a clear case ends early and a close one ends all the same. The lines hold no unit: they trade
//! gain for trials alike on any scale. `cargo bench --bench search` shows what moving them does.

use super::comparison::Comparison;

/// Each line's height with no information, and its slope.
const DROP_LINE: (f64, f64) = (-1.1, 0.55);
const KEEP_LINE: (f64, f64) = (2.0, -0.1);
/// A candidate this many standard errors behind is dropped however little has been run.
const CLEAR_LOSS: f64 = 2.5;
/// The number of cases at which a pass counts as one unit of information.
const USUAL_CASES: f64 = 50.0;
/// How far that is scaled: many cases settle a contest in fewer passes, and few cases get more.
const PASS_WORTH: (f64, f64) = (0.7, 3.0);
/// The rounds that a new incumbent gets at the usual number of cases. All its challengers share them.
const INCUMBENT_ROUNDS: f64 = 4.0;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    Lost,
    Open,
    Won,
}

#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pass_worth: f64,
}

impl Boundary {
    pub fn new(cases: usize) -> Self {
        Self { pass_worth: (cases as f64 / USUAL_CASES).sqrt().clamp(PASS_WORTH.0, PASS_WORTH.1) }
    }

    pub fn incumbent_rounds(self) -> u32 {
        (INCUMBENT_ROUNDS / self.pass_worth.max(1.0)).round().max(2.0) as u32
    }

    pub fn standing(self, lead: &Comparison) -> Standing {
        let information = self.pass_worth * lead.information;
        let evidence = lead.z * information.sqrt();
        let [drop, keep] = [DROP_LINE, KEEP_LINE].map(|(height, slope)| height + slope * information);
        // Once the lines have crossed, the one between them decides.
        let middle = drop.midpoint(keep);
        if evidence <= drop.min(middle) || lead.z < -CLEAR_LOSS {
            Standing::Lost
        } else if evidence > keep.max(middle) {
            Standing::Won
        } else {
            Standing::Open
        }
    }
}
