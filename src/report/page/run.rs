//! The page of a run.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::details::{details, listing, share, shown};
use super::document::embedded;
use super::{Page, grid};
use crate::agent::REVISER;
use crate::config::Mode;
use crate::report::candidate::{Candidate, is_noisy};
use crate::report::chart::{self, Chart, Estimate, Front, Point, Unit};
use crate::report::mark::Mark;
use crate::report::table::{DisplayTable, named};
use crate::report::words::{dollars, plural};
use crate::report::{RunView, spending, stopping, verdict_lines};
use crate::run::CONTEXT_METRICS;
use crate::stats::{NOISE_SHARE, median};
use crate::store::{Manifest, Outcome, RunStatus, read_journal};
use crate::strategy::{VerdictStatus, figure, frontier, signed};

/// When the project names no `pareto` axis, the score is plotted against the first of these metrics that is reported.
const COSTS: [&[&str]; 3] = [&["cost_usd", "tokens"], &CONTEXT_METRICS, &["seconds"]];
const MOST_WARNINGS: usize = 5;

impl Page {
    /// Makes the page of a run, which may be live or killed. A damaged file of trials gives a warning.
    pub fn of_run(run: &RunView) -> Self {
        let best = run.best().map(|best| best.candidate_id);
        let sign = run.config.direction.sign();
        let mut warnings = Vec::new();
        let is_noisy = is_noisy(run);
        let mut candidates = Vec::new();
        let mut listings = Vec::new();
        let mut records = Vec::new();
        for manifest in &run.manifests {
            let (candidate, trials) = Candidate::read(run, manifest, is_noisy, &mut warnings);
            let is_main = candidate.mark == Mark::Baseline || Some(manifest.candidate_id) == best;
            let details = details(run, &candidate, trials, share(run.manifests.len(), is_main));
            candidates.push(candidate);
            listings.push(listing(&details));
            records.push((manifest.candidate_id, embedded(&details)));
        }
        warnings.truncate(MOST_WARNINGS);

        let title = if sign > 0.0 { "Score" } else { "Score (lower is better)" };
        let mut charts = Vec::new();
        if !candidates.is_empty() {
            charts.extend([chart::scores(&candidates, title), chart::lineage(&candidates, best)]);
        }
        charts.extend(trade_off(run, &candidates, title).into_iter().chain(chart::spend(&candidates)));
        if let Some(verdict) = &run.board.verdict
            && verdict.best_candidate_id.0 > 0
            && let Some(value) = verdict.delta
            && let Some(interval) = verdict.ci95
        {
            let name = "The winner's difference from the baseline, with its 95% interval";
            charts.push(chart::difference(&Estimate { name, value, interval }, sign));
        }
        let grid = grid::of_run(&candidates, sign);
        let started = chrono::DateTime::parse_from_rfc3339(&run.config.started_at).ok();
        let mode = &run.config.overrides.mode;
        let maker = if mode.has_search() {
            format!("proposer: {}", run.backend_label())
        } else {
            mode.command().into()
        };
        let facts = [run.config.benchmark_name.clone(), maker]
            .into_iter()
            .chain(started.map(|time| time.to_utc().format("%-d %b %Y, %H:%M UTC").to_string()));
        let values = json!({
            "has_winner": mode.has_winner(),
            "title": run.dir.id(),
            "kind": "Run",
            "objective": run.config.objective,
            "facts": facts.filter(|fact| !fact.is_empty()).collect::<Vec<_>>(),
            "verdict": verdict(run),
            "stopping": stopping(run),
            "error": run.board.error,
            "count": candidates.len(),
            "has_grid": !grid.is_null(),
            "has_intervals": candidates.iter().any(|one| one.interval.is_some()),
            "is_noisy": is_noisy,
            "metrics": metrics(run),
            "spend": spend(run),
        });
        let marks: serde_json::Map<_, _> = Mark::ALL
            .iter()
            .filter_map(|mark| Some((json!(mark).as_str()?.into(), json!(mark.look()))))
            .collect();
        let data = json!({"best": best, "candidates": listings, "grids": [grid], "marks": marks});
        let is_final = run.board.status != RunStatus::Running;
        Self { template: include_str!("assets/run.html"), values, data, records, charts, warnings, is_final }
    }
}

/// The verdict as the terminal prints it, split into a label, a headline and further lines, with the figures that it
/// rests on.
fn verdict(run: &RunView) -> Value {
    let lines = verdict_lines(run);
    let Some(verdict) = &run.board.verdict else {
        let (label, why) = match run.board.status {
            RunStatus::Running => ("not yet", "The run is still going, so there is no verdict yet."),
            RunStatus::Finished => ("none", "This run was stored without a verdict."),
            RunStatus::Interrupted => ("none", "The run was interrupted before its verdict."),
            RunStatus::Failed => ("none", "The run failed before its verdict."),
        };
        let lead = run.best().filter(|best| best.outcome == Outcome::Keep).zip(run.baseline()).and_then(|(best, baseline)| {
            Some(format!(
                "{} leads with {} against the baseline's {}. Those scores chose it, so they flatter it and do not show that it is better.",
                best.candidate_id,
                figure(best.objective?),
                figure(baseline.objective?)
            ))
        });
        let reason = lines[0].strip_prefix("Verdict: none. ").map(String::from);
        let lines: Vec<String> = reason.into_iter().chain(lead).chain(lines[1..].iter().cloned()).collect();
        return json!({"label": label, "tone": "open", "headline": why, "lines": lines});
    };

    let headline = lines[0].split_once(". ").map_or(lines[0].as_str(), |(_, rest)| rest);
    let tone = match verdict.status {
        VerdictStatus::Improved => "good",
        VerdictStatus::Regressed => "bad",
        VerdictStatus::Inconclusive | VerdictStatus::Unchanged => "open",
    };
    let figures = [
        ("Baseline".to_owned(), verdict.baseline.map(figure)),
        (verdict.best_candidate_id.to_string(), verdict.best.map(figure)),
        ("Difference".to_owned(), verdict.delta.map(signed)),
    ];
    let figures: Vec<_> =
        figures.into_iter().filter(|(_, value)| value.is_some() && verdict.best_candidate_id.0 > 0).collect();
    json!({"label": verdict.status, "tone": tone, "headline": headline, "lines": lines[1..], "figures": figures})
}

/// The fully scored candidates against one cost.
fn trade_off(run: &RunView, candidates: &[Candidate], title: &str) -> Option<Chart> {
    let scored: Vec<_> = candidates
        .iter()
        .filter(|one| !matches!(one.mark, Mark::Partial | Mark::Same) && one.score().is_some())
        .collect();
    let chosen = run.config.config["pareto"].as_object().into_iter().flatten();
    let chosen =
        chosen.filter(|(name, _)| *name != "score").map(|(name, way)| (name.as_str(), way == "maximize"));
    let having = |name: &str| {
        scored
            .iter()
            .filter(|one| one.manifest.deciding_metrics().get(name).is_some_and(|&cost| cost != 0.0))
            .count()
    };
    let (name, is_gain) = chosen
        .chain(COSTS.concat().into_iter().map(|name| (name, false)))
        .find(|(name, _)| having(name) > 1)?;
    let point = |one: &&Candidate| {
        let id = one.manifest.candidate_id;
        let cost = *one.manifest.deciding_metrics().get(name)?;
        Some(Point {
            name: id.to_string(),
            candidate: Some(id),
            cost,
            score: one.score()?,
            on_frontier: false,
        })
    };
    let mut points: Vec<Point> = scored.iter().filter_map(point).collect();
    let merit = |point: &Point| {
        vec![
            Some(point.score * run.config.direction.sign()),
            Some(if is_gain { point.cost } else { -point.cost }),
        ]
    };
    for at in frontier(&points.iter().map(merit).collect::<Vec<_>>()) {
        points[at].on_frontier = true;
    }
    let noise = (
        NOISE_SHARE * median(points.iter().map(|point| point.cost.abs()))?,
        median(scored.iter().filter_map(|one| one.interval).map(|[low, high]| (high - low) / 2.0))
            .unwrap_or(0.0),
    );
    let axis = format!("Mean {name} per trial ({} is better)", if is_gain { "higher" } else { "lower" });
    Some(chart::pareto(
        "pareto",
        &[Front { name: None, points, noise }],
        (&axis, Unit::Plain),
        (title, Unit::Plain),
        !is_gain,
    ))
}

/// Every metric of the baseline and the best, whatever reported it.
fn metrics(run: &RunView) -> Option<DisplayTable> {
    let baseline = run.baseline()?;
    let best = run.best().filter(|best| best.candidate_id != baseline.candidate_id);
    let sets = [
        Some(&baseline.test_metrics),
        best.map(|best| &best.test_metrics),
        Some(baseline.deciding_metrics()),
        best.map(Manifest::deciding_metrics),
    ];
    let names: BTreeSet<&String> =
        sets.iter().flatten().flat_map(|metrics| shown(metrics)).map(|(name, _)| name).collect();
    let row = |name: &String| {
        let [a, b, c, d] = sets.map(|metrics| metrics?.get(name).copied().map(figure));
        named([
            ("metric", Some(name.clone())),
            ("baseline, held out", a),
            ("best, held out", b),
            ("baseline, in search", c),
            ("best, in search", d),
        ])
    };
    Some(DisplayTable::of(names.into_iter().take(200).map(row))).filter(|table| !table.rows.is_empty())
}

/// The tiles about spending, each with a name, a figure and a note. An unknown amount is never shown as zero.
fn spend(run: &RunView) -> Vec<[String; 3]> {
    let mut proposals = None::<f64>;
    let mut trials = None::<f64>;
    let journal = read_journal(&run.dir.spend_file(), |entry: Value| {
        // A model call has a line of its own in the journal, with dollars but with no units.
        let usd = entry["usd"].as_f64().unwrap_or(0.0);
        if entry["units"].as_u64() > Some(0) || usd > 0.0 {
            let is_revision =
                matches!(run.config.overrides.mode, Mode::Refine(_)) && entry["on"]["trials"] == REVISER;
            let sum = if entry["on"] == "proposal" || is_revision { &mut proposals } else { &mut trials };
            *sum.get_or_insert(0.0) += usd;
        }
    });
    if journal.is_err() || proposals.is_none() {
        proposals = run.manifests.iter().filter_map(|manifest| manifest.cost_usd).reduce(|a, b| a + b);
        trials = trials.filter(|_| journal.is_ok());
    }
    let parts = [("proposals", proposals), ("trials", trials)];
    let parts: Vec<String> =
        parts.iter().filter_map(|(what, usd)| Some(format!("{} on {what}", dollars((*usd)?)))).collect();
    let total = spending(&run.board);
    let (total, unknown) = total.split_once(' ').unwrap_or((&total, ""));
    let note = parts
        .iter()
        .map(String::as_str)
        .chain(Some(unknown).filter(|words| !words.is_empty()))
        .collect::<Vec<_>>()
        .join(", ");
    let mut tiles = vec![[
        "Spent".into(),
        total.into(),
        if note.is_empty() && run.board.spent_usd.is_none() { "No cost was reported".into() } else { note },
    ]];

    let sum = |count: fn(&Manifest) -> Option<u64>| {
        run.manifests.iter().filter_map(count).reduce(u64::saturating_add)
    };
    if let (Some(input), Some(output)) = (sum(|one| one.token_input), sum(|one| one.token_output)) {
        tiles.push([
            "Proposer's tokens".into(),
            grouped(input.saturating_add(output)),
            format!("{} in, {} out", grouped(input), grouped(output)),
        ]);
    }
    if let Some(count) = sum(|one| Some(one.trial_count as u64)).filter(|&count| count > 0) {
        tiles.push([
            "Trials in the search".into(),
            grouped(count),
            format!("over {}", plural(run.manifests.len(), "candidate")),
        ]);
    }
    if let Some(seconds) = run.board.completed_at.as_deref().and_then(|time| run.seconds_until(time)) {
        let time = humantime::format_duration(Duration::from_secs(seconds.ceil() as u64));
        tiles.push(["Time".into(), time.to_string(), "from start to end".into()]);
    }
    tiles
}

fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}
