//! Runs the real race and verdict in simulated worlds whose true scores are known, and fails when a required figure
//! is missed. It is seeded, so `cargo bench --bench search` gives the same figures on every run.
//!
//! Arguments name the tables to make, as in `cargo bench --bench search -- climbing pruning`.

#[path = "search/pruning.rs"]
mod pruning;
#[path = "search/recorded.rs"]
mod recorded;
#[path = "search/run.rs"]
mod run;
#[expect(dead_code, unused_imports, reason = "the unit tests are compiled without their harness")]
#[path = "../src/stats/mod.rs"]
mod stats;
#[expect(dead_code, unused_imports, reason = "the benchmark uses part of the module")]
#[path = "../src/strategy/mod.rs"]
mod strategy;
#[path = "search/verdicts.rs"]
mod verdicts;
#[path = "search/world.rs"]
mod world;

use std::process::ExitCode;
use std::time::Instant;

use recorded::Recorded;
use run::{Search, Variant};
use stats::Moments;
use strategy::{Policy, Rules, Staging, VerdictStatus};
use world::Kind;

const RUNS: u64 = 500;
const A: Kind = Kind::Skill(50);
const B: Kind = Kind::Topics(1.0);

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

fn climbing(misses: &mut Misses, recorded: Option<&'static Recorded>) {
    println!("\n| World | Proposals | Cap on trials | True gain, points | Trials | First rules | Greedy |");
    println!("|---|---|---|---|---|---|---|");
    // The last two figures are the required gain, and the most trials that it may take.
    let mut rows = vec![
        ("A", A, 40, None, Some((36.0, 5000.0))),
        ("B", B, 40, None, Some((21.0, 6100.0))),
        ("A", A, 100, Some(1000), Some((11.0, 1000.0))),
        ("B", B, 100, Some(1000), Some((5.0, 1000.0))),
        ("B, small edits", Kind::Topics(0.4), 40, None, None),
        ("Rare gains", Kind::Rare, 40, None, None),
        ("Mostly harmful", Kind::Harmful, 40, None, None),
        ("Local edits", Kind::Local, 40, None, None),
        ("15 cases", Kind::Skill(15), 40, None, None),
        ("500 cases", Kind::Skill(500), 40, None, None),
        ("One number", Kind::Number, 40, None, None),
        ("One number, seeded", Kind::SeededNumber, 40, None, None),
    ];
    if let Some(world) = recorded.map(Kind::Recorded) {
        rows.extend([("Recorded", world, 40, None, None), ("Recorded", world, 100, Some(1500), None)]);
    }
    for (name, kind, proposals, cap, required) in rows {
        let runs = if kind.cases() > 100 { RUNS / 5 } else { RUNS };
        let with = |policy| Search { proposals, cap, policy, ..Search::new(kind) }.measure(runs);
        let now = with(Policy::default());
        let first = with(Policy { rules: Rules::First, ..Policy::default() });
        let greedy = with(Policy { is_greedy: true, ..Policy::default() });
        let cap = cap.map_or("none".into(), |cap| cap.to_string());
        println!(
            "| {name} | {proposals} | {cap} | **{now}** | {:.0} | {:.1} in {:.0} | {:.1} in {:.0} |",
            now.trials, first.gain, first.trials, greedy.gain, greedy.trials
        );
        if let Some((gain, trials)) = required {
            misses.require(
                now.gain >= gain && now.trials <= trials,
                &format!("{name}: {gain} points in {trials} trials"),
            );
        }
    }
    let unmeasured = Search { variant: Variant::KeepAll, ..Search::new(Kind::Topics(0.4)) }.measure(RUNS);
    println!("\nKeeping every small edit unmeasured gains {unmeasured}.");
}

/// Other ways to search, at the same cap on trials.
fn variants(recorded: Option<&'static Recorded>) {
    println!(
        "\n| World | Proposals | Trials | Default | Predicted fixes first | Near misses together | Frontier |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut rows = vec![
        ("A", A, 40, 5000),
        ("B", B, 40, 6100),
        ("B", B, 100, 1000),
        ("Local edits", Kind::Local, 40, 5000),
    ];
    rows.extend(recorded.map(|recorded| ("Recorded", Kind::Recorded(recorded), 40, 6500)));
    for (name, kind, proposals, cap) in rows {
        let cell = |variant| match (variant, kind) {
            (Variant::PredictedFirst, kind) if !matches!(kind, Kind::Topics(_)) => "-".into(),
            _ => Search { proposals, cap: Some(cap), variant, ..Search::new(kind) }.measure(RUNS).to_string(),
        };
        let cells =
            [Variant::Default, Variant::PredictedFirst, Variant::NearMisses, Variant::Frontier].map(cell);
        println!("| {name} | {proposals} | {cap} | {} |", cells.join(" | "));
    }
}

fn stages(misses: &mut Misses, recorded: &Recorded) {
    for (resample, tasks) in [(false, "The same 80 tasks"), (true, "80 tasks drawn anew")] {
        println!(
            "\n| {tasks}: true gain | Trials | Claimed | With a fixed size | Interval covers | Bias, points |"
        );
        println!("|---|---|---|---|---|---|");
        for (band, low, high) in verdicts::BANDS {
            let [now, fixed] = [Staging::AfterCases, Staging::Never]
                .map(|it| verdicts::figures(recorded, (low, high), it, resample, 2000));
            println!(
                "| {band} | {:.0} | {:.1}% | {:.1}% | {:.1}% | {:+.1} |",
                now.trials, now.claimed, fixed.claimed, now.covered, now.bias
            );
            misses
                .require(now.covered >= 93.0 && now.bias.abs() <= 1.0, &format!("{band}: coverage and bias"));
            if low == high {
                misses.require(
                    now.trials <= 240.0 && now.claimed <= 5.0,
                    "no gain: 240 trials and 5% false claims",
                );
            } else if low >= 0.0 {
                misses.require(now.claimed >= fixed.claimed - 3.0, &format!("{band}: power within 3 points"));
                misses.require(low < 20.0 || now.trials <= 160.0, "a large gain: at most 160 trials");
            }
        }
    }
}

fn pruning(misses: &mut Misses) {
    println!("\n| Twelve sections | Trials | All three named | An idle one flagged | All intervals cover |");
    println!("|---|---|---|---|---|");
    for (name, world) in pruning::WORLDS {
        let found = pruning::figures(world, 2000);
        println!(
            "| {name} | {} | {:.1}% | {:.1}% | {:.1}% |",
            found.trials, found.named, found.flagged, found.covered
        );
        misses.require(
            found.named >= 85.0 && found.flagged <= 5.0,
            &format!("{name}: 85% named and 5% flagged"),
        );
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
            let mut run = Search::new(Kind::Null(cases)).run(seed);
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
            let mut run = Search::new(Kind::Planted { even }).run(seed);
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
        Search { proposals, ..Search::new(Kind::Null(cases)) }.run(0);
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
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let recorded = Recorded::load().map(|recorded| &*Box::leak(Box::new(recorded)));
    if recorded.is_none() {
        println!("SKIPPED the recorded trials: set METAHARNESS_DATA to a folder that holds terminal-bench/");
    }
    let mut misses = Misses::default();
    let all =
        ["climbing", "variants", "stages", "pruning", "calibration", "planted", "scaling"].map(String::from);
    for table in if named.is_empty() { &all[..] } else { &named } {
        match table.as_str() {
            "climbing" => climbing(&mut misses, recorded),
            "variants" => variants(recorded),
            "stages" => recorded.into_iter().for_each(|recorded| stages(&mut misses, recorded)),
            "pruning" => pruning(&mut misses),
            "calibration" => calibration(&mut misses),
            "planted" => planted(&mut misses),
            "scaling" => scaling(),
            other => misses
                .require(false, &format!("there is no table `{other}`; name some of {}", all.join(", "))),
        }
    }
    for miss in &misses.0 {
        eprintln!("missed: {miss}");
    }
    if misses.0.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
