//! Reads a file with a row for each trial, and warns of what is probably a mistake in it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::cells::{Notation, Unit, flag, label, labels, normalized_label};
use crate::input::{Row, TableFile, TableFormat, as_text, invalid};
use crate::stats::{Observation, TrialRow, Trials};

const COLUMNS: [&str; 16] = [
    "config",
    "task",
    "passed",
    "group",
    "repeat",
    "seed",
    "seconds",
    "tokens",
    "cost_usd",
    "turns",
    "first_attempt_passed",
    "planned",
    "tags",
    "score",
    "minimize",
    "search",
];
const REQUIRED: usize = 3;
/// The positions of the numeric columns.
const NUMBERS: [(usize, Unit); 4] =
    [(6, Unit::Seconds), (7, Unit::Count), (8, Unit::Dollars), (9, Unit::Count)];
const SCORE: (usize, Unit) = (13, Unit::Score);

/// The file's trials, and the warnings about them.
pub(super) fn read_trials(path: &Path) -> Result<(Trials, Vec<String>)> {
    let format = TableFormat::default();
    let file = TableFile::open(path, &format)?;
    let each_row =
        |take: &mut dyn FnMut(Row)| file.each_row(&COLUMNS[..REQUIRED], &COLUMNS[REQUIRED..], take);
    // The last row may settle what a comma means in the first, and all rows at once would fill the memory.
    let mut notation = Notation::default();
    each_row(&mut |row| {
        NUMBERS.iter().chain(&[SCORE]).for_each(|&(at, unit)| notation.learn(&row.cells[at], unit));
    })?;

    let mut trials = Trials::default();
    let mut error = None;
    let mut score_fault = None;
    each_row(&mut |row| match observation(&row.cells, &notation) {
        Ok(trial) => {
            let (score, minimize) = score_of(&row, &notation).unwrap_or_else(|fault| {
                score_fault.get_or_insert(fault);
                (None, false)
            });
            trials.push(Observation { score, minimize, ..trial });
        }
        Err(problem) => _ = error.get_or_insert_with(|| format!("{}: {problem}", row.place)),
    })?;
    if let Some(error) = error {
        return Err(invalid!("{}: {error}", path.display()));
    }

    let mut warnings = likely_mistakes(&trials);
    // This is only a warning, because other tools put grades and words in a `score` column.
    if let Some(fault) = score_fault {
        trials.drop_scores(|_| true);
        warnings.push(fault);
    }
    if let Some(copy) = trials.first_copy() {
        let mut at = 0;
        each_row(&mut |Row { place, .. }| {
            if at == copy {
                warnings.push(format!(
                    "{place} has the config, task and repeat of an earlier one; both count, so remove it if it is a copy"
                ));
            }
            at += 1;
        })?;
    }
    Ok((trials, warnings))
}

fn explain(cells: &[Value], at: usize, problem: &str) -> String {
    let text: String = as_text(&cells[at]).chars().take(60).collect();
    format!("`{text}` in the column `{}` {problem}", COLUMNS[at])
}

fn observation(cells: &[Value], notation: &Notation) -> Result<Observation, String> {
    let empty = |at: usize, fix: &str| format!("`{}` has no value; {fix}, or remove the row", COLUMNS[at]);
    let name = |at: usize| label(&cells[at]).ok_or_else(|| empty(at, "fill it in"));
    let yes = |at: usize| flag(&cells[at]).map_err(|problem| explain(cells, at, &problem));
    let [seconds, tokens, cost_usd, turns] = NUMBERS
        .map(|(at, unit)| notation.number(&cells[at], unit).map_err(|problem| explain(cells, at, &problem)));
    Ok(Observation {
        config: name(0)?,
        task: name(1)?,
        passed: yes(2)
            .map_err(|problem| format!("{problem}, or remove the row"))?
            .ok_or_else(|| empty(2, "write false for a trial that crashed"))?,
        group: label(&cells[3]),
        repeat: label(&cells[4]),
        seed: label(&cells[5]),
        seconds: seconds?,
        tokens: tokens?,
        cost_usd: cost_usd?,
        turns: turns?,
        first_attempt_passed: yes(10)?,
        planned: yes(11)?,
        tags: labels(&cells[12]),
        search: label(&cells[15]),
        ..Observation::default()
    })
}

/// A row's score and whether lower is better, or else the warning that no score is used.
fn score_of(row: &Row, notation: &Notation) -> Result<(Option<f64>, bool), String> {
    let fault = |at: usize, problem: String| {
        format!("the scores are ignored, since in {} {}", row.place, explain(&row.cells, at, &problem))
    };
    let score = notation.number(&row.cells[SCORE.0], SCORE.1).map_err(|problem| fault(SCORE.0, problem))?;
    let minimize = flag(&row.cells[14]).map_err(|_| fault(14, "is not true or false".into()))?;
    Ok((score, minimize.unwrap_or(false)))
}

/// The last row, if it shares neither its config nor its task with another.
fn stray_row(trials: &Trials) -> Option<TrialRow<'_>> {
    let mut others = trials.iter();
    let last = others.next_back()?;
    let is_apart = |other: TrialRow| other.config() != last.config() && other.task() != last.task();
    (trials.len() > 2 && others.all(is_apart)).then_some(last)
}

/// Warnings about input that is valid but probably a mistake: names that nearly match, and columns with gaps.
fn likely_mistakes(trials: &Trials) -> Vec<String> {
    let columns: [fn(TrialRow<'_>) -> Option<&str>; 3] =
        [|trial| trial.group(), |trial| Some(trial.config()), |trial| Some(trial.task())];
    let near_duplicate = |column: fn(TrialRow<'_>) -> Option<&str>| {
        let mut spellings = HashMap::new();
        let mut names = HashSet::new();
        trials.iter().filter_map(column).filter(|name| names.insert(*name)).find_map(|label| {
            let first = spellings.insert(normalized_label(label), label)?;
            Some(format!("`{first}` and `{label}` count as two names; if they are one, spell them alike"))
        })
    };
    let mut warnings: Vec<String> = columns.into_iter().filter_map(near_duplicate).collect();
    warnings.extend(stray_row(trials).map(|trial| {
        format!(
            "`{}` has one row, on a task that no other config has; if it is a total or a note, remove it",
            trial.config()
        )
    }));
    let lacking = |has: fn(TrialRow) -> bool| trials.iter().filter(|trial| !has(*trial)).count();
    for (column, gaps, effect) in [
        ("group", lacking(|trial| trial.group().is_some()), "they form a group of their own"),
        ("seconds", lacking(|trial| trial.seconds().is_some()), "its medians leave them out"),
        ("tokens", lacking(|trial| trial.tokens().is_some()), "its medians leave them out"),
        ("cost_usd", lacking(|trial| trial.cost_usd().is_some()), "its medians and totals leave them out"),
    ] {
        if gaps > 0 && gaps < trials.len() {
            warnings.push(format!("`{column}` is empty in {gaps} of {} rows, so {effect}", trials.len()));
        }
    }
    warnings
}
