//! One configuration's trials, summed up.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::rates::{Tally, pass_at, wilson95};
use super::trials::{Label, Selection, TrialRow};
use super::{Moments, median};

/// Medians over the trials that have the figure.
#[derive(Clone, Debug, Serialize)]
pub struct Medians {
    pub seconds: Option<f64>,
    pub tokens: Option<f64>,
    pub cost_usd: Option<f64>,
    pub turns: Option<f64>,
}

impl Medians {
    fn of<'a>(trials: impl Iterator<Item = TrialRow<'a>> + Clone) -> Self {
        let middle = |figure: fn(TrialRow<'a>) -> Option<f64>| median(trials.clone().filter_map(figure));
        Self {
            seconds: middle(TrialRow::seconds),
            tokens: middle(TrialRow::tokens),
            cost_usd: middle(TrialRow::cost_usd),
            turns: middle(TrialRow::turns),
        }
    }
}

/// A configuration's figures. The keys are described in `docs/statistics.md`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub group: Option<String>,
    pub config: String,
    pub n: usize,
    pub passed: usize,
    pub pass_rate: f64,
    pub wilson95: [f64; 2],
    pub pass_at: BTreeMap<usize, Option<f64>>,
    pub median_seconds: Option<f64>,
    pub on_frontier: bool,
    pub within_noise: bool,
    pub tasks: usize,
    pub seeds: usize,
    pub seed_sd: Option<f64>,
    pub median_tokens: Option<f64>,
    pub median_cost_usd: Option<f64>,
    pub median_over_successes: Medians,
    pub total_cost_usd: Option<f64>,
    pub unpriced_trials: usize,
    pub recovery_rate: Option<f64>,
    pub failed_first_attempts: usize,
    pub planning_rate: Option<f64>,
    #[serde(skip)]
    pub by_task: BTreeMap<Label, Tally>,
}

impl Summary {
    /// Sums up one or more trials of one configuration, with pass@k for each of `ks`.
    pub(super) fn of(trials: &Selection, ks: &[usize]) -> Self {
        let each = || trials.iter();
        let total: Tally = each().map(|trial| trial.passed()).collect();
        let by_task = tally_by(trials, |trial| Some(trial.task()));
        let mean_pass_at = |k| {
            let sum: Option<f64> = by_task.values().map(|task| pass_at(k, task.passed, task.n)).sum();
            sum.map(|sum| sum / by_task.len() as f64)
        };
        let seeds: Moments = by_seed(trials).values().filter_map(|seed| seed.rate()).collect();
        let retried: Tally = each()
            .filter(|trial| trial.first_attempt_passed() == Some(false))
            .map(|trial| trial.passed())
            .collect();
        let all = Medians::of(each());
        Self {
            group: trials.first().group().map(str::to_owned),
            config: trials.first().config().to_owned(),
            n: total.n,
            passed: total.passed,
            pass_rate: total.passed as f64 / total.n as f64,
            wilson95: wilson95(total.passed, total.n),
            pass_at: ks.iter().map(|&k| (k, mean_pass_at(k))).collect(),
            median_seconds: all.seconds,
            on_frontier: false,
            within_noise: false,
            tasks: by_task.len(),
            seeds: seeds.count as usize,
            seed_sd: seeds.variance().map(f64::sqrt),
            median_tokens: all.tokens,
            median_cost_usd: all.cost_usd,
            median_over_successes: Medians::of(each().filter(|trial| trial.passed())),
            total_cost_usd: each().filter_map(|trial| trial.cost_usd()).reduce(|a, b| a + b),
            unpriced_trials: each().filter(|trial| trial.cost_usd().is_none()).count(),
            recovery_rate: retried.rate(),
            failed_first_attempts: retried.n,
            planning_rate: each().filter_map(|trial| trial.planned()).collect::<Tally>().rate(),
            by_task: by_task.into_iter().map(|(task, tally)| (task.clone(), tally)).collect(),
        }
    }
}

fn tally_by<'a>(
    trials: &Selection<'a>,
    label: fn(TrialRow<'a>) -> Option<&'a Label>,
) -> BTreeMap<&'a Label, Tally> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for trial in trials.iter() {
        if let Some(label) = label(trial) {
            tallies.entry(label).or_default().add(trial.passed());
        }
    }
    tallies
}

/// Tallies each independent run through the tasks. Seeds identify these runs only if each seed was used for most
/// tasks. A seed that was derived for one task or trial does not, and the repeat's label is then used instead.
fn by_seed<'a>(trials: &Selection<'a>) -> BTreeMap<&'a Label, Tally> {
    let seeds = tally_by(trials, TrialRow::seed);
    let tasks: BTreeSet<_> = trials.iter().map(TrialRow::task).collect();
    let pairs: BTreeSet<_> = trials.iter().filter_map(|trial| Some((trial.seed()?, trial.task()))).collect();
    if seeds.len() > 1 && 2 * pairs.len() > seeds.len() * tasks.len() {
        seeds
    } else {
        tally_by(trials, TrialRow::repeat)
    }
}
