//! Three-way merges of snapshots.

use anyhow::Result;
use git2::{IndexEntry, MergeFileOptions, MergeOptions};

use super::tree::{Entry, Kind};
use super::{Objects, RelPath, TreeId};

/// The result of a merge.
#[derive(Debug)]
pub struct Merged {
    /// The merged files. A conflict in text has conflict markers, and any other conflict keeps our side.
    pub tree: TreeId,
    pub conflicts: Vec<RelPath>,
}

impl Objects {
    /// A merge into `ours`, for a `base` and a `theirs` of the store `other`. This store gets only the merged files.
    pub fn merge_from(&self, other: &Self, base: TreeId, ours: TreeId, theirs: TreeId) -> Result<Merged> {
        let scratch = tempfile::tempdir()?;
        let folders = [self, other].map(|store| store.dir.join("objects").canonicalize());
        let both = Self::borrowing(scratch.path(), &folders.into_iter().collect::<Result<Vec<_>, _>>()?)?;
        let Merged { tree, conflicts } = both.merge(base, ours, theirs)?;
        let changes = both.changes(Some(ours), tree)?;
        for entry in changes.iter().filter_map(|change| change.new) {
            let content = both.with(|git| Ok(git.find_blob(entry.id)?.content().to_vec()))?;
            self.with(|git| Ok(git.blob(&content)?))?;
        }
        let edits = changes.into_iter().map(|change| (change.path, change.new)).collect();
        Ok(Merged { tree: self.edit_tree(Some(ours), edits)?, conflicts })
    }

    /// Combines what `ours` and `theirs` changed since `base`.
    pub fn merge(&self, base: TreeId, ours: TreeId, theirs: TreeId) -> Result<Merged> {
        let entry = |side: &IndexEntry| Kind::of(side.mode).map(|kind| Entry { kind, id: side.id });
        let mut edits = Vec::new();
        let mut conflicts = Vec::new();
        let their_changes = self.changes(Some(base), theirs)?;
        self.with(|git| {
            let [base, ours, theirs] = [base, ours, theirs].map(|tree| git.find_tree(tree.0));
            let index =
                git.merge_trees(&base?, &ours?, &theirs?, Some(MergeOptions::new().find_renames(false)))?;
            for conflict in index.conflicts()? {
                let conflict = conflict?;
                let Some(side) = conflict.our.as_ref().or(conflict.their.as_ref()) else { continue };
                let path = RelPath::new(&side.path);
                if let (Some(ancestor), Some(our), Some(their)) =
                    (&conflict.ancestor, &conflict.our, &conflict.their)
                    && let Some(Entry { kind: kind @ (Kind::File | Kind::Executable), .. }) = entry(our)
                    && let Ok(text) = git.merge_file_from_index(
                        ancestor,
                        our,
                        their,
                        Some(MergeFileOptions::new().our_label("ours").their_label("theirs")),
                    )
                    && !text.content().is_empty()
                {
                    edits.push((path.clone(), Some(Entry { kind, id: git.blob(text.content())? })));
                }
                conflicts.push(path);
            }
            let merged: std::collections::BTreeMap<RelPath, IndexEntry> =
                index.iter().map(|side| (RelPath::new(&side.path), side)).collect();
            for change in their_changes {
                let path = change.path.as_path();
                // A change above or below a conflicting path is skipped, because a file and a folder could end up
                // with the same name.
                if !conflicts
                    .iter()
                    .any(|other| path.starts_with(other.as_path()) || other.as_path().starts_with(path))
                {
                    edits.push((change.path.clone(), merged.get(&change.path).and_then(entry)));
                }
            }
            Ok(())
        })?;
        Ok(Merged { tree: self.edit_tree(Some(ours), edits)?, conflicts })
    }
}
