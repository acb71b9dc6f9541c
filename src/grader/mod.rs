//! The graders of a data set's answers. Each is one file or folder, listed in `registry`.

mod answer;
mod choice;
mod command;
mod contains;
mod cut;
mod exact;
mod expected;
mod fields;
mod kind;
#[cfg(test)]
mod length;
mod literal;
mod normalized;
mod numeric;
mod proof;
mod pytest;
mod regex;
mod registry;
mod rubric;
mod score_line;
mod trace;
mod words;

pub use answer::{Answer, CaseData, Grade, Grading};
pub use command::{Unmeasured, measure};
pub use cut::AnswerPattern;
pub use kind::{ExpectedColumn, Grader, ScoreRange};
pub use proof::{Probe, Proof};
pub use registry::{load, schema};
pub use rubric::{DIMENSION_PREFIX, PatchJudge, required_count};
pub use score_line::ScoreLine;
pub use trace::{call_line, trace_line};
