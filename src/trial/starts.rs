//! What the runs of a suite on the baseline show about the cost of starting its command.

use super::Measured;
use crate::store::SuiteRun;

/// A shorter start is not worth a different schedule, which would then depend on the machine's load.
const SHORTEST_START_SECONDS: f64 = 0.25;
/// Another start is worth waiting for if it saves this much for each second that it takes.
const USD_PER_SECOND: f64 = 0.01;

/// The runs of one suite.
pub(super) struct Starts {
    pub runs: Vec<SuiteRun>,
    /// The price of one case.
    pub case_usd: f64,
}

impl Starts {
    pub fn add(&mut self, trial: &Measured) {
        self.runs.extend(trial.reading.suite.filter(|run| !self.runs.contains(run)));
        self.case_usd = self.case_usd.max(trial.metrics.get("cost_usd").copied().unwrap_or(0.0));
    }

    /// How many cases each run has, if the command runs more than it is asked for.
    fn whole_suite(&self) -> Option<usize> {
        // A test that is asked for by name brings its subtests along, so it takes a run that has as many as any other.
        let most = self.runs.iter().map(|run| run.cases).max()?;
        let fewest_asked = self.runs.iter().filter(|run| run.asked > 0).min_by_key(|run| run.asked)?;
        (fewest_asked.cases == most && most > fewest_asked.asked).then_some(most)
    }

    /// How many cases it runs when it is asked for this many, if it has been asked before.
    pub fn cases_run(&self, asked: usize) -> Option<usize> {
        let pass = self.runs.iter().filter(|run| run.asked > 0).max_by_key(|run| run.asked)?;
        Some(self.whole_suite().unwrap_or((asked * pass.cases).div_ceil(pass.asked)))
    }

    /// Whether a run of one case has nothing more to show.
    pub fn is_measured(&self) -> bool {
        self.whole_suite().is_some() || self.runs.iter().any(|run| run.asked == 1)
    }

    /// Whether a run of a few cases takes about as long as one of all, and saves little.
    pub fn dominates(&self) -> bool {
        let one = self.runs.iter().filter(|run| run.asked == 1).map(|run| run.seconds).reduce(f64::min);
        let pass = self.runs.iter().filter(|run| run.asked > 1).max_by_key(|run| run.asked);
        self.whole_suite().is_some()
            || one.zip(pass).is_some_and(|(start, pass)| {
                let is_dear = self.case_usd * pass.asked as f64 > USD_PER_SECOND * start;
                start >= SHORTEST_START_SECONDS && start >= pass.seconds / 2.0 && !is_dear
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(runs: &[(usize, usize, f64)], case_usd: f64) -> Starts {
        let runs = runs.iter().map(|&(asked, cases, seconds)| SuiteRun { seconds, asked, cases }).collect();
        Starts { runs, case_usd }
    }

    #[test]
    fn a_start_dominates_if_it_is_half_of_a_pass_and_the_cases_are_cheap() {
        assert!(starts(&[(1, 1, 98.0), (20, 20, 99.0)], 0.0).dominates());
        assert!(!starts(&[(1, 1, 98.0), (20, 20, 99.0)], 0.5).dominates());
        assert!(!starts(&[(1, 1, 10.0), (20, 20, 99.0)], 0.0).dominates());
        assert!(!starts(&[(1, 1, 0.1), (20, 20, 0.1)], 0.0).dominates());
        assert!(!starts(&[(20, 20, 99.0)], 0.0).is_measured());
    }

    #[test]
    fn a_command_that_ignores_the_list_always_runs_whole() {
        assert_eq!(starts(&[(20, 40, 0.1)], 0.5).whole_suite(), Some(40));
        assert_eq!(starts(&[(20, 40, 0.1)], 0.5).cases_run(2), Some(40));
        assert!(starts(&[(20, 40, 0.1)], 0.5).dominates());
        assert_eq!(starts(&[(1, 3, 0.1), (20, 60, 0.1)], 0.0).whole_suite(), None);
        assert_eq!(starts(&[(1, 3, 0.1), (20, 60, 0.1)], 0.0).cases_run(2), Some(6));
    }
}
