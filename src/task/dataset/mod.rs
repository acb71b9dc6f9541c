//! The `dataset` task: a harness answers each row of a table, and a grader scores the answer.

mod grading;
mod jsonl;
mod kind;
mod meter;
mod table;
mod ungraded;

pub use kind::Dataset;
