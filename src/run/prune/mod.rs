//! `metaharness prune`: measures each part of one file, and judges the file without those that were not shown to help.

mod command;
mod parts;
mod result;
mod subsets;

pub use command::prune;
pub use result::{PartStatus, PrunedPart, PruningResult};
