//! The interface through which the search has trials run.

/// The number of a distinct tree. Arms must be numbered in the order in which they appear, because the noise is
/// estimated from the latest ones.
pub type Arm = usize;

/// Identifies one trial. All arms get the same seed at the same repeat.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TrialKey {
    pub arm: Arm,
    pub case: usize,
    pub repeat: u32,
}

/// Runs trials.
pub trait TrialSource {
    type Error;

    /// Runs a batch and returns a value for each key, in order. Values are finite, and higher is better.
    fn measure(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, Self::Error>;

    /// The same for whole passes of two arms. A source whose results can drift lets the arms take turns case by case.
    fn measure_in_turns(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, Self::Error> {
        self.measure(keys)
    }
}
