//! The figures that published studies print, reproduced from tables of trials.

use super::{Analysis, Observation, Options};

fn analyze(trials: &[Observation], options: &Options) -> Analysis {
    super::analyze(&trials.iter().cloned().collect(), options)
}

fn trial(config: &str, task: usize, passed: bool) -> Observation {
    Observation { config: config.into(), task: task.to_string(), passed, ..Observation::default() }
}

fn tasks(config: &str, passed: usize, of: usize) -> Vec<Observation> {
    (0..of).map(|task| trial(config, task, task < passed)).collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 5e-5, "{found} is not {expected}");
}

#[test]
fn harness_bench_wilson_intervals() {
    for (passed, low, high) in
        [(9, 0.3575, 0.8018), (6, 0.1982, 0.6425), (3, 0.0705, 0.4519), (15, 0.7961, 1.0)]
    {
        let found = analyze(&tasks("a", passed, 15), &Options::default()).configs[0].wilson95;
        assert_near(found[0], low);
        assert_near(found[1], high);
    }
}

#[test]
fn harness_bench_repeats_that_move_by_a_third_are_spread_and_no_finding() {
    let seeded = |seed: &str, passed| {
        let seed = Some(seed.to_owned());
        tasks("a", passed, 15).into_iter().map(move |trial| Observation { seed: seed.clone(), ..trial })
    };
    let trials: Vec<_> = seeded("1", 9).chain(seeded("2", 4)).collect();
    let config = &analyze(&trials, &Options::default()).configs[0];
    assert_eq!(config.seeds, 2);
    assert_near(config.seed_sd.unwrap(), 1.0 / 3.0 / 2.0_f64.sqrt());

    let pair = &analyze(&[tasks("a", 4, 15), tasks("b", 9, 15)].concat(), &Options::default()).comparisons[0];
    assert_near(pair.delta.unwrap(), 0.3333);
    assert_eq!((pair.p_value, pair.significant, pair.underpowered), (Some(0.0625), false, true));
}

#[test]
fn a_seed_for_each_trial_gives_way_to_the_repeat() {
    let row = |at: usize| Observation {
        seed: Some(at.to_string()),
        repeat: Some((at / 4).to_string()),
        ..trial("a", at % 4, at % 4 < 2)
    };
    let config = &analyze(&(0..12).map(row).collect::<Vec<_>>(), &Options::default()).configs[0];
    assert_eq!((config.seeds, config.seed_sd), (3, Some(0.0)));
}

#[test]
fn cooperbench_frontiers() {
    let table = [
        ("codex", "coop", 13, 48, 182.0, false),
        ("codex", "solo", 24, 47, 170.0, true),
        ("codex", "coop+git+tasklist", 24, 50, 203.0, false),
        ("codex", "coop+git", 28, 50, 222.0, true),
        ("codex", "team", 31, 50, 237.0, true),
        ("codex", "team-noproto", 35, 50, 241.0, true),
        ("msa", "solo", 28, 50, 186.0, true),
        ("msa", "coop+git", 20, 48, 298.0, false),
        ("msa", "coop+git+tasklist", 25, 50, 272.0, false),
        ("msa", "team", 29, 50, 216.0, true),
    ];
    // The last row is not the study's: it lies exactly 7 points and 30 seconds behind `team`.
    let table = [table.as_slice(), &[("msa", "near", 51, 100, 246.0, false)]].concat();
    let trials = table.iter().flat_map(|&(group, config, passed, of, seconds, _)| {
        let timed = move |trial| Observation { group: Some(group.into()), seconds: Some(seconds), ..trial };
        tasks(config, passed, of).into_iter().map(timed)
    });
    let analysis = analyze(&trials.collect::<Vec<_>>(), &Options::default());
    assert_eq!(analysis.configs.len(), table.len());
    for (config, (_, name, passed, of, seconds, on_frontier)) in analysis.configs.iter().zip(table) {
        assert_eq!((config.passed, config.n, config.median_seconds), (passed, of, Some(seconds)));
        assert_eq!((config.on_frontier, config.within_noise), (on_frontier, name == "near"), "{name}");
    }
    for frontier in &analysis.frontiers {
        assert_eq!((frontier.noise_pass_rate, frontier.noise_cost), (0.07, Some(30.0)));
    }
    assert_eq!(analysis.comparisons.len(), 15 + 10);
}

#[test]
fn augmentbench_pass_at_k_is_a_mean_over_tasks() {
    let mut trials: Vec<_> = (0..10).map(|repeat| trial("a", 0, repeat < 3)).collect();
    let pass_at = |trials: &[Observation]| analyze(trials, &Options::default()).configs[0].pass_at.clone();
    assert_near(pass_at(&trials)[&3].unwrap(), 0.70833);
    trials.push(trial("a", 1, true));
    assert_near(pass_at(&trials)[&1].unwrap(), 0.65);
    assert_eq!(pass_at(&trials)[&3], None);
}

#[test]
fn augmentbench_rates_medians_and_slices() {
    let rows = [
        (true, true, 2.0, "easy"),
        (false, true, 4.0, "easy"),
        (false, false, 90.0, "hard"),
        (false, false, 80.0, "hard"),
    ];
    let trials = rows.iter().enumerate().map(|(task, &(first, passed, turns, tag))| Observation {
        first_attempt_passed: Some(first),
        planned: Some(task == 0),
        turns: Some(turns),
        seconds: Some(turns),
        tags: vec![tag.into()],
        ..trial("a", task, passed)
    });
    let analysis = analyze(&trials.collect::<Vec<_>>(), &Options::default());
    let config = &analysis.configs[0];
    assert_eq!((config.recovery_rate, config.planning_rate), (Some(1.0 / 3.0), Some(0.25)));
    assert_eq!((config.median_over_successes.turns, config.median_seconds), (Some(3.0), Some(42.0)));
    let slices: Vec<_> =
        analysis.slices.iter().map(|slice| (&*slice.tag, slice.configs[0].pass_rate)).collect();
    assert_eq!(slices, [("easy", 1.0), ("hard", 0.0)]);
}

#[test]
fn augmentbench_power_for_five_points() {
    let pair = |of: usize| {
        let trials = [tasks("a", of / 2, of), tasks("b", of * 11 / 20, of)].concat();
        analyze(&trials, &Options::default()).comparisons.remove(0)
    };
    assert_eq!(pair(100).unpaired_trials_needed, 1565);
    assert!(pair(100).underpowered && pair(100).tasks_needed.unwrap() > 100);
    assert!(!pair(400).underpowered && pair(400).detectable_effect.unwrap() < 0.05);
}

#[test]
fn repeats_of_a_task_are_not_new_evidence() {
    let once = [tasks("a", 0, 3), tasks("b", 3, 3)].concat();
    let trials: Vec<_> = once.iter().cycle().take(600).cloned().collect();
    let pair = &analyze(&trials, &Options::default()).comparisons[0];
    assert_eq!((pair.tasks, pair.p_value, pair.underpowered), (3, Some(0.25), true));
}
