//! The verdict in stages against the one of a fixed size, on pairs of recorded agents.

use std::convert::Infallible;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::recorded::Recorded;
use crate::strategy::{Staging, TrialKey, TrialSource, VerdictPlan, VerdictStatus, conclude};

/// The bands of true gain, in points. The first holds each agent against itself.
pub const BANDS: [(&str, f64, f64); 7] = [
    ("None", 0.0, 0.0),
    ("Up to 5", 0.0, 5.0),
    ("5 to 10", 5.0, 10.0),
    ("10 to 20", 10.0, 20.0),
    ("Over 20", 20.0, 100.0),
    ("A loss of 5 to 10", -10.0, -5.0),
    ("A loss of 10 to 20", -20.0, -10.0),
];

/// Two agents, of whose five recorded trials of a task one is drawn each time.
struct Pair<'a> {
    recorded: &'a Recorded,
    agents: [usize; 2],
    tasks: Vec<usize>,
    seed: u64,
    trials: usize,
}

impl TrialSource for Pair<'_> {
    type Error = Infallible;

    fn measure(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, Infallible> {
        self.trials += keys.len();
        let value = |key: &TrialKey| {
            let trials = self.recorded.trials(self.agents[key.arm], self.tasks[key.case]);
            // Both designs meet the same trials, so their difference is measured closely.
            let place = (u64::from(key.repeat) << 20) + ((key.case as u64) << 1) + key.arm as u64;
            trials[crate::stats::derive_seed(self.seed, "trial", place) as usize % trials.len()].passed
        };
        Ok(keys.iter().map(value).collect())
    }
}

/// Means over many verdicts. All but `trials` are in percent or points.
pub struct Figures {
    pub trials: f64,
    /// The verdicts that claimed the true direction, or any direction if there is no difference.
    pub claimed: f64,
    pub covered: f64,
    pub bias: f64,
}

/// Runs verdicts on the pairs whose true gain is in the band. With `resample`, each draws its 80 tasks anew from the 80.
pub fn figures(
    recorded: &Recorded,
    (low, high): (f64, f64),
    staging: Staging,
    resample: bool,
    runs: u64,
) -> Figures {
    let scores: Vec<f64> = (0..recorded.agents()).map(|agent| recorded.score(agent)).collect();
    let gain = |[old, new]: [usize; 2]| scores[new] - scores[old];
    let is_wanted = |agents: &[usize; 2]| match low == high {
        true => agents[0] == agents[1],
        false => 100.0 * gain(*agents) > low + 1e-9 && 100.0 * gain(*agents) <= high + 1e-9,
    };
    let all = (0..scores.len()).flat_map(|old| (0..scores.len()).map(move |new| [old, new]));
    let pairs: Vec<[usize; 2]> = all.filter(is_wanted).collect();
    let cases = recorded.tasks();
    let run = |seed: u64| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let agents = *pairs.choose(&mut rng).expect("every band has a pair");
        let tasks = (0..cases).map(|task| if resample { rng.random_range(0..cases) } else { task }).collect();
        let mut pair = Pair { recorded, agents, tasks, seed, trials: 0 };
        let plan = VerdictPlan { staging, seed, ..VerdictPlan::new(vec![1.0 / cases as f64; cases]) };
        let Ok(found) = conclude(&plan, 0, 1, &mut pair);
        let truth = gain(agents);
        let is_claimed = match found.status {
            VerdictStatus::Improved => truth >= 0.0,
            VerdictStatus::Regressed => truth <= 0.0,
            _ => false,
        };
        let is_covered = found.ci95.is_some_and(|[low, high]| (low..=high).contains(&truth));
        [pair.trials as f64 / 100.0, is_claimed.into(), is_covered.into(), found.delta - truth]
    };
    let rows: Vec<[f64; 4]> = (0..runs).into_par_iter().map(run).collect();
    let [trials, claimed, covered, bias] =
        [0, 1, 2, 3].map(|column| 100.0 * rows.iter().map(|row| row[column]).sum::<f64>() / runs as f64);
    Figures { trials, claimed, covered, bias }
}
