//! The library behind the `metaharness` command.
