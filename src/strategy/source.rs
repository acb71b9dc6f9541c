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

/// What a trial gave beside its value.
#[derive(Clone, Debug, Default)]
pub struct TrialDetails {
    /// The metrics of the verdict's plan, turned so that higher is better.
    pub metrics: Vec<Option<f64>>,
    /// Whether it earned any score. One that crashed or failed outright may have given up.
    pub is_answer: bool,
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

    /// The details of a trial that has been measured.
    fn details(&self, _key: TrialKey) -> TrialDetails {
        TrialDetails::default()
    }
}
