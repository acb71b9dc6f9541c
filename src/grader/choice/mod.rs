//! The `choice` grader: the reply picks the right one of a question's options.

mod key;
mod kind;
mod options;
mod reply;

pub use kind::Choice;
