//! What a snapshot consists of: its id, its entries, and a change to one of them.

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::RelPath;

/// A snapshot's id. Equal ids mean equal files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TreeId(pub(super) Oid);

impl From<TreeId> for String {
    fn from(tree: TreeId) -> Self {
        tree.0.to_string()
    }
}

impl TryFrom<String> for TreeId {
    type Error = git2::Error;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        hex.parse().map(Self)
    }
}

/// All that a snapshot records of a file's mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File = 0o100_644,
    Executable = 0o100_755,
    Link = 0o120_000,
}

impl Kind {
    /// `None` for folders, FIFOs, sockets and devices.
    pub fn of(mode: u32) -> Option<Self> {
        match mode & 0o170_000 {
            0o120_000 => Some(Self::Link),
            0o100_000 if mode & 0o100 != 0 => Some(Self::Executable),
            0o100_000 => Some(Self::File),
            _ => None,
        }
    }
}

/// A file or link in a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub kind: Kind,
    pub id: Oid,
}

/// A path's new content; `None` deletes it.
pub(super) type Edit = (RelPath, Option<Entry>);

/// A path that differs between two snapshots.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: RelPath,
    pub(super) old: Option<Entry>,
    pub(super) new: Option<Entry>,
}

impl Change {
    /// `added`, `modified` or `deleted`.
    pub fn kind(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        }
    }

    /// Whether a link became a file or the other way round, in words that follow the path.
    pub fn change_of_type(&self) -> Option<&'static str> {
        match [self.old?, self.new?].map(|entry| entry.kind == Kind::Link) {
            [true, false] => Some("was a link and is now a file"),
            [false, true] => Some("was a file and is now a link"),
            _ => None,
        }
    }
}
