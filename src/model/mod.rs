//! The frozen model: a loopback gateway that meters every call, and a client for our own calls.

mod gateway;
mod pass;
mod provider;
mod relay;
mod reply;
mod request;

pub use gateway::Gateway;
pub use pass::{Bill, Budget, Call, Fault, Hold, Pass};
pub use provider::read_key;
pub use relay::{Errand, Piece, Relay};
