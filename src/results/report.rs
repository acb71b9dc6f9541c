//! The results of one run of the tests, whichever runner gave them.

use indexmap::IndexMap;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestStatus {
    Passed,
    Skipped,
    Failed,
}

#[derive(Clone, Debug)]
pub struct TestResult {
    pub status: TestStatus,
    /// What the runner says of a failure.
    pub message: String,
    /// What it printed, and how long it took, if the runner says so.
    pub output: String,
    pub seconds: Option<f64>,
}

#[derive(Debug, Default)]
pub struct TestReport {
    /// By id, in the order in which they were reported.
    pub tests: IndexMap<String, TestResult>,
    /// What the runner said outside of any test, where its own output does not show that.
    pub log: String,
}

impl TestReport {
    /// Of two results with one id, the worse one holds.
    pub(super) fn add(&mut self, id: String, status: TestStatus, message: &str) -> &mut TestResult {
        let new = TestResult { status, message: String::new(), output: String::new(), seconds: None };
        let result = self.tests.entry(id).or_insert(new);
        result.status = result.status.max(status);
        if status == TestStatus::Failed && result.message.is_empty() {
            result.message = message.trim().to_owned();
        }
        result
    }

    /// `None` if the test did not run.
    pub fn status(&self, id: &str) -> Option<TestStatus> {
        self.tests.get(id).map(|result| result.status)
    }

    pub fn has_passed(&self, id: &str) -> bool {
        self.status(id) == Some(TestStatus::Passed)
    }

    /// The ids of the tests that have this status.
    pub fn with_status(&self, status: TestStatus) -> impl Iterator<Item = &str> {
        self.tests.iter().filter(move |(_, result)| result.status == status).map(|(id, _)| id.as_str())
    }

    #[cfg(test)]
    pub(super) fn rows(&self) -> Vec<(&str, TestStatus, &str)> {
        self.tests.iter().map(|(id, result)| (id.as_str(), result.status, result.message.as_str())).collect()
    }
}
