//! The grid of cases against candidates or configurations. A column is a string with a letter for each case.
//!
//! The letters are `p` for passed, `f` for failed, `m` for passed in some repeats, `n` for a numeric score, `+` for
//! fixed, `-` for broken, and a space for not run. If there are repeats, a column also has `counts`: for each case, an
//! index into the grid's `tallies`, which are pairs of trials passed and trials run.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

use crate::process::clip;
use crate::report::candidate::{Candidate, CaseResults};
use crate::stats::Summary;

const MOST_CELLS: usize = 1_500_000;
const MOST_CASES: usize = 3000;

/// The trials of one case in one column.
#[derive(Clone, Copy)]
struct Cell {
    letter: char,
    passed: usize,
    trials: usize,
}

impl Cell {
    const NOT_RUN: Self = Self { letter: ' ', passed: 0, trials: 0 };

    fn of(passed: usize, trials: usize) -> Self {
        let letter = match passed {
            0 => 'f',
            _ if passed == trials => 'p',
            _ => 'm',
        };
        Self { letter, passed, trials }
    }

    fn rate(self) -> f64 {
        self.passed as f64 / self.trials as f64
    }

    /// The trials of all these cells together.
    fn sum(cells: &[Self]) -> Self {
        Self::of(cells.iter().map(|cell| cell.passed).sum(), cells.iter().map(|cell| cell.trials).sum())
    }
}

type Column<'a> = IndexMap<&'a str, Cell>;

/// How often a case passed, over all the columns that ran it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Passed {
    Never,
    Sometimes,
    Always,
}

impl Passed {
    fn of(cells: &[Cell]) -> Self {
        match Cell::sum(cells) {
            Cell { passed: 0, .. } => Self::Never,
            Cell { passed, trials, .. } if passed == trials => Self::Always,
            _ => Self::Sometimes,
        }
    }
}

/// Each candidate against its first parent. Its manifest says what it fixed and broke, so that the grid agrees with
/// the ledger.
pub fn of_run(candidates: &[Candidate]) -> Value {
    let is_number =
        |case: &CaseResults| case.passed == case.trials && case.score.count > 0 && case.score.mean != 1.0;
    let columns = candidates.iter().filter(|one| !one.cases.is_empty()).map(|one| {
        let manifest = one.manifest;
        let fixed: HashSet<&String> = manifest.fixed.iter().collect();
        let broken: HashSet<&String> = manifest.broken.iter().collect();
        let cells = one.cases.iter().map(|(name, case)| {
            let cell = Cell::of(case.passed as usize, case.trials as usize);
            let letter = match name {
                _ if fixed.contains(name) => '+',
                _ if broken.contains(name) => '-',
                _ if is_number(case) => 'n',
                _ => cell.letter,
            };
            (name.as_str(), Cell { letter, ..cell })
        });
        (manifest.candidate_id.to_string(), cells.collect())
    });
    grid(columns.collect(), |cells| {
        let count = |wanted| cells.iter().filter(|cell| cell.letter == wanted).count();
        2 * count('-') + count('+')
    })
}

/// Configurations under their names. The tasks on which they disagree most come first.
pub fn of_configs<'a>(configs: impl Iterator<Item = (&'a str, &'a Summary)>) -> Value {
    let columns = configs.map(|(name, config)| {
        let cells = config.by_task.iter().map(|(task, tally)| (&**task, Cell::of(tally.passed, tally.n)));
        (name.to_owned(), cells.collect())
    });
    grid(columns.collect(), dispute)
}

/// How disputed a task is: first by the gap between its highest and lowest rate, then by how many trials stand on
/// each side of that gap, and last by how evenly its trials pass and fail.
fn dispute(cells: &[Cell]) -> [u64; 3] {
    let all = Cell::sum(cells);
    let rates = || cells.iter().map(|cell| cell.rate());
    let gap = rates().fold(0.0, f64::max) - rates().fold(1.0, f64::min);
    let spread: f64 = cells.iter().map(|cell| cell.trials as f64 * (cell.rate() - all.rate()).powi(2)).sum();
    // As whole millionths, so that floating-point error breaks no tie.
    [gap, spread, all.rate() * (1.0 - all.rate())].map(|size| (size * 1e6).round() as u64)
}

/// Orders the cases by `interest` in the cells that ran, and keeps as many as fit. Returns `null` if there are none.
fn grid<Interest: Ord>(columns: Vec<(String, Column)>, interest: fn(&[Cell]) -> Interest) -> Value {
    let mut rows = IndexMap::<&str, Vec<Cell>>::new();
    for (case, cell) in columns.iter().flat_map(|(_, cells)| cells) {
        rows.entry(case).or_default().push(*cell);
    }
    if rows.is_empty() {
        return Value::Null;
    }
    rows.sort_by_cached_key(|_, cells| Reverse(interest(cells)));
    let all: Vec<_> = rows.iter().map(|(case, cells)| (*case, Passed::of(cells))).collect();
    let cases = shortened(&all, (MOST_CELLS / columns.len()).min(MOST_CASES));
    let has_repeats = rows.values().flatten().any(|cell| cell.trials > 1);
    let mut tallies = IndexSet::new();
    let column = |(name, cells): &(String, Column)| {
        let cells = cases.iter().map(|(case, _)| cells.get(case).unwrap_or(&Cell::NOT_RUN));
        let mut column =
            json!({"name": name, "cells": cells.clone().map(|cell| cell.letter).collect::<String>()});
        if has_repeats {
            column["counts"] = cells.map(|cell| tallies.insert_full([cell.passed, cell.trials]).0).collect();
        }
        column
    };
    let columns: Vec<_> = columns.iter().map(column).collect();
    let total = |wanted| all.iter().filter(|(_, passed)| *passed == wanted).count();
    json!({
        "cases": cases.iter().map(|(case, _)| clip(case, 200)).collect::<Vec<_>>(),
        "passed": cases.iter().map(|(_, passed)| passed).collect::<Vec<_>>(),
        "total": all.len(),
        "totals": {"never": total(Passed::Never), "sometimes": total(Passed::Sometimes), "always": total(Passed::Always)},
        "columns": columns,
        "tallies": tallies,
    })
}

/// At most `most` cases, in their order. A tenth of the room is set aside for each kind, since the cases that never
/// pass come last, and their filter would otherwise find none.
fn shortened<'a>(cases: &[(&'a str, Passed)], most: usize) -> Vec<(&'a str, Passed)> {
    let mut seen = HashMap::<Passed, usize>::new();
    let mut places: Vec<usize> = (0..cases.len()).collect();
    let is_extra = cases.iter().map(|(_, passed)| {
        let count = seen.entry(*passed).or_default();
        *count += 1;
        *count > most / 10
    });
    let is_extra: Vec<bool> = is_extra.collect();
    places.sort_by_key(|&at| is_extra[at]);
    places.truncate(most);
    places.sort_unstable();
    places.into_iter().map(|at| cases[at]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_that_is_cut_short_counts_all_its_cases_and_keeps_some_that_never_pass() {
        let names: Vec<String> = (0..4000).map(|nth| format!("t{nth}")).collect();
        let column = |passes: usize| {
            let cells =
                names.iter().enumerate().map(|(nth, name)| (&**name, Cell::of(usize::from(nth < passes), 1)));
            (passes.to_string(), cells.collect())
        };
        let grid = grid(vec![column(0), column(3500)], dispute);
        assert_eq!(grid["totals"], json!({"never": 500, "sometimes": 3500, "always": 0}));
        assert_eq!(
            [&grid["cases"][2699], &grid["cases"][2700], &grid["cases"][2999]],
            ["t2699", "t3500", "t3799"]
        );
        assert_eq!(grid["cases"][3000], Value::Null);
    }
}
