//! Access to the frozen model: a loopback gateway that meters every call, and a client for our own calls.

mod blame;
mod caller;
mod client;
mod failure;
mod gateway;
mod provider;
mod relay;
mod reply;
mod request;
mod token;
mod tries;
mod usage;

pub use client::read_key;
pub use gateway::Gateway;
pub use relay::{Relay, RelayMessage, RelayedRequest};
pub use request::own_api;
pub use token::{Account, Call, CallBudget, CallRecords, Fault, GatewayToken, ReserveOutcome};
