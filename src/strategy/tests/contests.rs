//! What contests cost and decide.

use std::collections::BTreeSet;

use super::{coin, even, source_of, uniform};
use crate::strategy::{Limits, Noise, Policy, Race, Rules, TrialKey};

fn race_with(cases: usize, policy: Policy) -> Race {
    Race::new(even(cases), (0..cases).collect(), policy)
}

fn seeded_race(cases: usize, seed: u64) -> Race {
    race_with(cases, Policy { seed, ..Policy::default() })
}

/// Arm `n` passes the first `passed[n]` cases, every time.
fn steady(passed: &[usize]) -> impl Fn(TrialKey) -> f64 {
    move |key| f64::from(key.case < passed[key.arm])
}

#[test]
fn deterministic_tasks_cost_one_pass_and_a_keep_two() {
    let mut race = seeded_race(40, 0);
    let mut source = source_of(steady(&[20, 19, 20, 21]));
    race.baseline(0, &mut source).unwrap();
    let decisions = [1, 2, 3].map(|arm| race.contest(arm, 0, &mut source).unwrap());
    assert_eq!(decisions.each_ref().map(|decision| decision.keep), [false, false, true]);
    assert_eq!([0, 1, 2, 3].map(|arm| source.trials(arm)), [80, 40, 40, 80]);
    assert_eq!(race.noise(), Noise { noisy: false, sd: 0.0 });
    assert_eq!(race.estimate(3).unwrap().se, Some(0.0));
    assert_eq!(
        decisions[2].reason,
        "better, and the same when run again: +0.025 against the incumbent in 80 paired trials on 40 of 40 cases"
    );
}

#[test]
fn rounding_is_neither_noise_nor_gain() {
    let mut source = source_of(|key: TrialKey| match (key.arm, key.case) {
        (0, 0) if key.repeat == 0 => 0.3,
        (0, 0) => 0.1 + 0.2,
        (0, _) => 0.0,
        (_, case) => [0.0, 0.1, 0.2][case],
    });
    let mut race = seeded_race(3, 0);
    race.baseline(0, &mut source).unwrap();
    assert!(!race.noise().noisy);
    assert_eq!(race.contest(1, 0, &mut source).unwrap().delta, Some(0.0));
}

#[test]
fn reasons_show_the_true_sign_when_minimizing() {
    let mut race = race_with(1, Policy { minimize: true, ..Policy::default() });
    let mut source = source_of(|key: TrialKey| -[10.0, 20.0, -1.0][key.arm]);
    race.baseline(0, &mut source).unwrap();
    assert!(race.contest(1, 0, &mut source).unwrap().reason.starts_with("not better: +10 "));
    let won = race.contest(2, 0, &mut source).unwrap();
    assert!(won.keep && won.reason.contains(": -11 "), "{won:?}");
    assert_eq!(won.delta, Some(11.0));
}

#[test]
fn a_lucky_first_pass_is_caught_when_it_is_run_again() {
    let mut source = source_of(|key: TrialKey| {
        if key.arm == 0 {
            5.0
        } else if key.repeat == 0 {
            6.0
        } else {
            2.0
        }
    });
    let mut race = seeded_race(1, 0);
    race.baseline(0, &mut source).unwrap();
    assert!(!race.contest(1, 0, &mut source).unwrap().keep);
    assert!(race.noise().noisy && race.noise().sd > 0.0);
}

#[test]
fn after_one_flaky_trial_a_single_fix_is_kept_and_ties_and_losses_are_not() {
    for seed in 0..20 {
        let flake = TrialKey { arm: 0, case: 3, repeat: 1 };
        let passed = steady(&[50, 50, 49, 51]);
        let mut source = source_of(|key| if key == flake { 0.0 } else { passed(key) });
        let mut race = seeded_race(100, seed);
        race.baseline(0, &mut source).unwrap();
        assert!(race.noise().noisy);
        let kept = [1, 2, 3].map(|arm| race.contest(arm, 0, &mut source).unwrap().keep);
        assert_eq!(kept, [false, false, true], "seed {seed}");
    }
}

#[test]
fn a_screen_does_not_drop_a_steady_gain_that_lost_one_case() {
    for seed in 0..40 {
        let flake = TrialKey { arm: 0, case: 3, repeat: 1 };
        let mut source =
            source_of(|p: TrialKey| f64::from(p != flake && [0..50, 1..60][p.arm].contains(&p.case)));
        let mut race = seeded_race(100, seed);
        race.baseline(0, &mut source).unwrap();
        assert!(race.contest(1, 0, &mut source).unwrap().keep, "seed {seed}");
    }
}

#[test]
fn fixed_repeats_are_exact_and_only_greedy_keeps_any_lead() {
    let mut kept = [0, 0];
    for seed in 0..100 {
        for (kept, is_greedy) in kept.iter_mut().zip([true, false]) {
            let mut race = race_with(20, Policy { is_greedy, repeats: Some(3), ..Policy::default() });
            let mut source = source_of(|key| uniform(seed, key));
            race.baseline(0, &mut source).unwrap();
            let decision = race.contest(1, 0, &mut source).unwrap();
            assert_eq!((source.trials(0), source.trials(1)), (60, 60));
            assert!(decision.reason.contains("in 60 paired trials"));
            assert!(!is_greedy || decision.keep == (decision.delta.unwrap() > 0.0));
            *kept += u32::from(decision.keep);
        }
    }
    assert!((15..45).contains(&kept[1]) && kept[0] > kept[1] + 8, "{kept:?}");
}

#[test]
fn greedy_runs_everything_once() {
    let mut race = race_with(30, Policy { is_greedy: true, ..Policy::default() });
    let mut source = source_of(steady(&[10, 11]));
    race.baseline(0, &mut source).unwrap();
    assert!(race.contest(1, 0, &mut source).unwrap().keep);
    assert_eq!(source.keys().count(), 60);
    assert_eq!(race.estimate(1).unwrap().se, None);
}

#[test]
fn stages_drop_a_loser_early_and_a_keep_runs_the_rest() {
    let mut race = race_with(200, Policy { stages: vec![50, 10, 200], ..Policy::default() });
    let mut source = source_of(|key: TrialKey| [0.5, 0.4, 0.6][key.arm]);
    race.baseline(0, &mut source).unwrap();
    assert!(!race.contest(1, 0, &mut source).unwrap().keep);
    assert!(race.contest(2, 0, &mut source).unwrap().keep);
    assert_eq!(source.batches.iter().map(Vec::len).collect::<Vec<_>>(), [400, 10, 10, 40, 150, 200]);
    assert!(!race.estimate(1).unwrap().complete);
    assert_eq!(race.case_means(1).iter().flatten().count(), 10);
}

#[test]
fn a_race_drops_a_clear_loser_early_and_runs_a_keep_in_full() {
    let mut source = source_of(|key: TrialKey| coin(1, key, [0.6, 0.05, 0.9][key.arm]));
    let mut race = seeded_race(200, 1);
    race.baseline(0, &mut source).unwrap();
    assert!((race.noise().sd - (0.24_f64 / 200.0).sqrt()).abs() < 0.005);
    assert!(!race.contest(1, 0, &mut source).unwrap().keep);
    assert!(source.trials(1) <= 50);
    assert!(race.contest(2, 0, &mut source).unwrap().keep);
    assert!(race.estimate(2).unwrap().complete);
}

#[test]
fn a_lucky_incumbent_is_measured_again_and_beaten() {
    let mut source = source_of(|key: TrialKey| match key.arm {
        0 if key.repeat < 2 => coin(2, key, 0.9),
        0 => coin(2, key, 0.4),
        _ => coin(2, key, 0.65),
    });
    let mut race = seeded_race(50, 2);
    race.baseline(0, &mut source).unwrap();
    assert!((1..20).any(|arm| race.contest(arm, 0, &mut source).unwrap().keep));
}

#[test]
fn noise_that_follows_the_seed_cancels_out() {
    for seed in 0..20 {
        let mut source =
            source_of(|key: TrialKey| uniform(seed, TrialKey { arm: 0, ..key }) + 0.02 * key.arm as f64);
        let mut race = seeded_race(10, seed);
        race.baseline(0, &mut source).unwrap();
        assert!(race.contest(1, 0, &mut source).unwrap().keep, "seed {seed}");
    }
}

#[test]
fn decisions_do_not_depend_on_the_scale() {
    let keeps = |scale: f64, offset: f64| {
        let mut source =
            source_of(|key: TrialKey| offset + scale * (uniform(3, key) + 0.06 * (key.arm % 5) as f64));
        let mut race = seeded_race(30, 3);
        race.baseline(0, &mut source).unwrap();
        (
            (1..15).map(|arm| race.contest(arm, 0, &mut source).unwrap().keep).collect::<Vec<_>>(),
            source.batches.len(),
        )
    };
    assert_eq!(keeps(1.0, 0.0), keeps(1e-9, 0.0));
    assert_eq!(keeps(1.0, 0.0), keeps(1e6, -1e9));
}

/// Uneven groups and weights under every kind of policy.
#[test]
fn groups_stay_whole_openings_are_used_and_nothing_is_asked_twice() {
    for seed in 0..60 {
        let cases = [1, 5, 30, 90][seed as usize % 4];
        let groups: Vec<usize> = (0..cases).map(|case| if case < 20 { case / 7 } else { case }).collect();
        let raw: Vec<f64> = (0..cases).map(|case| ((case + 1) % 4) as f64).collect();
        let weights = raw.iter().map(|weight| weight / raw.iter().sum::<f64>()).collect();
        let stages = if seed % 3 == 0 { vec![4, 25] } else { vec![] };
        let policy = Policy { seed, stages, repeats: (seed % 5 == 0).then_some(2), ..Policy::default() };
        let mut race = Race::new(weights, groups.clone(), policy);
        let mut source = source_of(|key: TrialKey| uniform(seed, key) + 0.07 * (key.arm % 4) as f64);
        race.baseline(0, &mut source).unwrap();
        let openings: Vec<_> = (1..10).flat_map(|arm| race.plan_opening(arm, 0)).collect();
        let mut best = 0;
        for arm in 1..10 {
            if race.contest(arm, best, &mut source).unwrap().keep {
                assert!(race.estimate(arm).unwrap().complete);
                best = arm;
            }
        }
        let asked: BTreeSet<TrialKey> = source.keys().collect();
        assert_eq!(asked.len(), source.keys().count());
        assert!(openings.iter().all(|key| asked.contains(key)));
        for batch in &source.batches {
            for key in batch {
                let mut mates = (0..cases).filter(|case| groups[*case] == groups[key.case]);
                assert!(mates.all(|case| batch.contains(&TrialKey { case, ..*key })));
            }
        }
    }
}

#[test]
fn a_race_rebuilt_after_any_interruption_finishes_the_same_way() {
    let value = |key: TrialKey| coin(4, key, 0.4 + 0.04 * (key.arm % 5) as f64);
    let mut race = seeded_race(40, 4);
    let mut whole = source_of(value);
    race.baseline(0, &mut whole).unwrap();
    let mut best = 0;
    let mut contests = Vec::new();
    for arm in 1..12 {
        let before = race.clone();
        let start = whole.batches.len();
        let decision = race.contest(arm, best, &mut whole).unwrap();
        for stop in start..whole.batches.len() {
            let mut failing = source_of(value);
            failing.limit = stop - start;
            assert_eq!(before.clone().contest(arm, best, &mut failing), Err("out of money"));

            let mut resumed = seeded_race(40, 4);
            let mut rest = source_of(value);
            let known = whole.batches[..stop].iter().flatten().rev();
            for key in known.clone().chain(known) {
                resumed.observe(*key, value(*key));
            }
            for &(candidate, incumbent) in &contests {
                resumed.note_contest(candidate, incumbent);
            }
            assert_eq!(resumed.contest(arm, best, &mut rest).unwrap(), decision);
            assert_eq!(rest.batches, whole.batches[stop..]);
            assert_eq!((resumed.noise(), resumed.estimate(arm)), (race.noise(), race.estimate(arm)));
        }
        contests.push((arm, best));
        best = if decision.keep { arm } else { best };
    }
    assert_ne!(best, 0);
}

#[test]
fn many_distinct_values_are_stored_exactly() {
    let mut race = seeded_race(600, 0);
    let value = |case| 1.0 / (case + 1) as f64;
    for case in 0..599 {
        race.observe(TrialKey { arm: 7, case, repeat: 0 }, value(case));
    }
    let expected: Vec<_> = (0..600).map(|case| (case < 599).then(|| value(case))).collect();
    assert_eq!(race.case_means(7), expected);
    assert_eq!(race.estimate(6), None);
}

/// How many of these edits are kept after a run of 12 others, each of which changes the pass rate by `usual`.
fn ties_kept_after(usual: f64) -> usize {
    let is_kept = |seed: &u64| {
        let mut race = seeded_race(60, *seed);
        let mut chances = vec![0.4];
        let mut best = 0;
        race.baseline(0, &mut source_of(|key| coin(*seed, key, 0.4))).unwrap();
        for arm in 1..=13 {
            chances.push(chances[best] + if arm < 13 { usual } else { 0.0 });
            let mut source = source_of(|key: TrialKey| coin(*seed, key, chances[key.arm]));
            best = if race.contest(arm, best, &mut source).unwrap().keep { arm } else { best };
        }
        best == 13
    };
    (0..40).filter(is_kept).count()
}

#[test]
fn a_proposer_whose_edits_mostly_help_gets_the_benefit_of_the_doubt() {
    let [after_gains, after_losses] = [0.03, -0.1].map(ties_kept_after);
    assert!(after_gains >= 25 && after_losses <= 12, "{after_gains} and {after_losses} of 40");
}

/// The trials of 10 contests between edits that hardly differ.
fn trials_under(limits: Limits) -> usize {
    let spent = |seed| {
        let mut race = seeded_race(50, seed);
        let mut source = source_of(|key: TrialKey| coin(seed, key, 0.45 + 0.05 * (key.arm % 3) as f64));
        race.baseline(0, &mut source).unwrap();
        let mut best = 0;
        for arm in 1..=10 {
            race.limits = Limits { proposals: 11 - arm, ..limits };
            best = if race.contest(arm, best, &mut source).unwrap().keep { arm } else { best };
        }
        source.keys().count()
    };
    (0..10).map(spent).sum::<usize>() / 10
}

#[test]
fn contests_are_longer_when_proposals_are_dear_and_shorter_when_money_is_scarce() {
    let usual = trials_under(Limits::default());
    let dear = trials_under(Limits { proposal_price: 2000.0, ..Limits::default() });
    let scarce = trials_under(Limits { affordable: Some(100.0), ..Limits::default() });
    assert!(4 * dear > 5 * usual && 3 * scarce < 2 * usual, "{scarce}, {usual} and {dear}");
}

#[test]
fn the_first_rules_still_decide_as_they_did() {
    let mut race = race_with(40, Policy { rules: Rules::First, seed: 4, ..Policy::default() });
    let mut source = source_of(|key: TrialKey| coin(4, key, 0.4 + 0.04 * (key.arm % 5) as f64));
    race.baseline(0, &mut source).unwrap();
    let mut best = 0;
    for arm in 1..12 {
        best = if race.contest(arm, best, &mut source).unwrap().keep { arm } else { best };
    }
    // These are the figures of the last version that had no other rules.
    assert_eq!(
        (best, (0..12).map(|arm| source.trials(arm)).collect::<Vec<_>>()),
        (3, vec![140, 244, 158, 204, 123, 24, 24, 60, 40, 40, 24, 24])
    );
}
