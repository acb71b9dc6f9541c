//! The `numeric` grader: the answer's last number is the expected one.

mod kind;
mod last;
mod number;

pub use kind::Numeric;
