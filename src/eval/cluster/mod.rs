//! The `ray` executor.
//!
//! ```text
//! driver ─ bridge.py ─ Ray ─ bridge.py's task ─ worker (this binary)
//! ```
//! Ray places, retries and cancels jobs, and carries files. The Python is only a pipe: what goes through it is in `wire`.

mod bridge;
mod connect;
mod driver;
mod luggage;
mod remote;
mod shipment;
mod uplink;
mod wire;
mod worker;

use bridge::Bridge;
pub use driver::{Berth, Cluster, WORKER_COMMAND};
pub use worker::serve;
