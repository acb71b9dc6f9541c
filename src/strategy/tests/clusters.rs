//! Verdicts on cases that come in clusters, and on slices of the cases.

use super::verdicts::{plan, verdict};
use super::{coin, even, source_of, uniform};
use crate::strategy::VerdictStatus::{Improved, Inconclusive};
use crate::strategy::{Policy, Race, Sampling, TrialKey, VerdictPlan};

fn clustered(sizes: &[usize]) -> VerdictPlan {
    let cluster_of: Vec<usize> = sizes.iter().enumerate().flat_map(|(at, size)| vec![at; *size]).collect();
    let cases = cluster_of.len();
    VerdictPlan { cluster_of, ..plan(cases, Sampling::Cases, false) }
}

#[test]
#[expect(clippy::print_stdout, reason = "the docs quote these figures")]
fn false_claims_stay_rare_with_unequal_clusters_whose_cases_move_together() {
    let grouped = clustered(&[20, 12, 8, 8, 6, 5, 4, 4, 3, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1]);
    let ungrouped = plan(grouped.weights.len(), Sampling::Cases, false);
    // Both arms pass half of the time. Nine times in ten, a case has its cluster's result.
    let value = |seed: u64, key: TrialKey| {
        let shared = TrialKey { case: 1000 + grouped.cluster_of[key.case], ..key };
        let own = uniform(seed, key);
        if own < 0.9 { coin(seed, shared, 0.5) } else { f64::from(own < 0.95) }
    };
    let [honest, naive] = [&grouped, &ungrouped].map(|plan| {
        (0..1000).filter(|seed| verdict(plan, |key| value(*seed, key)).status == Improved).count()
    });
    println!("false claims in 1,000: {honest} with clusters, {naive} without");
    // A two-sided test at 5% may claim a gain in 2.5% of the runs.
    assert!(honest <= 25, "{honest}");
    assert!(naive >= 150, "{naive}");
}

#[test]
fn six_clusters_are_needed_however_many_cases_they_hold() {
    let all_fixed = |key: TrialKey| key.arm as f64;
    for sizes in [&[50, 50][..], &[20; 5], &[40, 30, 20, 9, 1]] {
        assert_eq!(verdict(&clustered(sizes), all_fixed).status, Inconclusive, "{sizes:?}");
    }
    assert_eq!(verdict(&clustered(&[20; 6]), all_fixed).status, Improved);

    let few = verdict(&clustered(&[20; 3]), all_fixed);
    let more = few.more_clusters.unwrap();
    assert_eq!((few.cases, few.clusters, few.more_cases), (60, 3, Some(20 * more)));
    assert_eq!(verdict(&clustered(&vec![20; 3 + more]), all_fixed).status, Improved);
}

#[test]
fn the_scores_stay_the_mean_over_cases() {
    let found = verdict(&clustered(&[7, 1, 1, 1]), |key| f64::from(key.arm == 1 && key.case < 7));
    assert!((found.delta - 0.7).abs() < 1e-12, "{found:?}");
}

#[test]
fn gains_and_losses_that_cancel_in_each_cluster_are_a_tie() {
    // In floating point, 0.1 + 0.2 - 0.3 is above 0.
    let values = [[0.0, 0.0, 0.3], [0.1, 0.2, 0.0]];
    let found = verdict(&clustered(&[3; 12]), |key| values[key.arm][key.case % 3]);
    assert_eq!((found.status, found.delta), (Inconclusive, 0.0));
}

#[test]
fn the_detectable_gain_is_found_when_whole_clusters_are_fixed() {
    let grouped = clustered(&[[1, 2, 3, 6]; 15].concat());
    let cases = grouped.weights.len();
    let mut race = Race::new(even(cases), (0..cases).collect(), Policy::default());
    race.baseline(0, &mut source_of(|_| 0.0)).unwrap();
    let gain = race.detectable_gain(0, &grouped).unwrap();
    let value = |seed, key: TrialKey| {
        key.arm as f64 * coin(seed, TrialKey { case: grouped.cluster_of[key.case], ..key }, gain)
    };
    let found = (0..200).filter(|seed| verdict(&grouped, |key| value(*seed, key)).status == Improved).count();
    assert!((140..=190).contains(&found), "gain {gain}, found {found}");
    assert_eq!(race.detectable_gain(0, &clustered(&[20; 5])), None);
}

#[test]
fn a_slice_gets_the_figures_that_its_cases_would_get_alone() {
    let value = |key: TrialKey| coin(1, key, 0.3 + 0.4 * key.arm as f64);
    let whole = clustered(&[2; 20]);
    let slices = vec![(0..16).collect(), (16..38).collect(), vec![38, 39]];
    let sliced = verdict(&VerdictPlan { slices, ..whole.clone() }, value);
    assert_eq!(sliced.ci95, verdict(&whole, value).ci95);
    let alone = verdict(&clustered(&[2; 8]), value);
    let slices: Vec<_> = sliced.slices.into_iter().flatten().collect();
    assert!((slices[0].delta - alone.delta).abs() < 1e-12);
    assert!((slices[0].p_value.unwrap() - alone.p_value.unwrap()).abs() < 1e-9);
    assert_eq!((slices[2].cases, slices[2].ci95), (2, None), "one cluster has no spread");
}
