//! Seeded tests of the judge and the verdict, on labs whose truth is known.

mod contests;
mod verdicts;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{TrialKey, TrialSource};

/// A lab that computes each value from its probe, and logs the batches.
struct Logged<F> {
    value: F,
    batches: Vec<Vec<TrialKey>>,
    /// The lab fails once it has run this many batches.
    limit: usize,
}

fn lab<F: Fn(TrialKey) -> f64>(value: F) -> Logged<F> {
    Logged { value, batches: Vec::new(), limit: usize::MAX }
}

impl<F> Logged<F> {
    fn probes(&self) -> impl Iterator<Item = TrialKey> {
        self.batches.iter().flatten().copied()
    }

    fn trials(&self, arm: usize) -> usize {
        self.probes().filter(|probe| probe.arm == arm).count()
    }
}

impl<F: Fn(TrialKey) -> f64> TrialSource for Logged<F> {
    type Error = &'static str;

    fn measure(&mut self, probes: &[TrialKey]) -> Result<Vec<f64>, Self::Error> {
        assert!(!probes.is_empty(), "an empty batch");
        if self.batches.len() >= self.limit {
            return Err("out of money");
        }
        self.batches.push(probes.to_vec());
        Ok(probes.iter().map(|probe| (self.value)(*probe)).collect())
    }
}

/// A uniform number that depends on nothing but the seed and the probe.
fn uniform(seed: u64, probe: TrialKey) -> f64 {
    let mut key = [0; 32];
    let parts = [seed, probe.arm as u64, probe.case as u64, probe.repeat.into()];
    for (bytes, part) in key.chunks_mut(8).zip(parts) {
        bytes.copy_from_slice(&part.to_le_bytes());
    }
    ChaCha8Rng::from_seed(key).random()
}

fn coin(seed: u64, probe: TrialKey, chance: f64) -> f64 {
    f64::from(uniform(seed, probe) < chance)
}

fn even(cases: usize) -> Vec<f64> {
    vec![1.0 / cases as f64; cases]
}
