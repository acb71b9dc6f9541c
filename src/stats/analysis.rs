//! All the statistics of a table of trials: its configurations, their comparisons, frontiers and slices.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::pareto::Frontier;
use super::permutation::{Method, holm, sign_flip};
use super::power::{ALPHA, ENOUGH_POWER, detectable_effect, power, unpaired_trials};
use super::scores::{ScoreComparison, Scores, analyze_scores};
use super::trials::{Selection, TrialRow, Trials};
use super::{Cost, Paired, Summary, smallest_sufficient};

/// A group with more configurations is compared with its first, and not in every pair.
const MOST_IN_PAIRS: usize = 32;

/// The choices of an analysis. Rates are shares of 1.
#[derive(Clone, Debug)]
pub struct Options {
    /// Compare with this configuration only, in the groups that have it.
    pub baseline: Option<String>,
    /// The difference for which power is stated.
    pub effect: f64,
    /// The k of each pass@k.
    pub ks: Vec<usize>,
    /// The cost on the frontier's axis. The default is the first kind of cost that the group has.
    pub cost: Option<Cost>,
    pub noise_pass_rate: f64,
    pub noise_cost: Option<f64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            baseline: None,
            effect: 0.05,
            ks: vec![1, 3],
            cost: None,
            noise_pass_rate: 0.07,
            noise_cost: None,
        }
    }
}

/// `b` against `a` on the tasks that both ran. The keys are described in `docs/statistics.md`.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub group: Option<String>,
    pub a: String,
    pub b: String,
    /// `b` minus `a`, or `None` if they share no task.
    pub delta: Option<f64>,
    pub p_value: Option<f64>,
    pub p_holm: Option<f64>,
    pub significant: bool,
    pub method: Option<Method>,
    pub ci95: Option<[f64; 2]>,
    pub tasks: usize,
    pub unshared_tasks: usize,
    pub power: Option<f64>,
    pub detectable_effect: Option<f64>,
    pub underpowered: bool,
    pub tasks_needed: Option<usize>,
    pub unpaired_trials_needed: usize,
}

impl Comparison {
    fn of(a: &Summary, b: &Summary, effect: f64) -> Self {
        let differences: Vec<f64> = a
            .by_task
            .iter()
            .filter_map(|(task, tally)| Some(b.by_task.get(task)?.rate()? - tally.rate()?))
            .collect();
        let tasks = differences.len();
        let test = (tasks > 0).then(|| sign_flip(&differences));
        let paired = Paired::over_cases(&differences, 1.0);
        let se = paired.map(|paired| paired.se());
        let is_enough = |se: f64| power(effect, se) >= ENOUGH_POWER;
        // A rate that is too close to 100% to rise by the effect is compared with a rate that is lower by the effect.
        let from = a.pass_rate.min(1.0 - effect);
        Self {
            group: a.group.clone(),
            a: a.config.clone(),
            b: b.config.clone(),
            delta: (tasks > 0)
                .then(|| without_rounding_error(differences.iter().sum::<f64>() / tasks as f64)),
            p_value: test.map(|(p, _)| p),
            p_holm: None,
            significant: false,
            method: test.map(|(_, method)| method),
            ci95: paired.map(|paired| paired.ci95().map(|end| end.clamp(-1.0, 1.0))),
            tasks,
            unshared_tasks: a.tasks + b.tasks - 2 * tasks,
            power: se.map(|se| power(effect, se)),
            detectable_effect: se.map(detectable_effect),
            underpowered: !se.is_some_and(is_enough),
            tasks_needed: se.filter(|&se| !is_enough(se)).and_then(|se| {
                smallest_sufficient(tasks, |more| is_enough(se * (tasks as f64 / more as f64).sqrt()))
            }),
            unpaired_trials_needed: unpaired_trials(from, from + effect),
        }
    }
}

/// Fractions that cancel out leave a rounding error, which must not show as a gain or a loss.
fn without_rounding_error(rate: f64) -> f64 {
    if rate.abs() < 1e-12 { 0.0 } else { rate }
}

/// The trials that carry one tag.
#[derive(Clone, Debug, Serialize)]
pub struct Slice {
    pub tag: String,
    pub configs: Vec<Summary>,
    pub comparisons: Vec<Comparison>,
}

/// Groups and configurations are in the order of their first rows, and slices in that of their tags.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Analysis {
    pub configs: Vec<Summary>,
    pub comparisons: Vec<Comparison>,
    pub frontiers: Vec<Frontier>,
    pub slices: Vec<Slice>,
    pub effect: f64,
    /// Scores are given only for the groups in which they say more than passing or failing does.
    pub scores: Vec<Scores>,
    pub score_comparisons: Vec<ScoreComparison>,
}

/// Analyzes a table of trials.
pub fn analyze(trials: &Trials, options: &Options) -> Analysis {
    let mut tagged = IndexMap::new();
    for trial in trials.iter() {
        for tag in trial.tags().iter().collect::<BTreeSet<_>>() {
            Selection::add(&mut tagged, tag, trial);
        }
    }
    tagged.sort_keys();
    let slices = tagged.into_iter().map(|(tag, trials)| {
        let Analysis { configs, comparisons, .. } = analyze_without_slices(trials.iter(), options);
        Slice { tag: tag.clone(), configs, comparisons }
    });
    Analysis { slices: slices.collect(), ..analyze_without_slices(trials.iter(), options) }
}

fn analyze_without_slices<'a>(trials: impl Iterator<Item = TrialRow<'a>>, options: &Options) -> Analysis {
    let mut groups = IndexMap::<_, IndexMap<_, _>>::new();
    for trial in trials {
        Selection::add(groups.entry(trial.group()).or_default(), trial.config(), trial);
    }
    let mut analysis = Analysis { effect: options.effect, ..Analysis::default() };
    for (group, configs) in groups {
        let trials: Vec<Selection> = configs.into_values().collect();
        let mut configs: Vec<Summary> =
            trials.iter().map(|trials| Summary::of(trials, &options.ks)).collect();
        let is_known = |cost: &Cost| configs.iter().any(|config| cost.of(config).is_some());
        let cost = options.cost.or_else(|| Cost::ALL.into_iter().find(is_known));
        let frontier = Frontier {
            group: group.map(str::to_owned),
            cost,
            noise_pass_rate: options.noise_pass_rate,
            noise_cost: options.noise_cost.or_else(|| cost?.usual_noise(&configs)),
        };
        frontier.mark(&mut configs);
        let pairs = pairs_of(&configs, options);
        analysis.comparisons.extend(compare(&configs, &pairs, options.effect));
        let (scores, score_comparisons) = analyze_scores(&trials, &pairs);
        analysis.scores.extend(scores);
        analysis.score_comparisons.extend(score_comparisons);
        analysis.configs.extend(configs);
        analysis.frontiers.push(frontier);
    }
    analysis
}

/// Which of a group's configurations are compared.
fn pairs_of(configs: &[Summary], options: &Options) -> Vec<(usize, usize)> {
    let named = configs.iter().position(|config| Some(&config.config) == options.baseline.as_ref());
    let count = configs.len();
    match named.or((count > MOST_IN_PAIRS).then_some(0)) {
        Some(a) => (0..count).filter(|&b| b != a).map(|b| (a, b)).collect(),
        None => (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))).collect(),
    }
}

/// One group's comparisons, which are one family for Holm's correction.
fn compare(configs: &[Summary], pairs: &[(usize, usize)], effect: f64) -> Vec<Comparison> {
    let mut comparisons: Vec<Comparison> =
        pairs.iter().map(|&(a, b)| Comparison::of(&configs[a], &configs[b], effect)).collect();
    let raw: Vec<f64> = comparisons.iter().filter_map(|pair| pair.p_value).collect();
    for (pair, adjusted) in comparisons.iter_mut().filter(|pair| pair.p_value.is_some()).zip(holm(&raw)) {
        pair.p_holm = Some(adjusted);
        pair.significant = adjusted < ALPHA;
    }
    comparisons
}
