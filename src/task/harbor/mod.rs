//! The `harbor` task: a folder of Harbor tasks, each of which is a case. The real Harbor runs them.

mod batch;
mod engine;
mod folder;
mod job;
mod kind;
mod options;
mod outcome;
mod proof;

pub use kind::Harbor;
