//! Runs the real race and verdict in simulated worlds whose true scores are known, and fails when a required figure
//! is missed. It is seeded, so `cargo bench --bench search` gives the same figures on every run.

#[expect(dead_code, unused_imports, reason = "the unit tests are compiled without their harness")]
#[path = "../src/stats/mod.rs"]
mod stats;
#[expect(dead_code, unused_imports, reason = "the benchmark uses part of the module")]
#[path = "../src/strategy/mod.rs"]
mod strategy;
#[path = "search/world.rs"]
mod world;

use std::process::ExitCode;
use std::time::Instant;

use stats::Moments;
use strategy::{Arm, Conclusion, Policy, Race, VerdictPlan, VerdictStatus, conclude};
use world::{Kind, World};

const PROPOSALS: usize = 40;

/// One finished search.
struct Run {
    world: World,
    race: Race,
    best: Arm,
    keeps: u32,
    empty_keeps: u32,
}

impl Run {
    fn search(kind: Kind, policy: &Policy, seed: u64, proposals: usize) -> Self {
        let mut world = World::new(kind, seed);
        let groups = (0..kind.cases()).collect();
        let mut race = Race::new(world.weights(), groups, Policy { seed, ..policy.clone() });
        let mut best = 0;
        let mut keeps = 0;
        let mut empty_keeps = 0;
        let Ok(()) = race.baseline(best, &mut world);
        for _ in 0..proposals {
            let Some(candidate) = world.propose(best) else { break };
            let Ok(decision) = race.contest(candidate, best, &mut world);
            if decision.keep {
                keeps += 1;
                empty_keeps += u32::from(world.truth(candidate) <= world.truth(best));
                best = candidate;
            }
        }
        Self { world, race, best, keeps, empty_keeps }
    }

    fn gain(&self) -> f64 {
        self.world.truth(self.best) - self.world.truth(0)
    }

    fn verdict(&mut self, seed: u64) -> Conclusion {
        let weights = self.world.weights();
        let noisy = self.race.noise().noisy;
        let plan = VerdictPlan {
            cluster_of: (0..weights.len()).collect(),
            slices: Vec::new(),
            weights,
            sampling: strategy::Sampling::Cases,
            noisy,
            has_shared_luck: false,
            repeats: None,
            confirmed: false,
            seed,
        };
        let Ok(conclusion) = conclude(&plan, 0, self.best, &mut self.world);
        conclusion
    }
}

/// The required figures that were missed.
#[derive(Default)]
struct Misses(Vec<String>);

impl Misses {
    fn require(&mut self, met: bool, what: &str) {
        if !met {
            self.0.push(what.to_owned());
        }
    }
}

fn percent(count: u32, of: u32) -> f64 {
    100.0 * f64::from(count) / f64::from(of)
}

/// Prints a row. Returns the true gain in points, the trials, and the share of keeps that had no real gain.
fn climb(world: &str, kind: Kind, name: &str, policy: &Policy, runs: u32) -> (f64, f64, f64) {
    let mut gain = Moments::default();
    let mut trials = Moments::default();
    let mut batches = Moments::default();
    let mut keeps = 0;
    let mut empty = 0;
    for seed in 0..runs {
        let run = Run::search(kind, policy, seed.into(), PROPOSALS);
        gain.add(100.0 * run.gain());
        trials.add(run.world.trials as f64);
        batches.add(run.world.batches as f64);
        keeps += run.keeps;
        empty += run.empty_keeps;
    }
    let se = (gain.variance().unwrap_or(0.0) / f64::from(runs)).sqrt();
    let gain = gain.mean;
    let trials = trials.mean;
    let batches = batches.mean;
    let empty = percent(empty, keeps);
    println!("| {world} | {name} | {gain:.1} ± {se:.1} | {trials:.0} | {batches:.0} | {empty:.1}% |");
    (gain, trials, empty)
}

fn climbing(misses: &mut Misses) {
    println!("| World | Policy | True gain, points | Trials | Batches | Keeps with no real gain |");
    println!("|---|---|---|---|---|---|");
    let worlds = [
        ("50 cases", Kind::Skill(50), 1000),
        ("15 cases", Kind::Skill(15), 1000),
        ("500 cases", Kind::Skill(500), 300),
        ("One number", Kind::Number, 1000),
        ("One number, seeded", Kind::SeededNumber, 1000),
        ("Local edits", Kind::Local, 1000),
    ];
    for (world, kind, runs) in worlds {
        let (gain, trials, empty) = climb(world, kind, "**race**", &Policy::default(), runs);
        if kind == Kind::Skill(50) {
            misses.require(gain >= 36.0, "a true gain of at least 36 points");
            misses.require(trials <= 4500.0, "at most 4,500 trials");
            misses.require(empty <= 20.0, "at most 20% of keeps with no real gain");
        }
        for (name, repeats) in [("greedy, 1 repeat", 1), ("greedy, 3 repeats", 3)] {
            let greedy = Policy { is_greedy: true, repeats: Some(repeats), ..Policy::default() };
            climb("", kind, name, &greedy, runs);
        }
    }
}

fn calibration(misses: &mut Misses) {
    println!("\n| No real effects | Claimed improved | Interval covers | Verdict's error | Search's error |");
    println!("|---|---|---|---|---|");
    // One coin flip is so noisy that the mean of 1,000 runs is itself uncertain by half a point.
    for (world, cases, runs) in [("50 cases", 50, 1000_u32), ("15 cases", 15, 1000), ("1 case", 1, 10_000)] {
        let mut claimed = 0;
        let mut intervals = 0;
        let mut covered = 0;
        let mut reported = Moments::default();
        let mut searched = Moments::default();
        for seed in 0..runs.into() {
            let mut run = Run::search(Kind::Null(cases), &Policy::default(), seed, PROPOSALS);
            let verdict = run.verdict(seed);
            let truth = run.world.truth(run.best);
            claimed += u32::from(verdict.status == VerdictStatus::Improved);
            // A run that kept nothing has no interval, so it does not count towards the coverage.
            if let Some([low, high]) = verdict.ci95 {
                intervals += 1;
                covered += u32::from((low..=high).contains(&run.gain()));
            }
            reported.add(100.0 * (verdict.best - truth));
            searched.add(100.0 * (run.race.estimate(run.best).expect("the winner was run").mean - truth));
        }
        let claimed = percent(claimed, runs);
        let covered = percent(covered, intervals);
        let reported = reported.mean;
        let searched = searched.mean;
        println!(
            "| {world} | {claimed:.1}% | {covered:.1}% of {intervals} | {reported:+.2} | {searched:+.2} |"
        );
        misses.require(claimed <= 5.0, &format!("{world}: at most 5% false claims"));
        misses.require(covered >= 93.0, &format!("{world}: at least 93% coverage"));
        misses.require(reported.abs() <= 1.0, &format!("{world}: a reported score within 1 point"));
    }
}

fn planted(misses: &mut Misses) {
    const RUNS: u32 = 1000;
    println!("\n| Planted gain | Kept | Kept and claimed | Search trials |");
    println!("|---|---|---|---|");
    for (world, even) in [("Every case gains 25 points", true), ("Half the cases gain 50", false)] {
        let mut kept = 0;
        let mut claimed = 0;
        let mut trials = Moments::default();
        for seed in 0..RUNS.into() {
            let mut run = Run::search(Kind::Planted { even }, &Policy::default(), seed, PROPOSALS);
            trials.add(run.world.trials as f64);
            if run.world.has_planted_gain(run.best) {
                kept += 1;
                claimed += u32::from(run.verdict(seed).status == VerdictStatus::Improved);
            }
        }
        let kept = percent(kept, RUNS);
        let claimed = percent(claimed, RUNS);
        println!("| {world} | {kept:.1}% | {claimed:.1}% | {:.0} |", trials.mean);
        misses.require(claimed >= 85.0, &format!("{world}: kept and claimed in at least 85% of runs"));
    }
}

/// Times whole searches, the simulated trials included, to show how the race's cost grows.
fn scaling() {
    let per_contest = |cases: usize, proposals: usize| {
        let start = Instant::now();
        Run::search(Kind::Null(cases), &Policy::default(), 0, proposals);
        start.elapsed().as_secs_f64() / proposals as f64
    };
    let small = per_contest(10_000, 20);
    let large = per_contest(100_000, 20);
    println!("\n10 times the cases (100,000): {:.1} times the time per contest, {large:.2} s", large / small);
    let few = per_contest(1000, 100);
    let many = per_contest(1000, 1000);
    println!("10 times the arms (1,000): {:.1} times the time per contest", many / few);
}

fn main() -> ExitCode {
    let mut misses = Misses::default();
    climbing(&mut misses);
    calibration(&mut misses);
    planted(&mut misses);
    scaling();
    for miss in &misses.0 {
        eprintln!("missed: {miss}");
    }
    if misses.0.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
