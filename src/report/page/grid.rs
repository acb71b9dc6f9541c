//! The grid of cases against candidates or configurations. A column is a string with a letter for each case.
//!
//! The letters are `p` for passed, `f` for failed, `m` for passed in some repeats, `n` for a numeric score, `+` for
//! fixed, `-` for broken, and a space for not run.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::process::clip;
use crate::report::candidate::{Candidate, CaseResults};
use crate::stats::{Summary, differ};

const MOST_CELLS: usize = 1_500_000;
const MOST_CASES: usize = 3000;

type Column<'a> = IndexMap<&'a str, char>;

fn letter(passed: usize, trials: usize) -> char {
    match passed {
        0 => 'f',
        _ if passed == trials => 'p',
        _ => 'm',
    }
}

/// Each candidate against its first parent. `sign` is 1 if higher is better.
pub fn of_run(candidates: &[Candidate], sign: f64) -> Value {
    let by_id: HashMap<_, _> = candidates.iter().map(|one| (one.manifest.candidate_id, one)).collect();
    let is_number =
        |case: &CaseResults| case.passed == case.trials && case.score.count > 0 && case.score.mean != 1.0;
    let columns = candidates.iter().filter(|one| !one.cases.is_empty()).map(|one| {
        let manifest = one.manifest;
        let parent = manifest.parent_candidate_ids.first().and_then(|parent| by_id.get(parent));
        let is_listed =
            manifest.fixed.len() == manifest.fixed_count && manifest.broken.len() == manifest.broken_count;
        let cells = one.cases.iter().map(|(name, case)| {
            // The manifest's lists of fixed and broken cases are used, so that the grid agrees with the ledger. The
            // trials are compared here only when those lists are cut short.
            let before = parent.filter(|_| !is_listed).and_then(|parent| parent.cases.get(name));
            let gain =
                before.filter(|before| differ(before.score.mean, case.score.mean)).and_then(|before| {
                    let gain = sign * (case.score.mean - before.score.mean);
                    (gain.abs() > 0.5 || (is_number(before) && is_number(case))).then_some(gain)
                });
            let letter = match gain {
                Some(gain) => {
                    if gain > 0.0 {
                        '+'
                    } else {
                        '-'
                    }
                }
                None if manifest.fixed.contains(name) => '+',
                None if manifest.broken.contains(name) => '-',
                None if is_number(case) => 'n',
                None => letter(case.passed as usize, case.trials as usize),
            };
            (name.as_str(), letter)
        });
        (manifest.candidate_id.to_string(), cells.collect())
    });
    grid(columns.collect(), |letters| {
        let count = |wanted| letters.iter().filter(|&&letter| letter == wanted).count();
        2 * count('-') + count('+')
    })
}

/// One group's configurations. The tasks on which they disagree most come first.
pub fn of_configs(configs: &[&Summary]) -> Value {
    let columns = configs.iter().map(|config| {
        let cells = config.by_task.iter().map(|(task, tally)| (task.as_str(), letter(tally.passed, tally.n)));
        (config.config.clone(), cells.collect())
    });
    grid(columns.collect(), |letters| {
        let [passes, failures] =
            ['f', 'p'].map(|not| letters.iter().filter(|&&letter| letter != not && letter != ' ').count());
        passes * failures
    })
}

/// Orders the cases by `interest`, and keeps as many as fit. Returns `null` if there are none.
fn grid(columns: Vec<(String, Column)>, interest: fn(&[char]) -> usize) -> Value {
    let mut cases: IndexSet<&str> = columns.iter().flat_map(|(_, cells)| cells.keys().copied()).collect();
    if cases.is_empty() {
        return Value::Null;
    }
    let total = cases.len();
    let cell = |cells: &Column, case: &str| cells.get(case).copied().unwrap_or(' ');
    cases.sort_by_cached_key(|case| {
        Reverse(interest(&columns.iter().map(|(_, cells)| cell(cells, case)).collect::<Vec<_>>()))
    });
    cases.truncate((MOST_CELLS / columns.len()).min(MOST_CASES));
    let column = |(name, cells): &(String, Column)| json!({"name": name, "cells": cases.iter().map(|case| cell(cells, case)).collect::<String>()});
    json!({
        "cases": cases.iter().map(|case| clip(case, 200)).collect::<Vec<_>>(),
        "total": total,
        "columns": columns.iter().map(column).collect::<Vec<_>>(),
    })
}
