//! Seeded tests of the race and the verdict, on trial sources whose true scores are known.

mod clusters;
mod contests;
mod stages;
mod verdicts;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{TrialKey, TrialSource};

/// A trial source that computes each value from its key, and logs the batches.
struct LoggingSource<F> {
    value: F,
    batches: Vec<Vec<TrialKey>>,
    /// It fails once it has run this many batches.
    limit: usize,
}

fn source_of<F: Fn(TrialKey) -> f64>(value: F) -> LoggingSource<F> {
    LoggingSource { value, batches: Vec::new(), limit: usize::MAX }
}

impl<F> LoggingSource<F> {
    fn keys(&self) -> impl Iterator<Item = TrialKey> {
        self.batches.iter().flatten().copied()
    }

    fn trials(&self, arm: usize) -> usize {
        self.keys().filter(|key| key.arm == arm).count()
    }
}

impl<F: Fn(TrialKey) -> f64> TrialSource for LoggingSource<F> {
    type Error = &'static str;

    fn measure(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, Self::Error> {
        assert!(!keys.is_empty(), "an empty batch");
        if self.batches.len() >= self.limit {
            return Err("out of money");
        }
        self.batches.push(keys.to_vec());
        Ok(keys.iter().map(|key| (self.value)(*key)).collect())
    }
}

/// A uniform number that depends on nothing but the seed and the key.
fn uniform(seed: u64, key: TrialKey) -> f64 {
    let mut full_seed = [0; 32];
    let parts = [seed, key.arm as u64, key.case as u64, key.repeat.into()];
    for (bytes, part) in full_seed.chunks_mut(8).zip(parts) {
        bytes.copy_from_slice(&part.to_le_bytes());
    }
    ChaCha8Rng::from_seed(full_seed).random()
}

fn coin(seed: u64, key: TrialKey, chance: f64) -> f64 {
    f64::from(uniform(seed, key) < chance)
}

fn even(cases: usize) -> Vec<f64> {
    vec![1.0 / cases as f64; cases]
}
