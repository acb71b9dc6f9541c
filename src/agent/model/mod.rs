//! The `model` proposer: a model's API with no agent CLI. It gets the files in its prompt, and replies with edits.

mod agent;
mod edits;
mod options;
mod reply;

pub use agent::KIND;
