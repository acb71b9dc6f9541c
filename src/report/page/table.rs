//! The page of an experiment, or of anyone's table of trials.

use std::path::Path;

use serde_json::{Value, json};

use super::overview::{Overview, ranking};
use super::trade_offs::trade_offs;
use super::{Page, grid};
use crate::report::chart::numbered;
use crate::report::findings::Findings;
use crate::report::results::is_finished;
use crate::report::scores::ScoreFindings;
use crate::report::table::DisplayTable;
use crate::report::words::{A_IS_BETTER, B_IS_BETTER, dollars, plural};
use crate::report::{Results, cell};
use crate::stats::Analysis;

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
        let findings: Vec<Findings> = Findings::by_group(analysis).collect();
        let mut groups = Vec::new();
        let mut grids = Vec::new();
        for (nth, one) in findings.iter().enumerate() {
            let configs = || one.configs.iter().map(|config| (&*config.config, *config));
            let name = numbered("pass-rates", nth);
            charts.push(ranking(&name, configs()));
            grids.push(grid::of_configs(configs()));
            groups.push(json!({
                "name": (findings.len() > 1).then(|| one.group.unwrap_or("No group")),
                "verdict": verdict(one, results),
                "chart": name,
                "rates": one.scores_alone().is_none().then(|| one.rates()),
                "pairs": one.pairs().map(against),
                "scores": one.scores.as_ref().map(ScoreFindings::means),
                "score_pairs": one.scores.as_ref().and_then(ScoreFindings::pairs).map(against),
                "effort": one.effort(),
                "slices": one.slices(),
            }));
        }
        // Where every trial passes and gives a score, the pass rate of 100% is no achievement.
        let rated: Vec<_> = findings.iter().filter(|one| one.scores_alone().is_none()).collect();
        let overview = Overview::of(&rated);
        charts.extend(overview.as_ref().map(Overview::chart));
        grids.extend(Overview::of(&Vec::from_iter(&findings)).as_ref().map(Overview::grid));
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
            "leader": overview.as_ref().map(Overview::leader),
            "tasks": grids.last().map(|grid| json!({"total": grid["total"], "never": grid["totals"]["never"]})),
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

fn verdict(findings: &Findings, results: &Results) -> Value {
    let lines = findings.verdict();
    let (label, tone) = if findings.configs.len() == 1 {
        ("no comparison", "open")
    } else if results.has_caveats {
        ("read with care", "open")
    } else if findings.has_clear_winner() {
        ("clear winner", "good")
    } else {
        ("no clear winner", "open")
    };
    json!({"label": label, "tone": tone, "headline": lines[0], "lines": lines[1..]})
}

/// Comparisons of `b` with `a`, for a page that has no room for two long names in a row. `a` leaves the rows for
/// `captions`, which has one wherever it changes.
fn against(pairs: DisplayTable) -> Value {
    let heading = |name: &String| match name.as_str() {
        "b" => "config".to_owned(),
        "b - a" => "difference".to_owned(),
        _ => name.clone(),
    };
    let mut captions = Vec::new();
    let mut rows = Vec::new();
    let mut last = None;
    for row in &pairs.rows {
        let [a, b, finding, figures @ ..] = &row[..] else { continue };
        captions.push((last != Some(a)).then(|| format!("Against {a}")));
        last = Some(a);
        let finding = match finding.as_str() {
            A_IS_BETTER => "worse",
            B_IS_BETTER => "better",
            other => other,
        };
        rows.push(Vec::from_iter([b, finding].into_iter().chain(figures.iter().map(String::as_str))));
    }
    json!({"header": Vec::from_iter(pairs.header[1..].iter().map(heading)), "rows": rows, "captions": captions})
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
