//! `tasks from-git`: turns commits and pull requests into tasks.

mod change;
mod miner;
mod prompt;
mod pull_request;

pub use miner::{MOST_BROKEN_IN_A_ROW, mine_history};
