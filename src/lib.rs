//! The library behind the `metaharness` command.

mod agent;
mod project;
