//! The library behind the `metaharness` command.

mod search;
mod stats;
