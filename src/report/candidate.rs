//! A candidate as the page and its charts show it: its manifest, and what its search trials add.

use indexmap::IndexMap;

use super::RunView;
use super::mark::Mark;
use crate::config::{Mode, Split};
use crate::stats::{Moments, Z95, differ, wilson95};
use crate::store::{Manifest, Stage, Trial, TrialStatus};
use crate::strategy::figure;

/// A candidate's trials of one case.
#[derive(Clone, Copy, Default)]
pub struct CaseResults {
    pub passed: u32,
    pub trials: u32,
    pub score: Moments,
    /// Whether it is a whole task, and no row of a data set or test of a suite.
    pub is_task: bool,
}

/// One candidate of a run.
pub struct Candidate<'a> {
    pub manifest: &'a Manifest,
    pub mark: Mark,
    /// The 95% interval of its score.
    pub interval: Option<[f64; 2]>,
    pub(super) cases: IndexMap<String, CaseResults>,
}

/// Whether repeats of a trial were seen to differ.
pub(super) fn is_noisy(run: &RunView) -> bool {
    run.manifests.iter().any(|manifest| manifest.standard_error.is_some_and(|se| se > 0.0))
}

/// The stage whose trials the page shows. It holds search cases only, because a proposer might be able to open the page.
pub(super) fn shown_stage(run: &RunView) -> Stage {
    let is_verify = matches!(run.config.overrides.mode, Mode::Verify { .. });
    let split = run.board.verdict.as_ref().and_then(|verdict| verdict.split);
    if is_verify && split == Some(Split::Search) { Stage::Verdict } else { Stage::Search }
}

impl<'a> Candidate<'a> {
    /// Reads a candidate. Its trials are returned separately, because they are too large to keep for every candidate.
    pub(super) fn read(
        run: &RunView,
        manifest: &'a Manifest,
        is_noisy: bool,
        warnings: &mut Vec<String>,
    ) -> (Self, Vec<Trial>) {
        let mut trials = Vec::new();
        let mut cases = IndexMap::<String, CaseResults>::new();
        let read = run.trials(manifest.candidate_id, shown_stage(run), |trial: Trial| {
            let case = cases.entry(trial.name()).or_default();
            case.passed += u32::from(trial.status == TrialStatus::Passed);
            case.trials += 1;
            case.is_task = trial.case.is_none();
            if let Some(score) = trial.score {
                case.score.add(score);
            }
            trials.push(trial);
        });
        if let Err(error) = read {
            warnings.push(format!("{error:#}"));
        }
        let is_partial = manifest.objective.is_some() && !manifest.complete && manifest.trial_count > 0;
        let mut candidate =
            Self { manifest, mark: Mark::of(manifest.outcome, is_partial), interval: None, cases };
        candidate.interval = if is_noisy { candidate.noise_interval() } else { candidate.case_interval() };
        (candidate, trials)
    }

    fn noise_interval(&self) -> Option<[f64; 2]> {
        let (score, se) = self.score().zip(self.manifest.standard_error)?;
        Some([score - Z95 * se, score + Z95 * se])
    }

    /// Wilson's interval, if the score is simply the share of these cases that passed.
    fn case_interval(&self) -> Option<[f64; 2]> {
        let passed = self.cases.values().filter(|case| case.passed == case.trials).count();
        let n = self.cases.len();
        let is_share = n > 1 && !differ(1.0 + self.score()?, 1.0 + passed as f64 / n as f64);
        (is_share && self.manifest.search_objective == self.score()).then(|| wilson95(passed, n))
    }

    pub fn score(&self) -> Option<f64> {
        self.manifest.objective.filter(|score| score.is_finite())
    }

    /// Its tooltip in a chart.
    pub fn tip(&self) -> String {
        let score = self.score().map(|score| format!(", {}", figure(score))).unwrap_or_default();
        let interval =
            self.interval.map(|ends| format!(" ({})", ends.map(figure).join(" to "))).unwrap_or_default();
        format!("{}: {}{score}{interval}", self.manifest.candidate_id, self.manifest.outcome.name())
    }
}
