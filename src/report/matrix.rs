//! An experiment's tables, written anew from its runs: a row per cell, per arm and per scored trial.

use anyhow::Result;
use serde_json::{Value, json};

use super::inert::for_spreadsheet;
use super::{Row, RunView, summary, tsv};
use crate::experiment::{CellOutcome, CellStatus, Experiment, Kind, results};
use crate::store::{now, write_bytes, write_json};
use crate::strategy::tidy;

#[rustfmt::skip]
const TRIAL_COLUMNS: &[&str] = &[
    "experiment_id", "benchmark_name", "project_dir", "backend", "backend_label", "model", "budget", "trial_index",
    "run_id", "run_dir", "best_candidate_id", "best_candidate_outcome", "best_objective", "best_test_objective",
    "baseline_objective", "improved", "search_mode", "selection_policy", "proposal_batch_size", "candidate_count",
    "keep_candidate_count", "discard_candidate_count", "crash_candidate_count", "timeout_candidate_count",
    "scope_violation_candidate_count", "class_violation_candidate_count", "leakage_violation_candidate_count",
    "duration_seconds", "time_to_first_improvement_seconds", "proposal_timeout_seconds", "use_oss", "local_provider",
    "group", "config", "kind", "status", "error", "seed", "verdict_status", "verdict_delta", "verdict_p_value",
    "spent_usd", "unpriced_steps",
];

/// The keys of an arm's row, in order.
#[rustfmt::skip]
pub const AGGREGATE_COLUMNS: &[&str] = &[
    "benchmark_name", "backend", "backend_label", "model", "budget", "trial_count", "improved_count", "success_rate",
    "mean_best_objective", "mean_best_test_objective", "max_best_objective", "mean_duration_seconds",
    "mean_time_to_first_improvement_seconds", "timeout_run_rate", "crash_run_rate", "scope_violation_run_rate",
    "class_violation_run_rate", "leakage_violation_run_rate", "mean_keep_candidate_count",
    "group", "config", "kind", "finished_count", "failed_count", "sd_best_objective", "spent_usd", "unpriced_steps",
];

/// What an experiment's folder says at one moment.
pub struct MatrixTables<'a> {
    pub outcomes: Vec<CellOutcome<'a>>,
    pub aggregates: Vec<Row>,
    /// The content of `experiment.json`.
    pub record: Value,
}

fn ordered(columns: &[&str], row: &Value) -> Row {
    columns.iter().map(|&column| (column.to_owned(), row[column].clone())).collect()
}

fn trial_row(experiment: &Experiment, outcome: &mut CellOutcome) -> Row {
    let cell = &outcome.cell;
    let arm = outcome.cell.arm;
    let mut view = None;
    if cell.run.path().exists() {
        match RunView::open(cell.run.clone()) {
            Ok(opened) => view = Some(opened),
            Err(error) => {
                outcome.status = CellStatus::Failed;
                outcome.error = Some(format!("{error:#}"));
            }
        }
    }
    let mut row = view.as_ref().map(summary).unwrap_or_default();
    if arm.kind != Kind::Optimize || view.is_none() {
        row.insert("backend_label".into(), arm.backend().unwrap_or(&arm.name).into());
    }
    if arm.is_only_tested() && !experiment.is_pilot {
        row.insert("best_test_objective".into(), row.get("best_objective").cloned().unwrap_or_default());
    }
    let own = json!({
        "experiment_id": experiment.id(), "benchmark_name": arm.benchmark(),
        "project_dir": arm.project().dir.to_string_lossy(), "backend": arm.backend(), "model": arm.model(),
        "budget": view.as_ref().map_or(arm.project().config.default_budget, |view| view.config.budget),
        "trial_index": cell.trial, "run_id": cell.run.id(), "group": arm.group, "config": arm.name, "kind": arm.kind,
        "status": outcome.status, "error": outcome.error, "seed": view.as_ref().map(|view| view.config.seed),
    });
    row.extend(own.as_object().cloned().unwrap_or_default());
    ordered(TRIAL_COLUMNS, &Value::Object(row))
}

/// Rates are over all of an arm's cells, failed ones included. Means are over the finished ones.
fn aggregate_row(rows: &[Row]) -> Row {
    let finished: Vec<&Row> = rows.iter().filter(|row| row["status"] == "finished").collect();
    let values = |key: &str| finished.iter().filter_map(|row| row[key].as_f64()).collect::<Vec<f64>>();
    let mean = |key: &str| {
        let values = values(key);
        (!values.is_empty()).then(|| tidy(values.iter().sum::<f64>() / values.len() as f64))
    };
    let rate = |outcome: &str| {
        let key = format!("{outcome}_candidate_count");
        rows.iter().filter(|row| row[&key].as_u64() > Some(0)).count() as f64 / rows.len() as f64
    };
    let scores = values("best_objective");
    let improved = finished.iter().filter(|row| row["improved"] == true).count();
    let sd = mean("best_objective").filter(|_| scores.len() > 1).map(|mean| {
        let squares: f64 = scores.iter().map(|score| tidy(score - mean).powi(2)).sum();
        tidy((squares / (scores.len() - 1) as f64).sqrt())
    });
    let mut row = Value::Object((*finished.first().unwrap_or(&&rows[0])).clone());
    let totals = json!({
        "trial_count": rows.len(), "improved_count": improved, "success_rate": improved as f64 / rows.len() as f64,
        "mean_best_objective": mean("best_objective"), "mean_best_test_objective": mean("best_test_objective"),
        "max_best_objective": scores.iter().copied().reduce(f64::max),
        "mean_duration_seconds": mean("duration_seconds"),
        "mean_time_to_first_improvement_seconds": mean("time_to_first_improvement_seconds"),
        "timeout_run_rate": rate("timeout"), "crash_run_rate": rate("crash"),
        "scope_violation_run_rate": rate("scope_violation"), "class_violation_run_rate": rate("class_violation"),
        "leakage_violation_run_rate": rate("leakage_violation"),
        "mean_keep_candidate_count": mean("keep_candidate_count"), "finished_count": finished.len(),
        "failed_count": rows.iter().filter(|row| row["status"] == "failed").count(), "sd_best_objective": sd,
        "spent_usd": spent(rows), "unpriced_steps": unpriced(rows),
    });
    crate::input::merge_json(&mut row, &totals);
    ordered(AGGREGATE_COLUMNS, &row)
}

fn spent(rows: &[Row]) -> Option<f64> {
    rows.iter().filter_map(|row| row["spent_usd"].as_f64()).reduce(|a, b| a + b).map(tidy)
}

fn unpriced(rows: &[Row]) -> u64 {
    rows.iter().filter_map(|row| row["unpriced_steps"].as_u64()).sum()
}

fn csv(columns: &[&str], rows: &[Row]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|&column| match &row[column] {
            Value::Null => String::new(),
            Value::String(text) => for_spreadsheet(text),
            other => other.as_f64().map_or_else(|| other.to_string(), |number| number.to_string()),
        }))?;
    }
    Ok(writer.into_inner()?)
}

fn cell_record(outcome: &CellOutcome) -> Value {
    let cell = &outcome.cell;
    let arm = outcome.cell.arm;
    json!({
        "group": arm.group, "config": arm.name, "kind": arm.kind, "trial_index": cell.trial, "run_id": cell.run.id(),
        "run_dir": cell.run.path().exists().then(|| cell.run.path().to_string_lossy()),
        "status": outcome.status, "error": outcome.error, "spent_usd": outcome.board.spent_usd,
        "control": outcome.allowance,
    "caveats": outcome.caveats(),
    })
}

/// Writes the experiment's files. `has_stopped` says that no cell is about to run.
pub fn write_matrix_tables<'a>(experiment: &Experiment<'a>, has_stopped: bool) -> Result<MatrixTables<'a>> {
    let spec = &experiment.matrix.spec;
    let arms = &experiment.matrix.arms;
    let mut outcomes = experiment.outcomes()?;
    let (columns, results) = results(&mut outcomes);
    let trials: Vec<Row> = outcomes.iter_mut().map(|outcome| trial_row(experiment, outcome)).collect();
    let same_arm = |a: &Row, b: &Row| (&a["group"], &a["config"]) == (&b["group"], &b["config"]);
    let aggregates: Vec<Row> = trials.chunk_by(same_arm).map(aggregate_row).collect();
    let file = |name: &str| experiment.dir.join(name);
    let path = |name: &str| file(name).to_string_lossy().into_owned();
    let count = |status| outcomes.iter().filter(|outcome| outcome.status == status).count();
    let status = match (count(CellStatus::Finished), count(CellStatus::Failed)) {
        (finished, _) if finished == outcomes.len() => "finished",
        _ if !has_stopped => "running",
        (_, 1..) => "failed",
        _ => "incomplete",
    };
    let frozen = experiment.registration.as_ref();
    let backends: indexmap::IndexSet<_> = arms.iter().filter_map(|arm| arm.backend()).collect();
    let record = json!({
        "experiment_dir": experiment.dir.to_string_lossy(), "experiment_id": experiment.id(),
        "started_at": experiment.started_at, "completed_at": has_stopped.then(now),
        "project_dirs": spec.project_dirs.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "backends": backends, "budgets": spec.budgets,
        "trial_count": if experiment.is_pilot { 1 } else { spec.trials() }, "models": spec.models,
        "config_path": spec.file().map(|file| file.to_string_lossy()),
        "config_payload": spec.source.as_ref().map(|(_, payload)| payload),
        "run_dirs": trials.iter().map(|row| &row["run_dir"]).filter(|dir| !dir.is_null()).collect::<Vec<_>>(),
        "trials": trials, "aggregates": aggregates,
        "paths": {
            "metadata_json": path("experiment.json"), "trials_json": path("trials.json"),
            "aggregates_json": path("aggregates.json"), "trials_tsv": path("trials.tsv"),
            "aggregates_tsv": path("aggregates.tsv"), "results_csv": path("results.csv"),
        },
        "status": status, "pilot": experiment.is_pilot,
        "hypothesis": frozen.map(|frozen| &frozen.hypothesis).or(spec.hypothesis.as_ref()),
        "frozen": frozen.map(|frozen| {
            json!({"frozen_at": frozen.frozen_at, "git_tag": frozen.git_tag, "git_commit": frozen.git_commit})
        }),
        "max_usd": experiment.max_usd(), "spent_usd": spent(&trials), "unpriced_steps": unpriced(&trials),
        "finished_count": count(CellStatus::Finished), "failed_count": count(CellStatus::Failed),
        "cells": outcomes.iter().map(cell_record).collect::<Vec<_>>(),
    });
    write_bytes(&file("results.csv"), &csv(&columns, &results)?)?;
    for (name, columns, rows) in
        [("trials", TRIAL_COLUMNS, &trials), ("aggregates", AGGREGATE_COLUMNS, &aggregates)]
    {
        write_json(&file(&format!("{name}.json")), rows, false)?;
        write_bytes(&file(&format!("{name}.tsv")), tsv(columns, rows).as_bytes())?;
    }
    write_json(&file("experiment.json"), &record, has_stopped)?;
    Ok(MatrixTables { outcomes, aggregates, record })
}
