//! The files that scores may depend on beyond those that the tasks' inputs name: whatever their scripts mention, with
//! any ending, and copies of held-out files. This reads text and runs nothing, so it errs towards leaving a file where
//! a program may need it. None of it is part of a task's hash or of an experiment's digest.

mod access;
mod copies;
mod find;
mod mentions;
mod outputs;

pub use access::is_tool_folder;
pub(super) use find::{Inferred, Known};
