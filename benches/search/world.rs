//! Simulated tasks and proposers. Each arm is a true mean for every case, so the truth is known.

use std::convert::Infallible;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::strategy::{Arm, TrialKey, TrialSource};

/// The five useless or harmful edits that surround the planted gain.
const DECOYS: [f64; 5] = [0.0, 0.0, 0.0, -0.1, -0.2];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Cases of difficulty N(1, 1.5²) pass with chance sigmoid(skill − difficulty). Edits move the skill.
    Skill(usize),
    /// The same cases, and edits that do nothing.
    Null(usize),
    /// One number, skill / 10, with normal noise of 4 points.
    Number,
    /// The same, but 80% of the noise's variance follows the seed.
    SeededNumber,
    /// 50 cases that nearly always pass or nearly always fail. An edit fixes or breaks a few.
    Local,
    /// 30 coin flips and six edits, of which one gains 25 points.
    Planted { even: bool },
}

impl Kind {
    pub fn cases(self) -> usize {
        match self {
            Self::Skill(cases) | Self::Null(cases) => cases,
            Self::Number | Self::SeededNumber => 1,
            Self::Local => 50,
            Self::Planted { .. } => 30,
        }
    }
}

#[derive(Clone)]
struct Harness {
    skill: f64,
    means: Vec<f64>,
    planted: bool,
}

pub struct World {
    kind: Kind,
    seed: u64,
    difficulty: Vec<f64>,
    arms: Vec<Harness>,
    /// The edits that the planted world has yet to propose. `None` stands for the one with the gain.
    script: Vec<Option<f64>>,
    /// The edits have a generator of their own, so that every policy gets the same proposals.
    edits: ChaCha8Rng,
    noise_generator: ChaCha8Rng,
    pub trials: usize,
    pub batches: usize,
}

fn generator(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    let radius = (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
    radius * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

impl World {
    pub fn new(kind: Kind, seed: u64) -> Self {
        let mut edits = generator(seed, 1);
        let noise_generator = generator(seed, 2);
        let difficulty = (0..kind.cases()).map(|_| 1.0 + 1.5 * normal(&mut edits)).collect();
        let mut script: Vec<_> = DECOYS.map(Some).into_iter().chain([None]).collect();
        script.shuffle(&mut edits);
        let mut world = Self {
            kind,
            seed,
            difficulty,
            arms: vec![],
            script,
            edits,
            noise_generator,
            trials: 0,
            batches: 0,
        };
        let means = match kind {
            Kind::Local => (0..kind.cases()).map(|case| if case % 3 == 0 { 0.95 } else { 0.05 }).collect(),
            Kind::Planted { .. } => vec![0.5; kind.cases()],
            _ => world.means_at(0.0),
        };
        world.arms.push(Harness { skill: 0.0, means, planted: false });
        world
    }

    fn means_at(&self, skill: f64) -> Vec<f64> {
        match self.kind {
            Kind::Number | Kind::SeededNumber => vec![skill / 10.0],
            _ => self.difficulty.iter().map(|difficulty| 1.0 / (1.0 + (difficulty - skill).exp())).collect(),
        }
    }

    pub fn weights(&self) -> Vec<f64> {
        vec![1.0 / self.kind.cases() as f64; self.kind.cases()]
    }

    pub fn truth(&self, arm: Arm) -> f64 {
        self.arms[arm].means.iter().sum::<f64>() / self.kind.cases() as f64
    }

    pub fn has_planted_gain(&self, arm: Arm) -> bool {
        self.arms[arm].planted
    }

    /// Edits the parent into a new arm, unless the planted world has run out of edits.
    pub fn propose(&mut self, parent: Arm) -> Option<Arm> {
        let mut child = self.arms[parent].clone();
        let (skill, cases): (f64, isize) = match self.edits.random_range(0..100) {
            0..30 => (-0.8, -6),
            30..55 => (-0.2, -2),
            55..80 => (0.0, 0),
            _ => (0.4, 3),
        };
        match self.kind {
            Kind::Null(_) => {}
            Kind::Local => {
                let fixes = cases > 0;
                let mut open: Vec<_> =
                    child.means.iter_mut().filter(|mean| (**mean < 0.5) == fixes).collect();
                open.shuffle(&mut generator(self.edits.random(), 0));
                for mean in open.into_iter().take(cases.unsigned_abs()) {
                    *mean = if fixes { 0.95 } else { 0.05 };
                }
            }
            Kind::Planted { even } => {
                let edit = self.script.pop()?;
                child.planted |= edit.is_none();
                for (case, mean) in child.means.iter_mut().enumerate() {
                    *mean += edit.unwrap_or(if even { 0.25 } else { 0.5 * (case % 2) as f64 });
                }
            }
            Kind::Skill(_) | Kind::Number | Kind::SeededNumber => {
                child.skill += skill;
                child.means = self.means_at(child.skill);
            }
        }
        self.arms.push(child);
        Some(self.arms.len() - 1)
    }

    fn trial(&mut self, key: &TrialKey) -> f64 {
        let mean = self.arms[key.arm].means[key.case];
        match self.kind {
            Kind::Number => mean + 0.04 * normal(&mut self.noise_generator),
            Kind::SeededNumber => {
                let shared = normal(&mut generator(self.seed, 3 + u64::from(key.repeat)));
                mean + 0.04 * (0.8_f64.sqrt() * shared + 0.2_f64.sqrt() * normal(&mut self.noise_generator))
            }
            _ => f64::from(self.noise_generator.random::<f64>() < mean),
        }
    }
}

impl TrialSource for World {
    type Error = Infallible;

    /// There is no cache, so a trial that is asked for twice is counted twice.
    fn measure(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, Infallible> {
        self.trials += keys.len();
        self.batches += 1;
        Ok(keys.iter().map(|key| self.trial(key)).collect())
    }
}
