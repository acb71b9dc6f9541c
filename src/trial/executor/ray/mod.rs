//! The `ray` executor.
//!
//! ```text
//! driver ─ bridge.py ─ Ray ─ bridge.py's task ─ worker (this binary)
//! ```
//! Ray places, retries and cancels jobs, and carries files. The Python is only a pipe: what goes through it is in `wire`.

mod bridge;
mod channel;
mod cluster;
mod executor;
mod files;
mod health;
mod options;
mod remote;
mod target;
mod uploads;
mod wire;
mod worker;

pub(super) use executor::KIND;
pub use wire::WORKER_COMMAND;
pub use worker::serve_driver;
