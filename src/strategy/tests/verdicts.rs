//! What verdicts claim, and how often they are right.

use super::{coin, even, source_of, uniform};
use crate::strategy::VerdictStatus::{Improved, Inconclusive, Regressed, Unchanged};
use crate::strategy::{
    Conclusion, FRESH_REPEATS_FROM, Policy, Race, Sampling, TrialKey, VerdictPlan, conclude,
};

fn most_trials(plan: &VerdictPlan) -> usize {
    2 * plan.weights.len() * plan.most_repeats() as usize
}

pub(super) fn plan(cases: usize, sampling: Sampling, noisy: bool) -> VerdictPlan {
    VerdictPlan { sampling, noisy, ..VerdictPlan::new(even(cases)) }
}

/// Concludes on arms 0 and 1, and checks what must hold of every verdict.
pub(super) fn verdict(plan: &VerdictPlan, value: impl Fn(TrialKey) -> f64) -> Conclusion {
    let mut source = source_of(value);
    let found = conclude(plan, 0, 1, &mut source).unwrap();
    assert!(source.keys().count() <= most_trials(plan));
    assert!(source.keys().all(|key| key.repeat >= FRESH_REPEATS_FROM));
    assert!((found.best - found.baseline - found.delta).abs() < 1e-9);
    let [low, high] = found.ci95.unwrap();
    assert_eq!((found.status == Improved, found.status == Regressed), (low > 0.0, high < 0.0));
    assert!(found.p_value.is_none_or(|p| (p < 0.05) == (found.status != Inconclusive)), "{found:?}");
    found
}

#[test]
fn three_of_three_cases_fixed_is_not_significant_but_ten_of_ten_is() {
    let few = verdict(&plan(3, Sampling::Cases, false), |key| key.arm as f64);
    assert_eq!((few.status, few.delta, few.repeats, few.more_repeats), (Inconclusive, 1.0, 1, None));
    let enough = plan(3 + few.more_cases.unwrap(), Sampling::Cases, false);
    assert!(enough.weights.len() <= 10);
    assert_eq!(verdict(&enough, |key| key.arm as f64).status, Improved);
    assert_eq!(verdict(&enough, |key| -(key.arm as f64)).status, Regressed);
}

#[test]
fn a_tie_on_every_case_leaves_room_for_cases_not_drawn() {
    let tie = verdict(&plan(50, Sampling::Cases, false), |_| 0.0);
    assert_eq!((tie.status, tie.p_value, tie.more_cases), (Inconclusive, Some(1.0), None));
    assert!((0.04..0.08).contains(&tie.ci95.unwrap()[1]));
}

#[test]
fn fixed_tasks_without_noise_give_an_exact_difference() {
    for plan in [plan(4, Sampling::Fixed, false), plan(1, Sampling::Cases, false)] {
        let exact = verdict(&plan, |key| [2.0, 2.5][key.arm]);
        assert_eq!(
            (exact.status, exact.ci95, exact.p_value, exact.repeats),
            (Improved, Some([0.5; 2]), None, 3)
        );
        assert_eq!(verdict(&plan, |_| 2.0).status, Unchanged);
    }
}

#[test]
fn the_baseline_as_winner_is_measured_once() {
    let plan = plan(20, Sampling::Cases, false);
    let mut source = source_of(|key: TrialKey| f64::from(key.case < 5));
    let same = conclude(&plan, 3, 3, &mut source).unwrap();
    assert_eq!((same.status, same.delta, same.ci95, source.keys().count()), (Unchanged, 0.0, None, 20));
    assert!((same.best - 0.25).abs() < 1e-12);
}

#[test]
fn repeats_shrink_as_cases_grow() {
    let trials = [1, 30, 50, 1000].map(|cases| most_trials(&plan(cases, Sampling::Cases, true)));
    assert_eq!(trials, [20, 480, 500, 2000]);
}

#[test]
fn repeats_of_a_case_count_as_one_cluster() {
    let plan = VerdictPlan { repeats: Some(50), ..plan(20, Sampling::Cases, true) };
    let found = verdict(&plan, |key| f64::from(key.arm == 1 && key.case < 2));
    assert_eq!((found.status, found.more_repeats), (Inconclusive, None));
    assert!(found.more_cases.is_some());
}

#[test]
fn a_heavy_task_that_ties_does_not_hide_a_gain_on_a_data_set() {
    let weights = [0.5, 0.0].into_iter().chain([0.005; 100]).collect();
    let plan = VerdictPlan { weights, ..plan(102, Sampling::Cases, false) };
    let found = verdict(&plan, |key| f64::from(key.case == 0 || (key.arm == 1 && key.case < 32)));
    assert_eq!((found.status, found.cases), (Improved, 101));
    assert!((found.delta - 0.15).abs() < 1e-12);
}

#[test]
fn false_claims_are_rare_whatever_the_plan_expected() {
    let skewed = vec![0.6, 0.2, 0.1, 0.05, 0.02, 0.01, 0.01, 0.01];
    let plans = [
        plan(1, Sampling::Fixed, false),
        plan(1, Sampling::Fixed, true),
        plan(5, Sampling::Fixed, false),
        plan(2, Sampling::Cases, true),
        plan(20, Sampling::Cases, false),
        VerdictPlan { repeats: Some(1), ..plan(1, Sampling::Fixed, false) },
        VerdictPlan { weights: skewed, repeats: Some(2), ..plan(8, Sampling::Cases, true) },
    ];
    for plan in plans {
        for graded in [false, true] {
            let value = |seed, key| if graded { uniform(seed, key) } else { coin(seed, key, 0.5) };
            let claims = (0..300).filter(|seed| verdict(&plan, |key| value(*seed, key)).status == Improved);
            assert!(claims.count() <= 15, "{plan:?}, graded: {graded}");
        }
    }
}

#[test]
fn the_advised_repeats_settle_a_noisy_number() {
    // The winner is one ahead on average, and the differences alternate between 4 and -2.
    let value =
        |key: TrialKey| key.arm as f64 * [4.0, -2.0][key.repeat as usize % 2] + uniform(0, key) / 10.0;
    let first = plan(1, Sampling::Fixed, true);
    let open = verdict(&first, value);
    assert_eq!((open.status, open.more_cases), (Inconclusive, None));
    let repeats = open.repeats + open.more_repeats.unwrap();
    assert!((65..100).contains(&repeats), "{repeats}");
    assert_eq!(verdict(&VerdictPlan { repeats: Some(repeats), ..first }, value).status, Improved);
}

#[test]
fn the_detectable_gain_is_found_about_four_times_in_five() {
    for noisy in [true, false] {
        // Without noise, each run draws its own sample of cases, which every arm and repeat then share.
        let value = |seed, key: TrialKey, gain: f64| {
            let draw = if noisy { key } else { TrialKey { arm: 0, repeat: 0, ..key } };
            coin(seed, draw, 0.45 + gain * key.arm as f64)
        };
        let mut race = Race::new(even(60), (0..60).collect(), Policy::default());
        race.baseline(0, &mut source_of(|key| value(999, key, 0.0))).unwrap();
        assert_eq!(race.detectable_gain(0, &plan(60, Sampling::Fixed, noisy)) == Some(0.0), !noisy);
        let larger = plan(2000, Sampling::Cases, noisy);
        let plan = plan(60, Sampling::Cases, noisy);
        let gain = race.detectable_gain(0, &plan).unwrap();
        assert!(race.detectable_gain(0, &larger).unwrap() < gain / 2.0);
        let found = (0..100).filter(|seed| verdict(&plan, |key| value(*seed, key, gain)).status == Improved);
        let found = found.count();
        assert!((68..=92).contains(&found), "noisy: {noisy}, gain {gain}, found {found}");
    }
}
