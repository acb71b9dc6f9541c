//! Git trees: building one from edits, and comparing two. Both cost as much as the change, not the tree.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use git2::{ObjectType, Oid, Repository};
use serde::{Deserialize, Serialize};

use super::{Objects, RelPath};

const FOLDER: i32 = 0o040_000;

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
}

/// A folder's mode and id by name. As in git's order, a subfolder's name ends in `/`.
type Listing = BTreeMap<Vec<u8>, (i32, Oid)>;

fn list(git: &Repository, tree: Option<Oid>) -> Result<Listing> {
    let Some(tree) = tree else { return Ok(Listing::new()) };
    let mut listing = Listing::new();
    for entry in &git.find_tree(tree)? {
        let name = entry.name_bytes();
        // A run folder may come from anyone, and a checkout must stay inside its folder.
        if matches!(name, b"" | b"." | b".." | b".git") || name.contains(&b'/') {
            bail!("tree {tree} holds the unsafe name {:?}", String::from_utf8_lossy(name));
        }
        let key = [name, if entry.filemode() == FOLDER { b"/" } else { b"" }].concat();
        listing.insert(key, (entry.filemode(), entry.id()));
    }
    Ok(listing)
}

/// Applies `edits`, which are sorted and share their first `skip` bytes. An emptied subfolder gives `None`.
fn apply(
    git: &Repository,
    base: Option<Oid>,
    edits: &[Edit],
    skip: usize,
    put: &dyn Fn(&[u8]) -> Result<Oid>,
) -> Result<Option<Oid>> {
    let mut listing = list(git, base)?;
    let key = |edit: &Edit| {
        edit.0.bytes()[skip..].split_inclusive(|&byte| byte == b'/').next().unwrap_or_default().to_vec()
    };
    for group in edits.chunk_by(|a, b| key(a) == key(b)) {
        let name = key(&group[0]);
        let old = listing.remove(&name).map(|(_, id)| id);
        let new = match name.ends_with(b"/") {
            true => apply(git, old, group, skip + name.len(), put)?.map(|id| (FOLDER, id)),
            false => group[0].1.map(|entry| (entry.kind as i32, entry.id)),
        };
        listing.extend(new.map(|new| (name, new)));
    }
    if listing.is_empty() && skip > 0 {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    for (name, (mode, id)) in &listing {
        bytes.extend(
            [format!("{mode:o} ").as_bytes(), name.strip_suffix(b"/").unwrap_or(name), b"\0", id.as_bytes()]
                .concat(),
        );
    }
    put(&bytes).map(Some)
}

fn compare(
    git: &Repository,
    folder: &RelPath,
    old: Option<Oid>,
    new: Option<Oid>,
    changes: &mut Vec<Change>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    let mut sides: BTreeMap<Vec<u8>, [Option<(i32, Oid)>; 2]> = BTreeMap::new();
    for (side, tree) in [old, new].into_iter().enumerate() {
        list(git, tree)?
            .into_iter()
            .for_each(|(name, item)| sides.entry(name).or_default()[side] = Some(item));
    }
    for (name, pair) in sides.into_iter().filter(|(_, [old, new])| old != new) {
        if let Some(name) = name.strip_suffix(b"/") {
            let [old, new] = pair.map(|item| item.map(|(_, id)| id));
            compare(git, &folder.join(name), old, new, changes)?;
        } else {
            let [old, new] =
                pair.map(|item| item.and_then(|(mode, id)| Some(Entry { kind: Kind::of(mode as u32)?, id })));
            changes.push(Change { path: folder.join(&name), old, new });
        }
    }
    Ok(())
}

impl Objects {
    /// `base`, or the empty tree, with `edits` applied. `put` stores each new tree object.
    pub(super) fn build_tree(
        &self,
        base: Option<TreeId>,
        mut edits: Vec<Edit>,
        put: &dyn Fn(&[u8]) -> Result<Oid>,
    ) -> Result<TreeId> {
        edits.sort_by(|a, b| a.0.cmp(&b.0));
        let root = self.with(|git| apply(git, base.map(|tree| tree.0), &edits, 0, put))?;
        root.map(TreeId).ok_or_else(|| anyhow::anyhow!("the root tree was not built"))
    }

    /// `base` with `edits` applied.
    pub(super) fn edit_tree(&self, base: Option<TreeId>, edits: Vec<Edit>) -> Result<TreeId> {
        self.build_tree(base, edits, &|bytes| {
            self.with(|git| Ok(git.odb()?.write(ObjectType::Tree, bytes)?))
        })
    }

    /// What differs between two snapshots, by path. From `None`, every file is added.
    pub fn changes(&self, old: Option<TreeId>, new: TreeId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.with(|git| {
            compare(git, &RelPath::default(), old.map(|tree| tree.0), Some(new.0), &mut changes)
        })?;
        Ok(changes)
    }

    /// Writes a snapshot's files into `folder`, which holds none of them yet.
    pub fn export(&self, tree: TreeId, folder: &Path) -> Result<()> {
        let files: Vec<_> = self
            .changes(None, tree)?
            .into_iter()
            .filter_map(|change| Some((change.path, change.new?)))
            .collect();
        self.write_files(folder, &files).map(drop)
    }

    /// Creates files and their folders, in parallel. Nothing may be in their way.
    pub(super) fn write_files(&self, root: &Path, files: &[(RelPath, Entry)]) -> Result<Vec<super::Stamp>> {
        use anyhow::Context;
        use rayon::prelude::*;
        let folders = files.iter().flat_map(|(path, _)| path.as_path().parent());
        // All folders come first, so that no link of this snapshot can stand in for one.
        for folder in folders.chain([Path::new("")]).collect::<std::collections::BTreeSet<_>>() {
            let folder = root.join(folder);
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let write = |(path, entry): &(RelPath, Entry)| {
            Ok((&self.write_file(*entry, &root.join(path.as_path()))?).into())
        };
        files.par_iter().with_min_len(32).map(write).collect()
    }

    /// Whether a snapshot has at most this many files and bytes.
    pub fn fits(&self, tree: TreeId, files: usize, bytes: usize) -> Result<bool> {
        let changes = self.changes(None, tree)?;
        let ids = changes.iter().filter_map(|change| change.new).map(|entry| entry.id);
        Ok(changes.len() <= files && ids.map(|id| self.size_of(id)).sum::<Result<usize>>()? <= bytes)
    }

    pub(super) fn size_of(&self, blob: Oid) -> Result<usize> {
        self.with(|git| Ok(git.odb()?.read_header(blob)?.0))
    }
}
