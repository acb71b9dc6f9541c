//! Reads a number from what a program printed.

use serde_json::Value;

use crate::budget::{ReportedCost, parse_report};
use crate::input::as_text;
use crate::store::{Metrics, metrics_of};

/// What a program reported.
#[derive(Debug, Default, PartialEq)]
pub struct ScoreLine {
    /// Always finite.
    pub score: Option<f64>,
    /// It has `cost_usd` if the cost is surely an amount of dollars.
    pub metrics: Metrics,
    pub cost: Option<ReportedCost>,
    pub feedback: String,
}

impl ScoreLine {
    /// Reads the last line of `stdout`: `{"score", "metrics", "feedback"}`, or a bare number.
    pub fn read(stdout: &str) -> Option<Self> {
        let last = stdout.trim_end().rsplit(['\n', '\r']).next()?;
        let Some(line) = parse_report(last.as_bytes()) else {
            let number: f64 = console::strip_ansi_codes(last).trim().parse().ok()?;
            return Some(Self { score: Some(number).filter(|number| number.is_finite()), ..Self::default() });
        };
        let cost = ReportedCost::of(&line);
        let line = Value::Object(line);
        let mut metrics = metrics_of(&line["metrics"]);
        metrics.remove("cost_usd");
        metrics.extend(cost.as_ref().and_then(|cost| cost.usd(None)).map(|usd| ("cost_usd".to_owned(), usd)));
        Some(Self {
            score: line["score"].as_f64(),
            metrics,
            cost,
            feedback: as_text(&line["feedback"]).into_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_finite_number_is_a_score() {
        let score = |text: &str| ScoreLine::read(text).and_then(|line| line.score);
        assert_eq!(score("log\n{\"score\": -0.5}\r\n\n"), Some(-0.5));
        assert_eq!(score("log\n 1e-3\n"), Some(0.001));
        for text in ["NaN", "inf", "1e999", "null", "\"1\"", "true"] {
            assert_eq!((score(text), score(&format!("{{\"score\": {text}}}"))), (None, None), "{text}");
        }
        assert_eq!(score("{\"score\": 1}\nmore"), None);
    }

    proptest! {
        #[test]
        fn the_last_line_is_read_whatever_came_before(
            log in "(?s).{0,40}",
            score in prop::num::f64::NORMAL,
            feedback in r#"(NaN|1e999|\\ud800|["\\é\r\n]){0,6}"#,
            odd in "NaN|-Infinity|1e999|null",
        ) {
            let quoted = Value::from(feedback.as_str());
            let line = format!(r#"{{"metrics": {{"odd": {odd}}}, "feedback": {quoted}, "score": {score:e}}}"#);
            let expected = ScoreLine { score: Some(score), feedback, ..ScoreLine::default() };
            prop_assert_eq!(ScoreLine::read(&format!("{log}\n{line}\r\n")), Some(expected));
        }

        #[test]
        fn no_output_gives_a_score_that_is_not_finite(
            stdout in r#"(\{"score":)?(NaN|inf|Infinity|e999|\\ud800|[-19."é\\\n]){0,4}\}?"#,
        ) {
            prop_assert!(ScoreLine::read(&stdout).and_then(|line| line.score).is_none_or(f64::is_finite));
        }
    }
}
