//! Decides when a noisy contest has enough evidence. It is a triangular sequential test, after Whitehead.
//!
//! The evidence (`z` times the root of the information) is compared with two lines that start far apart and then
//! meet. A clear contest therefore ends early, and a close one still ends. The lines have no unit, so they trade gain
//! against trials in the same way on any scale of scores. `cargo bench --bench search` shows the effect of moving
//! them.

use super::comparison::Comparison;

/// Each line's height with no information, and its slope.
const DROP_LINE: (f64, f64) = (-1.1, 0.55);
const KEEP_LINE: (f64, f64) = (2.0, -0.1);
/// A candidate this many standard errors behind is dropped however little has been run.
const CLEAR_LOSS: f64 = 2.5;
/// With this many cases, one pass over all of them counts as one unit of information.
const USUAL_CASES: f64 = 50.0;
/// The least and the most information that one pass can count as. With many cases a contest is settled in fewer
/// passes, and with few cases it gets more.
const INFORMATION_PER_PASS: (f64, f64) = (0.7, 3.0);
/// The rounds that a new incumbent is measured for at the usual number of cases. They serve the contests with all of
/// its challengers.
const INCUMBENT_ROUNDS: f64 = 4.0;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    Lost,
    Open,
    Won,
}

#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    information_per_pass: f64,
}

impl Boundary {
    pub fn new(cases: usize) -> Self {
        Self {
            information_per_pass: (cases as f64 / USUAL_CASES)
                .sqrt()
                .clamp(INFORMATION_PER_PASS.0, INFORMATION_PER_PASS.1),
        }
    }

    pub fn incumbent_rounds(self) -> u32 {
        (INCUMBENT_ROUNDS / self.information_per_pass.max(1.0)).round().max(2.0) as u32
    }

    pub fn standing(self, lead: &Comparison) -> Standing {
        let information = self.information_per_pass * lead.information;
        let evidence = lead.z * information.sqrt();
        let [drop, keep] = [DROP_LINE, KEEP_LINE].map(|(height, slope)| height + slope * information);
        // Once the lines have crossed, the line halfway between them decides.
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
