//! Snapshots of file trees, the checkouts that hold them on disk, diffs and the write scope.

#![expect(clippy::disallowed_methods, reason = "snapshots and checkouts are written byte for byte")]

mod baseline;
mod branch;
mod changes;
mod checkout;
mod delivery;
mod diff;
mod export;
mod files;
mod generated;
mod history;
mod ignores;
mod import;
mod leakage;
mod live;
mod marks;
mod merge;
mod missing;
mod objects;
mod other_side;
mod overlay;
mod pack;
mod patch;
mod path;
mod pool;
mod repository;
mod rules;
mod scan;
mod scope;
mod state;
mod text;
mod times;
mod transfer;
mod tree;
mod variant;

pub use baseline::Baseline;
pub use branch::Branched;
pub use checkout::{Checkout, Purpose, Snapshot};
pub use delivery::ApplyPlan;
pub use files::{Stamp, copy_over, has_room, remove_all, write_scratch};
pub use history::{History, Logged, Moment};
pub use leakage::{KnownCase, Leak, LeakageGate};
pub use live::LiveView;
pub use missing::Failure;
pub use objects::Objects;
pub use other_side::OtherSide;
pub use patch::paths_in_patch;
pub use path::RelPath;
pub use pool::{CheckoutPool, PooledCheckout};
pub use repository::{enclosing_repository, find_commit};
pub use rules::{IgnoreFile, Rules, STATE_DIR};
pub use scope::Scope;
pub use transfer::{ObjectSet, receive_file};
pub use tree::{Change, TreeId};
