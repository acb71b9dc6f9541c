//! The `numeric` grader: the answer's last number is the expected one.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kind::Configurable;
use super::{Answer, Grader, Grading, ScoreRange};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::{Notation, as_text, excerpt, parse_number};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Numeric {
    /// How far the answer may be from the expected number.
    tolerance: Option<f64>,
}

impl Configurable for Numeric {
    const NAME: &'static str = "numeric";
    type Options = Self;

    fn new(options: Self, _: &Project) -> Result<Self, String> {
        if options.tolerance.is_some_and(|tolerance| tolerance < 0.0) {
            return Err("`tolerance` must be at least 0".into());
        }
        Ok(options)
    }
}

impl Grader for Numeric {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    /// The column's other numbers show whether `1,234` has a decimal comma.
    fn settle_expected(&self, column: &mut [&mut Value]) -> Result<(), (usize, String)> {
        let mut notation = Notation::default();
        for text in column.iter().filter_map(|cell| cell.as_str()) {
            notation.learn(text);
        }
        for (at, cell) in column.iter_mut().enumerate() {
            let Some(text) = cell.as_str() else { continue };
            let number = notation.read(text, false).map_err(|why| (at, format!("`{text}` {why}")))?;
            if let Some(number) = number.filter(|&number| parse_number(text) != Some(number)) {
                **cell = number.to_string().into();
            }
        }
        Ok(())
    }

    fn prepare_expected(&self, expected: &mut Value, _: &Value) -> Result<(), String> {
        let text = as_text(expected);
        match parse_number(&text) {
            Some(_) => Ok(()),
            None => Err(format!("`{}` is not a plain number; write it like 1234.5", excerpt(&text))),
        }
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(is_close(&answer.text(), &answer.expected_text(), self.tolerance)))
    }
}

/// Whether the output's last number is the expected one, within `tolerance` or else within rounding error.
fn is_close(output: &str, expected: &str, tolerance: Option<f64>) -> bool {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:\B[-−])?(?:[0-9]{1,3}(?:,[0-9]{3})+\b(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?|\B\.[0-9]+)(?:[eE][-+]?[0-9]+)?").ok()
    });
    let found = NUMBER.as_ref().and_then(|number| number.find_iter(output).last());
    let found = found.and_then(|found| parse_number(&found.as_str().replace(',', "")));
    found.zip(parse_number(expected)).is_some_and(|(found, expected)| {
        (found - expected).abs() <= tolerance.unwrap_or(0.0) + 1e-12 * expected.abs().max(1.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_number_counts() {
        for (output, expected, passes) in [
            ("3 + 4 = 7.", "7", true),
            ("about $1,234.50", "1234.5", true),
            ("it is -2", "-2", true),
            ("pages 1-2", "2", true),
            ("1e3", "1000", true),
            ("7 or 8", "7", false),
            ("1000000001", "1000000000", false),
            ("none", "0", false),
        ] {
            assert_eq!(is_close(output, expected, None), passes, "{output}");
        }
        assert!(is_close("3.14", "3.1416", Some(0.01)));
    }
}
