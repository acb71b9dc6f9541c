//! Runs trials through an executor, pays for them, and never runs one twice: the trial files are the cache.

mod batches;
mod dispatch;
mod executor;
mod objective;
mod preparations;
mod recorder;
mod runner;
mod starts;
mod summary;
mod table;
mod turns;

#[cfg(test)]
pub use executor::LostBatch;
pub use executor::{
    BatchError, ConnectError, EXECUTORS, Executor, WORKER_COMMAND, Workers, Workload, configure, serve_driver,
};
pub use objective::Objective;
pub use runner::{RunnerParts, TrialRunner};
pub use table::{Measured, TrialTable};
pub use turns::{BLOCKS, TurnKind, VerdictTurn};
