//! The page of a run.

use serde_json::{Value, json};

use super::changes::with_changes;
use super::details::{details, listing};
use super::document::embedded;
use super::space::share;
use super::{Page, effects, grid, metrics, roles, spend, verdict};
use crate::config::Mode;
use crate::report::RunView;
use crate::report::candidate::{Candidate, is_noisy};
use crate::report::chart::{self, Chart, Estimate, Front, Point, Unit};
use crate::report::mark::Mark;
use crate::run::CONTEXT_METRICS;
use crate::stats::{NOISE_SHARE, median};
use crate::store::{CandidateId, RunStatus, read_optional_json};
use crate::strategy::frontier;

/// When the project names no `pareto` axis, the score is plotted against the first of these metrics that is reported.
const COSTS: [&[&str]; 3] = [&["cost_usd", "tokens"], &CONTEXT_METRICS, &["seconds"]];
const MOST_WARNINGS: usize = 5;

impl Page {
    /// Makes the page of a run, which may be live or killed. A damaged file of trials gives a warning.
    pub fn of_run(run: &RunView) -> Self {
        let mode = &run.config.overrides.mode;
        let featured = roles::featured(run);
        let mut warnings = Vec::new();
        let is_noisy = is_noisy(run);
        let manifests = with_changes(run);
        let mut candidates = Vec::new();
        let mut listings = Vec::new();
        let mut records = Vec::new();
        for manifest in &manifests {
            let (candidate, trials) = Candidate::read(run, manifest, is_noisy, &mut warnings);
            let is_main = candidate.mark == Mark::Baseline || Some(manifest.candidate_id) == featured;
            let details = details(run, &candidate, trials, share(manifests.len(), is_main), &mut warnings);
            listings.push(listing(&details));
            records.push((manifest.candidate_id, embedded(&details)));
            // The random subsets of a pruning mean nothing one by one, so they are only in the list.
            if is_main || mode.has_search() {
                candidates.push(candidate);
            }
        }
        let pruning = read_optional_json(&run.dir.pruning_file()).unwrap_or_else(|error| {
            warnings.insert(0, format!("{error:#}"));
            None
        });
        warnings.truncate(MOST_WARNINGS);

        let mut charts = if mode.has_search() { search_charts(run, &candidates) } else { Vec::new() };
        charts.extend(verdict_chart(run));
        let grid = grid::of_run(&candidates);
        let values = json!({
            "title": run.dir.id(),
            "kind": roles::kind(mode),
            "objective": run.config.objective,
            "facts": facts(run),
            "has_search": mode.has_search(),
            "has_winner": mode.has_winner(),
            "is_minimized": run.config.direction.sign() < 0.0,
            "sides": roles::sides(run),
            "featured": featured,
            "doubts": verdict::doubts(run),
            "verdict": verdict::card(run),
            "stopping": verdict::ending(run),
            "error": run.board.error,
            "data_sets": effects::of_data_sets(run),
            "claims": effects::of_metrics(run),
            "pruning": pruning.as_ref().map(effects::of_parts),
            "count": manifests.len(),
            "has_grid": !grid.is_null(),
            "hides_trials": roles::is_verified_on_held_out(run),
            "has_intervals": candidates.iter().any(|one| one.interval.is_some()),
            "is_noisy": is_noisy,
            "metrics": metrics::table(run),
            "spend": spend::tiles(run),
        });
        let data = json!({"best": featured, "candidates": listings, "grids": [grid], "marks": marks()});
        let is_final = run.board.status != RunStatus::Running;
        Self { template: include_str!("assets/run.html"), values, data, records, charts, warnings, is_final }
    }
}

/// The line under the title.
fn facts(run: &RunView) -> Vec<String> {
    let maker = match &run.config.overrides.mode {
        Mode::Verify { against } => format!("verify --against {against}"),
        mode if mode.has_search() => format!("proposer: {}", run.backend_label()),
        mode => format!("{} {}", mode.command(), mode.studied_files().join(" ")),
    };
    let started = chrono::DateTime::parse_from_rfc3339(&run.config.started_at).ok();
    let started = started.map(|time| time.to_utc().format("%-d %b %Y, %H:%M UTC").to_string());
    let facts = [run.config.benchmark_name.clone(), maker].into_iter().chain(started);
    facts.filter(|fact| !fact.is_empty()).collect()
}

/// How the script draws each mark, by its name.
fn marks() -> Value {
    Mark::ALL.iter().filter_map(|mark| Some((json!(mark).as_str()?.to_owned(), json!(mark.look())))).collect()
}

fn search_charts(run: &RunView, candidates: &[Candidate]) -> Vec<Chart> {
    if candidates.is_empty() {
        return Vec::new();
    }
    let title = if run.config.direction.sign() > 0.0 { "Score" } else { "Score (lower is better)" };
    let best = run.best().map(|best| best.candidate_id);
    let mut charts = vec![chart::scores(candidates, title), chart::lineage(candidates, best)];
    charts.extend(trade_off(run, candidates, title));
    charts.extend(chart::spend(candidates));
    charts
}

fn verdict_chart(run: &RunView) -> Option<Chart> {
    let verdict = run.board.verdict.as_ref().filter(|it| it.best_candidate_id != CandidateId::BASELINE)?;
    let name = "The difference in score, with its 95% interval";
    let estimate = Estimate { name, value: verdict.delta?, interval: verdict.ci95? };
    Some(chart::difference(&estimate, run.config.direction.sign()))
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
