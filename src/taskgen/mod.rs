//! `tasks from-git`: turns commits into `agent` tasks, and verifies each by running its tests.

mod layout;
mod miner;
mod prompt;
mod reason;

pub use layout::Layout;
pub use miner::{Examined, Miner, Recipe};
pub use reason::Reason;
