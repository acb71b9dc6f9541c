//! Numbers as spreadsheets write them: with a decimal point or comma, and with or without groups of thousands.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::value::parse_number;

/// The number that `text` is with a decimal point, and with a decimal comma.
fn readings(text: &str) -> [Option<f64>; 2] {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-−]?[1-9][0-9]{0,2}([,\s'’][0-9]{2,3})*[,\s'’][0-9]{3}(\.[0-9]*)?$")
            .expect("a fixed pattern")
    });
    let with_point = |text: &str| match text {
        _ if GROUPED.is_match(text) => {
            parse_number(&text.replace(|c: char| c.is_whitespace() || ",'’".contains(c), ""))
        }
        _ if text.contains(',') => None,
        _ => parse_number(text),
    };
    let swap = |c| match c {
        ',' => '.',
        '.' => ',',
        other => other,
    };
    [with_point(text.trim()), with_point(&text.trim().chars().map(swap).collect::<String>())]
}

/// The decimal marks that a table's unambiguous numbers use. They settle what `1,234` means in it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Notation {
    point: bool,
    comma: bool,
}

impl Notation {
    /// Records which decimal mark `text` uses, if it can be read in only one way.
    pub fn learn(&mut self, text: &str) {
        match text.contains([',', '.']).then(|| readings(text)) {
            Some([Some(_), None]) => self.point = true,
            Some([None, Some(_)]) => self.comma = true,
            _ => {}
        }
    }

    /// Takes the decimal mark for a point, unless a number has shown otherwise.
    pub fn assume_point(&mut self) {
        self.point |= !self.comma;
    }

    /// Whether the table is written with decimal commas.
    pub fn has_decimal_comma(self) -> bool {
        self.comma && !self.point
    }

    /// What `text` can mean in an answer to the table. A program may write `1.234` with a decimal point even where
    /// the table has commas.
    pub fn meanings(self, text: &str, may_have_comma: bool) -> Vec<f64> {
        let [point, comma] = readings(text);
        let comma = comma.filter(|_| may_have_comma && (point.is_none() || self.has_decimal_comma()));
        point.into_iter().chain(comma).collect()
    }

    /// The number, if `text` is one. If the table's other numbers do not show the decimal mark, `1.234` is read
    /// as a fraction, except in a column of counts, where it is an error.
    pub fn read(&self, text: &str, is_count: bool) -> Result<Option<f64>, String> {
        let (point, comma) = match readings(text) {
            [Some(point), Some(comma)] if point != comma => (point, comma),
            [point, comma] => return Ok(point.or(comma)),
        };
        match (self.point, self.comma) {
            (true, false) => Ok(Some(point)),
            (false, true) => Ok(Some(comma)),
            (false, false) if !is_count && !text.contains(',') => Ok(Some(point)),
            _ => {
                let small = if point.abs() < comma.abs() { point } else { comma };
                let large = if small == point { comma } else { point };
                Err(format!("could be {small} or {large}; write {small:.4} or {large}"))
            }
        }
    }
}
