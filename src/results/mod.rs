//! Reads what other tools report about each test.

mod atif;
mod cargo;
mod go;
mod jest;
mod junit;
mod pytest;
mod report;

pub use atif::Trajectory;
pub use cargo::read_cargo;
pub use go::read_go;
pub use jest::read_jest;
pub use junit::read_junit;
pub use pytest::read_pytest;
pub use report::{TestReport, TestStatus};
