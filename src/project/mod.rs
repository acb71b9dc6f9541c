//! A project's configuration.

mod backend;

pub use backend::{AgentOptions, GeminiSandbox, Prices};
