//! What a verdict has found.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VerdictStatus {
    Improved,
    Inconclusive,
    Regressed,
    /// The winner is the baseline, or their difference is exactly zero on fixed tasks without noise.
    Unchanged,
}

/// The result of a verdict. In all its figures higher is better, as in the values of a trial source.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub status: VerdictStatus,
    pub baseline: f64,
    pub best: f64,
    pub delta: f64,
    /// The 95% interval of `delta`. Its width is zero when the difference is exact, and it is `None` when the winner
    /// is the baseline.
    pub ci95: Option<[f64; 2]>,
    /// The two-sided p-value. It is `None` when nothing was left to chance.
    pub p_value: Option<f64>,
    /// The cases that carry weight.
    pub cases: usize,
    /// The clusters that those cases form.
    pub clusters: usize,
    pub repeats: u32,
    /// The trials of all arms.
    pub trials: usize,
    /// Whether it stopped before its last stage.
    pub stopped_early: bool,
    /// For an inconclusive verdict, how many more cases a new one would need to show this difference with 80% power.
    pub more_cases: Option<usize>,
    /// The new clusters, of today's sizes, that those cases must form.
    pub more_clusters: Option<usize>,
    /// The same for more repeats. It is `None` when repeats cannot help, because the cases disagree with each other.
    pub more_repeats: Option<u32>,
    /// The same for each of the plan's slices. They have no say in `status`.
    pub slices: Vec<Option<Conclusion>>,
    /// The same for each data set and each metric. Together, their intervals hold 95% of the time. All three lists
    /// have `None` where no trial gave a figure.
    pub data_sets: Vec<Option<Conclusion>>,
    pub metrics: Vec<Option<Conclusion>>,
    /// With a goal, `status` is about that, and this says whether the score is within the margin: `Improved` if it
    /// is shown to be, and `Regressed` if it is shown not to be.
    pub margin_status: Option<VerdictStatus>,
    /// Why the figures of a metric or a data set support no claim.
    pub withheld: Option<&'static str>,
}

impl Conclusion {
    /// Leaves the figures, and takes away every status, interval and p-value.
    pub fn withdraw(&mut self) {
        self.status = VerdictStatus::Inconclusive;
        self.ci95 = None;
        self.p_value = None;
        self.margin_status = self.margin_status.map(|_| VerdictStatus::Inconclusive);
        let parts = self.slices.iter_mut().chain(&mut self.data_sets).chain(&mut self.metrics);
        parts.flatten().for_each(Self::withdraw);
    }

    pub fn is_claim(&self) -> bool {
        matches!(self.status, VerdictStatus::Improved | VerdictStatus::Regressed)
    }

    /// Takes away a claim, if there is one, and leaves its interval.
    pub fn withhold(&mut self, why: &'static str) {
        if self.is_claim() {
            self.status = VerdictStatus::Inconclusive;
            self.withheld = Some(why);
        }
    }

    /// What the interval says of the score. With a goal, `status` says more than that.
    pub fn score_status(&self) -> VerdictStatus {
        let shown = self.ci95.map(|ends| VerdictStatus::of(ends, VerdictStatus::Inconclusive));
        shown.unwrap_or(VerdictStatus::Inconclusive)
    }
}

impl VerdictStatus {
    /// The name in files and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Improved => "improved",
            Self::Inconclusive => "inconclusive",
            Self::Regressed => "regressed",
            Self::Unchanged => "unchanged",
        }
    }

    /// The status that this interval of a difference shows.
    pub(in crate::strategy) fn of([low, high]: [f64; 2], otherwise: Self) -> Self {
        if low > 0.0 {
            Self::Improved
        } else if high < 0.0 {
            Self::Regressed
        } else {
            otherwise
        }
    }
}
