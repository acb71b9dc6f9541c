//! Reads a data set's table into cases, and draws its sample.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::grader::{AnswerPattern, CaseData, ExpectedColumn, Grader};
use crate::input::{Row, TableFormat, as_text, excerpt, holds_path, invalid, read_table};
use crate::stats::derive_seed;

/// Where a data set's cases are, and which of them are used.
pub(super) struct Table {
    pub path: PathBuf,
    pub format: TableFormat,
    /// The names of the columns.
    pub input: Vec<String>,
    pub expected: Option<String>,
    pub case_id: Option<String>,
    /// Whether the input is an object of the `input` columns, and not the cell of the only one.
    pub is_input_object: bool,
    pub expected_pattern: Option<AnswerPattern>,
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
        let names = self.input.iter().chain(&self.expected).chain(&self.case_id);
        let required: Vec<&str> = names.map(String::as_str).collect();
        // A grader that needs no expected answer still gets one if the table has it.
        let optional: Vec<&str> =
            self.expected.is_none().then_some("expected").into_iter().chain(grader.extra_column()).collect();
        let mut rows = read_table(&self.path, &self.format, &required, &optional)?;
        let expected_at = if self.expected.is_some() { self.input.len() } else { required.len() };
        let fault =
            |row: &Row, problem: String| invalid!("{}: {}: {problem}", self.path.display(), row.place);

        self.check_inputs(&rows).map_err(|problem| invalid!("{}: {problem}", self.path.display()))?;
        let inputs: Vec<Value> = rows.iter_mut().map(|row| self.take_input(row)).collect();
        for row in &mut rows {
            self.cut_expected(&mut row.cells[expected_at], grader).map_err(|problem| fault(row, problem))?;
        }
        let cells = rows.iter_mut().map(|row| &mut row.cells[expected_at]).collect();
        let mut column = ExpectedColumn { cells, inputs: &inputs, is_cut: self.expected_pattern.is_some() };
        let notation = grader.settle_expected(&mut column).map_err(|(at, why)| fault(&rows[at], why))?;

        let mut cases = Vec::with_capacity(rows.len());
        let mut ids = HashSet::new();
        for ((mut row, input), number) in rows.into_iter().zip(inputs).zip(1u64..) {
            let extra = grader.extra_column().and_then(|_| row.cells.pop()).unwrap_or_default();
            let mut expected = row.cells[expected_at].take();
            grader.prepare_expected(&mut expected, &extra).map_err(|problem| fault(&row, problem))?;
            let given = self.case_id.as_ref().map(|_| as_text(&row.cells[required.len() - 1]).into_owned());
            if let Some(id) = given.as_ref().filter(|id| id.is_empty() || !ids.insert(id.to_string())) {
                let problem = format!("the case id `{id}` is empty or used twice; give each case its own");
                return Err(fault(&row, problem));
            }
            let id = given.unwrap_or_else(|| number.to_string());
            cases.push(CaseData { id: Some(id), input, expected, notation });
        }
        Ok(cases)
    }

    /// Refuses inputs that are all missing, or that would hand the harness the expected answer.
    fn check_inputs(&self, rows: &[Row]) -> Result<(), String> {
        let is_empty =
            |row: &Row| row.cells[..self.input.len()].iter().all(|it| as_text(it).trim().is_empty());
        if rows.iter().all(is_empty) {
            let names = self.input.join("`, `");
            return Err(match self.input.len() {
                1 => format!("the column `{names}` is empty; fill it in, or name another as `input`"),
                _ => format!("the columns `{names}` are empty; fill them in, or name others as `input`"),
            });
        }
        let Some(expected) = &self.expected else { return Ok(()) };
        for (name, cell) in self.input.iter().zip(&rows[0].cells) {
            // One column may be both, as when a harness must leave its input as it is.
            let is_inside = (cell.is_object() || cell.is_array()) && name != expected;
            let is_part = self.is_input_object || is_inside || self.expected_pattern.is_some();
            if holds_path(name, expected) && is_part {
                return Err(format!(
                    "the input `{name}` holds the expected answer `{expected}`, which the harness must not see; \
                     list only the other parts in `input`"
                ));
            }
        }
        Ok(())
    }

    fn take_input(&self, row: &mut Row) -> Value {
        match self.is_input_object {
            true => self.input.iter().cloned().zip(row.cells.iter_mut().map(Value::take)).collect(),
            false => row.cells[0].take(),
        }
    }

    /// Applies `expected_pattern` to the cell, or to each item of a list. Refuses an answer that is missing.
    fn cut_expected(&self, cell: &mut Value, grader: &dyn Grader) -> Result<(), String> {
        // A path through an empty list finds no answer, while a column may hold `[]` as the answer itself.
        let is_blank = |value: &Value| as_text(value).trim().is_empty();
        let is_gathered = self.expected.as_ref().is_some_and(|name| name.contains('.'));
        let has_none = is_gathered && cell.as_array().is_some_and(|items| items.iter().all(is_blank));
        if grader.needs_expected() && (is_blank(cell) || has_none) {
            return Err("the expected answer is empty; fill it in or remove the row".into());
        }
        let Some(pattern) = &self.expected_pattern else { return Ok(()) };
        let items = match cell {
            Value::Array(items) => items.as_mut_slice(),
            other => std::slice::from_mut(other),
        };
        for item in items {
            let text = as_text(item);
            let found = pattern.find(&text).ok_or_else(|| {
                let end = &text[text.ceil_char_boundary(text.len().saturating_sub(60))..];
                format!(
                    "`expected_pattern` finds nothing in the expected answer, which ends with {:?}; correct the \
                     pattern or the row",
                    excerpt(end)
                )
            })?;
            *item = found.to_owned().into();
        }
        Ok(())
    }
}
