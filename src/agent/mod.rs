//! Coding-agent CLIs behind one interface: a command line in, events and usage out. Nothing here starts a process.

mod claude;
mod cli;
mod codex;
mod event;
mod failure;
mod gemini;
mod launch;
mod ollama;
mod pi;
mod reader;
mod report;
#[cfg(test)]
mod tests;
mod transcript;

pub use cli::Cli;
pub use ollama::Ollama;
pub use reader::Reader;
pub use report::{Report, Status, TokenUsage};
