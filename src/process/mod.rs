//! Runs other programs. Each has a deadline and bounded output, and none of its descendants outlives it.

#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "this is the way to spawn, and the sandbox is set up through files"
)]

mod capture;
mod confinement;
mod ending;
mod interrupt;
mod job;
mod lock;
#[cfg(target_os = "linux")]
mod namespace;
mod parallel;
mod sandbox;
mod secrets;
mod service;
mod supervisor;
mod suspend;

pub use capture::{clip, last_json_line, parse_json_line};
pub use confinement::SandboxPaths;
pub use ending::Ending;
pub use interrupt::{Interrupted, check_interrupt, interrupt, listen_for_interrupts, sleep};
pub use job::{DeadlineChange, Finished, Job, Listener, SHUTDOWN_LAG, own_binary};
pub use lock::locked;
pub use parallel::in_parallel;
pub use sandbox::probe_sandbox;
pub use secrets::{Secrets, declare_secret, marked_variables, secrets, variables_holding};
pub use service::Service;
pub use supervisor::supervise_if_asked;
pub use suspend::working_time;
