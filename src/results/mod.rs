//! Reads what other tools report about each test, case or trial.

mod atif;
mod cargo;
mod cases;
mod format;
mod go;
mod harbor;
mod inspect;
mod jest;
mod junit;
mod lines;
mod promptfoo;
mod pytest;
mod report;
mod tests_as_cases;
mod text;

pub use atif::Trajectory;
pub use cargo::read_cargo;
pub use cases::{CaseResult, CaseStatus, SuiteReport};
pub use format::ResultFormat;
pub use go::read_go;
pub use harbor::{HarborError, HarborResult};
pub use jest::read_jest;
pub use junit::read_junit;
pub use pytest::read_pytest;
pub use report::{TestReport, TestStatus};
pub use tests_as_cases::{CaseFinder, test_name};
