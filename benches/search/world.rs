//! Simulated tasks and proposers. Each arm is a true mean for every case, so the truth is known.

use std::convert::Infallible;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::recorded::Recorded;
use crate::strategy::{Arm, TrialKey, TrialSource};

/// The five useless or harmful edits that surround the planted gain.
const DECOYS: [f64; 5] = [0.0, 0.0, 0.0, -0.1, -0.2];

const TOPICS: usize = 6;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Cases of difficulty N(1, 1.5²) pass with chance sigmoid(skill − difficulty). Edits move the skill.
    Skill(usize),
    /// 60 such cases in 6 topics, with a skill for each. An edit raises the skill of a failed trial's topic, and three
    /// in five lower another. All their sizes are multiplied by this number.
    Topics(f64),
    /// The cases of `Skill(50)`. One edit in ten gains 1.2, one in five breaks everything, and the rest lose 0.1.
    Rare,
    /// The cases of `Skill(50)`. One edit in 20 gains 0.4, and the rest lose 0.1, 0.3 or 0.6.
    Harmful,
    /// The weakest recorded agent. An edit swaps in a random agent's pass rates on 12 random tasks.
    Recorded(&'static Recorded),
    /// The cases of `Skill`, and edits that do nothing.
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
            Self::Local | Self::Rare | Self::Harmful => 50,
            Self::Topics(_) => 60,
            Self::Recorded(recorded) => recorded.tasks(),
            Self::Planted { .. } => 30,
        }
    }
}

#[derive(Clone)]
struct Harness {
    /// One for each topic. Worlds without topics move them all alike.
    skills: [f64; TOPICS],
    means: Vec<f64>,
    /// The case of each trial that has failed.
    failures: Vec<usize>,
    planted: bool,
    /// The cases that its edit was meant to fix.
    predicted: Vec<usize>,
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
}

pub fn generator(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}

pub fn normal(rng: &mut ChaCha8Rng) -> f64 {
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
        let mut world =
            Self { kind, seed, difficulty, arms: vec![], script, edits, noise_generator, trials: 0 };
        let means = match kind {
            Kind::Local => (0..kind.cases()).map(|case| if case % 3 == 0 { 0.95 } else { 0.05 }).collect(),
            Kind::Planted { .. } => vec![0.5; kind.cases()],
            Kind::Recorded(recorded) => recorded.pass_rates(recorded.weakest()),
            _ => world.means_at([0.0; TOPICS]),
        };
        world.arms.push(Harness {
            skills: [0.0; TOPICS],
            means,
            failures: Vec::new(),
            planted: false,
            predicted: Vec::new(),
        });
        world
    }

    fn means_at(&self, skills: [f64; TOPICS]) -> Vec<f64> {
        let chance =
            |(case, difficulty): (usize, &f64)| 1.0 / (1.0 + (difficulty - skills[case % TOPICS]).exp());
        match self.kind {
            Kind::Number | Kind::SeededNumber => vec![skills[0] / 10.0],
            _ => self.difficulty.iter().enumerate().map(chance).collect(),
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
        let failures = std::mem::take(&mut child.failures);
        let draw = self.edits.random_range(0..100);
        let (skill, cases): (f64, isize) = match draw {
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
            Kind::Skill(_) | Kind::Number | Kind::SeededNumber | Kind::Rare | Kind::Harmful => {
                let change = match (self.kind, draw) {
                    (Kind::Rare, ..10) => 1.2,
                    (Kind::Rare, 10..30) => -8.0,
                    (Kind::Rare, _) => -0.1,
                    (Kind::Harmful, ..5) => 0.4,
                    (Kind::Harmful, _) => [-0.1, -0.3, -0.6][draw % 3],
                    _ => skill,
                };
                child.skills = child.skills.map(|old| old + change);
                child.means = self.means_at(child.skills);
            }
            Kind::Topics(scale) => {
                let mut rng = generator(self.edits.random(), 0);
                let size = |sizes: [f64; 3], rng: &mut ChaCha8Rng| scale * sizes[rng.random_range(0..3)];
                let gain = size([0.4, 0.8, 1.6], &mut rng);
                let loss = size([0.8, 1.6, 2.4], &mut rng) * f64::from(draw < 60);
                let other = rng.random_range(1..TOPICS);
                let topic = failures.choose(&mut rng).unwrap_or(&draw) % TOPICS;
                child.predicted = (topic..self.kind.cases())
                    .step_by(TOPICS)
                    .filter(|case| failures.contains(case))
                    .collect();
                child.skills[topic] += gain;
                child.skills[(topic + other) % TOPICS] -= loss;
                child.means = self.means_at(child.skills);
            }
            Kind::Recorded(recorded) => {
                let rates = recorded.pass_rates(self.edits.random_range(0..recorded.agents()));
                for task in rand::seq::index::sample(&mut self.edits, rates.len(), 12) {
                    child.means[task] = rates[task];
                }
            }
        }
        self.arms.push(child);
        Some(self.arms.len() - 1)
    }

    pub fn predicted_fixes(&self, arm: Arm) -> Vec<usize> {
        self.arms[arm].predicted.clone()
    }

    /// A new arm: `ours` with what has changed from `base` to `theirs`. No merge has a conflict.
    pub fn merge(&mut self, base: Arm, ours: Arm, theirs: Arm) -> Arm {
        let [base, ours, theirs] = [base, ours, theirs].map(|arm| &self.arms[arm]);
        let skills = std::array::from_fn(|at| ours.skills[at] + theirs.skills[at] - base.skills[at]);
        let newer = |case: usize| {
            if theirs.means[case] == base.means[case] { ours.means[case] } else { theirs.means[case] }
        };
        let means = match self.kind {
            Kind::Local | Kind::Recorded(_) => (0..self.kind.cases()).map(newer).collect(),
            _ => self.means_at(skills),
        };
        self.arms.push(Harness {
            skills,
            means,
            failures: Vec::new(),
            planted: false,
            predicted: Vec::new(),
        });
        self.arms.len() - 1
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
        let values: Vec<f64> = keys.iter().map(|key| self.trial(key)).collect();
        if matches!(self.kind, Kind::Topics(_)) {
            for (key, _) in keys.iter().zip(&values).filter(|(_, value)| **value == 0.0) {
                self.arms[key.arm].failures.push(key.case);
            }
        }
        Ok(values)
    }
}
