//! The HTML report: one file that needs no network.
//!
//! Words, tables and charts are made here and need no script. The grid and the candidates' diffs and traces are
//! embedded as JSON, and the page draws only those in view, which keeps a long run quick to open.

mod artifacts;
mod changes;
mod details;
mod document;
mod effects;
mod grid;
mod metrics;
mod overview;
mod roles;
mod run;
mod space;
mod spend;
mod table;
mod trade_offs;
mod trials;
mod verdict;

pub use document::Page;
