//! Access to the frozen model: a loopback gateway that meters every call, and a client for our own calls.

mod gateway;
mod provider;
mod relay;
mod reply;
mod request;
mod token;

pub use gateway::Gateway;
pub use provider::read_key;
pub use relay::{Relay, RelayMessage, RelayedRequest};
pub use token::{Call, CallBudget, CallRecords, Fault, GatewayToken, ReserveOutcome};
