//! The rows that `check` prints.

use std::path::Path;

use serde::Serialize;

use crate::agent::{Agent, version_of};
use crate::input::Problem;

/// How a row turned out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

/// One row of the check.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Level,
    pub detail: String,
    /// Every row that is not `ok` has one.
    pub fix: Option<String>,
    /// The figure that the row is about, if it has one.
    pub value: Option<f64>,
}

impl Finding {
    pub(super) fn of(status: Level, check: &'static str, problem: Problem) -> Self {
        Self { check, status, detail: problem.what, fix: Some(problem.fix), value: None }
    }
}

#[derive(Default)]
pub(super) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn ok(&mut self, check: &'static str, detail: impl Into<String>, value: Option<f64>) {
        self.0.push(Finding { check, status: Level::Ok, detail: detail.into(), fix: None, value });
    }

    pub fn flag(&mut self, status: Level, check: &'static str, problem: Problem) {
        self.0.push(Finding::of(status, check, problem));
    }

    pub fn warn(&mut self, check: &'static str, detail: impl Into<String>, fix: &str) {
        self.flag(Level::Warn, check, Problem::new(detail, fix));
    }

    pub fn fail(&mut self, check: &'static str, detail: impl Into<String>, fix: &str) {
        self.flag(Level::Fail, check, Problem::new(detail, fix));
    }

    /// Adds the row for an agent's program, and returns whether that can run. `owner` begins the row if it cannot be found.
    pub fn program(&mut self, check: &'static str, owner: &str, agent: &dyn Agent, scratch: &Path) -> bool {
        let described = match agent.find_program() {
            Ok(None) => Ok("your own program".to_owned()),
            Ok(Some(program)) => {
                version_of(&program, scratch).map(|version| format!("{version}, at {}", program.display()))
            }
            Err(problem) => Err(Problem { what: format!("{owner} {}", problem.what), ..problem }),
        };
        let can_run = described.is_ok();
        match described {
            Ok(detail) => self.ok(check, format!("{}: {detail}", agent.name()), None),
            Err(problem) => self.flag(Level::Fail, check, problem),
        }
        can_run
    }
}
