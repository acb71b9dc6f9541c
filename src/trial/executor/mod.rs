//! Where trials run. Each executor is one file or folder, listed in `registry`.

mod kind;
mod local;
mod ray;
mod registry;

pub use kind::{BatchError, ConnectError, Executor, LostBatch, Workers, Workload};
pub use ray::{WORKER_COMMAND, serve_driver};
pub use registry::{EXECUTORS, configure};
