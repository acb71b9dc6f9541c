//! What the search asks of whoever runs the trials.

/// A distinct tree. Number arms in the order they appear: the latest ones say most about the noise.
pub type Arm = usize;

/// One trial. All arms get the same seed at the same repeat.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TrialKey {
    pub arm: Arm,
    pub case: usize,
    pub repeat: u32,
}

/// Runs trials.
pub trait TrialSource {
    type Error;

    /// Runs a batch and returns a value for each probe, in order. Values are finite, and higher is better.
    fn measure(&mut self, probes: &[TrialKey]) -> Result<Vec<f64>, Self::Error>;
}
