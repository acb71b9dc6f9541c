//! Parses the cells of a table of trials, as people and spreadsheets write them. Each error says how to fix the cell.

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::input;
use crate::input::{as_text, parse_number};

// Spreadsheets translate TRUE and FALSE when they save a file.
const YES: &str =
    "true t yes y pass passed ok success succeeded ✓ ✔ ✅ wahr vrai verdadero vero waar verdadeiro";
const NO: &str = "false f no n fail failed failure error timeout crash ✗ ✘ ❌ falsch faux falso onwaar";
const MISSING: [&str; 10] = ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"];

/// A name. It stays text, so `007` is not `7`.
pub fn label(cell: &Value) -> Option<String> {
    Some(as_text(cell).trim().nfc().collect::<String>()).filter(|label| !label.is_empty())
}

/// A name without the differences that typing and pasting introduce: case, spacing, letter width, colour codes and
/// surrounding punctuation.
pub fn normalized_label(label: &str) -> String {
    let plain: String = console::strip_ansi_codes(label).nfkc().filter(|c| !c.is_whitespace()).collect();
    plain.trim_matches(['.', ',', '*', '`', '"', '\'']).to_lowercase()
}

/// Labels in a list, or separated by semicolons.
pub fn labels(cell: &Value) -> Vec<String> {
    match cell {
        Value::Array(items) => items.iter().filter_map(label).collect(),
        _ => as_text(cell).split(';').filter_map(|part| label(&part.into())).collect(),
    }
}

/// Yes or no, unless the cell is empty.
pub fn flag(cell: &Value) -> Result<Option<bool>, String> {
    let text = as_text(cell).trim().to_lowercase();
    let is_in = |words: &str| words.split(' ').any(|word| word == text);
    match parse_number(&text) {
        Some(1.0) => Ok(Some(true)),
        Some(0.0) => Ok(Some(false)),
        _ if is_in(YES) => Ok(Some(true)),
        _ if is_in(NO) => Ok(Some(false)),
        _ if MISSING.contains(&&*text) => Ok(None),
        _ => Err("is neither a pass nor a failure; write true or false".into()),
    }
}

/// What a number measures.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    Dollars,
    Count,
    /// The only one that may be negative.
    Score,
}

/// A cell's text without its unit, such as `$` or `s`.
fn without_unit(cell: &Value, unit: Unit) -> String {
    let marks: &[&str] = match unit {
        Unit::Seconds => &["seconds", "sec", "s"],
        Unit::Dollars => &["us$", "usd", "$"],
        Unit::Count | Unit::Score => &[],
    };
    let text = as_text(cell).trim().to_lowercase();
    marks
        .iter()
        .find_map(|mark| text.strip_suffix(mark).or(text.strip_prefix(mark)))
        .unwrap_or(&text)
        .to_owned()
}

/// The decimal and thousands separators that a table uses, learned from its cells.
#[derive(Default)]
pub struct Notation(input::Notation);

impl Notation {
    pub fn learn(&mut self, cell: &Value, unit: Unit) {
        if cell.is_string() {
            self.0.learn(&without_unit(cell, unit));
        }
    }

    /// The number, unless the cell is empty.
    pub fn number(&self, cell: &Value, unit: Unit) -> Result<Option<f64>, String> {
        let text = as_text(cell);
        if MISSING.iter().any(|missing| text.trim().eq_ignore_ascii_case(missing)) {
            return Ok(None);
        }
        let read = || self.0.read(&without_unit(cell, unit), unit == Unit::Count);
        match cell.as_f64().map_or_else(read, |number| Ok(Some(number)))? {
            None => Err("is not a number; write it like 1234.5, or leave it empty".into()),
            Some(number) if number < 0.0 && unit != Unit::Score => {
                Err("is negative; correct it, or leave it empty".into())
            }
            number => Ok(number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(cells: &[&str], unit: Unit) -> Result<Option<f64>, String> {
        let mut notation = Notation::default();
        cells.iter().for_each(|&cell| notation.learn(&cell.into(), unit));
        notation.number(&cells[cells.len() - 1].into(), unit)
    }

    #[test]
    fn a_tables_other_numbers_settle_a_separator() {
        for (cells, number) in [
            (&["12,5"][..], 12.5),
            (&["1.234"], 1.234),
            (&["0,125"], 0.125),
            (&["1.234,5 s"], 1234.5),
            (&["1\u{a0}234"], 1234.0),
            (&["12,5", "1,234"], 1.234),
            (&["12,5", "1.234"], 1234.0),
            (&["12.5", "1,234"], 1234.0),
        ] {
            assert_eq!(last(cells, Unit::Seconds), Ok(Some(number)), "{cells:?}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for cells in
            [&["1,234"][..], &["1.234"], &["0.5", "0,5", "1.234"], &["-1"], &["inf"], &["1,2,3"], &["5 s"]]
        {
            assert!(last(cells, Unit::Count).is_err(), "{cells:?}");
        }
        assert!(flag(&"0.5".into()).is_err() && flag(&"skipped".into()).is_err());
    }
}
