//! The `numeric` grader's option, and how it reads the expected numbers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::last::last_number;
use super::number::{INEXACT_FROM, Number};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::grader::expected::{as_structure, listed};
use crate::grader::kind::Configurable;
use crate::grader::{Answer, CaseData, ExpectedColumn, Grader, Grading, ScoreRange};
use crate::input::{Notation, Problem, as_text, excerpt, parse_number};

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
    fn settle_expected(&self, column: &mut ExpectedColumn) -> Result<Notation, (usize, String)> {
        let mut notation = Notation::default();
        for cell in &mut column.cells {
            let is_text_of_list = cell.as_str().is_some_and(|text| text.trim_start().starts_with('['));
            if is_text_of_list && let Some(list) = as_structure(cell).or(listed(cell).map(Value::from)) {
                **cell = list;
            }
            for text in numbers_in(cell).iter().filter_map(Value::as_str) {
                notation.learn(text);
            }
        }
        // A worked solution is not a spreadsheet's cell, so its `1,125` is read as it is in an answer.
        if column.is_cut {
            notation.assume_point();
        }
        for (at, cell) in column.cells.iter_mut().enumerate() {
            for item in numbers_in(cell) {
                let Some(text) = item.as_str() else { continue };
                let number = notation.read(text, false).map_err(|why| (at, format!("`{text}` {why}")))?;
                if let Some(number) = number.filter(|&number| parse_number(text) != Some(number)) {
                    *item = Number::written(number, text).whole.unwrap_or(number.to_string()).into();
                }
            }
        }
        Ok(notation)
    }

    fn prepare_expected(&self, expected: &mut Value, _: &Value) -> Result<(), String> {
        match texts_of(expected).iter().find(|text| parse_number(text).is_none()) {
            None => Ok(()),
            Some(text) if text.contains('\n') => Err(format!(
                "`{}` is not a plain number; cut the number out with `expected_pattern`",
                excerpt(text)
            )),
            Some(text) => Err(format!("`{}` is not a plain number; write it like 1234.5", excerpt(text))),
        }
    }

    fn warnings(&self, cases: &[&CaseData]) -> Vec<Problem> {
        let has_lost_digits = |case: &&CaseData| {
            let long = case
                .expected
                .as_f64()
                .filter(|number| case.expected.is_f64() && number.abs() >= INEXACT_FROM);
            long.and_then(|number| format!("{number:e}").find('e')).is_some_and(|digits| digits > 15)
        };
        let problem = Problem::new(
            "has expected numbers with more digits than a JSON number keeps, so their neighbours pass too",
            "write them as strings",
        );
        Vec::from_iter((self.tolerance.is_none() && cases.iter().any(has_lost_digits)).then_some(problem))
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Grading::pass_or_fail(self.accepts(&answer.text(), answer.case)))
    }
}

impl Numeric {
    fn accepts(&self, output: &str, case: &CaseData) -> bool {
        let found = last_number(output, case.notation);
        let read = |text: String| Some(Number::written(parse_number(&text)?, &text));
        let mut expected = texts_of(&case.expected).into_iter().filter_map(read);
        expected.any(|expected| found.iter().any(|it| it.is_close(&expected, self.tolerance.unwrap_or(0.0))))
    }
}

/// The items of a list, or else the cell itself.
fn numbers_in(cell: &mut Value) -> &mut [Value] {
    match cell {
        Value::Array(items) => items,
        other => std::slice::from_mut(other),
    }
}

fn texts_of(expected: &Value) -> Vec<String> {
    listed(expected).unwrap_or_else(|| vec![as_text(expected).into_owned()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_close(output: &str, expected: &str, tolerance: Option<f64>) -> bool {
        Numeric { tolerance }.accepts(output, &CaseData { expected: expected.into(), ..CaseData::default() })
    }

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

    #[test]
    fn a_number_is_read_whole_and_no_piece_of_it_passes() {
        for (output, whole, piece) in [
            (r"\boxed{4{,}250}", "4250", "250"),
            (r"1{,}234{,}567.5", "1234567.5", "567.5"),
            (r"10,\!080", "10080", "80"),
            (r"10\!080", "10080", "80"),
            (r"12\,000", "12000", "0"),
            (r"1\,234\,567", "1234567", "567"),
            ("12 000 €", "12000", "0"),
            ("4\u{202f}250", "4250", "250"),
            ("1'234.5", "1234.5", "234.5"),
            ("1,23,456", "123456", "23456"),
            ("共1,234元", "1234", "234"),
            ("a balance of -$8", "-8", "8"),
            (r"-\$1,200.50", "-1200.5", "1200.5"),
            ("−€8", "-8", "8"),
            ("it is –8", "-8", "8"),
            ("it is \u{2011}8", "-8", "8"),
            (r"-\,8", "-8", "8"),
            ("-USD 8", "-8", "8"),
            (r"\frac{3}{-4}", "-0.75", "-4"),
            ("结果为-8", "-8", "8"),
            ("答えは－１２です", "-12", "12"),
            ("3/4", "0.75", "4"),
            ("-3 / 4", "-0.75", "4"),
            (r"-\dfrac{3}{4}", "-0.75", "4"),
            (r"\frac{-3}{4}", "-0.75", "0.75"),
            (r"2\frac12", "2.5", "0.5"),
            ("-1 1/2 cups", "-1.5", "0.5"),
            ("1½", "1.5", "1"),
            ("0,25", "0.25", "25"),
            (r"0{,}25", "0.25", "25"),
            ("-1.234,5", "-1234.5", "5"),
            ("-.5", "-0.5", "5"),
            (r"6.6 \times 10^{-34}", "6.6e-34", "-34"),
            ("6.6×10⁻³⁴ J", "6.6e-34", "10"),
            ("2^10", "1024", "10"),
            ("25 m^2", "25", "2"),
            ("25 m²", "25", "2"),
        ] {
            assert!(is_close(output, whole, None) && !is_close(output, piece, None), "{output}");
        }
    }

    #[test]
    fn numbers_that_only_stand_together_stay_apart() {
        for (output, last) in [
            ("1,2,3", "3"),
            ("[3,4]", "4"),
            ("(3,-4)", "-4"),
            ("0.5,0.25", "0.25"),
            ("100 200 300", "300"),
            ("3 0.25", "0.25"),
            ("$5-$8", "8"),
            ("- $8", "8"),
            ("COVID-19", "19"),
            ("1日-3日", "3"),
            ("on 3/4/2020", "2020"),
            ("v1.2.3", "3"),
            ("No.5", "5"),
            ("12/4 = 3", "3"),
        ] {
            assert!(is_close(output, last, None), "{output}");
        }
    }

    #[test]
    fn rounding_error_is_a_share_of_the_number_and_whole_numbers_have_none() {
        let long = "1234567890".repeat(5);
        for (output, expected, passes) in [
            ("0", "6.6e-34", false),
            ("6.6e-34", "0", false),
            ("6.7e-34", "6.6e-34", false),
            ("6.600000000000001e-34", "6.6e-34", true),
            ("5.551115123125783e-17", "0", true),
            ("0.30000000000000004", "0.3", true),
            ("1000000000001", "1000000000000", false),
            ("1000000000000.25", "1000000000000.5", false),
            ("9007199254740993", "9007199254740992", false),
            ("-9,007,199,254,740,993.0", "-9007199254740993", true),
            ("6.02214076e23", "602214076000000000000000", true),
            (&long, &long, true),
            (&format!("{long}1"), &format!("{long}2"), false),
            ("1/0", "0", false),
        ] {
            assert_eq!(is_close(output, expected, None), passes, "{output} against {expected}");
        }
        assert!(is_close("0.51", "0.5", Some(0.01)) && is_close("-0.01", "0", Some(0.01)));
        assert!(is_close("9007199254740993", "9007199254740992", Some(1.0)));
    }
}
