//! Verdicts in stages: what they spend, and whether their figures allow for the stop.

use super::verdicts::plan;
use super::{coin, source_of};
use crate::strategy::VerdictStatus::{Improved, Inconclusive};
use crate::strategy::{Conclusion, Sampling, Staging, TrialKey, VerdictPlan, conclude, tidy};

fn staged(cases: usize, seed: u64) -> VerdictPlan {
    VerdictPlan { staging: Staging::AfterCases, seed, ..plan(cases, Sampling::Cases, true) }
}

/// The conclusion, and the size of each batch.
fn run(plan: &VerdictPlan, value: impl Fn(TrialKey) -> f64) -> (Conclusion, Vec<usize>) {
    let mut source = source_of(value);
    let found = conclude(plan, 0, 1, &mut source).unwrap();
    assert_eq!(found.trials, source.keys().count());
    assert!((found.best - found.baseline - found.delta).abs() < 1e-9);
    assert_eq!(found.p_value.unwrap() < 0.05, found.status != Inconclusive, "{found:?}");
    (found, source.batches.iter().map(Vec::len).collect())
}

#[test]
fn new_cases_come_before_repeats_and_repeats_that_agree_end_it() {
    let (found, batches) = run(&staged(80, 0), |key| f64::from(key.arm == 1 && key.case < 7));
    assert_eq!(batches, [80, 40, 40, 160]);
    assert_eq!((found.status, found.stopped_early), (Improved, false));
    assert!((found.delta - 7.0 / 80.0).abs() < 1e-12, "{found:?}");
}

#[test]
fn a_clear_gain_takes_one_stage_and_a_tie_one_pass() {
    let (clear, batches) = run(&staged(80, 0), |key| key.arm as f64);
    assert_eq!((clear.status, tidy(clear.delta), clear.cases, batches), (Improved, 1.0, 40, vec![80]));
    let (tie, _) = run(&staged(80, 0), |_| 1.0);
    assert_eq!((tie.status, tie.trials, tie.stopped_early), (Inconclusive, 160, true));
}

#[test]
fn a_heavy_case_is_never_left_out_and_a_cluster_never_parted() {
    let weights = [0.21].into_iter().chain([0.01; 79]).collect();
    assert_eq!(run(&VerdictPlan { weights, ..staged(80, 0) }, |key| key.arm as f64).1[0], 160);

    let clustered = VerdictPlan { cluster_of: (0..180).map(|case| case / 3).collect(), ..staged(180, 0) };
    let (found, _) = run(&clustered, |key| key.arm as f64);
    assert_eq!((found.cases, found.clusters), (90, 30));
}

#[test]
fn looking_often_makes_no_more_false_claims() {
    for cases in [12, 80] {
        let claims = (0..200)
            .filter(|seed| run(&staged(cases, *seed), |key| coin(*seed, key, 0.5)).0.status != Inconclusive);
        assert!(claims.count() <= 10, "{cases} cases");
    }
}

#[test]
fn the_estimate_is_not_flattered_by_the_stop_as_the_plain_mean_is() {
    const RUNS: u64 = 500;
    let mut flattery = 0.0;
    let mut error = 0.0;
    for seed in 0..RUNS {
        let value = |key: TrialKey| coin(seed, key, 0.38 + 0.24 * key.arm as f64);
        let mut source = source_of(value);
        let found = conclude(&staged(80, seed), 0, 1, &mut source).unwrap();
        let plain: f64 =
            source.keys().map(|key| value(key) * [-2.0, 2.0][key.arm] / found.trials as f64).sum();
        flattery += (plain - 0.24) / RUNS as f64;
        error += (found.delta - 0.24) / RUNS as f64;
    }
    assert!(flattery > 0.015 && error.abs() < 0.01, "plain {flattery}, corrected {error}");
}

#[test]
fn a_small_pass_that_runs_in_one_process_is_not_judged_alone() {
    let in_blocks = VerdictPlan { runs_in_blocks: true, ..staged(30, 0) };
    assert_eq!([&staged(30, 0), &in_blocks].map(|plan| run(plan, |key| key.arm as f64).0.repeats), [1, 2]);
}
