//! An experiment's progress, outcome and estimate, as text.

use std::time::Duration;

use anyhow::Result;

use super::words::{amount, plural};
use super::{MatrixTables, Row, cell, shorten, text_table};
use crate::experiment::{CellOutcome, CellStatus, Estimate, Experiment, estimate};
use crate::strategy::figure;

/// A cell's state, in a line.
pub fn cell_line(outcome: &CellOutcome) -> String {
    let detail = match (&outcome.error, outcome.board.best_objective) {
        (Some(error), _) => format!(": {}", shorten(error, 400)),
        (None, Some(score)) => format!(", score {}", figure(score)),
        _ => String::new(),
    };
    format!("{}: {}{detail}", outcome.cell.title(), outcome.status.name())
}

/// The lines that scripts read, the arms' table, and notes on the cells.
pub fn experiment_text(experiment: &Experiment, tables: &MatrixTables) -> Result<String> {
    let record = &tables.record;
    let mut text = format!(
        "experiment_dir={}\ntrial_count={}\naggregate_count={}\nfailed_count={}\n\n{}",
        experiment.dir.display(),
        tables.outcomes.len(),
        tables.aggregates.len(),
        record["failed_count"],
        arm_table(tables)
    );
    let open = tables.outcomes.iter().filter(|outcome| outcome.status != CellStatus::Finished);
    let (pending, begun): (Vec<_>, Vec<_>) = open.partition(|outcome| outcome.status == CellStatus::Pending);
    let mut notes: Vec<String> = begun.into_iter().map(cell_line).collect();
    if !pending.is_empty() {
        notes.push(format!("Cells not begun: {}", pending.len()));
    }
    for outcome in &tables.outcomes {
        if let Some(allowance) = outcome.allowance {
            notes.push(format!(
                "{}: {} a case, as the optimized harness cost {} baseline passes in {}{}",
                outcome.cell.title(),
                plural(allowance.samples as usize, "sample"),
                figure(allowance.cost_ratio),
                allowance.unit,
                if allowance.is_limited { "; `control.max_samples` held it below equal cost" } else { "" }
            ));
        }
    }
    if let Some(steps @ 1..) = record["unpriced_steps"].as_u64() {
        notes.push(format!(
            "The cost of {} is unknown, and is not in these dollars.",
            plural(steps as usize, "step")
        ));
    }
    if let Some(hypothesis) = record["hypothesis"].as_str() {
        let when = if experiment.registration.is_some() { "frozen beforehand" } else { "not frozen" };
        notes.push(format!("Hypothesis ({when}): {hypothesis}"));
    }
    if !notes.is_empty() {
        text += &format!("\n{}\n", notes.join("\n"));
    }
    if experiment.is_pilot {
        text += &format!(
            "\nThe whole matrix, at the prices seen:\n{}",
            estimate_text(&estimate(experiment.matrix)?)
        );
    }
    Ok(text)
}

fn arm_table(tables: &MatrixTables) -> String {
    let has_search = tables.aggregates.iter().any(|row| row["kind"] == "optimize");
    let columns = [
        ("group", "group"),
        ("config", "config"),
        ("cells", "trial_count"),
        ("finished", "finished_count"),
        ("failed", "failed_count"),
        ("improved", "improved_count"),
        (if has_search { "search" } else { "score" }, "mean_best_objective"),
        ("test", "mean_best_test_objective"),
        ("dollars", "spent_usd"),
    ];
    let show = |row: &Row, key: &str| match key {
        "improved_count" if row["kind"] != "optimize" => String::new(),
        // For an arm that does not search, this would only repeat the test score.
        "mean_best_objective" if row["kind"] != "optimize" && !row["mean_best_test_objective"].is_null() => {
            String::new()
        }
        // A harness that reports no cost is not known to be free.
        "spent_usd" if row[key] == 0.0 => String::new(),
        "spent_usd" => row[key].as_f64().map(amount).unwrap_or_default(),
        _ => cell(&row[key]),
    };
    let shown =
        columns.iter().filter(|(_, key)| tables.aggregates.iter().any(|row| !show(row, key).is_empty()));
    let shown: Vec<_> = shown.copied().collect();
    let line = |row: &Row| shown.iter().map(|(_, key)| show(row, key)).collect();
    text_table(&shown.iter().map(|(title, _)| *title).collect::<Vec<_>>(), tables.aggregates.iter().map(line))
}

/// The work and its cost, by arm.
pub fn estimate_text(arms: &[Estimate]) -> String {
    let sum = |of: fn(&Estimate) -> Option<u64>| arms.iter().map(of).sum::<Option<u64>>();
    let line = |names: [&str; 2], counts: [Option<u64>; 3], usd: Option<f64>, seconds: Option<f64>| {
        let time =
            |seconds: f64| humantime::format_duration(Duration::from_secs(seconds.ceil() as u64)).to_string();
        let costs = [usd.map(amount), seconds.map(time)];
        let figures = counts.map(|count| count.map(|count| count.to_string())).into_iter().chain(costs);
        names
            .map(String::from)
            .into_iter()
            .chain(figures.map(|it| it.unwrap_or("unknown".into())))
            .collect::<Vec<_>>()
    };
    let rows = arms.iter().map(|arm| {
        line(
            [&arm.group, &arm.config],
            [Some(arm.cells.into()), arm.trials, Some(arm.proposals)],
            arm.usd,
            arm.seconds,
        )
    });
    let total = line(
        ["total", ""],
        [sum(|arm| Some(arm.cells.into())), sum(|arm| arm.trials), sum(|arm| Some(arm.proposals))],
        arms.iter().map(|arm| arm.usd).sum(),
        arms.iter().map(|arm| arm.seconds).sum(),
    );
    let header = ["group", "config", "cells", "trials", "proposals", "dollars", "time with one job"];
    let note = match arms.iter().map(|arm| arm.trials_seen).min().unwrap_or(0) {
        0 => {
            "Prices come from earlier runs of the same files and settings; --pilot makes some cheaply.".into()
        }
        seen => format!(
            "Trials seen for the least known arm: {seen}. Other cases may cost more, and a pilot's time includes start-up."
        ),
    };
    format!("{}{note}\n", text_table(&header, rows.chain([total])))
}
