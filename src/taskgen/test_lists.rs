//! Sorts tests into `fail_to_pass` and `pass_to_pass`, by what they did with and without a solution.

use std::collections::{BTreeSet, HashSet};

use chrono::{Datelike, NaiveDate};
use serde_json::Value;

use crate::results::{TestReport, TestStatus};
use crate::testrun::Runner;

/// Every task lists its tests, so a large suite would make a task file of gigabytes.
const MOST_LISTED: usize = 1000;

pub(super) struct TestLists {
    pub fail_to_pass: Vec<String>,
    pub pass_to_pass: Vec<String>,
    /// The tests whose result differed between two runs of the same code.
    pub flaky: BTreeSet<String>,
}

/// The tests that passed in some of these runs of the same code, and not in all.
pub(super) fn flaky_among(runs: &[&TestReport]) -> BTreeSet<String> {
    let passed = runs.iter().flat_map(|run| run.with_status(TestStatus::Passed));
    passed.filter(|id| !runs.iter().all(|run| run.has_passed(id))).map(str::to_owned).collect()
}

/// The numbers in an id, with one that may be a date without separators taken as its year and its day.
fn numbers_in(id: &str) -> Vec<u32> {
    let parts = id.split(|c: char| !c.is_ascii_digit()).flat_map(|digits| match digits.len() {
        8 | 14 => vec![&digits[..4], &digits[6..8]],
        _ => vec![digits],
    });
    parts.filter_map(|digits| digits.parse().ok()).collect()
}

impl TestLists {
    /// Each slice has at least one run.
    pub fn of(solved: &[&TestReport], unsolved: &[&TestReport]) -> Self {
        let flaky = &flaky_among(solved) | &flaky_among(unsolved);
        let steady: BTreeSet<&str> =
            solved[0].with_status(TestStatus::Passed).filter(|id| !flaky.contains(*id)).collect();
        let (pass_to_pass, fail_to_pass) =
            steady.into_iter().map(str::to_owned).partition(|id| unsolved[0].has_passed(id));
        Self { fail_to_pass, pass_to_pass, flaky }
    }

    /// A test whose parameter is today's date has another id tomorrow, and would then be missing from every trial.
    fn leave_out_dated(&mut self, today: NaiveDate) {
        // A date such as next week's may be in another year.
        let is_near = |year: u32| today.year().abs_diff(year as i32) <= 1;
        self.pass_to_pass.retain(|id| !numbers_in(id).into_iter().any(is_near));
        // Without one of these, less work may pass, so only today's very date counts.
        let is_lasting = |id: &String| {
            let numbers = numbers_in(id);
            !(numbers.contains(&(today.year() as u32)) && numbers.contains(&today.day()))
        };
        if self.fail_to_pass.iter().any(is_lasting) {
            self.fail_to_pass.retain(is_lasting);
        }
    }

    /// Adds the lists to a task. `unsolved` is a run without the solution.
    pub fn write_to(mut self, task: &mut Value, runner: Runner, unsolved: &TestReport) {
        self.leave_out_dated(chrono::Local::now().date_naive());
        // One build error fails every test, and those that were seen to fail say more.
        self.fail_to_pass.sort_by_key(|id| unsolved.status(id).is_none());
        self.fail_to_pass.truncate(MOST_LISTED);
        let near: HashSet<_> = self.fail_to_pass.iter().map(|id| runner.tests_around(id)).collect();
        // Each test is taken before a second set of parameters of any, and the failing tests' neighbours come first.
        let mut seen = HashSet::new();
        let mut ranked: Vec<_> = (self.pass_to_pass.iter())
            .map(|id| (!seen.insert(id.split('[').next()), !near.contains(&runner.tests_around(id)), id))
            .collect();
        ranked.sort();
        let pass_to_pass: BTreeSet<&String> =
            ranked.iter().take(MOST_LISTED).map(|ranked| ranked.2).collect();
        task["fail_to_pass"] = self.fail_to_pass.clone().into();
        task["pass_to_pass"] = pass_to_pass.into_iter().cloned().collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_may_hold_a_changing_date_is_left_out_unless_the_task_needs_it() {
        let lasting = |ids: &[&str]| {
            let ids: Vec<String> = ids.iter().map(|id| id.to_string()).collect();
            let mut lists =
                TestLists { fail_to_pass: ids.clone(), pass_to_pass: ids, flaky: BTreeSet::new() };
            lists.leave_out_dated(NaiveDate::from_ymd_opt(2031, 5, 6).unwrap());
            [lists.fail_to_pass.join(" "), lists.pass_to_pass.join(" ")]
        };
        let ids = ["a[2031-05-06]", "a[6/5/2031]", "a[20310506]", "a[2019-05-06]", "a[120315]"];
        assert_eq!(lasting(&ids), ["a[2019-05-06] a[120315]"; 2]);
        assert_eq!(lasting(&["issue_2031", "a[2032-01-02]", "a"]), ["issue_2031 a[2032-01-02] a", "a"]);
        assert_eq!(lasting(&ids[..1]), ["a[2031-05-06]", ""]);
    }
}
