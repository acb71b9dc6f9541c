//! Has an agent make a candidate. This covers the prompt, the evidence, and the record of what the agent did.

mod bootstrap;
mod briefing;
mod claims;
mod experience;
mod proposal;
mod record;
mod request;
mod revision;

pub use bootstrap::Bootstrap;
pub use briefing::Briefing;
pub use claims::Claims;
pub use proposal::Proposer;
pub use request::Request;
