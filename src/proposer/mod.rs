//! Has an agent make a candidate. This covers the prompt, the evidence, and the record of what the agent did.

mod bootstrap;
mod briefing;
mod claims;
mod evidence;
mod excerpt;
mod experience;
mod fitting;
mod proposal;
mod record;
mod request;
mod revision;
mod try_channel;
mod variables;

pub use bootstrap::Bootstrap;
pub use briefing::Briefing;
pub use claims::Claims;
pub use evidence::SearchState;
pub use excerpt::{exchange_line, feedback_line};
pub use experience::attempts_of;
pub use fitting::must_fit;
pub use proposal::{Proposer, TryRunner};
pub use request::Request;
pub use try_channel::{TriedCase, TryReply, TryRequest, TryResult, ask_to_try};
