//! Snapshots of file trees, the work slots they are checked out into, diffs and the write scope.

#![expect(clippy::disallowed_methods, reason = "snapshots and slots are written byte for byte")]

mod baseline;
mod branch;
mod changes;
mod checkout;
mod delivery;
mod diff;
mod export;
mod files;
mod history;
mod import;
mod leakage;
mod merge;
mod objects;
mod overlay;
mod pack;
mod parcel;
mod path;
mod pool;
mod rules;
mod scope;
mod survey;
mod tree;
mod variant;

pub use baseline::{Baseline, enclosing_repository};
pub use branch::Branched;
pub use checkout::{Checkout, Purpose};
pub use delivery::Delivery;
pub use files::{Stamp, copy_over, has_room, remove_all, write_scratch};
pub use history::{History, Logged, Since};
pub use leakage::{Leak, LeakageGate};
pub use objects::Objects;
pub use parcel::{Holdings, receive_file};
pub use path::RelPath;
pub use pool::{CheckoutPool, Lease};
pub use rules::{IgnoreFile, Rules, STATE_DIR};
pub use scope::Scope;
pub use tree::{Change, TreeId};
