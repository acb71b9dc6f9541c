//! Builds a git tree from edits, and compares two trees. Both take time in proportion to the change, not the tree.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use git2::{ObjectType, Oid, Repository};

use super::tree::{Edit, Entry, Kind};
use super::{Change, Objects, RelPath, TreeId};

const FOLDER: i32 = 0o040_000;

/// The mode and the id of each entry of a folder, by name. A subfolder's name ends in `/`, which gives git's order.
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

/// Applies `edits`, which are sorted and share their first `skip` bytes. An emptied subfolder gives `None`,
/// unless an edit names it with a `/` at the end.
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
        if let Some(new) = new {
            // A file may take the place of an empty folder, which no edit deletes.
            listing.remove(&[&name[..], b"/"].concat());
            listing.insert(name, new);
        }
    }
    if listing.is_empty() && skip > 0 && edits.iter().all(|edit| edit.0.bytes().len() > skip) {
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
        for (name, item) in list(git, tree)? {
            sides.entry(name).or_default()[side] = Some(item);
        }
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

    /// The folders of `tree` that hold nothing. They are never among its changes.
    pub(super) fn empty_folders(&self, tree: TreeId) -> Result<Vec<RelPath>> {
        let mut found = Vec::new();
        let mut pending = vec![(RelPath::default(), tree.0)];
        while let Some((folder, id)) = pending.pop() {
            let listing = self.with(|git| list(git, Some(id)))?;
            let subfolder =
                |(name, (_, id)): (&Vec<u8>, &(i32, Oid))| Some((folder.join(name.strip_suffix(b"/")?), *id));
            pending.extend(listing.iter().filter_map(subfolder));
            if listing.is_empty() && id != tree.0 {
                found.push(folder);
            }
        }
        Ok(found)
    }

    /// What differs between two snapshots, by path. From `None`, every file is added.
    pub fn changes(&self, old: Option<TreeId>, new: TreeId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.with(|git| {
            compare(git, &RelPath::default(), old.map(|tree| tree.0), Some(new.0), &mut changes)
        })?;
        Ok(changes)
    }
}
