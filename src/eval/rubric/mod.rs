//! The `rubric` grader: checks that need no model, and a judge's marks.

mod checks;
mod grade;
mod issue;
mod judgement;

pub use checks::required_count;
pub(super) use grade::grade;
