//! Gets a candidate made: the prompt, the evidence, and the backends that edit the workspace.

mod backend;
mod bootstrap;
mod briefing;
mod claims;
mod experience;
mod fake;
mod probe;
mod programs;
mod proposal;
mod revise;

pub use backend::Backend;
pub use bootstrap::{Bootstrap, agent_version};
pub use briefing::Briefing;
pub use claims::Claims;
pub use probe::probe;
pub use proposal::{Proposer, Request};
pub use revise::REVISER;
