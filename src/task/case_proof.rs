//! What it shows to score a case on its known solution, and on no work at all.

/// When a task's cases are proven.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proving {
    Never,
    /// Only by `metaharness check`.
    InCheck,
    /// Also at the start of each run.
    Always,
}

pub struct CaseProof {
    pub case: String,
    pub untouched: ProofTrial,
    /// `None` if the case has no solution.
    pub solved: Option<ProofTrial>,
}

pub struct ProofTrial {
    /// Out of 1.
    pub score: Option<f64>,
    pub feedback: String,
}
