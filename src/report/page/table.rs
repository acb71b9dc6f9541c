//! The page of an experiment, or of anyone's table of trials.

use std::path::Path;

use serde_json::{Value, json};

use super::{Page, grid};
use crate::report::chart::{self, Chart, Estimate, Front, Point, Unit};
use crate::report::findings::Findings;
use crate::report::results::is_finished;
use crate::report::scores::ScoreFindings;
use crate::report::table::DisplayTable;
use crate::report::words::{dollars, plural};
use crate::report::{Results, cell};
use crate::stats::{Analysis, Cost};

/// The keys of an experiment's cells and aggregates that are shown if they are there, with their headings.
const CELL_KEYS: [(&str, &str); 6] = [
    ("group", "group"),
    ("config", "config"),
    ("trial_index", "trial"),
    ("status", "status"),
    ("error", "error"),
    ("run_id", "run"),
];
const AGGREGATE_KEYS: [(&str, &str); 11] = [
    ("benchmark_name", "project"),
    ("config", "config"),
    ("backend", "backend"),
    ("budget", "budget"),
    ("trial_count", "cells"),
    ("failed_count", "failed"),
    ("improved_count", "improved"),
    ("mean_best_objective", "mean score"),
    ("sd_best_objective", "sd"),
    ("mean_best_test_objective", "held out"),
    ("spent_usd", "usd"),
];

impl Page {
    /// `path` is the table's file or the experiment's folder.
    pub fn of_table(path: &Path, results: &Results, analysis: &Analysis) -> Self {
        let mut charts = trade_offs(analysis);
        let trade_offs: Vec<String> = charts.iter().map(|chart| chart.name.clone()).collect();
        let mut groups = Vec::new();
        let mut grids = Vec::new();
        for (nth, findings) in Findings::by_group(analysis).enumerate() {
            let mut rates: Vec<Estimate> = findings
                .configs
                .iter()
                .map(|config| Estimate {
                    name: &config.config,
                    value: config.pass_rate,
                    interval: config.wilson95,
                })
                .collect();
            rates.sort_by(|a, b| b.value.total_cmp(&a.value));
            let name = numbered("pass-rates", nth);
            charts.push(chart::pass_rates(&name, &rates));
            grids.push(grid::of_configs(&findings.configs));
            let lines = findings.verdict();
            let others = findings.configs.len() - 1;
            let (label, tone) = if others == 0 {
                ("no comparison", "open")
            } else if results.has_caveats {
                ("read with care", "open")
            } else if findings.has_clear_winner() {
                ("clear winner", "good")
            } else {
                ("no clear winner", "open")
            };
            groups.push(json!({
                "name": findings.group.filter(|_| analysis.frontiers.len() > 1),
                "verdict": {"label": label, "tone": tone, "headline": lines[0], "lines": lines[1..]},
                "chart": name,
                "rates": findings.rates(),
                "pairs": findings.pairs(),
                "scores": findings.scores.as_ref().map(ScoreFindings::means),
                "score_pairs": findings.scores.as_ref().and_then(ScoreFindings::pairs),
                "effort": findings.effort(),
                "slices": findings.slices(),
            }));
        }
        let experiment = &results.experiment;
        let mut cells: Vec<&Value> = results.cells().iter().collect();
        cells.sort_by_key(|cell| (cell["error"].is_null(), is_finished(cell)));
        let frozen = if experiment["frozen"].is_null() { "not frozen" } else { "frozen beforehand" };
        let facts = [plural(analysis.configs.len(), "configuration"), plural(results.trials.len(), "trial")];
        let facts = facts.into_iter().chain(spent(experiment, analysis));
        let values = json!({
            "title": path.file_name().unwrap_or_default().to_string_lossy(),
            "kind": if experiment.is_null() { "Table of trials" } else { "Experiment" },
            "objective": experiment["hypothesis"].as_str().map(|words| format!("Hypothesis ({frozen}): {words}")),
            "facts": facts.collect::<Vec<_>>(),
            "groups": groups,
            "trade_offs": trade_offs,
            "cells": table_of(cells.iter().copied(), &CELL_KEYS),
            "has_open_cells": !cells.iter().all(|cell| is_finished(cell)),
            "aggregates": table_of(experiment["aggregates"].as_array().into_iter().flatten(), &AGGREGATE_KEYS),
        });
        Self {
            template: include_str!("assets/table.html"),
            values,
            data: json!({"grids": grids}),
            records: Vec::new(),
            charts,
            warnings: results.warnings.clone(),
            is_final: !experiment["completed_at"].is_null(),
        }
    }
}

fn numbered(name: &str, nth: usize) -> String {
    if nth == 0 { name.into() } else { format!("{name}-{}", nth + 1) }
}

fn table_of<'a>(records: impl Iterator<Item = &'a Value>, keys: &[(&str, &str)]) -> Option<DisplayTable> {
    let row = |record: &Value| {
        keys.iter()
            .map(|&(key, heading)| {
                (heading.to_owned(), Some(cell(&record[key])).filter(|text| !text.is_empty()))
            })
            .collect()
    };
    Some(DisplayTable::of(records.map(row))).filter(|table| !table.header.is_empty())
}

/// The charts of pass rate against cost. Groups with the same kind of cost share a chart, a few at a time.
fn trade_offs(analysis: &Analysis) -> Vec<Chart> {
    let mut charts = Vec::new();
    for cost in Cost::ALL {
        let fronts =
            analysis.frontiers.iter().filter(|frontier| frontier.cost == Some(cost)).map(|frontier| {
                let points =
                    analysis.configs.iter().filter(|config| config.group == frontier.group).filter_map(
                        |config| {
                            let name = config.config.clone();
                            let on_frontier = config.on_frontier;
                            Some(Point {
                                name,
                                candidate: None,
                                cost: cost.of(config)?,
                                score: config.pass_rate,
                                on_frontier,
                            })
                        },
                    );
                let noise = (frontier.noise_cost.unwrap_or(0.0), frontier.noise_pass_rate);
                Front {
                    name: frontier.group.clone().filter(|_| analysis.frontiers.len() > 1),
                    points: points.collect(),
                    noise,
                }
            });
        let axis = match cost {
            Cost::Seconds => ("Median seconds per trial", Unit::Plain),
            Cost::Usd => ("Median cost per trial", Unit::Dollars),
            Cost::Tokens => ("Median tokens per trial", Unit::Plain),
        };
        for fronts in fronts.filter(|front| !front.points.is_empty()).collect::<Vec<_>>().chunks(Front::MOST)
        {
            charts.push(chart::pareto(
                &numbered("pareto", charts.len()),
                fronts,
                axis,
                ("Pass rate", Unit::Rate),
                true,
            ));
        }
    }
    charts
}

/// What was spent. An experiment's own total is used if there is one, because it includes the searches, which no
/// trial of its table shows.
fn spent(experiment: &Value, analysis: &Analysis) -> Option<String> {
    let (usd, is_partial) = match experiment.get("spent_usd") {
        Some(usd) => (usd.as_f64(), experiment["unpriced_steps"].as_u64() > Some(0)),
        None => (
            analysis.configs.iter().filter_map(|config| config.total_cost_usd).reduce(|a, b| a + b),
            analysis.configs.iter().any(|config| config.unpriced_trials > 0),
        ),
    };
    Some(format!("{}{} spent", if is_partial { "at least " } else { "" }, dollars(usd?)))
}
