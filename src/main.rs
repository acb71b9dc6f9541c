//! The `metaharness` command.

fn main() {}
