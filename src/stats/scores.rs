//! Mean scores and their paired comparisons, for tasks that give a number and not only a pass or a failure.

use std::collections::BTreeMap;

use serde::Serialize;

use super::permutation::holm;
use super::power::ALPHA;
use super::trials::{Label, Selection, TrialRow};
use super::{Moments, Paired, differ};

/// A test over fewer tasks than this cannot reach significance, so their repeats are tested instead, as in a run's
/// verdict.
pub const FEWEST_TASKS: usize = 6;
pub const FEWEST_REPEATS: usize = 3;

/// A configuration's scores. The keys are described in `docs/statistics.md`.
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    pub group: Option<String>,
    pub config: String,
    /// The mean of the tasks' means.
    pub mean: Option<f64>,
    pub tasks: usize,
    pub unscored_trials: usize,
    pub minimize: bool,
}

/// A configuration's scores, with what its comparisons need.
struct Scored<'a> {
    totals: Scores,
    trials: &'a Selection<'a>,
    /// Each task's mean, in the order of the names.
    by_task: Vec<(&'a Label, f64)>,
    /// The search whose winner each repeat measures, if the configuration is a way to search.
    searches: BTreeMap<&'a Label, &'a Label>,
}

/// What the differences of a test are a sample of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Over {
    Tasks,
    /// Each repeat gives one difference, so the result holds for these tasks only.
    Repeats,
    /// Each search gives one difference, from all repeats of its winner. This result too holds for these tasks only.
    Searches,
}

/// `b` against `a` on the tasks that both have a score for. The keys are described in `docs/statistics.md`.
#[derive(Clone, Debug, Serialize)]
pub struct ScoreComparison {
    pub group: Option<String>,
    pub a: String,
    pub b: String,
    pub delta: Option<f64>,
    pub p_value: Option<f64>,
    pub p_holm: Option<f64>,
    pub better: Option<String>,
    pub ci95: Option<[f64; 2]>,
    pub over: Over,
    pub pairs: usize,
    pub tasks: usize,
}

/// One group's scores, and the comparisons of these `pairs`. Both are empty if the scores only repeat `passed`.
pub(super) fn analyze_scores(
    configs: &[Selection],
    pairs: &[(usize, usize)],
) -> (Vec<Scores>, Vec<ScoreComparison>) {
    let all = || configs.iter().flat_map(Selection::iter);
    let minimize = all().any(TrialRow::minimize);
    let says_more = |trial: TrialRow| trial.score().is_some_and(|score| score != f64::from(trial.passed()));
    if !minimize && !all().any(says_more) {
        return Default::default();
    }
    let scored: Vec<Scored> = configs.iter().map(|trials| Scored::of(trials, minimize)).collect();
    let mut comparisons: Vec<_> =
        pairs.iter().map(|&(a, b)| ScoreComparison::of(&scored[a], &scored[b])).collect();
    let scores: Vec<Scores> = scored.into_iter().map(|it| it.totals).collect();
    let raw: Vec<f64> = comparisons.iter().filter_map(|pair| pair.p_value).collect();
    let tested = comparisons.iter_mut().zip(pairs).filter(|(pair, _)| pair.p_value.is_some());
    for ((pair, &(a, b)), adjusted) in tested.zip(holm(&raw)) {
        let ahead = &scores[if (pair.delta > Some(0.0)) != minimize { b } else { a }];
        // A trial without a score is left out of the mean, so a configuration could raise its mean by crashing on
        // hard tasks. One with such a trial is therefore never called better.
        let is_shown = adjusted < ALPHA && ahead.unscored_trials == 0;
        pair.p_holm = Some(adjusted);
        pair.better = is_shown.then(|| ahead.config.clone());
    }
    (scores, comparisons)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let all: Moments = values.collect();
    (all.count > 0).then_some(all.mean)
}

fn gap(a: f64, b: f64) -> f64 {
    if differ(a, b) { b - a } else { 0.0 }
}

impl<'a> Scored<'a> {
    fn of(trials: &'a Selection<'a>, minimize: bool) -> Self {
        let mut by_task = BTreeMap::<_, Moments>::new();
        for (trial, score) in trials.iter().filter_map(|trial| Some((trial, trial.score()?))) {
            by_task.entry(trial.task()).or_default().add(score);
        }
        let totals = Scores {
            group: trials.first().group().map(str::to_owned),
            config: trials.first().config().to_owned(),
            mean: mean(by_task.values().map(|task| task.mean)),
            tasks: by_task.len(),
            unscored_trials: trials.iter().filter(|trial| trial.score().is_none()).count(),
            minimize,
        };
        Self {
            totals,
            trials,
            by_task: by_task.into_iter().map(|(task, scores)| (task, scores.mean)).collect(),
            searches: trials.iter().filter_map(|trial| trial.repeat().zip(trial.search())).collect(),
        }
    }

    fn mean_of(&self, task: &Label) -> Option<f64> {
        let at = self.by_task.binary_search_by_key(&task, |(name, _)| name).ok()?;
        Some(self.by_task[at].1)
    }

    /// The mean over `tasks`, which are few, at each repeat that has a score for all of them.
    fn by_repeat(&self, tasks: &[&Label]) -> BTreeMap<&'a Label, f64> {
        let mut repeats = BTreeMap::new();
        for trial in self.trials.iter() {
            let at = tasks.iter().position(|task| *task == trial.task());
            if let (Some(at), Some(repeat), Some(score)) =
                (at, trial.repeat().or(trial.seed()), trial.score())
            {
                repeats.entry(repeat).or_insert_with(|| vec![Moments::default(); tasks.len()])[at].add(score);
            }
        }
        let whole = repeats.into_iter().filter(|(_, tasks)| tasks.iter().all(|task| task.count > 0));
        whole
            .filter_map(|(repeat, tasks)| Some((repeat, mean(tasks.iter().map(|task| task.mean))?)))
            .collect()
    }
}

impl ScoreComparison {
    fn of(a: &Scored, b: &Scored) -> Self {
        let shared = a.by_task.iter().filter_map(|&(task, own)| Some((task, [own, b.mean_of(task)?])));
        let (tasks, means): (Vec<_>, Vec<_>) = shared.unzip();
        let [repeats_of_a, repeats_of_b] = [a, b]
            .map(|side| if tasks.len() < FEWEST_TASKS { side.by_repeat(&tasks) } else { BTreeMap::new() });
        let mut by_repeat = Vec::new();
        let mut by_search = BTreeMap::<_, Moments>::new();
        for (repeat, own) in repeats_of_a {
            let Some(difference) = repeats_of_b.get(repeat).map(|&other| gap(own, other)) else { continue };
            by_repeat.push(difference);
            if let Some(search) = a.searches.get(repeat).or(b.searches.get(repeat)) {
                by_search.entry(search).or_default().add(difference);
            }
        }
        // Repeated measurements of two winners do not show which way to search is better. Only several searches of
        // each kind do.
        let are_both_searches = !(a.searches.is_empty() || b.searches.is_empty() || by_search.is_empty());
        let is_enough = by_search.len() >= FEWEST_REPEATS;
        let (over, test, differences) = if is_enough || are_both_searches {
            let by_search: Vec<f64> = by_search.values().map(|search| search.mean).collect();
            (Over::Searches, Paired::over_repeats(&by_search).filter(|_| is_enough), by_search)
        } else if by_repeat.len() >= FEWEST_REPEATS {
            (Over::Repeats, Paired::over_repeats(&by_repeat), by_repeat)
        } else {
            let by_task: Vec<f64> = means.iter().map(|&[a, b]| gap(a, b)).collect();
            // When every task ties, a task outside the sample could still differ by as much as a whole score.
            let largest = means.iter().map(|[a, _]| a.abs()).fold(0.0, f64::max);
            (Over::Tasks, Paired::over_cases(&by_task, if largest > 0.0 { largest } else { 1.0 }), by_task)
        };
        // The difference of two extreme numbers can overflow, and a test of it would mean nothing.
        let test = test.filter(|test| test.mean.is_finite() && (test.se().is_normal() || test.mean == 0.0));
        Self {
            group: a.totals.group.clone(),
            a: a.totals.config.clone(),
            b: b.totals.config.clone(),
            delta: test.map(|test| test.mean).or(mean(differences.iter().copied())),
            p_value: test.map(|test| test.p_value()),
            p_holm: None,
            better: None,
            ci95: test.map(|test| test.ci95()),
            over,
            pairs: differences.len(),
            tasks: tasks.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::Over;
    use crate::stats::{Analysis, Observation, Options, Trials, analyze};

    /// Two configurations on all tasks and repeats. `score` gets whether it is `b`, the task and the repeat.
    fn compare(
        tasks: u32,
        repeats: u32,
        minimize: bool,
        mut score: impl FnMut(bool, u32, u32) -> Option<f64>,
    ) -> Analysis {
        let mut trials = Trials::default();
        for (config, at) in
            ["a", "b"].into_iter().flat_map(|config| (0..tasks * repeats).map(move |at| (config, at)))
        {
            let task = at % tasks;
            let repeat = at / tasks;
            let score = score(config == "b", task, repeat);
            let config = config.into();
            let task = task.to_string();
            let repeat = Some(repeat.to_string());
            trials.push(Observation {
                config,
                task,
                repeat,
                passed: score.is_some(),
                score,
                minimize,
                ..Observation::default()
            });
        }
        analyze(&trials, &Options::default())
    }

    #[test]
    fn pairing_finds_a_small_gain_on_tasks_of_unlike_size_and_the_direction_names_the_better() {
        for (minimize, better) in [(false, "b"), (true, "a")] {
            let found =
                compare(8, 2, minimize, |is_b, task, _| Some(f64::from(100 * task) + f64::from(is_b)));
            let pair = &found.score_comparisons[0];
            assert_eq!((pair.delta, pair.over, pair.pairs), (Some(1.0), Over::Tasks, 8));
            assert_eq!((pair.better.as_deref(), found.scores[0].mean), (Some(better), Some(350.0)));
        }
    }

    #[test]
    fn repeats_are_tested_only_when_the_tasks_are_too_few() {
        let over = |tasks, repeats| {
            let found = compare(tasks, repeats, false, |is_b, _, repeat| {
                Some(f64::from(is_b) * f64::from(20 + repeat))
            });
            let pair = &found.score_comparisons[0];
            (pair.over, pair.pairs, pair.better.is_some())
        };
        assert_eq!([over(1, 3), over(5, 4)], [(Over::Repeats, 3, true), (Over::Repeats, 4, true)]);
        assert_eq!([over(1, 2), over(5, 2)], [(Over::Tasks, 1, false), (Over::Tasks, 5, false)]);
        assert_eq!(over(6, 50), (Over::Tasks, 6, true));
    }

    #[test]
    fn whoever_lacks_a_score_is_never_better_but_can_be_worse() {
        for (gain, better) in [(1.0, None), (-1.0, Some("a"))] {
            let score = |is_b: bool, task| (!is_b || task > 0).then_some(5.0 + gain * f64::from(is_b));
            let found = compare(20, 1, false, |is_b, task, _| score(is_b, task));
            let pair = &found.score_comparisons[0];
            assert!(pair.p_holm < Some(0.001) && pair.tasks == 19 && found.scores[1].unscored_trials == 1);
            assert_eq!(pair.better.as_deref(), better);
        }
    }

    #[test]
    fn a_finding_does_not_depend_on_the_unit() {
        let p_values = [1.0, 1e-200, 1e200].map(|unit| {
            let found = compare(8, 1, false, |is_b, _, _| Some(if is_b { unit } else { -unit }));
            found.score_comparisons[0].p_value.unwrap()
        });
        assert!(
            p_values[0] < 0.05 && p_values.iter().all(|p| (p - p_values[0]).abs() < 1e-12),
            "{p_values:?}"
        );
    }

    #[test]
    fn overflowing_or_absent_scores_give_no_finding() {
        for score in [Some(f64::MAX), None] {
            let found =
                compare(8, 1, false, |is_b, _, _| if is_b { score } else { Some(-score.unwrap_or(2.0)) });
            assert_eq!(
                (found.score_comparisons[0].p_value, &found.score_comparisons[0].better),
                (None, &None)
            );
        }
    }

    #[test]
    fn noise_alone_is_called_better_about_one_time_in_twenty_at_most() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for (tasks, repeats) in [(1, 3), (3, 5), (6, 1), (30, 2)] {
            let is_claimed = |_: &u32| {
                let found = compare(tasks, repeats, false, |_, task, _| {
                    Some(f64::from(task) + random.random::<f64>())
                });
                found.score_comparisons[0].better.is_some()
            };
            let claims = (0..1000).filter(is_claimed).count();
            assert!(claims <= 70, "{claims} of 1000 with {tasks} tasks and {repeats} repeats");
        }
    }
}
