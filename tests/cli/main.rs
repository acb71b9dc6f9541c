//! The command line, used as a user would. One binary, since each one takes long to link.

mod common;
mod examples;
mod report;
mod stats;
