//! Reads a data set's table into cases, and draws its sample.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::grader::{CaseData, Grader};
use crate::input::{Notation, Row, TableFormat, as_text, invalid, read_table};
use crate::stats::derive_seed;

/// Where a data set's cases are, and which of them are used.
pub(super) struct Table {
    pub path: PathBuf,
    pub format: TableFormat,
    /// The names of the columns.
    pub input: String,
    pub expected: Option<String>,
    pub case_id: Option<String>,
    pub sample: Option<usize>,
    /// The ids of the cases to use, if not all.
    pub wanted: Option<Vec<String>>,
}

impl Table {
    pub fn cases(&self, grader: &dyn Grader, task: &str, seed: u64) -> Result<Vec<CaseData>> {
        let mut cases = self.read(grader)?;
        if let Some(wanted) = &self.wanted {
            let known: HashSet<&str> = cases.iter().filter_map(|case| case.id.as_deref()).collect();
            if let Some(id) = wanted.iter().find(|id| !known.contains(id.as_str())) {
                let first = cases.first().and_then(|case| case.id.as_deref()).unwrap_or_default();
                return Err(invalid!(
                    "{}: has no case `{id}`, which `cases` of the task `{task}` names; its ids are like `{first}`",
                    self.path.display()
                ));
            }
            let wanted: HashSet<&String> = wanted.iter().collect();
            cases.retain(|case| case.id.as_ref().is_some_and(|id| wanted.contains(id)));
        }
        if let Some(size) = self.sample.filter(|&size| size < cases.len()) {
            let rank = |at: usize| derive_seed(seed, "sample", at as u64);
            let mut ranks: Vec<u64> = (0..cases.len()).map(rank).collect();
            let limit = *ranks.select_nth_unstable(size).1;
            cases = cases
                .into_iter()
                .enumerate()
                .filter(|(at, _)| rank(*at) < limit)
                .map(|(_, case)| case)
                .collect();
        }
        Ok(cases)
    }

    fn read(&self, grader: &dyn Grader) -> Result<Vec<CaseData>> {
        let names = [Some(&self.input), self.expected.as_ref(), self.case_id.as_ref()];
        let required: Vec<&str> = names.into_iter().flatten().map(String::as_str).collect();
        // A grader that needs no expected answer still gets one if the table has it.
        let optional: Vec<&str> =
            self.expected.is_none().then_some("expected").into_iter().chain(grader.extra_column()).collect();
        let mut rows = read_table(&self.path, &self.format, &required, &optional)?;
        let expected_at = if self.expected.is_some() { 1 } else { required.len() };
        let notation = self.check_columns(&mut rows, expected_at, grader)?;

        let mut cases = Vec::with_capacity(rows.len());
        let mut ids = HashSet::new();
        for (Row { place, mut cells }, number) in rows.into_iter().zip(1u64..) {
            let fault = |problem: String| invalid!("{}: {place}: {problem}", self.path.display());
            let extra = grader.extra_column().and_then(|_| cells.pop()).unwrap_or_default();
            let mut expected = cells[expected_at].take();
            if grader.needs_expected() && as_text(&expected).trim().is_empty() {
                return Err(fault("the expected answer is empty; fill it in or remove the row".into()));
            }
            grader.prepare_expected(&mut expected, &extra).map_err(fault)?;
            let given = self.case_id.as_ref().map(|_| as_text(&cells[required.len() - 1]).into_owned());
            if let Some(id) = given.as_ref().filter(|id| id.is_empty() || !ids.insert(id.to_string())) {
                return Err(fault(format!(
                    "the case id `{id}` is empty or used twice; give each case its own"
                )));
            }
            let id = given.unwrap_or_else(|| number.to_string());
            cases.push(CaseData { id: Some(id), input: cells[0].take(), expected, notation });
        }
        Ok(cases)
    }

    /// What only a whole column shows: that the inputs are missing, or how the expected answers are written.
    fn check_columns(&self, rows: &mut [Row], expected_at: usize, grader: &dyn Grader) -> Result<Notation> {
        let name = self.path.display();
        if rows.iter().all(|row| as_text(&row.cells[0]).trim().is_empty()) {
            return Err(invalid!(
                "{name}: the column `{}` is empty; fill it in, or name another as `input`",
                self.input
            ));
        }
        let mut column: Vec<&mut Value> = rows.iter_mut().map(|row| &mut row.cells[expected_at]).collect();
        grader
            .settle_expected(&mut column)
            .map_err(|(at, problem)| invalid!("{name}: {}: {problem}", rows[at].place))
    }
}
