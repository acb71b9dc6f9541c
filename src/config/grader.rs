//! How a data set's answers are graded, as a task states it.

use std::time::Duration;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Rubric, seconds};
use crate::input::{as_object, as_text, parse_number, suggest};

const NAMES: [&str; 9] =
    ["exact", "normalized", "contains", "regex", "numeric", "fields", "pytest", "rubric", "command"];

/// `grader` as written: a name, a command line, or an object with options.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default, remote = "Self")]
#[schemars(rename = "Grader", extend("type" = ["string", "object"]))]
pub struct GraderSpec {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tolerance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    python: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<std::collections::BTreeMap<String, f64>>")]
    dimensions: Option<IndexMap<String, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
}

impl From<&str> for GraderSpec {
    fn from(text: &str) -> Self {
        // A single plain word is a name, so that a misspelt grader is not run as a program.
        if text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            Self { name: Some(text.to_owned()), ..Self::default() }
        } else {
            Self { command: Some(text.to_owned()), ..Self::default() }
        }
    }
}

/// A checked grader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grader {
    Exact,
    Normalized,
    Contains,
    Regex,
    Numeric { tolerance: Option<f64> },
    Fields,
    Pytest { python: String, timeout: Duration },
    Rubric(Box<Rubric>),
    Command(String),
}

impl GraderSpec {
    pub(super) fn check(&self) -> Result<Grader, String> {
        let default = if self.command.is_some() { "command" } else { "normalized" };
        let name = self.name.as_deref().unwrap_or(default);
        let grader = match name {
            "exact" => Grader::Exact,
            "normalized" => Grader::Normalized,
            "contains" => Grader::Contains,
            "regex" => Grader::Regex,
            "numeric" => Grader::Numeric { tolerance: self.tolerance },
            "fields" => Grader::Fields,
            "pytest" => Grader::Pytest {
                python: self.python.clone().unwrap_or("python3".into()),
                timeout: seconds(self.timeout_seconds.unwrap_or(30.0))
                    .map_err(|why| format!("the grader's `timeout_seconds` {why}"))?,
            },
            "rubric" => Grader::Rubric(Box::new(Rubric::new(
                self.dimensions.clone(),
                self.instructions.clone(),
                self.threshold,
                self.count,
            )?)),
            "command" => {
                Grader::Command(self.command.clone().ok_or("write the grader as {\"command\": \"…\"}")?)
            }
            _ => return Err(format!("unknown grader `{name}`; {}", suggest(name, NAMES))),
        };
        if self.command.is_some() && name != "command" {
            return Err(format!("the `{name}` grader takes no `command`; remove one of the two"));
        }
        if self.tolerance.is_some_and(|tolerance| name != "numeric" || tolerance < 0.0) {
            return Err("`tolerance` must be at least 0, and only the `numeric` grader takes it".into());
        }
        if (self.python.is_some() || self.timeout_seconds.is_some()) && name != "pytest" {
            return Err("only the `pytest` grader takes `python` and `timeout_seconds`; remove them".into());
        }
        let of_rubric = [
            self.dimensions.is_some(),
            self.instructions.is_some(),
            self.threshold.is_some(),
            self.count.is_some(),
        ];
        if of_rubric.contains(&true) && name != "rubric" {
            return Err("only the `rubric` grader takes `dimensions`, `instructions`, `threshold` and `count`; remove them".into());
        }
        Ok(grader)
    }
}

impl Grader {
    /// Refuses an expected answer that this grader could never match, or would always match.
    pub(super) fn check_expected(&self, expected: &Value) -> Result<(), String> {
        let text = as_text(expected);
        match self {
            Self::Command(_) | Self::Rubric(_) => Ok(()),
            _ if text.trim().is_empty() => {
                Err("the expected answer is empty; fill it in or remove the row".into())
            }
            Self::Regex => {
                Regex::new(&text).map(drop).map_err(|error| format!("correct the pattern: {error}"))
            }
            Self::Numeric { .. } if parse_number(&text).is_none() => {
                Err(format!("`{}` is not a plain number; write it like 1234.5", crate::input::excerpt(&text)))
            }
            Self::Fields if as_object(expected).is_none_or(|fields| fields.is_empty()) => {
                Err("the `fields` grader needs a JSON object with at least one field".into())
            }
            _ => Ok(()),
        }
    }
}

/// `source` as a module in which pytest finds a test. HumanEval's has only `check(candidate)`, and MBPP's only assertions.
pub(super) fn as_test_module(source: &str, entry_point: &str) -> Result<String, String> {
    let has = |start: &str| source.lines().any(|line| line.starts_with(start));
    if source.lines().any(|line| line.trim_start().starts_with("def test")) {
        Ok(source.to_owned())
    } else if has("assert ") || has("assert(") || has("check(") {
        Ok(format!("{source}\n\ndef test_assertions():\n    pass\n"))
    } else if !has("def check(") {
        Err("the test source has no `def test_…`, `def check(candidate)` or `assert`; add one".into())
    } else if entry_point.is_empty() || !entry_point.chars().all(|c| c.is_alphanumeric() || c == '_') {
        Err("the test source defines `check`, so a column `entry_point` must name the function to check"
            .into())
    } else {
        Ok(format!("{source}\n\ndef test_check():\n    import solution\n    check(solution.{entry_point})\n"))
    }
}
